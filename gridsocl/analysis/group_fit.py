"""The result of a hierarchical fit."""

import json
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gridsocl import engine, hdf5
from gridsocl.analysis.populations import Population
from gridsocl.analysis.result import Result
from gridsocl.analysis.sessions import Session
from gridsocl.cohort import CohortFit, beside_trials, in_order, regressor_columns, separated
from gridsocl.data import Cohort, Trials, stacked
from gridsocl.errors import InputError
from gridsocl.files import PathName
from gridsocl.model import Model
from gridsocl.posterior import Posterior, trials_from

_BRANCHES = 1 << 17  # for the queries on a shrunken posterior's hidden trials


class GroupFit(Result):
    """`<name>_at_location` is the median person's value. `scale_<name>` and effects are latent."""

    kind = "group"

    @property
    def log_evidence(self) -> float:
        return float(self.data["log_evidence"])

    @property
    def error(self) -> float:
        """The largest numerical error in a mean or sd, of the group or of a person, in sds."""
        return float(self.data["error"])

    @property
    def evidence_error(self) -> float:
        """The numerical error in `log_evidence`, in nats."""
        return float(self.data.get("evidence_error", self.error))

    @property
    def model(self) -> Model:
        self._part("draws")
        return Model.from_json(self.data.attrs["model"])

    @property
    def population(self) -> Population:
        """The prior over populations."""
        return Population(**json.loads(self.data.attrs["population"]))

    @property
    def formulas(self) -> dict[str, str]:
        """The right-hand side for each parameter that has one."""
        return dict(json.loads(self.data.attrs.get("formulas", "{}")))

    @property
    def coding(self) -> dict[str, str]:
        """How each predictor is coded, in words: its reference level, or its units."""
        return dict(json.loads(self.data.attrs.get("coding", "{}")))

    def _part(self, name: str) -> xr.DataArray:
        if name not in self.data:
            raise InputError(
                "This group was stored in format 1, which holds no draws. Fit it again."
            )
        return self.data[name]

    def summary(self) -> pd.DataFrame:
        return self.data["group"].to_pandas().rename_axis(columns=None)

    def effects(self) -> pd.DataFrame:
        """The formula's coefficients on the latent scale, and the chance that each is positive."""
        names = [
            n
            for n in self.data["quantity"].values.tolist()
            if n.partition(":")[0] in self._free and ":" in n
        ]
        chance = (self.data["quantiles"].sel(quantity=names) > 0).mean("level")
        return self.summary().loc[names].assign(p_positive=chance.to_numpy())

    def cells(self) -> pd.DataFrame:
        """The median person in each combination of factors: a median and central 94% interval.

        There is no sd, which for a few people's beta would rest on a far, thin tail.
        """
        levels = self._cell_draws().quantile([0.5, 0.03, 0.97]).T
        return levels.set_axis(["median", "low", "high"], axis=1)

    def _cell_draws(self) -> pd.DataFrame:
        return self.data["cell_draws"].to_pandas() if "cell" in self.data.dims else pd.DataFrame()  # type: ignore[return-value]

    @property
    def _free(self) -> list[str]:
        return list(
            dict.fromkeys(name.partition("[")[0] for name in self.data["parameter"].values.tolist())
        )

    def subjects(self) -> pd.DataFrame:
        """The shrunken posterior of each subject's parameters."""
        table = self.data["subjects"].stack(row=("subject", "parameter")).T.to_pandas()
        return table.rename_axis(columns=None).dropna(how="all")

    def left_out(self) -> pd.Series:
        """The log probability of each subject's choices, as predicted from all the other people."""
        return self._part("left_out").to_series()

    def left_out_error(self) -> pd.Series:
        """The numerical error in each of `left_out`.

        Returns
        -------
        pandas.Series
            In nats, by subject. It is NaN for a group that was stored without it.
        """
        unknown = xr.full_like(self._part("left_out"), math.nan).rename("left_out_error")
        return self.data.get("left_out_error", unknown).to_series()

    def influential(self) -> pd.DataFrame:
        """The subjects who alone move a quantity of `summary` by more than its posterior sd.

        Returns
        -------
        pandas.DataFrame
            A row for each such subject and quantity, the largest first: the quantity's posterior
            `mean`, its `mean_without` the subject, and the `shift` that the subject makes, in sds.

        Examples
        --------
        >>> list(gs.fit_group(cohort).influential())
        ['mean', 'mean_without', 'shift']
        """
        if "means_without" not in self.data:
            raise InputError("This group was stored without each person's influence. Fit it again.")
        mean = self.data["group"].sel(statistic="mean", drop=True)
        sd = self.data["group"].sel(statistic="sd", drop=True)
        without = self.data["means_without"]
        columns = {"mean": mean, "mean_without": without, "shift": (mean - without) / sd}
        table = xr.Dataset(columns).to_dataframe(["subject", "quantity"])
        table = table[table["shift"].abs() > 1]
        return table.sort_values("shift", key=np.abs, ascending=False, kind="stable")

    def draws(self) -> xr.Dataset:
        """Joint draws over (chain, draw), of `summary`, `cells` and each subject's parameters."""
        draws, people = self._part("draws"), self.data["subject_draws"]
        fields: dict[str, Any] = {
            str(name): (("chain", "draw"), column.to_numpy().reshape(4, -1))
            for table in (draws.to_pandas(), self._cell_draws())
            for name, column in table.items()
        }
        for index, name in enumerate(people["parameter"].values.tolist()):
            fields[name] = (
                ("chain", "draw", "subject"),
                people.values[..., index].reshape(4, len(draws) // 4, -1),
            )
        return xr.Dataset(
            fields,
            {
                "chain": range(4),
                "draw": range(len(draws) // 4),
                "subject": people["subject"].values,
            },
        )

    def save_draws(self, path: PathName) -> None:
        """Write `draws` as a netCDF file for `arviz.from_netcdf`."""
        draws = self.draws()
        hdf5.write_netcdf(
            draws.rename({n: str(n).replace("/", "_") for n in draws}), path, group="posterior"
        )

    @cached_property
    def _records(self) -> list[dict[str, Any]]:
        return separated(hdf5.arrays_of(self.data), len(self._part("session")), ["owner"])

    def sessions(self) -> Iterator[tuple[Trials, np.ndarray]]:
        """Each subject's trials in each of their conditions, with draws [parameter, draw]."""
        for record in self._records:
            draws = self.data["subject_draws"].values[:, record["owner"], record["columns"]]
            yield trials_from(record), draws.T.astype(float)

    def design(self) -> list[Session]:
        """Whose each of the `sessions` is, and its predictors, which older files do not hold."""
        subjects = self.data["subject"].values.tolist()
        predictors: list[dict] = [{}] * len(self._records)
        if "predictors" in self.data.attrs:
            predictors = json.loads(self.data.attrs["predictors"])
        return [
            Session(subjects[record["owner"]], trials_from(record), record["rows"], values)
            for record, values in zip(self._records, predictors, strict=True)
        ]

    @cached_property
    def fits(self) -> CohortFit:
        """Each subject's shrunken `Posterior`; with conditions, as `subject[name=level]`.

        They have no log evidence of their own.
        """
        model, fits, names = self.model, {}, self.data["session"].values.tolist()
        for name, record, (trials, draws) in zip(
            names, self._records, self.sessions(), strict=True
        ):
            solution = engine.solution_of_draws(model.problem(trials), draws, _BRANCHES)
            moments = self.data["subjects"].values[record["owner"], record["columns"], :2].tolist()
            axes = [
                axis._replace(mean=mean, sd=sd)
                for axis, (mean, sd) in zip(solution.axes, moments, strict=True)
            ]
            fits[name] = Posterior(
                trials, model, replace(solution, axes=axes, error=self.error, log_evidence=math.nan)
            )
        return CohortFit(model, fits, self.failed)

    def regressors(
        self, cohort: Cohort | None = None, *, workers: int | None = None, client: Any = None
    ) -> pd.DataFrame:
        """Regressors from the shrunken posteriors. Given the `cohort`, they join its input rows."""
        fits, subjects = list(self.fits.values()), self.data["subject"].values.tolist()
        found, parts = in_order(regressor_columns, fits, workers, client, "regressors"), {}  # type: ignore[var-annotated]
        for index, (record, fit, columns) in enumerate(
            zip(self._records, fits, found, strict=True)
        ):
            own = (
                {}
                if cohort
                else {
                    "subject": np.full(len(fit.trials), subjects[record["owner"]], object),
                    "block": np.array(fit.trials.blocks)[fit.trials.block_index],
                }
                | fit.trials.columns()
            )
            parts.setdefault(subjects[record["owner"]], {})[index] = (
                own | columns | {"_row": record["rows"]}
            )
            if cohort and not np.array_equal(
                cohort[subjects[record["owner"]]].choice_index[record["rows"]],
                fit.trials.choice_index,
            ):
                raise InputError(
                    f"The cohort does not hold the trials fitted for {subjects[record['owner']]!r}."
                )
        tables = {
            s: stacked(part).sort_values("_row").drop(columns="_row").to_dict("series")
            for s, part in parts.items()
        }
        return (
            beside_trials({s: cohort[s] for s in tables}, tables, cohort)
            if cohort
            else stacked(tables)
        )

    def to_dict(self) -> dict[str, Any]:
        moments = self.subjects()[["mean", "sd"]].groupby(level="subject", sort=False)
        return {
            "group": self.summary()[["mean", "sd"]].to_dict("index"),
            "subjects": {subject: rows.droplevel(0).to_dict("index") for subject, rows in moments},
            "coding": self.coding,
            "log_evidence": self.log_evidence,
            "error": self.error,
        }

    def sections(self) -> dict[str, pd.DataFrame]:
        title = (
            f"Group of {self.data.sizes['subject']}: log evidence {self.log_evidence:.2f} ± "
            f"{self.evidence_error:.2f}, numerical error {self.error:.2g}{self._settled()}"
        )
        formulas = "; ".join(f"{name} ~ {text}" for name, text in self.formulas.items())
        effects = self.effects()
        found = {title: self.summary().drop(effects.index)}
        if len(effects):
            found[f"Effects on the latent scale ({formulas})"] = effects
        if self.coding:
            coding = pd.DataFrame({"coding": self.coding}).rename_axis("predictor")
            found["How the predictors are coded (`_at_location` is at their average)"] = coding
        if "cell" in self.data.dims:
            found["The median person in each cell, with a central 94% interval"] = self.cells()
        if "means_without" in self.data and len(influential := self.influential()):
            found["Subjects who alone move a quantity by more than its sd"] = influential
        return found | {"Subjects, shrunken": self.subjects()}
