"""The nodes along each axis of a grid.

An axis runs along a parameter's latent scale x, on which its prior is a standard normal. Node k is

    x_k = centre + stretch sinh(k spacing / stretch)

so nodes are `spacing` apart near the centre, and spread out geometrically beyond `stretch` from it.
A long tail then costs few nodes. The map is smooth, so the trapezoid rule in k keeps its fast
convergence (Trefethen and Weideman 2014). Node k stands for a width dx/dk, and its prior mass is
that times the normal density.

A *cell* is one node on each axis. A *flood* finds a grid's cells by adding the neighbours of each
one that matters: whose mass times its *gain* passes a floor in proportion to its *cover* (`cells`).
The covers sum to one at most, which bounds what all the other cells hold.
"""

import itertools
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Final, NamedTuple

import numpy as np

from gridsocl.engine.base import vecmath
from gridsocl.engine.base.jit import Array, helper, lean_kernel
from gridsocl.engine.base.prior import Prior, Shape

_MOST_NODES = 1 << 20  # on one axis: each is stored with the result, and has to be interpolated
_MOST_CACHED_NODES = 2048  # a longer axis is rarely asked for twice
_NODES_PER_CALL = 1 << 14  # some priors' quantiles take 20 microseconds, and Ctrl-C must be heard
_COVER_WIDTH = 1.5  # the scale of the Cauchy density behind `log_cover`: a little over the prior's
_VALLEY: Final = 6.0  # nats: a dip in importance this deep is crossed on the way to a far tail
_LARGEST_Z: Final = 1e150  # so that its square is finite

# Placements are rounded to these steps, which cost about 6% more nodes on an axis.
_SPACINGS_PER_OCTAVE = 6
_STRETCHES_PER_OCTAVE = 2
_CENTRES_PER_STRETCH = 4


class GridTooLargeError(Exception):
    """The next grid would take too much time or memory. The message is a sentence on why."""


class Dimension(NamedTuple):
    """What an axis integrates over."""

    prior: Prior
    moments: int = 2  # how many of the parameter's must converge: 2 is its mean and its sd
    has_jumps: bool = False  # whether the likelihood may be discontinuous along it
    has_kinks: bool = False  # whether a query may have kinks along it that the likelihood lacks


class Placement(NamedTuple):
    """Where an axis has its nodes, on the latent scale."""

    centre: float
    stretch: float
    spacing: float
    window: tuple[float, float] | None = None  # the part that is needed, if not the whole line

    def spacing_at(self, x: float) -> float:
        """The distance between the nodes near `x`."""
        return self.spacing * math.hypot(1, (x - self.centre) / self.stretch)

    def step_at(self, x: float) -> float:
        """The k for which node k would lie at `x`."""
        return math.asinh((x - self.centre) / self.stretch) * self.stretch / self.spacing


def rounded_placement(centre: float, stretch: float, spacing: float) -> Placement:
    """One of few placements, and no coarser, so that most fits find their nodes in the cache."""
    stretch = 2 ** (round(_STRETCHES_PER_OCTAVE * math.log2(stretch)) / _STRETCHES_PER_OCTAVE)
    spacing = 2 ** (math.floor(_SPACINGS_PER_OCTAVE * math.log2(spacing)) / _SPACINGS_PER_OCTAVE)
    centre = round(_CENTRES_PER_STRETCH * centre / stretch) * stretch / _CENTRES_PER_STRETCH
    return Placement(centre, stretch, spacing)


class Axes(NamedTuple):
    """The nodes of all axes, end to end. Axis a has those from `starts[a]` to `starts[a + 1]`."""

    starts: Array
    latent: Array
    value: Array  # of the parameter
    log_prior: Array  # the log of the node's prior mass
    log_cover: Array  # the log of its cover, which is its mass under a wide density
    # What must converge: the value before the prior's `loc` and `scale`. If that has no sd, it is
    # its signed root, and if it has no mean, it is x.
    tracked: Array
    log_gain: Array  # log(1 + z^2), for `tracked` in sds: how much more than its mass it matters

    def part(self, axis: int) -> slice:
        """Where one axis' nodes are."""
        return slice(self.starts[axis], self.starts[axis + 1])


def place_axes(
    dimensions: Sequence[Dimension],
    placements: Sequence[Placement],
    means: Sequence[float],
    sds: Sequence[float],
) -> Axes:
    """The nodes of each placement. `means` and `sds` are of the tracked quantities so far."""
    tables = [
        _table(dimension.prior.shape, placement)
        for dimension, placement in zip(dimensions, placements, strict=True)
    ]
    starts = np.array([0, *itertools.accumulate([table.shape[1] for table in tables])])
    latent, value, log_prior, log_cover, tracked, log_gain = np.concatenate(tables, axis=1)
    axes = Axes(
        starts=starts,
        latent=latent,
        value=value,
        log_prior=log_prior,
        log_cover=log_cover,
        tracked=tracked,
        log_gain=log_gain,
    )
    for axis, (prior, moments, *_) in enumerate(dimensions):
        _finish_axis(axes, axis, prior.loc, prior.scale, moments, means[axis], sds[axis])
    return axes


def _table(shape: Shape, placement: Placement) -> Array:
    """[field, node]: the fields of `Axes` after `starts`, as far as the shape decides them."""
    if placement.window is None:
        return _whole_table(shape, placement)
    whole = _steps(shape, placement)
    low, high = placement.window
    first = max(math.floor(placement.step_at(low)), whole.start)
    stop = min(math.ceil(placement.step_at(high)) + 1, whole.stop)
    if len(whole) > _MOST_CACHED_NODES:
        return _table_of_steps(shape, placement, range(first, stop))
    table = _whole_table(shape, placement._replace(window=None))
    return table[:, first - whole.start : stop - whole.start]


@lru_cache(maxsize=4096)
def _whole_table(shape: Shape, placement: Placement) -> Array:
    return _table_of_steps(shape, placement, _steps(shape, placement))


def _steps(shape: Shape, placement: Placement) -> range:
    """Every k at which the prior can be computed."""
    low, high = shape.reach
    return range(math.ceil(placement.step_at(low)), math.floor(placement.step_at(high)) + 1)


def _table_of_steps(shape: Shape, placement: Placement, steps: range) -> Array:
    if len(steps) > _MOST_NODES:
        raise GridTooLargeError(f"an axis would pass {_MOST_NODES:,} nodes.")
    angle = np.arange(steps.start, steps.stop) * (placement.spacing / placement.stretch)
    latent = placement.centre + placement.stretch * np.sinh(angle)
    width = placement.spacing * np.cosh(angle)
    pieces = np.split(latent, range(_NODES_PER_CALL, len(latent), _NODES_PER_CALL))
    value = np.concatenate([shape.value(piece) for piece in pieces])
    log_prior = np.log(width / math.sqrt(math.tau)) - latent**2 / 2
    log_cover = np.log(width * _COVER_WIDTH / math.pi / (_COVER_WIDTH**2 + latent**2))
    tracked = np.zeros(len(latent))  # `_finish_axis` fills these two.
    log_gain = np.zeros(len(latent))
    return np.array([latent, value, log_prior, log_cover, tracked, log_gain])


@lean_kernel
def _finish_axis(
    out: Axes, axis: int, loc: float, scale: float, moments: int, mean: float, sd: float
) -> None:
    """Locate and scale one axis' values in `out`, and fill in its `tracked` and `log_gain`.

    `mean` and `sd` are of the tracked quantity on the last grid.
    """
    first = out.starts[axis]
    stop = out.starts[axis + 1]
    latent = out.latent[first:stop]
    value = out.value[first:stop]
    tracked = out.tracked[first:stop]
    log_gain = out.log_gain[first:stop]
    for i in range(len(latent)):
        if moments == 2:
            tracked[i] = value[i]
        elif moments == 1:  # The sd of the square root exists where the mean does.
            tracked[i] = math.copysign(math.sqrt(abs(value[i])), value[i])
        else:
            tracked[i] = latent[i]
        value[i] = loc + scale * value[i]
        z = min(abs(tracked[i] - mean) / sd, _LARGEST_Z)
        log_gain[i] = vecmath.log_unchecked(1 + z * z)
    _bridge_valleys(latent, log_gain)


@helper
def _bridge_valleys(latent: Array, out: Array) -> None:
    """Raise the log gains in `out`, on the way to each far node that may matter.

    Under a long tail the gain can grow faster than the prior falls. Far nodes then matter though
    those before them do not, and a flood would stop short.
    """
    for side in (-1, 1):
        best_beyond = -math.inf
        for from_end in range(len(latent)):
            i = from_end if side < 0 else len(latent) - 1 - from_end
            if latent[i] * side < 0:
                break
            log_density = -(latent[i] ** 2) / 2
            best_beyond = max(best_beyond, out[i] + log_density)
            out[i] = max(out[i], best_beyond - _VALLEY - log_density)
