"""The influence of each run of the filter on the arms' posterior means and sds.

A run gives the first two moments of each arm's mean, not one value of it. So the influence
functions of `placing.influence`, z and (z^2 - 1) / 2, are replaced by their means in the run.
"""

import numpy as np

from gridsocl.engine.base.jit import Array

_NO_VARIANCE = 1e-12  # relative to the second moment: rounding, in a mean that is known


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
    pooled = np.einsum("r,rbam->bam", share, moments)
    mean = pooled[..., 0]
    variance = pooled[..., 1] - mean**2
    is_free = variance > _NO_VARIANCE * (1 + mean**2)
    mean = mean[is_free]
    variance = variance[is_free]
    first = moments[:, is_free, 0]
    second = moments[:, is_free, 1]
    z = (first - mean) / np.sqrt(variance)
    z_squared = (second - 2 * mean * first + mean**2) / variance
    return pooled, np.hstack([z, (z_squared - 1) / 2])
