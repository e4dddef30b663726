"""Following a learner live, a trial at a time."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr

from gridsocl import storage
from gridsocl.engine.arm_means import check_reward, fit_arm
from gridsocl.engine.solve import TIME_LIMIT, Checkpoint, Solver
from gridsocl.errors import InputError
from gridsocl.files import PathName
from gridsocl.inference import check_limits
from gridsocl.model import Model
from gridsocl.posterior import Posterior
from gridsocl.records import trials_from, trials_record
from gridsocl.trials import HIDDEN, Blank, Trials, check_arms, label

_COLUMNS = {
    "choice_index": np.intp,
    "reward": float,
    "block_index": np.intp,
    "missed": bool,
    "number": np.int64,
}


class Observer:
    """Takes trials as they happen. `posterior` agrees with `infer` on the trials so far.

    While every trial is seen, the grid and its likelihood are carried forward, and are rebuilt
    only when the posterior outgrows them. After a hidden trial, each `posterior` is a fresh fit.
    """

    def __init__(
        self,
        model: Model,
        arms: Iterable[Any],
        *,
        tolerance: float | None = None,
        time_limit: float = TIME_LIMIT,
    ) -> None:
        check_limits(tolerance, time_limit)
        self.model, self.arms = model, check_arms(arms)
        self.tolerance, self.time_limit = tolerance, time_limit
        self._priors = model.engine_mean_priors(self.arms)
        self._columns = {name: np.empty(64, dtype) for name, dtype in _COLUMNS.items()}
        self._size = 0
        self._blocks: dict[str, int] = {}
        self._paid: dict[tuple[int, int], tuple[int, float]] = {}  # count and sum by (block, arm)
        self._checkpoint = Checkpoint()
        self._posterior: Posterior | None = None

    def __len__(self) -> int:
        return self._size

    def update(
        self, choice: Any, reward: float | None, *, block: Any = None, blank: Blank = "unseen"
    ) -> None:
        """Add a trial, with None for what was hidden. A rejected trial changes nothing.

        With both hidden the learner acted out of sight; pass `blank="missed"` if it did not act.
        The trial stays in the last block unless `block` names another.
        """
        trial = Trials([choice], [reward], self.arms, blank=blank)
        trial = trial.replace(number=np.array([self._size + 1]))
        self.model.problem(trial)
        if block is None:
            block = list(self._blocks)[self._last_block] if self._size else "1"
        arm, paid = int(trial.choice_index[0]), float(trial.reward[0])
        index = self._blocks.get(label(block), len(self._blocks))
        if not np.isnan(paid) and arm == HIDDEN:
            check_reward(self._priors, self.model.payoff, paid)
        elif not np.isnan(paid):
            count, total = self._paid.get((index, arm), (0, 0.0))
            fit_arm(
                self._priors[arm], self.model.payoff, count + 1, (total + paid) / (count + 1), 0.1
            )
        self._append(arm, paid, label(block), bool(trial.missed[0]))

    @property
    def _last_block(self) -> int:
        return int(self._columns["block_index"][self._size - 1])

    def _append(self, arm: int, reward: float, block: str, missed: bool) -> None:
        index = self._blocks.setdefault(block, len(self._blocks))
        is_seen = arm != HIDDEN and not np.isnan(reward)
        if is_seen:
            count, total = self._paid.get((index, arm), (0, 0.0))
            self._paid[index, arm] = count + 1, total + reward
        if not (is_seen or missed) or index < len(self._blocks) - 1:
            self._checkpoint = Checkpoint()  # the seen trials no longer just grow at their end
        if self._size == len(self._columns["reward"]):
            self._columns = {name: np.tile(column, 2) for name, column in self._columns.items()}
        values = arm, reward, index, missed, self._size + 1
        for column, value in zip(self._columns.values(), values, strict=True):
            column[self._size] = value
        self._size, self._posterior = self._size + 1, None

    def _append_row(self, trials: Trials, row: int) -> None:
        block = trials.blocks[trials.block_index[row]]
        self._append(int(trials.choice_index[row]), trials.reward[row], block, trials.missed[row])

    @property
    def trials(self) -> Trials:
        columns = {name: column[: self._size] for name, column in self._columns.items()}
        return Trials.from_arrays(arms=self.arms, blocks=tuple(self._blocks) or ("1",), **columns)

    @property
    def posterior(self) -> Posterior:
        if self._posterior is None:
            trials = self.trials
            problem = self.model.problem(trials)[0]
            solver = Solver(problem, self.tolerance, self.time_limit, self._checkpoint)
            self._posterior = Posterior(trials, self.model, solver.solve())
        return self._posterior

    def predict(self) -> xr.Dataset:
        """`posterior.predict()`."""
        return self.posterior.predict()

    def save(self, path: PathName) -> None:
        """Write an HDF5 file from which `load` resumes."""
        attrs = {"model": self.model.to_json(), "time_limit": self.time_limit}
        attrs |= {"tolerance": self.tolerance} if self.tolerance else {}
        storage.write(xr.Dataset(trials_record(self.trials), attrs=attrs), "observer", path)


def observer_from(dataset: xr.Dataset) -> Observer:
    trials, attrs = trials_from(storage.arrays_of(dataset)), dataset.attrs
    limits = {"tolerance": attrs.get("tolerance"), "time_limit": attrs["time_limit"]}
    observer = Observer(Model.from_json(attrs["model"]), trials.arms, **limits)
    for row in range(len(trials)):
        observer._append_row(trials, row)
    return observer


def running_log_evidence(trials: Trials, model: Model, final: float) -> np.ndarray:
    """The log evidence after each trial, ending at `final`."""
    observer, evidence = Observer(model, trials.arms), np.zeros(len(trials) + 1)
    is_blank = (trials.choice_index == HIDDEN) & np.isnan(trials.reward)
    last = max(np.flatnonzero(~is_blank), default=-1)
    for row in range(len(trials)):
        observer._append_row(trials, row)
        if is_blank[row]:  # nothing was seen, so nothing is scored
            evidence[row + 1] = evidence[row]
            continue
        try:
            evidence[row + 1] = final if row == last else observer.posterior.log_evidence
        except InputError as error:
            raise InputError(f"Up to trial {trials.number[row]}: {error}") from None
    return evidence[1:]
