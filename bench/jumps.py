"""Learners whose likelihood jumps in a parameter, and a plain reference for their posteriors.

The reference takes nothing from gridsocl but the inputs. It is dense quasi-Monte Carlo on a product
of histograms, which start flat over the priors and keep a share there (the VEGAS method).
"""

from typing import Any

import numpy as np
from scipy import special, stats
from scipy.stats import qmc

import gridsocl as gs

RATE = stats.uniform(0, 1)


class Forgetful(gs.Learner):
    """A smooth learner, of which the others change one part each."""

    beta = stats.lognorm(1.25, scale=2)
    alpha = RATE
    stickiness = stats.norm(0, 0.5)
    forgetting = RATE

    def start(self) -> dict[str, Any]:
        return {"q": 0, "last": 0}

    def choose(self, state: Any, trial: Any) -> Any:
        return gs.softmax(self.beta * state.q + self.stickiness * state.last)

    def change(self, q: Any, reward: Any) -> Any:
        return self.alpha * (reward - q)

    def learn(self, state: Any, trial: Any) -> dict[str, Any]:
        change = trial.chosen * self.change(state.q, trial.reward)
        loss = (1 - trial.chosen) * self.forgetting * state.q
        return {"q": state.q + change - loss, "last": trial.chosen}


class Aspiration(Forgetful):
    """A reward is a win if it beats a level."""

    level = stats.norm(0, 1)

    def change(self, q: Any, reward: Any) -> Any:
        return self.alpha * (np.where(reward > self.level, 1, -1) - q)


class Reset(Forgetful):
    """A surprise above a level replaces the belief."""

    level = stats.uniform(0, 3)

    def change(self, q: Any, reward: Any) -> Any:
        return np.where(np.abs(reward - q) > self.level, 1, self.alpha) * (reward - q)


class Greedy(Forgetful):
    """Takes the best arm, or with a chance of epsilon any arm. It has no use for beta."""

    epsilon = stats.beta(1, 3)

    def choose(self, state: Any, trial: Any) -> Any:
        value = state.q + self.stickiness * state.last
        best = np.where(value == value.max(), 1, 0)
        any_arm = trial.offered / trial.offered.sum()
        return (1 - self.epsilon) * best / best.sum() + self.epsilon * any_arm


# Each learner's parameters. The first is always free.
PARAMETERS = {
    Aspiration: ("level", "beta", "alpha", "stickiness"),
    Reset: ("level", "beta", "alpha", "stickiness"),
    Greedy: ("alpha", "epsilon", "stickiness", "forgetting"),
    Forgetful: ("beta", "alpha", "stickiness", "forgetting"),
}
_FIXED: dict[str, Any] = {
    "beta": 3.0,
    "alpha": 0.25,
    "stickiness": 0.0,
    "forgetting": 0.0,
    "epsilon": 0.15,
}


def drawn(
    seed: int, learner: Any, count: int, most_trials: int = 150, **priors: Any
) -> tuple[gs.Trials, gs.Model]:
    """A model with `count` free parameters, and trials on 2 or 3 arms drawn from its priors.

    A quarter of the time the trials come from the smooth learner, so that the model is wrong.
    """
    rng = np.random.default_rng([seed, count])
    first, *others = PARAMETERS[learner]
    free = [first, *rng.permutation(others)[: count - 1]]
    fixed = {name: value for name, value in _FIXED.items() if hasattr(learner, name)}
    fixed = {name: value for name, value in fixed.items() if name not in free}
    task: dict[str, Any] = {"sigma": 1, "mu": "norm(0, 0.7)"}
    model = gs.Model(learner, **task, **fixed, **priors)
    player = gs.Model(Forgetful, **task) if rng.random() < 0.25 else model
    size = int(rng.integers(30, most_trials + 1))
    return gs.simulate(player, size, arms=range(rng.integers(2, 4)), seed=rng).trials, model


def log_likelihood(learner: Any, trials: gs.Trials, values: dict[str, Any], size: int) -> Any:
    """Of the choices, at `size` points. Each of the `values` is a number or an array."""
    arms = len(trials.arms)
    q = np.zeros((arms, size))
    total = np.zeros(size)
    last = None
    for arm, reward in zip(trials.choice_index, trials.reward, strict=True):
        value = q.copy() if learner is Greedy else values["beta"] * q
        if last is not None:
            value[last] += values["stickiness"]
        value -= value.max(axis=0)
        if learner is Greedy:
            share = (value[arm] == 0) / (value == 0).sum(axis=0)
            total += np.log((1 - values["epsilon"]) * share + values["epsilon"] / arms)
        else:
            total += value[arm] - np.log(np.exp(np.maximum(value, -50)).sum(axis=0))
        target = np.where(reward > values["level"], 1, -1) if learner is Aspiration else reward
        error = target - q[arm]
        rate = values["alpha"]
        if learner is Reset:
            rate = np.where(np.abs(error) > values["level"], 1, rate)
        learned = q[arm] + rate * error
        q *= 1 - values["forgetting"]
        q[arm] = learned
        last = arm
    return total


_EDGES = np.linspace(-8, 8, 4001)  # of the histograms, on each prior's normal scale
_REPLICATES = 8


def reference(
    learner: Any, trials: gs.Trials, model: gs.Model, points: int = 1 << 20
) -> tuple[float, np.ndarray, float]:
    """The choices' log evidence, [free parameter, mean or sd], and their largest standard error."""
    priors = {name: model.priors[name] for name in model.free}
    fixed = {name: value for name, value in model.distributions.items() if name not in priors}
    broad = np.diff(stats.t(3).cdf(_EDGES))
    broad /= broad.sum()
    chances = [broad] * len(priors)
    for stage, count in enumerate((points // 4, points // 8, points // 8, points)):
        runs = [qmc.Sobol(len(priors), rng=stage * _REPLICATES + r) for r in range(_REPLICATES)]
        levels = np.vstack([run.random(count // _REPLICATES) for run in runs]).T
        cdfs = [np.r_[0, np.cumsum(chance)] for chance in chances]
        x = np.array([np.interp(u, cdf, _EDGES) for u, cdf in zip(levels, cdfs, strict=True)])
        bins = np.searchsorted(_EDGES[1:-1], x)
        values = np.array([_value(p, row) for p, row in zip(priors.values(), x, strict=True)])
        pieces = np.split(values, max(count // 4096, 1), axis=1)
        named = [fixed | dict(zip(priors, piece, strict=True)) for piece in pieces]
        logs = np.concatenate(
            [log_likelihood(learner, trials, v, pieces[0].shape[1]) for v in named]
        )
        for row, at, chance in zip(x, bins, chances, strict=True):
            logs += stats.norm.logpdf(row) - np.log(chance[at] / (_EDGES[1] - _EDGES[0]))
        mass = special.softmax(logs)
        mean = values @ mass
        sd = np.sqrt((values - mean[:, None]) ** 2 @ mass)
        z = (values - mean[:, None]) / np.maximum(sd, 1e-12)[:, None]
        pull = mass * (1 + np.square(z).max(axis=0) / 2)
        chances = [0.1 * broad + 0.9 * _blurred(at, pull / pull.sum()) for at in bins]
    terms = np.vstack([np.ones(count), z, (z * z - 1) / 2]) * mass
    by_replicate = terms.reshape(len(terms), _REPLICATES, -1).sum(axis=2)
    noise = by_replicate.std(axis=1, ddof=1).max() * np.sqrt(_REPLICATES)
    return special.logsumexp(logs) - np.log(count), np.column_stack([mean, sd]), float(noise)


def _value(prior: Any, x: np.ndarray) -> np.ndarray:
    """Each quantile is interpolated in a fine table, since scipy finds some slowly."""
    table = np.linspace(-8, 8, 160_001)
    tail = special.ndtr(-np.abs(table))
    return np.interp(x, table, np.where(table < 0, prior.ppf(tail), prior.isf(tail)))


def _blurred(bins: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """A histogram, spread over several widths so that the next stage looks around each peak."""
    counts = np.bincount(bins, mass, len(_EDGES) - 1)
    blurred = np.sum(
        [np.convolve(counts, np.ones(n) / n, "same") for n in (3, 15, 75, 375)], axis=0
    )
    return blurred / blurred.sum()
