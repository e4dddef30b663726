"""Simulation: the learner plays a problem's design, once for each of many simulated *runs*.

All that is random is drawn beforehand: what every arm would pay on every trial, and a uniform level
u for each choice. The choice is then the arm at which the cumulative probability passes u.
"""

from typing import Any, Final, NamedTuple

import numpy as np

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import vecmath
from gridsocl.engine.base.jit import Array, call_step, helper, inline, kernel
from gridsocl.engine.base.tuning import LANES_IN_CACHE
from gridsocl.engine.learner import Step, explain, whole_vectors
from gridsocl.engine.payoffs.followed import ChangingProcess
from gridsocl.engine.problem import Problem
from gridsocl.errors import InputError

_ONE_ROW: Final = 1  # for the seen step, which can take many
_MOST_LATENT = 8.0  # a given mean on its prior's bound has no finite latent value


class _Runs(NamedTuple):
    values: Array  # [parameter slot, run]
    payouts: Array  # [run, row, arm]: what each arm would pay
    levels: Array  # [run, row]: uniform numbers, which decide the choices; NaN before it starts


class EarlierDraws(NamedTuple):
    """All that is random in the runs' earlier play, but for their choices."""

    counts: Array  # [run, block]
    paid: Array  # [run, block, earlier row, arm]: what each arm would pay


class Played(NamedTuple):
    """What the runs chose."""

    choices: Array  # [run, trial]
    earlier_play: Array  # [run, (choice, reward), row of earlier play], as `Paths.fillings` has it


@helper
def _fill_row(design: Array, payouts: Array, first_forgone: int, out: Array) -> None:
    """Write to `out` a row of the design, with one run's payouts for the rewards that it shows."""
    vecmath.copy(design, out)
    if first_forgone:
        for arm in range(len(payouts)):
            if not np.isnan(design[first_forgone + arm]):
                out[first_forgone + arm] = payouts[arm]
    if design[at.KIND] == at.WATCHED and not np.isnan(design[at.REWARD]):
        out[at.REWARD] = payouts[int(design[at.CHOICE])]


@inline
def _arm_at(level: float, lanes: Array, lane: int, n_arms: int) -> int:
    """The last possible arm whose stretch of probability starts by `level`, or else -1."""
    chosen = -1
    left = level
    for arm in range(n_arms):
        chance = lanes[at.FIRST_CHANCE + arm, lane]
        if left >= 0 and chance > 0:
            chosen = arm
        left -= chance
    return chosen


@kernel
def _play_batches(
    seen: int, open_step: int, layout: at.Layout, lanes: Array, rows: Array, runs: _Runs, batch: int
) -> Array:
    """`seen` and `open_step` are the addresses of the learner's compiled steps."""
    choices = np.empty(runs.levels.shape)
    row = np.empty(rows.shape[1])
    for first in range(0, len(choices), batch):
        count = min(batch, len(choices) - first)
        size = whole_vectors(count)
        for slot in range(len(runs.values)):
            vecmath.copy(runs.values[slot, first : first + count], lanes[layout.parameters + slot])
        for t in range(len(rows)):
            _fill_row(rows[t], runs.payouts[first, t], layout.forgone, row)
            if row[at.KIND] != at.SEEN and row[at.KIND] != at.HIDDEN:
                vecmath.fill(choices[first : first + count, t], row[at.CHOICE])
                call_step(seen, lanes, size, row, _ONE_ROW)
                continue
            call_step(open_step, lanes, size, row, at.CHOOSE)
            for lane in range(count):
                run = first + lane
                chosen = _arm_at(runs.levels[run, t], lanes, lane, layout.n_arms)
                choices[run, t] = chosen if chosen >= 0 else np.nan
                if np.isnan(runs.levels[run, t]):
                    choices[run, t] = at.NOT_STARTED
                lanes[at.CHOSEN, lane] = choices[run, t]
                lanes[at.PAID, lane] = runs.payouts[run, t, chosen]
            call_step(open_step, lanes, size, row, at.LEARN)
    return choices


def _play(step: Step, rows: Array, runs: _Runs) -> Array:
    """The choices as [run, row]. A choice is NaN where the learner's probabilities are."""
    # Forgone and watched rewards reach the learner through the row, which a batch would share.
    rows_differ = step.layout.forgone or (rows[:, at.KIND] == at.WATCHED).any()
    batch = 1 if rows_differ else LANES_IN_CACHE
    lanes = at.scratch_lanes(step.layout)
    return _play_batches(step.seen, step.open, step.layout, lanes, rows, runs, batch)


def play_design(
    problem: Problem,
    free: Array,
    paid: Array,
    earlier: EarlierDraws | None,
    rng: np.random.Generator,
) -> Played:
    """The choices of learners at `free[:, run]`, whose `earlier` play is None if there is none.

    `paid[run, trial, arm]` is what each arm would pay. Others' trials and misses stay as they are.
    """
    n_runs, n_trials, n_arms = paid.shape
    payouts = np.zeros((n_runs, len(problem.rows), n_arms))
    payouts[:, problem.row_of] = paid - problem.model.origin
    levels = np.zeros((n_runs, len(problem.rows)))
    levels[:, problem.row_of] = rng.random((n_runs, n_trials))
    rows = problem.earlier_rows
    if earlier:
        payouts[:, rows] = earlier.paid - problem.model.origin
        has_started = earlier.counts[..., None] >= problem.rows[rows, at.COUNTDOWN]
        levels[:, rows] = np.where(has_started, rng.random(has_started.shape), np.nan)
    values = problem.model.with_constants(free)
    choices = _play(problem.step, problem.rows, _Runs(values, payouts, levels))
    has_failed = np.isnan(choices[:, problem.rows[:, at.KIND] != at.MISSED]).any(axis=1)
    if has_failed.any():
        raise InputError(explain(problem.step, problem.rows, values[:, has_failed.argmax()]))
    earlier_choices = choices[:, rows.ravel()]
    arms = earlier_choices[..., None].astype(np.intp)
    earlier_rewards = np.take_along_axis(payouts[:, rows.ravel()], arms, axis=2)[..., 0]
    return Played(choices[:, problem.row_of], np.stack([earlier_choices, earlier_rewards], axis=1))


def earlier_means(problem: Problem, means: Array, rng: np.random.Generator) -> Array:
    """The means in earlier play, as [run, block, earlier row, arm], given `means[run, trial, arm]`.

    Means that change are stepped back from the block's first trial, as their process is reversible.
    """
    assert problem.openings
    found = np.zeros((len(means), problem.n_blocks, problem.n_earlier, problem.n_arms))
    if problem.openings.schedule is not None:
        return found + problem.openings.schedule[:, None]
    blocks, first_trials = np.unique(problem.trials.block, return_index=True)
    found[:, blocks] = means[:, first_trials, None]
    if isinstance(problem.process, ChangingProcess):
        priors: Any = problem.bandit.priors
        by_arm = means[:, first_trials].reshape(-1, problem.n_arms).T
        latent = np.array([prior.latent(row) for prior, row in zip(priors, by_arm, strict=True)])
        latent = np.clip(latent, -_MOST_LATENT, _MOST_LATENT)
        for row in reversed(range(problem.n_earlier)):
            latent = problem.process.step(latent, rng)
            by_arm = np.array([prior.value(x) for prior, x in zip(priors, latent, strict=True)])
            found[:, blocks, row] = by_arm.T.reshape(len(means), len(blocks), problem.n_arms)
    return found
