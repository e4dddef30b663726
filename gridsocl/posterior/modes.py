"""The joint mode of the learner's parameters.

The likelihood may be sampled, or have jumps, so no gradient is used. A seeded random search closes
in from the best of the posterior's own points. Each round scatters points around the best so far,
about as widely as the best few of the last round lay.
"""

import numpy as np

from gridsocl.engine import Smoother, values_at
from gridsocl.model import Model

_ROUNDS = 14  # each narrows the search by about a third
_POINTS = 256  # in a round
_FIRST_POINTS = 2048  # the heaviest of the posterior's own
_BEST_FEW = 32
_PARTICLES = 512  # for a sampled likelihood, whose random numbers are the same in every round
_LOG_DENSITY_AT_A_POLE = 700  # finite, so that the likelihood still ranks such points


def joint_mode(model: Model, smoother: Smoother) -> np.ndarray:
    """The free parameters' values where the posterior density is highest.

    Parameters
    ----------
    model
        Whose priors give the density.
    smoother
        Holds the fit and its likelihood.

    Returns
    -------
    numpy.ndarray
        In the order of `model.free`.
    """
    solution = smoother.solution
    priors = model.assumptions.free_priors
    if not priors:
        return np.zeros(0)

    def log_density(values: np.ndarray) -> np.ndarray:
        logs = smoother.likelihood.estimate(values, _PARTICLES, 0)[0]
        with np.errstate(all="ignore"):
            for name, row in zip(model.free, values, strict=True):
                log_prior = model.priors[name].logpdf(row)
                logs += np.nan_to_num(log_prior, nan=-np.inf, posinf=_LOG_DENSITY_AT_A_POLE)
        return logs

    values = solution.values[:, np.argsort(-solution.mass)[:_FIRST_POINTS]]
    latent = np.array([prior.latent(row) for prior, row in zip(priors, values, strict=True)])
    spread = latent.std(axis=1, keepdims=True)
    rng = np.random.default_rng(0)
    for _ in range(_ROUNDS):
        values = values_at(priors, latent)
        best_few = np.argsort(-log_density(values))[:_BEST_FEW]
        spread = (spread + latent[:, best_few].std(axis=1, keepdims=True)) / 2
        steps = spread * rng.standard_normal((len(priors), _POINTS))
        steps[:, 0] = 0  # The best point stays in the running.
        latent = latent[:, best_few[:1]] + steps
    return values[:, best_few[0]]
