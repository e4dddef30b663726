"""The joint mode of the learner's parameters."""

import numpy as np

from gridsocl.engine import Smoother
from gridsocl.model import Model

_ROUNDS, _POINTS = 14, 256


def joint_mode(model: Model, smoother: Smoother) -> np.ndarray:
    """A seeded search that closes in from the best of the posterior's own points."""
    solution, priors = smoother.solution, model.assumptions.free_priors
    if not priors:
        return np.zeros(0)

    def log_density(values: np.ndarray) -> np.ndarray:
        logs = smoother.likelihood.estimate(values, 512, 0)[0]
        with np.errstate(all="ignore"):
            for name, row in zip(model.free, values, strict=True):
                logs += np.nan_to_num(model.priors[name].logpdf(row), nan=-np.inf, posinf=700)
        return logs

    values = solution.values[:, np.argsort(-solution.mass)[: 8 * _POINTS]]
    x = np.array([prior.latent(row) for prior, row in zip(priors, values, strict=True)])
    rng, spread = np.random.default_rng(0), x.std(axis=1, keepdims=True)
    for _ in range(_ROUNDS):
        values = np.array([prior.value(row) for prior, row in zip(priors, x, strict=True)])
        order = np.argsort(-log_density(values))[: _POINTS // 8]
        best, spread = (
            values[:, order[0]],
            0.5 * spread + 0.5 * x[:, order].std(axis=1, keepdims=True),
        )
        x = x[:, order[:1]] + spread * rng.standard_normal((len(priors), _POINTS)) * (
            np.arange(_POINTS) > 0
        )
    return best
