"""Runs a learner's class on plain NumPy arrays, and sums over every way the trials may have gone.

It takes nothing from the engine. Rewards are two-valued, and each arm's chance is uniform.
"""

import itertools
from types import SimpleNamespace

import numpy as np
from scipy import special


def run(learner, values, trials, choice, reward, q0=0.5, scale=0.5):
    """Each trial's choice probabilities, and the states after it."""
    agent, n = learner(), len(trials.arms)
    vars(agent).update(values, q0=q0, reward_scale=scale)
    states, chances, history = {}, [], []
    for t, block in enumerate(trials.block_index):
        state = states.setdefault(block, {k: v * np.ones(n) for k, v in agent.start().items()})
        offered = np.ones(n) if trials.offered is None else 1.0 * trials.offered[t]
        known = {name: column[t] for name, column in trials.inputs.items()}
        known |= {"offered": offered, "arm": np.arange(n), "n_arms": n}
        given, shown = np.zeros(n), offered > 0  # a softmax is among the offers alone
        parts = ({k: v[shown] if np.ndim(v) else v for k, v in d.items()} for d in (state, known))
        given[shown] = agent.choose(*(SimpleNamespace(**part) for part in parts))
        chances.append(given / given.sum())
        if not trials.missed[t]:
            chosen = np.eye(n)[choice[t]]
            forgone = np.full(n, np.nan) if trials.forgone is None else trials.forgone[t]
            shown = ~np.isnan(forgone) * (1 - chosen)
            outcome = {"chosen": chosen, "reward": np.nan_to_num(reward[t], nan=q0)}
            outcome |= {"forgone": np.where(shown, forgone, q0), "forgone_shown": shown}
            trial = SimpleNamespace(**known, **outcome, reward_shown=1.0 * (reward[t] == reward[t]))
            step = agent.learn if trials.own[t] else agent.watch
            state |= {k: v * np.ones(n) for k, v in step(SimpleNamespace(**state), trial).items()}
        history.append(dict(state))
    return np.array(chances), history


def reward_evidence(trials, choice, reward):
    counts = np.ones((len(trials.blocks), len(trials.arms), 2))
    for t, block in enumerate(trials.block_index):
        paid = (
            np.full(len(trials.arms), np.nan)
            if trials.forgone is None
            else trials.forgone[t].copy()
        )
        paid[choice[t]] = reward[t]
        for arm in np.flatnonzero(paid == paid):
            counts[block, arm, int(paid[arm])] += 1
    return np.exp(special.betaln(counts[..., 0], counts[..., 1]).sum())


def summed(learner, values, trials):
    """The log evidence, and the posterior mean of each state after each trial."""
    options = [
        itertools.product(
            range(len(trials.arms)) if trials.choice_hidden[t] else [trials.choice_index[t]],
            (0, 1) if trials.reward_hidden[t] else [trials.reward[t]],
        )
        for t in range(len(trials))
    ]
    total, means = 0.0, {}
    for path in itertools.product(*options):
        choice, reward = map(np.array, zip(*path, strict=True))
        chances, history = run(learner, values, trials, choice, reward)
        weight = chances[np.arange(len(trials)), choice][trials.own].prod()
        weight *= reward_evidence(trials, choice, reward)
        total += weight
        for name in history[0]:
            means[name] = means.get(name, 0) + weight * np.array([h[name] for h in history])
    return np.log(total), {name: sums / total for name, sums in means.items()}
