"""Each whole person's log likelihood of a population, and its gradient, with their points fixed.

A *population* is one value of all that a group shares, as a point u. Its first dimensions are the
*effects*, which the *loadings* turn into each person's mean. A *whole* person has one sample of
points x for all their sessions, and so is one *unit*. Their likelihood is a sum over those points
of weight times normal density (`reweighting`), with

    log density = log_height - sum_f curvature_f d_f^2 / 2

A *form* f is a coordinate of x, or the sum of a correlated pair, and its *gap* d_f is its distance
above its mean (`densities`). With outliers, a population mixes two such *components*. By Fisher's
identity, the gradient needs only the first two posterior moments of each gap:

    d log L / d mean_f = curvature_f E[d_f]        d log L / d curvature_f = -E[d_f^2] / 2

How the curvatures and the log height follow from the population is taken by finite differences.
"""

import numpy as np

from gridsocl.engine.base import vecmath
from gridsocl.engine.base.budget import Budget
from gridsocl.engine.base.jit import Array, kernel
from gridsocl.engine.placing import log_sum_and_shares
from gridsocl.engine.pooling.densities import Densities
from gridsocl.engine.pooling.hierarchy import Hierarchy
from gridsocl.engine.pooling.units import Units

NUDGE = 1e-6  # the step in u for a finite difference
_SECONDS_PER_FORM = 1e-9  # of each point, in one evaluation; the exponential costs as two
_SECONDS_PER_EVALUATION = 1.5e-4  # the Python around it


class Surface:
    """For units whose points are equal in number.

    `blur[coordinate]` is added in squares to the sds of their densities. Few points are close to a
    population that is narrower than that, and each of them would make a false peak.
    """

    def __init__(self, hierarchy: Hierarchy, units: Units, blur: Array, budget: Budget) -> None:
        self._hierarchy = hierarchy
        self._blur = blur
        self._budget = budget
        dimensions = hierarchy.priors.dimensions
        forms = Densities.at(hierarchy, np.zeros((dimensions, 1))).spread.forms
        self._y = np.array([forms.astype(np.float32) @ unit.points.x for unit in units])
        self._log_weight = np.array([unit.points.log_weight for unit in units])
        self._loadings = forms @ hierarchy.unit_loadings  # [person, form, effect]
        # No nudge, and then one for each dimension that is not an effect.
        self._nudges = np.pad(NUDGE * np.eye(dimensions)[:, hierarchy.effects :], ((0, 0), (1, 0)))
        self._seconds = _SECONDS_PER_FORM * (self._y.size + 2 * self._log_weight.size)

    def __call__(self, u: Array) -> tuple[Array, Array]:
        """Each log L up to a constant, and its gradient as [person, dimension]."""
        densities = Densities.at(self._hierarchy, u[:, None] + self._nudges, self._blur)
        means = self._loadings @ densities.populations.effects[:, 0]
        log_heights = densities.spread.log_height + densities.log_shares
        logs = []
        gradients = []
        for component, log_height in enumerate(log_heights):
            self._budget.spend(_SECONDS_PER_EVALUATION + self._seconds)
            curvatures = densities.spread.curvatures[:, component]
            here = curvatures[:, 0].copy()
            log_sums, first, second = _moments(self._y, self._log_weight, means, here)
            of_effects = np.vecmat(first * here, self._loadings) * self._hierarchy.priors.effect_sds
            expected = log_height - second @ curvatures / 2  # the log density, at each nudge
            logs.append(log_sums + log_height[0])
            gradients.append(np.hstack([of_effects, (expected[:, 1:] - expected[:, :1]) / NUDGE]))
        total, responsibility = log_sum_and_shares(np.array(logs))
        return total, np.einsum("tp,tpd->pd", responsibility, gradients)


@kernel
def _moments(
    y: Array, log_weight: Array, means: Array, curvatures: Array
) -> tuple[Array, Array, Array]:
    """For `y[person, form, point]`: log L without the log height, E[d] and E[d^2]."""
    people, forms, count = y.shape
    logs = np.empty(people)
    first = np.empty((people, forms))
    second = np.empty((people, forms))
    gaps = np.empty((forms, count))
    weight = np.empty(count)  # as logs, until it is normalised
    weighted = np.empty(count)
    for person in range(people):
        vecmath.copy(log_weight[person], weight)
        for form in range(forms):
            source = y[person, form]
            mean = means[person, form]
            half_curvature = curvatures[form] / 2
            gap = gaps[form]
            for i in range(count):
                gap[i] = source[i] - mean
                weight[i] -= half_curvature * gap[i] * gap[i]
        # This also overwrites the logs in `weight` with shares that sum to one.
        logs[person] = vecmath.normalise_logs(weight)
        for form in range(forms):
            gap = gaps[form]
            for i in range(count):
                weighted[i] = weight[i] * gap[i]
            first[person, form] = vecmath.total(weighted)
            second[person, form] = vecmath.dot(weighted, gap)
    return logs, first, second
