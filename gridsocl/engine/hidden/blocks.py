"""Whole blocks with hidden trials, for many parameter points."""

import math
from typing import Final, NamedTuple

import numpy as np

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import sequences, vecmath
from gridsocl.engine.base.jit import Array, helper, inline, kernel, lean_kernel
from gridsocl.engine.base.resampling import resample
from gridsocl.engine.base.tuning import LANES_PER_BATCH, LEAN_MEMORY
from gridsocl.engine.hidden.branches import Runs, Tools, hidden_trial, normalise, take_scores
from gridsocl.engine.learner import score_rows
from gridsocl.engine.payoffs import CERTAIN, correction

_CACHED: Final = 1 << 13


class Blocks(NamedTuple):
    rows: Array
    bounds: Array  # of each block's rows
    stand_ins: Array  # [block, arm, (mean, count, whether it is exact, nodes)]
    tables: Array  # [block, arm]: as `ArmMean.table`
    schedules: Array  # [hidden trial and then the last of each block, arm, path]; none if steady
    first_scheduled: Array  # [block]
    leans: Array  # [row, arm]: toward the hidden rewards that suit later choices; or of no arms


@inline
def _take_means(layout: at.Layout, lanes: Array, means: Array, size: int) -> None:
    """Each branch follows one path of means, which it holds as a certainty."""
    for arm in range(layout.n_arms):
        sums, label = lanes[layout.sums + arm], lanes[layout.label]
        for i in range(size):
            sums[i] = CERTAIN * means[arm, np.uint32(np.int32(label[i]))]


@lean_kernel
def run_block(
    tools: Tools,
    blocks: Blocks,
    block: int,
    lanes: Array,
    values: Array,
    first: int,
    runs: Runs,
    room: int,
    history: Array,
) -> int:
    """Filter one block for `values[:, first:]`, and return the count of branches in each run.

    `history[hidden trial, (parent, choice, reward), lane]` is filled unless it has no rows.
    Two further columns, if it has them, get what `_draw_rewards` leaves in the spare slots.
    """
    layout, rows, n_paths = tools.layout, blocks.rows, blocks.schedules.shape[2]
    count, n_runs = room if n_paths > 1 else 1, len(runs.seeds)
    runs.progress[1] = n_paths > 1
    for slot in range(layout.counts, layout.label + 1):
        vecmath.fill(lanes[slot, : n_runs * count], 0.0)
    vecmath.fill(lanes[at.WEIGHT, : n_runs * count], 1 / count)
    for run in range(n_runs):
        start = sequences.mix(runs.seeds[run], block) % max(n_paths, 1)
        for i in range(count):
            lanes[layout.label, run * count + i] = (start + i) % max(n_paths, 1)
            for parameter in range(len(values)):
                lanes[layout.parameters + parameter, run * count + i] = values[
                    parameter, first + run
                ]
    row, stop, passed = blocks.bounds[block], blocks.bounds[block + 1], 0
    while row <= stop:
        end = row
        while end < stop and rows[end, at.KIND] != at.HIDDEN:
            end += 1
        if end > row:
            score_rows(tools.seen, lanes, n_runs * count, rows[row:end])
            take_scores(lanes, runs, count)
        if n_paths:
            means = blocks.schedules[blocks.first_scheduled[block] + passed]
            _take_means(layout, lanes, means, n_runs * count)
        if end < stop:
            stand_in, shares_point = blocks.stand_ins[block], n_runs > 0
            leans = blocks.leans[end]
            if len(leans):
                vecmath.scale(lanes[layout.label, : n_runs * count], LEAN_MEMORY ** (end - row + 1))
            count = hidden_trial(
                tools, lanes, stand_in, leans, rows[end], runs, count, room, shares_point
            )
            if len(history):
                vecmath.copy(runs.parents[: n_runs * count], history[passed, 0])
                vecmath.copy(lanes[at.CHOSEN, : n_runs * count], history[passed, 1])
                vecmath.copy(lanes[at.PAID, : n_runs * count], history[passed, 2])
                for extra in range(history.shape[1] - 3):
                    spare = lanes[layout.label + 1 + extra, : n_runs * count]
                    vecmath.copy(spare, history[passed, 3 + extra])
        row, passed = end + 1, passed + 1
    return count


@helper
def _correct_arm(
    tools: Tools,
    blocks: Blocks,
    block: int,
    arm: int,
    lanes: Array,
    size: int,
    rounding: tuple[float, float],
    cache: Array,
    mass: Array,
) -> None:
    """Correct the weights to the real prior, and leave each branch's two moments of the mean."""
    layout, (precision, offset) = tools.layout, rounding
    centre, weight, is_exact, nodes = blocks.stand_ins[block, arm]
    counts, sums = lanes[layout.counts + arm], lanes[layout.sums + arm]
    first, second = lanes[at.FIRST_CHANCE + arm], lanes[layout.label + 1 + arm]
    if is_exact:
        for i in range(size):
            doubt = 1 / (weight + counts[i])
            first[i] = sums[i] * doubt
            noise = (centre + first[i]) * (1 - centre - first[i]) / (1 + doubt)
            second[i] = first[i] ** 2 + doubt * (noise if tools.is_binary else 1.0)
        return
    steps, label = lanes[at.TOTAL], (block * layout.n_arms + arm + 1) * 2.0**26
    for i in range(size):
        if tools.is_binary:
            steps[i] = np.floor(sums[i] + counts[i] * centre + 0.5)
        else:
            # Rounding up or down in turn, since many branches may have the very same sum.
            dither = np.int32(i) * 0.7548776662466927 + offset
            step = precision * math.sqrt(weight + counts[i])
            steps[i] = np.floor(sums[i] / step + (dither - np.floor(dither)))
    for i in range(size):
        key = label + counts[i]
        place = (int(steps[i]) + int(counts[i]) * 293 + (block * 64 + arm) * 2731) & (_CACHED - 1)
        if cache[place, 0] != key or cache[place, 1] != steps[i]:
            total = steps[i] * precision * math.sqrt(weight + counts[i])
            total = steps[i] - counts[i] * centre if tools.is_binary else total
            table, spare = blocks.tables[block, arm], mass[: int(nodes)]
            found = correction(table, tools.is_binary, centre, weight, counts[i], total, spare)
            cache[place, 0], cache[place, 1] = key, steps[i]
            cache[place, 2] = math.exp(min(found[0], 30.0))
            cache[place, 3], cache[place, 4] = found[1], found[2]
        lanes[at.WEIGHT, i] *= cache[place, 2]
        first[i], second[i] = cache[place, 3], cache[place, 4]


@kernel
def _some(runs: Runs, first: int, count: int) -> Runs:
    part = slice(first, first + count)
    runs.progress[0] = 0
    logs, spread = runs.log_likelihood[part], runs.spread[part]
    rooms = runs.parents, runs.progress, runs.points, runs.totals
    return Runs(runs.seeds[part], logs, spread, *rooms)


@kernel
def sum_sampled(
    tools: Tools,
    blocks: Blocks,
    lanes: Array,
    values: Array,
    runs: Runs,
    room: int,
    precision: float,
    moments: Array,
    samples: Array,
) -> None:
    """Each run's likelihood, without bias, from `room` branches.

    It fills `moments[run, block, arm, 2]` with those of the means, and
    `samples[run, sample, block, arm, (count, sum)]` with a few of the last branches.
    """
    layout, per_batch = tools.layout, max(LANES_PER_BATCH // room, 1)
    cache, mass = np.empty((_CACHED, 5)), np.empty(blocks.tables.shape[3])
    vecmath.fill(cache[:, 0], 0.0)
    no_history, picks = np.empty((0, 3, 0)), runs.parents[: samples.shape[1]]
    for first in range(0, len(runs.seeds), per_batch):
        batch = _some(runs, first, per_batch)
        for block in range(len(blocks.stand_ins)):
            count = run_block(tools, blocks, block, lanes, values, first, batch, room, no_history)
            for arm in range(layout.n_arms):
                size, offset = len(batch.seeds) * count, sequences.uniform(batch.seeds[0] + 3, arm)
                _correct_arm(
                    tools, blocks, block, arm, lanes, size, (precision, offset), cache, mass
                )
            normalise(lanes, batch, count)
            for run in range(len(batch.seeds)):
                start = run * count
                weight = lanes[at.WEIGHT, start : start + count]
                batch.spread[run] += (vecmath.dot(weight, weight) * count - 1) * batch.progress[1]
                if len(picks):
                    resample(weight, sequences.uniform(batch.seeds[run] + 2, block), start, picks)
                for arm in range(layout.n_arms):
                    out = moments[first + run, block, arm]
                    out[0] = vecmath.dot(weight, lanes[at.FIRST_CHANCE + arm, start:])
                    out[1] = vecmath.dot(weight, lanes[layout.label + 1 + arm, start:])
                    for k in range(len(picks)):
                        samples[first + run, k, block, arm, 0] = lanes[
                            layout.counts + arm, picks[k]
                        ]
                        samples[first + run, k, block, arm, 1] = lanes[layout.sums + arm, picks[k]]


@kernel
def sum_listed(
    tools: Tools,
    blocks: Blocks,
    lanes: Array,
    values: Array,
    runs: Runs,
    log_weight: Array,
    starts: Array,
    factors: Array,
) -> tuple[float, Array]:
    """Each run's exact likelihood, where every branch fits.

    Block b's branches have `factors[starts[b]:starts[b + 1]]` as their corrections. Returns their
    total mass over the runs, each of which has `log_weight`, as a log scale and an array.
    """
    room = 1
    for block in range(len(starts) - 1):
        room = max(room, starts[block + 1] - starts[block])
    per_batch, no_history = max(LANES_PER_BATCH // room, 1), np.empty((0, 3, 0))
    log_scale, mass, held = -1e300, np.zeros(len(factors)), np.empty((per_batch, len(factors)))
    for first in range(0, len(runs.seeds), per_batch):
        batch = _some(runs, first, per_batch)
        for block in range(len(starts) - 1):
            count = run_block(tools, blocks, block, lanes, values, first, batch, room, no_history)
            factor = factors[starts[block] :]
            for run in range(len(batch.seeds)):
                weight = lanes[at.WEIGHT, run * count :]
                for i in range(count):
                    weight[i] *= factor[i]
            normalise(lanes, batch, count)
            for run in range(len(batch.seeds)):
                weight = lanes[at.WEIGHT, run * count : (run + 1) * count]
                vecmath.copy(weight, held[run, starts[block] :])
        for run in range(len(batch.seeds)):
            log_mass = log_weight[first + run] + batch.log_likelihood[run]
            if log_mass > log_scale:
                vecmath.scale(mass, math.exp(log_scale - log_mass - 5))
                log_scale = log_mass + 5
            share, weight = vecmath.exp_below(log_mass - log_scale), held[run]
            for i in range(len(mass)):
                mass[i] += share * weight[i]
    return log_scale, mass


@kernel
def trace_back(history: Array, lanes: Array) -> Array:
    """The choice and reward on each hidden trial that led to `lanes`, as [column, trial, path]."""
    fillings, where = np.empty((history.shape[1] - 1, len(history), len(lanes))), lanes.copy()
    for t in range(len(history) - 1, -1, -1):
        for i in range(len(where)):
            lane = where[i]
            for column in range(len(fillings)):
                fillings[column, t, i] = history[t, column + 1, lane]
            where[i] = int(history[t, 0, lane])
    return fillings
