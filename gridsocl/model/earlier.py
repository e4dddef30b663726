"""The prior on how many trials a learner played unseen before each block."""

from collections import Counter
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd

from gridsocl import engine
from gridsocl.errors import InputError

Earlier = Mapping[int, float]  # the chance of each count, in ascending order
_NUMBER = int | float | np.number

MOST_EARLIER = 2000  # every particle goes through as many rows as the highest count
_MOST_LISTED = 4  # counts, in a printed model
_TAIL = 1e-6  # of a distribution's mass is cut from each end


def as_earlier(given: Any) -> Earlier | None:
    """From a count, some counts, a mapping from count to weight, or a discrete distribution.

    It is None if there are certainly no earlier trials.
    """
    if given is None:
        return None
    if isinstance(given, np.ndarray):
        given = given.tolist()
    if isinstance(given, pd.Series):
        raise InputError("Give `earlier` a Series as `.to_dict()` of weights, or `.tolist()`.")
    if isinstance(given, tuple) and len(given) == 2:
        raise InputError(
            f"`earlier={given}` could be a range or two numbers. Write range(low, high + 1), or a "
            "list of the two."
        )
    if hasattr(given, "pmf"):
        given = _tabulated(given)
    elif isinstance(given, _NUMBER):
        given = {given: 1.0}
    elif isinstance(given, str) or not isinstance(given, Iterable):
        raise InputError(
            "`earlier` is a whole number, some such as range(49), or a frozen discrete scipy.stats "
            f"distribution such as scipy.stats.poisson(10), not {given!r}."
        )
    elif not isinstance(given, Mapping):
        given = Counter(map(_count, given))
    weights = {_count(count): weight for count, weight in given.items()}
    if not all(isinstance(w, _NUMBER) and 0 <= w < np.inf for w in weights.values()):
        raise InputError("The weights in `earlier` must be finite numbers, and not below 0.")
    total = sum(weights.values())
    if not total:
        raise InputError("`earlier` allows no number of trials. For none, leave it out.")
    if np.isclose(total, 1, rtol=1e-12, atol=0):  # so that a stored model keeps its very digits
        total = 1
    chances = {count: float(w / total) for count, w in sorted(weights.items()) if w > 0}
    return MappingProxyType(chances) if max(chances) > 0 else None


def _count(value: Any) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, _NUMBER)
        or value < 0
        or not float(value).is_integer()
    ):
        raise InputError(f"`earlier` counts trials, so it cannot be {value!r}.")
    if value > MOST_EARLIER:
        raise InputError(f"`earlier` passes the limit of {MOST_EARLIER:,} trials. Narrow it.")
    return int(value)


def _tabulated(distribution: Any) -> dict[int, float]:
    quantile = distribution.ppf if hasattr(distribution, "ppf") else distribution.icdf
    try:
        low, high = quantile(np.array([_TAIL, 1 - _TAIL])).tolist()
    except TypeError:
        raise InputError("Give `earlier` its arguments, as in scipy.stats.poisson(10).") from None
    counts = range(_count(low), _count(high) + 1)
    return dict(zip(counts, distribution.pmf(np.array(counts)).tolist(), strict=True))


def earlier_for_engine(earlier: Earlier | None) -> engine.EarlierPlay:
    if earlier is None:
        return engine.EarlierPlay.none()
    return engine.EarlierPlay(np.array(list(earlier), float), np.array(list(earlier.values())))


def describe_earlier(earlier: Earlier) -> str:
    low = min(earlier)
    high = max(earlier)
    if low == high:
        return f"earlier = {low} trials"
    if len(earlier) == high - low + 1 and np.allclose(list(earlier.values()), earlier[low]):
        return f"earlier ~ {low} to {high} trials, equally likely"
    if len(earlier) <= _MOST_LISTED:
        return "earlier ~ " + " or ".join(f"{n} ({chance:.0%})" for n, chance in earlier.items())
    mean = sum(count * chance for count, chance in earlier.items())
    return f"earlier ~ {low} to {high} trials, with a mean of {mean:.3g}"
