"""Finds the hidden Gaussian rewards that the later choices put far from their prediction.

A hidden reward is drawn as z sds from its predicted mean. A short run seldom draws a z beyond 3,
and none draws one beyond 4.3, where the table of normal quantiles ends. If only a z of 8 explains
why a greedy learner left an arm, every run misses it alike, and so their differences show no error.
Such a reward must be *widened*: drawn as

    z ~ q = Normal(0, s²),   with the weight p(z) / q(z),   where p = Normal(0, 1).

Widening a reward that does not need it only adds noise. So a *probe* first looks for those that do.
It is a short *run* of the filter at each of a few parameter points, with every reward widened. Its
weights are *tempered* to (p / q)^(1/2), which about halves the cost z² / 2 of a far reward. One
that matters then stands out, even if no particle hit it well and no point is near the posterior.
One lucky path can stand out too, so any finding is tested again by longer runs at the best points.

The probe decides only how rewards are drawn, so a reward that it widens in vain causes no bias.
Source: Owen (2013), Monte Carlo theory, methods and examples, chapter 9, on importance sampling.
"""

import copy

import numpy as np
from scipy import special

from gridsocl.engine.base import layout as at
from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.resampling import drawn
from gridsocl.engine.hidden.filter import FarRewards, ParticleFilter, hides_reward
from gridsocl.engine.hidden.survivors import Effort, Survivors, survivors

# The probe. Its first effort takes about as long as a fit's first look at the prior.
PROBE_POINTS = 32
_PROBE_EFFORTS = Effort(particles=64, paths=4), Effort(particles=256, paths=8)
_PROBE_SD = 5.0  # s, with which it reaches about 16 sds
_TEMPERING = 0.5  # the power of p / q
_TEMPERATURE = 3.0  # of the points' weights: short runs are too noisy to trust the best alone
_SEED = 1 << 20  # apart from those of a fit's runs

_FAR = 4.0  # in sds: about where ordinary draws end
_LEAST_FAR_SHARE = 0.15  # of the probe's paths; an ordinary reward has a few hundredths

# A far reward's s puts it at this many of q's sds, where a short run draws it often enough.
_WIDENED_DISTANCE = 1.5
_MOST_SD = 7.0  # the weight of a draw at 4.3 times this is still far from underflow

_CHECKING_EFFORT = Effort(particles=4096, paths=16)
_REACH = 3.6  # in q's sds: a posterior beyond it is cut off, at 4.3


def find_far_rewards(
    particle_filter: ParticleFilter, values: Array, log_weight: Array
) -> FarRewards | None:
    """Probe at `values[:, point]`. The blocks with nothing hidden give `log_weight[point]`."""
    probe = _probe_like(particle_filter)
    for effort in _PROBE_EFFORTS:
        found = _in_every_block(probe, values, effort)
        logs = log_weight + sum(each.log_likelihood for each in found)
        if not np.isfinite(logs.max()):  # The fit will say what is wrong.
            return None
        weight = special.softmax(logs / _TEMPERATURE)
        far = _far_among(probe, found, weight.repeat(effort.paths) / effort.paths)
        if not far.widening.any():
            return None
        best = drawn(weight, len(weight))
        values = values[:, best]
        log_weight = log_weight[best]
    return far


def _far_among(
    particle_filter: ParticleFilter, found: list[Survivors], weight: Array
) -> FarRewards:
    """By row: s - 1, and the lowest and highest far reward that the probe's paths drew.

    `found` has each block's paths, and `weight[path]` sums to one. Their `distances[trial, path]`
    are the rewards' |z|, and 0 unless the path's reward on that trial `was_drawn`.
    """
    n_rows = len(particle_filter.blocks.rows)
    far = FarRewards(widening=np.zeros(n_rows), rewards=np.full((n_rows, 2), np.nan))
    for paths in found:
        distances = paths.distances
        far_weight = (distances > _FAR) * weight
        for trial in np.flatnonzero(far_weight.sum(axis=1) > _LEAST_FAR_SHARE):
            typical = np.average(distances[trial], weights=far_weight[trial])
            row = paths.rows[trial]
            far.widening[row] = min(typical / _WIDENED_DISTANCE, _MOST_SD) - 1
            paid = paths.rewards[trial, distances[trial] > _FAR]
            far.rewards[row] = paid.min(), paid.max()
    return far


def exceeded_reach(particle_filter: ParticleFilter, values: Array) -> float | None:
    """If most paths put a widened reward beyond its draws at `values[:, 0]`: their reach."""
    widening = particle_filter.blocks.rows[:, at.WIDENING]
    for paths in _in_every_block(particle_filter, values, _CHECKING_EFFORT):
        sds = 1 + widening[paths.rows]
        reach = _REACH * sds
        n_beyond = (paths.distances > reach[:, None]).sum(axis=1)
        n_drawn = paths.was_drawn.sum(axis=1)
        is_cut_off = (sds > 1) & (n_beyond > n_drawn / 2)
        if is_cut_off.any():
            return float(reach[is_cut_off].min())
    return None


def _probe_like(particle_filter: ParticleFilter) -> ParticleFilter:
    """A copy that widens every hidden reward, and tempers its weights."""
    rows = particle_filter.blocks.rows.copy()
    rows[hides_reward(rows), at.WIDENING] = _PROBE_SD - 1
    probe = copy.copy(particle_filter)
    probe.blocks = probe.blocks._replace(rows=rows)
    probe.task = probe.task._replace(is_widened=True, tempering=_TEMPERING)
    return probe


def _in_every_block(
    particle_filter: ParticleFilter, values: Array, effort: Effort
) -> list[Survivors]:
    no_tilts = particle_filter.zero_tilts()
    return [
        survivors(particle_filter, block, values, effort, _SEED + block, no_tilts)
        for block in range(len(particle_filter.hidden))
    ]
