"""Estimators turn a watched game into counts, which the player adds to its own."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gridsocl.asteroids.ideal import IdealObserver
from gridsocl.asteroids.network import Network
from gridsocl.asteroids.players import Counts, Shots, thompson
from gridsocl.asteroids.task import Task
from gridsocl.data import Trials
from gridsocl.engine import Array
from gridsocl.errors import InputError
from gridsocl.model import Model
from gridsocl.posterior import infer

Estimator = Callable[[Shots, int], Counts]  # the games watched, and the number of arms


def naive(watched: Shots, n_arms: int) -> Counts:
    """Counts the teacher's shots as one's own.

    Parameters
    ----------
    watched
        Each `arm` and `reward`, over (game, shot).
    n_arms
        In a zone.

    Returns
    -------
    Counts
        `wins` and `losses`, over (game, arm).
    """
    return watched.counts(n_arms)


def features(watched: Shots, n_arms: int, with_rewards: bool) -> Array:
    """A network's input for each game: one-hot choices, and then the rewards if it sees them."""
    games, shots = watched.arm.shape
    inputs = np.zeros((games, shots * (n_arms + with_rewards)), np.float32)
    inputs[np.arange(games)[:, None], np.arange(shots) * n_arms + watched.arm] = 1
    if with_rewards:
        inputs[:, shots * n_arms :] = watched.reward
    return inputs


@dataclass(frozen=True)
class Hybrid:
    """A network's guess at all the teacher's counts, those from before the game included.

    Parameters
    ----------
    network
        As `train_hybrid` trains it.
    """

    network: Network

    def __call__(self, watched: Shots, n_arms: int) -> Counts:
        shots, inputs = watched.arm.shape[1], len(self.network.weights[0])
        sizes = shots * n_arms, shots * (n_arms + 1)
        if inputs not in sizes or len(self.network.biases[-1]) != 2 * n_arms:
            raise InputError(f"The network was not trained for {n_arms} arms and {shots} shots.")
        guess = self.network(features(watched, n_arms, with_rewards=inputs == sizes[1]))
        return Counts(*np.split(np.round(np.maximum(guess, 0)).astype(float), 2, axis=1))


class TrainingSet(NamedTuple):
    task: Task
    training: Shots
    validation: Shots


def training_set(task: Task, bandits: int = 10_000, runs: int = 10, seed: int = 0) -> TrainingSet:
    """Thompson runs on bandits with uniform payoffs, and a tenth as many for validation.

    Parameters
    ----------
    task
        Which gives the arms and the length of a run.
    bandits, runs
        How many bandits, and how many runs on each.
    seed
        The same seed gives the same runs.

    Returns
    -------
    TrainingSet
    """
    rng = np.random.default_rng(seed)

    def sequences(count: int) -> Shots:
        payoffs = np.repeat(rng.random((count, task.arms)), runs, axis=0)
        return thompson(payoffs, Counts.zero(payoffs.shape), task.teacher_steps, rng)

    return TrainingSet(task, sequences(bandits), sequences(max(bandits // 10, 1)))


def train_hybrid(
    data: TrainingSet, with_rewards: bool, hidden: int = 256, epochs: int = 12, seed: int = 0
) -> Hybrid:
    """Train the choice-only or choice-reward estimator. Each epoch cuts fresh windows.

    Parameters
    ----------
    data
        From `training_set`.
    with_rewards
        Whether the network sees the teacher's rewards.
    hidden, epochs, seed
        The hidden units, the passes over the data, and the seed of the training.

    Returns
    -------
    Hybrid
    """
    rng, task = np.random.default_rng(seed), data.task

    def windows(runs: Shots, rows: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        arm, reward = runs.arm[rows], runs.reward[rows]
        ends = rng.integers(task.shots, task.teacher_steps + 1, (len(rows), 1))
        shown = Shots(
            *(np.take_along_axis(a, ends + np.arange(-task.shots, 0), 1) for a in (arm, reward))
        )
        # Shots after the window go to a spare arm, which is then dropped.
        so_far = Shots(np.where(np.arange(task.teacher_steps) < ends, arm, task.arms), reward)
        targets = np.hstack([part[:, :-1] for part in so_far.counts(task.arms + 1)])
        return features(shown, task.arms, with_rewards), targets.astype(np.float32)

    rows = np.arange(len(data.validation.arm))
    validation = windows(data.validation, rows, np.random.default_rng(0))
    network = Network.random([validation[0].shape[1], hidden, 2 * task.arms], rng)
    size = len(data.training.arm)
    network.train(lambda rows: windows(data.training, rows, rng), size, validation, rng, epochs)
    return Hybrid(network)


@dataclass(frozen=True)
class GridObserver:
    """Fits a Q-learner to the watched game, with no training.

    An arm shot n times, whose final Q has posterior mean q, counts n * q wins among n shots.

    Parameters
    ----------
    model
        The learner that the teacher is taken to be, for rewards of 0 and 1.
    """

    model: Model = field(default_factory=lambda: Model(reward_values=(0, 1)))
    _values: dict[tuple, Array] = field(default_factory=dict, init=False, repr=False)

    def __call__(self, watched: Shots, n_arms: int) -> Counts:
        values = np.empty((len(watched.arm), n_arms))
        for row, (arm, reward) in enumerate(zip(*watched, strict=True)):
            key = n_arms, *arm, *reward  # every player and seed watches the same games
            if key not in self._values:
                posterior = infer(Trials(arm, reward, range(n_arms)), self.model, tolerance=0.02)
                self._values[key] = posterior.beliefs(mass=None)["mean"].to_numpy()[-1]
            values[row] = self._values[key]
        pulls, values = np.add(*watched.counts(n_arms)), np.clip(values, 0, 1)
        return Counts(pulls * values, pulls * (1 - values))


def standard_estimators(data: TrainingSet, seed: int = 0) -> dict[str, Estimator]:
    """The paper's three estimators, freshly trained, and the ideal observer.

    Parameters
    ----------
    data, seed
        As in `train_hybrid`.

    Returns
    -------
    dict
        "naive", "choice-only", "choice-reward" and "ideal", which sees the rewards.
    """
    return {
        "naive": naive,
        "choice-only": train_hybrid(data, with_rewards=False, seed=seed),
        "choice-reward": train_hybrid(data, with_rewards=True, seed=seed),
        "ideal": IdealObserver(task=data.task),
    }
