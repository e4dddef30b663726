"""The integral of a likelihood over a standard normal prior, by adaptive importance sampling."""

from collections.abc import Callable
from typing import NamedTuple

from gridsocl.engine.base.jit import Array
from gridsocl.engine.placing.sampler import Sampler, growth_for, warm_up_points

MOST_POINTS = 1 << 20  # by default: about a second's work, beside the likelihood's


class Integral(NamedTuple):
    """A posterior on the latent scale, as weighted points."""

    points: Array  # [dimension, point]
    mass: Array  # [point], summing to one
    log_total: float  # the log of the likelihood's integral over the prior
    error: float  # covers `log_total` in nats, and each latent mean and sd in sds


def integrate_by_sampling(
    log_likelihood: Callable[[Array], Array],
    dimensions: int,
    tolerance: float,
    most_points: int = MOST_POINTS,
) -> Integral:
    """Draw more points, from a better proposal, until the error is within the tolerance.

    Parameters
    ----------
    log_likelihood
        Takes latent points [dimension, point], and returns [point].
    dimensions
        Any number. The prior is a standard normal in each.
    tolerance
        The error to reach.
    most_points
        No round draws more than this. If that is too few, the result's error is over `tolerance`.

    Returns
    -------
    Integral
    """
    most = 1 << (most_points.bit_length() - 1)
    count = min(warm_up_points(dimensions), most)
    sampler = Sampler.from_prior(dimensions)
    sampler.warm_up(log_likelihood, lambda points: points, min(count, most // 2))
    while True:
        sample = sampler.sample(log_likelihood, count)
        error = sample.error(sample.points).bound
        if not error > tolerance or count == most:
            return Integral(sample.points, sample.mass, sample.log_total, error)
        sampler.adapt(sample, sample.points)
        count = min(count * growth_for((error / tolerance) ** 2), most)
