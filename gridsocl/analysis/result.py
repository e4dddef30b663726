"""What every analysis returns."""

import json
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from gridsocl import hdf5
from gridsocl.data import Display, ShownInNotebooks
from gridsocl.files import PathName

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LEVELS = (np.arange(400) + 0.5) / 400  # distributions are stored as these quantiles


@dataclass(frozen=True, eq=False, repr=False)
class Result(ABC, ShownInNotebooks):
    """Labelled numbers in `data`, with a summary, a plot and an HDF5 file."""

    data: xr.Dataset
    kind: ClassVar[str]

    @abstractmethod
    def summary(self) -> pd.DataFrame:
        """The main table."""

    @property
    def failed(self) -> dict[str, str]:
        """The subjects that were left out, and why."""
        return dict(json.loads(self.data.attrs.get("failed", "{}")))

    def remarks(self) -> list[str]:
        """What a reader of the tables should know, a sentence at a time."""
        return []

    def plot(self) -> "Figure":
        """Draw the result.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from gridsocl.plots import analysis  # matplotlib is slow to import

        return getattr(analysis, f"plot_{self.kind}")(self.data)

    def save(self, path: PathName) -> None:
        """Write an HDF5 file that `load` reads.

        Parameters
        ----------
        path
            Where to write. A failed save leaves any old file whole.
        """
        hdf5.write(self.data, self.kind, path)

    def to_dict(self) -> dict[str, Any]:
        """The summary and the remarks as plain values, which `--json` prints."""
        rows = json.loads(self.summary().reset_index().to_json(orient="records"))
        return {self.kind: rows, "remarks": self.remarks()}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.data.equals(other.data)

    def _settled(self) -> str:
        return " (it settled for this to save time)" if self.data.attrs.get("has_settled") else ""

    @abstractmethod
    def sections(self) -> dict[str, pd.DataFrame]:
        """The tables that are printed, by their titles."""

    def __repr__(self) -> str:
        parts = [
            f"{title}\n{table.to_string(float_format='{:.4g}'.format, max_rows=120)}"
            for title, table in self.sections().items()
        ]
        if remarks := self.remarks():
            parts.append("\n".join(remarks))
        return "\n\n".join(parts)

    def _display(self) -> Display:
        for title, table in self.sections().items():
            yield title
            yield table
        yield from self.remarks()
