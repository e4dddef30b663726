"""Quadrature nodes, and distributions on them."""

from functools import cached_property
from numbers import Real

import numpy as np
from scipy import special, stats
from scipy.interpolate import CubicSpline, PchipInterpolator

# The nodes reach this many sds on a prior's normal scale. The variance of the default lognormal
# beta is made around 2.5, so less than 1e-5 of it lies beyond.
REACH = 7.0


def is_fixed(prior):
    return isinstance(prior, Real)


def from_normal_scale(prior, z):
    """F^-1(Phi(z)), taken from the nearer tail so that no digits are lost."""
    tail = special.ndtr(-np.abs(z))
    return np.where(z < 0, prior.ppf(tail), prior.isf(tail))


def prior_nodes(prior, size, jumps=()):
    """Values and their prior masses. Nodes are sparser in the tails.

    They follow the trapezoid rule, unless the integrand has `jumps` at some values.
    """
    if is_fixed(prior):
        return np.array([float(prior)]), np.ones(1)
    end = np.arcsinh(REACH / 2)
    even = np.linspace(-1, 1, size) * end
    width = 1.0
    if len(jumps):
        cuts = np.arcsinh(special.ndtri(prior.cdf(jumps)) / 2)
        even, width = between_jumps(-end, end, cuts, size)
    z = 2 * np.sinh(even)
    mass = np.exp(-(z**2) / 2) * np.cosh(even) * width
    return from_normal_scale(prior, z), mass / mass.sum()


def between_jumps(low, high, jumps, size):
    """Nodes and widths: a Gauss-Legendre rule on each piece, with its share of `size` nodes."""
    edges = np.unique(np.clip([low, *jumps, high], low, high))
    points = []
    widths = []
    for start, length in zip(edges, np.diff(edges), strict=False):
        share, weight = gauss_legendre(2 + int(size * length / (high - low)))
        points.append(start + length * share)
        widths.append(length * weight)
    return np.concatenate(points), np.concatenate(widths)


def gauss_legendre(size):
    """Nodes and weights on (0, 1)."""
    nodes, weights = np.polynomial.legendre.leggauss(size)
    return (nodes + 1) / 2, weights / 2


def extent(prior, tail):
    """The interval that leaves out `tail` of a prior on each side."""
    return (prior, prior) if is_fixed(prior) else (prior.ppf(tail), prior.isf(tail))


class Marginal:
    """The distribution of one quantity, as mass at some values.

    `is_smooth` says that the masses come from the trapezoid rule at rising values, so that a spline
    through them gives the CDF. Otherwise each mass is split evenly about its value.
    """

    def __init__(self, values, mass, is_smooth=False):
        self.values = np.ravel(values)
        self.mass = np.ravel(mass) / np.sum(mass)
        self.is_smooth = is_smooth and len(self.values) > 1
        self.mean = self.mass @ self.values
        self.sd = np.sqrt(self.mass @ (self.values - self.mean) ** 2)

    @cached_property
    def _table(self):
        """Rising values, and the CDF at each."""
        if self.is_smooth:
            index = np.arange(len(self.values))
            between = np.linspace(0, index[-1], 16 * len(index))
            below = CubicSpline(index, self.mass).antiderivative()(between)
            return PchipInterpolator(index, self.values)(between), np.maximum.accumulate(below)
        values, position = np.unique(self.values, return_inverse=True)
        mass = np.bincount(position, self.mass)
        return values, np.cumsum(mass) - mass / 2

    def cdf(self, values):
        return np.interp(values, *self._table, left=0, right=1)

    def quantile(self, probabilities):
        """Interpolated on the normal scale, where a tail is nearly straight."""
        values, below = self._table
        z = stats.norm.ppf(below.clip(1e-15, 1 - 1e-15))
        return np.interp(stats.norm.ppf(probabilities), z, values)

    def shortest_interval(self, held=0.94):
        below = np.linspace(0, 1 - held, 601)
        low, high = self.quantile(below), self.quantile(np.minimum(below + held, 1))
        best = np.argmin(high - low)
        return low[best], high[best]


class Count(Marginal):
    """The distribution of a whole number."""

    def between(self, low, high):
        """The probability from `low` to `high`, with both included."""
        return self.mass @ ((low <= self.values) & (self.values <= high))
