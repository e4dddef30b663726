"""Pooling people into a group, by reweighting each one's points for each population."""

from gridsocl.engine.pooling.group import Pooled, Pooling, describe
from gridsocl.engine.pooling.hierarchy import Hierarchy

__all__ = ["Hierarchy", "Pooled", "Pooling", "describe"]
