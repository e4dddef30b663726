"""One mode's sampler, in the proposal for populations (`regions`).

A *population* is one value of all that a group shares, as a point u with a standard normal prior.
The sampler starts from its mode's Laplace approximation. It works in *straight* coordinates z, in
which the mode is nearly a standard normal. They take out each coordinate's skew, and the *funnel*
by which a wider population has a less certain location, and are refitted in each round
(`straightening`). A mode is of the posterior with everyone, or of that `without` one person.

A sampler has *arrived* when its weights are even enough to fit to. Its *scouts* follow a flatter
density than its target. Its *defensive* part is wide and keeps its shape in z, which bounds the
weights (`placing.sampler`).

In many dimensions, most of the draws then go to a product of small mixtures (`clusters`), which is
fitted to the same points.
"""

from typing import NamedTuple

import numpy as np

from gridsocl.engine.base.jit import Array
from gridsocl.engine.hidden import power_of_two
from gridsocl.engine.placing import REPLICATES, Mixture, Progress, Sample, Sampler, effective_size
from gridsocl.engine.pooling.clusters import ClusteredProposal
from gridsocl.engine.pooling.far_tails import with_far_tails
from gridsocl.engine.pooling.landscape import Mode
from gridsocl.engine.pooling.straightening import Funnel, Straightening

_FIRST_WIDTH = 1.05  # of a normal approximation, which tends to be too narrow
_DEFENSIVE_WIDTH = 2.0  # times that approximation's sds, for the defensive part in a few dimensions
_COMPONENTS = 4  # at most, in a fitted mixture: more follow a shape better, and cost more to fit
_FEWEST_TO_STRAIGHTEN = 150  # effective points, which place each quantile to about 0.15 sd

_MOST_UNCLUSTERED_DIMENSIONS = 8  # in so few, one mixture fits well and its points are more even
_CLUSTERED_SHARE = 0.7  # the sampler keeps the rest, for what ties the clusters together

# In many dimensions the scouts' weights never grow even, so the posterior's own are judged instead.
_MOST_SCOUTED_DIMENSIONS = 12
USABLE_EFFICIENCY = 0.05  # the effective share of the draws, at which such a proposal has arrived
_GOOD_EFFICIENCY = 0.15  # ends the scouting: more takes further rounds, less leaves uneven weights
_TOKEN_SCOUT_SHARE = 0.1  # of a sampler's draws, which leaves more of them for the posterior


class Part(NamedTuple):
    """A density in the straight coordinates of a `straightening`."""

    density: Mixture | ClusteredProposal
    straightening: Straightening

    def draw(self, count: int, seed: int) -> Array:
        """[dimension, replicate, population], with `count` in each replicate."""
        z, _ = self.density.draw(int(power_of_two(count)), seed, REPLICATES)
        z = z.reshape(len(z), REPLICATES, -1)[..., :count]
        return self.straightening.restored(z.reshape(len(z), -1)).reshape(z.shape)

    def log_density(self, u: Array) -> Array:
        """At `u[dimension, population]`."""
        z, log_jacobian = self.straightening.straight(u)
        return self.density.log_density(z) + log_jacobian


class Region:
    """A mode's relative `share` of the draws, and the latest estimate of its `covariance` in u."""

    def __init__(self, mode: Mode, funnel: Funnel | None, share: float) -> None:
        self.mode = mode
        self.share = share
        self._funnel = funnel
        self._clustered: ClusteredProposal | None = None
        self.start_around(mode.centre, mode.covariance)

    def start_around(self, centre: Array, covariance: Array) -> None:
        """Replace the sampler by one around a normal approximation."""
        self.covariance = covariance
        self.straightening = Straightening.around(self._funnel, centre, covariance)
        sds = np.sqrt(np.diag(covariance))
        correlation = covariance / np.outer(sds, sds)
        origin = np.zeros(len(centre))
        # A ratio of widths that is harmless in a few dimensions leaves no overlap in many. So past
        # four dimensions, its excess over 1 falls as one over their root.
        width = 1 + (_DEFENSIVE_WIDTH - 1) * min(2 / np.sqrt(len(centre)), 1)
        self.sampler = Sampler(defensive=Mixture.around(origin, width**2 * correlation))
        if len(centre) > _MOST_SCOUTED_DIMENSIONS:
            self.sampler.scout_share = _TOKEN_SCOUT_SHARE
        self.sampler.proposal = Mixture.around(origin, _FIRST_WIDTH**2 * correlation)

    def follow(self, mine: Sample, posterior_mass: Array, values: Array) -> Progress:
        """Adapt to the populations that are nearest to this mode.

        `mine` is weighted for this region's target. The sds of `values[quantity, population]` are
        wanted under `posterior_mass`, so that places the far tails.
        """
        has_enough_points = effective_size(mine.mass) > _FEWEST_TO_STRAIGHTEN
        if has_enough_points:
            self.straightening = self.straightening.fitted(mine.points, mine.mass)
        z, log_jacobian = self.straightening.straight(mine.points)
        straight = Sample(z, mine.log_volume + log_jacobian, mine.log_weight)
        progress = self.sampler.follow(straight, _COMPONENTS)
        if has_enough_points and len(z) > _MOST_UNCLUSTERED_DIMENSIONS:
            self._clustered = ClusteredProposal.fitted(z, mine.log_weight)
        if len(z) > _MOST_SCOUTED_DIMENSIONS:
            efficiency = effective_size(mine.mass) / len(mine.mass)
            progress = Progress(
                has_arrived=efficiency > USABLE_EFFICIENCY,
                has_scouted=efficiency > _GOOD_EFFICIENCY,
            )
        if progress.has_arrived:
            self.covariance = np.cov(mine.points, aweights=mine.mass)
            if self.mode.without is None:
                proposal = self.sampler.proposal
                self.sampler.proposal = with_far_tails(proposal, z, posterior_mass, values)
        return progress

    def parts(self) -> list[tuple[float, Part]]:
        """Its parts of the proposal, with their shares of all the draws."""
        whole = Part(self.sampler.proposal, self.straightening)
        if self._clustered is None:
            return [(self.share, whole)]
        clustered = Part(self._clustered, self.straightening)
        return [
            ((1 - _CLUSTERED_SHARE) * self.share, whole),
            (_CLUSTERED_SHARE * self.share, clustered),
        ]
