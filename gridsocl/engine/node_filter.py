"""The two-arm forward filter, whose cost is linear in the trials however many are hidden.

Given the learning rates and an arm's mean, that arm's belief is held on a few nodes. A seen trial
moves them. A hidden one splits each into atoms, which the Gauss rule of those atoms replaces; the
joint weights are carried over by Lagrange interpolation. Carried weights can be negative.
"""

from typing import Any, NamedTuple

import numpy as np

from gridsocl.engine import rules, vecmath
from gridsocl.engine.gauss import gauss_rule
from gridsocl.engine.jit import Array, hot, inline, kernel, wide_vectors
from gridsocl.engine.problem import SEEN, Run


class Branches(NamedTuple):
    """What each hidden trial may have been."""

    share: Array  # [slot, choice]: a rough probability, which places nodes; zero drops the branch
    fit: Array  # [arm, mean node, slot]: the seen reward's scaled density, or one if it is hidden
    reward: Array  # [arm, mean node, k]: a quadrature rule for a hidden reward
    reward_weight: Array
    reward_hidden: Array  # [slot]
    by_reward: bool  # whether tracks keep what the backward pass needs


class Track(NamedTuple):
    """One arm's nodes before each trial, and the matrices between them."""

    size: Array  # [t]
    nodes: Array  # [t, node]
    carry: Array  # [slot, choice, new node, old node]
    carried: Array  # [slot]: false where the nodes only moved
    by_reward: Array  # [slot, old node, k, new node]: the chosen arm's carry, before summing over k


@inline
def moved(belief: float, chosen: bool, reward: float, q0: float, learning: Array) -> float:
    if chosen:
        return rules.chosen_belief(belief, reward, learning)
    return rules.unchosen_belief(belief, q0, learning)


@inline
def split(
    nodes: Array, chosen: bool, rewards: Array, q0: float, learning: Array, atoms: Array
) -> None:
    """Fill `atoms[node * len(rewards) + k]` with where each node goes."""
    for i in range(len(nodes)):
        for k in range(len(rewards)):
            atoms[i * len(rewards) + k] = moved(nodes[i], chosen, rewards[k], q0, learning)


@kernel
def track(run: Run, branches: Branches, learning: Array, arm: Any, mean: int, limit: int) -> Track:
    trials, slots = len(run.choice), len(branches.share)
    size, nodes = np.ones(trials + 1, np.int64), np.full((trials + 1, limit), run.q0)
    carry, carried = np.zeros((slots, 2, limit, limit)), np.zeros(slots, np.bool_)
    by_reward = np.empty((slots * branches.by_reward, limit, branches.reward.shape[2], limit))
    weights, certain = np.full(limit, 1.0), np.full(1, 1.0)
    atoms = np.empty(limit * (branches.reward.shape[2] + 1))
    mass = np.empty(len(atoms))
    for t in range(trials):
        slot, choice = run.slot[t], run.choice[t]
        is_unpaid = slot != SEEN and branches.reward_hidden[slot]
        if choice != rules.NO_ARM and not (choice == arm and is_unpaid):
            size[t + 1] = size[t]
            for i in range(size[t]):
                nodes[t + 1, i] = moved(nodes[t, i], choice == arm, run.reward[t], run.q0, learning)
            continue
        old, paid = nodes[t, : size[t]], run.reward[t : t + 1]
        rewards = branches.reward[arm, mean] if is_unpaid else paid
        if_chosen = branches.reward_weight[arm, mean] if is_unpaid else certain
        used = 0
        for choice in range(2):
            if branches.share[slot, choice] > 0:
                chances = if_chosen if choice == arm else certain
                split(old, choice == arm, rewards[: len(chances)], run.q0, learning, atoms[used:])
                for i in range(len(old)):
                    for k in range(len(chances)):
                        mass[used] = branches.share[slot, choice] * weights[i] * chances[k]
                        used += 1
        basis = gauss_rule(atoms[:used], mass[:used], nodes[t + 1], weights)
        size[t + 1], carried[slot], used = len(basis), True, 0
        for choice in range(2):
            if branches.share[slot, choice] > 0:
                chances = if_chosen if choice == arm else certain
                for i in range(len(old)):
                    for k in range(len(chances)):
                        for new in range(size[t + 1]):
                            carry[slot, choice, new, i] += basis[new, used] * chances[k]
                            if branches.by_reward and choice == arm:
                                by_reward[slot, i, k, new] = basis[new, used] * chances[k]
                        used += 1
    return Track(size, nodes, carry, carried, by_reward)


@inline
def _logistic(odds: float) -> float:
    return 1 / (1 + vecmath.exp(min(-odds, 300.0)))


@inline
def two_arm_chance(gap: float, choice: int, last: int, policy: Array, lane: int) -> float:
    """The probability of `choice`, whose belief is `gap` above the other arm's."""
    odds = rules.advantage(gap, choice, 1 - choice, last, policy, lane)
    return rules.with_lapses(_logistic(odds), 2, policy, lane)


@hot
def _weigh(
    weights: Array,
    first: Array,
    second: Array,
    choice: int,
    last: int,
    policy: Array,
    factor: Array,
    out: Array,
) -> None:
    """Add `weights[a, b, lane]`, times `factor[lane]` and the chance of `choice`, to `out`."""
    wide_vectors()
    for a in range(len(first)):
        for b in range(len(second)):
            gap = (first[a] - second[b]) * (1 - 2 * choice)
            for lane in range(len(factor)):
                chance = two_arm_chance(gap, choice, last, policy, lane)
                out[a, b, lane] += weights[a, b, lane] * factor[lane] * chance


@hot
def carry_first(matrix: Array, weights: Array, columns: int, out: Array) -> None:
    """out[new, b] += matrix[new, old] @ weights[old, b]."""
    wide_vectors()
    span = columns * weights.shape[2]
    for new in range(matrix.shape[0]):
        target = out[new].flat
        for old in range(matrix.shape[1]):
            entry, source = matrix[new, old], weights[old].flat
            for i in range(span):
                target[i] += entry * source[i]


@hot
def carry_second(matrix: Array, weights: Array, rows: int, out: Array) -> None:
    """out[a, new] += matrix[new, old] @ weights[a, old], three terms to a pass."""
    wide_vectors()
    last = matrix.shape[1] - 1
    for a in range(rows):
        for new in range(matrix.shape[0]):
            target = out[a, new]
            for old in range(0, last + 1, 3):
                i, j, k = old, min(old + 1, last), min(old + 2, last)
                u, v, w = matrix[new, i], matrix[new, j] * (j > i), matrix[new, k] * (k > j)
                x, y, z = weights[a, i], weights[a, j], weights[a, k]
                for lane in range(len(target)):
                    target[lane] += u * x[lane] + v * y[lane] + w * z[lane]


@inline
def clear(weights: Array, rows: int, columns: int) -> None:
    for a in range(rows):
        row = weights[a].flat
        for i in range(columns * weights.shape[2]):
            row[i] = 0.0


@inline
def remembered(run: Run, t: int, is_sticky: bool) -> tuple[int, int]:
    """The range of previous choices that trial `t` must tell apart."""
    if t == 0 or not is_sticky:
        return rules.NO_ARM, rules.NO_ARM + 1
    return (
        (0, 2) if run.choice[t - 1] == rules.NO_ARM else (run.choice[t - 1], run.choice[t - 1] + 1)
    )


class Scratch(NamedTuple):
    weighed: Array  # [a, b, lane]
    half: Array
    scale: Array  # [lane]: the size of the weights
    unit: Array  # what brings that near one
    factor: Array


@kernel
def scratch_for(limit: int, lanes: int) -> Scratch:
    shape = limit, limit, lanes
    by_lane = np.empty((3, lanes))
    return Scratch(np.empty(shape), np.empty(shape), by_lane[0], by_lane[1], by_lane[2])


@inline
def is_sticky_in(policy: Array) -> bool:
    return policy[rules.STICKINESS, 0] != 0 or policy[rules.STICKINESS, -1] != 0


@hot
def filter_pair(
    run: Run,
    fit: Array,
    first: Track,
    second: Track,
    policy: Array,
    history: Array,
    scratch: Scratch,
    log_scale: Array,
) -> None:
    """Fill `log_scale` with each lane's log likelihood, for one learning row and pair of means.

    `history[t % len(history), last choice, a, b, lane]` receives the weights before trial t, up
    to a factor in each lane. `fit[choice, slot]` is the seen reward's density on each branch.
    """
    wide_vectors()
    lanes, is_sticky = policy.shape[1], is_sticky_in(policy)
    beta, has_only_beta = policy[rules.BETA], rules.has_only_beta(policy)
    weighed, half, scale, unit, factor = scratch
    for lane in range(lanes):
        log_scale[lane], scale[lane], history[0, rules.NO_ARM, 0, 0, lane] = 0.0, 1.0, 1.0
    at = 0
    for t in range(len(run.choice)):
        now, at = history[at], (at + 1) * (at + 1 < len(history))
        then, slot = history[at], run.slot[t]
        rows, columns = first.size[t], second.size[t]
        new_rows, new_columns = first.size[t + 1], second.size[t + 1]
        for lane in range(lanes):
            log_unit, unit[lane] = vecmath.nearby_power_of_two(scale[lane])
            log_scale[lane] += log_unit
            scale[lane] = 1e-280
        last, stop = remembered(run, t, is_sticky)
        if slot == SEEN and stop == last + 1:  # the usual trial, in one pass
            choice = run.choice[t]
            kept = choice if is_sticky else rules.NO_ARM
            for a in range(rows):
                for b in range(columns):
                    gap = (first.nodes[t, a] - second.nodes[t, b]) * (1 - 2 * choice)
                    source, result = now[last, a, b], then[kept, a, b]
                    if has_only_beta:  # a loop of its own, with fewer loads
                        for lane in range(lanes):
                            chance = _logistic(beta[lane] * gap)
                            result[lane] = weight = source[lane] * unit[lane] * chance
                            scale[lane] += abs(weight)
                        continue
                    for lane in range(lanes):
                        chance = two_arm_chance(gap, choice, last, policy, lane)
                        result[lane] = weight = source[lane] * unit[lane] * chance
                        scale[lane] += abs(weight)
            continue
        for last in range(*remembered(run, t + 1, is_sticky)):
            clear(then[last], new_rows, new_columns)
        for choice in range(2):
            if run.choice[t] == 1 - choice:
                continue
            out = then[choice if is_sticky else rules.NO_ARM]
            moves_first = slot != SEEN and first.carried[slot]
            moves_second = slot != SEEN and second.carried[slot]
            target = out
            if moves_first or moves_second:
                target = weighed
                clear(weighed, rows, columns)
            for lane in range(lanes):
                factor[lane] = (1.0 if slot == SEEN else fit[choice, slot]) * unit[lane]
            nodes = first.nodes[t, :rows], second.nodes[t, :columns]
            for last in range(*remembered(run, t, is_sticky)):
                _weigh(now[last], nodes[0], nodes[1], choice, last, policy, factor, target)
            if moves_first:
                target = out
                if moves_second:
                    target = half
                    clear(half, new_rows, columns)
                carry_first(first.carry[slot, choice, :new_rows, :rows], weighed, columns, target)
            if moves_second:
                matrix = second.carry[slot, choice, :new_columns, :columns]
                carry_second(matrix, target, new_rows, out)
        for last in range(*remembered(run, t + 1, is_sticky)):
            for a in range(new_rows):
                for b in range(new_columns):
                    for lane in range(lanes):
                        scale[lane] += abs(then[last, a, b, lane])

    end = len(run.choice)
    for lane in range(lanes):
        total = 0.0
        for last in range(*remembered(run, end, is_sticky)):
            for a in range(first.size[end]):
                for b in range(second.size[end]):
                    total += history[at, last, a, b, lane]
        # A total that is not positive is unresolved. It gets little mass, and a rival may disagree.
        log_scale[lane] += vecmath.log(max(total, 1e-6 * scale[lane]))


@kernel
def filter_rows(
    run: Run, branches: Branches, learning: Array, policy: Array, means: Array, limit: int
) -> Array:
    """`filter_pair` for every pair of the `means[arm]` nodes, as [row, mean, mean, lane]."""
    out = np.empty((len(learning), means[0], means[1], policy.shape[1]))
    history = np.empty((2, 2, limit, limit, policy.shape[1]))
    fit, scratch = np.empty((2, len(branches.share))), scratch_for(limit, policy.shape[1])
    first_arm, second_arm = np.int64(0), np.int64(1)  # literals would each compile their own copy
    for row in range(len(learning)):
        seconds = [
            track(run, branches, learning[row], second_arm, j, limit) for j in range(means[1])
        ]
        for i in range(means[0]):
            first = track(run, branches, learning[row], first_arm, i, limit)
            for j in range(means[1]):
                for slot in range(fit.shape[1]):
                    fit[0, slot], fit[1, slot] = branches.fit[0, i, slot], branches.fit[1, j, slot]
                filter_pair(run, fit, first, seconds[j], policy, history, scratch, out[row, i, j])
    return out
