"""What recovery shows of a design, in sentences."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from gridsocl.analysis import ParameterRecovery
from gridsocl.reporting import study as steps
from gridsocl.reporting.study import Study
from gridsocl.reporting.wording import brief, counted, listed, quantity_in_words

# Rank correlations with the truth.
_POOR_RECOVERY = 0.5
_GOOD_RECOVERY = 0.7
_FEWEST_RUNS = 40  # with which a poor correlation's 94% interval stays below a good one
_TRADE_OFF = 0.7  # a correlation of errors at which one explains half of the other
_POOR_COVERAGE = 0.8  # which 40 runs of a true 94% would reach about once in 2,000 times
# Biases, as shares of the root mean squared error.
_MOSTLY_BIAS = math.sqrt(0.5)  # which is half of the squared error
_PARTLY_BIAS = 1 / 3  # which is two standard errors from 0 with the fewest runs


def _error(name: str, row: Any, runs: int) -> str:
    """One parameter's typical error, how much of that is bias, and its intervals' coverage."""
    text = f"For {name}, the typical error was {brief(row['rmse'], 2)}"
    size = abs(row["bias"])
    if runs >= _FEWEST_RUNS and size > _PARTLY_BIAS * row["rmse"]:
        share = "mostly" if size > _MOSTLY_BIAS * row["rmse"] else "partly"
        side = "high" if row["bias"] > 0 else "low"
        text += f", {share} from bias: the estimates were too {side} by {brief(size, 2)} on average"
    return f"{text}. Its 94% interval held the truth {row['coverage_94']:.0%} of the time."


def _ranks(table: pd.DataFrame, units: str) -> Iterator[str]:
    ranks = table["rank_correlation"]
    grades = {
        "cannot recover": ranks < _POOR_RECOVERY,
        "recovers only roughly": ranks.between(_POOR_RECOVERY, _GOOD_RECOVERY, inclusive="left"),
        "recovers well": ranks >= _GOOD_RECOVERY,
    }
    sentences: list[str] = []
    for grade, has_grade in grades.items():
        if named := [f"{name} ({brief(rank, 2)})" for name, rank in ranks[has_grade].items()]:
            design = "It" if sentences else "This design"
            sentences.append(f"{design} {grade} how {units} differ in {listed(named)}.")
    if sentences:
        yield " ".join([*sentences, "Those are rank correlations of true and recovered values."])
    if (ranks < _POOR_RECOVERY).any():
        yield (
            f"A correlation is also low where {units} hardly differ, and their typical value may "
            "still be well estimated."
        )


def _flaws(result: ParameterRecovery, table: pd.DataFrame) -> Iterator[str]:
    coverage = table["coverage_94"]
    if low := [f"{n} ({share:.0%})" for n, share in coverage[coverage < _POOR_COVERAGE].items()]:
        yield f"The 94% intervals covered the truth too seldom for {listed(low)}."
    errors = result.tradeoffs().loc[table.index, table.index]
    pairs = zip(*np.nonzero(np.triu(errors.abs() >= _TRADE_OFF, 1)), strict=True)
    if traded := [f"{errors.index[i]} with {errors.index[j]}" for i, j in pairs]:
        yield f"These trade off, so that their errors go together: {listed(traded)}."


def describe_recovery(study: Study) -> Iterator[str]:
    if not (result := study.results.get(steps.RECOVERY)):
        if steps.RECOVERY not in study.refused:
            yield "Recovery was not run, so nothing here shows what this design can recover."
        return
    table = result.summary()
    runs = result.data["mean"].count("run").to_series()
    is_judged = (runs >= _FEWEST_RUNS) & table["rank_correlation"].notna()
    if steps.GROUP not in study.results and len(study.results.get(steps.PEOPLE, ())) == 1:
        yield (
            "One person cannot show whether differences between people are recovered. To find the "
            f"error of these estimates, {result.data.sizes['run']:,} learners like this one were "
            "simulated."
        )
        shown = runs > 0
    else:
        yield from _ranks(table[is_judged], result.data.attrs.get("units", "people"))
        if not is_judged.all():
            yield (
                f"Too few simulated fits ({runs[~is_judged].min():,}) were made to judge the "
                f"recovery of {listed(table.index[~is_judged], 'or')}."
            )
        shown = is_judged & (table["bias"].abs() > _MOSTLY_BIAS * table["rmse"])
    yield from (_error(str(name), row, runs[name]) for name, row in table[shown].iterrows())
    yield from _flaws(result, table[is_judged])
    for name, size in (study.options.recovering.get("effects") or {}).items():
        row = result.effects().loc[name]
        yield (
            f"If the {quantity_in_words(name, study.model.free)} is {brief(float(size))} on the "
            f"latent scale, the {'power' if size else 'rate of false alarms'} is "
            f"{row['power']:.0%} ({row['power_low']:.0%} to {row['power_high']:.0%}), from "
            f"{counted(result.data.sizes['refit'], 'simulated study', 'simulated studies')}."
        )
    if refusals := result.data.attrs.get("refusals"):
        yield refusals
    elif refused := int(table["refused"].max()):
        yield f"The fit was refused for {counted(refused, 'simulated learner')}."
