"""What the engine is asked: trials as arrays, and a model as priors."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gridsocl.engine.jit import Array
from gridsocl.engine.payoffs import Payoff
from gridsocl.engine.prior import Prior
from gridsocl.engine.rules import NO_ARM

SEEN = -1


class Run(NamedTuple):
    """Trials in the order they were learned from. Missed trials are left out."""

    choice: Array  # NO_ARM where hidden
    reward: Array  # NaN where hidden
    slot: Array  # the trial's column in `Fillings`, or SEEN
    starts_block: Array
    n_arms: int
    q0: float

    @property
    def hidden(self) -> Array:
        return (self.slot != SEEN).nonzero()[0]

    def after(self, trials: int) -> "Run":
        by_trial = ("choice", "reward", "slot", "starts_block")
        return self._replace(**{name: getattr(self, name)[trials:] for name in by_trial})


class Fillings(NamedTuple):
    """Ways to fill in a run's hidden trials, as [path, slot]."""

    choice: Array
    reward: Array

    def take(self, paths: slice | Array) -> "Fillings":
        return Fillings(self.choice[paths], self.reward[paths])


NOTHING_HIDDEN = Fillings(np.zeros((1, 0), np.int8), np.zeros((1, 0)))


@dataclass(frozen=True, eq=False)
class Problem:
    choice: Array
    reward: Array
    block: Array  # in ascending order
    n_blocks: int
    q0: float
    payoff: Payoff
    priors: dict[str, Prior]  # in grid order
    mean_priors: tuple[Prior, ...]  # one for each arm

    @property
    def n_arms(self) -> int:
        return len(self.mean_priors)

    @cached_property
    def is_hidden(self) -> Array:
        return (self.choice == NO_ARM) | np.isnan(self.reward)

    @cached_property
    def hidden_blocks(self) -> list[int]:
        return sorted(set(self.block[self.is_hidden].tolist()))

    def rows(self, block: int) -> slice:
        return slice(*np.searchsorted(self.block, (block, block + 1)))

    def complete_run(self) -> Run:
        """The blocks in which nothing is hidden, end to end."""
        return self.run(
            ~np.isin(self.block, self.hidden_blocks) if self.hidden_blocks else slice(None)
        )

    def run(self, rows: slice | Array) -> Run:
        hidden, block = self.is_hidden[rows], self.block[rows]
        slot = np.where(hidden, np.cumsum(hidden) - 1, SEEN)
        starts = np.ones(len(block), bool)
        starts[1:] = block[1:] != block[:-1]
        choice, reward = self.choice[rows].copy(), self.reward[rows].copy()
        return Run(choice, reward, slot, starts, self.n_arms, self.q0)
