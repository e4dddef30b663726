"""The named learners: which parameters each leaves free, and what those parameters are."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from scipy import stats

from gridsocl.errors import InputError

MAX_FREE = 4


@dataclass(frozen=True)
class Parameter:
    symbol: str
    lower: float
    upper: float
    default_prior: Callable[[float], Any]  # of the rewards' sd


def _rate(symbol: str) -> Parameter:
    return Parameter(symbol, 0, 1, lambda _: stats.uniform(0, 1))


PARAMETERS = {
    "alpha": _rate("α"),
    "alpha_pos": _rate("α+"),
    "alpha_neg": _rate("α−"),
    "forgetting": _rate("φ"),
    # 95% of this prior has beta times the rewards' sd between 0.26 and 35.
    "beta": Parameter("β", 0, math.inf, lambda sd: stats.lognorm(1.25, scale=3 / sd)),
    "stickiness": Parameter("κ", -math.inf, math.inf, lambda _: stats.norm(0, 1.5)),
    "bias": Parameter("b", -math.inf, math.inf, lambda _: stats.norm(0, 1.5)),
    "lapse": _rate("ε"),
}


@dataclass(frozen=True)
class Learner:
    """`parameters` take priors. `constants` are set by the learner; anything else is zero."""

    parameters: tuple[str, ...]
    constants: dict[str, float] = field(default_factory=dict)


LEARNERS = {
    "delta": Learner(("alpha", "beta")),
    "asymmetric": Learner(("alpha_pos", "alpha_neg", "beta")),
    "random": Learner(("bias",), {"alpha": 0.0}),
    # With only the last outcome remembered, a greedy chooser stays after a win and else shifts.
    "wsls": Learner(("lapse",), {"alpha": 1.0, "forgetting": 1.0, "beta": 1e100}),
}
ADD_ONS = {"forgetting": "forgetting", "sticky": "stickiness", "lapse": "lapse", "bias": "bias"}


def find_learner(name: str) -> Learner:
    """A learner by name. Add-ons join with "+", as in "asymmetric+sticky"; delta is implied."""
    parts = [part.strip() for part in name.lower().split("+")]
    bases = [part for part in parts if part not in ADD_ONS] or ["delta"]
    if len(bases) > 1 or bases[0] not in LEARNERS:
        raise InputError(
            f"There is no learner {name!r}. Take one of {', '.join(LEARNERS)}, and join any of "
            f"{', '.join(ADD_ONS)} to it with '+'."
        )
    base = LEARNERS[bases[0]]
    added = [parameter for part, parameter in ADD_ONS.items() if part in parts]
    if clash := [p for p in added if p in base.parameters or p in base.constants]:
        raise InputError(f"The learner {bases[0]!r} already sets {clash[0]}.")
    return Learner((*base.parameters, *added), base.constants)
