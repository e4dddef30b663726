"""One learner's trials: a small frozen value, checked once when made."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gridsocl.data.names import column_called, in_natural_order, label, name_rows
from gridsocl.errors import InputError

Blank = Literal["missed", "unseen"]
Refuse = Callable[
    [NDArray[np.bool_], str], None
]  # raises, naming the rows of a mask, if it has any
TASK_FIELDS = "offered", "forgone", "watched", "payoffs", "by_observer"
HIDDEN = -1  # in `choice_index`, which as an integer cannot be NaN
MAX_ARMS = 64
MAX_ROWS = 10_000_000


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
    labels: dict[str, int] = {}
    merged = [labels.setdefault(label(value), len(labels)) for value in distinct]
    return np.array([*merged, HIDDEN])[codes], list(labels)


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Trials:
    """The choices and rewards of one learner, in order. None or NaN marks what was hidden.

    Parameters
    ----------
    choice, reward
        One for each trial.
    arms
        All the arms, if some were never chosen.
    block
        Each distinct block starts from fresh beliefs, and has its own arm means.
    blank, missed
        What a trial with neither choice nor reward is: "missed" if nothing happened, or "unseen"
        if the learner acted and learned out of sight. `missed` marks single trials as missed.
    offered
        For each trial, the arms on offer; or an array of booleans over trials and arms.
    forgone
        What the other arms were shown to pay, over trials and arms. With two arms on offer, one
        number for each trial will do.
    watched
        Marks the trials on which someone else chose. An empty reward there was not shown.
    by_observer
        Marks the observer's own trials. They tell of the means, and the learner takes no part.
    payoffs
        Each arm's known mean, over trials and arms.
    inputs
        Further columns that a learner reads: a number for each trial, or one for each arm too.

    Examples
    --------
    >>> gs.Trials(choice=["B", None, "A"], reward=[10, -10, None], arms=["A", "B"])
    <Trials: 3 trials, arms A, B; 1 hidden choices, 1 hidden rewards, 0 missed>
    """

    arms: tuple[str, ...]
    blocks: tuple[str, ...]
    choice_index: NDArray[np.intp]  # into `arms`, or HIDDEN
    reward: NDArray[np.float64]
    block_index: NDArray[np.intp]
    missed: NDArray[np.bool_]
    number: NDArray[np.int64]  # the `trial` coordinate of results
    # Each is None where the task has no such thing.
    watched: NDArray[np.bool_] | None = None
    by_observer: NDArray[np.bool_] | None = None
    offered: NDArray[np.bool_] | None = None
    forgone: NDArray[np.float64] | None = None
    payoffs: NDArray[np.float64] | None = None
    inputs: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)
    # The other columns of numbers in the table that was read. A learner that names one gets it.
    spare: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)

    def __init__(
        self,
        choice: Iterable[Any],
        reward: Iterable[Any],
        arms: Iterable[Any] | None = None,
        *,
        block: Iterable[Any] | None = None,
        blank: Blank | None = None,
        missed: Iterable[bool] | None = None,
        offered: Any = None,
        forgone: Any = None,
        watched: Iterable[bool] | None = None,
        by_observer: Iterable[bool] | None = None,
        payoffs: Any = None,
        inputs: Mapping[str, Any] | None = None,
    ) -> None:
        codes, chosen = _encode(choice)
        if offered is not None and not _is_mask(offered):
            offered = [{label(arm) for arm in row if not pd.isna(arm)} for row in offered]
            arms = in_natural_order(set(chosen).union(*offered)) if arms is None else arms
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
        if isinstance(offered, list) and not _is_mask(offered):
            _refuse(np.array([bool(row - set(names)) for row in offered]), "an offer is not an arm")
            offered = np.reshape(
                [[arm in row for arm in names] for row in offered], (-1, len(names))
            )
        marks = {
            name: _as_marks(name, values, size)
            for name, values in (("watched", watched), ("by_observer", by_observer))
            if values is not None
        }
        for is_anothers in marks.values():
            marked = marked | (empty & is_anothers)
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
            inputs={},
            spare={},
        )
        given = {"offered": offered, "forgone": forgone, "payoffs": payoffs}
        tables = {
            name: _as_table(name, values, size, len(names), (1, 2) if name == "forgone" else (2,))
            for name, values in given.items()
            if values is not None
        }
        named = {
            str(k): _as_table(k, v, size, len(names), (1, 2)) for k, v in (inputs or {}).items()
        }
        if tables or named or marks:
            self._set(**vars(self.in_task(_refuse, inputs=named, **marks, **tables)))

    def in_task(self, refuse: Refuse, **parts: Any) -> "Trials":
        """These trials with `inputs`, or with any of the `TASK_FIELDS`, checked.

        Parameters
        ----------
        refuse
            Called with a mask of faulty trials and the reason. It raises if the mask has any.
        **parts
            Those fields, as arrays.

        Returns
        -------
        Trials
        """
        offered, forgone, watched, payoffs, by_observer = (parts.get(name) for name in TASK_FIELDS)
        is_chosen = self.choice_index[:, None] == np.arange(len(self.arms))
        on_offer = np.ones(is_chosen.shape, bool)
        if offered is not None:
            on_offer = (offered != 0) | (self.missed & ~offered.any(axis=1))[:, None]
            refuse(~on_offer.any(axis=1), "no arm is on offer")
            refuse((is_chosen & ~on_offer).any(axis=1), "the choice is not among the arms on offer")
            parts["offered"] = None if on_offer.all() else on_offer
        if forgone is not None:
            if forgone.ndim == 1:
                reason = (
                    "there is one forgone reward, but not two arms on offer. Give one for each arm"
                )
                refuse(~np.isnan(forgone) & (on_offer.sum(axis=1) != 2) & ~self.missed, reason)
                forgone = np.where(on_offer, forgone[:, None], np.nan)
            parts["forgone"] = np.where(is_chosen | self.missed[:, None], np.nan, forgone)
        if watched is not None:
            refuse(
                watched & (self.choice_index == HIDDEN) & ~self.missed, "a watched choice is hidden"
            )
            parts["watched"] = watched if watched.any() else None
        if by_observer is not None:
            is_partial = (self.choice_index == HIDDEN) | np.isnan(self.reward)
            reason = "the observer's own trial lacks its choice or its reward"
            refuse(by_observer & is_partial & ~self.missed, reason)
            if watched is not None:
                refuse(by_observer & watched, "a trial is both watched and the observer's own")
            parts["by_observer"] = by_observer if by_observer.any() else None
        if payoffs is not None:
            refuse((np.isnan(payoffs) & on_offer).any(axis=1) & ~self.missed, "a payoff is empty")
        return self.replace(**parts)

    @classmethod
    def from_arrays(cls, **parts: Any) -> "Trials":
        """Trials from their fields, which the caller has already checked.

        Parameters
        ----------
        **parts
            Fields by name, such as `reward` or `choice_index`, with arrays over the trials.

        Returns
        -------
        Trials
        """
        trials = object.__new__(cls)
        trials._set(**({"inputs": {}, "spare": {}} | parts))
        return trials

    def _set(self, **parts: Any) -> None:
        for name, value in parts.items():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
            object.__setattr__(self, name, value)

    def replace(self, **parts: Any) -> "Trials":
        """A copy with some fields changed. They are not checked.

        Parameters
        ----------
        **parts
            Fields by name, such as `reward` or `choice_index`, with arrays over the trials.

        Returns
        -------
        Trials
        """
        return Trials.from_arrays(**(vars(self) | parts))

    def __len__(self) -> int:
        return len(self.reward)

    def __getitem__(self, rows: slice | Sequence[int] | NDArray[Any]) -> "Trials":
        """The trials at a slice, mask or list of positions."""
        index: Any = rows
        arrays = {n: v[index] for n, v in vars(self).items() if isinstance(v, np.ndarray)}
        named = {
            part: {n: v[index] for n, v in vars(self)[part].items()} for part in ("inputs", "spare")
        }
        return self.replace(**arrays, **named)

    def with_inputs(self, names: Iterable[str]) -> "Trials":
        """With these inputs taken from the table's columns: `name`, or each `name_<arm>`.

        Parameters
        ----------
        names
            The inputs wanted. One with no column is left out.

        Returns
        -------
        Trials
        """
        names = list(names)
        found = {}
        for name in names:
            if name not in self.inputs and (values := self._spare_input(name, names)) is not None:
                found[name] = values
        return self.replace(inputs={**self.inputs, **found}) if found else self

    def _spare_input(self, name: str, inputs: list[str]) -> NDArray[np.float64] | None:
        """Exact names are tried before loose ones, and no column serves twice."""
        by_arm = [f"{name}_{arm}" for arm in self.arms]
        if name not in self.spare and all(column in self.spare for column in by_arm):
            return np.column_stack([self.spare[column] for column in by_arm])
        columns = [column for column in self.spare if column == name or column not in inputs]
        if single := column_called(name, (column for column in columns if column not in by_arm)):
            return self.spare[single]
        found = [column_called(column, columns) for column in by_arm]
        if None in found or len(set(found)) < len(found):
            return None
        return np.column_stack([self.spare[str(column)] for column in found])

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Trials):
            return False
        ours, theirs = self.arrays(), other.arrays()
        return (self.arms, self.blocks, set(ours)) == (
            other.arms,
            other.blocks,
            set(theirs),
        ) and all(
            np.array_equal(values, theirs[name], values.dtype.kind == "f")
            for name, values in ours.items()
        )

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Every array by name. An input's name starts with `input_`."""
        own = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return own | {f"input_{name}": values for name, values in self.inputs.items()}

    def __repr__(self) -> str:
        blocks = f" in {len(self.blocks)} blocks" if len(self.blocks) > 1 else ""
        marks = {"watched": self.watched, "by the observer": self.by_observer}
        others = "".join(f", {m.sum()} {name}" for name, m in marks.items() if m is not None)
        return (
            f"<Trials: {len(self)} trials{blocks}, arms {', '.join(self.arms)}; "
            f"{self.choice_hidden.sum()} hidden choices, {self.reward_hidden.sum()} hidden "
            f"rewards, {self.missed.sum()} missed{others}>"
        )

    @property
    def choice(self) -> list[str | None]:
        """Each trial's arm by name, or None if it was hidden or missed."""
        return [None if index == HIDDEN else self.arms[index] for index in self.choice_index]

    @property
    def others(self) -> NDArray[np.bool_]:
        """The trials that were someone else's: those watched, and the observer's own."""
        found = np.zeros(len(self), bool)
        for marks in (self.watched, self.by_observer):
            if marks is not None:
                found |= marks
        return found

    @property
    def own(self) -> NDArray[np.bool_]:
        """The trials on which the learner chose."""
        return ~(self.missed | self.others)

    @property
    def choice_hidden(self) -> NDArray[np.bool_]:
        """The trials on which the learner chose, and the choice was not seen."""
        return (self.choice_index == HIDDEN) & self.own

    @property
    def reward_hidden(self) -> NDArray[np.bool_]:
        """The trials on which the learner chose, and the reward was not seen."""
        return np.isnan(self.reward) & self.own

    def mean_names(self) -> dict[str, tuple[int, int]]:
        """Each arm mean's name in results, and its block's and arm's positions.

        An arm that a block never offers has none.
        """
        has = np.full((len(self.blocks), len(self.arms)), self.offered is None)
        if self.offered is not None:
            np.logical_or.at(has, self.block_index[~self.missed], self.offered[~self.missed])
        return {
            f"mu[{block},{arm}]" if len(self.blocks) > 1 else f"mu[{arm}]": (b, a)
            for b, block in enumerate(self.blocks)
            for a, arm in enumerate(self.arms)
            if has[b, a]
        }

    def earlier_names(self) -> list[str]:
        """The name in results of each block's count of earlier trials."""
        return (
            [f"earlier[{block}]" for block in self.blocks] if len(self.blocks) > 1 else ["earlier"]
        )

    def coordinates(self, rows: Any = slice(None)) -> dict[str, Any]:
        """The xarray coordinates of a result over (trial, arm).

        Parameters
        ----------
        rows
            A slice, mask or positions; by default all the trials.

        Returns
        -------
        dict
            `trial`, `arm` and, if there are several, `block`.
        """
        coords = {"trial": self.number[rows], "arm": list(self.arms)}
        if len(self.blocks) > 1:
            coords["block"] = "trial", np.array(self.blocks)[self.block_index[rows]]
        return coords

    def columns_by_arm(self, tables: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        """Arrays over [trial, arm] as columns named `name[arm]`.

        Parameters
        ----------
        tables
            The arrays by name.

        Returns
        -------
        dict
        """
        return {
            f"{n}[{arm}]": v[:, i] for n, v in tables.items() for i, arm in enumerate(self.arms)
        }

    def to_frame(self) -> pd.DataFrame:
        """A table that `read_trials` reads. The block column is left out if there is one block.

        Returns
        -------
        DataFrame
            A row for each trial.

        Examples
        --------
        >>> list(gs.Trials("AB", [0, 1]).to_frame())
        ['trial', 'choice', 'reward']
        """
        return pd.DataFrame(self.columns())

    def columns(self) -> dict[str, Any]:
        """The columns of `to_frame`, by name."""
        table = {"trial": self.number, "choice": self.choice, "reward": self.reward}
        if len(self.blocks) > 1:
            table = {"block": np.array(self.blocks)[self.block_index]} | table
        extras = {name: getattr(self, name) for name in TASK_FIELDS} | dict(self.inputs)
        for name, values in extras.items():
            if values is not None and values.ndim == 1:
                table[name] = values
            elif values is not None:
                is_offers = name == "offered"
                columns = (
                    np.where(values, np.array(self.arms, object), np.array(None))
                    if is_offers
                    else values
                )
                table |= {f"{name}_{arm}": columns[:, i] for i, arm in enumerate(self.arms)}
        return table


AMBIGUOUS_BLANK = (
    "there is neither a choice nor a reward. Say which is meant with `blank` (--blank): 'missed' "
    "if nothing happened, or 'unseen' if the learner acted and learned out of sight"
)


def _refuse(rows: NDArray[np.bool_], reason: str) -> None:
    if rows.any():
        raise InputError(f"On {name_rows(np.flatnonzero(rows) + 1, 'trial')} {reason}.")


def _as_rewards(values: Iterable[Any]) -> NDArray[np.float64]:
    values = list(values)
    with suppress(TypeError, ValueError):  # pandas is for finding the fault, and is slow to start
        if (rewards := np.array(values, float)).ndim == 1 and not np.isinf(rewards).any():
            return rewards
    given = pd.Series(values, dtype=object)
    rewards = pd.to_numeric(given, errors="coerce").to_numpy(float, na_value=np.nan, copy=True)
    _refuse(given.notna().to_numpy() & ~np.isfinite(rewards), "the reward is not a finite number")
    return rewards


def _is_mask(offered: Any) -> bool:
    first = np.asarray(offered)[:1] if hasattr(offered, "shape") else offered[:1]
    return all(isinstance(value, bool | np.bool_) for row in first for value in row)


def _as_marks(name: str, values: Any, size: int) -> NDArray[np.bool_]:
    if not isinstance(values, Iterable) or len(values := list(values)) != size:
        raise InputError(f"`{name}` needs True or False for each of the {size} trials.")
    return _as_table(name, values, size, None, (1,)) != 0


def _as_table(
    name: str, values: Any, size: int, arms: int | None, ranks: tuple[int, ...]
) -> NDArray[np.float64]:
    shapes = [(size, arms)[:rank] for rank in ranks]
    try:
        table = np.array(values, float)
    except (TypeError, ValueError):
        raise InputError(
            f"The values of {name} must be numbers, with as many on each trial."
        ) from None
    if table.shape not in shapes or np.isinf(table).any():
        wanted = " or ".join(map(str, shapes))
        raise InputError(f"{name} needs finite numbers in the shape {wanted}, not {table.shape}.")
    return table
