"""Whole paths through a block's hidden trials, drawn from their posterior at given points.

A trial is *hidden* if the data lack some of what the learner chose or saw on it. The filter runs
once more at each parameter point, and keeps every particle's parent. Some of the last particles are
picked by weight, and traced back through their ancestors (Kitagawa 1996).

A *run* is the particles of one point, each in its own *lane*, and a *history* is their parents and
choices at every hidden trial. A point's *share* is the total weight of its paths. Where a block has
few enough *branches*, or ways to fill it in, they are all listed and the picking is the only noise.

A run's weights are scaled to its share, which biases its paths toward the filter's proposal. That
bias goes as the run's *noise*: the largest relative variance that its weights reached, over its
number of particles. After a very unlikely choice, the runs are therefore *twisted*, so that they
draw hidden rewards nearer to those that explain it (`twisting`), and if need be made longer.

Particles hold each arm's mean under a conjugate stand-in for its prior, so their last weights need
a *correction* to the real prior. Listed branches are the same at every point, so their corrections
were worked out once, as the `factors` of the block's `Listing`.

Where the arms' means change over trials, the filter draws courses of them beforehand, and each
particle *follows* one. A *slot* is one of the numbers that a lane holds.
"""

from typing import NamedTuple

import numpy as np

from gridsocl.engine.base import layout as at
from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.resampling import drawn, thin
from gridsocl.engine.base.threads import in_threads
from gridsocl.engine.hidden.filter import (
    BRIEF_SECONDS,
    LANES_WITH_HISTORY,
    LISTING_PREMIUM,
    MOST_HISTORY,
    ParticleFilter,
    power_of_two,
)
from gridsocl.engine.hidden.held import Held
from gridsocl.engine.hidden.particles import IS_SAMPLING, PARTICLES, SEEDS_PER_RUN
from gridsocl.engine.hidden.twisting import learn_twist

_FEWEST_PARTICLES = 128  # in a run, which leaves a usual one within `_MOST_NOISE`
_MOST_NOISE = 0.015  # of the average path's run; a moment is biased by about twice this, in sds
# Noise comes from rare heavy particles, which short runs miss. So it falls more slowly than it
# should as they grow, and runs are lengthened in large steps.
_LENGTHENING = 4
_SECONDS_FOR_LONGER_RUNS = 5.0  # as the filter's `block_seconds` predicts them
# A twist is learned from short runs. Each round starts from the last twist, so it sees further out.
_TWISTING_ROUNDS = 3
_TWISTING_RUNS = 40
_TWISTING_PARTICLES = 512
_PARTICLES_PER_PATH = 2  # are wanted at the least, as picking from fewer would repeat many
_FEWEST_LANES = 16  # however long the history
_MOST_SHORTFALL = 2  # a point that wants over this many times what a run holds takes several runs
_LISTED_LANES = 1 << 25  # listing every branch is affordable up to this many in all
# A run's seed has the caller's in its top bits, then the block, the job and the run.
_SEED_SHIFT = 40
_BLOCK_SHIFT = 30
_JOB_SHIFT = 16
# In sds of a mean: particles this near share one correction to the real prior. A larger value
# leaves fewer corrections to compute, and more bias in each.
_ROUNDING = 0.05
_TINY = 1e-300  # lets a run with no chance be normalised


class Paths(NamedTuple):
    """Weighted ways that one block may have gone. Each array's last dimension is the path."""

    point: Array  # the parameter point that it is at
    weight: Array
    # [field, hidden row, path]. The fields are the *series* that was chosen, which is one arm in
    # one context; the reward; and any further outcomes. Unseen trials before the block come first.
    fillings: Array
    states: Array  # [slot, path]: the learner's, at the end
    counts: Array  # [series, path]: of the rewards, with the conjugate prior's own count
    totals: Array  # their sum, likewise
    precisions: Array  # [series, path]: of one reward; 1 unless the rewards' sd is in doubt
    statistics: Array  # [slot, path]: those of further outcomes and of transitions
    followed: Array  # which drawn course of the means it follows; meaningless if they are steady
    earlier: Array  # how many trials its learner played before the block

    @classmethod
    def with_nothing_hidden(cls, point: Array, weight: Array, statistics: Array) -> "Paths":
        """There is then one path at each point, which holds only the seen `statistics[slot]`."""
        nothing = np.zeros((0, len(point)))
        zeros = np.zeros_like(point)
        return cls(
            point=point,
            weight=weight,
            fillings=np.zeros((2, *nothing.shape)),
            states=nothing,
            counts=nothing,
            totals=nothing,
            precisions=nothing,
            statistics=statistics[:, None].repeat(len(point), axis=1),
            followed=zeros,
            earlier=zeros,
        )

    def take(self, picks: Array | slice) -> "Paths":
        return Paths(*(field[..., picks] for field in self))

    @property
    def held(self) -> Held:
        return Held(self.counts, self.totals, self.precisions, self.statistics)


class PathSampler:
    """Draws about `shares[point]` paths at each of `values[:, point]`, for the block at `index`.

    Unless it `is_traced`, the paths' `fillings` have only the last hidden row, which is quicker.
    """

    def __init__(
        self,
        particle_filter: ParticleFilter,
        index: int,
        values: Array,
        shares: Array,
        seed: int,
        is_traced: bool = True,
    ) -> None:
        self._is_traced = is_traced
        self._filter = particle_filter
        # `index` counts among all the blocks, but the filter numbers only those with hidden trials.
        self._block = particle_filter.indices.index(index)
        self._values = values
        self._shares = shares
        self._seed = (seed << _SEED_SHIFT) + (index << _BLOCK_SHIFT)
        self._tilts: Array | None = None  # the twist, as a shift of each hidden reward's draw
        n_hidden = len(particle_filter.hidden[self._block])
        # Half of the next power of two keeps a history within its limit.
        most_lanes = max(int(power_of_two(MOST_HISTORY / n_hidden)) // 2, _FEWEST_LANES)
        self._most_lanes = min(most_lanes, at.MAX_LANES)

    def weighted(self, particles: float) -> Paths:
        """From about this many particles in all. Heavy particles keep their weights."""
        return self._draw(particles, is_even=False)

    def even(self, particles: float) -> Paths:
        """Exactly the shares, which are whole numbers, at equal weight."""
        return self._draw(particles, is_even=True)

    def _draw(self, particles: float, is_even: bool) -> Paths:
        """Draws again from twisted and then longer runs, while their noise would bias the paths."""
        per_path = max(particles / self._shares.sum(), _PARTICLES_PER_PATH)
        wanted = np.maximum(self._shares * per_path, _FEWEST_PARTICLES)
        paths, noise = self._from_runs(wanted, is_even)
        if noise > _MOST_NOISE and self._filter.can_twist:
            self._learn_twist()
            twisted, twisted_noise = self._from_runs(wanted, is_even)
            if twisted_noise < noise:
                paths, noise = twisted, twisted_noise
            else:  # One twist may not suit all the points.
                self._tilts = None
        while noise > _MOST_NOISE:
            longer = np.clip(self._most_lanes, wanted, _LENGTHENING * wanted)
            seconds = longer.sum() * self._filter.block_seconds[self._block]
            if not ((longer > wanted).any() and seconds < _SECONDS_FOR_LONGER_RUNS):
                break
            wanted = longer
            paths, noise = self._from_runs(wanted, is_even)
        return paths

    def _learn_twist(self) -> None:
        values = self._values[:, drawn(self._shares, _TWISTING_RUNS)]
        for seed in range(_TWISTING_ROUNDS):
            self._tilts = learn_twist(
                self._filter, values, _TWISTING_PARTICLES, seed, self._tilts, [self._block]
            )

    def _from_runs(self, wanted: Array, is_even: bool) -> tuple[Paths, float]:
        """From about `wanted[point]` particles. Also returns the runs' noise, by their shares."""
        shares = self._shares
        # A limit is the lanes of one run. Runs can share a job, which is one call of the filter,
        # only if their limits are equal, and rounding to powers of two makes many of them so.
        nearest_power = power_of_two(wanted / np.sqrt(2))
        limits = np.minimum(nearest_power, self._most_lanes)
        n_runs = np.ones(len(shares), int)
        branches = self._filter.counts[self._block]
        is_cheap = branches * len(shares) <= max(LISTING_PREMIUM * limits.sum(), _LISTED_LANES)
        is_listed = is_cheap and branches <= self._most_lanes
        if is_listed:
            limits[:] = branches
        elif not is_even:  # An even draw needs whole shares, and several runs would split them.
            n_runs = np.ceil(wanted / (_MOST_SHORTFALL * limits)).astype(int)

        jobs = []
        for limit in np.unique(limits).tolist():
            points = np.repeat(np.flatnonzero(limits == limit), n_runs[limits == limit])
            size = max(min(self._most_lanes, LANES_WITH_HISTORY) // limit, 1)
            jobs += [(points[first : first + size], limit) for first in range(0, len(points), size)]

        def work(number: int) -> tuple[Paths, float]:
            points, limit = jobs[number]
            seed = self._seed + (number << _JOB_SHIFT)
            run_shares = (shares / n_runs)[points]
            return self._run(points, run_shares, limit, seed, is_listed, is_even)

        seconds = (limits * n_runs).sum() * self._filter.block_seconds[self._block]
        is_brief = seconds < BRIEF_SECONDS
        spread = map if is_brief else in_threads
        found, noises = zip(*spread(work, range(len(jobs))), strict=True)
        paths = Paths(*(np.concatenate(parts, axis=-1) for parts in zip(*found, strict=True)))
        return paths, sum(noises) / shares.sum()

    def _run(
        self, points: Array, shares: Array, limit: int, seed: int, is_listed: bool, is_even: bool
    ) -> tuple[Paths, float]:
        """One run at each of `points`, which gives its share of paths; and Σ share × noise."""
        particle_filter = self._filter
        block = self._block
        runs = particle_filter.new_runs(seed + SEEDS_PER_RUN * np.arange(len(points)), limit)
        recorded = particle_filter.task.recorded
        history = particle_filter.run(
            block, self._values[:, points], runs, recorded if self._is_traced else None, self._tilts
        )
        count = runs.progress[PARTICLES]
        used = slice(len(points) * count)
        weight = runs.lanes[at.WEIGHT, used].reshape(-1, count)
        listing = particle_filter.listings[block]
        if is_listed and listing:  # A listed block always has one; the test only rules out None.
            weight = weight * listing.factors
        elif particle_filter.needs_correction(block):
            # The correction comes from each particle's posterior for the means, given its rewards.
            means = particle_filter.given(block, particle_filter.held(runs, used), _ROUNDING)
            weight = weight * particle_filter.corrections(block, means).reshape(-1, count)
        within_run = weight + _TINY
        within_run /= within_run.sum(axis=1, keepdims=True)
        noise = 0.0
        if runs.progress[IS_SAMPLING]:
            last_variance = count * np.einsum("rp,rp->r", within_run, within_run) - 1
            variance = np.maximum(runs.peak_variance, last_variance)
            variance[np.isinf(runs.log_likelihood)] = count  # No particle of that run had a chance.
            noise = float((shares * variance).sum() / count)
        mass = (within_run * shares[:, None]).ravel()

        offset = np.random.default_rng(seed).random()
        if is_even:
            kept = drawn(mass, round(mass.sum()), offset)
            kept_weight = np.ones(len(kept))
        else:
            kept, kept_weight = thin(mass, 1.0, offset)
        layout = particle_filter.task.layout
        held = particle_filter.held(runs, kept)
        if self._is_traced:
            fillings = particle_filter.traced(block, history, kept)
        else:
            fillings = np.array([runs.lanes[slot].take(kept) for slot in recorded])[:, None]
        earlier = np.zeros(len(kept), int)
        if particle_filter.problem.n_earlier:
            earlier = runs.lanes[at.EARLIER].take(kept).astype(int)
        paths = Paths(
            point=points[kept // count],
            weight=kept_weight,
            fillings=fillings,
            states=runs.lanes[layout.states : layout.counts].take(kept, axis=1),
            **held._asdict(),
            followed=runs.lanes[at.PATH].take(kept).astype(int),  # PATH is the course of the means.
            earlier=earlier,
        )
        return paths, noise
