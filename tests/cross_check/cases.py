"""Draws a case from a seed: a learner, a task, a bandit, some trials, and what is hidden.

To add a feature, draw it in the step where it belongs, name it in `features`, and teach it to the
twin. A new column of `Trials` goes in `Case.columns`, and the invariances then carry it along.
"""

import itertools
import math
from collections.abc import Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from types import SimpleNamespace
from unittest import mock

import numpy as np

import gridsocl as gs
from gridsocl.engine import tuning
from gridsocl.engine.hidden import far_rewards, relabelling
from tests import twin
from tests.cross_check import layers, learners, structure
from tests.cross_check.learners import SCOPE, pick
from tests.twin import design
from tests.twin.nodes import is_fixed
from tests.twin.posterior import PARAMETER_NODES

# What gridsocl does not get right yet. A case with one of these features is drawn again, and the
# test lets a query with one of these names disagree.
NOT_SUPPORTED = ()

# This many seeds in a row share a learner, an arm count and a task, and so their compiled steps.
FAMILY = 10
# Seeds from here on also draw these features of watching a demonstrator, each with its chance.
FIRST_WITH_WATCHING = 10_000
OF_A_FAMILY = {"beta-thompson": 0.12, "q0 by arm": 0.2, "alike arms": 0.06, "inference": 0.08}
OF_A_CASE = {"earlier": 0.35, "prior on q0": 0.25, "by the observer": 0.3, "rival": 0.1}
# Most families from this seed on also have some of the features in `structure`.
FIRST_WITH_STRUCTURE = 50_000
CHANCE_OF_STRUCTURE = 0.92
CHANCE_OF_PUBLISHED = 0.22
PRIOR_WEIGHTS = [1, 2]  # of a learner and its rival
# The twin's work is about paths times cells, and paths times the states of the payoffs.
MOST_PATH_CELLS = 60_000
MOST_PATHS = {"steady": 400, "known": 400, "drift": 150, "reversal": 50, "one-good-arm": 50}
EXTRA_WORK = {"contexts": 2, "stages": 2, "table": 2, "deadline": 6, "is_valid": 5}  # as factors
MOST_EARLIER_PATHS = 700
MOST_SWAPPING_MEANS = 6  # over the contexts; with hidden trials, more take gridsocl a minute a case
PATIENCE = 200  # draws
GAUSSIAN_FILLINGS = 40  # about as many nodes as the twin gives a hidden Gaussian reward


@dataclass(frozen=True)
class Case:
    seed: int
    learner: learners.Drawn
    settings: dict[str, str]  # the arguments of `Model` for the bandit, as source text
    priors: dict[str, str]  # and for the learner's parameters
    arms: list[str]
    columns: dict[str, list]  # the arguments of `Trials` that have an entry for each row
    inputs: dict[str, list]
    is_sampled: bool  # whether branches are sampled even if they could be listed
    features: frozenset[str] = field(default_factory=frozenset)
    rival: "Case | None" = None  # the same with another learner, to average over
    contexts: list | None = None
    outcomes: dict[str, list] = field(default_factory=dict)  # the further ones

    @property
    def _for_trials(self):
        arguments = {"arms": self.arms, **self.columns, "blank": "unseen", "inputs": self.inputs}
        further = {"contexts": self.contexts, "outcomes": self.outcomes}
        return arguments | {name: value for name, value in further.items() if value}

    @cached_property
    def trials(self):
        return gs.Trials(**self._for_trials)

    @cached_property
    def arguments(self):
        return {name: eval(text, SCOPE) for name, text in (self.settings | self.priors).items()}

    @cached_property
    def model(self):
        return gs.Model(self.learner.kind, **self.arguments)

    @cached_property
    def twins_trials(self):
        """With the inputs that gridsocl works out for "inference", which are checked apart."""
        if "inference" not in self.features:
            return self.trials
        columns = self.model.problem(self.trials).trials.inputs
        inputs = dict(zip(self.model.rule.graph.inputs, columns, strict=True))
        implied = {name: inputs[name] for name in inputs if name.startswith("implied_")}
        return self.trials.replace(inputs={**self.trials.inputs, **implied})

    def twin(self, fineness=1.0):
        return twin.solve(self.twins_trials, self._for_twin(), self.learner.kind, fineness)

    @cached_property
    def candidates(self):
        """The arguments that average over the case's learner and its rival."""
        models = {"mine": self.model, "rival": self.rival.model}
        return {"model": models, "prior_weights": PRIOR_WEIGHTS}

    def averaged_twin(self, fineness=1.0):
        cases = [self, self.rival]
        models = [case._for_twin() for case in cases]
        kinds = [case.learner.kind for case in cases]
        chances = np.divide(PRIOR_WEIGHTS, sum(PRIOR_WEIGHTS))
        return twin.solve_averaged(self.twins_trials, models, kinds, chances, fineness)

    def demonstrators_twin(self, rows, fineness):
        """Of a delta learner who made these rows' choices, with no reward seen and steady means."""
        trials = self.trials[rows]
        design = {"offered": trials.offered, "context": trials.context, "contexts": self.contexts}
        unseen = gs.Trials(trials.choice, [None] * len(rows), self.arms, **design)
        model = self._for_twin()
        defaults = gs.Model(reward_values=model.reward_values, reward_scale=model.reward_scale)
        vars(model).update(priors=defaults.priors, payoffs="steady", earlier=None)
        return twin.solve(unseen, model, gs.learners.Delta, fineness)

    def _for_twin(self):
        """The twin takes the drawn settings, and nothing from `model`."""
        unset = dict.fromkeys(["mu", "sigma", "reward_values", "change_rate"])
        model = SimpleNamespace(**unset | {"payoffs": "steady"} | self.arguments)
        model.priors = {name: self.arguments[name] for name in self.priors}
        model.earlier = _chances(self.arguments.get("earlier"))
        if isinstance(model.q0, Mapping):
            model.priors |= {f"q0[{arm}]": prior for arm, prior in model.q0.items()}
        elif not is_fixed(model.q0):
            model.priors["q0"] = model.q0
        starts = model.q0.values() if isinstance(model.q0, Mapping) else [model.q0]
        model.q0 = np.mean([each if is_fixed(each) else each.median() for each in starts])
        return model

    @contextmanager
    def method(self):
        """Fits and queries in this context sample their branches, if the case says so.

        Under every other seed they widen the draws of each hidden Gaussian reward, as if far out.
        """
        with ExitStack() as patches:
            if self.is_sampled:
                patches.enter_context(mock.patch.object(tuning, "MOST_EXACT_WORK", 0))
                patches.enter_context(mock.patch.object(relabelling, "MOST_PLAIN_BRANCHES", 1))
            if self.seed % 2:
                patches.enter_context(mock.patch.multiple(far_rewards, _FAR=2, _LEAST_FAR_SHARE=0))
            yield

    def with_rows(self, rows):
        def taken(columns):
            return {name: [column[row] for row in rows] for name, column in columns.items()}

        tables = ("columns", "inputs", "outcomes")
        return replace(self, **{name: taken(getattr(self, name)) for name in tables})

    def __str__(self):
        """A program that builds the case."""
        return "\n".join(
            [
                f"# seed {self.seed}: {', '.join(sorted(self.features))}",
                self.learner.source,
                "model = gs.Model(\n    Mine,",
                *(f"    {name}={text}," for name, text in (self.settings | self.priors).items()),
                ")\ntrials = gs.Trials(",
                *(f"    {name}={value!r}," for name, value in self._for_trials.items()),
                ")",
                *(
                    [f"# rival: {self.rival.learner.source}, {self.rival.priors}"]
                    if self.rival
                    else []
                ),
            ]
        )


def _chances(earlier):
    """Each number of earlier trials with its probability, from any of the forms that are drawn."""
    if hasattr(earlier, "pmf"):
        return {count: earlier.pmf(count) for count in range(earlier.support()[1] + 1)}
    if isinstance(earlier, int):
        return {earlier: 1.0}
    return earlier and dict.fromkeys(earlier, 1 / len(earlier))


def _some_of(chances, stream):
    rng = np.random.default_rng(stream)
    return {name for name, chance in chances.items() if rng.random() < chance}


def _of_watching(seed, stream, chances):
    return _some_of(chances, stream) if seed >= FIRST_WITH_WATCHING else set()


def draw(seed):
    learner, n_arms, task = _family(seed // FAMILY)
    task |= _of_watching(seed, [3, seed], OF_A_CASE)
    if "structure" in task:
        task = structure.consistent(task | _some_of(structure.OF_A_CASE, [5, seed]))
    contexts = structure.contexts_of(np.random.default_rng([6, seed // FAMILY]), task)
    rng = np.random.default_rng([1, seed])
    for attempt in itertools.count(1):
        case = _draw(rng, seed, learner, list("ABCD"[:n_arms]), contexts, task)
        if case and case.features.isdisjoint(NOT_SUPPORTED) and _has_what_it_needs(case):
            return case
        if attempt % PATIENCE == 0 and "structure" in task:
            task -= {"earlier", "listed reward"}  # which can have too many paths between them


def _has_what_it_needs(case):
    if "alike arms" in case.features:  # which earlier play relabels, where it is sampled
        is_conjugate = case.settings["mu"].startswith(("stats.uniform", "stats.beta"))
        return is_conjugate and case.features >= {"steady", "two-valued", "sampling forced"}
    # A learner that needs forgone rewards is refused if chance left none on its own trials.
    trials = case.trials
    if "forgone" in case.features and np.isnan(trials.forgone[trials.own]).all():
        return False
    return "structure" not in case.features or _suits_its_structure(case)


def _suits_its_structure(case):
    features = case.features
    trials = case.trials
    if features >= {"listed values", "Gaussian"}:
        return False
    is_swapping = features & {"reversal", "one-good-arm"} and "hidden" in features
    if is_swapping and len(trials.contexts) * len(trials.arms) > MOST_SWAPPING_MEANS:
        return False
    if not (trials.own & design.has_feedback(trials)).any():
        return False
    if "times" in features and np.isnan(case.columns["rt"]).all():
        return False
    with np.errstate(all="ignore"):  # a learner may be invalid wherever the data could come from
        return "is_valid" not in features or np.isfinite(case.twin(0.4).log_evidence)


@cache
def _family(number):
    rng = np.random.default_rng([4, number])
    if number * FAMILY < FIRST_WITH_STRUCTURE or rng.random() > CHANCE_OF_STRUCTURE:
        return _plain_family(np.random.default_rng([0, number]), number)
    task = {"structure", *pick(rng, [["contexts"]] * 5 + [["stages"]] * 4 + [[]] * 3)}
    if rng.random() < CHANCE_OF_PUBLISHED:
        learner = layers.published(pick(rng, list(layers.PUBLISHED)))
        if learner.needs & {"contexts", "stages"}:
            task = {"structure"}
        n_arms = 2 if "two arms" in learner.needs else pick(rng, [2, 3, 4])
        task |= learner.needs | {part for part in ("offers", "watched") if rng.random() < 0.2}
    else:
        task |= _some_of(structure.OF_A_FAMILY, rng)
        while True:  # until the learner can do without what the structure rules out
            learner, n_arms, plain = _plain_family(
                rng, rng.integers(2 * FIRST_WITH_WATCHING // FAMILY)
            )
            if structure.consistent(task | plain) >= learner.needs and "alike arms" not in plain:
                break
        task = structure.consistent(task | plain)
        if task & {"diffusion", "is_valid", "shared", "table"} or rng.random() < 0.6:
            learner = layers.layered(rng, learner, task)
    if "diffusion" in task:
        task |= {"times", "two offers"}
    return learner, n_arms, structure.consistent(_with_offers(task, n_arms))


def _with_offers(task, n_arms):
    if "two offers" in task:
        return task | {"offers"} if n_arms > 2 else task - {"offers"}
    return task


def _plain_family(rng, number):
    extras = _of_watching(number * FAMILY, [2, number], OF_A_FAMILY)
    if extras & {"beta-thompson", "alike arms"}:
        extras.discard("inference")
    learner = _learner(rng, extras)
    if "alike arms" in extras:
        while learner.knows_arm_order or learner.needs - {"watched"}:
            learner = _learner(rng, extras)
        return learner, 4, learner.needs | extras - {"q0 by arm"} | {"earlier"}
    n_arms = pick(rng, [2, 2, 3, 3, 4])
    task = {part for part in ("offers", "forgone", "watched") if rng.random() < 0.35}
    task |= learner.needs | extras
    return learner, n_arms, frozenset(_with_offers(task, n_arms))


def _learner(rng, extras):
    if "beta-thompson" in extras:
        return learners.built_in(rng, "beta-thompson")
    if "inference" in extras:
        return learners.built_in(rng, None, "inference")
    return learners.generated(rng) if rng.random() < 0.35 else learners.built_in(rng)


def _draw(rng, seed, learner, arms, contexts, task):
    if task & {"listed reward", "common reward"}:
        bandit = structure.conjugate_bandit(rng, task, learner.scales)
    else:
        bandit = _bandit(rng, arms, learner.scales)
    columns = structure.lay_out(rng, _design(rng, len(arms), task), contexts, task)
    _play(rng, columns, bandit, task)
    fillings = structure.play(rng, columns, bandit, _own(columns), task)
    if "given transitions" in task:
        bandit.settings["transitions"] = structure.transitions(rng, contexts, arms)
    n_paths = 1
    if "earlier" in task:
        bandit.settings["earlier"], n_paths = _earlier(rng, columns, bandit, fillings)
    if n_paths > MOST_EARLIER_PATHS or (bandit.kind == "known" and "stages" in task):
        return None
    by_block = dict.fromkeys(columns["block"], n_paths)
    most = _most_paths(bandit)
    structure.censor(rng, columns, contexts, fillings, _own(columns), by_block, most / 2)
    is_hidden = max(by_block.values()) > 1
    n_paths = _censor(rng, columns, bandit, by_block)
    is_hidden = is_hidden or _hidden(columns).any()
    is_sampled = bool(is_hidden and rng.random() < 0.3)

    features = {*task, *bandit.features, "hidden" if is_hidden else "all seen"}
    features |= {"sampling forced"} if is_sampled else set()
    features |= {"blocks"} if len(set(columns["block"])) > 1 else set()
    features |= {"missed"} if columns["missed"].any() else set()
    if "known" in features and features & {"blocks", "offers"}:
        features.add("known payoffs with blocks or offers")
    for block in set(columns["block"]) if "offers" in task else ():
        offered, missed = (columns[n][columns["block"] == block] for n in ("offered", "missed"))
        if missed.all() or (offered.any(axis=0) != offered[~missed].any(axis=0)).any():
            features.add("an arm offered only on missed rows")
    size = len(columns["choice"])
    inputs = {"stake": rng.integers(1, 4, size) / 2, "cue": rng.random((size, len(arms))).round(2)}
    columns["choice"] = np.array([*arms, None])[columns["choice"]]
    if "offers" not in task:
        del columns["offered"]
    if task & {"prior on q0", "q0 by arm"}:
        bandit.settings["q0"] = _start(rng, arms, bandit, task)
    work = n_paths * size / 6 * np.prod([EXTRA_WORK.get(name, 1) for name in task])
    priors = _priors(rng, learner, bandit.scale, work, int("prior on q0" in task))
    outcomes = {name: columns.pop(name).tolist() for name in fillings}
    if any(priors.get(name, "").startswith("stats") for name in ("start_sd", "drift_sd")):
        features.add("a state with a long tail")
    case = Case(
        seed,
        learner,
        bandit.settings,
        priors,
        arms,
        {name: column.tolist() for name, column in columns.items()},
        {name: column.tolist() for name, column in inputs.items() if "inputs" in task},
        is_sampled,
        frozenset(features),
        contexts=contexts,
        outcomes=outcomes,
    )
    if "rival" not in task:
        return case
    rival = learners.named(pick(rng, ["delta", "wsls", "random"]))
    if "diffusion" in task:  # a learner without times cannot be averaged with it
        rival = layers.layered(rng, learners.named("delta"), {"diffusion"})
    priors = _priors(rng, rival, bandit.scale, work, int("prior on q0" in task))
    return replace(case, rival=replace(case, learner=rival, priors=priors))


def _bandit(rng, arms, scales):
    """How the arms pay. Every number is on a scale of its own, so that a lost unit shows."""
    kind = pick(rng, ["steady"] * 4 + ["known", "drift", "drift", "reversal", "one-good-arm"])
    centre, scale = pick(rng, scales)
    is_binary = rng.random() < 0.55
    values = (centre - scale, centre + scale) if is_binary else None
    features = {kind, "two-valued" if is_binary else "Gaussian"}
    settings = {"q0": f"{centre + scale * pick(rng, [0, 0, -0.5, 0.25]):g}"}
    settings["reward_scale"] = f"{scale:g}"

    span = f"{centre - scale:g}, {2 * scale:g}"
    priors = [f"stats.uniform({span})", f"stats.beta(2, 3, {span})"]
    if kind in ("steady", "drift") and is_binary:
        priors += [f"stats.beta(0.7, 1.5, {span})", f"stats.truncnorm(-1, 1, {centre}, {scale})"]
    if not is_binary and (kind != "reversal" or len(arms) == 2):
        priors += [f"stats.norm({centre + 0.25 * scale:g}, {scale:g})"] * 2
    if kind in ("steady", "drift") and not is_binary:
        priors += [f"stats.gamma(4, {centre - 1.5 * scale:g}, {0.4 * scale:g})"]

    def mean(chance_of_fixed):
        if kind == "steady" and rng.random() < chance_of_fixed:
            features.add("fixed mu")
            return f"{centre + scale * rng.uniform(-0.9, 0.9):.4g}"
        return pick(rng, priors)

    if kind in ("steady", "drift") and rng.random() < 0.3:
        features.add("mu by arm")
        settings["mu"] = "{" + ", ".join(f"{arm!r}: {mean(0.3)}" for arm in arms) + "}"
    else:
        settings["mu"] = mean(0.08)

    if is_binary:
        settings["reward_values"] = repr(values)
    elif kind in ("steady", "known") and rng.random() < 0.3:
        features.add("prior on sigma")
        shape = pick(rng, [f"uniform({0.6 * scale:g}, {scale:g})", f"lognorm(0.25, 0, {scale:g})"])
        settings["sigma"] = f"stats.{shape}"
    else:
        settings["sigma"] = f"{scale * pick(rng, [0.7, 1, 1.4]):g}"

    if kind not in ("steady", "known"):
        settings["payoffs"] = repr(kind)
        settings["change_rate"] = repr(pick(rng, [0.1, 0.25, 0.6]))
    return SimpleNamespace(
        kind=kind,
        centre=centre,
        scale=scale,
        values=values,
        fillings=2 if is_binary else GAUSSIAN_FILLINGS,
        settings=settings,
        features=features,
    )


def _start(rng, arms, bandit, task):
    """The text of a q0 that is a prior, or differs by arm, or both."""
    span = f"{bandit.centre - 0.8 * bandit.scale:g}, {1.5 * bandit.scale:g}"
    priors = [f"stats.uniform({span})", f"stats.beta(2, 3, {span})"]
    priors += [] if bandit.values else [f"stats.norm({bandit.centre:g}, {0.6 * bandit.scale:g})"]
    if "q0 by arm" not in task:
        return pick(rng, priors)
    starts = {arm: f"{bandit.centre + bandit.scale * rng.uniform(-0.8, 0.8):.4g}" for arm in arms}
    if "prior on q0" in task:
        starts[pick(rng, arms)] = pick(rng, priors)
    return "{" + ", ".join(f"{arm!r}: {text}" for arm, text in starts.items()) + "}"


def _earlier(rng, columns, bandit, further_fillings):
    """The text of a prior on up to two earlier trials, and the number of paths through them."""
    fillings = columns["offered"].sum(axis=1).max() * bandit.fillings
    fillings *= math.prod(further_fillings.values())
    if fillings**2 > _most_paths(bandit) or rng.random() < 0.3:
        return pick(rng, ["1", "range(2)", "stats.bernoulli(0.3)"]), 1 + fillings
    priors = ["2", "range(3)", "[0, 2]", "[2, 1]", "stats.binom(2, 0.6)"]
    return pick(rng, priors), 1 + fillings + fillings**2


def _most_paths(bandit):
    return MOST_PATHS[bandit.kind] / (4 if "prior on sigma" in bandit.features else 1)


def _design(rng, n_arms, task):
    """Blocks, offers, and who chose. One row is sure to be the learner's own."""
    size = int(rng.integers(3, 9) if rng.random() < 0.9 else rng.integers(9, 21))
    block = rng.integers(pick(rng, [1, 1, 2, 3]), size=size)
    if rng.random() < 0.5:
        block.sort()
    own, watched = rng.choice(size, 2, replace=False)
    columns = {"block": np.array(list("xyz"))[block], "missed": rng.random(size) < 0.1}
    columns["missed"][[own, watched]] = False
    if "watched" in task:
        columns["watched"] = (rng.random(size) < 0.25) & ~columns["missed"]
        columns["watched"][[own, watched]] = False, True
    if "by the observer" in task:
        is_free = _own(columns) & (np.arange(size) != own)
        columns["by_observer"] = is_free & (rng.random(size) < 0.35)
    counts = np.full(size, n_arms)
    if "offers" in task:
        counts = rng.choice([1, 2, 2, max(n_arms - 1, 2), n_arms], size)
        counts[watched] = n_arms - 1
    if "two offers" in task:
        counts[:] = 2
    columns["offered"] = np.array([rng.permutation(n_arms) < count for count in counts])
    for label in set(columns["block"]) if "earlier" in task else ():
        rows = np.flatnonzero(_own(columns) & (columns["block"] == label))
        columns["offered"][rows] = columns["offered"][rows[:1]]  # or else they are refused
    return columns


def _play(rng, columns, bandit, task):
    """Choices lean toward the better arms, but follow no learner: any data must be answered."""
    offered, missed = columns["offered"], columns["missed"]
    lean = rng.uniform(-0.9, 0.9, offered.shape if bandit.kind == "known" else offered.shape[1])
    lean = np.broadcast_to(lean.round(2), offered.shape)  # each mean, from the centre in scales
    if bandit.values:
        paid = np.where(
            rng.uniform(-1, 1, offered.shape) < lean, bandit.values[-1], bandit.values[0]
        ).astype(float)
    else:
        paid = (bandit.centre + bandit.scale * rng.normal(lean, 0.8)).round(2)
    if bandit.kind == "known":
        means = (1 + lean) / 2 if bandit.values else bandit.centre + bandit.scale * lean
        columns["payoffs"] = means.round(3)

    choice = np.where(offered, 1.5 * lean + rng.gumbel(size=offered.shape), -np.inf).argmax(axis=1)
    is_chosen = choice[:, None] == np.arange(offered.shape[1])
    is_unshown = columns.get("watched", False) & (rng.random(len(choice)) < 0.5)
    columns["choice"] = np.where(missed, -1, choice)
    columns["reward"] = np.where(missed | is_unshown, np.nan, paid[is_chosen])
    if "forgone" in task:
        is_shown = offered & ~is_chosen & ~missed[:, None] & (rng.random(offered.shape) < 0.75)
        columns["forgone"] = np.where(is_shown, paid, np.nan)


def _own(columns):
    return ~(columns["missed"] | columns.get("watched", False) | columns.get("by_observer", False))


def _hidden(columns):
    is_unpaid = np.isnan(columns["reward"]) & columns.get("feedback", True)
    return _own(columns) & ((columns["choice"] < 0) | is_unpaid)


def _censor(rng, columns, bandit, by_block):
    """Hides what the twin can afford, beside each block's paths so far. It returns their most."""
    kinds = pick(rng, [[], ["choice"], ["reward"], ["both"], *[["choice", "reward", "both"]] * 3])
    share = pick(rng, [0.3, 0.5, 1])
    most = _most_paths(bandit)
    if bandit.kind in ("steady", "known") and not bandit.values and rng.random() < 0.15:
        most = GAUSSIAN_FILLINGS**2 if "prior on sigma" not in bandit.features else most
    n_paths = dict(by_block)
    for row in rng.permutation(np.flatnonzero(_own(columns))):
        if not kinds or rng.random() > share:
            continue
        kind, offered = pick(rng, kinds), columns["offered"][row]
        choices = 1 if kind == "reward" else offered.sum()
        rewards = 1 if kind == "choice" or np.isnan(columns["reward"][row]) else bandit.fillings
        if n_paths[columns["block"][row]] * choices * rewards > most:
            continue
        n_paths[columns["block"][row]] *= choices * rewards
        if kind != "choice":
            columns["reward"][row] = np.nan
        if kind != "reward":
            columns["choice"][row] = -1
        if kind != "reward" and "forgone" in columns:
            # An arm's forgone reward would give the choice away, but "the other offer's" does not.
            other = np.fmax.reduce(columns["forgone"][row]) if offered.sum() == 2 else np.nan
            columns["forgone"][row] = np.where(offered, other, np.nan)
    return max(n_paths.values())


def _cells(n_free):
    return PARAMETER_NODES[n_free] ** n_free


def _priors(rng, learner, scale, work, n_others):
    """As many are free as the twin can afford, with this work for each cell, beside `n_others`."""
    defaults = learners.parameters(learner.kind)
    n_free = min(pick(rng, [0, 1, 1, 2, 2, 2, 3]), len(defaults))
    while n_free and work * _cells(n_free + n_others) > MOST_PATH_CELLS:
        n_free -= 1
    free = rng.choice(list(defaults), n_free, replace=False)
    if "strain" in defaults and n_free and "strain" not in free and rng.random() < 0.6:
        free = ["strain", *free[1:]]  # or else few cases would have an invalid point
    return {
        name: learners.prior_within(rng, each, name in free)
        if name in learner.keep_their_range
        else learners.prior(rng, each, scale, name in free)
        for name, each in defaults.items()
    }
