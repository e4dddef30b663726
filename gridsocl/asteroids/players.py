"""Players of one game. Each takes many zones at once, with the counts it starts from."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gridsocl.engine import Array, kernel
from gridsocl.errors import InputError


class Counts(NamedTuple):
    """Shots that paid and shots that did not, as [zone, arm]."""

    wins: Array
    losses: Array

    @classmethod
    def zero(cls, shape: tuple[int, ...]) -> "Counts":
        return cls(np.zeros(shape), np.zeros(shape))

    def plus(self, other: "Counts") -> "Counts":
        return Counts(self.wins + other[0], self.losses + other[1])


class Shots(NamedTuple):
    """As [zone, shot]."""

    arm: Array
    reward: Array

    def counts(self, n_arms: int) -> Counts:
        cell = (np.arange(len(self.arm))[:, None] * n_arms + self.arm).ravel()
        size = len(self.arm) * n_arms
        wins = np.bincount(cell, self.reward.ravel(), size).reshape(-1, n_arms)
        return Counts(wins, np.bincount(cell, minlength=size).reshape(-1, n_arms) - wins)


Player = Callable[[Array, Counts, int, np.random.Generator], Shots]  # payoffs, counts, shots, rng


@kernel
def _thompson(
    payoffs: Array, counts: Counts, shots: int, stays: bool, rng: np.random.Generator
) -> tuple[Array, Array]:
    arms, rewards = (
        np.empty((len(payoffs), shots), np.int8),
        np.empty((len(payoffs), shots), np.int8),
    )
    for zone in range(len(payoffs)):
        wins, losses, arm, paid = counts.wins[zone].copy(), counts.losses[zone].copy(), 0, False
        for shot in range(shots):
            if not (stays and paid):
                best = -1.0
                for candidate in range(len(wins)):
                    sample = rng.beta(1 + wins[candidate], 1 + losses[candidate])
                    if sample > best:
                        arm, best = candidate, sample
            paid = rng.random() < payoffs[zone, arm]
            wins[arm] += paid
            losses[arm] += not paid
            arms[zone, shot], rewards[zone, shot] = arm, paid
    return arms, rewards


def thompson(payoffs: Array, counts: Counts, shots: int, rng: np.random.Generator) -> Shots:
    """Thompson sampling from Beta(1 + wins, 1 + losses).

    Parameters
    ----------
    payoffs
        Each arm's chance of paying, over (zone, arm).
    counts
        The wins and losses to start from.
    shots
        How many to take.
    rng
        A NumPy generator.

    Returns
    -------
    Shots
        Each `arm` and `reward`, over (zone, shot).
    """
    return Shots(*_thompson(payoffs, counts, shots, False, rng))


def stay_after_win(payoffs: Array, counts: Counts, shots: int, rng: np.random.Generator) -> Shots:
    """Shoots the same arm again after a win, and otherwise samples as `thompson` does.

    Parameters
    ----------
    payoffs
        Each arm's chance of paying, over (zone, arm).
    counts
        The wins and losses to start from.
    shots
        How many to take.
    rng
        A NumPy generator.

    Returns
    -------
    Shots
        Each `arm` and `reward`, over (zone, shot).
    """
    return Shots(*_thompson(payoffs, counts, shots, True, rng))


@kernel
def _ucb(
    payoffs: Array, counts: Counts, shots: int, bonus: float, warm_up: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    arms, rewards = (
        np.empty((len(payoffs), shots), np.int8),
        np.empty((len(payoffs), shots), np.int8),
    )
    for zone in range(len(payoffs)):
        wins, pulls = counts.wins[zone].copy(), counts.wins[zone] + counts.losses[zone]
        for shot in range(shots):
            total, arm, best = pulls.sum(), 0, -1e300
            for candidate in range(len(wins)):
                n = pulls[candidate]
                if total < warm_up or n == 0:
                    score = 1e3 - n
                else:
                    score = wins[candidate] / n + bonus * math.sqrt(math.log(max(total, 1)) / n)
                score += 1e-9 * rng.random()  # breaks ties
                if score > best:
                    arm, best = candidate, score
            paid = rng.random() < payoffs[zone, arm]
            wins[arm] += paid
            pulls[arm] += 1
            arms[zone, shot], rewards[zone, shot] = arm, paid
    return arms, rewards


@dataclass(frozen=True)
class UCB:
    """A player that maximises Q + bonus * sqrt(ln t / N), taking unpulled arms first.

    Parameters
    ----------
    bonus
        The weight of the uncertainty.
    warm_up
        It pulls the least-pulled arm until there are this many pulls an arm in all, watched ones
        included.
    """

    bonus: float = 0.3
    warm_up: int = 2

    def __call__(
        self, payoffs: Array, counts: Counts, shots: int, rng: np.random.Generator
    ) -> Shots:
        warm_up = self.warm_up * payoffs.shape[1]
        return Shots(*_ucb(payoffs, counts, shots, float(self.bonus), warm_up, rng))


@dataclass(frozen=True)
class Chooser:
    """Makes a player of a plain function `choose(wins, losses, rng) -> arm`.

    Parameters
    ----------
    choose
        Takes one zone's wins and losses by arm, and a generator. Returns an arm's position.
    """

    choose: Callable[[Array, Array, np.random.Generator], int]

    def __call__(
        self, payoffs: Array, counts: Counts, shots: int, rng: np.random.Generator
    ) -> Shots:
        played = Shots(*np.zeros((2, len(payoffs), shots), np.int8))
        for zone, (wins, losses) in enumerate(zip(*map(np.copy, counts), strict=True)):
            for shot in range(shots):
                arm = self.choose(wins, losses, rng)
                if not 0 <= arm < len(wins):
                    raise InputError(f"The player chose arm {arm} of {len(wins)}.")
                paid = rng.random() < payoffs[zone, arm]
                (wins if paid else losses)[arm] += 1
                played.arm[zone, shot], played.reward[zone, shot] = arm, paid
        return played


PLAYERS: dict[str, Player] = {"thompson": thompson, "ucb": UCB(), "stay-after-win": stay_after_win}
