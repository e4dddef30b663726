"""The cells of a grid that are in use, and the kernels that flood outward to find them.

A cell is one node on each axis. Of all those in the box, only a ridge or a blob holds any mass, so
a grid starts from some seeds and adds the neighbours of every cell that matters, wave by wave.
No box then cuts a ridge. A cell matters if

    mass * gain  >  outside * total mass * cover

The gain is the largest 1 + z^2 of its nodes, at z sds from the posterior's mean. The cover
is its mass under a wide density. The covers sum to one at most, so all the cells that fail this
test hold less than the share `outside` of the mass or of any variance, however many they are.

A narrow peak can look low on a coarse grid, and so fail the test. So each peak of the last grid
also *climbs*: it is expanded, then its best new neighbour is, and so on until none is higher.
A fit's first grid is a *scan*: a coarse ball of cells over the prior.

A flood calls `plant` once, and then for each wave `points`, `absorb` and `expand`. The kernels
after those read a flooded grid, and choose the next grid's seeds from it.
"""

import math
from typing import Final, NamedTuple

import numpy as np

from gridsocl.engine.base import vecmath
from gridsocl.engine.base.jit import Array, helper, inline, kernel, lean_kernel, reduction
from gridsocl.engine.base.layout import untouched_zeros
from gridsocl.engine.base.sequences import mix
from gridsocl.engine.placing.axes import Axes, GridTooLargeError

# A cell's mark. Where two seeds fall on one cell, the later mark in this list wins.
DROPPED: Final = -1  # a seed that is not planted
WAITING: Final = 0  # it is expanded if it matters
CLIMBING: Final = 1  # a peak so far, which is followed uphill however low it is
FORCED: Final = 2  # it is expanded in any case
EXPANDED: Final = 3  # its neighbours have been added

NO_CELL: Final = -1
_LOWEST_PEAK: Final = 40.0  # nats below the top: a coarse grid can miss a summit by about this much
_LOWEST_IN_SCAN: Final = 150.0  # more, as a summit may lie far beyond a scan's edge
_LARGEST_BOX = 1 << 28  # buckets in a lookup that is not hashed: a gigabyte, mostly never touched
_LARGEST_KEY = 1 << 62  # so that a key and a stride add up within 64 bits
_SMALL_TABLE = 1 << 19  # buckets: fewer are cleared sooner than they are mapped


class Lookup(NamedTuple):
    """Finds a cell from its key, which is its position in the box: origin + strides . nodes."""

    buckets: Array  # 1 + the cell, or 0 for none: by key, or in a hash table with linear probing
    origin: int
    strides: Array
    is_hashed: bool


class Cells(NamedTuple):
    """Room for cells, in the order in which they were found. A count says how many are in use."""

    nodes: Array  # [cell, axis]: positions in the arrays of `Axes`
    key: Array  # its position in the box (see `Lookup`)
    log_mass: Array  # the log of the prior mass times the likelihood
    mark: Array
    climber: Array  # the climbing cell that added this one, or NO_CELL
    lookup: Lookup


def empty_cells(axes: Axes, room: int) -> Cells:
    """Room for this many cells, which must be a power of two."""
    return Cells(
        np.empty((room, len(axes.starts) - 1), np.int32),
        np.empty(room, np.int64),
        np.empty(room),
        np.empty(room, np.int8),
        np.empty(room, np.int32),
        _empty_lookup(axes.starts.tolist(), room),
    )


def _empty_lookup(starts: list[int], room: int) -> Lookup:
    strides = []
    origin = 0
    box = 1
    for axis in range(len(starts) - 1):
        strides.append(box)
        origin += (1 - starts[axis]) * box
        box *= starts[axis + 1] - starts[axis] + 2  # A margin gives every neighbour a key.
    if box > _LARGEST_KEY:
        raise GridTooLargeError("the grid's axes would be too long.")
    is_hashed = box > _LARGEST_BOX
    size = 2 * room if is_hashed else box
    buckets = np.zeros(size, np.int32) if size <= _SMALL_TABLE else untouched_zeros(size, np.int32)
    return Lookup(buckets, origin, np.array(strides), is_hashed)


@helper
def _hashed_bucket(cells: Cells, key: int) -> int:
    buckets = cells.lookup.buckets
    mask = len(buckets) - 1
    bucket = mix(key, 0) & mask
    while buckets[bucket] and cells.key[buckets[bucket] - 1] != key:
        bucket = (bucket + 1) & mask
    return bucket


@inline
def _bucket(cells: Cells, key: int) -> int:
    """Where the lookup has the cell with this key, or would put it.

    It is unsigned, like other indices here, as that spares a test for a negative one.
    """
    bucket = _hashed_bucket(cells, key) if cells.lookup.is_hashed else key
    return np.uint64(bucket)  # type: ignore[return-value]


@lean_kernel
def plant(out: Cells, count: int, nodes: Array, marks: Array, moved_to: Array) -> int:
    """Add seeds after the first `count` cells of `out`, without repeats. Returns the new count.

    The seeds' `nodes` may be another grid's: `moved_to[node]` is where each lies on this one.
    """
    buckets = out.lookup.buckets
    for seed in range(len(nodes)):
        if marks[seed] == DROPPED:
            continue
        key = out.lookup.origin
        for axis in range(nodes.shape[1]):  # It goes in the next free row, which a repeat gives up.
            node = moved_to[np.uint32(nodes[seed, axis])]
            out.nodes[count, axis] = node
            key += node * out.lookup.strides[axis]
        bucket = _bucket(out, key)
        if buckets[bucket]:
            twin = buckets[bucket] - 1
            out.mark[twin] = max(out.mark[twin], marks[seed])
        else:
            out.key[count] = key
            out.mark[count] = marks[seed]
            out.climber[count] = NO_CELL
            count += 1
            buckets[bucket] = count
    return count


@reduction
def _mass_below(peak: float, log_mass: Array) -> float:
    """The sum of the masses, over that of the `peak`."""
    mass = 0.0
    for cell in range(len(log_mass)):
        mass += vecmath.exp_unchecked(log_mass[cell] - peak)
    return mass


@lean_kernel
def absorb(out: Cells, first: int, stop: int, log_total: float) -> float:
    """Take in a wave that has its log masses. Returns the log of the total mass with it.

    Each climb moves on, in the marks of `out`, to the best new neighbour that is higher.
    """
    peak = max(vecmath.largest(out.log_mass[first:stop]), log_total)
    mass = math.exp(log_total - peak) + _mass_below(peak, out.log_mass[first:stop])
    climber = NO_CELL
    best = NO_CELL
    for cell in range(first, stop):
        if out.climber[cell] == NO_CELL:
            continue
        if out.climber[cell] != climber:  # The cells that one climber added are side by side.
            climber = out.climber[cell]
            best = climber
        if out.log_mass[cell] > out.log_mass[best]:
            if best != climber:
                out.mark[best] = WAITING
            out.mark[cell] = CLIMBING
            best = cell
    return peak + math.log(mass)


@inline
def _matters(axes: Axes, cells: Cells, cell: int, log_floor: float) -> bool:
    """The test at the top of this file. `log_floor` is log(outside * total mass)."""
    log_gain = 0.0
    log_cover = 0.0
    for axis in range(cells.nodes.shape[1]):
        node = np.uint32(cells.nodes[cell, axis])
        log_gain = max(log_gain, axes.log_gain[node])
        log_cover += axes.log_cover[node]
    return cells.log_mass[cell] + log_gain > log_floor + log_cover


@lean_kernel
def expand(
    axes: Axes, out: Cells, first: int, stop: int, count: int, log_floor: float, reach: int
) -> int:
    """Add to `out` the cells up to `reach` nodes from those in `first:stop` that matter.

    `log_floor` is log(outside * total mass). There must be room for 2 * reach new cells for each
    axis and cell, after the `count` in use. Returns the new count.
    """
    buckets = out.lookup.buckets
    for cell in range(first, stop):
        mark = out.mark[cell]
        if mark == WAITING and not _matters(axes, out, cell, log_floor):
            continue
        out.mark[cell] = EXPANDED
        for axis in range(out.nodes.shape[1]):
            for side in (-1, 1):
                for distance in range(1, reach + 1):
                    node = out.nodes[cell, axis] + side * distance
                    if not axes.starts[axis] <= node < axes.starts[axis + 1]:
                        break
                    key = out.key[cell] + side * distance * out.lookup.strides[axis]
                    bucket = _bucket(out, key)
                    if buckets[bucket]:
                        break
                    for other in range(out.nodes.shape[1]):
                        out.nodes[count, other] = out.nodes[cell, other]
                    out.nodes[count, axis] = node
                    out.key[count] = key
                    out.mark[count] = WAITING
                    out.climber[count] = cell if mark == CLIMBING else NO_CELL
                    count += 1
                    buckets[bucket] = count
    return count


@kernel
def points(axes: Axes, nodes: Array) -> tuple[Array, Array]:
    """The parameters' values at `nodes[cell, axis]`, as [axis, cell], and the log prior masses."""
    values = np.empty((nodes.shape[1], len(nodes)))
    log_prior = np.zeros(len(nodes))
    for axis in range(len(values)):
        for cell in range(len(nodes)):
            node = np.uint32(nodes[cell, axis])
            values[axis, cell] = axes.value[node]
            log_prior[cell] += axes.log_prior[node]
    return values, log_prior


@lean_kernel
def count_from_first_node(nodes: Array, axis: int, out: Array) -> tuple[int, int]:
    """The range of one axis' nodes in use. Fills `out[cell]` with the positions within it."""
    first = nodes[0, axis]
    last = first
    for cell in range(len(nodes)):
        first = min(first, nodes[cell, axis])
        last = max(last, nodes[cell, axis])
    for cell in range(len(nodes)):
        out[cell] = nodes[cell, axis] - first
    return first, last + 1


@lean_kernel
def find_neighbours(cells: Cells, first: int, stop: int, out: Array) -> None:
    """Fill `out[cell, axis, side]` with the cell below and the cell above, or NO_CELL."""
    buckets = cells.lookup.buckets
    keys = cells.key[first:stop]
    beside = out[first:stop]
    for axis in range(cells.nodes.shape[1]):
        stride = cells.lookup.strides[axis]
        for cell in range(len(keys)):
            beside[cell, axis, 0] = buckets[_bucket(cells, keys[cell] - stride)] - 1
            beside[cell, axis, 1] = buckets[_bucket(cells, keys[cell] + stride)] - 1


@kernel
def choose_seeds(
    axes: Axes, cells: Cells, neighbours: Array, log_floor: float, is_scan: bool, new_axes: Axes
) -> tuple[Array, Array]:
    """The `marks` and `moved_to` by which `plant` takes these cells to a grid on `new_axes`."""
    marks = np.empty(len(neighbours), np.int8)
    _mark_seeds(axes, cells, neighbours, log_floor, is_scan, marks)
    moved_to = np.empty(len(axes.latent), np.int64)
    _find_nearest_nodes(axes, new_axes, moved_to)
    return marks, moved_to


@inline
def _is_peak(log_mass: Array, neighbours: Array, cell: int) -> bool:
    for axis in range(neighbours.shape[1]):
        for side in range(2):
            beside = neighbours[cell, axis, side]
            if beside != NO_CELL and not log_mass[beside] < log_mass[cell]:
                return False
    return True


@helper
def _mark_seeds(
    axes: Axes, cells: Cells, neighbours: Array, log_floor: float, is_scan: bool, out: Array
) -> None:
    """Fill `out` with each cell's mark as a seed: peaks climb, and those that matter wait.

    Any peak of a scan may lead to a mode. On later grids only expanded peaks climb, since the
    others merely lie at the edge of the cells in use.
    """
    log_mass = cells.log_mass[: len(neighbours)]
    lowest_peak = vecmath.largest(log_mass) - (_LOWEST_IN_SCAN if is_scan else _LOWEST_PEAK)
    for cell in range(len(log_mass)):
        may_climb = log_mass[cell] > lowest_peak and (is_scan or cells.mark[cell] == EXPANDED)
        if may_climb and _is_peak(log_mass, neighbours, cell):
            out[cell] = CLIMBING
        elif _matters(axes, cells, cell, log_floor):
            out[cell] = WAITING
        else:
            out[cell] = DROPPED


@helper
def _find_nearest_nodes(old: Axes, new: Axes, out: Array) -> None:
    """Fill `out` with the nearest of the `new` nodes to each `old` one, on the same axis."""
    for axis in range(len(old.starts) - 1):
        best = new.starts[axis]
        last = new.starts[axis + 1] - 1
        for node in range(old.starts[axis], old.starts[axis + 1]):
            x = old.latent[node]
            while best < last and new.latent[best + 1] - x < x - new.latent[best]:
                best += 1
            out[node] = best
