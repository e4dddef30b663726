"""Takes weighted paths through the learner again, and tallies what it did on each row."""

from typing import Final, NamedTuple

import numpy as np

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import vecmath
from gridsocl.engine.base.jit import Array, call_step, helper, kernel, lean_kernel, reduction
from gridsocl.engine.base.threads import in_threads, slices
from gridsocl.engine.base.tuning import LANES_IN_CACHE
from gridsocl.engine.learner import Step, whole_vectors

CHANCE_OF_CHOICE: Final = 0
REWARD: Final = 1  # and its square
SURPRISE: Final = 3  # the reward less the belief in its arm, and its square


class Tally(NamedTuple):
    """Posterior means over rows. Rewards and beliefs are measured from the problem's origin."""

    states: Array  # [row, state and arm, (mean, square)], after the row
    chance: Array  # [row, arm]
    chosen: Array  # [row, arm]
    outcome: Array  # [row, CHANCE_OF_CHOICE ...]


@reduction
def _add_moments(weight: Array, values: Array, out: Array) -> None:
    first = second = 0.0
    for i in range(len(weight)):
        first += weight[i] * values[i]
        second += weight[i] * values[i] * values[i]
    out[0] += first
    out[1] += second


@helper
def _tally_choice(
    layout: at.Layout,
    lanes: Array,
    belief: int,
    weight: Array,
    tally: Tally,
    row: int,
    choice: float,
) -> None:
    chosen, paid, chance, surprise = (
        lanes[at.CHOSEN],
        lanes[at.PAID],
        lanes[at.TOTAL],
        lanes[at.SPARE],
    )
    for arm in range(layout.n_arms):
        of_arm, held, is_chosen = (
            lanes[at.FIRST_CHANCE + arm],
            lanes[belief + arm],
            lanes[at.PRODUCT],
        )
        tally.chance[row, arm] += vecmath.dot(weight, of_arm)
        if choice == arm or choice != choice:
            for i in range(len(weight)):
                is_chosen[i] = 1.0 if chosen[i] == arm else 0.0
                chance[i] = of_arm[i] if chosen[i] == arm else chance[i]
                surprise[i] = paid[i] - held[i] if chosen[i] == arm else surprise[i]
            tally.chosen[row, arm] += vecmath.dot(weight, is_chosen)
    tally.outcome[row, CHANCE_OF_CHOICE] += vecmath.dot(weight, chance)
    _add_moments(weight, paid, tally.outcome[row, REWARD:])
    _add_moments(weight, surprise, tally.outcome[row, SURPRISE:])


@lean_kernel
def _replay(
    seen: int,
    open_step: int,
    layout: at.Layout,
    lanes: Array,
    rows: Array,
    values: Array,
    fillings: Array,
    weights: Array,
    belief: int,
    tally: Tally,
    trace: Array,
) -> None:
    for first in range(0, len(weights), LANES_IN_CACHE):
        weight = weights[first : first + LANES_IN_CACHE]
        part, size, passed = slice(first, first + len(weight)), whole_vectors(len(weight)), 0
        for parameter in range(len(values)):
            vecmath.copy(values[parameter, part], lanes[layout.parameters + parameter])
        for t in range(len(rows)):
            row = rows[t]
            if row[at.KIND] == at.HIDDEN:
                vecmath.copy(fillings[0, passed, part], lanes[at.CHOSEN])
                vecmath.copy(fillings[1, passed, part], lanes[at.PAID])
                passed += 1
            else:
                vecmath.fill(lanes[at.CHOSEN, :size], row[at.CHOICE])
                vecmath.fill(lanes[at.PAID, :size], row[at.REWARD])
            if len(tally.chance) and row[at.KIND] != at.START:
                call_step(open_step, lanes, size, row, at.CHOOSE)
                _tally_choice(layout, lanes, belief, weight, tally, t, row[at.CHOICE])
            if row[at.KIND] == at.HIDDEN or row[at.KIND] == at.SEEN:
                call_step(open_step, lanes, size, row, at.LEARN)
            else:
                call_step(seen, lanes, size, row, 1)
            for slot in range(tally.states.shape[1]):
                _add_moments(weight, lanes[layout.states + slot], tally.states[t, slot])
            for arm in range(trace.shape[1]):
                vecmath.copy(lanes[belief + arm, : len(weight)], trace[t, arm, first:])


def _run(step: Step, state: int, arrays: tuple[Array, ...], tallies: bool, trace: Array) -> Tally:
    layout, count = step.layout, len(arrays[0])
    slots, by_arm = (layout.counts - layout.states) * tallies, (count * tallies, layout.n_arms)
    tally = Tally(
        np.zeros((count, slots, 2)), np.zeros(by_arm), np.zeros(by_arm), np.zeros((count, 5))
    )
    belief, lanes = layout.states + state * layout.n_arms, at.scratch_lanes(layout)
    rows, values, fillings, weight = map(np.ascontiguousarray, arrays)
    _replay(
        step.seen,
        step.open,
        layout,
        lanes,
        rows,
        values,
        fillings,
        weight,
        belief,
        tally,
        trace,
    )
    return tally


def tally_paths(
    step: Step, rows: Array, values: Array, fillings: Array, weight: Array, state: int
) -> Tally:
    """`state` is the one that surprise is measured against."""
    weight, no_trace = weight / weight.sum(), np.empty((0, 0, 0), np.float32)

    def work(part: slice) -> Tally:
        return _run(
            step, state, (rows, values[:, part], fillings[..., part], weight[part]), True, no_trace
        )

    parts = in_threads(work, slices(len(weight), 3 * step.seconds * len(rows)))
    total = next(parts)
    for part in parts:
        for sums, more in zip(total, part, strict=True):
            sums += more
    return total


def trace_state(step: Step, rows: Array, values: Array, fillings: Array, state: int) -> Array:
    """One state after each row, as [row, arm, path]."""
    trace = np.empty((len(rows), step.layout.n_arms, values.shape[1]), np.float32)
    _run(step, state, (rows, values, fillings, np.ones(values.shape[1])), False, trace)
    return trace


@kernel
def play(
    seen: int,
    open_step: int,
    layout: at.Layout,
    lanes: Array,
    rows: Array,
    values: Array,
    payouts: Array,
    levels: Array,
) -> Array:
    """Let the learner choose, at each of `values[:, run]`. Returns the choices as [run, row].

    `payouts[run, row, arm]` is what each arm would pay. The rows say what is offered and shown,
    and what was watched. A choice is NaN where the probabilities are.
    """
    choices, row, per_batch = np.empty(levels.shape), np.empty(rows.shape[1]), LANES_IN_CACHE
    for t in range(len(rows)):
        if layout.forgone or rows[t, at.KIND] == at.WATCHED:
            per_batch = 1  # such rewards reach the learner through the row, which lanes share
    for first in range(0, len(levels), per_batch):
        count = min(per_batch, len(levels) - first)
        for parameter in range(len(values)):
            vecmath.copy(
                values[parameter, first : first + count], lanes[layout.parameters + parameter]
            )
        for t in range(len(rows)):
            vecmath.copy(rows[t], row)
            for arm in range(layout.n_arms * (layout.forgone > 0)):
                row[layout.forgone + arm] += payouts[first, t, arm] - rows[t, layout.forgone + arm]
            if row[at.KIND] != at.SEEN and row[at.KIND] != at.HIDDEN:
                if row[at.CHOICE] == row[at.CHOICE] and row[at.REWARD] == row[at.REWARD]:
                    row[at.REWARD] = payouts[first, t, int(row[at.CHOICE])]
                vecmath.fill(choices[first : first + count, t], row[at.CHOICE])
                call_step(seen, lanes, whole_vectors(count), row, 1)
                continue
            call_step(open_step, lanes, whole_vectors(count), row, at.CHOOSE)
            for i in range(count):
                left, chosen = levels[first + i, t], -1
                for arm in range(layout.n_arms):
                    chance = lanes[at.FIRST_CHANCE + arm, i]
                    chosen = arm if (left >= 0) & (chance > 0) else chosen
                    left -= chance
                choices[first + i, t] = lanes[at.CHOSEN, i] = chosen if chosen >= 0 else np.nan
                lanes[at.PAID, i] = payouts[first + i, t, chosen]
            call_step(open_step, lanes, whole_vectors(count), row, at.LEARN)
    return choices
