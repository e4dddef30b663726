"""The result of parameter recovery: of people fitted alone, or of whole studies."""

import json
import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from gridsocl.analysis.result import Result
from gridsocl.errors import InputError
from gridsocl.posterior import STATISTICS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIELDS = ["true", *STATISTICS]
LIKE_ONE_PERSON = "simulated learners"  # the `units` of a recovery from one person's trials
_MASS = 0.94
_LIKELY = 0.5  # a probability above which someone is called an outlier


class ParameterRecovery(Result):
    """Simulated learners' true and recovered parameters. Made by `recover_parameters`.

    `data` has `true`, `mean`, `sd`, `hdi_low` and `hdi_high`, over (run, parameter). All but
    `true` are NaN where a fit was refused, and `true` is too where a person lacks a condition.

    For a group fit, each run has its `study`. `population` has those five as its `field`, over
    (refit, quantity), and `sessions` has them over (refit, session, parameter).
    """

    kind = "parameter_recovery"

    def summary(self) -> pd.DataFrame:
        """How well each person's parameters are recovered.

        Returns
        -------
        DataFrame
            By parameter: the rank correlation, bias and RMSE of the posterior mean, how often the
            94% HDI covers the truth, and the number of runs that were refused.
        """
        return _of_runs(self.data)

    def tradeoffs(self) -> pd.DataFrame:
        """Rank correlations between the parameters' errors. A large one is a trade-off.

        Returns
        -------
        DataFrame
            By parameter and parameter.
        """
        return (_fitted(self.data, "mean") - _fitted(self.data, "true")).corr("spearman")

    def _of_group(self, name: str, what: str) -> xr.Dataset:
        if name not in self.data:
            raise InputError(f"Only the recovery of a group fit{what} has this.")
        return self.data[name].to_dataset("field")

    def by_session(self) -> pd.DataFrame:
        """How well each session's own parameters are recovered.

        Returns
        -------
        DataFrame
            As in `summary`.
        """
        sessions = self._of_group("sessions", " with sessions").rename(refit="study")
        return _of_runs(sessions.stack(run=("study", "session")).transpose("run", "parameter"))

    def population(self) -> pd.DataFrame:
        """How well the population is recovered, over the simulated studies.

        Returns
        -------
        DataFrame
            For each row of the group's summary: the average `true` value, the `bias` and `rmse` of
            the posterior mean, the average posterior `sd`, and how often the 94% HDI covers.
        """
        studies = self._of_group("population", "")
        table = _accuracy(studies)
        table.insert(0, "true", _fitted(studies, "true").mean())
        table.insert(3, "sd", _fitted(studies, "sd").mean())
        return table

    def effects(self) -> pd.DataFrame:
        """How well the formula's effects and any correlations are recovered, and how often found.

        Returns
        -------
        DataFrame
            Their rows of `population`, with the `power`: the share of studies whose 94% HDI lies
            wholly on the true side of 0. For a true 0 it counts both sides, as false alarms.
            `power_low` and `power_high` are its 94% interval, and `wrong_sign` is the share whose
            HDI lies on the other side.
        """
        names = json.loads(self.data.attrs.get("effects", "[]"))
        studies = self._of_group("population", "").sel(quantity=names)
        true = _fitted(studies, "true")
        is_above = _fitted(studies, "hdi_low") > 0
        is_below = _fitted(studies, "hdi_high") < 0
        wrong = ((is_above & (true < 0)) | (is_below & (true > 0))).sum()
        found = (is_above | is_below).sum() - wrong
        count = true.count()
        ends = np.reshape([*map(_interval, found, count)], (-1, 2))
        table = self.population().loc[names].assign(power=found / count)
        return table.assign(power_low=ends[:, 0], power_high=ends[:, 1], wrong_sign=wrong / count)

    def outliers(self) -> pd.DataFrame:
        """How well outliers are told from the others.

        Returns
        -------
        DataFrame
            For the true outliers and for the others: the number of `people`, their average
            `probability` of being one, and the share that were `flagged` by one above a half.
        """
        if "outlier" not in self.data:
            raise InputError("Only the recovery of a group fit with outliers has this.")
        chance = self.data["outlier"].to_series().dropna()
        is_outlier = self.data["is_outlier"].to_series()[chance.index].astype(bool)
        rows = {
            kind: {"people": len(own), "probability": own.mean(), "flagged": (own > _LIKELY).mean()}
            for kind, own in (("outliers", chance[is_outlier]), ("others", chance[~is_outlier]))
        }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("truth")

    def remarks(self) -> list[str]:
        """What was simulated, and how it was fitted."""
        names = "method", "power", "refusals"
        return [self.data.attrs[name] for name in names if self.data.attrs.get(name)]

    def _tables_of_group(self) -> dict[str, tuple[str, pd.DataFrame]]:
        """By the name of each one's method, with its title."""
        if "population" not in self.data:
            return {}
        found = {}
        if "sessions" in self.data and self.data.attrs["units"] == "people":
            found["by_session"] = "Recovery of their sessions", self.by_session()
        if len(effects := self.effects()):
            found["effects"] = "Effects, and the power to find them", effects
        title = f"The population, over {self.data.sizes['refit']:,} studies"
        found["population"] = title, self.population().drop(effects.index)
        if "outlier" in self.data:
            found["outliers"] = "Finding the outliers", self.outliers()
        return found

    @property
    def _whom(self) -> str:
        """Who was simulated, as a title has it."""
        if self.data.attrs.get("source") != "data":
            return "draws from the priors"
        units = self.data.attrs.get("units", "people")
        originals = "this one" if units == LIKE_ONE_PERSON else "those in the data"
        return f"{units} like {originals}"

    def sections(self) -> dict[str, pd.DataFrame]:
        return {
            f"Recovery of {self.data.sizes['run']} {self._whom}": self.summary(),
            "Trade-offs: the correlation of the errors": self.tradeoffs(),
        } | dict(self._tables_of_group().values())

    def to_dict(self) -> dict[str, Any]:
        """The tables and the remarks as plain values, which `--json` prints."""
        tables = self._tables_of_group().items()
        rows = {name: table.reset_index().to_dict("records") for name, (_, table) in tables}
        return super().to_dict() | rows

    def plot(self) -> "Figure":
        """Estimates against the truth; and for a group, each study's effects and reliabilities.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from gridsocl.plots import recovery  # matplotlib is slow to import

        power = self.effects()["power"] if "population" in self.data else pd.Series()
        return recovery.plot_parameter_recovery(self.data, power)


def _fitted(data: xr.Dataset, name: str) -> pd.DataFrame:
    """One field, with NaN wherever the fit was refused."""
    return pd.DataFrame(data[name].where(data["mean"].notnull()).to_pandas())


def _accuracy(data: xr.Dataset) -> pd.DataFrame:
    true = _fitted(data, "true")
    errors = _fitted(data, "mean") - true
    is_covered = (_fitted(data, "hdi_low") <= true) & (true <= _fitted(data, "hdi_high"))
    return pd.DataFrame(
        {
            "bias": errors.mean(),
            "rmse": np.sqrt(np.square(errors).mean()),
            "coverage_94": is_covered.sum() / true.count(),
        }
    )


def _of_runs(data: xr.Dataset) -> pd.DataFrame:
    # Ranks are within each study: differences between their populations would flatter the design.
    study = data["study"].to_numpy() if "study" in data.coords else np.zeros(data.sizes["run"])
    true, mean = (_fitted(data, name).groupby(study).rank() for name in ("true", "mean"))
    table = _accuracy(data)
    table.insert(0, "rank_correlation", mean.corrwith(true))
    return table.assign(refused=data["true"].count("run").to_pandas() - true.count())


def _interval(hits: int, count: int) -> tuple[float, float]:
    if not count:
        return math.nan, math.nan
    return stats.binomtest(hits, count).proportion_ci(_MASS, "wilson")


def runs_dataset(table: np.ndarray, parameters: list[str], attrs: dict[str, str]) -> xr.Dataset:
    """From `table[run, parameter, field]`."""
    fields = {name: (("run", "parameter"), table[..., i]) for i, name in enumerate(FIELDS)}
    return xr.Dataset(fields, {"run": range(len(table)), "parameter": parameters}, attrs)
