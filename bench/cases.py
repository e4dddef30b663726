"""Seeded data sets that are hard in different ways, for checking the stated error."""

import numpy as np
from scipy import stats

import gridsocl as gs

HARDNESS = (
    "plain",
    "slow",
    "fast",
    "greedy",
    "outlier",
    "long-run",
    "rare-arm",
    "three-arms",
    "blocks",
)
CENSORING = ("none", "choices", "rewards", "both", "mixed")


def hide(trials: gs.Trials, censoring: str, numbers: list[int]) -> gs.Trials:
    if censoring == "mixed":
        return gs.censor(trials, choices=numbers[0::3], rewards=numbers[1::3], both=numbers[2::3])
    return trials if censoring == "none" else gs.censor(trials, **{censoring: numbers})  # type: ignore[arg-type]


def hard_case(
    hardness: str, censoring: str, seed: int, size: int = 40
) -> tuple[gs.Trials, gs.Model]:
    """Even seeds pay Gaussian rewards under the paper's model, and odd seeds pay 0 or 1."""
    rng = np.random.default_rng([HARDNESS.index(hardness), CENSORING.index(censoring), seed])
    is_binary, n_arms = seed % 2, 3 if hardness == "three-arms" else 2
    if is_binary:
        model = gs.Model(reward_values=(0, 1), beta=stats.halfnorm(scale=5))
        mu, beta = rng.uniform(0.1, 0.9, n_arms), rng.uniform(1, 6)
    else:
        model = gs.Model.paper()
        spread = rng.choice([1, 3, 9])
        mu, beta = rng.uniform(-spread, spread, n_arms), rng.uniform(0.5, 2) / spread
    alpha = {"slow": 0.005, "fast": 0.995}.get(hardness, rng.uniform(0.05, 0.7))
    beta = 50 if hardness in ("greedy", "rare-arm") else beta
    blocks = 5 if hardness == "blocks" else 1
    trials = gs.simulate(model, size, blocks=blocks, mu=mu, alpha=alpha, beta=beta, seed=rng).trials
    if hardness == "blocks":
        numbers = 1 + rng.choice(len(trials), len(trials) // 4, replace=False)
        return hide(trials, censoring, numbers.tolist()), model

    choice, reward = trials.choice, trials.reward.copy()
    if hardness == "outlier" and not is_binary:
        row = rng.integers(size)
        reward[row] -= 8 * np.sign(reward[row])
    if hardness == "rare-arm":
        choice = ["A"] * size
        choice[rng.integers(size)] = rng.choice(["A", "B"])
    trials = gs.Trials(choice, reward, trials.arms)
    if hardness == "long-run":
        first = int(rng.integers(1, size // 2))
        return hide(trials, censoring, list(range(first, first + size * 2 // 5))), model
    count = int(rng.integers(1, size // 4 + 1))
    return hide(trials, censoring, (1 + rng.choice(size, count, replace=False)).tolist()), model


def true_error(posterior: gs.Posterior, tighter: gs.Posterior) -> float:
    ours, best = posterior.statistics()[:, :2], tighter.statistics()[:, :2]
    gaps = np.abs(ours - best) / best[:, 1:]
    return float(max(gaps.max(), abs(posterior.log_evidence - tighter.log_evidence)))
