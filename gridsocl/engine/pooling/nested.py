"""A person with many sessions, whose level is integrated by importance sampling.

A person's *level* m is their departure from the group, with the covariance `between`. Given m,
their sessions are independent. So under one *population*, or value of all that the group shares,

    L = integral of Normal(m; 0, between) × Π over sessions of G_s(m)

where G_s(m) is session s's likelihood under the normal density that m gives it, which its points
estimate without bias (`reweighting`). The points come in independent *folds*, whose differences
show their noise.

*Sites* are normal stand-ins for the G_s, and their product is a *message* about m (`sites`). The
prior times the message is an *evidence* times a normal posterior, whose covariance is root @ root.T
and whose mean is root @ pull. A few levels are drawn for each population, as m = root @ (pull + z).
The *scores* z come from a proposal q of Student's t densities, which adapts to any skew or second
ridge that the sites cannot show. They are fresh for each population, so their noise shows in the
populations' replicates.

A population has a *component* for ordinary people, and one for any outliers, each with a prior
share. Each draw of m in each component is a *variant*, and L is the sum of the variants' weights

    share × evidence × Normal(z; 0, I) / (draws × q(z) × message(m)) × Π over sessions of G_s(m)

To save time, the points are cut into equal *sets*, of which a population takes just one
(`pairing`). A *batch* is some populations with the same set. Each variant gives a session one
normal *density*, which is summed over just a *slice* of that set's points. So more draws cost no
more terms, until the slices are as small as they can be.
"""

import math
from functools import partial

import numpy as np

from gridsocl.engine.base.jit import Array
from gridsocl.engine.placing import (
    Mixture,
    effective_size,
    log_standard_normal,
    log_sum_and_shares,
    mixture_for,
    toward_tails,
)
from gridsocl.engine.pooling.densities import Densities
from gridsocl.engine.pooling.far_tails import with_far_tails
from gridsocl.engine.pooling.landscape import Mode
from gridsocl.engine.pooling.person import Batch, Given, Person, Weighed, one_of_each
from gridsocl.engine.pooling.reweighting import CHUNK, FOLDS
from gridsocl.engine.pooling.sites import Level, Message, Sites
from gridsocl.engine.pooling.units import Unit

_HALVES = 2  # independent replicates of the draws, whose difference shows their noise
_CORE_SCALE = 0.9  # Student's t is then a little wider than the normal posterior
_BROAD_SCALE = 2.5  # for the part that reaches along a ridge which the sites miss
_BROAD_SHARE = 1 / 8  # more guards such a ridge better, and wastes draws where the sites are right
_FIRST_SHARE = 0.4  # of the proposal stays as it began, which bounds the weights if a fit is poor
_TINY = 1e-300  # keeps a log finite
_FEWEST_TO_ADAPT = 150  # effective populations
# A small beta or a small learning rate can each explain near-random choices. The posterior is then
# L-shaped, and the proposal needs a density for each ridge and one for the corner.
_FITTED_COMPONENTS = 3
_TAIL_STARTS = 1.5  # sds, beyond which a level is kept more often, as the fourth power
_LEVELS_AT_ONCE = 1 << 13  # over all populations, which keeps the arrays in the cache
_SEEDS_EACH = 1 << 24  # more than any fit's calls of `_weigh`, so that no two people share a seed


class NestedPerson(Person):
    """A person with a unit for each session.

    Attributes
    ----------
    designs : [session, coefficient, level]
        How m moves the mean of each session's *coefficients*, or parameters on the latent scale.
    views
        Sites that were fitted at each of some modes of the populations' posterior. A population
        takes those of the nearest.
    draws
        How many levels are drawn for each component of each population.
    """

    views: list[tuple[Mode, Sites]]

    def __init__(self, units: list[Unit], designs: Array, index: int) -> None:
        super().__init__(units)
        self.designs = designs
        self.draws = _HALVES
        self._seed = (index + 1) * _SEEDS_EACH
        n_levels = designs.shape[2]
        core = Mixture.around(np.zeros(n_levels), _CORE_SCALE**2 * np.eye(n_levels))
        broad = Mixture.around(np.zeros(n_levels), _BROAD_SCALE**2 * np.eye(n_levels))
        self._first = Mixture.joined([(1 - _BROAD_SHARE, core), (_BROAD_SHARE, broad)])
        self._proposal = self._first

    @property
    def variants_per_component(self) -> int:
        return self.draws

    def points_per_density(self, saving: float) -> int:
        """The size of a slice, if a unit's `count` points are cut into `saving` sets.

        The kernels need at least one CHUNK of points in each fold.
        """
        return max(int(self.count / saving) // self.draws, FOLDS * CHUNK)

    def _means(self, unit: int, densities: Densities, levels: Array) -> Array:
        """[coefficient, variant, population] at `levels[level, variant, population]`."""
        fixed = self.units[unit].loadings @ densities.populations.effects
        return fixed[:, None] + np.tensordot(self.designs[unit], levels, 1)

    def weigh(self, batch: Batch) -> Weighed:
        step = max(_LEVELS_AT_ONCE // self.draws, 1)
        pieces = [
            slice(first, first + step) for first in range(0, batch.densities.u.shape[1], step)
        ]
        slabs = [batch._replace(densities=batch.densities.take(piece)) for piece in pieces]
        return Weighed.joined([self._weigh(slab) for slab in slabs])

    def _weigh(self, batch: Batch) -> Weighed:
        """For a slab of the populations. Each one's L is the sum of its variants' weights."""
        densities = batch.densities
        components, count = densities.log_shares.shape
        self._seed += 1
        levels, log_weight, scores = self._draw_levels(densities)
        noise = np.zeros((FOLDS, *log_weight.shape))
        # The draws are averaged, so variant v needs only slice v mod n_slices of every fold.
        # `part` scales up a slice's weights, which keeps it unbiased for G_s. The product is
        # unbiased too, as sessions' points are independent.
        size = self.count // batch.point_set.sets
        n_slices = size // self.points_per_density(batch.point_set.sets)
        slicing = np.arange(size).reshape(FOLDS, n_slices, -1)
        for index, unit in enumerate(self.units):
            means = self._means(index, densities, levels)
            points = batch.points_of(unit)
            for turn in range(n_slices):
                own = points.part(partial(np.take, indices=slicing[:, turn].ravel(), axis=-1))
                sums = own.likelihoods(means[:, turn::n_slices], densities.spread)
                log_weight[turn::n_slices] += sums.logs
                # To first order, a product's relative change is the sum of its factors'.
                noise[:, turn::n_slices] += sums.shares - 1 / FOLDS
        log_likelihood, shares = log_sum_and_shares(log_weight)

        # Two variants are kept for each population. The plain one is picked by its share of L. The
        # wide one favours far levels, which make an sd, by a boost that its weight undoes.
        rng = np.random.default_rng(self._seed)
        each = np.arange(count)
        boost = 1 + np.square(np.square(scores / _TAIL_STARTS).max(axis=0))
        mean_boost = (shares * boost).sum(axis=0)
        wide = one_of_each(shares * boost / mean_boost, rng)
        plain = one_of_each(shares, rng)

        by_half = shares.reshape(components, _HALVES, -1, count).sum(axis=2)
        first_half, second_half = by_half.sum(axis=0)  # their shares of L
        return Weighed(
            log_likelihood,
            noise=(noise * shares).sum(axis=1),
            responsibility=by_half.sum(axis=1),
            levels=levels[:, plain, each],
            wide_levels=levels[:, wide, each],
            wide_weight=mean_boost / boost[wide, each],
            wide_scores=scores[:, wide, each],
            level_noise=np.square(first_half - second_half),
        )

    def _draw_levels(self, densities: Densities) -> tuple[Array, Array, Array]:
        """Draw the levels. A population's variants are its draws, for each component in turn.

        Returns
        -------
        levels : [level, variant, population]
        log_weight : [variant, population]
            The variants' weights, without the G_s.
        scores : [level, variant, population]
            Their z.
        """
        count = densities.u.shape[1]
        # A population's draws are two independent Sobol replicates, one for each half.
        replicates = _HALVES * count
        z, log_density = self._proposal.draw(self.draws // _HALVES, self._seed, replicates)
        log_ratio = log_standard_normal(z) - log_density - math.log(self.draws)
        z = z.reshape(len(z), count, self.draws).swapaxes(0, 1)  # [population, level, draw]
        log_ratio = log_ratio.reshape(count, self.draws)

        message = self._message(densities)
        level = Level.given(message, densities)
        m = level.roots @ (level.pull[..., None] + z)  # [component, population, level, draw]
        # The prior is the sites' posterior times their evidence, over their message. The evidence
        # is the message's integral over the prior, so the message's constant height cancels. Both
        # `log_message` and `level.log_evidence` therefore leave `log_height` out.
        log_message = (m * (message.slope[..., None] - message.information @ m / 2)).sum(axis=2)
        log_evidence = densities.log_shares + level.log_evidence
        log_weight = log_evidence[..., None] + log_ratio - log_message
        levels = m.transpose(2, 0, 3, 1).reshape(m.shape[2], -1, count)
        scores = np.tile(z.transpose(1, 2, 0), (1, len(m), 1))
        return levels, log_weight.swapaxes(1, 2).reshape(-1, count), scores

    def aim_levels(self, weighed: Weighed, mass: Array, values: Array) -> None:
        """Fit the proposal for z, under populations with the posterior `mass`.

        It favours the tails of `values[quantity, population]`, which are the person's parameters
        at each population's wide level.
        """
        weight = mass * weighed.wide_weight + _TINY
        if effective_size(weight) < _FEWEST_TO_ADAPT:
            return
        z = weighed.wide_scores.astype(float)
        fitted = mixture_for(z, toward_tails(np.log(weight), values), _FITTED_COMPONENTS)
        proposal = Mixture.joined([(_FIRST_SHARE, self._first), (1 - _FIRST_SHARE, fitted)])
        self._proposal = with_far_tails(proposal, z, weight, values)

    def _message(self, densities: Densities) -> Message:
        """For each population, from the sites of the mode that is nearest to it."""
        count = densities.u.shape[1]
        n_levels = self.designs.shape[2]
        nearest = np.argmin([mode.distance(densities.u) for mode, _ in self.views], axis=0)
        message = Message(
            information=np.empty((count, n_levels, n_levels)),
            slope=np.empty((count, n_levels)),
            log_height=np.empty(count),
        )
        for view in np.unique(nearest):
            mine = np.flatnonzero(nearest == view)
            _, sites = self.views[view]
            found = sites.message(densities.take(mine))
            for whole, part in zip(message, found, strict=True):
                whole[mine] = part
        return message

    def given(self, unit: int, batch: Batch, weighed: Weighed) -> Given:
        """One session's posterior under each population, at that population's wide level.

        The wide level favours the tails that make an sd. The caller must apply its `wide_weight`.
        """
        points = batch.points_of(self.units[unit])
        means = self._means(unit, batch.densities, weighed.wide_levels[:, None])
        spread = batch.densities.spread  # the covariance of sessions around their person's level
        log_gain = -points.likelihoods(means, spread).logs  # 1 / G_s normalises the posterior.
        return Given(points, means, spread, log_gain)

    def draw(
        self, batch: Batch, weighed: Weighed, rng: np.random.Generator
    ) -> tuple[list[Array], Array]:
        """One joint draw under each population: each session's point, and the person's level.

        These draws carry no weights, so they take the plain level and not the wide one.
        """
        spread = batch.densities.spread
        drawn = []
        for index, unit in enumerate(self.units):
            points = batch.points_of(unit)
            means = self._means(index, batch.densities, weighed.levels[:, None])
            drawn.append(points.draw(means, spread, points.likelihoods(means, spread), rng))
        return drawn, weighed.levels
