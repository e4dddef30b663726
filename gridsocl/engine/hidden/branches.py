"""One hidden trial, for all lanes: branches split while they fit, and are sampled after that.

A run is one parameter point's branches. Runs lie side by side in the lanes, `count` to each, and a
run's weights sum to one. What they summed to goes into its log likelihood.
"""

import math
from typing import NamedTuple

import numpy as np

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import sequences, vecmath
from gridsocl.engine.base.jit import Array, call_step, helper, lean_kernel, select
from gridsocl.engine.base.resampling import resample
from gridsocl.engine.base.tuning import NEGLIGIBLE_BRANCH, RESAMPLE_BELOW
from gridsocl.engine.learner import whole_vectors
from gridsocl.engine.problem import Problem


class Tools(NamedTuple):
    seen: int
    open: int
    layout: at.Layout
    is_binary: bool
    low: float  # a reward of no units, as the learner gets it
    high: float  # of one unit
    sobol: Array
    normals: Array

    @classmethod
    def of(cls, problem: Problem) -> "Tools":
        step, model = problem.step, problem.model
        low, high = model.reward_values or model.rewards.from_units(np.arange(2.0))
        sizes = float(low - model.origin), float(high - model.origin)
        tables = sequences.sobol(), sequences.normal_quantiles()
        return cls(step.seen, step.open, step.layout, model.rewards.is_binary, *sizes, *tables)


class Runs(NamedTuple):
    seeds: Array
    log_likelihood: Array
    spread: Array  # the weights' relative variance, summed over the times they were evened out
    parents: Array  # [lane]: where each branch came from on the last hidden trial
    progress: Array  # [Sobol dimensions used, whether sampling has begun]
    points: Array  # room for one Sobol dimension
    totals: Array  # room for a number for each run

    @classmethod
    def of(cls, seeds: Array) -> "Runs":
        parents, progress = np.empty(at.MAX_LANES, np.int32), np.zeros(2, np.int64)
        sums, points = np.zeros((3, len(seeds))), np.empty(at.MAX_LANES, np.uint16)
        return cls(seeds, sums[0], sums[1], parents, progress, points, sums[2])


@helper
def weigh_reward(
    tools: Tools, lanes: Array, stand_in: Array, arm: int, reward: float, weight: Array
) -> None:
    """Multiply `weight` by each branch's density of the arm paying `reward`."""
    unit, layout = tools.high - tools.low, tools.layout
    paid, centre, known = (reward - tools.low) / unit, stand_in[arm, 0], stand_in[arm, 1]
    counts, sums = lanes[layout.counts + arm], lanes[layout.sums + arm]
    if tools.is_binary:
        for i in range(len(weight)):
            mean = centre + sums[i] / (known + counts[i])
            weight[i] *= select(paid > 0.5, mean, 1 - mean)
    else:
        for i in range(len(weight)):
            count = known + counts[i]
            gap, inverse = (paid - centre) * count - sums[i], 1 / (count * (count + 1))
            fit = vecmath.exp_below(-0.5 * inverse * gap * gap)
            weight[i] *= fit * count * math.sqrt(inverse) * (1 / math.sqrt(math.tau) / unit)


@helper
def _weigh_outcomes(
    tools: Tools, lanes: Array, stand_in: Array, row: Array, arm: int, weight: Array
) -> None:
    """For a hidden choice of `arm`: the density of the rewards that were seen."""
    for other in range(tools.layout.n_arms):
        reward = row[at.REWARD]
        if other != arm:
            reward = row[tools.layout.forgone + other] if tools.layout.forgone else math.nan
        if reward == reward:
            weigh_reward(tools, lanes, stand_in, other, reward, weight)


@lean_kernel
def normalise(lanes: Array, runs: Runs, count: int) -> None:
    """The runs' logs and reciprocals are taken together, since runs can be very short."""
    weight, mass = lanes[at.WEIGHT], runs.totals[: len(runs.seeds)]
    if count == 1:
        vecmath.copy(weight[: len(mass)], mass)
        vecmath.fill(weight[: len(mass)], 1.0)
    for run in range(len(mass) if count > 1 else 0):
        mass[run] = vecmath.total(weight[run * count : (run + 1) * count])
    for run in range(len(mass)):
        is_alive = mass[run] > 1e-300
        dead = select(mass[run] == mass[run], -math.inf, math.nan)
        runs.log_likelihood[run] += select(is_alive, vecmath.log_normal(mass[run]), dead)
        mass[run] = select(is_alive, 1 / mass[run], 0.0)
    for run in range(len(mass) if count > 1 else 0):
        if mass[run]:
            vecmath.scale(weight[run * count : (run + 1) * count], mass[run])
        else:
            vecmath.fill(weight[run * count : (run + 1) * count], 1 / count)


@lean_kernel
def take_scores(lanes: Array, runs: Runs, count: int) -> None:
    """Weigh the branches by the seen choices that `score_rows` has just scored."""
    logs, weight = lanes[at.TOTAL], lanes[at.WEIGHT]
    if count == 1:
        for run in range(len(runs.seeds)):
            runs.log_likelihood[run] += logs[run]
        return
    for run in range(len(runs.seeds)):
        part = logs[run * count : (run + 1) * count]
        peak = max(vecmath.largest(part), -1e300)
        runs.log_likelihood[run] += peak
        for i in range(count):
            part[i] -= peak
    for i in range(len(runs.seeds) * count):
        weight[i] *= vecmath.exp_below(logs[i])
    normalise(lanes, runs, count)


@helper
def _gather(lanes: Array, parents: Array, first: int, stop: int) -> None:
    spare = lanes[at.SPARE, : len(parents)]
    for slot in range(first, stop):
        source = lanes[slot]
        for i in range(len(parents)):
            spare[i] = source[np.uint32(parents[i])]
        vecmath.copy(spare, source)


@helper
def _split(
    tools: Tools, lanes: Array, stand_in: Array, row: Array, runs: Runs, count: int, room: int
) -> int:
    """Give each branch every child, and return the new count; or 0 if they would not fit."""
    layout, choice, reward = tools.layout, row[at.CHOICE], row[at.REWARD]
    first, stop = (0, layout.n_arms) if choice != choice else (int(choice), int(choice) + 1)
    # The rewards do not depend on the parameters, so the first run's children serve for all.
    fits, best = lanes[layout.label + 1 :], lanes[at.TOTAL, :count]
    vecmath.fill(best, 0.0)
    for arm in range(first, stop):
        vecmath.fill(fits[arm, :count], row[layout.offered + arm] if layout.offered else 1.0)
        if choice != choice:
            _weigh_outcomes(tools, lanes, stand_in, row, arm, fits[arm, :count])
        for i in range(count):
            best[i] = max(best[i], fits[arm, i])
    size, factor = 0, lanes[at.PRODUCT]
    for i in range(count):
        for arm in range(first, stop):
            is_kept = fits[arm, i] > NEGLIGIBLE_BRANCH * best[i] or (arm == first and not best[i])
            for won in range(is_kept * (1 + (reward != reward))):
                if size == room:
                    return 0
                runs.parents[size], factor[size] = i, fits[arm, i]
                lanes[at.CHOSEN, size], lanes[at.PAID, size] = arm, won
                if reward != reward:
                    known = stand_in[arm, 1] + lanes[layout.counts + arm, i]
                    mean = stand_in[arm, 0] + lanes[layout.sums + arm, i] / known
                    factor[size] *= mean if won else 1 - mean
                size += 1
    for run in range(len(runs.seeds)):
        for child in range(np.uint32(size)):
            parent = np.uint32(runs.parents[child] + run * count)
            lane, arm = np.uint32(run * size + child), lanes[at.CHOSEN, child]
            chance = lanes[np.uint32(at.FIRST_CHANCE + np.int32(arm)), parent]
            lanes[at.SPARE, lane] = lanes[at.WEIGHT, parent] * chance * factor[child]
            runs.parents[lane], lanes[at.CHOSEN, lane] = parent, arm
            lanes[at.PAID, lane] = lanes[at.PAID, child]
    total = len(runs.seeds) * size
    vecmath.copy(lanes[at.SPARE, :total], lanes[at.WEIGHT])
    normalise(lanes, runs, size)
    if size > count:  # or else each branch has one child, which is already in its place
        _gather(lanes, runs.parents[:total], layout.parameters, layout.label + 1)
    return size


@helper
def _even_out(lanes: Array, runs: Runs, count: int, room: int, promise: Array) -> bool:
    """Resample each run to `room` branches, unless it has them and their weights are near even.

    `promise`, unless it is empty, is the log of how well each branch should suit later choices.
    """
    effective, worth = 0.0, lanes[at.PAID] if len(promise) else lanes[at.WEIGHT]
    weight = lanes[at.WEIGHT]
    for i in range(len(promise)):
        worth[i] = weight[i] * vecmath.exp_below(promise[i])
    for run in range(len(runs.seeds)):
        part = worth[run * count : (run + 1) * count]
        lanes[at.TOTAL, run] = vecmath.dot(part, part) * count / vecmath.total(part) ** 2
        effective += 1 / lanes[at.TOTAL, run]
    if count == room and effective >= RESAMPLE_BELOW * len(runs.seeds):
        return False
    for run in range(len(runs.seeds)):
        runs.spread[run] += (lanes[at.TOTAL, run] - 1) * runs.progress[1]  # splitting is exact
        offset = sequences.uniform(runs.seeds[run], -1 - runs.progress[0])
        part = worth[run * count : (run + 1) * count]
        runs.log_likelihood[run] += math.log(vecmath.total(part)) if len(promise) else 0.0
        resample(part, offset, run * count, runs.parents[run * room : (run + 1) * room])
    vecmath.fill(weight[: len(runs.seeds) * room], 1 / room)
    return True


@helper
def _levels(tools: Tools, runs: Runs, count: int, is_normal: bool, out: Array) -> None:
    """The next Sobol dimension, with each run's own shift: uniform on (0, 1), or normal."""
    cycle, dimension = divmod(runs.progress[0], sequences.DIMENSIONS)
    spare, stride = runs.points, (sequences.mix(cycle, 0) & 0xFFFF) | 1
    points = spare if cycle else tools.sobol[dimension]
    for i in range(count if cycle else 0):  # reordered, or it would repeat an earlier dimension
        spare[i] = tools.sobol[dimension, np.uint32((i * stride >> 3 ^ i * stride) & 0xFFFF)]
    for run in range(len(runs.seeds)):
        shift = sequences.mix(runs.seeds[run], runs.progress[0]) % sequences.LEVELS
        levels = out[run * count : (run + 1) * count]
        if is_normal:
            for i in range(count):
                levels[i] = tools.normals[np.uint32(points[i] ^ shift)]
        else:
            jitter = sequences.uniform(runs.seeds[run] + 1, runs.progress[0])
            for i in range(count):
                levels[i] = (np.int32(points[i] ^ shift) + jitter) * (1 / sequences.LEVELS)
    runs.progress[0] += 1


@helper
def _draw_choices(tools: Tools, lanes: Array, runs: Runs, count: int) -> None:
    """The chances need not sum to one."""
    size = len(runs.seeds) * count
    left, mass, chosen = lanes[at.TOTAL], lanes[at.PRODUCT], lanes[at.CHOSEN]
    _levels(tools, runs, count, False, left)
    for i in range(size):
        left[i], chosen[i] = left[i] * mass[i], 0.0
    for arm in range(tools.layout.n_arms - 1):
        chance = lanes[at.FIRST_CHANCE + arm]
        for i in range(size):
            left[i] -= chance[i]
            chosen[i] += 1.0 if left[i] > 0 else 0.0


@helper
def _draw_rewards(
    tools: Tools, lanes: Array, stand_in: Array, leans: Array, runs: Runs, count: int, choice: float
) -> None:
    """Each arm's reward leans by `leans[arm]`, in log odds or sds, and the weights make up for it.

    The two spare slots get how far the reward was from its prediction, and the variance of that.
    """
    size, layout, level = len(runs.seeds) * count, tools.layout, lanes[at.TOTAL]
    paid, chosen, known, mean = lanes[at.PAID], lanes[at.CHOSEN], lanes[at.PRODUCT], lanes[at.SPARE]
    excess, spread = lanes[layout.label + 1], lanes[layout.label + 2]
    _levels(tools, runs, count, not tools.is_binary, level)
    for arm in range(layout.n_arms):
        if choice == arm or choice != choice:
            counts, sums, position = (
                lanes[layout.counts + arm],
                lanes[layout.sums + arm],
                float(arm),
            )
            centre, weight = stand_in[arm, 0], stand_in[arm, 1]
            for i in range(size):
                is_chosen, doubt = chosen[i] == position, 1 / (weight + counts[i])
                known[i] = select(is_chosen, doubt, known[i])
                mean[i] = select(is_chosen, centre + sums[i] * doubt, mean[i])
            lean = (math.exp(leans[arm]) if tools.is_binary else leans[arm]) if len(leans) else 0.0
            for i in range(size if len(leans) else 0):
                spread[i] = select(chosen[i] == position, lean, spread[i])
    weights, promise = lanes[at.WEIGHT], lanes[layout.label]
    if tools.is_binary and len(leans):
        for i in range(size):
            odds, norm = spread[i], mean[i] * spread[i] + 1 - mean[i]
            paid[i] = select(level[i] * norm < mean[i] * odds, 1.0, 0.0)
            ratio = select(paid[i] > 0, norm / odds, norm)
            weights[i] *= ratio
            known[i] = ratio
        for i in range(size):
            promise[i] -= vecmath.log_normal(known[i])
            excess[i], spread[i] = paid[i] - mean[i], mean[i] * (1 - mean[i])
    elif tools.is_binary:
        for i in range(size):
            paid[i] = select(level[i] < mean[i], 1.0, 0.0)
    else:
        for i in range(size if len(leans) else 0):
            gain = spread[i] * (level[i] + spread[i] / 2)
            level[i] += spread[i]
            weights[i] *= vecmath.exp_below(-gain)
            promise[i] += gain
        for i in range(size if len(leans) else 0):
            excess[i], spread[i] = level[i], 1.0
        for i in range(size):
            paid[i] = mean[i] + level[i] * math.sqrt(1 + known[i])


@helper
def _sample(
    tools: Tools,
    lanes: Array,
    stand_in: Array,
    leans: Array,
    row: Array,
    runs: Runs,
    count: int,
    room: int,
    shares_point: bool,
) -> None:
    """Give each of `room` branches one child, drawn in proportion to its weight."""
    layout, choice, size = tools.layout, row[at.CHOICE], len(runs.seeds) * count
    first, stop = (0, layout.n_arms) if choice != choice else (int(choice), int(choice) + 1)
    mass, weight = lanes[at.PRODUCT, :size], lanes[at.WEIGHT]
    vecmath.fill(mass, 0.0)
    for arm in range(first, stop):
        chance = lanes[at.FIRST_CHANCE + arm, :size]
        if choice != choice:
            _weigh_outcomes(tools, lanes, stand_in, row, arm, chance)
        for i in range(size):
            mass[i] += chance[i]
    for i in range(size):
        weight[i] *= mass[i]
    normalise(lanes, runs, count)
    parents = runs.parents[: len(runs.seeds) * room]
    promise = lanes[layout.label]
    if _even_out(lanes, runs, count, room, promise[: size if len(leans) else 0]):
        is_alike = shares_point and count == room
        _gather(lanes, parents, layout.states if is_alike else layout.parameters, layout.label + 1)
        for i in range(len(parents) if len(leans) else 0):
            weight[i] *= vecmath.exp_below(-promise[i])
        if choice != choice:
            _gather(lanes, parents, at.FIRST_CHANCE, layout.parameters)
            _gather(lanes, parents, at.PRODUCT, at.PRODUCT + 1)
    else:
        for i in range(len(parents)):
            parents[i] = i
    if choice != choice:
        _draw_choices(tools, lanes, runs, room)
    else:
        vecmath.fill(lanes[at.CHOSEN, : len(parents)], choice)
    if row[at.REWARD] != row[at.REWARD]:
        _draw_rewards(tools, lanes, stand_in, leans, runs, room, choice)


@helper
def _count_rewards(tools: Tools, lanes: Array, stand_in: Array, row: Array, size: int) -> None:
    """Add each branch's reward to its arm, and turn it from units into what the learner gets."""
    layout, choice, reward = tools.layout, row[at.CHOICE], row[at.REWARD]
    paid, chosen, unit = lanes[at.PAID], lanes[at.CHOSEN], tools.high - tools.low
    if reward == reward:
        vecmath.fill(paid[:size], (reward - tools.low) / unit)
    for arm in range(layout.n_arms):
        if choice == arm or choice != choice:
            counts, sums, centre = (
                lanes[layout.counts + arm],
                lanes[layout.sums + arm],
                stand_in[arm, 0],
            )
            forgone = row[layout.forgone + arm] if layout.forgone else math.nan
            is_shown, position = 1.0 if forgone == forgone else 0.0, float(arm)
            other = (forgone - tools.low) / unit - centre if is_shown else 0.0
            for i in range(size):
                is_chosen = chosen[i] == position
                counts[i] += select(is_chosen, 1.0, is_shown)
                sums[i] += select(is_chosen, paid[i] - centre, other)
    if reward == reward:
        vecmath.fill(paid[:size], reward)
    else:
        low, high = tools.low, tools.high
        for i in range(size):
            paid[i] = select(paid[i] == 1, high, low + unit * paid[i])


@lean_kernel
def hidden_trial(
    tools: Tools,
    lanes: Array,
    stand_in: Array,
    leans: Array,
    row: Array,
    runs: Runs,
    count: int,
    room: int,
    shares_point: bool,
) -> int:
    """Take the branches through `row`, and return their new count, which is at most `room`.

    `stand_in[arm]` starts with the mean and count from which the arm's rewards are predicted.
    `leans` may be empty. `shares_point` says that a run's branches all have the same parameters.
    """
    call_step(tools.open, lanes, whole_vectors(len(runs.seeds) * count), row, at.CHOOSE)
    is_discrete, size = tools.is_binary or row[at.REWARD] == row[at.REWARD], 0
    if is_discrete and not runs.progress[1]:
        size = _split(tools, lanes, stand_in, row, runs, count, room)
    if len(leans) and size:  # a split leans nowhere
        vecmath.fill(lanes[tools.layout.label + 1, : len(runs.seeds) * size], 0.0)
        vecmath.fill(lanes[tools.layout.label + 2, : len(runs.seeds) * size], 0.0)
    if not size:
        _sample(tools, lanes, stand_in, leans, row, runs, count, room, shares_point)
        size, runs.progress[1] = room, 1
    _count_rewards(tools, lanes, stand_in, row, len(runs.seeds) * size)
    call_step(tools.open, lanes, whole_vectors(len(runs.seeds) * size), row, at.LEARN)
    return size


@lean_kernel
def seen_reward(
    tools: Tools, lanes: Array, stand_in: Array, arm: int, reward: float, size: int
) -> None:
    """Take in a reward whose arm is known. A fit does this once for all branches, beforehand."""
    weigh_reward(tools, lanes, stand_in, arm, reward, lanes[at.WEIGHT, :size])
    paid = (reward - tools.low) / (tools.high - tools.low) - stand_in[arm, 0]
    counts, sums = lanes[tools.layout.counts + arm], lanes[tools.layout.sums + arm]
    for i in range(size):
        counts[i] += 1
        sums[i] += paid
