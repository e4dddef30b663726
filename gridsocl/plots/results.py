"""What the plots need of a result. Results import plots, and plots import no result."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import xarray as xr

from gridsocl.data import Trials
from gridsocl.engine import Solution
from gridsocl.model import Model


class Posterior(Protocol):
    """The part of `gridsocl.Posterior` that is drawn."""

    trials: Trials
    model: Model
    solution: Solution

    @property
    def parameters(self) -> list[str]: ...
    def statistics(self) -> np.ndarray: ...
    def prior(self, name: str) -> Any: ...
    def quantile(self, probabilities: Sequence[float]) -> xr.DataArray: ...
    def hdi(self, name: str) -> list[tuple[float, float]]: ...
    def density(self, name: str) -> xr.DataArray: ...
    def joint(self, *names: str) -> xr.DataArray: ...
    def beliefs(self) -> xr.Dataset: ...
