"""The source of a learner's three compiled steps, each of which works on `n` lanes.

    seen     `step(lanes, n, rows, n_rows)` goes through rows on which nothing is hidden, and scores
             the choices
    open     `step(lanes, n, rows, action)` does part of a trial: gives each arm's probability,
             alone or with the row's time; draws a time; or learns from each lane's own outcome
    report   `step(lanes, n, rows, unused)` computes the learner's regressors from each lane's own
             outcome

A *lane* is one parameter point on one history of trials, with its numbers in *slots*, and a *row*
is a trial (see `base.layout`). Each function here returns text, or adds lines to a `Loop`:
`loop.do("sub", a, b)` writes the line for a - b, and returns the name of its variable.

With preferences x, the log probability of a softmax choice c is

    log p(c) = (x[c] - max x) - log(sum over offers a of exp(x[a] - max x)).

The seen step adds the first term to the slot TOTAL and multiplies the sum into PRODUCT, so that one
log serves for many trials. Between two arms, with d the chosen arm's lead, that is

    log p(c) = min(d, 0) - log(1 + exp(-|d|)).

For any other kind of choice, the whole log probability goes into TOTAL.

The learner's states are updated by one of its *methods*: "start", "learn", "watch" (on another's
trial) or "without_feedback". If it can be invalid, `graph.checks[0]` says whether its present
states are valid. A learner whose update would leave it invalid keeps its old states, so that no NaN
spreads, and its lane loses all its likelihood.

A *context* is a cue or situation with its own payoffs. A state is *shared* by all contexts, or each
has its *own* copy, or it is a *table* with a value for each, which the learner sees whole.

A row whose context is hidden may be in several, and each step runs once for each of those. Where a
lane holds several contexts, that one's own states are copied to the slots `present` before, and
back after. So the cost of a row does not depend on the other contexts, and the loops' addresses
stay constants. In the open and report steps, a lane `takes_part` only if it chose an arm in that
context.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import single, vecmath
from gridsocl.engine.base.jit import select, wide_vectors
from gridsocl.engine.learner import beta_draws, wiener
from gridsocl.engine.learner.loop import ONE, ZERO, Diffusion, Loop, Passage, Value, number
from gridsocl.engine.learner.slots import Slots

# The globals of a step's source.
NAMES = {
    "exp": vecmath.exp,
    "exp_unchecked": vecmath.exp_unchecked,
    "log": vecmath.log,
    "power": vecmath.power,
    "normal_cdf": vecmath.normal_cdf,
    "thompson": beta_draws.work_out,
    "chance_of": beta_draws.chance_of,
    "log_density": wiener.log_density,
    "chance_ever": wiener.chance_ever,
    "chance_by": wiener.chance_by,
    "chance_after": wiener.chance_after,
    "time_at": wiener.time_at,
    "sqrt": np.sqrt,
    "floor": np.floor,
    "real": np.float64,
    "inf": math.inf,
    "nan": math.nan,
    "select": select,
    "wide_vectors": wide_vectors,
}
# Those of a step in single precision, which has no diffusion and no Thompson draws.
SINGLE_NAMES = NAMES | {
    "exp": single.exp,
    "exp_unchecked": single.exp_unchecked,
    "log": single.log,
    "power": single.power,
    "normal_cdf": single.normal_cdf,
    "real": np.float32,
}

# Rounding lets probabilities miss a sum of one, and fall below zero, by this much.
SLACK = 1e-6
LEAST_CHANCE = -1e-9


def _preferences(loop: Loop) -> list[str] | None:
    """If the choice is a softmax and nothing else: what it is of, with -inf if not on offer."""
    operation, *arguments = loop.graph.nodes[loop.graph.choose]
    return loop.on_offer(loop.value(arguments[0])) if operation == "softmax" else None


def _odds_of_less_liked(loop: Loop, gap: str) -> str:
    """exp(-|gap|). A softmax between two arms needs no other exp."""
    return loop.do("exp_unchecked", loop.do("neg", loop.do("abs", gap)))


def _if_valid(loop: Loop, value: Value, otherwise: Value) -> Any:
    """A learner that starts out invalid has no likelihood, and must not add a NaN to that."""
    if not loop.graph.checks:
        return value
    return loop.map("where", loop.holds(loop.graph.checks[0]), value, otherwise)


def _chances(loop: Loop) -> list[str]:
    """The probabilities among the arms on offer, or NaN if the learner's are not probabilities."""
    if loop.graph.is_timed:
        return loop.each(loop.value(loop.graph.choose))
    preferences = _preferences(loop)
    if preferences is None:
        return _among_offers(loop, loop.each(loop.value(loop.graph.choose)))
    if len(preferences) != 2:
        return loop.each(loop.value(loop.graph.choose))
    gap = loop.do("sub", *preferences)
    odds = _odds_of_less_liked(loop, gap)
    larger = loop.do("div", ONE, loop.do("add", ONE, odds))
    smaller = loop.do("mul", odds, larger)
    return loop.map("where", loop.do("less", gap, ZERO), [smaller, larger], [larger, smaller])


def _among_offers(loop: Loop, given: list[str]) -> list[str]:
    """Check that `given` sums to one, over all arms or over the offers, and rescale it to those."""

    def miss(chances: list[str]) -> str:
        return loop.do("abs", loop.do("sub", loop.fold("add", chances), ONE))

    offered = loop.leaf("offered")
    kept = loop.map("where", offered, loop.map("larger", ZERO, given), ZERO)
    least_miss = miss(given)
    factor = ONE
    if loop.layout.offered:  # This column is 0 if every arm is always on offer.
        least_miss = loop.do("smaller", least_miss, miss(kept))
        # With no weight on any offer, all the offers are alike.
        has_weight = loop.do("less", ZERO, loop.fold("add", kept))
        kept = loop.map("where", has_weight, kept, offered)
        factor = loop.do("div", ONE, loop.fold("add", kept))
    sums_to_one = loop.do("less", least_miss, number(SLACK))
    none_is_negative = loop.do("less", number(LEAST_CHANCE), loop.fold("smaller", given))
    are_probabilities = loop.do("mul", sums_to_one, none_is_negative)
    return loop.map("mul", kept, loop.do("where", are_probabilities, factor, "nan"))


def _of_choice(loop: Loop, values: list[str]) -> str:
    """The chosen arm's value."""
    return loop.pick(loop.leaf("chosen"), values)


def _add_score(loop: Loop, log_numerator: str, denominator: str = ONE) -> None:
    """Multiply the lane's likelihood by exp(`log_numerator`) / `denominator`."""
    loop.combine(at.TOTAL, "add", _if_valid(loop, log_numerator, ZERO))
    loop.combine(at.PRODUCT, "mul", _if_valid(loop, denominator, ONE))


def _score_choice(loop: Loop) -> None:
    preferences = _preferences(loop)
    if preferences is None:
        _add_score(loop, loop.do("log", _of_choice(loop, _chances(loop))))
    elif len(preferences) == 2:
        sign = loop.do("where", loop.leaf("chosen")[0], ONE, number(-1.0))
        lead_of_choice = loop.do("mul", sign, loop.do("sub", *preferences))
        denominator = loop.do("add", ONE, _odds_of_less_liked(loop, lead_of_choice))
        _add_score(loop, loop.do("smaller", lead_of_choice, ZERO), denominator)
    else:
        gaps = loop.below_peak(preferences)
        _add_score(loop, _of_choice(loop, gaps), loop.fold("add", loop.map("exp_unchecked", gaps)))


# A choice with its time, from a drift diffusion. A row may show the time, or only that it met or
# passed a deadline. A time that was not shown is NaN, and so differs from itself.
# The diffusion is between two offers, and has a *passage* to the boundary of each: its `first` and
# its `second`. `is_first` marks the arm that is the first offer.

_HAS_TIME = f"rows[row + {at.TIME}] == rows[row + {at.TIME}]"
_HAS_DEADLINE = f"rows[row + {at.DEADLINE}] < inf"


def _chosen_passage(loop: Loop, diffusion: Diffusion) -> Passage:
    is_first = _of_choice(loop, diffusion.is_first)
    pairs = zip(diffusion.first, diffusion.second, strict=True)
    return Passage(*(loop.do("where", is_first, *pair) for pair in pairs))


def _at_time(loop: Loop, function: str, column: int, passage: Passage) -> str:
    """One of `wiener`'s functions, at a time in the row, less the delay."""
    delay = loop.diffusion(loop.graph.choose).delay
    return loop.do(function, loop.do("sub", loop.column(column), delay), *passage)


def _score_time(loop: Loop) -> None:
    """The density of the choice, jointly with its time."""
    passage = _chosen_passage(loop, loop.diffusion(loop.graph.choose))
    _add_score(loop, _at_time(loop, "log_density", at.TIME, passage))


def _score_in_time(loop: Loop) -> None:
    """The chance that this choice was made by the deadline."""
    passage = _chosen_passage(loop, loop.diffusion(loop.graph.choose))
    _add_score(loop, loop.do("log", _at_time(loop, "chance_by", at.DEADLINE, passage)))


def _score_late(loop: Loop) -> None:
    """The chance that neither choice was made by the deadline."""
    diffusion = loop.diffusion(loop.graph.choose)
    first = _at_time(loop, "chance_after", at.DEADLINE, diffusion.first)
    second = _at_time(loop, "chance_after", at.DEADLINE, diffusion.second)
    _add_score(loop, loop.do("log", loop.do("add", first, second)))


def _densities(loop: Loop) -> list[str]:
    """Of each arm, jointly with the row's time."""
    diffusion = loop.diffusion(loop.graph.choose)
    first = loop.do("exp", _at_time(loop, "log_density", at.TIME, diffusion.first))
    second = loop.do("exp", _at_time(loop, "log_density", at.TIME, diffusion.second))
    return loop.by_arm(diffusion, first, second)


def _chances_in_time(loop: Loop) -> list[str]:
    """Of each arm being chosen by the row's deadline."""
    diffusion = loop.diffusion(loop.graph.choose)
    first = _at_time(loop, "chance_by", at.DEADLINE, diffusion.first)
    second = _at_time(loop, "chance_by", at.DEADLINE, diffusion.second)
    return loop.by_arm(diffusion, first, second)


def _draw_time(loop: Loop) -> None:
    """Store the time of the lane's own choice, as the quantile at the uniform level in NOISE."""
    diffusion = loop.diffusion(loop.graph.choose)
    deciding = loop.do("time_at", loop.slot(at.NOISE), *_chosen_passage(loop, diffusion))
    time = loop.do("add", diffusion.delay, deciding)
    loop.store(at.DRAWN_TIME, loop.do("where", loop.takes_part(), time, loop.slot(at.DRAWN_TIME)))


# Updates.


def _store_states(loop: Loop, method: str, condition: str) -> None:
    """Store the method's new value for each state, in the lanes where the condition holds."""
    for slots, output in zip(loop.slots.seen_by_step, loop.graph.updates[method], strict=True):
        # `loop.rows` gives a value for every context, but only a table has slots for them all.
        for of_context, values in zip(slots, loop.rows(loop.value(output)), strict=False):
            for slot, value in zip(of_context, loop.each(values), strict=True):
                if condition != ONE:
                    value = loop.do("where", condition, value, loop.slot(slot))
                loop.store(slot, value)


def _is_valid_after(loop: Loop, method: str) -> str:
    """1 if the learner's `is_valid` allows the method's update, and else 0."""
    check = loop.graph.check_after(method)
    if check is None:
        return ONE
    if method == "start":
        return loop.holds(check)
    # An update in another context may have left this one's states invalid, by way of a shared one.
    return loop.do("mul", loop.holds(loop.graph.checks[0]), loop.holds(check))


def _update(loop: Loop, method: str) -> Loop:
    """Add a method's update to a loop of the seen step, and return that loop."""
    is_valid = _is_valid_after(loop, method)
    _store_states(loop, method, ONE if method == "start" else is_valid)
    if is_valid != ONE:
        loop.combine(at.TOTAL, "add", loop.do("where", is_valid, ZERO, "(-inf)"))
    return loop


def _own_update(slots: Slots, method: str) -> Loop:
    """The open step's loop, which updates each lane from its own choice and outcomes."""
    loop = Loop(slots, is_open=True)
    is_valid = _is_valid_after(loop, method)
    _store_states(loop, method, loop.do("mul", loop.takes_part(), is_valid))
    if is_valid != ONE:
        loop.combine(at.WEIGHT, "mul", loop.do("where", loop.takes_part(), is_valid, ONE))
    return loop


def _updates_by_feedback(slots: Slots) -> dict[str, str]:
    """The methods that can follow a choice, by the text to add to the condition that picks each."""
    if not slots.shape.may_lack_feedback:
        return {"": "learn"}
    return {f" and rows[row + {at.NO_FEEDBACK}] != 0": "without_feedback", "": "learn"}


# Whole steps.


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _cases(loops: dict[str, Loop]) -> list[str]:
    """An `if` that runs the loop of the first condition to hold."""
    lines: list[str] = []
    for condition, loop in loops.items():
        lines += [f"{'elif' if lines else 'if'} {condition}:", *_indented(loop.lines())]
    return lines


def _copy(count: int, source: str, target: str) -> list[str]:
    """Lines that copy `count` slots."""
    return [
        f"for slot in range({count}):",
        f"    source = ({source} + slot) * {at.STRIDE}",
        f"    target = ({target} + slot) * {at.STRIDE}",
        "    for i in range(n):",
        "        lanes[i + target] = lanes[i + source]",
    ]


def _in_each_context(slots: Slots, body: list[str]) -> list[str]:
    """`body`, for each context that the row may be in. They go from the last to the first."""
    layout = slots.layout
    if layout.n_contexts == 1:
        return body
    size = slots.n_present
    kept = f"{slots.first_own} + context * {size}"
    inside = [
        "context = first + possible",
        *_copy(size, kept, str(layout.present)),
        *body,
        *_copy(size, str(layout.present), kept),
    ]
    return [
        f"first = int(rows[row + {at.CONTEXT}])",
        f"for possible in range(int(rows[row + {at.N_POSSIBLE}]) - 1, -1, -1):",
        *_indented(inside),
    ]


def _function(last_parameter: str, body: list[str]) -> str:
    """A whole step. All three take the same types, so that `call_step` can call any of them."""
    header = f"def step(lanes, n, rows, {last_parameter}):"
    return "\n".join([header, *_indented(["wide_vectors()", *body]), ""])


def seen_source(slots: Slots, new_loop: type[Loop] = Loop) -> tuple[str, int]:
    """The seen step, and its cost for one lane and trial, in additions."""
    graph = slots.graph
    # Each way to score a choice, by the text to add to the condition that picks it.
    scorers: dict[str, Callable[[Loop], None]] = {}
    if graph.is_timed:
        scorers[f" and {_HAS_TIME}"] = _score_time
        if slots.shape.has_deadline:
            scorers[f" and {_HAS_DEADLINE}"] = _score_in_time
    scorers[""] = _score_choice
    loops = {}
    for if_fed, method in _updates_by_feedback(slots).items():
        for if_timed, score in scorers.items():
            loop = new_loop(slots)
            score(loop)
            loops[f"kind == {at.SEEN}{if_fed}{if_timed}"] = _update(loop, method)
    # The present context's states are copied in and out.
    cost = max(loop.cost for loop in loops.values()) + 2 * slots.n_present
    loops[f"kind == {at.START}"] = _update(new_loop(slots), "start")
    if graph.watches:
        loops[f"kind == {at.WATCHED}"] = _update(new_loop(slots, is_watching=True), "watch")
    if graph.is_timed and slots.shape.has_deadline:
        late = new_loop(slots)
        _score_late(late)
        loops[f"kind == {at.LATE}"] = late
    each_row = [
        f"row = t * {slots.layout.columns}",
        f"kind = rows[row + {at.KIND}]",
        *_in_each_context(slots, _cases(loops)),
    ]
    return _function("n_rows", ["for t in range(n_rows):", *_indented(each_row)]), cost


def _giving_chances(slots: Slots, chances: Callable[[Loop], list[str]]) -> Loop:
    """A loop that stores each arm's chance. An invalid learner's are alike among the offers."""
    loop = Loop(slots, is_open=True)
    alike = ZERO
    if slots.graph.checks:
        alike = loop.map("div", loop.leaf("offered"), loop.fold("add", loop.leaf("offered")))
    for arm, chance in enumerate(_if_valid(loop, chances(loop), alike)):
        loop.store(at.FIRST_CHANCE + arm, chance)
    return loop


def open_source(slots: Slots) -> str:
    """The open step, whose `action` is CHOOSE, WEIGH, LEARN or DRAW_TIME."""
    loops = {}
    for if_fed, method in _updates_by_feedback(slots).items():
        loops[f"action == {at.LEARN}{if_fed}"] = _own_update(slots, method)
    if slots.graph.is_timed:
        timing = Loop(slots, is_open=True)
        _draw_time(timing)
        loops[f"action == {at.DRAW_TIME}"] = timing
        is_weighing = f"action == {at.WEIGH} and "
        loops[is_weighing + _HAS_TIME] = _giving_chances(slots, _densities)
        if slots.shape.has_deadline:
            loops[is_weighing + _HAS_DEADLINE] = _giving_chances(slots, _chances_in_time)
    gives_chances = f"action == {at.CHOOSE} or action == {at.WEIGH}"
    loops[gives_chances] = _giving_chances(slots, _chances)
    body = _cases(loops)
    if slots.shape.most_possible > 1:
        # The loops write to the first context's chances. So each context's are moved to their own
        # slots, and the first context goes last.
        n_arms = slots.layout.n_arms
        moving = _copy(n_arms, str(at.FIRST_CHANCE), f"{at.FIRST_CHANCE} + possible * {n_arms}")
        body += [f"if {gives_chances}:", *_indented(moving)]
    return _function("action", ["row = 0", *_in_each_context(slots, body)])


class Regressor(NamedTuple):
    """One number that the report step writes."""

    name: str
    arm: int | None  # None if the regressor is one number a trial


class _OnUsersScale(Loop):
    """A loop that adds the origin back to all that the engine measures from it.

    Beliefs start at q0. The engine subtracts that from rewards and beliefs where it changes no
    choice (see `Graph.shifting_states`). The origin is in the first slot beyond the layout's.
    """

    def _plus_origin(self, value: Value) -> Value:
        if self.graph.shifting_states is None:  # The origin is then 0.
            return value
        return self.map("add", value, self.slot(self.layout.slots))

    def leaf(self, name: str, argument: Any = 0) -> Any:
        value = super().leaf(name, argument)
        shifting = self.graph.shifting_states
        if name == "q0" or (name == "state" and shifting and shifting[argument]):
            return self._plus_origin(value)
        return value

    def _reward(self) -> tuple[Value, Value]:
        paid, is_shown = super()._reward()
        return self._plus_origin(paid), is_shown

    def _forgone(self) -> tuple[Value, Value]:
        paid, is_shown = super()._forgone()
        return self._plus_origin(paid), is_shown


def report_source(slots: Slots) -> tuple[str, list[Regressor]]:
    """The report step, and what it writes.

    It uses slots beyond the layout's. The caller puts the rewards' origin in the first of them, and
    the step writes a regressor to each that follows.
    """
    loop = _OnUsersScale(slots, is_open=True)
    values: dict[Regressor, str] = {}
    for name, output in slots.graph.regressors:
        value = loop.value(output)
        if isinstance(value, str):
            values[Regressor(name, None)] = value
        else:
            values |= {Regressor(name, arm): value[arm] for arm in loop.arms}
    for slot, variable in enumerate(values.values(), slots.layout.slots + 1):
        if slots.shape.most_possible > 1:
            variable = loop.do("where", loop.takes_part(), variable, loop.slot(slot))
        loop.store(slot, variable)
    body = ["row = 0", *_in_each_context(slots, loop.lines())]
    return _function("unused", body), list(values)
