"""The model: a learner, the priors on its parameters, and how the arms pay."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from types import MappingProxyType
from typing import Any

from gridsocl import engine
from gridsocl.data import Trials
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
from gridsocl.model.rewards import IMPLIED_FAMILIES, RewardModel, as_process, positive
from gridsocl.model.rule import Rule, as_rule
from gridsocl.model.task import as_arrays, check_rows, schedule_of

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
    sigma
        The sd of Gaussian rewards. Given a distribution, each arm of each block has its own sd
        from that prior. The attribute `sigma` is then its median, and `sigma_prior` is the prior.
    reward_values
        The two values that rewards take, if they are not Gaussian.
    reward_family
        A name in `gridsocl.engine.FAMILIES`. By default it follows from `reward_values`.
    reward_scale
        What `scaled` priors are scaled by.
    payoffs, change_rate
        "steady"; "drift", by a step whose sd is this share of the prior's; "reversal", in which
        the best arm swaps its mean with another's, with this chance on each trial; or
        "one-good-arm", which is a reversal in which all but the best arm pay alike.
    **priors
        For each parameter, a continuous scipy.stats distribution, or a number that fixes it.

    Examples
    --------
    >>> gs.Model(alpha=stats.beta(2, 2), beta=3, reward_values=(0, 1)).free
    ('alpha',)
    """

    rule: Rule
    distributions: Mapping[str, DistributionOrFixed]
    rewards: RewardModel
    reward_scale: float | None
    payoffs: str
    change_rate: float | None

    def __init__(
        self,
        learner: Any = "delta",
        *,
        mu: Any = None,
        q0: float | None = None,
        sigma: Any = None,
        reward_values: Iterable[float] | None = None,
        reward_family: str | None = None,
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
        rewards = RewardModel.of(reward_family, mu, q0, sigma, reward_values)
        process = as_process(payoffs, change_rate)
        rewards.check(process)
        scale = None if reward_scale is None else positive("reward_scale", reward_scale)
        defaults = rule.default_priors(scale or rewards.usual_scale)
        given = {name: as_prior(name, prior, rule.bounds(name)) for name, prior in priors.items()}
        vars(self).update(
            rule=rule,
            distributions=MappingProxyType(defaults | given),
            rewards=rewards,
            reward_scale=scale,
            payoffs=payoffs,
            change_rate=process.rate or None,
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
        """The learner's name."""
        return self.rule.name

    @cached_property
    def priors(self) -> Mapping[str, Any]:
        """Each parameter's scipy.stats distribution, or the number that fixes it."""
        return MappingProxyType({name: for_user(p) for name, p in self.distributions.items()})

    @cached_property
    def mu(self) -> Any:
        """The prior on every arm's mean, or a mapping from arm to prior."""
        return self._each_mean(for_user)

    @property
    def mean_distributions(self) -> DistributionOrFixed | Mapping[str, DistributionOrFixed]:
        """`mu`, in gridsocl's own form."""
        return self.rewards.mu

    @property
    def q0(self) -> float:
        """Where beliefs start."""
        return self.rewards.q0

    @property
    def sigma(self) -> float | None:
        """The sd of Gaussian rewards, or the median of `sigma_prior`. None for other rewards."""
        return self.rewards.typical_sigma

    @property
    def sigma_prior(self) -> Any:
        """The scipy.stats distribution of each arm's sigma, or None if sigma is a number."""
        return for_user(self.rewards.sigma) if self.rewards.sigma_prior else None  # type: ignore[arg-type]

    @property
    def reward_values(self) -> tuple[float, float] | None:
        """The two values that rewards take, or None."""
        return self.rewards.reward_values

    @cached_property
    def free(self) -> tuple[str, ...]:
        """The names of the learner's parameters that are not fixed."""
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
        """The arguments that say how the arms pay, but for `mu`."""
        names = "q0", "reward_values", "reward_scale", "payoffs", "change_rate"
        settings = {name: getattr(self, name) for name in names} | {"sigma": self.rewards.sigma}
        if self.rewards.family_name not in IMPLIED_FAMILIES:
            settings["reward_family"] = self.rewards.family_name
        return settings

    def replace(self, **changes: Any) -> "Model":
        """A copy with some settings changed. A new learner keeps the priors that it shares.

        Parameters
        ----------
        **changes
            Any arguments of `Model`.

        Returns
        -------
        Model

        Examples
        --------
        >>> gs.Model().replace(beta=3).free
        ('alpha',)
        """
        rule = as_rule(changes.pop("learner", self.rule))
        kept = {name: p for name, p in self.distributions.items() if name in rule.parameters}
        if "alpha" in self.distributions and "alpha_pos" in rule.parameters:
            kept |= dict.fromkeys(("alpha_pos", "alpha_neg"), self.distributions["alpha"])
        bandit = self._bandit()
        if "payoffs" in changes:
            bandit["change_rate"] = None
            if changes["payoffs"] != "steady":  # which alone can carry doubt about sigma
                bandit["sigma"] = self.sigma
        settings: dict[str, Any] = {**kept, **bandit, "mu": self.mean_distributions, **changes}
        return Model(rule, **settings)

    def with_learner(self, learner: Any, **priors: Any) -> "Model":
        """The same bandit, for another learner with its own default priors, or the paper's.

        Parameters
        ----------
        learner, **priors
            As for `Model`.

        Returns
        -------
        Model
        """
        make = Model.paper if self.distributions.get("beta") == _PAPER_BETA else Model
        return make(learner, mu=self.mean_distributions, **self._bandit(), **priors)

    def mean_distribution(self, arm: str) -> DistributionOrFixed:
        """The prior on the mean of `arm`, in gridsocl's own form."""
        mu = self.mean_distributions
        if isinstance(mu, Mapping) and arm not in mu:
            raise InputError(f"`mu` gives no prior for the arm {arm!r}.")
        return mu[arm] if isinstance(mu, Mapping) else mu

    @cached_property
    def _json(self) -> str:
        priors = {name: prior_text(prior) for name, prior in self.distributions.items()}
        head = {"learner": self.learner, "priors": priors, "mu": self._each_mean(prior_text)}
        sigma = {"sigma": prior_text(self.rewards.sigma)} if self.rewards.sigma else {}
        return json.dumps(head | self._bandit() | sigma | {"rule": self.rule.to_data()})

    def to_json(self) -> str:
        """The whole model as text, with its learner's rule as data. `from_json` reads it."""
        return self._json

    @classmethod
    def from_json(cls, text: str) -> "Model":
        """The model in a `text` from `to_json`. It needs none of the learner's code."""
        return _from_json(text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and self._json == other._json

    def __hash__(self) -> int:
        return hash(self._json)

    def __reduce__(self) -> tuple[Any, tuple[str]]:
        return Model.from_json, (self._json,)

    def statements(self) -> list[str]:
        """The model in plain notation, a part at a time.

        Returns
        -------
        list of str

        Examples
        --------
        >>> gs.Model(beta=3).statements()[:2]
        ['alpha ~ Uniform(0, 1)', 'beta = 3']
        """
        priors, mu = dict(self.distributions), self.mean_distributions
        priors |= (
            {f"mu[{arm}]": p for arm, p in mu.items()} if isinstance(mu, Mapping) else {"mu": mu}
        )
        parts = [
            f"{n} = {p:.4g}" if isinstance(p, float) else f"{n} ~ {p}" for n, p in priors.items()
        ]
        process = self.assumptions.process
        return [*parts, f"q0 = {self.q0:.4g}", self.rewards.describe(), process.describe()]

    def __str__(self) -> str:
        return f"Model {self.learner}: {'; '.join(self.statements())}"

    def __repr__(self) -> str:
        return f"<{self}>"

    @cached_property
    def assumptions(self) -> engine.Assumptions:
        """The model as the engine takes it."""
        return engine.Assumptions(
            self.rule.graph,
            tuple(map(for_engine, self.distributions.values())),
            self.q0,
            self.reward_scale or self.rewards.usual_scale,
            self.rewards.family,
            self.rewards.sigma_prior,
            as_process(self.payoffs, self.change_rate),
        )

    def bandit(self, arms: Iterable[str]) -> engine.Bandit:
        """What is assumed of these arms, as the engine takes it."""
        priors = tuple(for_engine(self.mean_distribution(arm)) for arm in arms)
        return engine.Bandit(self.rewards.family, priors, self.rewards.sigma_prior)

    def check(self, trials: Trials) -> engine.TrialArrays:
        """Raises InputError unless the trials hold what this model needs."""
        return as_arrays(trials, self.rule, self.rewards)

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
        return engine.Problem(self.check(trials), self.assumptions, self.bandit(trials.arms).priors)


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
    sigma = None if data["sigma"] is None else stored_prior(data["sigma"])
    return Model(**(data | priors | {"learner": rule, "mu": mu, "sigma": sigma}))
