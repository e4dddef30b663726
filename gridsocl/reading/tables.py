"""Any source as a table of trimmed text, indexed by the row that a spreadsheet would show."""

import csv
import gzip
import io
import json
import math
import re
import zlib
from collections import Counter
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import chardet
import numpy as np
import pandas as pd
import python_calamine

from gridsocl.data import MAX_ROWS, Held, label
from gridsocl.errors import InputError
from gridsocl.reading.cells import number
from gridsocl.reading.columns import USUAL_NAMES, plain

MAX_BYTES = 2 << 30
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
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
    wanted = {plain(name) for name in (*named, *" ".join(USUAL_NAMES.values()).split())}
    try:
        if path.suffix.lower() in _WORKBOOKS:
            return _from_workbook(path, wanted)
        text = _text_of(path)
        if re.match(r'\s*(\[\s*\{|\{\s*")', text):
            return _from_json(text)
        return _from_text(text, wanted)
    except (pd.errors.ParserError, csv.Error, python_calamine.CalamineError) as error:
        raise InputError(f"Cannot read the table: {str(error).strip()}") from None
    except (json.JSONDecodeError, UnicodeError, gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"The file is damaged: {error}.") from None


def _text_of(path: Path) -> str:
    data = b""
    if path.stat().st_size <= MAX_BYTES:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            data = b"".join(islice(iter(lambda: file.read(1 << 24), b""), (MAX_BYTES >> 24) + 1))
    if max(len(data), path.stat().st_size) > MAX_BYTES:
        raise InputError(f"The file is over the limit of {MAX_BYTES >> 30} GB.")
    encoding = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)[
        "encoding"
    ]
    if encoding is None or "\0" in (text := data.decode(encoding))[:4096].rstrip("\0"):
        kind = "a MATLAB file" if data.startswith(b"MATLAB") else "binary"
        raise InputError(
            f"The file is {kind}, not a table of text. Export its trials as CSV or xlsx."
        )
    if text.lstrip().startswith("*** Header Start ***"):
        raise InputError(
            "This is an E-Prime log, not a table. Export it from E-DataAid as tab-separated text."
        )
    return text


def _check_length(rows: int) -> None:
    if rows > MAX_ROWS + _HEADER_WITHIN:
        raise InputError(
            f"There are {rows:,} rows, and the limit is {MAX_ROWS:,}. Split the table."
        )


def _as_text(column: pd.Series) -> pd.Categorical:
    # Each distinct cell is converted once, which is what makes millions of rows quick.
    try:
        codes, cells = pd.factorize(column)
    except TypeError:  # lists, as JSON has
        codes, cells = pd.factorize(column.map(str, na_action="ignore"))
    merged, texts = pd.factorize(np.array([*(label(cell).strip() for cell in cells), ""], object))
    return pd.Categorical.from_codes(merged[codes], texts)


def _from_frame(source: Any) -> pd.DataFrame:
    try:
        frame = pd.DataFrame(source)
    except ValueError as error:
        raise InputError(f"Cannot make a table of the columns: {error}") from None
    _check_length(len(frame))
    index = Held(frame.index)
    frame = frame.reset_index([n for n in frame.index.names if n and n not in frame.columns])
    table = _finish(list(frame.columns), frame.set_axis(np.arange(1, len(frame) + 1)))
    table.attrs["index"] = index
    return table


def _from_json(text: str) -> pd.DataFrame:
    """A list of records, one record a line, an object that holds such a list, or one of columns."""
    is_lines = re.match(r"\s*\{.*\}\s*\n\s*\{", text)
    found = (
        [json.loads(line) for line in text.splitlines() if line.strip()]
        if is_lines
        else json.loads(text)
    )
    if isinstance(found, dict):
        lists = [v for v in found.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
        found = lists[0] if len(lists) == 1 else found
    is_records = isinstance(found, list) and all(isinstance(record, dict) for record in found)
    table = _from_frame(pd.json_normalize(found) if is_records else found)
    table.attrs.clear()
    return table


def _header_score(cells: list[Any], wanted: set[str]) -> tuple[int, bool]:
    names = {plain(cell) for cell in cells} - {""}
    return len(names & wanted) * (len(names) > 1), len(names) > 1


def _from_workbook(path: Path, wanted: set[str]) -> pd.DataFrame:
    found = []
    with python_calamine.CalamineWorkbook.from_path(path) as book:
        for name in book.sheet_names:
            rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                skip_empty_area=False, preserve_errors=True
            )
            if scores := [_header_score(row, wanted) for row in rows[:_HEADER_WITHIN]]:
                found.append((max(scores), name, scores.index(max(scores)), rows))
    if not found:
        raise InputError("The workbook is empty.")
    if len(rivals := [name for score, name, *_ in found if score[0] >= 2]) > 1:
        raise InputError(f"The sheets {rivals} each look like trials. Save each as its own file.")
    _, _, header, rows = max(found, key=lambda item: item[0])
    sheet = pd.DataFrame(
        [[getattr(cell, "value", cell) for cell in row] for row in rows], dtype=object
    )
    return _finish(list(sheet.iloc[header]), sheet.set_axis(sheet.index + 1)[header + 1 :])


def _from_text(text: str, wanted: set[str]) -> pd.DataFrame:
    _check_length(max(text.count("\n"), text.count("\r")))
    stream = io.StringIO(text, newline=None)
    head = list(islice(stream, _HEADER_WITHIN))
    if not "".join(head).strip():
        raise InputError("The file is empty.")
    _, skipped, separator, header = max(
        (
            (_header_score(cells, wanted), row, separator, cells)
            for separator in _SEPARATORS
            for row in range(len(head))
            for cells in islice(
                csv.reader(head[row:], delimiter=separator, skipinitialspace=True), 1
            )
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
        blank_lines = [n for n, line in enumerate(stream, 1) if not line.strip()]
        cells = cells.drop(blank_lines, errors="ignore")
    body = cells[1:]
    is_filled = body[0].notna() & (body[0] != "")
    is_longer = (body[len(header)].notna() & (body[len(header)] != ""))[is_filled]
    if (
        is_longer.mean() > 0.5
        and body[0][is_filled].is_unique
        and head[skipped + 1].startswith('"')
    ):
        header = ["", *header]  # R writes quoted row names, with no heading
    table = _finish(header, body)
    table.attrs["separator"] = separator
    return table


def _check_shape(names: list[str]) -> None:
    filled = [name for name in names if name]
    if filled and sum(not math.isnan(number(name)) for name in filled) > len(filled) / 2:
        raise InputError(
            "The first row holds numbers, so the table has no header. Add a row that names the "
            "columns, such as choice and reward."
        )
    stems = Counter(plain(re.sub(r"\d+", "", name)) for name in filled if re.search(r"\d", name))
    usual = USUAL_NAMES["choice"].split()
    is_numbered = sum(stems.values()) >= 0.7 * len(filled) and max(stems.values(), default=0) >= 8
    if is_numbered and not any(plain(name) in usual for name in filled):
        raise InputError(
            f"The table is wide, with a column for each trial ({filled[1]}, {filled[2]}, ...). "
            "Reshape it to one row for each trial, with subject, choice and reward columns."
        )


def _finish(header: list[Any], cells: pd.DataFrame) -> pd.DataFrame:
    names = [" ".join(label(name).split()) for name in header]
    if len(names) > 2 or not all(isinstance(name, int) for name in header):
        _check_shape(names)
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
