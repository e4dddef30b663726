"""Scores for what a fit fills in, by proper scoring rules (Gneiting and Raftery 2007).

With chances p of the outcomes, of which y happened; or a distribution of X for a number y:

    log score = log p[y]
    Brier     = Σ (p[k] - [k = y])² / 2, which for two outcomes is the usual (p - y)²
    CRPS      = E|X - y| - E|X - X'| / 2

Each is also found for a base rate, which knows the person's other values and no learning rule.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gridsocl.data import HIDDEN, Trials
from gridsocl.posterior import AveragedPosterior, hidden_rewards_of

_LEAST_CHANCE = 1e-4  # a sampled fit cannot tell a smaller one from 0, whose log score is -inf
COVERAGE = "94% coverage"
_USUAL_MASS = 0.94
_MASSES = np.linspace(0.05, 0.95, 10)  # of the intervals whose coverage is plotted


class Forecast(NamedTuple):
    """One hidden value, filled in."""

    trial: int  # its position
    part: str  # "choice", "context", "reward" or a further outcome
    scores: dict[str, tuple[float, float]]  # by name: the fit's, and the base rate's
    events: list[tuple[str, float, bool]]  # what might happen, its chance, and whether it did


def _scores_of_chances(chances: np.ndarray, outcome: int) -> dict[str, float]:
    misses = chances - (np.arange(len(chances)) == outcome)
    return {
        "log score": math.log(max(chances[outcome], _LEAST_CHANCE)),
        "Brier": float(misses @ misses) / 2,
    }


def _scores_of_sample(values: np.ndarray, weight: np.ndarray, true: float) -> dict[str, float]:
    order = np.argsort(values)
    gaps = values[order] - true
    mass = weight[order] / weight.sum()
    level = np.cumsum(mass) - mass / 2
    half_spread = np.sum(mass * gaps * (2 * level - 1))  # E|X - X'| / 2
    return {
        "CRPS": float(np.sum(mass * np.abs(gaps)) - half_spread),
        COVERAGE: float(_mass_to_cover(values, weight, true) <= _USUAL_MASS),
    }


def _mass_to_cover(values: np.ndarray, weight: np.ndarray, true: float) -> float:
    """What the smallest central interval that reaches the truth holds."""
    below = (weight[values < true].sum() + weight[values == true].sum() / 2) / weight.sum()
    return float(abs(2 * below - 1))


def _beside(of_fit: dict[str, float], of_base: dict[str, float]) -> dict[str, tuple[float, float]]:
    return {name: (score, of_base[name]) for name, score in of_fit.items()}


def _shares_of_others(counts: np.ndarray, outcome: int) -> np.ndarray:
    """Laplace's rule of succession, from `counts` less the outcome that is being forecast."""
    smoothed = counts + 1.0
    smoothed[outcome] -= 1
    return smoothed / smoothed.sum()


def _counts_by(group: np.ndarray, values: np.ndarray, is_seen: np.ndarray, size: int) -> np.ndarray:
    """[trial, value]: how often each was seen among the trials with the same row of `group`."""
    _, which = np.unique(group, axis=0, return_inverse=True)
    counts = np.zeros((which.max() + 1, size))
    np.add.at(counts, (which[is_seen], values[is_seen]), 1)
    return counts[which]


def _among(
    trial: int, part: str, names: list[str], true: int, chances: np.ndarray, counts: np.ndarray
) -> Forecast:
    """Of one of some named values, from the fit's chances of them and the counts of those seen."""
    base = _shares_of_others(counts, true)
    scores = _beside(_scores_of_chances(chances, true), _scores_of_chances(base, true))
    return Forecast(trial, part, scores, [(n, chances[k], k == true) for k, n in enumerate(names)])


def of_choices(fit: AveragedPosterior, truth: Trials) -> Iterator[Forecast]:
    """The base rate is each offer's share of the other choices in that block and context."""
    is_seen = truth.own & (truth.choice_index != HIDDEN)
    hidden = np.flatnonzero(fit.trials.choice_hidden & is_seen).tolist()
    if not hidden:
        return
    chances = fit.choices().to_numpy()
    places = truth.block_index, truth.stage_index, truth.context_index
    group = np.column_stack([each for each in places if each is not None])
    counts = _counts_by(group, truth.choice_index, is_seen, len(truth.arms))
    for trial in hidden:
        offers = np.arange(len(truth.arms))
        if truth.offered is not None:
            offers = offers[truth.offered[trial]]
        if len(offers) > 1:  # or else nothing was in doubt
            names = [truth.arms[arm] for arm in offers]
            true = offers.tolist().index(truth.choice_index[trial])
            own = chances[trial, offers]
            yield _among(trial, "choice", names, true, own, counts[trial, offers])


def of_contexts(fit: AveragedPosterior, truth: Trials) -> Iterator[Forecast]:
    """The base rate is how often the block's other trials reached each of that stage's."""
    is_seen = truth.own & ~truth.context_hidden
    hidden = np.flatnonzero(fit.trials.context_hidden & is_seen).tolist()
    if not hidden or truth.stage_index is None or truth.context_index is None:
        return
    chances = fit.contexts().to_numpy()
    counts = _counts_by(truth.block_index, truth.context_index, is_seen, len(truth.contexts))
    for trial in hidden:
        possible = np.flatnonzero(truth.context_stages == truth.stage_index[trial])
        if len(possible) > 1:
            names = [truth.contexts[context] for context in possible]
            true = truth.context_index[trial] - possible[0]
            own = chances[trial, possible]
            yield _among(trial, "context", names, true, own, counts[trial, possible])


def of_outcome(fit: AveragedPosterior, truth: Trials, name: str) -> Iterator[Forecast]:
    """Of the "reward" or a further outcome. The base rate is the person's other values of it."""
    model = next(iter(fit.models.values()))
    further = None if name == "reward" else name
    listed = np.array((model.outcomes[name].values if further else model.reward_values) or ())
    real = truth.outcomes[name] if further else truth.reward
    is_seen = truth.own & ~np.isnan(real)
    if len(listed) == 1 or not (fit.trials.outcome_hidden(name) & is_seen).any():
        return
    middles = (listed[1:] + listed[:-1]) / 2
    ranks = np.searchsorted(middles, real)
    counts = np.bincount(ranks[is_seen], minlength=len(listed))
    for trial, values, weight, _ in hidden_rewards_of(fit, further):
        if not is_seen[trial]:
            continue
        if len(listed):
            own = np.bincount(np.searchsorted(middles, values), weight, len(listed)) / weight.sum()
            names = [f"{value:g}" for value in listed]
            found = _among(trial, name, names, int(ranks[trial]), own, counts)
            if len(listed) == 2:  # One event then says all.
                found = found._replace(events=[(f"the higher {name}", *found.events[1][1:])])
            yield found
        else:
            true = float(real[trial])
            others = real[is_seen & (np.arange(len(truth)) != trial)]
            of_base = _scores_of_sample(others, np.ones(len(others)), true)
            scores = _beside(_scores_of_sample(values, weight, true), of_base)
            needed = _mass_to_cover(values, weight, true)
            events = [("inside the interval", mass, needed <= mass) for mass in _MASSES.tolist()]
            yield Forecast(trial, name, scores, events)
