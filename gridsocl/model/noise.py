"""The default sigma of Gaussian rewards: a number where the table settles it, and else a prior.

A series is one arm in one block of one subject. With f degrees of freedom and a sum of squares S
about its mean, its likelihood for sigma is sigma^(-f) exp(-S / (2 sigma²)).
"""

import math

import numpy as np
from scipy import special

from gridsocl.model.priors import Distribution
from gridsocl.model.seen_rewards import SeenRewards

LEAST_SIGMA = 0.02  # of the rewards' sd, for arms that always pay the same
_SETTLED_FREEDOM = 40  # with more, treating sigma as known takes under a point off 94% coverage
# With f degrees of freedom, a prior that is centred on the rewards which the fit then counts again
# would be too sure of a small sigma, and of a narrow range for mu. So the median of sigma and the
# sd of mu are raised by exp(these / f), at which 94% intervals cover as they say (`bench sigma`).
_SIGMA_ALLOWANCE = 2.0
_MU_ALLOWANCE = 1.0
_LOG_SD_WITH_NO_FREEDOM = 1.0
_ARMS_DIFFER = 3.0  # nats by which a sigma for each series must beat one for all
_RANGE_MARGIN = 2.0  # the factor by which the prior reaches beyond the series' own sds
_NODES = 200


def _series(seen: SeenRewards) -> tuple[np.ndarray, np.ndarray]:
    """The degrees of freedom and sum of squares of each series that has any."""
    counts = np.bincount(seen.series)
    freedom = counts if seen.scheduled is not None else np.maximum(counts - 1, 0)
    squares = np.bincount(seen.series, np.nan_to_num(seen.residuals()) ** 2)
    return freedom[freedom > 0], squares[freedom > 0]


def pooled_sigma(seen: SeenRewards, reward_sd: float) -> float:
    """One estimate for every series. With nothing to go on, it is half the rewards' sd."""
    freedom, squares = _series(seen)
    if not len(freedom):
        return reward_sd / 2
    return max(math.sqrt(squares.sum() / freedom.sum()), LEAST_SIGMA * reward_sd)


def default_sigma(seen: SeenRewards, reward_sd: float) -> Distribution | float:
    least = LEAST_SIGMA * reward_sd
    freedom, squares = _series(seen)
    pooled = pooled_sigma(seen, reward_sd)
    if not len(freedom):
        return Distribution("lognorm", (_LOG_SD_WITH_NO_FREEDOM,), 0.0, pooled)

    sds = np.sqrt(squares / freedom)
    low = max(sds.min() / _RANGE_MARGIN, least)
    high = _RANGE_MARGIN * sds.max()
    # Rewards that were rounded tie by chance, which is no sign of an arm that never varies.
    rounding_variance = np.diff(np.unique(seen.reward)).min(initial=reward_sd) ** 2 / 12
    if low < high and _differ(freedom, np.maximum(squares, freedom * rounding_variance), low, high):
        return Distribution("loguniform", (float(low), float(high)))

    if freedom.sum() >= _SETTLED_FREEDOM or pooled == least:
        return pooled
    log_sd = 1 / math.sqrt(2 * freedom.sum())  # that of an estimate of log sigma
    median = pooled * math.exp(_SIGMA_ALLOWANCE / freedom.sum())
    return Distribution("lognorm", (log_sd,), 0.0, median)


def mu_widening(seen: SeenRewards) -> float:
    """The factor on the sd of mu's prior, whose scale is in as much doubt as sigma is."""
    freedom = _series(seen)[0].sum()
    return math.exp(_MU_ALLOWANCE / max(freedom, 1)) if freedom < _SETTLED_FREEDOM else 1.0


def _differ(freedom: np.ndarray, squares: np.ndarray, low: float, high: float) -> bool:
    """Whether the Bayes factor favours a sigma for each series, all log-uniform on this range."""
    log_sigmas = np.linspace(math.log(low), math.log(high), _NODES)
    precisions = np.exp(-2 * log_sigmas)
    apart = 0.0
    for first in range(0, len(freedom), 1 << 12):  # in pieces, which bounds the memory
        some = slice(first, first + (1 << 12))
        logs = -np.outer(freedom[some], log_sigmas) - np.outer(squares[some], precisions) / 2
        apart += (special.logsumexp(logs, axis=1) - math.log(_NODES)).sum()
    # One sigma can be known more finely than the nodes lie, so it takes Laplace's approximation.
    total = freedom.sum()
    best_fit = -total * (math.log(squares.sum() / total) + 1) / 2
    together = best_fit + min(math.log(math.sqrt(math.pi / total) / math.log(high / low)), 0)
    return apart - together > _ARMS_DIFFER
