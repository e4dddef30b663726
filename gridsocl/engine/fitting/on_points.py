"""Fits on adapted points, for more parameters than a grid can hold."""

import math

import numpy as np

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import tuning
from gridsocl.engine.base.budget import Budget
from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.marginal import Marginal, moments, share_between_nodes
from gridsocl.engine.base.prior import Prior
from gridsocl.engine.base.resampling import thin
from gridsocl.engine.fitting.influence import (
    influences,
    log_standard_normal,
    mean_influences,
    standardised,
    toward_tails,
)
from gridsocl.engine.fitting.likelihood import Likelihood, check_possible
from gridsocl.engine.fitting.on_grid import assemble
from gridsocl.engine.fitting.solution import Solution
from gridsocl.engine.hidden import power_of_two
from gridsocl.engine.placing import Mixture, effective_size, tempered

_STUDENT = 1.25  # widens an error that was estimated from so few replicates
_AXIS_NODES = 96
_MAX_POINTS = 1 << 22


def _values(priors: list[Prior], x: Array) -> Array:
    return np.reshape([prior.value(row) for prior, row in zip(priors, x, strict=True)], x.shape)


def _tracked(values: Array, x: Array, counts: list[int]) -> Array:
    count = np.reshape(counts, (-1, 1))
    return np.where(count == 2, values, np.where(count, np.sign(values) * np.abs(values) ** 0.5, x))


def _adapt(
    likelihood: Likelihood, counts: list[int], budget: Budget, is_exact: bool
) -> tuple[Mixture, Mixture, int]:
    """A proposal, the wide one inside it, and the branches that a point needs."""
    priors = likelihood.model.free_priors
    proposal = wide = Mixture.around(np.zeros(len(priors)), np.ones(len(priors)))
    room, settled = tuning.FEWEST_BRANCHES, 0
    for attempt in range(40):
        size = (4096 if len(priors) > 3 else 1024) // (1 if is_exact else 2) * (1 + (attempt > 11))
        x, log_density = proposal.draw(size, attempt)
        values = _values(priors, x)
        branches = math.inf if is_exact else room
        budget.spend(size * likelihood.seconds(branches))
        logs, spread = likelihood.estimate(values, branches, attempt)
        check_possible(logs.max())
        room = min(max(room, int(power_of_two(2 * spread))), at.MAX_LANES)
        log_weight = logs + log_standard_normal(x) - log_density
        least = 20 + 4 * len(priors) ** 2
        weight, is_rough = tempered(log_weight, least)
        if not is_rough:
            weight = tempered(toward_tails(log_weight, _tracked(values, x, counts)), least)[0]
        proposal = Mixture.fitted(x, weight, wide) if priors else proposal
        settled += not is_rough or attempt > 16
        if settled > 1 or (settled and effective_size(weight) > size / 4):
            break
    return proposal, wide, room


def solve_on_points(
    likelihood: Likelihood, counts: list[int], budget: Budget, is_exact: bool, with_means: bool
) -> Solution:
    priors, seen = likelihood.model.free_priors, likelihood.seen
    proposal, wide, room = _adapt(likelihood, counts, budget, is_exact)
    each = likelihood.exact_seconds if is_exact else room * likelihood.filter.seconds
    each += likelihood.seen_seconds + 3e-8 * len(priors)
    size = 512 if is_exact else 128
    for attempt in range(100):
        total = size * tuning.REPLICATES
        budget.spend(total * each)
        x, log_density = proposal.draw(size, 100 + attempt, tuning.REPLICATES)
        values, masses = _values(priors, x), []  # type: ignore[var-annotated]
        log_weight, runs = log_standard_normal(x) - log_density - math.log(total), []
        if is_exact:
            log_weight = likelihood.exact(values, log_weight, masses)
        else:
            for replicate, part in enumerate(np.split(values, tuning.REPLICATES, axis=1)):
                seed = 100 + attempt * tuning.REPLICATES + replicate
                if seen.changing:
                    likelihood.filter.redraw_means(max(size * room // 8, 256), seed)
                samples = tuning.SHAPE_SAMPLES // tuning.REPLICATES
                runs.append(likelihood.sampled(part, np.full(size, room), seed, 0.05, samples))
            log_weight += likelihood.of_seen_blocks(values)
            log_weight += np.concatenate([run.log_likelihood for run in runs])
        share = np.exp(log_weight - log_weight.max())
        log_total, share = log_weight.max() + math.log(share.sum()), share / share.sum()
        tracked = _tracked(values, x, counts)
        pulls = influences(standardised(tracked, log_weight))
        if runs and with_means:
            pooled, of_means = mean_influences(np.concatenate([run.moments for run in runs]), share)
            pulls = np.hstack([pulls, of_means])
        parts = np.einsum(
            "rp,rps->rs", share.reshape(-1, size), pulls.reshape(-1, size, pulls.shape[1])
        )
        spread = parts.std(axis=0, ddof=1).max() * math.sqrt(tuning.REPLICATES)
        error = _STUDENT * tuning.STANDARD_ERRORS * spread + 2e-4
        if error + seen.error > budget.tolerance:
            growth = budget.plan(error, total * each, seen.error) / (total * each)
        if error + seen.error <= budget.tolerance:
            break
        if priors:
            weight = tempered(toward_tails(log_weight, tracked), 20 + 4 * len(priors) ** 2)[0]
            proposal = Mixture.fitted(x, weight, wide, most=8)
        growth = int(power_of_two(min(max(growth, 2), 8)))
        if total * growth <= (_MAX_POINTS if is_exact else _MAX_POINTS // 64):
            size *= growth
        elif not is_exact and room < at.MAX_LANES:
            room, each = room * 2, each * 2
        elif not budget.asked and not budget.has_settled:
            budget.has_settled = True
        else:
            budget.refuse(
                f"it would take over {_MAX_POINTS:,} points. About {1.3 * error:.2g} is in reach."
            )
    means = likelihood.filter.exact_marginals(masses) if masses else {}
    if runs and with_means:
        kept = np.concatenate([run.samples for run in runs])
        weight = np.repeat(share, len(kept) // total)
        means = likelihood.filter.sampled_marginals(pooled, kept, weight)
    points = scattered(priors, x, values, share)
    return assemble(likelihood, points, means, log_total, error, 0.0 if is_exact else total * room)


def scattered(
    priors: list[Prior], x: Array, values: Array, share: Array
) -> tuple[list[Marginal], Array, None, Array]:
    """Marginals from all the points, and the points thinned to a number worth keeping."""
    kept, mass = thin(share, 1 / tuning.STORED_POINTS, 0.5)
    axes = []
    for prior, latent, value in zip(priors, x, values, strict=True):
        mean, sd = moments(latent, share)
        low, high = max(latent[kept].min(), mean - 12 * sd), min(latent[kept].max(), mean + 12 * sd)
        nodes = np.linspace(
            low - sd / 4, high + sd / 4, min(int(4 * (high - low) / sd) + 4, _AXIS_NODES)
        )
        step = nodes[1] - nodes[0]
        at_nodes = share_between_nodes((latent - nodes[0]) / step, share, len(nodes))
        prior_mass = step * np.exp(log_standard_normal(nodes[None]))
        axes.append(
            Marginal(prior.value(nodes), at_nodes, prior_mass, prior.bounds, *moments(value, share))
        )
    return axes, mass / mass.sum(), None, values[:, kept]
