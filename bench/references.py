"""Posteriors of the delta rule by plain methods. Only the inputs come from gridsocl."""

from typing import Any, cast

import numba
import numpy as np
from scipy import special

import gridsocl as gs


@numba.njit
def _log_likelihoods(
    choice: Any, reward: Any, starts: Any, n_arms: int, alphas: Any, betas: Any
) -> np.ndarray:
    out = np.zeros((len(alphas), len(betas)))
    for i, alpha in enumerate(alphas):
        q, gaps = np.zeros(n_arms), np.empty((len(choice), n_arms))
        for t in range(len(choice)):
            q *= not starts[t]
            gaps[t] = q - q.max()
            out[i] += betas * gaps[t, choice[t]]
            q[choice[t]] += alpha * (reward[t] - q[choice[t]])
        for j, beta in enumerate(betas):
            norms = 1.0
            for t in range(len(choice) if out[i, j] > -1500 else 0):
                total = 0.0
                for arm in range(n_arms):
                    total += np.exp(beta * gaps[t, arm]) if gaps[t, arm] else 1.0
                norms *= total
            out[i, j] -= np.log(norms)
    return out


def _moments(values: np.ndarray, mass: np.ndarray) -> list[float]:
    mean = np.average(values, weights=mass)
    return [mean, np.sqrt(np.average((values - mean) ** 2, weights=mass))]


def dense_grid(trials: gs.Trials, model: gs.Model) -> tuple[float, np.ndarray]:
    """The choices' log evidence and [alpha or beta, mean or sd], with nothing hidden.

    The nodes are even in logit alpha and log beta, over one very wide box. A near-greedy learner
    has thin ridges, so their spacing is halved until the moments stand still.
    """
    evidence, moments = _on_box(trials, model, 0.08)
    for step in (0.04, 0.02, 0.01):
        before, (evidence, moments) = moments, _on_box(trials, model, step)
        if (np.abs(moments - before) < 3e-5 * moments[:, 1:]).all():
            break
    return evidence, moments


def _on_box(
    trials: gs.Trials, model: gs.Model, step: float, shift: float = 0.0
) -> tuple[float, np.ndarray]:
    beta = model.priors["beta"]
    low, high = np.log([beta.ppf(1e-11), beta.isf(1e-20)])
    logits = np.arange(-max(high + 6, 22), 22, step) + shift % 1 * step
    alphas, betas = special.expit(logits), np.exp(np.arange(low, high, step))
    starts = np.diff(trials.block_index, prepend=-1) != 0
    logs = _log_likelihoods(
        trials.choice_index, trials.reward - model.q0, starts, len(trials.arms), alphas, betas
    )
    logs += (model.priors["alpha"].logpdf(alphas) + np.log(alphas) + special.log_expit(-logits))[
        :, None
    ]
    logs += beta.logpdf(betas) + np.log(betas * step**2)
    mass = special.softmax(logs)
    return special.logsumexp(logs), np.array(
        [_moments(alphas, mass.sum(1)), _moments(betas, mass.sum(0))]
    )


def one_hidden_reward(trials: gs.Trials, model: gs.Model) -> np.ndarray:
    """`dense_grid`'s moments, summed over nodes of one hidden reward. All must be Gaussian."""
    (row,) = np.flatnonzero(trials.reward_hidden)
    is_kin = (trials.choice_index == trials.choice_index[row]) & ~trials.reward_hidden
    others = trials.reward[is_kin & (trials.block_index == trials.block_index[row])] - model.q0
    sigma, prior = model.sigma or 0, cast(Any, model.mu)
    known, z = len(others) + sigma**2 / prior.var(), np.linspace(-5.5, 5.5, 111)
    paid = model.q0 + others.sum() / known + sigma * np.sqrt(1 + 1 / known) * z
    filled = (trials.replace(reward=np.where(trials.reward_hidden, r, trials.reward)) for r in paid)
    # Each reward shifts alpha's nodes, so that together they resolve a thin ridge.
    boxes = (_on_box(each, model, 0.08, 0.618 * index) for index, each in enumerate(filled))
    logs, moments = map(np.array, zip(*boxes, strict=True))
    share, means, sds = special.softmax(logs - z * z / 2), moments[..., 0], moments[..., 1]
    spread = np.sqrt(share @ (sds**2 + (means - share @ means) ** 2))
    return np.column_stack([share @ means, spread])


@numba.njit
def _particles(
    choice: Any,
    reward: Any,
    starts: Any,
    n_arms: int,
    alpha: float,
    beta: float,
    size: int,
    settings: Any,
    rng: Any,
) -> float:
    """A bootstrap filter with conjugate arms, resampled on every trial. Rewards are from q0."""
    is_binary, sigma, prior_count = settings
    state, other = np.zeros((size, 3, n_arms)), np.empty((size, 3, n_arms))  # q, counts and sums
    total, weight, odds = 0.0, np.empty(size), np.empty(n_arms)
    for t in range(len(choice)):
        if starts[t]:
            state[:] = 0
        for i in range(size):
            top, norm, arm = -np.inf, 0.0, choice[t]
            for a in range(n_arms):
                top = max(top, state[i, 0, a])
            for a in range(n_arms):
                odds[a] = np.exp(beta * (state[i, 0, a] - top))
                norm += odds[a]
            weight[i], left = (1.0, rng.random() * norm) if arm < 0 else (odds[arm] / norm, -1.0)
            while left >= 0 and arm < n_arms - 1:
                arm += 1
                left -= odds[arm]
            known, paid = state[i, 1, arm] + prior_count, reward[t]
            mean, sd = state[i, 2, arm] / known, sigma * np.sqrt(1 + 1 / known)
            if np.isnan(paid):
                paid = (rng.random() < 0.5 + mean) - 0.5 if is_binary else mean + sd * rng.normal()
            elif is_binary:
                weight[i] *= 0.5 + 2 * paid * mean
            else:
                weight[i] *= np.exp(-(((paid - mean) / sd) ** 2) / 2) / sd / np.sqrt(2 * np.pi)
            state[i, 0, arm] += alpha * (paid - state[i, 0, arm])
            state[i, 1, arm] += 1
            state[i, 2, arm] += paid
        mean, parent = weight.mean(), 0
        if not mean > 1e-300:
            return -np.inf
        total, left = total + np.log(mean), rng.random() * mean
        for i in range(size):
            while left >= weight[parent] and parent < size - 1:
                left, parent = left - weight[parent], parent + 1
            left += mean
            for part in range(3):
                for a in range(n_arms):
                    other[i, part, a] = state[parent, part, a]
        state, other = other, state
    return total


def particle_filter(
    trials: gs.Trials, model: gs.Model, runs: int, size: int = 64
) -> tuple[float, np.ndarray, float]:
    """The log evidence, [alpha or beta, mean or sd], and their largest standard error.

    It is importance sampling, with an unbiased filter at each draw. The proposal comes from a first
    pass, and has long tails. Arms must have the default priors: uniform for 0 or 1, else normal.
    """
    rng, starts = np.random.default_rng(0), np.diff(trials.block_index, prepend=-1) != 0
    settings = (
        (1.0, 1.0, 2.0)
        if model.reward_values
        else (0.0, model.sigma, (model.sigma or 0) ** 2 / model.mu.var())
    )  # type: ignore[operator]
    data = trials.choice_index, trials.reward - model.q0, starts, len(trials.arms)
    centre, spread = np.zeros(2), np.ones(2)
    for count in (runs // 8, runs):
        z = rng.standard_t(4, (count, 2))
        x = np.clip(centre + spread * z, -8, 8)
        values = np.column_stack(
            [model.priors[n].ppf(special.ndtr(x[:, i])) for i, n in enumerate(("alpha", "beta"))]
        )
        jobs: list[Any] = [(*data, *point, size, settings, rng) for point in values]
        logs = np.array([_particles(*job) for job in jobs])
        logs += (2.5 * np.log1p(z**2 / 4) + np.log(spread / 0.375) - x**2 / 2).sum(axis=1) - np.log(
            2 * np.pi
        )
        share = special.softmax(logs)
        moments = np.array([_moments(column, share) for column in values.T])
        z = (values - moments[:, 0]) / moments[:, 1]
        # Beta's sd is made far out in its tail, so the proposal goes there too.
        centre, spread = np.transpose([_moments(c, share * (1 + z[:, 1] ** 2)) for c in x.T])
        spread = 1.3 * spread + 0.1
    pulls = (
        np.column_stack([1 - 1 / runs / np.maximum(share, 1e-150), z, (z * z - 1) / 2])
        * share[:, None]
    )
    return (
        special.logsumexp(logs) - np.log(runs),
        moments,
        float(np.sqrt(np.square(pulls).sum(axis=0).max())),
    )
