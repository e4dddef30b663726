"""Plots. Each takes an axis, or makes one, and returns it.

They know results only by their public methods, so every result can import them.
"""

from gridsocl.plots.cohort import plot_forest, plot_forests
from gridsocl.plots.posterior import plot_beliefs, plot_joint, plot_marginal, plot_overview

__all__ = [
    "plot_beliefs",
    "plot_forest",
    "plot_forests",
    "plot_joint",
    "plot_marginal",
    "plot_overview",
]
