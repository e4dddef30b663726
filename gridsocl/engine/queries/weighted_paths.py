"""A posterior at the end of some trials, as weighted paths. Every query about "now" reads these.

A path is one parameter point on one way that the hidden trials may have gone. It has the learner's
states, and a distribution for the arms' means. Any answer is an average over the paths:

    E[f | what was seen] = Σ_paths weight × E[f | path]

`Smoother` makes them from a fit of all the trials, and `Forward` from the past alone.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import vecmath
from gridsocl.engine.base.jit import Array, call_step, kernel, lean_kernel
from gridsocl.engine.base.marginal import moments
from gridsocl.engine.learner import score_rows, whole_vectors
from gridsocl.engine.payoffs import PathMeans
from gridsocl.engine.problem import Problem


class Prediction(NamedTuple):
    """The next trial, by arm."""

    chances: Array  # that it is chosen
    reward_means: Array  # if it is chosen
    reward_variances: Array


@lean_kernel
def advance(seen_step: int, lanes: Array, count: int, rows: Array) -> None:
    """Take the first `count` lanes through rows with nothing hidden."""
    score_rows(seen_step, lanes, count, rows)


@lean_kernel
def _choose(open_step: int, lanes: Array, count: int, row: Array) -> None:
    call_step(open_step, lanes, whole_vectors(count), row, at.CHOOSE)


@kernel
def _moments(rows: Array, weight: Array) -> Array:
    """[(mean, sd), row]."""
    found = np.empty((2, len(rows)))
    for k in range(len(rows)):
        values = rows[k]
        mean = vecmath.dot(weight, values)
        variance = 0.0
        for i in range(len(weight)):
            variance += weight[i] * (values[i] - mean) ** 2
        found[0, k] = mean
        found[1, k] = math.sqrt(variance)
    return found


@dataclass(frozen=True)
class WeightedPaths:
    """The arrays' rows may run on past the paths, so that they can be an observer's own lanes."""

    problem: Problem  # for its model and its shape of task, and not for its trials
    weight: Array  # sums to one
    values: Array  # [parameter slot, path]
    states: Array  # [state and arm, path]
    means: PathMeans
    has_offered: Array  # by arm, in this block
    earlier: Array  # [path]: how many trials the learner played before this block
    lanes: Array | None = None  # an observer's, of which `values` and `states` are then views

    def _chances_in_pieces(self, row: Array) -> Iterator[tuple[Array, Array]]:
        """The chances [arm, path] and weights of as many paths at a time as the lanes hold."""
        step = self.problem.step
        layout = step.layout
        lanes = at.scratch_lanes(layout) if self.lanes is None else self.lanes
        for first in range(0, len(self.weight), at.MAX_LANES):
            size = min(len(self.weight) - first, at.MAX_LANES)
            some = slice(first, first + size)
            if self.lanes is None:
                lanes[layout.parameters : layout.states, :size] = self.values[:, some]
                lanes[layout.states : layout.counts, :size] = self.states[:, some]
            _choose(step.open, lanes, size, row)
            yield lanes[at.FIRST_CHANCE : layout.parameters, :size], self.weight[some]

    def weights_by_choice(self, row: Array) -> Array:
        """[arm, path]: each path's weight, shared among the arms as it would choose on `row`."""
        pieces = [chances * weight for chances, weight in self._chances_in_pieces(row)]
        return pieces[0] if len(pieces) == 1 else np.hstack(pieces)

    def chances(self, row: Array) -> Array:
        """The probability of each choice on `row`, which is yet to be taken."""
        sums = [np.einsum("ap,p->a", *piece) for piece in self._chances_in_pieces(row)]
        return np.sum(sums, axis=0)

    def predict(self, row: Array) -> Prediction:
        """A choice tells of the path, and so of the means, which then move on by one trial."""
        weights = self.weights_by_choice(row)
        chances = weights.sum(axis=1)
        family = self.problem.bandit.family
        ahead = self.means.ahead()
        found = np.empty((3, len(weights)))
        for arm, chance in enumerate(chances.tolist()):
            weight = weights[arm] if chance > 1e-200 else self.weight
            found[:2, arm] = ahead.moments(arm, weight)
            found[2, arm] = ahead.precisions(arm, weight).dispersion
        means, sds, dispersions = found
        variances = family.variance(family.in_units(means), (sds / family.unit) ** 2, dispersions)
        return Prediction(chances, means, variances * family.unit**2)

    def parameter_moments(self) -> Array:
        """[(mean, sd), free parameter]. A moment that the prior lacks is NaN."""
        model = self.problem.model
        found = _moments(self.values, self.weight)[:, model.free]
        for index, prior in enumerate(model.free_priors):
            found[prior.shape.finite_moments :, index] = np.nan
        return found

    def state_moments(self) -> Array:
        """[state, (mean, sd), arm], on the learner's own scale."""
        problem = self.problem
        found = _moments(self.states, self.weight).reshape(2, -1, problem.n_arms).swapaxes(0, 1)
        for state in range(len(found)):
            found[state, 0] += problem.model.origin_of(state)
        return found

    def earlier_moments(self) -> tuple[float, float]:
        """The mean and sd of how many trials the learner played before this block."""
        if not self.problem.n_earlier:
            return 0.0, 0.0
        return moments(self.earlier[: len(self.weight)].astype(float), self.weight)

    def mean_moments(self) -> Array:
        """[(mean, sd), arm] of the arms' means."""
        return np.transpose(
            [self.means.moments(a, self.weight) for a in range(self.problem.n_arms)]
        )

    def best(self) -> Array:
        """The probability that each arm has the highest mean, among those that were offered."""
        found = np.zeros(self.problem.n_arms)
        arms = np.flatnonzero(self.has_offered) if self.has_offered.any() else np.arange(len(found))
        found[arms] = self.means.best(self.weight, arms)
        return found
