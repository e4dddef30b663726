"""One parameter's posterior, as masses at nodes.

Moments are sums over the nodes, unless a fit has better ones. Quantiles and intervals need what
lies between the nodes, and come from its `curve`.
"""

import math
from typing import Final, NamedTuple

import numpy as np

from gridsocl.engine.base import vecmath
from gridsocl.engine.base.curve import Curve
from gridsocl.engine.base.interpolation import interpolate
from gridsocl.engine.base.jit import Array, kernel, lean_kernel

# A sample's histogram.
_REACH_IN_SDS = 8
_NODES_PER_SD = 5
_SPARE_NODES = 6  # so that even a narrow range can be interpolated
_NO_SPREAD = 1e-12  # relative to the mean: an sd this small is rounding
_INSIDE: Final = 1e-6  # of a step: keeps a point at the last node within the last step

_SMOOTHING_ROUNDS = 3  # more would bring the noise back
_FAR = 200.0  # nats: the kernel's floor, which keeps its products clear of slow subnormal numbers

_THIN_TAIL = 1e-4  # the outermost nodes hold too little mass for their density to be known
_TINY = 1e-300  # keeps a width or a divisor above 0


class Marginal(NamedTuple):
    """One parameter's posterior.

    Attributes
    ----------
    values : [node]
        Ascending, and a smooth function of their position.
    mass, prior_mass : [node]
        The posterior's and the prior's.
    bounds
        Of the prior's support.
    mean, sd
        One that does not exist is infinite, or NaN if its sign is undefined too.
    """

    values: Array
    mass: Array
    prior_mass: Array
    bounds: tuple[float, float]
    mean: float
    sd: float

    @classmethod
    def of(
        cls, values: Array, mass: Array, prior_mass: Array, bounds: tuple[float, float]
    ) -> "Marginal":
        """The marginal whose moments are those of its nodes."""
        return cls(values, mass, prior_mass, bounds, *moments(values, mass))

    @classmethod
    def of_sample(cls, values: Array, weight: Array) -> "Marginal":
        """The moments of weighted values, and their histogram."""
        mean, sd = moments(values, weight)
        if sd <= _NO_SPREAD * abs(mean):
            return cls.fixed(mean)
        low = max(values.min(), mean - _REACH_IN_SDS * sd)
        high = min(values.max(), mean + _REACH_IN_SDS * sd)
        nodes = np.linspace(low, high, int(_NODES_PER_SD * (high - low) / sd) + _SPARE_NODES)
        mass = share_between_nodes((values - low) / (nodes[1] - nodes[0]), weight, len(nodes))
        return cls(nodes, mass, np.zeros(len(nodes)), (-math.inf, math.inf), mean, sd)

    @classmethod
    def fixed(cls, value: float) -> "Marginal":
        """All the mass at one value."""
        return cls(np.array([value]), np.ones(1), np.ones(1), (value, value), value, 0.0)

    def with_moments(self, count: int) -> "Marginal":
        """The same, of which only the first `count` moments exist."""
        if count == 2:
            return self
        lower, upper = self.bounds
        if count == 1:
            mean = self.mean
        elif math.isfinite(lower):
            mean = upper
        elif math.isfinite(upper):
            mean = lower
        else:
            mean = math.nan
        return self._replace(mean=mean, sd=math.inf)

    @property
    def curve(self) -> Curve:
        """The cumulative probability, interpolated between the nodes."""
        if len(self.values) == 1:
            return Curve(np.repeat(self.values, 2), np.array([0.0, 1.0]), self.bounds)
        values, cdf = interpolate(self.values, self.mass)
        return Curve(values, cdf, self.bounds)

    @property
    def widths(self) -> Array:
        """The stretch of values that each node stands for."""
        if len(self.values) == 1:
            return np.ones(1)
        fine = self.curve.values
        parts = (len(fine) - 1) // (len(self.values) - 1)
        widths = np.gradient(fine)[::parts] * parts
        # In a steep tail the interpolation is held flat at a node, which would leave it no width.
        return np.maximum(np.where(widths > 0, widths, np.gradient(self.values)), _TINY)

    @property
    def mode(self) -> float:
        """The value with the highest density."""
        if len(self.values) == 1:
            return float(self.values[0])
        curve = self.curve
        values, density = curve.density()
        below = curve.probability_below(values)
        is_known = np.minimum(below, 1 - below) > _THIN_TAIL
        return float(values[np.argmax(np.where(is_known, density, 0))])

    @property
    def distance_from_prior(self) -> float:
        """The total variation distance: 0 if the data said nothing, and at most 1."""
        return 1 - _overlap(self.mass, self.prior_mass)


@lean_kernel
def moments(values: Array, mass: Array) -> tuple[float, float]:
    """The mean and sd of `values`, under masses that need not sum to one."""
    total = vecmath.total(mass)
    mean = vecmath.dot(values, mass) / total
    return mean, math.sqrt(vecmath.scatter(mass, values, mean) / total)


@lean_kernel
def weighted_sum(values: Array, weight: Array) -> float:
    """Their dot product. BLAS would round it differently with more threads."""
    return vecmath.dot(values, weight)


@lean_kernel
def mixture_moments(means: Array, variances: Array, mass: Array) -> tuple[float, float]:
    """The mean and variance of a mixture, under masses that need not sum to one.

    The variance is that between the parts' means, plus the average of that within a part.
    """
    total = vecmath.total(mass)
    mean = vecmath.dot(means, mass) / total
    return mean, (vecmath.scatter(mass, means, mean) + vecmath.dot(variances, mass)) / total


@kernel
def share_between_nodes(position: Array, weight: Array, size: int) -> Array:
    """A histogram on `size` nodes, in which each point is split between the two beside it.

    A point's `position` is counted in steps from the first node.
    """
    mass = np.zeros(size)
    for i in range(len(position)):
        within = min(max(position[i], 0.0), size - 1 - _INSIDE)
        below = int(within)
        upper_share = within - below
        mass[below] += weight[i] * (1 - upper_share)
        mass[below + 1] += weight[i] * upper_share
    vecmath.scale(mass, 1 / vecmath.total(mass))
    return mass


def smoothed(values: Array, mass: Array, prior_mass: Array, bandwidth: float) -> Array:
    """Histograms `mass[node, histogram]` without their noise, each summing to one.

    Near a bound the nodes crowd together and hold few points, so a density would spike there. But a
    posterior over its prior is smooth in the value, so that ratio is what a Gaussian kernel
    averages. Each round then takes the last one's result for the prior, which undoes the widening
    (Jones, Linton and Nielsen 1995).
    """
    near = np.exp(-np.minimum(np.square((values[:, None] - values) / bandwidth) / 2, _FAR))
    observed = np.einsum("nm,mh->nh", near, mass)
    shape = np.broadcast_to(prior_mass[:, None], mass.shape)
    for _ in range(_SMOOTHING_ROUNDS):
        shape = shape / (np.einsum("nm,mh->nh", near, shape) + _TINY) * observed
    return shape / shape.sum(axis=0)


@lean_kernel
def _overlap(mass: Array, other: Array) -> float:
    shared = 0.0
    for i in range(len(mass)):
        shared += min(mass[i], other[i])
    return shared
