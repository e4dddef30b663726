"""A naive twin of the engine. It imports nothing from gridsocl, and visits every latent path.

Parameters sit on dense Gauss-Legendre nodes, and a hidden Gaussian reward on an even lattice.
"""

import itertools
from collections import defaultdict
from types import SimpleNamespace

import numpy as np
from scipy import special, stats


def nodes_of(prior, size):
    if isinstance(prior, int | float):
        return np.array([float(prior)]), np.ones(1)
    low, high = prior.ppf([1e-9, 1 - 1e-9])
    x, w = np.polynomial.legendre.leggauss(size)
    values = low + (high - low) * (x + 1) / 2
    return values, w * (high - low) / 2 * prior.pdf(values)


def replay(theta, choices, rewards, n_arms, q0):
    """For every cell: Q before each trial and after the last, and the choice probabilities."""
    cells = len(next(iter(theta.values())))
    get = lambda name: theta.get(name, np.zeros(cells))  # noqa: E731
    q, last, beliefs, chances = np.full((cells, n_arms), float(q0)), None, [], []
    for t in range(len(choices) + 1):
        logits = get("beta")[:, None] * q
        logits[:, 0] += get("bias")
        if last is not None:
            logits[:, last] += get("stickiness")
        lapse = get("lapse")[:, None]
        beliefs.append(q.copy())
        chances.append((1 - lapse) * special.softmax(logits, axis=1) + lapse / n_arms)
        if t < len(choices):
            last = choices[t]
            error = rewards[t] - q[:, last]
            rate = get("alpha") + np.where(error > 0, get("alpha_pos"), get("alpha_neg"))
            updated = q[:, last] + rate * error
            q += get("forgetting")[:, None] * (q0 - q)
            q[:, last] = updated
    return np.array(beliefs), np.array(chances)


def solve(choice, reward, n_arms, priors, mu, q0=0, sigma=1, values=None, block=None, size=40):
    """`choice` holds arm positions. None is hidden."""
    axes = [nodes_of(prior, size) for prior in priors.values()]
    mesh = np.meshgrid(*(x for x, _ in axes), indexing="ij")
    theta = {name: x.ravel() for name, x in zip(priors, mesh, strict=True)}
    prior = np.prod(np.meshgrid(*(w for _, w in axes), indexing="ij"), axis=0).ravel()
    means, mean_weights = nodes_of(mu, 160)
    if values:
        lattice, step = np.array(values, float), 1.0
        chance = (means - values[0]) / (values[1] - values[0])
        density = lambda r: chance if r == values[1] else 1 - chance  # noqa: E731
    else:
        step = 0.4 * sigma
        low, high = (mu, mu) if isinstance(mu, int | float) else mu.ppf([1e-5, 1 - 1e-5])
        lattice = np.arange(low - 5 * sigma, high + 5.1 * sigma, step)
        density = lambda r: np.exp(-((r - means) ** 2) / 2 / sigma**2) / sigma / (2 * np.pi) ** 0.5  # noqa: E731

    def paths(rows):
        options = [
            itertools.product(
                range(n_arms) if choice[t] is None else [choice[t]],
                lattice if reward[t] is None else [reward[t]],
            )
            for t in rows
        ]
        for path in itertools.product(*options):
            choices, rewards = [c for c, _ in path], [r for _, r in path]
            by_arm = np.tile(mean_weights, (n_arms, 1))
            for c, r in path:
                by_arm[c] *= density(r)
            weight = by_arm.sum(axis=1).prod() * step ** sum(reward[t] is None for t in rows)
            if weight > 0:
                q, p = replay(theta, choices, rewards, n_arms, q0)
                chosen = p[np.arange(len(rows)), :, choices]
                by_arm /= by_arm.sum(axis=1, keepdims=True)
                yield choices, rewards, by_arm, q, p, weight * chosen.prod(axis=0)

    block = block or [0] * len(choice)
    groups = [[t for t in range(len(choice)) if block[t] == b] for b in dict.fromkeys(block)]
    likelihoods = [sum(path[-1] for path in paths(rows)) for rows in groups]
    joint = prior * np.prod(likelihoods, axis=0)
    mass = joint / joint.sum()
    out = SimpleNamespace(log_evidence=np.log(joint.sum()), blocks=[], means=means, lattice=lattice)
    out.moments = [mean_and_sd(theta[name], mass) for name in priors]
    out.theta, out.mass = theta, mass
    for rows, likelihood in zip(groups, likelihoods, strict=True):
        sums = defaultdict(float)
        for choices, rewards, by_arm, q, p, weight in paths(rows):
            w = mass * weight / np.maximum(likelihood, 1e-300)
            total, steps = w.sum(), np.arange(len(rows))
            error = np.array(rewards)[:, None] - q[steps, :, choices]
            below = np.cumsum(by_arm, axis=1) - by_arm / 2
            best = np.array([by_arm[a] @ np.delete(below, a, 0).prod(0) for a in range(n_arms)])
            sums["q"] += np.einsum("c,tca->ta", w, q)
            sums["q2"] += np.einsum("c,tca->ta", w, q**2)
            sums["p"] += np.einsum("c,tca->ta", w, p)
            sums["p_chosen"] += p[steps, :, choices] @ w
            sums["error"] += error @ w
            sums["chosen"] += total * np.eye(n_arms)[choices]
            sums["reward"] += total * np.array(rewards)
            sums["reward2"] += total * np.array(rewards) ** 2
            sums["reward_mass"] += total * (np.array(rewards)[:, None] == lattice)
            sums["mu"] += total * by_arm
            sums["paying_mu"] += total * by_arm[choices]
            sums["next_mu"] += (w @ p[-1])[:, None] * by_arm
            sums["best"] += total * best / best.sum()
            sums["mu_by_cell"] += w * (by_arm[0] @ means)
        out.blocks.append(SimpleNamespace(rows=rows, **sums))
        out.moments += [mean_and_sd(means, row) for row in sums["mu"]]
    out.moments = np.array(out.moments)
    return out


def mean_and_sd(values, mass):
    mean = mass @ values / mass.sum()
    return mean, np.sqrt(mass @ (values - mean) ** 2 / mass.sum())


def shortest_interval(values, mass, held=0.94):
    from scipy.interpolate import PchipInterpolator

    cdf = np.cumsum(mass) - mass / 2
    keep = (np.diff(cdf, prepend=-1) > 1e-9) & (mass > 1e-9)
    z = stats.norm.ppf(cdf[keep] / mass.sum())
    quantile = lambda p: PchipInterpolator(z, values[keep])(stats.norm.ppf(p).clip(z[0], z[-1]))  # noqa: E731
    below = np.linspace(0, 1 - held, 601)
    best = np.argmin(quantile(below + held) - quantile(below))
    return float(quantile(below[[best]])[0]), float(quantile(below[[best]] + held)[0])
