"""What the arms pay: the kinds of reward, and means that are steady or change."""

from gridsocl.engine.payoffs.changing import Change, ChangingMeans
from gridsocl.engine.payoffs.conditional import CERTAIN, ArmMean, Cases, correction
from gridsocl.engine.payoffs.rewards import LOG_ROOT_TAU, Rewards
from gridsocl.engine.payoffs.steady import MeanFits, check_fit, fit_means

__all__ = [
    "CERTAIN",
    "LOG_ROOT_TAU",
    "ArmMean",
    "Cases",
    "Change",
    "ChangingMeans",
    "MeanFits",
    "Rewards",
    "check_fit",
    "correction",
    "fit_means",
]
