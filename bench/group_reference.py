"""A group of delta learners on a dense grid, in plain NumPy. It shares no code with gridsocl.

Two arms pay 0 or 1, with uniform priors on their means, and q starts at 0.5. On the latent scale,
alpha = Phi(x) and beta = 6 exp(1.25 y), with y held below 4. The population is a normal in each,
with a standard normal location and a HalfNormal(0.5) scale.

The population's density is a product over the two axes. So with a row of A for each location and
scale of x, and a row of B for each of y, a person's likelihood of every population is A L B'.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import interpolate, special, stats

_COARSE = np.linspace(-5, 5, 126), np.linspace(-8, 4, 121)  # where the log likelihood is computed
_REACH = 5.6  # locations go 0.05 sinh of this from the centre, as beta's sd can rest on a far tail
_FEW_TRIALS = 40
_MOST_ALIASING = 0.05
_NEGLIGIBLE = 1e-13  # the mass of a row of A or B that a person's posterior can do without


def alpha_at(x: np.ndarray) -> np.ndarray:
    return special.ndtr(x)


def beta_at(y: np.ndarray) -> np.ndarray:
    return 6 * np.exp(1.25 * np.minimum(y, 4))


@dataclass
class Reference:
    group: pd.DataFrame  # mean and sd, by quantity
    people: np.ndarray  # [person, parameter, (mean, sd)]
    log_evidence: float
    left_out: np.ndarray  # [person]
    means_without: np.ndarray  # [person, quantity]


class _Axis:
    """Nodes for a person's value and for the population, all closest together near `centre`."""

    def __init__(self, centre: float, fineness: float) -> None:
        steps = np.arange(-4.2, 4.2, 0.018 / fineness)
        self.nodes = centre + 0.3 * np.sinh(steps)
        along, out = np.meshgrid(
            np.arange(-_REACH, _REACH, 0.2 / fineness),
            np.arange(0.07 / fineness, 4.7, 0.14 / fineness),
        )
        self.location = centre + 0.05 * np.sinh(along.ravel())
        self.alternating = np.cos(np.pi * fineness / 0.2 * (along.ravel() + _REACH))
        self.scale = 0.05 * np.sinh(out.ravel())
        area = 0.05**2 * np.cosh(along.ravel()) * np.cosh(out.ravel()) * 0.2 * 0.14 / fineness**2
        prior = stats.norm.pdf(self.location) * stats.halfnorm.pdf(self.scale, scale=0.5)
        self.log_prior = np.log(area * prior)
        z = (self.nodes - self.location[:, None]) / self.scale[:, None]
        rows = special.softmax(np.log(np.cosh(steps)) - z**2 / 2, axis=1)
        self.rows = np.where(rows > 1e-90, rows, 0)  # subnormal numbers are slow


def _log_likelihood(choice: np.ndarray, reward: np.ndarray, at: tuple = _COARSE) -> np.ndarray:
    alpha, beta = alpha_at(at[0]), beta_at(at[1])
    q, total = np.full((2, len(alpha)), 0.5), np.zeros((len(alpha), len(beta)))
    for arm, paid in zip(choice, reward, strict=True):
        against = np.outer(q[1 - arm] - q[arm], beta)
        total -= np.maximum(against, 0) + np.log1p(np.exp(-np.minimum(np.abs(against), 40)))
        q[arm] += alpha * (paid - q[arm])
    return total


def _moments(values: np.ndarray, mass: np.ndarray) -> tuple[float, float]:
    mean = np.average(values, weights=mass)
    return mean, np.sqrt(np.average((values - mean) ** 2, weights=mass))


def _shared_value(nodes: np.ndarray, masses: np.ndarray) -> float:
    """Where a narrow population would be: a median over people, by how sure each one is."""
    means, sds = np.transpose([_moments(nodes, mass) for mass in masses])
    return float(np.quantile(means, 0.5, weights=sds**-2, method="inverted_cdf"))


def dense_group(people: list[tuple[np.ndarray, np.ndarray]], fineness: float = 1.0) -> Reference:
    """The posterior, from each person's choices and rewards."""
    coarse = [_log_likelihood(*person) for person in people]
    prior = -np.add.outer(_COARSE[0] ** 2, _COARSE[1] ** 2) / 2
    alone = np.array([special.softmax(logs + prior) for logs in coarse])
    a = _Axis(_shared_value(_COARSE[0], alone.sum(axis=2)), fineness)
    b = _Axis(_shared_value(_COARSE[1], alone.sum(axis=1)), fineness)
    peaks = np.array([logs.max() for logs in coarse])
    surfaces = []
    for person, logs, peak in zip(people, coarse, peaks, strict=True):
        if len(person[0]) <= _FEW_TRIALS:  # a huge beta can fit, and a spline would ring there
            fine = _log_likelihood(*person, (a.nodes, b.nodes))
        else:
            at = np.clip(a.nodes, -5, 5), np.clip(b.nodes, -8, 4)
            fine = np.minimum(interpolate.RectBivariateSpline(*_COARSE, logs)(*at), peak + 1)
        surfaces.append(np.exp(np.maximum(fine - peak, -200)))
    likelihoods = [a.rows @ surface @ b.rows.T for surface in surfaces]
    log_mass = np.add.outer(a.log_prior, b.log_prior)
    for likelihood in likelihoods:
        log_mass += np.log(likelihood)
    log_total = special.logsumexp(log_mass)
    mass = np.exp(np.maximum(log_mass - log_total, -600))

    # The trapezoid rule's error is about the fourth power of the error on every other location.
    for axis, of_axis in ((a, mass.sum(axis=1)), (b, mass.sum(axis=0))):
        if abs(of_axis @ axis.alternating) > _MOST_ALIASING and fineness == 1:
            return dense_group(people, 1.6)

    def summary(mass: np.ndarray) -> list[tuple[float, float]]:
        of_a, of_b = mass.sum(axis=1), mass.sum(axis=0)
        values = alpha_at(a.location), beta_at(b.location), a.scale, b.scale
        return list(map(_moments, values, (of_a, of_b, of_a, of_b)))

    rows, columns = mass.sum(axis=1) > _NEGLIGIBLE, mass.sum(axis=0) > _NEGLIGIBLE
    own, left_out, means_without = [], [], []
    for surface, likelihood, peak in zip(surfaces, likelihoods, peaks, strict=True):
        without = mass / likelihood
        left_out.append(peak - np.log(without.sum()))
        means_without.append([mean for mean, _ in summary(without)])
        joint = surface * (a.rows[rows].T @ without[np.ix_(rows, columns)] @ b.rows[columns])
        own.append(
            [
                _moments(alpha_at(a.nodes), joint.sum(axis=1)),
                _moments(beta_at(b.nodes), joint.sum(axis=0)),
            ]
        )
    of_rewards = sum(
        special.betaln(1 + reward[choice == arm].sum(), 1 + (1 - reward[choice == arm]).sum())
        for choice, reward in people
        for arm in (0, 1)
    )
    names = ["alpha_at_location", "beta_at_location", "scale_alpha", "scale_beta"]
    return Reference(
        pd.DataFrame(summary(mass), names, ["mean", "sd"]),
        np.array(own),
        log_total + peaks.sum() + of_rewards,
        np.array(left_out),
        np.array(means_without),
    )
