"""Turns a method's rival estimates into errors in the statistics that users read."""

import math

import numpy as np

from gridsocl.engine.filtered import Filtered
from gridsocl.engine.grid import Grid
from gridsocl.engine.jit import Array
from gridsocl.engine.methods import Enumerated, Estimate, Method
from gridsocl.engine.refinement import Verdict, moments
from gridsocl.engine.sampled import Sampled, SampledSparsely


class Appraisal:
    """How far a block's rival estimates move the evidence, and every mean and sd."""

    def __init__(self, method: Method, grid: Grid, verdict: Verdict) -> None:
        self.method = method
        self.mean_mass, (self._grid, own, rivals) = method.appraise(grid, verdict)
        best, units = self._statistics(own)
        self.gaps = np.array([(self._statistics(rival)[0] - best) / units for rival in rivals])
        errors = method.error(np.nan_to_num(self.gaps, nan=1e3))
        shared = 1 + 2 * len(grid.axes)
        self.shared_errors, self.own_error = errors[:shared], errors[shared:].max()
        self.error = float(errors.max())

    def _statistics(self, rival: Estimate) -> tuple[Array, Array]:
        grid, mass = self._grid, rival.mass + 1e-300
        pairs = [moments(axis.values, grid.marginal(mass, n)) for n, axis in grid.axes.items()]
        for axis, row in zip(self.method.block.means.axes, rival.mean_mass, strict=True):
            pairs.append(moments(axis.values, row[: len(axis)] + 1e-300))
        sds = np.array([sd if sd > 1e-13 * abs(mean) else np.inf for mean, sd in pairs])
        return np.append(math.log(mass.sum()), pairs), np.append(1, np.repeat(sds, 2))


def combined_error(appraisals: list[Appraisal]) -> float:
    """The error of all the blocks together. Sampling errors are independent and add in squares."""
    if not appraisals:
        return 0.0

    def made_by(*kinds: type[Method]) -> list[Appraisal]:
        return [appraisal for appraisal in appraisals if isinstance(appraisal.method, kinds)]

    total = _in_squares(made_by(Sampled, SampledSparsely)) + _of_filters(made_by(Filtered))
    total += sum(appraisal.shared_errors for appraisal in made_by(Enumerated))
    return float(max(total.max(), *(appraisal.own_error for appraisal in appraisals)))


def _in_squares(appraisals: list[Appraisal]) -> Array:
    return np.sqrt(sum(np.square(appraisal.shared_errors) for appraisal in appraisals))


def _of_filters(appraisals: list[Appraisal]) -> Array | float:
    """Filters may all lean one way, which their summed gaps show, and they scatter besides."""
    if not appraisals:
        return 0.0
    shared = len(appraisals[0].shared_errors)
    lean = appraisals[0].method.error(np.sum([a.gaps[:, :shared] for a in appraisals], axis=0))
    at_most = sum(appraisal.shared_errors for appraisal in appraisals)
    return np.fmin(np.hypot(lean, _in_squares(appraisals)), at_most)
