"""From a lab's files to trials."""

from gridsocl.reading.cells import is_empty, number
from gridsocl.reading.reader import people_table, read_cohort, read_trials
