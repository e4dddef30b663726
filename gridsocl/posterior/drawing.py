"""Draws from a posterior, as the dataset that ArviZ expects."""

from typing import Any

import numpy as np
import xarray as xr

from gridsocl import engine
from gridsocl.data import Trials
from gridsocl.errors import InputError, LimitError
from gridsocl.model import Model
from gridsocl.posterior.labels import by_situation

_MAX_DRAWN = 1 << 28  # numbers
_CHAINS = 4


def _check_size(trials: Trials, problem: engine.Problem, size: int) -> None:
    n_means = len(trials.blocks) * max(len(trials.contexts), 1)
    if not problem.process.is_steady:
        n_means += len(problem.situations.turn_trial)
    each = len(problem.model.free) + n_means * len(trials.arms)
    each += (2 + len(problem.model.outcomes)) * len(problem.hidden_rows)
    if size < 1:
        raise InputError("Ask for at least one draw.")
    if size * each > _MAX_DRAWN:
        raise LimitError(
            f"The limit is {_MAX_DRAWN // each:,} draws of this posterior, not {size:,}."
        )


def draws_table(
    trials: Trials, model: Model, smoother: engine.Smoother, size: int, seed: int
) -> xr.Dataset:
    """As `Posterior.draws` gives it."""
    problem = smoother.problem
    _check_size(trials, problem, size)
    draws = engine.draw_posterior(smoother, size, np.random.default_rng(seed))
    free = dict(zip(model.free, draws.values, strict=True))
    # Each field has its dimensions, and an array with the draws along one more, which is last.
    fields: dict[str, Any] = {
        name: ([], free[name] if name in free else np.full(size, prior))
        for name, prior in model.distributions.items()
    }
    dims, means, coords = by_situation(trials, np.array([means[-1] for means in draws.means]))
    fields["mu"] = dims, means
    if model.earlier:
        has_blocks = len(trials.blocks) > 1
        fields["earlier"] = (["block"], draws.earlier) if has_blocks else ([], draws.earlier[0])
    if problem.is_hidden.any():
        coords["hidden_trial"] = trials.number[problem.is_hidden].tolist()
        series, rewards, *further = draws.fillings
        places, arms = np.divmod(series.astype(int), len(trials.arms))
        hidden = {"choice": arms.astype(np.int8), "reward": rewards + problem.model.origin}
        hidden |= {
            f"outcome_{name}": row for name, row in zip(model.outcomes, further, strict=True)
        }
        if problem.has_stages:
            hidden["context_reached"] = places.astype(np.int8)
        fields |= {name: (["hidden_trial"], values) for name, values in hidden.items()}

    chains = _CHAINS if size % _CHAINS == 0 else 1
    shaped = {
        name: (
            ["chain", "draw", *dims],
            np.moveaxis(data, -1, 0).reshape(chains, size // chains, *data.shape[:-1]),
        )
        for name, (dims, data) in fields.items()
    }
    return xr.Dataset(shaped, {"chain": range(chains), "draw": range(size // chains), **coords})
