"""Random-effects model selection (Stephan et al. 2009; Rigoux et al. 2014)."""

from typing import NamedTuple

import numpy as np
from scipy import integrate, special


class Selection(NamedTuple):
    frequency: np.ndarray
    exceedance: np.ndarray
    protected_exceedance: np.ndarray
    omnibus_risk: float  # the probability that all models are equally frequent


def select(log_evidence: np.ndarray) -> Selection:
    """Variational Bayes on `log_evidence[subject, model]`, under a flat Dirichlet prior."""
    logs = log_evidence - log_evidence.max(axis=1, keepdims=True)
    models = logs.shape[1]
    counts = np.ones(models)
    for _ in range(10_000):
        shares = special.softmax(logs + special.digamma(counts), axis=1)
        counts, before = 1 + shares.sum(axis=0), counts
        if np.abs(counts - before).max() < 1e-10:
            break
    # At the fixed point, the terms in the expected log frequency cancel.
    log_normaliser = special.gammaln(counts).sum() - special.gammaln(counts.sum())
    free_energy = (
        (shares * logs + special.entr(shares)).sum() + log_normaliser + special.gammaln(models)
    )
    null = (special.logsumexp(logs, axis=1) - np.log(models)).sum()
    risk = float(special.expit(null - free_energy))

    def exceeds(model: int) -> float:
        others = np.delete(counts, model)

        def all_lower(level: np.ndarray) -> np.ndarray:
            own = special.gammaincinv(counts[model], level)
            return special.gammainc(others, own[..., None]).prod(axis=-1)

        return float(integrate.tanhsinh(all_lower, 0, 1, atol=1e-9).integral)

    exceedance = np.array([exceeds(model) for model in range(models)])
    return Selection(
        counts / counts.sum(), exceedance, (1 - risk) * exceedance + risk / models, risk
    )
