"""Functions and sums in a form that runs in vectors.

Numba's own `exp` and `log` are scalar calls, which stop a loop vectorising. These are polynomials
after the usual reduction of the argument:

    exp(x) = 2^k exp(f),            k = round(x / ln 2), by a polynomial fitted at Chebyshev nodes
    log(x) = k ln 2 + 2 atanh(s),   x = 2^k m, s = (m - 1) / (m + 1), sqrt(1/2) <= m < sqrt(2)

See Cody and Waite (1980), Software Manual for the Elementary Functions.

`exp_unchecked` and `log_unchecked` skip the checks that `exp` and `log` make. The first is for
arguments below overflow, and the second for positive floats that are *normal* in the sense of IEEE
754.
"""

import math

import numpy as np
from scipy import special

from gridsocl.engine.base.jit import Array, inline, reduction

_LN2 = math.log(2)
_MANTISSA_BITS = 52
_ALL_BUT_SIGN = (1 << 63) - 1
# The bits of sqrt(1/2). Taking them from those of x leaves the log's k above the mantissa.
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
# Adding this rounds a float to a whole number, and leaves that plus the exponent's bias in the
# low bits.
_ROUNDER = 1.5 * 2.0**_MANTISSA_BITS + 1023
# Between these, 2^k is a normal float. Above 710, exp overflows.
_LOWEST_EXPONENT = -708
_HIGHEST_EXPONENT = 709
# A number below this may be subnormal, and is multiplied by 2^_BOOST before its bits are read.
_TINY = 1e-300
_BOOST = 100
_NORMAL_TAIL_DEGREE = 19  # enough for a relative error of 1e-10 in the far tail


def exp_polynomial(terms: int) -> list[float]:
    """The coefficients of (exp(f) - 1) / f where |f| <= ln 2 / 2, which keeps exp(0) exactly 1."""
    series = np.polynomial.Chebyshev.interpolate(special.exprel, terms - 1, [-_LN2 / 2, _LN2 / 2])
    return list(map(float, series.convert(kind=np.polynomial.Polynomial).coef))


def _normal_tail_polynomial() -> tuple[float, ...]:
    """Phi(-x) exp(x^2 / 2) / t as a polynomial in y = 2 t - 1, where t = 1 / (1 + x / 4)."""

    def scaled_tail(y: Array) -> Array:
        x = 8 / (y + 1) - 4
        return special.erfcx(x / math.sqrt(2)) / (y + 1)

    chebyshev = np.polynomial.chebyshev
    series: Array = chebyshev.chebinterpolate(scaled_tail, _NORMAL_TAIL_DEGREE)  # type: ignore[type-var]
    return tuple(chebyshev.cheb2poly(series)[::-1].tolist())


_E1, _E2, _E3, _E4, _E5, _E6, _E7, _E8, _E9 = exp_polynomial(terms=9)
_NORMAL_TAIL = _normal_tail_polynomial()


@inline
def exp_unchecked(x: float) -> float:
    """exp(x) to a relative 1e-13, for x up to 709. It is 0 below -708."""
    rounded = x * (1 / _LN2) + _ROUNDER
    f = x - (rounded - _ROUNDER) * _LN2
    power_of_two = np.int64(np.float64(rounded).view(np.int64) << _MANTISSA_BITS).view(np.float64)
    tail = _E5 + f * (_E6 + f * (_E7 + f * (_E8 + f * _E9)))
    series = 1 + f * (_E1 + f * (_E2 + f * (_E3 + f * (_E4 + f * tail))))
    return 0.0 if x < _LOWEST_EXPONENT else series * power_of_two


@inline
def exp(x: float) -> float:
    """exp(x), for any x."""
    is_large = x > _HIGHEST_EXPONENT
    value = exp_unchecked(x - 1 if is_large else x) * (math.e if is_large else 1.0)
    return math.inf if x > _HIGHEST_EXPONENT + 1 else value


@inline
def log_unchecked(x: float) -> float:
    """log(x) to an absolute 1e-13, where x is a positive float that is finite and not subnormal."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _SQRT_HALF_BITS) >> _MANTISSA_BITS
    mantissa = np.int64(bits - (exponent << _MANTISSA_BITS)).view(np.float64)
    s = (mantissa - 1) / (mantissa + 1)
    g = s * s
    tail = 1 / 7 + g * (1 / 9 + g * (1 / 11 + g * (1 / 13 + g * (1 / 15))))
    return np.int32(exponent) * _LN2 + 2 * s * (1 + g * (1 / 3 + g * (1 / 5 + g * tail)))


@inline
def log(x: float) -> float:
    """log(x), for any x."""
    is_tiny = x < _TINY
    value = log_unchecked(x * 2.0**_BOOST if is_tiny else x) - (_BOOST * _LN2 if is_tiny else 0.0)
    value = value if x < math.inf else x
    return value if x > 0 else (-math.inf if x == 0 else math.nan)


@inline
def power(base: float, exponent: float) -> float:
    """base ** exponent, as NumPy gives it: NaN for a negative base and a fractional exponent."""
    size = exp(exponent * log(abs(base)))
    is_whole = exponent == np.floor(exponent)
    is_even = exponent / 2 == np.floor(exponent / 2)
    of_negative_base = (size if is_even else -size) if is_whole else math.nan
    value = of_negative_base if base < 0 else size
    return 1.0 if (exponent == 0) | (base == 1) else value


@inline
def _horner(so_far: float, y: float, coefficients: tuple[float, ...]) -> float:
    """Five more steps of Horner's rule."""
    a, b, c, d, e = coefficients
    return ((((so_far * y + a) * y + b) * y + c) * y + d) * y + e


@inline
def normal_cdf(x: float) -> float:
    """The standard normal distribution function, with a small relative error in the lower tail."""
    t = 1 / (1 + abs(x) / 4)
    # A loop over the coefficients would stop the caller's own loop from vectorising.
    y = 2 * t - 1
    series = _horner(0.0, y, _NORMAL_TAIL[:5])
    series = _horner(series, y, _NORMAL_TAIL[5:10])
    series = _horner(series, y, _NORMAL_TAIL[10:15])
    series = _horner(series, y, _NORMAL_TAIL[15:])
    tail = series * t * exp_unchecked(-x * x / 2)
    return tail if x < 0 else 1 - tail


@reduction
def total(values: Array) -> float:
    """The sum of the values."""
    result = 0.0
    for i in range(len(values)):
        result += values[i]
    return result


@reduction
def dot(left: Array, right: Array) -> float:
    """The sum of products, over the length of `left`."""
    result = 0.0
    for i in range(len(left)):
        result += left[i] * right[i]
    return result


@reduction
def scatter(weight: Array, values: Array, centre: float) -> float:
    """The sum of weight × (value - centre)², over the length of `weight`."""
    result = 0.0
    for i in range(len(weight)):
        result += weight[i] * (values[i] - centre) ** 2
    return result


@inline
def _in_float_order(bits: int) -> int:
    """Flips a negative float's bits, so that integers sort as their floats do. It undoes itself."""
    return bits ^ ((bits >> 63) & _ALL_BUT_SIGN)


@inline
def largest(values: Array) -> float:
    """The maximum, found on the bits: LLVM vectorises that, and not a maximum of floats."""
    best = -_ALL_BUT_SIGN - 1
    for i in range(len(values)):
        best = max(best, _in_float_order(np.float64(values[i]).view(np.int64)))  # type: ignore[arg-type]
    return np.int64(_in_float_order(best)).view(np.float64)


@inline
def fill(out: Array, value: float) -> None:
    """Set all of `out` to one value."""
    for i in range(len(out)):
        out[i] = value


@inline
def copy(source: Array, out: Array) -> None:
    """Write `source` into the start of `out`."""
    for i in range(len(source)):
        out[i] = source[i]


@inline
def scale(out: Array, factor: float) -> None:
    """Multiply `out` in place."""
    for i in range(len(out)):
        out[i] *= factor


@inline
def normalise_logs(out: Array) -> float:
    """Turn the log masses in `out` into shares that sum to one. Returns the log of their total."""
    peak = largest(out)
    for i in range(len(out)):
        out[i] = exp_unchecked(out[i] - peak)
    mass = total(out)
    scale(out, 1 / mass)
    return peak + np.log(mass)
