"""One figure for each kind of analysis, drawn from its dataset."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy import ndimage

from gridsocl.plots.cohort import draw_forest, forest_height
from gridsocl.plots.style import GREY, colour, literal, panels, title_of


def _draw_distribution(ax: Axes, quantiles: xr.DataArray, summary: xr.DataArray, name: str) -> None:
    values = np.linspace(float(quantiles[0]), float(quantiles[-1]), 200)
    slope = np.gradient(np.interp(values, quantiles, quantiles["level"]), values)
    density = ndimage.gaussian_filter1d(slope, 5, mode="nearest")
    low, high = summary.sel(statistic=["hdi_low", "hdi_high"]).to_numpy()
    ax.plot(values, density, color=colour(0))
    ax.fill_between(
        values, density, where=(values >= low) & (values <= high), color=colour(0), alpha=0.25, lw=0
    )
    ax.set(xlabel=f"{name}, with its 94% HDI", ylabel="density", ylim=(0, None))


def plot_group(data: xr.Dataset) -> Figure:
    names, subjects = data["parameter"].values.tolist(), data["subject"].values.tolist()
    figure, _ = panels(0)
    height = forest_height(len(subjects))
    figure.set_size_inches(4.2 * len(names), 4.6 + height)
    axes = figure.subplots(3, len(names), squeeze=False, height_ratios=(2.3, 2.3, height))
    for name, column in zip(names, axes.T, strict=True):
        for quantity, ax in zip((f"{name}_at_location", f"scale_{name}"), column, strict=False):
            row = data.sel(quantity=quantity)
            _draw_distribution(ax, row["quantiles"], row["group"], quantity)
        rows = data["subjects"].sel(parameter=name, statistic=["mean", "hdi_low", "hdi_high"])
        draw_forest(column[2], subjects, rows.to_numpy(), name)
        column[2].axvline(
            data["group"].loc[f"{name}_at_location", "mean"].item(), color=GREY, ls="--"
        )
        for ax in column:
            ax.spines[["top", "right"]].set_visible(False)
    return figure


def plot_contrast(data: xr.Dataset) -> Figure:
    figure, axes = panels(data.sizes["parameter"])
    for name, ax in zip(data["parameter"].values.tolist(), axes, strict=True):
        row = data.sel(parameter=name)
        _draw_distribution(ax, row["quantiles"], row["difference"], f"difference in {name}")
        ax.axvline(0, color=GREY, ls="--")
        ax.set_title(f"P(difference > 0) = {row['difference'].loc['p_positive'].item():.3f}")
    return figure


def plot_comparison(data: xr.Dataset) -> Figure:
    learners = [literal(name) for name in data["learner"].values.tolist()]
    figure, (left, *others) = panels(3, height=max(3.2, 0.6 * len(learners)))
    evidence, at = data["log_evidence"].sel(width=1), np.arange(len(learners))
    behind = (evidence - evidence.max("learner")).to_numpy()
    left.plot(
        behind, at + np.linspace(-0.25, 0.25, len(behind))[:, None], ".", color=colour(0), alpha=0.5
    )
    left.set(xscale="symlog", xlabel="log Bayes factor against each subject's best")
    widths = data["width"].values.tolist()
    for ax, name in zip(others, ("frequency", "protected_exceedance"), strict=True):
        for index, width in enumerate(widths):
            offset, label = (index + 0.5) * 0.8 / len(widths) - 0.4, f"priors × {width:g}"
            ax.barh(
                at + offset,
                data[name].sel(width=width),
                0.75 / len(widths),
                color=colour(index),
                label=label,
            )
        ax.set(xlabel=name.replace("_", " "), xlim=(0, 1))
    for ax in (left, *others):
        ax.set_yticks(at, learners if ax is left else [""] * len(at))
        ax.set_ylim(len(at) - 0.5, -0.5)
    figure.legend(
        *others[0].get_legend_handles_labels(), frameon=False, ncols=5, loc="outside upper right"
    )
    return figure


def plot_parameter_recovery(data: xr.Dataset) -> Figure:
    figure, axes = panels(data.sizes["parameter"], height=4)
    for name, ax in zip(data["parameter"].values.tolist(), axes, strict=True):
        runs = data.sel(parameter=name).dropna("run")
        true = runs["true"].to_numpy()
        covered = ((runs["hdi_low"] <= true) & (true <= runs["hdi_high"])).to_numpy()
        for mask, ink, marker in ((covered, colour(0), "o"), (~covered, colour(1), "x")):
            ax.vlines(
                true[mask], runs["hdi_low"][mask], runs["hdi_high"][mask], color=ink, alpha=0.2
            )
            ax.plot(true[mask], runs["mean"][mask], marker, color=ink, ms=3.5)
        ax.plot(np.sort(true), np.sort(true), color=GREY, ls="--")
        if true.min() > 0 and true.max() > 8 * np.median(true):
            ax.set(xscale="log", yscale="log", ylim=(true.min() / 3, None))
        ax.set(xlabel=f"true {title_of(name)}", ylabel="posterior mean and 94% HDI")
        ax.set_title(f"{covered.mean():.0%} covered")
    return figure


def plot_model_recovery(data: xr.Dataset) -> Figure:
    figure, (ax,) = panels(1, height=4.2)
    figure.set_figwidth(5.2)
    confusion, names = data["confusion"].to_numpy(), [*map(literal, data["true"].values.tolist())]
    ax.imshow(confusion, cmap="Blues", vmin=0, vmax=1)
    for (row, column), share in np.ndenumerate(confusion):
        ax.text(
            column, row, f"{share:.2f}", ha="center", va="center", color="w" if share > 0.6 else "k"
        )
    ax.set_xticks(range(len(names)), names, rotation=30, ha="right")
    ax.set_yticks(range(len(names)), names)
    ax.set(xlabel="learner with the most evidence", ylabel="true learner")
    return figure


def plot_predictive_check(data: xr.Dataset) -> Figure:
    figure, (curve, stay) = panels(2)
    figure.set_figwidth(10)
    low, high = np.quantile(data["best_predicted"], [0.03, 0.97], axis=0)
    curve.fill_between(
        data["step"], low, high, color=colour(0), alpha=0.3, lw=0, label="model, 94%"
    )
    curve.plot(data["step"], data["best_observed"], ".-", color="k", lw=0.8, ms=4, label="data")
    curve.set(xlabel="trial in block", ylabel="share choosing the best arm")
    curve.xaxis.set_major_locator(MaxNLocator(integer=True))
    curve.legend(frameon=False)
    low, high = np.quantile(data["stay_predicted"], [0.03, 0.97], axis=0)
    stay.bar(["after a loss", "after a win"], high - low, 0.4, low, color=colour(0), alpha=0.5)
    stay.plot(data["stay_observed"], "o", color="k")
    stay.set(ylabel="share staying", ylim=(0, 1.02), xlim=(-0.6, 1.6))
    return figure
