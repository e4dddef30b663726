"""Many learners at once, on top of `infer`."""

from gridsocl.cohort.averaged import AveragedCohort, averaged_cohort_from
from gridsocl.cohort.fits import CohortFit, attempt, fit_cohort, regressor_columns
from gridsocl.cohort.tables import beside_trials
from gridsocl.cohort.workers import check_workers, connected, in_order, run_jobs
from gridsocl.posterior import joined, separated
