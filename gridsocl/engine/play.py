"""Plays a learner forward, by the same rules that score it."""

import numpy as np

from gridsocl.engine import rules
from gridsocl.engine.jit import Array, kernel
from gridsocl.engine.sampling import pick


@kernel
def play(payouts: Array, q0: float, learning: Array, policy: Array, uniforms: Array) -> tuple:
    """The choices in one block where `payouts[t, arm]` is on offer, and the beliefs after each."""
    trials, n_arms = payouts.shape
    choices, history = np.empty(trials, np.int64), np.empty((trials, n_arms))
    beliefs, chances, last = np.full(n_arms, q0), np.empty((n_arms + 1, 1)), rules.NO_ARM
    for t in range(trials):
        rules.choice_probabilities(beliefs, last, policy, chances)
        choices[t] = last = pick(chances[:n_arms, 0], uniforms[t])
        rules.learn(beliefs, last, payouts[t, last], q0, learning)
        for arm in range(n_arms):
            history[t, arm] = beliefs[arm]
    return choices, history
