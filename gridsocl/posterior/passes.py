"""An observer's forward passes, one for each learner, weighted by their evidence as it accrues.

    P(learner | trials up to t) ∝ P(learner | trials before t) × p(trial t | the past, learner)

This is Bayesian model averaging (Hoeting et al. 1999), a trial at a time. One learner is the case
with a single pass, whose probability stays 1.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial, reduce

import numpy as np

from gridsocl import engine
from gridsocl.errors import NoChanceError
from gridsocl.model import Model
from gridsocl.posterior.candidates import Candidates
from gridsocl.posterior.mixtures import (
    NEGLIGIBLE,
    mixed,
    mixed_moments,
    mixed_prediction,
)

_LOG_NEGLIGIBLE = math.log(NEGLIGIBLE)
_ALONE = np.ones(1)  # the weights of one learner

Problems = Mapping[str, engine.Problem]  # of the same trials, for each learner
Rows = Mapping[str, np.ndarray]  # one trial's row for each learner, which reads its own inputs
Beliefs = tuple[dict[str, float], dict[str, np.ndarray]]  # single numbers, and those by arm


def situation_of(problems: Problems, trial: int) -> int:
    """It is the same in every learner's problem."""
    situations = next(iter(problems.values())).situations
    return int(situations.turn_situation[situations.turn[trial]])


def rows_of(problems: Problems, trial: int) -> Rows:
    return {name: each.rows[each.row_of[trial]] for name, each in problems.items()}


class Passes:
    """An `engine.Forward` for each learner, all of which start after `length` trials.

    `history(name, n)` gives the named learner's problem of the first n trials.
    """

    def __init__(
        self,
        candidates: Candidates,
        history: Callable[[str, int], engine.Problem],
        length: int,
        time_limit: float,
    ) -> None:
        self.length = length
        self._candidates = candidates
        self._forwards = {
            name: engine.Forward(partial(history, name), length, time_limit)
            for name in candidates.models
        }
        self._places = dict.fromkeys(candidates.models, 0)  # of the situation that was entered
        self._log_weights = dict(zip(candidates.models, np.log(candidates.prior), strict=True))
        self._log_weights_before = dict(self._log_weights)  # before the last trial was taken

        def evidence(name: str) -> float:
            likelihood = engine.Likelihood(history(name, length))
            return engine.solve(likelihood, None, time_limit, with_moments=False).log_evidence

        self.can_be_invalid = any(each.can_be_invalid for each in self._forwards.values())
        self.log_chance_of_start = 0.0  # that the learner is valid before any trial
        if length:
            self._weigh(evidence if len(self._forwards) > 1 else lambda _: 0.0)
        else:
            forwards = self._forwards
            self.log_chance_of_start = self._weigh(lambda n: forwards[n].log_chance_of_start())

    def _weigh(self, log_likelihood: Callable[[str], float]) -> float:
        """Bayes' rule over the learners. Returns the log of the average likelihood."""
        for name in list(self._forwards):
            try:
                self._log_weights[name] += log_likelihood(name)
            except NoChanceError:
                if len(self._forwards) == 1:
                    raise
                del self._forwards[name], self._log_weights[name]
        log_total = float(reduce(np.logaddexp, self._log_weights.values()))
        self._log_weights = {name: log - log_total for name, log in self._log_weights.items()}
        # An unlikely learner is still followed, as it may come back, but its beliefs are not asked.
        self._asked = [name for name, log in self._log_weights.items() if log > _LOG_NEGLIGIBLE]
        return log_total

    @property
    def _weights(self) -> np.ndarray:
        """Of the learners that are asked."""
        weights = [math.exp(self._log_weights[name]) for name in self._asked]
        return np.array(weights) / sum(weights)

    def enter(self, problems: Problems, situation: int) -> None:
        """Make `situation` the one that the next trial, and the beliefs, are in."""
        for name, forward in self._forwards.items():
            block, self._places[name] = problems[name].situations.where(situation)
            forward.enter(block)

    def take(self, problems: Problems, trial: int) -> float:
        """Add this one of the problems' trials, and return its log probability."""

        def score(name: str) -> float:
            problem = problems[name]
            row = problem.rows[problem.row_of[trial]]
            return self._forwards[name].take(row, problem.payouts(trial))

        self.length += 1
        self._log_weights_before = dict(self._log_weights)
        return self._weigh(score)

    @property
    def score_by_particles(self) -> float:
        """What `take` would have returned, if no learner had scored the trial again by fits."""
        parts = [
            self._log_weights_before[name] + forward.score_by_particles
            for name, forward in self._forwards.items()
        ]
        return float(reduce(np.logaddexp, parts))

    @property
    def carries_means(self) -> bool:
        """Whether any learner's particles may differ in what they expect an arm to pay."""
        return any(forward.carries_means for forward in self._forwards.values())

    @property
    def log_chance_of_staying_valid(self) -> float:
        """Of the first learner, on the last trial."""
        return next(iter(self._forwards.values())).log_chance_of_staying_valid

    def chances(self, rows: Rows, is_checked: bool, with_time: bool = False) -> np.ndarray:
        """The probability of each choice on the next trial, and perhaps of its time.

        Every learner is asked, since the log of a tiny chance can rest on an unlikely one. If it
        `is_checked`, a learner that gives NaN is refused.
        """
        parts = []
        for name, forward in self._forwards.items():
            row = rows[name]
            parts.append(forward.chances(row, with_time))
            if is_checked:
                forward.check_chances(parts[-1], row)
        return mixed(self._weights_at(rows, list(self._forwards)), parts)

    def _weights_at(self, rows: Rows, names: list[str]) -> np.ndarray:
        """Of some learners. A context that a hidden choice led to tells of them too."""
        if len(names) == 1:
            return _ALONE
        weights = np.exp([self._log_weights[name] for name in names])
        weights *= [self._forwards[name].paths.chance_of_context(rows[name]) for name in names]
        return weights / weights.sum()

    def predict(self, rows: Rows) -> engine.Prediction:
        """The next trial's choice and reward."""
        parts = []
        for name in self._asked:
            forward = self._forwards[name]
            parts.append(forward.paths.predict(rows[name]))
            forward.check_chances(parts[-1].chances, rows[name])
        return mixed_prediction(self._weights_at(rows, self._asked), parts)

    def beliefs(self) -> Beliefs:
        """The observer's means and sds. Parameters and states are for a model given alone."""
        paths = [self._forwards[name].paths for name in self._asked]
        places = [self._places[name] for name in self._asked]
        if self._candidates.is_averaged:
            single = {
                f"p_learner[{name}]": math.exp(self._log_weights.get(name, -math.inf))
                for name in self._candidates.models
            }
            by_arm: dict[str, np.ndarray] = {}
        else:
            single, by_arm = _of_learner(paths[0], places[0], self._candidates.first)
        if self._candidates.has_earlier:
            counts = np.transpose([each.earlier_moments() for each in paths])
            single["earlier"], single["earlier_sd"] = map(
                float, mixed_moments(self._weights, *counts)
            )
        means, sds = zip(*map(engine.WeightedPaths.mean_moments, paths, places), strict=True)
        by_arm["mu"], by_arm["mu_sd"] = mixed_moments(self._weights, means, sds)
        by_arm["p_best"] = mixed(self._weights, list(map(engine.WeightedPaths.best, paths, places)))
        return single, by_arm


def _of_learner(paths: engine.WeightedPaths, place: int, model: Model) -> Beliefs:
    single: dict[str, float] = {}
    by_arm: dict[str, np.ndarray] = {}
    for name, (mean, sd) in zip(model.free, paths.parameter_moments().T, strict=True):
        single |= {name: mean, f"{name}_sd": sd}
    for name, (mean, sd) in zip(model.rule.graph.states, paths.state_moments(place), strict=True):
        by_arm |= {name: mean, f"{name}_sd": sd}
    return single, by_arm
