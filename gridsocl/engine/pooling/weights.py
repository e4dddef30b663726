"""Reweights one person's points for many populations. Single precision is ample, and faster."""

import math
from typing import Any, Final, NamedTuple

import numpy as np

from gridsocl.engine.base import sequences
from gridsocl.engine.base.jit import Array, inline, kernel, reduction, wide_vectors

CHUNK: Final = 512
_F = np.float32
_ROOT_HALF_LOG2_E = math.sqrt(0.5 / math.log(2))


class Normals(NamedTuple):
    """Independent normal densities, as exp2(height - sum((slope * x + shift)^2))."""

    slope: Array  # [population, dimension], padded to a multiple of four
    shift: Array
    height: Array

    @classmethod
    def of(cls, means: Array, scales: Array, offset: float) -> "Normals":
        """Each density is divided by exp(`offset`)."""
        size = means.shape[1]
        slope, shift = np.zeros((2, len(means), size + -size % 4), _F)
        slope[:, :size] = inverse = _ROOT_HALF_LOG2_E / scales
        shift[:, :size] = -means * inverse
        height = -np.log(scales.prod(axis=1)) - size * math.log(math.tau) / 2 - offset
        return cls(slope, shift, (height / math.log(2)).astype(_F))


@inline
def _exp2(t: Any) -> Any:
    t = t if t > _F(-100) else _F(-100)
    t = t if t < _F(100) else _F(100)
    whole = np.floor(t)
    f = t - whole
    series = _F(0.2414428) + f * (_F(0.0520114) + f * _F(0.0135341))
    series = _F(1.0000026) + f * (_F(0.6930038) + f * series)
    return series * np.int32((np.int32(whole) + np.int32(127)) << np.int32(23)).view(_F)


@reduction
def _terms(x: Array, log_weight: Array, normals: Normals, h: int, out: Array) -> float:
    """Fill `out` with one chunk's weights under population `h`, and return their sum."""
    wide_vectors()
    slope, shift, height, total = normals.slope[h], normals.shift[h], normals.height[h], _F(0)
    for i in range(len(out)):
        out[i] = log_weight[i] + height
    for j in range(0, len(slope), 4):
        a, b, c, d = slope[j], slope[j + 1], slope[j + 2], slope[j + 3]
        e, f, g, k = shift[j], shift[j + 1], shift[j + 2], shift[j + 3]
        rows = x[j * CHUNK :]
        for i in range(len(out)):
            u, v = a * rows[i] + e, b * rows[i + CHUNK] + f
            w, y = c * rows[i + 2 * CHUNK] + g, d * rows[i + 3 * CHUNK] + k
            out[i] -= u * u + v * v + w * w + y * y
    for i in range(len(out)):
        out[i] = _exp2(out[i])
        total += out[i]
    return total  # type: ignore[return-value]


class Chunks(NamedTuple):
    """A person's points, laid out so that a chunk stays in the first-level cache."""

    x: Array  # [chunk, dimension and point]
    log2_weight: Array  # [chunk, point]

    @classmethod
    def of(cls, x: Array, log_weight: Array) -> "Chunks":
        padded = np.zeros((x.shape[1] // CHUNK, len(x) + -len(x) % 4, CHUNK), _F)
        padded[:, : len(x)] = x.reshape(len(x), -1, CHUNK).swapaxes(0, 1)
        logs = np.maximum(log_weight / math.log(2), -1e30).astype(_F)
        return cls(padded.reshape(len(padded), -1), logs.reshape(-1, CHUNK))


@kernel
def chunk_sums(points: Chunks, normals: Normals) -> Array:
    """[chunk, population]."""
    sums, out = np.empty((len(points.x), len(normals.height)), _F), np.empty(CHUNK, _F)
    for chunk in range(len(sums)):
        for h in range(sums.shape[1]):
            sums[chunk, h] = _terms(points.x[chunk], points.log2_weight[chunk], normals, h, out)
    return sums


@kernel
def point_weights(points: Chunks, normals: Normals) -> tuple[Array, Array]:
    """The sums over each half of the populations, as [half, chunk, point]; and `chunk_sums`."""
    halves, out = np.zeros((2, len(points.x), CHUNK), _F), np.empty(CHUNK, _F)
    sums = np.empty((len(points.x), len(normals.height)), _F)
    for chunk in range(len(points.x)):
        for h in range(len(normals.height)):
            sums[chunk, h] = _terms(points.x[chunk], points.log2_weight[chunk], normals, h, out)
            half = halves[2 * h // len(normals.height), chunk]
            for i in range(CHUNK):
                half[i] += out[i]
    return halves, sums


@kernel
def draw_points(points: Chunks, normals: Normals, sums: Array, count: int, seed: int) -> Array:
    """One point for each of the first `count` populations, in proportion to its weight there."""
    picks, out = np.empty(count, np.int64), np.empty(CHUNK, _F)
    for h in range(len(picks)):
        left, chunk, i = 0.0, 0, 0
        for each in range(len(sums)):
            left += sums[each, h]
        left *= sequences.uniform(seed, 2 * h)
        while chunk < len(sums) - 1 and left > sums[chunk, h]:
            left, chunk = left - sums[chunk, h], chunk + 1
        left = _terms(points.x[chunk], points.log2_weight[chunk], normals, h, out)
        left *= sequences.uniform(seed, 2 * h + 1)
        while i < CHUNK - 1 and left > out[i]:
            left, i = left - out[i], i + 1
        picks[h] = chunk * CHUNK + i
    return picks
