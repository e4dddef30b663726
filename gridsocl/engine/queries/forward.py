"""What is known after each trial from the past alone, in one forward pass.

One set of particles covers both the parameters and the hidden trials, as in iterated batch
importance sampling (Chopin 2002). Each trial multiplies their weights by the probability of what it
showed, and the change in the log of their sum is the trial's score. A *lane* holds one particle, as
numbers in *slots* (`base.layout`). A particle is also called a *path* through the hidden trials.
Each way that those may have gone is a *branch*, or *filling*. A fit that can *list* them all is an
exact sum, which a hidden outcome with a continuous range rules out.

A *point* is one value for each parameter, which many particles may share. A *fit* integrates over
the parameters, and gives weighted points and the evidence. A *block* is a sequence of trials with a
fresh learner. A *context* is one set of arms, whose *means* are their expected rewards.

If the learner has an `is_valid`, a path whose update fails it gets no weight. So

    score = log p(the trial | the past) + log P(the learner is still valid | the trial, the past).

Particles draw no hidden reward from far out, since they cannot know that later choices will need
it. A block's *surprise* is how much less likely than guesses its latest choices were. When that is
high, the past is probed for such a reward (`hidden.far_rewards`), and if it has one, the points are
placed again and the trial is scored by fits. Every fit probes, so surprise then starts again at 0.

Parameters never move, so their points thin out as the posterior narrows or shifts. They are then
placed again by a rough fit of the past. That happens at ever longer intervals, so time grows about
linearly with the trials.

The lanes are in one block at a time, while the others are `Waiting`. Blocks are independent given
the point, so they share only the points' mass. A waiting particle keeps

    p(its path | its point) = its weight / its point's mass,

which is multiplied by that point's present mass when the block is brought back.

Until a block has a hidden trial, its means are independent of the learner, and the payoff process
follows them exactly. From then on the choices tell of them too, and the particles carry them. They
always carry the statistics of transitions and of *further* outcomes, which are all but the reward.

Means that are not *steady* differ from trial to trial. Unless a schedule gives them, they are also
*random*, and each particle draws its own. So it does for the rewards' sigma, if that is in doubt.
With *stages*, a choice leads by a *transition* to the next row's context.

The filter's noise is quasi-random: particle i takes point i of a Sobol sequence. A particle's
position therefore says something of its past draws, and new draws must not depend on it again.

A learner may give a response *time* too. `with_time` then asks for the joint density of both.

Three devices of the particle filter show here:

- Particles carry a steady mean under a *proposal*, a conjugate prior that stands in for the real
  one. A path's true weight is its lane's weight times its *correction*, which is the evidence of
  its rewards under the real prior, over that under the proposal (`payoffs.given_rewards`). Drawn
  paths have true weights, so `_start_carrying` divides by it. `take` changes only lanes' weights,
  and `_now` multiplies by it again. A score is the change in the log of the true weights' sum.
- A block may follow unseen earlier play, whose count of trials is in the slot EARLIER. The arms
  that no row has named may then be exchangeable. When one is first seen, each particle *relabels*:
  it draws which takes the name, by its chance of choosing each, and is weighed by the mean of
  those chances (`hidden.relabelling`).
- Resampling is *twisted*. It favours the points in the tails, on which the sds rest, by their
  `tail_gain`, and the new weights undo that.

A trial is a *row*, of one *kind*: SEEN, HIDDEN if its choice or an outcome is, WATCHED if someone
else chose, or one on which the learner neither chooses nor learns (`base.layout`).

A *place* is a context's position in its block, and a *situation* is one context in one block
(`situations`).
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import sequences, vecmath
from gridsocl.engine.base.jit import Array, kernel, lean_kernel
from gridsocl.engine.base.marginal import weighted_sum
from gridsocl.engine.fitting import Likelihood, Solution, solve
from gridsocl.engine.hidden import (
    DIMENSIONS_USED,
    IS_SAMPLING,
    PARTICLES,
    Held,
    Runs,
    Task,
    fill_in_trial,
    first_rows,
    is_relabelled,
    keep_even,
    learn_from_trial,
    normalise,
    relabel,
    seen_further,
    seen_reward,
    seen_trial,
)
from gridsocl.engine.learner import explain
from gridsocl.engine.payoffs import BlockMeans, Carried, PathMeans, Payouts, SeenMeans
from gridsocl.engine.placing import tail_gain
from gridsocl.engine.problem import Problem
from gridsocl.engine.queries.design import Design
from gridsocl.engine.queries.smoothing import Smoother
from gridsocl.engine.queries.waiting import Waiting
from gridsocl.engine.queries.weighted_paths import WeightedPaths
from gridsocl.errors import InputError, LimitError

# Tolerances for placing the points. The fine one is for a past that is cheap to sum exactly.
_ROUGH = 0.04
_FINE = 5e-4
# Raising either of these gives more pasts the fine one, whose cost is paid at every placing.
_MOST_CHEAP_PARAMETERS = 2
_MOST_CHEAP_HIDDEN = 5  # trials
# A fit's points may be the *cells* of a grid. A short past says little, so its own grid is too
# coarse for what the next trials will say.
_LONGEST_SHORT_PAST = 8
_PARTICLES_PER_EARLY_CELL = 8

# Paths are asked for this share of the lanes, since thinning may give a few more than it is asked
# for. At a simple fraction, resampling them would keep step with the Sobol points, and favour some
# first choices.
_PATHS_SHARE = math.sqrt(3) / 2
# Paths whose means are within so many sds share a correction. This is coarser than a smoother's,
# as it is paid for on every trial.
_MEAN_ROUNDING = 0.1
_TINY = 1e-300  # keeps quotients and logs finite when all the weights are 0
_LEAST_MASS = 1e-12  # a lighter point was not placed with care, so its growth says little
_SEED = 1 << 40  # apart from those of paths and predictions, whose noise it would otherwise repeat
_FIRST_OWN_LAP = 1 << 20  # of the Sobol sequence: beyond those that any fit reaches
_NO_TILTS = np.zeros(0)  # A fit tilts hidden rewards toward later choices, which are unknown here.
_NO_PRIOR = math.nan, math.nan  # a count and a total, which `relabel` reads only to weigh rewards

# Points are placed again when 1 + χ² between their mass now and when they were placed passes this.
_MOST_DIVERGENCE = 2.0
# Resampling adds its own divergence at a steady rate. So sampled particles are allowed more, and
# wait for the past to grow by this factor unless they have all but collapsed.
_MOST_SAMPLED_DIVERGENCE = 4.0
_LEAST_GROWTH = 1.2
_URGENT_DIVERGENCE = 40.0
# In a reversal task, the arms swap a few fixed *levels* of mean (`payoffs.reversal`). Each particle
# keeps its draw of them, so they thin out as the parameters do. They are drawn again when the past
# has grown by this factor.
_GROWTH_FOR_LEVELS = 2.0  # by which a level's posterior has narrowed by a third
_FEWEST_TRIALS_FOR_LEVELS = 8  # fewer leave the levels near their prior
# Drawn means are weighed by each reward as it comes, but a fit draws them given all the rewards.
# This relative variance of the weights leaves a mean with a standard error of 0.01 sds.
_MOST_VARIANCE = 6.0
_GROWTH_FOR_NOISE = 2.0  # of the past, before that variance may call for another fit
# A trial that adds more relative variance to the weights is scored by fits of the past with and
# without it. With all the lanes, this is a standard error of 0.02 nats, which those fits can match.
MOST_SCORE_VARIANCE = 25.0
# No particle draws a hidden reward beyond 4.3 sds. One that far out is worth looking for once some
# run of choices has been this many nats less likely than guesses, which is seldom so by chance.
_MOST_SURPRISE = 4.0
_COLLAPSED_SIZE = 100  # with fewer effective particles, those fits get the whole time limit
_SAMPLE_SHARE = 0.75  # of the lanes: drawn paths fill more, and resampled ones fill them all
# The time allowed for a fit of changing means with hidden trials. A longer one is skipped.
_SECONDS_PER_TRIAL = 2e-3  # of the cost model
_FEWEST_TRIALS_FOR_TIME = 50  # a shorter past is allowed as long as one of this many


@lean_kernel
def _add_up_points(points: Array, weight: Array, out: Array) -> float:
    """Fill `out` with each point's mass, and return the sum of the squared weights.

    A point's particles lie side by side, and summing each stretch of them first is quicker.
    """
    vecmath.fill(out, 0.0)
    start = 0
    for i in range(1, len(weight) + 1):
        if i == len(weight) or points[i] != points[start]:
            is_alone = i == start + 1  # as every particle is while nothing has been hidden
            out[int(points[start])] += weight[start] if is_alone else vecmath.total(weight[start:i])
            start = i
    return vecmath.dot(weight, weight)


@kernel
def _divergence(mass: Array, placed: Array, floor: float) -> float:
    """1 + χ² between the points' mass now and when they were `placed`.

    That is Σ mass² / (placed + floor). The `floor` limits what a once light point can add.
    """
    ratio = np.empty(len(mass))
    for i in range(len(mass)):
        ratio[i] = mass[i] / (placed[i] + floor)
    return vecmath.dot(mass, ratio)


def _means_left_out() -> SeenMeans:
    """A stand-in that has no blocks, and adds nothing to a fit's evidence or its error."""
    return SeenMeans(log_evidence=0.0, error=0.0, marginals=[], block=[].__getitem__)


def _evidence(likelihood: Likelihood, solution: Solution) -> float:
    """The log evidence of a fit of the past, with the means' part if it left them out."""
    if likelihood.problem.hidden_blocks:
        return solution.log_evidence
    return solution.log_evidence + likelihood.problem.seen_means().log_evidence


@dataclass
class _Block:
    """What is known of a block, beside its particles."""

    index: int
    design: Design  # its offers and feedback so far, which say what arms a query is about
    seen: list[BlockMeans]  # by place: given the seen rewards
    is_unseen: Array  # [arm]: whether no row has named it; all False unless arms are relabelled
    carries_means: bool  # whether the particles do
    was_sampled: bool  # whether its paths were drawn from too many branches to list
    has_latent: list[bool]  # by place: whether they carry changing means on the latent scale too
    surprise: float = 0.0  # the most nats by which any run of the latest choices fell below guesses


class Forward:
    """`history(n)` is the problem of the first n trials, of which `length` have been taken.

    `Runs` holds the state of several filters, or *runs*, of which this pass has just one. Its
    `limit` is `particles`, which must be a power of two, and `progress[PARTICLES]` are in use.
    """

    _block: _Block  # the one that the lanes are in

    def __init__(
        self,
        history: Callable[[int], Problem],
        length: int,
        time_limit: float,
        particles: int = at.MAX_LANES,
    ) -> None:
        self.length = length
        self.log_chance_of_staying_valid = 0.0  # the second term of the last trial's score
        self.score_by_particles = 0.0  # the last trial's, before any fits took its place
        self._history = history
        self._time_limit = time_limit
        problem = history(0)
        layout = problem.step.layout
        self._problem = problem
        self._layout = layout
        # Beyond what it does in a fit, a child inherits its point and any latent changing means.
        also_inherited: tuple[int, ...] = (at.POINT,)
        if problem.process.is_random:
            also_inherited += tuple(range(layout.latent, layout.statistics))
        self._task = Task.of(problem, also_inherited)
        self._lanes = at.new_lanes(layout.slots)
        self._runs = Runs.of(np.zeros(1, np.int64), self._lanes, particles, has_one_point=False)
        self._blocks: dict[int, _Block] = {}
        self._chances: dict[tuple[bytes, bool], Array] = {}  # under the present paths
        self._is_in_a_block = False
        self._is_relabelled = is_relabelled(problem)
        self._has_points = False
        self._placed_at = 0  # the length when the points were last placed
        self._tried_at = 0  # and when that was last tried
        self._rng = np.random.default_rng(_SEED)

    @property
    def _used(self) -> slice:
        return slice(self._runs.progress[PARTICLES])

    @property
    def _draws_means(self) -> bool:
        """Whether each particle of the present block has its own draw of changing means."""
        return self._block.carries_means and self._problem.process.is_random

    def _fit(self, length: int, time_limit: float) -> tuple[Likelihood, Solution]:
        """A fit of the first `length` trials that is good enough to place points by."""
        problem = self._history(length)
        n_hidden = len(problem.hidden_rows)
        can_list = not n_hidden or math.isfinite(problem.log_fillings(problem.hidden_rows))
        must_sample = problem.process.is_random or self._task.draws_sigma
        is_cheap = (
            len(problem.model.free) <= _MOST_CHEAP_PARAMETERS
            and n_hidden <= _MOST_CHEAP_HIDDEN
            and can_list
            and not (problem.hidden_blocks and must_sample)
        )
        # The means bear on the points only through hidden trials, and their own error is no reason
        # to refuse.
        seen = _means_left_out()
        if problem.hidden_blocks:
            seen = replace(problem.seen_means(), error=0.0)
        likelihood = Likelihood(problem, _FINE if is_cheap else _ROUGH, seen)
        # Among many arms, even a few hidden trials can have too many branches to list.
        tolerance = _FINE if is_cheap and likelihood.is_listed else _ROUGH
        # A fit that must get the parameters' means and sds right has points in the tails, which the
        # states' sds need. It is slower, so it is asked for only while few trials are hidden.
        with_moments = n_hidden <= _MOST_CHEAP_HIDDEN
        is_short = length <= _LONGEST_SHORT_PAST
        fewest_cells = self._runs.limit // _PARTICLES_PER_EARLY_CELL if is_short else 0
        return likelihood, solve(likelihood, tolerance, time_limit, with_moments, fewest_cells)

    def _place_points(self, time_limit: float) -> None:
        self._likelihood, self._solution = self._fit(self.length, time_limit)
        self._point_mass = self._solution.mass.copy()
        self._log_tail_gain = np.log(tail_gain(self._solution.values, self._solution.mass))
        self._placed_at = self.length
        self._tried_at = self.length
        self._has_points = True
        self._is_in_a_block = False
        self._waiting = Waiting(self._task, self._runs)

    @property
    def can_be_invalid(self) -> bool:
        """Whether the learner has an `is_valid`."""
        return bool(self._problem.model.graph.checks)

    @property
    def carries_means(self) -> bool:
        """Whether the particles do. If not, they all give a seen outcome the same probability."""
        return self._block.carries_means

    def log_chance_of_start(self) -> float:
        """That the learner is valid before any trial. Ask it before the first is taken."""
        if not self.can_be_invalid:
            return 0.0
        self._place_points(self._time_limit)
        return self._solution.log_evidence

    def enter(self, block: int) -> None:
        """Make `block` the one that the lanes are in."""
        if not self._has_points:
            self._place_points(self._time_limit)
        if self._is_in_a_block:
            if block == self._block.index:
                return
            self._waiting.set_aside(self._block.index, self._point_mass)
        was_waiting = block in self._waiting
        if was_waiting:
            self._block = self._blocks[block]
            self._waiting.bring_back(block, self._point_mass)
        else:
            self._draw_particles(block)
        self._is_in_a_block = True
        normalise(self._runs)
        self._forget_paths()
        if not was_waiting:
            # Drawing thinned the points. `Waiting` divides by their mass, which must be these
            # particles' own, or the thinning would count twice when they are brought back.
            _add_up_points(self._lanes[at.POINT], self.paths.weight, self._point_mass)

    def _draw_particles(self, block: int) -> None:
        """Fill the lanes with paths through the block's past, at the points' present mass."""
        problem = self._history(self.length)
        is_current = self._placed_at == self.length
        fitted = self._likelihood.problem
        # The history may have gained situations since the fit, whose likelihood would lack them.
        has_same_situations = np.array_equal(fitted.situations.at, problem.situations.at)
        likelihood = self._likelihood if is_current and has_same_situations else None
        smoother = Smoother(problem, replace(self._solution, mass=self._point_mass), likelihood)
        paths = smoother.new_paths(block, most=int(_PATHS_SHARE * self._runs.limit))
        paths = paths.take(slice(self._runs.limit))
        self._block = self._known_of(block, smoother)
        self._blocks[block] = self._block

        layout = self._layout
        self._runs.progress[:] = 0
        self._runs.variance[:] = 0
        self._runs.progress[PARTICLES] = len(paths.point)
        self._lanes[at.POINT, self._used] = paths.point
        self._lanes[at.WEIGHT, self._used] = paths.weight
        self._lanes[at.EARLIER, self._used] = paths.earlier
        self._lanes[layout.parameters : layout.states, self._used] = smoother.values_of(paths)
        self._lanes[layout.states : layout.counts, self._used] = smoother.states_of(block, paths)
        self._lanes[layout.statistics : layout.option_fits, self._used] = paths.statistics
        if self._block.carries_means:
            # Until this flag is set, the filter takes its particles to be every branch, and splits
            # them at a hidden trial if they fit. Drawn paths may be only some of the branches.
            self._runs.progress[IS_SAMPLING] = 1
            # The paths lie in the order of the Sobol points that drew them, so new noise in that
            # order would be tied to theirs. The filter reorders the points each time that it has
            # used all the sequence's dimensions, which is one *lap*, so this skips to a later lap.
            lap = _FIRST_OWN_LAP + self.length
            self._runs.progress[DIMENSIONS_USED] = lap * sequences.DIMENSIONS
            # With stages, the last hidden choice may lead to the next row's context.
            hidden_choices = paths.fillings[0]  # [hidden trial, path]
            self._lanes[at.PREVIOUS, self._used] = hidden_choices[-1]
            places = range(layout.n_contexts)
            self._start_carrying([paths.held.at(problem, place) for place in places])

    def _known_of(self, block: int, smoother: Smoother) -> _Block:
        problem = smoother.problem
        carries_means = block in problem.hidden_blocks
        if carries_means:
            seen = list(smoother.seen_means(block))
        elif block in self._blocks:  # These do not depend on the points.
            seen = self._blocks[block].seen
        else:
            tolerance = problem.process.tolerance(problem.bandit, None)
            empty = problem.process.start(problem.bandit, tolerance)
            seen = [
                empty.after(problem.observations.of_block(situation, problem.n_arms))
                for situation in problem.situations.at[block].tolist()
            ]
        is_unseen = np.zeros(problem.n_arms, bool)
        if self._is_relabelled:
            rows = problem.block_rows(block)
            is_unseen = first_rows(rows, problem.n_arms) == len(rows)
        design = Design.of(problem, block)
        return _Block(
            index=block,
            design=design,
            seen=seen,
            is_unseen=is_unseen,
            carries_means=carries_means,
            was_sampled=math.isinf(smoother.n_branches(block)),
            has_latent=[False] * len(seen),
        )

    # The means that particles carry.

    def _latent(self, place: int) -> Array:
        """[arm, particle]: changing means, on the scale where their prior is a standard normal."""
        first = self._layout.latent + place * self._layout.n_arms
        return self._lanes[first : first + self._layout.n_arms, self._used]

    def _carried(self, place: int) -> Carried:
        """As views of the lanes."""
        carried = Held.in_lanes(self._task, self._lanes, self._used).at(self._problem, place)
        return (
            carried._replace(latent=self._latent(place))
            if self._block.has_latent[place]
            else carried
        )

    def _carry(self, place: int, carried: Carried) -> None:
        in_lanes = self._carried(place)
        in_lanes.counts[:] = carried.counts
        in_lanes.totals[:] = carried.totals
        if self._task.draws_sigma:
            in_lanes.precisions[:] = carried.precisions
        if in_lanes.statistics is not None:
            in_lanes.statistics[:] = carried.statistics
        self._block.has_latent[place] = carried.latent is not None
        if self._block.has_latent[place]:
            self._latent(place)[:] = carried.latent

    def _start_carrying(self, by_place: list[Carried]) -> None:
        """Give the particles their means, and divide their true weights by their corrections."""
        self._block.carries_means = True
        for place, carried in enumerate(by_place):
            self._carry(place, carried)
        logs = sum(means.log_corrections() for means in self._means())
        self._lanes[at.WEIGHT, self._used] *= np.exp(np.min(logs) - logs)
        normalise(self._runs)

    def _means(self) -> list[PathMeans]:
        seen = self._block.seen
        if not self._block.carries_means:
            return list(seen)
        return [
            means.given(self._carried(place), _MEAN_ROUNDING) for place, means in enumerate(seen)
        ]

    # The posterior now.

    def _forget_paths(self) -> None:
        vars(self).pop("_now", None)
        self._chances.clear()

    @cached_property
    def _now(self) -> tuple[WeightedPaths, float]:
        """The paths, and the log of what their weights have summed to since some earlier trial."""
        layout = self._layout
        means = self._means()
        weight = self._lanes[at.WEIGHT, self._used]
        log_total = float(self._runs.log_likelihood[0])
        if not self._block.carries_means:
            log_total += sum(each.log_evidence for each in self._block.seen)
        else:
            logs = sum(each.log_corrections() for each in means)
            if isinstance(logs, np.ndarray):  # It is a plain 0 if no mean needs a correction.
                weight = weight * np.exp(logs - logs.max())
                log_total += logs.max() + math.log(weight.sum() + _TINY)
                weight /= weight.sum() + _TINY
        paths = WeightedPaths(
            problem=self._problem,
            weight=weight,
            values=self._lanes[layout.parameters : layout.states],
            states=self._lanes[layout.states : layout.counts],
            means=means,
            statistics=self._lanes[layout.statistics : layout.option_fits],
            design=self._block.design,
            earlier=self._lanes[at.EARLIER],
            previous=self._lanes[at.PREVIOUS],
            lanes=self._lanes,
        )
        return paths, log_total

    @property
    def paths(self) -> WeightedPaths:
        """They hold until the next trial is taken, or another block is entered."""
        return self._now[0]

    def chances(self, row: Array, with_time: bool = False) -> Array:
        """As `WeightedPaths.chances`. They are kept, since `take` may ask for them again."""
        key = row.tobytes(), with_time
        if key not in self._chances:
            self._chances[key] = self.paths.chances(row, with_time)
        return self._chances[key]

    def check_chances(self, chances: Array, row: Array) -> None:
        """Explain the learner's fault, if it gave NaN for the next `row`."""
        if math.isnan(sum(chances.tolist())):
            layout = self._layout
            lanes = self._lanes[:, self._used]
            lane = np.isnan(self.paths.weights_by_choice(row)).any(axis=0).argmax()
            rows = np.vstack([self._history(self.length).block_rows(self._block.index), row])
            values = lanes[layout.parameters : layout.states, lane]
            raise InputError(explain(self._problem.step, rows, values))

    # Taking a trial.

    def take(self, row: Array, payouts: Mapping[int, Payouts]) -> float:
        """Add the next trial of the block that was entered, and return its log probability.

        `payouts` has an entry for each place in which time passes: the row's own or, with stages,
        all those of its stage. Each holds the rewards known to be that place's, and any scheduled
        means. This also sets `log_chance_of_staying_valid`. The order of the steps matters:

        1. The twist is set before anything resamples.
        2. At a block's first hidden trial the particles take over the means. That changes what
           the weights' total covers, so the total from before the trial is read only then.
        3. An arm that is first seen is relabelled, before anything is credited to it.
        4. Changing means move on to this trial, before they predict its rewards.
        5. Seen further outcomes and transitions are weighed. That overwrites the slot PREVIOUS, so
           it comes before a hidden trial is filled in, which leaves its own choice there.
        6. Rewards whose arm and context are known are weighed, and join the means.
        7. The learner learns last, so that the weight lost to invalid updates can be told apart.
        8. The points are placed again if they no longer serve.
        """
        seen = self._block.seen
        kind = row[at.KIND]
        self.length += 1
        self._runs.seeds[0] = self.length
        names_an_arm = not math.isnan(row[at.CHOICE]) and self._block.is_unseen[int(row[at.CHOICE])]
        if kind == at.HIDDEN or self._draws_means or names_an_arm:  # each of these may resample
            self._twist_toward_tails()
        if kind == at.HIDDEN and not self._block.carries_means:
            self._link_means()
        self._count_surprise(row)
        before = self._now[1]
        variance_before = self._variance(weighted_sum(self.paths.weight, self.paths.weight))

        if names_an_arm:
            self._relabel(row)
        if self._block.carries_means and not self._problem.process.is_steady:
            if self._problem.process.is_random:
                keep_even(self._task, self._runs)  # Resample first, so that copies move apart.
            for place, paid in payouts.items():
                self._carry(place, seen[place].advanced(self._carried(place), paid, self._rng))
        if self._problem.has_stages or self._problem.model.outcomes:
            seen_further(self._task, self._runs, row)
        if kind == at.HIDDEN:
            fill_in_trial(self._task, self._runs, row, _NO_TILTS)
        for place, paid in payouts.items():
            if self._block.carries_means:
                self._take_rewards(place, paid.rewards[0])
            seen[place] = seen[place].after(paid)
            self._block.design.add(self._layout, row, place)
        may_turn_invalid = self.can_be_invalid and kind in (at.SEEN, at.HIDDEN, at.WATCHED)
        score_if_valid = self._log_total_if_valid(row) - before if may_turn_invalid else None
        if kind == at.HIDDEN:
            learn_from_trial(self._task, self._runs, row)
        else:
            seen_trial(self._task, self._runs, row[None])
        normalise(self._runs)

        self._forget_paths()
        own_score = self._now[1] - before
        self.score_by_particles = own_score
        score = self._renew_points(own_score, variance_before)
        self.log_chance_of_staying_valid = 0.0
        if score_if_valid is not None:
            # Two scores from the same particles share their error, even if those have collapsed.
            # If none is left valid, the fits' score stands in, held to give a chance of at most 1.
            comparable = own_score if math.isfinite(own_score) else min(score, score_if_valid)
            self.log_chance_of_staying_valid = comparable - score_if_valid
        return score

    def _log_total_if_valid(self, row: Array) -> float:
        """What `_now` would have after the row, if the learner's update could not be invalid."""
        normalise(self._runs)
        self._forget_paths()
        paths, log_total = self._now
        if row[at.KIND] != at.SEEN:
            return log_total
        # `seen_trial` weighs a seen choice as it learns, so the weights lack that, and only that.
        # Step 5 of `take` has weighed the transition, so the row is marked as having none.
        arrived = row.copy()
        arrived[at.LED_FROM] = at.NOT_LED_TO
        chance = paths.chances(arrived, with_time=True)[int(row[at.CHOICE])]
        return log_total + math.log(chance + _TINY)

    def _take_rewards(self, place: int, rewards: Array) -> None:
        """`rewards` are by arm, with NaN for those not seen.

        They come in *units*, as (reward - offset) / unit. `seen_reward` wants the rows' scale.
        """
        for arm in np.flatnonzero(~np.isnan(rewards)).tolist():
            reward = self._task.family.from_units(rewards[arm])
            seen_reward(self._task, self._runs, place * len(rewards) + arm, reward)

    def _relabel(self, row: Array) -> None:
        """Only the choice picks the arm to rename. Its reward is then taken as any other is."""
        unpaid = row.copy()
        unpaid[at.REWARD] = np.nan
        # Only the order matters: an unseen arm is first seen now or later, and any other before.
        now = self.length
        first_seen = np.where(self._block.is_unseen, now, now - 1)
        has_tilts = False
        relabel(self._task, self._runs, unpaid[None], first_seen, now, _NO_PRIOR, has_tilts)
        self._block.is_unseen[int(row[at.CHOICE])] = False

    def _twist_toward_tails(self) -> None:
        """Make the next resampling pick each particle by its weight times its point's gain."""
        points = self._lanes[at.POINT, self._used].astype(np.intp)
        self._lanes[at.LOG_TWIST, self._used] = self._log_tail_gain[points]

    def _link_means(self) -> None:
        """Hand the means to the particles, at a block's first hidden trial."""
        count = 1
        if self._problem.process.is_random or self._task.draws_sigma:
            # Resampling fills the lanes, so that each particle can have a draw of its own.
            keep_even(self._task, self._runs)
            count = self._runs.limit
        self._start_carrying([means.carried(count, self._rng) for means in self._block.seen])
        self._forget_paths()

    # Keeping the points where the posterior is.

    def _variance(self, squares: float) -> float:
        """The weights' relative variance since the paths were drawn, from their sum of `squares`.

        Resampling evens the weights, so `runs.variance` keeps what they had reached by then.
        """
        return float(self._runs.variance[0] + len(self.paths.weight) * squares - 1)

    def _renew_points(self, score: float, variance_before: float) -> float:
        """Place the points again if they no longer serve. Returns the last trial's `score`.

        `variance_before` is the `_variance` before that trial. What the trial has added to it, over
        the number of particles, is about the variance of its score.
        """
        weight = self.paths.weight
        squares = _add_up_points(self._lanes[at.POINT], weight, self._point_mass)
        variance = self._variance(squares)
        added_variance = max(variance - variance_before, 0.0)
        # Resampling within the trial evens the weights out, and so would hide a collapse.
        size_before_resampling = len(weight) / (1 + added_variance)
        effective_size = min(1 / max(squares, _TINY), size_before_resampling)
        # A short list of branches is an exact sum, however few of them count. IS_SAMPLING does
        # not tell, as `_draw_particles` sets it for paths through hidden trials, however few.
        is_sample = self._block.was_sampled or len(weight) > _SAMPLE_SHARE * self._runs.limit
        has_collapsed = not math.isfinite(score) or (is_sample and effective_size < _COLLAPSED_SIZE)
        is_noisy = is_sample and added_variance > MOST_SCORE_VARIANCE
        is_score_rough = has_collapsed or is_noisy or self._probe_if_surprised()
        if not (is_score_rough or self._are_points_stale(variance)):
            return score

        self._tried_at = self.length
        # If the past is too hard to fit in its share of time, the particles go on as they are.
        is_optional = self._draws_means and not has_collapsed
        share_of_time = _SECONDS_PER_TRIAL * max(self.length, _FEWEST_TRIALS_FOR_TIME)
        time_limit = share_of_time if is_optional else self._time_limit
        try:
            self._place_points(time_limit)
            if is_score_rough:
                before = _evidence(*self._fit(self.length - 1, time_limit))
                score = _evidence(self._likelihood, self._solution) - before
        except LimitError:
            if not is_optional:
                raise
        self.enter(self._block.index)
        return score

    def _count_surprise(self, row: Array) -> None:
        """Add the row's choice to the block's `surprise`, which is a CUSUM (Page 1954)."""
        block = self._block
        is_own_choice = row[at.KIND] in (at.SEEN, at.HIDDEN) and not math.isnan(row[at.CHOICE])
        if is_own_choice and block.carries_means and self._task.draws_from_normal:
            chance = self.chances(row)[int(row[at.CHOICE])]
            layout = self._layout
            offers = row[layout.offered : layout.inputs]
            n_offered = offers.sum() if layout.offered else layout.n_arms
            beyond_guessing = -math.log(n_offered * chance + _TINY)
            block.surprise = max(block.surprise + beyond_guessing, 0.0)

    def _probe_if_surprised(self) -> bool:
        """Returns whether the past has a far reward. A probe sets the surprise back to 0."""
        if not self._block.surprise > _MOST_SURPRISE:
            return False
        self._block.surprise = 0.0
        # A likelihood probes as it makes its filter, which is widened if the probe finds one.
        return Likelihood(self._history(self.length)).filter.task.is_widened

    def _are_points_stale(self, variance: float) -> bool:
        is_sampling = self._runs.progress[IS_SAMPLING]
        # Sampled points are known only to a particle's share of the mass.
        floor = 1 / self._runs.limit if is_sampling or self._solution.particles else _LEAST_MASS
        divergence = _divergence(self._point_mass, self._solution.mass, floor)
        if not is_sampling:
            return bool(divergence > _MOST_DIVERGENCE)
        growth = self.length / max(self._tried_at, 1)
        has_levels = not self._problem.process.has_independent_arms  # Only levels link the arms.
        if has_levels and growth >= _GROWTH_FOR_LEVELS and self.length >= _FEWEST_TRIALS_FOR_LEVELS:
            return True
        has_draws = self._problem.process.is_random or self._task.draws_sigma
        if has_draws and growth >= _GROWTH_FOR_NOISE and variance > _MOST_VARIANCE:
            return True
        if growth >= _LEAST_GROWTH:
            return bool(divergence > _MOST_SAMPLED_DIVERGENCE)
        # A try that ran out of time is not repeated until the past has grown.
        last_try_succeeded = self._tried_at == self._placed_at
        return bool(divergence > _URGENT_DIVERGENCE and last_try_succeeded)
