"""What a learner's parameters mean. A built-in learner's docstrings are the source."""

import inspect
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from gridsocl.learners import add_ons, classic, kalman, published, social
from gridsocl.learners.catalogue import named
from gridsocl.model import Distribution, Model
from gridsocl.reporting.wording import listed

_ENTRY = re.compile(r"^(\w+(?:, \w+)*)\n((?: +.*\n?)+)", re.MULTILINE)
_REFERENCE = "As in "  # starts an entry that only points to a base class's
# An entry ends with its default prior, which may not be the one that was used.
_DEFAULT = re.compile(
    r"(?<=\.) (Uniform|Normal|Lognormal|Standard normal|Times the reward scale|It is fixed)\b.*"
)
# The docstrings are for modellers, and a co-author may not know these terms.
_TERMS = {
    "learning rate": "A learning rate is the share of the way that a belief moves toward each "
    "new outcome.",
    "inverse temperature": "The higher an inverse temperature, the more surely the choices follow "
    "the beliefs.",
}

_FOR_FIRST_ARM = "leaned toward {first}", "leaned away from {first}"
_FOR_DOUBT = "favoured arms that were more uncertain", "avoided arms that were more uncertain"
_FOR_VALUE = "favoured the arm believed to pay more", "favoured the arm believed to pay less"
# What someone did whose parameter is above 0, and below it, by the class that declares it.
_SIDES: dict[type, dict[str, tuple[str, str]]] = {
    add_ons.Sticky: {
        "stickiness": ("tended to repeat the last choice", "tended to switch from the last choice")
    },
    add_ons.Trace: {
        "stickiness": ("tended to repeat recent choices", "tended to switch from recent choices")
    },
    add_ons.Bias: {"bias": _FOR_FIRST_ARM},
    classic.Random: {"bias": _FOR_FIRST_ARM},
    kalman.Bonus: {"bonus": _FOR_DOUBT},
    kalman.UCB: {"w_value": _FOR_VALUE, "w_uncertainty": _FOR_DOUBT},
    kalman.Thompson: {"w_thompson": _FOR_VALUE},
    social.Inference: {
        "trust": (
            "followed what the other's choices implied",
            "went against what the other's choices implied",
        )
    },
    social.Conformity: {
        "conformity": (
            "favoured the others' commoner choices when copying",
            "favoured the others' rarer choices when copying",
        )
    },
    published.IgtVpp: {
        "epP": ("was drawn back to a deck after a net gain", "was put off a deck after a net gain"),
        "epN": ("was drawn back to a deck after a net loss", "was put off a deck after a net loss"),
    },
    published.IgtOrl: {
        "betaF": ("favoured decks that won often", "avoided decks that won often"),
        "betaP": ("tended to repeat recent choices", "tended to switch from recent choices"),
    },
    published.PrlFictitious: {"alpha": _FOR_FIRST_ARM[::-1]},
    published.GngM3: {
        "b": ("leaned toward going", "leaned toward not going"),
        "pi": ("went more for cues of higher value", "went less for cues of higher value"),
    },
}


def _classes(model: Model) -> tuple[type, ...]:
    """A model keeps only the equations of a user's learner, and so none of its docstrings."""
    return named(model.learner).__mro__ if model.rule.is_built_in else ()


def _entries(kind: type) -> Iterator[tuple[tuple[str, ...], str]]:
    _, _, parameters = inspect.cleandoc(kind.__doc__ or "").partition("Parameters\n----------\n")
    for names, lines in _ENTRY.findall(parameters.partition("\n\n")[0]):
        text = " ".join(lines.split()).replace("`", "")
        if not text.startswith(_REFERENCE):
            yield tuple(names.split(", ")), _DEFAULT.sub("", text)


def meanings(model: Model) -> dict[tuple[str, ...], str]:
    """By the names that share a description, in the order of the model's parameters."""
    found: dict[tuple[str, ...], str] = {}
    for kind in _classes(model):
        for names, text in _entries(kind):
            found.setdefault(names, text)
    for name in model.rewards.start_parameters:
        about = "" if name == "q0" else " about that arm"
        found[name,] = f"The belief{about} with which a block starts."
    return {names: found[names] for name in model.distributions for names in found if name in names}


def glossary(model: Model, wanted: Collection[str]) -> list[str]:
    """A line for each meaning of the `wanted` parameters, and one for the terms that they use."""
    own = {names: text for names, text in meanings(model).items() if set(names) & set(wanted)}
    lines = [f"{listed(names)}: {text}" for names, text in own.items()]
    if terms := [text for term, text in _TERMS.items() if any(term in line for line in lines)]:
        lines.append(" ".join(terms))
    if others := [name for name in wanted if not any(name in names for names in own)]:
        lines.append(f"For the meaning of {listed(others)}, see the equations of {model.learner}.")
    return lines


def _may_have_either_sign(prior: Any) -> bool:
    """Otherwise the sign was assumed, and is no finding."""
    if not isinstance(prior, Distribution):
        return False
    lower, upper = prior.for_engine.bounds
    return lower < 0 < upper


def directions(
    model: Model, rows: Mapping[str, Any], whom: str, first_arms: Sequence[str]
) -> Iterator[str]:
    """What each signed parameter says of `whom`, if the interval in its row excludes 0."""
    sides = {name: own for kind in _classes(model) for name, own in _SIDES.get(kind, {}).items()}
    first = f"the arm {first_arms[0]}" if len(set(first_arms)) == 1 else "the first arm"
    for name, row in rows.items():
        if name not in sides or not _may_have_either_sign(model.distributions[name]):
            continue
        above, below = (text.format(first=first) for text in sides[name])
        if row["hdi_low"] > 0:
            yield f"The interval for {name} is above 0: other things being equal, {whom} {above}."
        elif row["hdi_high"] < 0:
            yield f"The interval for {name} is below 0: other things being equal, {whom} {below}."
