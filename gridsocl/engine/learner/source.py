"""Writes a graph out as Numba source, with the arms unrolled.

The source holds only templates from this file and numbers. No text from a user or a file is in it.
"""

import math
from functools import reduce
from typing import Any

import numpy as np

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import vecmath
from gridsocl.engine.base.jit import select, wide_vectors
from gridsocl.engine.learner.graph import SETTINGS, Graph
from gridsocl.errors import InputError

Value = str | list[str]  # the name of a variable, or one for each arm

NAMES = {
    **{name: getattr(vecmath, name) for name in ("exp", "exp_below", "log", "power", "normal_cdf")},
    **{"sqrt": np.sqrt, "inf": math.inf, "nan": math.nan, "select": select},
    "wide_vectors": wide_vectors,
}
_TEMPLATES = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "neg": "-{0}",
    "abs": "abs({0})",
    "exp": "exp({0})",
    "log": "log({0})",
    "sqrt": "sqrt({0})",
    "pow": "power({0}, {1})",
    "normal_cdf": "normal_cdf({0})",
    "logistic": "1.0 / (1.0 + exp(-{0}))",
    "tanh": "1.0 - 2.0 / (1.0 + exp(2.0 * {0}))",
    "less": "select({0} < {1}, 1.0, 0.0)",
    "less_equal": "select({0} <= {1}, 1.0, 0.0)",
    "equal": "select({0} == {1}, 1.0, 0.0)",
    "not_equal": "select({0} != {1}, 1.0, 0.0)",
    "where": "select({0} != 0.0, {1}, {2})",
    "maximum": "select(({0} > {1}) | ({0} != {0}), {0}, {1})",
    "minimum": "select(({0} < {1}) | ({0} != {0}), {0}, {1})",
    # For the softmax, where a NaN gets through by way of the sum.
    "larger": "select({0} > {1}, {0}, {1})",
    "smaller": "select({0} < {1}, {0}, {1})",
    "exp_below": "exp_below({0})",
}
_COSTS = {"div": 4, "sqrt": 6, "exp_below": 16, "exp": 20, "log": 28, "logistic": 25, "tanh": 26}
_COSTS |= {"pow": 58, "normal_cdf": 45}
_FOLDS = {"sum": "add", "max": "maximum", "min": "minimum"}
_WHOLE_POWERS = {"1.0": 1, "2.0": 2, "3.0": 3, "4.0": 4}
LEAST_CHANCE = -1e-9
SLACK = 1e-6  # by which probabilities may miss a sum of one


def _number(value: float) -> str:
    return f"({value!r})" if value < 0 else repr(float(value))


class Loop:
    """One pass over the lanes. What does not depend on the lane is computed before it."""

    def __init__(
        self,
        graph: Graph,
        layout: at.Layout,
        widths: tuple[int, ...],
        is_open: bool = False,
        is_watching: bool = False,
    ) -> None:
        """An open loop takes the choice and the reward from each lane, not from the row."""
        self.graph, self.layout, self.widths, self._is_open = graph, layout, widths, is_open
        self.arms, self.cost, self.is_watching = range(layout.n_arms), 0, is_watching
        self.before: list[str] = []
        self.inside: list[str] = []
        self._stores: list[str] = []
        self._known: dict[str, str] = {}
        self.values: dict[int, Value] = {}

    def lines(self) -> list[str]:
        body = [f"    {line}" for line in (*self.inside, *self._stores)] or ["    pass"]
        return [*self.before, "for i in range(n):", *body]

    def _assign(self, expression: str, varies: bool, cost: int = 1) -> str:
        if expression not in self._known:
            self._known[expression] = name = f"{'v' if varies else 'r'}{len(self._known)}"
            (self.inside if varies else self.before).append(f"{name} = {expression}")
            self.cost += cost * varies
        return self._known[expression]

    def slot(self, slot: int) -> str:
        return self._assign(f"lanes[i + {slot * at.STRIDE}]", True)

    def column(self, column: int) -> str:
        return self._assign(f"rows[row + {column}]", False)

    def store(self, slot: int, value: str) -> None:
        if self._known.get(f"lanes[i + {slot * at.STRIDE}]") != value:
            self._stores.append(f"lanes[i + {slot * at.STRIDE}] = {value}")
            self.cost += 1

    def do(self, operation: str, *operands: str) -> str:
        if operation == "mul" and "1.0" in operands:
            return operands[operands[0] == "1.0"]
        if operation == "where" and operands[0] in ("0.0", "1.0"):
            return operands[1 + (operands[0] == "0.0")]
        if operation == "pow" and operands[1] in _WHOLE_POWERS:
            return self.fold("mul", [operands[0]] * _WHOLE_POWERS[operands[1]])
        varies = any(operand.startswith("v") for operand in operands)
        expression = _TEMPLATES[operation].format(*operands)
        return self._assign(expression, varies, _COSTS.get(operation, 1))

    def fold(self, operation: str, values: list[str]) -> str:
        return reduce(lambda left, right: self.do(operation, left, right), values)

    def each(self, value: Value) -> list[str]:
        return value if isinstance(value, list) else [value] * len(self.arms)

    def map(self, operation: str, *operands: Value) -> Any:
        if all(isinstance(operand, str) for operand in operands):
            return self.do(operation, *operands)  # type: ignore[arg-type]
        return [self.do(operation, *row) for row in zip(*map(self.each, operands), strict=True)]

    def value(self, position: int) -> Value:
        if position not in self.values:
            operation, *arguments = self.graph.nodes[position]
            if operation in ("constant", "parameter", "state", "input") or not arguments:
                self.values[position] = self.leaf(operation, *arguments)
            else:
                self.values[position] = self._combine(position, operation, arguments)
        return self.values[position]

    def leaf(self, name: str, index: Any = 0) -> Any:
        layout, arms = self.layout, self.arms
        if name == "constant":
            return _number(index)
        if name == "parameter" or name in SETTINGS:
            index = len(self.graph.parameters) + SETTINGS.index(name) if name in SETTINGS else index
            return self.slot(layout.parameters + index)
        if name == "state":
            return [self.slot(layout.states + index * len(arms) + arm) for arm in arms]
        if name == "input":
            first = at.FIRST_EXTRA + len(arms) * bool(layout.offered) + sum(self.widths[:index])
            columns = [self.column(first + arm) for arm in range(self.widths[index])]
            return columns if len(columns) > 1 else columns[0]
        if name == "n_arms":
            return _number(len(arms))
        if name == "arm":
            return [_number(arm) for arm in arms]
        if name == "offered":
            return [self.column(layout.offered + arm) if layout.offered else "1.0" for arm in arms]
        if name == "chosen":
            choice = self.slot(at.CHOSEN) if self._is_open else self.column(at.CHOICE)
            return self.map("equal", choice, self.leaf("arm"))
        return self._outcome(name)

    def _outcome(self, name: str) -> Value:
        """A reward that was not shown reads as q0."""
        paid: Value
        if name.startswith("reward"):
            if self._is_open:
                return self.slot(at.PAID) if name == "reward" else "1.0"
            paid = self.column(at.REWARD)
            shown = self.map("equal", paid, paid) if self.is_watching else "1.0"
        elif self.layout.forgone:
            paid = [self.column(self.layout.forgone + arm) for arm in self.arms]
            shown = self.map("where", self.leaf("chosen"), "0.0", self.map("equal", paid, paid))
        else:
            paid, shown = "0.0", self.each("0.0")
        if name.endswith("shown"):
            return shown
        return paid if shown == "1.0" else self.map("where", shown, paid, self.leaf("q0"))

    def _combine(self, position: int, operation: str, arguments: list[int]) -> Value:
        operands = [self.value(argument) for argument in arguments]
        first = self.each(operands[0])
        if operation in _FOLDS:
            is_single = isinstance(operands[0], str)
            return operands[0] if is_single else self.fold(_FOLDS[operation], first)
        if operation in ("each", "reverse"):
            return first if operation == "each" else first[::-1]
        if operation == "softmax":
            weights = self.map("exp_below", self._gaps(first))
            return self.map("mul", weights, self.do("div", "1.0", self.fold("add", weights)))
        if operation == "take":
            arm = int(self.graph.nodes[arguments[1]][1])
            if -len(first) <= arm < len(first):
                return first[arm]
        elif operation != "stack":
            return self.map(operation, *operands)
        elif len(operands) == len(first) and all(isinstance(each, str) for each in operands):
            return operands  # type: ignore[return-value]
        place = self.graph.places.get(position, "its stored rule")
        raise InputError(f"The learner, in {place}, is not written for {len(first)} arms.")

    def _on_offer(self, preferences: list[str]) -> list[str]:
        return self.map("where", self.leaf("offered"), preferences, "(-inf)")

    def _gaps(self, preferences: list[str]) -> list[str]:
        offered = self._on_offer(preferences)
        return self.map("sub", offered, self.fold("larger", offered))

    def _of_choice(self, values: list[str]) -> str:
        chosen, picked = self.leaf("chosen"), values[0]
        for arm in self.arms[1:]:
            picked = self.do("where", chosen[arm], values[arm], picked)
        return picked

    def chances(self) -> list[str]:
        """The probabilities among the arms on offer, or NaN if they are not probabilities."""
        operation, *arguments = self.graph.nodes[self.graph.choose]
        if operation == "softmax" and len(self.arms) == 2:
            first, second = self._on_offer(self.each(self.value(arguments[0])))
            gap = self.do("sub", first, second)
            odds = self.do("exp_below", self.do("neg", self.do("abs", gap)))
            likely = self.do("div", "1.0", self.do("add", "1.0", odds))
            pair, is_behind = [likely, self.do("mul", odds, likely)], self.do("less", gap, "0.0")
            return self.map("where", is_behind, pair[::-1], pair)
        given = self.each(self.value(self.graph.choose))
        if operation == "softmax":
            return given
        offered = self.leaf("offered")
        kept = self.map("where", offered, self.map("larger", "0.0", given), "0.0")
        misses = [
            self.do("abs", self.do("sub", self.fold("add", values), "1.0"))
            for values in (given, kept if self.layout.offered else given)
        ]
        is_valid = self.do(
            "mul",
            self.do("less", self.fold("smaller", misses), _number(SLACK)),
            self.do("less", _number(-1e-9), self.fold("smaller", given)),
        )
        factor = "1.0"
        if self.layout.offered:  # with no weight on any offer, all the offers are alike
            has_weight = self.do("less", "0.0", self.fold("add", kept))
            kept = self.map("where", has_weight, kept, offered)
            factor = self.do("div", "1.0", self.fold("add", kept))
        return self.map("mul", kept, self.do("where", is_valid, factor, "nan"))

    def score(self) -> None:
        """Add the row's choice to the log probability. A bare softmax needs no log."""
        operation, *arguments = self.graph.nodes[self.graph.choose]
        if operation != "softmax":
            gain, norm = self.do("log", self._of_choice(self.chances())), "1.0"
        elif len(self.arms) == 2:
            first, second = self._on_offer(self.each(self.value(arguments[0])))
            sign = self.do("where", self.leaf("chosen")[0], "1.0", "(-1.0)")
            gap = self.do("mul", sign, self.do("sub", first, second))
            odds = self.do("exp_below", self.do("neg", self.do("abs", gap)))
            gain, norm = self.do("smaller", gap, "0.0"), self.do("add", "1.0", odds)
        else:
            gaps = self._gaps(self.each(self.value(arguments[0])))
            gain, norm = self._of_choice(gaps), self.fold("add", self.map("exp_below", gaps))
        self.store(at.TOTAL, self.do("add", self.slot(at.TOTAL), gain))
        self.store(at.PRODUCT, self.do("mul", self.slot(at.PRODUCT), norm))

    def update(self, outputs: tuple[int, ...]) -> None:
        for state, output in enumerate(outputs):
            for arm, value in enumerate(self.each(self.value(output))):
                self.store(self.layout.states + state * len(self.arms) + arm, value)


def _function(header: list[str], cases: dict[str, Loop], depth: int) -> str:
    lines = ["def step(lanes, n, rows, mode):", "    wide_vectors()", *header]
    for index, (condition, loop) in enumerate(cases.items()):
        lines.append(f"{'    ' * depth}{'elif' if index else 'if'} {condition}:")
        lines += ["    " * (depth + 1) + line for line in loop.lines()]
    return "\n".join(lines) + "\n"


def seen_source(graph: Graph, layout: at.Layout, widths: tuple[int, ...]) -> tuple[str, int]:
    """A step through `mode` rows with nothing hidden, and its operations for a lane and trial."""
    start, seen, watched = (Loop(graph, layout, widths) for _ in range(3))
    start.update(graph.start)
    seen.score()
    seen.update(graph.learn)
    cases = {f"kind == {at.SEEN}": seen, f"kind == {at.START}": start}
    if graph.watches:
        watched.is_watching = True
        watched.update(graph.watch)
        cases[f"kind == {at.WATCHED}"] = watched
    width = at.FIRST_EXTRA + layout.n_arms * (bool(layout.offered) + bool(layout.forgone))
    header = [
        "    for t in range(mode):",
        f"        row = t * {width + sum(widths)}",
        f"        kind = rows[row + {at.KIND}]",
    ]
    return _function(header, cases, 2), seen.cost


def open_source(graph: Graph, layout: at.Layout, widths: tuple[int, ...]) -> str:
    """Half a step: each arm's probability, or learning from each lane's own choice and reward."""
    choose, learn = (Loop(graph, layout, widths, is_open=True) for _ in range(2))
    for arm, chance in enumerate(choose.chances()):
        choose.store(at.FIRST_CHANCE + arm, chance)
    learn.update(graph.learn)
    cases = {f"mode == {at.CHOOSE}": choose, f"mode == {at.LEARN}": learn}
    return _function(["    row = 0"], cases, 1)


class _ReportLoop(Loop):
    """Computes on the user's own scale, by adding the origin back to what is measured from it."""

    def leaf(self, name: str, index: Any = 0) -> Any:
        value = super().leaf(name, index)
        shifting = self.graph.shifting_states
        if shifting is not None and (name == "q0" or (name == "state" and shifting[index])):
            return self.map("add", value, self.slot(self.layout.slots))
        return value

    def _outcome(self, name: str) -> Value:
        if name.endswith("shown") or self.graph.shifting_states is None:
            return super()._outcome(name)
        paid = self.map("add", super()._outcome(name), self.slot(self.layout.slots))
        return self.map("where", super()._outcome(f"{name}_shown"), paid, self.leaf("q0"))


def report_source(
    graph: Graph, layout: at.Layout, widths: tuple[int, ...]
) -> tuple[str, list[tuple[str, int | None]]]:
    loop = _ReportLoop(graph, layout, widths, is_open=True)
    columns: list[tuple[str, int | None]] = []
    for name, output in graph.regressors:
        value = loop.value(output)
        for arm, variable in enumerate(value) if isinstance(value, list) else [(None, value)]:
            loop.store(layout.slots + 1 + len(columns), variable)
            columns.append((name, arm))
    return _function(["    row = 0"], {"mode == 0": loop}, 1), columns
