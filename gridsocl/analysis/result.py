"""What every analysis returns."""

import html
import json
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from gridsocl import hdf5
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
        hdf5.write(self.data, self.kind, path)

    def to_dict(self) -> dict[str, Any]:
        return {self.kind: json.loads(self.summary().reset_index().to_json(orient="records"))}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.data.equals(other.data)

    def _settled(self) -> str:
        return " (it settled for this to save time)" * int(self.data.attrs.get("has_settled", 0))

    def sections(self) -> dict[str, pd.DataFrame]:
        """The tables that are printed, by their titles."""
        return {type(self).__name__: self.summary()}

    def __repr__(self) -> str:
        return "\n\n".join(
            f"{title}\n{table.to_string(float_format='{:.4g}'.format, max_rows=120)}"
            for title, table in self.sections().items()
        )

    def _repr_html_(self) -> str:
        return "".join(
            f"<p>{html.escape(title)}</p>{table.to_html(max_rows=60)}"
            for title, table in self.sections().items()
        )
