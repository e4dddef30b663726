"""What does watching earn? A simulated watcher takes turns with a demonstrator at one bandit."""

import itertools
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import gridsocl as gs

GAMES = int(sys.argv[1]) if len(sys.argv) > 1 else 200
ARMS = list("ABCD")
ROUNDS = 15
LONE_PLAYERS = 1000
TIE_BREAK = 1e-9
BETAS = (0.5, 3, 20)  # the demonstrator's skill: from nearly random to nearly greedy
HIDDEN: dict[str, dict] = {
    "nothing": {},
    "the rewards": {"rewards": 1.0},
    "the choices": {"choices": 1.0},
}
MODEL = gs.Model(reward_values=(0, 1))  # The watcher knows neither the skill nor the means.


def watching(shown: gs.Trials, means: np.ndarray, rng: np.random.Generator) -> float:
    """The expected reward of a watcher who always takes the arm that it thinks pays most."""
    observer = gs.Observer(MODEL, ARMS)
    earned = 0.0
    for turn in range(ROUNDS):
        observer.update(shown.choice[turn], shown.reward[turn])
        beliefs = observer.beliefs()
        arm = int(np.argmax([beliefs[f"mu[{name}]"] for name in ARMS]))
        observer.update(ARMS[arm], float(rng.random() < means[arm]), own=True)
        earned += means[arm]
    return earned / ROUNDS


def learning_alone(means: np.ndarray, rng: np.random.Generator) -> float:
    """The same with nobody to watch, when beliefs are Beta counts. It averages many players."""
    players = np.arange(LONE_PLAYERS)
    wins = np.ones((LONE_PLAYERS, len(ARMS)))
    tries = 2 * wins
    earned = 0.0
    for _ in range(ROUNDS):
        arm = (wins / tries + TIE_BREAK * rng.random(wins.shape)).argmax(axis=1)
        wins[players, arm] += rng.random(LONE_PLAYERS) < means[arm]
        tries[players, arm] += 1
        earned += means[arm].mean()
    return earned / ROUNDS


rows = []
for game in range(GAMES):
    rng = np.random.default_rng(game)
    means = rng.random(len(ARMS))
    alone = learning_alone(means, rng)
    for beta, (hidden, hide) in itertools.product(BETAS, HIDDEN.items()):
        played = gs.simulate(MODEL, ROUNDS, mu=means, alpha=0.3, beta=beta, seed=[game, 1]).trials
        # A copier repeats the choice that it has just seen. If it sees none, it can only guess.
        copying = means.mean() if "choices" in hide else means[played.choice_index].mean()
        earned = watching(gs.censor(played, **hide), means, rng)
        rows.append((hidden, beta, earned - alone, earned - copying))

gains = pd.DataFrame(rows, columns=["hidden", "beta", "learning alone", "copying"])
cells = gains.groupby(["hidden", "beta"], sort=False).agg(["mean", "sem"])
print(cells.round(3).to_string())

figure, axes = plt.subplots(1, 2, figsize=(9, 3.4), sharey=True, layout="constrained")
for ax, rival in zip(axes, ("learning alone", "copying"), strict=True):
    for offset, (hidden, marker) in enumerate(zip(HIDDEN, "osD", strict=True)):
        cell = cells[rival].loc[hidden]
        at = np.arange(len(BETAS)) + 0.06 * (offset - 1)
        ax.errorbar(at, cell["mean"], 1.96 * cell["sem"], marker=marker, label=f"{hidden} hidden")
    ax.axhline(0, color="grey", lw=0.8)
    ax.set_xticks(range(len(BETAS)), map(str, BETAS))
    ax.set(title=f"Over {rival}", xlabel="the demonstrator's skill (β)")
axes[0].set_ylabel("the watcher's gain in reward a trial")
axes[0].legend(frameon=False)
figure.savefig("watcher.png", dpi=90)
