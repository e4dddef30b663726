"""One table of every subject's results by trial."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from gridsocl.data import Cohort, Trials, stacked
from gridsocl.errors import InputError


def beside_trials(
    trials: Mapping[str, Trials],
    columns: Mapping[str, Mapping[str, np.ndarray]],
    cohort: Cohort | None,
) -> pd.DataFrame:
    """One table of each subject's columns, beside their trials or the rows that those came from."""
    if not isinstance(cohort, Cohort):  # A plain mapping remembers no rows.
        subjects = {
            s: {"subject": np.full(len(t), s, object)} | t.columns() for s, t in trials.items()
        }
        return stacked(
            {subject: part | dict(columns[subject]) for subject, part in subjects.items()}
        )
    if other := [
        subject
        for subject, fitted in trials.items()
        if subject not in cohort or cohort[subject].replace(inputs=fitted.inputs) != fitted
    ]:
        raise InputError(f"The cohort does not hold the trials fitted for {other[0]!r}.")
    return cohort.join(columns)
