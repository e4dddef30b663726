"""Plots of one learner's posterior."""

import math

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy import ndimage

from gridsocl.errors import InputError
from gridsocl.plots.results import Posterior
from gridsocl.plots.style import GREY, axis_or_new, colour, literal, log_axis, title_of

_MOST_IN_LEGEND = 8  # arms; beyond that the colours repeat
_MOST_COLUMNS = 5  # of marginals in an overview
_MOST_MEANS = 4  # among them


def plot_marginal(posterior: Posterior, name: str, ax: Axes | None = None, shade: int = 0) -> Axes:
    """A parameter's density against its prior, with the 94% highest-density set filled.

    Parameters
    ----------
    posterior, name
        A fit, and one of its `parameters`.
    ax
        Where to draw; by default a new figure.
    shade
        Which colour of the palette to use.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> gs.plots.plot_marginal(posterior, "alpha").get_xlabel()
    'alpha (α)'
    """
    ax = axis_or_new(ax)
    prior = posterior.prior(name)
    ink = colour(shade)
    ax.set(xlabel=title_of(name), ylabel="density")
    if isinstance(prior, float):
        ax.axvline(prior, color=ink, label="fixed")
        return ax
    if hasattr(prior, "pmf"):
        _plot_count(posterior, name, ax, ink)
        return ax
    low, high, bulk = posterior.quantile([0.002, 0.995, 0.95]).sel(parameter=name).to_numpy()
    high = min(high, low + 2.5 * (bulk - low))  # a long tail would squeeze the rest
    margin = (high - low) / 12
    lower, upper = prior.support()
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


def _plot_count(posterior: Posterior, name: str, ax: Axes, ink: str) -> None:
    chances = posterior.joint(name)
    counts = chances[name].to_numpy()
    ((low, high),) = posterior.hdi(name)
    inside = (counts >= low) & (counts <= high)
    ax.bar(counts, chances, color=ink, alpha=0.25, label="posterior")
    ax.bar(counts[inside], chances[inside], color=ink, alpha=0.6, label="94% HDI")
    prior = posterior.prior(name).pmf(counts)
    ax.plot(counts, prior, color=GREY, ls="--", drawstyle="steps-mid", label="prior")
    ax.set(xlabel=f"{literal(name)} (trials)", ylabel="probability")
    ax.set_ylim(0, 1.3 * max(float(chances.max()), prior.max()))
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    ax.legend(frameon=False, fontsize="small", ncols=3, loc="upper center", columnspacing=0.8)


def plot_joint(
    posterior: Posterior, x: str | None = None, y: str | None = None, ax: Axes | None = None
) -> Axes:
    """The regions that hold 50%, 80%, 94% and 99% of two parameters' joint posterior.

    Positive parameters get log axes, on which the ridge of equal alpha times beta is straight.

    Parameters
    ----------
    posterior
        A fit.
    x, y
        Two free parameters; by default the learner's first, and beta.
    ax
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> gs.plots.plot_joint(posterior, "alpha", "beta").get_ylabel()
    'beta (β)'
    """
    free = posterior.model.free
    others = [name for name in free if name not in (x, y)]
    x = x or (others.pop(0) if others else None)
    y = y or ("beta" if "beta" in others else others[0] if others else None)
    if not x or not y or any(isinstance(posterior.prior(name), float) for name in (x, y)):
        raise InputError("A joint plot needs two free parameters.")
    ax = axis_or_new(ax)
    joint = posterior.joint(x, y)
    if posterior.solution.nodes is None or posterior.solution.branches:  # sampled, so rough
        joint = joint.copy(
            data=ndimage.gaussian_filter(
                joint.to_numpy(), 1.2 if posterior.solution.nodes is None else 0.5
            )
        )
        joint /= joint.sum()
    density = joint / joint[f"{x}_width"] / joint[f"{y}_width"]
    for name, letter in ((x, "x"), (y, "y")):
        low, high = posterior.quantile([0.0005, 0.9995]).sel(parameter=name).to_numpy()
        if name in free and posterior.prior(name).support()[0] >= 0 and high > 4 * low:
            density = density * joint[name]
            log_axis(ax, letter, low, high)
        ax.set(**{f"{letter}lim": (low, high), f"{letter}label": title_of(name)})

    # A cell far out in a tail can have next to no width, so the highest density is no yardstick.
    typical = density.to_numpy().flat[joint.to_numpy().argmax()]
    heights = np.log(np.clip(density.to_numpy() / typical, 1e-12, 1e12))
    order = np.argsort(-heights, axis=None)
    held = np.cumsum(joint.to_numpy().ravel()[order])
    levels = np.interp([0.99, 0.94, 0.8, 0.5], held, heights.ravel()[order]) + 1e-9 * np.arange(4)
    shades = plt.colormaps["Blues"]([0.2, 0.4, 0.65, 0.9])
    filled = ax.contourf(joint[x], joint[y], heights.T, [*levels, heights.max() + 1], colors=shades)
    labels = ["99%", "94%", "80%", "50%"]
    ax.legend(filled.legend_elements()[0], labels, frameon=False, fontsize="small", reverse=True)
    return ax


def plot_beliefs(posterior: Posterior, ax: Axes | None = None) -> Axes:
    """Q over trials with 94% bands. Dots are seen rewards, and marks below show hidden trials.

    Parameters
    ----------
    posterior
        A fit.
    ax
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> gs.plots.plot_beliefs(posterior).get_xlabel()
    'trial'
    """
    ax = axis_or_new(ax, (9, 3.6))
    trials = posterior.trials
    beliefs = posterior.beliefs()
    unnamed = set(trials.arms if len(trials.arms) <= _MOST_IN_LEGEND else ())
    for block in range(len(trials.blocks)):
        rows = np.flatnonzero(trials.block_index == block)
        for arm, name in enumerate(trials.arms):
            if trials.offered is not None and not trials.offered[rows, arm].any():
                continue
            at = trials.number[rows]
            q = beliefs.isel(trial=rows, arm=arm)
            label = f"arm {literal(name)}" if name in unnamed else None
            unnamed.discard(name)
            style = ("-", "--", ":", "-.")[arm % 4]
            ax.plot(
                at, q["mean"], style, color=colour(arm), marker="_" * (len(rows) == 1), label=label
            )
            ax.fill_between(at, q["low"], q["high"], color=colour(arm), alpha=0.2, lw=0)
    inks = [GREY if arm < 0 else colour(arm) for arm in trials.choice_index]
    ax.scatter(trials.number, trials.reward, s=9, c=inks, alpha=0.6, lw=0)
    if not np.isnan(trials.reward).all():
        ax.scatter([], [], s=9, c=GREY, lw=0, label="reward seen")
    ax.margins(y=0.18)
    marks = (
        (trials.choice_hidden, "^", 0.025, "choice hidden"),
        (trials.reward_hidden, "x", 0.07, "reward hidden"),
        (trials.missed, "|", 0.025, "missed"),
        (trials.watched, ".", 0.025, "watched"),
        (trials.by_observer, "*", 0.025, "the observer's own"),
    )
    for mask, marker, height, label in marks:
        if mask is not None and mask.any():
            at = trials.number[mask]
            frame = ax.get_xaxis_transform()
            ax.plot(at, [height] * len(at), marker, ms=5, color="k", transform=frame, label=label)
    ax.set(xlabel="trial", ylabel=f"belief {posterior.model.rule.graph.belief} after the trial")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def plot_overview(posterior: Posterior) -> Figure:
    """The learner's marginals and the first block's means, over the joint and the beliefs.

    Parameters
    ----------
    posterior
        A fit, whose `plot` method calls this.

    Returns
    -------
    matplotlib.figure.Figure
    """
    free = posterior.model.free
    earlier = posterior.trials.earlier_names()[:1] if posterior.model.earlier else []
    means = list(posterior.trials.mean_names())[: min(len(posterior.trials.arms), _MOST_MEANS)]
    names = [*free, *earlier, *means]
    rows = math.ceil(len(names) / _MOST_COLUMNS)
    figure = plt.figure(figsize=(14, 3 * rows + 4), layout="constrained")
    top, bottom = figure.subfigures(2, 1, squeeze=False, height_ratios=(3 * rows, 4))[:, 0]
    for index, name in enumerate(names):
        ax = top.add_subplot(rows, math.ceil(len(names) / rows), index + 1)
        plot_marginal(posterior, name, ax, shade=means.index(name) if name in means else 2)
    if not posterior.model.rule.graph.belief:
        return figure
    if len(free) > 1:
        left, right = bottom.subplots(1, 2, width_ratios=(1, 2.4))
        plot_joint(posterior, ax=left)
        plot_beliefs(posterior, right)
    else:
        plot_beliefs(posterior, bottom.subplots())
    return figure
