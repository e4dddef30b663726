"""Splits people into sessions: the blocks that share their predictors' values."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gridsocl.data import Cohort, Trials, in_natural_order, label, plain
from gridsocl.errors import InputError
from gridsocl.reading import is_empty, number, people_table


class Session(NamedTuple):
    subject: str
    trials: Trials
    rows: np.ndarray  # among the subject's trials
    predictors: dict[str, Any]


def _column(table: pd.DataFrame | None, name: str) -> pd.Series | None:
    found = (
        []
        if table is None
        else [c for c in table if c == name] or [c for c in table if plain(c) == plain(name)]
    )
    return table[found[0]] if found and table is not None else None


def _by_block(subject: str, trials: Trials, name: str, texts: np.ndarray) -> list[str]:
    """Each block's value, or "" if it has none."""
    found = [""] * len(trials.blocks)
    for block, text in dict.fromkeys(zip(trials.block_index.tolist(), texts.tolist(), strict=True)):
        if is_empty(text):
            continue
        if found[block] and found[block] != text:
            raise InputError(
                f"Subject {subject} has both {found[block]!r} and {text!r} as {name} within one "
                f"block. Mend it; or if {name} is a condition, add it to the blocks (--block "
                f"{name})."
            )
        found[block] = text
    return found


def _predictor(
    name: str, subjects: Mapping[str, Trials], cohort: Any, people: pd.DataFrame | None
) -> dict[str, list[str]]:
    """Each subject's value in each of their blocks, as text."""
    column, listed = (
        _column(cohort.table if isinstance(cohort, Cohort) else None, name),
        _column(people, name),
    )
    texts, found = None if column is None else column.to_numpy(object), {}
    for subject, trials in subjects.items():
        if texts is not None:
            found[subject] = _by_block(subject, trials, name, texts[cohort.rows(subject)])
        elif name in trials.inputs and trials.inputs[name].ndim == 1:
            found[subject] = _by_block(
                subject, trials, name, np.array([*map(label, trials.inputs[name])])
            )
        elif listed is not None:
            found[subject] = [""] * len(trials.blocks)
        else:
            raise InputError(
                f"The formula names {name}, which is a column of neither the trials nor "
                "`participants`."
            )
        given = (
            set()
            if listed is None
            else {t for t in listed[listed.index == subject] if not is_empty(t)}
        )
        if len(given) > 1 or (given and set(found[subject]) - {"", *given}):
            raise InputError(
                f"Subject {subject} has more than one value of {name}: "
                f"{sorted(given | set(found[subject]) - {''})}."
            )
        found[subject] = [*given] * len(trials.blocks) or found[subject]
    varied = [subject for subject, values in found.items() if len(set(values) - {""}) > 1]
    if 0 < len(varied) < len(found) / 4:
        raise InputError(
            f"Subject {varied[0]} has more than one value of {name}, "
            f"{sorted(set(found[varied[0]]))}, though most people have one. Mend it."
        )
    for subject, values in found.items():
        found[subject] = values = values if varied else [max(values)] * len(values)
        if "" in values:
            raise InputError(
                f"Subject {subject} has no value of {name}. Fill it in, or leave them out."
            )
    return found


def split(
    subjects: Mapping[str, Trials], cohort: Any, names: Iterable[str], participants: Any
) -> list[Session]:
    people = None if participants is None else people_table(participants)
    columns, sessions = (
        {name: _predictor(name, subjects, cohort, people) for name in sorted(names)},
        [],
    )
    for subject, trials in subjects.items():
        keys = [
            tuple(column[subject][b] for column in columns.values())
            for b in range(len(trials.blocks))
        ]
        for key in dict.fromkeys(keys):
            blocks = np.flatnonzero([each == key for each in keys])
            rows = np.flatnonzero(np.isin(trials.block_index, blocks))
            names_kept, index = (
                tuple(trials.blocks[b] for b in blocks),
                np.searchsorted(blocks, trials.block_index[rows]),
            )
            part = trials[rows].replace(blocks=names_kept, block_index=index)
            sessions.append(Session(subject, part, rows, dict(zip(columns, key, strict=True))))
    return sessions


def rejoined(sessions: Iterable[Session]) -> dict[str, Trials]:
    """Each subject's whole trials again: the inverse of `split`."""
    by_subject: dict[str, list[Session]] = {}
    for session in sessions:
        by_subject.setdefault(session.subject, []).append(session)
    return {subject: _whole(parts) for subject, parts in by_subject.items()}


def _whole(sessions: list[Session]) -> Trials:
    order = np.argsort(np.concatenate([session.rows for session in sessions]))
    parts = [session.trials for session in sessions]

    def in_order(arrays: Iterable[np.ndarray]) -> np.ndarray:
        return np.concatenate(list(arrays))[order]

    first = parts[0]
    fields = {
        name: in_order(getattr(part, name) for part in parts)
        for name, value in vars(first).items()
        if isinstance(value, np.ndarray)
    }
    inputs = {name: in_order(part.inputs[name] for part in parts) for name in first.inputs}
    block_names = in_order(np.array(part.blocks)[part.block_index] for part in parts)
    fields["block_index"], blocks = pd.factorize(block_names)
    return first.replace(**fields, blocks=tuple(blocks.tolist()), inputs=inputs, spare={})


def predictor_table(sessions: list[Session]) -> pd.DataFrame:
    """Numbers are scores, and words are factors with their levels in natural order."""
    table = pd.DataFrame([session.predictors for session in sessions], index=range(len(sessions)))
    for name in table:
        numbers = table[name].map(number)
        if numbers.notna().all():
            table[name] = numbers
        elif numbers.notna().mean() > 0.5 and numbers.nunique() > 2:
            odd = sessions[int(numbers.isna().argmax())]
            raise InputError(
                f"Subject {odd.subject} has {odd.predictors[name]!r} as {name}, where others have "
                "numbers."
            )
        else:
            table[name] = pd.Categorical(table[name], in_natural_order(set(table[name])))
    return table
