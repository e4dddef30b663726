"""Posteriors of the delta rule by plain methods. Only the inputs come from gridsocl."""

from typing import Any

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


def _on_box(trials: gs.Trials, model: gs.Model, step: float) -> tuple[float, np.ndarray]:
    beta = model.priors["beta"]
    low, high = np.log([beta.ppf(1e-11), beta.isf(1e-20)])
    logits = np.arange(-max(high + 6, 22), 22, step)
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
    state, total, weight = np.zeros((size, 3, n_arms)), 0.0, np.empty(size)
    for t in range(len(choice)):
        state *= not starts[t]
        for i in range(size):
            q, counts, sums = state[i]
            top, norm, left, arm = q.max(), 0.0, rng.random(), choice[t]
            for a in range(n_arms):
                norm += np.exp(beta * (q[a] - top))
            weight[i] = 1.0 if arm < 0 else np.exp(beta * (q[arm] - top)) / norm
            while choice[t] < 0 and left >= 0 and arm < n_arms - 1:
                arm += 1
                left -= np.exp(beta * (q[arm] - top)) / norm
            mean, paid = sums[arm] / (counts[arm] + prior_count), reward[t]
            sd = sigma * np.sqrt(1 + 1 / (counts[arm] + prior_count))
            if np.isnan(paid):
                paid = (rng.random() < 0.5 + mean) - 0.5 if is_binary else mean + sd * rng.normal()
            elif is_binary:
                weight[i] *= 0.5 + 2 * paid * mean
            else:
                weight[i] *= np.exp(-(((paid - mean) / sd) ** 2) / 2) / sd / np.sqrt(2 * np.pi)
            q[arm] += alpha * (paid - q[arm])
            counts[arm] += 1
            sums[arm] += paid
        if not weight.sum() > 0:
            return -np.inf
        total += np.log(weight.mean())
        levels = (np.arange(size) + rng.random()) / size * weight.sum()
        state = state[np.minimum(np.searchsorted(np.cumsum(weight), levels), size - 1)]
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
        centre, spread = np.transpose([_moments(column, share) for column in x.T])
        spread = 1.3 * spread + 0.1
    moments = np.array([_moments(column, share) for column in values.T])
    z = (values - moments[:, 0]) / moments[:, 1]
    pulls = (
        np.column_stack([1 - 1 / runs / np.maximum(share, 1e-150), z, (z * z - 1) / 2])
        * share[:, None]
    )
    return (
        special.logsumexp(logs) - np.log(runs),
        moments,
        float(np.sqrt(np.square(pulls).sum(axis=0).max())),
    )
