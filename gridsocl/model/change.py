"""Whether a table's rewards support payoffs that change, and by which process.

A quick test looks for correlation between an arm's nearby rewards. If there is some, each process
has its rate, and sigma, fitted by maximum likelihood on a sample of blocks. The best must then beat
steady payoffs decisively.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from gridsocl import engine
from gridsocl.errors import LimitError
from gridsocl.model.noise import LEAST_SIGMA
from gridsocl.model.priors import Distribution
from gridsocl.model.rewards import RewardModel
from gridsocl.model.seen_rewards import SeenRewards, reward_table

_FEWEST_REWARDS = 10
_SUSPICIOUS = 2.5  # standard errors of correlation between an arm's nearby rewards
_FADING = 0.75  # an earlier reward's weight in that test, beside the one after it
_REMEMBERED = 16  # earlier rewards
_DECISIVE = 6.0  # nats by which change must beat steadiness
_MOST_REWARDS = 3000  # in the blocks on which a rate is estimated
_GOLDEN_STEP = 0.6180339887  # its multiples spread the sampled blocks evenly

# A later process is fitted in earnest only if, on its first few rewards and at its usual rate, it
# comes within this many nats a reward of the best so far.
_SCREENED_REWARDS = 500
_SCREENING_SLACK = 0.05

# The search, in logs. Sigma starts below its steady estimate, which includes the change.
_FIRST_SIGMA_SHARE = 0.7
_MOST_SIGMA_SHARE = 1.5
_FIRST_STEP = 0.5
_LAST_STEP = 0.05
_LAST_GAIN = 0.5  # nats


class _Fit(NamedTuple):
    log_evidence: float
    name: str
    rate: float
    sigma: float | None


def _suspicion(seen: SeenRewards) -> float:
    """How well an arm's last few rewards predict its next, beyond its average, as a z score."""
    order = np.argsort(seen.series, kind="stable")
    series = seen.series[order]
    residuals = seen.residuals()[order]
    weights = np.append(0, _FADING ** np.arange(_REMEMBERED))
    recent = np.convolve(residuals, weights)[: len(residuals)]
    counts = np.bincount(series)[series]
    # Residuals about a series' own mean are negatively correlated, by this much.
    memory = 1 / (1 - _FADING)
    average_weight = memory - memory**2 * (1 - _FADING**counts) / counts
    expected = -np.square(residuals) / np.maximum(counts - 1, 1) * average_weight
    terms = residuals * recent - expected
    return float(terms.sum() / math.sqrt(np.square(terms).sum() + 1e-300))


class _Sample:
    """Some whole situations with up to about `most` rewards, spread evenly over the table."""

    def __init__(
        self, seen: SeenRewards, rewards: RewardModel, prior: engine.Prior, most: int
    ) -> None:
        every = [
            (table, situation_of, situation)
            for table, situation_of in map(reward_table, seen.everyone)
            for situation in np.unique(situation_of[(table == table).any(axis=1)]).tolist()
        ]
        count = min(len(every), math.ceil(len(every) * most / len(seen.reward)))
        picks = np.argsort(np.arange(len(every)) * _GOLDEN_STEP % 1)[:count]
        tables = [
            table[situation_of == situation][:most]
            for table, situation_of, situation in (every[pick] for pick in picks)
        ]
        self.n_arms = max(table.shape[1] for table in tables)
        # Blocks are grouped by their number of arms, which people may differ in.
        widths = sorted({table.shape[1] for table in tables})
        self._groups = [[table for table in tables if table.shape[1] == n] for n in widths]
        self.n_rewards = sum(np.count_nonzero(table == table) for table in tables)
        self._rewards = rewards
        self._prior = prior

    def _bandit(self, tables: list[np.ndarray], sigma: float | None) -> engine.Bandit:
        family = replace(self._rewards, sigma=sigma).family
        return engine.Bandit(family, self._priors(tables))

    def _priors(self, tables: list[np.ndarray]) -> tuple[engine.Prior, ...]:
        return (self._prior,) * tables[0].shape[1]

    def evidence(self, process: engine.PayoffProcess, sigma: float | None) -> Any:
        """The log evidence as a function of the rate and sigma, near the process's and this."""
        functions = []
        for tables in self._groups:
            bandit = self._bandit(tables, sigma)
            process.check(bandit)
            functions.append(
                process.rough_evidence(bandit, engine.Observations.of(tables, bandit.family))
            )

        def total(rate: float, near: float | None) -> float:
            pairs = zip(functions, self._groups, strict=True)
            return sum(function(rate, self._bandit(tables, near)) for function, tables in pairs)

        return total

    def steady_evidence(self) -> float:
        """With whatever doubt about sigma the steady model has."""
        family = self._rewards.family
        total = 0.0
        for tables in self._groups:
            bandit = engine.Bandit(family, self._priors(tables), self._rewards.sigma_prior)
            observations = engine.Observations.of(tables, family)
            total += engine.PROCESSES["steady"]().fit(bandit, observations, _LAST_GAIN).log_evidence
        return total

    def at(self, name: str, rate: float, sigma: float | None) -> float:
        return self.evidence(engine.PROCESSES[name](rate), sigma)(rate, sigma)


def _best_fit(sample: _Sample, name: str, sigma: float | None, sigmas: tuple | None) -> _Fit:
    """By maximum likelihood. Sigma moves from `sigma` only if it has the bounds `sigmas`."""
    kind = engine.PROCESSES[name]
    assert kind.rates is not None
    least_rate, usual_rate, most_rate = kind.rates
    evidence = sample.evidence(kind(usual_rate), sigma)
    start = np.log([usual_rate, sigma] if sigma and sigmas else [usual_rate])
    bounds = np.log([(least_rate, most_rate), sigmas] if sigmas else [(least_rate, most_rate)])

    def settings(logs: np.ndarray) -> tuple[float, float | None]:
        return math.exp(logs[0]), math.exp(logs[1]) if sigmas else sigma

    def misfit(logs: np.ndarray) -> float:
        try:
            return -evidence(*settings(logs))
        except LimitError:  # so slow a change cannot follow these rewards
            return 1e100

    options = {
        "initial_simplex": start + _FIRST_STEP * np.eye(len(start) + 1, len(start), -1),
        "xatol": _LAST_STEP,
        "fatol": _LAST_GAIN,
    }
    found = optimize.minimize(misfit, start, method="Nelder-Mead", bounds=bounds, options=options)
    return _Fit(-found.fun, name, *settings(found.x))


def supported_change(
    seen: SeenRewards, rewards: RewardModel, asked: str | None, free_sigma: float | None
) -> dict[str, Any]:
    """Settings for `Model`: the `asked` process or the best supported, with its rate.

    Given `free_sigma`, which is the estimate under steady payoffs, it fits sigma too.
    """
    changing = [name for name, kind in engine.PROCESSES.items() if kind.rates]
    if asked not in (None, *changing) or len(seen.reward) < _FEWEST_REWARDS:
        return {}
    if not isinstance(rewards.mu, Distribution) or not rewards.family.can_pay(seen.reward).all():
        return {}
    if not asked and _suspicion(seen) < _SUSPICIOUS:
        return {}
    prior = rewards.mu.for_engine
    sample = _Sample(seen, rewards, prior, _MOST_REWARDS)
    sigma = rewards.typical_sigma
    sigmas = None
    if free_sigma:
        least = min(free_sigma, LEAST_SIGMA * math.sqrt(rewards.mu.moments()[1]))
        sigmas = least, _MOST_SIGMA_SHARE * free_sigma
        sigma = max(_FIRST_SIGMA_SHARE * free_sigma, least)

    names = [n for n in changing if engine.PROCESSES[n]().is_detected(sample.n_arms)]
    first, *others = [asked] if asked else names
    best = _best_fit(sample, first, sigma, sigmas)
    few = _Sample(seen, rewards, prior, _SCREENED_REWARDS)
    for name in others:
        usual_rate = engine.PROCESSES[name].rates[1]  # type: ignore[index]
        tries = [best.sigma]
        if free_sigma and best.sigma:  # a process with rarer changes leaves more to the noise
            tries.append((best.sigma + free_sigma) / 2)
        # Placing points is the slow part, so one set serves every sigma that is tried.
        evidence = few.evidence(engine.PROCESSES[name](usual_rate), tries[-1])
        score, start = max((evidence(usual_rate, each), each) for each in tries)
        if score > few.at(best.name, best.rate, best.sigma) - _SCREENING_SLACK * few.n_rewards:
            best = max(best, _best_fit(sample, name, start, sigmas))
    if not asked and best.log_evidence < sample.steady_evidence() + _DECISIVE:
        return {}
    found = {"payoffs": best.name, "change_rate": float(f"{best.rate:.3g}")}
    return found | ({"sigma": best.sigma} if sigmas else {})
