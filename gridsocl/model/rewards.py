"""The part of a model that says how the arms pay, with what was left out filled in."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np

from gridsocl import engine
from gridsocl.data import label
from gridsocl.errors import InputError
from gridsocl.model.priors import Distribution, DistributionOrFixed, as_prior, for_engine, median

SETTINGS = "reward_family", "mu", "q0", "sigma", "reward_values"
IMPLIED_FAMILIES = "gaussian", "two-valued"  # the other settings tell these apart
_USUAL_MEANS = -10.0, 10.0  # the observer paper's, for a side on which means have no bound


@dataclass(frozen=True)
class RewardModel:
    family_name: str
    mu: DistributionOrFixed | Mapping[str, DistributionOrFixed]
    q0: float  # the mean of the medians of `start`
    sigma: DistributionOrFixed | None
    reward_values: tuple[float, float] | None
    start: DistributionOrFixed | Mapping[str, DistributionOrFixed]  # q0 as it was given

    @classmethod
    def of(
        cls,
        reward_family: str | None = None,
        mu: Any = None,
        q0: Any = None,
        sigma: Any = None,
        reward_values: Iterable[float] | None = None,
    ) -> "RewardModel":
        """From the arguments of `Model` that have these names."""
        values = None if reward_values is None else _two_values(reward_values)
        name = reward_family or ("two-valued" if values else "gaussian")
        if name not in engine.FAMILIES:
            raise InputError(f"`reward_family` is one of {list(engine.FAMILIES)}, not {name!r}.")
        if engine.FAMILIES[name].has_sigma:
            sigma = _as_sigma(1.0 if sigma is None else sigma)
        elif sigma is not None:
            raise InputError(f"{name.capitalize()} rewards have no sigma. Give one or the other.")
        if q0 is None:
            q0 = sum(values) / 2 if values else 0.0
        start = _as_start(q0)
        priors = start.values() if isinstance(start, Mapping) else [start]
        centre = sum(map(median, priors)) / len(priors)
        bounds = cls(name, 0.0, centre, sigma, values, start).family.mean_bounds()
        if mu is None:
            low, high = np.where(np.isfinite(bounds), bounds, _USUAL_MEANS).tolist()
            mu = Distribution("uniform", (), low, high - low)
        if isinstance(mu, Mapping):
            mu = MappingProxyType({label(a): as_prior("mu", p, bounds) for a, p in mu.items()})
        else:
            mu = as_prior("mu", mu, bounds)
        return cls(name, mu, centre, sigma, values, start)

    @property
    def start_parameters(self) -> dict[str, DistributionOrFixed]:
        """The parameters that take the place of q0, unless that is one number."""
        if isinstance(self.start, Mapping):
            return {start_name(arm): prior for arm, prior in self.start.items()}
        return {"q0": self.start} if isinstance(self.start, Distribution) else {}

    @cached_property
    def typical_sigma(self) -> float | None:
        """Sigma, or the median of its prior."""
        return None if self.sigma is None else median(self.sigma)

    @property
    def sigma_prior(self) -> engine.Prior | None:
        return self.sigma.for_engine if isinstance(self.sigma, Distribution) else None

    @cached_property
    def family(self) -> engine.RewardFamily:
        settings = engine.RewardSettings(self.q0, self.typical_sigma, self.reward_values)
        return engine.FAMILIES[self.family_name].of(settings)

    @property
    def usual_scale(self) -> float:
        """What `scaled` priors are scaled by, unless the model says."""
        return (self.reward_values[1] - self.reward_values[0]) / 2 if self.reward_values else 1.0

    def check(self, process: engine.PayoffProcess) -> None:
        """Raises InputError if no arms with these priors could pay by `process`."""
        priors = list(self.mu.values()) if isinstance(self.mu, Mapping) else [self.mu] * 2
        process.check(engine.Bandit(self.family, tuple(map(for_engine, priors)), self.sigma_prior))

    def describe(self) -> str:
        text = self.family.describe()
        if isinstance(self.sigma, Distribution):
            return f"{text}, each arm's sigma ~ {self.sigma}"
        return f"{text}, sigma = {self.sigma:.4g}" if self.sigma else text


def as_process(payoffs: str, rate: float | None) -> engine.PayoffProcess:
    if payoffs not in engine.PROCESSES:
        raise InputError(f"`payoffs` is one of {list(engine.PROCESSES)}, not {payoffs!r}.")
    kind = engine.PROCESSES[payoffs]
    if kind.rates is None:
        if rate is not None:
            raise InputError("Steady payoffs have no `change_rate`. Say how they change.")
        return kind()
    rate = finite("change_rate", kind.rates[1] if rate is None else rate)
    if not 0 < rate < 1:
        raise InputError(f"`change_rate` lies between 0 and 1, not {rate:g}.")
    return kind(rate)


def finite(name: str, value: Any) -> float:
    if not isinstance(value, int | float | np.number) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, not {value!r}.")
    return float(value)


def positive(name: str, value: Any) -> float:
    if finite(name, value) <= 0:
        raise InputError(f"{name} must be above 0, not {value:g}.")
    return float(value)


def start_name(arm: str) -> str:
    """The name of the parameter at which the belief about one arm starts."""
    return f"q0[{arm}]"


def _as_start(given: Any) -> DistributionOrFixed | Mapping[str, DistributionOrFixed]:
    if isinstance(given, int | float | np.number):
        return finite("q0", given)
    if not isinstance(given, Mapping):
        return as_prior("q0", given)
    if len(given) < 2:
        raise InputError("`q0` by arm needs a number or a prior for every arm.")
    return MappingProxyType({label(arm): as_prior("q0", prior) for arm, prior in given.items()})


def _as_sigma(given: Any) -> DistributionOrFixed:
    if isinstance(given, int | float | np.number):
        return positive("sigma", given)
    prior = as_prior("sigma", given, (0, math.inf))
    if not isinstance(prior, Distribution):
        return positive("sigma", prior)
    if prior.for_engine.shape.finite_moments < 2:
        raise InputError(f"The prior on sigma, {prior}, has a tail too long for a reward's sd.")
    return prior


def _two_values(given: Iterable[float]) -> tuple[float, float]:
    values = sorted({finite("A reward value", value) for value in given})
    if len(values) != 2:
        raise InputError(f"`reward_values` takes two different numbers, not {values}.")
    return values[0], values[1]
