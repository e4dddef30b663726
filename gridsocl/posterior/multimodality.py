"""Separate modes of a posterior, as when two labels can swap and a mean lies between them.

The draws are projected on each quantity, and on the sum and the difference of each pair, in sds.
Swapped labels lie apart along such a difference, even where their own ranges overlap. Each
projection gets a smoothed histogram. A *valley* is a place with a peak on each side that is several
times as high, and higher by more than chance. The draws are cut at the deepest valley, and each
side is searched in turn. A skewed posterior has no valley, and a curved ridge only a shallow one.
"""

import itertools
import math
from collections.abc import Sequence
from functools import cache

import numpy as np
import pandas as pd
from scipy import ndimage

from gridsocl import engine

_DEPTH = 3.0  # the lower peak over the valley, as for two equal normals that are 3.8 sds apart
_STANDARD_ERRORS = 4.0  # of that gap: hundreds of projections must not find one by chance
_LEAST_MASS = 0.03  # of a mode; a lighter one moves no mean by much
_MOST_SEARCHED = 4096  # draws; more would find nothing new

# A histogram, in sds of its projection.
_REACH = 7.0  # No set of `_LEAST_MASS` lies further out.
_BIN = 0.04
_BANDWIDTH = 0.12
_BINS = round(2 * _REACH / _BIN)
_KERNEL_BINS = 12  # to each side, for a height and its variance alike, or a height would seem sure

_TELLING_SHARE = 0.3  # of a quantity's variance, between the modes: its mean is then worth a remark
_LATENT_REACH = 8.0  # A node on a prior's bound would be infinitely far out.
_TINY = 1e-300
POINTER_TO_MODES = " `modes()` gives each."  # ends the remark on modes, except in a report


def modes_table(
    draws: np.ndarray,
    names: Sequence[str],
    weight: np.ndarray | None = None,
    latent: np.ndarray | None = None,
    emphasis: np.ndarray | float = 1.0,
) -> pd.DataFrame:
    """Each separate mode's mass, means and sds.

    Parameters
    ----------
    draws : [quantity, draw]
        No two should be copies of one draw. Give that one more weight instead.
    names
        Of the quantities.
    weight : [draw]
        By default, all are equal.
    latent : [coordinate, draw]
        The same draws on the scales where valleys are sought; by default, their own. Scales without
        bounds are best, such as the log of an sd.
    emphasis : [draw]
        Multiplies the weights in the search alone, so that a light mode can be found.

    Returns
    -------
    DataFrame
        `mass`, `mean` and `sd`, by mode and parameter. Modes count from 1, the heaviest first.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(np.repeat([-3, 3], [700, 300]), 0.5)
    >>> modes_table(x[None], ["x"]).round(1).to_numpy().tolist()
    [[0.7, -3.0, 0.5], [0.3, 3.0, 0.5]]
    """
    weight = np.ones(draws.shape[1]) if weight is None else weight
    weight = weight / weight.sum()
    sought = weight * emphasis / (weight * emphasis).sum()
    modes = _separated(draws if latent is None else latent, sought, np.flatnonzero(weight))
    rows = []
    for members in sorted(modes, key=lambda members: -weight[members].sum()):
        mass = weight[members].sum()
        means, sds = _moments(draws[:, members], weight[members])
        rows.append(np.column_stack([np.full(len(names), mass), means, sds]))
    numbers = range(1, len(modes) + 1)
    index = pd.MultiIndex.from_product([numbers, names], names=["mode", "parameter"])
    return pd.DataFrame(np.vstack(rows), index, ["mass", "mean", "sd"])


def modes_remarks(table: pd.DataFrame) -> list[str]:
    """A sentence that gives the modes in a `modes_table`, or none if there is only one."""
    if len(table.index.unique("mode")) < 2:
        return []
    names = table.index.unique("parameter")
    masses, means, sds = table.to_numpy().T.reshape(3, -1, len(names))
    between = (masses * (means - (masses * means).sum(axis=0)) ** 2).sum(axis=0)
    share = np.nan_to_num(between / (between + (masses * sds**2).sum(axis=0) + _TINY))
    telling = np.flatnonzero(share >= min(_TELLING_SHARE, share.max()))
    places = [
        f"{mass:.{0 if 0.02 < mass < 0.98 else 1}%} around "
        + ", ".join(f"{names[i]} = {mean[i]:.3g}" for i in telling)
        for mass, mean in zip(masses[:, 0], means, strict=True)
    ]
    return [
        f"The posterior has {len(places)} separate modes, and a mean may lie between them: "
        f"{'; '.join(places)}.{POINTER_TO_MODES}"
    ]


def modes_of_fit(
    solution: engine.Solution, names: Sequence[str], priors: Sequence[engine.Prior]
) -> pd.DataFrame:
    """The `modes_table` of one person's free parameters, sought on their latent scales."""
    values = solution.values.reshape(len(names), len(solution.mass))
    weight = solution.mass
    if solution.nodes is None or not names:
        latent = np.array([prior.latent(row) for prior, row in zip(priors, values, strict=True)])
    else:
        # The gaps between a grid's nodes are no valleys, so each cell's mass is spread over it.
        copies = math.ceil(_MOST_SEARCHED / len(weight))
        values, nodes, weight = (np.repeat(a, copies, -1) for a in (values, solution.nodes, weight))
        positions = nodes + np.random.default_rng(0).uniform(-0.5, 0.5, nodes.shape)
        axes = [
            prior.latent(axis.values) for prior, axis in zip(priors, solution.axes, strict=True)
        ]
        pairs = zip(positions, axes, strict=True)
        latent = np.array([np.interp(at, np.arange(len(axis)), axis) for at, axis in pairs])
    latent = latent.reshape(values.shape).clip(-_LATENT_REACH, _LATENT_REACH)
    table = modes_table(values, names, weight, latent)
    for moment in ("mean", "sd"):  # Which mode has the endless tail is not known.
        exists = np.isfinite([getattr(axis, moment) for axis in solution.axes])
        table[moment] = table[moment].where(np.resize(exists, len(table)))
    return table


def _moments(draws: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    share = weight / weight.sum()
    means = np.einsum("qd,d->q", draws, share)
    return means, np.sqrt(np.einsum("qd,d->q", np.square(draws - means[:, None]), share))


def _separated(latent: np.ndarray, weight: np.ndarray, members: np.ndarray) -> list[np.ndarray]:
    """The positions of each mode's draws, among the `members`."""
    is_beyond = _beyond_valley(latent[:, members], weight[members])
    if is_beyond is None:
        return [members]
    sides = members[is_beyond], members[~is_beyond]
    return [mode for side in sides for mode in _separated(latent, weight, side)]


@cache
def _directions(count: int) -> np.ndarray:
    """[direction, coordinate]: each one, and the sum and the difference of each pair."""
    axes = np.eye(count)
    pairs = itertools.combinations(axes, 2)
    return np.array([*axes, *(a + sign * b for a, b in pairs for sign in (1, -1))])


def _beyond_valley(latent: np.ndarray, weight: np.ndarray) -> np.ndarray | None:
    """Which draws lie beyond the deepest valley, if there is one."""
    if not len(latent) or weight.sum() < 2 * _LEAST_MASS:
        return None
    searched, counts = np.unique(engine.drawn(weight, _MOST_SEARCHED), return_counts=True)
    mass = counts * weight.sum() / _MOST_SEARCHED
    centre, sds = _moments(latent[:, searched], mass)
    directions = _directions(len(latent)) / np.where(sds > 0, sds, 1)
    gaps = latent - centre[:, None]
    with engine.one_thread():
        projections = directions @ gaps[:, searched]
    widths = _moments(projections, mass)[1] + _TINY
    depths = _depths(projections / widths[:, None], mass)
    best, place = np.unravel_index(depths.argmax(), depths.shape)
    if depths[best, place] < _DEPTH:
        return None
    cut = ((place + 0.5) * _BIN - _REACH) * widths[best]
    return np.einsum("c,cd->d", directions[best], gaps) > cut


def _depths(z: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """[projection, bin]: the lower of the peaks on its two sides, over its own height.

    It is 0 where that may be chance, or where a side is too light to be a mode.
    """
    bins = ((z + _REACH) / _BIN).clip(0, _BINS - 1).astype(int) + _BINS * np.arange(len(z))[:, None]

    def histogram(amounts: np.ndarray) -> np.ndarray:
        sums = np.bincount(bins.ravel(), np.tile(amounts, len(z)), len(z) * _BINS)
        return sums.reshape(len(z), _BINS)

    def smoothed(binned: np.ndarray, width: float) -> np.ndarray:
        inner = binned.copy()
        inner[:, [0, -1]] = 0  # The end bins hold a long tail, which is no peak.
        return ndimage.gaussian_filter1d(inner, width, mode="constant", radius=_KERNEL_BINS)

    binned = histogram(mass)
    width = _BANDWIDTH / _BIN
    height = smoothed(binned, width)
    # The square of a normal kernel is a narrower one, times a constant.
    variance = smoothed(histogram(mass**2), width / math.sqrt(2)) / (2 * math.sqrt(math.pi) * width)
    # Each height is taken at its least as a peak, and at its most as a valley.
    doubt = _STANDARD_ERRORS * np.sqrt(variance / 2)
    is_real = _lower_peak(height - doubt) > height + doubt
    below = binned.cumsum(axis=1)
    is_heavy = np.minimum(below, below[:, -1:] - below) >= _LEAST_MASS
    return np.where(is_real & is_heavy, _lower_peak(height) / (height + _TINY), 0)


def _lower_peak(height: np.ndarray) -> np.ndarray:
    """For each bin, the lower of the greatest heights to its left and to its right."""
    to_left = np.maximum.accumulate(height, axis=1)
    to_right = np.maximum.accumulate(height[:, ::-1], axis=1)[:, ::-1]
    return np.minimum(to_left, to_right)
