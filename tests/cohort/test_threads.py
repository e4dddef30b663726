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


def test_brief_jobs_take_turns(monkeypatch):
    monkeypatch.setattr("gridsocl.cohort.workers._BRIEF", 60)
    monkeypatch.setattr("gridsocl.cohort.workers._LONGEST_WAIT", 60)
    running = set()

    def work(job):
        running.add(job)
        time.sleep(0.002)
        others = running - {job}
        running.remove(job)
        return others

    begun_at_once = {1, 2, 3}  # before any job was known to be brief
    assert set.union(*in_order(work, range(30), 3)[4:]) <= begun_at_once


def test_many_jobs_keep_their_order_in_batches():
    assert in_order(lambda job: 2 * job, range(1013), 2) == list(range(0, 2026, 2))


def test_long_jobs_among_brief_ones_run_side_by_side():
    meeting = threading.Barrier(2, timeout=30)
    places = in_order(lambda job: meeting.wait() if job >= 10 else None, range(12), 2)
    assert set(places[10:]) == {0, 1}
