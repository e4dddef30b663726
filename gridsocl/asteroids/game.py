"""The game's rules and state. `window` draws it."""

import numpy as np

from gridsocl.asteroids.logs import ShotLog
from gridsocl.asteroids.task import Task
from gridsocl.files import PathName


class Game:
    """One participant's session: every condition `repeats` times, each in a zone of its own."""

    def __init__(
        self,
        task: Task | None = None,
        log: PathName | None = None,
        participant: str = "1",
        repeats: int = 2,
        seed: int | None = None,
    ) -> None:
        self.task, self._rng = task or Task(), np.random.default_rng(seed)
        zones = max(100, repeats * len(self.task.conditions))
        self.design = self.task.design(1, repeats, zones, int(self._rng.integers(1 << 32)))
        self._log = ShotLog(log, participant, self.task.arms) if log else None
        self.zone = self.game = 0
        self.position = self.task.arms // 2
        self.shots: list[tuple[int, int]] = []  # this game's arms and rewards
        self.is_over = False

    @property
    def is_watching(self) -> bool:
        return self.design.games[self.zone][self.game] == "watch"

    @property
    def is_full(self) -> bool:
        return len(self.shots) == self.task.shots

    def press(self, key: str | None) -> None:
        """Arrows move, space or up shoots, and enter goes on once the tank is full."""
        if self.is_full:
            if key == "enter":
                self._next_game()
        elif self.is_watching:
            return
        elif key in ("left", "right"):
            self.position = int(
                np.clip(self.position + (key == "right") * 2 - 1, 0, self.task.arms - 1)
            )
        elif key in (" ", "up"):
            self._shoot(int(self._rng.random() < self.design.payoffs[self.zone, self.position]))

    def tick(self) -> bool:
        """In a watch game, the teacher moves one place or shoots. Says whether it did."""
        if self.is_full or not self.is_watching:
            return False
        at = self.zone, self.game, len(self.shots)
        if step := int(np.sign(self.design.shots.arm[at] - self.position)):
            self.position += step
        else:
            self._shoot(int(self.design.shots.reward[at]))
        return True

    def _shoot(self, reward: int) -> None:
        self.shots.append((self.position, reward))
        if self._log:
            visit, kind = (
                self.design.visits.iloc[self.zone],
                self.design.games[self.zone][self.game],
            )
            shot = self.game, kind, visit["teacher"], len(self.shots), self.position, reward
            about = visit["condition"], self.task.shots, self.task.label
            self._log.add(self.zone, *shot, *about, *self.design.payoffs[self.zone].tolist())

    def _next_game(self) -> None:
        if self.game + 1 < len(self.design.games[self.zone]):
            self.game += 1
        elif self.zone + 1 < len(self.design.games):
            self.zone, self.game = self.zone + 1, 0
        else:
            self.is_over = True
            return
        self.shots, self.position = [], self.task.arms // 2
