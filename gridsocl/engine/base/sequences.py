"""Reproducible random numbers: a hash, and shifted Sobol points.

A number here is a function of a seed and a count, and no generator holds a state. A result then
does not depend on how its work was split among threads.

The hash is SplitMix64, from Steele, Lea and Flood (2014), Fast splittable pseudorandom number
generators. For digital shifts, see Lemieux (2009), Monte Carlo and Quasi-Monte Carlo Sampling.
"""

from functools import cache
from typing import Final

import numpy as np
from scipy import special
from scipy.stats import qmc

from gridsocl.engine.base.jit import Array, inline

BITS: Final = 16  # of a Sobol coordinate, which then indexes a table of quantiles directly
LEVELS: Final = 1 << BITS
DIMENSIONS: Final = 64  # of the table, which then takes 8 MB


@inline
def mix(seed: int, count: int) -> int:
    """A non-negative hash of two integers (SplitMix64's finaliser)."""
    z = np.uint64(np.int64(seed)) + np.uint64(count + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(1))  # type: ignore[return-value]


@inline
def uniform(seed: int, count: int) -> float:
    """A number strictly between 0 and 1, from the hash's top 52 bits."""
    return ((mix(seed, count) >> 11) + 0.5) * 2.0**-52


@cache
def sobol() -> Array:
    """One scrambled sequence as [dimension, point], in `LEVELS` steps.

    XOR with a random number (a digital shift) makes an independent, unbiased replicate of it.
    """
    points = qmc.Sobol(DIMENSIONS, bits=BITS, rng=0).random_base2(BITS)
    return np.ascontiguousarray((points * LEVELS).astype(np.uint16).T)


@cache
def normal_quantiles() -> Array:
    """The mean of a standard normal in each of `LEVELS` slices of equal probability."""
    density = np.exp(-(special.ndtri(np.arange(LEVELS + 1) / LEVELS) ** 2) / 2)
    return (-np.diff(density) * LEVELS / np.sqrt(2 * np.pi)).astype(np.float32)


def sobol_levels(dimensions: int, count: int) -> Array:
    """[dimension, point], strictly between 0 and 1. The points repeat after `LEVELS` of them."""
    return (sobol()[:dimensions].take(np.arange(count), axis=1, mode="wrap") + 0.5) / LEVELS
