"""What every analysis returns."""

import html
import json
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from gridsocl import storage
from gridsocl.engine.marginal import Curve
from gridsocl.files import PathName

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LEVELS = (np.arange(400) + 0.5) / 400  # distributions are stored as these quantiles


@dataclass(frozen=True, eq=False, repr=False)
class Result(ABC):
    """Labelled numbers in `data`, with a summary, a plot and an HDF5 file."""

    data: xr.Dataset
    kind: ClassVar[str]

    @abstractmethod
    def summary(self) -> pd.DataFrame: ...

    @property
    def failed(self) -> dict[str, str]:
        """The subjects that were left out, and why."""
        return dict(json.loads(self.data.attrs.get("failed", "{}")))

    def plot(self) -> "Figure":
        from gridsocl.plots import analysis

        return getattr(analysis, f"plot_{self.kind}")(self.data)

    def save(self, path: PathName) -> None:
        """Write an HDF5 file that `load` reads."""
        storage.write(self.data, self.kind, path)

    def to_dict(self) -> dict[str, Any]:
        return {self.kind: json.loads(self.summary().reset_index().to_json(orient="records"))}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.data.equals(other.data)

    def _sections(self) -> dict[str, pd.DataFrame]:
        return {type(self).__name__: self.summary()}

    def __repr__(self) -> str:
        return "\n\n".join(
            f"{title}\n{table.to_string(float_format='{:.4g}'.format, max_rows=120)}"
            for title, table in self._sections().items()
        )

    def _repr_html_(self) -> str:
        return "".join(
            f"<p>{html.escape(title)}</p>{table.to_html(max_rows=60)}"
            for title, table in self._sections().items()
        )


def weighted_curve(values: np.ndarray, weight: np.ndarray) -> Curve:
    order = np.argsort(values)
    return Curve(values[order], np.cumsum(weight[order]) - weight[order] / 2)


def describe(values: np.ndarray, weight: np.ndarray, curve: Curve | None = None) -> list[float]:
    """The mean, sd and shortest 94% interval of weighted values."""
    mean = float(weight @ values)
    interval = (curve or weighted_curve(values, weight)).shortest_interval(0.94)
    return [mean, float(np.sqrt(weight @ (values - mean) ** 2)), *interval]
