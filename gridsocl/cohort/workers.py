"""Runs many independent jobs: here, on all cores, or on a Dask cluster."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import joblib
from tqdm.auto import tqdm

from gridsocl import engine
from gridsocl.errors import InputError

Outcome = TypeVar("Outcome")
_POOL_START_SECONDS = 2.0
_BATCH_SECONDS = 0.3
_MOSTLY_KERNELS = 0.02  # a job this long holds the GIL little, so threads serve


def run_jobs(
    work: Callable[[Any], Outcome],
    jobs: Sequence[Any],
    workers: int | None = None,
    client: Any = None,
    description: str = "fitting",
) -> Iterator[tuple[int, Outcome]]:
    """Yield each job's position and outcome as it finishes, with a progress bar on a terminal.

    `client` is a Dask client or a scheduler's address. Without it, `workers` cores are used; by
    default all of them, once the work proves long enough to repay that.
    """
    check_workers(workers)
    results = _locally(work, jobs, workers) if client is None else _on_dask(work, jobs, client)
    yield from tqdm(results, description, len(jobs), leave=False, disable=None, delay=0.5)


def in_order(work: Callable[[Any], Outcome], jobs: Sequence[Any], *where: Any) -> list[Outcome]:
    """The outcomes of `run_jobs`, in the jobs' order."""
    found = dict(run_jobs(work, jobs, *where))
    return [found[index] for index in range(len(jobs))]


def check_workers(workers: int | None) -> None:
    if workers is not None and workers < 1:
        raise InputError(f"`workers` must be at least 1, not {workers}.")


def _run_batch(work: Callable[[Any], Outcome], batch: list[tuple[int, Any]]) -> list[Any]:
    with engine.limit_threads(1):
        return [(index, work(job)) for index, job in batch]


def _batches(jobs: Sequence[Any], start: int, size: int) -> list[list[tuple[int, Any]]]:
    numbered = list(enumerate(jobs))
    return [numbered[first : first + size] for first in range(start, len(jobs), size)]


def _locally(work: Callable, jobs: Sequence[Any], workers: int | None) -> Iterator[Any]:
    cores, seconds = workers or engine.cores(), []
    # The first jobs run here, so kernels compile once and their cost is known.
    for done, job in enumerate(jobs, 1):
        started = time.perf_counter()
        with engine.limit_threads(cores):
            outcome = work(job)
        seconds.append(time.perf_counter() - started)
        yield done - 1, outcome
        recent, left = sorted(seconds[1:][-9:]), len(jobs) - done
        if cores == 1 or len(recent) < 2 or left < 2:
            continue
        each = recent[(len(recent) - 1) // 2]
        if each > _MOSTLY_KERNELS:
            yield from enumerate(engine.in_threads(work, jobs[done:], threads=cores), done)
            return
        if each * left > 2 * _POOL_START_SECONDS or (workers and each * left > _BATCH_SECONDS):
            size = max(1, min(int(_BATCH_SECONDS / (each + 1e-6)), len(jobs) // (8 * cores)))
            pool = joblib.Parallel(
                cores, return_as="generator_unordered", batch_size=1, max_nbytes=None
            )
            for batch in pool(
                joblib.delayed(_run_batch)(work, b) for b in _batches(jobs, done, size)
            ):
                yield from batch
            return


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


def _on_dask(work: Callable, jobs: Sequence[Any], given: Any) -> Iterator[Any]:
    with connected(given) as client:
        import distributed

        batches = _batches(jobs, 0, max(1, min(len(jobs) // 200, 50)))
        futures = [client.submit(_run_batch, work, batch, pure=False) for batch in batches]
        try:
            for _, batch in distributed.as_completed(futures, loop=client.loop, with_results=True):
                yield from batch
        finally:
            client.cancel(futures)
