"""Finished fits on disk, so that an interrupted run can resume."""

import hashlib
import io
import sqlite3
from importlib.metadata import version

import numpy as np

from gridsocl.errors import InputError
from gridsocl.files import PathName
from gridsocl.model import Model
from gridsocl.posterior import Posterior
from gridsocl.records import posterior_record, solution_from, trials_record
from gridsocl.trials import Trials


class Journal:
    """Entries are keyed by all that decides a fit, so other data or another model never match."""

    def __init__(self, path: PathName, model: Model, tolerance: float | None) -> None:
        self._model = model
        self._settings = f"{version('gridsocl')} {tolerance!r} {model.to_json()}".encode()
        try:
            self._database = sqlite3.connect(path, isolation_level=None)
            self._database.execute("PRAGMA journal_mode = WAL")
            self._database.execute("PRAGMA synchronous = NORMAL")
            self._database.execute(
                "CREATE TABLE IF NOT EXISTS fits (key TEXT PRIMARY KEY, npz BLOB)"
            )
        except sqlite3.Error as error:
            raise InputError(f"Cannot keep progress in {path}: {error}.") from None

    def _key(self, trials: Trials) -> str:
        digest = hashlib.sha256(self._settings)
        for _, values in trials_record(trials).values():
            digest.update(f"{values.dtype}{values.shape}".encode() + values.tobytes())
        return digest.hexdigest()

    def find(self, trials: Trials) -> Posterior | None:
        query = "SELECT npz FROM fits WHERE key = ?"
        row = self._database.execute(query, [self._key(trials)]).fetchone()
        if row is None:
            return None
        arrays = dict(np.load(io.BytesIO(row[0])))
        return Posterior(trials, self._model, solution_from(arrays, self._model))

    def add(self, posterior: Posterior) -> None:
        buffer = io.BytesIO()
        arrays = {name: values for name, (_, values) in posterior_record(posterior).items()}
        np.savez(buffer, allow_pickle=False, **arrays)
        entry = self._key(posterior.trials), buffer.getvalue()
        self._database.execute("INSERT OR REPLACE INTO fits VALUES (?, ?)", entry)

    def close(self) -> None:
        self._database.close()
