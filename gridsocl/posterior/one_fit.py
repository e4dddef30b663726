"""The fit of one model, whose arguments have been checked."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from gridsocl import engine
from gridsocl.data import Trials
from gridsocl.engine import tuning
from gridsocl.errors import InputError
from gridsocl.model import Model
from gridsocl.posterior.posterior import Posterior


def infer_part(
    trials: Trials,
    model: Model,
    *,
    tolerance: float | None = None,
    time_limit: float = tuning.TIME_LIMIT,
    grid: Mapping[str, ArrayLike] | None = None,
    workers: int | None = None,
) -> Posterior:
    """`infer` for a part of the data, which may lack rows that the learner needs in the whole."""
    own = {
        model.free.index(name): _own_nodes(model, name, nodes)
        for name, nodes in _free_only(model, grid)
    }
    problem = model.problem(trials)
    with engine.limit_threads(workers):
        solution = engine.solve(engine.Likelihood(problem, tolerance), tolerance, time_limit)
        if own:
            solution = engine.solve_on_nodes(problem, own, solution, tolerance, time_limit)
    if own and tolerance and solution.error > tolerance:
        raise InputError(
            f"On this grid the error is {solution.error:.2g}, above the tolerance. Add nodes, "
            "widen their range, or leave `grid` out."
        )
    return Posterior(trials, model, solution)


def _free_only(model: Model, grid: Mapping[str, ArrayLike] | None) -> list[tuple[str, ArrayLike]]:
    for name in grid or ():
        if name not in model.free:
            raise InputError(f"A grid can set {', '.join(model.free)}, but not {name}.")
    return list((grid or {}).items())


def _own_nodes(model: Model, name: str, nodes: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """A user's nodes for one parameter, sorted, and its prior's density at each."""
    prior = model.priors[name]
    values = np.unique(np.asarray(nodes, float))
    lower, upper = map(float, prior.support())
    if len(values) < 3 or not (np.isfinite(values) & (values >= lower) & (values <= upper)).all():
        raise InputError(f"The grid of {name} needs three or more nodes in [{lower:g}, {upper:g}].")
    return values, np.nan_to_num(prior.pdf(values), posinf=0)  # a node on a pole gets no mass
