"""Following a learner live, a trial at a time."""

import math
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gridsocl import engine, hdf5
from gridsocl.data import (
    CONTEXT_INPUTS,
    HIDDEN,
    MAX_ARMS,
    SET_SIZE,
    Blank,
    Trials,
    check_arms,
    label,
)
from gridsocl.errors import InputError
from gridsocl.files import PathName
from gridsocl.model import Model
from gridsocl.posterior.averaged import AveragedPosterior
from gridsocl.posterior.averaging import infer_averaged
from gridsocl.posterior.candidates import Candidates, Learners, PriorWeights
from gridsocl.posterior.designs import contexts_for
from gridsocl.posterior.inference import check_limits
from gridsocl.posterior.one_fit import infer_part
from gridsocl.posterior.passes import OF_MEANS, Beliefs, Passes, Rows
from gridsocl.posterior.posterior import Posterior
from gridsocl.posterior.prediction import (
    next_context,
    next_row,
    next_trial,
    prediction,
    unless_unpaid,
)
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
    contexts
        All the contexts, if there are any. With stages, it is a list of them for each stage, as
        `Trials.contexts_by_stage` is. By default a model's `transitions` give them.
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
        contexts: Iterable[Any] | None = None,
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
        task: dict[str, Any] = {"outcomes": dict.fromkeys(first.outcomes, ())}
        contexts = contexts_for(first) if contexts is None else contexts
        if contexts is not None:
            task |= {"context": (), "contexts": contexts}
        self._no_trials = Trials([], [], self.arms, **task)
        if first.transitions and self._no_trials.stage_index is None:
            raise InputError("With `transitions`, give `contexts` as a list for each stage.")
        self._log = TrialLog(self._no_trials)
        self._shapes: list[Any] = []  # of the passes' lanes, which a new context can outgrow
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
        blank: Blank | None = None,
        offered: Iterable[Any] | None = None,
        forgone: Any = None,
        watched: bool = False,
        payoffs: Iterable[float] | None = None,
        inputs: Mapping[str, Any] | None = None,
        context: Any = None,
        outcomes: Mapping[str, float | None] | None = None,
        feedback: bool | None = None,
        rt: float | None = None,
        deadline: float | None = None,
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
            By default it is "unseen", unless there is a `deadline`, which the trial then ran past.
        offered, forgone, watched, payoffs, inputs, context, outcomes, rt, deadline
            As in `Trials`, for this one trial. Each stage is an update, and they come in turn.
        feedback
            Whether the choice brought its outcomes, seen or not. By default it did, unless it is of
            a stage before the last that has never shown one.
        """
        given = {
            "offered": offered,
            "forgone": forgone,
            "watched": watched or None,
            "by_observer": own or None,
            "payoffs": payoffs,
            "feedback": feedback,
            "rt": rt,
            "deadline": deadline,
        }
        task: dict[str, Any] = {name: [value] for name, value in given.items() if value is not None}
        for part, named in (("inputs", inputs), ("outcomes", outcomes)):
            if named:
                task[part] = {name: [value] for name, value in named.items()}
        if context is not None and pd.isna(context) is True:
            context = None
        if blank is None and deadline is None:
            blank = "unseen"
        number = np.array([len(self) + 1])
        if not task and blank == "unseen" and _is_plain(choice, reward):
            trial = _choosing(choice, self.arms)
            trial = trial.replace(reward=np.array([reward], float), number=number)
        else:
            trial = Trials([choice], [reward], self.arms, blank=blank, **task)
            trial = trial.replace(number=number)
        block = self._log.last_label if block is None else label(block)
        if self._no_trials.contexts or context is not None:
            trial = self._in_context(trial, block, context, knows_feedback=feedback is not None)
        if self._no_trials.outcomes or outcomes:
            trial = self._with_outcomes(trial)
        for model in self._candidates.models.values():
            if SET_SIZE in model.inputs and SET_SIZE not in trial.inputs:
                raise InputError(
                    f"An observer cannot count `{SET_SIZE}` ahead. Give it in `inputs`."
                )
            model.check(trial)
        self._append(trial, 0, block, is_checked=False)

    def _in_context(self, trial: Trials, block: str, context: Any, knows_feedback: bool) -> Trials:
        past = self.trials
        hideable_from = 0 if trial.missed[0] else 1
        fields = next_context(past, self._log.index_of(block), context, hideable_from)
        trial = trial.replace(**fields)
        if trial.stage_index is None:
            return trial
        whole = self._log.followed_by(trial_at(trial, 0), block)
        if not knows_feedback:
            trial = trial.replace(feedback=whole.usual_feedback()[-1:])
            whole = self._log.followed_by(trial_at(trial, 0), block)
        whole.check()
        return trial

    def _with_outcomes(self, trial: Trials) -> Trials:
        """A trial that had feedback must say which outcomes were hidden."""
        names = list(self._no_trials.outcomes)
        was_fed = trial.own[0] and trial.has_feedback[0]
        if not set(trial.outcomes) <= set(names) or (was_fed and len(trial.outcomes) < len(names)):
            raise InputError(
                f"Give `outcomes` the model's own, {names}, with None if one is hidden."
            )
        return trial.replace(
            outcomes=dict.fromkeys(names, np.full(1, np.nan)) | dict(trial.outcomes)
        )

    def _append(self, trials: Trials, row: int, block: str, is_checked: bool) -> None:
        new = trial_at(trials, row)
        self._log.check(new)
        if self._candidates.has_earlier and not is_checked:
            self._check_offers(new, block)
        index = self._log.index_of(block)
        arm = int(new["choice_index"])
        reward = float(new["reward"])
        if not (math.isnan(reward) or self._candidates.first.rewards.outcome):
            context = int(new.get("context_index", 0))
            if not (is_checked or "payoffs" in new):
                self._rewards.check((index, context), arm, reward)
            if context != HIDDEN:
                self._rewards.add((index, context), arm, reward)
        for name in new.keys() - self._log.columns.keys():
            self._add_column(name, new[name])
        is_opening = self._awaits_design(index)
        self._log.append(new, block)
        self._posterior = None
        if (self._announced and self._has_earlier_design) or is_opening:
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

    def _announce(self, predicted: Trials) -> None:
        """Let a predicted trial stand in. It has the last trial's known payoffs."""
        trial = trial_at(predicted, 0)
        if "payoffs" in self._log.columns:
            trial["payoffs"] = self._log.columns["payoffs"][len(self) - 1]
        self._announced = trial
        if self._has_earlier_design:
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

    def _whole(self) -> Trials:
        """The trials, and any that was announced."""
        if self._announced:
            return self._log.followed_by(self._announced, self._log.last_label)
        return self.trials

    def _history(self, name: str, length: int) -> engine.Problem:
        model = self._candidates.models[name]
        if self._has_earlier_design or self._no_trials.contexts:
            return model.problem(self._whole()).first(length)
        return model.problem(self._log.trials(0, length))

    def _caught_up(self) -> Passes:
        """Without contexts, a trial's row needs no other, so only the new ones are laid out."""
        passes = self._passes_to_continue()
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

    def _passes_to_continue(self) -> Passes:
        passes = self._passes
        self._passes = None  # which stays so if the caller is interrupted
        if passes is None or len(self) - passes.length > _MOST_CAUGHT_UP:
            return Passes(self._candidates, self._history, len(self), self.time_limit)
        return passes

    def _caught_up_in_contexts(self) -> tuple[Passes, dict[str, engine.Problem]]:
        """With each learner's problem of the `_whole`, from which to enter a situation."""
        whole = self._whole()
        problems = {name: model.problem(whole) for name, model in self._candidates.models.items()}
        shapes = [problem.step.shape for problem in problems.values()]
        if shapes != self._shapes:
            self._passes = None
        self._shapes = shapes
        passes = self._passes_to_continue()
        for trial in range(passes.length, len(self)):
            passes.enter(_situation_of(trial, problems), problems)
            passes.take(problems, trial)
        self._passes = passes
        return passes, problems

    def _predict_announced(self) -> engine.Prediction:
        passes, problems = self._caught_up_in_contexts()
        passes.enter(_situation_of(-1, problems), problems)
        found = passes.predict(
            {name: each.rows[each.row_of[-1]] for name, each in problems.items()}
        )
        return unless_unpaid(self.trials, _situation_of(-1, problems), found)

    def predict(
        self,
        *,
        offered: Iterable[Any] | None = None,
        inputs: Mapping[str, Any] | None = None,
        context: Any = None,
    ) -> xr.Dataset:
        """The demonstrator's next trial, as `Posterior.predict` gives it.

        Parameters
        ----------
        offered, inputs, context
            As in `Posterior.predict`. Before the learner's first trial of a block, the first two
            are also taken for those of any earlier play.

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
            self._add_inputs(inputs or {})
        rows = self._plain_rows
        if rows is None or inputs or context is not None or "offered" in self._log.columns:
            past = self.trials
            block = self._log.last_block
            trials = [next_trial(m, past, block, offered, inputs, context) for m in models.values()]
            if past.contexts:
                self._announce(trials[0])
                return prediction(self.arms, self._predict_announced())
            rows = {name: next_row(model, trials[0]) for name, model in models.items()}
            self._plain_rows = None if inputs else rows
            if (offered is not None or inputs) and self._awaits_design(block):
                self._announce(trials[0])
        found = self._caught_up().predict(rows)
        if "feedback" in self._log.columns:
            found = unless_unpaid(self.trials, self._log.last_block, found)
        return prediction(self.arms, found)

    def _add_inputs(self, like: Mapping[str, Any]) -> None:
        """Before any trial, give the log a column for each input that a learner reads."""
        own = CONTEXT_INPUTS if self._no_trials.contexts else ()
        for name in {name for model in self._candidates.models.values() for name in model.inputs}:
            if name not in own:
                self._add_column(f"input_{name}", np.asarray(like.get(name, 0), float))

    def beliefs(self, context: Any = None) -> pd.Series:
        """The mean and sd of each parameter, state and arm mean now, and which arm is best.

        With several learners, `p_learner[name]` replaces the parameters and states.

        Parameters
        ----------
        context
            One that the last block has shown. By default it is the last trial's, and if that was
            hidden, all that is by arm is NaN.

        Returns
        -------
        Series
            Named as the columns of `observer_regressors` are, without `observer_`.
        """
        if self._no_trials.contexts or context is not None:
            single, by_arm = self._beliefs_in(context)
        else:
            single, by_arm = self._caught_up().beliefs()
            if "feedback" in self._log.columns and self.trials.never_pay()[self._log.last_block]:
                by_arm |= dict.fromkeys(OF_MEANS, np.full(len(self.arms), np.nan))
        by_name = {
            f"{name}[{arm}]": v[i] for name, v in by_arm.items() for i, arm in enumerate(self.arms)
        }
        return pd.Series(single | by_name)

    def _beliefs_in(self, context: Any) -> Beliefs:
        past = self.trials
        situations = past.situations().tolist() if len(past) and past.contexts else []
        are_shown = past.are_shown()
        shown = {
            past.contexts[position]: situation
            for situation, (block, position) in enumerate(situations)
            if block == self._log.last_block and are_shown[situation]
        }
        if not situations or (context is not None and label(context) not in shown):
            raise InputError(
                f"Beliefs are in a context that this block has shown: {list(shown)[:12]}."
            )
        passes, problems = self._caught_up_in_contexts()
        last = len(past) - 1
        situation = _situation_of(last, problems) if context is None else shown[label(context)]
        passes.enter(situation, problems)
        single, by_arm = passes.beliefs()
        is_unknown = context is None and self._log.columns["context_index"][last] == HIDDEN
        for name in by_arm:
            if is_unknown or (name in OF_MEANS and past.never_pay()[situation]):
                by_arm[name] = np.full(len(self.arms), np.nan)
        return single, by_arm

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


def _situation_of(trial: int, problems: Mapping[str, engine.Problem]) -> int:
    """It is the same in every learner's problem."""
    return int(next(iter(problems.values())).situations.of_trials[trial])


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
    candidates = Candidates.from_attributes(attrs)
    observer = Observer(
        candidates, trials.arms, contexts=trials.contexts_by_stage or None, **limits
    )
    for row, block in enumerate(trials.block_index.tolist()):
        observer._append(trials, row, trials.blocks[block], is_checked=True)
    return observer
