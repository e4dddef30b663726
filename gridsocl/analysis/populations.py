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
_REACH = 8.0  # latent: beyond this a bounded parameter is at its bound, in double precision
_LONG_TAIL_GROWTH = 4.0  # from 3 to 6 on the latent scale, an exponential grows by a little less


@cache
def _latent_end(shape: engine.Shape, sign: int) -> float:
    """A tail longer than an exponential's is cut: a population's spread would give it no sd."""
    centre, near, far = engine.Prior(shape).value(sign * np.array([0, 3.0, 6.0]))
    is_long = abs(far - centre) > _LONG_TAIL_GROWTH * abs(near - centre)
    return sign * (_LONG_TAIL_END if is_long else _REACH)


def _through_approximate_phi(x: np.ndarray) -> np.ndarray:
    """The latent value whose Phi is Stan's `Phi_approx` of `x`."""
    tail = special.expit(-np.abs(0.07056 * x**3 + 1.5976 * x))
    return -np.sign(x) * special.ndtri(tail)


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
        """The model and population of hBayesDM's `bandit2arm_delta`.

        Parameters
        ----------
        learner, **settings
            As in `Model`. By default rewards are -1 and 1, q0 is 0, and beta is at most 5.

        Returns
        -------
        Model, Population
        """
        usual: dict[str, Any] = {"reward_values": (-1, 1), "q0": 0}
        model = Model(learner, **(usual | settings))
        if "beta" in model.distributions and "beta" not in settings:
            model = model.replace(beta=Distribution("uniform", (), 0.0, 5.0))
        return model, cls(location_sd=1.0, scale_sd=0.2, approximate_phi=True)

    def value(self, prior: Any, x: Any) -> np.ndarray:
        """A parameter's values at latent values.

        Parameters
        ----------
        prior
            The parameter's prior, in any form that `Model` takes.
        x
            Latent values.

        Returns
        -------
        numpy.ndarray
            With the shape of `x`.
        """
        latent = np.asarray(x, float)
        found = prior if isinstance(prior, Distribution) else as_prior("it", prior)
        if not isinstance(found, Distribution):
            return np.full(latent.shape, found)
        if self.approximate_phi:
            latent = _through_approximate_phi(latent)
        shape = found.for_engine.shape
        return found.for_engine.value(latent.clip(_latent_end(shape, -1), _latent_end(shape, 1)))

    def __str__(self) -> str:
        return (
            f"latent locations and effects ~ Normal(mean=0, sd={self.location_sd:g}); "
            f"latent scales ~ HalfNormal(scale={self.scale_sd:g})"
        )
