"""Finds the ridges that lead away from the main mode of the posterior over populations.

A *population* is one value of all that a group shares, as a point u of normal scores (`priors`).
Its means are its *locations*, and its sds are its *scales*. Each person's likelihood of it comes
from reweighting a fixed sample of their parameters, their *points* (`surface`).

Where two parameters act much alike, people's differences can be put down to either. The posterior
then has a curved ridge, on which one scale shrinks as the other grows, and it may end in another
mode. A sampler that starts at the main mode creeps along such a ridge too slowly to finish.

So each scale in turn is held narrow, and then wide, while the rest of u climbs to its best. This is
a point on the scale's profile. If it is heavy enough to matter, and much higher than the mode's
Laplace approximation says, it gets a component of the proposal, which reaches back along the ridge.
That excess is its *surprise*, and its share of the draws is in proportion.
"""

import numpy as np

from gridsocl.engine.base.budget import Budget
from gridsocl.engine.base.jit import Array
from gridsocl.engine.placing import Mixture
from gridsocl.engine.pooling.hierarchy import Hierarchy
from gridsocl.engine.pooling.landscape import Landscape, Mode
from gridsocl.engine.pooling.modes import BLUR_IN_DOUBTS, NARROW
from gridsocl.engine.pooling.surface import Surface
from gridsocl.engine.pooling.units import Units

# A scale is held at the normal scores `NARROW` and `_WIDE`, but at least `_FAR` from the mode.
_WIDE = 1.5  # a half-normal is then at 1.8 times its scale
_FAR = 3.5  # of the scale's sds at the mode, beyond which the sampler has few points

_LEAST_SURPRISE = 6.0  # nats: the sampler's own tails cover less
_MARGIN = 14.0  # nats below the mode, with room for error: people have few points so far from it

# As parts of the way from the mode: a component's centre, and its sd along the ridge.
_CENTRE = 0.9
_REACH = 0.25


def find_ridges(hierarchy: Hierarchy, units: Units, mode: Mode, budget: Budget) -> Mixture | None:
    """A component in u for each ridge, or None if there is none.

    Each of the `units` must hold the points of a whole person, and not of one of their sessions.
    """
    # A narrow population covers few of a person's points, and each would make a false peak. So the
    # scales are widened by a multiple of the locations' posterior sds, which data hardly detect.
    blur = BLUR_IN_DOUBTS * hierarchy.location_sds(mode.covariance)
    landscape = Landscape(Surface(hierarchy, units, blur, budget), len(units))
    scales = range(hierarchy.effects, hierarchy.effects + len(hierarchy.priors.scales))
    return ridges_of(landscape, mode, scales)


def ridges_of(landscape: Landscape, mode: Mode, scales: range) -> Mixture | None:
    """As `find_ridges`, where `scales` are their positions in u."""
    peak = landscape.height(mode.centre)
    parts = []
    for scale in scales:
        step = _FAR * np.sqrt(mode.covariance[scale, scale])
        narrow = min(mode.centre[scale] - step, NARROW)
        wide = max(mode.centre[scale] + step, _WIDE)
        for score in narrow, wide:
            top = landscape.profile(mode.centre, scale, score)
            drop = peak - landscape.height(top)
            surprise = float(mode.distance(top) ** 2 / 2 - drop)
            if drop < _MARGIN and surprise > _LEAST_SURPRISE:
                parts.append((surprise, _component(landscape, mode, top, scale)))
    return Mixture.joined(parts) if parts else None


def _component(landscape: Landscape, mode: Mode, top: Array, scale: int) -> Mixture:
    """As wide as the ridge is at `top`, where the `scale` was held."""
    way = top - mode.centre
    along = np.outer(_REACH * way, _REACH * way)
    return Mixture.around(mode.centre + _CENTRE * way, landscape.covariance(top, scale) + along)
