import errno
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr

import gridsocl as gs
from gridsocl import hdf5
from tests import twin

FORMAT_1 = Path(__file__).parent / "format_1"


@pytest.fixture(scope="module")
def posterior():
    return gs.infer(gs.Trials(["a/b", None, "é"], [1, 2, 0.5]), gs.Model.paper())


@pytest.fixture
def path(posterior, tmp_path):
    posterior.save(tmp_path / "p.h5")
    return tmp_path / "p.h5"


def test_plain_xarray_and_h5py_open_it(path, posterior):
    with xr.open_dataset(path, engine="h5netcdf") as data:
        mean = float((data["probability"] * data["alpha"]).sum())
        assert data["arm"].values.tolist() == ["a/b", "é"]
    assert mean == pytest.approx(posterior.summary().loc["alpha", "mean"])
    with h5py.File(path) as file:
        assert file.attrs["format_version"] == 3


def test_a_failed_save_leaves_the_old_file(path, posterior, monkeypatch):
    def fail(target, _):
        target.write_text("half")
        raise OSError(errno.ENOSPC, "disk full")

    monkeypatch.setattr(Path, "write_bytes", fail)
    with pytest.raises(OSError, match="disk full"):
        posterior.save(path)
    assert gs.load(path) == posterior
    assert list(path.parent.iterdir()) == [path]


def test_a_killed_save_leaves_the_old_file(path, posterior):
    script = f"""
import os, gridsocl.files
with gridsocl.files.atomic({str(path)!r}) as temporary:
    temporary.write_text("half")
    os._exit(9)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert gs.load(path) == posterior
    posterior.save(path)
    assert list(path.parent.iterdir()) == [path]


def test_files_that_cannot_be_read(path, posterior):
    whole = path.read_bytes()
    at = whole.index(np.float64(posterior.log_evidence).tobytes())
    for data in (
        whole[: len(whole) // 2],
        b"trial,choice\n",
        whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :],
    ):
        path.write_bytes(data)
        with pytest.raises(gs.InputError, match="truncated, damaged or not a gridsocl file"):
            gs.load(path)
    path.write_bytes(whole)
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(gs.InputError, match="newer"):
        gs.load(path)
    with h5py.File(path, "w") as file:
        file["x"] = np.ones(3)
    with pytest.raises(gs.InputError, match="did not write it"):
        gs.load(path)


def test_draws_are_seeded_and_laid_out_for_arviz(posterior, tmp_path):
    posterior.save_draws(tmp_path / "d.nc", 400, seed=1)
    with xr.open_dataset(tmp_path / "d.nc", group="posterior", engine="h5netcdf") as draws:
        assert draws["mu"].dims == ("chain", "draw", "arm")
        assert draws.equals(posterior.draws(400, seed=1))
        assert not draws.equals(posterior.draws(400, seed=2))


def test_files_of_format_1_still_open():
    """These files are never regenerated: they stand for what users have stored."""
    stored = {path.stem: gs.load(path) for path in FORMAT_1.glob("*.h5")}
    cohort, posterior = stored.pop("cohort"), stored.pop("posterior")
    assert set(posterior.methods.values()) == {"enumerated", "filtered", "sampled"}
    fresh = gs.infer(posterior.trials, posterior.model)
    np.testing.assert_allclose(posterior.summary(), fresh.summary(), atol=0.05)
    np.testing.assert_allclose(
        posterior.beliefs(None)["mean"], fresh.beliefs(None)["mean"], atol=0.02
    )
    for fit in (posterior, *cohort.values()):
        true = twin.solve(fit.trials, fit.model)
        np.testing.assert_allclose(fit.scores(), true.scores(), atol=0.05 if fit.methods else 0.01)
        assert len(fit.regressors()) == len(fit.trials) and fit.draws(8).sizes["chain"] == 4
        assert float(fit.predict()["choice"].sum()) == pytest.approx(1) and len(fit.map())
        assert len(fit.rewards()["mean"]) == fit.trials.reward_hidden.sum() and fit.plot()
    assert posterior.model.mu.support() == (-2, 2)  # stored as uniform(-2.0, 4.0)
    assert list(cohort) == ["007", "7"] and list(cohort.failed) == ["gone"]
    assert stored.pop("observer").trials.choice == ["A", None]
    assert stored.pop("network")(np.ones((1, 3))).shape == (1, 2)
    assert len(stored) == 6 and all(
        repr(result) and result.plot() and result.to_dict() for result in stored.values()
    )


@pytest.mark.parametrize(
    "model", ["[]", '{"learner": "delta"}', gs.Model("sticky").to_json()], ids=len
)
def test_a_model_of_the_wrong_shape(path, model):
    hdf5.write(hdf5.read(path).assign_attrs(model=model), "posterior", path)
    with pytest.raises(gs.InputError, match="damaged"):
        gs.load(path)


def test_a_learner_added_by_name_to_format_1_opens(tmp_path):
    with xr.open_dataset(FORMAT_1 / "cohort.h5", engine="h5netcdf") as data:
        renamed = data.attrs["model"].replace('"learner": "', '"learner": "my-')
        data.load().drop_encoding().assign_attrs(model=renamed).to_netcdf(
            tmp_path / "c.h5", engine="h5netcdf"
        )
    assert gs.load(tmp_path / "c.h5").summary().equals(gs.load(FORMAT_1 / "cohort.h5").summary())


def test_a_stored_parameter_keeps_a_name_that_trials_or_models_now_use():
    """Release 0.2.0 stored this, and printed these means."""
    posterior = gs.load(Path(__file__).parent / "reference" / "format_2_names.h5")
    assert posterior.trials == gs.Trials("ABBAB", [0, 1, 1, 0, 1])
    means = posterior.summary()["mean"][["rt", "outcome_bias", "transitions"]]
    assert means.tolist() == pytest.approx([0.531739, 0.468261, 1], abs=1e-6)
