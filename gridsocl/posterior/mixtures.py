"""Mixtures over learners. With weights w, and each learner's mean m and sd s,

    mean = Σ w m        variance = Σ w (s² + (m - mean)²)

An interval comes from the mixed distribution, and never from the learners' own intervals.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from gridsocl import engine

# A learner with less probability is left out of queries. Ten sds away, it would move an sd by 5e-5.
NEGLIGIBLE = 1e-6


def probabilities_of(log_weights: np.ndarray) -> np.ndarray:
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()


def mixed(weights: np.ndarray, values: Sequence[ArrayLike]) -> np.ndarray:
    """Probabilities or means, from `values[learner, ...]`."""
    if len(values) == 1:
        return np.asarray(values[0])
    return np.einsum("k,k...->...", weights, np.array(values))


def mixed_moments(
    weights: np.ndarray, means: ArrayLike, sds: ArrayLike
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and sd. All are over [learner, ...], and the weights may be over learners alone."""
    means = np.asarray(means)
    sds = np.asarray(sds)
    if len(means) == 1:
        return means[0], sds[0]
    weights = weights.reshape(weights.shape + (1,) * (means.ndim - weights.ndim))
    # Gaps from the first learner are exactly 0 for a quantity that is known.
    origin = np.where(np.isfinite(means[0]), means[0], 0)
    with np.errstate(invalid="ignore"):  # for moments that do not exist
        mean = origin + (weights * (means - origin)).sum(axis=0)
        variance = (weights * (sds**2 + (means - mean) ** 2)).sum(axis=0)
    return mean, np.where(np.isinf(sds).any(axis=0), np.inf, np.sqrt(variance))


def mixed_prediction(weights: np.ndarray, parts: Sequence[engine.Prediction]) -> engine.Prediction:
    """A choice tells of the learner too, so each arm's reward has its own weights."""
    if len(parts) == 1:
        return parts[0]
    chances, means, variances = np.swapaxes(parts, 0, 1)
    joint = weights[:, None] * chances
    chance = joint.sum(axis=0)
    given_choice = np.where(chance > 0, joint, weights[:, None])
    mean, sd = mixed_moments(given_choice / given_choice.sum(axis=0), means, np.sqrt(variances))
    return engine.Prediction(chance, mean, sd**2)
