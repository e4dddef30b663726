"""Each person's posterior, given everyone's data.

It is the average over the weighed populations of the person's posterior under each. So point j of
person i has the mass

    sum_k W_k w_j Normal(x_j; population k) / L_ik,   over sum_k W_k

where W_k is population k's weight, w_j is the point's own, and L_ik is the sum of w_j times that
normal density over the points. If both are cut into sets, only matching sets are paired.

A thinned sample of the populations is usually enough. The error comes from the replicates of the
populations, thinning included, and from the replicates of the person's own points.
"""

from dataclasses import dataclass

import numpy as np

from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.marginal import Curve, moments
from gridsocl.engine.base.resampling import thin
from gridsocl.engine.placing import (
    REPLICATES,
    influences,
    normalised,
    sampled_error,
    standardised,
    toward_tails,
)
from gridsocl.engine.pooling.weighing import Weighing

_NEGLIGIBLE = 1e-3  # of the mean weight: such populations are thinned even when all are asked for
_INTERVAL = 0.94
_INTERVAL_POINTS = 4000  # sorting more would not move an interval's ends
_AT_ZERO = 2e-3  # of an interval's upper end: a lower end below this means the bound of 0


@dataclass(frozen=True)
class Shrunken:
    """One person's posterior.

    Attributes
    ----------
    table : [quantity, statistic]
        As `describe` gives it.
    error
        The largest in a mean or sd, in sds.
    of_populations, of_points
        The largest errors that each source would make alone.
    """

    table: Array
    error: float
    of_populations: float
    of_points: float


def thinned(weighing: Weighing, count: int) -> tuple[Array, Array]:
    """About `count` populations and their weights, with more of the rare ones that make an sd."""
    mass = weighing.sample.mass
    wanted = normalised(toward_tails(weighing.sample.log_weight, weighing.values))
    threshold = 1 / count if count < weighing.count else _NEGLIGIBLE / count
    # In order of how far out they are, each replicate keeps its exact share of a distant mode.
    remoteness = wanted / np.maximum(mass, 1e-300)
    order = np.lexsort((remoteness, np.arange(weighing.count) * REPLICATES // weighing.count))
    kept, weight = thin(wanted[order], threshold, 0.5)
    kept = order[kept]
    weight = weight * mass[kept] / wanted[kept]
    return kept, weight / weight.sum()


def shrunken(weighing: Weighing, index: int, kept: Array, weight: Array) -> Shrunken:
    """Person `index`'s posterior, under the populations that `thinned` gave."""
    person = weighing.people[index]
    sets = weighing.draw.sets
    replicates = REPLICATES // sets  # in each set
    set_of, replicate = np.divmod(kept * REPLICATES // weighing.count, replicates)
    means = person.loadings @ weighing.effects[:, kept]
    scales = weighing.weighed_scales[:, kept]
    log_gain = np.log(weight) - weighing.log_likelihoods[index, kept]
    parts = []
    for each, points in enumerate(person.points.split(sets)):
        mine = set_of == each
        normals = (means[:, mine], scales[:, mine])
        parts.append(points.weights(*normals, log_gain[mine], replicate[mine], replicates))
    masses = np.array(parts)  # [set, replicate of the populations, point]
    masses /= masses.sum()
    mass = masses.sum(axis=1).ravel()

    values = person.values_at(person.points.x.astype(float))
    influence = influences(standardised(values, np.log(mass + 1e-300)))[:, 1:]
    statistics = influence.shape[1]
    # Each statistic is split up in two ways, by replicate: of the populations, and of the points.
    of_populations = masses @ influence.reshape(sets, -1, statistics)
    of_points = mass.reshape(REPLICATES, 1, -1) @ influence.reshape(REPLICATES, -1, statistics)
    terms = np.vstack([part.reshape(REPLICATES, -1) for part in (of_populations, of_points)])
    error = sampled_error(terms, np.full(2 * sets, replicates))
    by_source = error.bounds_of(error.by_stratum.reshape(2, sets, -1).sum(axis=1)).max(axis=1)
    return Shrunken(np.array([describe(row, mass) for row in values]), error.bound, *by_source)


def joint_draws(weighing: Weighing, index: int, picks: Array) -> Array:
    """[quantity, draw]: a draw of person `index`'s parameters under each population in `picks`."""
    person = weighing.people[index]
    sets = weighing.draw.sets
    x = np.empty((len(person.loadings), len(picks)))
    for each, points in enumerate(person.points.split(sets)):
        is_mine = picks * sets // weighing.count == each
        mine = picks[is_mine]
        if len(mine):
            x[:, is_mine] = points.draw(
                person.loadings @ weighing.effects[:, mine],
                weighing.weighed_scales[:, mine],
                weighing.log_likelihoods[index, mine],
                weighing.fold_shares(index, mine),
                seed=index * sets + each,
            )
    return person.values_at(x)


def describe(values: Array, weight: Array) -> list[float]:
    """The mean, sd and shortest 94% interval of weighted values."""
    kept, shares = thin(weight, weight.sum() / _INTERVAL_POINTS, 0.5)
    low, high = Curve.of_sample(values[kept], shares).shortest_interval(_INTERVAL)
    # Points only approach a bound of 0, but an interval that runs to the last one means it.
    if 0 < low < _AT_ZERO * high:
        low = 0.0
    return [*moments(values, weight), low, high]
