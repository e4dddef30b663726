"""Plots of fits that are averaged over learners."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gridsocl.plots.results import AveragedPosterior
from gridsocl.plots.style import COLOURS, colour, literal, panels

_MOST_ARMS = 3  # which fill one row, beside the learners
_LEAST_DRAWN = 0.01  # the probability of a learner that gets its own curve
_STEPS = 120
_MOST_NAMED = 60  # subjects


def _ink(index: int) -> dict[str, Any]:
    """Black is kept for the average, and a hatch tells apart colours that repeat."""
    rounds, position = divmod(index, len(COLOURS) - 1)
    return {"color": colour(position), "hatch": "//" * rounds}


def plot_average(average: AveragedPosterior) -> Figure:
    """The learners' probabilities, and the first arm means under each learner and on average.

    Parameters
    ----------
    average
        A fit of several learners, whose `plot` method calls this.

    Returns
    -------
    matplotlib.figure.Figure
    """
    probabilities = average.probabilities
    names = [name for name in average.parameters if name.startswith("mu[")][:_MOST_ARMS]
    figure, (bars, *others) = panels(1 + len(names), height=max(3.4, 0.4 * len(probabilities)))
    for index, probability in enumerate(probabilities):
        bars.bar_label(bars.barh(index, probability, **_ink(index)), fmt="%.2g", padding=3)
    bars.set_yticks(range(len(probabilities)), [literal(name) for name in probabilities.index])
    bars.set(xlabel="probability of the learner", xlim=(0, 1.15), xticks=[0, 0.5, 1])
    bars.invert_yaxis()
    for name, ax in zip(names, others, strict=True):
        _draw_mixture(average, name, ax)
    return figure


def _draw_mixture(average: AveragedPosterior, name: str, ax: Axes) -> None:
    ax.set(xlabel=literal(name), ylabel="density")
    first, last = average.summary(0.998).loc[name, ["hdi_low", "hdi_high"]]
    if first == last:
        ax.axvline(first, color="k")
        return
    edges = np.linspace(first, last, _STEPS + 1)
    centres = (edges[1:] + edges[:-1]) / 2
    step = edges[1] - edges[0]
    for index, (learner, probability) in enumerate(average.probabilities.items()):
        if probability >= _LEAST_DRAWN:
            own = np.diff(average.fits[learner].cdf(name, edges)) / step
            ax.plot(centres, own, color=_ink(index)["color"], lw=1)
    density = np.diff(average.cdf(name, edges)) / step
    low, high = average.summary().loc[name, ["hdi_low", "hdi_high"]]
    is_inside = (centres >= low) & (centres <= high)
    ax.plot(centres, density, color="k", lw=2, label="average")
    ax.fill_between(centres, density, where=is_inside, color="k", alpha=0.12, lw=0, label="94% HDI")
    ax.set_ylim(0, 1.2 * ax.get_ylim()[1])
    ax.legend(frameon=False, fontsize="small", ncols=2, loc="upper center")


def plot_probabilities(table: pd.DataFrame) -> Figure:
    """Each subject's probability of being each learner, as stacked bars.

    Parameters
    ----------
    table
        By subject and learner, as `AveragedCohort.probabilities` gives it.

    Returns
    -------
    matplotlib.figure.Figure
    """
    figure, (ax,) = panels(1)
    figure.set_figwidth(10)
    values = table.to_numpy()
    order = np.lexsort((-values.max(axis=1), values.argmax(axis=1)))
    tops = values[order].cumsum(axis=1)
    at = np.arange(len(table))
    bars: list[Any] = [
        ax.bar(at, heights, 0.9, tops[:, index] - heights, **_ink(index))
        for index, heights in enumerate(values[order].T)
    ]
    ax.set_xticks([])
    if len(table) <= _MOST_NAMED:
        subjects = [literal(name) for name in table.index[order]]
        ax.set_xticks(at, subjects, rotation=90, fontsize="small")
    ax.set(xlabel="subject", ylabel="probability of the learner", ylim=(0, 1))
    figure.legend(bars, [*map(literal, table.columns)], frameon=False, loc="outside right upper")
    return figure
