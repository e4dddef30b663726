"""What the engine is asked: trials as arrays, and a model as a graph and priors."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import tuning
from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.prior import Prior, PriorOrFixed
from gridsocl.engine.learner import Graph, Step, step_for
from gridsocl.engine.payoffs import Change, Rewards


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
    graph: Graph
    parameters: tuple[PriorOrFixed, ...]
    q0: float
    reward_scale: float
    reward_values: tuple[float, float] | None
    sigma: float | None
    change: Change | None

    @cached_property
    def origin(self) -> float:
        """What the rows' rewards and the learner's beliefs are measured from."""
        return 0.0 if self.graph.shifting_states is None else self.q0

    def origin_of(self, state: int) -> float:
        return self.origin if (self.graph.shifting_states or [False] * (state + 1))[state] else 0.0

    @cached_property
    def rewards(self) -> Rewards:
        if self.reward_values:
            low, high = self.reward_values
            return Rewards(True, low, high - low)
        return Rewards(False, self.q0, self.sigma or 1.0)

    @cached_property
    def free(self) -> list[int]:
        return [i for i, prior in enumerate(self.parameters) if isinstance(prior, Prior)]

    @cached_property
    def free_priors(self) -> list[Prior]:
        return [prior for prior in self.parameters if isinstance(prior, Prior)]

    @cached_property
    def gap_share(self) -> float:
        """A grid's error, as a share of the change on halving its nodes."""
        is_smooth = self.graph.is_smooth and all(
            p.shape.name in tuning.SMOOTH_PRIORS for p in self.free_priors
        )
        if is_smooth:
            return tuning.SMOOTH_GAP_SHARE
        return tuning.KINKED_GAP_SHARE if len(self.free) > 2 else 1.0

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
    """`rows` holds each block in turn: a row that starts it, and then its trials."""

    def __init__(
        self, trials: TrialArrays, model: Assumptions, mean_priors: tuple[PriorOrFixed, ...]
    ) -> None:
        self.trials, self.model, self.mean_priors = trials, model, mean_priors
        self.n_arms, self.n_blocks = len(mean_priors), trials.n_blocks
        widths = tuple(1 if values.ndim == 1 else self.n_arms for values in trials.inputs)
        shape = self.n_arms, trials.offered is not None, widths, trials.forgone is not None
        self.step: Step = step_for(model.graph, *shape)
        size = len(trials.choice)
        self.row_of = np.arange(1, size + 1)  # by trial
        self.bounds = np.array([0, size + 1])
        if self.n_blocks > 1:
            self.row_of[np.argsort(trials.block, kind="stable")] = np.arange(1, size + 1)
            self.row_of += trials.block
            sizes = np.bincount(trials.block, minlength=self.n_blocks) + 1
            self.bounds = np.concatenate([[0], np.cumsum(sizes)])
        is_hidden = np.isnan(trials.choice + trials.reward)
        kind = np.where(is_hidden, at.HIDDEN, at.SEEN)
        kind[trials.missed] = at.MISSED
        if trials.watched is not None:
            kind[trials.watched & ~trials.missed] = at.WATCHED
        forgone = None if trials.forgone is None else trials.forgone - model.origin
        columns = kind, trials.choice, trials.reward - model.origin, trials.offered
        given = [part for part in (*columns, *trials.inputs, forgone) if part is not None]
        table = np.column_stack(given)
        self.rows = np.zeros((size + self.n_blocks, table.shape[1]))
        self.rows[self.row_of] = table
        self.is_hidden = kind == at.HIDDEN
        self.hidden_blocks: list[int] = []
        if self.is_hidden.any():
            self.hidden_blocks = np.unique(trials.block[self.is_hidden]).tolist()

    def first(self, count: int) -> "Problem":
        """The problem of the first `count` trials."""
        parts: dict[str, Any] = {
            n: v[:count] for n, v in self.trials._asdict().items() if isinstance(v, np.ndarray)
        }
        inputs = tuple(values[:count] for values in self.trials.inputs)
        return Problem(self.trials._replace(**parts, inputs=inputs), self.model, self.mean_priors)

    def block_rows(self, block: int) -> Array:
        return self.rows[self.bounds[block] : self.bounds[block + 1]]

    def trials_of(self, block: int) -> Array:
        return np.flatnonzero(self.trials.block == block)

    @cached_property
    def seen_rows(self) -> Array:
        """The blocks in which nothing is hidden, end to end."""
        if not self.hidden_blocks:
            return self.rows
        is_seen = ~np.isin(np.arange(self.n_blocks), self.hidden_blocks)
        return self.rows[np.repeat(is_seen, np.diff(self.bounds))]

    @cached_property
    def observations(self) -> tuple[Array, Array, Array]:
        """The trial, arm and size in units of each reward whose arm is known."""
        trials = self.trials
        (trial,) = (~np.isnan(trials.choice + trials.reward)).nonzero()
        found = trial, trials.choice[trial].astype(np.intp), trials.reward[trial]
        if trials.forgone is not None:
            is_other = np.abs(np.arange(self.n_arms) - trials.choice[:, None]) > 0
            trial, arm = (is_other & ~np.isnan(trials.forgone)).nonzero()
            more = trial, arm, trials.forgone[trial, arm]
            found = tuple(map(np.concatenate, zip(found, more, strict=True)))  # type: ignore[assignment]
        return found[0], found[1], self.model.rewards.in_units(found[2])

    def strays(self, block: int) -> Array:
        """The rewards, in units, that were seen on the block's trials with a hidden choice."""
        trials = self.trials
        rows = self.is_hidden & np.isnan(trials.choice) & (trials.block == block)
        paid = np.r_[
            trials.reward[rows], () if trials.forgone is None else trials.forgone[rows].flat
        ]
        return self.model.rewards.in_units(paid[~np.isnan(paid)])

    def describe(self) -> str:
        text = f"{len(self.row_of):,} trials with {len(self.model.free)} free parameters"
        hidden = self.is_hidden.sum()
        return f"{text}, {hidden:,} of them hidden among {self.n_arms} arms," if hidden else text
