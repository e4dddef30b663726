"""Damaged files, failed writes, and two runs on one file."""

import errno
import os
import re
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gridsocl as gs
from gridsocl import files, hdf5
from gridsocl.cohort import fits as fits_module

TESTS = Path(__file__).parent
MODEL = gs.Model.paper()
COHORT = {s: gs.Trials("ABBA", [s, 1, 0.5, 2]) for s in range(4)}


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 4]) + content[at + 1 :]


def test_a_damaged_file_never_reaches_the_hdf5_library(tmp_path, monkeypatch):
    path = tmp_path / "p.h5"
    gs.infer(COHORT[0], MODEL).save(path)
    whole = path.read_bytes()
    with xr.open_dataset(path) as data:
        assert data.attrs["format_version"] == 3
    monkeypatch.setattr(xr, "load_dataset", None)
    damaged = [flipped(whole, at) for at in range(0, len(whole) - 48, 211)]
    for content in (*damaged, whole[:1024] + bytes(512) + whole[1536:]):
        path.write_bytes(content)
        with pytest.raises(gs.InputError, match=r"p\.h5 is truncated, damaged"):
            gs.load(path)


def test_a_file_that_another_tool_copied_opens_without_its_seal(tmp_path):
    posterior = gs.infer(COHORT[0], MODEL)
    posterior.save(tmp_path / "p.h5")
    xr.load_dataset(tmp_path / "p.h5").to_netcdf(tmp_path / "copy.h5", engine="h5netcdf")
    assert gs.load(tmp_path / "copy.h5") == posterior


@pytest.mark.parametrize("folder", ["format_1", "format_2"])
def test_an_older_file_on_which_hdf5_spins_is_refused(folder, tmp_path, monkeypatch):
    """The library walks a heap by its objects' sizes, so it never gets past one of size 0."""
    whole = (TESTS / folder / "comparison.h5").read_bytes()
    at = whole.index(b"GCOL") + 16
    (tmp_path / "c.h5").write_bytes(whole[:at] + bytes(512) + whole[at + 512 :])
    monkeypatch.setattr(hdf5, "_PATIENCE_SECONDS", 0.3)
    with pytest.raises(gs.InputError, match="hung or crashed"):
        gs.load(tmp_path / "c.h5")


def test_a_flipped_bit_in_the_journal_loses_at_most_one_fit(tmp_path, monkeypatch):
    journal, solved, solve = tmp_path / "progress", [], fits_module._solve
    fits = gs.fit_cohort(COHORT, MODEL, resume=journal)
    whole = journal.read_bytes()
    monkeypatch.setattr(fits_module, "_solve", lambda *a, **k: solved.append(1) or solve(*a, **k))
    for at in (*range(0, 90, 7), *np.random.default_rng(0).integers(len(whole), size=8)):
        journal.write_bytes(flipped(whole, at))
        solved.clear()
        for _ in range(2):
            assert gs.fit_cohort(COHORT, MODEL, resume=journal) == fits
        assert len(solved) == (at >= len("gridsocl: finished fits\n"))


def test_a_lock_lets_one_in_at_a_time_and_leaves_no_file(tmp_path):
    inside, seen = [], []

    def visit():
        for _ in range(150):
            try:
                with files.locked(tmp_path / "out.h5", waits=False):
                    inside.append(1)
                    time.sleep(1e-4)
                    seen.append(len(inside))
                    inside.pop()
            except gs.InputError:
                pass

    threads = [threading.Thread(target=visit) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert set(seen) == {1} and not list(tmp_path.iterdir())


@pytest.mark.parametrize("failing", [(os, "open"), (Path, "open"), (Path, "replace")], ids=str)
def test_a_failed_write_names_its_file(failing, tmp_path, monkeypatch):
    def fail(target, *args, usual=getattr(*failing), **keywords):  # noqa: B008
        if str(tmp_path) in str(target):
            raise OSError(errno.ENOSPC, "No space left on device")
        return usual(target, *args, **keywords)

    posterior, path = gs.infer(COHORT[0], MODEL), tmp_path / "result"
    writes = [posterior.save, posterior.save_draws, lambda p: gs.write_csv(pd.DataFrame(), p)]
    if failing[1] == "open":
        writes.append(lambda p: gs.fit_cohort(COHORT, MODEL, resume=p))
    for write in writes:
        with (
            pytest.raises(OSError, match=re.escape(f"] Cannot write {path}: No space")),
            monkeypatch.context() as patch,
        ):
            patch.setattr(*failing, fail)
            write(path)
