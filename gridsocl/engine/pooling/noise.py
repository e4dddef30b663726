"""Forecasts how many of people's points each population needs.

A person's *points* are importance samples of their own parameters. A *population* is one value of
all that a group shares, as a vector u. Its weight is a product of sums over each person's points,
and its *noise* is the relative variance that those give it. Few points lie within a population that
is narrow or far out, so its noise can be a thousand times a usual one's. With no more points than
the rest, such populations would give rare, huge weights.

So each population takes points in proportion to the root of its noise, which gives the least
variance for the cost (Neyman 1934). The median one takes just enough to keep within a limit. Noise
is forecast by least squares, from a sample that was weighed with other points:

    log noise ≈ a + Σ_d (b_d u_d + c_d u_d²) + Σ_s e_s log scale_s

where the scales are the population's sds. A forecast does not depend on the points that it shares
out, so a poor one biases nothing.

Populations and points are cut alike into independent *strata*, and a population takes only its own
stratum's points. Those may be cut again into *phases*, whose number differs between populations.
Each population takes one phase of one stratum, which is a *set* (`pairing`).
"""

from dataclasses import dataclass, replace

import numpy as np

from gridsocl.engine.base.jit import Array
from gridsocl.engine.pooling.densities import Densities
from gridsocl.engine.pooling.pairing import MOST_STRATA, Pairing

_MOST_NOISE = 0.4  # of the median population: less takes more points, more leaves uneven weights
_STEP = 4  # between the numbers of phases in use, each of which costs a copy of all the points
_ENOUGH_SAVING = 0.8  # of the most that is possible, as each phase costs a call for every person
# Strata give an error more degrees of freedom, but leave no population all the points. They are
# used unless more than this share of the populations would want more than one stratum has.
_MOST_SHORT_OF_POINTS = 0.02
_FITTED_POPULATIONS = 4096  # more make the fit slower and no better
_LEAST_NOISE = 1e-9  # keeps its log finite


def _features(densities: Densities) -> Array:
    """[population, feature]. The first is a constant."""
    u = densities.u
    return np.vstack([np.ones(u.shape[1]), u, np.square(u), np.log(densities.populations.scales)]).T


@dataclass(frozen=True)
class NoiseForecast:
    """The noise of any population, were it to take every point.

    Attributes
    ----------
    coefficients : [feature]
        Of the log noise.
    sample : [population]
        The forecast for the populations that it was fitted to, which are much like the next ones.
    """

    coefficients: Array
    sample: Array

    @classmethod
    def fitted(cls, densities: Densities, noise: Array, wanted: Array) -> "NoiseForecast":
        """To the measured `noise[population]`, counting less where the next draws will be few.

        `wanted[population]` are weights for where those will be.
        """
        features = _features(densities)
        some = np.random.default_rng(0).permutation(len(noise))[:_FITTED_POPULATIONS]
        roots = np.sqrt(np.minimum(wanted[some], wanted.mean()))
        logs = np.log(noise[some] + _LEAST_NOISE)
        coefficients = np.linalg.lstsq(features[some] * roots[:, None], logs * roots)[0]
        return cls(coefficients, _noise_at(features, coefficients))

    def times(self, factor: float) -> "NoiseForecast":
        """After every population's noise has changed by this factor."""
        coefficients = self.coefficients.copy()
        coefficients[0] += np.log(factor)
        return replace(self, coefficients=coefficients, sample=factor * self.sample)

    def at(self, densities: Densities) -> Array:
        """[population]: the forecast for the populations with these densities."""
        return _noise_at(_features(densities), self.coefficients)


def _noise_at(features: Array, coefficients: Array) -> Array:
    """It is bounded, as far from the sample it could overflow."""
    most = -np.log(_LEAST_NOISE)
    return np.exp(np.clip(features @ coefficients, -most, most))


class Pairer:
    """Pairs populations with points by a `forecast`, in at most `most_sets`: a power of two.

    Attributes
    ----------
    saving
        How many times fewer terms the sums have than with every point, on the forecast's sample.
    """

    def __init__(self, forecast: NoiseForecast, most_sets: int) -> None:
        self._forecast = forecast
        allowed = self._sets_allowed(forecast.sample)
        strata = min(MOST_STRATA, most_sets)
        while strata > 1 and np.mean(allowed < strata) > _MOST_SHORT_OF_POINTS:
            strata //= 2
        most_phases = most_sets // strata
        enough = _ENOUGH_SAVING * _paired(allowed, strata, most_phases).saving
        while most_phases > 1 and _paired(allowed, strata, most_phases // 2).saving > enough:
            most_phases //= 2
        self._strata = strata
        self._most_phases = most_phases
        self.saving = _paired(allowed, strata, most_phases).saving

    def pairing(self, densities: Densities) -> Pairing:
        """For the populations with these densities."""
        allowed = self._sets_allowed(self._forecast.at(densities))
        return _paired(allowed, self._strata, self._most_phases)

    def _sets_allowed(self, noise: Array) -> Array:
        """[population]: it needs one part in so many of the points."""
        return _MOST_NOISE / np.sqrt(noise * np.median(self._forecast.sample))


def _paired(sets_allowed: Array, strata: int, most_phases: int) -> Pairing:
    """Each population gets the most phases that it is allowed, or else one."""
    phases = np.ones(len(sets_allowed), int)
    candidate = most_phases
    while candidate > 1:
        is_allowed = candidate * strata <= sets_allowed
        phases[is_allowed & (phases == 1)] = candidate
        candidate //= _STEP
    return Pairing(strata, phases)
