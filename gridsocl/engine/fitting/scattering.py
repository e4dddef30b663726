"""Turns weighted points that lie on no grid into what a fit keeps: marginals, and fewer points.

Each marginal is a histogram with the moments of all the points. Its nodes are evenly spaced on the
*latent* scale, where the prior is a standard normal.

To *thin* is to keep each light point with a chance in proportion to its weight, and to raise its
weight to match (Fearnhead and Clifford 2003). Points in the tails are kept more often by a *gain*,
which their masses then undo. Those that are kept lie in their spatial order, so queries can thin
them further.
"""

from collections.abc import Sequence

import numpy as np

from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.marginal import Marginal, moments, share_between_nodes
from gridsocl.engine.base.resampling import MIDWAY, thin
from gridsocl.engine.fitting.solution import Points
from gridsocl.engine.placing import Dimension, log_standard_normal, spatial_order, tail_gain

_STORED_POINTS = 1 << 13  # about the most that thinning leaves

# A marginal's nodes, in latent sds.
_AXIS_REACH = 12
_NODES_PER_SD = 4
_MOST_NODES = 96
# A histogram blurs a cliff over a step. The usual step would put a quantile 2.5 percentiles off.
_FINENESS_FOR_JUMPS = 6


def scattered(dimensions: Sequence[Dimension], points: Array, values: Array, mass: Array) -> Points:
    """Marginals from all the points, and the points thinned to a number worth keeping.

    Parameters
    ----------
    dimensions
        One for each free parameter.
    points, values : [parameter, point]
        On the latent scale, and on the parameters' own.
    mass : [point]

    Returns
    -------
    Points
    """
    gain = tail_gain(values, mass)
    order = spatial_order(points)
    picks, kept_share = thin((mass * gain)[order], 1 / _STORED_POINTS, MIDWAY)
    kept = order[picks]
    kept_mass = kept_share / gain[kept]
    axes = []
    for dimension, latent, value in zip(dimensions, points, values, strict=True):
        prior = dimension.prior
        fineness = _FINENESS_FOR_JUMPS if dimension.has_jumps else 1
        mean, sd = moments(latent, mass)
        low = max(latent[kept].min(), mean - _AXIS_REACH * sd)
        high = min(latent[kept].max(), mean + _AXIS_REACH * sd)
        margin = sd / (_NODES_PER_SD * fineness)
        # The nodes are at most a margin apart, or up to 3% more at the limit on their count.
        # The 4 are two margins, the end, and rounding up.
        count = min(int((high - low) / margin) + 4, _MOST_NODES * fineness)
        nodes, step = np.linspace(low - margin, high + margin, count, retstep=True)
        at_nodes = share_between_nodes((latent - nodes[0]) / step, mass, count)
        prior_mass = step * np.exp(log_standard_normal(nodes[None]))
        axes.append(
            Marginal(prior.value(nodes), at_nodes, prior_mass, prior.bounds, *moments(value, mass))
        )
    return Points(axes, kept_mass / kept_mass.sum(), nodes=None, scattered=values[:, kept])
