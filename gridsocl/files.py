"""Writing files safely."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock

from gridsocl.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

PathName = str | os.PathLike[str]
_FOR_EVER = -1  # as a timeout
_LONGEST_STEM = 200  # characters, where most file systems allow a name 255
_FORMULA = re.compile(r"[=@\t\r+-]")
_NUMBER = re.compile(r"[+-](\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?%?")


def check_destination(path: PathName) -> Path:
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: its folder does not exist.")
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is not a plain file.")
    if not os.access(target.parent, os.W_OK):
        raise InputError(f"Cannot write {path}: its folder is read-only.")
    return target


@contextmanager
def writing(path: PathName) -> Iterator[None]:
    """Names the user's file in a failure. The system names none, or only a temporary one."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, f"Cannot write {path}: {error.strerror or error}") from None


@contextmanager
def _holding(lock_path: Path, path: PathName, timeout: float) -> Iterator[None]:
    lock = filelock.FileLock(lock_path)
    with writing(path):
        try:
            lock.acquire(timeout)
        except filelock.Timeout:
            raise InputError(f"Another run is using {path}. Wait, or name another file.") from None
    try:
        yield
    finally:
        # A waiting process may hold the removed file open. It is safe only with a filelock that
        # notices this and starts again, and that removes nothing itself on release.
        with suppress(OSError):
            lock_path.unlink()
        lock.release()


def locked(target: Path, waits: bool = True) -> AbstractContextManager[None]:
    """Keeps other processes from `target`. The system lets go if this one is killed."""
    return _holding(_hidden(target, f"{target.suffix}.lock"), target, _FOR_EVER if waits else 0)


def _hidden(target: Path, ending: str) -> Path:
    """A file beside `target`, whose name is short enough if the target's is."""
    return target.with_name(f".{target.stem[:_LONGEST_STEM]}{ending}")


@contextmanager
def atomic(path: PathName) -> Iterator[Path]:
    """Yield a path to write, which replaces `path` only once it is whole and on disk.

    That path is always the same, so the next save clears away what a killed one left.
    """
    target = check_destination(path)
    temporary = _hidden(target, f".tmp{target.suffix}")  # the suffix tells a plot's format
    with _holding(_hidden(target, f".tmp{target.suffix}.lock"), path, _FOR_EVER), writing(path):
        try:
            temporary.unlink(missing_ok=True)
            yield temporary
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, temporary)
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)


def as_text(cell: Any) -> Any:
    is_formula = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def write_csv(table: "pd.DataFrame", path: PathName) -> None:
    """Write a table, replacing any old file only once the new one is whole.

    Parameters
    ----------
    table
        Its index is written too, if it has a name or holds text. Text gets a leading apostrophe if
        a spreadsheet would run it as a formula.
    path
        Where to write.

    Examples
    --------
    >>> gs.write_csv(posterior.summary(), "summary.csv")
    """
    if any(table.index.names) or table.index.dtype.kind not in "iu":
        table = table.reset_index(allow_duplicates=True)
    safe = table.rename(columns=as_text)
    for index, dtype in enumerate(safe.dtypes):
        if dtype.kind not in "biuf":
            safe.isetitem(index, safe.iloc[:, index].astype("category").map(as_text))
    with atomic(path) as temporary:
        safe.to_csv(temporary, index=False)
