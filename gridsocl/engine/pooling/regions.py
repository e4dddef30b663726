"""The proposal for populations: an importance sampler for each mode, joined into one mixture.

A *population* is one value of all that a group shares, as a vector u with a standard normal prior.
Its *effects* are the parameters' locations, and their regression slopes on any predictors. The
*quantities* are the functions of u that the error must cover. A *unit* is a person or a session.
Its *points* are an importance sample of its parameters, which is reweighted to give its likelihood
of each population. So they must lie where the populations that are drawn would put them.

A *region* is one mode's sampler (`region`). It draws in coordinates that a `Straightening` has rid
of skew and of the *funnel*, by which a wider population has a less certain location. A *ridge*
leads away from the main mode, where one of the group's sds can shrink as another grows. A sampler
would only creep along it, so it is found by *climbs*: maximising with one sd held fixed (`ridges`).

The proposal's *parts* are those of every region, and a fixed one along the ridges. With n_p draws
from the density q_p of each part p, every draw stands for the volume 1 / sum_p n_p q_p(u),
whichever part it came from. This is the balance heuristic (Veach and Guibas 1995). A sampler has
*arrived* when its weights are even enough to fit to. Its *scouts* follow a *flattened* density,
which is a power below 1 of its target.

Each region adapts to the weighted populations that are nearer to its mode than to another. With
many effects, though, each round replaces its whole sampler (`_approximate`). A mode's share of the
draws is its share of the mass, or of any quantity's variance if that is more: a light mode far away
can make most of an sd.

The draws must also serve the posteriors without each person in turn. Someone whose absence moves
the posterior far has modes of their own, whose `without` is that person. The others' posteriors are
near the whole one, and are mixed into its target. With each term's density normalised,

    main      = 0.8 (posterior, with more weight in its tails)
                + 0.2 sum_i need_i (posterior without i)
    target_r  = main, or the posterior without r's person; but 0 nearer to its other modes
    wanted    ∝ sum_r share_r (target_r + 0.15 flattened target_r)

The tails are those of the group's quantities, and of its most extreme people's parameters.

A sampler adapts to its own target. `wanted` is about where all the samplers will draw next, so it
is where people's likelihoods must be precise.
"""

import math

import numpy as np
from scipy import special

from gridsocl.engine.base.budget import Budget
from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.resampling import MIDWAY, drawn, thin
from gridsocl.engine.placing import (
    REPLICATES,
    Progress,
    Sample,
    effective_size,
    flattened,
    log_sum_and_shares,
    normalised,
    standardised,
    toward_tails,
)
from gridsocl.engine.pooling.densities import Densities
from gridsocl.engine.pooling.hierarchy import Hierarchy
from gridsocl.engine.pooling.landscape import Mode
from gridsocl.engine.pooling.quadratic import normal_approximation
from gridsocl.engine.pooling.region import USABLE_EFFICIENCY, Part, Region
from gridsocl.engine.pooling.ridges import find_ridges
from gridsocl.engine.pooling.straightening import Funnel, Straightening
from gridsocl.engine.pooling.units import Units
from gridsocl.engine.pooling.weighing import Weighing

_MANY_EFFECTS = 20  # with more, a proposal comes from `quadratic`, and not from the weights
_FEWEST_PER_DIMENSION = 4  # populations, with fewer of which a sampler stays as it is

# The ridges' share of all the draws. At first, no sampler has had the chance to follow them.
_FIRST_RIDGE_SHARE = 0.5
_LATER_RIDGE_SHARE = 0.15

# Regions' shares of the draws. They are relative, and need not sum to one.
_LEAST_SHARE = 0.1  # for a mode that counts
_TOKEN_SHARE = 0.02  # for one that does not seem to
_COUNTS_ABOVE = 1e-4  # of the mass, after the tails that make an sd are given more
_LEFT_OUT_SHARE = 0.1  # for the modes without one person, unless there are many such people
_MOST_LEFT_OUT_SHARE = 0.4  # for all the modes without someone

# Parts of the densities.
_NEAR_LEFT_OUT_SHARE = 0.2  # of `main`, for the posteriors without each person who has no mode
_SCOUTED_SHARE = 0.15  # in `wanted`, so that people have points where the scouts go too

_POPULATIONS_FOR_PEOPLE = 192  # enough to place a person's points by
_TINY = 1e-300  # keeps a log finite


class Regions:
    """The proposal for populations, from the `modes` that matter, of which the heaviest is first.

    Modes that leave out the same person lie side by side. The `units` must have points that cover
    them all.
    """

    def __init__(
        self, hierarchy: Hierarchy, modes: list[Mode], units: Units, budget: Budget
    ) -> None:
        self._hierarchy = hierarchy
        self._seed = 0
        self._has_many_effects = hierarchy.effects > _MANY_EFFECTS
        # With many effects, each sampler is a normal approximation in u itself.
        funnel = None if self._has_many_effects else Funnel(hierarchy, units.lone_variances)
        self._regions = [
            Region(mode, funnel, share=1.0 if mode.without is None else _LEFT_OUT_SHARE)
            for mode in modes
        ]
        self._ridge_share = _FIRST_RIDGE_SHARE
        self._ridges = None
        if not (self._has_many_effects or hierarchy.is_nested):  # whose climbs would be too slow
            self._ridges = find_ridges(hierarchy, units, modes[0], budget)

    def _parts(self) -> list[tuple[float, Part]]:
        """The whole proposal, with shares that need not sum to one."""
        parts = [part for region in self._regions for part in region.parts()]
        if self._ridges is None:
            return parts
        odds = self._ridge_share / (1 - self._ridge_share)
        of_ridges = Part(self._ridges, Straightening.none(self._hierarchy.priors.dimensions))
        return [*parts, (odds * sum(share for share, _ in parts), of_ridges)]

    def draw(self, count: int) -> tuple[Array, Array]:
        """Fresh populations u[dimension, population], and the log of each one's volume.

        They are `REPLICATES` independent samples end to end, whose spread gives the error. Each
        part gives the same number to every one, as [dimension, replicate, population].
        """
        shares, parts = zip(*self._parts(), strict=True)
        counts = np.bincount(drawn(np.array(shares), count // REPLICATES), minlength=len(shares))
        used = [(part, n) for part, n in zip(parts, counts.tolist(), strict=True) if n]
        draws = []
        for part, n in used:
            self._seed += 1
            draws.append(part.draw(n, self._seed))
        u = np.concatenate(draws, axis=2).reshape(-1, count)
        logs = [part.log_density(u) + math.log(n * REPLICATES) for part, n in used]
        return u, -log_sum_and_shares(np.array(logs))[0]

    @property
    def location_sds(self) -> Array:
        """For each axis of a unit's points: the least sd that any region gives the group's mean."""
        return np.min([self._hierarchy.location_sds(r.covariance) for r in self._regions], axis=0)

    def adapt(self, weighing: Weighing) -> Progress:
        """Fit each sampler to its part of a sample, and give it a new share of the draws.

        Returns the progress of the one with the largest share.
        """
        self._ridge_share = _LATER_RIDGE_SHARE
        progress = []
        for region, (share, log_weight) in zip(self._regions, self._aims(weighing), strict=True):
            region.share = share
            is_mine = np.isfinite(log_weight)
            if is_mine.sum() < _FEWEST_PER_DIMENSION * self._hierarchy.priors.dimensions:
                progress.append(Progress(has_arrived=False, has_scouted=False))
                continue
            draw = weighing.draw
            mine = Sample(draw.u[:, is_mine], draw.log_volume[is_mine], log_weight[is_mine])
            if self._has_many_effects:
                logs = weighing.log_likelihoods[:, is_mine]
                progress.append(self._approximate(region, mine, logs))
            else:
                posterior_mass = weighing.sample.mass[is_mine] + _TINY
                values = weighing.with_extremes[:, is_mine]
                progress.append(region.follow(mine, posterior_mass, values))
        return progress[np.argmax([region.share for region in self._regions])]

    def _approximate(self, region: Region, mine: Sample, log_likelihoods: Array) -> Progress:
        """Replace a sampler by a normal approximation, which needs no even weights."""
        without = region.mode.without
        region.start_around(*normal_approximation(self._hierarchy, mine, log_likelihoods, without))
        has_arrived = effective_size(mine.mass) > USABLE_EFFICIENCY * len(mine.mass)
        return Progress(has_arrived, has_scouted=False)

    def wanted(self, weighing: Weighing) -> Array:
        """[population]: weights that sum to one, for where the next populations will be drawn."""
        wanted = np.zeros(weighing.count)
        for share, log_weight in self._aims(weighing):
            if np.isfinite(log_weight).any():
                scouted = normalised(flattened(weighing.draw.log_volume, log_weight))
                wanted += share * (normalised(log_weight) + _SCOUTED_SHARE * scouted)
        return wanted / wanted.sum()

    def for_people(self, weighing: Weighing) -> tuple[Densities, Array]:
        """A few populations under which people need their points, and their weights."""
        wanted = self.wanted(weighing)
        # A population with a spike of weight may owe it to one lucky point of some person.
        wanted = np.minimum(wanted, 1 / _POPULATIONS_FOR_PEOPLE)
        kept, weight = thin(wanted, wanted.sum() / _POPULATIONS_FOR_PEOPLE, MIDWAY)
        return weighing.densities.take(kept), weight / weight.sum()

    def _aims(self, weighing: Weighing) -> list[tuple[float, Array]]:
        """Each region's share, and the log weights of its target: -inf for others' populations.

        A share starts as the region's part of its posterior's target, with a floor. In the
        posterior with everyone, it is raised to the region's largest part of a quantity's variance.
        In one without someone, it is scaled down by that whole posterior's share.
        """
        # None, for the posterior with everyone, comes first, as its modes do.
        absent = list(dict.fromkeys(region.mode.without for region in self._regions))
        left_out_share = min(_LEFT_OUT_SHARE, _MOST_LEFT_OUT_SHARE / len(absent))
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
                floor = _LEAST_SHARE if mass > _COUNTS_ABOVE else _TOKEN_SHARE
                share = max(mass, floor)
                if without is None:
                    share = max(share, float((variances @ (nearest == index)).max()))
                else:
                    share *= left_out_share
                aims.append((share, log_weight))
        return aims


def _main_target(weighing: Weighing, have_modes: list) -> Array:
    """The normalised log weights of `main`.

    A person's *need* is in proportion to one over the effective number of populations in the
    posterior without them. The people in `have_modes` have none, as their own regions serve them.
    """
    with_tails = toward_tails(weighing.sample.log_weight, weighing.with_extremes)
    posterior = special.log_softmax(with_tails)
    need = weighing.left_out.roughness.copy()
    need[have_modes] = 0
    if not need.any():
        return posterior
    without_each = ((need / need.sum()) @ weighing.left_out.weights).astype(float)
    with np.errstate(divide="ignore"):
        log_without_each = np.log(_NEAR_LEFT_OUT_SHARE * without_each)
    return np.logaddexp(np.log(1 - _NEAR_LEFT_OUT_SHARE) + posterior, log_without_each)
