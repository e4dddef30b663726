"""What the engine asks of a reward family: the distribution of a reward r, given the arm's mean m.

A family is an exponential dispersion model (Jørgensen 1987), with a precision τ:

    log p(r | m, τ) = τ log_fit(r, m) + (terms without m)

`log_fit` is linear in r, apart from terms without m, so rewards tell of m only through their count
and total, each weighted by τ. The precision is 1 unless the family has a sigma that is in doubt.

A particle predicts rewards from the family's conjugate distribution for m, which it holds as a
`count` and a `total`: the distribution's mean is total / count, and a reward adds τ to the count
and τ r to the total. A mean that is known has the count `CERTAIN`, which any method that takes a
count may be given. Differences of `lgamma` are lost to rounding long before that, so a family that
uses them in a prediction must switch to their limit, from a count of about 1e8.

Rewards and means are in the family's units throughout: (reward - offset) / unit.

Methods marked `inline_method` are compiled into the kernels' loops, and cannot be called from
Python. Any scalar Python works there. For speed, they use `select` for an if, and `vecmath` for exp
and log. Its `exp_unchecked` is exp for arguments below 709, and `log_unchecked` is log for ordinary
positive numbers.
"""

import math
from typing import Any, ClassVar, Final, NamedTuple, Self

import numpy as np
from scipy import special

from gridsocl.engine.base import vecmath
from gridsocl.engine.base.jit import Array, inline_method, kernel, select, with_compiled_methods
from gridsocl.engine.base.prior import Prior

CERTAIN: Final = 1e30  # a count so large that adding rewards to it changes nothing


class RewardSettings(NamedTuple):
    """What a user's model says about rewards. Each family takes what it needs."""

    q0: float  # where the learner's beliefs start
    sigma: float | None
    reward_values: tuple[float, ...] | None  # ascending


class TwistedDraw(NamedTuple):
    """A reward drawn from a tilted density q, in place of its prediction p.

    The particle filter tilts a hidden reward toward what explains the later choices. It learns the
    tilt from the scores and informations (see `hidden.twisting`).
    """

    reward: float
    weight: float  # p / q
    log_gain: float  # log(q / p)
    score: float  # the derivative of log q in the tilt, at no tilt
    information: float  # the variance of the score


class Units(NamedTuple):
    offset: float  # the reward of no units
    unit: float
    one: float  # the reward of one unit, which offset + unit can miss by a rounding error


@with_compiled_methods
class RewardFamily(Units):
    """Subclasses write the methods that raise NotImplementedError, and add no fields."""

    is_discrete: ClassVar[bool] = False  # whether every reward is a whole number of units
    has_sigma: ClassVar[bool] = False  # whether a model can give it a sigma, or a prior on one
    is_listed_outcome: ClassVar[bool] = False  # whether it has the prior of `outcomes.Listed`

    # Families of different classes differ, though as tuples they may be equal.
    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and tuple.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((type(self), *self))

    def in_units(self, values: Any) -> Any:
        return (values - self.offset) / self.unit

    def from_units(self, units: Any) -> Any:
        return self.offset + self.unit * units

    def measured_from(self, origin: float) -> Self:
        """The same family, for kernels, which see rewards less the learner's `origin`."""
        return self._replace(offset=self.offset - origin, one=self.one - origin)

    # For the model.

    @classmethod
    def of(cls, settings: RewardSettings) -> Self:
        """The family in the units that the settings imply. Raises InputError if they do not fit.

        A family with a natural scale, such as counts, returns `cls(0.0, 1.0, 1.0)`. It refuses
        `reward_values` that it has no use for. The model refuses a sigma unless it `has_sigma`.
        """
        raise NotImplementedError

    def describe(self) -> str:
        """A few words for the printed model, such as "rewards 0 or 1"."""
        raise NotImplementedError

    def mean_bounds(self) -> tuple[float, float]:
        """The range of an arm's mean, on the rewards' own scale.

        A model with no `mu` is uniform over it. If an end is infinite, a new family's users must
        give `mu`.
        """
        return -math.inf, math.inf

    def can_pay(self, rewards: Array) -> Array:
        """Whether each reward, on its own scale, is possible."""
        return np.ones(rewards.shape, bool)

    def values(self) -> tuple[float, ...]:
        """Every possible reward, on its own scale, if they are few.

        They are 0, 1, ... units, unless the family `is_listed_outcome`.
        """
        return ()

    # For NumPy arrays, in units.

    def variance(self, mean: Array, mean_variance: Array, dispersion: Array) -> Array:
        """Of one reward: E[Var(r | m)] + Var(m). `dispersion` is the mean of 1 / τ."""
        raise NotImplementedError

    def stabilised(self, means: Array) -> Array:
        """The means on a scale where one reward measures them to an sd of 1. It spaces nodes."""
        raise NotImplementedError

    def is_conjugate(self, prior: Prior) -> bool:
        """Whether this prior on m is the conjugate distribution, which needs no correction.

        `prior` is on the rewards' own scale, and `prior.shape.name` is SciPy's, such as "gamma".
        Its `bounds` must be the family's too.
        """
        raise NotImplementedError

    def matching_count(self, mean: float, sd: float, prior: Prior, seen: float) -> float:
        """The `count` of a conjugate distribution like a posterior with this mean and sd.

        Both are in units, and come from `prior` and `seen` rewards. Matching the variance will
        do. Too low a count is the safer mistake, as it widens the proposal.
        """
        raise NotImplementedError

    # For kernels, in units.

    @inline_method
    def log_fit(self, reward: float, mean: float) -> float:
        """The part of log p(reward | mean) that depends on the mean. `reward` may be an average.

        It must be finite where either lies at a bound, and never above 0, since kernels take its
        exp. Minus half the unit deviance, log p(reward | mean) - log p(reward | mean = reward),
        always serves. `log_base` and `conjugate_log_evidence` must split the density in the same
        way.
        """
        raise NotImplementedError

    @inline_method
    def log_base(self, reward: float) -> float:
        """The rest of log p(reward | mean) at τ = 1. A density is per reward, not per unit."""
        raise NotImplementedError

    @inline_method
    def fit(self, reward: float, mean: float) -> float:
        """exp(`log_fit`) for one reward. A family overrides it if it has a quicker way."""
        return vecmath.exp_unchecked(self.log_fit(reward, mean))

    @inline_method
    def predictive(self, reward: float, count: float, total: float, precision: float) -> float:
        """The probability or density of a reward, with m summed over its conjugate distribution."""
        raise NotImplementedError

    @inline_method
    def draws_from_normal(self) -> bool:
        """Whether `draw` takes standard normal noise. If not, it is uniform on (0, 1)."""
        return False

    @inline_method
    def draw(self, noise: float, count: float, total: float, precision: float) -> float:
        """A draw from `predictive`. It rises or falls with `noise`, which keeps draws even.

        A count can invert its distribution function, by summing terms up from far below the mean.
        """
        raise NotImplementedError

    @inline_method
    def conjugate_moments(self, count: float, total: float) -> tuple[float, float]:
        """The mean and variance of m."""
        raise NotImplementedError

    @inline_method
    def conjugate_log_evidence(
        self, prior_count: float, prior_total: float, count: float, average: float
    ) -> float:
        """log ∫ exp(count × log_fit(average, m)) dπ(m), for a conjugate prior π.

        Terms in the prior alone may be left out. `count` may be 0, `average` need not be a possible
        reward, and the prior's count and total may have any sign. The two counts sum to above 0.
        """
        raise NotImplementedError

    @inline_method
    def total_step(self, count: float, rounding: float) -> float:
        """Totals are rounded to multiples of this, so that particles can share a correction.

        A step moves the mean by about `rounding` of its sd. Whole rewards need no rounding.
        """
        return 1.0

    @inline_method
    def tilt_parameter(self, tilt: float) -> float:
        """What `draw_twisted` is given for a tilt. It is worked out once for all particles."""
        return tilt

    @inline_method
    def draw_twisted(
        self, noise: float, count: float, total: float, precision: float, parameter: float
    ) -> TwistedDraw:
        """A draw that leans toward high rewards if the tilt behind `parameter` is positive.

        This default does not lean, which is right but takes more particles.
        """
        return TwistedDraw(self.draw(noise, count, total, precision), 1.0, 0.0, 0.0, 0.0)

    @inline_method
    def as_reward(self, units: float) -> float:
        """`from_units` for a reward, exactly as the user wrote it if it is one unit."""
        return select(units == 1, self.one, self.offset + self.unit * units)


@kernel
def _rewards(family: RewardFamily, noise: Array, means: Array, precisions: Array) -> Array:
    rewards = np.empty(len(noise))
    for i in range(len(noise)):
        units = family.draw(noise[i], CERTAIN, CERTAIN * means[i], precisions[i])
        rewards[i] = family.as_reward(units)
    return rewards


def draw_noise(family: RewardFamily, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """The kind of noise that the family turns into rewards."""
    return rng.standard_normal(shape) if family.draws_from_normal() else rng.random(shape)


def noise_at(family: RewardFamily, levels: Array) -> Array:
    """That noise's quantiles."""
    return special.ndtri(levels) if family.draws_from_normal() else levels


def rewards_from(family: RewardFamily, noise: Array, means: Array, precisions: Any) -> Array:
    """Rewards on their own scale, from known means in units."""
    arrays = np.broadcast_arrays(noise, means, precisions)
    flat = [array.astype(float).ravel() for array in arrays]
    return _rewards(family, *flat).reshape(arrays[0].shape)


@kernel
def mean_moments(family: RewardFamily, counts: Array, totals: Array) -> Array:
    """[(mean, variance), particle] of m, under each particle's conjugate distribution."""
    moments = np.empty((2, len(counts)))
    for i in range(len(counts)):
        moments[0, i], moments[1, i] = family.conjugate_moments(counts[i], totals[i])
    return moments
