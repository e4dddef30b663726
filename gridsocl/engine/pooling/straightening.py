"""Coordinates in which a mode of the posterior over populations is nearly a standard normal.

A *population* is one value of all that a group shares: its *effects*, or regression weights, its
*scales*, or sds, and the rest. The vector u holds their normal scores (`priors`). A person's
*level* is the vector of their departures from the group (`hierarchy`).

A mixture cannot follow a shape that repeats in every parameter, so two such shapes are taken out.

The funnel (Neal 2003). The wider a population is, the less its people say of its location, so a
proposal of one width is too narrow just where the sds are made. Let v_j be the variance that a
person's own sessions leave in entry j of their level, on average over people. Effect e then has a
precision in u of about

    P_e(scales) = 1 + sum over people and j of (its loading on that entry)^2 / (scale_j^2 + v_j)

Each effect's distance from the funnel's axis is multiplied by sqrt(P_e).

The skew. The data often bound a scale on one side only. So each coordinate y is then taken as

    y = centre + width (z + skew sqrt(1 + z^2))

of a *straight* coordinate z, with the three numbers fitted to y's quantiles.

This only shapes the proposal: a poor choice costs time, and biases nothing.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from gridsocl.engine.base.jit import Array
from gridsocl.engine.pooling.hierarchy import Hierarchy

_FITTED_SCORES = np.linspace(-2, 2, 9)  # further quantiles would rest on a few points
_MOST_SKEW = 0.7  # one side is then six times as wide as the other


class Funnel:
    """P_e, where a typical session's own data leave the `lone_variances[coefficient]`."""

    def __init__(self, hierarchy: Hierarchy, lone_variances: Array) -> None:
        self._hierarchy = hierarchy
        self._lone_variances = lone_variances[:, None]
        self._information = np.zeros((hierarchy.effects, hierarchy.levels))  # P_e's numerators
        self._averaging = np.zeros((hierarchy.levels, hierarchy.coefficients))  # of variances
        for own in hierarchy.sessions_of:
            # This turns the coefficients of a person's sessions into their level, by least squares.
            estimator = np.linalg.pinv(np.concatenate(hierarchy.designs[own]))
            loadings = (
                estimator @ np.concatenate(hierarchy.loadings[own]) * hierarchy.priors.effect_sds
            )
            self._information += np.square(loadings).T
            by_session = np.square(estimator).reshape(hierarchy.levels, len(own), -1)
            self._averaging += by_session.sum(axis=1) / len(hierarchy.sessions_of)

    def factors(self, u: Array) -> Array:
        """[dimension, population]: sqrt(P_e) for the effects, and 1 for the rest."""
        hierarchy = self._hierarchy
        scores = u[hierarchy.effects :][: len(hierarchy.priors.scales)]
        between, within = np.split(
            np.square(hierarchy.priors.scales_at(scores)), [hierarchy.levels]
        )
        of_sessions = self._lone_variances + (within if hierarchy.has_sessions else 0)
        precisions = 1 + self._information @ (1 / (between + self._averaging @ of_sessions))
        factors = np.ones(u.shape)
        factors[: hierarchy.effects] = np.sqrt(precisions)
        return factors


@dataclass(frozen=True)
class Straightening:
    """One mode's change of coordinates. All its arrays are [dimension, 1].

    Without a `funnel`, each coordinate is only shifted, scaled and unskewed.
    """

    funnel: Funnel | None
    axis: Array
    centre: Array
    width: Array
    skew: Array

    @classmethod
    def around(cls, funnel: Funnel | None, mean: Array, covariance: Array) -> "Straightening":
        """From a normal approximation in u, whose correlations it leaves."""
        zeros = np.zeros((len(mean), 1))
        sds = np.sqrt(np.diag(covariance))[:, None]
        plain = cls(funnel, axis=mean[:, None], centre=zeros, width=sds, skew=zeros)
        return replace(plain, width=plain.width * plain._factors(plain.axis))

    @classmethod
    def none(cls, dimensions: int) -> "Straightening":
        """The one for which z is u."""
        return cls.around(None, np.zeros(dimensions), np.eye(dimensions))

    def fitted(self, u: Array, weight: Array) -> "Straightening":
        """To weighted populations."""
        factors = self._factors(u)
        precise = weight * np.square(factors)
        axis = (u * precise).sum(axis=1, keepdims=True) / precise.sum(axis=1, keepdims=True)
        probabilities = special.ndtr(_FITTED_SCORES)
        y = (u - axis) * factors
        quantiles = np.quantile(y, probabilities, axis=1, weights=weight, method="inverted_cdf")
        terms = [np.ones(len(probabilities)), _FITTED_SCORES, np.hypot(1, _FITTED_SCORES)]
        by_term = np.linalg.lstsq(np.transpose(terms), quantiles)[0]  # [term, dimension]
        centre, width, bend = by_term[..., None]
        skew = np.clip(bend / width, -_MOST_SKEW, _MOST_SKEW)
        return Straightening(self.funnel, axis=axis, centre=centre, width=width, skew=skew)

    def straight(self, u: Array) -> tuple[Array, Array]:
        """The z of `u[dimension, population]`, and the log of the Jacobian |dz / du|."""
        factors = self._factors(u)
        scaled = ((u - self.axis) * factors - self.centre) / self.width
        rest = 1 - np.square(self.skew)
        z = (scaled - self.skew * np.sqrt(np.square(scaled) + rest)) / rest
        slopes = self.width * (1 + self.skew * z / np.sqrt(1 + np.square(z)))
        return z, np.log(factors / slopes).sum(axis=0)

    def restored(self, z: Array) -> Array:
        """The u of `z[dimension, population]`."""
        y = self.centre + self.width * (z + self.skew * np.sqrt(1 + np.square(z)))
        return self.axis + y / self._factors(self.axis + y)  # whose scales are already right

    def _factors(self, u: Array) -> Array:
        return self.funnel.factors(u) if self.funnel else np.ones(u.shape)
