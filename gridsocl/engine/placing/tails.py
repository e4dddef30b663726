"""Which of a posterior's moments exist, where the prior's do not."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
from scipy import special

from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.prior import Prior

_FAR = 6.0, 11.0  # latent
_LINE = np.arange(-30, 30, 0.05)
_LEAST_DECAY = 0.25  # the power by which a moment's integrand must fall


def finite_moments(priors: Sequence[Prior], log_likelihood: Callable[[Array], Array]) -> list[int]:
    """For each parameter: 2 if its sd is finite, 1 if only its mean is, else 0.

    A likelihood is at most one, so the prior's moments carry over. The others exist only if the
    likelihood falls fast enough far out, even when other parameters move to hold it up, as a
    vanishing learning rate does for a huge beta. `log_likelihood` takes values [parameter, point].
    """
    counts = [prior.shape.finite_moments for prior in priors]
    for index in np.flatnonzero(np.array(counts) < 2).tolist():
        shape = priors[index].shape
        sides = [i for i, bound in enumerate((shape.lower, shape.upper)) if np.isinf(bound)]
        power = min(_tail_power(priors, index, side, log_likelihood) for side in sides)
        counts[index] = max(counts[index], sum(power > order + _LEAST_DECAY for order in (1, 2)))
    return counts


def _tail_power(
    priors: Sequence[Prior], index: int, side: int, log_likelihood: Callable[[Array], Array]
) -> float:
    others = [i for i in range(len(priors)) if i != index]
    moves = [
        m for m in itertools.product((0, 1, -1), repeat=len(others)) if np.count_nonzero(m) < 3
    ]
    x = np.zeros((len(priors), len(moves) * len(_LINE)))
    x[others] = np.outer(np.transpose(moves), _LINE).reshape(len(others), x.shape[1])
    end = priors[index].shape.reach[side]
    far = end * min(_FAR[1] / abs(end), 1) * np.array([_FAR[0] / _FAR[1], 1])
    heights = []
    for x[index] in far:
        values = np.array([prior.value(row) for prior, row in zip(priors, x, strict=True)])
        heights.append(special.logsumexp(log_likelihood(values) - np.square(x).sum(axis=0) / 2))
    rise = np.diff(np.log(np.abs(priors[index].shape.value(far))))[0]
    return np.inf if heights[1] == -np.inf else float(heights[0] - heights[1]) / rise
