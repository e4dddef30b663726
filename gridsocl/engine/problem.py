"""What the engine is asked: trials as arrays, and a model as a graph and priors.

A `Problem` joins the two. It lays the trials out as the rows that a learner's step reads (see
`base.layout`), and picks out the rewards that tell of the arms' means.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gridsocl.engine.base import layout as at
from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.prior import Prior, PriorOrFixed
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

    @cached_property
    def origin(self) -> float:
        """What the rows' rewards and the learner's beliefs are measured from."""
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

    `rows` holds each block in turn: a row that starts it, and then its trials. Block b's rows run
    from `bounds[b]` to `bounds[b + 1]`, and trial t is at `row_of[t]`.
    """

    def __init__(
        self, trials: TrialArrays, model: Assumptions, mean_priors: tuple[PriorOrFixed, ...]
    ) -> None:
        self.trials = trials
        self.model = model
        self.bandit = Bandit(model.family, mean_priors, model.sigma)
        self.process = model.process if trials.schedule is None else Known()
        self.process.check(self.bandit)
        self.n_arms = len(mean_priors)
        self.n_blocks = trials.n_blocks
        widths = tuple(1 if values.ndim == 1 else self.n_arms for values in trials.inputs)
        has_offers = trials.offered is not None
        has_forgone = trials.forgone is not None
        self.step: Step = step_for(model.graph, self.n_arms, has_offers, widths, has_forgone)
        self.row_of, self.bounds = _places(trials)
        kinds = _kinds(trials)
        self.rows = self._rows(kinds)
        self.is_hidden = kinds == at.HIDDEN  # by trial
        self.hidden_blocks: list[int] = []
        if self.is_hidden.any():
            self.hidden_blocks = np.unique(trials.block[self.is_hidden]).tolist()

    def _rows(self, kinds: Array) -> Array:
        trials = self.trials
        columns = [kinds, trials.choice, trials.reward - self.model.origin]
        if trials.offered is not None:
            columns.append(trials.offered)
        columns += trials.inputs
        if trials.forgone is not None:
            columns.append(trials.forgone - self.model.origin)
        table = np.column_stack(columns)
        rows = np.zeros((self.bounds[-1], table.shape[1]))
        rows[self.row_of] = table
        return rows

    def first(self, count: int) -> "Problem":
        """The problem of the first `count` trials."""
        fields = self.trials._asdict().items()
        parts: dict[str, Any] = {n: v[:count] for n, v in fields if isinstance(v, np.ndarray)}
        inputs = tuple(values[:count] for values in self.trials.inputs)
        return Problem(self.trials._replace(**parts, inputs=inputs), self.model, self.bandit.priors)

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
        is_seen = ~np.isin(np.arange(self.n_blocks), self.hidden_blocks)
        return self.rows[np.repeat(is_seen, np.diff(self.bounds))]

    @cached_property
    def observations(self) -> Observations:
        """The seen rewards whose arms are known."""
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
        schedule = None if trials.schedule is None else family.in_units(trials.schedule)
        return Observations(
            trial, arm, family.in_units(reward), trials.block, self.n_blocks, schedule
        )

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
        hidden = self.is_hidden.sum()
        return f"{text}, {hidden:,} of them hidden among {self.n_arms} arms," if hidden else text


def _places(trials: TrialArrays) -> tuple[Array, Array]:
    """Each trial's row, and the bounds of each block's rows."""
    size = len(trials.choice)
    if trials.n_blocks == 1:
        return np.arange(1, size + 1), np.array([0, size + 1])
    row_of = np.empty(size, np.intp)
    row_of[np.argsort(trials.block, kind="stable")] = np.arange(1, size + 1)
    sizes = np.bincount(trials.block, minlength=trials.n_blocks) + 1
    return row_of + trials.block, np.concatenate([[0], np.cumsum(sizes)])


def _kinds(trials: TrialArrays) -> Array:
    kinds = np.where(np.isnan(trials.choice + trials.reward), at.HIDDEN, at.SEEN)
    if trials.watched is not None:
        kinds[trials.watched] = at.WATCHED
    kinds[trials.missed] = at.MISSED
    return kinds
