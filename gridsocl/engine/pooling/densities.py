"""The normal densities that some populations give to a unit's points and to a person's level.

A *population* is one value of all that a group shares, and its sds are its *scales*. A person's
*level* is their departure from the group, and as an array's axis it runs over that vector's
entries. A session's *coefficients* are its parameters on the latent scale. A *unit* is what has
importance-sampled points of its own. A person with a few sessions is one *whole* unit, whose
*coordinates* are the mean of the sessions' coefficients and the contrasts between them. Otherwise
people are *nested*, and each session is a unit (`hierarchy` has the model).

The scales are those between people, one for each entry of a level, and then any between sessions.

A population has one *component*, or two if there are outliers: ordinary people, and then outliers.
A point x with the gaps d = x - mean has a log density that is a sum of squares,

    log_height - sum_f curvature_f (forms[f] @ d)^2 / 2

The *forms* are the coordinates themselves, and the sum d_j + d_l of each correlated pair. With a
precision matrix P, a pair's curvature is P_jl, since 2 d_j d_l = (d_j + d_l)^2 - d_j^2 - d_l^2. So
the kernels that sum over points treat a correlation as one more dimension.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from gridsocl.engine.base.jit import Array
from gridsocl.engine.pooling.hierarchy import Hierarchy
from gridsocl.engine.pooling.priors import GroupPriors, Populations

# An outlier's further sd. On the latent scale, someone who chooses at random lies about two of
# these from the others.
OUTLIER_SD = 1.5
_CUT_QUANTILES = 64  # enough for the root mean square of a scale's prior below its cut


@dataclass(frozen=True)
class Spread:
    """All of some normal densities but their means.

    Attributes
    ----------
    forms : [form, coordinate]
    variances : [coordinate, component, population]
    curvatures : [form, component, population]
    log_height : [component, population]
    """

    forms: Array
    variances: Array
    curvatures: Array
    log_height: Array

    @classmethod
    def of(cls, variances: Array, linked: tuple[int, ...], covariances: Array) -> "Spread":
        """`covariances[pair, population]` are of each two of the `linked` coordinates."""
        forms = np.eye(len(variances))
        curvatures = 1 / variances
        log_height = -np.log(math.tau * variances).sum(axis=0) / 2
        if not linked:
            return cls(forms, variances, curvatures, log_height)
        block = list(linked)
        matrices = covariance_matrices(variances[block], range(len(block)), covariances)
        log_height += (np.log(variances[block]).sum(axis=0) - np.linalg.slogdet(matrices)[1]) / 2
        precision = np.moveaxis(np.linalg.inv(matrices), (2, 3), (0, 1))
        # Each pair's square holds its two coordinates' squares too, so those are taken off.
        curvatures[block] = 2 * np.einsum("jjtk->jtk", precision) - precision.sum(axis=1)
        first, second = np.triu_indices(len(block), 1)
        forms = np.vstack([forms, forms[block][first] + forms[block][second]])
        return cls(forms, variances, np.vstack([curvatures, precision[first, second]]), log_height)

    def of_components(self, component: Array) -> "Spread":
        """With only `component[population]` of each population."""
        which = (..., component[None], np.arange(len(component)))
        return Spread(
            self.forms, self.variances[which], self.curvatures[which], self.log_height[which]
        )


def covariance_matrices(variances: Array, linked: tuple | range, covariances: Array) -> Array:
    """[component, population, row, column], from the arguments of `Spread.of`."""
    matrices = np.moveaxis(variances, 0, -1)[..., None] * np.eye(len(variances))
    pairs = np.array(np.triu_indices(len(linked), 1))  # [first or second, pair], among the linked
    first, second = np.array(linked, int)[pairs]
    matrices[..., first, second] = covariances.T
    matrices[..., second, first] = covariances.T
    return matrices


@dataclass(frozen=True)
class Cut:
    """Few of a unit's points are close to a very narrow population, so its weight would spike.

    Scales below their `limits` are therefore all weighed at one value, their `stand_ins`. That is
    the prior's root mean square there. Likelihoods are nearly linear in so small a squared scale,
    so the average is nearly right.
    """

    limits: Array  # [scale]
    stand_ins: Array

    @classmethod
    def at(cls, limits: Array, priors: GroupPriors) -> "Cut":
        """The cut with these limits."""
        scores = [prior.latent(limit) for prior, limit in zip(priors.scales, limits, strict=True)]
        probabilities = (np.arange(_CUT_QUANTILES) + 0.5) / _CUT_QUANTILES
        below = priors.scales_at(special.ndtri(np.outer(special.ndtr(scores), probabilities)))
        return cls(limits, np.sqrt(np.square(below).mean(axis=1)))

    def applied(self, populations: Populations) -> Populations:
        """The populations as they are weighed."""
        is_cut = populations.scales < self.limits[:, None]
        scales = np.where(is_cut, self.stand_ins[:, None], populations.scales)
        return replace(populations, scales=scales)


@dataclass(frozen=True)
class Densities:
    """The densities of some `populations`.

    `u[dimension, population]` has the same populations, on a scale where their prior is a standard
    normal. `blur[coordinate]` widens a unit's density, by adding to its sds in squares. Under a
    narrow one, single points would make false peaks in the populations' posterior.
    """

    hierarchy: Hierarchy
    u: Array
    populations: Populations
    blur: Array | float = 0.0

    @classmethod
    def at(cls, hierarchy: Hierarchy, u: Array, blur: Array | float = 0.0) -> "Densities":
        """Of the populations at `u`, with no cut."""
        return cls(hierarchy, u, hierarchy.priors.at(u), blur)

    def take(self, which: Array | slice) -> "Densities":
        """Of some of the populations."""
        return Densities(self.hierarchy, self.u[:, which], self.populations.take(which), self.blur)

    @cached_property
    def log_shares(self) -> Array:
        """[component, population]: the log prior probability of belonging to each."""
        share = self.populations.outlier_share
        if not self.hierarchy.priors.outlier_share:
            return np.zeros((1, len(share)))
        return np.array([np.log1p(-share), np.log(share)])

    @cached_property
    def within(self) -> Array:
        """[coefficient, population]: the variances between a person's sessions."""
        return np.square(self.populations.scales[self.hierarchy.levels :])

    @property
    def _between(self) -> Array:
        """[level, component, population]: the variances between people."""
        variances = np.square(self.populations.scales[: self.hierarchy.levels])
        further = np.array([0, OUTLIER_SD**2])[: len(self.log_shares)]
        return variances[:, None] + further[:, None]

    @property
    def _covariances(self) -> Array:
        """[pair, population], between people."""
        pairs = np.array(self.hierarchy.priors.pairs, int).reshape(-1, 2)  # even if there are none
        first, second = pairs.T
        scales = self.populations.scales
        return self.populations.correlations * scales[first] * scales[second]

    @cached_property
    def spread(self) -> Spread:
        """Of a unit's points: a whole person's, or a nested session's given the person's level."""
        hierarchy = self.hierarchy
        blur = np.reshape(np.square(self.blur), (-1, 1, 1))
        within = self.within[:, None]
        if hierarchy.is_nested:
            return Spread.of(within + blur, (), self._covariances)
        variances = hierarchy.unit_variances(self._between, within)
        return Spread.of(variances + blur, hierarchy.priors.correlated, self._covariances)

    @cached_property
    def level_roots(self) -> Array:
        """[component, population, level, level]: Cholesky factors of the level's prior."""
        linked = self.hierarchy.priors.correlated
        return np.linalg.cholesky(covariance_matrices(self._between, linked, self._covariances))

    def level_posterior(self, information: Array) -> tuple[Array, Array]:
        """What becomes of the level's prior, given data with the precision matrices `information`.

        Returns
        -------
        roots : [component, population, level, level]
            The posterior covariance is root @ root.T.
        log_narrowing : [component, population]
            Half the log of the prior's determinant over the posterior's.
        """
        # A scale can be near 0, so the prior's covariance R R' is never inverted. The posterior's
        # is R inverse(I + R' information R) R'.
        prior = self.level_roots
        precision_root = np.linalg.cholesky(
            np.eye(self.hierarchy.levels) + prior.mT @ information @ prior
        )
        roots = np.linalg.solve(precision_root, prior.mT).mT
        return roots, np.log(np.einsum("tkjj->tkj", precision_root)).sum(axis=2)

    @cached_property
    def level_roots_given_mean(self) -> Array:
        """`level_posterior`'s roots, given the mean of a whole person's sessions."""
        precisions = self.hierarchy.unit_size / self.within.T
        return self.level_posterior(precisions[..., None] * np.eye(self.hierarchy.levels))[0]
