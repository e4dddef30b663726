"""Places each subject's latent grid, and refines them all until the group's posterior settles."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from gridsocl.analysis.populations import LATENT_REACH, Population
from gridsocl.cohort.fits import CohortFit
from gridsocl.cohort.workers import run_jobs
from gridsocl.engine.grid import Axis, Grid
from gridsocl.engine.hierarchy import Integrator, Table, Weighted
from gridsocl.engine.prior import Link
from gridsocl.engine.refinement import moments
from gridsocl.engine.restore import log_likelihood_on
from gridsocl.errors import InputError, LimitError
from gridsocl.posterior import Posterior

TOLERANCE = 0.05
_MAX_CELLS = 1 << 28
_FIRST_SIZE = {1: 64, 2: 32, 3: 24, 4: 16}
_SECONDS_PER_PRODUCT = 6e-11


@dataclass(frozen=True)
class Pool:
    names: list[str]  # the free parameters, in the tables' order
    tables: list[Table]
    points: Weighted
    shrunken: list[list[np.ndarray]]  # [subject][axis]
    error: float


def _table(job: tuple[Posterior, list[np.ndarray], dict[str, np.ndarray]]) -> Table:
    fit, nodes, values = job
    axes = {
        name: Axis(Link(), v, v, np.ones(len(v)), np.zeros(len(v))) for name, v in values.items()
    }
    grid = Grid(fit.solution.grid.axes | axes)
    logs = log_likelihood_on(fit.model.problem(fit.trials)[0], fit.solution, grid)
    return Table.of(nodes, logs.reshape([len(x) for x in nodes]))


def _ends(x: np.ndarray, mass: np.ndarray) -> tuple[float, float]:
    """A range that holds a shrunken posterior with room to spare, or more if it was cut off."""
    kept, span = np.flatnonzero(mass > 1e-7), x[-1] - x[0]
    start = x[max(kept[0] - 1, 0)] - span / 4 * (mass[0] > 1e-6)
    stop = x[min(kept[-1] + 1, len(x) - 1)] + span / 4 * (mass[-1] > 1e-6)
    return max(start, -2 * LATENT_REACH), min(stop, 2 * LATENT_REACH)


def pool(
    fits: CohortFit,
    population: Population,
    tolerance: float | None = None,
    time_limit: float = 600,
    **workers: Any,
) -> Pool:
    model, tolerance, subjects = fits.model, tolerance or TOLERANCE, list(fits.values())
    names = [name for name in model.engine_priors if name in model.free]
    if len(subjects) < 2 or not names:
        reasons = "".join(f" {subject}: {why}" for subject, why in list(fits.failed.items())[:1])
        raise InputError(f"A group needs two fitted subjects and a free parameter.{reasons}")
    own = np.array(
        [
            [fit.solution.marginal(n).curve.quantile([1e-5, 0.5, 1 - 1e-5]) for n in names]
            for fit in subjects
        ]
    )
    for i, name in enumerate(names):
        own[:, i] = population.latent(model.priors[name].cdf(own[:, i]))
    # A group can draw a subject beyond where the subject's own data would.
    centre = own[..., 1].mean(axis=0)
    ranges = np.stack(
        [np.minimum(own[..., 0], centre) - 0.3, np.maximum(own[..., 2], centre) + 0.3], -1
    )
    integrator = Integrator.around(own[..., 1], population.location_sd, population.scale_sd)
    size, spent = _FIRST_SIZE[len(names)], 0.0

    def spend(points: int) -> None:
        nonlocal spent
        cells = len(subjects) * size ** len(names)
        spent += points * (cells * _SECONDS_PER_PRODUCT + len(subjects) * 2e-7)
        if cells > _MAX_CELLS or spent > time_limit:
            raise LimitError(
                f"A group of {len(subjects)} with the learner {model.learner!r} cannot reach a "
                f"tolerance of {tolerance:g} within the limits of time and memory. Raise "
                "`tolerance` or `time_limit`, or fix a parameter."
            )

    def tabulate() -> list[Table]:
        spend(2048)
        nodes = np.linspace(ranges[..., 0], ranges[..., 1], size, axis=-1).copy()
        values = {
            name: population.value(model.priors[name], nodes[:, i]) for i, name in enumerate(names)
        }
        jobs = [
            (fit, list(nodes[s]), {n: v[s] for n, v in values.items()})
            for s, fit in enumerate(subjects)
        ]
        found = dict(run_jobs(_table, jobs, description="tabulating", **workers))
        return [found[s] for s in range(len(jobs))]

    tables = tabulate()
    rough = integrator.adapt(tables)
    before = _shrink(rough, tables)
    while True:
        ranges = np.array([[*map(_ends, t.nodes, m)] for t, m in zip(tables, before, strict=True)])
        size = 4 * math.ceil(size * 1.25 / 4)
        coarse, tables = tables, tabulate()
        points = rough.under(tables)
        after = _shrink(points, tables)
        grid_error = max(
            np.abs(points.gaps(rough.statistics())).max(),
            *map(_subject_gap, coarse, before, tables, after),
        )
        if grid_error <= tolerance / 2:
            break
        rough = integrator.adapt(tables)
        before = _shrink(rough, tables)
    points = integrator.integrate(tables, tolerance - grid_error, spend)
    hidden_error = math.sqrt(sum(fit.error**2 for fit in subjects if fit.methods))
    return Pool(
        names, tables, points, _shrink(points, tables), points.error + grid_error + hidden_error
    )


def _shrink(points: Weighted, tables: list[Table]) -> list[list[np.ndarray]]:
    weight = points.weight
    return [table.shrunken(points.hypers, weight) for table in tables]


def _subject_gap(
    old: Table, before: list[np.ndarray], new: Table, after: list[np.ndarray]
) -> float:
    was, now = (np.array([*map(moments, t.nodes, m)]) for t, m in ((old, before), (new, after)))
    cut_off = max(mass[[0, -1]].sum() for mass in after)
    return float((np.abs(was - now) / np.maximum(now[:, 1:], 1e-9)).max() + 10 * cut_off)
