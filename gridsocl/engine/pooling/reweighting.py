"""One person's likelihood under many populations, from one set of points.

The points x_j were drawn from a proposal q, and weigh w_j = likelihood(x_j) / (n q(x_j)). Under a
population with means m and scales s, the person's likelihood has the unbiased estimate

    L(m, s) = sum_j w_j Normal(x_j; m, s)

and the terms of that sum are the person's posterior. So the learner is run once for each point,
however many populations there are. The sums are most of a group fit's time. They are taken in
single precision and in base two, where a term is exp2(log2 w + lift - sum((slope x + shift)^2)).
There slope = sqrt(1 / (2 ln 2)) / s and shift = -m slope, and the lift is the log2 of a factor that
keeps a population's terms within range.
"""

import math
from dataclasses import dataclass
from typing import Any, Final, NamedTuple

import numpy as np

from gridsocl.engine.base.jit import Array, inline, kernel, reduction, wide_vectors
from gridsocl.engine.base.threads import in_threads, slices

FOLDS: Final = 4  # independent parts of each sum, whose differences show its noise
CHUNK: Final = 256  # points that stay in the first-level cache while the populations go by
_BLOCK: Final = 4  # dimensions that one loop over a chunk takes, with their constants in registers
_LEAST_EXPONENT: Final = -120  # just within single precision
_LIFT = 90  # a sum below 2^-90 is spoilt by that floor, so it is taken again, 2^90 times larger
_MOST_LIFTS = 10  # 600 nats, beyond which a population has no weight to get right
_SECONDS_PER_BLOCK = 0.22e-9  # for one term; the exponential costs as much again
_LN2 = math.log(2)
_F = np.float32  # around every constant in a kernel, or it would work in double precision


class _Chunks(NamedTuple):
    """The points, laid out for the kernels."""

    x: Array  # [chunk, dimension and point], padded with zeros to whole blocks
    log2_weight: Array  # [chunk, point]


class _Normals(NamedTuple):
    """The populations' densities, laid out for the kernels."""

    slope: Array  # [population, dimension], padded likewise
    shift: Array
    lift: Array  # [population]


def seconds_per_term(dimensions: int) -> float:
    """The cost of one point under one population."""
    return _SECONDS_PER_BLOCK * (math.ceil(dimensions / _BLOCK) + 1)


@dataclass(frozen=True)
class Points:
    """A person's weighted points. Methods take `means` and `scales` as [dimension, population].

    Attributes
    ----------
    x : [dimension, point]
        Their number is a multiple of `FOLDS` times `CHUNK`.
    log_weight : [point]
        log w - `log_scale`, which is at most 0.
    """

    x: Array
    log_weight: Array
    log_scale: float

    @classmethod
    def of(cls, x: Array, log_weight: Array) -> "Points":
        """From points and their log w, in double precision."""
        peak = float(log_weight.max())
        return cls(x.astype(_F), np.maximum(log_weight - peak, -1e30).astype(_F), peak)

    def split(self, parts: int) -> list["Points"]:
        """Equal runs of the points, each of which gives an unbiased estimate alone."""
        size = len(self.log_weight) // parts
        runs = [slice(part * size, (part + 1) * size) for part in range(parts)]
        log_scale = self.log_scale + math.log(parts)
        return [Points(self.x[:, run], self.log_weight[run], log_scale) for run in runs]

    def likelihoods(self, means: Array, scales: Array) -> tuple[Array, Array]:
        """log L [population], and each fold's share of L, as [fold, population]."""
        chunks = self._chunks()
        normals = _normals(means, scales, np.zeros(means.shape[1]))
        sums = self._fold_sums(chunks, normals)
        for _ in range(_MOST_LIFTS):
            far = np.flatnonzero(sums.sum(axis=0) < 2.0**-_LIFT)
            if not len(far):
                break
            normals.lift[far] += _LIFT
            sums[:, far] = self._fold_sums(chunks, _some(normals, far))
        total = sums.sum(axis=0)
        logs = np.log(total) - _LN2 * normals.lift.astype(float) + self._log_height(scales)
        return logs, sums / total

    def weights(self, means: Array, scales: Array, log_gain: Array, row: Array, rows: int) -> Array:
        """[row, point]: each population's terms, times exp(`log_gain`), added into its `row`.

        No gain may be over 1 / L.
        """
        chunks = self._chunks()
        normals = _normals(means, scales, log_gain + self._log_height(scales))

        def work(some: slice) -> Array:
            return _add_terms(chunks, _some(normals, some), row[some], rows)

        total = np.zeros((rows, len(self.log_weight)))
        for part in in_threads(work, self._slices(len(row))):
            total += part
        return total

    def draw(
        self, means: Array, scales: Array, log_likelihoods: Array, shares: Array, seed: int
    ) -> Array:
        """[dimension, population]: one point from the person's posterior under each population.

        `log_likelihoods` and `shares` are what `likelihoods` gave for them.
        """
        chunks = self._chunks()
        normals = _normals(means, scales, self._log_height(scales) - log_likelihoods)
        levels = np.random.default_rng(seed).random((len(log_likelihoods), 3))

        def work(some: slice) -> Array:
            return _pick(chunks, _some(normals, some), shares[:, some].copy(), levels[some])

        return self.x[:, np.concatenate(list(in_threads(work, self._slices(len(levels)))))]

    def _log_height(self, scales: Array) -> Array:
        """The log of what the kernels leave out of each term."""
        return self.log_scale - np.log(scales.prod(axis=0)) - len(scales) * math.log(math.tau) / 2

    def _slices(self, populations: int) -> list[slice]:
        return slices(populations, len(self.log_weight) * seconds_per_term(len(self.x)))

    def _chunks(self) -> _Chunks:
        dimensions, count = self.x.shape
        x = np.zeros((count // CHUNK, _padded(dimensions), CHUNK), _F)
        x[:, :dimensions] = self.x.reshape(dimensions, -1, CHUNK).swapaxes(0, 1)
        return _Chunks(x.reshape(len(x), -1), (self.log_weight / _F(_LN2)).reshape(-1, CHUNK))

    def _fold_sums(self, chunks: _Chunks, normals: _Normals) -> Array:
        def work(some: slice) -> Array:
            return _sum_terms(chunks, _some(normals, some))

        return np.hstack(list(in_threads(work, self._slices(len(normals.lift)))))


def _padded(dimensions: int) -> int:
    return _BLOCK * math.ceil(dimensions / _BLOCK)


def _normals(means: Array, scales: Array, log_factor: Array) -> _Normals:
    dimensions, count = means.shape
    slope = np.zeros((count, _padded(dimensions)), _F)
    shift = np.zeros_like(slope)
    inverse = math.sqrt(0.5 / _LN2) / scales
    slope[:, :dimensions] = inverse.T
    shift[:, :dimensions] = (-means * inverse).T
    return _Normals(slope, shift, (log_factor / _LN2).astype(_F))


def _some(normals: _Normals, which: slice | Array) -> _Normals:
    return _Normals(normals.slope[which], normals.shift[which], normals.lift[which])


@inline
def _exp2(t: Any) -> Any:
    """2^t to a relative 3e-6: a polynomial for the fraction, and the rest in its exponent."""
    t = t if t > _F(_LEAST_EXPONENT) else _F(_LEAST_EXPONENT)
    whole = np.floor(t)
    fraction = t - whole
    series = _F(0.2414428) + fraction * (_F(0.0520114) + fraction * _F(0.0135341))
    series = _F(1.0000026) + fraction * (_F(0.6930038) + fraction * series)
    return np.int32(_F(series).view(np.int32) + (np.int32(whole) << np.int32(23))).view(_F)


@inline
def _block(normals: _Normals, population: int, first: int) -> tuple:
    """The slopes and shifts from dimension `first` on, as tuples, which stay in registers."""
    slope = normals.slope[population, first:]
    shift = normals.shift[population, first:]
    return (slope[0], slope[1], slope[2], slope[3]), (shift[0], shift[1], shift[2], shift[3])


@inline
def _less_squares(exponent: Any, block: tuple, rows: Array, point: int) -> Any:
    """`exponent` less the squared distance of a point in one block of dimensions."""
    slopes, shifts = block
    for j in range(_BLOCK):
        z = slopes[j] * rows[point + j * CHUNK] + shifts[j]
        exponent -= z * z
    return exponent


@reduction
def _terms(chunks: _Chunks, chunk: int, normals: _Normals, population: int, out: Array) -> float:
    """Fill `out` with one chunk's terms under one population, and return their sum."""
    wide_vectors()
    lift = normals.lift[population]
    log2_weight = chunks.log2_weight[chunk]
    block = _block(normals, population, 0)
    rows = chunks.x[chunk]
    total = _F(0)
    if normals.slope.shape[1] == _BLOCK:  # the usual case, which one loop can do
        for i in range(len(out)):
            out[i] = _exp2(_less_squares(log2_weight[i] + lift, block, rows, i))
            total += out[i]
        return total  # type: ignore[return-value]

    for i in range(len(out)):
        out[i] = _less_squares(log2_weight[i] + lift, block, rows, i)
    for first in range(_BLOCK, normals.slope.shape[1], _BLOCK):
        block = _block(normals, population, first)
        rows = chunks.x[chunk, first * CHUNK :]
        for i in range(len(out)):
            out[i] = _less_squares(out[i], block, rows, i)
    for i in range(len(out)):
        out[i] = _exp2(out[i])
        total += out[i]
    return total  # type: ignore[return-value]


@kernel
def _sum_terms(chunks: _Chunks, normals: _Normals) -> Array:
    """[fold, population]: the sum of the terms in each fold."""
    sums = np.zeros((FOLDS, len(normals.lift)))
    terms = np.empty(CHUNK, _F)
    for chunk in range(len(chunks.x)):
        fold = chunk * FOLDS // len(chunks.x)
        for population in range(len(normals.lift)):
            sums[fold, population] += _terms(chunks, chunk, normals, population, terms)
    return sums


@kernel
def _add_terms(chunks: _Chunks, normals: _Normals, row: Array, rows: int) -> Array:
    """[row, point]: the sum of the terms over the populations of each row."""
    sums = np.zeros((rows, len(chunks.x) * CHUNK), _F)
    terms = np.empty(CHUNK, _F)
    for chunk in range(len(chunks.x)):
        for population in range(len(normals.lift)):
            _terms(chunks, chunk, normals, population, terms)
            target = sums[row[population], chunk * CHUNK :]
            for i in range(CHUNK):
                target[i] += terms[i]
    return sums


@inline
def _position(weights: Array, left: float) -> int:
    """Where the running sum of `weights` passes `left`."""
    position = 0
    while position < len(weights) - 1 and left > weights[position]:
        left -= weights[position]
        position += 1
    return position


@kernel
def _pick(chunks: _Chunks, normals: _Normals, shares: Array, levels: Array) -> Array:
    """For each population a fold, by its share, and then a point in proportion to its term."""
    picks = np.empty(len(levels), np.int64)
    chunks_in_fold = len(chunks.x) // len(shares)
    terms = np.empty((chunks_in_fold, CHUNK), _F)
    sums = np.empty(chunks_in_fold)
    for population in range(len(picks)):
        first = chunks_in_fold * _position(shares[:, population], levels[population, 0])
        for chunk in range(chunks_in_fold):
            sums[chunk] = _terms(chunks, first + chunk, normals, population, terms[chunk])
        chunk = _position(sums, levels[population, 1] * sums.sum())
        point = _position(terms[chunk], levels[population, 2] * sums[chunk])
        picks[population] = (first + chunk) * CHUNK + point
    return picks
