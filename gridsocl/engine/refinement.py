"""Judges a grid by the gap between two resolutions, and proposes a better one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gridsocl.engine import vecmath
from gridsocl.engine.grid import Axis
from gridsocl.engine.jit import Array, inline, kernel, lean_kernel
from gridsocl.engine.prior import Placement

_FREE_ATTEMPTS = 8
_TAIL_SHARE = 1e-2  # of the tolerance, left beyond each end of an axis


@inline
def total_of(mass: Array) -> float:
    total = 0.0
    for i in range(len(mass)):
        total += mass[i]
    return total


@lean_kernel
def moments(values: Array, mass: Array) -> tuple[float, float]:
    total = mean = variance = 0.0
    for i in range(len(mass)):
        total += mass[i]
        mean += mass[i] * values[i]
    mean /= total
    for i in range(len(mass)):
        variance += mass[i] * (values[i] - mean) ** 2
    return mean, math.sqrt(max(variance / total, 0.0))


@inline
def _moment_gap(values: Array, mass: Array, other: Array) -> float:
    """The larger of the gaps in the mean and in the sd, in sds of `mass`."""
    mean, sd = moments(values, mass)
    other_mean, other_sd = moments(values, other)
    return max(abs(mean - other_mean), abs(sd - other_sd)) / max(sd, 1e-300)


@kernel
def _marginals_by_parity(
    log_mass: Array, peak: float, shape: Array, mass: Array, sums: Array
) -> None:
    """Fill `mass`, and add it to `sums[axis, which of the cell's indices are odd, node]`."""
    for cell in range(len(mass)):
        mass[cell] = vecmath.exp(log_mass[cell] - peak)
    last = len(shape) - 1
    node = np.empty(len(shape), np.int64)
    for row in range(len(mass) // shape[last]):
        rest, parity = row, 0
        for axis in range(last - 1, -1, -1):
            rest, node[axis] = divmod(rest, shape[axis])
            parity |= (node[axis] & 1) << axis
        for odd in range(2):
            kind, total = parity | (odd << last), 0.0
            for i in range(odd, shape[last], 2):
                total += mass[row * shape[last] + i]
                sums[last, kind, i] += mass[row * shape[last] + i]
            for axis in range(last):
                sums[axis, kind, node[axis]] += total


@kernel
def _halving_gaps(sums: Array, values: Array, whole: Array, gaps: Array) -> None:
    """Raise `gaps[axis]` to the change in one marginal when that axis loses every other node.

    Axes are also halved together, as a chequerboard, which is what shows an unresolved ridge.
    """
    half = np.empty(len(values))
    for halved in range(1, len(sums)):
        for i in range(len(half)):
            half[i] = 1e-305
        for kind in range(len(sums)):
            odd = 0
            for axis in range(len(gaps)):
                odd ^= (kind & halved) >> axis & 1
            if not odd:
                for i in range(len(half)):
                    half[i] += sums[kind, i]
        gap = max(abs(2 * total_of(half) / total_of(whole) - 1), _moment_gap(values, whole, half))
        for axis in range(len(gaps)):
            if halved >> axis & 1:
                gaps[axis] = max(gaps[axis], gap)


@kernel
def _importance(values: Array, mass: Array) -> Array:
    """Each node's share of the mass and of the variance, which reaches further into a tail."""
    mean, sd = moments(values, mass)
    total = total_of(mass)
    shares = np.empty(len(mass))
    for i in range(len(mass)):
        shares[i] = mass[i] / total * (1 + min(abs(values[i] - mean) / max(sd, 1e-300), 1e100) ** 2)
    return shares


@inline
def _beyond(edge: float, inner: float) -> float:
    """What lies past an edge node, if the tail goes on shrinking at the same rate."""
    return edge / max(1 - edge / max(inner, 1e-300), 0.01)


@kernel
def _judge_axis(
    sums: Array, values: Array, marginal: Array, gaps: Array
) -> tuple[float, float, float]:
    """Fill `marginal` and raise `gaps`. Returns the total mass, and the share past each end."""
    for kind in range(len(sums)):
        for i in range(len(marginal)):
            marginal[i] += sums[kind, i]
    total = total_of(marginal)
    _halving_gaps(sums, values, marginal, gaps)
    for i in range(len(marginal)):
        marginal[i] /= total
    shares = _importance(values, marginal)
    return total, _beyond(shares[0], shares[1]), _beyond(shares[-1], shares[-2])


@dataclass(frozen=True)
class Verdict:
    """The posterior on a product of axes, and how far each axis is from converged."""

    axes: Sequence[Axis]
    log_mass: Array
    mass: Array
    log_total: float
    marginals: list[Array]
    gaps: Array
    tails: list[tuple[float, float]]

    @cached_property
    def error(self) -> float:
        return max(self.gaps.tolist(), default=0.0) + sum(map(sum, self.tails))

    def improved(
        self, index: int, tolerance: float, attempt: int, most_growth: float = 4
    ) -> tuple[Placement, int]:
        """A better placement and size for one axis. Late attempts only add, so none can cycle.

        `most_growth` limits the cells of all axes together.
        """
        axis, marginal = self.axes[index], self.marginals[index]
        x, size = axis.x.tolist(), len(axis)
        shares = _importance(axis.values, marginal)
        # A ridge is as thin in the tail as at the peak, so the nodes stay even over most of it.
        low, high = np.interp((0.1, 1.9), shares.cumsum() - shares / 2, axis.x).tolist()
        centre, floor = (low + high) / 2, tolerance * _TAIL_SHARE
        (kept,) = (shares >= floor * math.exp(-self._hidden_height)).nonzero()
        start, stop = x[max(kept[0] - 1, 0)], x[min(kept[-1] + 1, size - 1)]
        if attempt >= _FREE_ATTEMPTS:
            start, stop = x[0], x[-1]
        below, above = (tail > 5 * floor for tail in self.tails[index])
        reach = axis.link.reach
        start = max(start - below * (stop - start) / 2, -reach)
        stop = min(stop + above * (stop - start) / 2, reach)
        where = Placement(centre, max(high - low, 1e-9 * (stop - start)), start, stop)
        stretch = math.asinh((stop - centre) / where.scale) - math.asinh(
            (start - centre) / where.scale
        )
        zoom = axis.step[marginal.argmax()] / (where.scale * stretch / size)
        zoom = zoom if attempt < _FREE_ATTEMPTS else 1
        if (gap := self.gaps[index]) > 0.7 * tolerance:
            # A gap goes about as 2 exp(-c * density). This aims at half the tolerance.
            needed = math.log(tolerance / 4) / math.log(min(gap, 0.9) / 2)
            growth = min(needed / max(zoom, 1), most_growth ** (1 / max(len(self.axes), 2)))
            size = max(8 * round(size * growth / 8), size + 8) if growth > 1 else size
        return where, size

    @cached_property
    def _hidden_height(self) -> float:
        """How much higher the log density may rise between nodes than on them."""
        log_mass = self.log_mass.reshape([len(axis) for axis in self.axes])
        peak: Any = np.unravel_index(log_mass.argmax(), log_mass.shape)
        height = 0.0
        for index, at in enumerate(peak):
            line = log_mass[(*peak[:index], slice(max(at - 1, 0), at + 2), *peak[index + 1 :])]
            height += (float(log_mass[peak]) - min(line.tolist())) / 2
        return min(height, 600.0)


def judge(axes: Sequence[Axis], log_mass: Array) -> Verdict:
    """Normalise `log_mass` over the free `axes`, and estimate the error of doing so."""
    log_mass = log_mass.ravel()
    peak = float(log_mass.max())
    if not axes:
        return Verdict(axes, log_mass, np.ones(1), peak, [], np.zeros(0), [])
    shape = [len(axis) for axis in axes]
    mass, sums = np.empty(len(log_mass)), np.zeros((len(shape), 1 << len(shape), max(shape)))
    _marginals_by_parity(log_mass, peak, np.array(shape), mass, sums)
    marginals, tails, gaps = [], [], np.zeros(len(axes))
    for axis, by_parity in zip(axes, sums, strict=True):
        marginal = np.zeros(len(axis))
        total, below, above = _judge_axis(by_parity, axis.values, marginal, gaps)
        marginals.append(marginal)
        tails.append((below, above))
    mass *= 1 / total
    return Verdict(axes, log_mass, mass, peak + math.log(total), marginals, gaps, tails)
