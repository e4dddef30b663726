"""One unit's likelihood under many populations, from one set of points.

A unit is a person, or one of their sessions (`hierarchy`). Its points x_j were drawn from a
proposal q, and weigh w_j = likelihood(x_j) / (n q(x_j)). If a population gives the unit a normal
density, its likelihood has the unbiased estimate

    L = sum_j w_j Normal(x_j; mean, covariance)

and the terms of that sum are the unit's posterior. So the learner is run once for each point,
however many populations there are. The sums are most of a group fit's time. They are taken in
single precision and in base two, where a term is exp2(log2 w + offset + sum_f y_f (a_f y_f + b_f)).
The y_f are the point's *forms*: its coordinates, and the sum of each two that are correlated, by
which any normal's exponent is a sum of squares (`densities`). They are measured from the points'
centre, so that little cancels. The offset holds the density's constant, and a factor that keeps its
terms within range.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, Final, NamedTuple

import numpy as np

from gridsocl.engine.base import vecmath
from gridsocl.engine.base.jit import Array, inline, kernel, reduction, wide_vectors
from gridsocl.engine.base.threads import in_threads, slices
from gridsocl.engine.pooling.densities import Spread

FOLDS: Final = 4  # independent parts of each sum, whose differences show its noise
CHUNK: Final = 256  # points that stay in the first-level cache while the populations go by
_BLOCK: Final = 4  # forms that one loop over a chunk takes, with their constants in registers
_PER_LINE: Final = 16  # numbers in single precision, in one line of the cache
_LEAST_EXPONENT: Final = -120  # just within single precision
_LIFT = 90  # a sum below 2^-90 is spoilt by that floor, so it is taken again, 2^90 times larger
_MOST_LIFTS = 10  # 600 nats, beyond which a population has no weight to get right
_SECONDS_PER_BLOCK = 0.1e-9  # for one term; the exponential costs as much again
_NO_WEIGHT = -1e30  # its log, kept finite in single precision
_LN2: Final = math.log(2)
_F = np.float32  # around every constant in a kernel, or it would work in double precision


class _Chunks(NamedTuple):
    """The points, laid out for the kernels."""

    y: Array  # [chunk, form and point], padded with zeros to whole blocks
    log2_weight: Array  # [chunk, point]


class _Normals(NamedTuple):
    """The densities, laid out for the kernels."""

    a: Array  # [density, form], padded likewise
    b: Array
    offset: Array  # [density]


class Sums(NamedTuple):
    """A unit's likelihood under each of some densities."""

    logs: Array  # [variant, population]
    shares: Array  # [fold, variant, population]: each fold's share of it


def seconds_per_term(forms: int) -> float:
    """The cost of one point under one density."""
    return _SECONDS_PER_BLOCK * (math.ceil(forms / _BLOCK) + 1)


@dataclass(frozen=True)
class Points:
    """A unit's weighted points.

    Methods take densities as `means[coordinate, variant, population]` and a `spread`. A
    population may give a unit several normals, which are its *variants*: for ordinary people and
    for outliers, or for each draw of a session's person. Either argument may have just one.

    Attributes
    ----------
    x : [coordinate, point]
        Their number is a multiple of `FOLDS` times `CHUNK`.
    log_weight : [point]
        log w - `log_scale`, which is at most 0.
    """

    x: Array
    log_weight: Array
    log_scale: float

    @classmethod
    def of(cls, x: Array, log_weight: Array) -> "Points":
        """From points and their log w. It keeps both in single precision."""
        peak = float(log_weight.max())
        return cls(x.astype(_F), np.maximum(log_weight - peak, _NO_WEIGHT).astype(_F), peak)

    def part(self, select: Callable[[Array], Array]) -> "Points":
        """Those that `select` takes along a last axis, weighted to be unbiased alone."""
        log_weight = select(self.log_weight)
        log_scale = self.log_scale + math.log(len(self.log_weight) / len(log_weight))
        return Points(
            np.ascontiguousarray(select(self.x)), np.ascontiguousarray(log_weight), log_scale
        )

    def likelihoods(self, means: Array, spread: Spread) -> Sums:
        """The estimate of L under each density."""
        shape = np.broadcast_shapes(means.shape[1:], spread.log_height.shape)
        chunks, normals = self._laid_out(means, spread, np.zeros(shape))
        sums = self._fold_sums(chunks, normals)
        lifted = np.zeros(len(normals.offset))
        for _ in range(_MOST_LIFTS):
            far = np.flatnonzero(sums.sum(axis=0) < 2.0**-_LIFT)
            if not len(far):
                break
            lifted[far] += _LIFT
            normals.offset[far] += _LIFT
            sums[:, far] = self._fold_sums(chunks, _some(normals, far))
        total = sums.sum(axis=0)
        logs = (np.log(total) - _LN2 * lifted).reshape(shape) + self.log_scale + spread.log_height
        return Sums(logs, (sums / total).reshape(FOLDS, *shape))

    def weights(
        self, means: Array, spread: Spread, log_gain: Array, row: Array, rows: int
    ) -> Array:
        """[row, point]: each density's terms, times exp(`log_gain`), added by `row[population]`.

        No gain may be over 1 / L.
        """
        log_factor = log_gain + self.log_scale + spread.log_height
        chunks, normals = self._laid_out(means, spread, log_factor)
        row = np.tile(row, len(log_factor))

        def work(some: slice) -> Array:
            return _add_terms(chunks, _some(normals, some), row[some], rows)

        return reduce(np.add, in_threads(work, self._slices(normals)))

    def draw(self, means: Array, spread: Spread, sums: Sums, rng: np.random.Generator) -> Array:
        """[coordinate, population]: a point from the posterior under each population's one variant.

        `sums` is what `likelihoods` gave for them.
        """
        log_factor = self.log_scale + spread.log_height - sums.logs
        chunks, normals = self._laid_out(means, spread, log_factor)
        shares = sums.shares[:, 0]
        uniforms = rng.random((shares.shape[1], 3))  # for a fold, a chunk in it and a point in that

        def work(some: slice) -> Array:
            return _pick(chunks, _some(normals, some), shares[:, some].copy(), uniforms[some])

        return self.x[:, np.concatenate(list(in_threads(work, self._slices(normals))))]

    def sources(
        self, means: Array, spread: Spread, log_gain: Array, left: Array
    ) -> tuple[Array, Array]:
        """For each point, the variant and population at which its `weights` add up to `left`."""
        log_factor = log_gain + self.log_scale + spread.log_height
        chunks, normals = self._laid_out(means, spread, log_factor)
        left = left.astype(_F).reshape(-1, CHUNK)

        def work(some: slice) -> Array:
            own = _Chunks(chunks.y[some], chunks.log2_weight[some])
            return _count_terms(own, normals, left[some]).ravel()

        seconds = CHUNK * len(normals.offset) * seconds_per_term(len(spread.forms))
        passed = np.concatenate(list(in_threads(work, slices(len(left), seconds))))
        return np.divmod(np.minimum(passed, log_factor.size - 1), log_factor.shape[1])

    def _slices(self, normals: _Normals) -> list[slice]:
        densities, forms = normals.a.shape
        return slices(densities, len(self.log_weight) * seconds_per_term(forms))

    def _laid_out(
        self, means: Array, spread: Spread, log_factor: Array
    ) -> tuple[_Chunks, _Normals]:
        """At a density's mean, a term is its point's weight times exp(`log_factor`)."""
        chunks, centre = _chunks_of(self.x, self.log_weight, spread.forms)
        means = _of_every_density(means, log_factor.shape)
        curvatures = _of_every_density(spread.curvatures, log_factor.shape)
        gaps = spread.forms @ (means - centre[:, None])
        return chunks, _normals_of(gaps, curvatures, log_factor.ravel())

    def _fold_sums(self, chunks: _Chunks, normals: _Normals) -> Array:
        def work(some: slice) -> Array:
            return _sum_terms(chunks, _some(normals, some))

        return np.hstack(list(in_threads(work, self._slices(normals))))


def _of_every_density(values: Array, shape: tuple[int, ...]) -> Array:
    """[row, density], from `values[row, variant, population]` that may have just one variant."""
    every = np.empty((len(values), *shape))
    every[:] = values
    return every.reshape(len(values), -1)


def _some(normals: _Normals, which: slice | Array) -> _Normals:
    return _Normals(normals.a[which], normals.b[which], normals.offset[which])


@kernel
def _aligned(size: int) -> Array:
    """Room for so many numbers from the start of a cache line, so that no vector straddles two."""
    memory = np.empty(size + _PER_LINE, _F)
    first = (_PER_LINE - np.int64(memory.ctypes.data) // memory.itemsize) % _PER_LINE
    return memory[first : first + size]


@inline
def _padded(forms: int) -> int:
    """Up to a whole number of blocks."""
    return (forms + _BLOCK - 1) // _BLOCK * _BLOCK


@kernel
def _chunks_of(x: Array, log_weight: Array, forms: Array) -> tuple[_Chunks, Array]:
    """The points' `forms[form, coordinate]`, and the centre from which those are measured."""
    n_chunks = len(log_weight) // CHUNK
    padded = _padded(len(forms))
    centre = np.empty(len(x))
    for coordinate in range(len(x)):
        centre[coordinate] = _F(vecmath.total(x[coordinate]) / len(log_weight))
    y = _aligned(n_chunks * padded * CHUNK).reshape(n_chunks, padded * CHUNK)
    log2_weight = _aligned(len(log_weight))
    for i in range(len(log_weight)):
        log2_weight[i] = log_weight[i] * _F(1 / _LN2)
    for chunk in range(n_chunks):
        for i in range(padded * CHUNK):
            y[chunk, i] = 0
        for form in range(len(forms)):
            out = y[chunk, form * CHUNK :]
            for coordinate in range(len(x)):
                if forms[form, coordinate]:  # which is then 1
                    source = x[coordinate, chunk * CHUNK :]
                    origin = _F(centre[coordinate])
                    for i in range(CHUNK):
                        out[i] += source[i] - origin
    return _Chunks(y, log2_weight.reshape(n_chunks, CHUNK)), centre


@kernel
def _normals_of(gaps: Array, curvatures: Array, log_factor: Array) -> _Normals:
    """For densities whose means lie `gaps[form, density]` from the points' centre."""
    forms, count = gaps.shape
    a = np.zeros((count, _padded(forms)), _F)
    b = np.zeros((count, _padded(forms)), _F)
    offset = np.empty(count, _F)
    for density in range(count):
        exponent = log_factor[density] / _LN2
        for form in range(forms):
            gap = gaps[form, density]
            half_curvature = curvatures[form, density] / (2 * _LN2)
            a[density, form] = -half_curvature
            b[density, form] = 2 * half_curvature * gap
            exponent -= half_curvature * gap * gap
        offset[density] = exponent
    return _Normals(a, b, offset)


@inline
def _exp2(t: Any) -> Any:
    """2^t to a relative 3e-6: a minimax quartic for the fraction, and the rest in its exponent."""
    t = t if t > _F(_LEAST_EXPONENT) else _F(_LEAST_EXPONENT)
    whole = np.floor(t)
    fraction = t - whole
    series = _F(0.2414428) + fraction * (_F(0.0520114) + fraction * _F(0.0135341))
    series = _F(1.0000026) + fraction * (_F(0.6930038) + fraction * series)
    # A float32's exponent lies above its 23 binary digits.
    return np.int32(_F(series).view(np.int32) + (np.int32(whole) << np.int32(23))).view(_F)


@inline
def _block(normals: _Normals, density: int, first: int) -> tuple:
    """The a and b from form `first` on, as tuples, which stay in registers."""
    a = normals.a[density, first:]
    b = normals.b[density, first:]
    return (a[0], a[1], a[2], a[3]), (b[0], b[1], b[2], b[3])


@inline
def _with_block(exponent: Any, block: tuple, block_y: Array, point: int) -> Any:
    """`exponent` plus a point's terms in one block of forms."""
    a, b = block
    for j in range(_BLOCK):
        y = block_y[point + j * CHUNK]
        exponent += y * (a[j] * y + b[j])
    return exponent


@reduction
def _terms(chunks: _Chunks, chunk: int, normals: _Normals, density: int, out: Array) -> float:
    """Fill `out` with one chunk's terms under one density, and return their sum."""
    wide_vectors()
    offset = normals.offset[density]
    log2_weight = chunks.log2_weight[chunk]
    block = _block(normals, density, 0)
    block_y = chunks.y[chunk]
    total = _F(0)
    if normals.a.shape[1] == _BLOCK:  # the usual case, which one loop can do
        for i in range(len(out)):
            out[i] = _exp2(_with_block(log2_weight[i] + offset, block, block_y, i))
            total += out[i]
        return total  # type: ignore[return-value]

    for i in range(len(out)):
        out[i] = _with_block(log2_weight[i] + offset, block, block_y, i)
    for first in range(_BLOCK, normals.a.shape[1], _BLOCK):
        block = _block(normals, density, first)
        block_y = chunks.y[chunk, first * CHUNK :]
        for i in range(len(out)):
            out[i] = _with_block(out[i], block, block_y, i)
    for i in range(len(out)):
        out[i] = _exp2(out[i])
        total += out[i]
    return total  # type: ignore[return-value]


@kernel
def _sum_terms(chunks: _Chunks, normals: _Normals) -> Array:
    """[fold, density]: the sum of the terms in each fold."""
    sums = np.zeros((FOLDS, len(normals.offset)))
    terms = _aligned(CHUNK)
    for chunk in range(len(chunks.y)):
        fold = chunk * FOLDS // len(chunks.y)
        for density in range(len(normals.offset)):
            sums[fold, density] += _terms(chunks, chunk, normals, density, terms)
    return sums


@kernel
def _add_terms(chunks: _Chunks, normals: _Normals, row: Array, rows: int) -> Array:
    """[row, point]: the sum of the terms over the densities of each row."""
    sums = np.zeros((rows, len(chunks.y) * CHUNK), _F)
    terms = _aligned(CHUNK)
    for chunk in range(len(chunks.y)):
        for density in range(len(normals.offset)):
            _terms(chunks, chunk, normals, density, terms)
            target = sums[row[density], chunk * CHUNK :]
            for i in range(CHUNK):
                target[i] += terms[i]
    return sums


@kernel
def _count_terms(chunks: _Chunks, normals: _Normals, left: Array) -> Array:
    """[chunk, point]: how many densities go by, before the sum of their terms passes `left`."""
    passed = np.zeros(left.shape, np.int32)
    terms = _aligned(CHUNK)
    for chunk in range(len(chunks.y)):
        sums = np.zeros(CHUNK, _F)
        for density in range(len(normals.offset)):
            _terms(chunks, chunk, normals, density, terms)
            for i in range(CHUNK):
                sums[i] += terms[i]
                passed[chunk, i] += sums[i] < left[chunk, i]
    return passed


@inline
def _position(weights: Array, left: float) -> int:
    """Where the running sum of `weights` passes `left`."""
    position = 0
    while position < len(weights) - 1 and left > weights[position]:
        left -= weights[position]
        position += 1
    return position


@kernel
def _pick(chunks: _Chunks, normals: _Normals, shares: Array, uniforms: Array) -> Array:
    """For each density a fold, by its share, and then a point in proportion to its term."""
    picks = np.empty(len(uniforms), np.int64)
    chunks_in_fold = len(chunks.y) // len(shares)
    terms = _aligned(chunks_in_fold * CHUNK).reshape(chunks_in_fold, CHUNK)
    sums = np.empty(chunks_in_fold)
    for density in range(len(picks)):
        first = chunks_in_fold * _position(shares[:, density], uniforms[density, 0])
        for chunk in range(chunks_in_fold):
            sums[chunk] = _terms(chunks, first + chunk, normals, density, terms[chunk])
        chunk = _position(sums, uniforms[density, 1] * sums.sum())
        point = _position(terms[chunk], uniforms[density, 2] * sums[chunk])
        picks[density] = (first + chunk) * CHUNK + point
    return picks
