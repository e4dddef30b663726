"""Runs many independent jobs: here, on all cores, or on a Dask cluster."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, TypeVar

import joblib
from tqdm.auto import tqdm

from gridsocl.errors import InputError

Outcome = TypeVar("Outcome")
_POOL_START_SECONDS = 3.0
_BATCH_SECONDS = 0.3


def run_jobs(
    work: Callable[[Any], Outcome],
    jobs: Sequence[Any],
    workers: int | None = None,
    client: Any = None,
    description: str = "fitting",
) -> Iterator[tuple[int, Outcome]]:
    """Yield each job's position and outcome as it finishes, with a progress bar on a terminal.

    `client` is a Dask client or a scheduler's address. Without it, `workers` processes are used;
    by default all cores, once the work proves long enough to repay starting them.
    """
    if workers is not None and workers < 1:
        raise InputError(f"`workers` must be at least 1, not {workers}.")
    results = _locally(work, jobs, workers) if client is None else _on_dask(work, jobs, client)
    yield from tqdm(results, description, len(jobs), leave=False, disable=None, delay=0.5)


def _run_batch(work: Callable[[Any], Outcome], batch: list[tuple[int, Any]]) -> list[Any]:
    return [(index, work(job)) for index, job in batch]


def _batches(jobs: Sequence[Any], start: int, size: int) -> list[list[tuple[int, Any]]]:
    numbered = list(enumerate(jobs))
    return [numbered[first : first + size] for first in range(start, len(jobs), size)]


def _locally(work: Callable, jobs: Sequence[Any], workers: int | None) -> Iterator[Any]:
    cores, seconds = workers or joblib.cpu_count(), []
    # The first jobs run here, so kernels compile once and their cost is known.
    for done, job in enumerate(jobs, 1):
        started = time.perf_counter()
        outcome = work(job)
        seconds.append(time.perf_counter() - started)
        yield done - 1, outcome
        each = sum(seconds[1:][-50:]) / max(len(seconds[1:][-50:]), 1)
        repays = workers or each * (len(jobs) - done) > 2 * _POOL_START_SECONDS
        if cores > 1 and 1 < done < len(jobs) - 1 and repays:
            size = max(1, min(int(_BATCH_SECONDS / (each + 1e-6)), len(jobs) // (8 * cores)))
            pool = joblib.Parallel(
                cores, return_as="generator_unordered", batch_size=1, max_nbytes=None
            )
            tasks = (joblib.delayed(_run_batch)(work, b) for b in _batches(jobs, done, size))
            for batch in pool(tasks):
                yield from batch
            return


def _on_dask(work: Callable, jobs: Sequence[Any], client: Any) -> Iterator[Any]:
    try:
        import distributed
    except ImportError:
        raise InputError("A scheduler needs Dask. Install gridsocl's `dask` extra.") from None
    with ExitStack() as stack:
        if isinstance(client, str):
            try:
                client = stack.enter_context(distributed.Client(client, timeout=10))
            except (OSError, ValueError) as error:
                raise InputError(f"Cannot reach the Dask scheduler: {error}") from None
        batches = _batches(jobs, 0, max(1, min(len(jobs) // 200, 50)))
        futures = [client.submit(_run_batch, work, batch, pure=False) for batch in batches]
        stack.callback(client.cancel, futures)
        for _, batch in distributed.as_completed(futures, with_results=True):
            yield from batch
