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
    Display,
    ShownInNotebooks,
    Trials,
    check_arms,
    checked_parts,
    label,
    title_of,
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
from gridsocl.posterior.outline import Outline
from gridsocl.posterior.passes import Beliefs, Passes, Problems, Rows, rows_of, situation_of
from gridsocl.posterior.posterior import Posterior
from gridsocl.posterior.prediction import (
    next_context,
    next_row,
    next_trial,
    prediction,
    require_context,
)
from gridsocl.posterior.records import trials_from, trials_record
from gridsocl.posterior.reward_check import RewardCheck
from gridsocl.posterior.trial_log import TrialLog, followed_by, trial_at

_MOST_CAUGHT_UP = 50  # trials; with more to take, a fit of the past is quicker


class Observer(ShownInNotebooks):
    """Follows a learner live: it takes trials as they happen, and predicts the next.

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
        self._can_rule_out = all(map(_can_rule_out, self._candidates.models.values()))
        task: dict[str, Any] = {"outcomes": dict.fromkeys(first.outcomes, ())}
        contexts = contexts_for(first) if contexts is None else contexts
        if contexts is not None:
            task |= {"context": (), "contexts": contexts}
        self._no_trials = Trials([], [], self.arms, **task)
        if first.transitions and self._no_trials.stage_index is None:
            raise InputError("With `transitions`, give `contexts` as a list for each stage.")
        self._start_from(self._no_trials)

    def _start_from(self, trials: Trials) -> None:
        """Forget all else, and hold these trials, which have been checked."""
        first = self._candidates.first
        self._rewards = RewardCheck(first.bandit(self.arms), is_steady=not first.change_rate)
        self._log = TrialLog(self._no_trials)
        self._outline = Outline()
        self._passes: Passes | None = None
        self._problems: Problems = {}  # see `_caught_up`
        self._posterior: Posterior | AveragedPosterior | None = None
        self._plain_rows: Rows | None = None  # for a next trial with no offers or inputs
        self._announced: dict[str, Any] | None = None  # see `_announce`
        for row, block in enumerate(trials.block_index.tolist()):
            self._append(trials, row, trials.blocks[block], is_checked=True)

    def __len__(self) -> int:
        return self._log.size

    def __repr__(self) -> str:
        learners = ", ".join(self._candidates.models)
        return f"<Observer: {len(self):,} trials on {len(self.arms)} arms, assuming {learners}>"

    def _display(self) -> Display:
        yield title_of(self)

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

        A trial is rejected too if no learner could have played it, at any value of its parameters.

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
        if self._can_rule_out:
            self._append_if_possible(trial, block)
        else:
            self._append(trial, 0, block, is_checked=False)

    def _append_if_possible(self, trial: Trials, block: str) -> None:
        """Only the passes can tell, so they take the trial at once."""
        past = self.trials
        if len(past) and not self._passes:  # New ones would start from a fit, which checks less.
            self._caught_up()
        self._append(trial, 0, block, is_checked=False)
        try:
            self._caught_up()
        except InputError:
            self._start_from(past)
            raise

    def _in_context(self, trial: Trials, block: str, context: Any, knows_feedback: bool) -> Trials:
        past = self._outlined()
        trial = trial.replace(**next_context(past, self._log.index_of(block), context))
        was_led_to = trial.stage_index is not None and trial.stage_index[0] > 0
        if not (was_led_to or trial.missed[0]):
            require_context(trial)
        if trial.stage_index is None:
            return trial
        if not knows_feedback:
            usual = followed_by(past, trial_at(trial, 0), block).usual_feedback()
            trial = trial.replace(feedback=usual[-1:])

        def refuse(is_faulty: np.ndarray, reason: str) -> None:
            if is_faulty.any():
                raise InputError(f"On trial {len(self) + 1} {reason}.")

        checked_parts(followed_by(past, trial_at(trial, 0), block), refuse)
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
        self._outline.add(new, index)
        self._posterior = None
        if (self._announced and self._has_earlier_design) or is_opening:
            self._passes = None
        self._announced = None

    def _check_offers(self, new: Mapping[str, Any], block: str) -> None:
        """Earlier play needs steady offers, which one trial alone cannot show."""
        if "offered" in new or "offered" in self._log.columns:
            trials = followed_by(self._outlined(), new, block)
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
        past = self._outlined()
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
        return self._log.trials(slice(len(self)))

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

    def _outlined(self, n_latest: int = 0) -> Trials:
        """The trials of the `Outline`, which end with the latest so many."""
        return self._log.trials(np.array(self._outline.positions(len(self) - n_latest), np.intp))

    def _with_announced(self, trials: Trials) -> Trials:
        if self._announced:
            return followed_by(trials, self._announced, self._log.last_label)
        return trials

    def _history(self, name: str, length: int) -> engine.Problem:
        model = self._candidates.models[name]
        trials = self._with_announced(self.trials)
        whole = model.problem(trials)
        return whole if length == len(trials) else whole.first(length)

    def _caught_up(self) -> Passes:
        """The passes, after all the trials.

        It leaves `_problems` with those of an outline of the trials, and any that was announced.
        """
        passes = self._passes
        if passes and passes.length == len(self) and not self._announced:
            return passes
        self._passes = None  # which stays so if the caller is interrupted
        n_new = len(self) - passes.length if passes else 0
        models = self._candidates.models
        # What watched choices imply is worked out from all of a block's past.
        needs_past = any(model.infers_from_watching for model in models.values())
        past = self.trials if needs_past else self._outlined(n_new)
        before = self._problems
        problems = {name: each.problem(self._with_announced(past)) for name, each in models.items()}
        self._problems = problems
        # A new context can outgrow the lanes.
        if passes and n_new <= _MOST_CAUGHT_UP and _shapes(problems) == _shapes(before):
            for trial in range(len(past) - n_new, len(past)):
                passes.enter(problems, situation_of(problems, trial))
                passes.take(problems, trial)
        else:
            passes = Passes(self._candidates, self._history, len(self), self.time_limit)
            passes.enter(problems, situation_of(problems, len(past) - 1) if len(past) else 0)
        self._passes = passes
        return passes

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
            past = self._outlined()
            block = self._log.last_block
            trials = [next_trial(m, past, block, offered, inputs, context) for m in models.values()]
            if past.contexts:
                return self._predict_in_context(trials[0])
            rows = {name: next_row(model, trials[0]) for name, model in models.items()}
            self._plain_rows = None if inputs else rows
            if (offered is not None or inputs) and self._awaits_design(block):
                self._announce(trials[0])
        passes = self._caught_up()
        passes.enter(self._problems, self._log.last_block)
        return prediction(self.arms, passes.predict(rows))

    def _predict_in_context(self, trial: Trials) -> xr.Dataset:
        """Its row depends on the past, and so it is laid out with that."""
        self._announce(trial)
        passes = self._caught_up()
        passes.enter(self._problems, situation_of(self._problems, -1))
        return prediction(self.arms, passes.predict(rows_of(self._problems, -1)))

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
            passes = self._caught_up()
            passes.enter(self._problems, self._log.last_block)
            single, by_arm = passes.beliefs()
        by_name = {
            f"{name}[{arm}]": v[i] for name, v in by_arm.items() for i, arm in enumerate(self.arms)
        }
        return pd.Series(single | by_name)

    def _beliefs_in(self, context: Any) -> Beliefs:
        past = self._outlined()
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
        passes = self._caught_up()
        last = -2 if self._announced else -1
        situation = situation_of(self._problems, last) if context is None else shown[label(context)]
        passes.enter(self._problems, situation)
        single, by_arm = passes.beliefs()
        if context is None and self._log.columns["context_index"][len(self) - 1] == HIDDEN:
            by_arm = dict.fromkeys(by_arm, np.full(len(self.arms), np.nan))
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


def _shapes(problems: Problems) -> list[Any]:
    return [problem.step.shape for problem in problems.values()]


def _can_rule_out(model: Model) -> bool:
    """Whether it may give a trial no chance at all. A softmax of finite numbers never does."""
    graph = model.rule.graph
    is_softmax = graph.nodes[graph.choose][0] == "softmax"
    may_be_infinite = any(node[0] == "log" or -math.inf in node for node in graph.rule_nodes)
    return not is_softmax or may_be_infinite or bool(graph.checks or model.transitions)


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
    observer._start_from(trials)
    return observer
