"""What a demonstrator's choices imply about the arms' means, as inputs for a learner who watches.

An observer follows each situation's watched choices alone, taking the demonstrator for a delta
learner with the default priors. Its belief about a mean is passed on as that of a *count* of
imagined rewards with this *mean*, where count = E[Var(reward | mean)] / Var(mean) (Bühlmann 1967).
A learner can then pool them with its own rewards, as it would pool real ones. That is exact for a
conjugate belief, and otherwise the best rule that is linear in the arm's own rewards.

They depend on nothing that the learner does, so they hold in simulation and on hidden trials.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gridsocl import engine
from gridsocl.data import Trials
from gridsocl.errors import InputError
from gridsocl.model.priors import for_engine
from gridsocl.model.rule import as_rule

# Each is over [trial, arm]. The first two are from after a watched trial, and the others from the
# priors alone.
IMPLIED_INPUTS = "implied_count", "implied_mean", "implied_prior_count", "implied_prior_mean"

_PARTICLES = 1 << 12  # the cross-check holds their means and sds to 0.05 sds
MOST_COUNT = 1e6  # for a mean that is known; totals at a higher count would lose their digits
_BLOCKS_REMEMBERED = 1 << 13  # a comparison or a recovery meets the same blocks again and again


class ObserverModel(NamedTuple):
    """What the observer within a learner assumes. The means are steady within a block."""

    bandit: engine.Bandit  # with sigma known
    q0: float
    reward_scale: float


def implied_inputs(trials: Trials, assumed: ObserverModel) -> dict[str, np.ndarray]:
    """The `IMPLIED_INPUTS` by name."""
    beforehand = _beforehand(assumed)
    found = np.tile(np.vstack([beforehand, beforehand])[:, None], (1, len(trials), 1))
    if trials.watched is not None:
        is_watched = trials.watched & ~trials.missed
        _, situation_of = trials.turns()  # With watched rows, each trial is one turn.
        for situation in np.unique(situation_of[is_watched]):
            rows = np.flatnonzero(is_watched & (situation_of == situation))
            choices = tuple(trials.choice_index[rows].tolist())
            offered = None if trials.offered is None else trials.offered[rows].tobytes()
            found[:2, rows] = _after_each(assumed, choices, offered)
    return dict(zip(IMPLIED_INPUTS, found, strict=True))


def _counts_and_means(
    family: engine.RewardFamily, means: np.ndarray, sds: np.ndarray
) -> np.ndarray:
    of_mean = (sds / family.unit) ** 2
    predictive = family.variance(family.in_units(means), of_mean, np.ones(len(means)))
    of_reward = predictive - of_mean  # given the mean, by the law of total variance
    is_known = of_mean * MOST_COUNT <= of_reward
    counts = np.divide(of_reward, of_mean, np.full(len(means), MOST_COUNT), where=~is_known)
    return np.array([counts, means])


@lru_cache(maxsize=64)
def _beforehand(assumed: ObserverModel) -> np.ndarray:
    """[(count, mean), arm], from the priors."""
    (marginals,) = _problem(assumed, (), None).seen_means().marginals
    means, sds = np.transpose([(marginal.mean, marginal.sd) for marginal in marginals])
    if not np.isfinite(sds).all():
        raise InputError("A learner who infers the arms' means needs a prior on mu with an sd.")
    return _counts_and_means(assumed.bandit.family, means, sds)


@lru_cache(maxsize=_BLOCKS_REMEMBERED)
def _after_each(
    assumed: ObserverModel, choices: tuple[int, ...], offered: bytes | None
) -> np.ndarray:
    """[(count, mean), choice, arm]."""
    problem = _problem(assumed, choices, offered)
    forward = engine.Forward(problem.first, 0, engine.tuning.TIME_LIMIT, _PARTICLES)
    found = []
    for trial, row in enumerate(problem.rows[problem.row_of]):
        forward.enter(0)
        forward.take(row, problem.payouts(trial))
        found.append(_counts_and_means(assumed.bandit.family, *forward.paths.mean_moments(0)))
    return np.stack(found, axis=1)


def _problem(
    assumed: ObserverModel, choices: tuple[int, ...], offered: bytes | None
) -> engine.Problem:
    """The choices as a delta learner's own, with every reward hidden."""
    rule = as_rule("delta")
    assumptions = engine.Assumptions(
        graph=rule.graph,
        parameters=tuple(map(for_engine, rule.default_priors(assumed.reward_scale).values())),
        q0=assumed.q0,
        reward_scale=assumed.reward_scale,
        family=assumed.bandit.family,
        sigma=None,
        process=engine.PROCESSES["steady"](),
        earlier=engine.EarlierPlay.none(),
    )
    size = len(choices)
    arrays = engine.TrialArrays(
        choice=np.array(choices, float),
        reward=np.full(size, np.nan),
        block=np.zeros(size, np.intp),
        n_blocks=1,
        missed=np.zeros(size, bool),
        offered=None if offered is None else np.frombuffer(offered, bool).reshape(size, -1),
    )
    return engine.Problem(arrays, assumptions, assumed.bandit.priors)
