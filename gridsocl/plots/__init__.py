"""Plots. Each takes an axis, or makes one, and returns it."""

from gridsocl.plots.cohort import plot_forest
from gridsocl.plots.posterior import plot_beliefs, plot_joint, plot_marginal

__all__ = ["plot_beliefs", "plot_forest", "plot_joint", "plot_marginal"]
