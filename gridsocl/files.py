"""Writing files safely."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gridsocl.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

PathName = str | os.PathLike[str]
_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.]+$)")


def check_destination(path: PathName) -> Path:
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: its folder does not exist.")
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is not a plain file.")
    return target


@contextmanager
def atomic(path: PathName) -> Iterator[Path]:
    """Yield a path to write, which replaces `path` only once it is whole and on disk."""
    target = check_destination(path)
    temporary = target.with_name(f".{uuid.uuid4().hex[:12]}.tmp{target.suffix}")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def write_csv(table: "pd.DataFrame", path: PathName) -> None:
    """Write a table. Text gets an apostrophe if a spreadsheet would run it."""
    safe = table.rename(columns=as_text)
    for index, dtype in enumerate(safe.dtypes):
        if dtype.kind not in "biuf":
            safe.isetitem(index, safe.iloc[:, index].astype(object).map(as_text))
    with atomic(path) as temporary:
        safe.to_csv(temporary, index=False)
