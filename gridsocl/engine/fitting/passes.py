"""Sampled branches on fixed cells: how wrong the sums may be, and where more branches should go."""

import math
from typing import NamedTuple

import numpy as np

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import tuning
from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.marginal import Marginal
from gridsocl.engine.base.resampling import drawn
from gridsocl.engine.fitting.influence import mean_influences
from gridsocl.engine.fitting.likelihood import Likelihood
from gridsocl.engine.hidden import Sampled, power_of_two
from gridsocl.engine.placing import influences

_LEAST_RUNS = 64  # so that the error has degrees of freedom even with one cell
_KINDS = 3
_LEARNING_SHARE = 0.04
_SPARE_SHARE = 0.06  # of the branches, spread evenly in case a cell was misjudged


class Pass(NamedTuple):
    """Two or more independent runs in every cell."""

    cell: Array  # by run
    log_mass: Array  # by run: its part of the cell's mass
    found: Sampled
    branches: Array  # by cell


class Passes:
    """Every cell's likelihood is unbiased, so its noise averages out over the cells."""

    def __init__(
        self,
        likelihood: Likelihood,
        free: Array,
        log_prior: Array,
        seed: int,
        spread: Array | None = None,
    ) -> None:
        self.likelihood, self.free, self.seed = likelihood, free, seed
        self.log_base = log_prior + likelihood.of_seen_blocks(free)
        self.passes: list[Pass] = []
        self.spread = self._first_spread = np.zeros(len(log_prior)) if spread is None else spread
        self._leans: list[Array | None] = [None]
        self._kind = np.zeros(len(log_prior), int)

    @property
    def branches(self) -> float:
        return float(sum(each.branches.sum() for each in self.passes))

    def _learn_leans(self, wanted: Array) -> None:
        """One table for each of a few kinds of cell: the greedier a learner, the more it needs."""
        branch_filter = self.likelihood.filter
        order = np.lexsort((self.free.sum(axis=0), self._first_spread))
        kind = np.empty(len(wanted), int)
        kind[order] = _KINDS * (np.cumsum(wanted[order]) - wanted[order] / 2) / wanted.sum()
        tables: list[Array | None] = [None] * _KINDS
        for index in np.unique(kind).tolist():
            weight, members = wanted[kind == index], np.flatnonzero(kind == index)
            spread = float(np.average(self.spread[members], weights=weight))
            room = int(np.clip(power_of_two(4 * spread), 64, 4096))
            runs = int(np.clip(_LEARNING_SHARE * weight.sum() / room, 40, 400))
            picks = members[drawn(weight, runs)]
            values, before = (
                self.likelihood.model.with_constants(self.free[:, picks]),
                self._leans[self._kind[picks[runs // 2]]],
            )
            tables[index] = branch_filter.learn_leans(
                values, room, 7 * self.seed + index + 1, before
            )
        self._leans, self._kind = tables, kind

    def add(self, wanted: Array, precision: float) -> None:
        """Run about `wanted[cell]` more branches."""
        is_long = wanted.sum() * self.likelihood.filter.seconds > tuning.LEAN_ABOVE
        if (
            is_long
            and self.likelihood.filter.can_lean
            and np.average(self.spread, weights=wanted) > 1
        ):
            self._learn_leans(wanted)
        most = np.clip(power_of_two(64 * self.spread), tuning.USUAL_BRANCHES, at.MAX_LANES)
        most = np.minimum(most, power_of_two(wanted.sum() / _LEAST_RUNS))
        rooms = np.maximum(
            np.minimum(power_of_two(wanted / 3.5), most), tuning.FEWEST_BRANCHES // 2
        )
        repeats = np.maximum(np.rint(wanted / rooms), 2).astype(int)
        cell, self.seed = np.repeat(np.arange(len(wanted)), repeats), self.seed + 1
        found = self.likelihood.sampled(
            self.free[:, cell],
            rooms[cell],
            self.seed,
            precision,
            tuning.SHAPE_SAMPLES,
            (self._leans, self._kind[cell]),
        )
        log_mass = (self.log_base - np.log(repeats))[cell] + found.log_likelihood
        self.spread = np.bincount(cell, found.spread) / repeats
        self.passes.append(Pass(cell, log_mass, found, repeats * rooms))
        # A much smaller pass adds little, and was shared out on poorer knowledge.
        self.passes = [p for p in self.passes if 12 * p.branches.sum() > (repeats * rooms).sum()]
        logs = np.concatenate(
            [p.log_mass + math.log(p.branches.sum() / self.branches) for p in self.passes]
        )
        self._cell, peak = np.concatenate([p.cell for p in self.passes]), max(logs.max(), -1e300)
        self._share = np.exp(logs - peak) + 1e-300
        self.log_mass = peak + np.log(np.bincount(self._cell, self._share))
        self._share /= self._share.sum()

    def standard_error(self, z: Array, with_means: bool) -> float:
        """The largest, from the differences between each cell's runs."""
        moments = np.concatenate([each.found.moments for each in self.passes])
        self._moments, of_means = mean_influences(moments, self._share)
        self._pulls = influences(z)
        parts = [self._pulls[self._cell], *([of_means] if with_means else [])]
        terms = np.hstack(parts) * self._share[:, None]
        repeats = np.concatenate([np.bincount(each.cell) for each in self.passes])
        averages = np.add.reduceat(terms, np.cumsum(repeats) - repeats) / repeats[:, None]
        terms -= np.repeat(averages, repeats, axis=0)
        freedom = np.repeat(repeats / (repeats - 1), repeats)
        self._variances = np.einsum("r,rs,rs->s", freedom, terms, terms)
        return math.sqrt(self._variances.max())

    @property
    def variances_of_sds(self) -> Array:
        return self._variances[1 + len(self.free) : 1 + 2 * len(self.free)]

    def shares(self, neighbours: Array) -> tuple[Array, float]:
        """How to share out more branches, and the standard error that as many again would have."""
        mass = np.bincount(self._cell, self._share)
        noise = np.square(mass) * (self.spread + 0.05)
        mine = self._variances[: self._pulls.shape[1]]
        urgency = np.maximum(mine / max(mine.max(), 1e-300), 0.1)
        urgency[0] = max(
            urgency[0],
            self._variances[len(mine) :].max(initial=0) / max(self._variances.max(), 1e-300),
        )
        need = np.sqrt(noise * np.einsum("cs,s->c", np.square(self._pulls), urgency))
        # A cell whose rare heavy branches were missed looks light, but its neighbours may not.
        for _ in range(2 * bool(neighbours.size)):
            beside = np.append(need, 0.0)[neighbours]
            need = np.maximum((need + beside.sum(axis=1)) / (1 + beside.shape[1]), 0.7 * need)
        shares = (1 - _SPARE_SHARE) * need / need.sum() + _SPARE_SHARE / len(need)
        had = sum(each.branches for each in self.passes)
        before, after = (
            np.einsum("c,cs->s", noise / counts, np.square(self._pulls)) + 1e-300
            for counts in (had, shares * self.branches)
        )
        gains = np.r_[
            after / before, np.full(len(self._variances) - len(mine), after[0] / before[0])
        ]
        return shares, math.sqrt((self._variances * gains).max())

    def marginals(self) -> dict[int, list[Marginal]]:
        """Of the hidden blocks' means. The shapes come from the last pass."""
        last = self.passes[-1].found
        share = self._share[-len(last.spread) :] / np.bincount(last.sample_of)
        return self.likelihood.filter.sampled_marginals(
            self._moments, last.samples, share[last.sample_of]
        )
