"""The arms on offer while one of a learner's methods runs, for the rules that choose among them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_offered: ContextVar[Any] = ContextVar("offered", default=None)


def offers_now() -> Any:
    """What the innermost `on_offer` was given, or None outside of one."""
    return _offered.get()


@contextmanager
def on_offer(offered: Any) -> Iterator[None]:
    """Inside, choices are among these arms: an array, a symbol, or None for all of them."""
    token = _offered.set(offered)
    try:
        yield
    finally:
        _offered.reset(token)
