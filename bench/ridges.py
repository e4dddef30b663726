"""Fits of five to seven parameters to drawn people, beside a sampler that shares no code.

The reference walks a swarm to the square root of the posterior by tempering and Metropolis moves,
covers it with Student's t densities, and takes a long importance sample from those.
"""

import math
import time
from pathlib import Path

import numba
import numpy as np
import pandas as pd
from scipy import cluster, special, stats

import gridsocl as gs

NAMES = ["beta", "forgetting", "trace_rate", "stickiness", "alpha_pos", "alpha_neg", "lapse"]
LEARNERS = {
    5: "forgetting+trace",
    6: "asymmetric+forgetting+trace",
    7: "asymmetric+forgetting+trace+lapse",
}
_SWARM, _MOVES, _CLUSTERS, _DRAWS = 2000, 8, 16, 20_000


def _values(x: np.ndarray) -> np.ndarray:
    """[point, name], from latent points with five to seven columns."""
    values = np.zeros((len(x), len(NAMES)))
    values[:, : x.shape[1]] = special.ndtr(x)
    values[:, 0], values[:, 3] = 6 * np.exp(1.25 * x[:, 0]), 2 * x[:, 3]
    if x.shape[1] == 5:
        values[:, 5] = values[:, 4]
    return values


@numba.njit
def _run(
    values: np.ndarray, choice: np.ndarray, reward: np.ndarray, play: np.ndarray
) -> np.ndarray:
    """Log likelihoods. If `play[trial]` has three uniforms, the trials are filled in instead."""
    logs = np.zeros(len(values))
    for i in range(len(values)):
        beta, forgetting, trace_rate, stickiness, up, down, lapse = values[i]
        q, trace, product = np.full(2, 0.5), 0.0, 1.0
        for t in range(len(choice)):
            lean = beta * (q[1] - q[0]) + stickiness * trace
            if len(play):
                choice[t] = play[t, 0] < (1 - lapse) / (1 + math.exp(-lean)) + lapse / 2
                reward[t] = play[t, 1] < (play[t, 2] if choice[t] else 1 - play[t, 2])
            arm, side = choice[t], 2 * choice[t] - 1
            product *= (1 - lapse) / (1 + math.exp(min(-side * lean, 200))) + lapse / 2
            if product < 1e-100:
                logs[i], product = logs[i] + math.log(product), 1.0
            q[arm] += (up if reward[t] > q[arm] else down) * (reward[t] - q[arm])
            q[1 - arm] += forgetting * (0.5 - q[1 - arm])
            trace += trace_rate * (side - trace)
        logs[i] += math.log(product)
    return logs


def reference(choice: np.ndarray, reward: np.ndarray, size: int, rng: np.random.Generator) -> tuple:
    """The log evidence and each mean and sd; and the largest standard error of an sd."""

    def log_likelihood(x: np.ndarray) -> np.ndarray:
        return _run(_values(x), choice, reward, np.zeros((0, 3)))

    prior_sd = math.sqrt(2)  # of the square root of a standard normal
    x = rng.normal(0, prior_sd, (_SWARM, size))
    logs, power = log_likelihood(x), 0.0
    while power < 0.5:
        step = 0.5 - power
        while np.square(special.softmax(step * logs)).sum() > 2 / _SWARM:
            step *= 0.7
        picks = rng.choice(_SWARM, _SWARM, p=special.softmax(step * logs))
        x, logs, power = x[picks], logs[picks], power + step
        for _ in range(_MOVES * (1 if power < 0.5 else 5)):
            jumps = rng.permutation(x) - rng.permutation(x)
            moved = x + rng.choice([0.1, 0.3, 0.6], (_SWARM, 1)) * jumps
            new = log_likelihood(moved)
            gain = power * (new - logs) + (x**2 - moved**2).sum(axis=1) / 2 / prior_sd**2
            accepted = np.log(rng.random(_SWARM)) < gain
            x[accepted], logs[accepted] = moved[accepted], new[accepted]
    labels = cluster.vq.kmeans2(x / x.std(axis=0), _CLUSTERS, minit="++", rng=rng)[1]
    swarms = [x, *(x[labels == k] for k in range(_CLUSTERS) if (labels == k).sum() > 3 * size)]
    parts = [stats.multivariate_t(s.mean(axis=0), np.cov(s.T), df=5) for s in swarms]
    # The sd of beta comes from far up its prior's tail, so each part has a copy that reaches there.
    up = np.eye(size)[0] * x[:, 0].std()
    parts += [stats.multivariate_t(p.loc + up, p.shape + np.diag(up**2), df=5) for p in parts]
    x = np.vstack([part.rvs(_DRAWS, rng) for part in parts]).clip(-30, 30)
    log_density = special.logsumexp([part.logpdf(x) for part in parts], axis=0, b=_DRAWS)
    logs = log_likelihood(x) + stats.norm.logpdf(x).sum(axis=1) - log_density
    values = _values(x)[:, :size]
    mass = special.softmax(logs)
    mean = mass @ values
    sd = np.sqrt(mass @ (values - mean) ** 2)
    pulls = (np.square((values - mean) / sd) - 1) / 2
    return special.logsumexp(logs), np.c_[mean, sd], np.sqrt(mass**2 @ pulls**2).max()


def compared(seed: int) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    size, count = 5 + seed % 3, rng.choice([100, 300, 600])
    truth = rng.normal([-0.3, -1, 0, 0, 0, 0, -1.5], [0.3, 0.7, 1, 0.4, 0.7, 0.7, 0.4])[:size]
    choice, reward = np.zeros(count, int), np.zeros(count)
    play = np.c_[rng.random((count, 2)), np.full(count, rng.uniform(0.5, 0.7))]
    _run(_values(truth[None]), choice, reward, play)
    log_evidence, moments, own_error = reference(choice, reward, size, rng)

    names = NAMES[:size] if size > 5 else [*NAMES[:4], "alpha"]
    priors = dict.fromkeys(names, stats.uniform(0, 1))
    priors |= {"beta": stats.lognorm(1.25, scale=6), "stickiness": stats.norm(0, 2)}
    model = gs.Model(LEARNERS[size], reward_values=(0, 1), **priors)
    start = time.process_time()
    fit = gs.infer(gs.Trials(choice, reward, [0, 1]), model)
    gaps = np.abs(fit.summary().loc[names, ["mean", "sd"]].to_numpy() - moments) / moments[:, 1:]
    gap = max(gaps.max(), abs(fit.log_evidence_of_choices - log_evidence))
    return {
        "seconds": time.process_time() - start,
        "error": fit.error,
        "reference's se": own_error,
        "gap / error": gap / fit.error,
    }


def run(out: Path, seeds: range = range(30)) -> None:
    table = pd.DataFrame({seed: compared(seed) for seed in seeds}).T
    table.to_csv(out / "ridges.csv")
    print(table.agg(["median", "max"]).T.to_string(float_format="{:.3g}".format))
