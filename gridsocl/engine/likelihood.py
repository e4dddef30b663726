"""The forward pass over trials whose choices and rewards are all known or filled in."""

from typing import Any

import numpy as np

from gridsocl.engine import rules, vecmath
from gridsocl.engine.jit import Array, hot, inline, lean_kernel, wide_vectors
from gridsocl.engine.problem import SEEN, Fillings, Run

_TILE = 256  # lanes at a time, to stay in the first-level cache
_FOLD = 128  # trials between logs: 64 arms ** 128 is still finite
_SECONDS_PER_CALL = 0.1  # Ctrl-C is heard between calls


@inline
def trial(run: Run, fillings: Fillings, path: int, t: int) -> tuple[Any, float]:
    slot = run.slot[t]
    if slot == SEEN:
        return run.choice[t], run.reward[t]
    return np.int64(fillings.choice[path, slot]), fillings.reward[path, slot]


@inline
def _score_two_arms(
    beliefs: Array, choice: int, last: int, policy: Array, total: Array, product: Array
) -> None:
    wide_vectors()
    gap = beliefs[choice] - beliefs[1 - choice]
    for lane in range(len(total)):
        odds = rules.advantage(gap, choice, 1 - choice, last, policy, lane)
        total[lane] += min(odds, 0.0)
        product[lane] *= 1 + vecmath.exp(-abs(odds))


@inline
def _score_by_beliefs(
    beliefs: Array, choice: int, policy: Array, total: Array, product: Array, norm: Array
) -> None:
    """With only beta at work, one arm leads in every lane, which saves its `exp` and a pass."""
    wide_vectors()
    best = 0
    for arm in range(len(beliefs)):
        best = arm if beliefs[arm] > beliefs[best] else best
    beta, behind = policy[rules.BETA], beliefs[choice] - beliefs[best]
    for lane in range(len(total)):
        total[lane] += beta[lane] * behind
        norm[lane] = product[lane]
    for arm in range(len(beliefs)):
        if arm != best:
            gap = beliefs[arm] - beliefs[best]
            for lane in range(len(total)):
                product[lane] += norm[lane] * vecmath.exp(beta[lane] * gap)


@inline
def _score_any(
    beliefs: Array, choice: int, last: int, policy: Array, total: Array, product: Array, work: Array
) -> None:
    wide_vectors()
    n_arms, lanes = len(beliefs), len(total)
    top, norm = work[n_arms], work[n_arms + 1]
    for lane in range(lanes):
        top[lane] = 0.0
    for arm in range(n_arms):
        if arm != choice:
            gap, odds = beliefs[arm] - beliefs[choice], work[arm]
            for lane in range(lanes):
                odds[lane] = rules.advantage(gap, arm, choice, last, policy, lane)
                top[lane] = max(top[lane], odds[lane])
    own = work[choice]
    for lane in range(lanes):
        own[lane] = norm[lane] = vecmath.exp(-top[lane])
    for arm in range(n_arms):
        if arm != choice:
            odds = work[arm]
            for lane in range(lanes):
                norm[lane] += vecmath.exp(odds[lane] - top[lane])
    if policy[rules.LAPSE, lanes - 1] > 0:
        for lane in range(lanes):
            chance = rules.with_lapses(own[lane] / norm[lane], n_arms, policy, lane)
            total[lane] += vecmath.log(chance)
    else:
        for lane in range(lanes):
            total[lane] -= top[lane]
            product[lane] *= norm[lane]


@hot
def _score_trials(
    run: Run,
    fillings: Fillings,
    path: int,
    span: tuple[int, int],
    last: int,
    learning: Array,
    policy: Array,
    beliefs: Array,
    sums: Array,
    work: Array,
) -> None:
    """Add a span of trials to the log probability, which is `sums[0] - log(sums[1])`."""
    wide_vectors()
    total, product = sums[0], sums[1]
    is_simple = run.n_arms == 2 and policy[rules.LAPSE, -1] == 0
    has_only_beta = rules.has_only_beta(policy)
    for t in range(span[0], span[1]):
        if run.starts_block[t]:
            for arm in range(run.n_arms):
                beliefs[arm] = run.q0
            last = rules.NO_ARM
        choice, reward = trial(run, fillings, path, t)
        if has_only_beta:
            _score_by_beliefs(beliefs, choice, policy, total, product, work[0])
        elif is_simple:
            _score_two_arms(beliefs, choice, last, policy, total, product)
        else:
            _score_any(beliefs, choice, last, policy, total, product, work)
        rules.learn(beliefs, choice, reward, run.q0, learning)
        last = choice
        if t % _FOLD == _FOLD - 1 or t == len(run.choice) - 1:
            for lane in range(len(total)):
                total[lane] -= vecmath.log(product[lane])
                product[lane] = 1.0


@inline
def _copy(source: Array, target: Array) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@lean_kernel
def forward(
    run: Run,
    fillings: Fillings,
    forks: Array,
    learning: Array,
    policy: Array,
    state: Array,
    first_last: int,
    scratch: tuple[Array, Array, Array],
    out: Array,
) -> None:
    """Fill `out[path, row, lane]` with the log probability of the choices.

    `state[row]` holds the beliefs before the run, and afterwards those at the last path's end.
    Each path resumes from the last of the `forks` that it shares with the path before.
    """
    beliefs, sums, work = scratch
    for row in range(len(learning)):
        _copy(state[row], beliefs[0])
        for path in range(len(out)):
            shared = min(path, 1)
            while 0 < shared < len(forks) - 1:
                if trial(run, fillings, path, forks[shared]) != trial(
                    run, fillings, path - 1, forks[shared]
                ):
                    break
                shared += 1
            for i in range(min(shared, len(forks) - 2), len(forks) - 1):
                _copy(beliefs[i], beliefs[i + 1])
                _copy(sums[i, 0], sums[i + 1, 0])
                _copy(sums[i, 1], sums[i + 1, 1])
                last = trial(run, fillings, path, forks[i] - 1)[0] if forks[i] else first_last
                span, rates = (forks[i], forks[i + 1]), learning[row]
                _score_trials(
                    run,
                    fillings,
                    path,
                    span,
                    last,
                    rates,
                    policy,
                    beliefs[i + 1],
                    sums[i + 1],
                    work,
                )
            _copy(sums[-1, 0], out[path, row])
        _copy(beliefs[-1], state[row])


def seconds_per_cell(run: Run, trials: float | None = None) -> float:
    """A fixed model of the cost, so that what is refused does not depend on the machine's load."""
    trials = len(run.choice) if trials is None else trials
    return 1e-9 * (5 + trials * (1.3 if run.n_arms == 2 else 1.3 * run.n_arms))


def whole_vectors(policy: Array) -> Array:
    """A copy with the last lane repeated, since lanes short of a whole vector run as scalars."""
    lanes = policy.shape[1]
    return policy.take(np.arange(lanes + -lanes % 8 * (lanes > 2)), axis=1, mode="clip")


def log_likelihood(
    run: Run,
    fillings: Fillings,
    learning: Array,
    policy: Array,
    state: Array | None = None,
    last: int = rules.NO_ARM,
    shares_prefixes: bool = False,
) -> Array:
    """`forward`, in pieces that fit the cache and take a fraction of a second each."""
    if not len(run.choice):  # spares compiling the kernel
        return np.zeros((len(fillings.choice), len(learning), policy.shape[1]))
    state = np.full((len(learning), run.n_arms), run.q0) if state is None else state
    forks = np.array([0, *(run.hidden if shares_prefixes else ()), len(run.choice)])
    paths, before, tiles = len(fillings.choice), state.copy(), []
    for lane in range(0, policy.shape[1], _TILE):
        tile, state[:], parts = whole_vectors(policy[:, lane : lane + _TILE]), before, []
        lanes = tile.shape[1]
        sums = np.zeros((len(forks), 2, lanes))
        sums[0, 1] = 1
        scratch = np.empty((len(forks), run.n_arms)), sums, np.empty((run.n_arms + 2, lanes))
        step = max(1, int(_SECONDS_PER_CALL / (seconds_per_cell(run) * paths * lanes)))
        for row in range(0, len(learning), step):
            rates, beliefs = learning[row : row + step], state[row : row + step]
            parts.append(np.empty((paths, len(rates), lanes)))
            forward(run, fillings, forks, rates, tile, beliefs, last, scratch, parts[-1])
        tiles.append(parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1))
    padded = tiles[0] if len(tiles) == 1 else np.concatenate(tiles, axis=2)
    return np.ascontiguousarray(padded[..., : policy.shape[1]])
