"""The hierarchical model: each parameter is a normal latent value, pushed through its prior."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special, stats

from gridsocl.errors import InputError
from gridsocl.model import Model

LATENT_REACH = 7.5


@dataclass(frozen=True)
class Population:
    """A subject's parameter is F^-1(Phi(x)), where F is its prior and x ~ Normal(location, scale).

    location ~ Normal(0, `location_sd`) and scale ~ HalfNormal(`scale_sd`), for each parameter
    independently. `approximate_phi` uses hBayesDM's logistic stand-in for Phi.
    """

    location_sd: float = 1.0
    scale_sd: float = 0.5
    approximate_phi: bool = False

    def __post_init__(self) -> None:
        if not (self.location_sd > 0 and self.scale_sd > 0):
            raise InputError("A population's two sds must be above 0.")

    @classmethod
    def hbayesdm(cls, learner: str = "delta", **settings: Any) -> "tuple[Model, Population]":
        """The model and population of hBayesDM's `bandit2arm_delta`."""
        usual: dict[str, Any] = {"reward_values": (-1, 1), "q0": 0}
        model = Model(learner, **(usual | settings))
        if "beta" in model.priors and "beta" not in settings:
            model = model.replace(beta=stats.uniform(0, 5))
        return model, cls(1.0, 0.2, approximate_phi=True)

    def _phi(self, x: np.ndarray) -> np.ndarray:
        return (
            special.expit(0.07056 * x**3 + 1.5976 * x) if self.approximate_phi else special.ndtr(x)
        )

    def value(self, prior: Any, x: np.ndarray) -> np.ndarray:
        """The parameter at latent values `x`."""
        tail = self._phi(-np.minimum(np.abs(x), LATENT_REACH))
        return np.where(x < 0, prior.ppf(tail), prior.isf(tail))

    def latent(self, probabilities: np.ndarray) -> np.ndarray:
        """The latent values at which a parameter's prior reaches these probabilities."""
        x = np.linspace(-LATENT_REACH, LATENT_REACH, 601)
        return np.interp(probabilities, self._phi(x), x)
