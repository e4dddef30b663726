"""Twisting: drawing each hidden reward nearer to where the later choices say that it was.

A plain filter draws a hidden reward r from its prediction p, and most draws then die when they fail
to explain the next choices. A twisted filter (Guarniero, Johansen and Lee 2017) draws it from

    q(r) ∝ p(r) exp(tilt × z(r)).

For a Gaussian reward, z is r in sds from its predicted mean, so the tilt shifts the draw by that
many sds. For a two-valued one, z is 0 or 1, so the tilt adds to the log odds of the higher.

The best q is r's posterior given the later choices. The *gain* q(r) / p(r) is then how much
likelier r makes those choices. The filter resamples as if that gain had already come. Weights undo
both the draw and the resampling, so any tilt leaves it unbiased.

There is a tilt for each hidden trial and arm. It is learned from short runs, whose surviving paths
are rough draws from the posterior (`survivors`). One step of Fisher scoring from no tilt fits q:

    tilt = Σ score / (Σ information + shrinkage),   over the paths that chose the arm on that trial

A draw's *score* is the derivative of its log density in the tilt, at no tilt, and its *information*
is that score's variance (see `TwistedDraw`).
"""

from collections.abc import Sequence

import numpy as np

from gridsocl.engine.base.jit import Array
from gridsocl.engine.hidden.filter import ParticleFilter
from gridsocl.engine.hidden.survivors import Effort, survivors

_PATHS_PER_RUN = 16  # more would mostly share their ancestors
_SHRINKAGE_RUNS = 3  # few paths say little, so this many runs' worth of no tilt are added
_MOST_TILT = 2.5  # in sds or log odds; beyond it the weights that undo it grow wild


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
    tilts = particle_filter.zero_tilts()
    before = particle_filter.zero_tilts() if before is None else before
    effort = Effort(particles, paths=min(particles, _PATHS_PER_RUN))
    for block in only or range(len(particle_filter.hidden)):
        paths = survivors(particle_filter, block, values, effort, seed, before)
        rows = paths.rows
        arms = np.where(paths.was_drawn, paths.series, 0).astype(int) % n_arms  # in any context
        bins = (np.arange(len(rows))[:, None] * n_arms + arms).ravel()  # by hidden trial and arm
        n_bins = len(rows) * n_arms
        score = np.bincount(bins, np.where(paths.was_drawn, paths.scores, 0).ravel(), n_bins)
        each_information = np.where(paths.was_drawn, paths.information, 0)
        information = np.bincount(bins, each_information.ravel(), n_bins)
        found = score / (information + _SHRINKAGE_RUNS * effort.paths)
        tilts[rows] = np.clip(found, -_MOST_TILT, _MOST_TILT).reshape(-1, n_arms)
        # With `relabelling`, particles swap an arm with others on the row where it is first seen.
        # Before that row its number may stand for any of those, so it gets no tilt.
        if blocks.first_seen is not None:
            tilts[rows] *= 1 + particle_filter.hidden[block][:, None] >= blocks.first_seen[block]
    return tilts
