"""The hierarchical model: each parameter is a normal latent value, pushed through its prior."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy import special

from gridsocl import engine
from gridsocl.errors import InputError
from gridsocl.model import Distribution, Model, as_prior

_LONG_TAIL_END = 4.0  # latent: the prior's 99.997th percentile
_REACH = 8.0


@cache
def _latent_range(shape: engine.Shape) -> tuple[float, float]:
    """A tail longer than an exponential's is cut: a population's spread would give it no sd."""
    ends = []
    for sign in (-1, 1):
        centre, near, far = engine.Prior(shape).value(sign * np.array([0, 3.0, 6.0]))
        ends.append(
            sign * (_LONG_TAIL_END if abs(far - centre) > 4 * abs(near - centre) else _REACH)
        )
    return ends[0], ends[1]


@dataclass(frozen=True)
class Population:
    """The prior over populations.

    A subject's parameter is F^-1(Phi(x)), where F is its prior and x ~ Normal(location, scale).

    Parameters
    ----------
    location_sd
        The prior sd of each location, of the gap between two levels of a factor, and of the effect
        of one sd of a score.
    scale_sd
        Each scale's prior is half-normal with this sd.
    approximate_phi
        Use hBayesDM's logistic stand-in for Phi.

    Examples
    --------
    >>> gs.Population().value(stats.uniform(0, 1), [0, 1]).round(2)
    array([0.5 , 0.84])
    """

    location_sd: float = 1.0
    scale_sd: float = 0.5
    approximate_phi: bool = False

    def __post_init__(self) -> None:
        if not (self.location_sd > 0 and self.scale_sd > 0):
            raise InputError("A population's two sds must be above 0.")

    @classmethod
    def hbayesdm(cls, learner: Any = "delta", **settings: Any) -> "tuple[Model, Population]":
        """The model and population of hBayesDM's `bandit2arm_delta`."""
        usual: dict[str, Any] = {"reward_values": (-1, 1), "q0": 0}
        model = Model(learner, **(usual | settings))
        if "beta" in model.distributions and "beta" not in settings:
            model = model.replace(beta=Distribution("uniform", (), 0.0, 5.0))
        return model, cls(1.0, 0.2, approximate_phi=True)

    def value(self, prior: Any, x: Any) -> np.ndarray:
        """The parameter at latent values `x`."""
        x, found = (
            np.asarray(x, float),
            prior if isinstance(prior, Distribution) else as_prior("it", prior),
        )
        if not isinstance(found, Distribution):
            return np.full(x.shape, found)
        if self.approximate_phi:
            x = -np.sign(x) * special.ndtri(special.expit(-np.abs(x * (0.07056 * x * x + 1.5976))))
        low, high = _latent_range(found.for_engine.shape)
        return found.for_engine.value(np.minimum(np.maximum(x, low), high))

    def __str__(self) -> str:
        return (
            f"latent locations and effects ~ Normal(mean=0, sd={self.location_sd:g}); "
            f"latent scales ~ HalfNormal(scale={self.scale_sd:g})"
        )
