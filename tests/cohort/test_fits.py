import os
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import distributed
import pandas as pd
import pytest

import gridsocl as gs
from gridsocl.cohort import fits as fits_module
from gridsocl.cohort.workers import run_jobs
from gridsocl.files import locked

MODEL = gs.Model.paper()
NAMES = ["007", "7", "=1+1", "a/b", "$x^$", "NA"]


@pytest.fixture(scope="module")
def cohort():
    return {
        name: gs.simulate(MODEL, 10 + 3 * i, mu=[0, 1], seed=i).trials
        for i, name in enumerate(NAMES)
    }


def test_each_fit_equals_a_lone_one_and_failures_are_named(cohort, tmp_path):
    bad = {
        "asleep": gs.Trials([None], [None], "AB", blank="missed"),
        "rich": gs.Trials("AB", [90, 0]),
    }
    fits = gs.fit_cohort(bad | cohort, MODEL, workers=2)
    assert dict(fits) == {name: gs.infer(trials, MODEL) for name, trials in cohort.items()}
    assert "no usable trial" in fits.failed["asleep"] and "rules out" in fits.failed["rich"]
    fits.save(tmp_path / "c.h5")
    loaded = gs.load(tmp_path / "c.h5")
    assert loaded == fits and loaded.failed == fits.failed and list(loaded) == NAMES


def test_ids_stay_text(cohort, tmp_path):
    fits = gs.fit_cohort(cohort, MODEL)
    gs.write_csv(fits.summary(), tmp_path / "s.csv")
    written = pd.read_csv(tmp_path / "s.csv", dtype=str, keep_default_na=False)["subject"].unique()
    assert list(written) == ["007", "7", "'=1+1", "a/b", "$x^$", "NA"]
    figure = fits.plot()
    figure.savefig(tmp_path / "f.png")  # "$x^$" is not valid mathematics
    assert figure.axes[0].get_yticklabels()[4].get_text() == r"\$x^\$"


def test_regressors_join_the_input_rows():
    table = {
        "id": list("xyxyx"),
        "choice": ["A", "B", None, "A", "B"],
        "reward": [1, 2, None, 0, 3],
        "rt": range(5),
    }
    cohort = gs.read_cohort(table, blank="missed")
    fits = gs.fit_cohort(cohort, MODEL)
    joined = fits.regressors(cohort)
    assert joined["rt"].tolist() == list("01234")
    assert joined["prediction_error"].fillna(-9).tolist() == pytest.approx([1, 2, -9, 0, 3])
    assert joined["q_after[B]"][3] == fits["y"].regressors()["q_after[B]"][1]


def test_an_interrupted_run_resumes_and_never_mixes(cohort, tmp_path, monkeypatch):
    solved, solve, journal = [], fits_module._solve, tmp_path / "progress"

    def counting(trials, model, **limits):
        solved.append(trials)
        if len(solved) == 4:
            raise KeyboardInterrupt
        return solve(trials, model, **limits)

    monkeypatch.setattr(fits_module, "_solve", counting)
    fit = partial(gs.fit_cohort, resume=journal, workers=1)
    with pytest.raises(KeyboardInterrupt):
        fit(cohort, MODEL)
    assert dict(fit(cohort, MODEL)) == {name: gs.infer(t, MODEL) for name, t in cohort.items()}
    assert len(solved) == 4 + 3
    fit(cohort | {"7": cohort["7"][:-1]}, MODEL)
    assert len(solved) == 8
    fit(cohort, MODEL.replace(sigma=2))
    assert len(solved) == 14
    journal.write_bytes(journal.read_bytes()[:-9] + b"damaged!!")
    assert len(fit(cohort, MODEL.replace(sigma=2))) == 6 and len(solved) == 15
    with (
        locked(journal),
        ThreadPoolExecutor() as other,
        pytest.raises(gs.InputError, match="Another run"),
    ):
        other.submit(fit, cohort, MODEL).result()
    journal.write_text("somebody's notes")
    with pytest.raises(gs.InputError, match="Delete it"):
        fit(cohort, MODEL)


def test_regressors_keep_numbers_and_a_frames_own_index(tmp_path):
    table = pd.DataFrame(
        {"choice": list("AB"), "reward": [1, 0], "x": ["-1.5e-07", "-1,5"]}, index=["k", "m"]
    )
    cohort = gs.read_cohort(table)
    gs.write_csv(gs.fit_cohort(cohort, MODEL).regressors(cohort), tmp_path / "r.csv")
    assert pd.read_csv(tmp_path / "r.csv", index_col=0)["x"].to_dict() == table["x"].to_dict()


def _die_once_then_fit(job, marker):
    if job[0] == 3 and not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return gs.infer(job[1], MODEL)


@pytest.mark.slow
def test_dask_gives_the_same_results_when_a_worker_is_killed(cohort, tmp_path):
    local, marker = gs.fit_cohort(cohort, MODEL), tmp_path / "killed"
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, dashboard_address=None
    ) as cluster:
        work, jobs = partial(_die_once_then_fit, marker=marker), list(enumerate(cohort.values()))
        with distributed.Client(cluster, set_as_default=False) as client:
            found = dict(run_jobs(work, jobs, client=client))
            group = gs.fit_group(cohort, MODEL, tolerance=0.3, client=client)
        assert group == gs.fit_group(cohort, MODEL, tolerance=0.3)
        assert marker.exists() and [found[i] for i in range(len(jobs))] == list(local.values())
        assert gs.fit_cohort(cohort, MODEL, client=cluster.scheduler_address) == local
