"""Where a predictive check failed, and whether that counts against the learner."""

import pandas as pd
from scipy import stats

from gridsocl.analysis.predictive import PredictiveCheck, outside_intervals
from gridsocl.reporting.wording import MOST_NAMED, brief, counted, interval, listed

_CHANCE_OF_FAILING = 0.06  # at most, for each statistic of the true learner
_UNUSUAL = 0.05  # a chance of so many failures, were the statistics independent
_FAR = 0.5  # interval widths beyond an end, which is 3.8 sds from the centre of normal replays


def _names(table: pd.DataFrame) -> list[str]:
    return [
        f'"{row[1]}" where {row[0]}' if isinstance(row, tuple) else f'"{row}"'
        for row in table.index
    ]


def _verdict(outside: pd.DataFrame, n_statistics: int) -> str:
    """It rests on how far out the failures lie, and then on their number."""
    width = outside["high"] - outside["low"]
    beyond = (outside["observed"] - outside["observed"].clip(outside["low"], outside["high"])).abs()
    if far := _names(outside[(width > 0) & (beyond > _FAR * width)]):
        return (
            f"The learner does not capture {listed(far, 'or', MOST_NAMED)}: the data lie far "
            "outside its interval."
        )
    if stats.binom.sf(len(outside) - 1, n_statistics, _CHANCE_OF_FAILING) < _UNUSUAL:
        return (
            "The learner probably misses something in this behaviour, since the true one would "
            "seldom fail so many."
        )
    if rigid := _names(outside[width == 0]):
        return (
            "The true learner could fail as many by chance. But nearly all replays gave the same "
            f"value for {listed(rigid, most=MOST_NAMED)}, so a large gap there counts against "
            "this one."
        )
    return (
        "That is only weak evidence against the learner: the data are not far outside, and the "
        "true learner could fail as many by chance."
    )


def describe_check(check: PredictiveCheck) -> str:
    table = check.summary().dropna()
    which = f"Split by {listed(check.by)}, the" if check.by else "The"
    if table.empty:
        return f"{which} predictive check had no statistic to judge."
    outside = outside_intervals(table)
    if outside.empty:
        return (
            f"{which} predictive check put the data inside the model's 94% interval on "
            f"{len(table):,} of {counted(len(table), 'summary statistic')}."
        )
    misses = [
        f"{name} ({brief(row.observed)} in the data, {interval(row.low, row.high)} in the model)"
        for name, row in zip(_names(outside), outside.itertuples(), strict=True)
    ]
    return (
        f"{which} predictive check failed on {len(outside):,} of "
        f"{counted(len(table), 'statistic')}: {listed(misses, most=MOST_NAMED)}. "
        f"{_verdict(outside, len(table))}"
    )
