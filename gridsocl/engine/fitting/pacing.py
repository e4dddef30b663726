"""Adds passes of the particle filter to fixed cells, until the error is within the tolerance.

A *cell* is one parameter point of a grid, a *run* is one filter at one such point, and a *pass* is
a round of runs in every cell (`passes`).

    error = the sampling error's bound + a fixed part that more particles do not shrink

The bound falls about as 1 / sqrt(particles), which says how large the next pass should be. It is a
standard error times Student's quantile, so it also depends on the variance's degrees of *freedom*.
The fixed part comes from the cells' spacing and reach, and from rounding within the filter.
Integrating the arms' means, given the seen rewards, has an error of its own. The tolerance must
cover that too, but it is added to the fit's error only later (`assembly`).

If no tolerance was asked for, `budget.plan` and `budget.settle` may loosen `budget.tolerance`.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from gridsocl.engine.base.budget import Budget
from gridsocl.engine.base.jit import Array
from gridsocl.engine.fitting.passes import Passes
from gridsocl.engine.placing import SampledError, coverage_factor

_QUANTILE_ERROR = 3e-5  # from drawing normal rewards among 65,536 quantiles
# Particles use conjugate priors for the arms' means, and their weights are then corrected to the
# real priors. A run rounds the means to p sds, so that particles share those corrections. That
# costs an error of about p^2 / 10, and a coarser rounding is quicker.
_ROUNDING_ERROR = 0.1
_ROUNDING_SHARE = 0.036  # of the tolerance, which makes p = 0.6 sqrt(tolerance)

# The next pass, as a multiple of those before it.
_MARGIN = 1.15  # a little over the forecast, since falling short costs another pass
_LEAST_GROWTH = 0.3  # a smaller pass would hardly move the error, and must still be judged
_MOST_GROWTH = 10  # a larger one would stake much work on a forecast from little
_FIRST_STEP = 0.2  # of a forecast beyond that most: Sobol points often beat the square-root law
_PLANNED_FREEDOM = 50  # a few heavy runs widen a bound, but will not once there are more
# A variance with less freedom is that of a lucky run or two, and forecasts far too much work.
_FEW_HEAVY_RUNS = 12
_MOST_GROWTH_AFTER_LUCK = 3


class Verdict(NamedTuple):
    """What the passes so far have come to."""

    z: Array  # [axis, cell]: each parameter, or a stand-in if it has no sd, in sds from its mean
    sampled: SampledError
    of_cells: float = 0.0  # the error of the cells themselves
    needs_other_cells: bool = False  # whether that leaves too little for the sampling


def add_passes(
    passes: Passes,
    budget: Budget,
    wanted: Array,
    judge: Callable[[], Verdict],
    neighbours: Array | None = None,
) -> tuple[Verdict, float]:
    """Sample until the tolerance is met, or until the `judge` asks for other cells.

    Parameters
    ----------
    passes, budget
        What to add to, and what pays for it.
    wanted : [cell]
        The particles of the first pass.
    judge
        Is called after each pass.
    neighbours
        As for `Passes.allocate`.

    Returns
    -------
    verdict
        The last.
    error
        Of the cells and the sampling together.
    """
    seconds_per_particle = passes.likelihood.filter.seconds
    of_seen_means = passes.likelihood.seen.error
    while True:
        budget.spend(seconds_per_particle * wanted.sum())
        of_rounding = _ROUNDING_SHARE * budget.tolerance
        passes.add(wanted, rounding=math.sqrt(of_rounding / _ROUNDING_ERROR))
        verdict = judge()
        if passes.drop_outdone(verdict.sampled):  # Early passes may add more noise than they save.
            verdict = judge()
        fixed = verdict.of_cells + _QUANTILE_ERROR + of_rounding
        error = fixed + verdict.sampled.bound
        if verdict.needs_other_cells or error + of_seen_means <= budget.tolerance:
            return verdict, error

        variance = verdict.sampled.variance
        # `hoped` is the variance that the particles so far would have given, in these shares.
        shares, hoped = passes.allocate(verdict.z, variance, neighbours)
        seconds = passes.particles * seconds_per_particle
        hoped_bound = float(coverage_factor(_PLANNED_FREEDOM)) * math.sqrt(hoped.max())
        needed = budget.plan(hoped_bound, seconds, fixed + of_seen_means) / seconds
        # The passes so far count for less than their size, as they were shared out less well.
        worth = min(hoped.max() / variance.max(), 1)
        growth = min(_growth(_MARGIN * needed - worth), max(budget.left / seconds, _LEAST_GROWTH))
        if verdict.sampled.freedom[variance.argmax()] < _FEW_HEAVY_RUNS:
            growth = min(growth, _MOST_GROWTH_AFTER_LUCK)
        if growth * seconds > budget.left:
            budget.settle()
        if error + of_seen_means <= budget.tolerance:  # It may have settled for more.
            return verdict, error
        wanted = shares * passes.particles * growth


def _growth(missing: float) -> float:
    """The next pass as a multiple of those so far, if `missing` times as many seem needed."""
    if missing < _MOST_GROWTH:
        return max(missing, _LEAST_GROWTH)
    return min(_FIRST_STEP * missing, _MOST_GROWTH)
