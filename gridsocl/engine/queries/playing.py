"""Simulation: the learner plays a problem's design."""

import numpy as np

from gridsocl.engine.base import layout as at
from gridsocl.engine.base.jit import Array
from gridsocl.engine.learner import explain
from gridsocl.engine.problem import Problem
from gridsocl.engine.queries.replay import play
from gridsocl.errors import InputError


def play_design(
    problem: Problem, free: Array, means: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The choices [run, trial] of learners at `free[:, run]`, and what every arm paid.

    `means[run, trial, arm]` are the arms' means. Missed and watched trials stay as they are.
    """
    model, step, rewards = problem.model, problem.step, problem.model.rewards
    if model.reward_values:
        paid = np.where(
            rng.random(means.shape) < rewards.in_units(means), *model.reward_values[::-1]
        )
    else:
        paid = means + rewards.unit * rng.standard_normal(means.shape)
    payouts, levels = (
        np.zeros((len(means), len(problem.rows), problem.n_arms)),
        np.zeros((len(means), len(problem.rows))),
    )
    payouts[:, problem.row_of], levels[:, problem.row_of] = (
        paid - model.origin,
        rng.random(means.shape[:2]),
    )
    values, lanes, rows = (
        model.with_constants(free),
        at.scratch_lanes(step.layout),
        problem.rows.copy(),
    )
    if step.layout.forgone:
        rows[:, step.layout.forgone :] *= 0  # which keeps NaN for what is not shown
    choices = play(step.seen, step.open, step.layout, lanes, rows, values, payouts, levels)
    choices = choices[:, problem.row_of]
    if (failed := np.isnan(choices[:, ~problem.trials.missed]).any(axis=1)).any():
        raise InputError(explain(step, problem.rows, values[:, failed.argmax()]))
    return choices, paid
