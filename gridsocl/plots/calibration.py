"""Predicted chances against what happened."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gridsocl.errors import InputError
from gridsocl.plots.results import HoldoutCheck
from gridsocl.plots.style import GREY, axis_or_new, colour, literal, panels

_SMALLEST_DOT = 10  # in square points, so that a bin with one event shows
_DOT_FOR_ALL = 150  # added in proportion to a bin's share of the events


def _labels(part: str, event: str) -> tuple[str, str]:
    """For the two axes."""
    if part == "choice":
        return "predicted chance of an arm", "share of those arms that were chosen"
    if part == "context":
        return "predicted chance of a context", "share of those that were reached"
    if event == "inside the interval":
        values = "rewards" if part == "reward" else "values"
        return "mass of the predicted central interval", f"share of {values} inside"
    if event.startswith("the higher"):
        return f"predicted chance of {literal(event)}", "share that were the higher"
    return "predicted chance of a value", "share of those values that came up"


def plot_calibration(
    check: HoldoutCheck,
    part: str = "reward",
    ax: Axes | None = None,
    shade: int = 0,
    label: str | None = None,
) -> Axes:
    """How often events happened against their predicted chance, with 94% intervals.

    A calibrated model lies on the diagonal. A dot's area grows with the events in its bin.

    Parameters
    ----------
    check, part
        From `holdout_check`, and "reward", "choice", "context" or a further outcome.
    ax
        Where to draw; by default a new figure.
    shade, label
        Which colour of the palette to use, and a name for the legend, to draw several checks.

    Returns
    -------
    matplotlib.axes.Axes
    """
    events = check.events()
    kinds = events["event"][events["part"] == part]
    if kinds.empty:
        raise InputError(f"This check hid no {part}.")
    table = check.calibration().loc[part]
    ax = axis_or_new(ax, (4.2, 4))
    ink = colour(shade)
    areas = _SMALLEST_DOT + _DOT_FOR_ALL * table["events"] / table["events"].sum()
    ax.plot([0, 1], [0, 1], color=GREY, ls="--", lw=1, zorder=0)
    ax.vlines(table["predicted"], table["low"], table["high"], color=ink, alpha=0.45)
    ax.plot(table["predicted"], table["happened"], color=ink, lw=1, label=label and literal(label))
    ax.scatter(table["predicted"], table["happened"], areas, color=ink, clip_on=False, zorder=3)
    x, y = _labels(part, kinds.iloc[0])
    ax.set(xlabel=x, ylabel=y, xlim=(0, 1), ylim=(0, 1), aspect="equal")
    if label:
        ax.legend(frameon=False, fontsize="small", loc="upper left")
    return ax


def plot_holdout_check(check: HoldoutCheck) -> Figure:
    parts = sorted(set(check.events()["part"]))
    figure, axes = panels(len(parts), height=4.2)
    for part, ax in zip(parts, axes, strict=True):
        what = f"{part}s" if part in ("choice", "context", "reward") else literal(part)
        plot_calibration(check, part, ax).set_title(f"hidden {what}, with 94% intervals")
    return figure
