"""The stand-ins for arrays that a learner's methods are called with."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import scipy

from gridsocl.engine.learner.graph import Node
from gridsocl.errors import InputError

_LIBRARIES = tuple(str(Path(file).parent) for file in (__file__, np.__file__, scipy.__file__))
SUPPORTED = (
    "arithmetic, comparisons, np.where, exp, log, sqrt, abs, minimum, maximum, clip, sign, tanh, "
    "scipy.special.expit and ndtr, gs.softmax, and sum, mean, max and min over the arms"
)


def describe_line(file: str, line: int | None) -> str:
    return f"{Path(file).name}, line {line}"


def is_users(file: str) -> bool:
    return not file.startswith(_LIBRARIES)


class Recorder:
    """Collects nodes, each once."""

    def __init__(self) -> None:
        self.nodes: dict[Node, int] = {}
        self.places: dict[int, str] = {}
        self.learned: dict[str, set[int]] = {}
        self.method: Any = Recorder.make.__code__  # the one being traced

    def make(self, operation: str, *arguments: Any) -> "Symbol":
        node = (operation, *arguments)
        if node not in self.nodes:
            frame: Any = sys._getframe(1)
            while frame.f_code.co_name != "_call" and not is_users(frame.f_code.co_filename):
                frame = frame.f_back
            place = frame.f_code.co_filename, frame.f_lineno
            if frame.f_code.co_name == "_call":  # what the method returned is being read
                place = self.method.co_filename, self.method.co_firstlineno
            self.places[len(self.nodes)] = describe_line(*place)
            self.nodes[node] = len(self.nodes)
        return Symbol(self, self.nodes[node])

    def apply(self, operation: str, *values: Any) -> "Symbol":
        positions = [self.lift(value).position for value in values]
        if operation == "div":
            # Written out by hand, a softmax overflows where this one does not.
            top, bottom = (list(self.nodes)[i] for i in positions)
            if top[0] == "exp" and bottom == ("sum", positions[0]):
                return self.make("softmax", top[1])
        return self.make(operation, *positions)

    def lift(self, value: Any) -> "Symbol":
        if isinstance(value, np.ndarray) and value.ndim == 0:
            value = value.item()
        if isinstance(value, Symbol):
            return value
        if isinstance(value, list | tuple | np.ndarray):
            return self.apply("stack", *value)
        if not isinstance(value, int | float | np.number | np.bool_):
            raise InputError(f"{value!r} is not a number, or a value for each arm.")
        return self.make("constant", float(value))


def _binary(operation: str, swapped: bool = False) -> Any:
    def method(self: "Symbol", other: Any) -> "Symbol":
        return self.recorder.apply(operation, *((other, self) if swapped else (self, other)))

    return method


class Symbol:
    """A number, or one for each arm, that is not known until the learner runs."""

    def __init__(self, recorder: Recorder, position: int) -> None:
        self.recorder, self.position = recorder, position

    __add__, __radd__ = _binary("add"), _binary("add", True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", True)
    __truediv__, __rtruediv__ = _binary("div"), _binary("div", True)
    __pow__, __rpow__ = _binary("pow"), _binary("pow", True)
    __lt__, __gt__ = _binary("less"), _binary("less", True)
    __le__, __ge__ = _binary("less_equal"), _binary("less_equal", True)
    __eq__, __ne__ = _binary("equal"), _binary("not_equal")
    __and__ = __rand__ = _binary("mul")
    __or__ = __ror__ = _binary("maximum")

    def __invert__(self) -> "Symbol":
        return self.recorder.apply("equal", self, 0)

    def __neg__(self) -> "Symbol":
        return self.recorder.apply("neg", self)

    def __pos__(self) -> "Symbol":
        return self

    def __abs__(self) -> "Symbol":
        return self.recorder.apply("abs", self)

    def __matmul__(self, other: Any) -> "Symbol":
        return (self * other).sum()

    def __getitem__(self, arm: Any) -> "Symbol":
        if isinstance(arm, slice) and arm == slice(None, None, -1):
            return self.recorder.apply("reverse", self)
        if not isinstance(arm, int | np.integer):
            raise InputError(
                "Only a whole number can index the arms. For the chosen arm's value, write "
                "`(trial.chosen * x).sum()`."
            )
        return self.recorder.apply("take", self, arm)

    def __setitem__(self, *_: Any) -> NoReturn:
        raise InputError("A state is not changed in place. Return a new one, from `np.where`.")

    def __bool__(self) -> NoReturn:
        raise InputError(
            "Python's `if`, `and`, `or`, `min` and `max` need one value, and a learner runs on "
            "many at once. Write `np.where(condition, a, b)`, `&`, `|` or `np.maximum`."
        )

    def __iter__(self) -> NoReturn:
        raise InputError("A learner cannot loop over the arms. Write `x.sum()` or `x.max()`.")

    def __float__(self) -> NoReturn:
        raise InputError(f"This function needs a plain number. A learner can use {SUPPORTED}.")

    def __array__(self, *_: Any, **__: Any) -> Any:
        """Lets `np.array([p, 1 - p])` hold symbols."""
        return np.fromiter([self], object, 1).reshape(())

    def __len__(self) -> NoReturn:
        raise InputError("The number of arms is `trial.n_arms`, and `np.ones_like` gives ones.")

    size = shape = property(__len__)

    def sum(self, axis: Any = None, keepdims: bool = False) -> "Symbol":
        return self.recorder.apply("sum", self)

    def max(self, axis: Any = None, keepdims: bool = False) -> "Symbol":
        return self.recorder.apply("max", self)

    def min(self, axis: Any = None, keepdims: bool = False) -> "Symbol":
        return self.recorder.apply("min", self)

    def mean(self, axis: Any = None, keepdims: bool = False) -> "Symbol":
        return self.recorder.apply("each", self).sum() / self.recorder.make("n_arms")

    def astype(self, kind: Any) -> "Symbol":
        return self != 0 if kind is bool else self

    def __array_ufunc__(self, function: Any, method: str, *values: Any, **options: Any) -> Any:
        name = function.__name__
        if method != "__call__" or options:
            name = f"{name}.{method}"
        if name in _UFUNCS:
            return self.recorder.apply(_UFUNCS[name], *values)
        return _composite(name)(*map(self.recorder.lift, values))

    def __array_function__(self, function: Any, _types: Any, values: Any, options: Any) -> Any:
        first, *rest = values
        return _composite(function.__name__)(self.recorder.lift(first), *rest, **options)


def _composite(name: str) -> Callable[..., Any]:
    if name not in _COMPOSITES:
        raise InputError(f"`{name}` is not supported. A learner can use {SUPPORTED}.")
    return _COMPOSITES[name]


_UFUNCS = {
    **{name: name for name in ("add", "exp", "log", "sqrt", "tanh", "maximum", "minimum")},
    **{name: name for name in ("less", "less_equal", "equal", "not_equal")},
    **{"subtract": "sub", "multiply": "mul", "divide": "div", "power": "pow", "negative": "neg"},
    **{"absolute": "abs", "fabs": "abs", "expit": "logistic", "ndtr": "normal_cdf"},
}
_COMPOSITES: dict[str, Callable[..., Any]] = {
    "greater": lambda a, b: a > b,
    "greater_equal": lambda a, b: a >= b,
    "logical_and": lambda a, b: (a != 0) & (b != 0),
    "logical_or": lambda a, b: (a != 0) | (b != 0),
    "logical_not": lambda a: ~a,
    "square": lambda a: a * a,
    "sign": lambda a: np.where(a > 0, 1, np.where(a < 0, -1, a)),
    "log1p": lambda a: np.log(1 + a),
    "where": lambda condition, a, b: condition.recorder.apply("where", condition, a, b),
    "clip": lambda a, low, high: np.minimum(
        a if low is None else np.maximum(a, low), np.inf if high is None else high
    ),
    **{name: getattr(Symbol, name) for name in ("sum", "mean", "max", "min")},
    **{"amax": Symbol.max, "amin": Symbol.min, "dot": Symbol.__matmul__},
    "flip": lambda a: a[::-1],
    "stack": lambda a: a,
    "zeros_like": lambda a: a.recorder.apply("each", 0),
    "ones_like": lambda a: a.recorder.apply("each", 1),
    "full_like": lambda a, value: a.recorder.apply("each", value),
}


def softmax(preferences: Any) -> Any:
    """Probabilities in proportion to exp(`preferences`), among the arms on offer.

    Parameters
    ----------
    preferences
        A value for each arm, such as ``self.beta * state.q``. NumPy arrays work too.

    Returns
    -------
    A probability for each arm. It never overflows.

    Examples
    --------
    >>> gs.softmax(np.log([1.0, 3.0]))
    array([0.25, 0.75])
    """
    parts = preferences if isinstance(preferences, list | tuple) else [preferences]
    for part in parts:
        if isinstance(part, Symbol):
            return part.recorder.apply("softmax", preferences)
    weights = np.exp(preferences - np.max(preferences, axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def is_learned_from(value: Any, state: str) -> bool:
    """Whether `learn` computes the state's new value from this very expression."""
    return value.position in value.recorder.learned.get(state, ())
