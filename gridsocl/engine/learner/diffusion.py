"""`gs.diffusion`, by which a learner gives a choice together with its time."""

from typing import Any

import numpy as np

from gridsocl.engine.learner.offers import offers_now
from gridsocl.engine.learner.symbols import Symbol
from gridsocl.engine.learner.wiener import chance_ever_in_numpy
from gridsocl.errors import InputError


def diffusion(drift: Any, boundary: Any, delay: Any, start: Any = 0.5) -> Any:
    """A choice between the two arms on offer, and its time, from a drift diffusion (Ratcliff 1978).

    Return it from `choose`. Evidence drifts with noise of sd 1 in a unit of time, until it reaches
    the first arm's boundary above, or the second's below. A `boundary`, `delay` or `start` that has
    a value for each arm is averaged over the two on offer.

    Parameters
    ----------
    drift
        Toward the first arm on offer. Given a value for each arm, it is the first's less the
        second's.
    boundary
        The gap between the two boundaries, which is above 0. HSSM's `a` is half of it.
    delay
        The part of the response time that is not spent deciding, in the units of `Trials.rt`. It is
        not below 0.
    start
        Where the evidence starts, as a share of the way up from the second arm's boundary.

    Returns
    -------
    The probability that each arm is chosen in the end. On NumPy arrays, it is only that.

    Examples
    --------
    >>> gs.diffusion(drift=1.0, boundary=2.0, delay=0.3).round(3)
    array([0.881, 0.119])
    """
    offered = offers_now()
    if isinstance(offered, Symbol):
        return offered.recorder.apply("diffusion", drift, boundary, delay, start)
    if offered is None:
        offered = np.ones(max(np.size(drift), 2))
    pair = np.flatnonzero(offered)
    if len(pair) != 2:
        raise InputError(f"A diffusion is between two arms, and {len(pair)} are on offer.")
    if np.ndim(drift):
        drift = np.subtract(*np.asarray(drift)[pair])
    boundary, start = (np.broadcast_to(x, len(offered))[pair].mean() for x in (boundary, start))
    if np.any(np.less(delay, 0)):
        boundary = np.nan
    chances = np.zeros(len(offered))
    chances[pair[0]] = chance_ever_in_numpy(drift, boundary, 1 - start)
    chances[pair[1]] = chance_ever_in_numpy(-drift, boundary, start)
    return chances
