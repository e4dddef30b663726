"""Finished fits on disk, so that an interrupted run can resume.

The file only grows, one entry at a time, which is safe on a network file system. An entry with a
wrong checksum is simply fitted again.
"""

import hashlib
import io
import struct
import zlib
from contextlib import ExitStack
from importlib.metadata import version

import numpy as np

from gridsocl.data import Trials
from gridsocl.engine import Solution
from gridsocl.errors import InputError
from gridsocl.files import PathName, check_destination, locked
from gridsocl.model import Model
from gridsocl.posterior import solution_from, solution_record, trials_record

_TITLE = b"gridsocl: finished fits\n"
_HEAD = struct.Struct("<32sQI")  # an entry's key, size and checksum


class Journal(ExitStack):
    """Entries are keyed by all that decides a fit, so other data or another model never match."""

    def __init__(self, path: PathName, model: Model, tolerance: float | None) -> None:
        super().__init__()
        self._model, self._target = model, check_destination(path)
        self._settings = f"{version('gridsocl')} {tolerance!r} {model.to_json()}".encode()
        self._entries: dict[bytes, bytes] = {}

    def __enter__(self) -> "Journal":
        with ExitStack() as opening:
            opening.enter_context(locked(self._target, waits=False))
            self._file = opening.enter_context(self._target.open("a+b", buffering=0))
            self._read()
            self.push(opening.pop_all())
        return self

    def _read(self) -> None:
        content = self._target.read_bytes()
        if not _TITLE.startswith(content[: len(_TITLE)]):
            raise InputError(
                f"{self._target} is damaged, or is not a file of finished fits. Delete it to start "
                "afresh."
            )
        end = len(_TITLE)
        while end + _HEAD.size <= len(content):
            key, size, checksum = _HEAD.unpack_from(content, end)
            entry = content[end + _HEAD.size : end + _HEAD.size + size]
            if len(entry) < size or zlib.crc32(key + entry) != checksum:
                break
            self._entries[key], end = entry, end + _HEAD.size + size
        self._file.truncate(end if self._entries else 0)
        self._file.write(b"" if self._entries else _TITLE)

    def _key(self, trials: Trials) -> bytes:
        digest = hashlib.sha256(self._settings)
        for name, (_, values) in sorted(trials_record(trials).items()):
            digest.update(f"{name}{values.dtype}{values.shape}".encode() + values.tobytes())
        return digest.digest()

    def find(self, trials: Trials) -> Solution | None:
        if (entry := self._entries.get(self._key(trials))) is None:
            return None
        labels = {"arm": np.array(trials.arms), "block": np.array(trials.blocks)}
        return solution_from(dict(np.load(io.BytesIO(entry))) | labels, self._model)

    def add(self, trials: Trials, solution: Solution) -> None:
        buffer, record = io.BytesIO(), solution_record(solution, self._model)
        np.savez(
            buffer, allow_pickle=False, **{name: values for name, (_, values) in record.items()}
        )
        key, entry = self._key(trials), buffer.getvalue()
        self._file.write(_HEAD.pack(key, len(entry), zlib.crc32(key + entry)) + entry)
