"""The model: a learner, the priors on its parameters, and how the arms pay."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from types import MappingProxyType
from typing import Any

import numpy as np
from scipy import stats

from gridsocl.engine.grid import in_grid_order
from gridsocl.engine.payoffs import Gaussian, Payoff, TwoValued
from gridsocl.engine.prior import Prior
from gridsocl.engine.problem import Problem
from gridsocl.errors import InputError
from gridsocl.learners import MAX_FREE, PARAMETERS, find_learner
from gridsocl.priors import check_prior, describe_prior, prior_text
from gridsocl.trials import Trials, label, name_rows


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Model:
    """A learner and a bandit. A prior is a frozen scipy.stats distribution; a number fixes it.

    >>> Model(alpha=stats.beta(2, 2), beta=3, reward_values=(0, 1)).free
    ('alpha',)

    Rewards are Gaussian around each arm's mean with sd `sigma`, or take the two `reward_values`.
    `mu` is the prior on every arm's mean reward, or a mapping from arm to prior. Beliefs start at
    `q0`. What is left out is as in the paper for Gaussian rewards, and is scaled to the two values
    otherwise. `Model.from_data` takes the scale from the trials.
    """

    learner: str
    priors: Mapping[str, Any]
    mu: Any
    q0: float
    sigma: float | None
    reward_values: tuple[float, float] | None

    def __init__(
        self,
        learner: str = "delta",
        *,
        mu: Any = None,
        q0: float | None = None,
        sigma: float | None = None,
        reward_values: Iterable[float] | None = None,
        **priors: Any,
    ) -> None:
        names = find_learner(learner).parameters
        if unknown := sorted(set(priors) - set(names)):
            raise InputError(
                f"The learner {learner!r} has no parameter {unknown[0]}; it has {', '.join(names)}."
            )
        values = None if reward_values is None else _two_values(reward_values)
        if values:
            if sigma is not None:
                raise InputError("Two-valued rewards have no sigma. Give one or the other.")
            low, high = bounds = values
            defaults = {name: PARAMETERS[name].default_prior((high - low) / 2) for name in names}
            mu = stats.uniform(low, high - low) if mu is None else mu
            q0 = (low + high) / 2 if q0 is None else q0
        else:
            bounds = -math.inf, math.inf
            defaults = {name: PARAMETERS[name].default_prior(1) for name in names}
            defaults |= {"beta": stats.halfnorm()} if "beta" in names else {}
            mu = stats.uniform(-10, 20) if mu is None else mu
            sigma = _finite("sigma", 1 if sigma is None else sigma)
            if sigma <= 0:
                raise InputError(f"sigma must be above 0, not {sigma:g}.")
        checked = {
            name: check_prior(name, prior, PARAMETERS[name].lower, PARAMETERS[name].upper)
            for name, prior in (defaults | priors).items()
        }
        if isinstance(mu, Mapping):
            mu = MappingProxyType({label(a): check_prior("mu", p, *bounds) for a, p in mu.items()})
        else:
            mu = check_prior("mu", mu, *bounds)
        vars(self).update(
            learner=learner,
            priors=MappingProxyType(checked),
            mu=mu,
            q0=_finite("q0", q0 or 0),
            sigma=sigma,
            reward_values=values,
        )
        if len(self.free) > MAX_FREE:
            raise InputError(
                f"The learner {learner!r} has {len(self.free)} free parameters, and the limit is "
                f"{MAX_FREE}. Fix one with a number."
            )

    @classmethod
    def paper(cls, learner: str = "delta", **settings: Any) -> "Model":
        """alpha ~ U(0, 1), beta ~ HalfNormal(1), mu ~ U(-10, 10), sigma = 1 and q0 = 0."""
        return cls(learner, **settings)

    @classmethod
    def from_data(cls, data: Any, learner: str = "delta", **settings: Any) -> "Model":
        """A model scaled to the rewards of some `Trials`, or of a whole cohort of them."""
        from gridsocl.defaults import settings_from_data

        return cls(learner, **settings_from_data(data, learner, settings))

    @property
    def free(self) -> tuple[str, ...]:
        return tuple(name for name, prior in self.priors.items() if not isinstance(prior, float))

    def settings(self) -> dict[str, Any]:
        """The arguments that make this model."""
        mu = dict(self.mu) if isinstance(self.mu, Mapping) else self.mu
        bandit = {"mu": mu, "q0": self.q0, "sigma": self.sigma, "reward_values": self.reward_values}
        return {"learner": self.learner, **self.priors, **bandit}

    def replace(self, **changes: Any) -> "Model":
        """A copy with some settings changed. A new learner keeps the priors that it shares."""
        names = find_learner(changes.get("learner", self.learner)).parameters
        kept = {k: v for k, v in self.settings().items() if k in names or k not in PARAMETERS}
        if "alpha" in self.priors and "alpha_pos" in names:
            kept |= {"alpha_pos": self.priors["alpha"], "alpha_neg": self.priors["alpha"]}
        return Model(**(kept | changes))

    def mean_prior(self, arm: str) -> Any:
        if not isinstance(self.mu, Mapping):
            return self.mu
        if arm not in self.mu:
            raise InputError(f"`mu` gives no prior for the arm {arm!r}.")
        return self.mu[arm]

    def to_json(self) -> str:
        return self._json

    @classmethod
    def from_json(cls, text: str) -> "Model":
        return _model_from_json(text)

    @cached_property
    def _json(self) -> str:
        return json.dumps(self.settings(), default=prior_text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and self._json == other._json

    def __hash__(self) -> int:
        return hash(self._json)

    def __reduce__(self) -> tuple[Any, tuple[str]]:
        return Model.from_json, (self._json,)

    def __repr__(self) -> str:
        priors = dict(self.priors)
        by_arm = isinstance(self.mu, Mapping)
        priors |= {f"mu[{arm}]": p for arm, p in self.mu.items()} if by_arm else {"mu": self.mu}
        parts = [
            f"{name} {'=' if isinstance(prior, float) else '~'} {describe_prior(prior)}"
            for name, prior in priors.items()
        ]
        rewards = (
            "rewards {:g} or {:g}".format(*self.reward_values)
            if self.reward_values
            else f"Gaussian rewards, sigma = {self.sigma:.4g}"
        )
        return f"<Model {self.learner}: {'; '.join(parts)}; q0 = {self.q0:.4g}; {rewards}>"

    @cached_property
    def payoff(self) -> Payoff:
        return TwoValued(*self.reward_values) if self.reward_values else Gaussian(self.sigma or 1)

    @cached_property
    def engine_priors(self) -> dict[str, Prior]:
        """The learner's parameters and constants, in the order of the grid's axes."""
        every = {**find_learner(self.learner).constants, **self.priors}
        return {name: Prior(every[name]) for name in in_grid_order(every)}

    def engine_mean_priors(self, arms: Iterable[str]) -> tuple[Prior, ...]:
        return tuple(self._mean_priors[id(self.mean_prior(arm))] for arm in arms)

    @cached_property
    def _mean_priors(self) -> dict[int, Prior]:
        priors = self.mu.values() if isinstance(self.mu, Mapping) else [self.mu]
        return {id(prior): Prior(prior) for prior in priors}

    def problem(self, trials: Trials) -> tuple[Problem, Any]:
        """The trials as the engine takes them, and the row of `trials` behind each."""
        if self.reward_values:
            low, high = self.reward_values
            other = (trials.reward != low) & (trials.reward != high) & ~np.isnan(trials.reward)
            if other.any():
                raise InputError(
                    f"The model's rewards are {low:g} or {high:g}, but they are neither on "
                    f"{name_rows(trials.number[other], 'trial')}."
                )
        rows = np.flatnonzero(~trials.missed)
        if len(trials.blocks) > 1:
            rows = rows[np.argsort(trials.block_index[rows], kind="stable")]
        problem = Problem(
            choice=trials.choice_index[rows],
            reward=trials.reward[rows],
            block=trials.block_index[rows],
            n_blocks=len(trials.blocks),
            q0=self.q0,
            payoff=self.payoff,
            priors=self.engine_priors,
            mean_priors=self.engine_mean_priors(trials.arms),
        )
        return problem, rows


@lru_cache(maxsize=64)
def _model_from_json(text: str) -> Model:
    # Workers receive the same model with every task, and freezing its priors outlasts a fit.
    return Model(**json.loads(text))


def _finite(name: str, value: Any) -> float:
    if not isinstance(value, int | float | np.number) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, not {value!r}.")
    return float(value)


def _two_values(given: Iterable[float]) -> tuple[float, float]:
    values = sorted({_finite("A reward value", value) for value in given})
    if len(values) != 2:
        raise InputError(f"`reward_values` takes two different numbers, not {values}.")
    return values[0], values[1]
