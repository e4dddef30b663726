"""Any source as a table of trimmed text, indexed by the row that a spreadsheet would show."""

import csv
import io
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np
import pandas as pd
import python_calamine

from gridsocl.errors import InputError
from gridsocl.reading.columns import USUAL_NAMES, plain
from gridsocl.trials import MAX_ROWS, label

MAX_BYTES = 2 << 30
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_SEPARATORS = ",\t;| "
_HEADER_WITHIN = 50  # rows
_SPARE_COLUMNS = 16  # for trailing separators


def read_table(source: Any, named: list[str]) -> pd.DataFrame:
    """`named` are the columns that the user asked for, which help to find the header."""
    if isinstance(source, pd.DataFrame | Mapping):
        return _from_frame(source)
    path = Path(source)
    if not path.is_file():
        raise InputError("There is no such file.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"The file is over the limit of {MAX_BYTES >> 30} GB.")
    wanted = {plain(name) for name in (*named, *" ".join(USUAL_NAMES.values()).split())}
    try:
        if path.suffix.lower() in _WORKBOOKS:
            return _from_workbook(path, wanted)
        return _from_text(path, wanted)
    except (pd.errors.ParserError, csv.Error, python_calamine.CalamineError) as error:
        raise InputError(f"Cannot read the table: {str(error).strip()}") from None


def _check_length(rows: int) -> None:
    if rows > MAX_ROWS + _HEADER_WITHIN:
        raise InputError(
            f"There are {rows:,} rows, and the limit is {MAX_ROWS:,}. Split the table."
        )


def _as_text(column: pd.Series) -> pd.Categorical:
    # Each distinct cell is converted once, which is what makes millions of rows quick.
    codes, cells = pd.factorize(column)
    merged, texts = pd.factorize(np.array([*(label(cell).strip() for cell in cells), ""], object))
    return pd.Categorical.from_codes(merged[codes], texts)


def _from_frame(source: pd.DataFrame | Mapping) -> pd.DataFrame:
    try:
        frame = pd.DataFrame(source)
    except ValueError as error:
        raise InputError(f"Cannot make a table of the columns: {error}") from None
    _check_length(len(frame))
    frame = frame.reset_index([n for n in frame.index.names if n and n not in frame.columns])
    return _finish(list(frame.columns), frame.set_axis(np.arange(1, len(frame) + 1)))


def _header_score(cells: list[Any], wanted: set[str]) -> tuple[int, bool]:
    names = {plain(cell) for cell in cells} - {""}
    return len(names & wanted) * (len(names) > 1), len(names) > 1


def _from_workbook(path: Path, wanted: set[str]) -> pd.DataFrame:
    found = []
    sheets = pd.read_excel(
        path, None, header=None, dtype=object, na_filter=False, engine="calamine"
    )
    for name, sheet in sheets.items():
        scores = [_header_score(row, wanted) for row in sheet[:_HEADER_WITHIN].to_numpy().tolist()]
        if scores:
            found.append((max(scores), name, scores.index(max(scores))))
    if not found:
        raise InputError("The workbook is empty.")
    best = max(found, key=lambda item: item[0])
    if len(rivals := [name for score, name, _ in found if score[0] >= 2]) > 1:
        raise InputError(f"The sheets {rivals} each look like trials. Save each as its own file.")
    sheet, header = sheets[best[1]], best[2]
    return _finish(list(sheet.iloc[header]), sheet.set_axis(sheet.index + 1)[header + 1 :])


def _from_text(path: Path, wanted: set[str]) -> pd.DataFrame:
    data = path.read_bytes()
    _check_length(max(data.count(b"\n"), data.count(b"\r")))
    decoded = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=1).best()
    if decoded is None:
        raise InputError("The file is not text. Save it as CSV in UTF-8, or as xlsx.")
    stream = io.StringIO(str(decoded), newline=None)
    head = list(islice(stream, _HEADER_WITHIN))
    if not "".join(head).strip():
        raise InputError("The file is empty.")
    _, skipped, separator, header = max(
        (
            (_header_score(cells, wanted), row, separator, cells)
            for separator in _SEPARATORS
            for row, line in enumerate(head)
            for cells in csv.reader([line], delimiter=separator, skipinitialspace=True)
        ),
        # A title can hold the same words as a header, so a space is the last separator tried.
        key=lambda item: (item[0][0] > 1 and item[2] != " ", item[0]),
    )
    stream.seek(len("".join(head[:skipped])))
    cells = pd.read_csv(
        stream,
        sep=separator,
        header=None,
        names=range(len(header) + _SPARE_COLUMNS),
        dtype="category",
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )
    cells.index += skipped + 1
    if sum(bool(name.strip()) for name in header) <= 2:
        stream.seek(0)
        cells = cells.drop(
            [n for n, line in enumerate(stream, 1) if not line.strip()], errors="ignore"
        )
    table = _finish(header, cells[1:])
    table.attrs["separator"] = separator
    return table


def _finish(header: list[Any], cells: pd.DataFrame) -> pd.DataFrame:
    names = [label(name).strip() for name in header]
    table = pd.DataFrame(
        {i: _as_text(cells.iloc[:, i]) for i in range(cells.shape[1])}, index=cells.index
    )
    filled = table != ""
    if (overflow := filled.iloc[:, len(names) :].any(axis=1)).any():
        raise InputError(
            f"Row {overflow.idxmax()} has more cells than the header. A cell that holds the "
            "separator, such as a decimal comma, needs quotes."
        )
    named = {i: name for i, name in enumerate(names) if name}
    is_header = np.all([table[i] == name for i, name in named.items()], axis=0)
    # With only a choice and a reward column, a row of empty cells is a trial with both hidden.
    is_empty = ~filled.any(axis=1) & (len(named) > 2)
    return table.loc[~(is_header | is_empty), list(named)].set_axis(list(named.values()), axis=1)
