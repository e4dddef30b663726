"""Where learners jump, so that the twin's nodes can stop on each side.

Across a jump, the trapezoid rule's error shrinks slowly and changes by chance with the node count,
so two twins can agree and both be wrong.
"""

import numpy as np

import gridsocl as gs
from tests.twin.nodes import is_fixed

WITH_REWARDS = gs.learners.BASES["beta-thompson"], gs.learners.BASES["wsls"]
WITH_WATCHED = gs.learners.ADD_ONS["model-based"]
RATE_FOR_OTHERS_VALUES = 0.1


def declared(learner):
    """By parameter, the values at which a test's own learner says that `is_valid` may turn."""
    return getattr(learner, "jumps", {})


def is_smooth(learner, name):
    """A start is not, if it is compared with a reward or with another arm's."""
    compares = issubclass(learner, (*WITH_REWARDS, WITH_WATCHED))
    return not (name in declared(learner) or (name.startswith("q0") and compares))


def _starts(model):
    return {name: prior for name, prior in model.priors.items() if name.startswith("q0")}


def in_rewards(model, learners):
    """The fixed starting values, if a learner asks whether a reward is above them."""
    if not any(issubclass(learner, WITH_REWARDS) for learner in learners):
        return []
    return list(filter(is_fixed, _starts(model).values() or [model.q0]))


def in_starts(trials, model, learner, scale, hidden_rewards):
    """By the name of each starting value, the values at which the learner may jump."""
    found = {name: [] for name in _starts(model)}
    if issubclass(learner, WITH_REWARDS):
        is_hidden = trials.reward_hidden.any() or model.earlier
        rewards = [*trials.reward[~np.isnan(trials.reward)], *(hidden_rewards if is_hidden else [])]
        for values in found.values():
            values += [*rewards, *in_rewards(model, [learner])]
    if issubclass(learner, WITH_WATCHED) and len(found) > 1:
        names = [f"q0[{arm}]" for arm in trials.arms]
        for pulls in _pulls(trials, scale):
            starts = [model.priors[name] for name in names]
            theirs = [q0 + pull for q0, pull in zip(starts, pulls, strict=True) if is_fixed(q0)]
            for name, pull in zip(names, pulls, strict=True):
                found[name] += [value - pull for value in theirs]
    return found


def _pulls(trials, scale):
    """After each watched choice, how far the other's values are taken to lie from their starts."""
    pulls = np.zeros((len(trials.blocks), len(trials.arms)))
    for row in np.flatnonzero(trials.watched & ~trials.missed):
        block = trials.block_index[row]
        target = np.where(np.arange(len(trials.arms)) == trials.choice_index[row], scale, -scale)
        offered = True if trials.offered is None else trials.offered[row]
        pulls[block] += offered * RATE_FOR_OTHERS_VALUES * (target - pulls[block])
        yield pulls[block]
