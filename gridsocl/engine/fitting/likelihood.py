"""The probability of all that was seen, at any parameter points."""

import copy
import math
from functools import cached_property

import numpy as np

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import tuning
from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.threads import in_threads, slices
from gridsocl.engine.hidden import BranchFilter, Leans, Sampled, power_of_two
from gridsocl.engine.learner import explain, score_points
from gridsocl.engine.means import SeenMeans
from gridsocl.engine.problem import Problem
from gridsocl.errors import InputError


class Likelihood:
    """Its methods take the free parameters' values as [parameter, point].

    They leave out `seen.log_evidence`, which is the same at every point.
    """

    def __init__(
        self, problem: Problem, tolerance: float | None = None, seen: SeenMeans | None = None
    ) -> None:
        """`seen` can come from another learner's likelihood of the same trials and bandit."""
        self.problem, self.model = problem, problem.model
        self.tolerance = min(tolerance or 1, tuning.EXACT_TOLERANCE)
        self.seen = (
            copy.copy(seen)
            if seen
            else SeenMeans(problem, self.tolerance / (1 if problem.model.change else 20))
        )
        self.seen.problem = problem
        self.seen_seconds = problem.step.seconds * (len(problem.seen_rows) + 1) + 2e-8

    @cached_property
    def filter(self) -> BranchFilter:
        return BranchFilter(self.seen)

    @cached_property
    def is_listed(self) -> bool:
        """Whether every branch can be visited, and that is the better way to the tolerance."""
        if not self.problem.hidden_blocks:
            return True
        work = max(self.filter.counts) * len(self.filter.blocks.rows)
        is_tight = self.tolerance < tuning.EXACT_TOLERANCE
        return work <= tuning.MOST_EXACT_WORK or (is_tight and math.isfinite(work))

    @property
    def exact_seconds(self) -> float:
        return self.seen_seconds + (self.filter.exact_seconds if self.problem.hidden_blocks else 0)

    def of_seen_blocks(self, free: Array) -> Array:
        step, rows, out = self.problem.step, self.problem.seen_rows, np.zeros(free.shape[1])

        def work(points: slice) -> None:
            values, lanes = (
                self.model.with_constants(free[:, points]),
                at.scratch_lanes(step.layout),
            )
            score_points(step.seen, lanes, step.layout.parameters, rows, values, out[points])

        if len(rows):
            list(in_threads(work, slices(len(out), self.seen_seconds)))
        return self.checked(out, free)

    def exact(self, free: Array, log_weight: Array, masses: list | None = None) -> Array:
        """`log_weight` plus the log likelihood. The branches' mass is added to `masses`."""
        logs = log_weight + self.of_seen_blocks(free)
        if self.problem.hidden_blocks:
            hidden, found = self.filter.exact(self.model.with_constants(free), logs)
            logs += self.checked(hidden, free)
            if masses is not None:
                masses += found
        return logs

    def sampled(
        self,
        free: Array,
        rooms: Array,
        seed: int,
        precision: float = 0.1,
        samples: int = 0,
        leans: Leans | None = None,
    ) -> Sampled:
        """One run of `rooms[point]` branches at each point, for the hidden blocks alone."""
        found = self.filter.sampled(
            self.model.with_constants(free), rooms, seed, precision, samples, leans
        )
        self.checked(found.log_likelihood, free)
        return found

    def _lists(self, branches: float) -> bool:
        return not self.problem.hidden_blocks or max(self.filter.counts) <= 4 * branches

    def seconds(self, branches: float) -> float:
        """For one point of `estimate`."""
        if self._lists(branches):
            return self.exact_seconds
        return self.seen_seconds + float(power_of_two(branches)) * self.filter.seconds

    def estimate(self, free: Array, branches: float, seed: int) -> tuple[Array, float]:
        """Log likelihoods, exact if that is as cheap; and the relative variance of one branch."""
        if self._lists(branches):
            return self.exact(free, np.zeros(free.shape[1])), 0.0
        room = min(int(power_of_two(branches)), at.MAX_LANES)
        found = self.sampled(free, np.full(free.shape[1], room), seed)
        logs = self.of_seen_blocks(free) + found.log_likelihood
        best = np.argsort(logs)[-max(len(logs) // 8, 1) :]
        return logs, float(found.spread[best].mean())

    def checked(self, logs: Array, free: Array) -> Array:
        if np.isnan(logs.max(initial=0)):
            points = free[:, np.isnan(logs)]
            middle = [[float(prior.value(np.zeros(1))[0])] for prior in self.model.free_priors]
            point = points[:, [np.abs(points - np.reshape(middle, (-1, 1))).sum(axis=0).argmin()]]
            values = self.model.with_constants(point)[:, 0]
            raise InputError(explain(self.problem.step, self.problem.rows, values))
        return logs


def check_possible(log_total: float) -> None:
    if not log_total > -1e200:
        raise InputError(
            "The learner gives the choices no chance at all, at any value of its parameters. Add "
            "lapses, or check the rewards against the prior on mu."
        )
