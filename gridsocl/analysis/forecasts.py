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
    part: str  # "choice" or "reward"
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


def of_choices(fit: AveragedPosterior, truth: Trials) -> Iterator[Forecast]:
    """The base rate is how often each offer was chosen on the block's other trials."""
    is_seen = truth.own & (truth.choice_index != HIDDEN)
    hidden = np.flatnonzero(fit.trials.choice_hidden & is_seen).tolist()
    if not hidden:
        return
    chances = fit.choices().to_numpy()
    counts = np.zeros((len(truth.blocks), len(truth.arms)))
    np.add.at(counts, (truth.block_index[is_seen], truth.choice_index[is_seen]), 1)
    for trial in hidden:
        offers = np.arange(len(truth.arms))
        if truth.offered is not None:
            offers = offers[truth.offered[trial]]
        if len(offers) == 1:  # nothing was in doubt
            continue
        outcome = offers.tolist().index(truth.choice_index[trial])
        own = chances[trial, offers]
        base = _shares_of_others(counts[truth.block_index[trial], offers], outcome)
        scores = _beside(_scores_of_chances(own, outcome), _scores_of_chances(base, outcome))
        events = [(truth.arms[arm], own[k], k == outcome) for k, arm in enumerate(offers)]
        yield Forecast(trial, "choice", scores, events)


def of_rewards(fit: AveragedPosterior, truth: Trials) -> Iterator[Forecast]:
    """The base rate is the distribution of the person's other rewards."""
    two_values = next(iter(fit.models.values())).reward_values
    is_seen = truth.own & ~truth.reward_hidden
    if not (fit.trials.reward_hidden & is_seen).any():
        return
    for trial, values, weight, _ in hidden_rewards_of(fit):
        if not is_seen[trial]:
            continue
        true = float(truth.reward[trial])
        if two_values:
            middle = sum(two_values) / 2
            outcome = int(true > middle)
            own = np.bincount(values > middle, weight, 2) / weight.sum()
            counts = np.bincount(truth.reward[is_seen] > middle, minlength=2)
            base = _shares_of_others(counts, outcome)
            scores = _beside(_scores_of_chances(own, outcome), _scores_of_chances(base, outcome))
            events = [("the higher reward", own[1], bool(outcome))]
        else:
            others = truth.reward[is_seen & (np.arange(len(truth)) != trial)]
            of_base = _scores_of_sample(others, np.ones(len(others)), true)
            scores = _beside(_scores_of_sample(values, weight, true), of_base)
            needed = _mass_to_cover(values, weight, true)
            events = [("inside the interval", mass, needed <= mass) for mass in _MASSES.tolist()]
        yield Forecast(trial, "reward", scores, events)
