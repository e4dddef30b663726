"""Writes a graph's nodes as the lines of one loop over the lanes, with the arms unrolled.

A *lane* is one parameter point on one history of trials, and its numbers lie in *slots*: slot s of
lane i is `lanes[i + s * STRIDE]`. The *row* is the trial, which all lanes share. `layout` gives the
first slot or column of each group, and its `offered` and `forgone` are 0 if the row has no such
columns (see `base.layout`). A *node* is one operation of the learner (see `graph`).

Every line assigns one operation on scalars to a new variable. For `beta * q` on two arms:

    for i in range(n):
        v0 = lanes[i + 524864]      # beta
        v1 = lanes[i + 721688]      # q of the first arm
        v2 = lanes[i + 787296]
        v3 = v0 * v1
        v4 = v0 * v2

The loop has no branch, so LLVM runs it in vectors. A variable that differs between lanes is named
v0, v1, ... One that depends on the row alone is named r0, r1, ..., and is computed before the loop.

A *context* is a setting, such as a cue, in which the arms have means of their own. A *table* is a
value for every context at once, and its contexts are unrolled too. In `rows` and `_row`, a row is a
table's value in one context, and not the trial. Of any other state that each context has a copy of,
the loop sees the present context's, which `source` moves into place around it. If a row's context
is hidden, the loop is run for each that it may be in, of which there are up to `most_possible`.

The source holds only templates from this file and numbers. No text from a user or a file is in it.
"""

import re
from functools import reduce
from typing import Any, NamedTuple

from gridsocl.engine.base import layout as at
from gridsocl.engine.learner.graph import CONTEXT_INPUT, OVER_CONTEXTS, SETTINGS, TABLE, operands
from gridsocl.engine.learner.slots import Slots
from gridsocl.errors import InputError

# A node's value, as source: a variable or a number; a list with one for each arm; or, for a table,
# a tuple with either for each context.
Value = str | list[str] | tuple[Any, ...]

ZERO = "0.0"
ONE = "1.0"

# Each operation's source. `select(c, a, b)` is `a if c else b` with no branch, `real` converts to
# the lanes' type of float, and `exp_unchecked` is exp with no check for overflow.
_TEMPLATES = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "neg": "-{0}",
    "abs": "abs({0})",
    "floor": "floor({0})",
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
    # These two pass on a NaN, as NumPy's do.
    "maximum": "select(({0} > {1}) | ({0} != {0}), {0}, {1})",
    "minimum": "select(({0} < {1}) | ({0} != {0}), {0}, {1})",
    # These are quicker. They serve the softmax, where a NaN gets through by way of the sum.
    "larger": "select({0} > {1}, {0}, {1})",
    "smaller": "select({0} < {1}, {0}, {1})",
    "exp_unchecked": "exp_unchecked({0})",
    # These are of `wiener`.
    "log_density": "log_density({0}, {1}, {2}, {3})",
    "chance_ever": "chance_ever({0}, {1}, {2})",
    "chance_by": "chance_by({0}, {1}, {2}, {3})",
    "chance_after": "chance_after({0}, {1}, {2}, {3})",
    "time_at": "time_at({0}, {1}, {2}, {3})",
    # Run as plain Python, a division of two constants would raise where NumPy gives inf.
    "div_once": "real({0}) / {1}",
}
# The time that an operation takes, in additions. It serves to forecast the time of a fit.
_COSTS = {
    "div": 4,
    "sqrt": 6,
    "exp_unchecked": 16,
    "exp": 20,
    "log": 28,
    "logistic": 25,
    "tanh": 26,
}
_COSTS |= {"pow": 58, "normal_cdf": 45, "log_density": 130, "chance_ever": 60}
_THOMPSON_COST_PER_ARM = 500  # it also keeps its loop from running in vectors
_FOLDS = {"sum": "add", "max": "maximum", "min": "minimum"}
_WHOLE_POWERS = {"1.0": 1, "2.0": 2, "3.0": 3, "4.0": 4}  # are quicker as products

_CONSTANT = re.compile(r"\b(\d+(\.\d+)?e[-+]\d+|\d+\.\d+|inf|nan)\b")
# A state that decays would become subnormal, which some processors take 100 times as long over.
# Adding this and taking it away makes that 0, and leaves all that is over 1e-13 as it was.
_FLUSH = repr(2.0**-70)


def number(value: float) -> str:
    """A constant as source."""
    return f"({value!r})" if value < 0 else repr(float(value))


class Passage(NamedTuple):
    """A diffusion's way to one arm's boundary, in the terms of `wiener`."""

    drift: str  # toward that boundary
    boundary: str  # the gap between the two
    distance: str  # from the start to that boundary, as a share of the gap


class Diffusion(NamedTuple):
    """A diffusion between the two arms on offer."""

    is_first: list[str]  # by arm: whether it is the first of them
    first: Passage
    second: Passage
    delay: str


class Loop:
    """One pass over the lanes. Ask for `value`s, `store` them, and then take the `lines`.

    A loop takes the choice and the outcomes from the row, unless it `is_open`. Then they are each
    lane's own, as on a hidden trial. One that `is_watching` another's trial allows for a reward
    that was not shown.
    """

    def __init__(self, slots: Slots, *, is_open: bool = False, is_watching: bool = False) -> None:
        self.slots = slots
        self.graph = slots.graph
        self.layout = slots.layout
        self.arms = range(self.layout.n_arms)
        self.before: list[str] = []  # the lines ahead of the loop
        self.inside: list[str] = []
        self.values: dict[int, Value] = {}  # of the nodes that are written so far, by position
        self.cost = 0  # for one lane, in additions
        self._is_open = is_open
        self._is_watching = is_watching
        self._stores: dict[str, str] = {}  # come last, so that every read is of the old state
        self._variables: dict[str, str] = {}  # by expression, so that each is computed once

    def lines(self) -> list[str]:
        """The whole loop, as source."""
        stores = [f"{target} = {value}" for target, value in self._stores.items()]
        body = [*self.inside, *stores] or ["pass"]
        return [*self.before, "for i in range(n):", *(f"    {line}" for line in body)]

    # Single lines.

    def _assign(self, expression: str, varies: bool, cost: int = 1) -> str:
        """The variable that holds an expression, which is inside the loop if it varies by lane."""
        if expression not in self._variables:
            name = f"{'v' if varies else 'r'}{len(self._variables)}"
            self._variables[expression] = name
            if varies:
                self.inside.append(f"{name} = {expression}")
                self.cost += cost
            else:
                self.before.append(f"{name} = {expression}")
        return self._variables[expression]

    def slot(self, slot: int) -> str:
        """Read one of the lane's slots."""
        return self._assign(f"lanes[i + {slot * at.STRIDE}]", varies=True)

    def column(self, column: int) -> str:
        """Read one of the row's columns."""
        return self._assign(f"rows[row + {column}]", varies=False)

    def store(self, slot: int, value: str) -> None:
        """Write one of the lane's slots, unless it already holds the value."""
        target = f"lanes[i + {slot * at.STRIDE}]"
        if self._variables.get(target) != value:
            self._stores[target] = value
            self.cost += 1

    def combine(self, slot: int, operation: str, value: str) -> None:
        """Update a slot by an operation with `value`, after any earlier such update."""
        so_far = self._stores.get(f"lanes[i + {slot * at.STRIDE}]") or self.slot(slot)
        self.store(slot, self.do(operation, so_far, value))

    def do(self, operation: str, *scalars: str) -> str:
        """One operation. The shortcuts give the same value, but for rounding in a whole power."""
        if operation == "mul" and ONE in scalars:
            return scalars[1] if scalars[0] == ONE else scalars[0]
        if operation == "where" and scalars[0] in (ZERO, ONE):
            return scalars[1] if scalars[0] == ONE else scalars[2]
        if operation == "where" and scalars[1] == scalars[2]:
            return scalars[1]
        if operation == "pow" and scalars[1] in _WHOLE_POWERS:
            return self.fold("mul", [scalars[0]] * _WHOLE_POWERS[scalars[1]])
        varies = any(scalar.startswith("v") for scalar in scalars)
        if operation == "div" and not varies:
            operation = "div_once"
        expression = _TEMPLATES[operation].format(*scalars)
        return self._assign(expression, varies, _COSTS.get(operation, 1))

    # Over the arms.

    def each(self, value: Any) -> list[str]:
        """The value for each arm."""
        return value if isinstance(value, list) else [value] * len(self.arms)

    def rows(self, value: Value) -> tuple[Any, ...]:
        """The value in each context."""
        return value if isinstance(value, tuple) else (value,) * self.layout.n_contexts

    def map(self, operation: str, *values: Value) -> Any:
        """An operation on each arm's values, or a single one if none of them differs by arm."""
        if all(isinstance(value, str) for value in values):
            return self.do(operation, *map(str, values))
        if any(isinstance(value, tuple) for value in values):
            by_context = zip(*map(self.rows, values), strict=True)
            return tuple(self.map(operation, *row) for row in by_context)
        return [self.do(operation, *row) for row in zip(*map(self.each, values), strict=True)]

    def fold(self, operation: str, value: Value) -> Any:
        """Reduce over the arms. A single number is left as it is."""
        if isinstance(value, str):
            return value
        if isinstance(value, tuple):
            return tuple(self.fold(operation, row) for row in value)
        return reduce(lambda left, right: self.do(operation, left, right), value)

    def holds(self, position: int) -> str:
        """1 if a node is true throughout, and else 0."""
        by_context = self.fold("mul", self.map("not_equal", self.value(position), ZERO))
        return self.fold("mul", list(by_context) if isinstance(by_context, tuple) else by_context)

    def on_offer(self, preferences: Value) -> list[str]:
        """The preferences, with -inf for the arms that are not on offer."""
        return self.map("where", self.leaf("offered"), preferences, "(-inf)")

    def below_peak(self, preferences: Value) -> Any:
        """The preferences less the largest of them, so that their exp cannot overflow."""
        return self.map("sub", preferences, self.fold("larger", preferences))

    # Nodes.

    def value(self, position: int) -> Value:
        """Write a node, after those that it needs."""
        if position not in self.values:
            node = self.graph.nodes[position]
            self.values[position] = self._combined(position) if operands(node) else self.leaf(*node)
        return self.values[position]

    def leaf(self, name: str, argument: Any = 0) -> Any:
        """A leaf of the graph. Its argument is a constant, or says which of its kind it is."""
        layout = self.layout
        if name == "constant":
            return number(argument)
        if name == "n_arms":
            return number(len(self.arms))
        if name == "arm":
            return [number(arm) for arm in self.arms]
        if name == "parameter":
            return self.slot(layout.parameters + argument)
        if name in SETTINGS:  # q0 and the reward scale, whose slots follow the parameters'
            return self.slot(layout.parameters + len(self.graph.parameters) + SETTINGS.index(name))
        if name == "state":  # Its slots are [context][arm], with one context unless it is a table.
            table = tuple(list(map(self.slot, own)) for own in self.slots.seen_by_step[argument])
            return table if self.graph.scopes[argument] == TABLE else table[0]
        if name == "contexts":
            return tuple(map(number, range(layout.n_contexts)))
        if name == "input":
            return self._input(argument)
        if name == "offered":
            return [
                self.column(layout.offered + arm) if layout.offered else ONE for arm in self.arms
            ]
        if name == "chosen":
            choice = self._own_choice() if self._is_open else self.column(at.CHOICE)
            return self.map("equal", choice, self.leaf("arm"))
        paid, is_shown = self._reward() if name.startswith("reward") else self._forgone()
        if name.endswith("_shown"):
            return is_shown
        # A reward that was not shown reads as q0, the value at which beliefs start.
        return paid if is_shown == ONE else self.map("where", is_shown, paid, self.leaf("q0"))

    def _context(self) -> str:
        """The one that the loop is run for, among those that the row may be in."""
        return self._assign("real(context)", varies=False)

    def _own_choice(self) -> str:
        """The lane's arm, which is out of range if it chose in another context, or not at all.

        The slot CHOSEN holds a *series*, whose number is context × arms + arm.
        """
        if self.layout.n_contexts == 1:
            return self.slot(at.CHOSEN)
        first_series = self.do("mul", self._context(), number(len(self.arms)))
        return self.do("sub", self.slot(at.CHOSEN), first_series)

    def takes_part(self) -> str:
        """Of an open loop: 1 if the lane chose an arm in this context, and else 0.

        A lane with no choice holds NOT_STARTED, which is -1. So the first test also rules out an
        earlier context, and the second a later one.
        """
        has_started = self.do("less", number(at.NOT_STARTED), self._own_choice())
        if self.slots.shape.most_possible == 1:
            return has_started
        is_here = self.do("less", self._own_choice(), number(len(self.arms)))
        return self.do("mul", has_started, is_here)

    def _input(self, index: int) -> Value:
        """One of `graph.inputs`. Most are columns of the row: one, or one for each arm."""
        shape = self.slots.shape
        name = self.graph.inputs[index]
        if name in shape.further:
            return self._further(shape.further.index(name))
        if name == CONTEXT_INPUT and shape.most_possible > 1:  # The row's own may be hidden.
            return self._context()
        first = self.layout.inputs + sum(shape.widths[:index])
        columns = [self.column(first + arm) for arm in range(shape.widths[index])]
        return columns if len(columns) > 1 else columns[0]

    def _further(self, outcome: int) -> str:
        """An outcome beside the reward. One that was not shown reads as 0."""
        if self._is_open:
            return self.slot(self.layout.further + outcome)
        value = self.column(self.layout.outcomes + outcome)
        return self.do("where", self.do("equal", value, value), value, ZERO)

    def _reward(self) -> tuple[Value, Value]:
        """The reward, and whether it was shown."""
        if self._is_open:
            return self.slot(at.PAID), ONE
        paid = self.column(at.REWARD)
        return paid, self.do("equal", paid, paid) if self._is_watching else ONE

    def _forgone(self) -> tuple[Value, Value]:
        """What each arm paid, and whether that was shown as a forgone reward."""
        if not self.layout.forgone:
            return ZERO, self.each(ZERO)
        paid = [self.column(self.layout.forgone + arm) for arm in self.arms]
        return paid, self.map("where", self.leaf("chosen"), ZERO, self.map("equal", paid, paid))

    def _combined(self, position: int) -> Value:
        """Write a node that has operands."""
        operation, *arguments = self.graph.nodes[position]
        values = [self.value(argument) for argument in arguments]
        if operation in _FOLDS:
            return self.fold(_FOLDS[operation], values[0])
        if operation in OVER_CONTEXTS:
            combine = _FOLDS[OVER_CONTEXTS[operation]]
            return reduce(lambda left, right: self.map(combine, left, right), self.rows(values[0]))
        if operation == "row":
            return self._row(position)
        if operation == "diffusion":
            return self._eventual_chances(self.diffusion(position))
        if operation == "each":
            return self.each(values[0])
        if operation == "reverse":
            return self.each(values[0])[::-1]
        if operation == "softmax":
            return self._softmax(self.on_offer(values[0]))
        if operation == "softmax_of_all":
            return self._softmax(values[0])
        if operation == "thompson":
            return self._thompson(*values)
        if operation == "dot":  # with a single number, NumPy's is a plain product
            products = self.map("mul", *values)
            is_inner = all(isinstance(value, list) for value in values)
            return self.fold("add", products) if is_inner else products
        if operation == "take":
            arm = int(self.graph.nodes[arguments[1]][1])
            self._require(-len(self.arms) <= arm < len(self.arms), position)
            if isinstance(values[0], tuple):
                return tuple(self.each(row)[arm] for row in values[0])
            return self.each(values[0])[arm]
        if operation == "stack":
            scalars = [value for value in values if isinstance(value, str)]
            self._require(len(scalars) == len(values) == len(self.arms), position)
            return scalars
        return self.map(operation, *values)

    def _row(self, position: int) -> Value:
        """A table's value in one context, which is a constant or is picked as the loop runs."""
        _, table, index = self.graph.nodes[position]
        rows = self.rows(self.value(table))
        operation, *arguments = self.graph.nodes[index]
        if operation == "constant":
            context = int(arguments[0])
            if not -len(rows) <= context < len(rows):
                raise InputError(
                    f"The learner, in {self.graph.place(position)}, is written for at least "
                    f"{self.graph.least_contexts} contexts, and the trials have {len(rows)}."
                )
            return rows[context]
        picked = rows[0]
        for context in range(1, len(rows)):
            is_present = self.map("equal", self.value(index), number(context))
            picked = self.map("where", is_present, rows[context], picked)
        return picked

    def diffusion(self, position: int) -> Diffusion:
        """The parts of a diffusion node.

        A drift by arm is the first offer's less the second's. Any other part is their average. A
        negative delay makes the boundary NaN, and so every result.
        """
        drift, *others = (self.value(part) for part in operands(self.graph.nodes[position]))
        offered = self.leaf("offered")
        is_first = [ONE, *[ZERO] * (len(self.arms) - 1)]
        if self.layout.offered:
            none_yet = ONE
            for arm in self.arms:
                is_first[arm] = self.do("mul", none_yet, offered[arm])
                none_yet = self.do("sub", none_yet, is_first[arm])
        is_second = self.map("where", is_first, ZERO, offered)

        def pair(value: Value) -> tuple[str, str]:
            return self.pick(is_first, value), self.pick(is_second, value)

        if isinstance(drift, list):
            drift = self.do("sub", *pair(drift))
        boundary, delay, start = (
            part if isinstance(part, str) else self.do("mul", "0.5", self.do("add", *pair(part)))
            for part in others
        )
        boundary = self.do("where", self.do("less", delay, ZERO), "nan", boundary)
        first = Passage(str(drift), boundary, self.do("sub", ONE, start))
        second = Passage(self.do("neg", str(drift)), boundary, start)
        return Diffusion(is_first, first, second, delay)

    def pick(self, is_wanted: list[str], value: Value) -> str:
        """The value of the one arm that is marked."""
        values = self.each(value)
        picked = values[0]
        for arm in self.arms[1:]:
            picked = self.do("where", is_wanted[arm], values[arm], picked)
        return picked

    def by_arm(self, diffusion: Diffusion, first: str, second: str) -> list[str]:
        """A value for each of a diffusion's arms, and 0 for those that are not on offer."""
        either = self.map("where", diffusion.is_first, first, second)
        return self.map("where", self.leaf("offered"), either, ZERO)

    def _eventual_chances(self, diffusion: Diffusion) -> list[str]:
        first = self.do("chance_ever", *diffusion.first)
        return self.by_arm(diffusion, first, self.do("chance_ever", *diffusion.second))

    def _softmax(self, preferences: Value) -> Value:
        weights = self.map("exp_unchecked", self.below_peak(preferences))
        return self.map("mul", weights, self.do("div", ONE, self.fold("add", weights)))

    def _thompson(self, wins: Value, losses: Value) -> Value:
        """Each arm's chance under Thompson sampling (see `beta_draws`).

        One call writes them all to a memo within `lanes`, and returns its place. The next call
        overwrites them, so they are read at once.
        """
        by_arm = (self.each(value) for value in (wins, losses, self.leaf("offered")))
        arguments = ", ".join(f"({', '.join(values)})" for values in by_arm)
        cost = _THOMPSON_COST_PER_ARM * len(self.arms)
        memo = self._assign(f"thompson(lanes, {arguments})", varies=True, cost=cost)
        return [self._assign(f"chance_of(lanes, {memo}, {arm})", varies=True) for arm in self.arms]

    def _require(self, fits_the_arms: bool, position: int) -> None:
        if not fits_the_arms:
            raise InputError(
                f"The learner, in {self.graph.place(position)}, is not written for "
                f"{len(self.arms)} arms."
            )


class SingleLoop(Loop):
    """A loop over lanes in single precision.

    Every constant and column goes through `real`, or its expression would be in double precision.
    """

    def column(self, column: int) -> str:
        return self._assign(f"real(rows[row + {column}])", varies=False)

    def store(self, slot: int, value: str) -> None:
        is_kept = self._variables.get(f"lanes[i + {slot * at.STRIDE}]") == value
        # TOTAL and PRODUCT build up the log likelihood, and are not states that could decay.
        if not is_kept and slot not in (at.TOTAL, at.PRODUCT):
            value = self.do("sub", self.do("add", value, _FLUSH), _FLUSH)
        super().store(slot, value)

    def lines(self) -> list[str]:
        return [_CONSTANT.sub(r"real(\g<0>)", line) for line in super().lines()]
