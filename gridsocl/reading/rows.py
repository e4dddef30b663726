"""All the sources' trial rows together, with their subjects, blocks and trial numbers."""

import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from gridsocl.data import MAX_ROWS, name_rows
from gridsocl.errors import InputError
from gridsocl.reading import cells
from gridsocl.reading.columns import NONE, named_column
from gridsocl.reading.options import Options
from gridsocl.reading.sheet import Sheet, matching

_TOTALS = [f(w) for w in ("Total", "Sum", "Mean", "Average") for f in (str, str.lower, str.upper)]
_BIDS = re.compile(r"sub-([^_]+)")


class Rows:
    """`subject`, `block`, `trial`, `choice` and any `context` are text. `stage` counts from 0.

    `spare` holds the columns with no role. A row of a source that holds two stages is two here.
    """

    def __init__(self, sheets: list[Sheet], options: Options) -> None:
        if all(sheet.path and _BIDS.match(sheet.path.name) for sheet in sheets):
            sheets = sorted(
                sheets,
                key=lambda s: re.sub(r"\d+", lambda n: n[0].zfill(12), Path(s.path or "").name),
            )  # type: ignore[union-attr]
        self.sheets, self.options = sheets, options
        self.file = np.repeat(np.arange(len(sheets)), [len(sheet.table) for sheet in sheets])
        if len(self.file) > MAX_ROWS:
            raise InputError(f"There are {len(self.file):,} rows, and the limit is {MAX_ROWS:,}.")
        self.notes = list(
            dict.fromkeys(n for sheet in sheets for n in (sheet.describe(), *sheet.notes))
        )
        self.line = np.concatenate([sheet.table.index for sheet in sheets])
        self.has_two_in_a_row = bool(sheets[0].structure.second_choice)
        if len({bool(sheet.structure.second_choice) for sheet in sheets}) > 1:
            raise InputError("Only some of the files have both stages in a row. Read them apart.")
        self.stage = self._stages()
        first_choice = self.column([sheet.choice for sheet in sheets])
        self.choice = self.by_stage(first_choice, self.role("second_choice"))
        self.trial = self.column([sheet.trial for sheet in sheets])
        self.context = self._contexts()
        self.no_feedback = self._marked("no_feedback") | (not sheets[0].rewards)
        self.watched = self._marked("watched")
        self.by_observer = self._marked("by_observer")
        self.marked_missed = self._marked("missed")
        self.others = self.watched | self.by_observer
        self.subject = self._subjects()
        self.block = self._blocks()
        self.is_total = (
            self.subject.isin(_TOTALS) | self.block.isin(_TOTALS) | self.trial.isin(_TOTALS)
        ).to_numpy()

    def __len__(self) -> int:
        return len(self.file)

    def column(self, names: list[str | None]) -> pd.Series:
        """From each sheet, the column with its name, or empty cells."""
        return _stack(
            [
                s.table[n] if n else _constant("", len(s.table))
                for s, n in zip(self.sheets, names, strict=True)
            ]
        )

    def role(self, name: str) -> pd.Series:
        """The column for one of the roles in `Structure`."""
        return self.column([getattr(sheet.structure, name) for sheet in self.sheets])

    def by_stage(self, first: pd.Series, second: pd.Series) -> pd.Series:
        """The cells of `first`, but those of `second` for the second of two stages in a row."""
        if not self.has_two_in_a_row:
            return first
        at = np.arange(len(self)) + len(self) * self.stage
        return _stack([first, second]).iloc[at].reset_index(drop=True)

    @cached_property
    def spare(self) -> dict[str, pd.Series]:
        free = [
            set(s.table.columns[~s.table.columns.duplicated(keep=False)]) - (s.used - s.unasked)
            for s in self.sheets
        ]
        names = [name for name in self.sheets[0].table.columns if all(name in own for own in free)]
        return {name: self.column([name] * len(self.sheets)) for name in names}

    @cached_property
    def sequence(self) -> np.ndarray:
        """A number for each block of each subject."""
        codes = self.subject.cat.codes.to_numpy(np.int64) * len(self.block.cat.categories)
        return pd.factorize(codes + self.block.cat.codes.to_numpy())[0]

    @cached_property
    def situation(self) -> np.ndarray:
        """A number for each context of each block of each subject."""
        if self.context is None:
            return self.sequence
        codes, spelling = cells.labels_of(self.context)
        return pd.factorize(self.sequence * len(spelling) + codes)[0]

    def refuse(self, mask: np.ndarray, reason: str) -> None:
        if mask.any():
            first = self.file[mask.argmax()]
            with self.sheets[first].naming_the_file():
                lines = pd.unique(self.line[mask & (self.file == first)])
                raise InputError(f"On {name_rows(lines)} {reason}.")

    def ask(self, question: str) -> None:
        with self.sheets[0].naming_the_file():
            raise InputError(question)

    def _marked(self, role: str) -> np.ndarray:
        """A value need only occur in one of the files."""
        is_marked = np.zeros(len(self), bool)
        marks = {n: v for sheet in self.sheets for n, v in (sheet.marks[role] or {}).items()}
        for name, value in marks.items():
            columns = [
                named_column(sheet.table, name) if sheet.marks[role] else None
                for sheet in self.sheets
            ]
            is_marked |= matching(pd.DataFrame({name: self.column(columns)}), name, value)
        return is_marked

    def _stages(self) -> np.ndarray:
        """They count in the order in which they first appear."""
        if self.has_two_in_a_row:
            return np.arange(len(self)) % 2
        if not any(sheet.structure.stage for sheet in self.sheets):
            return np.zeros(len(self), np.intp)
        column = self.role("stage")
        self.refuse(cells.empty(column), "the stage is empty")
        return pd.factorize(cells.labels_of(column)[0])[0]

    def _contexts(self) -> pd.Series | None:
        if not (self.has_two_in_a_row or any(sheet.structure.context for sheet in self.sheets)):
            return None
        parts = [
            _joined_names(sheet.table, sheet.structure.context, cells.is_empty)
            if sheet.structure.context
            else _constant("", len(sheet.table))
            for sheet in self.sheets
        ]
        return self.by_stage(_stack(parts), self.role("second_context"))

    def _subjects(self) -> pd.Series:
        """Where no column names the subject, the file does."""
        stems = [
            s.path.name.removesuffix(".gz").rpartition(".")[0] or s.path.name
            if s.path
            else str(i + 1)
            for i, s in enumerate(self.sheets)
        ]
        self._stems = stems = (
            [str(s.path) for s in self.sheets] if len(set(stems)) < len(stems) else stems
        )
        is_bids, parts, owners = [_BIDS.match(Path(stem).name) for stem in stems], [], {}  # type: ignore[var-annotated]
        for index, (sheet, bids) in enumerate(zip(self.sheets, is_bids, strict=True)):
            part = (
                sheet.table[sheet.subject]
                if sheet.subject
                else _constant(bids[1] if bids else stems[index], len(sheet.table))
            )
            if sheet.subject in {
                named_column(sheet.table, name)
                for role in ("watched", "by_observer")
                for name in self.options.marks[role] or ()
            }:
                part = self._watchers(part, self.file == index)
            parts.append(part)
            for name in part.unique():
                owners.setdefault(name, []).append(index)
        for name, files in owners.items():
            if len(files) > 1 and not (
                all(is_bids[i] for i in files) and len({stems[i] for i in files}) == len(files)
            ):
                raise InputError(
                    f"The subject {name!r} is in both {self.sheets[files[0]].path} and "
                    f"{self.sheets[files[1]].path}. Join them, or name them by file: "
                    f"`subject='{NONE}'`."
                )
        self._shared = {index for files in owners.values() if len(files) > 1 for index in files}
        return _stack(parts)

    def _watchers(self, ids: pd.Series, rows: np.ndarray) -> pd.Series:
        """Where the id names the demonstrator, a watched row goes with the own rows beside it."""
        owners = ids.mask(self.others[rows])
        stretch = np.cumsum(np.diff(cells.numbers(self.trial[rows]), prepend=np.inf) <= 0)
        return owners.groupby(stretch).bfill().groupby(stretch).ffill().fillna("")

    def _blocks(self) -> pd.Series:
        parts = [_block_names(sheet.table, sheet.blocks) for sheet in self.sheets]
        if self._shared and not self.options.carries_on:
            self.notes.append("Each of a subject's BIDS files starts new blocks.")
            for index in self._shared:
                run = re.sub(r"sub-[^_]+_|_events", "", Path(self._stems[index]).name)
                parts[index] = parts[index].cat.rename_categories(
                    lambda block, run=run: block and f"{run}/{block}"
                )
        return _stack(parts)


def _constant(text: str, size: int) -> pd.Series:
    return pd.Series(pd.Categorical.from_codes(np.zeros(size, np.int8), [text]))


def _stack(parts: list[pd.Series]) -> pd.Series:
    alike = [part.cat.rename_categories(part.cat.categories.astype(object)) for part in parts]
    return pd.Series(pd.api.types.union_categoricals(alike))


def _block_names(table: pd.DataFrame, columns: list[str]) -> pd.Series:
    if not columns:
        return _constant("1", len(table))
    return _joined_names(table, columns, lambda name: name in ("", "n/a"))


def _joined_names(
    table: pd.DataFrame, columns: list[str], is_gap: Callable[[str], bool]
) -> pd.Series:
    """The columns' labels with "/" between them, or "" where any of them is a gap."""
    encoded = [cells.labels_of(table[column]) for column in columns]
    combined = np.ravel_multi_index([c for c, _ in encoded], [len(s) for _, s in encoded])
    _, firsts, codes = np.unique(combined, return_index=True, return_inverse=True)
    parts = [np.array(list(spelling.values()), object)[c[firsts]] for c, spelling in encoded]
    escape = str.maketrans({"/": "//"} if len(columns) > 1 else {})
    names = [
        "/".join(name.translate(escape) for name in row) if not any(map(is_gap, row)) else ""
        for row in zip(*parts, strict=True)
    ]
    merged, distinct = pd.factorize(np.array(names, object))
    return pd.Series(pd.Categorical.from_codes(merged[codes], distinct))
