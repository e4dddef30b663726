"""The two softmaxes that a learner may call: gridsocl's own, and SciPy's.

    p(a) = exp(x[a]) / sum over b of exp(x[b])

In `gs.softmax`, a and b run over the arms on offer. In SciPy's, and in one that is written out by
hand, they run over all the arms.
"""

import inspect
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FunctionType
from typing import Any

import numpy as np
from scipy import special

from gridsocl.engine.learner import numpy_functions
from gridsocl.engine.learner.offers import offers_now
from gridsocl.engine.learner.symbols import Symbol, symbol_in


def softmax(preferences: Any) -> Any:
    """Probabilities in proportion to exp(`preferences`), among the arms on offer.

    An arm that is not on offer gets 0, in `learn` and `watch` as in `choose`, so all three see the
    same probabilities. For a softmax over every arm, use `scipy.special.softmax`.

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
    offered = offers_now()
    symbol = symbol_in(preferences) if not isinstance(offered, Symbol) else offered
    if symbol is not None:
        operation = "softmax_of_all" if offered is None else "softmax"
        return symbol.recorder.apply(operation, preferences)
    if offered is not None:
        preferences = np.where(offered, preferences, -np.inf)
    weights = np.exp(preferences - np.max(preferences, axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


_swapping = threading.RLock()


@contextmanager
def scipy_taking_symbols() -> Iterator[None]:
    """Inside, SciPy's `softmax`, `log_softmax` and `logsumexp` accept symbols.

    They begin with `np.asarray`, which no stand-in for an array can intercept. A user may have
    bound them to any name, so it is their code that is swapped for the while, and not their names.
    On anything but symbols, as from another thread, they do what they always do.
    """
    with _swapping, ExitStack() as swaps:
        for function in (special.softmax, special.log_softmax, special.logsumexp):
            swaps.enter_context(_taking_symbols(inspect.unwrap(function)))
        yield


def _forward(*args: Any, _to: Any, **options: Any) -> Any:
    return _to(*args, **options)


@contextmanager
def _taking_symbols(function: Any) -> Iterator[None]:
    original = FunctionType(function.__code__, function.__globals__, None, function.__defaults__)
    original.__kwdefaults__ = function.__kwdefaults__
    first_name = original.__code__.co_varnames[0]

    def either(*args: Any, **options: Any) -> Any:
        if not args and first_name in options:
            args = (options.pop(first_name),)
        symbol = symbol_in(args[0]) if args else None
        if symbol is None:
            return original(*args, **options)
        return numpy_functions.call(function.__name__, symbol.recorder, args, options)

    function.__kwdefaults__ = (original.__kwdefaults__ or {}) | {"_to": either}
    function.__code__ = _forward.__code__
    try:
        yield
    finally:
        function.__code__ = original.__code__
        function.__kwdefaults__ = original.__kwdefaults__
