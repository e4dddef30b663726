"""Draws a task's structure: contexts, stages, further outcomes, feedback and response times.

Each step is called by `cases` in its turn, and draws nothing for a task that lacks its feature.
"""

import itertools
from types import SimpleNamespace

import numpy as np

from tests.cross_check.learners import pick

OF_A_FAMILY = {
    "loss": 0.35,
    "cost": 0.1,
    "diffusion": 0.25,
    "times": 0.05,
    "is_valid": 0.15,
    "shared": 0.4,
    "table": 0.25,
    "three stages": 0.3,
    "several first contexts": 0.3,
}
OF_A_CASE = {
    "no feedback": 0.3,
    "listed reward": 0.2,
    "common reward": 0.12,
    "given transitions": 0.45,
    "a first stage that pays": 0.25,
    "deadline": 0.55,
}
# A feature is dropped unless the task has one of these.
REQUIRES = {
    "shared": {"contexts", "stages"},
    "table": {"contexts", "stages"},
    "three stages": {"stages"},
    "several first contexts": {"stages"},
    "given transitions": {"stages"},
    "a first stage that pays": {"stages"},
    "deadline": {"times"},
}
# And it is dropped if the task has one of these. docs/structure.md lists those that are refused.
CONFLICTS = {
    "earlier": {"contexts", "stages"},
    "forgone": {"stages"},
    "watched": {"stages"},
    "by the observer": {"stages"},
    "deadline": {"stages"},
    "listed reward": {"inference", "alike arms", "binary input"},
    "common reward": {"inference", "alike arms", "forgone"},
    "three stages": {"the two-step task"},
    "several first contexts": {"the two-step task"},
    "a first stage that pays": {"the two-step task"},
    "prior on q0": {"published"},
    "q0 by arm": {"published"},
}
FURTHER = ("loss", "cost")
GAUSSIAN_FILLINGS = 57  # the twin's nodes for a hidden outcome with an inferred variance
SOONEST = 0.65  # no response is quicker, and no fixed delay is as long


def consistent(task):
    """The task without the features that its others rule out."""
    task = {name for name in task if name not in REQUIRES or REQUIRES[name] & task}
    return frozenset(name for name in task if not CONFLICTS.get(name, set()) & task)


def contexts_of(rng, task):
    """The argument `contexts` of `Trials`, or None."""
    if "contexts" in task:
        return list("uvw")[: pick(rng, [2, 3])]
    if "stages" not in task:
        return None
    first = ["s", "t"] if "several first contexts" in task else ["s"]
    second = list("uvw")[: 2 if "the two-step task" in task else pick(rng, [2, 2, 3])]
    return [first, second, ["p", "q"]] if "three stages" in task else [first, second]


def conjugate_bandit(rng, task, scales):
    """How the arms pay a reward that has more than two values, or is the same for them all."""
    centre, scale = pick(rng, scales)
    settings = {"q0": f"{centre + scale * pick(rng, [0, -0.5, 0.25]):g}"}
    settings["reward_scale"] = f"{scale:g}"
    steps = pick(rng, [None, (-1, 1)])
    if "listed reward" in task:
        steps = pick(rng, [(-1, 0, 1), (-1, 0.5, 1), (-2, -1, 0, 1)])
    values = steps and tuple(centre + scale * step for step in steps)
    if values:
        settings["reward_values"] = repr(values)
    else:
        settings["mu"] = f"stats.norm({centre + 0.25 * scale:g}, {scale:g})"
        settings["sigma"] = f"{scale * pick(rng, [0.7, 1, 1.4]):g}"
    if "common reward" in task:
        settings["common_outcomes"] = "['reward']"
    return SimpleNamespace(
        kind="steady",
        centre=centre,
        scale=scale,
        values=values,
        fillings=len(values) if values else GAUSSIAN_FILLINGS,
        settings=settings,
        features={"steady", "listed" if values else "Gaussian"},
    )


def lay_out(rng, columns, contexts, task):
    """The design with its contexts, stages and feedback. With stages, each row becomes a trial."""
    if "stages" in task:
        columns = _in_stages(rng, columns, contexts, task)
    elif contexts:
        columns["context"] = rng.choice(contexts, len(columns["block"])).astype(object)
        for row in np.flatnonzero(columns["missed"]):
            if columns["block"][row] in columns["block"][:row] and rng.random() < 0.5:
                columns["context"][row] = None
    if "no feedback" in task:
        is_paid = columns.get("feedback", True) & (rng.random(len(columns["block"])) < 0.7)
        columns["feedback"] = is_paid | columns.get("by_observer", False)
    return columns


def _in_stages(rng, columns, contexts, task):
    n_stages = len(contexts)
    n_trials = min(len(columns["block"]), pick(rng, [2, 3, 4, 5]))
    stage = np.tile(np.arange(n_stages), n_trials)
    # Once a stage is missed, so are the trial's later ones.
    first_missed = np.where(
        columns["missed"], rng.integers(n_stages, size=len(columns["block"])), 9
    )
    missed = stage >= first_missed[:n_trials].repeat(n_stages)
    context = np.array([pick(rng, contexts[number]) for number in stage], object)
    context[missed & (stage > 0)] = None
    return {
        "block": columns["block"][:n_trials].repeat(n_stages),
        "missed": missed,
        "offered": columns["offered"][stage],
        "stage": stage + 1,
        "context": context,
        "feedback": (stage == n_stages - 1) | ("a first stage that pays" in task) & (stage == 0),
    }


def transitions(rng, contexts, arms):
    """The text of given chances, by arm alone where there is one context to leave."""

    def leads(stage):
        shares = rng.multinomial(14, np.ones(len(stage)) / len(stage), len(arms)) + 1
        return {
            arm: dict(zip(stage, (row / row.sum()).tolist(), strict=True))
            for arm, row in zip(arms, shares, strict=True)
        }

    pairs = itertools.pairwise(contexts)
    given = {context: leads(following) for stage, following in pairs for context in stage}
    return repr(given["s"] if len(given) == 1 and rng.random() < 0.7 else given)


def play(rng, columns, bandit, is_own, task):
    """Adds listed rewards, further outcomes and times, and returns each outcome's fillings."""
    size = len(is_own)
    is_paid = columns.get("feedback", np.ones(size, bool))
    columns["reward"][~is_paid] = np.nan
    if "forgone" in columns:
        columns["forgone"][~is_paid] = np.nan
    for name in ("reward", "forgone") if "listed reward" in task else ():
        if name in columns:
            drawn = rng.choice(bandit.values, columns[name].shape)
            columns[name] = np.where(np.isnan(columns[name]), np.nan, drawn)

    fillings = {}
    assumed = {}
    common = ["reward"] if "common reward" in task else []
    for name in (name for name in FURTHER if name in task):
        assumed[name], drawn, fillings[name] = _further(rng, bandit, size, task)
        columns[name] = np.where(np.isnan(columns["reward"]), np.nan, drawn)
        if rng.random() < 0.25:
            common.append(name)
            bandit.features.add("common outcome")
    if assumed:
        texts = ", ".join(f"{name!r}: {text}" for name, text in assumed.items())
        bandit.settings["outcomes"] = f"{{{texts}}}"
    if common:
        bandit.settings["common_outcomes"] = repr(common)

    if "times" in task:
        times = rng.uniform(SOONEST, 1.8, size).round(3)
        columns["rt"] = np.where(is_own & (rng.random(size) < 0.8), times, np.nan)
    if "deadline" in task:
        allowed = (times + rng.uniform(0.01, 0.8, size)).round(3)
        is_timed = is_own | columns["missed"] & (rng.random(size) < 0.8)  # a missed one is late
        if "context" in columns:
            is_timed &= np.not_equal(columns["context"], None)
        columns["deadline"] = np.where(is_timed, allowed, np.nan)
    return fillings


def _further(rng, bandit, size, task):
    """The text of what is assumed of an outcome, its values, and the twin's for a hidden one."""
    scale = bandit.scale
    if "listed values" not in task and rng.random() < 0.35:
        bandit.features.add("Gaussian outcome")
        mu = f"stats.norm({-0.5 * scale:g}, {scale * pick(rng, [0.7, 1.2]):g})"
        drawn = (scale * rng.normal(-0.7, 1, size)).round(2)
        return f"gs.Outcome(mu={mu}, sigma={0.8 * scale:g})", drawn, GAUSSIAN_FILLINGS
    bandit.features.add("listed outcome")
    values = [scale * step for step in pick(rng, [(-1, 0), (-2.5, -0.5, 0), (-3, -1, 0, 0.5)])]
    return f"gs.Outcome({values})", rng.choice(values, size), len(values)


def censor(rng, columns, contexts, fillings, is_own, n_paths, most):
    """Hides contexts and further outcomes, within `most` paths. It updates each block's count."""
    cells = []
    for row in np.flatnonzero(is_own):
        if "stage" in columns and columns["stage"][row] > 1:
            cells.append(("context", row, len(contexts[columns["stage"][row] - 1])))
        cells += [
            (name, row, n) for name, n in fillings.items() if not np.isnan(columns[name][row])
        ]
    if not cells:
        return
    share = pick(rng, [0, 0.3, 0.3, 0.6])
    for index in rng.permutation(len(cells)):
        name, row, count = cells[index]
        block = columns["block"][row]
        if rng.random() < share and n_paths[block] * count <= most:
            n_paths[block] *= count
            columns[name][row] = None if name == "context" else np.nan
