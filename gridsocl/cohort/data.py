"""The trials of many subjects."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gridsocl.errors import InputError
from gridsocl.trials import Trials, label


class Cohort(Mapping[str, Trials]):
    """A mapping from subject to `Trials` that remembers the rows it was read from.

    Any plain mapping of subject to `Trials` serves wherever a cohort is asked for.
    """

    def __init__(
        self,
        subjects: Mapping[str, Trials],
        tables: Sequence[pd.DataFrame],
        positions: Mapping[str, np.ndarray],
        notes: Sequence[str],
    ) -> None:
        self._subjects, self._tables, self._positions = subjects, tables, positions
        self.notes = list(notes)  # how the table was understood

    def __getitem__(self, subject: str) -> Trials:
        return self._subjects[label(subject)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._subjects)

    def __len__(self) -> int:
        return len(self._subjects)

    def __repr__(self) -> str:
        return f"<Cohort: {len(self)} subjects, {sum(map(len, self.values())):,} trials>"

    def join(self, by_subject: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
        """The input's trial rows in their order, beside each subject's table of as many rows."""
        added = pd.concat([t.set_axis(self._positions[s]) for s, t in by_subject.items()])
        rows = pd.concat(
            [t.loc[:, ~t.columns.duplicated()] for t in self._tables], ignore_index=True
        )
        return rows.astype(object).join(added.rename(columns={n: f"{n}_gridsocl" for n in rows}))


def as_subjects(cohort: Any) -> dict[str, Trials]:
    if not isinstance(cohort, Mapping) or not all(isinstance(t, Trials) for t in cohort.values()):
        raise InputError("A cohort is a mapping from subject to Trials, as `read_cohort` gives.")
    subjects = {label(subject): trials for subject, trials in cohort.items()}
    if not subjects or len(subjects) < len(cohort):
        raise InputError("A cohort needs at least one subject, and a different name for each.")
    return subjects
