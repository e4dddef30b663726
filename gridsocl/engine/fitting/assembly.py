"""Joins a fit's weighted points with what the seen rewards say, into a `Solution`.

The seen rewards are equally likely at every point, so a fit leaves them out, and they join here:

    log evidence = log ∫ prior(θ) likelihood(θ) dθ + log p(the seen rewards)

The two terms' errors add. Each situation, which is one context in one block, has its own means.
Their marginals are those given the seen rewards alone, unless the block has hidden trials.

A *branch* is one way to fill in a block's hidden choices and rewards. The particle filter lists
them all if a run has that many particles, and otherwise samples them. *Earlier trials* are an
unknown count of unseen ones before a block's first.
"""

from gridsocl.engine.base import tuning
from gridsocl.engine.base.marginal import Marginal
from gridsocl.engine.fitting.likelihood import Likelihood
from gridsocl.engine.fitting.solution import Points, Solution

# A sampled grid gives no run fewer, so every run is exact on a block with no more branches.
FEWEST_PARTICLES_IN_A_RUN = tuning.FIRST_PARTICLES // 2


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
        By block with hidden trials: the marginals of the arms' means, one context after another,
        and then that of the count of any earlier trials.
    log_total, error
        Of the integral of `likelihood` over the learner's prior.
    particles
        How many were run in all, or 0 if every branch was listed.

    Returns
    -------
    Solution
    """
    seen = likelihood.seen
    problem = likelihood.problem
    situations = problem.situations
    means = seen.marginals[: len(situations)]
    earlier = []
    for block, marginals in sorted(hidden_means.items()):
        for situation, place in situations.of_block(block).items():
            means[situation] = marginals[place * problem.n_arms : (place + 1) * problem.n_arms]
        earlier += marginals[problem.step.layout.n_series :]
    methods: dict[int, str] = {}
    for index, block in enumerate(problem.hidden_blocks):
        is_listed = not particles or likelihood.filter.counts[index] <= FEWEST_PARTICLES_IN_A_RUN
        methods |= dict.fromkeys(
            situations.of_block(block), "enumerated" if is_listed else "sampled"
        )
    return Solution(
        *points,
        means=means,
        log_evidence=float(log_total + seen.log_evidence),
        error=float(error + seen.error),
        methods=methods,
        particles=particles,
        earlier=earlier,
    )
