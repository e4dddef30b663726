"""A grid on the latent scale: the trapezoid rule, on only the cells that matter."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from gridsocl.engine.base import tuning
from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.marginal import Marginal
from gridsocl.engine.base.prior import Prior, Shape
from gridsocl.engine.placing import lattice as on

_COVER_WIDTH = 1.5
_MOST_REACH = 6
_TAIL = 3.0  # sds
_HIGH_PASS = np.array([(-1) ** i * math.comb(16, i) for i in range(17)]) / math.comb(32, 16) ** 0.5
_SEARCH_SLACK = 1.5  # a grid that only looks for the posterior can be this much coarser


class Placement(NamedTuple):
    """Nodes are `spacing` apart at `centre`, and spread out beyond `stretch` from it."""

    centre: float
    stretch: float
    spacing: float

    def rounded(self) -> "Placement":
        """One of few placements, so that most fits find their nodes in the cache."""
        stretch = 2 ** (round(2 * math.log2(self.stretch)) / 2)
        spacing = 2 ** (math.floor(6 * math.log2(self.spacing)) / 6)
        return Placement(round(4 * self.centre / stretch) * stretch / 4, stretch, spacing)


_SCAN = Placement(0.0, 100.0, tuning.SCAN_SPACING)


@lru_cache(maxsize=4096)
def _axis(shape: Shape, where: Placement) -> Array:
    centre, stretch, spacing = where
    low, high = (math.asinh((end - centre) / stretch) * stretch / spacing for end in shape.reach)
    steps = np.arange(math.ceil(low), math.floor(high) + 1) * (spacing / stretch)
    table = np.zeros((on.TABLE_ROWS, len(steps)))
    table[on.LATENT] = x = centre + stretch * np.sinh(steps)
    width = spacing * np.cosh(steps)
    table[on.VALUE] = shape.value(x)
    table[on.LOG_PRIOR] = np.log(width / math.sqrt(math.tau)) - x * x / 2
    table[on.LOG_COVER] = np.log(width * _COVER_WIDTH / math.pi / (_COVER_WIDTH**2 + x * x))
    return table


@cache
def _scan_cells(shapes: tuple[Shape, ...]) -> Array:
    """Every cell within `SCAN_REACH` of the priors' medians, in a ball with a margin."""
    x = [_axis(shape, _SCAN)[on.LATENT] for shape in shapes]
    starts = np.cumsum([0, *map(len, x)])
    near = [np.flatnonzero(np.abs(axis) <= tuning.SCAN_REACH + 0.1) for axis in x]
    nodes = np.array(list(itertools.product(*near)), np.int32) + starts[:-1]
    nodes = nodes[np.square(np.concatenate(x)[nodes]).sum(axis=1) < (tuning.SCAN_REACH + 0.5) ** 2]
    return np.column_stack([np.tile([on.WAITING, -1], (len(nodes), 1)), nodes]).astype(np.int32)


class Grid:
    """One round of cells. `flood` finds them, `measure` judges them, and `refined` goes on."""

    def __init__(
        self,
        priors: Sequence[Prior],
        places: list[Placement],
        facts: Array,
        outside: float,
        windows: Sequence[tuple[float, float]] = (),
    ) -> None:
        """`outside` bounds the share of any moment that lies outside the cells.

        `windows` shorten the axes, which keeps the index of a grid with many of them small.
        """
        self.priors, self.places, self.facts, self.outside = priors, places, facts, outside
        axes = [_axis(prior.shape, where) for prior, where in zip(priors, places, strict=True)]
        for index, window in enumerate(windows):
            first, stop = np.searchsorted(axes[index][on.LATENT], window)
            axes[index] = axes[index][:, max(first - 1, 0) : stop + 1]
        self.starts = np.array([0, *itertools.accumulate(axis.shape[1] for axis in axes)])
        self.table = np.concatenate(axes, axis=1)
        on.prepare(self.table, self.starts, facts)
        self.sums = np.array([-1e300, math.log(outside)])
        self.is_placed = False  # whether the spacing is the one that the posterior asked for
        self.least_zooms = [1.0] * len(axes)  # for `refined`

    @classmethod
    def scan(cls, priors: Sequence[Prior], moments: Sequence[int]) -> "Grid":
        """Where every fit starts. `moments` says how many of each parameter's must converge."""
        facts = np.zeros((len(priors), on.FACTS))
        facts[:, : on.MEAN] = [(p.loc, p.scale, m) for p, m in zip(priors, moments, strict=True)]
        facts[:, on.SD] = np.inf
        grid = cls(priors, [_SCAN] * len(priors), facts, 1e-2)
        seeds = _scan_cells(tuple(prior.shape for prior in priors))
        grid._make_room(len(seeds))
        grid.cells[: len(seeds)] = seeds
        grid._start(len(seeds))
        return grid

    def _make_room(self, count: int) -> None:
        size = 1 << max(14, (4 * count).bit_length())
        self.cells = np.empty((size, on.NODES + len(self.priors)), np.int32)
        self.index, self.logs = on.new_index(self.starts, size), np.empty(size)

    def _start(self, count: int) -> None:
        count = on.enter(self.cells, count, self.index)
        self.span = np.array([0, count, 0, count])

    def __len__(self) -> int:
        return int(self.span[1])

    def points(self, cells: slice = slice(None)) -> tuple[Array, Array]:
        """The values as [axis, cell], and the log of each cell's prior mass."""
        return on.points(self.table, self.cells[: len(self)][cells])

    def flood_seen(self, step: int, lanes: Array, slots: Array, rows: Array, most: int) -> None:
        """The first `most` cells of a `flood`, for trials with nothing hidden."""
        arrays = self.table, self.starts, self.cells, self.index, self.logs, self.span, self.sums
        on.flood_seen(step, lanes, slots, rows, *arrays, most)

    def flood(self, log_mass: Callable[[Array, Array], Array], seconds: float) -> None:
        """`log_mass` takes what `points` gives, for one wave of cells, each costing `seconds`."""
        waves = 0
        while self.span[0] < self.span[1]:
            first, stop = self.span[:2].tolist()
            self.logs[first:stop] = log_mass(*self.points(slice(first, stop)))
            # Late, small waves follow a tail, and cost less than their calls do.
            waves, is_small = waves + 1, (stop - first) * seconds < tuning.SECONDS_PER_WAVE
            self._expand(min(max(waves - 1, 1), _MOST_REACH) if is_small else 1)

    def _expand(self, reach: int = 1) -> None:
        first = self.span[0]
        while self.span[0] == first:
            if self.span[3] + 2 * reach * len(self.starts) >= len(self.cells):
                count, cells, logs = int(self.span[3]), self.cells, self.logs
                self._make_room(count // 2)
                self.cells[:count], self.logs[:count] = cells[:count], logs[:count]
                on.enter(self.cells, count, self.index)
            on.expand(
                self.table,
                self.starts,
                self.cells,
                self.index,
                self.logs,
                self.span,
                self.sums,
                reach,
            )

    def reopen(self, logs: Array) -> None:
        """Let `flood` go on from these log masses, which are at least the old ones."""
        count = len(self)
        self.logs[:count], self.cells[:count, on.PARENT], self.sums[0] = logs, -1, self.log_total
        self.span[:] = 0, count, 1, count  # from the second cell, so that the total is kept
        self._expand()

    def measure(self) -> None:
        """Sets `mass` and `log_total`, and what the error is judged by.

        `gap` is the change on halving the nodes, `unresolved` what sharp bends may cost, and
        `tails` what may lie outside the cells.
        """
        cells, logs = self.cells[: len(self)], self.logs[: len(self)]
        self.mass, self.neighbours = logs.copy(), on.neighbours(cells, self.index)
        self.log_total, self.at_ends = on.measure(
            self.table, self.starts, cells, self.mass, self.facts
        )
        self._bends, rim = on.survey(
            self.table, cells, self.neighbours, logs, self.mass, self.facts
        )
        self.gap, self.unresolved = self.facts[:, on.GAP :].max(axis=0).tolist()
        self.tails = self.outside / 2 + self.at_ends + 2 * rim

    def spans(self) -> list[tuple[float, float]]:
        """The range of each axis' nodes that hold any mass, on the latent scale."""
        parts = np.split(self.table[[on.LATENT, on.MARGINAL]], self.starts[1:-1], axis=1)
        return [(x[mass > 0][0], x[mass > 0][-1]) for x, mass in parts]

    def tracked(self) -> Array:
        """[axis, cell]: the tracked quantities, in sds from their means."""
        values = self.table[on.TRACKED][self.cells[: len(self), on.NODES :].T]
        return (values - self.facts[:, on.MEAN, None]) / self.facts[:, on.SD, None]

    def roughness(self) -> Array:
        """[axis, other axis]: the likely error in the other's sd from steps along the axis.

        Far out in beta's tail a learner is greedy, and its likelihood has steps in alpha. Their
        gaps can cancel by chance. Their high differences cannot, and a smooth curve has few.
        """
        nodes, squares = self.cells[: len(self), on.NODES :].T, np.square(self.tracked())
        pulls = self.mass * squares / 2 / (1 + (_TAIL**2 / (squares + 1e-9)) ** 2)
        found = np.zeros((len(nodes), len(nodes)))
        for axis, other in itertools.permutations(range(len(nodes)), 2):
            sums = np.bincount(nodes[axis] - self.starts[axis], pulls[other])
            found[axis, other] = np.linalg.norm(np.convolve(sums, _HIGH_PASS))
        return found

    def refined(self, gap: float, unresolved: float, outside: float, noise: float = 0.0) -> "Grid":
        """A grid that should meet these bounds. Gaps within `noise` are not held against it."""
        cells, facts = self.cells[: len(self)], self.facts.copy()
        floor = self.log_total + math.log(outside)
        marks = on.seeds(self.table, cells, self.neighbours, self.logs[: len(self)], floor)
        # For a Gaussian, the gap is about 20 exp(-pi^2 sd^2 / (2 spacing^2)).
        wanted = 0.9 * math.pi / math.sqrt(2 * math.log(20 / gap))
        steps, is_placed = [], True
        for fact, old, bends, least in zip(
            facts.tolist(), self.places, self._bends, self.least_zooms, strict=True
        ):
            spacing = old.spacing * math.hypot(1, (fact[on.CENTRE] - old.centre) / old.stretch)
            stretch = tuning.STRETCH * fact[on.SPREAD]
            for_bends = on.zoom_to_resolve(bends, unresolved / 3)
            if self.is_placed:
                excess = min(max(fact[on.GAP] - noise, 1e-300), 0.5)
                zoom = min(1.1 * math.log(gap / 4) / math.log(excess / 2), 2) if excess > gap else 1
                zoom = max(zoom, min(for_bends, 3), least)
                # A ridge is as thin in the tail as at the peak, so the nodes even out too.
                stretch = max(stretch, old.stretch * zoom)
            else:
                zoom = math.sqrt(max(fact[on.CURVATURE], 0.0)) / wanted
                zoom = max(zoom, spacing / (wanted * min(fact[on.SPREAD], 1)))
                is_placed &= zoom <= tuning.MOST_ZOOM
                zoom = max(zoom, min(for_bends, 2 * zoom))
            steps.append((fact[on.CENTRE], stretch, spacing, zoom))
        places, slack = [], 1 if is_placed or len(steps) < 3 else _SEARCH_SLACK
        for old, (centre, stretch, spacing, zoom) in zip(self.places, steps, strict=True):
            spacing /= min(zoom / slack, tuning.MOST_ZOOM)
            where = Placement(centre, max(stretch, 12 * spacing), spacing).rounded()
            places.append(old if zoom == 1 else where)
        windows = [(low - 1.5, high + 1.5) for low, high in self.spans()] if len(places) > 2 else []
        grid = Grid(self.priors, places, facts, outside if is_placed else 1e-2, windows)
        grid.is_placed = is_placed
        if noise:  # a pilot run may miss what the longer ones found
            marks[marks >= 0] = on.FORCED
        grid._make_room(len(cells))
        grid._start(on.carry_over(self.table, cells, marks, grid.table, grid.starts, grid.cells))
        return grid

    def marginals(self) -> tuple[list[Marginal], Array]:
        """Each axis over the nodes in use, and the cells' positions on them as [axis, cell]."""
        nodes = self.cells[: len(self), on.NODES :].T.copy()
        lows, highs = nodes.min(axis=1), nodes.max(axis=1)
        marginals = []
        for prior, low, high in zip(self.priors, lows.tolist(), highs.tolist(), strict=True):
            used = self.table[:, low : high + 1]
            parts = used[on.VALUE].copy(), used[on.MARGINAL].copy(), np.exp(used[on.LOG_PRIOR])
            marginals.append(Marginal.of(*parts, prior.bounds))
        return marginals, nodes - lows[:, None]
