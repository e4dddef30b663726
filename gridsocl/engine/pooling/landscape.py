"""The log posterior over populations, and its modes.

    log p(u | data) = sum_i log L_i(u) - |u|^2 / 2 + constant

where u is a population (`priors`), and L_i is person i's likelihood of it, from `surface` or from
`sites`. A mode is found by L-BFGS, and described by its Laplace approximation.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import optimize

from gridsocl.engine.base.jit import Array

_REACH = 12.0  # of u: far beyond any mode, and within what the scales can be computed for
_MOST_STEPS = 80  # bounds a climb's cost; one that is cut short counts as a mode where it stopped
_FLAT = 0.03  # a gradient, in nats for a typical posterior sd, at which a climb has ended
_FLAT_ON_A_PROFILE = 0.2  # which only places a component of a proposal
_DIFFERENCE = 1e-3  # the step in u that gives the Hessian from gradients
_LEAST_CURVATURE = 0.8  # the prior's is 1, and a posterior is hardly wider
_SAME_MODE = 1.5  # sds: a climb that comes this close to a known mode would end there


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
    """The posterior over populations, for so many `people`.

    `by_person(u)` gives each log L_i up to a constant, and its gradient as [person, dimension].
    Both arrays must be fresh, since leaving someone out overwrites their rows.
    """

    def __init__(self, by_person: Callable[[Array], tuple[Array, Array]], people: int) -> None:
        self._by_person = by_person
        self._people = people

    def modes(self, starts: Sequence[Array], without: int | None = None) -> list[Mode]:
        """The distinct modes that are reached from `starts`, the heaviest first."""
        found: list[Mode] = []
        for start in starts:
            top = self._climb(start, without, found, _bounds(len(start)), _FLAT)
            if not is_known(top, found):
                found.append(self._laplace(top, without))
        return sorted(found, key=lambda mode: -mode.log_mass)

    def height(self, u: Array) -> float:
        """The log posterior, up to a constant."""
        return self._height(u, None)[0]

    def profile(self, start: Array, held: int, score: float) -> Array:
        """The highest u near `start` whose coordinate `held` is at `score`."""
        bounds = _bounds(len(start))
        bounds[:, held] = score
        return self._climb(np.clip(start, *bounds), None, [], bounds, _FLAT_ON_A_PROFILE)

    def covariance(self, u: Array, held: int) -> Array:
        """Of the Laplace approximation at `u`, given its coordinate `held`."""
        is_free = np.arange(len(u)) != held
        free = np.ix_(is_free, is_free)
        covariance = np.zeros((len(u), len(u)))
        _, gradient = self._height(u, None)
        covariance[free] = _inverse(self._curvature(u, gradient, None)[free])
        return covariance

    def _height(self, u: Array, without: int | None) -> tuple[float, Array]:
        """The log posterior and its gradient."""
        logs, gradients = self._by_person(u)
        if without is not None:
            logs[without] = 0
            gradients[without] = 0
        return logs.sum() - u @ u / 2, gradients.sum(axis=0) - u

    def _climb(
        self, start: Array, without: int | None, known: list[Mode], bounds: Array, flat: float
    ) -> Array:
        """The u at the top of the hill that `start` is on, or one near a `known` mode."""
        # L-BFGS first steps by one unit. About one posterior sd keeps it from leaping a valley.
        sd = 1 / math.sqrt(self._people)

        def depth(position: Array) -> tuple[float, Array]:
            height, gradient = self._height(sd * position, without)
            return -height, -sd * gradient

        def stop_at_a_known_mode(position: Array) -> None:
            if is_known(sd * position, known):
                raise StopIteration

        top = optimize.minimize(
            depth,
            start / sd,
            jac=True,
            method="L-BFGS-B",
            bounds=optimize.Bounds(*bounds / sd),
            callback=stop_at_a_known_mode,
            options={"maxiter": _MOST_STEPS, "ftol": 0, "gtol": flat},
        )
        return sd * top.x

    def _curvature(self, u: Array, gradient: Array, without: int | None) -> Array:
        """Minus the Hessian of the log posterior, which has this `gradient` at `u`."""
        steps = _DIFFERENCE * np.eye(len(u))
        changes = np.array([gradient - self._height(u + step, without)[1] for step in steps])
        return (changes + changes.T) / (2 * _DIFFERENCE)

    def _laplace(self, centre: Array, without: int | None) -> Mode:
        """The normal density whose curvature is the log posterior's at `centre`."""
        height, gradient = self._height(centre, without)
        covariance = _inverse(self._curvature(centre, gradient, without))
        log_mass = height + np.linalg.slogdet(covariance)[1] / 2
        logs, gradients = self._by_person(centre)
        shifts = np.sqrt(((gradients @ covariance) * gradients).sum(axis=1))
        return Mode(centre, covariance, without, log_mass, logs, shifts)


def _bounds(dimensions: int) -> Array:
    """[(lower, upper), dimension] of u."""
    return np.outer([-_REACH, _REACH], np.ones(dimensions))


def _inverse(curvature: Array) -> Array:
    """A covariance, held to little more than the prior's width in any direction."""
    curvatures, axes = np.linalg.eigh(curvature)
    return (axes / np.maximum(curvatures, _LEAST_CURVATURE)) @ axes.T


def is_known(u: Array, modes: list[Mode]) -> bool:
    """Whether a climb from `u` would end at one of `modes`."""
    return any(mode.distance(u) < _SAME_MODE for mode in modes)
