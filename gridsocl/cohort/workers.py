"""Runs many independent jobs: on this machine's threads, or on a Dask cluster."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from threading import Lock
from typing import Any, TypeVar

from gridsocl import engine
from gridsocl.errors import InputError

Outcome = TypeVar("Outcome")
# Handing over a job costs a good part of a brief fit, so many jobs go in batches.
_BATCHES = 200  # enough to share among a cluster, and few enough for its scheduler
_LARGEST_BATCH = 50  # jobs, all of which are lost if the batch is stopped
# Threads gain nothing on a batch that is under either of these, in seconds of CPU.
_BRIEF = 0.002  # for the whole batch, since handing it over is then much of the work
_BRIEF_EACH = 0.0005  # for each of its jobs, since so quick a fit is mostly Python
_LONGEST_WAIT = 0.05  # seconds, so that a long job among brief ones holds nobody up


def run_jobs(
    work: Callable[[Any], Outcome],
    jobs: Sequence[Any],
    workers: int | None = None,
    client: Any = None,
    label: str = "fitting",
) -> Iterator[tuple[int, Outcome]]:
    """Yield each job's position and outcome, with a progress bar on a terminal.

    `client` is a Dask client or a scheduler's address. Without it, `workers` threads are used; by
    default one for each core.
    """
    check_workers(workers)
    results = _locally(work, jobs, workers) if client is None else _on_dask(work, jobs, client)
    yield from engine.with_progress(results, label, len(jobs))


def in_order(
    work: Callable[[Any], Outcome],
    jobs: Sequence[Any],
    workers: int | None = None,
    client: Any = None,
    label: str = "fitting",
) -> list[Outcome]:
    """The outcomes of `run_jobs`, in the jobs' order."""
    found = dict(run_jobs(work, jobs, workers, client, label))
    return [found[index] for index in range(len(jobs))]


def check_workers(workers: int | None) -> None:
    if workers is not None and workers < 1:
        raise InputError(f"`workers` must be at least 1, not {workers}.")


class _BriefJobsInTurn:
    """Runs batches of some work, and only one at a time for as long as they are brief.

    Threads cannot share Python. Those that contend for it between short kernels are slower than
    one thread alone.
    """

    def __init__(self, work: Callable[[Any], Any]) -> None:
        self._work = work
        self._turn = Lock()
        self._was_brief = False

    def __call__(self, batch: list[tuple[int, Any]]) -> list[Any]:
        has_turn = self._was_brief and self._turn.acquire(timeout=_LONGEST_WAIT)
        started = time.thread_time()
        try:
            return _run_batch(self._work, batch)
        finally:
            seconds = time.thread_time() - started
            self._was_brief = seconds < max(_BRIEF, _BRIEF_EACH * len(batch))
            if has_turn:
                self._turn.release()


def _in_batches(numbered: list[tuple[int, Any]]) -> list[list[tuple[int, Any]]]:
    size = max(1, min(len(numbered) // _BATCHES, _LARGEST_BATCH))
    return [numbered[first : first + size] for first in range(0, len(numbered), size)]


def _run_batch(work: Callable[[Any], Outcome], batch: list[tuple[int, Any]]) -> list[Any]:
    """Each job's position and outcome. `in_threads` hears of an interrupt between the jobs."""
    positions, jobs = zip(*batch, strict=True)
    return list(zip(positions, engine.in_threads(work, jobs), strict=True))


def _locally(work: Callable, jobs: Sequence[Any], workers: int | None) -> Iterator[Any]:
    # A pool of one job runs on this thread. So the kernels compile once, where Ctrl-C is heard.
    yield from enumerate(engine.in_threads(work, jobs[:1], threads=workers))
    batches = _in_batches(list(enumerate(jobs))[1:])
    for batch in engine.in_threads(_BriefJobsInTurn(work), batches, threads=workers):
        yield from batch


@contextmanager
def connected(client: Any) -> Iterator[Any]:
    """A Dask client, from itself or a scheduler's address. None stays None."""
    with ExitStack() as stack:
        if isinstance(client, str):
            try:
                import distributed

                client = stack.enter_context(
                    distributed.Client(client, timeout=10, set_as_default=False)
                )
            except ImportError:
                raise InputError(
                    "A scheduler needs Dask. Install gridsocl's `dask` extra."
                ) from None
            except (OSError, ValueError) as error:
                raise InputError(f"Cannot reach the Dask scheduler: {error}") from None
        yield client


def _run_on_one_core(work: Callable, batch: list[tuple[int, Any]]) -> list[Any]:
    with engine.limit_threads(1):  # which is what Dask gives each task
        return _run_batch(work, batch)


def _on_dask(work: Callable, jobs: Sequence[Any], given: Any) -> Iterator[Any]:
    with connected(given) as client:
        import distributed

        batches = _in_batches(list(enumerate(jobs)))
        futures = [client.submit(_run_on_one_core, work, batch, pure=False) for batch in batches]
        try:
            for _, batch in distributed.as_completed(futures, loop=client.loop, with_results=True):
                yield from batch
        finally:
            client.cancel(futures)
