"""Timing helpers."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def warm_median(work: Callable[[], Any], budget: float = 1.0) -> tuple[float, Any]:
    """The median time of as many calls as fit in `budget` seconds, after one that is not timed."""
    result, times = work(), [timed(work)[0]]
    while sum(times) < budget:
        times.append(timed(work)[0])
    return float(np.median(times)), result
