"""`vecmath`'s functions in single precision, where a vector holds twice as many numbers.

They reduce their arguments in the same way, and then need only half the terms:

    exp(x) = 2^k exp(f),            k = round(x / ln 2), by a polynomial fitted at Chebyshev nodes
    log(x) = k ln 2 + 2 atanh(s),   x = 2^k m, s = (m - 1) / (m + 1), sqrt(1/2) <= m < sqrt(2)
"""

import math
from typing import Any

import numpy as np

from gridsocl.engine.base import vecmath
from gridsocl.engine.base.jit import inline

single = np.float32  # It goes around every constant, or a kernel would work in double precision.

_LN2 = math.log(2)
_MANTISSA_BITS = 23
# The bits of sqrt(1/2). Taking them from those of x leaves the log's k above the mantissa.
_SQRT_HALF_BITS = 0x3F3504F3
_EXPONENT_BIAS = 127
# exp(x) is 2^k exp(f), where x = k ln 2 + f. Adding this to x / ln 2 rounds it to k, and leaves the
# exponent of 2^k in the low bits.
_ROUNDER = 1.5 * 2.0**_MANTISSA_BITS + _EXPONENT_BIAS
# For x between these, 2^k is a normal float.
_LOWEST_EXPONENT = -86
_HIGHEST_EXPONENT = 88
_LEAST_NORMAL = float(np.finfo(single).tiny)

_E1, _E2, _E3, _E4, _E5 = vecmath.exp_polynomial(terms=5)


@inline
def exp_unchecked(x: Any) -> Any:
    """exp(x) to a relative 3e-7, for x up to 88. It is 0 below -86."""
    rounded = x * single(1 / _LN2) + single(_ROUNDER)
    f = x - (rounded - single(_ROUNDER)) * single(_LN2)
    power_of_two = np.int32(single(rounded).view(np.int32) << _MANTISSA_BITS).view(single)
    tail = single(_E3) + f * (single(_E4) + f * single(_E5))
    series = single(1) + f * (single(_E1) + f * (single(_E2) + f * tail))
    return single(0) if x < single(_LOWEST_EXPONENT) else series * power_of_two


@inline
def exp(x: Any) -> Any:
    """exp(x), which overflows above 88."""
    return single(math.inf) if x > single(_HIGHEST_EXPONENT) else exp_unchecked(x)


@inline
def log(x: Any) -> Any:
    """log(x), or NaN unless x is a positive float that is finite and not subnormal."""
    bits = single(x).view(np.int32)
    exponent = np.int32(bits - _SQRT_HALF_BITS) >> _MANTISSA_BITS
    mantissa = np.int32(bits - (exponent << _MANTISSA_BITS)).view(single)
    s = (mantissa - single(1)) / (mantissa + single(1))
    g = s * s
    series = single(2) + g * (single(2 / 3) + g * (single(2 / 5) + g * single(2 / 7)))
    value = single(np.int32(exponent)) * single(_LN2) + s * series
    is_normal = (x >= single(_LEAST_NORMAL)) & (x < single(math.inf))
    return value if is_normal else single(math.nan)


@inline
def power(base: Any, exponent: Any) -> Any:
    """Worked out in double precision, as few learners use it."""
    return single(vecmath.power(np.float64(base), np.float64(exponent)))


@inline
def normal_cdf(x: Any) -> Any:
    """Likewise."""
    return single(vecmath.normal_cdf(np.float64(x)))
