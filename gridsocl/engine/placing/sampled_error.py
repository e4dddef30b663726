"""The error of a sampled estimate, from independent replicates.

To first order, an estimate is a sum of terms t_r, one for each replicate (see `influence`). The
replicates fall into strata, and those of one stratum are independent and alike. An importance
sample is one stratum. On a sampled grid each cell is one, and in a group each person's points are.
With n replicates in r's stratum, and their mean term m,

    v_r      = (t_r - m)^2 n / (n - 1)
    variance = sum_r v_r
    freedom  = 3 variance^2 / sum_r (v_r^2 n / (n - 1)),  and at most sum over strata of (n - 1)
    bound    = sqrt(variance) times Student's quantile for COVERAGE, at that freedom

The freedom is Satterthwaite's (1946), with the variance of the variance taken from the terms'
fourth moments. Normal terms keep about all their degrees of freedom. Heavy-tailed weights show as a
few replicates that make most of the variance. The freedom then falls toward 3 and the bound grows
up to threefold, since a sample that holds one such weight has probably missed a larger one.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from gridsocl.engine.base.jit import Array, kernel

COVERAGE = 0.997  # of each bound: three standard errors, when those are known exactly
_NORMAL_KURTOSIS = 3.0
_TINY = 1e-300  # gives a statistic with no variance all its degrees of freedom


@dataclass(frozen=True)
class SampledError:
    """The sampling error of several statistics.

    Attributes
    ----------
    by_stratum : [stratum, statistic]
        Each stratum's part of the variance, which says where more samples would help.
    variance : [statistic]
        The squared standard error, which is the sum of those parts.
    freedom : [statistic]
        The degrees of freedom of the variance.
    """

    by_stratum: Array
    variance: Array
    freedom: Array

    @cached_property
    def bounds(self) -> Array:
        """For each statistic, what its error is within, with a chance of `COVERAGE`."""
        return self.bounds_of(self.variance)

    @property
    def bound(self) -> float:
        """The largest of `bounds`: the error that a result states."""
        return float(self.bounds.max())

    def bounds_of(self, variance: Array) -> Array:
        """What `bounds` would be with only a part of the variance, as [..., statistic]."""
        return coverage_factor(self.freedom) * np.sqrt(variance)


def coverage_factor(freedom: Array | float) -> Array:
    """How many estimated standard errors cover the true error, with a chance of `COVERAGE`."""
    return special.stdtrit(freedom, (1 + COVERAGE) / 2)


def sampled_error(terms: Array, sizes: Array | None = None) -> SampledError:
    """Estimate the error of the sums of `terms` over replicates.

    Parameters
    ----------
    terms : [replicate, statistic]
        Each replicate's part of each statistic, with the replicates of a stratum side by side.
    sizes : [stratum]
        The number of replicates in each stratum, two or more. By default there is one stratum.

    Returns
    -------
    SampledError
    """
    sizes = np.array([len(terms)]) if sizes is None else sizes
    by_stratum, fourth_moments = _sum_strata(np.ascontiguousarray(terms, float), sizes)
    variance = np.einsum("ks->s", by_stratum)
    freedom = (
        _NORMAL_KURTOSIS * (np.square(variance) + _TINY) / (fourth_moments + _TINY / len(terms))
    )
    return SampledError(by_stratum, variance, np.minimum(freedom, len(terms) - len(sizes)))


@kernel
def _sum_strata(terms: Array, sizes: Array) -> tuple[Array, Array]:
    """The sum of v_r over each stratum, and that of v_r^2 n / (n - 1) over them all."""
    by_stratum = np.empty((len(sizes), terms.shape[1]))
    fourth_moments = np.zeros(terms.shape[1])
    first = 0
    for stratum in range(len(sizes)):
        size = sizes[stratum]
        share = 1 / size
        correction = size / (size - 1)
        for statistic in range(terms.shape[1]):
            mean = 0.0
            for replicate in range(first, first + size):
                mean += share * terms[replicate, statistic]
            variance = 0.0
            for replicate in range(first, first + size):
                part = (terms[replicate, statistic] - mean) ** 2 * correction
                variance += part
                fourth_moments[statistic] += part * part * correction
            by_stratum[stratum, statistic] = variance
        first += size
    return by_stratum, fourth_moments
