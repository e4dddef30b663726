"""How much each weighted point pulls on the statistics that the error covers."""

import math

import numpy as np

from gridsocl.engine.base.jit import Array


def log_standard_normal(x: Array) -> Array:
    return -(np.square(x).sum(axis=0) + len(x) * math.log(math.tau)) / 2


def standardised(values: Array, log_mass: Array) -> Array:
    """`values[quantity, point]` in sds from their means."""
    mass = np.exp(log_mass - log_mass.max())
    mass /= mass.sum()
    gaps = values - np.einsum("qp,p->q", values, mass)[:, None]
    return gaps / np.sqrt(np.einsum("qp,qp,p->q", gaps, gaps, mass) + 1e-300)[:, None]


def influences(z: Array) -> Array:
    """[point, statistic]: a point's pull on the evidence, and on each mean and sd."""
    return np.vstack([np.ones((1, z.shape[1])), z, (z * z - 1) / 2]).T


def toward_tails(log_weight: Array, values: Array) -> Array:
    """Points are wanted where they pull on an sd, as well as where the mass is."""
    return log_weight + np.log1p(
        np.square(standardised(values, log_weight)).max(axis=0, initial=0) / 4
    )


def mean_influences(moments: Array, share: Array) -> tuple[Array, Array]:
    """The means' pooled moments, and each run's pull on their means and sds, in sds."""
    pooled = np.einsum("r,rbam->bam", share, moments)
    first, second = (moments[..., i].reshape(len(share), -1) for i in range(2))
    mean = pooled[..., 0].ravel()
    variance = pooled[..., 1].ravel() - mean**2
    is_free = variance > 1e-12 * (1 + mean**2)
    first, second, mean, variance = (
        first[:, is_free],
        second[:, is_free],
        mean[is_free],
        variance[is_free],
    )
    pulls = (
        (first - mean) / np.sqrt(variance),
        ((second - 2 * mean * first + mean**2) / variance - 1) / 2,
    )
    return pooled, np.hstack(pulls)
