"""NumPy's and SciPy's functions, written in the graph's few operations.

Each takes symbols and means what the real function means on an array over the arms, or on a table.
A *symbol* stands in for such an array while a learner is traced, and a *table* has a row for each
context (see `symbols`). `x.recorder.apply(operation, ...)` adds one node to the graph, and returns
its symbol. A NumPy function that is called on a symbol comes back to `call`, so the composites are
written in NumPy themselves. The operation "each" broadcasts its operand over the arms, and the leaf
"arm" numbers the arms from 0.

To support another, add it to `_COMPOSITES`, and to the idioms in the tests.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gridsocl.engine.learner.blame import SUPPORTED
from gridsocl.engine.learner.graph import ARITY
from gridsocl.errors import InputError

# Each of these functions is one operation of the graph.
_OPERATIONS = {
    **{name: name for name in ("add", "exp", "log", "sqrt", "tanh", "maximum", "minimum")},
    **{name: name for name in ("less", "less_equal", "equal", "not_equal", "floor", "where")},
    **{"subtract": "sub", "multiply": "mul", "divide": "div", "negative": "neg"},
    **{"power": "pow", "float_power": "pow", "absolute": "abs"},
    **{"expit": "logistic", "ndtr": "normal_cdf"},
    **dict.fromkeys(("dot", "matmul", "inner"), "dot"),
}

# How NumPy's `axis` names those of a table.
_CONTEXT_AXES = {0, -2}
_ARM_AXES = {1, -1}
_ALL_AXES = _CONTEXT_AXES | _ARM_AXES


def call(name: str, recorder: Any, values: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Add the function of this name to a `Recorder`, or refuse it."""
    if name in _OPERATIONS and not options and len(values) == ARITY[_OPERATIONS[name]]:
        return recorder.apply(_OPERATIONS[name], *values)
    if name not in _COMPOSITES:
        how = " with these arguments" if name in _OPERATIONS else ""
        raise InputError(f"`{name}` is not supported{how}. A learner can use {SUPPORTED}.")
    first, *others = values
    return _COMPOSITES[name](recorder.lift(first), *others, **options)


def _truth(x: Any) -> Any:
    return np.not_equal(x, 0) if not getattr(x, "is_boolean", False) else x


def _as_number(x: Any) -> Any:
    """A new symbol for the same node, which is not marked as boolean."""
    return x.recorder.make(*x.recorder.nodes[x.position])


def _over_arms(reduce: Callable[[Any], Any]) -> Callable[..., Any]:
    """There is one axis, and a number broadcasts like an array of one, so neither option acts."""

    def function(x: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        if x.is_table:
            raise InputError("A table can be reduced only by sum, mean, max and min.")
        return reduce(x)

    return function


def _reduction(operation: str) -> Callable[..., Any]:
    """A table's first axis is the contexts, and its last is the arms.

    A symbol has no shape for `keepdims` to change. The result always broadcasts as if the reduced
    axis were kept, and `rehearsal` refuses a learner for which NumPy then gives something else.
    """

    def function(x: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        if not x.is_table:
            return x.recorder.apply(operation, x)
        axes = _ALL_AXES if axis is None else set(np.ravel(axis).tolist())
        if not axes <= _ALL_AXES:
            raise InputError(f"A table has no axis {axis}. Its contexts are 0, and its arms 1.")
        if axes & _ARM_AXES:
            x = x.recorder.apply(operation, x)
        if axes & _CONTEXT_AXES:
            x = x.recorder.apply(f"{operation}_of_contexts", x)
        return x

    return function


def _mean(x: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    if x.is_table:
        # `where(x, 1, 1)` is ones in the shape of x, so its sum counts the terms.
        return x.sum(axis) / x.recorder.apply("where", x, 1, 1).sum(axis)
    return x.recorder.apply("each", x).sum() / x.recorder.make("n_arms")


def _variance(x: Any) -> Any:
    return _mean((x - _mean(x)) ** 2)


def _first_arm_where(is_wanted: Any) -> Any:
    """Its number, marked with `is_arm` so that a learner may use it as an index."""
    arm = np.where(is_wanted, is_wanted.recorder.make("arm"), np.inf).min()
    arm.is_arm = True  # type: ignore[attr-defined]
    return arm


def _log_sum_exp(x: Any) -> Any:
    peak = np.where(np.abs(x.max()) < np.inf, x.max(), 0)
    return peak + np.log(np.exp(x - peak).sum())


def _log_add_exp(a: Any, b: Any) -> Any:
    return np.maximum(a, b) + np.log1p(np.exp(-np.abs(np.where(a == b, 0, a - b))))


def _is_close(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    """An infinity is close only to itself, though its tolerance is infinite."""
    return (a == b) | ((abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b))


def _rint(x: Any) -> Any:
    """A half goes to the even neighbour."""
    nearest = np.floor(x + 0.5)
    return np.where(nearest - x == 0.5, 2 * np.floor(nearest / 2), nearest)


def _trunc(x: Any) -> Any:
    return np.where(x < 0, np.ceil(x), np.floor(x))


def _astype(x: Any, dtype: Any) -> Any:
    if np.dtype(dtype) == bool:
        return _truth(x)
    if np.dtype(dtype) == np.float64 or x.is_boolean:
        return _as_number(x)
    if np.dtype(dtype) in (np.int32, np.int64):
        return _trunc(x)
    raise InputError(f"A learner computes in float64, int or bool, and not in {np.dtype(dtype)}.")


def _clip(x: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for bound, limit in (
        (np.maximum, a_min),
        (np.maximum, min),
        (np.minimum, a_max),
        (np.minimum, max),
    ):
        if limit is not None:
            x = bound(x, limit)
    return x


def _full_like(x: Any, fill_value: Any, dtype: Any = None) -> Any:
    if x.is_by_arm and not x.is_table:  # Its shape is known, so the graph need not compute x.
        filled = x.recorder.apply("each", fill_value)
    else:
        # This broadcasts to x, which may be a number, a table, or a column of the user's that only
        # the data can show to have a value for each arm.
        filled = x.recorder.apply("where", x, fill_value, fill_value)
    return _astype(filled, dtype or (bool if x.is_boolean else float))


_COMPOSITES: dict[str, Callable[..., Any]] = {
    # Comparisons and logic, in which any number but 0 is true. As in NumPy, True + True is True.
    "greater": lambda a, b: a.recorder.apply("less", b, a),
    "greater_equal": lambda a, b: a.recorder.apply("less_equal", b, a),
    "isclose": _is_close,
    "isnan": lambda x: x != x,
    "isfinite": lambda x: abs(x) < np.inf,
    **dict.fromkeys(("logical_and", "bitwise_and"), lambda a, b: _truth(a) * _truth(b)),
    **dict.fromkeys(("logical_or", "bitwise_or"), lambda a, b: _truth(a) + _truth(b)),
    **dict.fromkeys(("logical_xor", "bitwise_xor"), lambda a, b: _truth(a) != _truth(b)),
    **dict.fromkeys(("logical_not", "invert"), lambda x: x == 0),
    # Functions of each element. `call` has already made one symbol of the list that `stack` takes.
    **dict.fromkeys(("positive", "copy", "stack"), lambda x: x),
    "fabs": lambda x: abs(_as_number(x)),
    "square": lambda x: _as_number(x) * x,
    "reciprocal": lambda x: 1 / x,
    "sign": lambda x: np.where(x > 0, 1, np.where(x < 0, -1, x)),
    "heaviside": lambda x, at_zero: np.where(x == 0, at_zero, np.maximum(np.sign(x), 0)),
    "clip": _clip,
    "ceil": lambda x: -np.floor(-x),
    "trunc": _trunc,
    **dict.fromkeys(("rint", "round"), _rint),
    "astype": _astype,
    "exp2": lambda x: 2.0**x,
    "expm1": lambda x: np.exp(x) - 1,
    "log1p": lambda x: np.log(1 + x),
    "log2": lambda x: np.log(x) / math.log(2),
    "log10": lambda x: np.log(x) / math.log(10),
    "logaddexp": _log_add_exp,
    "logit": lambda p: np.log(p / (1 - p)),
    "erf": lambda x: 2 * x.recorder.apply("normal_cdf", math.sqrt(2) * x) - 1,
    "xlogy": lambda x, y: np.where(x == 0, 0, x * np.log(y)),
    # Functions over the arms.
    **dict.fromkeys(("sum", "add.reduce"), _reduction("sum")),
    **dict.fromkeys(("max", "amax", "maximum.reduce"), _reduction("max")),
    **dict.fromkeys(("min", "amin", "minimum.reduce"), _reduction("min")),
    "mean": _mean,
    "var": _over_arms(_variance),
    "std": _over_arms(lambda x: np.sqrt(_variance(x))),
    "ptp": _over_arms(lambda x: x.max() - x.min()),
    "any": _over_arms(lambda x: _truth(x).max()),
    "all": _over_arms(lambda x: _truth(x).min()),
    "count_nonzero": _over_arms(lambda x: _truth(x).sum()),
    "argmax": _over_arms(lambda x: _first_arm_where(x == x.max())),
    "argmin": _over_arms(lambda x: _first_arm_where(x == x.min())),
    # SciPy's softmax is among all the arms, and not only those on offer.
    "softmax": _over_arms(lambda x: x.recorder.apply("softmax_of_all", x)),
    "log_softmax": _over_arms(lambda x: x - _log_sum_exp(x)),
    "logsumexp": _over_arms(_log_sum_exp),
    "flip": _over_arms(lambda x: x[::-1]),
    # New arrays.
    "zeros_like": lambda x, dtype=None: _full_like(x, 0, dtype),
    "ones_like": lambda x, dtype=None: _full_like(x, 1, dtype),
    "full_like": _full_like,
}
