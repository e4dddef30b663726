"""Weighted particles in the lanes, and the steps that every particle filter has.

A particle is one way that a block's hidden trials may have gone so far. It is one column of
`lanes[slot, lane]`, whose slots `base.layout` names. A *run* is the particles of one parameter
point. Runs lie side by side in the lanes, with the same number of particles in each. While every
such way, or *branch*, fits in the lanes, they are all *listed*. After that they are sampled.

A *row* is one trial, which is *hidden* if the data lack its choice or an outcome. A particle knows
each arm's mean by a *count* and a *total* of its rewards, each weighted by its *precision*. That is
1, unless *sigma*, a reward's sd, is in doubt. Each particle then draws 1 / sigma² for each arm.

In a task with *stages*, a choice leads by chance to the next row's context. A particle then counts
those *transitions*, and keeps its last choice in PREVIOUS.

`normalise` scales a run's weights to a sum of one, and moves what they summed to into the run's log
likelihood. That product of sums estimates the likelihood without bias (Del Moral 2004).

Weights grow uneven as later choices favour some particles. When the effective sample size,
(Σ w)² / Σ w², falls too low, particles are resampled (Chopin and Papaspiliopoulos 2020, chapter 9).
A *twisted* resampling favours each particle by exp(LOG_TWIST), and then divides its weight by that,
so it adds no bias. In a fit, LOG_TWIST is how much its recent rewards are expected to help with
later choices (`twisting`).

A *forward pass* (`queries.forward`) takes the trials one at a time, in a single run whose particles
have different parameters. Its LOG_TWIST favours the parameters' tails, to keep particles there.

Noise comes from a Sobol sequence, which each run shifts by its own random digits.
"""

import math
from typing import Final, NamedTuple

import numpy as np

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import sequences, vecmath
from gridsocl.engine.base.jit import Array, helper, inline, lean_kernel, select
from gridsocl.engine.base.resampling import draw_into, resample
from gridsocl.engine.outcomes import Continuous
from gridsocl.engine.problem import Problem
from gridsocl.engine.rewards import RewardFamily

_RESAMPLE_BELOW: Final = 0.6  # the effective share of the particles; each resampling adds noise
_LEAST_TOTAL: Final = 1e-300  # a run whose weights sum to less has no chance
_LOWEST_PEAK: Final = -1e300  # of a run's log scores: finite, so that differences are numbers
_FOLD_SHIFT: Final = 3  # bits, in the hash that reorders a Sobol dimension

# Entries of `Runs.progress`.
PARTICLES: Final = 0  # in each run
DIMENSIONS_USED: Final = 1  # of the Sobol sequence
IS_SAMPLING: Final = 2  # 0 while the particles are every branch, so that the sums are exact

# Each use of a run's seed adds its own number, so that their random numbers differ.
SEEDS_PER_RUN: Final = 4
JITTER_SEED: Final = 1
SAMPLE_SEED: Final = 2
DITHER_SEED: Final = 3

# Columns of `Task.outcomes`. Those are the outcomes with a conjugate prior of their own: the reward
# if it has one, and then the *further* outcomes, which are all but the reward.
COLUMN: Final = 0  # of the row
VALUE_SLOT: Final = 1
FIRST_STATISTIC: Final = 2
N_VALUES: Final = 3  # or 0 for a Gaussian outcome
IS_COMMON: Final = 4  # whether all the arms in a context share one distribution

# A Gaussian outcome's entries in `Task.outcome_values` (see `outcomes`).
OUTCOME_CENTRE: Final = 0  # the value that its statistics are measured from
SPARE_FREEDOM: Final = 1  # its Student's t has this many more degrees of freedom than its count


class Task(NamedTuple):
    """What stays the same on every trial."""

    seen_step: int  # the address of the learner's compiled code for rows with nothing hidden
    open_step: int  # and of that in which each lane has its own choice and reward
    layout: at.Layout
    family: RewardFamily  # for rewards as they are in the rows: less the model's `origin`
    n_values: int  # how many values a reward can take, or 0 if they cannot be listed
    draws_sigma: bool  # whether sigma is in doubt, so that each particle draws its precisions
    is_listing: bool  # whether every branch is sure to fit, and only the weights are wanted
    is_widened: bool  # whether some hidden rewards are drawn widely (`far_rewards`)
    tempering: float  # the power of a widened draw's weight, which is 1 for an unbiased run
    carried: Array  # the slots that a child takes from its parent
    n_differing: int  # how many of them, from the first, can differ within a run
    recorded: Array  # the slots that a history keeps, after each particle's parent
    outcomes: Array  # [outcome, column], of those that have statistics
    outcome_values: Array  # [outcome, value]; for a Gaussian one, its centre and spare freedom
    first_further: int  # the index of the first further outcome: 1 if the reward precedes it, or 0
    transitions: int  # the first slot of their statistics, or 0 if there are no stages
    sobol: Array  # [dimension, point], as whole-numbered levels
    normals: Array  # the standard normal value that stands for each level

    @property
    def draws_from_normal(self) -> bool:
        """Whether a hidden reward is drawn by its family, from normal noise."""
        return not self.first_further and self.family.draws_from_normal()

    @classmethod
    def of(cls, problem: Problem, more_carried: tuple[int, ...] = ()) -> "Task":
        step = problem.step
        layout = step.layout
        family = problem.bandit.family
        differing, alike = _carried_slots(problem, more_carried)
        outcomes, outcome_values = _outcome_tables(problem)
        first_transition = layout.statistics + problem.statistics.first[-1]
        further_slots = range(layout.further, layout.further + len(problem.model.outcomes))
        return cls(
            seen_step=step.seen,
            open_step=step.open,
            layout=layout,
            family=family.measured_from(problem.model.origin),
            n_values=len(family.values()),
            draws_sigma=problem.bandit.sigma is not None,
            is_listing=False,
            is_widened=False,
            tempering=1.0,
            carried=np.array([*differing, *alike]),
            n_differing=len(differing),
            recorded=np.array([at.CHOSEN, at.PAID, *further_slots]),
            outcomes=outcomes,
            outcome_values=outcome_values,
            first_further=problem.model.first_further,
            transitions=first_transition if problem.has_stages else 0,
            sobol=sequences.sobol(),
            normals=sequences.normal_quantiles(),
        )


def _carried_slots(problem: Problem, more: tuple[int, ...]) -> tuple[list[int], list[int]]:
    """Those that can differ between the particles of a run, and those that cannot.

    The second are the parameters, and all that belongs to a context with no hidden trial. They need
    no resampling, so such contexts add little to the cost. With stages, where the context itself
    can be hidden, none is spared.
    """
    slots = problem.step.slots
    layout = slots.layout
    # Each group of slots ends where the next in `Layout` begins.
    parameters = range(layout.parameters, layout.states)
    states = range(layout.states, layout.counts)
    counts_and_totals = range(layout.counts, layout.precisions)
    precisions = range(layout.precisions, layout.latent)
    statistics = range(layout.statistics, layout.option_fits)

    carried = [*states, *counts_and_totals]
    if problem.bandit.sigma is not None:
        carried += precisions
    carried += statistics
    carried += more
    if problem.n_earlier:
        carried.append(at.EARLIER)
    if problem.has_stages:
        carried.append(at.PREVIOUS)
    alike = list(parameters)
    if layout.n_contexts == 1 or problem.has_stages:
        return carried, alike
    is_spared = np.ones(layout.n_contexts, bool)
    is_spared[problem.situations.place[problem.is_hidden]] = False
    groups = [statistics]
    # A particle that draws its own precisions, or its own path of changing means, has them in its
    # counts and totals. Those then differ even in a context with no hidden trial.
    if problem.bandit.sigma is None and not problem.process.is_random:
        groups.append(counts_and_totals)
    for group in groups:
        by_field = np.arange(group.start, group.stop).reshape(-1, layout.n_contexts, layout.n_arms)
        alike += by_field[:, is_spared].ravel().tolist()
    if not problem.model.graph.leaks_between_contexts:
        # The states end with each context's own, after those that the contexts share.
        own = np.arange(slots.first_own, states.stop).reshape(layout.n_contexts, -1)
        alike += own[is_spared].ravel().tolist()
    return sorted(set(carried) - set(alike)), alike


def _outcome_tables(problem: Problem) -> tuple[Array, Array]:
    """`Task.outcomes` and `Task.outcome_values`."""
    layout = problem.step.layout
    kinds = problem.statistics.outcomes
    table = np.zeros((len(kinds), IS_COMMON + 1), np.int64)
    values = np.zeros((len(kinds), max([2, *(len(kind.listed) for kind in kinds)])))
    for index, kind in enumerate(kinds):
        further = index - problem.model.first_further
        is_reward = further < 0
        origin = problem.model.origin if is_reward else 0.0  # The rows measure rewards from it.
        table[index, COLUMN] = at.REWARD if is_reward else layout.outcomes + further
        table[index, VALUE_SLOT] = at.PAID if is_reward else layout.further + further
        table[index, FIRST_STATISTIC] = layout.statistics + problem.statistics.first[index]
        table[index, N_VALUES] = len(kind.listed)
        table[index, IS_COMMON] = kind.is_common
        if isinstance(kind, Continuous):
            values[index, OUTCOME_CENTRE] = kind.centre - origin
            values[index, SPARE_FREEDOM] = kind.spare_freedom
        else:
            values[index, : len(kind.listed)] = np.subtract(kind.listed, origin)
    return table, values


class Runs(NamedTuple):
    """The state of some runs of the filter. The first six arrays have an entry for each run."""

    seeds: Array
    log_likelihood: Array
    variance: Array  # of one particle's weight, relative, and summed over the resamplings
    peak_variance: Array  # the largest term of that sum
    weight_sums: Array  # before the weights were last normalised
    inverse_ess: Array  # 1 / the effective sample size, as a share of the particles
    lanes: Array
    limit: int  # the most particles that a run may have
    has_one_point: bool  # whether a run's particles share their parameters: not in a forward pass
    progress: Array  # PARTICLES, DIMENSIONS_USED and IS_SAMPLING, which all the runs share
    parents: Array  # [lane]: where each particle came from on the last hidden trial
    reordered: Array  # points picked by a hash from a Sobol dimension that is being used again

    @classmethod
    def of(cls, seeds: Array, lanes: Array, limit: int, has_one_point: bool = True) -> "Runs":
        return cls(
            seeds=seeds,
            log_likelihood=np.zeros(len(seeds)),
            variance=np.zeros(len(seeds)),
            peak_variance=np.zeros(len(seeds)),
            weight_sums=np.zeros(len(seeds)),
            inverse_ess=np.zeros(len(seeds)),
            lanes=lanes,
            limit=int(limit),
            has_one_point=has_one_point,
            progress=np.zeros(3, np.int64),
            parents=np.empty(at.MAX_LANES, np.int32),
            reordered=np.empty(at.MAX_LANES, np.uint16),
        )


@inline
def lanes_in_use(runs: Runs) -> int:
    return len(runs.seeds) * runs.progress[PARTICLES]


@inline
def lanes_with_means(task: Task, runs: Runs) -> int:
    """How many lanes, from the first, must keep their counts, totals and statistics up to date.

    Listed branches have the same ones in every run, so the first run's can serve for all.
    """
    return runs.progress[PARTICLES] if task.is_listing else lanes_in_use(runs)


@inline
def reward_is_outcome(task: Task) -> bool:
    """Whether the reward is the first of `Task.outcomes`, so that its family goes unused."""
    return task.first_further > 0


@inline
def has_stages(task: Task) -> bool:
    return task.transitions > 0


@inline
def precision_slot(task: Task, series: int) -> int:
    """The slot with the precision of a reward from one series, or arm in a context.

    A known sigma is the unit that rewards are counted in, so the slot ONE, which holds 1, serves.
    """
    return task.layout.precisions + series if task.draws_sigma else at.ONE


@inline
def has_started(lanes: Array, lane: int, row: Array) -> bool:
    """Whether a lane's learner plays on `row`. Only on a row of earlier play might it not.

    Those rows stand for unseen trials before the block, of which the lane's learner played the last
    EARLIER. COUNTDOWN is how many of the rows remain, this one included, and 0 on any other row.
    """
    return (row[at.COUNTDOWN] == 0) | (lanes[at.EARLIER, lane] >= row[at.COUNTDOWN])


@lean_kernel
def normalise(runs: Runs) -> None:
    """Scale each run's weights to a sum of one, and move their sum into its log likelihood."""
    count = runs.progress[PARTICLES]
    weight = runs.lanes[at.WEIGHT]
    sums = runs.weight_sums
    if count == 1:
        vecmath.copy(weight[: len(sums)], sums)
        vecmath.fill(weight[: len(sums)], 1.0)
    else:
        for run in range(len(sums)):
            sums[run] = vecmath.total(weight[run * count : (run + 1) * count])
    # The logs are taken in a loop of their own, which vectorises, since runs can be very short.
    for run in range(len(sums)):
        log_of_nothing = select(math.isnan(sums[run]), math.nan, -math.inf)
        log_sum = select(sums[run] > _LEAST_TOTAL, vecmath.log_unchecked(sums[run]), log_of_nothing)
        runs.log_likelihood[run] += log_sum
    if count > 1:
        for run in range(len(sums)):
            own = weight[run * count : (run + 1) * count]
            if sums[run] > _LEAST_TOTAL:
                vecmath.scale(own, 1 / sums[run])
            else:
                vecmath.fill(own, 1 / count)


@helper
def weigh_scores(runs: Runs) -> None:
    """Weigh the particles by the choices that `score_rows` has just scored. `normalise` follows."""
    count = runs.progress[PARTICLES]
    logs = runs.lanes[at.TOTAL]
    weight = runs.lanes[at.WEIGHT]
    if count == 1:
        for run in range(len(runs.seeds)):
            runs.log_likelihood[run] += logs[run]
        return
    from_peak = runs.lanes[at.FROM_PEAK]
    for run in range(len(runs.seeds)):
        own = logs[run * count : (run + 1) * count]
        out = from_peak[run * count :]
        peak = max(vecmath.largest(own), _LOWEST_PEAK)
        runs.log_likelihood[run] += peak
        for i in range(count):
            out[i] = own[i] - peak
    for i in range(lanes_in_use(runs)):
        weight[i] *= vecmath.exp_unchecked(from_peak[i])


@helper
def inherit(runs: Runs, slot: int) -> None:
    """Give each particle its parent's value in one slot."""
    values = runs.lanes[slot]
    gathered = runs.lanes[at.GATHERED, : lanes_in_use(runs)]
    for i in range(len(gathered)):
        gathered[i] = values[np.uint32(runs.parents[i])]
    vecmath.copy(gathered, values)


@inline
def add_variance(runs: Runs, run: int, variance: float) -> None:
    """Count the relative variance that one run's weights have gathered since it was resampled."""
    runs.variance[run] += variance
    runs.peak_variance[run] = max(runs.peak_variance[run], variance)


@helper
def resample_if_uneven(task: Task, runs: Runs, is_twisted: bool) -> bool:
    """Resample each run to its limit, unless the runs are there and their weights near even.

    An untwisted resampling discards the sum of a run's weights, so they must then sum to one.
    The runs decide together, by their average, so that the lanes are gathered in one loop.
    Twisted particles are picked by weight × exp(LOG_TWIST), and their new weights undo the twist.

    Returns whether it resampled. Either way it sets `runs.parents` and `runs.inverse_ess`. A
    resampling also adds to `runs.variance` and, if twisted, to `runs.log_likelihood`.
    """
    count = runs.progress[PARTICLES]
    weight = runs.lanes[at.WEIGHT]
    log_twist = runs.lanes[at.LOG_TWIST]
    picking_weight = runs.lanes[at.TWISTED_WEIGHT if is_twisted else at.WEIGHT]
    if is_twisted:
        for i in range(lanes_in_use(runs)):
            picking_weight[i] = weight[i] * vecmath.exp_unchecked(log_twist[i])
    effective_shares = 0.0
    for run in range(len(runs.seeds)):
        own = picking_weight[run * count : (run + 1) * count]
        runs.inverse_ess[run] = vecmath.dot(own, own) * count / vecmath.total(own) ** 2
        effective_shares += 1 / runs.inverse_ess[run]
    if count == runs.limit and effective_shares >= _RESAMPLE_BELOW * len(runs.seeds):
        for i in range(lanes_in_use(runs)):
            runs.parents[i] = i
        return False

    for run in range(len(runs.seeds)):
        own = picking_weight[run * count : (run + 1) * count]
        if runs.progress[IS_SAMPLING]:  # uneven weights on every branch are no noise
            add_variance(runs, run, runs.inverse_ess[run] - 1)
        if is_twisted:
            runs.log_likelihood[run] += np.log(vecmath.total(own))
        # Callers advance DIMENSIONS_USED between resamplings, so each has its own offset. The hash
        # takes a negative number, as `draw_noise` hashes the same seed with those from 0 up.
        offset = sequences.uniform(runs.seeds[run], -1 - runs.progress[DIMENSIONS_USED])
        parents = runs.parents[run * runs.limit : (run + 1) * runs.limit]
        if runs.has_one_point:
            resample(own, offset, run * count, parents)  # systematic: the picks are evenly spaced
        else:
            # Stratified: the spacing varies. A forward pass lists the same branches for each point
            # in turn, and even steps could pick the same branch at every point.
            draw_into(own, offset, parents)
    runs.progress[PARTICLES] = runs.limit
    # If the runs grow, their lanes move, so even the slots that are alike in a run must be copied.
    stay_alike = count == runs.limit and runs.has_one_point
    for slot in task.carried[: task.n_differing] if stay_alike else task.carried:
        inherit(runs, slot)
    vecmath.fill(weight[: lanes_in_use(runs)], 1 / runs.limit)
    if is_twisted:
        inherit(runs, at.LOG_TWIST)
        for i in range(lanes_in_use(runs)):
            weight[i] *= vecmath.exp_unchecked(-log_twist[i])
    return True


@helper
def draw_noise(task: Task, runs: Runs, is_normal: bool) -> None:
    """Fill NOISE from the next Sobol dimension: uniform on (0, 1), or standard normal."""
    count = runs.progress[PARTICLES]
    used = runs.progress[DIMENSIONS_USED]
    lap, dimension = divmod(used, sequences.DIMENSIONS)
    points = task.sobol[dimension]
    if lap:  # in the same order, its noise would be tied to the last lap's
        stride = (sequences.mix(lap, 0) % sequences.LEVELS) | 1
        for i in range(count):
            # A cheap hash of i: an odd stride scatters the positions, and the fold mixes higher
            # bits into lower. It need not be a permutation, so points can repeat. That costs
            # evenness but adds no bias, as the shift below makes each point's noise uniform.
            scattered = i * stride
            position = (scattered ^ (scattered >> _FOLD_SHIFT)) % sequences.LEVELS
            runs.reordered[i] = points[np.uint32(position)]
        points = runs.reordered
    for run in range(len(runs.seeds)):
        shift = sequences.mix(runs.seeds[run], used) % sequences.LEVELS
        noise = runs.lanes[at.NOISE, run * count : (run + 1) * count]
        if is_normal:
            for i in range(count):
                noise[i] = task.normals[np.uint32(points[i] ^ shift)]
        else:
            jitter = sequences.uniform(runs.seeds[run] + JITTER_SEED, used)
            for i in range(count):
                noise[i] = (np.int32(points[i] ^ shift) + jitter) * (1 / sequences.LEVELS)
    runs.progress[DIMENSIONS_USED] += 1
