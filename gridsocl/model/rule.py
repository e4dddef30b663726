"""A learner as data: its graph and its default priors. It needs no class once it is made."""

import math
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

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
    "reward_scale",
    "payoffs",
    "change_rate",
)
# These name arguments of `Model` and `simulate`, or dimensions of results.
_RESERVED = {*SETTINGS, "data", "model", "trials", "arms", "blocks", "seed", "inputs", "offered"}
_RESERVED |= {"forgone", "arm", "block", "trial", "chain", "draw", "choice", "reward", "subject"}
_RESERVED |= {"error", "probability", "log_evidence", "method", "point", "missed", "watched"}
_RESERVED |= {"hidden_trial"}


@dataclass(frozen=True)
class Rule:
    name: str
    graph: engine.Graph
    defaults: tuple[
        tuple[DistributionOrFixed, float], ...
    ]  # each prior, and its power of the scale
    is_built_in: bool = field(default=False)

    @property
    def parameters(self) -> tuple[str, ...]:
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
        """Which of "forgone" and "watched" it learns from. Without them, it is a simpler one."""
        reads = {"forgone": self.graph.reads_forgone, "watched": self.graph.watches}
        return [rows for rows, is_read in reads.items() if is_read]

    def default_priors(self, scale: float) -> dict[str, DistributionOrFixed]:
        return {
            name: prior * scale**power
            if isinstance(prior, float)
            else prior.times(scale**power)
            if power
            else prior
            for name, (prior, power) in zip(self.parameters, self.defaults, strict=True)
        }

    def bounds(self, name: str) -> tuple[float, float]:
        """A built-in learner's parameter has a meaning only where its default prior reaches."""
        prior = self.defaults[self.parameters.index(name)][0]
        if not self.is_built_in:
            return -math.inf, math.inf
        return (0, math.inf) if isinstance(prior, float) else prior.for_engine.bounds

    def to_data(self) -> dict[str, Any]:
        defaults = [(prior_text(prior), power) for prior, power in self.defaults]
        return {
            "name": self.name,
            "graph": self.graph.to_data(),
            "defaults": defaults,
            "is_built_in": self.is_built_in,
        }

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "Rule":
        graph = engine.Graph.from_data(data["graph"])
        defaults = tuple((stored_prior(prior), float(power)) for prior, power in data["defaults"])
        if len(defaults) != len(graph.parameters):
            raise ValueError("the learner's parameters and priors differ in number")
        return cls(str(data["name"]), graph, defaults, bool(data["is_built_in"]))


def as_rule(learner: Any) -> Rule:
    if isinstance(learner, Rule):
        return learner
    if isinstance(learner, str):
        return _built_in(learner)
    if isinstance(learner, learners.Learner):
        learner = type(learner)
    if not (isinstance(learner, type) and issubclass(learner, learners.Learner)):
        raise InputError(f"A learner is a name or a subclass of gs.Learner, not {learner!r}.")
    return _traced(learner, learner.__name__)


@lru_cache(maxsize=128)
def _built_in(name: str) -> Rule:
    return _traced(learners.named(name), name, is_built_in=True)


def _traced(learner: type, name: str, is_built_in: bool = False) -> Rule:
    defaults = {}
    for key in dict.fromkeys(key for base in reversed(learner.__mro__) for key in vars(base)):
        value = getattr(learner, key)
        if is_distribution(value) or isinstance(value, learners.Scaled):
            if key in _RESERVED:
                raise InputError(
                    f"The learner {name} cannot call a parameter `{key}`, which gridsocl uses. "
                    "Rename it."
                )
            prior, power = value if isinstance(value, learners.Scaled) else (value, 0)
            defaults[key] = as_prior(key, prior), float(power)
    return Rule(name, engine.trace(learner, tuple(defaults)), tuple(defaults.values()), is_built_in)
