"""A learner as data: its graph and its default priors. It needs no class once it is made."""

import math
import numbers
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from gridsocl import engine, learners
from gridsocl.errors import InputError
from gridsocl.model.priors import (
    DistributionOrFixed,
    as_prior,
    is_distribution,
    prior_text,
    stored_prior,
)

SETTINGS = (
    "learner",
    "mu",
    "q0",
    "sigma",
    "reward_values",
    "reward_family",
    "reward_scale",
    "payoffs",
    "change_rate",
    "outcomes",
    "common_outcomes",
    "transitions",
)
# These name arguments of `Model` and `simulate`, or dimensions of results.
_RESERVED = {*SETTINGS, "data", "model", "trials", "arms", "blocks", "seed", "inputs", "offered"}
_RESERVED |= {"forgone", "arm", "block", "trial", "chain", "draw", "choice", "reward", "subject"}
_RESERVED |= {"error", "probability", "log_evidence", "method", "point", "missed", "watched"}
_RESERVED |= {"hidden_trial", "contexts", "deadline"}
_OTHER_COLUMNS = {"subject", "block", "trial", "choice", "reward", "missed", "watched"}
_OTHER_COLUMNS |= {"p_chosen", "p_choose"}


class DefaultPrior(NamedTuple):
    """A prior for rewards with a scale of one, and the power of the scale that it grows by."""

    prior: DistributionOrFixed
    power: float

    def at_scale(self, scale: float) -> DistributionOrFixed:
        if isinstance(self.prior, float):
            return self.prior * scale**self.power
        return self.prior.times(scale**self.power) if self.power else self.prior


@dataclass(frozen=True)
class Rule:
    """What a learner computes, and the default prior of each of its parameters."""

    name: str
    graph: engine.Graph
    defaults: tuple[DefaultPrior, ...]
    is_built_in: bool = False

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names of the parameters, free or fixed."""
        return self.graph.parameters

    @property
    def belief(self) -> str:
        """The state that holds the learner's beliefs. Raises InputError if it declares none."""
        if self.graph.belief is None:
            raise InputError(
                f"The learner {self.name} does not say which state is its belief. Ask for one of "
                f"its states ({', '.join(self.graph.states) or 'none'}) by name, or set `belief` "
                "in its class."
            )
        return self.graph.belief

    @property
    def needs(self) -> list[str]:
        """Which of "forgone", "watched" and "rt" it uses. Without them, it is a simpler one."""
        graph = self.graph
        reads = {"forgone": graph.reads_forgone, "watched": graph.watches, "rt": graph.is_timed}
        return [rows for rows, is_read in reads.items() if is_read]

    def default_priors(self, scale: float) -> dict[str, DistributionOrFixed]:
        """Each parameter's prior, for rewards on this scale."""
        pairs = zip(self.parameters, self.defaults, strict=True)
        return {name: default.at_scale(scale) for name, default in pairs}

    def typical_points(self) -> np.ndarray:
        """Two points as [point, parameter]. Each parameter is once low in its prior, once high."""
        sizes = np.random.default_rng(0).uniform(0.2, 1.0, len(self.defaults))  # in sds
        points = np.empty((2, len(self.defaults)))
        for index, (prior, _) in enumerate(self.defaults):
            latent = sizes[index] * np.array([-1.0, 1.0]) * (-1) ** index
            points[:, index] = prior if isinstance(prior, float) else prior.for_engine.value(latent)
        return points

    def bounds(self, name: str) -> tuple[float, float]:
        """A built-in learner's parameter has a meaning only where its default prior reaches."""
        prior = self.defaults[self.parameters.index(name)].prior
        if not self.is_built_in:
            return -math.inf, math.inf
        return (0, math.inf) if isinstance(prior, float) else prior.for_engine.bounds

    def to_data(self) -> dict[str, Any]:
        """The rule in a form that JSON takes."""
        defaults = [(prior_text(prior), power) for prior, power in self.defaults]
        return {
            "name": self.name,
            "graph": self.graph.to_data(),
            "defaults": defaults,
            "is_built_in": self.is_built_in,
        }

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "Rule":
        """The inverse of `to_data`. Raises ValueError or KeyError if the data are malformed."""
        graph = engine.Graph.from_data(data["graph"])
        defaults = tuple(
            DefaultPrior(stored_prior(prior), float(power)) for prior, power in data["defaults"]
        )
        if len(defaults) != len(graph.parameters):
            raise ValueError("the learner's parameters and priors differ in number")
        return cls(str(data["name"]), graph, defaults, bool(data["is_built_in"]))


def as_rule(learner: Any) -> Rule:
    """The rule of a built-in learner's name, a subclass of `Learner`, or an instance of one."""
    if isinstance(learner, Rule):
        return learner
    if isinstance(learner, str):
        return _built_in(learner)
    if isinstance(learner, learners.Learner):
        return _own(learner, _name_with_settings(learner))
    if isinstance(learner, type) and issubclass(learner, learners.Learner):
        return _own(_instance_of(learner), learner.__name__)
    if isinstance(learner, list | tuple | dict):
        raise InputError(
            "This takes one learner. `infer`, `fit_cohort` and `compare` take several."
        )
    raise InputError(f"A learner is a name or a subclass of gs.Learner, not {learner!r}.")


@lru_cache(maxsize=128)
def _built_in(name: str) -> Rule:
    # The tests rehearse these, so that users need not wait for it.
    return replace(_traced(learners.named(name)(), name), is_built_in=True)


# The graphs of each class that agreed with its Python. A rehearsal takes longer than a small fit.
_rehearsed: WeakKeyDictionary[type, set[engine.Graph]] = WeakKeyDictionary()


def _own(learner: learners.Learner, name: str) -> Rule:
    rule = _traced(learner, name)
    is_built_in = type(learner) in learners.BASES.values() and not vars(learner)
    passed = _rehearsed.setdefault(type(learner), set())
    if not is_built_in and rule.graph not in passed:
        engine.rehearse(learner, rule.graph, rule.typical_points())
        passed.add(rule.graph)
    return rule


def _instance_of(kind: type[learners.Learner]) -> learners.Learner:
    try:
        return kind()
    except TypeError as error:
        raise InputError(
            f"The learner {kind.__name__} cannot be made without arguments: {error}. Pass an "
            f"instance, as in {kind.__name__}(...)."
        ) from None


def _name_with_settings(learner: learners.Learner) -> str:
    """Such as "Mine(decay=0.4)", which tells two instances of one class apart."""
    settings = [
        f"{key}={value}"
        for key, value in vars(learner).items()
        if isinstance(value, numbers.Real | str) and not key.startswith("_")
    ]
    return type(learner).__name__ + (f"({', '.join(settings)})" if settings else "")


def _traced(learner: learners.Learner, name: str) -> Rule:
    for setting in ("q0", "reward_scale"):
        if hasattr(learner, setting):
            raise InputError(
                f"The learner {name} cannot set `{setting}`, which is the model's. Give it to "
                f"`Model`, as in Model(..., {setting}=1)."
            )
    defaults = _default_priors(learner, name)
    graph = engine.trace(learner, tuple(defaults))
    _check_regressor_names(graph, name)
    return Rule(name, graph, tuple(defaults.values()))


def _is_prior(value: Any) -> bool:
    return is_distribution(value) or isinstance(value, learners.Scaled)


def _default_priors(learner: learners.Learner, name: str) -> dict[str, DefaultPrior]:
    """The attributes that are priors. A number that an instance sets in place of one fixes it."""
    kind = type(learner)
    keys = dict.fromkeys(key for owner in (*reversed(kind.__mro__), learner) for key in vars(owner))
    defaults = {}
    for key in keys:
        of_class = getattr(kind, key, None)
        value = vars(learner).get(key, of_class)
        if not (_is_prior(value) or _is_prior(of_class)):
            continue
        if key in _RESERVED or not key.isidentifier():
            raise InputError(
                f"The learner {name} cannot call a parameter `{key}`, which gridsocl uses. "
                "Rename it."
            )
        prior, power = value if isinstance(value, learners.Scaled) else (value, 0)
        defaults[key] = DefaultPrior(as_prior(key, prior), float(power))
    return defaults


def _check_regressor_names(graph: engine.Graph, learner: str) -> None:
    """A regressor must not overwrite another column of `Posterior.regressors`."""
    names = [name for name, _ in graph.regressors]
    taken = {*_OTHER_COLUMNS, *graph.inputs, *(f"{name}_sd" for name in names)}
    of_states = tuple(f"{state}_{when}" for state in graph.states for when in ("before", "after"))
    for name in names:
        if name in taken or name.startswith(of_states):
            raise InputError(
                f"The learner {learner} cannot call a regressor `{name}`, which is another column "
                "of the table. Rename it."
            )
