"""The particle filter through one whole block, for many parameter points side by side.

Every particle starts out knowing all of the block's seen rewards whose arms are known, as their
evidence is the same at every point and is counted apart. So between hidden trials a particle only
has to score the seen choices, which the learner's step does for a stretch of rows in one call.

After much unseen play, few particles favour the very arm that is then seen to be chosen. So where
arms are alike, they may be *relabelled* (`relabelling`). An arm is then *named* on the first row
that shows it: each particle draws one of its arms that are still unnamed, and swaps it into that
arm's place. The named arm's seen rewards join only then.

A *stop* ends such a stretch. It is a hidden trial, a relabelling, or the end of the block.

Particles are the columns of `lanes[slot, lane]`, and those of one point are a *run*. A *series* is
one arm in one context. *Earlier play* is an unknown count of unseen trials before the first. It has
rows for the largest count, and a learner with fewer is NOT_STARTED on the first of them.

A run's particles start as *branches*, which list every way that the hidden trials may have gone,
and split at each such trial. Once those no longer fit in its `limit` of lanes, the run IS_SAMPLING.

Each particle holds a conjugate distribution for each arm's mean, as a count and a total of rewards
(`payoffs.conjugate`). If sigma is in doubt it also holds a precision τ, and each reward counts τ
times. The real prior need not be conjugate. So at the block's end, `sums` multiplies each weight by
a *correction* for each series:

    c(rewards, τ) = their evidence under the real prior / their evidence under the conjugate one

Means that change need no correction, as each particle follows a drawn *path* of them.

A *tilt* draws a hidden reward from a density q that suits later choices, in place of its prediction
p (`twisting`). LOG_TWIST sums the log(q / p) of a particle's recent rewards. Resampling favours the
particle by that much, in expectation of the later choices that it should explain better.
"""

from collections.abc import Sequence
from typing import Final, NamedTuple

import numpy as np

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import sequences, vecmath
from gridsocl.engine.base.jit import Array, helper, inline, kernel, select, shared_kernel
from gridsocl.engine.hidden.options import first_series, n_options
from gridsocl.engine.hidden.particles import (
    IS_SAMPLING,
    PARTICLES,
    Runs,
    Task,
    draw_noise,
    lanes_in_use,
    lanes_with_means,
    precision_slot,
    weigh_scores,
)
from gridsocl.engine.hidden.relabelling import first_rows, is_relabelled, relabel
from gridsocl.engine.hidden.trial import hidden_trial
from gridsocl.engine.learner import score_rows
from gridsocl.engine.payoffs import ArmStart
from gridsocl.engine.problem import Problem
from gridsocl.engine.rewards import CERTAIN

# The share of LOG_TWIST that is kept a trial later. It stands for the learner's forgetting of a
# reward, at a middling learning rate. Weights undo what resampling favours, so any is unbiased.
_TWIST_MEMORY: Final = 0.75
# A far reward costs tens of nats, which a learner who lapses repays by only a few on each trial.
_WIDENED_MEMORY: Final = 0.92

# Columns of `Blocks.arms`, as in `ArmStart`.
PRIOR_COUNT: Final = 0
PRIOR_TOTAL: Final = 1
IS_EXACT: Final = 2  # whether the real prior is conjugate, and so needs no correction
SEEN_COUNT: Final = 3
SEEN_TOTAL: Final = 4
# The seen rewards' real evidence is counted apart, so their own correction must be divided out. A
# particle draws τ in proportion to p(τ | seen) / c(seen, τ), and its correction is multiplied by
# this factor, the sum of that over τ. With a known sigma, the factor is 1 / c(seen).
LOG_FACTOR: Final = 5
N_PRECISIONS: Final = 6
N_NODES: Final = 7  # on which the correction is integrated
CENTRE: Final = 8  # near the mean, which is measured from it so that its square keeps its digits

# Columns of `Blocks.stops`.
_ROW: Final = 0
_NAMED_ARM: Final = 1
NO_ARM: Final = -1

# A *history* has each particle's parent and choice at each stop, to trace its ancestry back.
# These are its fields. Those after the first are `Task.recorded`, which start with the choice.
PARENT: Final = 0
CHOICE: Final = 1  # the series that was chosen or, at a relabelling, the arm that took the name


class Blocks(NamedTuple):
    """The blocks that have hidden trials."""

    rows: Array  # [row, column], of one block after another
    bounds: Array  # of each block's rows
    arms: Array  # [block, series, column]
    precisions: Array  # [block, series, (τ, the probability up to it), node]
    nodes: Array  # [block, series, (mean, log prior), node]
    means: Array  # [stop, series, path] for particles to follow; steady means have no paths
    stops: Array  # [stop, (its row, the arm that is named there or else NO_ARM)]
    first_stop: Array  # by block, and then the number of stops
    first_seen: Array | None  # [block, arm]: the row that names it, if arms are relabelled
    tilts: Array  # [row, arm], or of no arms
    earlier: Array  # [(a count of earlier trials, the prior probability up to it), count]
    # The conjugate statistics of transitions, and of outcomes with a prior of their own. They hold
    # each seen value for which it is known which series gave it (`outcomes.statistics`).
    statistics: Array  # [block, slot]

    @classmethod
    def of(
        cls, problem: Problem, rows: Sequence[Array], starts: Sequence[Sequence[ArmStart]]
    ) -> "Blocks":
        """From each block's rows, and each of its series' start. It has no paths or tilts yet."""
        shape = len(starts), len(starts[0])
        flat = [start for block in starts for start in block]
        n_nodes = [len(start.nodes.means) if start.nodes else 0 for start in flat]
        arms = np.empty((len(flat), CENTRE + 1))
        precisions = np.zeros((len(flat), 2, max(len(start.precisions.values) for start in flat)))
        nodes = np.zeros((len(flat), 2, max(n_nodes)))
        for index, start in enumerate(flat):
            proposal = start.proposal
            values, mass = start.precisions
            arm = arms[index]
            arm[PRIOR_COUNT] = proposal.count
            arm[PRIOR_TOTAL] = proposal.total
            arm[IS_EXACT] = proposal.is_exact
            arm[SEEN_COUNT] = start.seen_count
            arm[SEEN_TOTAL] = start.seen_total
            arm[LOG_FACTOR] = start.log_factor
            arm[N_PRECISIONS] = len(values)
            arm[N_NODES] = n_nodes[index]
            arm[CENTRE] = (proposal.total + start.seen_total) / (proposal.count + start.seen_count)
            precisions[index, 0, : len(values)] = values
            precisions[index, 1, : len(values)] = mass.cumsum()
            if start.nodes:
                nodes[index, 0, : n_nodes[index]] = start.nodes.means
                nodes[index, 1, : n_nodes[index]] = start.nodes.log_prior
        bounds = np.cumsum([0, *map(len, rows)])
        first_seen = None
        if is_relabelled(problem):
            first_seen = np.array([first_rows(part, problem.n_arms) for part in rows])
        stops = [
            _stops(part, () if first_seen is None else first_seen[block].tolist())
            for block, part in enumerate(rows)
        ]
        earlier = problem.model.earlier
        return cls(
            rows=np.concatenate(rows),
            bounds=bounds,
            arms=arms.reshape(*shape, CENTRE + 1),
            precisions=precisions.reshape(*shape, *precisions.shape[1:]),
            nodes=nodes.reshape(*shape, *nodes.shape[1:]),
            means=np.zeros((0, shape[1], 0)),
            stops=np.concatenate(stops),
            first_stop=np.cumsum([0, *map(len, stops)]),
            first_seen=first_seen,
            tilts=np.zeros((bounds[-1], 0)),
            earlier=np.array([earlier.counts, earlier.chances.cumsum()]),
            statistics=problem.seen_statistics.T[problem.hidden_blocks].copy(),
        )

    def named_at(self, block: int) -> Array:
        """For each of the block's stops but its end: the arm that is named there, or NO_ARM."""
        return self.stops[
            self.first_stop[block] : self.first_stop[block + 1] - 1, _NAMED_ARM
        ].copy()


def _stops(rows: Array, first_seen: Sequence[int]) -> Array:
    """One block's. An arm is named ahead of a hidden trial on the same row."""
    stops = [(row, arm) for arm, row in enumerate(first_seen) if row < len(rows)]
    stops += [(row, NO_ARM) for row in np.flatnonzero(rows[:, at.KIND] == at.HIDDEN).tolist()]
    stops.sort(key=lambda stop: stop[0])
    return np.array([*stops, (len(rows), NO_ARM)])


@inline
def has_earlier_play(blocks: Blocks) -> bool:
    return blocks.earlier[0, -1] > 0


@helper
def _draw_nodes(task: Task, runs: Runs, table: Array, n_nodes: int, out: Array) -> None:
    """Fill `out` with draws from a `table` of nodes and their cumulative probabilities."""
    noise = runs.lanes[at.NOISE]
    draw_noise(task, runs, False)
    vecmath.fill(out, table[0, 0])
    for node in range(1, n_nodes):
        value = table[0, node]
        below = table[1, node - 1]
        for i in range(len(out)):
            out[i] = select(noise[i] > below, value, out[i])


@helper
def _list_earlier(runs: Runs, table: Array) -> None:
    """Give each of a run's branches one of the counts of earlier trials, and its prior weight."""
    count = runs.progress[PARTICLES]
    for branch in range(count):
        chance = table[1, branch] - (table[1, branch - 1] if branch else 0.0)
        for run in range(len(runs.seeds)):
            runs.lanes[at.EARLIER, run * count + branch] = table[0, branch]
            runs.lanes[at.WEIGHT, run * count + branch] = chance


@helper
def _add_seen_rewards(task: Task, runs: Runs, series: int, start: Array) -> None:
    """Add them to each particle's count and total. `start` is the series' row of `Blocks.arms`."""
    counts = runs.lanes[task.layout.counts + series]
    totals = runs.lanes[task.layout.totals + series]
    precisions = runs.lanes[precision_slot(task, series)]
    seen_count = start[SEEN_COUNT]
    seen_total = start[SEEN_TOTAL]
    for i in range(lanes_with_means(task, runs)):
        counts[i] += precisions[i] * seen_count
        totals[i] += precisions[i] * seen_total


@helper
def _start(task: Task, blocks: Blocks, block: int, runs: Runs, values: Array) -> None:
    """Each run starts with a branch for each count of earlier trials, which is usually just 0.

    It starts with its limit of particles instead, if they must draw something.
    """
    layout = task.layout
    lanes = runs.lanes
    n_paths = blocks.means.shape[2]
    n_counts = blocks.earlier.shape[1]
    is_sampling = n_paths > 1 or task.draws_sigma or n_counts > runs.limit
    count = runs.limit if is_sampling else n_counts
    runs.progress[PARTICLES] = count
    runs.progress[IS_SAMPLING] = is_sampling
    size = lanes_in_use(runs)
    vecmath.fill(lanes[at.WEIGHT, :size], 1 / count)
    if not is_sampling:
        _list_earlier(runs, blocks.earlier)
    elif has_earlier_play(blocks):
        _draw_nodes(task, runs, blocks.earlier, n_counts, lanes[at.EARLIER, :size])
    if blocks.tilts.shape[1]:  # on every lane, since branches do not inherit it as they split
        vecmath.fill(lanes[at.LOG_TWIST, : len(runs.seeds) * runs.limit], 0.0)
    for run in range(len(runs.seeds)):
        for parameter in range(values.shape[1]):
            own = lanes[layout.parameters + parameter, run * count : (run + 1) * count]
            vecmath.fill(own, values[run, parameter])
        if n_paths:
            first_path = sequences.mix(runs.seeds[run], block) % n_paths
            for i in range(count):
                lanes[at.PATH, run * count + i] = (first_path + i) % n_paths
    for series in range(layout.n_series):
        start = blocks.arms[block, series]
        if task.draws_sigma:
            precisions = lanes[layout.precisions + series, :size]
            table = blocks.precisions[block, series]
            _draw_nodes(task, runs, table, int(start[N_PRECISIONS]), precisions)
        vecmath.fill(lanes[layout.counts + series, :size], start[PRIOR_COUNT])
        vecmath.fill(lanes[layout.totals + series, :size], start[PRIOR_TOTAL])
        if blocks.first_seen is None:
            _add_seen_rewards(task, runs, series, start)
    for slot in range(blocks.statistics.shape[1]):
        vecmath.fill(lanes[layout.statistics + slot, :size], blocks.statistics[block, slot])


@helper
def _follow_means(task: Task, runs: Runs, means: Array, first: int, n_series: int) -> None:
    """For some series, each particle takes its path's `means[series, path]` as a certainty.

    Its count has been CERTAIN since PRIOR_COUNT set it, so total / count becomes that mean.
    """
    paths = runs.lanes[at.PATH]
    for series in range(first, first + n_series):
        totals = runs.lanes[task.layout.totals + series]
        for i in range(lanes_in_use(runs)):
            # Lanes hold the path's index as a float. An unsigned index is not tested for sign.
            totals[i] = CERTAIN * means[series, np.uint32(np.int32(paths[i]))]


@helper
def _name_arm(
    task: Task, blocks: Blocks, block: int, runs: Runs, row: int, first_seen: Array | None
) -> None:
    """Relabel the arm on one of the block's rows, and give it its seen rewards."""
    # Numba drops this branch for an argument of None, which spares most fits its compilation.
    if first_seen is not None:
        rows = blocks.rows[blocks.bounds[block] + row : blocks.bounds[block + 1]]
        arm = int(rows[0, at.CHOICE])
        start = blocks.arms[block, arm]
        prior = start[PRIOR_COUNT], start[PRIOR_TOTAL]
        relabel(task, runs, rows, first_seen[block], row, prior, blocks.tilts.shape[1] > 0)
        _add_seen_rewards(task, runs, arm, start)


@helper
def _record(task: Task, runs: Runs, out: Array) -> None:
    """Fill `out`, one stop's part of a history."""
    size = lanes_in_use(runs)
    vecmath.copy(runs.parents[:size], out[PARENT])
    for field in range(len(task.recorded)):
        vecmath.copy(runs.lanes[task.recorded[field], :size], out[CHOICE + field])


@shared_kernel
def run_block(
    task: Task, blocks: Blocks, block: int, runs: Runs, values: Array, out: Array
) -> None:
    """Filter one block, with a run at each of `values[run, parameter]`.

    The lanes are left with the last particles, whose weights are not yet corrected or normalised.
    Unless `out` is empty, it is filled with the history, as [stop, field, lane].
    """
    _start(task, blocks, block, runs, values)
    rows = blocks.rows[blocks.bounds[block] : blocks.bounds[block + 1]]
    is_twisted = blocks.tilts.shape[1] > 0
    taken = 0  # how many of the rows the particles have been through
    for stop in range(blocks.first_stop[block], blocks.first_stop[block + 1]):
        row = blocks.stops[stop, _ROW]
        named = blocks.stops[stop, _NAMED_ARM]
        if row > taken:
            score_rows(task.seen_step, runs.lanes, lanes_in_use(runs), rows[taken:row])
            weigh_scores(runs)
        if row == len(rows):
            if blocks.means.shape[2]:  # Results report every mean as it is at the block's end.
                _follow_means(task, runs, blocks.means[stop], 0, task.layout.n_series)
            break
        if blocks.means.shape[2]:
            first = first_series(task, rows[row])
            _follow_means(task, runs, blocks.means[stop], first, n_options(task, rows[row]))
        if is_twisted:
            trials_since = row - taken + (named == NO_ARM)  # A relabelling is no trial.
            memory = _WIDENED_MEMORY if task.is_widened else _TWIST_MEMORY
            remaining = memory**trials_since
            vecmath.scale(runs.lanes[at.LOG_TWIST, : lanes_in_use(runs)], remaining)
        if named == NO_ARM:
            hidden_trial(task, runs, rows[row], blocks.tilts[blocks.bounds[block] + row])
            taken = row + 1
        else:
            _name_arm(task, blocks, block, runs, row, blocks.first_seen)
            taken = row
        if len(out):
            _record(task, runs, out[stop - blocks.first_stop[block]])


@kernel
def trace_back(history: Array, named_at: Array, indices: Array, n_series: int) -> Array:
    """What led to the lanes at these `indices`, as [field but PARENT, hidden trial, particle].

    `named_at` is as `Blocks.named_at` gives it. Choices are given by the arms' final names.
    """
    trial = 0  # It starts past the last hidden trial, and goes back with the stops.
    for named in named_at:
        trial += named == NO_ARM
    traced = np.empty((history.shape[1] - 1, trial, len(indices)))
    ancestors = indices.copy()
    final_names = np.empty((len(indices), n_series))
    for particle in range(len(indices)):
        for series in range(n_series):
            final_names[particle, series] = series
    for stop in range(len(history) - 1, -1, -1):
        named = named_at[stop]
        trial -= named == NO_ARM
        for particle in range(len(ancestors)):
            lane = ancestors[particle]
            names = final_names[particle]
            choice = int(history[stop, CHOICE, lane])
            if named == NO_ARM:
                for field in range(len(traced)):
                    traced[field, trial, particle] = history[stop, CHOICE + field, lane]
                if choice != at.NOT_STARTED:
                    traced[0, trial, particle] = names[choice]
            else:
                names[named], names[choice] = names[choice], names[named]
            ancestors[particle] = int(history[stop, PARENT, lane])
    return traced
