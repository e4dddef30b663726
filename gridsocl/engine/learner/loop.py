"""Writes a graph's nodes as the lines of one loop over the lanes, with the arms unrolled.

Every line assigns one operation on scalars to a new variable. For `beta * q` on two arms:

    for i in range(n):
        v0 = lanes[i + 524864]      # beta
        v1 = lanes[i + 721688]      # q of the first arm
        v2 = lanes[i + 787296]
        v3 = v0 * v1
        v4 = v0 * v2

The loop has no branch, so LLVM runs it in vectors. A variable that differs between lanes is named
v0, v1, ... One that depends on the row alone is named r0, r1, ..., and is computed before the loop.

The source holds only templates from this file and numbers. No text from a user or a file is in it.
"""

from functools import reduce
from typing import Any

from gridsocl.engine.base import layout as at
from gridsocl.engine.learner.graph import SETTINGS, Graph, operands
from gridsocl.errors import InputError

Value = str | list[str]  # a variable or a number, or one for each arm

ZERO = "0.0"
ONE = "1.0"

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
    "exp_below": "exp_below({0})",
    # Run as plain Python, a division of two constants would raise where NumPy gives inf.
    "div_once": "float64({0}) / {1}",
}
# The time that an operation takes, in additions. It serves to forecast the time of a fit.
_COSTS = {"div": 4, "sqrt": 6, "exp_below": 16, "exp": 20, "log": 28, "logistic": 25, "tanh": 26}
_COSTS |= {"pow": 58, "normal_cdf": 45}
_THOMPSON_COST_PER_ARM = 500  # it also keeps its loop from running in vectors
_FOLDS = {"sum": "add", "max": "maximum", "min": "minimum"}
_WHOLE_POWERS = {"1.0": 1, "2.0": 2, "3.0": 3, "4.0": 4}  # are quicker as products


def number(value: float) -> str:
    """A constant as source."""
    return f"({value!r})" if value < 0 else repr(float(value))


class Loop:
    """One pass over the lanes. Ask for `value`s, `store` them, and then take the `lines`.

    `widths` has each input's number of columns. An open loop takes the choice and the reward from
    each lane, and any other from the row. A watching one allows for a reward that was not shown.
    """

    def __init__(
        self,
        graph: Graph,
        layout: at.Layout,
        widths: tuple[int, ...],
        *,
        is_open: bool = False,
        is_watching: bool = False,
    ) -> None:
        self.graph = graph
        self.layout = layout
        self.arms = range(layout.n_arms)
        self.before: list[str] = []  # the lines ahead of the loop
        self.inside: list[str] = []
        self.values: dict[int, Value] = {}  # of the nodes that are written so far, by position
        self.cost = 0  # for one lane, in additions
        self._widths = widths
        self._is_open = is_open
        self._is_watching = is_watching
        self._stores: list[str] = []  # come last, so that every read is of the old state
        self._variables: dict[str, str] = {}  # by expression, so that each is computed once

    def lines(self) -> list[str]:
        """The whole loop, as source."""
        body = [*self.inside, *self._stores] or ["pass"]
        return [*self.before, "for i in range(n):", *(f"    {line}" for line in body)]

    # Single lines.

    def _assign(self, expression: str, varies: bool, cost: int = 1) -> str:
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
            self._stores.append(f"{target} = {value}")
            self.cost += 1

    def do(self, operation: str, *scalars: str) -> str:
        """One operation. The shortcuts give the very value that the operation would."""
        if operation == "mul" and ONE in scalars:
            return scalars[1] if scalars[0] == ONE else scalars[0]
        if operation == "where" and scalars[0] in (ZERO, ONE):
            return scalars[1] if scalars[0] == ONE else scalars[2]
        if operation == "pow" and scalars[1] in _WHOLE_POWERS:
            return self.fold("mul", [scalars[0]] * _WHOLE_POWERS[scalars[1]])
        varies = any(scalar.startswith("v") for scalar in scalars)
        if operation == "div" and not varies:
            operation = "div_once"
        expression = _TEMPLATES[operation].format(*scalars)
        return self._assign(expression, varies, _COSTS.get(operation, 1))

    # Over the arms.

    def each(self, value: Value) -> list[str]:
        """The value for each arm."""
        return value if isinstance(value, list) else [value] * len(self.arms)

    def map(self, operation: str, *values: Value) -> Any:
        """An operation on each arm's values, or a single one if none of them differs by arm."""
        if all(isinstance(value, str) for value in values):
            return self.do(operation, *map(str, values))
        return [self.do(operation, *row) for row in zip(*map(self.each, values), strict=True)]

    def fold(self, operation: str, value: Value) -> str:
        """Reduce over the arms. A single number is left as it is."""
        if isinstance(value, str):
            return value
        return reduce(lambda left, right: self.do(operation, left, right), value)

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
        if name in SETTINGS:
            return self.slot(layout.parameters + len(self.graph.parameters) + SETTINGS.index(name))
        if name == "state":
            return [self.slot(self.slot_of_state(argument, arm)) for arm in self.arms]
        if name == "input":
            return self._input(argument)
        if name == "offered":
            return [
                self.column(layout.offered + arm) if layout.offered else ONE for arm in self.arms
            ]
        if name == "chosen":
            choice = self.slot(at.CHOSEN) if self._is_open else self.column(at.CHOICE)
            return self.map("equal", choice, self.leaf("arm"))
        paid, is_shown = self._reward() if name.startswith("reward") else self._forgone()
        if name.endswith("_shown"):
            return is_shown
        # A reward that was not shown reads as q0.
        return paid if is_shown == ONE else self.map("where", is_shown, paid, self.leaf("q0"))

    def slot_of_state(self, state: int, arm: int) -> int:
        return self.layout.states + state * len(self.arms) + arm

    def _input(self, index: int) -> Value:
        first = at.FIRST_EXTRA + sum(self._widths[:index])
        if self.layout.offered:
            first += len(self.arms)
        columns = [self.column(first + arm) for arm in range(self._widths[index])]
        return columns if len(columns) > 1 else columns[0]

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
        operation, *arguments = self.graph.nodes[position]
        values = [self.value(argument) for argument in arguments]
        if operation in _FOLDS:
            return self.fold(_FOLDS[operation], values[0])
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
            return self.each(values[0])[arm]
        if operation == "stack":
            scalars = [value for value in values if isinstance(value, str)]
            self._require(len(scalars) == len(values) == len(self.arms), position)
            return scalars
        return self.map(operation, *values)

    def _softmax(self, preferences: Value) -> Value:
        weights = self.map("exp_below", self.below_peak(preferences))
        return self.map("mul", weights, self.do("div", ONE, self.fold("add", weights)))

    def _thompson(self, wins: Value, losses: Value) -> Value:
        """One call works out every arm's chance, and they are read before another can be made."""
        by_arm = (self.each(value) for value in (wins, losses, self.leaf("offered")))
        arguments = ", ".join(f"({', '.join(values)})" for values in by_arm)
        cost = _THOMPSON_COST_PER_ARM * len(self.arms)
        found = self._assign(f"thompson(lanes, {arguments})", varies=True, cost=cost)
        return [self._assign(f"chance_of(lanes, {found}, {arm})", varies=True) for arm in self.arms]

    def _require(self, fits_the_arms: bool, position: int) -> None:
        if not fits_the_arms:
            raise InputError(
                f"The learner, in {self.graph.place(position)}, is not written for "
                f"{len(self.arms)} arms."
            )
