"""`exp` and `log` as polynomials. Numba's own are scalar calls, which stop a loop vectorising."""

import math

import numpy as np

from gridsocl.engine.jit import inline

_LN2 = math.log(2)
_ROUNDER = 1.5 * 2.0**52 + 1023  # adding it leaves the biased, rounded exponent in the low bits
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD


@inline
def exp(x: float) -> float:
    """exp(x) to a relative 4e-13, for x up to 700. Below -700 it stays at exp(-700)."""
    x = max(x, -700.0)
    rounded = x * (1 / _LN2) + _ROUNDER
    f = x - (rounded - _ROUNDER) * _LN2
    power_of_two = np.int64(np.float64(rounded).view(np.int64) << 52).view(np.float64)
    g = f * f
    even = 1 + g * (1 / 2 + g * (1 / 24 + g * (1 / 720 + g * (1 / 40320 + g * (1 / 3628800)))))
    odd = 1 + g * (1 / 6 + g * (1 / 120 + g * (1 / 5040 + g * (1 / 362880))))
    return (even + f * odd) * power_of_two


@inline
def log(x: float) -> float:
    """log(x) of a positive normal number, to an absolute 1e-13."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    s = (mantissa - 1) / (mantissa + 1)
    g = s * s
    tail = 1 / 7 + g * (1 / 9 + g * (1 / 11 + g * (1 / 13 + g * (1 / 15))))
    return np.int32(exponent) * _LN2 + 2 * s * (1 + g * (1 / 3 + g * (1 / 5 + g * tail)))


@inline
def nearby_power_of_two(x: float) -> tuple[float, float]:
    """The log and the reciprocal of the power of two just below a positive normal number."""
    exponent = np.float64(x).view(np.int64) >> 52
    return np.int32(exponent - 1023) * _LN2, np.int64((2046 - exponent) << 52).view(np.float64)
