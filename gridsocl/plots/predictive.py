"""A predictive check: a panel for each kind of statistic. Bands are the model's 94% intervals."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gridsocl.plots.style import colour, literal, panels

_ENDS = [0.03, 0.97]
_MOST_POINTS = 25  # on a curve: single trials of a long block are mostly noise
_MOST_COLUMNS = 3
_MOST_LEVEL_LETTERS = 48  # of an axis's labels, beyond which they are turned

# Each statistic that has cells: its axes' labels, the text of a tick, and the name of a series.
_CELLS = {
    "test": ("", "share choosing the best arm", "without feedback", ""),
    "stay": ("", "share staying", "after a {}", ""),
    "first_stay": ("", "share staying with the first choice", "after a {}", "{} transition"),
    "follow": ("", "share following the last outcome", "{}", "after a {} one"),
    "share": ("arm", "share of choices", "{}", ""),
    "share_by_context": ("context", "share of choices", "{}", "arm {}"),
    "time": ("", "response time", "{}", "{:g} quantile"),
    "late": ("", "share of trials", "past the deadline", ""),
}


def plot_predictive_check(data: xr.Dataset) -> Figure:
    keys = [
        key
        for key in ("best", "best_by_size", *_CELLS)
        if f"{key}_observed" in data and (key == "best" or data[f"{key}_observed"].count())
    ]
    figure, axes = panels(len(keys), 2 if len(keys) == 4 else _MOST_COLUMNS)
    figure.set_figwidth(figure.get_figwidth() * 1.2)
    for key, ax in zip(keys, axes, strict=True):
        observed = data[f"{key}_observed"]
        predicted = data[f"{key}_predicted"]
        if key in _CELLS:
            _draw_cells(ax, observed, predicted, *_CELLS[key])
        else:
            _draw_curves(ax, observed, predicted, data.attrs.get("step", "trial in block"))
    figure.suptitle("Points are the data, and bands the model's 94% intervals", fontsize="medium")
    return figure


def _interval(predicted: xr.DataArray) -> np.ndarray:
    """[(low, high), ...], from the replicates that have the statistic."""
    values = predicted.to_numpy()
    is_empty = np.isnan(values).all(axis=0)
    return np.where(is_empty, np.nan, np.nanquantile(np.where(is_empty, 0, values), _ENDS, axis=0))


def _draw_curves(ax: Axes, observed: xr.DataArray, predicted: xr.DataArray, step: str) -> None:
    width = -(-observed.sizes["step"] // _MOST_POINTS)
    observed, predicted = (
        each.coarsen(step=width, boundary="pad").mean()  # type: ignore[attr-defined]
        for each in (observed, predicted)
    )
    steps = observed["step"]
    if "set_size" in observed.dims:
        for index, size in enumerate(observed["set_size"].values.tolist()):
            ink = colour(index)
            at = steps + width * 0.7 * ((index + 0.5) / len(observed) - 0.5)  # Bands would overlap.
            ax.vlines(at, *_interval(predicted[:, index]), color=ink, alpha=0.35, lw=2.5)
            ax.plot(at, observed[index], ".-", color=ink, lw=0.8, ms=4, label=f"{size:g}")
        ax.legend(frameon=False, title="set size", fontsize="small", ncols=2)
    else:
        ax.fill_between(steps, *_interval(predicted), color=colour(0), alpha=0.3, lw=0)
        ax.plot(steps, observed, ".-", color="k", lw=0.8, ms=4)
    ax.set_xlabel(f"{step}, {width} at a time" if width > 1 else step)
    ax.set_ylabel("share choosing the best arm")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))


def _draw_cells(ax: Axes, observed: xr.DataArray, predicted: xr.DataArray, *texts: str) -> None:
    """The first dimension runs along the axis, and a second makes series side by side."""
    x_label, y_label, tick, series = texts
    labels = [observed[dim].values.tolist() for dim in observed.dims]
    ticks, names = [*labels, [""], [""]][:2]
    points = observed.to_numpy().reshape(len(ticks), len(names))
    low, high = _interval(predicted).reshape(2, *points.shape)
    width = min(0.8 / len(names), 0.4)
    for index, name in enumerate(names):
        at = np.arange(len(ticks)) + (index - (len(names) - 1) / 2) * width
        style: dict[str, Any] = {"color": colour(index), "ec": colour(index)}
        style["label"] = literal(series.format(name))
        ax.bar(at, high[:, index] - low[:, index], 0.9 * width, low[:, index], alpha=0.5, **style)
        ax.plot(at, points[:, index], "o", color="k", ms=5, clip_on=False)
    shown = [literal(tick.format(each)) for each in ticks]
    if len(shown) * max(map(len, shown)) > _MOST_LEVEL_LETTERS:
        ax.set_xticks(range(len(shown)), shown, rotation=25, ha="right")
    else:
        ax.set_xticks(range(len(shown)), shown)
    ax.set(xlabel=x_label, ylabel=y_label, xlim=(-0.6, len(shown) - 0.4))
    is_share = observed.name not in ("time_observed", "late_observed")
    ax.set_ylim(0, 1.02 if is_share else 1.1 * np.nanmax([points, high], initial=0.01))
    if series:
        ax.legend(
            frameon=False, fontsize="small", ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1)
        )
