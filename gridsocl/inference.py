"""`infer`: checks what the user passed, and hands it to the engine."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from gridsocl.engine.grid import Axis, Grid
from gridsocl.engine.methods import MAX_ARRAY
from gridsocl.engine.solve import TIME_LIMIT, Solver
from gridsocl.errors import InputError
from gridsocl.model import Model
from gridsocl.posterior import Posterior
from gridsocl.trials import Trials

TIGHTEST = 1e-8


def infer(
    trials: Trials,
    model: Model | None = None,
    *,
    tolerance: float | None = None,
    time_limit: float = TIME_LIMIT,
    grid: Mapping[str, ArrayLike] | None = None,
) -> Posterior:
    """The posterior of the learner, the arms and the hidden trials.

    Without a `model`, `Model.from_data(trials)` is used. `tolerance` bounds `posterior.error`:
    by default 0.001, or 0.01 where hidden trials cannot be enumerated. Work forecast to take over
    `time_limit` seconds raises `LimitError`. `grid` maps some of the learner's parameters to your
    own nodes; the error is then measured against the automatic grid, and is bounded only by a
    `tolerance` that you give.
    """
    if not isinstance(trials, Trials):
        raise InputError("`infer` takes one learner's Trials. Use `fit_cohort` for several.")
    model = model or Model.from_data(trials)
    check_limits(tolerance, time_limit)
    solver = Solver(model.problem(trials)[0], tolerance, time_limit)
    if grid is None:
        return Posterior(trials, model, solver.solve())
    axes = {name: _own_axis(model, name, nodes) for name, nodes in grid.items()}
    best = solver.solve()
    own = Grid(best.grid.axes | axes)
    if own.size > MAX_ARRAY:
        raise InputError(f"The grid has {own.size:,} cells, and the limit is {MAX_ARRAY:,}.")
    solution = solver.solve_on(own, best)
    if tolerance and solution.error > tolerance:
        raise InputError(
            f"On this grid the error is {solution.error:.2g}, above the tolerance. Add nodes, "
            "widen their range, or leave `grid` out."
        )
    return Posterior(trials, model, solution)


def log_evidence(
    trials: Trials, model: Model, *, tolerance: float | None = None, time_limit: float = TIME_LIMIT
) -> float:
    """`infer(...).log_evidence` alone, by default to 0.01 nats, which takes a much smaller grid."""
    check_limits(tolerance, time_limit)
    solver = Solver(model.problem(trials)[0], tolerance or 0.01, time_limit, evidence_only=True)
    return float(solver.solve().log_evidence)


def check_limits(tolerance: float | None, time_limit: float) -> None:
    if tolerance is not None and not TIGHTEST <= tolerance <= 0.5:
        raise InputError(f"The tolerance must be between {TIGHTEST:g} and 0.5, not {tolerance:g}.")
    if not time_limit > 0:
        raise InputError(f"The time limit must be above 0 seconds, not {time_limit:g}.")


def _own_axis(model: Model, name: str, nodes: ArrayLike) -> Axis:
    if name not in model.free:
        raise InputError(f"A grid can set {', '.join(model.free)}, but not {name}.")
    prior, values = model.engine_priors[name], np.unique(np.asarray(nodes, float))
    lower, upper = prior.link.lower, prior.link.upper
    if len(values) < 3 or not (np.isfinite(values) & (values >= lower) & (values <= upper)).all():
        raise InputError(f"The grid of {name} needs three or more nodes in [{lower:g}, {upper:g}].")
    # The kernels tell that a rule is unused by a zero in its last lane, so no node is quite zero.
    return Axis.at(prior, np.where(values == 0, 1e-300, values))
