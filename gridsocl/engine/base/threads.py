"""Spreads kernel calls over the cores. Results come back in order, whatever the thread count."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from threading import Event
from typing import Any, TypeVar

import joblib
from tqdm.auto import tqdm

from gridsocl.engine.base.tuning import SECONDS_PER_CALL

Outcome = TypeVar("Outcome")
_limit: ContextVar[int | None] = ContextVar("threads", default=None)
_stop: ContextVar[Event | None] = ContextVar("stop", default=None)
cores = cache(joblib.cpu_count)


@contextmanager
def limit_threads(count: int | None) -> Iterator[None]:
    """Fits inside use at most `count` threads. None leaves the limit as it is."""
    token = _limit.set(count or _limit.get())
    try:
        yield
    finally:
        _limit.reset(token)


def _alone(work: Callable[[Any], Outcome], stop: Event, item: Any) -> Outcome:
    _stop.set(stop)
    with limit_threads(1):
        return work(item)


def in_threads(
    work: Callable[[Any], Outcome],
    items: Sequence[Any],
    label: str | None = None,
    threads: int | None = None,
) -> Iterator[Outcome]:
    """Each item should take a fraction of a second: Ctrl-C is heard between them."""
    count = min(threads or _limit.get() or cores(), len(items))
    # A pool of its own each time, since one that was made before a fork has no threads.
    pool = ThreadPoolExecutor(count) if count > 1 else None
    stop = Event()
    try:
        results = pool.map(partial(_alone, work, stop), items) if pool else map(work, items)
        if label and len(items) > 8 and _limit.get() != 1:
            results = tqdm(results, label, len(items), leave=False, disable=None, delay=0.5)
        for result in results:
            if (outer := _stop.get()) and outer.is_set():
                raise KeyboardInterrupt  # the thread that waits for this one has heard it
            yield result
    finally:
        stop.set()
        if pool:
            pool.shutdown(cancel_futures=True)


def slices(count: int, seconds_each: float) -> list[slice]:
    """Pieces of equal size that each take a fraction of a second."""
    pieces = math.ceil(count * seconds_each / SECONDS_PER_CALL * 2)
    size = max(math.ceil(count / max(pieces, 1)), 1)
    return [slice(first, first + size) for first in range(0, count, size)]
