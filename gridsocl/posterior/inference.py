"""`infer`: checks what the user passed, and hands it to the engine."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gridsocl import engine
from gridsocl.data import Trials
from gridsocl.engine import tuning
from gridsocl.errors import InputError, LimitError
from gridsocl.model import Model
from gridsocl.posterior.posterior import Posterior


def infer(
    trials: Trials,
    model: Model | None = None,
    *,
    tolerance: float | None = None,
    time_limit: float = tuning.TIME_LIMIT,
    grid: Mapping[str, ArrayLike] | None = None,
    workers: int | None = None,
) -> Posterior:
    """The posterior of the learner, the arms and the hidden trials.

    Parameters
    ----------
    trials
        One learner's.
    model
        By default, `Model.from_data(trials)`.
    tolerance
        A bound on `posterior.error`, which is met or refused. Without it, a fit aims for 0.001, or
        0.01 where it has to sample, and settles for 0.05 if that would be slow.
    time_limit
        Work forecast to take longer than this many seconds raises `LimitError`.
    grid
        Your own nodes for some parameters. The error is then the gap to the automatic fit.
    workers
        The most threads to use; by default one for each core. The result does not depend on it.

    Returns
    -------
    Posterior

    Examples
    --------
    >>> trials = gs.Trials(["B", None, "A", "B"], [10, -10, -9, 9])
    >>> round(float(gs.infer(trials, gs.Model.paper()).choices().sel(trial=2, arm="A")), 3)
    1.0
    """
    model = _checked(trials, model, tolerance, time_limit)
    limits: dict[str, Any] = {"tolerance": tolerance, "time_limit": time_limit, "workers": workers}
    return infer_part(trials, model, grid=grid, **limits)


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


def log_evidence(
    trials: Trials,
    model: Model,
    *,
    tolerance: float | None = None,
    time_limit: float = tuning.TIME_LIMIT,
) -> float:
    """`infer(...).log_evidence` alone, which takes far fewer points.

    Parameters
    ----------
    trials, model, time_limit
        As for `infer`.
    tolerance
        In nats. By default it aims for 0.01.

    Returns
    -------
    float

    Examples
    --------
    >>> round(gs.log_evidence(gs.Trials("A", [1], "AB"), gs.Model(reward_values=(0, 1))), 2)
    -1.39
    """
    model = _checked(trials, model, tolerance, time_limit)
    return log_evidences(trials, [model], tolerance, time_limit)[0]


def log_evidence_of_part(trials: Trials, model: Model, tolerance: float | None = None) -> float:
    """`log_evidence` for a part of the data, as in `infer_part`."""
    return log_evidences(trials, [model], tolerance, tuning.TIME_LIMIT)[0]


def log_evidences(
    trials: Trials, models: list[Model], tolerance: float | None, time_limit: float
) -> list[float]:
    """Models that share a bandit share the work on its means."""
    found, known = [], {}  # type: ignore[var-annotated]
    for model in models:
        problem = model.problem(trials)
        key = problem.bandit, problem.process
        likelihood = engine.Likelihood(problem, tolerance, known.get(key))
        known[key] = likelihood.seen
        try:
            found.append(
                engine.solve(likelihood, tolerance, time_limit, with_moments=False).log_evidence
            )
        except LimitError as error:
            raise LimitError(f"For the learner {model.learner!r}: {error}") from None
    return found


def _checked(
    trials: Trials, model: Model | None, tolerance: float | None, time_limit: float
) -> Model:
    if not isinstance(trials, Trials):
        raise InputError("`infer` takes one learner's Trials. Use `fit_cohort` for several.")
    check_limits(tolerance, time_limit)
    return as_model(model, trials)


def as_model(model: object, data: Any) -> Model:
    """A model as it is. A learner, or None for the delta rule, is scaled to the data."""
    found = model if isinstance(model, Model) else Model.from_data(data, model or "delta")
    found.check_rows(data)
    return found


def check_limits(tolerance: float | None, time_limit: float) -> None:
    """Raise `InputError` unless a fit can take this tolerance and time limit."""
    low = tuning.TIGHTEST_TOLERANCE
    high = tuning.LOOSEST_TOLERANCE
    if tolerance is not None and not low <= tolerance <= high:
        raise InputError(f"The tolerance must be between {low:g} and {high:g}, not {tolerance:g}.")
    if not time_limit > 0:
        raise InputError(f"The time limit must be above 0 seconds, not {time_limit:g}.")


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
