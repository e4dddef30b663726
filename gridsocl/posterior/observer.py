"""Following a learner live, a trial at a time."""

import math
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gridsocl import engine, hdf5
from gridsocl.data import MAX_ARMS, Blank, Trials, check_arms, label
from gridsocl.files import PathName
from gridsocl.model import Model
from gridsocl.posterior.averaged import AveragedPosterior
from gridsocl.posterior.averaging import infer_averaged
from gridsocl.posterior.candidates import Candidates, Learners, PriorWeights
from gridsocl.posterior.inference import check_limits
from gridsocl.posterior.one_fit import infer_part
from gridsocl.posterior.passes import Passes, Rows
from gridsocl.posterior.posterior import Posterior
from gridsocl.posterior.prediction import next_row, next_trial, prediction
from gridsocl.posterior.records import trials_from, trials_record
from gridsocl.posterior.reward_check import RewardCheck
from gridsocl.posterior.trial_log import TrialLog, trial_at

_MOST_CAUGHT_UP = 50  # trials; with more to take, a fit of the past is quicker


class Observer:
    """Takes trials as they happen, and keeps its branches from one to the next.

    Parameters
    ----------
    model
        What the observer assumes. Several learners, as in `infer`, are weighted by their evidence
        as it accrues. At least one must be a `Model`, whose bandit the others share.
    arms
        All the arms.
    prior_weights
        As in `infer`.
    tolerance, time_limit
        For `posterior`, as in `infer`.

    Examples
    --------
    >>> observer = gs.Observer(gs.Model(reward_values=(0, 1)), arms=["A", "B"])
    >>> observer.update("B", 1)
    >>> observer.update("B", None)
    >>> bool(observer.predict()["choice"].sel(arm="B") > 0.5)
    True
    >>> observer = gs.Observer([gs.Model(reward_values=(0, 1)), "random"], arms=["A", "B"])
    >>> float(observer.beliefs()["p_learner[random]"])
    0.5
    """

    def __init__(
        self,
        model: Model | Learners | Candidates,
        arms: Iterable[Any],
        *,
        prior_weights: PriorWeights = None,
        tolerance: float | None = None,
        time_limit: float = engine.tuning.TIME_LIMIT,
    ) -> None:
        check_limits(tolerance, time_limit)
        self._candidates = Candidates.of(model, None, prior_weights)
        self.arms = check_arms(arms)
        self.tolerance = tolerance
        self.time_limit = time_limit
        first = self._candidates.first
        self._rewards = RewardCheck(first.bandit(self.arms), is_steady=not first.change_rate)
        self._log = TrialLog(self.arms)
        self._passes: Passes | None = None
        self._posterior: Posterior | AveragedPosterior | None = None
        self._plain_rows: Rows | None = None  # for a next trial with no offers or inputs
        self._announced: dict[str, Any] | None = None  # see `_announce`

    def __len__(self) -> int:
        return self._log.size

    @property
    def model(self) -> Model | dict[str, Model]:
        """What the observer assumes: a model, or several by name."""
        candidates = self._candidates
        return dict(candidates.models) if candidates.is_averaged else candidates.first

    def update(
        self,
        choice: Any,
        reward: float | None,
        *,
        own: bool = False,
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
        own
            Whether this was the observer's own trial, which must show both. It tells of the arms'
            means, and leaves the demonstrator's beliefs alone.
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
            "by_observer": own or None,
            "payoffs": payoffs,
        }
        task: dict[str, Any] = {name: [value] for name, value in given.items() if value is not None}
        if inputs:
            task["inputs"] = {name: [value] for name, value in inputs.items()}
        number = np.array([len(self) + 1])
        if not task and blank == "unseen" and _is_plain(choice, reward):
            trial = _choosing(choice, self.arms)
            trial = trial.replace(reward=np.array([reward], float), number=number)
        else:
            trial = Trials([choice], [reward], self.arms, blank=blank, **task)
            trial = trial.replace(number=number)
        for model in self._candidates.models.values():
            model.check(trial)
        block = self._log.last_label if block is None else label(block)
        self._append(trial, 0, block, is_checked=False)

    def _append(self, trials: Trials, row: int, block: str, is_checked: bool) -> None:
        new = trial_at(trials, row)
        self._log.check(new)
        if self._candidates.has_earlier and not is_checked:
            self._check_offers(new, block)
        index = self._log.index_of(block)
        arm = int(new["choice_index"])
        reward = float(new["reward"])
        if not math.isnan(reward):
            if not (is_checked or "payoffs" in new):
                self._rewards.check(index, arm, reward)
            self._rewards.add(index, arm, reward)
        for name in new.keys() - self._log.columns.keys():
            self._add_column(name, new[name])
        is_opening = self._awaits_design(index)
        self._log.append(new, block)
        self._posterior = None
        if self._announced or is_opening:
            self._passes = None
        self._announced = None

    def _check_offers(self, new: Mapping[str, Any], block: str) -> None:
        """Earlier play needs steady offers, which one trial alone cannot show."""
        if "offered" in new or "offered" in self._log.columns:
            trials = self._log.followed_by(new, block)
            for model in self._candidates.models.values():
                model.check(trials)

    # Earlier play has the offers, inputs and payoffs of a block's first trial of the learner's own.
    # Until that comes, another trial stands in for it, and the past changes when a better one does.

    @property
    def _has_earlier_design(self) -> bool:
        return self._candidates.has_earlier and any(
            name in ("offered", "payoffs") or name.startswith("input_")
            for name in self._log.columns
        )

    def _awaits_design(self, block: int) -> bool:
        if not self._has_earlier_design:
            return False
        past = self.trials
        return not past.own[past.block_index == block].any()

    def _announce(self, offered: list[Any] | None, inputs: Mapping[str, Any] | None) -> None:
        """Let a predicted trial stand in. It has the last trial's known payoffs."""
        trial = trial_at(next_trial(self.trials, self._log.last_block, offered, inputs), 0)
        if "payoffs" in self._log.columns:
            trial["payoffs"] = self._log.columns["payoffs"][len(self) - 1]
        self._announced = trial
        self._passes = None

    def _add_column(self, name: str, like: Any) -> None:
        self._log.add_column(name, like)
        self._passes = None  # the learner's step depends on the columns
        self._plain_rows = None

    @property
    def trials(self) -> Trials:
        """The trials so far."""
        return self._log.trials(0, len(self))

    @property
    def posterior(self) -> Posterior | AveragedPosterior:
        """`infer` on the trials so far. `predict` and `beliefs` are quicker."""
        if self._posterior is None:
            limits: dict[str, Any] = {"tolerance": self.tolerance, "time_limit": self.time_limit}
            if self._candidates.is_averaged:
                self._posterior = infer_averaged(self.trials, self._candidates, **limits)
            else:
                self._posterior = infer_part(self.trials, self._candidates.first, **limits)
        return self._posterior

    def _history(self, name: str, length: int) -> engine.Problem:
        model = self._candidates.models[name]
        if not self._has_earlier_design:
            return model.problem(self._log.trials(0, length))
        if self._announced:
            whole = self._log.followed_by(self._announced, self._log.last_label)
        else:
            whole = self.trials
        return model.problem(whole).first(length)

    def _caught_up(self) -> Passes:
        passes = self._passes
        self._passes = None  # which stays so if this is interrupted
        if passes is None or len(self) - passes.length > _MOST_CAUGHT_UP:
            passes = Passes(self._candidates, self._history, len(self), self.time_limit)
        if passes.length < len(self):
            models = self._candidates.models
            # What watched choices imply is worked out from all of a block's past.
            needs_past = any(model.infers_from_watching for model in models.values())
            start = 0 if needs_past else passes.length
            trials = self._log.trials(start, len(self))
            problems = {name: model.problem(trials) for name, model in models.items()}
            for trial in range(passes.length - start, len(trials)):
                passes.enter(int(trials.block_index[trial]))
                passes.take(problems, trial)
        passes.enter(self._log.last_block)
        self._passes = passes
        return passes

    def predict(
        self, *, offered: Iterable[Any] | None = None, inputs: Mapping[str, Any] | None = None
    ) -> xr.Dataset:
        """The demonstrator's next trial, as `Posterior.predict` gives it.

        Parameters
        ----------
        offered, inputs
            As in `Posterior.predict`. Before the learner's first trial of a block, they are also
            taken for those of any earlier play.

        Returns
        -------
        Dataset
        """
        models = self._candidates.models
        if offered is not None:
            offered = list(offered)
            if "offered" not in self._log.columns:
                self._add_column("offered", np.ones(len(self.arms), bool))
        if not len(self):
            for name in {name for model in models.values() for name in model.inputs}:
                self._add_column(f"input_{name}", np.asarray((inputs or {}).get(name, 0), float))
        rows = self._plain_rows
        if rows is None or inputs or "offered" in self._log.columns:
            past = self.trials
            rows = {
                name: next_row(model, past, self._log.last_block, offered, inputs)
                for name, model in models.items()
            }
            self._plain_rows = None if inputs else rows
        if (offered is not None or inputs) and self._awaits_design(self._log.last_block):
            self._announce(offered, inputs)
        return prediction(self.arms, self._caught_up().predict(rows))

    def beliefs(self) -> pd.Series:
        """The mean and sd of each parameter, state and arm mean now, and which arm is best.

        With several learners, `p_learner[name]` replaces the parameters and states.

        Returns
        -------
        Series
            Named as the columns of `observer_regressors` are, without `observer_`.
        """
        single, by_arm = self._caught_up().beliefs()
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
        attrs = self._candidates.attributes() | {"time_limit": self.time_limit}
        attrs |= {"tolerance": self.tolerance} if self.tolerance else {}
        hdf5.write(xr.Dataset(trials_record(self.trials), attrs=attrs), "observer", path)


def _is_plain(choice: Any, reward: Any) -> bool:
    is_paid = isinstance(reward, int | float | np.integer) and math.isfinite(reward)
    return is_paid and isinstance(choice, str | int | np.integer)


@lru_cache(maxsize=4 * MAX_ARMS, typed=True)
def _choosing(choice: Any, arms: tuple[str, ...]) -> Trials:
    """One trial with this choice. Checking each afresh takes a sixth of a live observer's time."""
    return Trials([choice], [0.0], arms)


def observer_from(dataset: xr.Dataset) -> Observer:
    trials, attrs = trials_from(hdf5.arrays_of(dataset)), dataset.attrs
    limits = {"tolerance": attrs.get("tolerance"), "time_limit": attrs["time_limit"]}
    observer = Observer(Candidates.from_attributes(attrs), trials.arms, **limits)
    for row, block in enumerate(trials.block_index.tolist()):
        observer._append(trials, row, trials.blocks[block], is_checked=True)
    return observer
