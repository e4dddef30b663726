"""Pooling people into a group, by reweighting each one's points for each population.

hierarchy     the model, and what a population is
group         the steps of a fit, which use the rest in this order
people        each person's sampler and points
modes         the search for the posterior's peaks, on the surface of `landscape`
regions       the proposal for populations, with `quadratic` for many effects
weighing      populations' weights and errors, from the sums of `reweighting`
shrinking     each person's posterior
growth        what gets more points
"""

from gridsocl.engine.pooling.group import (
    GROUP_TIME_LIMIT,
    MOST_COEFFICIENTS,
    MOST_EFFECTS,
    Pooled,
    Pooling,
    group_budget,
)
from gridsocl.engine.pooling.hierarchy import Hierarchy
from gridsocl.engine.pooling.shrinking import describe

__all__ = [
    "GROUP_TIME_LIMIT",
    "MOST_COEFFICIENTS",
    "MOST_EFFECTS",
    "Hierarchy",
    "Pooled",
    "Pooling",
    "describe",
    "group_budget",
]
