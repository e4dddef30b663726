import threading
import time

import pytest

from gridsocl import engine
from gridsocl.cohort import in_order


def test_outcomes_keep_their_order_and_workers_bounds_the_threads():
    def work(job):
        time.sleep(0.002 * (job % 3))
        return job, set(engine.in_threads(lambda _: threading.get_ident(), range(4)))

    for workers in (1, 3):
        jobs, threads = zip(*in_order(work, range(20), workers), strict=True)
        assert jobs == tuple(range(20))
        assert len(set.union(*threads[1:])) <= workers


def test_an_interrupt_stops_the_jobs_that_are_running():
    done = []

    def work(job):
        if job == 1:
            raise KeyboardInterrupt
        if job > 1:
            done.extend(engine.in_threads(time.sleep, [0.01] * 1000))

    with pytest.raises(KeyboardInterrupt):
        in_order(work, range(50), 2)
    assert len(done) < 1000
