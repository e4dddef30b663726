"""The source of a learner's three compiled steps, each `step(lanes, n, rows, mode)`.

    seen     takes `n` lanes through `mode` rows on which nothing is hidden, and scores the choices
    open     does half a trial: gives each arm's probability, or learns from each lane's own outcome
    report   computes the learner's regressors from each lane's own outcome

The log probability of a softmax choice c is

    log p(c) = (x[c] - max x) - log(sum over offers a of exp(x[a] - max x)).

The seen step adds the first term to the slot TOTAL and multiplies the sum into PRODUCT, so that one
log serves for many trials.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import vecmath
from gridsocl.engine.base.jit import select, wide_vectors
from gridsocl.engine.learner import beta_draws
from gridsocl.engine.learner.graph import Graph
from gridsocl.engine.learner.loop import ONE, ZERO, Loop, Value, number

# The globals of a step's source.
NAMES = {
    "exp": vecmath.exp,
    "exp_below": vecmath.exp_below,
    "log": vecmath.log,
    "power": vecmath.power,
    "normal_cdf": vecmath.normal_cdf,
    "thompson": beta_draws.work_out,
    "chance_of": beta_draws.chance_of,
    "sqrt": np.sqrt,
    "floor": np.floor,
    "float64": np.float64,
    "inf": math.inf,
    "nan": math.nan,
    "select": select,
    "wide_vectors": wide_vectors,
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
    return loop.do("exp_below", loop.do("neg", loop.do("abs", gap)))


def _chances(loop: Loop) -> list[str]:
    """The probabilities among the arms on offer, or NaN if the learner's are not probabilities."""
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
    if loop.layout.offered:
        least_miss = loop.do("smaller", least_miss, miss(kept))
        # With no weight on any offer, all the offers are alike.
        has_weight = loop.do("less", ZERO, loop.fold("add", kept))
        kept = loop.map("where", has_weight, kept, offered)
        factor = loop.do("div", ONE, loop.fold("add", kept))
    sums_to_one = loop.do("less", least_miss, number(SLACK))
    none_is_negative = loop.do("less", number(LEAST_CHANCE), loop.fold("smaller", given))
    is_valid = loop.do("mul", sums_to_one, none_is_negative)
    return loop.map("mul", kept, loop.do("where", is_valid, factor, "nan"))


def _of_choice(loop: Loop, values: list[str]) -> str:
    """The chosen arm's value."""
    chosen = loop.leaf("chosen")
    picked = values[0]
    for arm in loop.arms[1:]:
        picked = loop.do("where", chosen[arm], values[arm], picked)
    return picked


def _score(loop: Loop) -> None:
    """Add the row's choice to the log probability, as log_numerator - log(denominator)."""
    preferences = _preferences(loop)
    if preferences is None:
        log_numerator = loop.do("log", _of_choice(loop, _chances(loop)))
        denominator = ONE
    elif len(preferences) == 2:
        sign = loop.do("where", loop.leaf("chosen")[0], ONE, number(-1.0))
        lead_of_choice = loop.do("mul", sign, loop.do("sub", *preferences))
        log_numerator = loop.do("smaller", lead_of_choice, ZERO)
        denominator = loop.do("add", ONE, _odds_of_less_liked(loop, lead_of_choice))
    else:
        gaps = loop.below_peak(preferences)
        log_numerator = _of_choice(loop, gaps)
        denominator = loop.fold("add", loop.map("exp_below", gaps))
    loop.store(at.TOTAL, loop.do("add", loop.slot(at.TOTAL), log_numerator))
    loop.store(at.PRODUCT, loop.do("mul", loop.slot(at.PRODUCT), denominator))


def _update(loop: Loop, outputs: tuple[int, ...], condition: str = ONE) -> None:
    """Store a new value for each state, in the lanes where the condition holds."""
    for state, output in enumerate(outputs):
        for arm, value in enumerate(loop.each(loop.value(output))):
            slot = loop.slot_of_state(state, arm)
            if condition != ONE:
                value = loop.do("where", condition, value, loop.slot(slot))
            loop.store(slot, value)


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _cases(loops: dict[str, Loop]) -> list[str]:
    """An `if` that runs the loop of the first condition to hold."""
    lines: list[str] = []
    for condition, loop in loops.items():
        lines += [f"{'elif' if lines else 'if'} {condition}:", *_indented(loop.lines())]
    return lines


def _function(body: list[str]) -> str:
    return "\n".join(["def step(lanes, n, rows, mode):", *_indented(["wide_vectors()", *body]), ""])


def seen_source(graph: Graph, layout: at.Layout, widths: tuple[int, ...]) -> tuple[str, int]:
    """The seen step, and its cost for one lane and trial, in additions."""
    start = Loop(graph, layout, widths)
    _update(start, graph.start)
    seen = Loop(graph, layout, widths)
    _score(seen)
    _update(seen, graph.learn)
    loops = {f"kind == {at.SEEN}": seen, f"kind == {at.START}": start}
    if graph.watches:
        watched = Loop(graph, layout, widths, is_watching=True)
        _update(watched, graph.watch)
        loops[f"kind == {at.WATCHED}"] = watched
    columns_by_arm = bool(layout.offered) + bool(layout.forgone)
    row_width = at.FIRST_EXTRA + layout.n_arms * columns_by_arm + sum(widths)
    each_row = [f"row = t * {row_width}", f"kind = rows[row + {at.KIND}]", *_cases(loops)]
    return _function(["for t in range(mode):", *_indented(each_row)]), seen.cost


def open_source(graph: Graph, layout: at.Layout, widths: tuple[int, ...]) -> str:
    """The open step, whose `mode` is CHOOSE or LEARN."""
    choose = Loop(graph, layout, widths, is_open=True)
    for arm, chance in enumerate(_chances(choose)):
        choose.store(at.FIRST_CHANCE + arm, chance)
    learn = Loop(graph, layout, widths, is_open=True)
    has_started = learn.do("not_equal", learn.slot(at.CHOSEN), number(at.NOT_STARTED))
    _update(learn, graph.learn, has_started)
    loops = {f"mode == {at.CHOOSE}": choose, f"mode == {at.LEARN}": learn}
    return _function(["row = 0", *_cases(loops)])


class Regressor(NamedTuple):
    """One number that the report step writes."""

    name: str
    arm: int | None  # None if the regressor is one number a trial


class _OnUsersScale(Loop):
    """A loop that adds the origin back to all that the engine measures from it."""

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


def report_source(
    graph: Graph, layout: at.Layout, widths: tuple[int, ...]
) -> tuple[str, list[Regressor]]:
    """The report step, and what it writes.

    It uses slots beyond the layout's. The caller puts the rewards' origin in the first of them, and
    the step writes a regressor to each that follows.
    """
    loop = _OnUsersScale(graph, layout, widths, is_open=True)
    values: dict[Regressor, str] = {}
    for name, output in graph.regressors:
        value = loop.value(output)
        if isinstance(value, str):
            values[Regressor(name, None)] = value
        else:
            values |= {Regressor(name, arm): value[arm] for arm in loop.arms}
    for slot, variable in enumerate(values.values(), layout.slots + 1):
        loop.store(slot, variable)
    return _function(["row = 0", *loop.lines()]), list(values)
