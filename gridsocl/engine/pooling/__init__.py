"""Pooling people into a group, by reweighting each one's points for each population.

hierarchy     the model, with `priors` for what a population is, and `densities` for what it implies
group         the steps of a fit, which use the rest in this order
units         the samplers and points of people, or of their sessions, with `far_tails`
people        everyone's likelihood of a population: each a `person`, or `nested` with `sites`
modes         the search for the peaks of the `landscape`, whose heights come from `surface`
nested_modes  the same, for nested people
ridges        where the posterior leads away from its main mode
regions       the proposal for populations: a `region` for each mode, with `straightening` and
              `clusters`, or with `quadratic` for many effects
weighing      populations' weights and errors, from the sums of `reweighting`
pairing       the points that each population takes, by a forecast of its `noise`
shrinking     each person's posterior, under some `picks` of the populations
growth        what gets more points
new_people    draws from the model
"""

from gridsocl.engine.pooling.densities import OUTLIER_SD
from gridsocl.engine.pooling.group import (
    GROUP_TIME_LIMIT,
    MOST_EFFECTS,
    Own,
    Pooled,
    Pooling,
    Reported,
    group_budget,
)
from gridsocl.engine.pooling.hierarchy import MOST_COEFFICIENTS, Hierarchy
from gridsocl.engine.pooling.new_people import draw_people
from gridsocl.engine.pooling.priors import GroupPriors, Populations
from gridsocl.engine.pooling.shrinking import describe

__all__ = [
    "GROUP_TIME_LIMIT",
    "MOST_COEFFICIENTS",
    "MOST_EFFECTS",
    "OUTLIER_SD",
    "GroupPriors",
    "Hierarchy",
    "Own",
    "Pooled",
    "Pooling",
    "Populations",
    "Reported",
    "describe",
    "draw_people",
    "group_budget",
]
