"""Fits one learner on a grid whose cells' likelihoods are sampled by the particle filter.

The evidence is the trapezoid rule's sum of prior mass times likelihood, over the cells that matter.
Each likelihood is unbiased, so the sum is too, but for the rule's own error and for
`Passes.drop_outdone`, which selects passes by their results. A fit repeats:

1. `_place` *floods* ever finer grids: it scores cells, and adds the neighbours of the heavy ones.
   Each cell gets one short run, its *pilot*, since most cells of most grids need little precision.
   This ends on a grid that is *placed*, or has the spacing that the posterior asks for.
2. *Passes* of longer runs go to the cells that matter most, which is what makes this faster than
   the sampler when there are few parameters. After each, `_judge` measures the error.
3. If the cells' part of that leaves too little of the tolerance, `_refine` goes back to step 1.

    error ≈ max(a share of the gap, roughness) + tails + the sampling error's bound

The *gap* is the change in the log total, a mean or an sd when every other node is dropped.
*Roughness* is the error from steps in the likelihood, such as a greedy learner has in alpha when
beta is large (`placing.roughness`). *Tails* is what may lie outside the cells (`placing.grid`). The
first two are as noisy as the sum itself, so only what stands clear of the noise counts.

An *aim* is the bound that the next grid is built to meet, for one part of its error. *Unresolved*
is an exact grid's error from sharp second differences of the log mass. Here its aim only sets the
next grid's spacing, and it is left out of the stated error. A *zoom* is how many times closer an
axis' nodes become.

`budget.tolerance` can loosen during a fit. If none was asked for, `budget.plan` or `budget.settle`
changes it to a fallback when the default would take more seconds than the budget's `patience`.
Seconds are counted by a cost model, and not by the clock.
"""

import math
from collections.abc import Sequence

import numpy as np

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import tuning
from gridsocl.engine.base.budget import Budget
from gridsocl.engine.base.jit import Array
from gridsocl.engine.fitting.assembly import FEWEST_PARTICLES_IN_A_RUN, assemble
from gridsocl.engine.fitting.likelihood import Likelihood
from gridsocl.engine.fitting.on_grid import check_ends
from gridsocl.engine.fitting.pacing import Verdict, add_passes
from gridsocl.engine.fitting.passes import Passes
from gridsocl.engine.fitting.pilot import Pilot
from gridsocl.engine.fitting.solution import Points, Solution
from gridsocl.engine.placing import (
    MOST_ROUNDS,
    Aims,
    Dimension,
    Grid,
    GridTooLargeError,
    gap_share_for,
    next_grid,
    roughness_of_tails,
    zooms_for_kinks,
    zooms_for_steps,
)

# Levels of the relative variance of one particle's weight.
_NEARLY_EXACT = 0.03  # a few particles do, and no run collapses
_QUIET = 0.1  # a pilot's gap is the grid's, and not noise
_NOISY = 1.0  # the unresolved error is noise
_VERY_NOISY = 4.0  # noise would hide a gap from the passes
_TOO_NOISY = 0.5  # of a pilot's particles: its runs cannot place a grid

# A pilot's particles.
_PILOT_GROWTH = 4  # the factor by which they rise if it is too noisy, or fall if it is nearly exact
_PILOT_GROWTH_FOR_TAILS = 2  # after too much was left out, since noise stops a flood early
_STANDARD_ERRORS = 3  # in a stated error, as it is forecast from a pilot

# Aims while pilots place a grid, as shares of the tolerance.
_FIRST_GAP = 1.5  # most of a gap is not error
_FIRST_UNRESOLVED = 1.0
_FIRST_OUTSIDE = 1 / 40  # noise stops a flood early, so it aims well below an exact one

# Aims and limits once passes have measured it, also as shares of the tolerance.
_LATER_GAP = 1 / 3
_LATER_UNRESOLVED = 1 / 5
_MOST_TAILS = 1 / 10
_MOST_AT_ENDS = 1 / 4  # `_refine` refuses a fit if more lies where a prior cannot be computed
_MOST_OF_CELLS = 0.6  # a finer grid is cheaper than sampling to within the rest
_MOST_OF_CELLS_AT_END = 0.7  # unless the sampling is already there
_NEARLY_DONE = 0.95  # the rest is for rounding, and for summing out the arms' means

# Going from one grid to the next.
_LOOSEST_GAP = 0.03  # that is aimed at, whatever the tolerance
_ROUNDS_TO_MEET_GAP = 3  # then the passes judge it
_WIDENING = 30  # how many times less is left out, after tails above their limit

# What noise can explain, in standard errors.
_NOISE_IN_GAP = 2.5
_NOISE_IN_ROUGHNESS = 2.0

_LEAST_NOISE = 1e-12  # in a gap: that of floating point, so that there is always some
# A gap counts for this much of what it does on an exact grid. Steps, which make a gap understate
# the error, are measured apart here, but only in the posterior's outskirts. One in its bulk adds to
# the grid's stated error only through this discounted gap.
_GAP_DISCOUNT = 0.5

# The first pass, in pilots: some in every cell, and more where they matter.
_FIRST_EVEN = 0.5
_FIRST_BY_NEED = 2.0
_PILOT_AND_FIRST_PASS = 1 + _FIRST_EVEN + _FIRST_BY_NEED
_FIRST_IF_EXACT = 0.3  # the share of it that is run where the weights do not vary
# A few hundred particles can miss the rare heavy weights, and so understate their own error. So a
# first pass is scaled up to this long, which is less than the Python around a second pass takes.
_LEAST_FIRST_SECONDS = 1.5e-4
_SEEDS_PER_ROUND = 1000  # each pass takes one, so that the passes of two grids share none


def solve_on_sampled_grid(
    likelihood: Likelihood, dimensions: Sequence[Dimension], budget: Budget, with_means: bool
) -> Solution:
    """Fit by the trapezoid rule on sampled likelihoods.

    Parameters
    ----------
    likelihood, budget
        What to fit, and how well.
    dimensions
        One for each free parameter.
    with_means
        Whether the error must cover the arms' means.

    Returns
    -------
    Solution
    """
    try:
        return _Fit(likelihood, dimensions, budget, with_means).solve()
    except GridTooLargeError as cause:
        budget.refuse(str(cause))


class _Fit:
    """The grid, and what its rounds have learned of the particles and the cells that it needs."""

    def __init__(
        self,
        likelihood: Likelihood,
        dimensions: Sequence[Dimension],
        budget: Budget,
        with_means: bool,
    ) -> None:
        self.likelihood = likelihood
        self.budget = budget
        self.with_means = with_means
        self.grid = Grid.scan(dimensions)
        # The share of a gap that is counted as error, which is less if the integrand is smooth.
        self.gap_share = gap_share_for(dimensions, likelihood.model.graph.is_smooth)
        self.round = 0
        self.particles = tuning.FIRST_PARTICLES  # in a pilot's run
        self.variance = 0.0  # of one particle's weight, averaged over the posterior
        self.widening = 1  # how many times less than at first the cells may leave out
        self.has_zoomed_for_kinks = False

    def solve(self) -> Solution:
        while True:
            pilot = self._place()
            grid = self.grid
            seed = _SEEDS_PER_ROUND * self.round
            self.passes = Passes(self.likelihood, *grid.points(), pilot.variance, seed)
            wanted = self._first_pass()
            verdict, error = add_passes(
                self.passes, self.budget, wanted, self._judge, grid.neighbours
            )
            if not verdict.needs_other_cells:
                break
            self._refine(verdict)
        axes, nodes = grid.marginals()
        points = Points(axes, grid.sums.mass, nodes, None)
        means = self.passes.marginals() if self.with_means else {}
        particles = self.passes.particles
        return assemble(self.likelihood, points, means, grid.sums.log_total, error, particles)

    def _place(self) -> Pilot:
        """Flood grids with pilots, until one is placed by runs that were long enough."""
        while self.round < MOST_ROUNDS:
            self.round += 1
            grid = self.grid
            pilot = Pilot(self.likelihood, self.budget, grid, self.particles)
            self.variance = pilot.flood()
            if self._is_too_noisy_for(self.particles):
                self._lengthen_pilots(pilot.is_variance_sure)
                grid.is_placed = False
            elif self.round == 1 and self.variance < _NEARLY_EXACT:
                self.particles //= _PILOT_GROWTH
            aims = self._placing_aims()
            if grid.is_placed and not self._is_too_coarse(aims):
                aims = aims._replace(least_zooms=self._zooms_for_kinks())
                if not aims.least_zooms:
                    # A noisy run can make its cell look too light, so flood on past those in doubt.
                    if self.variance > _NEARLY_EXACT:
                        pilot.widen()
                    return pilot
            self.grid = next_grid(grid, aims)
        self.budget.refuse("the grid does not converge.")

    def _is_too_noisy_for(self, particles: int) -> bool:
        """Whether pilots of this many cannot place a grid, and a run has room for more."""
        return self.variance > _TOO_NOISY * particles and particles < at.MAX_LANES

    def _lengthen_pilots(self, is_variance_sure: bool) -> None:
        """Give them more particles, or refuse the fit if its forecast exceeds the time limit.

        They grow by one step, and the next round measures the variance again. `enough` is only for
        the forecast.
        """
        seconds_per_particle = self.likelihood.filter.seconds
        bound = _STANDARD_ERRORS * math.sqrt(self.variance)  # of one particle
        seconds_of_passes = self.budget.plan(bound, seconds_per_particle)
        enough = self.particles
        while self._is_too_noisy_for(enough):
            enough *= _PILOT_GROWTH
        seconds_of_pilot = self.grid.count * enough * seconds_per_particle
        # However they then fare, a pilot that is long enough and a first pass must be run.
        self.budget.require(_PILOT_AND_FIRST_PASS * seconds_of_pilot)
        # `plan` is slow to refuse, as an early forecast may be far too gloomy. This one is firm if
        # the runs kept enough effective particles to measure their variance.
        if is_variance_sure:
            self.budget.require(seconds_of_pilot + seconds_of_passes)
        self.particles = min(_PILOT_GROWTH * self.particles, at.MAX_LANES)

    def _placing_aims(self) -> Aims:
        """Bounds for the parts of the next grid's error, while pilots are placing it."""
        tolerance = self.budget.tolerance
        gap = min(_FIRST_GAP * tolerance, _LOOSEST_GAP)
        is_noisy = self.variance > _NOISY
        # A run needs more particles than `variance` to keep an effective one, and each cell needs a
        # few runs, so noise makes every cell dear. But a tolerance tighter than the fallback asks
        # for many more particles than that in all, so its cells are nearly free.
        are_cells_dear = is_noisy and tolerance >= tuning.SETTLED_TOLERANCE
        if self.variance > _VERY_NOISY and not are_cells_dear:
            # The passes could not tell a gap from such noise, so it is made negligible beforehand.
            # A gap falls exponentially, so the square costs only about twice the cells.
            gap = min(gap, tolerance**2)
        outside = _FIRST_OUTSIDE * tolerance / self.widening
        unresolved = self._unresolved_aim(_FIRST_UNRESOLVED)
        return Aims(gap, unresolved, outside, are_cells_dear=are_cells_dear)

    def _zooms_for_kinks(self) -> list[float]:
        """Closer nodes along axes in which something that the learner computes has a corner.

        Its posterior mean is later summed over these cells, and converges slowly at a corner. The
        likelihood may not show that, so nothing measures the gain, and this is done only once.
        """
        if self.has_zoomed_for_kinks:
            return []
        self.has_zoomed_for_kinks = True
        particles = self.particles * _PILOT_AND_FIRST_PASS
        seconds = particles * self.likelihood.filter.seconds + self.grid.seconds_per_cell
        return zooms_for_kinks(self.grid, self.budget.tolerance, seconds)

    def _is_too_coarse(self, aims: Aims) -> bool:
        """Whether the pilot's gap is over its aim, where a pilot is quiet enough to tell."""
        can_tell = self.variance < _QUIET and self.round <= _ROUNDS_TO_MEET_GAP
        return can_tell and self.grid.gap * self.gap_share > aims.gap

    def _unresolved_aim(self, share: float) -> float:
        """That share of the tolerance, or no bound if the unresolved error is only noise."""
        return share * self.budget.tolerance if self.variance < _NOISY else math.inf

    def _first_pass(self) -> Array:
        """The particles for each cell."""
        grid = self.grid
        need = self.passes.first_need(grid.sums.mass, grid.standardised(), grid.neighbours)
        pilots = _FIRST_EVEN + _FIRST_BY_NEED * need / need.mean()
        particles = max(self.particles, FEWEST_PARTICLES_IN_A_RUN)
        wanted = particles * pilots * min(_FIRST_IF_EXACT + self.variance, 1)
        seconds = wanted.sum() * self.likelihood.filter.seconds
        return wanted * max(_LEAST_FIRST_SECONDS / seconds, 1)

    def _judge(self) -> Verdict:
        """Measure the grid on the passes' masses, and say whether its own error is too large."""
        grid = self.grid
        budget = self.budget
        grid.log_mass[:] = self.passes.log_mass
        grid.measure()
        z = grid.standardised()
        verdict = Verdict(z, self.passes.error(z, self.with_means))
        gap = max(grid.gap - _noise_in_gap(verdict), 0)
        of_gap = _GAP_DISCOUNT * self.gap_share * gap
        of_cells = max(of_gap, self._roughness(verdict).max()) + grid.tails
        is_nearly_done = of_cells + verdict.sampled.bound < _NEARLY_DONE * budget.tolerance
        most_of_cells = _MOST_OF_CELLS_AT_END if is_nearly_done else _MOST_OF_CELLS
        # A finer grid starts afresh, so it would take at least as long again.
        if of_cells >= most_of_cells * budget.tolerance and 2 * budget.spent > budget.patience:
            budget.settle()
        # The test is made again, as settling may have loosened the tolerance.
        needs_other_cells = of_cells >= most_of_cells * budget.tolerance
        return verdict._replace(of_cells=of_cells, needs_other_cells=needs_other_cells)

    def _roughness(self, verdict: Verdict) -> Array:
        """By axis: the likely error from steps along it, beyond what noise explains.

        Steps along one axis bear on the sd of each other parameter, and the worst counts. Noise in
        the cells adds its variance to a squared roughness, and the sd's own sampling variance
        stands for that. With k standard errors allowed,

            error[axis]² = max over other of (roughness[axis, other]² - k² variance of sd[other]).
        """
        n_axes = len(verdict.z)
        # The statistics are the log total, then each mean, then each sd.
        variance_of_sds = verdict.sampled.variance[1 + n_axes : 1 + 2 * n_axes]
        # Only the posterior's outskirts are searched, as its smooth bulk could pass for rough.
        roughness = roughness_of_tails(self.grid.nodes.T, self.grid.sums.mass, verdict.z)
        excess = np.square(roughness) - _NOISE_IN_ROUGHNESS**2 * variance_of_sds
        return np.sqrt(excess.max(axis=1, initial=0))

    def _refine(self, verdict: Verdict) -> None:
        """Go on to a finer or wider grid, since the passes found this one wanting."""
        tolerance = self.budget.tolerance
        check_ends(self.grid, self.budget, _MOST_AT_ENDS * tolerance)
        if self.grid.tails > _MOST_TAILS * tolerance:
            self.widening *= _WIDENING
            self.particles = min(_PILOT_GROWTH_FOR_TAILS * self.particles, at.MAX_LANES)
        aims = Aims(
            gap=_LATER_GAP * tolerance,
            unresolved=self._unresolved_aim(_LATER_UNRESOLVED),
            outside=self._placing_aims().outside,
            noise=_noise_in_gap(verdict),
            least_zooms=zooms_for_steps(self._roughness(verdict), tolerance),
        )
        self.grid = next_grid(self.grid, aims)


def _noise_in_gap(verdict: Verdict) -> float:
    return _NOISE_IN_GAP * math.sqrt(verdict.sampled.variance.max()) + _LEAST_NOISE
