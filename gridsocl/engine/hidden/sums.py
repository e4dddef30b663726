"""The likelihood of all the blocks with hidden trials, at many parameter points.

Blocks are independent given the parameters, so a run's log likelihood adds up over them. At the end
of each, weights are corrected from the conjugate proposals to the real priors on the means (see
`payoffs.conjugate`). Runs go through in batches that are small enough to stay in the cache.
"""

import math
from typing import Final, NamedTuple

import numpy as np

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import sequences, vecmath
from gridsocl.engine.base.jit import Array, helper, kernel, reduction
from gridsocl.engine.base.resampling import resample
from gridsocl.engine.hidden import blocks as in_blocks
from gridsocl.engine.hidden.blocks import Blocks, run_block
from gridsocl.engine.hidden.particles import (
    DIMENSIONS_USED,
    DITHER_SEED,
    IS_SAMPLING,
    PARTICLES,
    SAMPLE_SEED,
    Runs,
    Task,
    lanes_in_use,
    normalise,
)
from gridsocl.engine.payoffs import MeanNodes, Proposal, correction

_LANES_PER_BATCH: Final = 1024
_DITHER_STEP: Final = 0.7548776662466927  # its multiples spread evenly over (0, 1)
_MOST_LOG_FACTOR: Final = 30.0  # a larger correction is the proposal's far tail, badly rounded
_RESCALE_MARGIN: Final = 5.0  # nats of headroom, so that a running sum is seldom rescaled
_NO_REWARDS: Final = 1e-9  # a count below this share is what rounding leaves of none

# Corrections are remembered in a hash table, whose rows have these columns.
_REMEMBERED: Final = 1 << 13
_ARM: Final = 0  # a number for the block and arm, or -1 in an empty row
_COUNT: Final = 1
_STEPS: Final = 2
_FACTOR: Final = 3
_MEAN: Final = 4
_VARIANCE: Final = 5


class _Corrector(NamedTuple):
    rounding: float  # in sds of a mean; the bias that it leaves is about a tenth of its square
    remembered: Array
    mass: Array  # room for a posterior on nodes


@helper
def _round_totals(task: Task, runs: Runs, arm: int, prior_total: float, rounding: float) -> None:
    """Fill ROUNDED_TOTAL. Totals round up or down in turn, since many may be the very same."""
    counts = runs.lanes[task.layout.counts + arm]
    totals = runs.lanes[task.layout.totals + arm]
    out = runs.lanes[at.ROUNDED_TOTAL]
    offset = sequences.uniform(runs.seeds[0] + DITHER_SEED, arm)
    for i in range(lanes_in_use(runs)):
        dither = np.int32(i) * _DITHER_STEP + offset
        steps = (totals[i] - prior_total) / task.family.total_step(counts[i], rounding)
        out[i] = np.floor(steps + (dither - np.floor(dither)))


@helper
def _correct(
    task: Task, blocks: Blocks, block: int, arm: int, runs: Runs, corrector: _Corrector
) -> None:
    """Correct the weights for one arm, and fill in each particle's `means` and `variances`."""
    layout = task.layout
    family = task.family
    start = blocks.arms[block, arm]
    counts = runs.lanes[layout.counts + arm]
    totals = runs.lanes[layout.totals + arm]
    means = runs.lanes[layout.means + arm]
    variances = runs.lanes[layout.variances + arm]
    if start[in_blocks.IS_EXACT]:
        for i in range(lanes_in_use(runs)):
            means[i], variances[i] = family.conjugate_moments(counts[i], totals[i])
        return

    proposal = Proposal(start[in_blocks.PRIOR_COUNT], start[in_blocks.PRIOR_TOTAL], False)
    n_nodes = int(start[in_blocks.N_NODES])
    nodes = MeanNodes(blocks.nodes[block, arm, 0, :n_nodes], blocks.nodes[block, arm, 1, :n_nodes])
    label = block * layout.n_arms + arm
    rounded = runs.lanes[at.ROUNDED_TOTAL]
    _round_totals(task, runs, arm, proposal.total, corrector.rounding)
    for i in range(lanes_in_use(runs)):
        # Odd multipliers spread the cases over the table.
        place = int(rounded[i]) + int(counts[i] * 293.1) + label * 2731
        entry = corrector.remembered[place & (_REMEMBERED - 1)]
        if entry[_ARM] != label or entry[_COUNT] != counts[i] or entry[_STEPS] != rounded[i]:
            count = counts[i] - proposal.count
            average = 0.0
            if count > _NO_REWARDS * counts[i]:
                average = rounded[i] * family.total_step(counts[i], corrector.rounding) / count
            log_factor, entry[_MEAN], entry[_VARIANCE] = correction(
                family, nodes, proposal, count, average, corrector.mass[:n_nodes]
            )
            log_factor += start[in_blocks.LOG_FACTOR]
            entry[_FACTOR] = math.exp(min(log_factor, _MOST_LOG_FACTOR))
            entry[_ARM] = label
            entry[_COUNT] = counts[i]
            entry[_STEPS] = rounded[i]
        runs.lanes[at.WEIGHT, i] *= entry[_FACTOR]
        means[i] = entry[_MEAN]
        variances[i] = entry[_VARIANCE]


@kernel
def _batch(runs: Runs, first: int) -> Runs:
    some = slice(first, first + max(_LANES_PER_BATCH // runs.limit, 1))
    runs.progress[DIMENSIONS_USED] = 0
    return Runs(
        runs.seeds[some],
        runs.log_likelihood[some],
        runs.variance[some],
        runs.weight_sums[some],
        runs.unevenness[some],
        runs.lanes,
        runs.limit,
        runs.has_one_point,
        runs.progress,
        runs.parents,
        runs.reordered,
    )


@helper
def _mean_moments(task: Task, runs: Runs, arm: int, centre: float, out: Array) -> None:
    """Fill `out[run]` with the first two moments of the arm's mean about `centre`."""
    count = runs.progress[PARTICLES]
    weight = runs.lanes[at.WEIGHT]
    means = runs.lanes[task.layout.means + arm]
    variances = runs.lanes[task.layout.variances + arm]
    for run in range(len(runs.seeds)):
        own = slice(run * count, (run + 1) * count)
        out[run, 0], out[run, 1] = _moments_about(weight[own], means[own], variances[own], centre)


@reduction
def _moments_about(
    weight: Array, means: Array, variances: Array, centre: float
) -> tuple[float, float]:
    first = second = 0.0
    for i in range(len(weight)):
        first += weight[i] * (means[i] - centre)
        second += weight[i] * ((means[i] - centre) ** 2 + variances[i])
    return first, second


@helper
def _keep_samples(task: Task, runs: Runs, block: int, out: Array) -> None:
    """Fill `out[run, sample, arm]` with the counts and totals of a few resampled particles."""
    count = runs.progress[PARTICLES]
    picks = runs.parents[: out.shape[1]]
    for run in range(len(runs.seeds)):
        offset = sequences.uniform(runs.seeds[run] + SAMPLE_SEED, block)
        resample(runs.lanes[at.WEIGHT, run * count : (run + 1) * count], offset, run * count, picks)
        for sample in range(len(picks)):
            for arm in range(task.layout.n_arms):
                out[run, sample, arm, 0] = runs.lanes[task.layout.counts + arm, picks[sample]]
                out[run, sample, arm, 1] = runs.lanes[task.layout.totals + arm, picks[sample]]


@kernel
def sum_sampled(
    task: Task, blocks: Blocks, runs: Runs, values: Array, rounding: float, n_samples: int
) -> tuple[Array, Array]:
    """Estimate the likelihood of each of `runs`, at `values[run, parameter]`.

    Returns the means' first two moments about their centres, as [run, block, arm, 2], and some of
    the last particles, as [run, sample, block, arm, (count, total)].
    """
    n_blocks, n_arms = blocks.arms.shape[:2]
    moments = np.empty((len(runs.seeds), n_blocks, n_arms, 2))
    samples = np.empty((len(runs.seeds), n_samples, n_blocks, n_arms, 2))
    corrector = _Corrector(rounding, np.empty((_REMEMBERED, 6)), np.empty(blocks.nodes.shape[3]))
    if len(corrector.mass):
        vecmath.fill(corrector.remembered[:, _ARM], -1.0)
    no_history = np.empty((0, 0, 0))
    first = 0
    while first < len(runs.seeds):
        batch = _batch(runs, first)
        for block in range(n_blocks):
            run_block(task, blocks, block, batch, values[first:], no_history)
            for arm in range(n_arms):
                _correct(task, blocks, block, arm, batch, corrector)
            normalise(batch)
            count = batch.progress[PARTICLES]
            if batch.progress[IS_SAMPLING]:
                for run in range(len(batch.seeds)):
                    weight = batch.lanes[at.WEIGHT, run * count : (run + 1) * count]
                    batch.variance[run] += vecmath.dot(weight, weight) * count - 1
            for arm in range(n_arms):
                centre = blocks.arms[block, arm, in_blocks.CENTRE]
                _mean_moments(task, batch, arm, centre, moments[first:, block, arm])
            if n_samples:
                _keep_samples(task, batch, block, samples[first:, :, block])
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
    """Work out the exact likelihood of each of `runs`, whose limit holds every branch.

    Block b's branches have `factors[bounds[b] : bounds[b + 1]]` as their corrections. Returns each
    branch's mass, summed over the runs with their `log_weights`, as a log scale and an array.
    """
    log_scale = -1e300
    mass = np.zeros(len(factors))
    weights = np.empty((max(_LANES_PER_BATCH // runs.limit, 1), len(factors)))
    no_history = np.empty((0, 0, 0))
    first = 0
    while first < len(runs.seeds):
        batch = _batch(runs, first)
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
            share = vecmath.exp_below(log_mass - log_scale)
            for i in range(len(mass)):
                mass[i] += share * weights[run, i]
        first += len(batch.seeds)
    return log_scale, mass
