"""Naming the arms of earlier play only as they are first seen.

After much unseen play among many arms, few particles favour the very arm that the learner is then
seen to choose, though most of them favour some arm. Where the learner and the priors treat all arms
alike, those that no row has named yet are exchangeable. So when arm c is first seen, a particle may
call any of those U arms c. That sum over labels is done exactly, which is Rao-Blackwellisation
(Casella and Robert 1996):

    g(u) = P(the learner chooses u) × p(c's seen rewards | what u has paid) / p(c's seen rewards)

The particle's weight gains the average of g over the U arms. It then draws one in proportion to g,
and swaps all that it holds for that arm with c's. Only then do c's seen rewards join its counts.

*Earlier play* is the unseen trials before a block's first, and a *branch* is one way that it may
have gone. A *row* is a trial. A particle is a column of `lanes[slot, lane]` (see `base.layout`),
and knows each arm's mean by a conjugate *count* and *total*. A model with earlier play is refused
if the trials have contexts, so each of these has just one slot for each arm.
"""

import math
from typing import Final

import numpy as np

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import vecmath
from gridsocl.engine.base.jit import Array, call_step, helper, lean_kernel, select
from gridsocl.engine.hidden.particles import Runs, Task, inherit, lanes_in_use
from gridsocl.engine.hidden.sampling import draw_choices, weigh_and_resample
from gridsocl.engine.learner import whole_vectors
from gridsocl.engine.problem import Problem

_FEWEST_ARMS = 4  # with fewer, more is gained by drawing earlier rewards that suit the seen ones
MOST_PLAIN_BRANCHES = at.MAX_LANES  # earlier play with no more can be listed, which is exact
_LEAST_CHANCE: Final = 1e-100  # only a particle with no weight draws an arm with less


def is_relabelled(problem: Problem) -> bool:
    """Whether the arms are exchangeable in earlier play, and it has too many branches to list."""
    # Unless a reward has few values, one drawn from the prior would seldom suit the seen ones.
    n_values = len(problem.bandit.family.values())
    if not n_values or (problem.n_arms * n_values) ** problem.n_earlier <= MOST_PLAIN_BRANCHES:
        return False
    can_be_invalid = bool(problem.model.graph.checks)  # as a learner with an `is_valid` can
    return (
        problem.n_arms >= _FEWEST_ARMS
        and problem.model.graph.treats_arms_alike
        and not _rows_tell_arms_apart(problem)
        and _can_swap_arms(problem)
        and not can_be_invalid
        and _has_one_conjugate_prior(problem)
    )


def _rows_tell_arms_apart(problem: Problem) -> bool:
    """Offers, forgone rewards and inputs by arm all speak of an arm before it is first chosen."""
    layout = problem.step.layout
    has_input_by_arm = problem.n_arms in problem.step.shape.widths
    return bool(layout.offered or layout.forgone or has_input_by_arm)


def _can_swap_arms(problem: Problem) -> bool:
    """`relabel` swaps only states, counts and totals.

    It leaves the paths of changing means, and the `statistics` of outcomes with their own prior.
    """
    return problem.process.is_steady and not problem.statistics.size


def _has_one_conjugate_prior(problem: Problem) -> bool:
    """Whether all the means share one, so that counts and totals give g with no correction."""
    bandit = problem.bandit
    prior = bandit.priors[0]
    if isinstance(prior, float):  # The mean is fixed, and has no prior.
        return False
    return all(other == prior for other in bandit.priors) and bandit.family.is_conjugate(prior)


def first_rows(rows: Array, n_arms: int) -> Array:
    """By arm: the first of a block's rows to name it, or their number if none does."""
    found = np.full(n_arms, len(rows))
    (naming,) = np.nonzero((rows[:, at.KIND] != at.START) & ~np.isnan(rows[:, at.CHOICE]))
    np.minimum.at(found, rows[naming, at.CHOICE].astype(int), naming)
    return found


@helper
def _weigh_rewards(task: Task, runs: Runs, rows: Array, arm: int, prior: tuple, out: Array) -> None:
    """Multiply `out` by how much better than the prior `arm` explains the named arm's rewards.

    Each reward is predicted from those before it. Its precision is 1, since a reward with few
    values has no sigma to be in doubt.
    """
    family = task.family  # which is measured from the same origin as the rows' rewards
    counts = runs.lanes[task.layout.counts + arm]
    totals = runs.lanes[task.layout.totals + arm]
    prior_count, prior_total = prior
    count = 0.0
    total = 0.0
    for row in rows:
        if row[at.CHOICE] == rows[0, at.CHOICE] and not math.isnan(row[at.REWARD]):
            units = (row[at.REWARD] - family.offset) / family.unit
            scale = 1 / family.predictive(units, prior_count + count, prior_total + total, 1.0)
            for i in range(len(out)):
                out[i] *= scale * family.predictive(
                    units, counts[i] + count, totals[i] + total, 1.0
                )
            count += 1
            total += units


@helper
def _swap(runs: Runs, first_slot: int, arm: int, other: int) -> None:
    """Exchange two arms' slots, in the lanes that drew the `other`."""
    drawn = runs.lanes[at.CHOSEN]
    ours = runs.lanes[first_slot + arm]
    theirs = runs.lanes[first_slot + other]
    position = float(other)
    for i in range(lanes_in_use(runs)):
        was_ours = ours[i]
        ours[i] = select(drawn[i] == position, theirs[i], was_ours)
        theirs[i] = select(drawn[i] == position, was_ours, theirs[i])


@helper
def _learners_chances(task: Task, runs: Runs, row: Array) -> None:
    """Fill the chances of each arm. They are all 1 if the choice on `row` was someone else's."""
    size = lanes_in_use(runs)
    if row[at.KIND] == at.SEEN or row[at.KIND] == at.HIDDEN:
        call_step(task.open_step, runs.lanes, whole_vectors(size), row, at.CHOOSE)
        return
    for arm in range(task.layout.n_arms):
        vecmath.fill(runs.lanes[at.FIRST_CHANCE + arm, :size], 1.0)


@lean_kernel
def relabel(
    task: Task, runs: Runs, rows: Array, first_seen: Array, now: int, prior: tuple, twists: bool
) -> None:
    """Give the name of the arm on `rows[0]` to one of those whose `first_seen` is `now` or later.

    The particles are weighed by all of that arm's rewards in `rows`. `prior` is the count and total
    of every arm's. CHOSEN is left with the arm that each particle renamed, and the row is yet to be
    taken. If it `twists`, resampling favours particles whose rewards suit later choices.
    """
    layout = task.layout
    lanes = runs.lanes
    named = int(rows[0, at.CHOICE])
    _learners_chances(task, runs, rows[0])
    n_unseen = 0
    for arm in range(layout.n_arms):
        n_unseen += first_seen[arm] >= now
    # Each chance becomes g / U, so the learner's own is kept in `own_chances` for the last step.
    for arm in range(layout.n_arms):
        chances = lanes[at.FIRST_CHANCE + arm, : lanes_in_use(runs)]
        vecmath.copy(chances, lanes[layout.own_chances + arm])
        vecmath.scale(chances, (first_seen[arm] >= now) / n_unseen)
        if first_seen[arm] >= now:
            _weigh_rewards(task, runs, rows, arm, prior, chances)
    # A choice of NaN is any arm, so each weight gains the sum of the chances: the average of g.
    if weigh_and_resample(task, runs, math.nan, layout.n_arms, twists):
        for arm in range(layout.n_arms):
            inherit(runs, layout.own_chances + arm)
    draw_choices(task, runs, 0, layout.n_arms)

    for arm in range(layout.n_arms):
        if arm != named and first_seen[arm] >= now:
            # The states, the counts and the totals lie end to end, and `precisions` comes next.
            for first_slot in range(layout.states, layout.precisions, layout.n_arms):
                _swap(runs, first_slot, named, arm)
            _swap(runs, layout.own_chances, named, arm)
    # Taking the row will weigh the particles by the learner's chance again.
    for i in range(lanes_in_use(runs)):
        lanes[at.WEIGHT, i] /= max(lanes[layout.own_chances + named, i], _LEAST_CHANCE)
