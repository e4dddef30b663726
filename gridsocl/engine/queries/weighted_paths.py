"""A posterior at the end of some trials, as weighted paths. Every query about "now" reads these.

A path is one parameter point on one way that the hidden trials may have gone. It has the learner's
states, and a distribution for the arms' means. Any answer is an average over the paths:

    E[f | what was seen] = Σ_paths weight × E[f | path]

`Smoother` makes them from a fit of all the trials, and `Forward` from the past alone. All that is
about the arms' means is NaN in a place where the `Design` has none.

A *place* is a context's position in its block, and a *series* is one arm in one place (`problem`).
An *option* is one arm in one of the contexts that a row may be in. A *lane* holds one path, as
numbers in *slots* (`base.layout`).

With stages, each series' chances of leading to the next contexts have a Dirichlet distribution on
each path. Among its statistics, field 0 is the total count A, and field 1 + c is context c's count.
That chance has the mean p = count / A, and the variance p (1 - p) / (A + 1).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import vecmath
from gridsocl.engine.base.jit import Array, call_step, kernel, lean_kernel
from gridsocl.engine.base.marginal import moments, weighted_sum
from gridsocl.engine.learner import score_rows, whole_vectors
from gridsocl.engine.outcomes import OutcomeMeans
from gridsocl.engine.payoffs import PathMeans
from gridsocl.engine.problem import Problem
from gridsocl.engine.queries.design import Design

_NO_CHANCE = 1e-200  # less cannot be divided by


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
def _choose(open_step: int, lanes: Array, count: int, row: Array, mode: int) -> None:
    call_step(open_step, lanes, whole_vectors(count), row, mode)


@kernel
def _moments(quantities: Array, weight: Array) -> Array:
    """[(mean, sd), quantity], from `quantities[quantity, path]`."""
    found = np.empty((2, len(quantities)))
    for k in range(len(quantities)):
        values = quantities[k]
        mean = vecmath.dot(weight, values)
        found[0, k] = mean
        found[1, k] = math.sqrt(vecmath.scatter(weight, values, mean))
    return found


@dataclass
class WeightedPaths:
    """An array may have more columns than there are paths, so that it can view `Forward`'s lanes.

    Asking for the chances of a choice overwrites the options' slots for chances, in those `lanes`
    or else in this thread's scratch ones. What the paths hold is left as it is.
    """

    problem: Problem  # for its model and its shape of task, and not for its trials
    weight: Array  # sums to one
    values: Array  # [parameter slot, path]
    states: Array  # [slot, path]
    means: list[PathMeans]  # by place
    statistics: Array  # [slot, path]
    design: Design
    earlier: Array  # [path]: how many trials the learner played before this block
    previous: Array | None = None  # [path]: the series of its last hidden choice
    lanes: Array | None = None  # `Forward`'s, of which `values` and `states` are then views

    def _transitions(self, row: Array) -> Array:
        """[possible context, path]: the chance that its last choice leads to each."""
        size = len(self.weight)
        led_from = row[at.LED_FROM]  # a series, or NaN if it was hidden and each path has its own
        previous = np.full(size, led_from) if self.previous is None else self.previous[:size]
        series = np.where(np.isnan(led_from), previous, led_from).astype(np.intp)
        fields = self.problem.statistics.of_transitions(self.statistics)
        counts = fields[:, *np.divmod(series, self.problem.n_arms), np.arange(size)]
        total = counts[0]
        by_context = counts[1:]
        first = int(row[at.CONTEXT])
        return by_context[first : first + int(row[at.N_POSSIBLE])] / total

    def _is_led_to(self, row: Array) -> bool:
        return self.problem.has_stages and row[at.LED_FROM] != at.NOT_LED_TO

    def chance_of_context(self, row: Array) -> float:
        """That the last choice leads to the row's context. It is 1 on a first stage."""
        if not self._is_led_to(row):
            return 1.0
        return np.einsum("cp,p", self._transitions(row), self.weight).sum() + _NO_CHANCE

    def _chances_in_pieces(self, row: Array, mode: int) -> Iterator[tuple[Array, Array]]:
        """The chances [option, path] and weights of as many paths at a time as the lanes hold."""
        step = self.problem.step
        layout = step.layout
        lanes = at.scratch_lanes(layout) if self.lanes is None else self.lanes
        n_options = int(row[at.N_POSSIBLE]) * layout.n_arms
        of_contexts = None
        if self._is_led_to(row):
            of_contexts = self._transitions(row).repeat(layout.n_arms, axis=0)
            of_contexts /= self.chance_of_context(row)
        for first in range(0, len(self.weight), at.MAX_LANES):
            size = min(len(self.weight) - first, at.MAX_LANES)
            some = slice(first, first + size)
            if self.lanes is None:
                lanes[layout.parameters : layout.states, :size] = self.values[:, some]
                lanes[layout.states : layout.counts, :size] = self.states[:, some]
            _choose(step.open, lanes, size, row, mode)
            chances = lanes[at.FIRST_CHANCE : at.FIRST_CHANCE + n_options, :size]
            if of_contexts is not None:
                chances = chances * of_contexts[:, some]
            yield chances, self.weight[some]

    def weights_by_choice(self, row: Array) -> Array:
        """[option, path]: each path's weight, shared out as it would choose on `row`."""
        pieces = [chances * weight for chances, weight in self._chances_in_pieces(row, at.CHOOSE)]
        return pieces[0] if len(pieces) == 1 else np.hstack(pieces)

    def chances(self, row: Array, with_time: bool = False) -> Array:
        """The probability of each arm on the coming `row`.

        `with_time` matters to a learner with response times. It gives the joint density of the arm
        and the row's time, or failing that, the chance of choosing the arm by the row's deadline.
        """
        pieces = self._chances_in_pieces(row, at.WEIGH if with_time else at.CHOOSE)
        by_option = np.zeros(int(row[at.N_POSSIBLE]) * self.problem.n_arms)
        for chances, weight in pieces:
            by_option += [weighted_sum(of_option, weight) for of_option in chances]
        if row[at.N_POSSIBLE] == 1:
            return by_option
        return by_option.reshape(-1, self.problem.n_arms).sum(axis=0)

    def predict(self, row: Array) -> Prediction:
        """A choice tells of the path, and so of the means, which then move on by one trial.

        The row must have its context.
        """
        weights = self.weights_by_choice(row)
        chances = weights.sum(axis=1)
        place = int(row[at.CONTEXT])
        if not self.design.has_means(place):
            return Prediction(chances, *np.full((2, len(chances)), np.nan))
        ahead = self.means[place].ahead()
        found = [
            ahead.reward_moments(arm, weights[arm] if chance > _NO_CHANCE else self.weight)
            for arm, chance in enumerate(chances.tolist())
        ]
        return Prediction(chances, *np.array(found).T)

    def parameter_moments(self) -> Array:
        """[(mean, sd), free parameter]. A moment that the prior lacks is NaN."""
        model = self.problem.model
        found = _moments(self.values, self.weight)[:, model.free]
        for index, prior in enumerate(model.free_priors):
            found[prior.shape.finite_moments :, index] = np.nan
        return found

    def state_moments(self, place: int) -> Array:
        """[state, (mean, sd), arm], on the learner's own scale."""
        problem = self.problem
        states = self.states
        if problem.step.layout.n_contexts > 1:
            states = states[problem.step.slots.by_context[:, place].ravel(), : len(self.weight)]
        found = _moments(states, self.weight).reshape(2, -1, problem.n_arms).swapaxes(0, 1)
        for state in range(len(found)):
            found[state, 0] += problem.model.origin_of(state)
        return found

    def earlier_moments(self) -> tuple[float, float]:
        """The mean and sd of how many trials the learner played before this block."""
        if not self.problem.n_earlier:
            return 0.0, 0.0
        return moments(self.earlier[: len(self.weight)].astype(float), self.weight)

    def mean_moments(self, place: int) -> Array:
        """[(mean, sd), arm] of the arms' means."""
        if not self.design.has_means(place):
            return np.full((2, self.problem.n_arms), np.nan)
        arms = range(self.problem.n_arms)
        return np.transpose([self.means[place].moments(arm, self.weight) for arm in arms])

    def best(self, place: int) -> Array:
        """The probability that each arm has the highest mean, among those that were offered."""
        if not self.design.has_means(place):
            return np.full(self.problem.n_arms, np.nan)
        found = np.zeros(self.problem.n_arms)
        arms = self.design.rivals(place)
        found[arms] = self.means[place].best(self.weight, arms)
        return found

    def further_means(self, name: str, place: int) -> OutcomeMeans:
        """Those of one of the further outcomes."""
        statistics = self.problem.statistics
        names = list(self.problem.model.outcomes)
        index = self.problem.model.first_further + names.index(name)
        own = statistics.of_outcome(index, self.statistics)[:, place, :, : len(self.weight)]
        return OutcomeMeans(statistics.outcomes[index], own)

    def transition_moments(self) -> Array:
        """[(mean, sd), context, arm, next context] of each chance; NaN from the last stage."""
        fields = self.problem.statistics.of_transitions(self.statistics)[..., : len(self.weight)]
        total = fields[0]
        with np.errstate(invalid="ignore"):
            chances = fields[1:] / total  # [next context, context, arm, path]
        mean = np.einsum("ncap,p->nca", chances, self.weight)
        within_paths = chances * (1 - chances) / (total + 1)
        between_paths = (chances - mean[..., None]) ** 2
        sd = np.sqrt(np.einsum("ncap,p->nca", within_paths + between_paths, self.weight))
        return np.moveaxis(np.array([mean, sd]), 1, 3)
