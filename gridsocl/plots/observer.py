"""What an observer believed, trial by trial."""

import re
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gridsocl.data import label
from gridsocl.errors import InputError
from gridsocl.plots.style import GREY, axis_or_new, colour, literal, title_of

_MOST_IN_LEGEND = 8  # lines; beyond that the colours repeat
_LINE_STYLES = ("-", "--", ":", "-.")


def plot_observer(table: pd.DataFrame) -> Figure:
    """What an observer saw, and what it then believed of the arms and of the demonstrator.

    Bands are one sd on each side of the mean.

    Parameters
    ----------
    table
        From `observer_regressors`, or some of its rows.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> table = gs.observer_regressors(gs.Trials("AAB", [1, 1, 0]), gs.Model(reward_values=(0, 1)))
    >>> [ax.get_ylabel() for ax in gs.plots.plot_observer(table).axes]
    ['choice', 'mean reward', 'P(best arm)', 'alpha (α)', 'beta (β)']
    """
    arms = _labels(table, "p_best") if isinstance(table, pd.DataFrame) else []
    if not arms or not {"trial", "choice", "reward"} <= set(table):
        raise InputError("`plot_observer` takes the table that `observer_regressors` gives.")
    if "subject" in table and table["subject"].nunique() > 1:
        raise InputError("`plot_observer` draws one subject. Select that one's rows.")
    learners = _labels(table, "p_learner")
    numbers = [
        found[1]
        for column in table
        if (found := re.fullmatch(r"observer_(.+)_sd", str(column))) is not None
    ]
    heights = [0.5 + 0.15 * len(arms), 2, 1.4, *[1.4] * bool(learners), *[1] * len(numbers)]
    figure = plt.figure(figsize=(9, sum(heights) + 0.6), layout="constrained")
    axes = figure.subplots(len(heights), sharex=True, height_ratios=heights)
    panels = (axis_or_new(ax) for ax in axes)

    _plot_choices(table, arms, next(panels))
    _plot_each(table, "mu", arms, next(panels)).set_ylabel("mean reward")
    _plot_each(table, "p_best", arms, next(panels)).set(ylabel="P(best arm)", ylim=(-0.03, 1.03))
    if learners:
        ax = _plot_each(table, "p_learner", learners, next(panels), first_colour=len(arms))
        ax.set(ylabel="P(learner)", ylim=(-0.03, 1.03))
    for name, ax in zip(numbers, panels, strict=True):
        _plot_band(table, f"observer_{name}", f"observer_{name}_sd", ax, color=GREY)
        ax.set_ylabel("earlier trials" if name == "earlier" else title_of(name))
        if (table[f"observer_{name}"] > 0).all():  # Such a band may pass a bound that it has.
            ax.set_ylim(bottom=0)
    axes[-1].set_xlabel("trial")
    axes[-1].xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    figure.align_ylabels()
    return figure


def _labels(table: pd.DataFrame, name: str) -> list[str]:
    """What stands in brackets in the columns `observer_name[...]`."""
    start = f"observer_{name}["
    return [column[len(start) : -1] for column in map(str, table) if column.startswith(start)]


def _plot_choices(table: pd.DataFrame, arms: list[str], ax: Axes) -> None:
    """A filled mark was paid more than the middle of the rewards seen."""
    reward = table["reward"]
    choice = table["choice"].map(label, na_action="ignore")  # A file may have made 1 into 1.0.
    is_high = reward > (reward.min() + reward.max()) / 2
    kinds: dict[str, tuple[pd.Series, dict[str, Any]]] = {
        "high reward": (is_high, {"marker": "o"}),
        "low reward": (reward.notna() & ~is_high, {"marker": "o", "mfc": "none"}),
        "no reward seen": (reward.isna(), {"marker": "x"}),
    }
    names = [*arms, "none seen"] if choice.isna().any() else arms
    row = choice.map({arm: index for index, arm in enumerate(arms)}).fillna(len(arms))
    for name, (is_kind, style) in kinds.items():
        if is_kind.any():
            ax.plot(table["trial"][is_kind], row[is_kind], "k", ls="", ms=5, label=name, **style)
    if "by_observer" in table:
        is_own = table["by_observer"]
        at = table["trial"][is_own], row[is_own]
        ax.plot(*at, "s", color=GREY, mfc="none", ms=10, label="the observer's own")
    ax.set_yticks(range(len(names)), map(literal, names))
    ax.set(ylabel="choice", ylim=(len(names) - 0.4, -0.6))
    _legend(ax)


def _plot_each(
    table: pd.DataFrame, name: str, labels: list[str], ax: Axes, first_colour: int = 0
) -> Axes:
    for index, each in enumerate(labels):
        columns = f"observer_{name}[{each}]", f"observer_{name}_sd[{each}]"
        style: dict[str, Any] = {"color": colour(first_colour + index)}
        style["ls"] = _LINE_STYLES[index % len(_LINE_STYLES)]
        _plot_band(_blocks_that_offer(table, each), *columns, ax, **style)
        ax.plot([], [], label=" " + literal(each), **style)  # A leading _ would hide it.
    if len(labels) <= _MOST_IN_LEGEND:
        _legend(ax)
    return ax


def _blocks_that_offer(table: pd.DataFrame, arm: str) -> pd.DataFrame:
    if f"offered_{arm}" not in table or "block" not in table:
        return table
    return table[table[f"offered_{arm}"].notna().groupby(table["block"]).transform("any")]


def _plot_band(table: pd.DataFrame, mean: str, sd: str, ax: Axes, **style: Any) -> None:
    """Each block has its own line, since it starts afresh."""
    blocks = table["block"] if "block" in table else np.zeros(len(table))
    for _, rows in table.groupby(blocks, sort=False):
        ax.plot(rows["trial"], rows[mean], marker="_" * (len(rows) == 1), **style)
        if sd in rows:
            ends = rows[mean] - rows[sd], rows[mean] + rows[sd]
            ax.fill_between(rows["trial"], *ends, color=style["color"], alpha=0.15, lw=0)


def _legend(ax: Axes) -> None:
    ax.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
