"""Plays a learner forward, by the same rules that score it."""

import numpy as np

from gridsocl.engine import rules
from gridsocl.engine.jit import Array, kernel
from gridsocl.engine.sampling import pick


@kernel
def play(
    payouts: Array,
    block: Array,
    missed: Array,
    n_blocks: int,
    q0: float,
    learning: Array,
    policy: Array,
    uniforms: Array,
) -> tuple[Array, Array]:
    """The choices made where `payouts[t, arm]` is on offer, and the beliefs after each trial."""
    trials, n_arms = payouts.shape
    choices, history = np.full(trials, rules.NO_ARM), np.empty((trials, n_arms))
    beliefs, lasts = np.full((n_blocks, n_arms), q0), np.full(n_blocks, rules.NO_ARM)
    chances = np.empty((n_arms + 1, 1))
    for t in range(trials):
        own = beliefs[block[t]]
        if not missed[t]:
            rules.choice_probabilities(own, lasts[block[t]], policy, chances)
            choices[t] = lasts[block[t]] = pick(chances[:n_arms, 0], uniforms[t])
            rules.learn(own, choices[t], payouts[t, choices[t]], q0, learning)
        for arm in range(n_arms):
            history[t, arm] = own[arm]
    return choices, history
