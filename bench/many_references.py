"""Posteriors of 5 to 16 parameters, by code that shares nothing with the engine.

A swarm is tempered from the prior to the posterior by Metropolis moves, and then walks on with more
weight in the tails that make an sd. A mixture of many Student's t densities is fitted to where it
has been, and a long importance sample from that gives the moments, the evidence and their error.

The learners are those of `bench.many_parameters`, on two arms with rewards of 0 and 1.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numba
import numpy as np
from scipy import special

BLOCK = 50  # trials
MEANS = np.array([0.65, 0.35])  # of the arms, which the model is told
LAGS = 8
LAGGED, ADDITIVE, GAIN = range(3)  # the kinds of learner

_SWARM = 1000
_MOVES_PER_POWER = 12
_WALKS = 8  # at the posterior, each under the tails that the last one found
_MOVES_PER_WALK = 600  # a swarm takes some thousands to reach the far end of a funnel
_KEPT_EVERY = 120  # moves
_COMPONENTS = 40
_EM_ROUNDS = 20
_INERTIA = 20  # points: what a component's last scale counts for in the next
_FREEDOM = 9
_LANES = 500  # whose arrays stay in the cache
_CHUNK = 20_000
_MOST_CHUNKS = 30
_WANTED_ERROR = 0.005  # the standard error at which the sample stops early
_USABLE_ERROR = 0.03  # beyond which it is drawn again, from a better mixture
_MOST_TRIES = 3

Function = Callable[[np.ndarray], np.ndarray]


class Reference(NamedTuple):
    """A posterior. `standard_error` is that of the worst mean or sd, in sds."""

    means: np.ndarray
    sds: np.ndarray
    log_evidence: float
    standard_error: float


@numba.njit
def lean_to_second(kind: int, p: np.ndarray, s: np.ndarray) -> np.ndarray:
    """The second arm's log odds before lapses, for `p[parameter, point]` and `s[state, point]`.

    Most states are the second arm's less the first's.
    """
    if kind == LAGGED:
        return (p * s).sum(axis=0)
    others = p[3] * s[2] - p[7] + p[9] * s[3] + p[11] * (s[5] - s[4]) + p[13] * s[6] + p[14] * s[7]
    if kind == GAIN:
        return p[0] * (s[1] - s[0] + others / 6)
    return p[0] * (s[1] - s[0]) + others


@numba.njit
def learn(kind: int, p: np.ndarray, s: np.ndarray, arm: int, reward: np.ndarray) -> None:
    """Change the states `s`, which start a block at 0. Values are counted from a half."""
    side = 2 * arm - 1
    if kind == LAGGED:
        for row in range(2 * LAGS - 1, 1, -1):
            for i in range(len(reward)):
                s[row, i] = s[row - 2, i]
        for i in range(len(reward)):
            s[0, i] = side
            s[1, i] = side * (2 * reward[i] - 1)
        return
    # Short loops, which the compiler can vectorise.
    chosen, other, slow = s[arm], s[1 - arm], s[4 + arm]
    for i in range(len(reward)):
        rate = p[1, i] * reward[i] + p[2, i] * (1 - reward[i])
        chosen[i] += rate * (reward[i] - 0.5 - chosen[i])
    for i in range(len(reward)):
        other[i] += p[8, i] * (0.5 - reward[i] - other[i])
        other[i] += p[5, i] * (p[15, i] - 0.5 - other[i])
    for i in range(len(reward)):
        slow[i] += p[10, i] * (reward[i] - 0.5 - slow[i])
    for trace, rate_of_trace in ((s[2], p[4]), (s[6], p[12])):
        for i in range(len(reward)):
            trace[i] += rate_of_trace[i] * (side - trace[i])
    for i in range(len(reward)):
        s[3, i] = side * reward[i]
        s[7, i] = side * (1 - reward[i])


@numba.njit
def _leans(kind: int, p: np.ndarray, choice: np.ndarray, reward: np.ndarray) -> np.ndarray:
    """[trial, point]: toward each choice of one block. A reward that is NaN is drawn afresh."""
    leans = np.empty((BLOCK, p.shape[1]), np.float32)
    s = np.zeros_like(p)
    for t in range(BLOCK):
        for i, lean in enumerate(lean_to_second(kind, p, s)):
            leans[t, i] = lean * (2 * choice[t] - 1)
        paid = np.full(p.shape[1], reward[t])
        if math.isnan(reward[t]):
            paid = 1.0 * (np.random.random(p.shape[1]) < MEANS[choice[t]])
        learn(kind, p, s, choice[t], paid)
    return leans


def log_likelihoods(
    kind: int, values: np.ndarray, choice: np.ndarray, reward: np.ndarray, runs: int
) -> np.ndarray:
    """At `values[point, parameter]`. A block's hidden rewards are drawn `runs` times."""
    found = []
    for part in np.array_split(values, math.ceil(len(values) * runs / _LANES)):
        p = np.ascontiguousarray(np.tile(part.T, runs))
        lapse = np.float32(0 if kind == LAGGED else p[6])
        logs = np.zeros(len(part))
        for block in zip(choice.reshape(-1, BLOCK), reward.reshape(-1, BLOCK), strict=True):
            chances = (1 - lapse) / (1 + np.exp(-_leans(kind, p, *block).clip(-80, 80))) + lapse / 2
            logs += np.log(
                chances.prod(axis=0, dtype=float).reshape(runs, -1).mean(axis=0) + 1e-300
            )
        found.append(logs)
    return np.concatenate(found)


def _moved(x: np.ndarray, logs: np.ndarray, log_target: Function, rng: np.random.Generator) -> None:
    """One differential-evolution Metropolis move of the swarm `x`, and of its `logs`, in place."""
    sizes = rng.choice([0.03, 0.1, 0.2, 0.4, 1.0], (len(x), 1))
    is_moving = rng.random(x.shape) < rng.choice([0.2, 0.5, 1.0], (len(x), 1))
    moved = x + is_moving * sizes * (rng.permutation(x) - rng.permutation(x))
    new = log_target(moved)
    accepted = np.log(rng.random(len(x))) < new - logs
    x[accepted] = moved[accepted]
    logs[accepted] = new[accepted]


def _log_prior(x: np.ndarray) -> np.ndarray:
    return -(np.square(x).sum(axis=1) + x.shape[1] * math.log(math.tau)) / 2


def _walk(x: np.ndarray, log_target: Function, moves: int, rng: np.random.Generator) -> list:
    """Move the swarm in place. Returns some of the places where it has been."""
    logs = log_target(x)
    visited = []
    for move in range(1, moves + 1):
        _moved(x, logs, log_target, rng)
        if move % _KEPT_EVERY == 0:
            visited.append(x.copy())
    return visited


def _visited(
    log_likelihood: Function, values_at: Function, size: int, rng: np.random.Generator
) -> np.ndarray:
    """[point, dimension]: where the swarm goes."""
    x = rng.normal(size=(_SWARM, size))
    power = 0.0
    while power < 1:
        logs = log_likelihood(x)
        step = 1 - power
        while np.square(special.softmax(step * logs)).sum() > 1.5 / _SWARM:
            step *= 0.7
        x = rng.choice(x, _SWARM, p=special.softmax(step * logs))
        power += step

        def tempered(y: np.ndarray, power: float = power) -> np.ndarray:
            return _log_prior(y) + power * log_likelihood(y)

        _walk(x, tempered, _MOVES_PER_POWER, rng)
    visited = []
    tilt = np.ones(_SWARM)
    for _ in range(_WALKS):
        mean = np.average(values_at(x), axis=0, weights=1 / tilt)
        variance = np.average((values_at(x) - mean) ** 2, axis=0, weights=1 / tilt)

        def tilt_at(
            y: np.ndarray, mean: np.ndarray = mean, variance: np.ndarray = variance
        ) -> np.ndarray:
            return 1 + ((values_at(y) - mean) ** 2 / variance).max(axis=1) / 4

        def log_target(y: np.ndarray, tilt_at: Function = tilt_at) -> np.ndarray:
            return _log_prior(y) + log_likelihood(y) + np.log(tilt_at(y))

        visited += _walk(x, log_target, _MOVES_PER_WALK, rng)
        tilt = tilt_at(x)
    return np.vstack(visited)


def _products(x: np.ndarray) -> np.ndarray:
    """[pair, point]: the products of the entries of (x, 1)."""
    rows = np.vstack([x.T, np.ones(len(x))]).copy()
    return (rows[:, None] * rows).reshape(-1, len(x))


class _Mixture(NamedTuple):
    shares: np.ndarray
    centres: np.ndarray
    scales: np.ndarray

    def terms(self, products: np.ndarray) -> np.ndarray:
        """[component, point]: its share times its density, from the points' `_products`."""
        size = self.centres.shape[1]
        power = (_FREEDOM + size) / 2
        heights = np.log(self.shares) - np.linalg.slogdet(self.scales)[1] / 2
        heights += math.lgamma(power) - math.lgamma(_FREEDOM / 2)
        heights -= size / 2 * math.log(_FREEDOM * math.pi)
        # (x - centre) is `gaps` times (x, 1), so each squared distance is a quadratic form in that.
        gaps = np.dstack([np.broadcast_to(np.eye(size), self.scales.shape), -self.centres])
        forms = gaps.mT @ np.linalg.inv(self.scales) @ gaps
        distances = np.float32(forms.reshape(len(forms), -1) @ products)
        return np.exp(
            heights.astype(np.float32)[:, None] - power * np.log(1 + distances / _FREEDOM)
        )

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        parts = []
        for n, centre, scale in zip(rng.multinomial(count, self.shares), *self[1:], strict=True):
            z = rng.normal(size=(n, len(centre))) @ np.linalg.cholesky(scale).T
            parts.append(centre + z * np.sqrt(_FREEDOM / rng.chisquare(_FREEDOM, (n, 1))))
        return np.vstack(parts)


def _covering(x: np.ndarray, rng: np.random.Generator) -> _Mixture:
    """A mixture fitted to `x` by EM, with a twentieth of it twice as wide as they are."""
    overall = np.cov(x.T)
    shares = np.full(_COMPONENTS, 1 / _COMPONENTS)
    mixture = _Mixture(shares, rng.choice(x, _COMPONENTS), np.array([overall / 2] * _COMPONENTS))
    products = _products(x)
    for _ in range(_EM_ROUNDS):
        terms = mixture.terms(products) + 1e-35
        sums = ((terms / terms.sum(axis=0)) @ products.T).reshape(_COMPONENTS, x.shape[1] + 1, -1)
        counts = sums[:, -1, -1] + 1e-9
        centres = sums[:, -1, :-1] / counts[:, None]
        scatter = sums[:, :-1, :-1] - sums[:, :-1, -1:] * centres[:, None]
        scales = (scatter + _INERTIA * mixture.scales) / (counts + _INERTIA)[:, None, None]
        mixture = _Mixture(counts / len(x), centres, scales)
    shares = np.sqrt(mixture.shares)
    return _Mixture(
        np.append(0.95 * shares / shares.sum(), 0.05),
        np.vstack([mixture.centres, x.mean(axis=0)]),
        np.vstack([mixture.scales, 2 * overall[None]]),
    )


def reference(guide: Function, exact: Function, values_at: Function, size: int) -> Reference:
    """The posterior of `size` parameters, whose functions take latent points [point, dimension].

    `exact` gives the log of the likelihood or of an unbiased estimate, and `guide` is near it and
    has no noise.
    """
    rng = np.random.default_rng(0)
    visited = _visited(guide, values_at, size, rng)
    for _ in range(_MOST_TRIES):
        found, x, mass = _sampled(_covering(visited, rng), exact, values_at, rng)
        if found.standard_error < _USABLE_ERROR:
            break
        # A few heavy points show a region that the swarm missed, so it starts again from them too.
        swarm = np.vstack(
            [rng.choice(x, _SWARM // 2, p=mass), x[np.argsort(mass)[-10:]].repeat(50, 0)]
        )
        walked = _walk(swarm, lambda y: _log_prior(y) + guide(y), _MOVES_PER_WALK, rng)
        visited = np.vstack([visited, *walked])
    return found


def _sampled(
    mixture: _Mixture, exact: Function, values_at: Function, rng: np.random.Generator
) -> tuple[Reference, np.ndarray, np.ndarray]:
    """The posterior by importance sampling, with its points and their masses."""
    points = []
    logs = np.zeros(0)
    for chunk in range(1, _MOST_CHUNKS + 1):
        x = mixture.draw(_CHUNK, rng)
        densities = [mixture.terms(_products(part)).sum(axis=0) for part in np.split(x, 20)]
        log_density = np.log(np.concatenate(densities) + 1e-37)
        logs = np.append(logs, _log_prior(x) + exact(x) - log_density)
        points.append(x)
        if chunk % 10:
            continue
        values = values_at(np.vstack(points))
        mass = special.softmax(logs)
        means = mass @ values
        sds = np.sqrt(mass @ (values - means) ** 2)
        squares = np.square((values - means) / sds)
        error = math.sqrt(np.max([mass**2 @ squares, mass**2 @ (squares - 1) ** 2 / 4]))
        if error < _WANTED_ERROR:
            break
    log_evidence = special.logsumexp(logs) - math.log(len(logs))
    return Reference(means, sds, log_evidence, error), np.vstack(points), mass
