"""Normal stand-ins for the likelihoods of one person's sessions, which say where their level lies.

A *site* treats a session as one measurement of its coefficients x,

    likelihood(x) ~ exp(log_height - (x - estimate)' inverse(covariance) (x - estimate) / 2)

The person's *level* m is their departure from the group, and each session has (see `hierarchy`)

    x ~ Normal(loadings @ effects + designs @ m, within)

A *population* is one value of all that people share, such as the effects and the variances
`within`. It gives m a normal prior in each *component*: ordinary people, and any outliers.

With sites this is a random-effects meta-analysis, and the level's posterior is normal in each
component. That only guides the search for modes and the drawing of levels, so a poor site costs
time and biases nothing.

Sites are fitted by expectation propagation (Minka 2001). A session's *cavity* is what the
population and the other sessions say of its x. Its site is right if site × cavity has the mean and
covariance of likelihood × cavity. Both are taken on the same points, so their noise mostly cancels.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gridsocl.engine.base import vecmath
from gridsocl.engine.base.jit import Array, kernel
from gridsocl.engine.placing import log_sum_and_shares
from gridsocl.engine.pooling.densities import Densities
from gridsocl.engine.pooling.units import Unit

_LEAST_PRECISION = 0.01  # of a site, in any direction: a hundredth of the prior's says nothing
_DAMPING = 0.7  # whole steps, taken by all sites at once, can swing to and fro


class Message(NamedTuple):
    """What the sites say of the level m: exp(log_height + slope' m - m' information m / 2)."""

    information: Array  # [population, level, level]
    slope: Array  # [population, level]
    log_height: Array  # [population]


class Level(NamedTuple):
    """The level's normal posterior, root @ (pull + z) for a standard normal z.

    Attributes
    ----------
    roots : [component, population, level, level]
    pull : [component, population, level]
    log_evidence : [component, population]
        The log of the message's integral over the level's prior, without its `log_height`.
    """

    roots: Array
    pull: Array
    log_evidence: Array

    @classmethod
    def given(cls, message: Message, densities: Densities) -> "Level":
        """Under each of the populations."""
        roots, log_narrowing = densities.level_posterior(message.information)
        pull = np.einsum("tkjl,kj->tkl", roots, message.slope)
        return cls(roots, pull, np.square(pull).sum(axis=2) / 2 - log_narrowing)


class Sites(NamedTuple):
    """One person's sites, with the rows of the hierarchy that belong to their sessions."""

    loadings: Array  # [session, coefficient, effect]
    designs: Array  # [session, coefficient, level]
    estimates: Array  # [session, coefficient]
    covariances: Array  # [session, coefficient, coefficient]
    log_heights: Array  # [session]

    @classmethod
    def vague(cls, loadings: Array, designs: Array) -> "Sites":
        """Sites that say nothing yet."""
        sessions, coefficients, _ = loadings.shape
        covariances = np.tile(np.eye(coefficients) / _LEAST_PRECISION, (sessions, 1, 1))
        estimates = np.zeros((sessions, coefficients))
        return cls(loadings, designs, estimates, covariances, np.zeros(sessions))

    def message(self, densities: Densities) -> Message:
        """From all the sessions together."""
        gaps = self.estimates[..., None] - self.loadings @ densities.populations.effects
        squares, half_log_det = _whitened_squares(
            self.designs, gaps, self.covariances, np.ascontiguousarray(densities.within)
        )
        squares = np.moveaxis(squares, -1, 0)
        of_sites = self.log_heights.sum() + np.linalg.slogdet(self.covariances)[1].sum() / 2
        log_height = of_sites - half_log_det - squares[:, -1, -1] / 2
        return Message(squares[:, :-1, :-1], squares[:, -1, :-1], log_height)

    def log_likelihoods(self, densities: Densities) -> Array:
        """[population]: the person's, if the sites were exact."""
        message = self.message(densities)
        by_component = Level.given(message, densities).log_evidence + densities.log_shares
        return message.log_height + log_sum_and_shares(by_component)[0]

    def refitted(self, units: Sequence[Unit], densities: Densities) -> "Sites":
        """After one round of expectation propagation, under the one population of `densities`."""
        x = np.array([unit.points.x for unit in units], float)  # [session, coefficient, point]
        log_cavity = -_distances(x, *self._cavities(densities)) / 2
        # Each session is a unit with its own importance-sampled points. A point's weight is its
        # volume times its likelihood, and is stored as a log less the unit's `log_scale`.
        log_cavity_mass = np.array([unit.log_volume for unit in units]) + log_cavity
        log_weight = [unit.points.log_weight + np.float64(unit.points.log_scale) for unit in units]
        log_total, true_mean, true_precision = _moments(x, log_weight + log_cavity)
        log_site = -_distances(x, self.estimates, self.covariances) / 2
        _, mean, precision = _moments(x, log_cavity_mass + log_site)

        # The site's gradient at the true mean, and its curvature, each move to close the gap.
        old_precision = np.linalg.inv(self.covariances)
        gradient = np.matvec(old_precision, self.estimates - true_mean)
        gradient += _DAMPING * np.matvec(precision, true_mean - mean)
        curvatures, axes = np.linalg.eigh(old_precision + _DAMPING * (true_precision - precision))
        covariances = (axes / np.maximum(curvatures, _LEAST_PRECISION)[:, None]) @ axes.mT
        estimates = true_mean + np.matvec(covariances, gradient)
        log_site = -_distances(x, estimates, covariances) / 2
        log_heights = log_total - log_sum_and_shares((log_cavity_mass + log_site).T)[0]
        return Sites(self.loadings, self.designs, estimates, covariances, log_heights)

    def _cavities(self, densities: Densities) -> tuple[Array, Array]:
        """Each session's mean and covariance, in the component that suits the person best."""
        whole = self.message(densities)
        component = (Level.given(whole, densities).log_evidence + densities.log_shares).argmax()
        within = np.diag(densities.within[:, 0])
        fixed = self.loadings @ densities.populations.effects[:, 0]
        gain = np.linalg.solve(self.covariances + within, self.designs).mT
        others = Message(
            whole.information - gain @ self.designs,
            whole.slope - np.matvec(gain, self.estimates - fixed),
            whole.log_height,
        )
        level = Level.given(others, densities)  # Sessions take the place of populations here.
        roots = self.designs @ level.roots[component]
        return fixed + np.matvec(roots, level.pull[component]), roots @ roots.mT + within


def _distances(x: Array, means: Array, covariances: Array) -> Array:
    """[session, point]: the squared Mahalanobis distances of `x[session, coefficient, point]`."""
    whitening = np.linalg.inv(np.linalg.cholesky(covariances))
    return np.square(whitening @ (x - means[..., None])).sum(axis=1)


def _moments(x: Array, log_weight: Array) -> tuple[Array, Array, Array]:
    """Each session's log total weight, mean and precision matrix."""
    log_total, weight = log_sum_and_shares(log_weight.T)
    weight = weight.T
    mean = np.matvec(x, weight)
    gaps = x - mean[..., None]
    # All the points' scatter counts for as much as one effective point, in case there are few.
    padded = weight + np.square(weight).sum(axis=1, keepdims=True) / x.shape[2]
    return log_total, mean, np.linalg.inv((gaps * padded[:, None]) @ gaps.mT)


@kernel
def _whitened_squares(
    designs: Array, gaps: Array, covariances: Array, within: Array
) -> tuple[Array, Array]:
    """Sums over sessions, for `gaps[session, coefficient, population]`.

    With C = covariance + within and R = [design, gap], they are R' inverse(C) R, as
    [row, column, population], and half the log determinant of C. C is eliminated one coefficient
    at a time, with the populations in the innermost loops.
    """
    sessions, size, levels = designs.shape
    count = within.shape[1]
    whole = size + levels + 1
    matrix = np.zeros((whole, whole, count))  # the lower triangle of [[C, R], [R', -sums]]
    half_log_det = np.zeros(count)
    ratio = np.empty(count)
    for session in range(sessions):
        for column in range(size):
            for k in range(count):
                matrix[column, column, k] = covariances[session, column, column] + within[column, k]
                matrix[whole - 1, column, k] = gaps[session, column, k]
            for row in range(column + 1, size):
                for k in range(count):
                    matrix[row, column, k] = covariances[session, row, column]
            for level in range(levels):
                for k in range(count):
                    matrix[size + level, column, k] = designs[session, column, level]
        for pivot in range(size):
            for k in range(count):
                half_log_det[k] += vecmath.log_unchecked(matrix[pivot, pivot, k]) / 2
            for row in range(pivot + 1, whole):
                for k in range(count):
                    ratio[k] = matrix[row, pivot, k] / matrix[pivot, pivot, k]
                for column in range(pivot + 1, row + 1):
                    for k in range(count):
                        matrix[row, column, k] -= ratio[k] * matrix[column, pivot, k]
    sums = np.empty((levels + 1, levels + 1, count))
    for row in range(levels + 1):
        for column in range(levels + 1):
            for k in range(count):
                sums[row, column, k] = -matrix[size + max(row, column), size + min(row, column), k]
    return sums, half_log_det
