"""The model: a learner, the priors on its parameters, and how the arms pay."""

import dataclasses
import json
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, lru_cache
from types import MappingProxyType
from typing import Any

import numpy as np

from gridsocl import engine
from gridsocl.data import Display, ShownInNotebooks, Trials, label
from gridsocl.errors import InputError
from gridsocl.model import outcomes as further
from gridsocl.model.defaults import settings_from_data
from gridsocl.model.earlier import Earlier, as_earlier, describe_earlier, earlier_for_engine
from gridsocl.model.implied import IMPLIED_INPUTS, ObserverModel, implied_inputs
from gridsocl.model.presets import check_assumptions, preset_settings
from gridsocl.model.priors import (
    Distribution,
    DistributionOrFixed,
    as_prior,
    for_engine,
    for_user,
    prior_text,
    stored_prior,
)
from gridsocl.model.rewards import IMPLIED_FAMILIES, RewardModel, positive, start_name
from gridsocl.model.rule import Rule, as_rule
from gridsocl.model.task import (
    as_arrays,
    check_combinations,
    check_forgone,
    check_rows,
    schedule_of,
)
from gridsocl.model.transitions import (
    Transitions,
    as_transitions,
    describe_transitions,
    transition_table,
)

_PAPER_BETA = Distribution("halfnorm")


@dataclasses.dataclass(frozen=True, eq=False, init=False, repr=False)
class Model(ShownInNotebooks):
    """What a fit assumes: a learner, the priors on its parameters, and how the arms pay.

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
        Where beliefs start: a number, a prior, or a mapping from arm to either. A prior makes it
        the parameter "q0", and a mapping makes the parameters "q0[arm]".
    earlier
        How many trials the learner played unseen before each block's first row: a number, some
        that are equally likely such as `range(49)`, a mapping from number to weight, or a discrete
        scipy.stats distribution. They had the offers, inputs and known payoffs of its first trial.
    sigma
        The sd of Gaussian rewards. Given a distribution, each arm of each block has its own sd
        from that prior. The attribute `sigma` is then its median, and `sigma_prior` is the prior.
    reward_values
        The few values that rewards take, if they are not Gaussian. More than two have the prior
        of a listed `Outcome`, which sets `mu`.
    reward_family
        A name in `gridsocl.engine.FAMILIES`. By default it follows from `reward_values`.
    reward_scale
        What `scaled` priors are scaled by.
    payoffs, change_rate
        "steady"; "drift", by a step whose sd is this share of the prior's; "reversal", in which
        the best arm swaps its mean with another's, with this chance on each trial; or
        "one-good-arm", which is a reversal in which all but the best arm pay alike.
    outcomes
        For each of the trials' further outcomes, by name: its list of values, or an `Outcome`.
    common_outcomes
        The names of those that are the same whatever is chosen, which can include "reward".
    transitions
        With stages: a mapping from each arm to the chance of each next context, or from each
        context to such a mapping. By default they are inferred for each block.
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
    earlier: Earlier | None
    outcomes: Mapping[str, further.Outcome]
    common_outcomes: tuple[str, ...]
    transitions: Transitions | None

    def __init__(
        self,
        learner: Any = "delta",
        *,
        mu: Any = None,
        q0: Any = None,
        earlier: Any = None,
        sigma: Any = None,
        reward_values: Iterable[float] | None = None,
        reward_family: str | None = None,
        reward_scale: float | None = None,
        payoffs: str = "steady",
        change_rate: float | None = None,
        outcomes: Mapping[str, Any] | None = None,
        common_outcomes: str | Iterable[str] | None = None,
        transitions: Mapping[Any, Any] | None = None,
        **priors: Any,
    ) -> None:
        rule = as_rule(learner)
        task = {"earlier": earlier, "transitions": transitions}
        task |= {"outcomes": outcomes, "common_outcomes": common_outcomes}
        for name in rule.parameters:  # The learner's own name wins, as a stored one's must.
            if task.get(name) is not None:
                priors[name] = task.pop(name)
        if isinstance(q0, Mapping):
            q0 = {arm: priors.pop(start_name(label(arm)), prior) for arm, prior in q0.items()}
        if unknown := sorted(set(priors) - set(rule.parameters)):
            raise InputError(
                f"The learner {rule.name!r} has no parameter {unknown[0]}; it has "
                f"{', '.join(rule.parameters) or 'none'}."
            )
        outcomes = further.as_outcomes(task.get("outcomes"))
        common = further.as_common(task.get("common_outcomes"), outcomes)
        rewards = RewardModel.of(reward_family, mu, q0, sigma, reward_values, "reward" in common)
        process = rewards.process(payoffs, change_rate)
        scale = None if reward_scale is None else positive("reward_scale", reward_scale)
        defaults = rule.default_priors(scale or rewards.usual_scale)
        given = {name: as_prior(name, prior, rule.bounds(name)) for name, prior in priors.items()}
        vars(self).update(
            rule=rule,
            distributions=MappingProxyType(defaults | given | rewards.start_parameters),
            rewards=rewards,
            reward_scale=scale,
            payoffs=payoffs,
            change_rate=process.rate or None,
            earlier=as_earlier(task.get("earlier")),
            outcomes=outcomes,
            common_outcomes=common,
            transitions=as_transitions(task.get("transitions")),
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

    @classmethod
    def preset(cls, name: str, data: Any = None, learner: Any = None, **settings: Any) -> "Model":
        """One of hBayesDM's models, with what is known of its task's payoffs and transitions.

        Parameters
        ----------
        name
            Such as "ts_par7", as `read_cohort` takes for `preset`.
        data
            As in `from_data`. Without any, the outcomes have the task's usual values.
        learner, **settings
            As for `Model`, in place of the preset's own.

        Returns
        -------
        Model

        Examples
        --------
        >>> gs.Model.preset("prl_ewa").payoffs
        'reversal'
        """
        return cls(learner or name, **preset_settings(name, data, settings))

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
        return _each(for_user, self.mean_distributions)

    @property
    def mean_distributions(self) -> DistributionOrFixed | Mapping[str, DistributionOrFixed]:
        """`mu`, in gridsocl's own form."""
        return self.rewards.mu

    @property
    def q0(self) -> float:
        """Where beliefs start. If it has a prior or differs by arm, the mean of the medians."""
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
    def reward_values(self) -> tuple[float, ...] | None:
        """The few values that rewards take, or None."""
        return self.rewards.reward_values

    @cached_property
    def free(self) -> tuple[str, ...]:
        """The names of the learner's parameters that are not fixed."""
        return tuple(name for name, p in self.distributions.items() if not isinstance(p, float))

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The further columns that the learner reads."""
        implied = IMPLIED_INPUTS if self.infers_from_watching else ()
        graph = self.rule.graph
        own = [*implied, *self.outcomes, *graph.named_contexts]
        if graph.has_table:
            own.append(engine.CONTEXT_INPUT)
        return tuple(name for name in graph.inputs if name not in own)

    @cached_property
    def infers_from_watching(self) -> bool:
        """Whether the learner reads inputs that are worked out from its block's watched choices."""
        return set(IMPLIED_INPUTS) <= set(self.rule.graph.inputs)

    def _bandit(self) -> dict[str, Any]:
        """The arguments that all learners share, but for `mu`."""
        names = "reward_values", "reward_scale", "payoffs", "change_rate"
        settings: dict[str, Any] = {"q0": self.rewards.start}
        settings |= {name: getattr(self, name) for name in names}
        settings["sigma"] = self.rewards.sigma
        for name in ("earlier", "outcomes", "common_outcomes", "transitions"):
            if getattr(self, name):
                settings[name] = getattr(self, name)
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
        settings: dict[str, Any] = {**kept, **bandit, "mu": self.rewards.given_mu, **changes}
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
        return make(learner, mu=self.rewards.given_mu, **self._bandit(), **priors)

    def mean_distribution(self, arm: str) -> DistributionOrFixed:
        """The prior on the mean of `arm`, in gridsocl's own form."""
        mu = self.mean_distributions
        if isinstance(mu, Mapping) and arm not in mu:
            raise InputError(f"`mu` gives no prior for the arm {arm!r}.")
        return mu[arm] if isinstance(mu, Mapping) else mu

    @cached_property
    def _json(self) -> str:
        priors = {name: prior_text(self.distributions[name]) for name in self.rule.parameters}
        mu = None if self.rewards.given_mu is None else _each(prior_text, self.rewards.mu)
        data = {"learner": self.learner, "priors": priors, "mu": mu} | self._bandit()
        data["q0"] = _each(prior_text, self.rewards.start)
        if self.rewards.sigma:
            data["sigma"] = prior_text(self.rewards.sigma)
        if self.earlier:
            data["earlier"] = list(self.earlier.items())
        if self.outcomes:
            data["outcomes"] = {n: further.outcome_data(o) for n, o in self.outcomes.items()}
        return json.dumps(data | {"rule": self.rule.to_data()})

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
        priors = dict(self.distributions)
        mu = self.rewards.given_mu
        if isinstance(mu, Mapping):
            priors |= {f"mu[{arm}]": prior for arm, prior in mu.items()}
        elif mu is not None:
            priors["mu"] = mu
        parts = [
            f"{n} = {p:.4g}" if isinstance(p, float) else f"{n} ~ {p}" for n, p in priors.items()
        ]
        if not self.rewards.start_parameters:
            parts.append(f"q0 = {self.q0:.4g}")
        if self.earlier:
            parts.append(describe_earlier(self.earlier))
        parts += [self.rewards.describe(), self.assumptions.process.describe()]
        for name, outcome in self.outcomes.items():
            is_common = name in self.common_outcomes
            parts.append(
                f"{name} {outcome}" + (", the same whatever is chosen" if is_common else "")
            )
        if self.transitions:
            parts.append(describe_transitions(self.transitions))
        return parts

    def __str__(self) -> str:
        return f"Model {self.learner}: {'; '.join(self.statements())}"

    def __repr__(self) -> str:
        return f"<{self}>"

    def _display(self) -> Display:
        yield f"Model {self.learner}"
        yield from self.statements()

    @cached_property
    def assumptions(self) -> engine.Assumptions:
        """The model as the engine takes it. A q0 that differs by arm is in its own order."""
        names = list(self.rewards.start_parameters)
        graph = self.rule.graph
        return engine.Assumptions(
            graph.with_q0_from(names, self.q0, range(len(names))) if names else graph,
            tuple(map(for_engine, self.distributions.values())),
            self.q0,
            self.reward_scale or self.rewards.usual_scale,
            self.rewards.family,
            self.rewards.sigma_prior,
            self.rewards.process(self.payoffs, self.change_rate),
            earlier_for_engine(self.earlier),
            {
                n: further.outcome_for_engine(o, n in self.common_outcomes)
                for n, o in self.outcomes.items()
            },
        )

    def _assumptions_for(self, arms: tuple[str, ...]) -> engine.Assumptions:
        start = self.rewards.start
        if not isinstance(start, Mapping) or tuple(start) == arms:
            return self.assumptions
        if lacking := [arm for arm in arms if arm not in start]:
            raise InputError(f"`q0` gives no start for the arm {lacking[0]!r}.")
        used = [list(start).index(arm) for arm in arms]
        graph = self.rule.graph.with_q0_from(list(self.rewards.start_parameters), self.q0, used)
        return dataclasses.replace(self.assumptions, graph=graph)

    def bandit(self, arms: Iterable[str]) -> engine.Bandit:
        """What is assumed of these arms, as the engine takes it."""
        return _bandit_for(self, tuple(arms))

    def check(self, trials: Trials) -> None:
        """Raises InputError unless the trials hold what this model needs."""
        check_forgone(trials)
        implied = IMPLIED_INPUTS if self.infers_from_watching else ()
        self._arrays(trials, dict.fromkeys(implied, np.zeros(0)))

    def _arrays(self, trials: Trials, implied: Mapping[str, np.ndarray]) -> engine.TrialArrays:
        check_combinations(trials, self.assumptions, self.rewards)
        arrays = as_arrays(trials, self.rule, self.rewards, self.outcomes, implied)
        if not self.transitions:
            return arrays
        chances = transition_table(self.transitions, trials)
        return arrays._replace(contexts=arrays.contexts._replace(transitions=chances))  # type: ignore[union-attr]

    def check_rows(self, data: Trials | Mapping[Any, Trials] | Iterable[Trials]) -> None:
        """Raises InputError if nobody has the forgone rewards, watched rows or times that it needs.

        It logs a warning if the learner passes over any of those, or over an outcome. Give it the
        data as a whole, since one person of a cohort, or the first trials of a live observer, may
        well have none.
        """
        if isinstance(data, Trials):
            data = [data]
        everyone = list(data.values() if isinstance(data, Mapping) else data)
        check_rows(everyone, self.rule)
        if self.rule.is_built_in:
            check_assumptions(self.learner, everyone)

    def schedule(self, trials: Trials) -> Any:
        """The trials' known payoffs as means, over [trial, arm]."""
        return schedule_of(trials, self.reward_values)

    def problem(self, trials: Trials) -> engine.Problem:
        """These trials under this model, as the engine takes them."""
        trials.check_stages()
        assumptions = self._assumptions_for(trials.arms)
        priors = self.bandit(trials.arms).priors
        implied = {}
        if self.infers_from_watching:
            if self.rewards.outcome:
                raise InputError(
                    f"{self.rewards.kind} cannot be combined with the add-on `inference`."
                    f"{self.rewards.way_out}"
                )
            bandit = engine.Bandit(self.rewards.family, priors)
            implied = implied_inputs(
                trials, ObserverModel(bandit, self.q0, assumptions.reward_scale)
            )
        return engine.Problem(self._arrays(trials, implied), assumptions, priors)


@lru_cache(maxsize=256)
def _bandit_for(model: Model, arms: tuple[str, ...]) -> engine.Bandit:
    # A cohort asks for the same one for each person, and a live observer on each trial.
    priors = tuple(for_engine(model.mean_distribution(arm)) for arm in arms)
    return engine.Bandit(model.rewards.family, priors, model.rewards.sigma_prior)


def _each(convert: Callable[[Any], Any], prior: Any) -> Any:
    """Convert one prior, or each of a mapping from arm to prior."""
    if isinstance(prior, Mapping):
        return {arm: convert(each) for arm, each in prior.items()}
    return convert(prior)


@lru_cache(maxsize=64)
def _from_json(text: str) -> Model:
    # Workers receive the same model with every task.
    data = json.loads(text)
    priors = {name: stored_prior(prior) for name, prior in data.pop("priors").items()}
    data["learner"] = Rule.from_data(data.pop("rule"))
    for name in ("mu", "q0", "sigma"):
        if data[name] is not None:
            data[name] = _each(stored_prior, data[name])
    if "earlier" in data:
        data["earlier"] = dict(data["earlier"])
    if "outcomes" in data:
        data["outcomes"] = {n: further.stored_outcome(o) for n, o in data["outcomes"].items()}
    return Model(**(data | priors))
