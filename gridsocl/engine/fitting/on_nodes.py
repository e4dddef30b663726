"""Fits one learner on every cell of given axes: a user's own nodes, or none if nothing is free.

A cell is one node on each axis. By the trapezoid rule, a node's prior mass is the prior's density
times half the distance between its neighbours, or half that to its one neighbour at an end. Then

    a cell's mass = its likelihood × the product of its nodes' prior masses

and the masses sum to the evidence. A likelihood that cannot be summed exactly is estimated by
`passes` of the particle filter. The nodes are never refined, so their error is measured as the
largest difference from the automatic fit.

Beside the parameters' `axes`, a fit has marginals for the arms' mean rewards, in `means`, and for
the count of unseen trials before each block, in `earlier`. A *branch* is one way that a block's
hidden trials may have gone, and an exact sum visits them all.
"""

import math
from collections.abc import Mapping

import numpy as np

from gridsocl.engine.base import tuning
from gridsocl.engine.base.budget import Budget
from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.marginal import Marginal
from gridsocl.engine.fitting.assembly import assemble
from gridsocl.engine.fitting.likelihood import Likelihood, check_possible
from gridsocl.engine.fitting.pacing import Verdict, add_passes
from gridsocl.engine.fitting.passes import Passes
from gridsocl.engine.fitting.solution import Points, Solution
from gridsocl.engine.placing import standardised
from gridsocl.engine.problem import Problem
from gridsocl.errors import InputError

_MOST_CELLS = 4 * tuning.MAX_CELLS  # these need no lookup or neighbours, so more fit in memory
_SECONDS_PER_CELL_AND_AXIS = 4e-8  # to lay it out and sum it
_FIRST_PARTICLES = 1 << 14  # over all cells: enough to see how variable their weights are
_FIRST_PARTICLES_IN_A_CELL = 2 * tuning.FIRST_PARTICLES
_FLOATING_POINT_ERROR = 1e-12  # of an exact sum
_LEAST_MASS = 1e-300  # keeps a log finite


def solve_on_nodes(
    problem: Problem,
    own: Mapping[int, tuple[Array, Array]],
    best: Solution,
    tolerance: float | None,
    time_limit: float,
) -> Solution:
    """Fit by the trapezoid rule on a user's nodes.

    Parameters
    ----------
    problem
        What to fit.
    own
        For some free parameters, by position: their nodes, and the prior's density at each.
    best
        The automatic fit. It gives the other parameters' nodes, and the error is the gap to it.
    tolerance
        Bounds only the error of sampling hidden trials. The result's error also has the nodes' own,
        so it may be larger, and the caller must check it.
    time_limit
        In seconds of the cost model.

    Returns
    -------
    Solution
    """
    axes = list(best.axes)
    for index, (values, density) in own.items():
        width = np.gradient(values)
        width[[0, -1]] /= 2
        axes[index] = axes[index]._replace(values=values, prior_mass=density * width)
    size = math.prod(len(axis.values) for axis in axes)
    if size > _MOST_CELLS:
        raise InputError(f"The grid has {size:,} cells, and the limit is {_MOST_CELLS:,}.")
    budget = Budget(tolerance, time_limit, problem.describe())
    found = solve_on_cells(Likelihood(problem), axes, budget, is_exact=not best.particles)

    gaps = [abs(found.log_evidence - best.log_evidence)]
    for ours, theirs in zip([found.axes, *found.means], [best.axes, *best.means], strict=True):
        gaps += map(_gap, ours, theirs)
    gaps += map(_gap, found.earlier, best.earlier)
    found.error = best.error + max(gaps)
    found.axes = list(map(_with_moments_of, found.axes, best.axes))
    found.means = [
        list(map(_with_moments_of, ours, theirs))
        for ours, theirs in zip(found.means, best.means, strict=True)
    ]
    return found


def _gap(ours: Marginal, theirs: Marginal) -> float:
    """The larger difference, in the mean or in the sd, as a share of their sd."""
    if not 0 < theirs.sd < math.inf:
        return 0.0
    return max(abs(ours.mean - theirs.mean), abs(ours.sd - theirs.sd)) / theirs.sd


def _with_moments_of(ours: Marginal, theirs: Marginal) -> Marginal:
    """Ours, without any moment that theirs lacks. A sum on nodes would make it look finite."""
    return ours.with_moments(math.isfinite(theirs.mean) + math.isfinite(theirs.sd))


def solve_on_cells(
    likelihood: Likelihood, axes: list[Marginal], budget: Budget, is_exact: bool
) -> Solution:
    """Sum over every cell of the `axes`, with their `prior_mass`. Their own error is left out."""
    shape = [len(axis.values) for axis in axes]
    cells = math.prod(shape)
    budget.spend(cells * len(axes) * _SECONDS_PER_CELL_AND_AXIS)
    budget.spend(cells * (likelihood.exact_seconds if is_exact else likelihood.seen_seconds))
    nodes = np.indices(shape, np.int32).reshape(len(axes), cells)
    values = np.empty(nodes.shape)
    log_prior = np.zeros(cells)
    for index, axis in enumerate(axes):
        values[index] = axis.values[nodes[index]]
        log_prior += np.log(np.maximum(axis.prior_mass, _LEAST_MASS))[nodes[index]]

    if is_exact:
        log_mass, branch_masses = likelihood.exact(values, log_prior)
        check_possible(log_mass.max())
        means = likelihood.filter.exact_marginals(branch_masses) if branch_masses else {}
        error = _FLOATING_POINT_ERROR
        particles = 0.0
    else:
        passes, error = _sample(likelihood, values, log_prior, budget)
        log_mass = passes.log_mass
        means = passes.marginals()
        particles = passes.particles

    peak = log_mass.max()
    mass = np.exp(log_mass - peak)
    log_total = peak + math.log(mass.sum())
    mass /= mass.sum()
    marginals = [
        Marginal.of(axis.values, np.bincount(row, mass), axis.prior_mass, axis.bounds)
        for axis, row in zip(axes, nodes, strict=True)
    ]
    points = Points(marginals, mass, nodes, scattered=None)
    return assemble(likelihood, points, means, log_total, error, particles)


def _sample(
    likelihood: Likelihood, values: Array, log_prior: Array, budget: Budget
) -> tuple[Passes, float]:
    """Passes on the cells at `values[axis, cell]` that meet the tolerance, and their error."""
    cells = len(log_prior)
    passes = Passes(likelihood, values, log_prior, variance=np.zeros(cells), seed=0)

    def judge() -> Verdict:
        check_possible(passes.log_mass.max())
        z = standardised(values, passes.log_mass)
        return Verdict(z, passes.error(z, with_means=True))

    wanted = np.full(cells, max(_FIRST_PARTICLES / cells, _FIRST_PARTICLES_IN_A_CELL))
    return passes, add_passes(passes, budget, wanted, judge)[1]
