"""Gaussian rewards: r ~ Normal(m, 1 / τ), in units of sigma.

The conjugate distribution is m ~ Normal(total / count, 1 / count), and a reward is then
Normal(total / count, 1 / count + 1 / τ) (Gelman et al., Bayesian Data Analysis, section 2.5). Each
is written with its variance. The precision τ is 1 unless sigma is in doubt, and 0 units is q0,
where the learner's beliefs start. `family` says what each method is asked for.
"""

import math
from typing import Final, Self

import numpy as np

from gridsocl.engine.base import vecmath
from gridsocl.engine.base.jit import Array, inline_method, with_compiled_methods
from gridsocl.engine.base.prior import Prior
from gridsocl.engine.rewards.family import RewardFamily, RewardSettings, TwistedDraw
from gridsocl.errors import InputError

_ROOT_TWO_PI: Final = math.sqrt(2 * math.pi)


@with_compiled_methods
class Gaussian(RewardFamily):
    has_sigma = True

    @classmethod
    def of(cls, settings: RewardSettings) -> Self:
        if settings.reward_values:
            raise InputError("Gaussian rewards take no `reward_values`.")
        sigma = settings.sigma or 1.0
        return cls(settings.q0, sigma, settings.q0 + sigma)  # 0 units, the unit, and 1 unit

    def describe(self) -> str:
        return "Gaussian rewards"

    def variance(self, mean: Array, mean_variance: Array, dispersion: Array) -> Array:
        """Of one reward. `dispersion` is the mean of 1 / τ."""
        return dispersion + mean_variance

    def stabilised(self, means: Array) -> Array:
        """One reward already measures any mean to an sd of 1, so the scale needs no change."""
        return means

    def is_conjugate(self, prior: Prior) -> bool:
        return prior.shape.name == "norm"

    def matching_count(self, mean: float, sd: float, prior: Prior, seen: float) -> float:
        """The count of a normal proposal for the posterior from `prior` and `seen` rewards.

        That posterior has this `mean` and `sd`. A prior's bound narrows it but not its far tail,
        which the proposal must cover. So the count is at most what a normal prior would give, of
        the same width from 16% to 84%.
        """
        low, high = self.in_units(prior.value(np.array([-1.0, 1.0])))
        prior_sd = (high - low) / 2
        return min(1 / sd**2, seen + 1 / prior_sd**2)

    @inline_method
    def log_fit(self, reward: float, mean: float) -> float:
        return -0.5 * (reward - mean) ** 2

    @inline_method
    def log_base(self, reward: float) -> float:
        return -math.log(_ROOT_TWO_PI * self.unit)

    @inline_method
    def predictive(self, reward: float, count: float, total: float, precision: float) -> float:
        # The gap and its variance are scaled by the count, which leaves a single division.
        gap = reward * count - total  # from the predicted mean
        gap_precision = precision / (count * (count + precision))
        height = count * math.sqrt(gap_precision) * (1 / _ROOT_TWO_PI / self.unit)
        return height * vecmath.exp_unchecked(-0.5 * gap_precision * gap * gap)

    @inline_method
    def draws_from_normal(self) -> bool:
        return True

    @inline_method
    def draw(self, noise: float, count: float, total: float, precision: float) -> float:
        inverse = 1 / (count * precision)
        return total * precision * inverse + noise * math.sqrt((count + precision) * inverse)

    @inline_method
    def conjugate_moments(self, count: float, total: float) -> tuple[float, float]:
        variance = 1 / count
        return total * variance, variance

    @inline_method
    def conjugate_log_evidence(
        self, prior_count: float, prior_total: float, count: float, average: float
    ) -> float:
        # This leaves out `log_base`, the rewards' scatter, and the terms in the prior alone.
        # `gain` is (prior_total + count × average)² - (prior_count + count) × count × average²,
        # written so that no large terms cancel when the prior is vague and the average is large.
        gain = prior_total**2 + count * average * (2 * prior_total - prior_count * average)
        return (gain / (prior_count + count) - math.log(prior_count + count)) / 2

    @inline_method
    def total_step(self, count: float, rounding: float) -> float:
        # Totals are rounded to this step, so that particles can share the work of correcting to
        # the real prior. One step moves the mean by `rounding` of its sd.
        return rounding * math.sqrt(count)

    @inline_method
    def draw_twisted(
        self, noise: float, count: float, total: float, precision: float, parameter: float
    ) -> TwistedDraw:
        """`parameter` shifts the reward, in sds of its prediction.

        Call the prediction p and the shifted density q. For a shift θ, the draw z = noise + θ has
        log(q / p) = θ z - θ² / 2. Its score is z, and its information is 1.
        """
        shifted = noise + parameter
        log_gain = parameter * (noise + parameter / 2)
        reward = self.draw(shifted, count, total, precision)
        return TwistedDraw(reward, vecmath.exp_unchecked(-log_gain), log_gain, shifted, 1.0)
