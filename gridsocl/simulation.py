"""Seeded demonstrators, and hiding their trials."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from gridsocl.engine.draws import by_draw
from gridsocl.engine.payoffs import TwoValued
from gridsocl.engine.play import play
from gridsocl.errors import InputError
from gridsocl.model import Model
from gridsocl.trials import HIDDEN, MAX_ROWS, Trials, check_arms, label

Seed = int | Sequence[int] | np.random.Generator
Selection = int | float | Iterable[int]


@dataclass(frozen=True)
class Simulation:
    trials: Trials
    parameters: dict[str, float]  # the true values, named as in `Posterior.summary`
    beliefs: xr.DataArray  # the true Q after each trial, over (trial, arm)


def simulate(
    model: Model,
    trials: int | Trials = 40,
    *,
    arms: Iterable[Any] | None = None,
    blocks: int = 1,
    mu: Any = None,
    seed: Seed = 0,
    **parameters: float,
) -> Simulation:
    """Play one learner. Parameters and arm means that are not given come from their priors.

    `trials` is the number in each block, or real `Trials` whose arms, blocks and missed trials
    are copied. `mu` is a value for each arm, a mapping from arm, or an array of [block, arm].
    """
    rng = np.random.default_rng(seed)
    design = trials if isinstance(trials, Trials) else _design(model, trials, arms, blocks, mu)
    fixed = model.replace(**parameters) if parameters else model
    values = {name: _draw(prior.source, rng, 1) for name, prior in fixed.engine_priors.items()}
    means = _means(model, design, mu, rng)
    played, beliefs = play_design(model, design, values, means, rng)
    truth = {name: float(values[name][0]) for name in model.priors}
    truth |= {name: float(means[at]) for name, at in design.mean_names().items()}
    coords = {"trial": design.number, "arm": list(design.arms)}
    return Simulation(played, truth, xr.DataArray(beliefs, coords, ("trial", "arm")))


def play_design(
    model: Model,
    design: Trials,
    values: dict[str, Any],
    means: np.ndarray,
    rng: np.random.Generator,
) -> tuple[Trials, np.ndarray]:
    """The trials of a learner with these `values` and `means[block, arm]`, and its beliefs."""
    ((learning,), (policy,)), payoff = by_draw(values, 1), model.payoff
    if isinstance(payoff, TwoValued):
        chances = payoff.chance(means)[design.block_index]
        payouts = np.where(rng.random(chances.shape) < chances, payoff.high, payoff.low)
    else:
        payouts = rng.normal(means[design.block_index], payoff.sigma)
    block, missed, uniforms = (
        design.block_index.copy(),
        design.missed.copy(),
        rng.random(len(design)),
    )
    choice, beliefs = play(payouts, block, missed, len(means), model.q0, learning, policy, uniforms)
    reward = np.where(missed, np.nan, payouts[np.arange(len(design)), choice])
    return design.replace(choice_index=choice, reward=reward), beliefs


def _draw(prior: Any, rng: np.random.Generator, size: int) -> np.ndarray:
    return np.full(size, prior) if isinstance(prior, float) else prior.rvs(size, random_state=rng)


def _design(model: Model, trials: int, arms: Iterable[Any] | None, blocks: int, mu: Any) -> Trials:
    if trials < 0 or blocks < 1 or trials * blocks > MAX_ROWS:
        raise InputError(f"Simulate 0 to {MAX_ROWS:,} trials, in at least one block.")
    if arms is None:
        named = mu if mu is not None else model.mu
        count = 2 if mu is None or np.ndim(mu) == 0 else np.shape(mu)[-1]
        letters = [chr(65 + i) if count <= 26 else i + 1 for i in range(count)]
        arms = named if isinstance(named, Mapping) else letters
    size = trials * blocks
    return Trials.from_arrays(
        arms=check_arms(arms),
        blocks=tuple(str(block + 1) for block in range(blocks)),
        choice_index=np.full(size, HIDDEN),
        reward=np.full(size, np.nan),
        block_index=np.repeat(np.arange(blocks), trials),
        missed=np.zeros(size, bool),
        number=np.arange(1, size + 1),
    )


def _means(model: Model, design: Trials, mu: Any, rng: np.random.Generator) -> np.ndarray:
    shape = len(design.blocks), len(design.arms)
    if mu is None:
        return np.column_stack([_draw(model.mean_prior(arm), rng, shape[0]) for arm in design.arms])
    if isinstance(mu, Mapping):
        mu = [{label(arm): v for arm, v in mu.items()}.get(arm, np.nan) for arm in design.arms]
    means = np.asarray(mu, float)
    if means.shape not in ((), shape, shape[1:]) or not np.isfinite(means).all():
        raise InputError(f"`mu` needs a finite mean for each of the arms {list(design.arms)}.")
    low, high = model.reward_values or (-np.inf, np.inf)
    if ((means < low) | (means > high)).any():
        raise InputError(f"An arm's mean lies between the two rewards, {low:g} and {high:g}.")
    return np.broadcast_to(means, shape)


def censor(
    trials: Trials,
    *,
    choices: Selection = 0,
    rewards: Selection = 0,
    both: Selection = 0,
    seed: Seed = 0,
) -> Trials:
    """A copy with some choices, some rewards, or both, hidden.

    Each argument is a list of trial numbers, a count, or a fraction as a float. Counts and
    fractions pick at random among the trials that are still fully seen.
    """
    rng = np.random.default_rng(seed)
    choice, reward = trials.choice_index.copy(), trials.reward.copy()
    requests = [(choices, True, False), (rewards, False, True), (both, True, True)]
    for wanted, hides_choice, hides_reward in sorted(requests, key=lambda r: np.isscalar(r[0])):
        if isinstance(wanted, Iterable):
            numbers = list(wanted)
            if absent := set(numbers) - set(trials.number.tolist()):
                raise InputError(f"There is no trial {min(absent)} to hide.")
            rows = np.flatnonzero(np.isin(trials.number, numbers))
        else:
            seen = np.flatnonzero((choice != HIDDEN) & ~np.isnan(reward))
            count = round(wanted * (~trials.missed).sum()) if isinstance(wanted, float) else wanted
            if not 0 <= count <= len(seen):
                raise InputError(f"Cannot hide {count} trials: {len(seen)} are fully seen.")
            rows = rng.choice(seen, count, replace=False)
        if hides_choice:
            choice[rows] = HIDDEN
        if hides_reward:
            reward[rows] = np.nan
    return trials.replace(choice_index=choice, reward=reward)
