"""Forest plots."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gridsocl.errors import InputError
from gridsocl.plots.results import Posterior
from gridsocl.plots.style import axis_or_new, colour, literal, log_axis, panels, title_of

_MOST_NAMED = 60  # subjects, whose labels then fill a page


def forest_height(subjects: int) -> float:
    return max(3.0, 1 + 0.17 * subjects) if subjects <= _MOST_NAMED else 6.0


def draw_forest(
    ax: Axes,
    subjects: Sequence[str],
    rows: np.ndarray,
    name: str,
    conditions: Sequence[str] = ("",),
) -> Axes:
    """`rows[subject, condition]` holds a mean, low and high. Too many to name are sorted."""
    if len(subjects) <= _MOST_NAMED:
        ax.set_yticks(range(len(subjects)), map(literal, subjects), fontsize="small")
        ax.set_ylabel("subject")
    else:
        rows = rows[np.argsort(np.nanmean(rows[..., 0], axis=1))]
        ax.set_ylabel("subjects, by posterior mean")
    count = rows.shape[1]
    width = min(1.5, 100 / max(rows[..., 0].size, 1) + 0.1)  # thinner lines for a crowd
    places = np.arange(len(rows))[:, None] + (np.arange(count) - (count - 1) / 2) * 0.7 / count
    for index in range(count):
        mean, low, high = rows[:, index].T
        ink = colour(index)
        ax.hlines(places[:, index], low, high, color=ink, alpha=0.45, lw=width)
        label = literal(conditions[index])
        ax.plot(mean, places[:, index], "o", color=ink, ms=2.5 * width + 0.5, label=label)
    if count > 1:
        ax.legend(
            frameon=False,
            fontsize="small",
            loc="lower center",
            bbox_to_anchor=(0.5, 1),
            ncols=2,
            markerscale=2 / width**0.5,
        )
    at = places.ravel()
    rows = rows.reshape(-1, 3)
    means = rows[np.isfinite(rows[:, 0]), 0]
    is_rate = np.nanmax(rows, initial=0) <= 1 and "beta" not in name
    if (
        len(means)
        and np.nanmin(rows) >= 0
        and np.nanmax(rows[:, 2]) > 15 * np.median(means)
        and not is_rate
    ):
        # An interval that reaches zero has no end on a log scale, so it gets an arrow.
        start = max(np.nanmin(rows[:, 1]), means.min() / 30) / 1.5
        log_axis(ax, "x", start, 1.3 * rows[np.isfinite(rows)].max())
        beyond = at[rows[:, 1] < start]
        ax.plot(
            [start] * len(beyond),
            beyond,
            "<",
            color=colour(5),
            ms=3 * width + 1,
            clip_on=False,
            in_layout=False,
        )
    ax.set(xlabel=f"{title_of(name)}: mean and 94% HDI", ylim=(len(subjects), -1))
    return ax


def plot_forest(fits: Mapping[str, Posterior], name: str, ax: Axes | None = None) -> Axes:
    """Each subject's mean and 94% HDI for one parameter.

    Parameters
    ----------
    fits, name
        A `CohortFit`, and a parameter that everyone has.
    ax
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> gs.plots.plot_forest(gs.fit_cohort(cohort), "alpha").get_ylabel()
    'subject'
    """
    if not all(name in fit.parameters for fit in fits.values()):
        raise InputError(f"Not every subject has a parameter {name!r}.")
    rows = np.reshape(
        [fit.statistics()[fit.parameters.index(name)] for fit in fits.values()], (-1, 4)
    )
    ax = axis_or_new(ax, (5, forest_height(len(fits))))
    return draw_forest(ax, list(fits), rows[:, None, [0, 2, 3]], name)


def plot_forests(fits: Mapping[str, Posterior]) -> Figure:
    """A forest plot of each of the learner's free parameters.

    Parameters
    ----------
    fits
        A `CohortFit`, whose `plot` method calls this.

    Returns
    -------
    matplotlib.figure.Figure
    """
    names = dict.fromkeys(name for fit in fits.values() for name in fit.model.free)
    figure, axes = panels(len(names), height=forest_height(len(fits)))
    for name, ax in zip(names, axes, strict=True):
        plot_forest(fits, name, ax)
    return figure
