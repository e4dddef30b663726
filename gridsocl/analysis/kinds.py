"""The few kinds of situation that a task repeats, found from everyone's outcomes.

A fit gives each arm of each situation its own prior. That does no harm to the learner's parameters,
but a replay also needs the arms that a person hardly tried. Under their prior those pay better than
most designs let them, so true learners would seem to outdo their replays. Designs repeat: everyone
has the same four cues, or one key of three pays for every stimulus.

So situations are taken for a mixture. Those of one *kind* share all their arms' payoffs, and a
situation may also be of none. With statistics s for the situation i, and shares r of the others,

    r[i, k] ∝ (Σ_j r[j, k] over its context's others + 1 / kinds) × p(s[i] | Σ_j≠i r[j, k] s[j])

which is iterated. This is collapsed variational Bayes of order zero (Asuncion et al. 2009).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from gridsocl import engine
from gridsocl.data import HIDDEN, Trials
from gridsocl.model import Distribution, Model
from gridsocl.posterior import World

_KINDS = 12  # more than a design has; the spare ones come to nothing, or repeat another
_ROUNDS = 30  # after which the shares hardly move
_MOST_NUMBERS = 1 << 18  # in a round: kinds are learned from no more situations than fill this
_FEWEST_SITUATIONS = 200  # or than this, whichever is more
_MEAN_SD = 1.5  # of the prior on a Gaussian reward's mean, in the rewards' scale
# Choices tell of hidden outcomes, and the kinds ignore that. So beyond this share of hidden trials,
# a situation is of none.
_MOST_HIDDEN = 0.5


class Kinds(NamedTuple):
    """One person's situations among the kinds. Statistics are as in `engine.Outcome`."""

    outcomes: dict[str, engine.Outcome]
    own: dict[str, np.ndarray]  # by outcome: [field, situation, arm], of the seen values alone
    pooled: dict[str, np.ndarray]  # [field, kind, arm]
    counted: np.ndarray  # [situation, kind]: how much of it is in `pooled`
    shares: np.ndarray  # [situation, kind]; what is left is the chance that it is of none

    def draw(self, size: int, rng: np.random.Generator) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Whether each [run, situation] has a kind; and truths as [part, run, situation, arm]."""
        levels = rng.random((size, len(self.shares), 1))
        kind = (self.shares.cumsum(axis=1) < levels).sum(axis=2)
        has_kind = kind < _KINDS
        kind[~has_kind] = 0
        uncounted = 1 - self.counted[np.arange(len(self.shares)), kind]
        truths = {}
        for name, outcome in self.outcomes.items():
            seen = self.pooled[name][:, kind] + uncounted[..., None] * self.own[name][:, None]
            truths[name] = outcome.draw_truths(seen + outcome.prior[:, None, None, None], rng)
        return has_kind, truths


def _steady_outcomes(model: Model, everyone: Sequence[Trials]) -> dict[str, engine.Outcome]:
    """Those that depend on the choice, and whose payoffs are neither known nor changing."""
    found = dict(model.assumptions.outcomes)
    is_known = any(trials.payoffs is not None for trials in everyone)
    is_open = model.rewards.outcome or isinstance(model.mean_distributions, Distribution)
    if is_open and model.payoffs == "steady" and not is_known:
        if model.reward_values:
            found["reward"] = engine.Listed(model.reward_values)
        elif model.sigma:
            mean_sd = _MEAN_SD * model.assumptions.reward_scale
            centre = np.concatenate([trials.reward for trials in everyone])
            centre = centre[~np.isnan(centre)]
            if len(centre):
                found["reward"] = engine.Continuous(centre.mean(), mean_sd, model.sigma)
    return {name: each for name, each in found.items() if name not in model.common_outcomes}


def _situation_of(trials: Trials) -> np.ndarray:
    """By trial, with HIDDEN where its context is."""
    trial, situation = trials.turns()
    if trials.context_index is None:
        return situation
    is_reached = trials.situations()[situation, 1] == trials.context_index[trial]
    found = np.full(len(trials), HIDDEN)
    found[trial[is_reached]] = situation[is_reached]
    return found


def _statistics(trials: Trials, name: str, outcome: engine.Outcome) -> np.ndarray:
    """[field, situation, arm], of the values whose arms and contexts were seen."""
    is_chosen = trials.choice_index[:, None] == np.arange(len(trials.arms))
    got = trials.reward if name == "reward" else trials.outcomes[name]
    has_forgone = name == "reward" and trials.forgone is not None
    values = np.where(is_chosen, got[:, None], trials.forgone if has_forgone else np.nan)  # type: ignore[arg-type]
    situation = _situation_of(trials)
    trial, arm = np.nonzero(~np.isnan(values) & (situation != HIDDEN)[:, None])
    nothing = np.zeros((len(outcome.prior), len(trials.situations()), len(trials.arms)))
    return outcome.with_values(nothing, situation[trial], arm, values[trial, arm])


def _is_mostly_seen(trials: Trials, names: Sequence[str]) -> np.ndarray:
    """[situation]."""
    trial, situation = trials.turns()
    is_hidden = np.any([trials.choice_hidden, *map(trials.outcome_hidden, names)], axis=0)
    is_hidden |= trials.context_hidden
    size = len(trials.situations())
    hidden = np.bincount(situation, is_hidden[trial], size)
    return hidden <= _MOST_HIDDEN * np.bincount(situation, trials.own[trial], size)


class _Mixture:
    """Of some situations, with `own[name][field, situation, arm]` and a label for each context."""

    def __init__(
        self, outcomes: dict[str, engine.Outcome], own: dict[str, np.ndarray], labels: np.ndarray
    ) -> None:
        self.outcomes = outcomes
        self.own = own
        self.labels = labels

    def pooled(self, shares: np.ndarray) -> dict[str, np.ndarray]:
        return {name: np.einsum("fsa,sk->fka", own, shares) for name, own in self.own.items()}

    def log_predictive(self, pooled: dict[str, np.ndarray], counted: np.ndarray) -> np.ndarray:
        """[situation, kind]: of its values given the kind's others, against being of no kind."""
        found = np.zeros(counted.shape)
        for name, outcome in self.outcomes.items():
            prior = outcome.prior[:, None, None, None]
            own = self.own[name][:, :, None]
            others = prior + pooled[name][:, None] - counted[..., None] * own
            together = outcome.log_normaliser(others + own) - outcome.log_normaliser(others)
            alone = outcome.log_normaliser(prior + own) - outcome.log_normaliser(prior)
            found += (together - alone).sum(axis=2)
        return found

    def shares(self, log_predictive: np.ndarray, members: np.ndarray) -> np.ndarray:
        """`members[situation]` counts its context's others in each kind, and then in none."""
        logs = np.pad(log_predictive, [(0, 0), (0, 1)]) + np.log(members + 1 / _KINDS)
        return special.softmax(logs, axis=1)

    def members(self, shares: np.ndarray, n_labels: int) -> np.ndarray:
        """[label, kind and then none]."""
        found = np.zeros((n_labels, _KINDS + 1))
        np.add.at(found, self.labels, shares)
        return found

    def fit(self, n_labels: int) -> np.ndarray:
        """[situation, kind and then none]. Each kind starts from the worst explained so far."""
        size = len(self.labels)
        seeds = np.zeros((size, _KINDS))
        logs = np.full((size, _KINDS), -np.inf)
        counts = sum(own[0].sum(axis=1) for own in self.own.values())
        is_spare = counts > 0
        for kind in range(min(_KINDS, int(np.sum(is_spare)))):
            seed = np.where(is_spare, logs.max(axis=1), np.inf).argmin()
            is_spare[seed] = False  # type: ignore[index]
            seeds[seed, kind] = 1
            one = seeds[:, [kind]]
            logs[:, kind] = self.log_predictive(self.pooled(one), np.zeros_like(one))[:, 0]
        shares = self.shares(logs, np.zeros(_KINDS + 1))
        for _ in range(_ROUNDS):
            counted = shares[:, :_KINDS]
            others = np.maximum(self.members(shares, n_labels)[self.labels] - shares, 0)
            updated = self.shares(self.log_predictive(self.pooled(counted), counted), others)
            shares = (shares + updated) / 2  # Whole steps could swap two kinds for ever.
        return shares


def kinds_of(model: Model, everyone: Sequence[Trials]) -> list[Kinds | None]:
    """For each person. A plain Gaussian bandit has none, and nor have people whose arms differ."""
    outcomes = _steady_outcomes(model, everyone)
    # A reward or two pin a Gaussian mean, and means that are merely close would be pooled as one.
    has_structure = model.outcomes or any(trials.contexts for trials in everyone)
    is_plain_gaussian = not (model.reward_values or has_structure)
    if is_plain_gaussian or not outcomes or len({trials.arms for trials in everyone}) > 1:
        return [None] * len(everyone)
    own = [{n: _statistics(trials, n, o) for n, o in outcomes.items()} for trials in everyone]
    names = [
        [
            trials.contexts[c] if trials.contexts else trials.blocks[b]
            for b, c in trials.situations()
        ]
        for trials in everyone
    ]
    distinct, labels = np.unique(np.concatenate(names), return_inverse=True)
    joined = {name: np.hstack([each[name] for each in own]) for name in outcomes}
    each_costs = _KINDS * sum(values[:, 0].size for values in joined.values())
    most = max(_MOST_NUMBERS // each_costs, _FEWEST_SITUATIONS)
    some = np.random.default_rng(0).permutation(len(labels))[:most]
    sample = _Mixture(outcomes, {name: v[:, some] for name, v in joined.items()}, labels[some])
    counted = np.zeros((len(labels), _KINDS + 1))
    counted[some] = sample.fit(len(distinct))
    pooled = sample.pooled(counted[some, :_KINDS])
    members = sample.members(counted[some], len(distinct))

    found: list[Kinds | None] = []
    rows = np.split(np.arange(len(labels)), np.cumsum([len(each) for each in names])[:-1])
    for trials, statistics, at in zip(everyone, own, rows, strict=True):
        person = _Mixture(outcomes, statistics, labels[at])
        in_pool = counted[at, :_KINDS]
        others = np.maximum(members[labels[at]] - counted[at], 0)
        shares = person.shares(person.log_predictive(pooled, in_pool), others)[:, :_KINDS]
        shares[~_is_mostly_seen(trials, list(outcomes))] = 0
        found.append(Kinds(outcomes, statistics, pooled, in_pool, shares))
    return found


def world_like(
    problem: engine.Problem, means: np.ndarray, kinds: Kinds | None, rng: np.random.Generator
) -> World:
    """Payoffs like those that a problem's trials showed, given a fit's `means[run, turn, arm]`.

    A situation that is drawn to have a kind takes that kind's.
    """
    size = len(means)
    priors = problem.model.own_priors
    names = ["reward"] * (len(priors) - len(problem.model.outcomes)) + list(problem.model.outcomes)
    truths = {
        name: engine.draw_truths(problem, index, size, rng, is_informed=True)
        for index, name in enumerate(names)
    }
    if "reward" in truths:
        means = priors[0].mean_of(truths["reward"])
    if kinds is not None:
        has_kind, of_kinds = kinds.draw(size, rng)
        situation = problem.situations.turn_situation
        is_taken = has_kind[:, situation, None]
        for name, drawn in of_kinds.items():
            by_turn = drawn[:, :, situation]
            if name == "reward":
                means = np.where(is_taken, kinds.outcomes[name].mean_of(by_turn), means)
            if name in truths:
                truths[name] = np.where(is_taken, by_turn, truths[name])
    return World(means, truths=truths)
