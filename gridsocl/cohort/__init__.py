"""Many learners at once, on top of `infer`."""

from gridsocl.cohort.fits import CohortFit, attempt, beside_trials, fit_cohort, regressor_columns
from gridsocl.cohort.records import joined, separated
from gridsocl.cohort.workers import check_workers, connected, in_order, run_jobs
