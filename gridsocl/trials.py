"""One learner's trials: a small frozen value, checked once when made."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gridsocl.errors import InputError

Blank = Literal["missed", "unseen"]
HIDDEN = -1
MAX_ARMS = 64
MAX_ROWS = 10_000_000


def label(value: Any) -> str:
    """An arm, block or subject as text. The numbers 1 and 1.0 are the same label."""
    if isinstance(value, float | np.floating) and math.isfinite(value) and value == int(value):
        return str(int(value))
    return str(value)


def in_natural_order(labels: Iterable[str]) -> list[str]:
    """Numbers by size, then words by alphabet."""

    def key(text: str) -> tuple[float, str]:
        number = pd.to_numeric(text, errors="coerce")
        return (math.inf if math.isnan(number) else number), text

    return sorted(labels, key=key)


def name_rows(rows: Iterable[Any], noun: str = "row") -> str:
    """`rows 3, 9 and 12 more`, for a message."""
    rows = list(rows)
    more = f" and {len(rows) - 8:,} more" if len(rows) > 8 else ""
    return f"{noun}{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:8]))}{more}"


def check_arms(arms: Iterable[Any]) -> tuple[str, ...]:
    names = tuple(map(label, arms))
    if len(set(names)) < len(names):
        raise InputError(f"The arms {list(names)} repeat a name.")
    if len(names) < 2:
        raise InputError(
            f"A bandit has at least two arms, and the only ones known are {list(names)}. "
            "Name them all with `arms` (--arms)."
        )
    if len(names) > MAX_ARMS:
        raise InputError(
            f"There are {len(names):,} arms, and the limit is {MAX_ARMS}. Check the choices."
        )
    return names


def _encode(values: Iterable[Any]) -> tuple[NDArray[np.intp], list[str]]:
    """Codes into the distinct labels in order of appearance, with HIDDEN for None and NaN."""
    codes, distinct = pd.factorize(np.array(list(values), dtype=object))
    merged, labels = pd.factorize(np.array([label(value) for value in distinct], dtype=object))
    return np.append(merged, HIDDEN)[codes], list(labels)


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Trials:
    """The choices and rewards of one learner, in order. None or NaN marks what was hidden.

    >>> Trials(choice=["B", None, "A"], reward=[10, -10, None], arms=["A", "B"])
    <Trials: 3 trials, arms A, B; 1 hidden choices, 1 hidden rewards, 0 missed>

    A trial with neither choice nor reward needs `blank`: "missed" if nothing happened, or
    "unseen" if the learner acted and learned out of sight. `missed` marks single trials as missed.
    Each distinct `block` starts from fresh beliefs and has its own arm means.
    """

    arms: tuple[str, ...]
    blocks: tuple[str, ...]
    choice_index: NDArray[np.intp]  # into `arms`, or HIDDEN
    reward: NDArray[np.float64]
    block_index: NDArray[np.intp]
    missed: NDArray[np.bool_]
    number: NDArray[np.int64]  # the `trial` coordinate of results

    def __init__(
        self,
        choice: Iterable[Any],
        reward: Iterable[Any],
        arms: Iterable[Any] | None = None,
        *,
        block: Iterable[Any] | None = None,
        blank: Blank | None = None,
        missed: Iterable[bool] | None = None,
    ) -> None:
        codes, chosen = _encode(choice)
        names = check_arms(in_natural_order(chosen) if arms is None else arms)
        rewards, size = _as_rewards(reward), len(codes)
        block_index, blocks = (np.zeros(size, np.intp), []) if block is None else _encode(block)
        marked = np.zeros(size, bool) if missed is None else np.array(list(missed), bool)
        for name, column in (("reward", rewards), ("block", block_index), ("missed", marked)):
            if len(column) != size:
                raise InputError(f"There are {size} choices but {len(column)} values of {name}.")
        if size > MAX_ROWS:
            raise InputError(f"There are {size:,} trials, and the limit is {MAX_ROWS:,}.")
        for code, name in enumerate(chosen):
            if name not in names:
                _refuse(codes == code, f"the choice {name!r} is not among the arms {list(names)}")
        _refuse(block_index == HIDDEN, "the block is empty")
        empty = (codes == HIDDEN) & np.isnan(rewards)
        _refuse(marked & ~empty, "a missed trial has a choice or a reward")
        if blank not in (None, "missed", "unseen"):
            raise InputError(f"`blank` is 'missed' or 'unseen', not {blank!r}.")
        if blank is None:
            _refuse(empty & ~marked, AMBIGUOUS_BLANK)
        self._set(
            arms=names,
            blocks=tuple(blocks or ["1"]),
            choice_index=np.array([*map(names.index, chosen), HIDDEN])[codes],
            reward=rewards,
            block_index=block_index,
            missed=empty if blank == "missed" else marked,
            number=np.arange(1, size + 1),
        )

    @classmethod
    def from_arrays(cls, **parts: Any) -> "Trials":
        """Trials from their fields, which the caller has already checked."""
        trials = object.__new__(cls)
        trials._set(**parts)
        return trials

    def _set(self, **parts: Any) -> None:
        for name, value in parts.items():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
            object.__setattr__(self, name, value)

    def replace(self, **parts: Any) -> "Trials":
        return Trials.from_arrays(**(vars(self) | parts))

    def __len__(self) -> int:
        return len(self.reward)

    def __getitem__(self, rows: slice | Sequence[int] | NDArray[Any]) -> "Trials":
        """The trials at a slice, mask or list of positions."""
        index: Any = rows
        arrays = {n: v[index] for n, v in vars(self).items() if isinstance(v, np.ndarray)}
        return self.replace(**arrays)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Trials) and all(
            np.array_equal(getattr(self, f.name), getattr(other, f.name), f.name == "reward")
            for f in fields(self)
        )

    def __repr__(self) -> str:
        blocks = f" in {len(self.blocks)} blocks" if len(self.blocks) > 1 else ""
        return (
            f"<Trials: {len(self)} trials{blocks}, arms {', '.join(self.arms)}; "
            f"{self.choice_hidden.sum()} hidden choices, {self.reward_hidden.sum()} hidden "
            f"rewards, {self.missed.sum()} missed>"
        )

    @property
    def choice(self) -> list[str | None]:
        return [None if index == HIDDEN else self.arms[index] for index in self.choice_index]

    @property
    def choice_hidden(self) -> NDArray[np.bool_]:
        return (self.choice_index == HIDDEN) & ~self.missed

    @property
    def reward_hidden(self) -> NDArray[np.bool_]:
        return np.isnan(self.reward) & ~self.missed

    def mean_names(self) -> dict[str, tuple[int, int]]:
        """Each arm mean's name in results, and its block's and arm's positions."""
        return {
            f"mu[{block},{arm}]" if len(self.blocks) > 1 else f"mu[{arm}]": (b, a)
            for b, block in enumerate(self.blocks)
            for a, arm in enumerate(self.arms)
        }

    def to_frame(self) -> pd.DataFrame:
        """A table that `read_trials` reads. The block column is left out if there is one block."""
        table = {"trial": self.number, "choice": self.choice, "reward": self.reward}
        if len(self.blocks) > 1:
            table = {"block": np.array(self.blocks)[self.block_index]} | table
        return pd.DataFrame(table)


AMBIGUOUS_BLANK = (
    "there is neither a choice nor a reward. Say which is meant with `blank` (--blank): 'missed' "
    "if nothing happened, or 'unseen' if the learner acted and learned out of sight"
)


def _refuse(rows: NDArray[np.bool_], reason: str) -> None:
    if rows.any():
        raise InputError(f"On {name_rows(np.flatnonzero(rows) + 1, 'trial')} {reason}.")


def _as_rewards(values: Iterable[Any]) -> NDArray[np.float64]:
    given = pd.Series(list(values), dtype=object)
    rewards = pd.to_numeric(given, errors="coerce").to_numpy(float, na_value=np.nan, copy=True)
    _refuse(given.notna().to_numpy() & ~np.isfinite(rewards), "the reward is not a finite number")
    return rewards
