"""The loop that refines a grid until its error is within a tolerance."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from scipy import special

from gridsocl.engine.base import tuning
from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.prior import Prior, Shape
from gridsocl.engine.placing.grid import Grid

_MAX_ROUNDS = 40
_STANDARD_NORMAL = Prior(
    Shape(
        "norm", -math.inf, math.inf, special.ndtri, lambda p: -special.ndtri(p), direct=lambda x: x
    )
)


class Integral(NamedTuple):
    points: Array  # [dimension, point], on the latent scale
    mass: Array  # by point, summing to one
    log_total: float
    error: float


class GridTooLargeError(Exception):
    """Raised while flooding, to give up a grid."""


def refinements(
    grid: Grid, flood: Callable[[Grid], None], tolerance: float, gap_share: float
) -> Iterator[tuple[Grid, float]]:
    """Ever finer grids, each with its error. `flood` fills a grid's cells."""
    outside = tuning.OUTSIDE_SHARE * tolerance
    for _ in range(_MAX_ROUNDS):
        flood(grid)
        grid.measure()
        inside = grid.gap * gap_share + grid.unresolved
        yield grid, inside + grid.tails
        if grid.is_placed and inside < tolerance / 2:
            outside /= 4
        grid = grid.refined(min(0.5 * tolerance / gap_share, 0.1), 0.5 * tolerance, outside)


def integrate_on_grid(
    log_likelihood: Callable[[Array], Array],
    dimensions: int,
    tolerance: float,
    most_points: int = tuning.MAX_CELLS,
) -> Integral:
    """Integrate a smooth likelihood against a standard normal prior.

    `log_likelihood` takes latent points as [dimension, point]. The error covers the log total and
    each dimension's mean and sd, in sds. If `tolerance` needs a grid of over `most_points`, the
    result is the best smaller one, and its error is larger. The first, coarse scan always runs.
    """
    tried: list[tuple[Grid, float]] = []

    def flood(grid: Grid) -> None:
        def log_mass(points: Array, log_prior: Array) -> Array:
            if tried and len(grid) > most_points:
                raise GridTooLargeError
            return log_prior + log_likelihood(points)

        grid.flood(log_mass, tuning.SECONDS_PER_WAVE)

    aim = tolerance
    while not tried or (tried[-1][1] > aim and aim < 1):
        scan = Grid.scan([_STANDARD_NORMAL] * dimensions, [2] * dimensions)
        with suppress(GridTooLargeError):
            for grid, error in refinements(scan, flood, aim, tuning.SMOOTH_GAP_SHARE):
                tried.append((grid, error))
                if not error > aim:
                    break
        tried.sort(key=lambda pair: -pair[1])
        aim *= 10
    grid, error = tried[-1]
    return Integral(grid.points()[0], grid.mass, grid.log_total, error)
