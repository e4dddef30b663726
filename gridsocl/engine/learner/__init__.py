"""Compiling a learner: its class is traced to a graph, and the graph is written out as a step."""

from gridsocl.engine.learner.diagnosis import explain
from gridsocl.engine.learner.graph import Graph
from gridsocl.engine.learner.interpreter import settles_at_reward
from gridsocl.engine.learner.step import Step, score_points, score_rows, step_for, whole_vectors
from gridsocl.engine.learner.symbols import is_learned_from, softmax
from gridsocl.engine.learner.tracing import trace

__all__ = [
    "Graph",
    "Step",
    "explain",
    "is_learned_from",
    "score_points",
    "score_rows",
    "settles_at_reward",
    "softmax",
    "step_for",
    "trace",
    "whole_vectors",
]
