"""The ideal observer beside the networks: squared error on the teacher's counts, in fresh games."""

import time
from pathlib import Path

import numpy as np
import pandas as pd

from gridsocl import asteroids, engine
from gridsocl.asteroids.estimators import features
from gridsocl.asteroids.players import Counts, Shots

_MANY_PARTICLES = 1 << 12


def _fresh_games(task: asteroids.Task, count: int, seed: int) -> tuple[Shots, np.ndarray]:
    """Windows like those that the networks train on, and the true counts at their ends."""
    rng = np.random.default_rng([seed, count])
    payoffs = rng.random((count, task.arms))
    arm, reward = asteroids.thompson(payoffs, Counts.zero(payoffs.shape), task.teacher_steps, rng)
    ends = rng.integers(task.shots, task.teacher_steps + 1, (count, 1))
    window = ends + np.arange(-task.shots, 0)
    shown = Shots(np.take_along_axis(arm, window, 1), np.take_along_axis(reward, window, 1))
    so_far = Shots(np.where(np.arange(task.teacher_steps) < ends, arm, task.arms), reward)
    return shown, np.hstack([part[:, :-1] for part in so_far.counts(task.arms + 1)])


def run(out: Path, count: int = 1000, first: int = 0) -> None:
    """`below_network` is the share by which an error is lower than the unrounded network's."""
    task = asteroids.Task()
    shown, truth = _fresh_games(task, count, first)
    data = asteroids.training_set(task, seed=first)
    rows = []
    for with_rewards in (True, False):
        network = asteroids.train_hybrid(data, with_rewards, seed=first).network
        guess = np.maximum(network(features(shown, task.arms, with_rewards)), 0)
        of_network = np.square(guess - truth).mean(axis=1)
        row: dict[str, object] = {"with_rewards": with_rewards}
        rows.append(row | {"estimator": "network", "squared_error": of_network.mean()})
        for particles in (None, _MANY_PARTICLES):
            observer = asteroids.IdealObserver(with_rewards, task, particles)
            observer(_fresh_games(task, 1, first)[0], task.arms)
            start = time.process_time()
            with engine.limit_threads(1):
                errors = np.square(np.hstack(observer(shown, task.arms)) - truth).mean(axis=1)
            gains = (of_network - errors) / of_network.mean()
            found = {
                "estimator": f"ideal, {particles or 'its usual'} particles",
                "squared_error": errors.mean(),
                "below_network": gains.mean(),
                "its_se": gains.std() / np.sqrt(count),
                "ms_a_game": 1000 * (time.process_time() - start) / count,
            }
            rows.append(row | found)
    table = pd.DataFrame(rows)
    table.to_csv(out / "ideal.csv", index=False)
    print(table.round(3).to_string(index=False))
