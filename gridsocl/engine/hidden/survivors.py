"""What the surviving particles of some short runs drew on each hidden trial.

A *run* is the particle filter at one parameter point. A few of its last particles are picked by
weight, and traced back through their ancestors (Kitagawa 1996). Those *paths* are rough draws from
the posterior of the hidden trials at that point. They are not corrected to the real priors on the
arms' means, so they serve only to tune the filter (`twisting` and `far_rewards`).
"""

from typing import NamedTuple

import numpy as np

from gridsocl.engine.base import layout as at
from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.resampling import drawn
from gridsocl.engine.hidden.filter import (
    LANES_WITH_HISTORY,
    MOST_HISTORY,
    ParticleFilter,
    hides_reward,
    run_seeds,
)
from gridsocl.engine.hidden.particles import PARTICLES, normalise

_RECORDED = np.array([at.CHOSEN, at.PAID_IN_UNITS, at.TWIST_SCORE, at.TWIST_INFORMATION])
# A history also records each particle's parent, so this one has five fields to the usual three.
# Half the usual length keeps it within the usual memory.
_MOST_HISTORY = MOST_HISTORY // 2


class Effort(NamedTuple):
    """The size of each run."""

    particles: int  # a power of two
    paths: int  # that are traced back


class Survivors(NamedTuple):
    """Paths through one block. Unless marked, an array is over [hidden trial, path].

    A run's paths lie side by side, in the order of the runs.
    """

    rows: Array  # [hidden trial]: its position among all the filter's rows
    log_likelihood: Array  # [run]
    was_drawn: Array  # whether the path drew a reward; if not, the rest mean nothing
    series: Array  # that it chose, as context × arms + arm
    rewards: Array  # in the reward family's units
    scores: Array  # as in `TwistedDraw`: for a Gaussian reward, its sds from its prediction
    information: Array

    @property
    def distances(self) -> Array:
        """How many sds each Gaussian reward lay from its prediction, or 0 if none was drawn."""
        return np.abs(self.scores) * self.was_drawn


def survivors(
    particle_filter: ParticleFilter,
    block: int,
    values: Array,
    effort: Effort,
    seed: int,
    tilts: Array,
) -> Survivors:
    """From a run at each of `values[:, run]`, whose draws are twisted by `tilts[row, arm]`."""
    hidden = particle_filter.hidden[block]
    n_lanes = min(LANES_WITH_HISTORY, _MOST_HISTORY // len(hidden))
    runs_per_call = max(n_lanes // effort.particles, 1)
    logs = []
    traced = []
    for first in range(0, values.shape[1], runs_per_call):
        some = values[:, first : first + runs_per_call]
        n_runs = some.shape[1]
        seeds = run_seeds(seed, np.arange(first, first + n_runs))
        runs = particle_filter.new_runs(seeds, effort.particles)
        history = particle_filter.run(block, some, runs, _RECORDED, tilts)
        normalise(runs)  # Runs then weigh the same, so stratified picks take as many from each.
        weight = runs.lanes[at.WEIGHT, : n_runs * runs.progress[PARTICLES]]
        logs.append(runs.log_likelihood)
        traced.append(particle_filter.traced(block, history, drawn(weight, n_runs * effort.paths)))
    series, rewards, scores, information = np.concatenate(traced, axis=2)

    blocks = particle_filter.blocks
    rows = blocks.bounds[block] + 1 + hidden  # A block's first row is its start, and no trial.
    # On a row of unseen play before the block, a path's learner may have yet to begin.
    was_drawn = hides_reward(blocks.rows[rows])[:, None] & (series != at.NOT_STARTED)
    return Survivors(rows, np.concatenate(logs), was_drawn, series, rewards, scores, information)
