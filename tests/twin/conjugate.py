"""Steady outcomes with a Dirichlet or a normal-inverse-χ² prior, from the textbook's formulas.

Each is a source, as `ledgers` describes. It has one mean, which all of its `arms` share.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import special, stats

BINS = 300  # of a listed outcome's mean
MEAN_NODES = 501  # of a Gaussian outcome's mean
PRIOR_TRIALS = 2  # the Dirichlet prior's worth
DEGREES = 5  # of the prior on the variance


def _the_one_paid(paid):
    return np.fmax.reduce(paid, axis=1)


class Steady:
    transition = None
    n_sigmas = 1

    def mean(self, arm, row):
        return self.nodes

    def forward(self, summary):
        return summary


@dataclass
class Listed(Steady):
    """A summary is the prior's count of each value, plus the history's."""

    arms: list[int]
    values: np.ndarray
    n_bins: int

    @property
    def start(self):
        return np.full(len(self.values), PRIOR_TRIALS / len(self.values))

    @cached_property
    def nodes(self):
        return (
            self.values.min() + np.ptp(self.values) * (np.arange(self.n_bins) + 0.5) / self.n_bins
        )

    def observe(self, counts, paid, row):
        return counts + (_the_one_paid(paid)[:, None] == self.values)

    def evidence(self, counts):
        def log_beta(each):
            return special.gammaln(each).sum(axis=-1) - special.gammaln(each.sum(axis=-1))

        return np.exp(log_beta(counts) - log_beta(self.start))

    def posterior(self, counts):
        return np.array(
            [_binned_mean(tuple(self.values), tuple(each), self.n_bins) for each in counts]
        )

    def next_moments(self, counts, arm, row):
        chances = counts / counts.sum(axis=1, keepdims=True)
        return chances @ self.values, chances @ self.values**2


@lru_cache(maxsize=4096)
def _binned_mean(values, counts, n_bins):
    """The mass of Σ value p in each bin, for p ~ Dirichlet(counts).

    It is below x if Σ (value - x) G is below 0, for independent G ~ Gamma(count). That sum's
    characteristic function is inverted by Gil-Pelaez's formula, over log t.
    """
    step = 0.2
    t = np.exp(np.arange(-20, 20, step))[:, None, None] / np.ptp(values)
    edges = np.linspace(min(values), max(values), n_bins + 1)[1:-1, None]
    characteristic = np.exp(-np.log(1 - 1j * t * (values - edges)) @ counts)
    below = 0.5 - characteristic.imag.sum(axis=0) * step / np.pi
    return np.diff([0, *below, 1]).clip(0)


@dataclass
class Gaussian(Steady):
    """σ² ~ scaled inverse χ²(5, sigma²), and the mean ~ Normal(centre, spread σ / sigma).

    A summary is the count, sum and sum of squares of the history's distances from the centre.
    """

    arms: list[int]
    centre: float
    spread: float
    sigma: float

    start = np.zeros(3)

    @cached_property
    def nodes(self):
        return self.centre + self.spread * np.sinh(np.linspace(-8, 8, MEAN_NODES))

    def hidden_values(self, fineness):
        """Nodes and widths for one hidden value. They thin out along the tails of Student's t."""
        step = 0.16 / fineness
        even = np.arange(-4.5, 4.5, step)
        unit = 3 * self.sigma
        return self.centre + unit * np.sinh(even), unit * np.cosh(even) * step

    def observe(self, sums, paid, row):
        distance = _the_one_paid(paid)[:, None] - self.centre
        return sums + np.where(np.isnan(distance), 0, distance ** np.arange(3))

    def _updated(self, sums):
        """The mean's worth in trials and its centre, the degrees of freedom, and their scatter."""
        count, total, squares = sums.T[..., None]
        worth = (self.sigma / self.spread) ** 2 + count
        scatter = DEGREES * self.sigma**2 + squares - total**2 / worth
        return worth, self.centre + total / worth, DEGREES + count, scatter

    def evidence(self, sums):
        def log_normaliser(each):
            worth, _, degrees, scatter = self._updated(each)
            log = special.gammaln(degrees / 2) - degrees / 2 * np.log(np.pi * scatter)
            return np.ravel(log - np.log(worth) / 2)

        return np.exp(log_normaliser(sums) - log_normaliser(self.start[None]))

    def posterior(self, sums):
        worth, centre, degrees, scatter = self._updated(sums)
        density = stats.t.pdf(self.nodes, degrees, centre, np.sqrt(scatter / degrees / worth))
        mass = density * np.hypot(self.spread, self.nodes - self.centre)
        return mass / mass.sum(axis=1, keepdims=True)

    def next_moments(self, sums, arm, row):
        worth, centre, degrees, scatter = self._updated(sums)
        return centre.ravel(), np.ravel(centre**2 + scatter / (degrees - 2) * (1 + 1 / worth))

    def reward_cdf(self, sums, mass, arm, row, value):
        worth, centre, degrees, scatter = self._updated(sums)
        scale = np.sqrt(scatter / degrees * (1 + 1 / worth))
        return special.stdtr(degrees, (value - centre) / scale).ravel()


def sources_of(n_arms, is_common, values, gaussian, fineness):
    """One for each arm, or one for all. Unless `values` are listed, `gaussian` is their prior."""
    groups = [list(range(n_arms))] if is_common else [[arm] for arm in range(n_arms)]
    if values:
        return [Listed(arms, np.array(values, float), round(BINS * fineness)) for arms in groups]
    return [Gaussian(arms, *gaussian) for arms in groups]
