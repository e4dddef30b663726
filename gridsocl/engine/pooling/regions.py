"""The proposal for populations: one importance sampler for each mode, joined into one mixture.

Each sampler starts from its mode's Laplace approximation, and adapts to the weighted populations
that are nearer to its mode than to another. A mode's share of the points is its share of the
mass, or of any quantity's variance if that is more: a light mode far away can make most of an sd.

The points must also serve the posteriors without each person in turn. Someone whose absence moves
the posterior far has modes of their own, whose `without` is that person. The others' posteriors are
near the whole one, and are mixed into its target.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.resampling import thin
from gridsocl.engine.placing import (
    Mixture,
    Progress,
    Sample,
    Sampler,
    effective_size,
    flattened,
    normalised,
    standardised,
    toward_tails,
)
from gridsocl.engine.pooling.hierarchy import Hierarchy, Populations
from gridsocl.engine.pooling.landscape import Mode
from gridsocl.engine.pooling.quadratic import normal_approximation
from gridsocl.engine.pooling.weighing import Weighing

_FIRST_WIDTH = 1.05  # of a normal approximation, which tends to be too narrow
_DEFENSIVE_WIDTH = 2.0  # how much wider it stays in the proposal for good, in a few dimensions
_COMPONENTS = 4
_MANY_EFFECTS = 20  # with more, a proposal comes from `quadratic`, and not from the weights
_USABLE_EFFICIENCY = 0.05  # the effective share of the points, from such a proposal
_FEWEST_PER_DIMENSION = 4  # points, with fewer of which a sampler stays as it is

# Shares of the points.
_LEAST_SHARE = 0.1  # for a mode that counts
_TOKEN_SHARE = 0.02  # for one that does not seem to
_COUNTS_ABOVE = 1e-4  # of the mass, after the tails that make an sd are given more
_NEAR_LEFT_OUT_SHARE = 0.2  # for the posteriors without each of the people who have no mode
_MOST_LEFT_OUT_SHARE = 0.4  # for all the modes without someone
_SCOUTED_SHARE = 0.15  # of people's, for the populations that the scouts try

_POPULATIONS_FOR_PEOPLE = 192  # enough to place a person's points by


@dataclass
class _Region:
    mode: Mode
    sampler: Sampler
    share: float
    covariance: Array  # the latest estimate


class Regions:
    """The proposal for populations, from the `modes` that matter."""

    def __init__(self, hierarchy: Hierarchy, modes: list[Mode]) -> None:
        self._hierarchy = hierarchy
        self._seed = 0
        self._regions = []
        for mode in modes:
            sampler = _sampler_around(mode.centre, mode.covariance)
            share = 1.0 if mode.without is None else _LEAST_SHARE
            self._regions.append(_Region(mode, sampler, share, mode.covariance))

    def draw(self, count: int) -> tuple[Array, Array]:
        """Fresh populations, as `Sampler.draw` gives them."""
        self._seed += 1
        parts = [(region.share, region.sampler.proposal) for region in self._regions]
        return Sampler(Mixture.joined(parts), self._seed).draw(count)

    @property
    def location_sds(self) -> Array:
        """[coefficient]: the doubt about the average person's mean, where it is least."""
        return np.min([self._hierarchy.location_sds(r.covariance) for r in self._regions], axis=0)

    def adapt(self, weighing: Weighing) -> Progress:
        """Fit each sampler to its part of a sample. Returns the progress of the heaviest."""
        progress = []
        for region, (share, log_weight) in zip(self._regions, self._aims(weighing), strict=True):
            region.share = share
            is_mine = np.isfinite(log_weight)
            if is_mine.sum() < _FEWEST_PER_DIMENSION * self._hierarchy.dimensions:
                progress.append(Progress(has_arrived=False, has_scouted=False))
                continue
            draw = weighing.draw
            mine = Sample(draw.u[:, is_mine], draw.log_volume[is_mine], log_weight[is_mine])
            if self._hierarchy.effects > _MANY_EFFECTS:
                logs = weighing.log_likelihoods[:, is_mine]
                progress.append(self._approximate(region, mine, logs))
                continue
            progress.append(region.sampler.follow(mine, _COMPONENTS))
            if progress[-1].has_arrived:
                region.covariance = np.cov(mine.points, aweights=mine.mass)
        return progress[np.argmax([region.share for region in self._regions])]

    def _approximate(self, region: _Region, mine: Sample, log_likelihoods: Array) -> Progress:
        """Replace a sampler by a normal approximation, which needs no even weights."""
        centre, region.covariance = normal_approximation(
            self._hierarchy, mine, log_likelihoods, region.mode.without
        )
        region.sampler = _sampler_around(centre, region.covariance)
        has_arrived = effective_size(mine.mass) > _USABLE_EFFICIENCY * len(mine.mass)
        return Progress(has_arrived, has_scouted=False)

    def wanted(self, weighing: Weighing) -> Array:
        """[population]: weights that sum to one, for the density that the points should follow."""
        wanted = np.zeros(weighing.count)
        for share, log_weight in self._aims(weighing):
            if np.isfinite(log_weight).any():
                scouted = normalised(flattened(weighing.draw.log_volume, log_weight))
                wanted += share * (normalised(log_weight) + _SCOUTED_SHARE * scouted)
        return wanted / wanted.sum()

    def for_people(self, weighing: Weighing) -> Populations:
        """A few populations, under which people need their points."""
        wanted = self.wanted(weighing)
        # A population with a spike of weight may owe it to one lucky point of some person.
        wanted = np.minimum(wanted, 1 / _POPULATIONS_FOR_PEOPLE)
        kept, weight = thin(wanted, wanted.sum() / _POPULATIONS_FOR_PEOPLE, 0.5)
        return weighing.populations.take(kept, weight)

    def _aims(self, weighing: Weighing) -> list[tuple[float, Array]]:
        """Each region's share, and the log weights of its own populations: -inf for the rest."""
        # None, for the posterior with everyone, comes first, as its modes do.
        absent = list(dict.fromkeys(region.mode.without for region in self._regions))
        left_out_share = min(_LEAST_SHARE, _MOST_LEFT_OUT_SHARE / len(absent))
        z = standardised(weighing.values, weighing.sample.log_weight)
        variances = np.square(z) * weighing.sample.mass
        aims = []
        for without in absent:
            if without is None:
                target = _main_target(weighing, absent[1:])
            else:
                target = special.log_softmax(weighing.left_out.log_weights(without))
            modes = [region.mode for region in self._regions if region.mode.without == without]
            nearest = np.argmin([mode.distance(weighing.draw.u) for mode in modes], axis=0)
            for index in range(len(modes)):  # The regions are in this order too.
                log_weight = np.where(nearest == index, target, -np.inf)
                mass = float(np.exp(log_weight).sum())
                share = max(mass, _LEAST_SHARE if mass > _COUNTS_ABOVE else _TOKEN_SHARE)
                if without is None:
                    share = max(share, float((variances @ (nearest == index)).max()))
                else:
                    share *= left_out_share
                aims.append((share, log_weight))
        return aims


def _sampler_around(centre: Array, covariance: Array) -> Sampler:
    # A ratio of widths that is harmless in a few dimensions leaves no overlap in many.
    width = 1 + (_DEFENSIVE_WIDTH - 1) * min(2 / np.sqrt(len(centre)), 1)
    sampler = Sampler(Mixture.around(centre, width**2 * covariance))
    sampler.proposal = Mixture.around(centre, _FIRST_WIDTH**2 * covariance)
    return sampler


def _main_target(weighing: Weighing, have_modes: list) -> Array:
    """Normalised log weights: the posterior with its tails, and the roughest left-out ones.

    The people in `have_modes` are served by their own regions.
    """
    posterior = special.log_softmax(toward_tails(weighing.sample.log_weight, weighing.values))
    need = weighing.left_out.roughness.copy()
    need[have_modes] = 0
    if not need.any():
        return posterior
    left_out = ((need / need.sum()) @ weighing.left_out.weights).astype(float)
    with np.errstate(divide="ignore"):
        log_left_out = np.log(_NEAR_LEFT_OUT_SHARE * left_out)
    return np.logaddexp(np.log(1 - _NEAR_LEFT_OUT_SHARE) + posterior, log_left_out)
