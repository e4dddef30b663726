"""Forest plots."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gridsocl.cohort.fits import CohortFit
from gridsocl.errors import InputError
from gridsocl.plots.style import axis_or_new, colour, literal, panels, title_of

_MOST_NAMED = 60


def forest_height(subjects: int) -> float:
    return max(3.0, 1 + 0.17 * min(subjects, _MOST_NAMED))


def draw_forest(ax: Axes, subjects: Sequence[str], rows: np.ndarray, name: str) -> Axes:
    """`rows` holds each subject's mean, low and high. Too many to name are sorted instead."""
    if len(subjects) <= _MOST_NAMED:
        ax.set_yticks(range(len(subjects)), map(literal, subjects), fontsize="small")
        ax.set_ylabel("subject")
    else:
        rows = rows[np.argsort(rows[:, 0])]
        ax.set_ylabel("subjects, by posterior mean")
    at, width = np.arange(len(rows)), min(1.5, 100 / max(len(rows), 1) + 0.1)
    ax.hlines(at, rows[:, 1], rows[:, 2], color=colour(5), lw=width)
    ax.plot(rows[:, 0], at, "o", color=colour(0), ms=2.5 * width + 0.5)
    if len(rows) and rows[:, 1].min() >= 0 and rows[:, 2].max() > 15 * np.median(rows[:, 0]):
        ax.set(xscale="log", xlim=(rows[:, 0].min() / 5, None))
    ax.set(xlabel=f"{title_of(name)}: mean and 94% HDI", ylim=(len(rows), -1))
    return ax


def plot_forest(fits: CohortFit, name: str, ax: Axes | None = None) -> Axes:
    """Each subject's mean and 94% HDI for one parameter."""
    if not all(name in fit.parameters for fit in fits.values()):
        raise InputError(f"Not every subject has a parameter {name!r}.")
    rows = np.reshape(
        [fit.statistics()[fit.parameters.index(name)] for fit in fits.values()], (-1, 4)
    )
    ax = axis_or_new(ax, (5, forest_height(len(fits))))
    return draw_forest(ax, list(fits), rows[:, [0, 2, 3]], name)


def plot_forests(fits: CohortFit) -> Figure:
    figure, axes = panels(len(fits.model.free), height=forest_height(len(fits)))
    for name, ax in zip(fits.model.free, axes, strict=True):
        plot_forest(fits, name, ax)
    return figure
