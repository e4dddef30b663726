"""The stand-ins for arrays that a learner's methods are called with.

A `Symbol` names a node of the graph. An operation on it computes nothing, and adds a node to its
`Recorder`. Whatever a symbol does, it does as a NumPy array would, and the rest it refuses.
"""

import sys
from types import FrameType
from typing import Any, NoReturn

import numpy as np

from gridsocl.engine.learner import numpy_functions
from gridsocl.engine.learner.blame import SUPPORTED, describe_line, is_learners
from gridsocl.engine.learner.graph import COMPARISONS, OVER_CONTEXTS, REDUCTIONS, Node, operands
from gridsocl.errors import InputError

# The nodes that have a value for each arm, whatever their operands have.
_GIVE_EACH_ARM = (
    "state",
    "chosen",
    "forgone",
    "forgone_shown",
    "offered",
    "arm",
    "stack",
    "each",
    "softmax",
    "thompson",
    "reverse",
    "diffusion",
)
_IN_PLACE = "An array is not changed in place. Make a new one, as with `np.where`."
_ROW_OF_TABLE = (
    "Take one context's row of it, as in `state.q[trial.context]`, `state.q[0]` or "
    "`state.q[trial.position_of('red')]`."
)
_ONLY_ON_ROWS = (
    "Rows that are sliced from a table can only be indexed, reduced over the arms, or multiplied "
    "by a matrix, as in `P @ state.q[1:].max(axis=1)`."
)
_NOT_FOR_TABLES = ("stack", "dot", "thompson", "diffusion", "reverse", "softmax", "softmax_of_all")
_GIVE_ONE_NUMBER = (*REDUCTIONS, "take", "dot")
# NumPy gives booleans if these are given nothing else.
_KEEP_BOOLEANS = ("mul", "maximum", "minimum", "max", "min", "abs", "reverse", "stack", "each")


class Recorder:
    """Collects nodes, each once, so that equal expressions have equal positions."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.places: list[str] = []  # the line that first computed each node
        self.is_by_arm: list[bool] = []  # False too for an input, which only the data can tell
        self.is_table: list[bool] = []
        self.tables: set[Node] = {("contexts",)}  # the leaves that are tables
        self.learned_from: dict[str, set[int]] = {}  # the nodes behind each state's update
        self._positions: dict[Node, int] = {}
        self._caller: FrameType | None = None
        self._method_line = ""

    def enter(self, method_line: str) -> None:
        """Note that the caller is about to trace a method."""
        self._caller = sys._getframe(1)
        self._method_line = method_line

    def _line_now(self) -> str:
        """The innermost line of the learner's that is running, or else its method's first."""
        frame: FrameType | None = sys._getframe()
        while frame and self._caller and frame is not self._caller:
            if is_learners(frame.f_code.co_filename):
                return describe_line(frame.f_code.co_filename, frame.f_lineno)
            frame = frame.f_back
        return self._method_line

    def make(self, operation: str, *arguments: Any, is_boolean: bool = False) -> "Symbol":
        """The symbol for a node, which is recorded if it is new."""
        node = (operation, *arguments)
        if node not in self._positions:
            self._positions[node] = len(self.nodes)
            self.nodes.append(node)
            self.places.append(self._line_now())
            inherits = operation not in _GIVE_ONE_NUMBER and any(
                self.is_by_arm[position] for position in operands(node)
            )
            self.is_by_arm.append(operation in _GIVE_EACH_ARM or inherits)
            keeps_contexts = operation not in ("row", *OVER_CONTEXTS)
            of_table = any(self.is_table[position] for position in operands(node))
            self.is_table.append(node in self.tables or (keeps_contexts and of_table))
        return Symbol(self, self._positions[node], is_boolean)

    def apply(self, operation: str, *values: Any) -> "Symbol":
        """An operation on symbols, numbers or lists of them."""
        if operation == "dot" and _is_matrix(values[0]) and self.lift(values[1]).is_table:
            # A matrix of [arm, context] times a number for each context gives a value for each arm.
            vector = values[1]
            return self.lift([sum(x * vector[k] for k, x in enumerate(row)) for row in values[0]])
        symbols = [self.lift(value) for value in values]
        if any(symbol.first_row for symbol in symbols):
            if operation not in REDUCTIONS:
                raise InputError(_ONLY_ON_ROWS)
            return self.make(operation, symbols[0].position).from_row(symbols[0].first_row)
        positions = [symbol.position for symbol in symbols]
        are_boolean = [symbol.is_boolean for symbol in symbols]
        if operation in _NOT_FOR_TABLES and any(symbol.is_table for symbol in symbols):
            raise InputError(f"This takes no table. {_ROW_OF_TABLE}")
        if operation == "add" and all(are_boolean):  # NumPy's True + True is True.
            return self.make("maximum", *positions, is_boolean=True)
        if operation == "dot" and all(are_boolean):
            return self.make("dot", *positions) != 0
        if operation == "div":
            top, bottom = (self.nodes[position] for position in positions)
            if top[0] == "exp" and bottom == ("sum", positions[0]) and not symbols[0].is_table:
                # exp(x) / exp(x).sum() has the same value in this form, which cannot overflow.
                return self.make("softmax_of_all", self._unshifted(top[1]))
        if operation == "softmax":
            outer = self.nodes[positions[0]]
            if outer[0] == "log" and self.nodes[outer[1]][0] == "thompson":
                return Symbol(self, outer[1])  # It already sums to one over the offers.
        is_boolean = (
            operation in COMPARISONS
            or (OVER_CONTEXTS.get(operation, operation) in _KEEP_BOOLEANS and all(are_boolean))
            or (operation == "where" and all(are_boolean[1:]))
            or (operation in ("take", "row") and are_boolean[0])
        )
        return self.make(operation, *positions, is_boolean=is_boolean)

    def _unshifted(self, position: int) -> int:
        """x, if the node is x - x.max(). A softmax subtracts the maximum by itself."""
        node = self.nodes[position]
        is_shifted = node[0] == "sub" and self.nodes[node[2]] == ("max", node[1])
        return node[1] if is_shifted else position

    def lift(self, value: Any) -> "Symbol":
        """A number, or a list or array with one for each arm, as a symbol."""
        if isinstance(value, np.ndarray) and value.ndim == 0:
            value = value.item()
        if isinstance(value, Symbol):
            if value.recorder is not self:
                raise InputError("A value is kept from an earlier call. Return it as a state.")
            return value
        if isinstance(value, list | tuple | np.ndarray):
            parts = [self.lift(part) for part in value]
            if not parts or any(part.is_by_arm for part in parts):
                raise InputError(
                    "An array that a learner makes has one number for each arm. Only `gs.table` "
                    "and what is computed from it have rows."
                )
            return self.apply("stack", *parts)
        if not isinstance(value, int | float | np.integer | np.floating | np.bool_):
            raise InputError(f"{value!r} is not a number, or a value for each arm.")
        return self.make("constant", float(value), is_boolean=isinstance(value, bool | np.bool_))


def _operator(name: str, is_reflected: bool = False) -> Any:
    """A method that does as NumPy's function of this name does."""

    def method(self: "Symbol", *args: Any, **options: Any) -> "Symbol":
        values = (*args, self) if is_reflected else (self, *args)
        return numpy_functions.call(name, self.recorder, values, options)

    return method


def _refused(reason: str) -> Any:
    def method(*_: Any) -> NoReturn:
        raise InputError(reason)

    return method


class Symbol:
    """A number, or one for each arm, that is not known until the learner runs.

    A *table* has such a value for each context, as an array over [context, arm] would.
    """

    def __init__(self, recorder: Recorder, position: int, is_boolean: bool = False) -> None:
        self.recorder = recorder
        self.position = position
        self.is_boolean = is_boolean
        self.is_arm = False  # whether it is sure to be the index of an arm
        self.is_context = False  # or of a context
        self.first_row = 0  # of a table, if the rows before it have been sliced off

    @property
    def is_by_arm(self) -> bool:
        """Whether it is known to have a value for each arm."""
        return self.recorder.is_by_arm[self.position]

    @property
    def is_table(self) -> bool:
        """Whether it has a value, or one for each arm, in each context."""
        return self.recorder.is_table[self.position]

    __add__ = _operator("add")
    __sub__ = _operator("subtract")
    __mul__ = _operator("multiply")
    __truediv__ = _operator("divide")
    __pow__ = _operator("power")
    __matmul__ = _operator("matmul")
    __radd__ = _operator("add", is_reflected=True)
    __rsub__ = _operator("subtract", is_reflected=True)
    __rmul__ = _operator("multiply", is_reflected=True)
    __rtruediv__ = _operator("divide", is_reflected=True)
    __rpow__ = _operator("power", is_reflected=True)
    __rmatmul__ = _operator("matmul", is_reflected=True)
    __lt__ = _operator("less")
    __le__ = _operator("less_equal")
    __gt__ = _operator("greater")
    __ge__ = _operator("greater_equal")
    __eq__ = _operator("equal")
    __ne__ = _operator("not_equal")
    __and__ = __rand__ = _operator("logical_and")
    __or__ = __ror__ = _operator("logical_or")
    __xor__ = __rxor__ = _operator("logical_xor")
    __invert__ = _operator("logical_not")
    __neg__ = _operator("negative")
    __pos__ = _operator("positive")
    __abs__ = _operator("absolute")

    sum = _operator("sum")
    mean = _operator("mean")
    var = _operator("var")
    std = _operator("std")
    max = _operator("max")
    min = _operator("min")
    argmax = _operator("argmax")
    argmin = _operator("argmin")
    any = _operator("any")
    all = _operator("all")
    dot = _operator("dot")
    clip = _operator("clip")
    copy = _operator("copy")
    round = _operator("round")
    astype = _operator("astype")

    # For `np.array([a, b])`, which holds symbols as objects, NumPy calls these on each element.
    exp = _operator("exp")
    log = _operator("log")
    sqrt = _operator("sqrt")
    tanh = _operator("tanh")

    __setitem__ = _refused(_IN_PLACE)
    __iter__ = _refused("A learner cannot loop over the arms. Write `x.sum()` or `x.max()`.")
    __bool__ = _refused(
        "Python's `if`, `and`, `or`, `min` and `max` need one value, and a learner runs on many at "
        "once. Write `np.where(condition, a, b)`, `&`, `|` or `np.maximum`."
    )
    __float__ = __int__ = _refused(
        f"This function needs a plain number. A learner can use {SUPPORTED}."
    )
    __len__ = __index__ = _refused(
        "The number of arms is `trial.n_arms`, which cannot size an array or index a list. "
        "`np.ones_like(trial.arm)` gives a one for each arm."
    )
    size = shape = property(__len__)

    def __getitem__(self, index: Any) -> "Symbol":
        if not self.is_table:
            return self._of_arm(index)
        context, arm = index if isinstance(index, tuple) else (index, slice(None))
        row = self if _is_all(context) else self._of_context(context)
        return row if arm is None or _is_all(arm) else row._of_arm(arm)

    def from_row(self, first_row: int) -> "Symbol":
        """The same table, without the rows before this one."""
        rows = Symbol(self.recorder, self.position, self.is_boolean)
        rows.first_row = first_row
        return rows

    def _of_context(self, context: Any) -> "Symbol":
        if isinstance(context, slice) and context == slice(context.start, None):
            if _is_whole(context.start) and context.start >= 0:
                return self.from_row(self.first_row + context.start)
        elif self.first_row and _is_whole(context):
            return self.from_row(0)[context + self.first_row if context >= 0 else context]
        if not (context.is_context if isinstance(context, Symbol) else _is_whole(context)):
            raise InputError(f"A table's contexts cannot be indexed so. {_ROW_OF_TABLE}")
        return self.recorder.apply("row", self, context)

    def _of_arm(self, arm: Any) -> "Symbol":
        if isinstance(arm, slice) and (arm.start, arm.stop, arm.step) == (None, None, -1):
            return self.recorder.apply("reverse", self)
        if isinstance(arm, Symbol) and arm.is_arm:
            only = self.recorder.apply("where", self.recorder.make("arm") == arm, self, 0)
            picked = only.sum(axis=-1)
            return picked != 0 if self.is_boolean else picked
        if not _is_whole(arm):
            raise InputError(
                "Only a whole number or an `argmax` can index the arms. For the chosen arm's "
                "value, write `(trial.chosen * x).sum()`."
            )
        return self.recorder.apply("take", self, arm)

    def __array__(self, *_: Any, **__: Any) -> Any:
        """Lets `np.array([p, 1 - p])` hold numbers. It would take all the arms for one element."""
        if self.is_by_arm or self.is_table:
            raise InputError(
                "This turns a value for each arm into a plain array, which cannot be traced. Leave "
                "out `np.array` or `np.asarray`, or write `x.copy()`. "
                f"A learner can use {SUPPORTED}."
            )
        return np.fromiter([self], object, 1).reshape(())

    def __array_ufunc__(self, function: Any, method: str, *values: Any, **options: Any) -> Any:
        name = function.__name__ if method == "__call__" else f"{function.__name__}.{method}"
        if "out" in options:
            raise InputError(_IN_PLACE)
        return numpy_functions.call(name, self.recorder, values, options)

    def __array_function__(self, function: Any, _types: Any, values: Any, options: Any) -> Any:
        return numpy_functions.call(function.__name__, self.recorder, values, options)


def _is_matrix(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 2


def _is_all(index: Any) -> bool:
    return isinstance(index, slice) and index == slice(None)


def _is_whole(index: Any) -> bool:
    return isinstance(index, int | np.integer) and not isinstance(index, bool)


def symbol_in(value: Any) -> Symbol | None:
    """The value if it is a symbol, or else the first symbol that a list or an array holds."""
    if isinstance(value, np.ndarray):
        parts: Any = value.flat if value.dtype == object else ()
    else:
        parts = value if isinstance(value, list | tuple) else [value]
    return next((part for part in parts if isinstance(part, Symbol)), None)


def is_learned_from(value: Any, state: str) -> bool:
    """Whether `learn` computes the state's new value from this very expression.

    A learner's `regressors` can ask, since they are traced after `learn`. For real arrays, it is
    taken to be so.
    """
    if not isinstance(value, Symbol):
        return True
    return value.position in value.recorder.learned_from.get(state, ())
