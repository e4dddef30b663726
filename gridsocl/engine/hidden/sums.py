"""The likelihood of all the blocks with hidden trials, at many parameter points.

A *run* is the particles of one point, at most `limit` of them. Blocks are independent given the
parameters, so a run's log likelihood adds up over them. Runs go through in batches that are small
enough to stay in the cache. Particles are the columns of `lanes[slot, lane]`. A *branch* is one way
to fill in a block's hidden trials. *Earlier play* is an unknown count of unseen trials before a
block's first.

Particles predict rewards from a conjugate *proposal* for the mean m of each *series*, or arm in a
context. At a block's end, each weight is corrected to the real prior (`payoffs.conjugate`) by

    ∫ p(the series' rewards | m) real prior(m) dm / ∫ p(the series' rewards | m) proposal(m) dm.

That depends only on the rewards' count and total. So totals are rounded to a whole number of
*steps*, up or down by a *dither*, and each correction is remembered for the particles that follow.

A reward *is an outcome* if it has a conjugate prior of its own (`outcomes`), as when it takes one
of a few values. Particles then hold that prior's *statistics*, and need no correction.
"""

import math
from typing import Final, NamedTuple

import numpy as np

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import sequences, vecmath
from gridsocl.engine.base.jit import Array, helper, kernel, reduction
from gridsocl.engine.base.resampling import draw_into
from gridsocl.engine.hidden import blocks as in_blocks
from gridsocl.engine.hidden.blocks import Blocks, has_earlier_play, run_block
from gridsocl.engine.hidden.outcomes import fill_moments
from gridsocl.engine.hidden.particles import (
    DIMENSIONS_USED,
    DITHER_SEED,
    IS_SAMPLING,
    N_VALUES,
    PARTICLES,
    SAMPLE_SEED,
    Runs,
    Task,
    add_variance,
    lanes_in_use,
    normalise,
    reward_is_outcome,
)
from gridsocl.engine.payoffs import NO_REWARDS, MeanNodes, Proposal, correction

_LANES_PER_BATCH: Final = 1024  # their slots stay in the second-level cache
_LISTED_LANES_PER_BATCH: Final = 4096  # few are in use until the last trials, and runs share work
_DITHER_STEP: Final = 0.7548776662466927  # its multiples spread evenly over (0, 1)
MOST_LOG_CORRECTION: Final = 300.0  # keeps a weight finite where the proposal has no mass
_RESCALE_MARGIN: Final = 5.0  # nats of headroom, so that a running sum is seldom rescaled
_NO_MASS: Final = -1e300  # its log, kept finite so that differences are numbers

# Corrections are remembered in a hash table, whose rows have these columns.
_REMEMBERED: Final = 1 << 13
_ARM: Final = 0  # a number for the block and series, or -1 in an empty row
_COUNT: Final = 1
_STEPS: Final = 2  # the rounded total, which ends the key
_FACTOR: Final = 3  # for the weight
_MEAN: Final = 4  # of m, under the real prior
_VARIANCE: Final = 5
_COLUMNS: Final = 6
# Near totals take near rows. These keep other counts and arms clear of them.
_COUNT_STRIDE: Final = 293
_ARM_STRIDE: Final = 2731


class _Corrector(NamedTuple):
    rounding: float  # in sds of a mean; the bias that it leaves is about a tenth of its square
    remembered: Array  # the hash table, as [row, column]
    mass: Array  # room for a posterior on nodes


@helper
def _round_totals(task: Task, runs: Runs, series: int, prior_total: float, rounding: float) -> None:
    """Fill ROUNDED_TOTAL. The dither differs by lane, so equal totals do not all round one way."""
    counts = runs.lanes[task.layout.counts + series]
    totals = runs.lanes[task.layout.totals + series]
    offsets = runs.lanes[at.DITHER_OFFSET]
    out = runs.lanes[at.ROUNDED_TOTAL]
    n_particles = runs.progress[PARTICLES]
    # Each run has its own offset, or the runs would round alike and their spread would hide it.
    for run in range(len(runs.seeds)):
        offset = sequences.uniform(runs.seeds[run] + DITHER_SEED, series)
        vecmath.fill(offsets[run * n_particles : (run + 1) * n_particles], offset)
    for i in range(lanes_in_use(runs)):
        dither = np.int32(i) * _DITHER_STEP + offsets[i]
        steps = (totals[i] - prior_total) / task.family.total_step(counts[i], rounding)
        out[i] = np.floor(steps + (dither - np.floor(dither)))


@helper
def _correct(
    task: Task, blocks: Blocks, block: int, series: int, runs: Runs, corrector: _Corrector
) -> None:
    """Correct the weights for one series, and fill in each particle's `means` and `variances`."""
    if reward_is_outcome(task):
        fill_moments(task, runs, series)
        return
    layout = task.layout
    family = task.family
    start = blocks.arms[block, series]
    counts = runs.lanes[layout.counts + series]
    totals = runs.lanes[layout.totals + series]
    means = runs.lanes[layout.means + series]
    variances = runs.lanes[layout.variances + series]
    if start[in_blocks.IS_EXACT]:  # The proposal is the real prior.
        for i in range(lanes_in_use(runs)):
            means[i], variances[i] = family.conjugate_moments(counts[i], totals[i])
        return

    proposal = Proposal(start[in_blocks.PRIOR_COUNT], start[in_blocks.PRIOR_TOTAL], False)
    n_nodes = int(start[in_blocks.N_NODES])
    nodes = MeanNodes(
        blocks.nodes[block, series, 0, :n_nodes], blocks.nodes[block, series, 1, :n_nodes]
    )
    label = block * layout.n_series + series
    rounded = runs.lanes[at.ROUNDED_TOTAL]
    _round_totals(task, runs, series, proposal.total, corrector.rounding)
    for i in range(lanes_in_use(runs)):
        hashed = int(rounded[i]) + int(counts[i] * _COUNT_STRIDE) + label * _ARM_STRIDE
        entry = corrector.remembered[hashed & (_REMEMBERED - 1)]
        if entry[_ARM] != label or entry[_COUNT] != counts[i] or entry[_STEPS] != rounded[i]:
            n_rewards = counts[i] - proposal.count  # without the proposal's imagined ones
            average = 0.0
            if n_rewards > NO_REWARDS * counts[i]:  # A smaller share is only rounding error.
                average = rounded[i] * family.total_step(counts[i], corrector.rounding) / n_rewards
            log_factor, mean, variance = correction(
                family, nodes, proposal, n_rewards, average, corrector.mass[:n_nodes]
            )
            # The seen rewards' real evidence is the same at every point, and is left out of these
            # sums. So their own correction is divided out: LOG_FACTOR is the log of its inverse.
            log_factor += start[in_blocks.LOG_FACTOR]
            entry[_FACTOR] = math.exp(min(log_factor, MOST_LOG_CORRECTION))
            entry[_MEAN] = mean
            entry[_VARIANCE] = variance
            entry[_ARM] = label
            entry[_COUNT] = counts[i]
            entry[_STEPS] = rounded[i]
        runs.lanes[at.WEIGHT, i] *= entry[_FACTOR]
        means[i] = entry[_MEAN]
        variances[i] = entry[_VARIANCE]


@kernel
def _start_batch(runs: Runs, first: int, n_lanes: int) -> Runs:
    """The runs from `first` that fill one batch. They share the whole's arrays and progress.

    It resets the shared DIMENSIONS_USED, so that every batch starts at the first Sobol dimension.
    """
    some = slice(first, first + max(n_lanes // runs.limit, 1))
    runs.progress[DIMENSIONS_USED] = 0
    return Runs(
        seeds=runs.seeds[some],
        log_likelihood=runs.log_likelihood[some],
        variance=runs.variance[some],
        peak_variance=runs.peak_variance[some],
        weight_sums=runs.weight_sums[some],
        inverse_ess=runs.inverse_ess[some],
        lanes=runs.lanes,
        limit=runs.limit,
        has_one_point=runs.has_one_point,
        progress=runs.progress,
        parents=runs.parents,
        reordered=runs.reordered,
    )


@helper
def _mean_moments(task: Task, runs: Runs, series: int, centre: float, out: Array) -> None:
    """Fill `out[run]` with the first two moments of the series' mean about `centre`."""
    count = runs.progress[PARTICLES]
    weight = runs.lanes[at.WEIGHT]
    means = runs.lanes[task.layout.means + series]
    variances = runs.lanes[task.layout.variances + series]
    for run in range(len(runs.seeds)):
        own = slice(run * count, (run + 1) * count)
        out[run, 0], out[run, 1] = _moments_about(weight[own], means[own], variances[own], centre)


@helper
def _earlier_moments(runs: Runs, out: Array) -> None:
    """Fill `out[run]` with the first two moments of the count of earlier trials."""
    count = runs.progress[PARTICLES]
    for run in range(len(runs.seeds)):
        first = 0.0
        second = 0.0
        for i in range(run * count, (run + 1) * count):
            first += runs.lanes[at.WEIGHT, i] * runs.lanes[at.EARLIER, i]
            second += runs.lanes[at.WEIGHT, i] * runs.lanes[at.EARLIER, i] ** 2
        out[run, 0] = first
        out[run, 1] = second


@reduction
def _moments_about(
    weight: Array, means: Array, variances: Array, centre: float
) -> tuple[float, float]:
    first = 0.0
    second = 0.0
    for i in range(len(weight)):
        first += weight[i] * (means[i] - centre)
        second += weight[i] * ((means[i] - centre) ** 2 + variances[i])
    return first, second


@helper
def _keep_samples(task: Task, runs: Runs, block: int, picks: Array, out: Array) -> None:
    """Fill `out[run, sample, series]` with what a few resampled particles know of its mean."""
    first = task.layout.statistics if reward_is_outcome(task) else task.layout.counts
    n_series = task.layout.n_series
    count = runs.progress[PARTICLES]
    for run in range(len(runs.seeds)):
        offset = sequences.uniform(runs.seeds[run] + SAMPLE_SEED, block)
        draw_into(runs.lanes[at.WEIGHT, run * count : (run + 1) * count], offset, picks)
        for sample in range(len(picks)):
            lane = run * count + picks[sample]
            for series in range(n_series):
                for field in range(out.shape[3]):
                    slot = first + field * n_series + series
                    out[run, sample, series, field] = runs.lanes[slot, lane]
            if out.shape[2] > n_series:
                out[run, sample, -1, 0] = runs.lanes[at.EARLIER, lane]


@kernel
def sum_sampled(
    task: Task, blocks: Blocks, runs: Runs, values: Array, rounding: float, n_samples: int
) -> tuple[Array, Array]:
    """Add to `runs.log_likelihood` an estimate at each of `values[run, parameter]`.

    It also adds to `runs.variance` the relative variance that each would have with one particle.

    Returns the means' first two moments, as [run, block, series, 2], and some of the last
    particles, as [run, sample, block, series, field]. The moments are about a fixed CENTRE near the
    mean, so that squares keep their digits. The fields are a count and a total, or the statistics
    of a reward that has those. With earlier play, both arrays have one more entry after the series,
    for the count of earlier trials.
    """
    n_blocks, n_series = blocks.arms.shape[:2]
    n_quantities = n_series + has_earlier_play(blocks)
    moments = np.empty((len(runs.seeds), n_blocks, n_quantities, 2))
    n_fields = 2
    if reward_is_outcome(task):
        # A count, and then one for each possible value or, if Gaussian, a total and sum of squares.
        n_fields = 1 + max(task.outcomes[0, N_VALUES], 2)
    samples = np.empty((len(runs.seeds), n_samples, n_blocks, n_quantities, n_fields))
    picks = np.empty(n_samples, np.int64)
    corrector = _Corrector(
        rounding, np.empty((_REMEMBERED, _COLUMNS)), np.empty(blocks.nodes.shape[3])
    )
    if len(corrector.mass):  # With no nodes, no series is corrected and the table goes unused.
        vecmath.fill(corrector.remembered[:, _ARM], -1.0)
    no_history = np.empty((0, 0, 0))
    first = 0
    while first < len(runs.seeds):
        batch = _start_batch(runs, first, _LANES_PER_BATCH)
        for block in range(n_blocks):
            run_block(task, blocks, block, batch, values[first:], no_history)
            for series in range(n_series):
                _correct(task, blocks, block, series, batch, corrector)
            normalise(batch)
            count = batch.progress[PARTICLES]
            if batch.progress[IS_SAMPLING]:  # n Σ w² - 1 is the last weights' relative variance.
                for run in range(len(batch.seeds)):
                    weight = batch.lanes[at.WEIGHT, run * count : (run + 1) * count]
                    add_variance(batch, run, vecmath.dot(weight, weight) * count - 1)
            for series in range(n_series):
                centre = blocks.arms[block, series, in_blocks.CENTRE]
                _mean_moments(task, batch, series, centre, moments[first:, block, series])
            if has_earlier_play(blocks):
                _earlier_moments(batch, moments[first:, block, n_series])
            if n_samples:
                _keep_samples(task, batch, block, picks, samples[first:, :, block])
        first += len(batch.seeds)
    return moments, samples


@kernel
def sum_listed(
    task: Task,
    blocks: Blocks,
    runs: Runs,
    values: Array,
    log_weights: Array,
    bounds: Array,
    factors: Array,
) -> tuple[float, Array]:
    """Add to `runs.log_likelihood` its exact value. The runs' limit holds every branch.

    Block b's branches have `factors[bounds[b] : bounds[b + 1]]` as their corrections. Returns each
    branch's mass, summed over the runs with their `log_weights`, as a log scale and an array.
    """
    log_scale = _NO_MASS
    mass = np.zeros(len(factors))
    weights = np.empty((max(_LISTED_LANES_PER_BATCH // runs.limit, 1), len(factors)))
    no_history = np.empty((0, 0, 0))
    first = 0
    while first < len(runs.seeds):
        batch = _start_batch(runs, first, _LISTED_LANES_PER_BATCH)
        for block in range(len(bounds) - 1):
            run_block(task, blocks, block, batch, values[first:], no_history)
            count = batch.progress[PARTICLES]
            own_factors = factors[bounds[block] :]
            for run in range(len(batch.seeds)):
                weight = batch.lanes[at.WEIGHT, run * count :]
                for i in range(count):
                    weight[i] *= own_factors[i]
            normalise(batch)
            for run in range(len(batch.seeds)):
                weight = batch.lanes[at.WEIGHT, run * count : (run + 1) * count]
                vecmath.copy(weight, weights[run, bounds[block] :])
        for run in range(len(batch.seeds)):
            log_mass = log_weights[first + run] + batch.log_likelihood[run]
            if log_mass > log_scale:
                vecmath.scale(mass, math.exp(log_scale - log_mass - _RESCALE_MARGIN))
                log_scale = log_mass + _RESCALE_MARGIN
            share = vecmath.exp_unchecked(log_mass - log_scale)
            for i in range(len(mass)):
                mass[i] += share * weights[run, i]
        first += len(batch.seeds)
    return log_scale, mass
