"""Seeded demonstrators, and hiding their trials."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from string import ascii_uppercase
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from gridsocl import engine
from gridsocl.data import HIDDEN, MAX_ARMS, MAX_ROWS, Trials, check_arms, label
from gridsocl.errors import InputError
from gridsocl.model import Model

Seed = int | Sequence[int] | np.random.Generator
Selection = int | float | Iterable[int]


@dataclass(frozen=True)
class Simulation:
    """Simulated `trials`, and the truth behind them."""

    trials: Trials
    parameters: dict[str, float]  # named as in `Posterior.summary`
    model: Model
    _means: np.ndarray
    _earlier_play: np.ndarray  # [(choice, reward), each block's rows of earlier play]

    @cached_property
    def means(self) -> xr.DataArray:
        """Each arm's true mean on each trial."""
        return xr.DataArray(self._means, self.trials.coordinates(), ("trial", "arm"))

    @cached_property
    def states(self) -> xr.Dataset:
        """The learner's true states after each trial, over (trial, arm)."""
        problem, names = self.model.problem(self.trials), self.model.rule.graph.states
        values = problem.model.with_constants(
            np.reshape([self.parameters[n] for n in self.model.free], (-1, 1))
        )
        fillings = self._earlier_play[..., None]
        tally = engine.tally_paths(problem.step, problem.rows, values, fillings, np.ones(1))
        found = tally.states[problem.row_of, :, 0].reshape(
            len(self.trials), len(names), problem.n_arms
        )
        fields = {
            n: (("trial", "arm"), found[:, i] + problem.model.origin_of(i))
            for i, n in enumerate(names)
        }
        return xr.Dataset(fields, self.trials.coordinates())

    @property
    def beliefs(self) -> xr.DataArray:
        """The true Q after each trial, over (trial, arm)."""
        return self.states[self.model.rule.belief]


def simulate(
    model: Model,
    trials: int | Trials = 40,
    *,
    arms: int | Iterable[Any] | None = None,
    blocks: int = 1,
    mu: Any = None,
    offered: Any = None,
    forgone: bool = False,
    inputs: Mapping[str, Any] | None = None,
    seed: Seed = 0,
    **parameters: float,
) -> Simulation:
    """Play one learner. Parameters and arm means that are not given come from their priors.

    Parameters
    ----------
    model
        The learner, and how the arms pay.
    trials
        The number in each block; or `Trials` whose design is copied: the arms, blocks, misses,
        offers, watched choices, known payoffs, inputs, and which forgone rewards are shown.
    arms, blocks
        The arms' names or their number, and the number of blocks.
    mu
        A mean for each arm, a mapping from arm, or an array over [block, arm] or [trial, arm].
    offered
        How many arms are on offer, drawn afresh for each trial; or the offers, as in `Trials`.
    forgone
        Whether the other offers' rewards are shown.
    inputs
        As in `Trials`.
    seed
        The same seed gives the same trials.
    **parameters
        True values, and `earlier` for the number of earlier trials in every block.

    Returns
    -------
    Simulation

    Examples
    --------
    >>> gs.simulate(gs.Model.paper(), 20, mu=[-1, 1], alpha=0.3, beta=1).trials
    <Trials: 20 trials, arms A, B; 0 hidden choices, 0 hidden rewards, 0 missed>
    """
    rng = np.random.default_rng(seed)
    design = trials if isinstance(trials, Trials) else _design(model, trials, arms, blocks, mu)
    design = design.with_inputs(model.inputs)
    if offered is not None or forgone or inputs:
        design = _with_task(design, offered, forgone, inputs, rng)
    changed = model.replace(**parameters) if parameters else model
    priors = {name: changed.distributions.get(name, changed.q0) for name in model.distributions}
    truth = {name: float(_draw(prior, rng, 1)[0]) for name, prior in priors.items()}
    if settings := {name: value for name, value in parameters.items() if name not in model.free}:
        model = model.replace(**settings)
    means = _means(model, design, mu, rng)
    free = np.reshape([truth[name] for name in model.free], (-1, 1))
    precisions = _precisions(model, design, rng)
    earlier = _earlier_counts(model, design, 1, rng)
    played = play_arrays(model, design, free, means[None], rng, precisions, earlier)
    if model.earlier:
        truth |= dict(zip(design.earlier_names(), earlier[0].tolist(), strict=True))
    last = {block: trial for trial, block in enumerate(design.block_index.tolist())}
    truth |= {n: float(means[last[b], a]) for n, (b, a) in design.mean_names().items() if b in last}
    return Simulation(_as_trials(design, played)[0], truth, model, means, played.earlier_play[0])


def showing(design: Trials) -> Trials:
    """The design with a forgone reward for every arm that would have one if it were not chosen."""
    if design.forgone is None:
        return design
    is_chosen = design.choice_index[:, None] == np.arange(len(design.arms))
    is_shown = ~np.isnan(design.forgone)
    is_shown |= is_chosen & is_shown.any(axis=1, keepdims=True)
    return design.replace(
        forgone=np.where(is_shown, np.nanmax(design.forgone, initial=-np.inf), np.nan)
    )


class Played(NamedTuple):
    """What some simulated learners did."""

    choice: np.ndarray  # [run, trial], as in `choice_index`
    paid: np.ndarray  # [run, trial, arm]: what each arm would have paid
    earlier_play: np.ndarray  # [run, (choice, reward), each block's rows of it], as in the engine


def play_arrays(
    model: Model,
    design: Trials,
    free: np.ndarray,
    means: np.ndarray,
    rng: np.random.Generator,
    precisions: Any = None,
    earlier: np.ndarray | None = None,
) -> Played:
    """Play learners at `free[parameter, run]`, with arm `means[run, trial, arm]`.

    Unless the rewards' `precisions` are given, a sigma in doubt is like that of the design's own.
    Unless the counts `earlier[run, block]` are, they come from their prior.
    """
    family = model.assumptions.family

    def paid_at(means: np.ndarray, precisions: Any) -> np.ndarray:
        noise = engine.draw_noise(family, means.shape, rng)
        return engine.rewards_from(family, noise, family.in_units(means), precisions)

    if precisions is None and model.assumptions.sigma:
        precisions = engine.draw_precisions(model.problem(design), len(means), rng)
    precisions = np.broadcast_to(1.0 if precisions is None else precisions, means.shape)
    paid = paid_at(means, precisions)
    design = showing(design)  # whose rewards say only what is shown
    blank = {
        "reward": design.reward * 0 + family.offset,
        "forgone": None if design.forgone is None else design.forgone * 0 + family.offset,
    }
    problem = model.problem(design.replace(**blank))
    draws = None
    if model.earlier:
        counts = _earlier_counts(model, design, len(means), rng) if earlier is None else earlier
        by_block = np.ones((len(means), len(design.blocks), 1, len(design.arms)))
        by_block[:, design.block_index, 0] = precisions
        earlier_paid = paid_at(engine.earlier_means(problem, means, rng), by_block)
        draws = engine.EarlierDraws(counts, earlier_paid)
    choices, earlier_play = engine.play_design(problem, free, paid, draws, rng)
    return Played(np.nan_to_num(choices, nan=HIDDEN).astype(np.intp), paid, earlier_play)


def play(
    model: Model, design: Trials, free: np.ndarray, means: np.ndarray, rng: np.random.Generator
) -> list[Trials]:
    """The trials of learners at `free[parameter, run]`, with arm `means[run, trial, arm]`."""
    return _as_trials(design, play_arrays(model, design, free, means, rng))


def _as_trials(design: Trials, played: Played) -> list[Trials]:
    found = []
    shown = showing(design).forgone
    is_paid = design.own | ~np.isnan(design.reward)
    for choice, paid in zip(played.choice, played.paid, strict=True):
        parts = {"reward": np.where(is_paid, paid[np.arange(len(design)), choice], np.nan)}
        if shown is not None:
            is_other = choice[:, None] != np.arange(len(design.arms))
            parts["forgone"] = np.where(is_other & ~np.isnan(shown), paid, np.nan)
        found.append(design.replace(choice_index=choice, **parts))
    return found


def _earlier_counts(
    model: Model, design: Trials, runs: int, rng: np.random.Generator
) -> np.ndarray:
    """[run, block]: draws of how many trials were played before the block."""
    shape = runs, len(design.blocks)
    if model.earlier is None:
        return np.zeros(shape, int)
    return rng.choice(list(model.earlier), shape, p=list(model.earlier.values()))


def _precisions(model: Model, design: Trials, rng: np.random.Generator) -> np.ndarray | None:
    """[trial, arm], from a sigma that is drawn for each arm of each block, if it has a prior."""
    prior = model.assumptions.sigma
    if prior is None:
        return None
    sigmas = prior.value(rng.standard_normal((len(design.blocks), len(design.arms))))
    return (model.assumptions.family.unit / sigmas[design.block_index]) ** 2


def _draw(prior: Any, rng: np.random.Generator, size: int) -> np.ndarray:
    return (
        np.full(size, prior)
        if isinstance(prior, float)
        else prior.for_engine.value(rng.standard_normal(size))
    )  # type: ignore[union-attr]


def _lettered(count: int) -> list[Any]:
    """A, B, C and so on, or numbers if there are too many."""
    return (
        list(ascii_uppercase[:count]) if count <= len(ascii_uppercase) else [*range(1, count + 1)]
    )


def _design(model: Model, trials: int, arms: Any, blocks: int, mu: Any) -> Trials:
    for name, count in (("trials", trials), ("blocks", blocks)):
        if not isinstance(count, int | np.integer):
            raise InputError(f"`{name}` is a whole number, not {count!r}.")
    if trials < 0 or blocks < 1 or trials * blocks > MAX_ROWS:
        raise InputError(f"Simulate 0 to {MAX_ROWS:,} trials, in at least one block.")
    if arms is None:
        arms = mu if mu is not None else model.mean_distributions
        if not isinstance(arms, Mapping):
            arms = 2 if mu is None or np.ndim(mu) == 0 else np.shape(mu)[-1]
    if isinstance(arms, int | np.integer):
        if not 2 <= arms <= MAX_ARMS:
            raise InputError(f"A bandit has 2 to {MAX_ARMS} arms, not {arms:,}.")
        arms = _lettered(int(arms))
    if not isinstance(arms, Iterable):
        raise InputError(f"`arms` is a count or a list of names, not {arms!r}.")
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


def _with_task(
    design: Trials,
    offered: Any,
    forgone: bool,
    inputs: Mapping[str, Any] | None,
    rng: np.random.Generator,
) -> Trials:
    shape, unseen = (len(design), len(design.arms)), [None] * len(design)
    if isinstance(offered, int):
        offered = rng.random(shape).argsort(axis=1) < offered
    given = Trials(unseen, unseen, design.arms, blank="unseen", offered=offered, inputs=inputs)
    design = design.replace(inputs={**design.inputs, **given.inputs})
    if offered is not None:
        design = design.replace(offered=given.offered)
    if forgone:
        on_offer = np.ones(shape, bool) if design.offered is None else design.offered
        design = design.replace(forgone=np.where(on_offer & ~design.missed[:, None], 0.0, np.nan))
    return design


def _means(model: Model, design: Trials, mu: Any, rng: np.random.Generator) -> np.ndarray:
    """[trial, arm]."""
    shape, by_trial = (len(design.blocks), len(design.arms)), (len(design), len(design.arms))
    if mu is None and design.payoffs is not None:
        return model.schedule(design)
    if mu is None:
        bandit = model.bandit(design.arms)
        process = model.assumptions.process
        return process.simulate(bandit, design.block_index, len(design.blocks), rng)
    if isinstance(mu, Mapping):
        mu = [{label(arm): v for arm, v in mu.items()}.get(arm, np.nan) for arm in design.arms]
    means = np.asarray(mu, float)
    if means.shape not in ((), shape, shape[1:], by_trial) or not np.isfinite(means).all():
        raise InputError(f"`mu` needs a finite mean for each of the arms {list(design.arms)}.")
    low, high = model.assumptions.family.mean_bounds()
    if ((means < low) | (means > high)).any():
        raise InputError(f"An arm's mean lies between {low:g} and {high:g}.")
    return (
        means
        if means.shape == by_trial != shape
        else np.broadcast_to(means, shape)[design.block_index]
    )


def censor(
    trials: Trials,
    *,
    choices: Selection = 0,
    rewards: Selection = 0,
    both: Selection = 0,
    seed: Seed = 0,
) -> Trials:
    """A copy with some of the learner's choices, some rewards, or both, hidden.

    Parameters
    ----------
    trials
        What to hide from.
    choices, rewards, both
        A list of trial numbers, a count, or a fraction as a float. Counts and fractions pick at
        random among the trials that are still fully seen.
    seed
        For those picks.

    Returns
    -------
    Trials

    Examples
    --------
    >>> gs.censor(gs.Trials("ABB", [0, 1, 1]), choices=[2]).choice
    ['A', None, 'B']
    """
    rng = np.random.default_rng(seed)
    choice, reward = trials.choice_index.copy(), trials.reward.copy()
    requests = [(choices, True, False), (rewards, False, True), (both, True, True)]
    for wanted, hides_choice, hides_reward in sorted(requests, key=lambda r: np.isscalar(r[0])):
        if isinstance(wanted, Iterable):
            numbers = list(wanted)
            if absent := set(numbers) - set(trials.number.tolist()):
                raise InputError(f"There is no trial {min(absent)} to hide.")
            rows = np.flatnonzero(np.isin(trials.number, numbers) & trials.own)
        else:
            seen = np.flatnonzero((choice != HIDDEN) & ~np.isnan(reward) & trials.own)
            count = round(wanted * trials.own.sum()) if isinstance(wanted, float) else wanted
            if not 0 <= count <= len(seen):
                raise InputError(f"Cannot hide {count} trials: {len(seen)} are fully seen.")
            rows = rng.choice(seen, count, replace=False)
        if hides_choice:
            choice[rows] = HIDDEN
        if hides_reward:
            reward[rows] = np.nan
    return hidden_as(trials, choice == HIDDEN, np.isnan(reward))


def hidden_as(trials: Trials, choices: np.ndarray, rewards: np.ndarray) -> Trials:
    """A copy with the marked choices and rewards hidden."""
    parts = {"choice_index": np.where(choices, HIDDEN, trials.choice_index)}
    if trials.forgone is not None:
        # Which arms have a forgone reward would give the choice away.
        on_offer = np.ones(trials.forgone.shape, bool) if trials.offered is None else trials.offered
        is_pair = on_offer & (on_offer.sum(axis=1, keepdims=True) == 2)
        other = np.where(is_pair, np.fmax.reduce(trials.forgone, axis=1, keepdims=True), np.nan)
        parts["forgone"] = np.where(
            (choices & (trials.choice_index != HIDDEN))[:, None], other, trials.forgone
        )
    return trials.replace(reward=np.where(rewards, np.nan, trials.reward), **parts)
