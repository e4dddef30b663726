"""The trapezoid rule's error where the likelihood jumps, or rises as steeply, along an axis.

A cell's *influence* is how much its mass moves a statistic: the total, a mean or an sd.
Sum mass times influence over the cells at each node of the axis. If that sequence jumps by J
somewhere between two nodes, the rule takes the jump to be halfway, and its error is uniform between
-J / 2 and J / 2. The errors of different jumps are independent, so their variance is sum J^2 / 12.

Many jumps can cancel by chance in the change from dropping every other node (see `sums`). They
cannot in a sum of squares. A difference of high order removes the smooth part of the sequence, and
leaves each jump as a burst. The norm of what is left is the sequence's roughness, which is about
sqrt(sum J^2) / 2.
"""

import math

import numpy as np

from gridsocl.engine.base.jit import Array
from gridsocl.engine.placing.influence import influences

_ORDER = 16  # of the difference: high enough that a peak a few nodes wide leaves little
# It has unit norm, so independent noise in the cells adds its variance to the squared roughness.
_HIGH_PASS = np.array([(-1) ** i * math.comb(_ORDER, i) for i in range(_ORDER + 1)], float)
_HIGH_PASS /= math.sqrt(math.comb(2 * _ORDER, _ORDER))

# Three standard deviations are 3 / sqrt(12) of sqrt(sum J^2). This also covers the worst case of up
# to three equal jumps.
_ERROR_PER_ROUGHNESS = 1.75
# In sds. Nearer in, the smooth bulk would pass for rough, and further out, steps are missed.
_TAIL_STARTS = 3.0
# As a share of the tolerance. Less takes more cells, and more leaves little for the other errors.
_ROUGHNESS_AIM = 0.35
_MOST_ZOOM = 3  # in one round: more may spare a round, or waste cells on noise
_LARGEST_RATIO = 1e100  # so that its square is finite


def _roughness(nodes: Array, terms: Array) -> float:
    """Of the sums of `terms[cell]` at each of one axis' `nodes[cell]`."""
    by_node = np.bincount(nodes - nodes.min(), terms)
    return math.sqrt(np.square(np.convolve(by_node, _HIGH_PASS)).sum())


def error_from_jumps(nodes: Array, mass: Array, z: Array) -> float:
    """The largest error in the total, a mean or an sd, from jumps along one axis.

    Parameters
    ----------
    nodes, mass : [cell]
        Each cell's node on that axis, and its share of the posterior.
    z : [axis, cell]
        Each axis' parameter, or a stand-in if it has no sd, in sds from its mean.
    """
    return _ERROR_PER_ROUGHNESS * max(_roughness(nodes, mass * f) for f in influences(z).T)


def roughness_of_tails(nodes: Array, mass: Array, z: Array) -> Array:
    """[axis, other axis]: the likely error in the other's sd, from steps along the axis.

    A learner with no jumps can still have steps. Far out in beta's tail it is greedy, and its
    likelihood has steps in alpha. Only the tails are searched, since on a coarse grid the smooth
    bulk would pass for rough. `nodes` and `z` are [axis, cell].
    """
    squares = np.square(z)
    ratio = np.minimum(squares / _TAIL_STARTS**2, _LARGEST_RATIO)
    in_tail = 1 - 1 / (1 + ratio**2)  # a smooth switch, which adds no step of its own
    terms = mass * squares / 2 * in_tail
    found = np.zeros((len(nodes), len(nodes)))
    for axis, other in np.ndindex(found.shape):
        if axis != other:
            found[axis, other] = _roughness(nodes[axis], terms[other])
    return found


def zooms_for_steps(errors: Array, tolerance: float) -> list[float]:
    """By axis: how many times closer its nodes should be, given its `errors` from steps.

    Such an error only halves with the spacing.
    """
    return np.clip(errors / (_ROUGHNESS_AIM * tolerance), 1, _MOST_ZOOM).tolist()
