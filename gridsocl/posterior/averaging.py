"""Fits several learners, each only as finely as its probability warrants.

All get a rough fit first. The average's error is at most Σ sensitivity × error over the learners,
where a sensitivity is how far the average moves with one learner's error. From the least sensitive
up, each is then allowed an equal share of what is left of the tolerance, and is fitted again only
if it takes more than that.
"""

from typing import Any

from gridsocl.data import Trials
from gridsocl.engine import tuning
from gridsocl.errors import LimitError, NoChanceError
from gridsocl.posterior.averaged import AveragedPosterior, usual_tolerance
from gridsocl.posterior.candidates import Candidates
from gridsocl.posterior.one_fit import infer_part
from gridsocl.posterior.posterior import Posterior

_ROUGH = 0.3  # a tolerance; a looser fit is hardly quicker
_PLANNED_SHARE = 0.9  # of the tolerance, since the sensitivities move as the fits improve
_MOST_ROUNDS = 4  # of refining; a second is rare


def infer_averaged(
    trials: Trials, candidates: Candidates, *, tolerance: float | None = None, **work: Any
) -> AveragedPosterior:
    """`infer` for several learners, with `time_limit` and `workers` in `work`."""
    trials = candidates.with_inputs(trials)
    fits = {}
    for name in candidates.models:
        try:
            fits[name] = _fit(trials, candidates, name, _ROUGH, work)
        except NoChanceError:
            if not fits and name == list(candidates.models)[-1]:
                raise
    average = AveragedPosterior(candidates, fits)
    if tolerance is None:
        return _refined(average, None, work)
    for _ in range(_MOST_ROUNDS):
        if average.error <= tolerance:
            break
        average = _refined(average, tolerance, work)
    if average.error > tolerance:
        raise LimitError(
            f"Cannot reach a tolerance of {tolerance:g}: the average over the learners is good "
            f"only to {average.error:.2g}. Raise `tolerance`."
        )
    return average


def _refined(
    average: AveragedPosterior, tolerance: float | None, work: dict[str, Any]
) -> AveragedPosterior:
    fits = dict(average.fits)
    left = _PLANNED_SHARE * tolerance if tolerance else usual_tolerance(fits.values())
    sensitivities = sorted(average._sensitivities.items(), key=lambda item: item[1])
    for done, (name, sensitivity) in enumerate(sensitivities):
        share = left / (len(fits) - done)
        if sensitivity * fits[name].error > share:
            allowed: float | None = max(share / sensitivity, tuning.TIGHTEST_TOLERANCE)
            if tolerance is None and share / sensitivity < tuning.SETTLED_TOLERANCE:
                allowed = None  # a default fit may settle, where one with a tolerance is refused
            fits[name] = _fit(average.trials, average._candidates, name, allowed, work)
        left -= min(sensitivity * fits[name].error, share)
    return AveragedPosterior(average._candidates, fits)


def _fit(
    trials: Trials, candidates: Candidates, name: str, tolerance: float | None, work: dict[str, Any]
) -> Posterior:
    try:
        return infer_part(trials, candidates.models[name], tolerance=tolerance, **work)
    except LimitError as error:
        raise LimitError(
            f"For the learner {name!r}, with its part of the tolerance: {error}"
        ) from None
