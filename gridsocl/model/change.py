"""Whether a table's rewards support steady, drifting or reversing payoffs."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from gridsocl import engine
from gridsocl.data import HIDDEN, Trials
from gridsocl.model.priors import Distribution, as_prior

_SUSPICIOUS = 2.5  # standard errors of correlation between an arm's nearby rewards
_DECISIVE = 6.0  # nats by which change must beat steadiness
_MOST_REWARDS = 3000  # in the blocks on which a rate is estimated
_MEMORY = np.r_[0, 0.75 ** np.arange(16)]  # the weights of an arm's earlier rewards
_RATES = {"drift": (0.03, 0.15, 0.6), "reversal": (0.003, 0.03, 0.2)}  # least, first and most


class Paid(NamedTuple):
    """The rewards whose arm is known, in the order of the trials."""

    reward: np.ndarray
    series: np.ndarray  # a number for each subject, block and arm
    scheduled: np.ndarray | None
    everyone: list[Trials]

    def residuals(self) -> np.ndarray:
        means = np.bincount(self.series, self.reward) / np.maximum(np.bincount(self.series), 1)
        return self.reward - means[self.series]


def _table(trials: Trials) -> np.ndarray:
    """[trial, arm], with NaN where the arm's reward was not seen."""
    is_chosen = trials.choice_index[:, None] == np.arange(len(trials.arms))
    table = np.where(
        is_chosen, trials.reward[:, None], np.nan if trials.forgone is None else trials.forgone
    )
    table[trials.choice_index == HIDDEN] = np.nan
    return table


def paid_by_arm(everyone: list[Trials]) -> Paid:
    rewards, series, scheduled, first = [np.zeros(0)], [np.zeros(0, int)], [], 0
    for trials in everyone:
        table = _table(trials)
        trial, arm = (table == table).nonzero()
        rewards.append(table[trial, arm])
        series.append(first + trials.block_index[trial] * len(trials.arms) + arm)
        scheduled += [] if trials.payoffs is None else [trials.payoffs[trial, arm]]
        first += len(trials.blocks) * len(trials.arms)
    known = np.concatenate(scheduled) if scheduled and len(scheduled) == len(everyone) else None
    return Paid(np.concatenate(rewards), np.concatenate(series), known, everyone)


def _suspicion(paid: Paid) -> float:
    """How well an arm's last few rewards predict its next, beyond its average, as a z score."""
    order = np.argsort(paid.series, kind="stable")
    series, residuals = paid.series[order], paid.residuals()[order]
    recent = np.convolve(residuals, _MEMORY)[: len(residuals)]
    counts = np.bincount(series)[series]
    # Residuals about a series' own mean are negatively correlated, by this much.
    expected = (
        -np.square(residuals) / np.maximum(counts - 1, 1) * (4 - 16 * (1 - 0.75**counts) / counts)
    )
    terms = residuals * recent - expected
    return float(terms.sum() / math.sqrt(np.square(terms).sum() + 1e-300))


def _blocks(paid: Paid) -> list[np.ndarray]:
    """Some whole blocks, spread evenly over the table."""
    every = [(trials, block) for trials in paid.everyone for block in range(len(trials.blocks))]
    count = min(len(every), math.ceil(len(every) * _MOST_REWARDS / max(len(paid.reward), 1)))
    picks = np.argsort(np.arange(len(every)) * 0.6180339887 % 1)[:count]
    return [
        _table(every[i][0])[every[i][0].block_index == every[i][1]][:_MOST_REWARDS] for i in picks
    ]


class _Evidence:
    """Of the sampled blocks' rewards, as a function of how they change and of sigma."""

    def __init__(self, paid: Paid, prior: engine.Prior, values: tuple[float, float] | None) -> None:
        self._blocks, self._prior, self._values = _blocks(paid), prior, values
        self._count = sum(int((block == block).sum()) for block in self._blocks)

    def __call__(self, kind: str, rate: float, sigma: float) -> float:
        rewards = engine.Rewards(False, 0.0, sigma)
        if self._values:
            rewards = engine.Rewards(True, self._values[0], self._values[1] - self._values[0])
        total = 0.0 if self._values else -self._count * math.log(sigma)
        for block in self._blocks:
            units, priors = rewards.in_units(block), (self._prior,) * block.shape[1]
            if kind != "steady":
                change = engine.Change(kind, rate)  # type: ignore[arg-type]
                total += engine.ChangingMeans(change, priors, rewards, units, 0.3).log_evidence
                continue
            counts = (units == units).sum(axis=0).astype(float)
            averages = np.nansum(units, axis=0) / np.maximum(counts, 1)
            total += engine.fit_means(
                self._prior, rewards, counts, averages, 1e-3
            ).log_evidence.sum()
            if not self._values:
                total -= (
                    np.nansum((units - averages) ** 2) / 2 + counts.sum() * math.log(math.tau) / 2
                )
        return total


def supported_change(paid: Paid, settings: dict[str, Any], may_set_sigma: bool) -> dict[str, Any]:
    """The kind of change with the most evidence, and its rate and sigma by maximum likelihood."""
    asked, values = settings.get("payoffs"), settings.get("reward_values")
    if asked not in (None, *_RATES) or "change_rate" in settings or len(paid.reward) < 10:
        return {}
    if isinstance(settings.get("mu"), Mapping) or (not asked and _suspicion(paid) < _SUSPICIOUS):
        return {}
    if values:
        values = min(values), max(values)
        if not np.isin(paid.reward, values).all():
            return {}
    mu = settings.get(
        "mu", values and Distribution("uniform", (), values[0], values[1] - values[0])
    )
    if not isinstance(prior := as_prior("mu", mu), Distribution):
        return {}
    evidence, sigma = _Evidence(paid, prior.for_engine, values), settings.get("sigma", 1.0)
    sizes = 1 + (may_set_sigma and not values)
    least_sigma = min(sigma, 0.02 * math.sqrt(prior.moments()[1]))

    def best(kind: str) -> tuple[float, str, float, float]:
        least, first, most = _RATES[kind]

        def misfit(logs: np.ndarray) -> float:
            return -evidence(kind, math.exp(logs[0]), math.exp(logs[1]) if sizes > 1 else sigma)

        start = np.log([first, max(0.7 * sigma, least_sigma)])[:sizes]
        bounds = np.log([(least, most), (least_sigma, 1.5 * sigma)])[:sizes]
        options = {
            "initial_simplex": start + 0.5 * np.eye(sizes + 1, sizes, -1),
            "xatol": 0.05,
            "fatol": 0.5,
        }
        found = optimize.minimize(
            misfit, start, method="Nelder-Mead", bounds=bounds, options=options
        )
        return -found.fun, kind, math.exp(found.x[0]), math.exp(found.x[-1]) if sizes > 1 else sigma

    fits = [best(asked or "drift")]
    # Reversals cost more to fit, so they are tried in earnest only if they start near the drift.
    if not asked:
        tries = ((0.03, fits[0][3]), (0.03, (fits[0][3] + sigma) / 2))
        if (
            max(evidence("reversal", *guess) for guess in tries[:sizes])
            > fits[0][0] - 0.05 * _MOST_REWARDS
        ):
            fits.append(best("reversal"))
    log_evidence, kind, rate, noise = max(fits)
    if not asked and log_evidence < evidence("steady", 0, sigma) + _DECISIVE:
        return {}
    return {"payoffs": kind, "change_rate": float(f"{rate:.3g}")} | (
        {"sigma": noise} if sizes > 1 else {}
    )
