"""The backward pass of the two-arm filter, which conditions each trial on the later ones."""

import numpy as np

from gridsocl.engine import rules
from gridsocl.engine.jit import Array, hot, kernel, wide_vectors
from gridsocl.engine.node_filter import (
    Branches,
    Track,
    carry_first,
    carry_second,
    clear,
    filter_pair,
    is_sticky_in,
    remembered,
    scratch_for,
    track,
    two_arm_chance,
)
from gridsocl.engine.problem import SEEN, Run
from gridsocl.engine.tally import Tally, add_moments, add_reward


@kernel
def _transposed(arm: Track, slot: int, choice: int, t: int) -> Array:
    """The matrix that takes a function of the nodes after trial t to the nodes before it."""
    matrix = np.zeros((arm.size[t], arm.size[t + 1]))
    for old in range(arm.size[t]):
        for new in range(arm.size[t + 1]):
            is_carried = slot != SEEN and arm.carried[slot]
            matrix[old, new] = arm.carry[slot, choice, new, old] if is_carried else old == new
    return matrix


@hot
def _fill_chances(first: Array, second: Array, last: int, policy: Array, out: Array) -> None:
    wide_vectors()
    for choice in range(2):
        for a in range(len(first)):
            for b in range(len(second)):
                gap = (first[a] - second[b]) * (1 - 2 * choice)
                for lane in range(policy.shape[1]):
                    out[choice, a, b, lane] = two_arm_chance(gap, choice, last, policy, lane)


@kernel
def _smooth_pair(
    run: Run,
    branches: Branches,
    means: tuple[int, int],
    tracks: tuple[Track, Track],
    learning: Array,
    policy: Array,
    history: Array,
    mass: Array,
    tally: Tally,
    chosen: Array,
) -> None:
    """Walk back through `history`, adding `mass[lane]` to the tally and to `chosen[slot, arm]`."""
    end, lanes, is_sticky = len(run.choice), len(mass), is_sticky_in(policy)
    shape = history.shape[1:]
    later, pulled, partly = np.ones(shape), np.ones(shape), np.empty(shape)
    ahead, chances, norm = np.empty(shape), np.empty((2, *shape)), np.empty(lanes)
    for t in range(end, -1, -1):
        nodes = tracks[0].nodes[t, : tracks[0].size[t]], tracks[1].nodes[t, : tracks[1].size[t]]
        rows, columns = len(nodes[0]), len(nodes[1])
        slot = run.slot[t] if t < end else len(chosen) - 1
        choices = (0, 2)
        if t < end and run.choice[t] != rules.NO_ARM:
            choices = run.choice[t], run.choice[t] + 1
        lasts, fit = remembered(run, t, is_sticky), np.ones(2)

        for choice in range(choices[0], choices[1] if t < end else 0):
            if slot != SEEN:
                fit[choice] = branches.fit[choice, means[choice], slot]
            source = later[choice if is_sticky else rules.NO_ARM]
            first, second = [_transposed(arm, slot, choice, t) for arm in tracks]
            clear(pulled[choice], rows, columns)
            # The unchosen arm goes first, as a hidden reward needs that half-way result.
            if choice == 0:
                clear(partly[0], first.shape[1], columns)
                carry_second(second, source, first.shape[1], partly[0])
                carry_first(first, partly[0], columns, pulled[0])
            else:
                clear(partly[1], rows, second.shape[1])
                carry_first(first, source, second.shape[1], partly[1])
                carry_second(second, partly[1], rows, pulled[1])

        norm[:] = 0.0
        for last in range(*lasts):
            _fill_chances(nodes[0], nodes[1], last, policy, chances[last])
            clear(later[last], rows, columns)
            for choice in range(*choices):
                for a in range(rows):
                    for b in range(columns):
                        for lane in range(lanes):
                            step = chances[last, choice, a, b, lane] * fit[choice]
                            step *= pulled[choice, a, b, lane]
                            later[last, a, b, lane] += step
                            norm[lane] += history[t, last, a, b, lane] * step
        for lane in range(lanes):
            norm[lane] = mass[lane] / norm[lane] if norm[lane] > 1e-250 else 0.0

        for choice in range(*choices):
            is_hidden = t < end and slot != SEEN and branches.reward_hidden[slot]
            clear(ahead[choice], rows, columns)
            for last in range(*lasts):
                for a in range(rows):
                    for b in range(columns):
                        weight = own = 0.0
                        for lane in range(lanes):
                            chance = chances[last, choice, a, b, lane]
                            before = history[t, last, a, b, lane] * chance * norm[lane]
                            ahead[choice, a, b, lane] += before
                            weight += before * fit[choice] * pulled[choice, a, b, lane]
                            own += before * fit[choice] * pulled[choice, a, b, lane] * chance
                        add_moments(tally.belief[t, 0], nodes[0][a] - run.q0, weight)
                        add_moments(tally.belief[t, 1], nodes[1][b] - run.q0, weight)
                        tally.chance[t, choice] += own
                        tally.chance[t, 1 - choice] += weight - own
                        tally.chosen_chance[t] += own
                        tally.chosen[t, choice] += weight
                        if slot != SEEN:
                            chosen[slot, choice] += weight
                        if t < end and not is_hidden:
                            belief = nodes[choice][b if choice else a]
                            add_reward(tally, run, t, run.reward[t], belief, weight)
            if is_hidden:
                new = tracks[choice].nodes[t + 1, : tracks[choice].size[t + 1]]
                link = np.zeros((len(nodes[choice]), len(new)))
                for a in range(rows):
                    for b in range(columns):
                        for j in range(len(new)):
                            after = partly[1, a, j] if choice else partly[0, j, b]
                            for lane in range(lanes):
                                link[b if choice else a, j] += (
                                    ahead[choice, a, b, lane] * after[lane]
                                )
                rewards, carry = (
                    branches.reward[choice, means[choice]],
                    tracks[choice].by_reward[slot],
                )
                for i in range(len(link)):
                    for k in range(len(rewards)):
                        weight = 0.0
                        for j in range(len(new)):
                            weight += link[i, j] * carry[i, k, j]
                        add_reward(tally, run, t, rewards[k], nodes[choice][i], weight)

        for last in range(*lasts):
            for a in range(rows):
                for b in range(columns):
                    for lane in range(lanes):
                        later[last, a, b, lane] *= norm[lane]


@kernel
def smooth_row(
    run: Run,
    branches: Branches,
    learning: Array,
    policy: Array,
    mass: Array,
    limit: int,
    tally: Tally,
) -> Array:
    """Add `mass[mean, mean, lane]` to the tally.

    Returns p(mean, mean, choice) as [mean, mean, slot, arm], with the next trial as a last slot.
    """
    lanes, slots = policy.shape[1], len(branches.share)
    chosen = np.zeros((mass.shape[0], mass.shape[1], slots + 1, 2))
    history = np.empty((len(run.choice) + 1, 2, limit, limit, lanes))
    fit, scratch, unused = np.empty((2, slots)), scratch_for(limit, lanes), np.empty(lanes)
    first_arm, second_arm = np.int64(0), np.int64(1)
    seconds = [track(run, branches, learning, second_arm, j, limit) for j in range(mass.shape[1])]
    for i in range(mass.shape[0]):
        first = track(run, branches, learning, first_arm, i, limit)
        for j in range(mass.shape[1]):
            if mass[i, j].sum() > 1e-10:
                for slot in range(slots):
                    fit[0, slot], fit[1, slot] = branches.fit[0, i, slot], branches.fit[1, j, slot]
                filter_pair(run, fit, first, seconds[j], policy, history, scratch, unused)
                tracks, out = (first, seconds[j]), chosen[i, j]
                _smooth_pair(
                    run, branches, (i, j), tracks, learning, policy, history, mass[i, j], tally, out
                )
    return chosen
