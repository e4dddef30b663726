"""The trials of one learner, and of a cohort."""

from gridsocl.data.cohort import Cohort, Held, as_subjects, stacked
from gridsocl.data.names import (
    column_called,
    in_natural_order,
    label,
    name_rows,
    parameter_in,
    plain,
)
from gridsocl.data.trials import (
    AMBIGUOUS_BLANK,
    HIDDEN,
    MAX_ARMS,
    MAX_ROWS,
    TASK_FIELDS,
    Blank,
    Refuse,
    Trials,
    check_arms,
)
