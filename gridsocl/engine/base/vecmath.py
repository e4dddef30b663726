"""Functions as polynomials. Numba's own are scalar calls, which stop a loop vectorising."""

import math

import numpy as np
from scipy import special

from gridsocl.engine.base.jit import Array, inline, reduction

_LN2 = math.log(2)
_ROUNDER = 1.5 * 2.0**52 + 1023  # adding it leaves the biased, rounded exponent in the low bits
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD


def _normal_tail_polynomial() -> tuple[float, ...]:
    """Phi(-x) exp(x^2 / 2) / t as a polynomial in 2 t - 1, where t = 1 / (1 + x / 4)."""

    def scaled(y: Array) -> Array:
        return special.erfcx((8 / (y + 1) - 4) / math.sqrt(2)) / (y + 1)

    series: Array = np.polynomial.chebyshev.chebinterpolate(scaled, 19)  # type: ignore[type-var]
    return tuple(np.polynomial.chebyshev.cheb2poly(series)[::-1].tolist())


_NORMAL_TAIL = _normal_tail_polynomial()


@inline
def exp_below(x: float) -> float:
    """exp(x) to a relative 4e-13, for x up to 709. It is 0 below -708."""
    rounded = x * (1 / _LN2) + _ROUNDER
    f = x - (rounded - _ROUNDER) * _LN2
    power_of_two = np.int64(np.float64(rounded).view(np.int64) << 52).view(np.float64)
    g = f * f
    even = 1 + g * (1 / 2 + g * (1 / 24 + g * (1 / 720 + g * (1 / 40320 + g * (1 / 3628800)))))
    odd = 1 + g * (1 / 6 + g * (1 / 120 + g * (1 / 5040 + g * (1 / 362880))))
    return 0.0 if x < -708 else (even + f * odd) * power_of_two


@inline
def exp(x: float) -> float:
    is_large = x > 709
    value = exp_below(x - 1 if is_large else x) * (math.e if is_large else 1.0)
    return math.inf if x > 710 else value


@inline
def log_normal(x: float) -> float:
    """log(x) of a positive normal number, to an absolute 1e-13."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    s = (mantissa - 1) / (mantissa + 1)
    g = s * s
    tail = 1 / 7 + g * (1 / 9 + g * (1 / 11 + g * (1 / 13 + g * (1 / 15))))
    return np.int32(exponent) * _LN2 + 2 * s * (1 + g * (1 / 3 + g * (1 / 5 + g * tail)))


@inline
def log(x: float) -> float:
    is_tiny = x < 1e-300
    value = log_normal(x * 2.0**100 if is_tiny else x) - (100 * _LN2 if is_tiny else 0.0)
    value = value if x < math.inf else x
    return value if x > 0 else (-math.inf if x == 0 else math.nan)


@inline
def power(base: float, exponent: float) -> float:
    value = exp(exponent * log(abs(base)))
    is_whole, is_even = exponent == np.floor(exponent), exponent / 2 == np.floor(exponent / 2)
    negative = (value if is_even else -value) if is_whole else math.nan
    value = negative if base < 0 else value
    return 1.0 if (exponent == 0) | (base == 1) else value


@inline
def normal_cdf(x: float) -> float:
    t = 1 / (1 + abs(x) / 4)
    series = 0.0
    for i in range(len(_NORMAL_TAIL)):
        series = series * (2 * t - 1) + _NORMAL_TAIL[i]
    tail = series * t * exp_below(-x * x / 2)
    return tail if x < 0 else 1 - tail


@reduction
def total(values: Array) -> float:
    result = 0.0
    for i in range(len(values)):
        result += values[i]
    return result


@reduction
def dot(left: Array, right: Array) -> float:
    result = 0.0
    for i in range(len(left)):
        result += left[i] * right[i]
    return result


@inline
def largest(values: Array) -> float:
    """The maximum, found on the bits: LLVM vectorises that, and not a maximum of floats."""
    best = -(1 << 63)
    for i in range(len(values)):
        bits = np.float64(values[i]).view(np.int64)
        best = max(best, bits ^ ((bits >> 63) & ((1 << 63) - 1)))  # type: ignore[assignment]
    return np.int64(best ^ ((best >> 63) & ((1 << 63) - 1))).view(np.float64)


@inline
def fill(values: Array, value: float) -> None:
    for i in range(len(values)):
        values[i] = value


@inline
def copy(source: Array, target: Array) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@inline
def scale(values: Array, factor: float) -> None:
    for i in range(len(values)):
        values[i] *= factor


@inline
def normalise_logs(values: Array) -> float:
    """Turn log masses into shares that sum to one, and return the log of their total."""
    peak = largest(values)
    for i in range(len(values)):
        values[i] = exp_below(values[i] - peak)
    mass = total(values)
    scale(values, 1 / mass)
    return peak + math.log(mass)
