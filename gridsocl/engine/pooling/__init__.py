"""Pooling people into a group, by reweighting each one's points for each population."""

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
