"""Posteriors of the published models that have long, thin tails, by code that shares nothing.

The diffusion has a dense grid. The others have a long importance sampler, whose proposal is a
mixture of heavy-tailed t densities with a share of the prior. Every function takes one person's
rows of hBayesDM's file, and parameters as [parameter, point].
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats
from scipy.cluster.vq import kmeans2

_NODES = 64  # along each of the grid's axes, and twice as many for the learning rate
_IMAGES = np.arange(-25, 26)  # in the series for a passage time
_SAMPLES = 20_000, 20_000, 50_000, 50_000, 100_000, 600_000  # each places the next
_TEMPERED_SIZE = 1000  # effective points, which are enough to place a sample by
_CLUSTERS = 24
_CHUNK = 4000  # points that stay in the cache


class Moments(NamedTuple):
    """A posterior. `error` is three standard errors of the worst mean or sd, in sds."""

    means: np.ndarray
    sds: np.ndarray
    log_evidence: float
    error: float


def _gambling(latent: np.ndarray, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The values and log likelihoods of igt_vpp, or with four parameters of igt_pvl_delta."""
    values = special.ndtr(latent)
    values[:4] *= np.c_[[1, 2, 5, 10]]
    values[4:6] = latent[4:6]
    rate, power, consistency, aversion = values[:4]
    after_gain, after_loss, kept, weight = values[4:] if len(values) > 4 else (0, 0, 0, 1)
    sensitivity = 3**consistency - 1
    q, perseveration = np.zeros((2, 4, len(rate)))
    logs = np.zeros(len(rate))
    for deck, net in zip(rows.choice - 1, (rows.gain - rows.loss.abs()) / 100, strict=True):
        mixed = weight * q + (1 - weight) * perseveration
        logs += special.log_softmax(sensitivity * mixed, axis=0)[deck]
        q[deck] += rate * ((1 if net >= 0 else -aversion) * abs(net) ** power - q[deck])
        perseveration *= kept
        perseveration[deck] += after_gain if net >= 0 else after_loss
    return values, logs


def _going(latent: np.ndarray, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The values and log likelihoods of gng_m3."""
    values = np.vstack([special.ndtr(latent[:2]), 2 * latent[2:4], np.exp(latent[4:])])
    lapse, rate, bias, pavlovian, sensitivity = values
    q = np.zeros((4, 2, len(rate)))
    v = np.zeros((4, len(rate)))
    logs = np.zeros(len(rate))
    for cue, went, outcome in zip(rows.cue - 1, rows.keyPressed, rows.outcome, strict=True):
        lead = q[cue, 1] - q[cue, 0] + bias + pavlovian * v[cue]
        logs += np.log((1 - lapse) * special.expit(lead if went else -lead) + lapse / 2)
        v[cue] += rate * (sensitivity * outcome - v[cue])
        q[cue, went] += rate * (sensitivity * outcome - q[cue, went])
    return values, logs


def _proposal(points: np.ndarray, rng: np.random.Generator) -> list[tuple[float, Any]]:
    """Shares and densities: one for each cluster of `points`, a wide one, and the prior's."""
    overall = np.cov(points)
    labels = kmeans2(points.T / points.std(axis=1), _CLUSTERS, minit="++", rng=rng)[1]
    parts = [(0.12, points.mean(axis=1), 1.5 * overall, 3)]
    parts.append((0.04, np.zeros(len(points)), np.eye(len(points)), 8))
    for label in np.flatnonzero(np.bincount(labels) > 2 * len(points)):
        own = points[:, labels == label]
        share = 0.84 * np.mean(labels == label)
        parts.append((share, own.mean(axis=1), 1.1 * np.cov(own) + 0.003 * overall, 5))
    return [(share, stats.multivariate_t(*shape, seed=rng)) for share, *shape in parts]


def _sampled(model: Callable, dimensions: int, rows: pd.DataFrame) -> Moments:
    rng = np.random.default_rng(0)
    guides = rng.normal(size=(dimensions, 12_000))
    for size in _SAMPLES:
        parts = [(round(share * size) + 2, density) for share, density in _proposal(guides, rng)]
        latent = np.vstack([density.rvs(count) for count, density in parts])
        latent = latent[np.abs(latent).max(axis=1) < 8]  # The prior has no mass beyond.
        terms = [np.log(count) + density.logpdf(latent) for count, density in parts]
        found = [model(each.T, rows) for each in np.array_split(latent, size // _CHUNK)]
        values, logs = (np.hstack(pieces) for pieces in zip(*found, strict=True))
        logs += stats.norm.logpdf(latent).sum(axis=1) - special.logsumexp(terms, axis=0)
        weight = special.softmax(logs)
        means = values @ weight
        sds = np.sqrt(np.square(values.T - means).T @ weight)
        z = ((values.T - means) / sds).T

        wanted = weight * (1 + np.square(z).max(axis=0) / 4)  # The tails make the sds.
        while wanted.sum() ** 2 < _TEMPERED_SIZE * (wanted @ wanted):
            wanted **= 0.8
        guides = rng.choice(latent, guides.shape[1], p=wanted / wanted.sum()).T
    standard_errors = np.linalg.norm(np.vstack([z, (z * z - 1) / 2]) * weight, axis=1)
    return Moments(means, sds, special.logsumexp(logs), 3 * standard_errors.max())


def _diffusing(rows: pd.DataFrame) -> Moments:
    """pstRT_rlddm1, by Gauss-Legendre rules. A gap below 1.5 has no mass for the first person."""
    rules = [
        (low + (high - low) * (nodes + 1) / 2, weights * (high - low) / 2 / prior_width)
        for low, high, prior_width, (nodes, weights) in [
            (1.5, 4, 3.2, special.roots_legendre(_NODES)),
            (0, rows.RT.min(), 1, special.roots_legendre(_NODES)),
            (0, 8, 8, special.roots_legendre(_NODES)),
            (0, 1, 1, special.roots_legendre(2 * _NODES)),
        ]
    ]
    axes = np.ix_(*(nodes for nodes, _ in rules))
    gap, delay, gain, rate = axes
    q = np.zeros((3, 2, *rate.shape))
    without_drift = lead_sum = timed_squares = np.zeros(1)
    images = (0.5 + 2 * _IMAGES).reshape(-1, 1, 1, 1, 1)
    trials = zip(rows.cond - 1, rows.choice - 1, rows.feedback, rows.RT, strict=True)
    for pair, arm, reward, rt in trials:
        u = (rt - delay) / gap**2
        series = (images * np.exp(-(images**2 - 0.25) / (2 * u))).sum(axis=0)
        log_density = np.log(series / gap**2) - 0.125 / u - np.log(2 * np.pi * u**3) / 2
        lead = q[pair, arm] - q[pair, 1 - arm]
        without_drift = without_drift + log_density
        lead_sum = lead_sum + lead
        timed_squares = timed_squares + lead**2 * (rt - delay)
        q[pair, arm] += rate * (reward - q[pair, arm])
    logs = without_drift + gain * gap * lead_sum / 2 - gain**2 * timed_squares / 2
    logs += sum(np.ix_(*(np.log(weights) for _, weights in rules)))
    weight = special.softmax(logs)
    means = np.array([(weight * axis).sum() for axis in axes])
    sds = np.sqrt(np.array([(weight * axis**2).sum() for axis in axes]) - means**2)
    return Moments(means, sds, special.logsumexp(logs), 0.0)


RECOMPUTED: dict[str, Callable[[pd.DataFrame], Moments]] = {
    "igt_pvl_delta": lambda rows: _sampled(_gambling, 4, rows),
    "igt_vpp": lambda rows: _sampled(_gambling, 8, rows),
    "gng_m3": lambda rows: _sampled(_going, 5, rows),
    "pstRT_rlddm1": _diffusing,
}
