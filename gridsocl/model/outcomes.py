"""The part of a model for the further outcomes, and for the transitions between stages."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np

from gridsocl import engine
from gridsocl.data import Trials, label
from gridsocl.errors import InputError
from gridsocl.model.priors import Distribution, as_prior, prior_text, stored_prior
from gridsocl.model.rewards import USUAL_NORMAL_SD, listed_values, normal_prior, positive

_SUM_SLACK = 1e-6


@dataclass(frozen=True, init=False, repr=False)
class Outcome:
    """What a model assumes of an outcome beside the reward. It is steady within a block.

    Parameters
    ----------
    values
        The few values that it takes. Their chances have a Dirichlet prior that is worth two trials.
    mu, sigma
        For a Gaussian outcome: a normal prior on each arm's mean, by default with an sd of 10, and
        the sd about that mean, by default 1. Each arm's own sd is inferred, with `sigma` worth five
        trials, and the prior on its mean scales with it.

    Examples
    --------
    >>> gs.Outcome(values=[0, -1])
    <Outcome: -1 or 0>
    >>> gs.Outcome(mu=stats.norm(-20, 30), sigma=5)
    <Outcome: Gaussian, mean ~ Normal(-20, 30), sigma near 5>
    """

    values: tuple[float, ...] | None
    mu: Distribution | None
    sigma: float | None

    def __init__(self, values: Iterable[float] | None = None, mu: Any = None, sigma: Any = None):
        if values is None:
            mu = Distribution("norm", (), 0.0, USUAL_NORMAL_SD) if mu is None else mu
            mu = normal_prior(as_prior("mu", mu), "A Gaussian outcome")
            sigma = positive("An outcome's sigma", 1.0 if sigma is None else sigma)
        elif mu is not None or sigma is not None:
            raise InputError("An outcome has its `values`, or else `mu` and `sigma`.")
        else:
            values = listed_values(values, "An outcome's `values`", least=1)
        vars(self).update(values=values, mu=mu, sigma=sigma)

    def __str__(self) -> str:
        if self.values is None:
            return f"Gaussian, mean ~ {self.mu}, sigma near {self.sigma:.4g}"
        *lower, highest = (f"{value:g}" for value in self.values)
        return f"{', '.join(lower)} or {highest}" if lower else f"always {highest}"

    def __repr__(self) -> str:
        return f"<Outcome: {self}>"


def for_engine(outcome: Outcome, is_common: bool) -> engine.Outcome:
    if outcome.values:
        return engine.Listed(outcome.values, is_common=is_common)
    assert outcome.mu and outcome.sigma
    return engine.Continuous(outcome.mu.loc, outcome.mu.scale, outcome.sigma, is_common=is_common)


def as_outcomes(given: Any) -> Mapping[str, Outcome]:
    """From a mapping of each name to an `Outcome`, or to a list of values."""
    if not isinstance(given or {}, Mapping):
        raise InputError("`outcomes` maps each name to its list of values, or to a gs.Outcome.")
    found = {str(n): o if isinstance(o, Outcome) else Outcome(o) for n, o in (given or {}).items()}
    return MappingProxyType(dict(sorted(found.items())))


def outcome_data(outcome: Outcome) -> dict[str, Any]:
    """In a form that JSON takes."""
    if outcome.mu is None:
        return {"values": outcome.values}
    return {"mu": prior_text(outcome.mu), "sigma": outcome.sigma}


def stored_outcome(data: dict[str, Any]) -> Outcome:
    return Outcome(**(data | {"mu": stored_prior(data["mu"])} if "mu" in data else data))


def as_common(given: str | Iterable[str] | None, outcomes: Iterable[str]) -> tuple[str, ...]:
    """The names of the outcomes that are the same whatever is chosen."""
    names = tuple(sorted({given} if isinstance(given, str) else set(given or ())))
    known = ["reward", *outcomes]
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"`common_outcomes` can name {', '.join(known)}, but not {unknown[0]!r}.")
    return names


# By context, arm and next context. The context ANY stands for every one that leads on.
Transitions = Mapping[str, Mapping[str, Mapping[str, float]]]
ANY = ""
_TRANSITIONS = (
    "`transitions` maps each arm to the chance of each next context, as in {1: {'A': 0.7, 'B': "
    "0.3}, 2: {'A': 0.3, 'B': 0.7}}, or each context to such a mapping."
)


def as_transitions(given: Any) -> Transitions | None:
    """Checked, with labels for keys. None means that they are inferred."""
    if given is None:
        return None
    try:
        is_by_arm = not isinstance(next(iter(next(iter(given.values())).values())), Mapping)
        found = {
            label(context): {label(arm): _chances(chances) for arm, chances in by_arm.items()}
            for context, by_arm in ({ANY: given} if is_by_arm else given).items()
        }
    except (AttributeError, StopIteration, TypeError, ValueError):
        raise InputError(_TRANSITIONS) from None
    for by_arm in found.values():
        for arm, chances in by_arm.items():
            is_whole = math.isclose(sum(chances.values()), 1, abs_tol=_SUM_SLACK)
            if not is_whole or min(chances.values()) < 0:
                raise InputError(f"In `transitions`, the chances after {arm!r} must sum to 1.")
    return found


def _chances(given: Mapping[Any, Any]) -> dict[str, float]:
    return {label(context): float(chance) for context, chance in given.items()}


def describe_transitions(transitions: Transitions) -> str:
    parts = []
    for context, by_arm in transitions.items():
        for arm, chances in by_arm.items():
            leads = ", ".join(f"{name} ({chance:.3g})" for name, chance in chances.items())
            parts.append(f"{arm}{f' in {context}' if context else ''} leads to {leads}")
    return "; ".join(parts)


def transition_table(transitions: Transitions, trials: Trials) -> np.ndarray:
    """[context, arm, next context]. An arm that its stage never offers has no chances."""
    if trials.stage_index is None:
        raise InputError("The model has `transitions`, and these trials have no stages.")
    stage_of = dict(zip(trials.contexts, trials.context_stages, strict=True))
    table = np.zeros((len(stage_of), len(trials.arms), len(stage_of)))
    for index, (context, stage) in enumerate(stage_of.items()):
        if stage == trials.context_stages[-1]:
            break
        following = [name for name in stage_of if stage_of[name] == stage + 1]
        by_arm = transitions.get(context, transitions.get(ANY, {}))
        played = (trials.stage_index == stage) & ~trials.missed
        for position, arm in enumerate(trials.arms):
            is_offered = trials.offered is None or trials.offered[played, position].any()
            if arm not in by_arm and not is_offered:
                continue
            if arm not in by_arm or not set(by_arm[arm]) <= set(following):
                raise InputError(
                    f"`transitions` must say how often the arm {arm!r} in the context {context!r} "
                    f"leads to each of {following}, and to no other."
                )
            table[index, position] = [by_arm[arm].get(name, 0.0) for name in stage_of]
    return table
