"""Checks that the rows of each block are one person's trials, once each and in order."""

import numpy as np
import pandas as pd

from gridsocl.reading import cells
from gridsocl.reading.rows import Rows


def steps_within(values: np.ndarray, *groups: np.ndarray) -> np.ndarray:
    """Each value less the one before it in its group, or NaN for the first."""
    return pd.Series(values).groupby(list(groups), sort=False).diff().to_numpy(copy=True)


def _separating(rows: Rows, numbers: np.ndarray) -> str | None:
    """The coarsest spare column within whose values the numbers always rise."""
    for name, column in sorted(rows.spare.items(), key=lambda item: item[1].nunique()):
        is_coarse = 1 < column.nunique() <= len(rows) / 2
        if (
            is_coarse
            and not (
                steps_within(numbers, rows.sequence, rows.stage, column.cat.codes.to_numpy()) <= 0
            ).any()
        ):
            return name
    return None


def trial_numbers(rows: Rows, choice: np.ndarray) -> np.ndarray:
    numbers = cells.numbers(rows.trial)
    numbers[np.abs(numbers) > 1e15] = np.nan
    steps = steps_within(numbers, rows.sequence, rows.file, rows.others, rows.stage)
    steps[rows.others & (steps == 0)] = 1  # several others can be watched on one trial
    if not (is_back := steps <= 0).any():
        return numbers
    in_context = steps_within(numbers, rows.situation, rows.file, rows.others)
    if rows.context is not None and not rows.stage.any() and not (in_context <= 0).any():
        return numbers  # Each context counts its own trials.
    start = f"the trial number repeats or goes back, in {rows.sheets[0].trial!r}."
    name, is_repeat = _separating(rows, numbers), steps == 0
    is_same_choice = (np.diff(choice, prepend=-9) == 0) | (choice < 0) | (np.roll(choice, 1) < 0)
    if name and is_repeat.sum() > 2 and is_same_choice[is_repeat].all():
        value = rows.spare[name][np.flatnonzero(is_repeat)[-1]]
        rows.refuse(
            is_back,
            f"{start} Each trial seems to have a row for each {name!r}. Keep one kind, as with "
            f"--where '{name}={value}'",
        )
    if name:
        rows.refuse(
            is_back,
            f"{start} It rises within each {name!r}. If that names people, pass --subject "
            f"'{name}'; if blocks, --block '{name}'; if cues, --context '{name}'; if the stages of "
            f"a trial, --stage '{name}'",
        )
    # Taking the rows as they come is safe only if no number is used twice.
    places = pd.DataFrame({"sequence": rows.sequence, "stage": rows.stage, "number": numbers})
    if places.dropna().duplicated().any():
        rows.refuse(
            is_back,
            f"{start} Each person and each block needs its own value in a column, named with "
            "--subject or --block. If a row was logged twice, remove it",
        )
    rows.refuse(
        is_back,
        f"{start} Sort the rows, or pass `trial='none'` (--trial none) to take them as they come",
    )
    return numbers
