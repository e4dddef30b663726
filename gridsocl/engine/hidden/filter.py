"""The likelihood of the blocks that have hidden trials, and what it says of their arms' means.

For a block with parameters θ, where h is a way to fill in the hidden choices and rewards,

    L(θ) = Σ_h P(every choice | θ, the rewards in h) × p(the rewards in h | the seen rewards)

with the means summed out of the last factor. A *branch* is one h, up to some trial. Where all the
branches fit in the lanes they are listed, and the sum is exact. Otherwise a particle filter
estimates it, with no bias but for some rounding (Chopin and Papaspiliopoulos 2020). `blocks` and
`trial` are that filter, and `sums` runs it at many points. This file sets it up, and shares the
runs among threads.

A *lane* holds one branch or particle, and a *run* is the lanes of one point. A *place* is one of a
block's contexts, and a *series* is one arm in one place. A *situation* is one place of one block,
numbered over the whole data. It has a *turn* on each trial that may show it.

Particles predict rewards from a conjugate prior on each mean, and a last *correction* takes their
weights to the real prior. Means that change, which they do on their situation's turns, are followed
along drawn *paths* instead. A *tilt* shifts a hidden reward's draw (`twisting`), and a reward that
lies far from its prediction has its draws *widened* (`far_rewards`). A mean *in units* is
(mean - offset) / unit, by the reward family.

*Earlier play* is an unknown count of unseen trials before a block's first. After it the arms may be
*relabelled*: when one is first seen, each particle draws which of its arms that is (`relabelling`).
A *stop* is a hidden trial, a relabelling or the block's end. A *history* has each particle's parent
and choice at each stop, from which its past is traced back (`blocks`).
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import tuning
from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.marginal import Marginal
from gridsocl.engine.base.threads import in_threads, slices
from gridsocl.engine.hidden.blocks import (
    CENTRE,
    IS_EXACT,
    LOG_FACTOR,
    Blocks,
    run_block,
    trace_back,
)
from gridsocl.engine.hidden.held import Held
from gridsocl.engine.hidden.particles import (
    DIMENSIONS_USED,
    IS_SAMPLING,
    PARTICLES,
    SEEDS_PER_RUN,
    Runs,
    Task,
)
from gridsocl.engine.hidden.sums import MOST_LOG_CORRECTION, sum_listed, sum_sampled
from gridsocl.engine.payoffs import (
    ArmStart,
    Bandit,
    Carried,
    PathMeans,
    SeenMeans,
    Steady,
    check_possible_for_some_arm,
    no_rewards,
    with_rewards,
)
from gridsocl.engine.problem import Problem

LANES_WITH_HISTORY = 8192  # in one call that records a history, which then stays in the cache
MOST_HISTORY = 1 << 23  # hidden trials times lanes, which is 200 MB
_BITS_OF_RUNS = 36  # the low bits of a seed, which number a call's runs
_NO_ROUNDING = 1e-9  # in sds of a mean: only equal totals are one case
_SHAPE_ROUNDING = 0.1  # for the shape of a marginal, whose moments come from elsewhere
LISTING_PREMIUM = 4  # listing this many branches is worth as much as sampling one particle
BRIEF_SECONDS = tuning.SECONDS_PER_CALL / 10  # less work does not repay starting threads

# The cost model: seconds for one particle, beside the learner's step.
_SECONDS_PER_HIDDEN_TRIAL = 1.9e-9
_SECONDS_PER_HIDDEN_TRIAL_AND_ARM = 0.25e-9
_SECONDS_PER_CARRIED_SLOT = 0.08e-9  # where contexts or statistics make them many
_SECONDS_PER_OUTCOME = 3e-9  # with statistics, whose loops do not run in vectors
_STEPS_PER_BLOCK = 8  # starting and correcting a block costs about as much as this many steps
_LISTED_SHARE = 1 / 3  # branches multiply as they go, so on average this share of them is there

_USUAL_PATHS_OF_MEANS = 1024  # enough to find the posterior; a fit's last samples draw more
_FEWEST_PATHS_OF_MEANS = 64  # even where memory is short
_MOST_MEANS = 1 << 25  # rows times series times paths: more paths lower the noise, but take memory
_LAST_TURN = -1  # as an index

_FIRST_LISTING = 1024  # listing is tried with few lanes first, which keeps the usual failure cheap
# Each trial that such a try had to sample would at least double the branches.
_MOST_DOUBLINGS = int(math.log2(at.MAX_LANES // _FIRST_LISTING))
_MOST_LISTED_TRIALS = 2000  # even the first try would be slow on more
_MOST_LISTED_DISCRETE_TRIALS = 64  # few-valued rewards seldom rule an arm out, unless offers do


class Sampled(NamedTuple):
    """What some runs found.

    The `moments` are E[μ - c] and E[(μ - c)²], where μ is a series' mean in units. Its CENTRE c is
    fixed and near μ, so that the square keeps its digits. A sample is one of a run's last
    particles. Its *fields* are a series' count and total of rewards or, if the reward has a prior
    of its own, its sufficient statistics (`outcomes`).
    """

    log_likelihood: Array
    variance: Array  # the relative variance of the likelihood, had the run had one particle
    peak_variance: Array  # the most of it that arose between two resamplings
    moments: Array  # [run, block, series, 2]
    samples: Array  # [sample, block, series, field], as `sum_sampled` gives them
    # With earlier play, those two have one more entry after the series, for its count.
    sample_of: Array  # each sample's run


class Twists(NamedTuple):
    tables: list[Array | None]  # a few tables of tilts, from `learn_twist`
    table_of: Array  # the one that each run takes


class FarRewards(NamedTuple):
    """The hidden rewards that lie far from their prediction (`far_rewards`), by a filter's row."""

    widening: Array  # how many sds are added to the proposal's one, which is 0 for most
    rewards: Array  # [row, (least, greatest)] that a probe found far, in units; or else NaN


class Listing(NamedTuple):
    """Every branch of one block."""

    means: list[PathMeans]  # by place
    factors: Array  # that correct their weights to the real priors
    earlier: Array  # each one's count of earlier trials


def power_of_two(at_least: Array | float) -> Array:
    return 2 ** np.ceil(np.log2(np.maximum(at_least, 1))).astype(np.int64)


def run_seeds(seed: int, runs: Array) -> Array:
    """A seed for each of the numbered runs, far from those that any other `seed` gives."""
    return (seed << _BITS_OF_RUNS) + SEEDS_PER_RUN * runs


def hides_reward(rows: Array) -> Array:
    """Whether each row is a hidden trial with a reward that was not seen."""
    is_unpaid = np.isnan(rows[:, at.REWARD]) & (rows[:, at.NO_FEEDBACK] == 0)
    return (rows[:, at.KIND] == at.HIDDEN) & is_unpaid


def _is_in_doubt(marginal: Marginal) -> bool:
    """A quantity that the model fixes has a single value."""
    return len(marginal.values) > 1


def _refuse_impossible_strays(bandit: Bandit, strays: Array) -> None:
    """The least and the greatest of these rewards must each be possible under some arm's prior."""
    ends = np.array([strays.min(), strays.max()])
    each_alone = with_rewards(bandit.family, no_rewards(len(ends)), np.arange(len(ends)), ends)
    check_possible_for_some_arm(bandit, list(range(bandit.n_arms)), each_alone)


class ParticleFilter:
    """A `block` here counts among the hidden blocks. `indices` gives its index among them all."""

    def __init__(self, problem: Problem, seen: SeenMeans, far: FarRewards | None = None) -> None:
        self.problem = problem
        self.indices = problem.hidden_blocks
        self.situations = problem.situations.at[self.indices].tolist()  # [block][place]
        self.means = [list(map(seen.block, by_place)) for by_place in self.situations]
        self.task = Task.of(problem, () if problem.process.is_steady else (at.PATH,))
        rows = [problem.block_rows(index) for index in self.indices]
        # Each block's hidden trials, among its own, which start with those of earlier play.
        # A block's row 0 is its start, and no trial, so trial t is on row 1 + t.
        self.hidden = [np.flatnonzero(part[1:, at.KIND] == at.HIDDEN) for part in rows]
        places = range(problem.situations.n_places)
        far_rewards = [np.zeros(0)] * len(rows)  # by block
        if far:
            ends = np.cumsum([len(part) for part in rows])
            by_block = np.split(far.rewards, ends[:-1])
            far_rewards = [part[~np.isnan(part)] for part in by_block]
        starts = [
            [start for place in places for start in self._arm_starts(block, place, rewards)]
            for block, rewards in enumerate(far_rewards)
        ]
        self.blocks = Blocks.of(problem, rows, starts)
        if far:
            self.task = self.task._replace(is_widened=True)
            self.blocks.rows[:, at.WIDENING] = far.widening
            # Only a twisted resampling keeps a far draw until the choices that it explains.
            self.blocks = self.blocks._replace(tilts=self.zero_tilts())
        self._seen_marginals = seen.marginals
        self._means_drawn = 0, 0  # the count and the seed that identify the paths of changing means
        if not problem.process.is_steady:
            self.redraw_means(_USUAL_PATHS_OF_MEANS, 0)

        per_hidden = _SECONDS_PER_HIDDEN_TRIAL + _SECONDS_PER_HIDDEN_TRIAL_AND_ARM * problem.n_arms
        if self.task.layout.n_contexts > 1 or problem.statistics.size:
            per_hidden += _SECONDS_PER_CARRIED_SLOT * self.task.n_differing
        per_hidden += _SECONDS_PER_OUTCOME * len(self.task.outcomes)
        self.block_seconds = [  # for one particle
            problem.step.seconds * (len(part) + len(hidden) + _STEPS_PER_BLOCK)
            + per_hidden * len(hidden)
            for part, hidden in zip(rows, self.hidden, strict=True)
        ]
        self.seconds = sum(self.block_seconds)

    def zero_tilts(self) -> Array:
        """[row, arm]. They shift no draw, but make a run twisted, so it records its scores."""
        return np.zeros((len(self.blocks.rows), self.problem.n_arms))

    def _hidden_rows(self, block: int) -> Array:
        return self.problem.block_rows(self.indices[block])[1 + self.hidden[block]]

    def _arm_starts(self, block: int, place: int, far_rewards: Array) -> list[ArmStart]:
        """By arm: what a particle knows of its mean before any hidden trial.

        That includes the nodes on which a correction is summed. They must reach as far as the
        *strays* could pull the mean, which are the seen rewards whose arm or context was hidden.
        The block's `far_rewards` count as strays too. The nodes must also be close enough for an
        arm that was chosen on every hidden trial that allows it.
        """
        problem = self.problem
        bandit = problem.bandit
        layout = self.task.layout
        rows = self._hidden_rows(block)
        if layout.n_contexts > 1:
            # A row may be in any of N_POSSIBLE consecutive places, from its CONTEXT on.
            past_first = place - rows[:, at.CONTEXT]
            rows = rows[(past_first >= 0) & (past_first < rows[:, at.N_POSSIBLE])]
        choices = rows[:, at.CHOICE]
        is_hidden = np.isnan(choices)
        unsure = rows[is_hidden | (rows[:, at.N_POSSIBLE] > 1)]
        strays = unsure[:, at.REWARD]
        if layout.forgone:
            strays = np.append(strays, unsure[:, layout.forgone : layout.outcomes])
        strays = self.task.family.in_units(strays[~np.isnan(strays)])
        if len(strays) and isinstance(problem.process, Steady) and not bandit.family.values():
            _refuse_impossible_strays(bandit, strays)
        strays = np.append(strays, far_rewards)
        known = np.bincount(choices[~is_hidden].astype(int), minlength=bandit.n_arms)
        most_hidden = (known + is_hidden.sum()).tolist()
        means = self.means[block][place]
        return [means.arm_start(arm, strays, most) for arm, most in enumerate(most_hidden)]

    def redraw_means(self, count: int, seed: int) -> None:
        """Draw the paths of means that particles follow. With one draw, runs share its error."""
        affordable = _MOST_MEANS // (self.task.layout.n_series * len(self.blocks.rows))
        wanted = min(count, max(affordable, _FEWEST_PATHS_OF_MEANS)), seed
        if wanted == self._means_drawn:
            return
        self._means_drawn = wanted
        paths = []
        for block, by_place in enumerate(self.means):
            places = range(len(by_place))
            paths.append(
                np.hstack([self.followed(block, p, self._turns(block, p)) for p in places])
            )
        self.blocks = self.blocks._replace(means=np.vstack(paths))

    def _turns(self, block: int, place: int) -> Array:
        """Among a place's own turns: the latest at each hidden trial, and then its last.

        A trial before its first turn gets -1. That trial cannot be in the place, so no particle
        reads the means there.
        """
        turns = self.hidden[block]
        if self.task.layout.n_contexts > 1:
            hidden = self.problem.trials_of(self.indices[block])[turns]
            own = self.problem.situations.trials_of(self.situations[block][place])
            turns = np.searchsorted(own, hidden, side="right") - 1
        return np.append(turns, _LAST_TURN)

    def followed(self, block: int, place: int, turns: Array | None) -> Array:
        """The paths that particles now follow in one place, as [turn, arm, path] in units."""
        count, seed = self._means_drawn
        own_seed = (seed * len(self.indices) + block) * len(self.means[block]) + place
        return self.means[block][place].paths(count, own_seed, turns)

    def run(
        self,
        block: int,
        values: Array,
        runs: Runs,
        recorded: Array | None = None,
        tilts: Array | None = None,
    ) -> Array:
        """Filter one block at `values[:, run]`, and leave the last particles in `runs`.

        Their weights are not yet corrected or normalised. Returns the history of the `recorded`
        slots, as [stop, field, lane], which is empty if there are none.
        """
        task = self.task if recorded is None else self.task._replace(recorded=recorded)
        n_stops = 0 if recorded is None else len(self.blocks.named_at(block))
        history = np.empty((n_stops, 1 + len(task.recorded), len(runs.seeds) * runs.limit))
        blocks = self.blocks if tilts is None else self.blocks._replace(tilts=tilts)
        run_block(task, blocks, block, runs, np.ascontiguousarray(values.T), history)
        return history

    def traced(self, block: int, history: Array, lanes: Array) -> Array:
        """What led to the particles in these `lanes`, from the history of their `run`."""
        return trace_back(history, self.blocks.named_at(block), lanes, self.task.layout.n_series)

    def new_runs(self, seeds: Array, limit: int) -> Runs:
        return Runs.of(seeds, at.scratch_lanes(self.task.layout), limit)

    def held(self, runs: Runs, lanes: Array | slice) -> Held:
        """A copy of what the particles in these lanes hold about the outcomes."""
        return Held.in_lanes(self.task, runs.lanes, lanes).copy()

    def given(self, block: int, held: Held, rounding: float) -> list[PathMeans]:
        """By place: each particle's posterior for the means, given what it has `held`."""
        return [
            means.given(held.at(self.problem, place), rounding)
            for place, means in enumerate(self.means[block])
        ]

    def needs_correction(self, block: int) -> bool:
        return not self.blocks.arms[block, :, IS_EXACT].all()

    def corrections(self, block: int, means: list[PathMeans]) -> Array:
        """By particle: the factor that takes its weight to the real priors, from `given` means."""
        of_all_rewards = sum(each.log_corrections() for each in means)
        # The seen rewards' evidence is counted apart, so LOG_FACTOR divides out their correction.
        logs = of_all_rewards + self.blocks.arms[block, :, LOG_FACTOR].sum()
        return np.exp(np.minimum(logs, MOST_LOG_CORRECTION))

    # Listing every branch.

    def _may_list(self, block: int) -> bool:
        """A quick test, which spares the attempt where there is no hope."""
        hidden = self._hidden_rows(block)
        is_relabelled = self.blocks.first_seen is not None
        if self.problem.process.is_random or self.task.draws_sigma or is_relabelled:
            return False
        is_discrete = self.task.n_values and not self.task.layout.offered
        most = _MOST_LISTED_DISCRETE_TRIALS if is_discrete else _MOST_LISTED_TRIALS
        # Whatever was chosen, each way to fill in the hidden outcomes needs a lane of its own.
        return len(hidden) <= most and self.problem.log_fillings(hidden) <= math.log(at.MAX_LANES)

    def _list(self, block: int) -> Listing | None:
        """The block's branches, or None if the filter has to sample.

        They are the same at every point, so one run at the priors' medians finds them.
        """
        if not self._may_list(block):
            return None
        model = self.problem.model
        medians = [prior.median for prior in model.free_priors]
        values = model.with_constants(np.reshape(medians, (-1, 1)))
        hidden = self._hidden_rows(block)
        # A sampled trial uses at most one Sobol dimension each for its choice, its reward and its
        # further outcomes. So the dimensions used give a lower bound on the trials sampled.
        dimensions_per_trial = 1 + hides_reward(hidden).any() + len(model.outcomes)
        for limit in (_FIRST_LISTING, at.MAX_LANES):
            runs = self.new_runs(np.zeros(1, np.int64), limit)
            self.run(block, values, runs)
            if not runs.progress[IS_SAMPLING]:
                count = runs.progress[PARTICLES]
                means = self.given(block, self.held(runs, slice(count)), _NO_ROUNDING)
                factors = np.ones(count) * self.corrections(block, means)
                return Listing(means, factors, runs.lanes[at.EARLIER, :count].copy())
            if runs.progress[DIMENSIONS_USED] > _MOST_DOUBLINGS * dimensions_per_trial:
                break
        return None

    @cached_property
    def listings(self) -> list[Listing | None]:
        return [self._list(block) for block in range(len(self.indices))]

    @cached_property
    def counts(self) -> list[float]:
        """How many branches each block has in all, or infinity if they cannot be listed."""
        return [len(listing.factors) if listing else math.inf for listing in self.listings]

    @cached_property
    def exact_seconds(self) -> float:
        """For one point."""
        return float(np.dot(self.counts, self.block_seconds)) * _LISTED_SHARE + self.seconds

    @cached_property
    def _listed(self) -> tuple[Task, Array, Array]:
        """The task, the bounds of each block's branches, and all their factors."""
        bounds = np.cumsum([0, *self.counts], dtype=np.int64)
        factors = np.concatenate([listing.factors for listing in self.listings if listing])
        return self.task._replace(is_listing=True), bounds, factors

    def exact(self, values: Array, log_weight: Array) -> tuple[Array, list[tuple[float, Array]]]:
        """The log likelihood at each of `values[:, point]`, and the branches' posterior mass.

        That mass is summed over points whose other factors are `log_weight[point]`. It comes in
        pieces of (log scale, mass[branch]), for `exact_marginals`.
        """
        task, bounds, factors = self._listed

        def work(points: slice) -> tuple[Array, tuple[float, Array]]:
            some = np.ascontiguousarray(values[:, points].T)
            runs = self.new_runs(np.zeros(len(some), np.int64), int(max(self.counts)))
            mass = sum_listed(task, self.blocks, runs, some, log_weight[points], bounds, factors)
            return runs.log_likelihood, mass

        found = list(in_threads(work, slices(len(log_weight), self.exact_seconds)))
        return np.concatenate([logs for logs, _ in found]), [mass for _, mass in found]

    def exact_marginals(self, masses: list[tuple[float, Array]]) -> dict[int, list[Marginal]]:
        """By the block's index: the mean of each series, and then the count of any earlier trials.

        They are from all that `exact` has given.
        """
        top = max(log_scale for log_scale, _ in masses)
        mass = sum(math.exp(log_scale - top) * part for log_scale, part in masses)
        weights = np.split(mass, np.cumsum(self.counts, dtype=int)[:-1])
        found = {}
        for block, (listing, weight) in enumerate(zip(self.listings, weights, strict=True)):
            assert listing is not None
            index = self.indices[block]
            found[index] = [
                means.marginal(arm, weight) if _is_in_doubt(before) else before
                for means, situation in zip(listing.means, self.situations[block], strict=True)
                for arm, before in enumerate(self._seen_marginals[situation])
            ]
            if self.problem.n_earlier:
                found[index].append(self.problem.model.earlier.marginal(listing.earlier, weight))
        return found

    # Sampling.

    @property
    def can_widen(self) -> bool:
        """Whether any hidden reward is drawn from normal noise."""
        return self.task.draws_from_normal and bool(hides_reward(self.blocks.rows).any())

    @cached_property
    def can_twist(self) -> bool:
        """Only hidden rewards are twisted, and only where they tell of a steady mean."""
        has_hidden_reward = hides_reward(self.blocks.rows).any()
        return isinstance(self.problem.process, Steady) and bool(has_hidden_reward)

    def sampled(
        self,
        values: Array,
        particles: Array,
        seed: int,
        rounding: float,
        n_samples: int,
        twists: Twists | None = None,
    ) -> Sampled:
        """One run at each of `values[:, run]`, with `particles[run]`, which is a power of two.

        `rounding` is how far, in sds, a mean may be moved to share a correction. About `n_samples`
        particles are kept in all, for `sampled_marginals`.
        """
        tables, table_of = twists or Twists([None], np.zeros(len(particles), int))
        sampled_share = n_samples / particles.sum()
        # Runs that are alike share a kernel call. The largest go first, to keep threads busy.
        kinds = particles * len(tables) + table_of
        jobs = []
        for kind in sorted(set(kinds.tolist()), reverse=True):
            members = np.flatnonzero(kinds == kind)
            seconds_each = particles[members[0]] * self.seconds
            jobs += [members[some] for some in slices(len(members), seconds_each)]

        def work(members: Array) -> Sampled:
            limit = int(particles[members[0]])
            tilts = tables[table_of[members[0]]]
            blocks = self.blocks if tilts is None else self.blocks._replace(tilts=tilts)
            runs = self.new_runs(run_seeds(seed, members), limit)
            kept = min(math.ceil(sampled_share * limit), limit)
            some = values.T.take(members, axis=0)
            moments, samples = sum_sampled(self.task, blocks, runs, some, rounding, kept)
            samples = samples.reshape(-1, *samples.shape[2:])
            sample_of = np.repeat(members, kept)
            return Sampled(
                runs.log_likelihood, runs.variance, runs.peak_variance, moments, samples, sample_of
            )

        if len(jobs) == 1:  # as in each of a pilot's many small waves
            return work(jobs[0])
        is_brief = particles.sum() * self.seconds < BRIEF_SECONDS
        found = map(work, jobs) if is_brief else in_threads(work, jobs, "summing hidden trials")
        joined = Sampled(*map(np.concatenate, zip(*found, strict=True)))
        order = np.empty(len(particles), int)
        order[np.concatenate(jobs)] = np.arange(len(particles))
        return joined._replace(
            log_likelihood=joined.log_likelihood[order],
            variance=joined.variance[order],
            peak_variance=joined.peak_variance[order],
            moments=joined.moments.take(order, axis=0),
        )

    def sampled_marginals(
        self, moments: Array, samples: Array, weight: Array
    ) -> dict[int, list[Marginal]]:
        """As `exact_marginals`, with the pooled `moments` and the samples' shapes."""
        family = self.problem.bandit.family
        n_arms = self.problem.n_arms
        n_series = self.task.layout.n_series
        found: dict[int, list[Marginal]] = {}
        for block, index in enumerate(self.indices):
            found[index] = []
            for place, situation in enumerate(self.situations[block]):
                fields = samples[:, block, place * n_arms : (place + 1) * n_arms].T
                # The fields are of one of two kinds (see `Sampled`). They are passed as both, since
                # a process reads either the counts and totals or the statistics.
                # Any drawn precisions are already in the counts and totals, and no marginal asks.
                unread = np.broadcast_to(1.0, fields[0].shape)
                carried = Carried(
                    counts=fields[0], totals=fields[1], precisions=unread, statistics=fields
                )
                means = self.means[block][place].given(carried, _SHAPE_ROUNDING)
                for arm, marginal in enumerate(self._seen_marginals[situation]):
                    if _is_in_doubt(marginal):
                        series = place * n_arms + arm
                        first, second = moments[block, series].tolist()
                        mean = family.from_units(self.blocks.arms[block, series, CENTRE] + first)
                        sd = family.unit * math.sqrt(max(second - first**2, 0))
                        marginal = means.marginal(arm, weight)._replace(mean=float(mean), sd=sd)
                    found[index].append(marginal)
            if self.problem.n_earlier:
                shape = self.problem.model.earlier.marginal(samples[:, block, n_series, 0], weight)
                if _is_in_doubt(shape):
                    first, second = moments[block, n_series].tolist()
                    shape = shape._replace(mean=first, sd=math.sqrt(max(second - first**2, 0)))
                found[index].append(shape)
        return found
