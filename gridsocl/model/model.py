"""The model: a learner, the priors on its parameters, and how the arms pay."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from types import MappingProxyType
from typing import Any

import numpy as np

from gridsocl import engine
from gridsocl.data import Trials, label
from gridsocl.errors import InputError
from gridsocl.model.defaults import settings_from_data
from gridsocl.model.priors import (
    Distribution,
    DistributionOrFixed,
    as_prior,
    for_engine,
    for_user,
    prior_text,
    stored_prior,
)
from gridsocl.model.rule import Rule, as_rule
from gridsocl.model.task import as_arrays, check_rows, schedule_of

_USUAL_CHANGE = {"steady": None, "drift": 0.15, "reversal": 0.03}
_PAPER_BETA = Distribution("halfnorm")


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Model:
    """A learner and a bandit.

    A parameter that is left out has the learner's default prior, on the scale of the rewards.
    Gaussian rewards have a scale of 1, sigma = 1 and mu ~ U(-10, 10) unless you say otherwise.
    `Model.from_data` takes all of these from the trials, and `Model.paper` is the observer paper's.

    Parameters
    ----------
    learner
        A built-in learner's name, such as "asymmetric+sticky", or a subclass of `Learner`, or an
        instance of one.
    mu
        The prior on every arm's mean reward, or a mapping from arm to prior.
    q0
        Where beliefs start.
    sigma, reward_values
        The sd of Gaussian rewards, or the two values that rewards take.
    reward_scale
        What `scaled` priors are scaled by.
    payoffs, change_rate
        "steady"; "drift", by a step whose sd is this share of the prior's; or "reversal", in which
        the best arm moves with this chance on each trial.
    **priors
        For each parameter, a continuous scipy.stats distribution, or a number that fixes it.

    Examples
    --------
    >>> gs.Model(alpha=stats.beta(2, 2), beta=3, reward_values=(0, 1)).free
    ('alpha',)
    """

    rule: Rule
    distributions: Mapping[str, DistributionOrFixed]
    mean_distributions: DistributionOrFixed | Mapping[str, DistributionOrFixed]
    q0: float
    sigma: float | None
    reward_values: tuple[float, float] | None
    reward_scale: float | None
    payoffs: str
    change_rate: float | None

    def __init__(
        self,
        learner: Any = "delta",
        *,
        mu: Any = None,
        q0: float | None = None,
        sigma: float | None = None,
        reward_values: Iterable[float] | None = None,
        reward_scale: float | None = None,
        payoffs: str = "steady",
        change_rate: float | None = None,
        **priors: Any,
    ) -> None:
        rule = as_rule(learner)
        if unknown := sorted(set(priors) - set(rule.parameters)):
            raise InputError(
                f"The learner {rule.name!r} has no parameter {unknown[0]}; it has "
                f"{', '.join(rule.parameters) or 'none'}."
            )
        values = None if reward_values is None else _two_values(reward_values)
        scale = None if reward_scale is None else _positive("reward_scale", reward_scale)
        if values:
            if sigma is not None:
                raise InputError("Two-valued rewards have no sigma. Give one or the other.")
            low, high = bounds = values
            defaults = rule.default_priors(scale or (high - low) / 2)
            mu = Distribution("uniform", (), low, high - low) if mu is None else mu
            q0 = (low + high) / 2 if q0 is None else q0
        else:
            bounds, defaults = (-math.inf, math.inf), rule.default_priors(scale or 1)
            mu = Distribution("uniform", (), -10.0, 20.0) if mu is None else mu
            sigma = _positive("sigma", 1 if sigma is None else sigma)
        given = {name: as_prior(name, prior, rule.bounds(name)) for name, prior in priors.items()}
        if isinstance(mu, Mapping):
            mu = MappingProxyType({label(a): as_prior("mu", p, bounds) for a, p in mu.items()})
        else:
            mu = as_prior("mu", mu, bounds)
        vars(self).update(
            rule=rule,
            distributions=MappingProxyType(defaults | given),
            mean_distributions=mu,
            q0=_finite("q0", q0 or 0),
            sigma=sigma,
            reward_values=values,
            reward_scale=scale,
            payoffs=payoffs,
            change_rate=_change_rate(payoffs, change_rate, mu),
        )
        if len(self.free) > engine.tuning.MAX_FREE:
            raise InputError(
                f"The learner {rule.name!r} has {len(self.free)} free parameters, and the limit is "
                f"{engine.tuning.MAX_FREE}. Fix one with a number."
            )

    @classmethod
    def paper(cls, learner: Any = "delta", **settings: Any) -> "Model":
        """alpha ~ U(0, 1), beta ~ HalfNormal(1), mu ~ U(-10, 10), sigma = 1 and q0 = 0.

        Parameters
        ----------
        learner, **settings
            As for `Model`. The paper's beta replaces the built-in learners' default, unless
            `reward_values` or `reward_scale` puts the rewards on another scale than the paper's.

        Returns
        -------
        Model

        Examples
        --------
        >>> gs.Model.paper().priors["beta"].dist.name
        'halfnorm'
        """
        rule = as_rule(learner)
        is_rescaled = any(settings.get(n) is not None for n in ("reward_values", "reward_scale"))
        usual_beta = as_rule("delta").default_priors(1)["beta"]
        if not is_rescaled and rule.default_priors(1).get("beta") == usual_beta:
            settings = {"beta": _PAPER_BETA} | settings
        return cls(rule, **settings)

    @classmethod
    def from_data(cls, data: Any, learner: Any = "delta", **settings: Any) -> "Model":
        """A model scaled to the rewards, whose payoffs are steady, drift or reverse as they do.

        Parameters
        ----------
        data
            One learner's `Trials`, or a whole cohort of them.
        learner, **settings
            As for `Model`. What is given is kept.

        Returns
        -------
        Model

        Examples
        --------
        >>> gs.Model.from_data(gs.Trials("ABBA", [0, 5, 5, 0])).q0
        2.5
        """
        return cls(learner, **settings_from_data(data, settings))

    @property
    def learner(self) -> str:
        return self.rule.name

    @cached_property
    def priors(self) -> Mapping[str, Any]:
        """Each parameter's scipy.stats distribution, or the number that fixes it."""
        return MappingProxyType({name: for_user(p) for name, p in self.distributions.items()})

    @cached_property
    def mu(self) -> Any:
        return self._each_mean(for_user)

    @cached_property
    def free(self) -> tuple[str, ...]:
        return tuple(name for name, p in self.distributions.items() if not isinstance(p, float))

    @property
    def inputs(self) -> tuple[str, ...]:
        """The further columns that the learner reads."""
        return self.rule.graph.inputs

    def _each_mean(self, convert: Any) -> Any:
        mu = self.mean_distributions
        return (
            {arm: convert(p) for arm, p in mu.items()} if isinstance(mu, Mapping) else convert(mu)
        )

    def _bandit(self) -> dict[str, Any]:
        names = "q0", "sigma", "reward_values", "reward_scale", "payoffs", "change_rate"
        return {name: getattr(self, name) for name in names}

    def replace(self, **changes: Any) -> "Model":
        """A copy with some settings changed. A new learner keeps the priors that it shares."""
        rule = as_rule(changes.pop("learner", self.rule))
        kept = {name: p for name, p in self.distributions.items() if name in rule.parameters}
        if "alpha" in self.distributions and "alpha_pos" in rule.parameters:
            kept |= dict.fromkeys(("alpha_pos", "alpha_neg"), self.distributions["alpha"])
        bandit = self._bandit() | ({"change_rate": None} if "payoffs" in changes else {})
        settings: dict[str, Any] = {**kept, **bandit, "mu": self.mean_distributions, **changes}
        return Model(rule, **settings)

    def with_learner(self, learner: Any, **priors: Any) -> "Model":
        """The same bandit, for another learner with its own default priors, or the paper's."""
        make = Model.paper if self.distributions.get("beta") == _PAPER_BETA else Model
        return make(learner, mu=self.mean_distributions, **self._bandit(), **priors)

    def mean_distribution(self, arm: str) -> DistributionOrFixed:
        mu = self.mean_distributions
        if isinstance(mu, Mapping) and arm not in mu:
            raise InputError(f"`mu` gives no prior for the arm {arm!r}.")
        return mu[arm] if isinstance(mu, Mapping) else mu

    @cached_property
    def _json(self) -> str:
        priors = {name: prior_text(prior) for name, prior in self.distributions.items()}
        head = {"learner": self.learner, "priors": priors, "mu": self._each_mean(prior_text)}
        return json.dumps(head | self._bandit() | {"rule": self.rule.to_data()})

    def to_json(self) -> str:
        return self._json

    @classmethod
    def from_json(cls, text: str) -> "Model":
        return _from_json(text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and self._json == other._json

    def __hash__(self) -> int:
        return hash(self._json)

    def __reduce__(self) -> tuple[Any, tuple[str]]:
        return Model.from_json, (self._json,)

    def statements(self) -> list[str]:
        """The model in plain notation, a part at a time."""
        priors, mu = dict(self.distributions), self.mean_distributions
        priors |= (
            {f"mu[{arm}]": p for arm, p in mu.items()} if isinstance(mu, Mapping) else {"mu": mu}
        )
        parts = [
            f"{n} = {p:.4g}" if isinstance(p, float) else f"{n} ~ {p}" for n, p in priors.items()
        ]
        rewards = f"Gaussian rewards, sigma = {self.sigma or 0:.4g}"
        if self.reward_values:
            rewards = "rewards {:g} or {:g}".format(*self.reward_values)
        payoffs = {
            "steady": "steady or known payoffs",
            "drift": "payoffs drift by {:.2g} prior sds a trial",
            "reversal": "payoffs reverse with chance {:.2g} a trial",
        }
        return [
            *parts,
            f"q0 = {self.q0:.4g}",
            rewards,
            payoffs[self.payoffs].format(self.change_rate),
        ]

    def __str__(self) -> str:
        return f"Model {self.learner}: {'; '.join(self.statements())}"

    def __repr__(self) -> str:
        return f"<{self}>"

    @cached_property
    def assumptions(self) -> engine.Assumptions:
        """The model as the engine takes it."""
        low, high = self.reward_values or (0, 2)
        change = engine.Change(self.payoffs, self.change_rate) if self.change_rate else None  # type: ignore[arg-type]
        parameters = tuple(map(for_engine, self.distributions.values()))
        scale = self.reward_scale or (high - low) / 2
        return engine.Assumptions(
            self.rule.graph, parameters, self.q0, scale, self.reward_values, self.sigma, change
        )

    def check(self, trials: Trials) -> engine.TrialArrays:
        """Raises InputError unless the trials hold what this model needs."""
        return as_arrays(trials, self.rule, self.reward_values)

    def check_rows(self, data: Trials | Mapping[Any, Trials] | Iterable[Trials]) -> None:
        """Raises InputError if the learner needs forgone or watched rows, and nobody has any.

        It logs a warning if the learner passes over such rows. Give it the data as a whole, since
        one person of a cohort, or the first trials of a live observer, may well have none.
        """
        if isinstance(data, Trials):
            data = [data]
        check_rows(list(data.values() if isinstance(data, Mapping) else data), self.rule)

    def schedule(self, trials: Trials) -> Any:
        """The trials' known payoffs as means, over [trial, arm]."""
        return schedule_of(trials, self.reward_values)

    def problem(self, trials: Trials) -> engine.Problem:
        """These trials under this model, as the engine takes them."""
        arrays = self.check(trials)
        priors = tuple(for_engine(self.mean_distribution(arm)) for arm in trials.arms)
        has_schedule = self.change_rate and arrays.schedule is not None
        model = self.replace(payoffs="steady") if has_schedule else self
        return engine.Problem(arrays, model.assumptions, priors)


@lru_cache(maxsize=64)
def _from_json(text: str) -> Model:
    # Workers receive the same model with every task.
    data = json.loads(text)
    priors = {name: stored_prior(prior) for name, prior in data.pop("priors").items()}
    mu, rule = data.pop("mu"), Rule.from_data(data.pop("rule"))
    mu = (
        {arm: stored_prior(p) for arm, p in mu.items()}
        if isinstance(mu, dict)
        else stored_prior(mu)
    )
    return Model(**(data | priors | {"learner": rule, "mu": mu}))


def _finite(name: str, value: Any) -> float:
    if not isinstance(value, int | float | np.number) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, not {value!r}.")
    return float(value)


def _positive(name: str, value: Any) -> float:
    if _finite(name, value) <= 0:
        raise InputError(f"{name} must be above 0, not {value:g}.")
    return float(value)


def _two_values(given: Iterable[float]) -> tuple[float, float]:
    values = sorted({_finite("A reward value", value) for value in given})
    if len(values) != 2:
        raise InputError(f"`reward_values` takes two different numbers, not {values}.")
    return values[0], values[1]


def _change_rate(payoffs: str, rate: float | None, mu: Any) -> float | None:
    if payoffs not in _USUAL_CHANGE:
        raise InputError(f"`payoffs` is 'steady', 'drift' or 'reversal', not {payoffs!r}.")
    if payoffs == "steady":
        if rate is not None:
            raise InputError("Steady payoffs have no `change_rate`. Say how they change.")
        return None
    priors = set(mu.values()) if isinstance(mu, Mapping) else {mu}
    if any(isinstance(p, float) for p in priors) or (payoffs == "reversal" and len(priors) > 1):
        raise InputError(
            "Payoffs that change need a distribution for mu, and for reversals the same one for "
            "every arm."
        )
    rate = _finite("change_rate", _USUAL_CHANGE[payoffs] if rate is None else rate)
    if not 0 < rate < 1:
        raise InputError(f"`change_rate` lies between 0 and 1, not {rate:g}.")
    return rate
