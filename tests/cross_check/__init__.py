"""Draws whole combinations of learner, task and censoring, and sets every query beside the twin.

| module | its job |
| --- | --- |
| `learners` | draws a learner, built in or generated, and its priors |
| `layers` | the published learners, and a layer that reads a task's structure |
| `structure` | draws contexts, stages, further outcomes, feedback and response times |
| `cases` | draws the task, the bandit, the trials and what is hidden |
| `queries` | each query beside the twin's answer, and how far apart they may be |
| `invariances` | changes that must not matter |
| `judging` | runs all of these on a case |
"""

from tests.cross_check.cases import Case, draw
from tests.cross_check.judging import Verdict, judge
