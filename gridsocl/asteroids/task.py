"""Zones, teachers and conditions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from gridsocl.asteroids.players import Counts, Shots, thompson
from gridsocl.data import MAX_ARMS
from gridsocl.engine import Array
from gridsocl.errors import InputError

# The paper states one range for the best arm, and its published results behave like another.
BEST_ARM = {"stated": (0.75, 1.0), "inferred": (0.8, 0.9)}
# Bands of rank among Thompson runs that give watch games like those which the study showed.
# `python -m paper_figures teachers` derives them.
TYPICAL_TEACHERS = {"novice": (0.0, 0.75), "expert": (0.35, 0.8)}
NO_TEACHER = "no teacher"


@dataclass(frozen=True)
class Condition:
    """What a participant does in one zone.

    Parameters
    ----------
    games
        "play" and "watch" in order, with spaces between.
    teacher
        "novice" or "expert", if any game is watched.
    """

    games: str  # "play" and "watch" in order, with spaces between
    teacher: str = NO_TEACHER

    def __post_init__(self) -> None:
        if not self.games.split() or set(self.games.split()) - {"play", "watch"}:
            raise InputError(
                f"Games are 'play' or 'watch', such as 'watch play', not {self.games!r}."
            )
        if "watch" in self.games and self.teacher not in ("novice", "expert"):
            raise InputError("A watch game needs a 'novice' or an 'expert' teacher.")


CONDITIONS = (
    Condition("play play play"),
    Condition("play watch play", "expert"),
    Condition("play watch play", "novice"),
    Condition("watch play play", "expert"),
    Condition("watch play play", "novice"),
)


@dataclass(frozen=True, eq=False)
class Design:
    """What each participant met. A visit is one participant's games in one zone.

    Parameters
    ----------
    visits
        A row for each visit: participant, zone, condition, teacher and best_arm.
    games
        Each visit's list of "play" and "watch".
    payoffs
        Each arm's chance of paying, over (visit, arm).
    shots
        Over (visit, game, shot): the teacher's in watch games, and a log's in play games.
    """

    visits: pd.DataFrame  # participant, zone, condition, teacher, best_arm
    games: list[list[str]]  # by visit
    payoffs: Array  # [visit, arm]
    shots: Shots  # [visit, game, shot]: the teacher's in watch games, and a log's in play games


@dataclass(frozen=True)
class Task:
    """The zones, teachers and conditions of a study; by default the paper's.

    Parameters
    ----------
    arms, poor_arms
        How many arms a zone has, and how many are poor. One is the best, and the rest middling.
    shots
        In each game.
    poor, middling
        The ranges from which those arms' chances of paying are drawn.
    best_arm
        "inferred", "stated" or such a range.
    teacher_steps, teachers_per_zone
        A novice shows the first `shots` of this many Thompson steps, and an expert the last. A zone
        stores this many of each.
    typical_teachers, teacher_bands
        Whether to keep only the runs in these bands of rank, by expected reward.
    live_rewards
        Whether the teacher's rewards are drawn afresh when it is watched.
    conditions
        Those that each participant meets.
    """

    arms: int = 12
    poor_arms: int = 3
    shots: int = 24
    poor: tuple[float, float] = (0.0, 0.2)
    middling: tuple[float, float] = (0.45, 0.55)
    best_arm: str | tuple[float, float] = "inferred"
    teacher_steps: int = 72
    teachers_per_zone: int = 20
    typical_teachers: bool = True
    live_rewards: bool = True
    conditions: Sequence[Condition] = CONDITIONS
    teacher_bands: Mapping[str, tuple[float, float]] = field(
        default_factory=TYPICAL_TEACHERS.copy, hash=False
    )

    def __post_init__(self) -> None:
        if not (2 <= self.arms <= MAX_ARMS and 0 <= self.poor_arms < self.arms):
            raise InputError(f"A zone has 2 to {MAX_ARMS} arms, and at least one that is not poor.")
        if self.teachers_per_zone < 1:
            raise InputError("A zone needs at least one teacher.")
        bands = [self.teacher_bands.get(name, (1, 0)) for name in TYPICAL_TEACHERS]
        if not all(0 <= low < high <= 1 for low, high in bands):
            raise InputError("`teacher_bands` gives 'novice' and 'expert' a range within (0, 1).")
        if not 1 <= self.shots <= self.teacher_steps:
            raise InputError(f"A game has from 1 to `teacher_steps` ({self.teacher_steps}) shots.")
        if isinstance(self.best_arm, str) and self.best_arm not in BEST_ARM:
            raise InputError("`best_arm` is 'inferred', 'stated' or a range such as (0.7, 0.8).")
        if not all(0 <= low <= high <= 1 for low, high in (self.poor, self.middling, self.best)):
            raise InputError("Payoffs are probabilities, given as a range (low, high).")

    @property
    def best(self) -> tuple[float, float]:
        """The range from which the best arm's chance of paying is drawn."""
        return BEST_ARM[self.best_arm] if isinstance(self.best_arm, str) else self.best_arm

    @property
    def label(self) -> str:
        """Which range the best arm has. Every result carries it."""
        name = self.best_arm if isinstance(self.best_arm, str) else "custom"
        return f"{name} U({self.best[0]:g}, {self.best[1]:g})"

    def zones(self, count: int, rng: np.random.Generator) -> Array:
        """Draw zones.

        Parameters
        ----------
        count
            How many zones.
        rng
            A NumPy generator.

        Returns
        -------
        ndarray
            Each arm's chance of paying, over (zone, arm), with the arms shuffled.
        """
        middling = self.arms - self.poor_arms - 1
        low, high = np.transpose(
            [self.poor] * self.poor_arms + [self.middling] * middling + [self.best]
        )
        return rng.permuted(rng.uniform(low, high, (count, self.arms)), axis=1)

    def teachers(self, payoffs: Array, rng: np.random.Generator) -> dict[str, Shots]:
        """Draw each zone's stored teachers.

        Parameters
        ----------
        payoffs
            As `zones` gives.
        rng
            A NumPy generator.

        Returns
        -------
        dict
            The shots of "novice" and "expert", over (zone, teacher, shot).
        """
        kept, runs = self.teachers_per_zone, 3 * self.teachers_per_zone
        repeated = np.repeat(payoffs, runs, axis=0)
        arm, reward = thompson(repeated, Counts.zero(repeated.shape), self.teacher_steps, rng)
        chances, stored = np.take_along_axis(repeated, arm.astype(np.intp), axis=1), {}
        for name, window in (("novice", slice(self.shots)), ("expert", slice(-self.shots, None))):
            order = chances[:, window].sum(axis=1).reshape(-1, runs).argsort(axis=1, kind="stable")
            low, high = self.teacher_bands[name] if self.typical_teachers else (0, 1)
            ranks = runs * (low + (high - low) * (np.arange(kept) + 0.5) / kept)
            rows = order[:, ranks.astype(int)] + runs * np.arange(len(payoffs))[:, None]
            stored[name] = Shots(arm[rows][..., window], reward[rows][..., window])
        return stored

    def design(
        self, participants: int = 153, repeats: int = 2, zones: int = 100, seed: int = 0
    ) -> Design:
        """Each participant meets every condition `repeats` times, in zones from a shared pool.

        Parameters
        ----------
        participants, repeats
            How many people, and how often each meets a condition.
        zones
            The size of the pool.
        seed
            The same seed gives the same design.

        Returns
        -------
        Design
        """
        rng, each = np.random.default_rng(seed), repeats * len(self.conditions)
        if min(participants, repeats) < 1 or zones < each:
            raise InputError(f"A design needs a participant, a repeat and at least {each} zones.")
        pool = self.zones(zones, rng)
        met = np.concatenate([rng.permutation(zones)[:each] for _ in range(participants)])
        payoffs, teachers = pool[met], self.teachers(pool, rng)
        order = np.concatenate([rng.permutation(each) for _ in range(participants)])
        conditions = [self.conditions[index // repeats] for index in order]
        games = [condition.games.split() for condition in conditions]
        shots = Shots(*np.zeros((2, len(games), max(map(len, games)), self.shots), np.int8))
        for name, stored in teachers.items():
            rows = np.array([condition.teacher == name for condition in conditions])
            picks = (
                met[rows, None],
                rng.integers(self.teachers_per_zone, size=shots.arm[rows].shape[:2]),
            )
            shots.arm[rows], shots.reward[rows] = stored.arm[picks], stored.reward[picks]
        if self.live_rewards:
            chances = payoffs[np.arange(len(met))[:, None, None], shots.arm]
            shots.reward[:] = rng.random(chances.shape) < chances
        visits = {
            "participant": np.repeat(np.arange(1, participants + 1), each),
            "zone": np.tile(np.arange(each), participants),
            "condition": [condition.games for condition in conditions],
            "teacher": [condition.teacher for condition in conditions],
            "best_arm": self.label,
        }
        return Design(pd.DataFrame(visits), games, payoffs, shots)
