"""Outcomes with a conjugate prior of their own, in the particle filter.

Each particle, a column of `lanes[slot, lane]`, holds their statistics for every *series*, which is
one arm in one context. Those include the prior's imagined values (see `engine.outcomes`).

A *listed* outcome has a few possible values and a Dirichlet prior, so a value's chance is its count
over the count of all. A Gaussian outcome has an unknown mean and variance. Its total and squares
are of gaps from a fixed centre, and its next value has Student's distribution, with

    ν = count + spare freedom,   location = centre + total / count,
    scale² = (squares - total² / count) (1 + 1 / count) / ν.

The *spare freedom* is the prior's degrees of freedom less the prior's count. So ν starts at the
prior's `SIGMA_FREEDOM`, which is above 2, and every variance is finite.

Source: Gelman et al. (2013), Bayesian Data Analysis, sections 3.3 (normal-inverse-χ²) and 3.4.
"""

import math
from typing import Final

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import vecmath
from gridsocl.engine.base.jit import Array, helper, inline
from gridsocl.engine.hidden.particles import (
    COLUMN,
    FIRST_STATISTIC,
    IS_COMMON,
    N_VALUES,
    OUTCOME_CENTRE,
    SPARE_FREEDOM,
    VALUE_SLOT,
    Runs,
    Task,
    draw_noise,
    lanes_in_use,
)

# The fields of an outcome's statistics. Each has a slot for every series.
_COUNT: Final = 0
_FIRST_VALUE: Final = 1  # of a listed outcome, which has a count for each of its values
_TOTAL: Final = 1  # of a Gaussian one
_SQUARES: Final = 2


@inline
def _slot(task: Task, outcome: int, field: int, series: int) -> int:
    return task.outcomes[outcome, FIRST_STATISTIC] + field * task.layout.n_series + series


@inline
def is_hidden(task: Task, outcome: int, row: Array) -> bool:
    return math.isnan(row[task.outcomes[outcome, COLUMN]]) and not row[at.NO_FEEDBACK]


@inline
def _position(task: Task, outcome: int, value: float) -> int:
    """Of the listed value that is nearest."""
    values = task.outcome_values[outcome]
    position = 0
    for later in range(1, task.outcomes[outcome, N_VALUES]):
        position += 2 * value > values[later - 1] + values[later]
    return position


@inline
def listed_chance(task: Task, lanes: Array, outcome: int, series: int, k: int, lane: int) -> float:
    """Of the value at position k."""
    count = lanes[_slot(task, outcome, _COUNT, series), lane]
    return lanes[_slot(task, outcome, _FIRST_VALUE + k, series), lane] / count


@inline
def _student(task: Task, lanes: Array, outcome: int, series: int, lane: int) -> tuple:
    """ν, the location, and ν times the square of the scale."""
    count = lanes[_slot(task, outcome, _COUNT, series), lane]
    total = lanes[_slot(task, outcome, _TOTAL, series), lane]
    scatter = lanes[_slot(task, outcome, _SQUARES, series), lane] - total * total / count
    freedom = count + task.outcome_values[outcome, SPARE_FREEDOM]
    location = task.outcome_values[outcome, OUTCOME_CENTRE] + total / count
    return freedom, location, scatter * (1 + 1 / count)


@helper
def weigh_value(
    task: Task, lanes: Array, outcome: int, series: int, value: float, out: Array
) -> None:
    """Multiply `out` by each particle's probability of the series giving `value`."""
    if task.outcomes[outcome, N_VALUES]:
        k = _position(task, outcome, value)
        for i in range(len(out)):
            out[i] *= listed_chance(task, lanes, outcome, series, k, i)
        return
    for i in range(len(out)):
        freedom, location, spread = _student(task, lanes, outcome, series, i)
        log_height = math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2)
        log_fall = (freedom + 1) / 2 * math.log1p((value - location) ** 2 / spread)
        out[i] *= math.exp(log_height - log_fall) / math.sqrt(math.pi * spread)


@helper
def draw_values(task: Task, runs: Runs, outcome: int) -> None:
    """Fill the outcome's slot from the series that each particle chose.

    Student's distribution is drawn by the polar method (Bailey 1994). For uniform U and V,
    t = sqrt(ν (U^(-2 / ν) - 1)) cos(π V).
    """
    lanes = runs.lanes
    n_values = task.outcomes[outcome, N_VALUES]
    out = lanes[task.outcomes[outcome, VALUE_SLOT]]
    draw_noise(task, runs, False)  # uniform, not normal
    if not n_values:
        vecmath.copy(lanes[at.NOISE, : lanes_in_use(runs)], lanes[at.RADIUS])
        draw_noise(task, runs, False)
    for i in range(lanes_in_use(runs)):
        # CHOSEN is -1 on unseen rows before this particle's learner began to play. Its draw is then
        # not used, so any series will do.
        series = max(int(lanes[at.CHOSEN, i]), 0)
        if n_values:
            left = lanes[at.NOISE, i]
            position = 0
            for k in range(n_values - 1):
                left -= listed_chance(task, lanes, outcome, series, k, i)
                position += left > 0
            out[i] = task.outcome_values[outcome, position]
        else:
            freedom, location, spread = _student(task, lanes, outcome, series, i)
            radius = math.sqrt(spread * (lanes[at.RADIUS, i] ** (-2 / freedom) - 1))
            out[i] = location + radius * math.cos(math.pi * lanes[at.NOISE, i])


@inline
def _add_to_series(
    task: Task, lanes: Array, outcome: int, series: int, value: float, i: int
) -> None:
    lanes[_slot(task, outcome, _COUNT, series), i] += 1
    if task.outcomes[outcome, N_VALUES]:
        lanes[_slot(task, outcome, _FIRST_VALUE + _position(task, outcome, value), series), i] += 1
    else:
        gap = value - task.outcome_values[outcome, OUTCOME_CENTRE]
        lanes[_slot(task, outcome, _TOTAL, series), i] += gap
        lanes[_slot(task, outcome, _SQUARES, series), i] += gap * gap


@helper
def add_value(task: Task, lanes: Array, outcome: int, series: int, value: float, lane: int) -> None:
    """To one particle's statistics. A common outcome tells of all the arms in its context."""
    n_told = task.layout.n_arms if task.outcomes[outcome, IS_COMMON] else 1
    for told in range(n_told):
        _add_to_series(task, lanes, outcome, series - series % n_told + told, value, lane)


@helper
def fill_moments(task: Task, runs: Runs, series: int) -> None:
    """For a reward that is the first outcome: fill each particle's `means` and `variances`.

    They are the posterior moments of the series' mean, in the reward family's units.
    """
    lanes = runs.lanes
    for i in range(lanes_in_use(runs)):
        count = lanes[_slot(task, 0, _COUNT, series), i]
        if task.outcomes[0, N_VALUES]:
            mean = 0.0
            square = 0.0
            for k in range(task.outcomes[0, N_VALUES]):
                units = (task.outcome_values[0, k] - task.family.offset) / task.family.unit
                chance = listed_chance(task, lanes, 0, series, k, i)
                mean += chance * units
                square += chance * units * units
            variance = (square - mean * mean) / (count + 1)
        else:
            freedom, location, spread = _student(task, lanes, 0, series, i)
            mean = (location - task.family.offset) / task.family.unit
            variance = spread / ((count + 1) * (freedom - 2) * task.family.unit**2)
        lanes[task.layout.means + series, i] = mean
        lanes[task.layout.variances + series, i] = variance
