"""Finished fits on disk, so that an interrupted run can resume.

The file only grows, one entry at a time, which is safe on a network file system. Each entry starts
with a mark and has its own checksum. A damaged one is fitted again, and the next is found by its
mark.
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
from gridsocl.files import PathName, check_destination, locked, writing
from gridsocl.model import Model
from gridsocl.posterior import solution_from, solution_record, trials_record

_TITLE = b"gridsocl: finished fits\n"
_MARK = b"\nfinished fit\n"
_HEAD = struct.Struct("<32sQI")  # an entry's key, size and checksum


def _sound_entries(content: bytes) -> dict[bytes, memoryview]:
    entries = {}
    position = content.find(_MARK)
    while position >= 0:
        position += len(_MARK)
        start = position + _HEAD.size
        if start > len(content):
            break
        key, size, checksum = _HEAD.unpack_from(content, position)
        entry = memoryview(content)[start : start + size]
        if len(entry) == size and zlib.crc32(entry, zlib.crc32(key)) == checksum:
            entries[key] = entry
            position = start + size
        position = content.find(_MARK, position)
    return entries


class Journal(ExitStack):
    """Entries are keyed by all that decides a fit, so other data or another model never match."""

    def __init__(self, path: PathName, model: Model, tolerance: float | None) -> None:
        super().__init__()
        self._model = model
        self._target = check_destination(path)
        self._settings = f"{version('gridsocl')} {tolerance!r} {model.to_json()}".encode()
        self._entries: dict[bytes, memoryview] = {}

    def __enter__(self) -> "Journal":
        with ExitStack() as opening:
            opening.enter_context(locked(self._target, waits=False))
            self._read()
            self.push(opening.pop_all())
        return self

    def _read(self) -> None:
        content = self._target.read_bytes() if self._target.exists() else b""
        self._entries = _sound_entries(content)
        if not self._entries and not _TITLE.startswith(content[: len(_TITLE)]):
            raise InputError(
                f"{self._target} is damaged, or is not a file of finished fits. Delete it to start "
                "afresh."
            )
        self._append(_TITLE[len(content) :])

    def _append(self, content: bytes) -> None:
        with writing(self._target), self._target.open("ab") as file:
            file.write(content)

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
        record = solution_record(solution, self._model)
        buffer = io.BytesIO()
        np.savez(
            buffer, allow_pickle=False, **{name: values for name, (_, values) in record.items()}
        )
        key = self._key(trials)
        entry = buffer.getvalue()
        self._append(_MARK + _HEAD.pack(key, len(entry), zlib.crc32(key + entry)) + entry)
