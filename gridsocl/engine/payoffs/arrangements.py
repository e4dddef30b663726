"""Which arm has which level of mean: a hidden Markov chain, for many sets of levels at once.

An arrangement gives each arm a level, and level 0 is the highest. Before each trial, with chance
`rate`, the arm at level 0 swaps with another. The forward filter (Rabiner 1989) is

    mass(a) ← ((1 - rate) mass(a) + rate × the average mass of a's neighbours) × p(rewards | a)

where a's neighbours are the arrangements one swap away. All arrangements start equally likely.
"""

import math
from functools import cache
from typing import Final, NamedTuple

import numpy as np

from gridsocl.engine.base import sequences, vecmath
from gridsocl.engine.base.jit import Array, helper, kernel
from gridsocl.engine.rewards import RewardFamily

_POINTS_IN_CACHE: Final = 128
_HISTORY_IN_MEMORY: Final = 1 << 21  # trials times arrangements times points
# A reward's fit is held above this, 21 sds out, so that no set of levels has all its mass vanish.
_LEAST_FIT: Final = 1e-100
_LEAST_MASS: Final = 1e-200  # keeps products clear of subnormal numbers, which are slow


class Arrangements(NamedTuple):
    level_of: Array  # [arrangement, arm]
    neighbours: Array  # [arrangement, other arm]


@cache
def arrangements_of(levels: tuple[int, ...]) -> Arrangements:
    """Every order of `levels`, which has one 0."""
    found = [levels]
    position = {levels: 0}
    neighbours = []
    for arrangement in found:  # which grows until no swap gives a new one
        best = arrangement.index(0)
        row = []
        for other in range(len(levels)):
            if other != best:
                swapped = list(arrangement)
                swapped[best] = arrangement[other]
                swapped[other] = 0
                if tuple(swapped) not in position:
                    position[tuple(swapped)] = len(found)
                    found.append(tuple(swapped))
                row.append(position[tuple(swapped)])
        neighbours.append(row)
    return Arrangements(np.array(found), np.array(neighbours))


class Chain(NamedTuple):
    family: RewardFamily
    arrangements: Arrangements
    rate: float
    rewards: Array  # [trial, arm], NaN if not seen


@helper
def _swap(chain: Chain, mass: Array, out: Array) -> None:
    """Fill `out[arrangement, point]` with the mass one trial later."""
    neighbours = chain.arrangements.neighbours
    each = chain.rate / neighbours.shape[1]
    for a in range(len(mass)):
        for i in range(mass.shape[1]):
            out[a, i] = (1 - chain.rate) * mass[a, i]
        for b in neighbours[a]:
            for i in range(mass.shape[1]):
                out[a, i] += each * mass[b, i]


class _Room(NamedTuple):
    """Arrays to work in, over [point]."""

    fits: Array  # [level, point]: of one reward
    totals: Array  # of the mass
    inverses: Array  # of those


@helper
def _update(chain: Chain, trial: int, arm: int, levels: Array, room: _Room, out: Array) -> None:
    """Take one reward into the mass `out`. Its chance, but for `log_base`, is `room.totals`."""
    fits, totals, inverses = room
    reward = chain.rewards[trial, arm]
    for level in range(len(levels)):
        for i in range(len(totals)):
            fits[level, i] = max(chain.family.fit(reward, levels[level, i]), _LEAST_FIT)
    vecmath.fill(totals, 0.0)
    for a in range(len(out)):
        fit = fits[chain.arrangements.level_of[a, arm]]
        for i in range(len(totals)):
            out[a, i] *= fit[i]
            totals[i] += out[a, i]
    for i in range(len(totals)):
        inverses[i] = 1 / totals[i]
    for a in range(len(out)):
        for i in range(len(totals)):
            out[a, i] = max(out[a, i] * inverses[i], _LEAST_MASS)


@kernel
def _filter_some(chain: Chain, levels: Array, before: Array, kept: int) -> tuple[Array, Array]:
    """Each point's log likelihood, and the mass after each trial, in row `trial % kept`."""
    history = np.empty((kept, *before.shape))
    room = _Room(np.empty(levels.shape), np.empty(levels.shape[1]), np.empty(levels.shape[1]))
    log_likelihood = np.zeros(levels.shape[1])
    mass = before
    for trial in range(len(chain.rewards)):
        _swap(chain, mass, history[trial % kept])
        mass = history[trial % kept]
        for arm in range(chain.rewards.shape[1]):
            if not math.isnan(chain.rewards[trial, arm]):
                _update(chain, trial, arm, levels, room, mass)
                log_base = chain.family.log_base(chain.rewards[trial, arm])
                for i in range(len(log_likelihood)):
                    log_likelihood[i] += vecmath.log_normal(room.totals[i]) + log_base
    return log_likelihood, history


@kernel
def filter_arrangements(chain: Chain, levels: Array, before: Array) -> tuple[Array, Array]:
    """The log likelihood at each of `levels[:, point]`, and the last mass [arrangement, point]."""
    log_likelihood = np.empty(levels.shape[1])
    after = np.empty(before.shape)
    for first in range(0, len(log_likelihood), _POINTS_IN_CACHE):
        some = slice(first, first + _POINTS_IN_CACHE)
        logs, history = _filter_some(chain, levels[:, some].copy(), before[:, some].copy(), 2)
        vecmath.copy(logs, log_likelihood[first:])
        for a in range(len(after)):
            vecmath.copy(history[(len(chain.rewards) - 1) % 2, a], after[a, first:])
    return log_likelihood, after


@helper
def _draw_backward(chain: Chain, history: Array, point: int, seed: int, out: Array) -> None:
    """Fill `out[trial]` with one path of arrangements, drawn from the end."""
    neighbours = chain.arrangements.neighbours
    each = chain.rate / neighbours.shape[1]
    left = sequences.uniform(seed, -1) - history[-1, 0, point]
    now = 0
    while left > 0 and now < len(neighbours) - 1:
        now += 1
        left -= history[-1, now, point]
    out[-1] = now
    for trial in range(len(out) - 2, -1, -1):
        mass = history[len(history) - len(out) + trial]
        staying = (1 - chain.rate) * mass[now, point]
        total = staying
        for b in neighbours[now]:
            total += each * mass[b, point]
        from_end = len(out) - trial  # so that a path is the same however far back it goes
        left = total * sequences.uniform(seed, from_end) - staying
        for b in neighbours[now]:
            if left > 0:
                now = b
                left -= each * mass[b, point]
        out[trial] = now


@kernel
def draw_arrangements(
    chain: Chain, levels: Array, point_of: Array, n_last: int, seed: int
) -> Array:
    """[path, trial]: each path's arrangements on the last `n_last` trials. `point_of` rises."""
    n_arrangements = len(chain.arrangements.level_of)
    n_trials = len(chain.rewards)
    size = min(max(_HISTORY_IN_MEMORY // (n_trials * n_arrangements), 1), _POINTS_IN_CACHE)
    drawn = np.empty((len(point_of), n_last), np.int16)
    path = 0
    for first in range(0, levels.shape[1], size):
        some = levels[:, first : first + size].copy()
        before = np.full((n_arrangements, some.shape[1]), 1 / n_arrangements)
        _, history = _filter_some(chain, some, before, n_trials)
        while path < len(point_of) and point_of[path] < first + size:
            own_seed = sequences.mix(seed, path)
            _draw_backward(chain, history, point_of[path] - first, own_seed, drawn[path])
            path += 1
    return drawn
