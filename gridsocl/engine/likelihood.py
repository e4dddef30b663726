"""The forward pass over trials whose choices and rewards are all known or filled in."""

import numpy as np

from gridsocl.engine import rules, vecmath
from gridsocl.engine.jit import Array, hot, inline, kernel, wide_vectors
from gridsocl.engine.problem import SEEN, Fillings, Run

_TILE = 256  # lanes at a time, to stay in the first-level cache
_FOLD = 128  # trials between logs: 64 arms ** 128 is still finite
_SECONDS_PER_CALL = 0.1  # Ctrl-C is heard between calls


@inline
def trial(run: Run, fillings: Fillings, path: int, t: int) -> tuple[int, float]:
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
def _score_path(
    run: Run,
    fillings: Fillings,
    path: int,
    learning: Array,
    policy: Array,
    last: int,
    beliefs: Array,
    total: Array,
    work: Array,
) -> None:
    """Add one path's log probability to `total`. A running product stands in for most logs."""
    wide_vectors()
    product, lanes = work[-1], len(total)
    is_simple = run.n_arms == 2 and policy[rules.LAPSE, lanes - 1] == 0
    for t in range(len(run.choice)):
        if run.starts_block[t]:
            for arm in range(run.n_arms):
                beliefs[arm] = run.q0
            last = rules.NO_ARM
        choice, reward = trial(run, fillings, path, t)
        if is_simple:
            _score_two_arms(beliefs, choice, last, policy, total, product)
        else:
            _score_any(beliefs, choice, last, policy, total, product, work)
        rules.learn(beliefs, choice, reward, run.q0, learning)
        last = choice
        if t % _FOLD == _FOLD - 1 or t == len(run.choice) - 1:
            for lane in range(lanes):
                total[lane] -= vecmath.log(product[lane])
                product[lane] = 1.0


@kernel
def forward(
    run: Run, fillings: Fillings, learning: Array, policy: Array, state: Array, last: int
) -> Array:
    """The log probability of the choices, as [path, row, lane].

    `state[row]` holds the beliefs before the run, and afterwards those at the last path's end.
    """
    out = np.zeros((len(fillings.choice), len(learning), policy.shape[1]))
    beliefs, work = np.empty(run.n_arms), np.ones((run.n_arms + 3, policy.shape[1]))
    for row in range(len(learning)):
        rates = learning[row]
        for path in range(len(out)):
            for arm in range(run.n_arms):
                beliefs[arm] = state[row, arm]
            _score_path(run, fillings, path, rates, policy, last, beliefs, out[path, row], work)
        for arm in range(run.n_arms):
            state[row, arm] = beliefs[arm]
    return out


def seconds_per_cell(run: Run) -> float:
    """A fixed model of the cost, so that what is refused does not depend on the machine's load."""
    return 1e-9 * (4 + len(run.choice) * (1.2 if run.n_arms == 2 else 1.2 * run.n_arms))


def log_likelihood(
    run: Run,
    fillings: Fillings,
    learning: Array,
    policy: Array,
    state: Array | None = None,
    last_choice: int = rules.NO_ARM,
) -> Array:
    """`forward`, in pieces that fit the cache and take a fraction of a second each."""
    if state is None:
        state = np.full((len(learning), run.n_arms), run.q0)
    paths, lanes = len(fillings.choice), policy.shape[1]
    rows = max(1, int(_SECONDS_PER_CALL / (seconds_per_cell(run) * paths * min(lanes, _TILE))))
    if rows >= len(learning) and lanes <= _TILE:
        return forward(run, fillings, learning, policy, state, last_choice)
    out, before = np.empty((paths, len(learning), lanes)), state.copy()
    for lane in range(0, lanes, _TILE):
        tile = np.ascontiguousarray(policy[:, lane : lane + _TILE])
        state[:] = before
        for row in range(0, len(learning), rows):
            part = slice(row, row + rows)
            out[:, part, lane : lane + _TILE] = forward(
                run, fillings, learning[part], tile, state[part], last_choice
            )
    return out
