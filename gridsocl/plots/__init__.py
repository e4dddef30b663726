"""Plots. Each takes an axis, or makes one, and returns it.

They take results but import none: `results` says what they need of one. A result's `plot` method
imports them when it is called, since matplotlib is slow to load.
"""

from gridsocl.plots.averages import plot_average, plot_probabilities
from gridsocl.plots.beliefs import plot_beliefs, plot_contexts, plot_means
from gridsocl.plots.calibration import plot_calibration
from gridsocl.plots.cohort import plot_forest, plot_forests
from gridsocl.plots.observer import plot_observer
from gridsocl.plots.posterior import plot_joint, plot_marginal, plot_overview

__all__ = [
    "plot_average",
    "plot_beliefs",
    "plot_calibration",
    "plot_contexts",
    "plot_forest",
    "plot_forests",
    "plot_joint",
    "plot_marginal",
    "plot_means",
    "plot_observer",
    "plot_overview",
    "plot_probabilities",
]
