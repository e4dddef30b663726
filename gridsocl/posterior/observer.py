"""Following a learner live, a trial at a time."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gridsocl import engine, hdf5
from gridsocl.data import HIDDEN, Blank, Trials, check_arms, label
from gridsocl.errors import InputError
from gridsocl.files import PathName
from gridsocl.model import Model
from gridsocl.posterior.inference import check_limits, infer_part
from gridsocl.posterior.posterior import Posterior
from gridsocl.posterior.prediction import next_row, prediction
from gridsocl.posterior.records import trials_from, trials_record
from gridsocl.posterior.watching import beliefs_now

_WHEN_ABSENT = {"offered": True, "forgone": np.nan, "watched": False}
_USUAL_GAP = 4.0  # in sigmas: a reward this near to those that passed needs no check
_MOST_CAUGHT_UP = 50  # trials; with more to take, a fit of the past is quicker


class Observer:
    """Takes trials as they happen, and keeps its branches from one to the next.

    Parameters
    ----------
    model, arms
        What the observer assumes, and all the arms.
    tolerance, time_limit
        For `posterior`, as in `infer`.

    Examples
    --------
    >>> observer = gs.Observer(gs.Model(reward_values=(0, 1)), arms=["A", "B"])
    >>> observer.update("B", 1)
    >>> observer.update("B", None)
    >>> bool(observer.predict()["choice"].sel(arm="B") > 0.5)
    True
    """

    def __init__(
        self,
        model: Model,
        arms: Iterable[Any],
        *,
        tolerance: float | None = None,
        time_limit: float = engine.tuning.TIME_LIMIT,
    ) -> None:
        check_limits(tolerance, time_limit)
        self.model, self.arms = model, check_arms(arms)
        self.tolerance, self.time_limit = tolerance, time_limit
        self._bandit = model.bandit(self.arms)
        self._columns, self._size = Trials([], [], self.arms).arrays(), 0
        self._blocks: dict[str, int] = {}
        self._summaries: dict[tuple[int, int], np.ndarray] = {}  # of steady arms, by (block, arm)
        self._forward: engine.Forward | None = None
        self._posterior: Posterior | None = None
        self._plain_row: np.ndarray | None = None

    def __len__(self) -> int:
        return self._size

    def update(
        self,
        choice: Any,
        reward: float | None,
        *,
        block: Any = None,
        blank: Blank = "unseen",
        offered: Iterable[Any] | None = None,
        forgone: Any = None,
        watched: bool = False,
        payoffs: Iterable[float] | None = None,
        inputs: Mapping[str, Any] | None = None,
    ) -> None:
        """Add a trial, with None for what was hidden. A rejected trial changes nothing.

        Parameters
        ----------
        choice, reward
            What was seen.
        block
            Its label. By default the trial stays in the last block.
        blank
            With both hidden, "unseen" if the learner acted out of sight, or "missed" if it did not.
        offered, forgone, watched, payoffs, inputs
            As in `Trials`, for this one trial.
        """
        given = {
            "offered": offered,
            "forgone": forgone,
            "watched": watched or None,
            "payoffs": payoffs,
        }
        task: dict[str, Any] = {name: [value] for name, value in given.items() if value is not None}
        if inputs:
            task["inputs"] = {name: [value] for name, value in inputs.items()}
        trial = Trials([choice], [reward], self.arms, blank=blank, **task)
        trial = trial.replace(number=np.array([self._size + 1]))
        self.model.check(trial)
        if block is None:
            block = list(self._blocks)[self._last_block] if self._size else "1"
        self._append(trial, 0, label(block), is_checked=False)

    @property
    def _last_block(self) -> int:
        return int(self._columns["block_index"][self._size - 1]) if self._size else 0

    def _summary_with(self, block: int, arm: int, reward: float) -> np.ndarray:
        """Of the rewards that are known to share their mean with this one."""
        family = self.model.assumptions.family
        earlier = self._summaries.get((block, arm), engine.no_rewards(1))
        return engine.with_rewards(
            family, earlier, np.zeros(1, int), family.in_units(np.full(1, reward))
        )

    def _check_reward(self, block: int, arm: int, reward: float) -> None:
        """Refuse now a reward that the fit would, since it could not be taken back later."""
        if (block, arm) in self._summaries:
            average = self._summaries[block, arm][0, engine.AVERAGE]
            family = self._bandit.family
            if not family.values() and abs(family.in_units(reward) - average) < _USUAL_GAP:
                return
        arms = list(range(len(self.arms))) if arm == HIDDEN else [arm]
        engine.check_possible_for_some_arm(
            self._bandit, arms, self._summary_with(block, arm, reward)
        )

    def _append(self, trials: Trials, row: int, block: str, is_checked: bool) -> None:
        new = {name: values[row] for name, values in trials.arrays().items()}
        index = new["block_index"] = self._blocks.get(block, len(self._blocks))
        arm, reward = int(new["choice_index"]), float(new["reward"])
        for name in (self._columns.keys() ^ new.keys()) - _WHEN_ABSENT.keys() if self._size else ():
            raise InputError(f"Give {name.removeprefix('input_')} on every trial, or on none.")
        if any(
            np.shape(new[name]) != self._columns[name].shape[1:]
            for name in new.keys() & self._columns.keys()
        ):
            raise InputError(
                "An input is one number on every trial, or one for each arm on every trial."
            )
        if not (is_checked or math.isnan(reward) or "payoffs" in new):
            self._check_reward(index, arm, reward)
        if arm != HIDDEN and not math.isnan(reward) and not self.model.change_rate:
            self._summaries[index, arm] = self._summary_with(index, arm, reward)
        self._blocks[block] = index
        if self._size == len(self._columns["reward"]):
            self._columns = {
                n: np.resize(c, (2 * len(c) + 64, *c.shape[1:])) for n, c in self._columns.items()
            }
        for name in new.keys() - self._columns.keys():
            self._add_column(name, new[name])
        for name, column in self._columns.items():
            column[self._size] = new.get(name, _WHEN_ABSENT.get(name))
        self._size, self._posterior = self._size + 1, None

    def _add_column(self, name: str, like: Any) -> None:
        shape = len(self._columns["reward"]), *np.shape(like)
        self._columns[name] = np.full(shape, _WHEN_ABSENT.get(name, 0.0), np.asarray(like).dtype)
        self._forward = self._plain_row = None  # the learner's step depends on the columns

    def _trials(self, rows: slice) -> Trials:
        arrays = {name: column[rows] for name, column in self._columns.items()}
        inputs = {name[6:]: arrays.pop(name) for name in list(arrays) if name.startswith("input_")}
        blocks = tuple(self._blocks) or ("1",)
        return Trials.from_arrays(arms=self.arms, blocks=blocks, inputs=inputs, **arrays)

    @property
    def trials(self) -> Trials:
        """The trials so far."""
        return self._trials(slice(self._size))

    @property
    def posterior(self) -> Posterior:
        """`infer` on the trials so far. `predict` and `beliefs` are quicker."""
        if self._posterior is None:
            limits: dict[str, Any] = {"tolerance": self.tolerance, "time_limit": self.time_limit}
            self._posterior = infer_part(self.trials, self.model, **limits)
        return self._posterior

    def _caught_up(self) -> engine.Forward:
        forward, self._forward = self._forward, None  # which stays so if this is interrupted
        if forward is None or self._size - forward.length > _MOST_CAUGHT_UP:
            forward = engine.Forward(
                lambda n: self.model.problem(self._trials(slice(n))), self._size, self.time_limit
            )
        if forward.length < self._size:
            new = self.model.problem(self._trials(slice(forward.length, self._size)))
            for trial, block in enumerate(new.trials.block.tolist()):
                forward.enter(block)
                forward.take(new.rows[new.row_of[trial]], new.payouts(trial))
        forward.enter(self._last_block)
        self._forward = forward
        return forward

    def predict(
        self, *, offered: Iterable[Any] | None = None, inputs: Mapping[str, Any] | None = None
    ) -> xr.Dataset:
        """The next trial, as `Posterior.predict` gives it.

        Parameters
        ----------
        offered, inputs
            As in `Posterior.predict`.

        Returns
        -------
        Dataset
        """
        if offered is not None and "offered" not in self._columns:
            self._add_column("offered", np.ones(len(self.arms), bool))
        for name in self.model.inputs if not self._size else ():
            self._add_column(f"input_{name}", np.asarray((inputs or {}).get(name, 0), float))
        row = self._plain_row
        if row is None or inputs or "offered" in self._columns:
            row = next_row(self.model, self.trials, self._last_block, offered, inputs)
            self._plain_row = None if inputs else row
        forward = self._caught_up()
        by_arm = forward.paths.predict(row)
        forward.check_chances(by_arm.chances, row)
        return prediction(self.arms, by_arm)

    def beliefs(self) -> pd.Series:
        """The mean and sd of each parameter, state and arm mean now, and which arm is best.

        Returns
        -------
        Series
            Named as the columns of `observer_regressors` are, without `observer_`.
        """
        single, by_arm = beliefs_now(self._caught_up().paths, self.model)
        by_name = {
            f"{name}[{arm}]": v[i] for name, v in by_arm.items() for i, arm in enumerate(self.arms)
        }
        return pd.Series(single | by_name)

    def save(self, path: PathName) -> None:
        """Write an HDF5 file from which `load` resumes.

        Parameters
        ----------
        path
            The file to write.
        """
        attrs = {"model": self.model.to_json(), "time_limit": self.time_limit}
        attrs |= {"tolerance": self.tolerance} if self.tolerance else {}
        hdf5.write(xr.Dataset(trials_record(self.trials), attrs=attrs), "observer", path)


def observer_from(dataset: xr.Dataset) -> Observer:
    trials, attrs = trials_from(hdf5.arrays_of(dataset)), dataset.attrs
    limits = {"tolerance": attrs.get("tolerance"), "time_limit": attrs["time_limit"]}
    observer = Observer(Model.from_json(attrs["model"]), trials.arms, **limits)
    for row, block in enumerate(trials.block_index.tolist()):
        observer._append(trials, row, trials.blocks[block], is_checked=True)
    return observer
