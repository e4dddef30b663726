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
IMPLIED_FAMILIES = "gaussian", "two-valued", "categorical"  # the other settings tell these apart
MOST_VALUES = 16  # in a list; each has a slot for every arm, in every particle
USUAL_NORMAL_SD = 10.0  # of the prior on a mean that must be normal
_USUAL_MEANS = -10.0, 10.0  # the observer paper's, for a side on which means have no bound

_COMMON = "A reward that is the same whatever is chosen"
_LISTED = "A list of more than two reward values"
_AS_GAUSSIAN = (
    " For Gaussian rewards in its place, give `Model.from_data` reward_family='gaussian'."
)


@dataclass(frozen=True)
class RewardModel:
    family_name: str
    mu: DistributionOrFixed | Mapping[str, DistributionOrFixed]
    q0: float  # the mean of the medians of `start`
    sigma: DistributionOrFixed | None
    reward_values: tuple[float, ...] | None
    start: DistributionOrFixed | Mapping[str, DistributionOrFixed]  # q0 as it was given
    is_common: bool = False  # whether the reward is the same whatever is chosen

    @classmethod
    def of(
        cls,
        reward_family: str | None = None,
        mu: Any = None,
        q0: Any = None,
        sigma: Any = None,
        reward_values: Iterable[float] | None = None,
        is_common: bool = False,
    ) -> "RewardModel":
        """From the arguments of `Model` that have these names."""
        values = None if reward_values is None else listed_values(reward_values, "`reward_values`")
        name = reward_family or "gaussian"
        if values and reward_family in (None, "categorical"):
            name = "two-valued" if len(values) == 2 else "categorical"
        if name not in engine.FAMILIES:
            raise InputError(f"`reward_family` is one of {list(engine.FAMILIES)}, not {name!r}.")
        if engine.FAMILIES[name].has_sigma:
            sigma = _as_sigma(1.0 if sigma is None else sigma)
        elif sigma is not None:
            raise InputError(f"{name.capitalize()} rewards have no sigma. Leave it out.")
        if q0 is None:
            q0 = (values[0] + values[-1]) / 2 if values else 0.0
        start = _as_start(q0)
        priors = start.values() if isinstance(start, Mapping) else [start]
        centre = sum(map(median, priors)) / len(priors)
        bounds = cls(name, 0.0, centre, sigma, values, start).family.mean_bounds()
        if name == "categorical" or is_common:
            mu = _own_prior_on_mean(name, values, mu, centre)
        elif mu is None:
            if name not in IMPLIED_FAMILIES and not np.isfinite(bounds).all():
                raise InputError(f"The family {name!r} needs a prior on `mu`.")
            low, high = np.where(np.isfinite(bounds), bounds, _USUAL_MEANS).tolist()
            mu = Distribution("uniform", (), low, high - low)
        if isinstance(mu, Mapping):
            mu = MappingProxyType({label(a): as_prior("mu", p, bounds) for a, p in mu.items()})
        else:
            mu = as_prior("mu", mu, bounds)
        return cls(name, mu, centre, sigma, values, start, is_common)

    @cached_property
    def outcome(self) -> engine.Outcome | None:
        """The reward as an outcome with a prior of its own, if it is listed or common."""
        if not (self.family.is_listed_outcome or self.is_common):
            return None
        if self.reward_values:
            return engine.Listed(self.reward_values, is_common=self.is_common)
        assert isinstance(self.mu, Distribution) and self.typical_sigma
        return engine.Continuous(self.mu.loc, self.mu.scale, self.typical_sigma, is_common=True)

    @property
    def given_mu(self) -> DistributionOrFixed | Mapping[str, DistributionOrFixed] | None:
        """`mu` as an argument of `Model`. It is None where it follows from a list of values."""
        return None if isinstance(self.outcome, engine.Listed) else self.mu

    def process(self, payoffs: str, rate: float | None) -> engine.PayoffProcess:
        """From those arguments of `Model`. Raises InputError if no such arms could pay by it."""
        process = as_process(payoffs, rate)
        if self.outcome is None:
            priors = list(self.mu.values()) if isinstance(self.mu, Mapping) else [self.mu] * 2
            bandit = engine.Bandit(self.family, tuple(map(for_engine, priors)), self.sigma_prior)
            process.check(bandit)
            return process
        if process.rates or self.sigma_prior:
            setting = "payoffs that change" if process.rates else "a prior on sigma"
            raise InputError(f"{self.kind} cannot be combined with {setting}.{self.way_out}")
        return engine.OwnPrior(outcome=self.outcome)

    @property
    def kind(self) -> str:
        """What makes it an `outcome`, for a message."""
        return _COMMON if self.is_common else _LISTED

    @property
    def way_out(self) -> str:
        """The end of such a message."""
        return "" if self.is_common else _AS_GAUSSIAN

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
        return (self.reward_values[-1] - self.reward_values[0]) / 2 if self.reward_values else 1.0

    def describe(self) -> str:
        text = self.family.describe()
        if isinstance(self.outcome, engine.Continuous):
            return f"{text}, sigma near {self.sigma:.4g}"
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


def listed_values(given: Any, what: str, least: int = 2) -> tuple[float, ...]:
    """Sorted and distinct."""
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise InputError(f"{what} is a list of numbers, not {given!r}.")
    values = tuple(sorted({finite("A listed value", value) for value in given}))
    if not least <= len(values) <= MOST_VALUES:
        raise InputError(
            f"{what} takes {least} to {MOST_VALUES} different numbers, not {list(values[:20])}."
        )
    return values


def normal_prior(prior: Any, what: str) -> Distribution:
    if not (isinstance(prior, Distribution) and prior.family == "norm"):
        raise InputError(f"{what} needs one normal prior for `mu`.")
    return prior


def _own_prior_on_mean(
    family: str, values: tuple[float, ...] | None, given: Any, centre: float
) -> Distribution:
    """For a list of values, it is the Beta distribution with the moments that their prior gives."""
    if family not in IMPLIED_FAMILIES:
        raise InputError(f"{_COMMON} cannot be combined with the family {family!r}.")
    if not values:
        usual = Distribution("norm", (), centre, USUAL_NORMAL_SD)
        if given is None:
            return usual
        return normal_prior(given if isinstance(given, Mapping) else as_prior("mu", given), _COMMON)
    if given is not None:
        kind = _LISTED if len(values) > 2 else _COMMON
        way_out = _AS_GAUSSIAN if len(values) > 2 else ""
        raise InputError(f"{kind} has its own prior, and cannot be combined with `mu`.{way_out}")
    outcome = engine.Listed(values)
    mean, variance, _ = map(float, outcome.moments(outcome.prior))
    width = values[-1] - values[0]
    share = (mean - values[0]) / width
    count = share * (1 - share) * width**2 / variance - 1
    return Distribution("beta", (count * share, count * (1 - share)), values[0], width)
