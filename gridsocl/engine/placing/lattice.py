"""The grid's kernels. Cells are found by flooding outward, so no box cuts a ridge.

`table` has a column for each node of each axis, end to end, and a cell is a row of column numbers.
"""

import itertools
import math
import mmap
from typing import Final

import numpy as np

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import vecmath
from gridsocl.engine.base.jit import Array, helper, inline, kernel, lean_kernel
from gridsocl.engine.base.tuning import LANES_IN_CACHE
from gridsocl.engine.learner import score_rows

# Rows of `table`.
LATENT: Final = 0
VALUE: Final = 1
LOG_PRIOR: Final = 2
LOG_COVER: Final = 3  # the mass of a wide density, which bounds what the cells leave out
TRACKED: Final = 4  # the quantity whose mean and sd must converge
LOG_GAIN: Final = 5  # how much more than its mass the node matters to those
MARGINAL: Final = 6
TABLE_ROWS: Final = 7

# Columns of `facts`, which has a row for each axis.
LOC: Final = 0
SCALE: Final = 1
MOMENTS: Final = 2  # how many are tracked
MEAN: Final = 3  # of the tracked quantity
SD: Final = 4
CENTRE: Final = 5  # the latent mean
SPREAD: Final = 6
CURVATURE: Final = 7  # of the log mass along the axis, from node to node
GAP: Final = 8
UNRESOLVED: Final = 9  # the error that is to be feared where the log mass bends sharply
FACTS: Final = 10

# Columns of `cells`, after which come its nodes.
MARK: Final = 0
PARENT: Final = 1
NODES: Final = 2

# Marks.
WAITING: Final = 0
CLIMBING: Final = 1  # a peak so far, which is followed uphill however low it is
FORCED: Final = 2
EXPANDED: Final = 3

BENDS: Final = 48  # classes of curvature: four to an octave, from 1 / 2
_KEYS: Final = (1 << 30) - 1
_LARGEST_BOX = 1 << 28
_VALLEY = 6.0  # nats: a dip in importance this deep is crossed anyway
_LOWEST_PEAK = 40.0  # nats below the top


@lean_kernel
def prepare(table: Array, starts: Array, facts: Array) -> None:
    """Scale the values, and weigh each node by the last round's mean and sd."""
    for axis in range(len(facts)):
        first, stop, fact = starts[axis], starts[axis + 1], facts[axis]
        x, value = table[LATENT, first:stop], table[VALUE, first:stop]
        tracked, gain = table[TRACKED, first:stop], table[LOG_GAIN, first:stop]
        for i in range(len(x)):
            root = math.copysign(math.sqrt(abs(value[i])), value[i])
            tracked[i] = value[i] if fact[MOMENTS] == 2 else root if fact[MOMENTS] else x[i]
            value[i] = fact[LOC] + fact[SCALE] * value[i]
            z = min(abs(tracked[i] - fact[MEAN]) / fact[SD], 1e150)
            gain[i] = vecmath.log_normal(1 + z * z)
        # Under a long tail, far nodes can matter though those on the way to them do not.
        for side in (-1, 1):
            best = -math.inf
            for j in range(len(x)):
                i = j if side < 0 else len(x) - 1 - j
                if x[i] * side < 0:
                    break
                best = max(best, gain[i] - x[i] ** 2 / 2)
                gain[i] = max(gain[i], best + x[i] ** 2 / 2 - _VALLEY)


def new_index(starts: Array, room: int) -> Array:
    """A place for each cell of the whole box, most of which is never touched; or a hash table.

    After the places come the first one's key, whether they are hashed, and the strides in reverse.
    """
    firsts = starts.tolist()
    sizes = [stop - first + 2 for first, stop in itertools.pairwise(firsts)]
    is_hashed, strides = math.prod(sizes) > _LARGEST_BOX, [1]
    for size in sizes:
        strides.append(strides[-1] * (0x9E3779B1 if is_hashed else size) & _KEYS)
    size = (2 * room if is_hashed else strides[-1]) + len(strides) + 1
    # NumPy would ask for huge pages, and so touch it all.
    memory = (
        mmap.mmap(-1, 4 * size, access=mmap.ACCESS_COPY) if size > 1 << 16 else bytearray(4 * size)
    )
    index = np.frombuffer(memory, np.int32)
    key = sum((1 - first) * stride for first, stride in zip(firsts[:-1], strides, strict=False))
    index[-len(sizes) - 2 :] = 0 if is_hashed else key & _KEYS, is_hashed, *strides[-2::-1]
    return index


@inline
def _key(cells: Array, index: Array, cell: int) -> int:
    axes = cells.shape[1] - NODES
    key = np.int64(index[len(index) - 2 - axes])
    for axis in range(axes):
        key += np.int64(cells[cell, NODES + axis]) * index[len(index) - 1 - axis]
    return key & _KEYS  # type: ignore[return-value]


@inline
def _find(cells: Array, index: Array, cell: int, key: int, axis: int, move: int) -> int:
    """The place in `index` of the cell that is `move` nodes along `axis`. It holds 0 if none is."""
    axes, place = cells.shape[1] - NODES, key + move * index[len(index) - 1 - axis]
    if not index[len(index) - 1 - axes]:
        return place
    mask = len(index) - axes - 3
    place = ((place & _KEYS) * 0x1E3779B97F4A7C15 >> 30) & mask
    while index[place]:
        other, differs = index[place] - 1, False
        for column in range(NODES, cells.shape[1]):
            differs |= cells[other, column] != cells[cell, column] + move * (column == NODES + axis)
        if not differs:
            break
        place = (place + 1) & mask
    return place


@lean_kernel
def enter(cells: Array, count: int, index: Array) -> int:
    """Index the first `count` cells, dropping repeats, and return how many are left."""
    kept = 0
    for cell in range(count):
        place = _find(cells, index, cell, _key(cells, index, cell), 0, 0)
        if not index[place]:
            vecmath.copy(cells[cell], cells[kept])
            kept += 1
            index[place] = kept
        cells[index[place] - 1, MARK] = max(cells[index[place] - 1, MARK], cells[cell, MARK])
    return kept


@inline
def _importance(table: Array, cells: Array, cell: int) -> float:
    """What to add to a cell's log share to see whether it can be left out."""
    gain = cover = 0.0
    for column in range(NODES, cells.shape[1]):
        gain = max(gain, table[LOG_GAIN, cells[cell, column]])
        cover += table[LOG_COVER, cells[cell, column]]
    return gain - cover


@lean_kernel
def expand(
    table: Array,
    starts: Array,
    cells: Array,
    index: Array,
    logs: Array,
    span: Array,
    sums: Array,
    reach: int,
) -> None:
    """Add cells up to `reach` nodes from the new ones that matter, and move `span` on to them.

    `sums` holds the log of the mass so far, and the log of the share that may be left out. If
    there is no room, `span[2]` says where to go on.
    """
    first, stop = span[0], span[1]
    if span[2] == first:
        peak, mass = max(vecmath.largest(logs[first:stop]), sums[0]), 0.0
        for cell in range(first, stop):
            mass += vecmath.exp_below(logs[cell] - peak)
            parent = cells[cell, PARENT]
            if parent >= 0:  # it climbs if it is the best of a climber's children
                best = -2 - cells[parent, PARENT] if cells[parent, PARENT] < -1 else parent
                if logs[cell] > logs[best]:
                    cells[best, MARK] = WAITING if best != parent else cells[best, MARK]
                    cells[cell, MARK], cells[parent, PARENT] = CLIMBING, -2 - cell
        sums[0] = peak + math.log(mass + math.exp(sums[0] - peak))
    count = span[3]
    for cell in range(span[2], stop):
        if count + 2 * reach * len(starts) > len(cells):
            span[2], span[3] = cell, count
            return
        mark = cells[cell, MARK]
        matters = logs[cell] + _importance(table, cells, cell) > sums[0] + sums[1]
        if not matters and mark == WAITING:
            continue
        cells[cell, MARK], cells[cell, PARENT] = EXPANDED, -1
        key = _key(cells, index, cell)
        for axis in range(len(starts) - 1):
            for side in (-1, 1):
                for move in range(side, side * (reach + 1), side):
                    node = cells[cell, NODES + axis] + move
                    if not starts[axis] <= node < starts[axis + 1]:
                        break
                    place = _find(cells, index, cell, key, axis, move)
                    if index[place]:
                        break
                    vecmath.copy(cells[cell], cells[count])
                    cells[count, NODES + axis], cells[count, MARK] = node, WAITING
                    cells[count, PARENT] = cell if mark == CLIMBING else -1
                    count += 1
                    index[place] = count
    span[0], span[1], span[2], span[3] = stop, count, stop, count


@kernel
def points(table: Array, cells: Array) -> tuple[Array, Array]:
    values, log_prior = np.empty((cells.shape[1] - NODES, len(cells))), np.zeros(len(cells))
    for axis in range(len(values)):
        for cell in range(len(cells)):
            node = np.uint32(cells[cell, NODES + axis])
            values[axis, cell] = table[VALUE, node]
            log_prior[cell] += table[LOG_PRIOR, node]
    return values, log_prior


@helper
def _score_cells(
    step: int, lanes: Array, slots: Array, rows: Array, table: Array, cells: Array, logs: Array
) -> None:
    for first in range(0, len(cells), LANES_IN_CACHE):
        count = min(len(cells) - first, LANES_IN_CACHE)
        for axis in range(len(slots)):
            for i in range(count):
                lanes[slots[axis], i] = table[VALUE, cells[first + i, NODES + axis]]
        score_rows(step, lanes, count, rows)
        for i in range(count):
            logs[first + i] = lanes[at.TOTAL, i]
            for axis in range(len(slots)):
                logs[first + i] += table[LOG_PRIOR, cells[first + i, NODES + axis]]


@lean_kernel
def flood_seen(
    step: int,
    lanes: Array,
    slots: Array,
    rows: Array,
    table: Array,
    starts: Array,
    cells: Array,
    index: Array,
    logs: Array,
    span: Array,
    sums: Array,
    most: int,
) -> None:
    """Score and expand in turn, for up to `most` cells. Python would be most of a small fit."""
    while span[0] < span[1] <= most and span[1] + 8 * (span[1] - span[0]) + 16 < len(cells):
        first, stop = span[0], span[1]
        _score_cells(step, lanes, slots, rows, table, cells[first:stop], logs[first:stop])
        expand(table, starts, cells, index, logs, span, sums, min(most, 1))


@kernel
def neighbours(cells: Array, index: Array) -> Array:
    """[cell, 2 * axis + side]: the cell next to it, or -1."""
    found = np.empty((len(cells), 2 * (cells.shape[1] - NODES)), np.int32)
    for cell in range(len(cells)):
        key = _key(cells, index, cell)
        for side in range(found.shape[1]):
            place = _find(cells, index, cell, key, side >> 1, (side & 1) * 2 - 1)
            found[cell, side] = index[place] - 1
    return found


@kernel
def measure(
    table: Array, starts: Array, cells: Array, mass: Array, facts: Array
) -> tuple[float, float]:
    """Normalise the log `mass` in place, and fill in the marginals and the `facts`.

    Returns the log of the total, and the share at the axes' ends.
    """
    axes, log_total = len(facts), vecmath.normalise_logs(mass)
    by_parity = np.zeros((1 << axes, table.shape[1]))
    for cell in range(len(cells)):
        parity = 0
        for axis in range(axes):
            parity |= (cells[cell, NODES + axis] & 1) << axis
        for axis in range(axes):
            by_parity[parity, cells[cell, NODES + axis]] += mass[cell]
    signs, ends = np.empty((1 << axes, 3)), 0.0
    for axis in range(axes):
        facts[axis, GAP] = 0.0
    for axis in range(axes):
        first, stop, fact = starts[axis], starts[axis + 1], facts[axis]
        marginal = table[MARGINAL, first:stop]
        vecmath.fill(marginal, 0.0)
        for parity in range(1 << axes):
            for i in range(stop - first):
                marginal[i] += by_parity[parity, first + i]
        fact[CENTRE], fact[SPREAD] = _moments(table[LATENT, first:stop], marginal)
        fact[MEAN], fact[SD] = _moments(table[TRACKED, first:stop], marginal)
        for parity in range(1 << axes):
            vecmath.fill(signs[parity], 0.0)
            for node in range(first, stop):
                share = by_parity[parity, node]
                if share > 0:
                    z = (table[TRACKED, node] - fact[MEAN]) / fact[SD]
                    signs[parity, 0] += share
                    signs[parity, 1] += share * z
                    signs[parity, 2] += share * (z * z - 1) / 2
                    ends += 10 * share * (1 + z * z) * (node == first or node == stop - 1)
        _raise_gaps(signs, facts)
    return log_total, ends


@helper
def _moments(values: Array, mass: Array) -> tuple[float, float]:
    """The sd is never far below the nodes' spacing, which is all that they can tell."""
    mean, variance, peak = vecmath.dot(values, mass), 0.0, 0
    for i in range(len(mass)):
        variance += mass[i] * (values[i] - mean) ** 2
        peak = i if mass[i] > mass[peak] else peak
    spacing = values[min(peak + 1, len(mass) - 1)] - values[max(peak - 1, 0)]
    return mean, max(math.sqrt(variance), spacing / 16, 1e-150)


@helper
def _raise_gaps(signs: Array, facts: Array) -> None:
    """A gap is the change when an axis loses every other node.

    Axes are also halved together, as a chequerboard, which is what shows an unresolved ridge.
    """
    for halved in range(1, len(signs)):
        for statistic in range(3):
            gap = 0.0
            for parity in range(len(signs)):
                odd = 0
                for axis in range(len(facts)):
                    odd ^= (parity & halved) >> axis & 1
                gap += (1 - 2 * odd) * signs[parity, statistic]
            for axis in range(len(facts)):
                if halved >> axis & 1:
                    facts[axis, GAP] = max(facts[axis, GAP], abs(gap))


@kernel
def survey(
    table: Array, cells: Array, beside: Array, logs: Array, mass: Array, facts: Array
) -> tuple[Array, float]:
    """Fill in the curvatures. Returns importance by [axis, class of curvature], and on the rim.

    A gap can vanish by chance where a thin ridge falls between the nodes. Its curvature cannot.
    """
    root, bends, rim = np.zeros(len(cells) + 1), np.zeros((len(facts), BENDS)), 0.0
    fits, gains = np.empty(len(cells)), np.empty((len(facts), table.shape[1]))
    for axis in range(len(facts)):
        for i in range(table.shape[1]):
            z = (table[TRACKED, i] - facts[axis, MEAN]) / facts[axis, SD]
            gains[axis, i] = min(z * z, 1e200)
    for cell in range(len(cells)):
        fit, gain = logs[cell], 0.0
        for axis in range(len(facts)):
            node = np.uint32(cells[cell, NODES + axis])
            fit, gain = fit - table[LOG_PRIOR, node], max(gain, gains[axis, node])
        fits[cell], root[cell] = fit, math.sqrt(mass[cell] * (1 + gain / 2))
    best = vecmath.largest(fits)
    for cell in range(len(cells)):
        importance = root[cell] ** 2
        if cells[cell, MARK] != EXPANDED:
            rim += importance
            continue
        for axis in range(len(facts)):
            below, above = beside[cell, 2 * axis], beside[cell, 2 * axis + 1]
            bend = min(2 * logs[cell] - logs[below] - logs[above], 1e3)
            if bend > 0.5 and min(below, above) >= 0:
                octaves = (np.float64(2 * bend).view(np.int64) >> 50) - (1023 << 2)
                bends[axis, octaves] += importance
                tilt = abs(logs[above] - logs[below])
                if bend > 3 and tilt <= 2 * logs[cell] - logs[below] - logs[above]:
                    # A crest, whose top is between nodes. Its walls may be straight, not curved.
                    height = min(min(tilt, bend) ** 2 / bend / 4, best - fits[cell])
                    bends[axis, octaves] += importance * (math.exp(min(height, 600.0)) - 1)
    # Overlaps at two lags give the average curvature, with no bias from noise in the cells.
    overlaps = np.full((len(facts), 2), 1e-300)
    for cell in range(len(cells)):
        for axis in range(len(facts)):
            above = root[beside[cell, 2 * axis + 1]]
            overlaps[axis, 0] += above * root[cell]
            overlaps[axis, 1] += above * root[beside[cell, 2 * axis]]
    for axis in range(len(facts)):
        near, far = overlaps[axis, 0], overlaps[axis, 1]
        facts[axis, CURVATURE] = math.log(near / far) * 8 / 3 if far > 1e-200 else math.inf
        facts[axis, UNRESOLVED] = unresolved(bends[axis], 1.0)
    return bends, rim


@lean_kernel
def unresolved(bends: Array, zoom: float) -> float:
    """The trapezoid rule's error on Gaussians of these curvatures, at `zoom` times the nodes."""
    error = 0.0
    for k in range(len(bends)):
        if bends[k] > 0:
            bend = (1 << k // 4) * (1 + (k % 4 + 1) / 4) / 2
            error += bends[k] * 3 * vecmath.exp_below(-2 * (math.pi * zoom) ** 2 / bend)
    return error


@lean_kernel
def zoom_to_resolve(bends: Array, error: float) -> float:
    zoom = 0.7
    while unresolved(bends, zoom) > error and zoom < 30:
        zoom *= 1.06
    return zoom


@kernel
def seeds(table: Array, cells: Array, beside: Array, logs: Array, floor: float) -> Array:
    """A mark for each cell to start the next grid from, and -1 for the others."""
    marks, top = np.empty(len(cells), np.int32), vecmath.largest(logs)
    for cell in range(len(cells)):
        is_peak = logs[cell] > top - _LOWEST_PEAK and cells[cell, MARK] == EXPANDED
        for side in range(beside.shape[1]):
            is_peak &= beside[cell, side] < 0 or logs[beside[cell, side]] < logs[cell]
        matters = logs[cell] + _importance(table, cells, cell) > floor
        marks[cell] = CLIMBING if is_peak else WAITING if matters else -1
    return marks


@kernel
def carry_over(
    old: Array, cells: Array, marks: Array, new: Array, starts: Array, out: Array
) -> int:
    """Write the marked cells to `out`, at the nearest of the new nodes."""
    nearest, count = np.full(old.shape[1], -1), 0
    for cell in range(len(cells)):
        if marks[cell] >= 0:
            out[count, MARK], out[count, PARENT] = marks[cell], -1
            for axis in range(len(starts) - 1):
                node = cells[cell, NODES + axis]
                if nearest[node] < 0:
                    best, x = starts[axis], old[LATENT, node]
                    while best + 1 < starts[axis + 1] and (
                        new[LATENT, best + 1] - x < x - new[LATENT, best]
                    ):
                        best += 1
                    nearest[node] = best
                out[count, NODES + axis] = nearest[node]
            count += 1
    return count
