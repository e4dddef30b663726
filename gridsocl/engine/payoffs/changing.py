"""Arm means that drift or reverse, as hidden Markov chains on nodes of the latent scale."""

import math
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from gridsocl.engine.base import sequences, vecmath
from gridsocl.engine.base.jit import Array, inline, kernel
from gridsocl.engine.base.marginal import Marginal, moments
from gridsocl.engine.base.prior import Prior
from gridsocl.engine.payoffs.rewards import LOG_ROOT_TAU, Rewards
from gridsocl.errors import LimitError

_REACH = 5.0
_MAX_DRIFT_NODES = 4096
_LEVELS = 24
_MAX_STATES = 1 << 15
_MAX_HISTORY = 1 << 27


class Change(NamedTuple):
    """For drift, `rate` is a step's sd as a share of the prior's. For reversal it is a chance."""

    kind: Literal["drift", "reversal"]
    rate: float

    def ahead(self, means: Array, sds: Array, priors: tuple[Prior, ...]) -> tuple[Array, Array]:
        """The arms' means and sds one trial later. Drift is taken as if its prior were normal."""
        if self.kind == "drift":
            low, centre, high = np.array([p.value(np.array([-1.0, 0, 1])) for p in priors]).T
            keep = math.sqrt(1 - self.rate**2)
            return centre + keep * (means - centre), np.hypot(
                keep * sds, self.rate * (high - low) / 2
            )
        first, second = (
            (1 - self.rate) * moment + self.rate * (moment.sum() - moment) / (len(means) - 1)
            for moment in (means, means**2 + sds**2)
        )
        return first, np.sqrt(np.maximum(second - first**2, 0))


class Chain(NamedTuple):
    """A state moves to the one `offsets[k]` before it, so each step is a few whole-vector sums."""

    first: Array  # [state]
    offsets: Array
    moves: Array  # [k, state]: the chance of coming from `state + offsets[k]`
    means: Array  # [arm, state], in units


@inline
def _move(chain: Chain, padded: Array, margin: int, now: Array) -> None:
    """The offsets are odd in number, and two at a time halve the stores."""
    source, chance = padded[margin + chain.offsets[0] :], chain.moves[0]
    for i in range(len(now)):
        now[i] = chance[i] * source[i]
    for k in range(1, len(chain.offsets), 2):
        source, chance = padded[margin + chain.offsets[k] :], chain.moves[k]
        other, other_chance = padded[margin + chain.offsets[k + 1] :], chain.moves[k + 1]
        for i in range(len(now)):
            now[i] += chance[i] * source[i] + other_chance[i] * other[i]


@kernel
def _forward(chain: Chain, is_binary: bool, paid: Array, history: Array) -> tuple[float, Array]:
    """The log evidence of `paid[trial, arm]`, and the last state. `history` may have no rows."""
    size, margin, log_evidence = len(chain.first), 0, 0.0
    for offset in chain.offsets:
        margin = max(margin, abs(offset))
    padded, now = np.zeros(size + 2 * margin), chain.first.copy()
    for t in range(len(paid)):
        if t:
            vecmath.copy(now, padded[margin:])
            _move(chain, padded, margin, now)
        for arm in range(paid.shape[1]):
            reward, means = paid[t, arm], chain.means[arm]
            if reward != reward:
                continue
            if is_binary:
                for i in range(size):
                    now[i] *= (means[i] if reward > 0.5 else 1 - means[i]) + 1e-16
            else:
                for i in range(size):
                    # The floor keeps the weights clear of subnormal numbers, which are slow.
                    fit = vecmath.exp_below(max(-0.5 * (reward - means[i]) ** 2, -200.0))
                    now[i] = max(now[i] * fit, 1e-200)
                log_evidence -= LOG_ROOT_TAU
            mass = vecmath.total(now)
            vecmath.scale(now, 1 / mass)
            log_evidence += math.log(mass)
        if len(history):
            vecmath.copy(now, history[t])
    return log_evidence, now


@kernel
def _backward(chain: Chain, history: Array, count: int, seed: int) -> Array:
    """Whole paths of states, as [trial, path], drawn from the end."""
    trials, size = history.shape
    states, below = np.empty((trials, count), np.int32), np.empty((size, len(chain.offsets)))
    state, reached, offset = 0, history[-1, 0], sequences.uniform(seed, -1)
    for path in range(count):
        while reached < (path + offset) / count and state < size - 1:
            state += 1
            reached += history[-1, state]
        other = sequences.mix(seed + 1, path) % (path + 1)  # shuffled as they are drawn
        states[-1, path] = states[-1, other]
        states[-1, other] = state
    summed_at = np.full(size, -1)
    for t in range(trials - 2, -1, -1):
        for path in range(count):
            state = states[t + 1, path]
            sums = below[state]
            if summed_at[state] != t:
                summed_at[state], total = t, 0.0
                for k in range(len(sums)):
                    if chain.moves[k, state] > 0:
                        total += chain.moves[k, state] * history[t, state + chain.offsets[k]]
                    sums[k] = total
            level, passed = sums[-1] * sequences.uniform(seed, t * count + path), 0
            for k in range(len(sums) - 1):
                passed += sums[k] < level
            states[t, path] = state + chain.offsets[passed] * (sums[-1] > 0)
    return states


@lru_cache(maxsize=8)
def _drift_chain(prior: Prior, rewards: Rewards, rate: float) -> tuple[Chain, Array]:
    """x <- sqrt(1 - rate^2) x + rate * noise, which keeps the prior on every trial."""
    probe = np.linspace(-3, 3, 25)
    steepest = np.diff(rewards.in_units(prior.value(probe))).max() / (probe[1] - probe[0])
    spacing = min(0.25, 0.72 * rate, 0.72 / steepest if not rewards.is_binary else 1)
    size = 2 * math.ceil(_REACH / spacing) + 1
    if size > _MAX_DRIFT_NODES:
        raise LimitError("The drift, or sigma, is too small beside the prior on mu. Raise it.")
    x, keep = (np.arange(size) - size // 2) * spacing, math.sqrt(1 - rate**2)
    band = min(math.ceil((5 * rate + (1 - keep) * _REACH) / spacing), size - 1)
    offsets = np.arange(-band, band + 1)
    source = np.arange(size) + offsets[:, None]
    at = np.clip(source, 0, size - 1)
    moves = np.exp(-(((x - keep * x[at]) / rate) ** 2) / 2) * (source == at)
    moves /= np.bincount(at.ravel(), moves.ravel())[at]
    first, values = np.exp(-x * x / 2), prior.value(x)
    return Chain(first / first.sum(), offsets, moves, rewards.in_units(values)[None]), values


def _reversal_chain(levels: Array, values: Array, n_arms: int, rate: float) -> Chain:
    """A state is which arm is good, its level, and the lower level of all the others."""
    high, low = np.meshgrid(*levels, indexing="ij")
    steps = levels[:, 1] - levels[:, 0]
    ordered = np.clip((high - low) / steps.max() + 0.5, 0, 1)
    pairs = (np.exp(-(high**2 + low**2) / 2) * ordered * steps.prod() / math.pi).ravel()
    good, shifts = np.repeat(np.arange(n_arms), len(pairs)), np.arange(1 - n_arms, n_arms)[:, None]
    is_arm = (good + shifts >= 0) & (good + shifts < n_arms)
    moves = np.where(shifts == 0, 1 - rate, rate / (n_arms - 1)) * is_arm
    best, other = (np.tile(side.ravel(), n_arms) for side in np.meshgrid(*values, indexing="ij"))
    means = np.where(good == np.arange(n_arms)[:, None], best, other)
    return Chain(np.tile(pairs, n_arms) / n_arms, shifts[:, 0] * len(pairs), moves, means)


class ChangingMeans:
    """One block's means on every trial, given `paid[trial, arm]` in units, with NaN if unseen."""

    def __init__(
        self,
        change: Change,
        priors: tuple[Prior, ...],
        rewards: Rewards,
        paid: Array,
        tolerance: float = 3e-3,
    ) -> None:
        self.rewards, self.priors = rewards, priors
        paid = paid if len(paid) else np.full((1, len(priors)), np.nan)
        self.log_evidence, self.error = 0.0, 0.0
        self._parts: list[tuple[Chain, Array]] = []
        self.last: list[Marginal] = []  # each arm's mean on the last trial
        if change.kind == "drift":
            for arm, prior in enumerate(priors):
                chain, values = _drift_chain(prior, rewards, change.rate)
                mass = self._add(chain, paid[:, [arm]].copy())
                self.last.append(Marginal.of(values, mass, chain.first, prior.bounds))
            self.error = 1e-4
        else:
            self._fit_reversal(change.rate, np.ascontiguousarray(paid), tolerance)

    def _add(self, chain: Chain, paid: Array) -> Array:
        log_evidence, mass = _forward(chain, self.rewards.is_binary, paid, np.empty((0, 0)))
        self.log_evidence += log_evidence
        self._parts.append((chain, paid))
        return mass

    def _fit_reversal(self, rate: float, paid: Array, tolerance: float) -> None:
        prior, n_arms, size = self.priors[0], len(self.priors), _LEVELS
        ends = np.array([[-_REACH, _REACH]] * 2)
        for _ in range(12):
            levels = np.linspace(ends[:, 0], ends[:, 1], size, axis=1)
            values = self.rewards.in_units(prior.value(levels))
            self.log_evidence, self._parts = 0.0, []
            chain = _reversal_chain(levels, values, n_arms, rate)
            mass = self._add(chain, paid)
            pairs = mass.reshape(n_arms, size, size).sum(axis=0)
            sides, signs = (
                np.array([pairs.sum(axis=1), pairs.sum(axis=0)]),
                (-1.0) ** np.arange(size),
            )
            gap = np.abs(sides @ signs).max()
            # Halving a Gaussian's nodes raises its error to the power 1/4. Tied levels add a kink.
            tied = pairs[
                np.abs(levels[0][:, None] - levels[1]) < np.ptp(levels, axis=1).max() / size
            ]
            self.error = float(gap**2 + tied.sum() / 20 * (n_arms > 2) + 1e-4)
            if self.error <= tolerance or n_arms * size**2 * 2 > _MAX_STATES:
                break
            kept = [np.flatnonzero(side > 1e-8)[[0, -1]] + [-1, 1] for side in sides]
            narrower = np.take_along_axis(levels, np.clip(kept, 0, size - 1), axis=1)
            size = (
                size
                if (np.ptp(narrower, axis=1) < 0.7 * np.ptp(ends, axis=1)).any()
                else size * 3 // 2
            )
            ends = narrower
        x = np.linspace(levels.min(), levels.max(), 96)
        nodes, prior_mass = prior.value(x), np.exp(-x * x / 2) * (x[1] - x[0]) / math.sqrt(math.tau)
        for arm, means in enumerate(self.rewards.from_units(chain.means)):
            by_good = mass.reshape(n_arms, size, size)
            parts = by_good[arm].sum(axis=1), np.delete(by_good, arm, axis=0).sum(axis=(0, 1))
            shape = sum(
                np.interp(x, level, part / (level[1] - level[0]), 0, 0)
                for level, part in zip(levels, parts, strict=True)
            )
            facts = prior.bounds, *moments(means, mass)
            self.last.append(Marginal(nodes, shape / np.sum(shape), prior_mass, *facts))

    def draw(self, count: int, seed: int, trials: Array | None = None) -> Array:
        """Paths of the means in units, as [trial, arm, path], on all trials or some."""
        drawn = []
        for index, (chain, paid) in enumerate(self._parts):
            if len(paid) * max(len(chain.first), count) > _MAX_HISTORY:
                raise LimitError(f"A block of {len(paid):,} trials is too long to draw its means.")
            history = np.empty((len(paid), len(chain.first)))
            _forward(chain, self.rewards.is_binary, paid, history)
            states = _backward(chain, history, count, 2 * (seed * 67 + index))
            states = states if trials is None else states[trials]
            drawn += [means[states] for means in chain.means]
        return np.stack(drawn, axis=1)
