"""A model: a learner's rule, priors, and defaults that are scaled to the data."""

from gridsocl.model.model import Model
from gridsocl.model.outcomes import Outcome
from gridsocl.model.priors import Distribution, as_prior, for_engine, for_user, stored_prior
from gridsocl.model.rule import SETTINGS, as_rule
from gridsocl.model.transitions import SUM_SLACK

__all__ = [
    "SETTINGS",
    "SUM_SLACK",
    "Distribution",
    "Model",
    "Outcome",
    "as_prior",
    "as_rule",
    "for_engine",
    "for_user",
    "stored_prior",
]
