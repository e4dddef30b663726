"""The influence of each run of the filter on the arms' posterior means and sds.

If a run's mass m is wrong by a small factor 1 + e, a statistic is wrong by e m f, where f is its
influence function (`placing.influence`). With z an arm's mean in posterior sds from its posterior
mean, f is z for the mean and (z^2 - 1) / 2 for the sd. A run gives the first two moments of each
arm's mean, not one value of it, so f is replaced by its expectation in the run.
"""

import numpy as np

from gridsocl.engine.base.jit import Array, kernel

_NO_VARIANCE = 1e-12  # relative to 1 + mean²: rounding, in a mean that is known


def mean_influences(moments: Array, share: Array) -> tuple[Array, Array]:
    """Pool the runs' moments of the arms' means.

    Parameters
    ----------
    moments : [run, block, arm, moment]
        The expected mean and squared mean.
    share : [run]
        Each run's posterior mass.

    Returns
    -------
    pooled : [block, arm, moment]
    influences : [run, statistic]
        On the mean, and then on the sd, of each arm's mean that is not known.
    """
    by_quantity = moments.reshape(len(moments), -1, 2)
    pooled = np.einsum("r,rm->m", share, moments.reshape(len(moments), -1)).reshape(-1, 2)
    mean = pooled[:, 0].copy()
    variance = pooled[:, 1] - mean**2
    uncertain = np.flatnonzero(variance > _NO_VARIANCE * (1 + mean**2))
    return pooled.reshape(moments.shape[1:]), _influences(by_quantity, uncertain, mean, variance)


@kernel
def _influences(moments: Array, uncertain: Array, mean: Array, variance: Array) -> Array:
    """From `moments[run, quantity, moment]`, for those at the positions `uncertain`."""
    found = np.empty((len(moments), 2 * len(uncertain)))
    precision = 1 / variance
    inverse_sd = np.sqrt(precision)
    for run in range(len(moments)):
        for column, each in enumerate(uncertain):
            first = moments[run, each, 0]
            squared_gap = moments[run, each, 1] - mean[each] * (2 * first - mean[each])
            found[run, column] = (first - mean[each]) * inverse_sd[each]
            found[run, len(uncertain) + column] = (squared_gap * precision[each] - 1) / 2
    return found
