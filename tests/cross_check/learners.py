"""Draws a learner, built in or generated from a small grammar, and priors for its parameters."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

import gridsocl as gs

# The names that drawn source text can use.
SCOPE = {"gs": gs, "np": np, "special": special, "stats": stats, "nan": np.nan}


def pick(rng, options):
    return options[rng.integers(len(options))]


@dataclass(frozen=True)
class Drawn:
    """A learner, and what it asks of the task."""

    source: str  # Python that defines `Mine`
    kind: type
    needs: frozenset[str] = frozenset()  # among "forgone", "watched", "inputs" and "two offers"
    knows_arm_order: bool = False
    knows_context_order: bool = False
    scales: tuple = ((0, 1), (0.5, 0.5), (50, 10), (-3, 2))  # the rewards' centre and scale
    keep_their_range: frozenset[str] = frozenset()  # parameters that stay within their defaults


def defined(source):
    scope = dict(SCOPE)
    exec(source, scope)
    return scope["Mine"]


# These are drawn only on request, so that a seed keeps its learner.
ON_REQUEST = {"beta-thompson", "inference"}


def built_in(rng, base=None, *wanted):
    """On this base if one is given, and with the `wanted` add-ons among others."""
    bases = [base] if base else sorted(set(gs.learners.BASES) - ON_REQUEST)
    while True:
        add_ons = sorted(set(gs.learners.ADD_ONS) - ON_REQUEST)
        add_ons = rng.choice(add_ons, rng.integers(4), replace=False)
        name = "+".join([pick(rng, bases), *add_ons, *wanted])
        with suppress(gs.InputError):  # the parts do not go together
            return named(name)


def named(name):
    parts = set(name.split("+"))
    asked_by = {
        "forgone": {"confirmation", "counterfactual"},
        "watched": {"value-shaping", "decision-biasing", "model-based", "conformity", "inference"},
        "two offers": {"ucb", "thompson", "hybrid"},
    }
    needs = frozenset(need for need, askers in asked_by.items() if parts & askers)
    source = f"Mine = gs.learners.named({name!r})"
    # What "inference" infers comes from particles, whose noise depends on the order.
    knows_arm_order = bool(parts & {"bias", "random", "inference"})
    return Drawn(source, gs.learners.named(name), needs, knows_arm_order)


VALUE = "(state.q - self.q0) / self.reward_scale"
LEAVES = [VALUE, "state.m", "self.alpha", "self.weight", "0.3", "-2", "trial.n_arms"]
LEAVES_OF = {
    "inputs": ["trial.stake", "trial.cue"],
    "arm order": ["trial.arm", "state.m[0]", "state.m[::-1]"],
    "outcome": ["trial.chosen", "(trial.reward - self.q0) / self.reward_scale", "trial.offered"],
    "forgone": ["trial.forgone_shown * (trial.forgone - state.q) / self.reward_scale"],
}
FORMS = [
    "{} + {}",
    "{} - {}",
    "{} * {}",
    "{} / (1.5 + np.tanh({}))",
    "np.maximum({}, {})",
    "np.minimum({}, {})",
    "np.clip({}, -0.5, 1) * {}",
    "np.where({} > 0.4171, {}, 0.1)",
    "(np.abs({}) + 0.5) ** np.tanh({})",
    "np.exp(-{} ** 2) * {}",
    "np.log(1 + abs({})) - {}",
    "np.sqrt(0.1 + {} ** 2) * {}",
    "special.expit({} - {})",
    "special.ndtr({} * {})",
    "np.sum(state.m * {}) + {}",
    "(state.m + {}).mean() * {}",
    "np.max(state.m + {}) - {}",
    "(state.m * {}).min() + {}",
]
PLAIN_FORMS = [form for form in FORMS if "state.m" not in form]
CHOICE_RULES = [
    "gs.softmax(liking)",
    "0.8 * gs.softmax(liking) + 0.2 * trial.offered / trial.offered.sum()",
    "(odds := (0.01 + special.expit(liking)) * trial.offered) / odds.sum()",
]
TEMPLATE = """\
class Mine(gs.Learner):
    alpha = stats.uniform(0, 1)
    beta = stats.expon()
    weight = stats.norm(0, 1)

    def start(self):
        return {{"q": self.q0, "m": {first}}}

    def choose(self, state, trial):
        liking = self.beta * (state.q - self.q0) + self.weight * np.tanh(state.m + {liking})
        return {rule}

    def learn(self, state, trial):
        rate = self.alpha * special.expit({rate})
        q = state.q + trial.chosen * rate * (trial.reward - state.q)
        return {{"q": q, "m": 0.5 * state.m + np.tanh(trial.chosen + {memory})}}
"""
REGRESSORS = """
    def regressors(self, state, trial):
        return {{"signal": (trial.chosen * np.tanh({signal})).sum()}}
"""
WATCH = """
    def watch(self, state, trial):
        seen = trial.chosen * trial.reward_shown * (trial.reward - state.q)
        return {{"q": state.q + self.alpha * seen, "m": np.tanh(trial.chosen + {memory})}}
"""


def expression(rng, leaves, depth=2, forms=FORMS):
    if depth == 0 or rng.random() < 0.25:
        return f"({pick(rng, leaves)})"
    parts = (expression(rng, leaves, depth - 1, forms) for _ in range(2))
    return f"({pick(rng, forms).format(*parts)})"


def generated(rng):
    uses = [use for use in ("inputs", "arm order", "forgone", "watched") if rng.random() < 0.45]
    before = LEAVES + [
        leaf for use in ("inputs", "arm order") if use in uses for leaf in LEAVES_OF[use]
    ]
    after = before + LEAVES_OF["outcome"] + (LEAVES_OF["forgone"] * 3 if "forgone" in uses else [])
    source = TEMPLATE.format(
        first=pick(rng, ["0", "0.2", "self.alpha"]),
        liking=expression(rng, before),
        rule=pick(rng, CHOICE_RULES),
        rate=expression(rng, after),
        memory=expression(rng, after),
    )
    if rng.random() < 0.5:
        source += REGRESSORS.format(signal=expression(rng, after))
    if "watched" in uses:
        source += WATCH.format(memory=expression(rng, before))
    needs = frozenset(uses) - {"arm order"}
    return Drawn(source, defined(source), needs, knows_arm_order="arm order" in uses)


def parameters(kind):
    """Each parameter's name, with its default prior and the power of reward in its units."""
    found = {}
    for name in dir(kind):
        value = getattr(kind, name)
        if isinstance(value, gs.learners.Scaled):
            found[name] = value
        elif hasattr(value, "ppf"):
            found[name] = gs.scaled(value, -1 if name == "beta" else 0)
    return found


def prior(rng, default, scale, is_free):
    """The source text of a prior or a number, on the same range as the default."""
    unit = scale**default.power
    support = default.prior.support() if hasattr(default.prior, "ppf") else (0, np.inf)
    if support == (0, 1):
        value = rng.uniform(0.05, 0.95)
        priors = ["uniform(0, 1)", "beta(2, 3)", "beta(1, 4)", "uniform(0.2, 0.5)"]
    elif support[0] == 0:
        value = rng.uniform(0.3, 3) * unit
        priors = [f"lognorm(0.6, scale={unit:g})", f"gamma(3, scale={0.5 * unit:g})"]
        if default.power == -1:
            priors += [f"halfnorm(scale={2 * unit:g})", f"lognorm(1.25, scale={3 * unit:g})"]
    else:
        value = rng.uniform(-1.2, 1.2) * unit
        priors = [f"norm(0, {1.5 * unit:g})", f"uniform({-unit:g}, {3 * unit:g})"]
    return f"stats.{pick(rng, priors)}" if is_free else f"{value:.3g}"


def prior_within(rng, default, is_free):
    """The same within the default's own range, and clear of its top, where choices are extreme."""
    if not is_free:
        return f"{default.prior.ppf(rng.uniform(0.1, 0.6)):.3g}"
    low, high = default.prior.ppf([0.02, pick(rng, [0.6, 0.8])])
    return f"stats.{pick(rng, ['uniform(', 'beta(2, 3, '])}{low:.3g}, {high - low:.3g})"
