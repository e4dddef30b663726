"""Joins a fit's weighted points with what the seen rewards say, into a `Solution`."""

from gridsocl.engine.base import tuning
from gridsocl.engine.base.marginal import Marginal
from gridsocl.engine.fitting.likelihood import Likelihood
from gridsocl.engine.fitting.solution import Points, Solution

FEWEST_PARTICLES_IN_A_RUN = tuning.FEWEST_BRANCHES // 2  # so any run lists this many branches


def assemble(
    likelihood: Likelihood,
    points: Points,
    hidden_means: dict[int, list[Marginal]],
    log_total: float,
    error: float,
    particles: float = 0.0,
) -> Solution:
    """Add the evidence, the error and the arms' means that do not depend on the learner.

    Parameters
    ----------
    likelihood
        What was fitted.
    points
        Where the fit put them, and their mass.
    hidden_means
        The marginals of the arms' means, and then of the count of any earlier trials, for blocks
        with hidden trials.
    log_total, error
        Of the integral of `likelihood` over the learner's prior.
    particles
        How many were run in all, or 0 if every branch was listed.

    Returns
    -------
    Solution
    """
    seen = likelihood.seen
    n_arms = likelihood.problem.n_arms
    by_block = [hidden_means.get(block, row) for block, row in enumerate(seen.marginals)]
    means = [marginals[:n_arms] for marginals in by_block]
    earlier = [count for marginals in by_block for count in marginals[n_arms:]]
    methods = {}
    for index, block in enumerate(likelihood.problem.hidden_blocks):
        is_listed = not particles or likelihood.filter.counts[index] <= FEWEST_PARTICLES_IN_A_RUN
        methods[block] = "enumerated" if is_listed else "sampled"
    log_evidence = float(log_total + seen.log_evidence)
    whole_error = float(error + seen.error)
    return Solution(*points, means, log_evidence, whole_error, methods, particles, earlier=earlier)
