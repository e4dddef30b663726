"""Writing files safely."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock

from gridsocl.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

PathName = str | os.PathLike[str]
_FORMULA = re.compile(r"[=@\t\r+-]")
_NUMBER = re.compile(r"[+-](\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?%?")


def check_destination(path: PathName) -> Path:
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: its folder does not exist.")
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is not a plain file.")
    return target


@contextmanager
def locked(target: Path, waits: bool = True) -> Iterator[None]:
    """Keeps other processes from `target`. The system lets go if this one is killed."""
    lock = target.with_name(f".{target.name[:200]}.lock")
    try:
        with filelock.FileLock(lock, timeout=-1 if waits else 0):
            try:
                yield
            finally:
                with suppress(OSError):
                    lock.unlink()
    except filelock.Timeout:
        raise InputError(f"Another run is using {target}. Wait, or name another file.") from None


@contextmanager
def atomic(path: PathName) -> Iterator[Path]:
    """Yield a path to write, which replaces `path` only once it is whole and on disk.

    That path is always the same, so the next save clears away what a killed one left.
    """
    target = check_destination(path)
    temporary = target.with_name(f".{target.stem[:200]}.tmp{target.suffix}")
    with locked(temporary):
        try:
            temporary.unlink(missing_ok=True)
            yield temporary
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, temporary)
            temporary.replace(target)
        except OSError as error:
            raise OSError(error.errno, f"Cannot write {path}: {error.strerror or error}") from None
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
