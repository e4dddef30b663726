"""What the rewards whose arms are known say about the arms' means."""

import math
from functools import cached_property

import numpy as np

from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.marginal import Marginal
from gridsocl.engine.payoffs import LOG_ROOT_TAU, ArmMean, ChangingMeans, check_fit, fit_means
from gridsocl.engine.problem import Problem
from gridsocl.errors import InputError


class SeenMeans:
    """`marginals[block][arm]` is the mean on the block's last trial."""

    def __init__(self, problem: Problem, tolerance: float) -> None:
        self.problem, self.rewards = problem, problem.model.rewards
        self.is_steady = problem.model.change is None and problem.trials.schedule is None
        self.changing: list[ChangingMeans] = []
        self.error, self.log_evidence = 0.0, 0.0
        trial, arm, paid = problem.observations
        if problem.trials.schedule is not None:
            self._take_schedule(problem.trials.schedule)
        elif change := problem.model.change:
            table = np.full((len(problem.row_of), problem.n_arms), np.nan)
            table[trial, arm] = paid
            share = tolerance / problem.n_blocks
            self.changing = [
                ChangingMeans(change, problem.mean_priors, self.rewards, table[rows], share)  # type: ignore[arg-type]
                for rows in map(problem.trials_of, range(problem.n_blocks))
            ]
            self.marginals = [block.last for block in self.changing]
            self.log_evidence = sum(block.log_evidence for block in self.changing)
            self.error = math.hypot(*(block.error for block in self.changing))
        else:
            self._fit_steady(problem.trials.block[trial] * problem.n_arms + arm, paid, tolerance)
        if not self.rewards.is_binary:
            self.log_evidence -= len(paid) * math.log(self.rewards.unit)

    def _take_schedule(self, schedule: Array) -> None:
        problem, (trial, arm, paid) = self.problem, self.problem.observations
        means = self.rewards.in_units(schedule[trial, arm])
        if self.rewards.is_binary:
            if not (chances := np.where(paid > 0.5, means, 1 - means)).all():
                raise InputError("The schedule of payoffs rules out a reward that was paid.")
            self.log_evidence = float(np.log(chances).sum())
        else:
            self.log_evidence = -float(np.square(paid - means).sum()) / 2 - len(paid) * LOG_ROOT_TAU
        lasts = (problem.trials_of(block)[-1:] for block in range(problem.n_blocks))
        self.marginals = [[*map(Marginal.fixed, schedule[last].sum(axis=0))] for last in lasts]

    def _fit_steady(self, cell: Array, paid: Array, tolerance: float) -> None:
        priors, n_arms = self.problem.mean_priors, self.problem.n_arms
        size = self.problem.n_blocks * n_arms
        self._counts = np.bincount(cell, minlength=size).astype(float)
        self._averages = np.bincount(cell, paid, size) / np.maximum(self._counts, 1)
        found: list = [None] * size
        groups = [slice(None)]
        if any(prior is not priors[0] for prior in priors):
            groups = [slice(arm, None, n_arms) for arm in range(n_arms)]
        for prior, group in zip(priors, groups, strict=False):
            counts, averages = self._counts[group].copy(), self._averages[group].copy()
            fits = fit_means(prior, self.rewards, counts, averages, max(tolerance / size, 1e-11))
            check_fit(self.rewards, counts, averages, fits.log_evidence)
            found[group] = fits.marginals()
            log_evidence, _, _, gap = fits.facts[:, :4].sum(axis=0).tolist()
            self.log_evidence, self.error = self.log_evidence + log_evidence, self.error + gap
        self.marginals = [found[first : first + n_arms] for first in range(0, size, n_arms)]
        if not self.rewards.is_binary:
            residuals = paid - self._averages[cell]
            self.log_evidence -= float(np.square(residuals).sum()) / 2 + len(paid) * LOG_ROOT_TAU

    @cached_property
    def _conditionals(self) -> dict[tuple, ArmMean]:
        return {}

    def conditionals(self, block: int, fineness: float = 1.0) -> list[ArmMean]:
        """A steady block's means, ready to take in the rewards of its hidden trials."""
        problem, found = self.problem, []
        strays, trials = problem.strays(block), problem.trials_of(block)
        choices = problem.trials.choice[trials[problem.is_hidden[trials]]]
        if len(strays) and not self.rewards.is_binary:
            self._check_strays(np.array([strays.min(), strays.max()]))
        for arm, prior in enumerate(problem.mean_priors):
            cell = block * problem.n_arms + arm
            seen = float(self._counts[cell]), float(self._averages[cell])
            most = int(((choices == arm) | np.isnan(choices)).sum())
            key = prior, seen, strays.tobytes(), most, fineness
            if key not in self._conditionals:
                self._conditionals[key] = ArmMean(prior, self.rewards, seen, strays, most, fineness)
            found.append(self._conditionals[key])
        return found

    def _check_strays(self, paid: Array) -> None:
        counts, priors = np.ones(len(paid)), set(self.problem.mean_priors)
        fits = [fit_means(prior, self.rewards, counts, paid, 0.1).log_evidence for prior in priors]
        check_fit(self.rewards, counts, paid, np.max(fits, axis=0))

    def paths(self, block: int, count: int, seed: int, steps: Array | None = None) -> Array:
        """Means that change, as [trial, arm, path] in units. A schedule is one path."""
        if self.changing:
            return self.changing[block].draw(count, seed * 1009 + block, steps)
        trials, schedule = self.problem.trials_of(block), self.problem.trials.schedule
        assert schedule is not None
        return self.rewards.in_units(schedule[trials if steps is None else trials[steps], :, None])

    def draw(self, rng: np.random.Generator) -> Array:
        """One draw of the means, as [trial, arm]."""
        means = np.empty((len(self.problem.row_of), self.problem.n_arms))
        for block, marginals in enumerate(self.marginals):
            rows = self.problem.trials_of(block)
            if self.is_steady:
                means[rows] = [marginal.curve.quantile(rng.random()) for marginal in marginals]
            elif len(rows):
                means[rows] = self.rewards.from_units(
                    self.paths(block, 1, int(rng.integers(1 << 30)))[..., 0]
                )
        return means
