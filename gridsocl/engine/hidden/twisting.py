"""Twisting: drawing each hidden reward nearer to where the later choices say that it was.

A plain filter draws a hidden reward r from its prediction p, and most draws then die when they fail
to explain the next choices. A twisted filter (Guarniero, Johansen and Lee 2017) draws it from

    q(r) ∝ p(r) exp(tilt × z(r)).

For a Gaussian reward, z is r in sds from its predicted mean, so the tilt shifts the draw by that
many sds. For a two-valued one, z is 0 or 1, so the tilt adds to the log odds of the higher.

The best q is r's posterior given the later choices. The *gain* q(r) / p(r) is then how much
likelier r makes those choices. The filter resamples as if that gain had already come. Weights undo
both the draw and the resampling, so any tilt leaves it unbiased.

There is a tilt for each hidden trial and arm. It is learned from pilot runs, whose surviving paths
are draws from the posterior under the particles' conjugate priors. They are not corrected to the
real priors, which can cost only efficiency. One step of Fisher scoring from no tilt fits q to them:

    tilt = Σ score / (Σ information + shrinkage),   over the paths that chose the arm on that trial

A draw's *score* is the derivative of its log density in the tilt, at no tilt, and its *information*
is that score's variance (see `TwistedDraw`).
"""

from collections.abc import Sequence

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
from gridsocl.engine.hidden.particles import PARTICLES

_RECORDED = np.array([at.CHOSEN, at.TWIST_SCORE, at.TWIST_INFORMATION])
# A history also records each particle's parent, so this one has four fields to the usual three.
# Half the usual length keeps it within the usual memory.
_MOST_TWIST_HISTORY = MOST_HISTORY // 2
_PATHS_PER_RUN = 16  # more would mostly share their ancestors
_SHRINKAGE_RUNS = 3  # few paths say little, so this many runs' worth of no tilt are added
_MOST_TILT = 2.5  # in sds or log odds; beyond it the weights that undo it grow wild
_TINY = 1e-300  # lets a run with no chance be normalised


def learn_twist(
    particle_filter: ParticleFilter,
    values: Array,
    particles: int,
    seed: int,
    before: Array | None,
    only: Sequence[int] = (),
) -> Array:
    """Tilts as [row, arm], from a run at each of `values[:, run]` under the tilts `before`.

    The result replaces `before`, and does not add to it. The survivors follow the same posterior
    under any tilts, and good ones only make them more varied. If `only` has some of the filter's
    blocks, the others get no tilt.
    """
    blocks = particle_filter.blocks
    n_arms = particle_filter.problem.n_arms
    tilts = np.zeros((len(blocks.rows), n_arms))
    before = np.zeros(tilts.shape) if before is None else before
    paths_per_run = min(particles, _PATHS_PER_RUN)
    for block in only or range(len(particle_filter.hidden)):
        hidden = particle_filter.hidden[block]
        n_lanes = min(LANES_WITH_HISTORY, _MOST_TWIST_HISTORY // len(hidden))
        runs_per_call = max(n_lanes // particles, 1)
        traced = []
        for first in range(0, values.shape[1], runs_per_call):
            some = values[:, first : first + runs_per_call]
            numbers = first + np.arange(some.shape[1])
            runs = particle_filter.new_runs(run_seeds(seed, numbers), particles)
            history = particle_filter.run(block, some, runs, _RECORDED, before)
            weight = runs.lanes[at.WEIGHT, : len(numbers) * runs.progress[PARTICLES]]
            weight = weight.reshape(len(numbers), -1) + _TINY
            weight = weight / weight.sum(axis=1, keepdims=True)
            survivors = drawn(weight.ravel(), len(numbers) * paths_per_run)
            traced.append(particle_filter.traced(block, history, survivors))
        choices, scores, information = np.concatenate(traced, axis=2)  # each [hidden trial, path]

        rows = blocks.bounds[block] + 1 + hidden  # A block's first row is its start, and no trial.
        # A choice is context × arms + arm, and the contexts share an arm's tilt. It is NOT_STARTED
        # on a row of unseen play before the block, if that path's learner had yet to begin.
        was_drawn = hides_reward(blocks.rows[rows])[:, None] & (choices != at.NOT_STARTED)
        arms = np.where(was_drawn, choices, 0).astype(int) % n_arms
        bins = (np.arange(len(rows))[:, None] * n_arms + arms).ravel()  # by hidden trial and arm
        n_bins = len(rows) * n_arms
        total_score = np.bincount(bins, np.where(was_drawn, scores, 0).ravel(), n_bins)
        total_information = np.bincount(bins, np.where(was_drawn, information, 0).ravel(), n_bins)
        found = total_score / (total_information + _SHRINKAGE_RUNS * paths_per_run)
        tilts[rows] = np.clip(found, -_MOST_TILT, _MOST_TILT).reshape(-1, n_arms)
        # With `relabelling`, particles swap an arm with others on the row where it is first seen.
        # Before that row its number may stand for any of those, so it gets no tilt.
        if blocks.first_seen is not None:
            tilts[rows] *= 1 + hidden[:, None] >= blocks.first_seen[block]
    return tilts
