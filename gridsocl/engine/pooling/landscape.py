"""The log posterior over populations, with everyone's points held fixed, and its modes.

    log p(u | data) = sum_i log L_i(u) - |u|^2 / 2 + constant

where u is a population (`hierarchy`), and L_i is the sum over person i's points x of their weight
times their normal density under it (`reweighting`). Its gradient needs only each person's first two
posterior moments (Fisher's identity). With z = (x - mean) / scale,

    d log L / d mean = E[z] / scale        d log L / d scale = (E[z^2] - 1) / scale

A mode is found by L-BFGS, and described by its Laplace approximation.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import optimize

from gridsocl.engine.base import vecmath
from gridsocl.engine.base.budget import Budget
from gridsocl.engine.base.jit import Array, kernel
from gridsocl.engine.pooling.hierarchy import Hierarchy
from gridsocl.engine.pooling.reweighting import Points

_REACH = 12.0  # of u: far beyond any mode, and within what the scales can be computed for
_MOST_STEPS = 80
_FLAT = 0.03  # a gradient, in nats for a typical posterior sd, at which a climb has ended
_DIFFERENCE = 1e-3  # the step in u that gives the Hessian from gradients
_LEAST_CURVATURE = 0.8  # the prior's is 1, and a posterior is hardly wider
_SAME_MODE = 1.5  # sds: a climb that comes this close to a known mode would end there
_SECONDS_PER_COORDINATE = 1e-9  # of each point, in one evaluation; the exponential costs as two
_SECONDS_PER_EVALUATION = 1e-4  # the Python around it


@dataclass(frozen=True)
class Mode:
    """A peak of the posterior, or of the posterior `without` one person.

    Attributes
    ----------
    centre, covariance
        Its Laplace approximation, in u.
    log_mass
        The log of that approximation's integral, up to a constant.
    log_likelihoods : [person]
        At the centre.
    shifts : [person]
        How many sds one Newton step would move the centre, if that person were left out.
    """

    centre: Array
    covariance: Array
    without: int | None
    log_mass: float
    log_likelihoods: Array
    shifts: Array

    @cached_property
    def _whitening(self) -> Array:
        return np.linalg.inv(np.linalg.cholesky(self.covariance))

    def distance(self, u: Array) -> Array:
        """The Mahalanobis distance of `u[dimension]` or `u[dimension, point]` from the centre."""
        return np.linalg.norm(self._whitening @ (u.T - self.centre).T, axis=0)


class Landscape:
    """The posterior over populations, as given by `points`, which are equal in number.

    `blur[coefficient]` is added to the scales in squares. Few points are close to a population
    that is narrower than that, and each of them would make a false peak.
    """

    def __init__(
        self, hierarchy: Hierarchy, points: Sequence[Points], blur: Array, budget: Budget
    ) -> None:
        self.hierarchy = hierarchy
        self.blur = blur
        self._budget = budget
        self._x = np.array([each.x for each in points])
        self._log_weight = np.array([each.log_weight for each in points])
        coordinates = self._x.size + 2 * self._log_weight.size
        self._seconds = _SECONDS_PER_EVALUATION + _SECONDS_PER_COORDINATE * coordinates

    def modes(self, starts: Sequence[Array], without: int | None = None) -> list[Mode]:
        """The distinct modes that are reached from `starts`, the heaviest first."""
        found: list[Mode] = []
        for start in starts:
            top = self._climb(start, without, found)
            if not _is_known(top, found):
                found.append(self._laplace(top, without))
        return sorted(found, key=lambda mode: -mode.log_mass)

    def _by_person(self, u: Array) -> tuple[Array, Array]:
        """Each log L_i up to a constant, and its gradient as [person, dimension]."""
        self._budget.spend(self._seconds)
        hierarchy = self.hierarchy
        effects, scales = hierarchy.split(u)
        blurred = np.hypot(scales, self.blur)
        means = hierarchy.loadings @ effects
        logs, first, second = _moments(self._x, self._log_weight, means, blurred)
        of_effects = np.einsum("pc,pce->pe", first / blurred, hierarchy.loadings)
        of_scales = (second - 1) * (scales / blurred**2 * hierarchy.scale_slopes(u, scales))
        return logs, np.hstack([hierarchy.effect_sd * of_effects, of_scales])

    def _height(self, u: Array, without: int | None) -> tuple[float, Array]:
        """The log posterior and its gradient."""
        logs, gradients = self._by_person(u)
        if without is not None:
            logs[without] = 0
            gradients[without] = 0
        return logs.sum() - u @ u / 2, gradients.sum(axis=0) - u

    def _climb(self, start: Array, without: int | None, known: list[Mode]) -> Array:
        """The u at the top of the hill that `start` is on, or one near a `known` mode."""
        # L-BFGS first steps by one unit. About one posterior sd keeps it from leaping a valley.
        unit = 1 / math.sqrt(len(self._x))

        def depth(position: Array) -> tuple[float, Array]:
            height, gradient = self._height(unit * position, without)
            return -height, -unit * gradient

        def stop_at_a_known_mode(position: Array) -> None:
            if _is_known(unit * position, known):
                raise StopIteration

        top = optimize.minimize(
            depth,
            start / unit,
            jac=True,
            method="L-BFGS-B",
            bounds=optimize.Bounds(-_REACH / unit, _REACH / unit),
            callback=stop_at_a_known_mode,
            options={"maxiter": _MOST_STEPS, "ftol": 0, "gtol": _FLAT},
        )
        return unit * top.x

    def _laplace(self, centre: Array, without: int | None) -> Mode:
        """The normal density whose curvature is the log posterior's at `centre`."""
        height, gradient = self._height(centre, without)
        steps = _DIFFERENCE * np.eye(len(centre))
        changes = np.array([gradient - self._height(centre + step, without)[1] for step in steps])
        curvatures, axes = np.linalg.eigh((changes + changes.T) / (2 * _DIFFERENCE))
        curvatures = np.maximum(curvatures, _LEAST_CURVATURE)
        covariance = (axes / curvatures) @ axes.T
        log_mass = height - np.log(curvatures).sum() / 2
        logs, gradients = self._by_person(centre)
        shifts = np.sqrt(((gradients @ covariance) * gradients).sum(axis=1))
        return Mode(centre, covariance, without, log_mass, logs, shifts)


def _is_known(u: Array, modes: list[Mode]) -> bool:
    return any(mode.distance(u) < _SAME_MODE for mode in modes)


@kernel
def _moments(
    x: Array, log_weight: Array, means: Array, scales: Array
) -> tuple[Array, Array, Array]:
    """For `x[person, coefficient, point]`: log L, E[z] and E[z^2]."""
    people, coefficients, count = x.shape
    logs = np.empty(people)
    first = np.empty((people, coefficients))
    second = np.empty((people, coefficients))
    z = np.empty((coefficients, count))
    weight = np.empty(count)  # as logs, until it is normalised
    weighted = np.empty(count)
    log_height = -np.log(scales).sum()
    for person in range(people):
        vecmath.copy(log_weight[person], weight)
        for j in range(coefficients):
            source = x[person, j]
            mean = means[person, j]
            inverse = 1 / scales[j]
            row = z[j]
            for i in range(count):
                row[i] = (source[i] - mean) * inverse
                weight[i] -= row[i] * row[i] / 2
        logs[person] = vecmath.normalise_logs(weight) + log_height
        for j in range(coefficients):
            row = z[j]
            for i in range(count):
                weighted[i] = weight[i] * row[i]
            first[person, j] = vecmath.total(weighted)
            second[person, j] = vecmath.dot(weighted, row)
    return logs, first, second
