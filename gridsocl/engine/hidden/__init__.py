"""Summing out hidden trials, with one forward filter over weighted branches."""

from gridsocl.engine.hidden.branches import (
    Runs,
    Tools,
    hidden_trial,
    normalise,
    seen_reward,
    take_scores,
)
from gridsocl.engine.hidden.filter import BranchFilter, Leans, Paths, Sampled, power_of_two

__all__ = [
    "BranchFilter",
    "Leans",
    "Paths",
    "Runs",
    "Sampled",
    "Tools",
    "hidden_trial",
    "normalise",
    "power_of_two",
    "seen_reward",
    "take_scores",
]
