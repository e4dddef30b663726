"""The probability of all that was seen, at any parameter points θ. It has three factors:

    p(seen | θ) = p(the seen rewards whose arms are known)
                  × Π over blocks with nothing hidden: P(the choices | θ, the rewards)
                  × Π over the other blocks: L(θ), from the particle filter

The first is the same at every θ. It is `seen.log_evidence`, and the methods here leave it out.

L(θ) is a sum over *branches*, which are the ways to fill in a block's hidden trials. It is `exact`
if every branch is listed. Otherwise it is `sampled` by one *run* of particles at each point. That
is biased only by `_USUAL_MEAN_ROUNDING`, and by any reward too far out to draw (`far_rewards`).
Times here are in seconds of a fixed cost model.
"""

import copy
import math
from collections.abc import Callable
from functools import cached_property, lru_cache

import numpy as np
from scipy import special

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import sequences, tuning
from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.prior import Prior, values_at
from gridsocl.engine.base.threads import in_threads, slices
from gridsocl.engine.hidden import (
    LISTING_PREMIUM,
    PROBE_POINTS,
    ParticleFilter,
    Sampled,
    Twists,
    find_far_rewards,
    power_of_two,
)
from gridsocl.engine.learner import (
    MOST_ROUNDING,
    Step,
    explain,
    mended,
    score_exactly,
    score_roughly,
)
from gridsocl.engine.payoffs import SeenMeans
from gridsocl.engine.problem import Problem
from gridsocl.errors import InputError, NoChanceError

_SECONDS_PER_POINT = 2e-8  # to move its values in and its result out
_SINGLE_SHARE = 0.4  # of a step's time, in single precision
_LEAST_SECONDS_TO_ROUND = 1e-4  # less work would not repay the check
# Particles assume a conjugate prior on each arm's mean reward, and their weights are then corrected
# to the real prior. Those whose means are within so many sds share one correction, which biases a
# log likelihood by about 0.001.
_USUAL_MEAN_ROUNDING = 0.1
_LOG_OF_NO_CHANCE = -1e200  # sums hold -1e300 in place of the log of 0
_BEST_SHARE = 1 / 8  # of some points: their variance stands for that where the posterior is

# Paths of changing means. Runs that share them also share their error, which fewer would raise.
# Equal time goes to paths and to particles, which is within a factor of two of any best split.
_SECONDS_PER_PATH = 3e-7  # in each hidden block
_FEWEST_PARTICLES_PER_PATH = 2
_FEWEST_PATHS = 256


class Likelihood:
    """Its methods take the free parameters' values as `free[parameter, point]`."""

    def __init__(
        self, problem: Problem, tolerance: float | None = None, seen: SeenMeans | None = None
    ) -> None:
        """`tolerance` is the numerical error that the fit may have, in posterior sds or nats.

        `seen` can come from another learner's likelihood of the same trials and bandit.
        """
        self.problem = problem
        self.model = problem.model
        self.tolerance = min(tolerance or math.inf, tuning.EXACT_TOLERANCE)
        self.seen = seen or problem.seen_means(tolerance)
        self.is_rounded = False  # to single precision; see `rounded`
        self._step_seconds = problem.step.seconds * (len(problem.seen_rows) + 1)
        self.seen_seconds = _SECONDS_PER_POINT + self._step_seconds

    @cached_property
    def filter(self) -> ParticleFilter:
        """For the blocks with hidden trials. It draws widely for any reward that is far out."""
        plain = ParticleFilter(self.problem, self.seen)
        if not plain.can_widen:
            return plain
        free = _points_from(tuple(self.model.free_priors))
        far = find_far_rewards(plain, self.model.with_constants(free), self.of_seen_blocks(free))
        return ParticleFilter(self.problem, self.seen, far) if far else plain

    @property
    def follows_random_means(self) -> bool:
        """Whether runs share drawn paths of the means, until `redraw_means` is called."""
        return bool(self.problem.hidden_blocks) and self.problem.process.is_random

    def redraw_means(self, particles: int, seed: int) -> None:
        """Give the filter new paths of the means, enough for runs of so many particles in all."""
        path_seconds = _SECONDS_PER_PATH * len(self.problem.hidden_blocks)
        per_path = max(path_seconds / self.filter.seconds, _FEWEST_PARTICLES_PER_PATH)
        self.filter.redraw_means(max(int(particles / per_path), _FEWEST_PATHS), seed)

    @cached_property
    def is_listed(self) -> bool:
        """Whether all branches can be listed, and that is cheap or the tolerance is tight."""
        if not self.problem.hidden_blocks:
            return True
        work = max(self.filter.counts) * len(self.filter.blocks.rows)
        is_tight = self.tolerance < tuning.EXACT_TOLERANCE
        return work <= tuning.MOST_EXACT_WORK or (is_tight and math.isfinite(work))

    @property
    def exact_seconds(self) -> float:
        """For one point of `exact`."""
        return self.seen_seconds + (self.filter.exact_seconds if self.problem.hidden_blocks else 0)

    @property
    def rounding_error(self) -> float:
        """How far single precision may have moved a log likelihood."""
        return MOST_ROUNDING if self.is_rounded else 0.0

    def rounded(self) -> "Likelihood":
        """A copy that may score the blocks with nothing hidden in single precision.

        That is quicker. A fit must then count the `rounding_error` in its own.
        """
        if not self.problem.step.can_round:
            return self
        rounded = copy.copy(self)
        rounded.is_rounded = True
        rounded.seen_seconds = _SECONDS_PER_POINT + _SINGLE_SHARE * self._step_seconds
        if self.problem.hidden_blocks:
            rounded.filter = self.filter  # The two share it, as it is slow to set up.
        return rounded

    def of_seen_blocks(self, free: Array) -> Array:
        """The log likelihood of the blocks with nothing hidden."""
        count = free.shape[1]
        if not len(self.problem.seen_rows):
            return np.zeros(count)
        if self.is_rounded and count * self._step_seconds > _LEAST_SECONDS_TO_ROUND:
            rough = self._scored(score_roughly, free)
            logs = mended(rough, lambda points: self._scored(score_exactly, free[:, points]))
        else:
            logs = self._scored(score_exactly, free)
        return self.checked(logs, free)

    def _scored(self, score: Callable[[Step, Array, Array, Array], None], free: Array) -> Array:
        logs = np.empty(free.shape[1])

        def work(points: slice) -> None:
            values = self.model.with_constants(free[:, points])
            score(self.problem.step, self.problem.seen_rows, values, logs[points])

        list(in_threads(work, slices(len(logs), self.seen_seconds)))
        return logs

    def exact(self, free: Array, log_weight: Array) -> tuple[Array, list[tuple[float, Array]]]:
        """`log_weight[point]` plus the log likelihood, and the branches' posterior mass.

        That mass comes in pieces of (log scale, mass[branch]), for `filter.exact_marginals`.
        """
        logs = log_weight + self.of_seen_blocks(free)
        if not self.problem.hidden_blocks:
            return logs, []
        of_hidden, branch_masses = self.filter.exact(self.model.with_constants(free), logs)
        return logs + self.checked(of_hidden, free), branch_masses

    def sampled(
        self,
        free: Array,
        particles: Array,
        seed: int,
        rounding: float = _USUAL_MEAN_ROUNDING,
        n_samples: int = 0,
        twists: Twists | None = None,
    ) -> Sampled:
        """One run at each point, for the hidden blocks alone. See `ParticleFilter.sampled`."""
        values = self.model.with_constants(free)
        found = self.filter.sampled(values, particles, seed, rounding, n_samples, twists)
        self.checked(found.log_likelihood, free)
        return found

    def _lists(self, particles: float) -> bool:
        """Whether listing every branch costs no more than a run of so many particles."""
        if not self.problem.hidden_blocks:
            return True
        return max(self.filter.counts) <= LISTING_PREMIUM * particles

    def seconds(self, particles: float) -> float:
        """For one point of `estimate`."""
        if self._lists(particles):
            return self.exact_seconds
        return self.seen_seconds + float(power_of_two(particles)) * self.filter.seconds

    def estimate(self, free: Array, particles: float, seed: int) -> tuple[Array, float]:
        """Log likelihoods, exact if that is as cheap; and the relative variance of one particle."""
        if self._lists(particles):
            return self.exact(free, np.zeros(free.shape[1]))[0], 0.0
        limit = min(int(power_of_two(particles)), at.MAX_LANES)
        found = self.sampled(free, np.full(free.shape[1], limit), seed)
        logs = self.of_seen_blocks(free) + found.log_likelihood
        best = np.argsort(logs)[-max(int(_BEST_SHARE * len(logs)), 1) :]
        return logs, float(found.variance[best].mean())

    def checked(self, logs: Array, free: Array) -> Array:
        """`logs`, unless one is NaN. The message then explains the most ordinary such point."""
        if len(logs) and math.isnan(logs.max()):
            failing = free[:, np.isnan(logs)]
            medians = [prior.median for prior in self.model.free_priors]
            distances = np.abs(failing - np.reshape(medians, (-1, 1))).sum(axis=0)
            values = self.model.with_constants(failing[:, [distances.argmin()]])[:, 0]
            raise InputError(explain(self.problem.step, self.problem.rows, values))
        return logs


@lru_cache(maxsize=16)
def _points_from(priors: tuple[Prior, ...]) -> Array:
    """[parameter, point], spread evenly over the priors, at which to probe for far rewards."""
    latent = special.ndtri(sequences.sobol_levels(len(priors), PROBE_POINTS))
    return values_at(priors, latent)


def particles_for(variance: float, so_far: int) -> int:
    """Enough to bring a run's relative variance down to a half, from one particle's `variance`.

    It is no fewer than `so_far`, and no more than the `MAX_LANES` that one run has room for.
    """
    return min(max(so_far, int(power_of_two(2 * variance))), at.MAX_LANES)


def check_possible(log_total: float) -> None:
    """Refuse choices whose log likelihood, over all the points, is that of no chance."""
    if not log_total > _LOG_OF_NO_CHANCE:
        raise NoChanceError(
            "The learner gives the choices no chance at all, at any value of its parameters. Add "
            "lapses, or check the rewards against the prior on mu, the response times against "
            "that on the delay, and any `is_valid`."
        )
