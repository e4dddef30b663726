"""Independent draws from a solved posterior."""

import math

import numpy as np

from gridsocl.engine import rules
from gridsocl.engine.arm_means import path_means
from gridsocl.engine.filtered import Filtered
from gridsocl.engine.grid import Axis, Grid, rule_matrix
from gridsocl.engine.hindsight import Hindsight
from gridsocl.engine.jit import Array, kernel
from gridsocl.engine.likelihood import trial
from gridsocl.engine.marginal import floored_log, subdivide
from gridsocl.engine.methods import OverPaths
from gridsocl.engine.payoffs import Gaussian
from gridsocl.engine.problem import SEEN, Fillings, Run
from gridsocl.engine.sampling import pick

_FINE_CELLS = 1 << 18
_PARTICLES = 128


def refine(grid: Grid, mass: Array, cells: int = _FINE_CELLS) -> tuple[list[Array], Array, int]:
    """Finer coordinates for each axis, the log density over them, and the steps to each old one."""
    free = sum(size > 1 for size in grid.shape)
    parts = int(np.clip((cells / grid.size) ** (1 / max(free, 1)), 1, 16))
    steps = np.ix_(*(axis.step for axis in grid.axes.values()))
    heights, coordinates = floored_log(mass.reshape(grid.shape) / math.prod(steps)), []
    for index, axis in enumerate(grid.axes.values()):
        x = axis.x
        if len(axis) > 1:
            rows = np.moveaxis(heights, index, -1)
            x, fine = subdivide(x, rows.reshape(-1, len(axis)).copy(), parts)
            heights = np.moveaxis(fine.reshape(*rows.shape[:-1], -1), -1, index)
        coordinates.append(x)
    return coordinates, heights, parts


def _between_nodes(x: Array, nodes: Array, rng: np.random.Generator) -> Array:
    return np.interp(nodes + rng.random(len(nodes)) - 0.5, np.arange(len(x)), x)


def draw_learners(
    grid: Grid, mass: Array, uniforms: Array, rng: np.random.Generator
) -> tuple[dict[str, Array], Array]:
    """The learner's parameters at each of `uniforms`, and the nearest cell of the grid."""
    coordinates, heights, parts = refine(grid, mass)
    steps = np.ix_(*(np.gradient(x) if len(x) > 1 else np.ones(1) for x in coordinates))
    cumulative = np.cumsum(np.exp(heights) * math.prod(steps))
    nodes = np.unravel_index(np.searchsorted(cumulative, uniforms * cumulative[-1]), heights.shape)
    values = {
        name: axis.link.value(_between_nodes(x, at, rng))
        for (name, axis), x, at in zip(grid.axes.items(), coordinates, nodes, strict=True)
    }
    # Rounding at random keeps a draw's cell unbiased.
    nearest = [(at + rng.integers(parts, size=len(at))) // parts for at in nodes]
    return values, np.ravel_multi_index(nearest, grid.shape)


def _pick_rows(weights: Array, rng: np.random.Generator) -> Array:
    """One index from each row of `weights`."""
    cumulative = np.cumsum(np.maximum(weights, 0), axis=1)
    return (cumulative < rng.random((len(weights), 1)) * cumulative[:, -1:]).sum(axis=1)


def _mean_values(axes: list[Axis], nodes: list[Array], rng: np.random.Generator) -> Array:
    pairs = zip(axes, nodes, strict=True)
    return np.column_stack([axis.link.value(_between_nodes(axis.x, at, rng)) for axis, at in pairs])


def draw_block(
    block: Hindsight, values: dict[str, Array], cells: Array, rng: np.random.Generator
) -> tuple[Array, Fillings]:
    """The arm means as [draw, arm] and the hidden trials, to go with the learners drawn."""
    method, grid, size = block.method, block.solution.grid, len(cells)
    axes = [mean.axis for mean in block.means]
    if method is None:
        means = np.column_stack([mean.curve.quantile(rng.random(size)) for mean in block.means])
        return means, Fillings(np.zeros((size, 0), np.int8), np.zeros((size, 0)))
    if isinstance(method, OverPaths):
        fillings = method.paths.fillings.take(_draw_paths(method, grid, cells, rng))
        masses = path_means(method.block.means.table, fillings)
        nodes = [_pick_rows(masses[:, arm], rng) for arm in range(len(axes))]
        return _mean_values(axes, nodes, rng), fillings
    means = _mean_values(axes, _draw_mean_pair(method, grid, cells, rng), rng)
    run, payoff = method.block.run, block.problem.payoff
    rewards = run.reward[run.hidden]
    fit = payoff.log_density(rewards[:, None], means[:, None])
    fit = np.exp(np.nan_to_num(fit - fit.max(axis=2, keepdims=True)))
    scale = (
        (payoff.sigma, 0.0, 0.0) if isinstance(payoff, Gaussian) else (0.0, *vars(payoff).values())
    )
    marked = run._replace(reward=np.nan_to_num(run.reward, nan=np.inf))
    learning, policy = by_draw(values, size)
    choices, filled = np.empty((size, len(rewards)), np.int8), np.empty((size, len(rewards)))
    for i in range(size):
        choices[i], filled[i] = _particle_path(
            marked, learning[i], policy[i], means[i], fit[i], np.array(scale), rng
        )
    return means, Fillings(choices, filled)


def by_draw(values: dict[str, Array], size: int) -> tuple[Array, Array]:
    """Each draw's `learning` vector and one-lane `policy` matrix."""
    learning = rule_matrix(values, rules.LEARNING, size).T
    return learning.copy(), rule_matrix(values, rules.POLICY, size).T[..., None].copy()


def _draw_paths(method: OverPaths, grid: Grid, cells: Array, rng: np.random.Generator) -> Array:
    total, left = method.log_likelihood(grid), rng.random(len(cells))
    picked = np.zeros(len(cells), np.intp)
    for chunk in method.chunks(grid):
        share = np.exp(chunk.log_sum - total)[cells]
        here = (left >= 0) & (left < share)
        picked[here] = chunk.paths.start + _pick_rows(chunk.scaled[:, cells[here]].T, rng)
        left -= share
    return picked


def _draw_mean_pair(
    method: Filtered, grid: Grid, cells: Array, rng: np.random.Generator
) -> list[Array]:
    shares = method.mean_shares(grid)[..., cells]
    first, second = (rule.spread for rule in method.block.plan.mean_rules(method.level[1]))
    nodes = _pick_rows(np.einsum("id,in->dn", shares.sum(axis=1), first), rng)
    given_first = np.einsum("ijd,id->dj", shares, first[:, nodes])
    return [nodes, _pick_rows(np.einsum("dj,jn->dn", given_first, second), rng)]


@kernel
def _particle_path(
    run: Run,
    learning: Array,
    policy: Array,
    means: Array,
    fit: Array,
    scale: Array,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """One filling of the hidden trials given every parameter, from a particle filter.

    The node filter's weights have signs, so they cannot be sampled. `scale` is (sigma, low, high)
    and `run.reward` is inf where hidden.
    """
    slots, size = len(fit), _PARTICLES
    choices, rewards = np.empty((slots, size), np.int8), np.empty((slots, size))
    parents = np.empty((slots, size), np.int64)
    beliefs, lasts = np.full((size, run.n_arms), run.q0), np.full(size, rules.NO_ARM)
    weights, odds = np.ones(size), np.empty((size, run.n_arms))
    chances = np.empty((run.n_arms + 1, 1))
    for t in range(len(run.choice)):
        slot, total = run.slot[t], 0.0
        for p in range(size):
            rules.choice_probabilities(beliefs[p], lasts[p], policy, chances)
            likelihood = 0.0
            for arm in range(run.n_arms):
                is_open = run.choice[t] == arm or run.choice[t] == rules.NO_ARM
                odds[p, arm] = is_open * chances[arm, 0] * (1 if slot == SEEN else fit[slot, arm])
                likelihood += odds[p, arm]
            weights[p] = weights[p] * likelihood + 1e-300
            total += weights[p]
        if slot == SEEN:
            for p in range(size):
                rules.learn(beliefs[p], run.choice[t], run.reward[t], run.q0, learning)
                lasts[p], weights[p] = run.choice[t], weights[p] / total
            continue
        earlier, offset, parent, reached = beliefs.copy(), rng.random(), 0, weights[0]
        for p in range(size):
            while reached < (p + offset) / size * total and parent < size - 1:
                parent += 1
                reached += weights[parent]
            choice, reward = pick(odds[parent], rng.random()), run.reward[t]
            if reward == np.inf and scale[0] > 0:
                reward = means[choice] + scale[0] * rng.standard_normal()
            elif reward == np.inf:
                won = scale[1] + rng.random() * (scale[2] - scale[1]) < means[choice]
                reward = scale[2] if won else scale[1]
            for arm in range(run.n_arms):
                beliefs[p, arm] = earlier[parent, arm]
            rules.learn(beliefs[p], choice, reward, run.q0, learning)
            choices[slot, p], rewards[slot, p], parents[slot, p] = choice, reward, parent
            lasts[p] = choice
        weights[:] = 1.0
    path_choices, path_rewards = np.empty(slots, np.int8), np.empty(slots)
    p = pick(weights, rng.random())
    for slot in range(slots - 1, -1, -1):
        path_choices[slot], path_rewards[slot] = choices[slot, p], rewards[slot, p]
        p = parents[slot, p]
    return path_choices, path_rewards


@kernel
def replay(
    run: Run, fillings: Fillings, learning: Array, beliefs: Array, start: int, stop: int
) -> Array:
    """Advance each draw's `beliefs` through some trials, returning them as [t, arm, draw]."""
    after = np.empty((stop - start, run.n_arms, len(learning)))
    for t in range(start, stop):
        for draw in range(len(learning)):
            choice, reward = trial(run, fillings, draw, t)
            rules.learn(beliefs[draw], choice, reward, run.q0, learning[draw])
            for arm in range(run.n_arms):
                after[t - start, arm, draw] = beliefs[draw, arm]
    return after


def belief_quantiles(blocks: list[Hindsight], levels: tuple[float, ...], size: int) -> list[Array]:
    """For each block, quantiles of the beliefs before it and after each trial: [t, level, arm]."""
    rng, solution, problem = np.random.default_rng(0), blocks[0].solution, blocks[0].problem
    values, cells = draw_learners(solution.grid, solution.mass, (np.arange(size) + 0.5) / size, rng)
    learning, step, found = by_draw(values, size)[0], 1024 // problem.n_arms, []
    ranks = np.clip(np.round(np.multiply(levels, size) - 0.5).astype(int), 0, size - 1)
    for block in blocks:
        run, fillings = (
            problem.run(problem.rows(block.index)),
            draw_block(block, values, cells, rng)[1],
        )
        beliefs, end = np.full((size, run.n_arms), run.q0), len(run.choice)
        parts = [np.full((1, run.n_arms, len(levels)), run.q0)]
        for start in range(0, end, step):
            after = replay(run, fillings, learning, beliefs, start, min(start + step, end))
            parts.append(np.sort(after)[..., ranks])
        found.append(np.concatenate(parts).swapaxes(1, 2))
    return found
