"""The posterior that the study's networks approximate, from the package's own filter."""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from gridsocl import engine
from gridsocl.asteroids.players import Counts, Shots
from gridsocl.asteroids.task import Task
from gridsocl.data import Trials
from gridsocl.engine import Array
from gridsocl.errors import InputError
from gridsocl.model import Model

_USUAL_PARTICLES = 1024  # four times as many lower the squared error by only 1.5%
_FEWEST_PARTICLES = 128
_MOST_PARTICLES = 1 << 16
_GAMES_REMEMBERED = 1 << 14  # every player of a study watches the same games


@dataclass(frozen=True)
class IdealObserver:
    """The posterior mean of all the teacher's counts, those from before the game included.

    It needs no training. It assumes what the networks are trained on: a Thompson player, arms whose
    chances are uniform on (0, 1), and a game that is equally likely to start at any of its steps.

    Parameters
    ----------
    with_rewards
        Whether it sees the teacher's rewards.
    task
        The one that is watched, which gives the most steps that a teacher has played.
    particles
        For each game. Time grows in proportion, and the excess squared error falls. By default
        1,024, or twice that without rewards, which must then be summed out too.

    Examples
    --------
    >>> shots = gs.asteroids.players.Shots(np.full((1, 24), 3), np.ones((1, 24)))
    >>> bool(gs.asteroids.IdealObserver()(shots, 12).wins[0, 3] > 40)
    True
    """

    with_rewards: bool = True
    task: Task = field(default_factory=Task)
    particles: int | None = None

    def __post_init__(self) -> None:
        if isinstance(self.with_rewards, Task):
            raise InputError("Name the task, as in IdealObserver(task=task).")
        if (
            self.particles is not None
            and not _FEWEST_PARTICLES <= self.particles <= _MOST_PARTICLES
        ):
            raise InputError(f"Give from {_FEWEST_PARTICLES} to {_MOST_PARTICLES:,} particles.")

    def __call__(self, watched: Shots, n_arms: int) -> Counts:
        """The teacher's `wins` and `losses` over (game, arm), from its shots over (game, shot)."""
        n_games, n_shots = watched.arm.shape
        most_earlier = max(self.task.teacher_steps - n_shots, 0)
        particles = self.particles or _USUAL_PARTICLES * (1 if self.with_rewards else 2)

        def counts_of(game: int) -> Array:
            arms = tuple(watched.arm[game].tolist())
            rewards = tuple(watched.reward[game].tolist()) if self.with_rewards else None
            return _mean_counts(arms, rewards, n_arms, most_earlier, particles)

        counts = np.reshape(list(engine.in_threads(counts_of, range(n_games))), (-1, 2, n_arms))
        return Counts(counts[:, 0], counts[:, 1])


@lru_cache(maxsize=16)
def _teacher(most_earlier: int) -> Model:
    return Model("beta-thompson", reward_values=(0, 1), earlier=range(most_earlier + 1))


@lru_cache(maxsize=_GAMES_REMEMBERED)
def _mean_counts(
    arms: tuple, rewards: tuple | None, n_arms: int, most_earlier: int, particles: int
) -> Array:
    """[(wins, losses), arm]."""
    model = _teacher(most_earlier)
    trials = Trials(arms, rewards or [None] * len(arms), range(n_arms))
    states = engine.final_states(model.problem(trials), particles)
    counts = states[[model.rule.graph.states.index(name) for name in ("wins", "losses")]]
    # The arms that were never shot are alike, so their average has less noise than each has.
    is_unseen = ~np.isin(np.arange(n_arms), arms)
    if is_unseen.any():
        counts[:, is_unseen] = counts[:, is_unseen].mean(axis=1, keepdims=True)
    return counts
