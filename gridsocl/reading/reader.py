"""`read_trials` and `read_cohort`."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gridsocl.cohort.data import Cohort
from gridsocl.errors import InputError
from gridsocl.reading import cells
from gridsocl.reading.columns import NONE, find_column, named_column
from gridsocl.reading.tables import read_table
from gridsocl.trials import AMBIGUOUS_BLANK, HIDDEN, MAX_ROWS, Blank, Trials, name_rows


def read_trials(source: Any, **options: Any) -> Trials:
    """One learner's trials from a file, DataFrame or dict. Takes the options of `read_cohort`."""
    cohort = read_cohort(source, **options)
    if len(cohort) > 1:
        raise InputError(
            f"The table holds {len(cohort)} subjects. Use `read_cohort`, or pick one by `where`."
        )
    return next(iter(cohort.values()))


def read_cohort(
    source: Any,
    *,
    subject: str | None = None,
    block: str | Iterable[str] | None = None,
    choice: str | None = None,
    reward: str | None = None,
    trial: str | None = None,
    where: Mapping[str, Any] | None = None,
    blank: Blank | None = None,
    missing: Any = None,
    arms: Iterable[Any] | None = None,
    reward_values: Mapping[str, float] | None = None,
) -> Cohort:
    """Every subject's trials from a file, a list of files, a DataFrame or a dict of columns.

    Columns with usual names are found by themselves; "none" says that there is no such column.
    `where` keeps the rows whose column has a value, or one of a list. `missing` lists codes for no
    response, and `arms` lists what is an arm. `reward_values` gives words their values. `blank`
    says what a trial with neither choice nor reward is: "missed" or "unseen".
    """
    if blank not in (None, "missed", "unseen"):
        raise InputError(f"`blank` is 'missed' or 'unseen', not {blank!r}.")
    sources = list(source) if isinstance(source, list | tuple | Iterator) else [source]
    if not sources:
        raise InputError("No file was given.")
    given = {"choice": choice, "reward": reward, "subject": subject, "trial": trial}
    blocks = None if block is None else _listed(block)
    parts = [_Part(each, given, blocks, where or {}) for each in sources]
    rows = _join(parts)

    def refuse(mask: np.ndarray, reason: str) -> None:
        if mask.any():
            files = rows["file"].to_numpy()
            first = files[mask.argmax()]
            with parts[first].naming_the_file():
                raise InputError(f"On {name_rows(rows.index[mask & (files == first)])} {reason}.")

    codes = None if missing is None else {cells.key(code) for code in _listed(missing)} - {""}
    choices, names = cells.read_choices(rows["choice"], arms, codes or set(), refuse)
    rewards = cells.read_rewards(
        rows["reward"],
        choices,
        reward_values or {},
        codes,
        {cells.key(text) for text in rows["choice"].unique()},
        parts[0].table.attrs.get("separator", ""),
        refuse,
    )
    is_total = (
        rows["subject"].isin(_TOTALS) | rows["block"].isin(_TOTALS) | rows["trial"].isin(_TOTALS)
    )
    refuse(is_total.to_numpy() & (choices < 0), "there is a total, not a trial. Remove it")
    if arms is None:
        _check_arms_are_real(choices, rewards, names, refuse)
    notes = list(dict.fromkeys(part.note for part in parts))
    missed = _settle_blanks(choices, rewards, blank, refuse, notes)
    refuse((rows["subject"] == "").to_numpy(), "the subject is empty")
    refuse((rows["block"] == "").to_numpy(), "the block is empty")
    numbers = _trial_numbers(rows, refuse)

    subjects, positions, block_of = {}, {}, rows["block"].to_numpy(object)
    found = rows.groupby("subject", sort=False, observed=True).indices
    for name in rows["subject"].unique():
        positions[name] = at = found[name]
        block_index, block_names = pd.factorize(block_of[at])
        is_own = (np.diff(numbers[at]) > 0).all() and (numbers[at] % 1 == 0).all()
        subjects[name] = Trials.from_arrays(
            arms=names,
            blocks=tuple(block_names),
            choice_index=choices[at],
            reward=rewards[at],
            block_index=block_index,
            missed=missed[at],
            number=numbers[at].astype(np.int64) if is_own else np.arange(1, len(at) + 1),
        )
    return Cohort(subjects, [part.table for part in parts], positions, notes)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


class _Part:
    """One source's trial rows, and the same under the names of their roles."""

    def __init__(
        self,
        source: Any,
        given: dict[str, str | None],
        blocks: list[str] | None,
        where: Mapping[str, Any],
    ) -> None:
        self.path = Path(source) if isinstance(source, str | os.PathLike) else None
        with self.naming_the_file():
            named = [name for name in (*given.values(), *(blocks or ()), *where) if name]
            table = read_table(source, named)
            roles = [name for name in (*given.values(), *(blocks or ())) if name]
            taken = [named_column(table, name) for name in roles if name.casefold() != NONE]
            for column, wanted in where.items():
                table = _select(table, named_column(table, column), _listed(wanted))
            found = {role: find_column(table, role, given[role], taken) for role in _OUTCOMES}
            if found["choice"] == found["reward"]:
                raise InputError("The choice and the reward cannot be the same column.")
            is_blank = np.all([_is_empty(table[column]) for column in found.values()], axis=0)
            acted = table[~is_blank] if not is_blank.all() else table
            for role in ("subject", "trial"):
                found[role] = find_column(acted, role, given[role], taken)
            asked: list[Any] = blocks or [None]
            columns = [find_column(acted, "block", name, taken) for name in asked]
            block_columns = [column for column in columns if column]

            # Instructions and breaks leave rows with no outcome and no place in the design.
            places = [
                table[c] == "" for c in (found["subject"], found["trial"], *block_columns) if c
            ]
            self.table = table = table[~(is_blank & np.any(places, axis=0))]
            if table.empty:
                raise InputError("The table has no trials.")
        self.roles = pd.DataFrame({role: table[c] if c else "" for role, c in found.items()})
        self.roles["block"] = _block_names(table, block_columns)
        self.has_subject = found["subject"] is not None
        used = found | {"block": " x ".join(block_columns)}
        self.note = "Columns: " + ", ".join(f"{role} = {c}" for role, c in used.items() if c)

    @contextmanager
    def naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.path}: {error}" if self.path else str(error)) from None


_OUTCOMES = "choice", "reward"
_TOTALS = [f(w) for w in ("Total", "Sum", "Mean", "Average") for f in (str, str.lower, str.upper)]


def _is_empty(column: pd.Series) -> np.ndarray:
    return column.isin([t for t in column.unique() if t.casefold() in cells.EMPTY]).to_numpy()


def _select(table: pd.DataFrame, column: str, wanted: list[Any]) -> pd.DataFrame:
    """Rows with the text as typed, so that 007 is not 7, or failing that in any case or form."""
    texts, kept = list(table[column].unique()), []
    for value in wanted:
        exact = [text for text in texts if text.casefold() == str(value).strip().casefold()]
        matches = exact or [text for text in texts if cells.key(text) == cells.key(value)]
        if not matches:
            raise InputError(f"No row has {column} = {value}. Its values include {texts[:12]}.")
        kept += matches
    return table[table[column].isin(kept)]


def _block_names(table: pd.DataFrame, columns: list[str]) -> Any:
    if not columns:
        return "1"
    encoded = [cells.labels_of(table[column]) for column in columns]
    combined = np.ravel_multi_index([c for c, _ in encoded], [len(s) for _, s in encoded])
    _, firsts, codes = np.unique(combined, return_index=True, return_inverse=True)
    parts = [np.array(list(spelling.values()), object)[c[firsts]] for c, spelling in encoded]
    escape = str.maketrans({"/": "//"} if len(columns) > 1 else {})
    names = [
        "/".join(name.translate(escape) for name in row) if all(row) else ""
        for row in zip(*parts, strict=True)
    ]
    return np.array(names, object)[codes]


def _join(parts: list[_Part]) -> pd.DataFrame:
    """All the rows. Where no column names the subject, the file does."""
    stems = [part.path.stem if part.path else str(i + 1) for i, part in enumerate(parts)]
    if len(set(stems)) < len(stems):
        stems = [str(part.path) for part in parts]
    owners: dict[str, list[int]] = {}
    is_bids = [re.match(r"sub-([^_]+)", Path(stem).name) for stem in stems]
    for index, (part, bids) in enumerate(zip(parts, is_bids, strict=True)):
        part.roles["file"] = index
        if not part.has_subject:
            part.roles["subject"] = bids[1] if bids else stems[index]
        for name in part.roles["subject"].unique():
            owners.setdefault(name, []).append(index)
    shared = {index for files in owners.values() if len(files) > 1 for index in files}
    for name, files in owners.items():
        if len(files) > 1 and not (
            all(is_bids[i] for i in files) and len({stems[i] for i in files}) == len(files)
        ):
            raise InputError(
                f"The subject {name!r} is in both {parts[files[0]].path} and "
                f"{parts[files[1]].path}. Join them, or name them by file: `subject='{NONE}'`."
            )
    for index in shared:
        run = re.sub(r"sub-[^_]+_|_events", "", Path(stems[index]).name)
        parts[index].roles["block"] = [b and f"{run}/{b}" for b in parts[index].roles["block"]]
        parts[index].note += "; each of a subject's BIDS files starts new blocks"
    rows = pd.concat([part.roles for part in parts])
    if len(rows) > MAX_ROWS:
        raise InputError(f"There are {len(rows):,} rows, and the limit is {MAX_ROWS:,}.")
    return rows


def _check_arms_are_real(
    choices: np.ndarray, rewards: np.ndarray, names: tuple[str, ...], refuse: cells.Refuse
) -> None:
    """A third arm called 0, -1 or 9 that never pays anything is most likely a timeout."""
    pays = np.nan_to_num(rewards) != 0
    for arm, name in enumerate(names):
        chosen = choices == arm
        if len(names) > 2 and name in ("0", "-1", "9") and pays.any() and not pays[chosen].any():
            refuse(chosen, cells.suspect_arm(name))


def _settle_blanks(
    choices: np.ndarray,
    rewards: np.ndarray,
    blank: Blank | None,
    refuse: cells.Refuse,
    notes: list[str],
) -> np.ndarray:
    """Which rows were missed. Marks of no response become hidden or missed, in place."""
    marked, paid = choices == cells.NO_RESPONSE, ~np.isnan(rewards)
    if blank is None:
        refuse(
            marked & paid,
            "the choice is not an arm, yet there is a reward. Say which is meant with `blank` "
            "(--blank): 'missed' to ignore the trial and its reward, or 'unseen' if the learner "
            "chose out of sight",
        )
        refuse((choices < 0) & ~paid, AMBIGUOUS_BLANK)
    missed = (marked | ((choices == HIDDEN) & ~paid)) & (blank == "missed")
    if marked.any():
        ignored = f", ignoring the rewards on {n}" if (n := (missed & paid).sum()) else ""
        notes.append(f"{marked.sum()} choices that are not arms were read as {blank}{ignored}")
    choices[marked], rewards[missed] = HIDDEN, np.nan
    return missed


def _trial_numbers(rows: pd.DataFrame, refuse: cells.Refuse) -> np.ndarray:
    codes, texts = pd.factorize(rows["trial"])
    numbers = np.array([cells.number(text) for text in texts])[codes]
    numbers[np.abs(numbers) > 1e15] = np.nan
    groups = [rows[role].to_numpy(object) for role in ("subject", "block")]
    steps = pd.Series(numbers).groupby(groups, sort=False).diff().to_numpy()
    refuse(
        steps <= 0,
        "the trial number repeats or goes back. If a new block or subject starts there, name that "
        "column (--block, --subject). Otherwise sort the rows, or pass `trial='none'` (--trial "
        "none) to take them as they come",
    )
    return numbers
