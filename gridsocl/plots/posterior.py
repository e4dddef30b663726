"""Plots of one learner's posterior."""

import math

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from gridsocl.errors import InputError
from gridsocl.plots.style import GREY, axis_or_new, colour, literal, title_of
from gridsocl.posterior import Posterior


def plot_marginal(posterior: Posterior, name: str, ax: Axes | None = None, shade: int = 0) -> Axes:
    """A parameter's density against its prior, with the 94% highest-density set filled."""
    ax, prior, ink = axis_or_new(ax), posterior.prior(name), colour(shade)
    ax.set(xlabel=title_of(name), ylabel="density")
    if isinstance(prior, float):
        ax.axvline(prior, color=ink, label="fixed")
        return ax
    low, high = posterior.quantile([0.002, 0.995]).sel(parameter=name).to_numpy()
    margin, (lower, upper) = (high - low) / 12, prior.support()
    values = np.linspace(max(low - margin, lower), min(high + margin, upper), 402)[1:-1]
    curve = posterior.density(name)
    density = np.interp(values, curve[name], curve)
    inside = np.any([(values >= a) & (values <= b) for a, b in posterior.hdi(name)], axis=0)
    ax.plot(values, density, color=ink, label="posterior")
    ax.fill_between(values, density, where=inside, color=ink, alpha=0.25, lw=0, label="94% HDI")
    ax.plot(values, prior.pdf(values), color=GREY, ls="--", label="prior")
    ax.set_ylim(0, 1.3 * density.max())
    ax.xaxis.set_major_locator(MaxNLocator(5))
    ax.legend(frameon=False, fontsize="small", ncols=3, loc="upper center", columnspacing=0.8)
    return ax


def plot_joint(
    posterior: Posterior, x: str | None = None, y: str | None = None, ax: Axes | None = None
) -> Axes:
    """The regions that hold 50%, 80%, 94% and 99% of two parameters' joint posterior.

    Positive parameters get log axes, on which the ridge of equal alpha times beta is straight.
    """
    free = posterior.model.free
    others = [name for name in free if name not in (x, y)]
    x = x or (others.pop(0) if others else None)
    y = y or ("beta" if "beta" in others else others[0] if others else None)
    if not x or not y or any(isinstance(posterior.prior(name), float) for name in (x, y)):
        raise InputError("A joint plot needs two free parameters.")
    ax, joint = axis_or_new(ax), posterior.joint(x, y)
    density = joint / joint[f"{x}_width"] / joint[f"{y}_width"]
    for name, letter, axis in ((x, "x", ax.xaxis), (y, "y", ax.yaxis)):
        low, high = posterior.quantile([0.0005, 0.9995]).sel(parameter=name).to_numpy()
        if name in free and posterior.prior(name).support()[0] >= 0 and high > 4 * low:
            density = density * joint[name]
            ax.set(**{f"{letter}scale": "log"})
            axis.set_major_locator(LogLocator(subs=(1, 3) if high < 300 * low else (1,)))
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            axis.set_minor_formatter(NullFormatter())
        ax.set(**{f"{letter}lim": (low, high), f"{letter}label": title_of(name)})

    heights = np.log(np.maximum(density.to_numpy() / float(density.max()), 1e-12))
    order = np.argsort(-heights, axis=None)
    held = np.cumsum(joint.to_numpy().ravel()[order])
    levels = np.interp([0.99, 0.94, 0.8, 0.5], held, heights.ravel()[order]) + 1e-9 * np.arange(4)
    shades = plt.colormaps["Blues"]([0.2, 0.4, 0.65, 0.9])
    filled = ax.contourf(joint[x], joint[y], heights.T, [*levels, 1], colors=shades)
    labels = ["99%", "94%", "80%", "50%"]
    ax.legend(filled.legend_elements()[0], labels, frameon=False, fontsize="small", reverse=True)
    return ax


def plot_beliefs(posterior: Posterior, ax: Axes | None = None) -> Axes:
    """Q over trials with 94% bands. Dots are seen rewards, and marks below show hidden trials."""
    ax, trials, beliefs = axis_or_new(ax, (9, 3.6)), posterior.trials, posterior.beliefs()
    many = len(trials.arms) > 8
    for block in range(len(trials.blocks)):
        rows = np.flatnonzero(trials.block_index == block)
        for arm, name in enumerate(trials.arms):
            at, q = trials.number[rows], beliefs.isel(trial=rows, arm=arm)
            label = None if block or many else f"arm {literal(name)}"
            style = ("-", "--", ":", "-.")[arm % 4]
            ax.plot(
                at, q["mean"], style, color=colour(arm), marker="_" * (len(rows) == 1), label=label
            )
            ax.fill_between(at, q["low"], q["high"], color=colour(arm), alpha=0.2, lw=0)
    inks = [GREY if arm < 0 else colour(arm) for arm in trials.choice_index]
    ax.scatter(trials.number, trials.reward, s=9, c=inks, alpha=0.6, lw=0)
    ax.scatter([], [], s=9, c=GREY, lw=0, label="reward seen")
    ax.margins(y=0.18)
    marks = (
        (trials.choice_hidden, "^", 0.025, "choice hidden"),
        (trials.reward_hidden, "x", 0.07, "reward hidden"),
        (trials.missed, "|", 0.025, "missed"),
    )
    for mask, marker, height, label in marks:
        if mask.any():
            at, frame = trials.number[mask], ax.get_xaxis_transform()
            ax.plot(at, [height] * len(at), marker, ms=5, color="k", transform=frame, label=label)
    ax.set(xlabel="trial", ylabel="belief Q after the trial")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def plot_overview(posterior: Posterior) -> Figure:
    """The learner's marginals and the first block's means, over the joint and the beliefs."""
    free, arms = posterior.model.free, min(len(posterior.trials.arms), 4)
    names = [*free, *posterior.parameters[len(posterior.model.priors) :][:arms]]
    rows = math.ceil(len(names) / 4)
    figure = plt.figure(figsize=(14, 3 * rows + 4), layout="constrained")
    top, bottom = figure.subfigures(2, 1, squeeze=False, height_ratios=(3 * rows, 4))[:, 0]
    for index, name in enumerate(names):
        ax = top.add_subplot(rows, min(len(names), 4), index + 1)
        plot_marginal(posterior, name, ax, shade=index - len(free) if name not in free else 2)
    if len(free) > 1:
        left, right = bottom.subplots(1, 2, width_ratios=(1, 2.4))
        plot_joint(posterior, ax=left)
        plot_beliefs(posterior, right)
    else:
        plot_beliefs(posterior, bottom.subplots())
    return figure
