"""What the engine is asked: trials as arrays, and a model as a graph and priors.

A `Problem` joins the two. It lays the trials out as the rows that a learner's step reads (see
`base.layout`), and picks out the rewards that tell of the arms' means.

Earlier play is laid out as wholly hidden rows at the start of each block, as many as the learner
may have played. A learner who played n trials takes the last n rows, and sits out the rest.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gridsocl.engine.base import layout as at
from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.prior import Prior, PriorOrFixed
from gridsocl.engine.earlier import EarlierPlay
from gridsocl.engine.learner import Graph, Step, step_for
from gridsocl.engine.payoffs import Bandit, Known, Observations, PayoffProcess, Payouts, SeenMeans
from gridsocl.engine.rewards import RewardFamily


class TrialArrays(NamedTuple):
    """Each array is over trials, and then arms if it has two dimensions. NaN was not seen."""

    choice: Array
    reward: Array
    block: Array
    n_blocks: int
    missed: Array
    watched: Array | None = None
    offered: Array | None = None
    forgone: Array | None = None
    schedule: Array | None = None  # each arm's known mean
    inputs: tuple[Array, ...] = ()
    by_observer: Array | None = None


class _Openings(NamedTuple):
    """Each block's first trial of the learner's own. Its earlier play had the same design."""

    rows: Array  # [block, column]
    schedule: Array | None  # [block, arm]


@dataclass(frozen=True, eq=False)
class Assumptions:
    """A model, but for the priors on the means, which depend on the trials' arms."""

    graph: Graph
    parameters: tuple[PriorOrFixed, ...]
    q0: float
    reward_scale: float
    family: RewardFamily
    sigma: Prior | None  # None if it is known, or the family has none
    process: PayoffProcess
    earlier: EarlierPlay

    @cached_property
    def origin(self) -> float:
        """What rewards and beliefs are measured from: q0, unless that would change the choices."""
        return 0.0 if self.graph.shifting_states is None else self.q0

    def origin_of(self, state: int) -> float:
        shifting = self.graph.shifting_states
        return self.origin if shifting and shifting[state] else 0.0

    @cached_property
    def free(self) -> list[int]:
        return [i for i, prior in enumerate(self.parameters) if isinstance(prior, Prior)]

    @cached_property
    def free_priors(self) -> list[Prior]:
        return [prior for prior in self.parameters if isinstance(prior, Prior)]

    @cached_property
    def constants(self) -> Array:
        """A lane's parameter slots, with 0 for the free ones."""
        fixed = [0.0 if isinstance(prior, Prior) else prior for prior in self.parameters]
        return np.array([*fixed, self.q0 - self.origin, self.reward_scale])[:, None]

    def with_constants(self, free: Array) -> Array:
        """Every parameter slot as [slot, point], from the values of the free parameters."""
        values = np.repeat(self.constants, free.shape[1], axis=1)
        values[self.free] = free
        return values


class Problem:
    """One learner's trials under one model.

    `rows` holds each block in turn: a row that starts it, `n_earlier` rows of earlier play, and
    then its trials. Block b's rows run from `bounds[b]` to `bounds[b + 1]`, and trial t is at
    `row_of[t]`.
    """

    def __init__(
        self,
        trials: TrialArrays,
        model: Assumptions,
        mean_priors: tuple[PriorOrFixed, ...],
        openings: _Openings | None = None,
    ) -> None:
        """`openings` are those of a longer problem, of which this is the start."""
        self.trials = trials
        self.model = model
        self.bandit = Bandit(model.family, mean_priors, model.sigma)
        self.process = model.process if trials.schedule is None else Known()
        self.process.check(self.bandit)
        self.n_arms = len(mean_priors)
        self.n_blocks = trials.n_blocks
        self.n_earlier = int(model.earlier.counts[-1])
        widths = tuple(1 if values.ndim == 1 else self.n_arms for values in trials.inputs)
        has_offers = trials.offered is not None
        has_forgone = trials.forgone is not None
        self.step: Step = step_for(model.graph, self.n_arms, has_offers, widths, has_forgone)
        self.row_of, self.bounds = _places(trials, 1 + self.n_earlier)
        kinds = _kinds(trials)
        self.rows = self._rows(kinds)
        self.is_hidden = kinds == at.HIDDEN  # by trial
        self.hidden_blocks: list[int] = []
        self.openings = None
        if self.n_earlier:
            self.openings = openings or self._openings(kinds)
            self.rows[self.earlier_rows] = self._earlier_play(self.openings)
            self.hidden_blocks = list(range(self.n_blocks))
        elif self.is_hidden.any():
            self.hidden_blocks = np.unique(trials.block[self.is_hidden]).tolist()

    def _rows(self, kinds: Array) -> Array:
        trials = self.trials
        countdown = np.zeros(len(kinds))
        columns = [kinds, trials.choice, trials.reward - self.model.origin, countdown]
        if trials.offered is not None:
            columns.append(trials.offered)
        columns += trials.inputs
        if trials.forgone is not None:
            columns.append(trials.forgone - self.model.origin)
        table = np.column_stack(columns)
        rows = np.zeros((self.bounds[-1], table.shape[1]))
        rows[self.row_of] = table
        return rows

    def _openings(self, kinds: Array) -> _Openings:
        """A block with no trial of the learner's own takes another, or else offers every arm."""
        layout = self.step.layout
        rows = np.zeros((self.n_blocks, self.rows.shape[1]))
        if layout.offered:
            rows[:, layout.offered : layout.offered + self.n_arms] = 1
        schedule = np.full((self.n_blocks, self.n_arms), self.bandit.family.offset)
        # The learner's own trials go second, and so overwrite any other that stood in.
        for is_wanted in (kinds != at.MISSED, (kinds == at.SEEN) | (kinds == at.HIDDEN)):
            blocks, firsts = np.unique(self.trials.block[is_wanted], return_index=True)
            trials = np.flatnonzero(is_wanted)[firsts]
            rows[blocks] = self.rows[self.row_of[trials]]
            if self.trials.schedule is not None:
                schedule[blocks] = self.trials.schedule[trials]
        return _Openings(rows, None if self.trials.schedule is None else schedule)

    def _earlier_play(self, openings: _Openings) -> Array:
        """Its rows, as [block, row, column]."""
        rows = np.repeat(openings.rows[:, None], self.n_earlier, axis=1)
        rows[..., at.KIND] = at.HIDDEN
        rows[..., [at.CHOICE, at.REWARD]] = np.nan
        rows[..., at.COUNTDOWN] = np.arange(self.n_earlier, 0, -1)
        if self.step.layout.forgone:
            rows[..., self.step.layout.forgone :] = np.nan
        return rows

    @property
    def earlier_rows(self) -> Array:
        """The positions of the rows of earlier play, as [block, row]."""
        return self.bounds[:-1, None] + 1 + np.arange(self.n_earlier)

    @property
    def hidden_rows(self) -> Array:
        """The rows with something hidden, those of earlier play among them."""
        return self.rows[self.rows[:, at.KIND] == at.HIDDEN]

    def first(self, count: int) -> "Problem":
        """The problem of the first `count` trials."""
        fields = self.trials._asdict().items()
        parts: dict[str, Any] = {n: v[:count] for n, v in fields if isinstance(v, np.ndarray)}
        inputs = tuple(values[:count] for values in self.trials.inputs)
        trials = self.trials._replace(**parts, inputs=inputs)
        return Problem(trials, self.model, self.bandit.priors, self.openings)

    def block_rows(self, block: int) -> Array:
        return self.rows[self.bounds[block] : self.bounds[block + 1]]

    def trials_of(self, block: int) -> Array:
        return np.flatnonzero(self.trials.block == block)

    def has_offered(self, block: int) -> Array:
        """Whether the block has offered each arm."""
        trials = self.trials
        if trials.offered is None:
            return np.ones(self.n_arms, bool)
        return trials.offered[(trials.block == block) & ~trials.missed].any(axis=0)

    @cached_property
    def seen_rows(self) -> Array:
        """The blocks in which nothing is hidden, end to end."""
        if not self.hidden_blocks:
            return self.rows
        is_seen = np.ones(self.n_blocks, bool)
        is_seen[self.hidden_blocks] = False
        return self.rows[np.repeat(is_seen, np.diff(self.bounds))]

    @cached_property
    def observations(self) -> Observations:
        """The seen rewards whose arms are known. Its trials start with those of earlier play."""
        trials = self.trials
        family = self.bandit.family
        (trial,) = (~np.isnan(trials.choice + trials.reward)).nonzero()
        arm = trials.choice[trial].astype(np.intp)
        reward = trials.reward[trial]
        if trials.forgone is not None:
            choice = trials.choice[:, None]
            is_other = (np.arange(self.n_arms) != choice) & ~np.isnan(choice)
            other_trial, other_arm = (is_other & ~np.isnan(trials.forgone)).nonzero()
            trial = np.concatenate([trial, other_trial])
            arm = np.concatenate([arm, other_arm])
            reward = np.concatenate([reward, trials.forgone[other_trial, other_arm]])
        block = trials.block
        schedule = trials.schedule
        if self.openings:  # The means must also be followed through the earlier play.
            earlier_block = np.repeat(np.arange(self.n_blocks), self.n_earlier)
            block = np.concatenate([earlier_block, block])
            trial = trial + len(earlier_block)
            if schedule is not None and self.openings.schedule is not None:
                schedule = np.vstack([self.openings.schedule[earlier_block], schedule])
        if schedule is not None:
            schedule = family.in_units(schedule)
        return Observations(trial, arm, family.in_units(reward), block, self.n_blocks, schedule)

    def payouts(self, trial: int) -> Payouts:
        """One trial's seen rewards whose arms are known."""
        trials = self.trials
        family = self.bandit.family
        rewards = np.full((1, self.n_arms), np.nan)
        if not np.isnan(trials.choice[trial]):
            if trials.forgone is not None:
                rewards[0] = trials.forgone[trial]
            rewards[0, int(trials.choice[trial])] = trials.reward[trial]
        if trials.schedule is None:
            return Payouts(family.in_units(rewards))
        return Payouts(family.in_units(rewards), family.in_units(trials.schedule[[trial]]))

    def strays(self, block: int) -> Array:
        """The rewards, in units, that were seen on the block's trials with a hidden choice."""
        trials = self.trials
        rows = self.is_hidden & np.isnan(trials.choice) & (trials.block == block)
        rewards = trials.reward[rows]
        if trials.forgone is not None:
            rewards = np.append(rewards, trials.forgone[rows])
        return self.bandit.family.in_units(rewards[~np.isnan(rewards)])

    def seen_means(self, tolerance: float | None = None) -> SeenMeans:
        """The means given the `observations`, for a fit with this tolerance."""
        own_tolerance = self.process.tolerance(self.bandit, tolerance)
        return self.process.fit(self.bandit, self.observations, own_tolerance)

    def describe(self) -> str:
        text = f"{len(self.row_of):,} trials with {len(self.model.free)} free parameters"
        if hidden := np.count_nonzero(self.is_hidden):
            text += f", {hidden:,} of them hidden among {self.n_arms} arms,"
        if self.n_earlier:
            text += f" after up to {self.n_earlier:,} earlier trials in each block,"
        return text


def _places(trials: TrialArrays, n_before: int) -> tuple[Array, Array]:
    """Each trial's row and the bounds of each block's, with `n_before` rows ahead of its trials."""
    size = len(trials.choice)
    rows_in_one_block = np.arange(n_before, n_before + size)
    if trials.n_blocks == 1:
        return rows_in_one_block, np.array([0, n_before + size])
    row_of = np.empty(size, np.intp)
    row_of[np.argsort(trials.block, kind="stable")] = rows_in_one_block
    sizes = np.bincount(trials.block, minlength=trials.n_blocks) + n_before
    return row_of + n_before * trials.block, np.concatenate([[0], np.cumsum(sizes)])


def _kinds(trials: TrialArrays) -> Array:
    kinds = np.where(np.isnan(trials.choice + trials.reward), at.HIDDEN, at.SEEN)
    if trials.watched is not None:
        kinds[trials.watched] = at.WATCHED
    if trials.by_observer is not None:
        kinds[trials.by_observer] = at.BY_OBSERVER
    kinds[trials.missed] = at.MISSED
    return kinds
