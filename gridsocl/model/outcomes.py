"""The part of a model for the further outcomes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from gridsocl import engine
from gridsocl.errors import InputError
from gridsocl.model.priors import Distribution, as_prior, prior_text, stored_prior
from gridsocl.model.rewards import USUAL_NORMAL_SD, listed_values, normal_prior, positive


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


def outcome_for_engine(outcome: Outcome, is_common: bool) -> engine.Outcome:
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
