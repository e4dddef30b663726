"""How particles carry a steady mean m, whatever its prior.

A particle predicts an arm's rewards from a conjugate proposal: a conjugate prior, chosen to
resemble the real one, updated by the seen rewards and by those that the particle gives the arm.
Importance sampling then corrects its weight by the ratio of the two marginal likelihoods,

    c(n, average) = ∫ L(m) real prior(m) dm / ∫ L(m) conjugate prior(m) dm,
    L(m) = exp(n log_fit(average, m)).

`log_fit` is the part of a reward's log density that depends on m. The ratio depends on a particle
only through the count n and the average of its rewards, so particles are grouped into *cases* that
share them. Where sigma is in doubt, each reward counts as its precision, so n need not be whole.

The numerator is the trapezoid rule on `MeanNodes`. They are evenly spaced on the *latent* scale,
where the prior is a standard normal. A *window* is the stretch of it that holds one posterior.
Means and rewards are in the reward family's units.
"""

import math
import operator
from typing import Final, NamedTuple

import numpy as np

from gridsocl.engine.base import sequences, vecmath
from gridsocl.engine.base.jit import Array, helper, kernel, lean_kernel
from gridsocl.engine.base.prior import Prior
from gridsocl.engine.payoffs.bandit import AVERAGE, COUNT, LOG_BASE, SCATTER, Bandit, summaries_of
from gridsocl.engine.payoffs.quadrature import Windows, find_windows
from gridsocl.engine.rewards import CERTAIN, RewardFamily
from gridsocl.errors import LimitError

_WINDOW_TOLERANCE = 1e-7  # well below any fit's
_MARGIN = 0.1  # of a window's width: later choices can pull a mean beyond where rewards put it
_LEAST_NODES_IN_WINDOW = 40  # three for each sd of a Gaussian, for its quantiles
_MOST_NODES = 1 << 15  # every case is a sum over them all
_NEAR = 3.0  # latent: with no reward, a long tail is resolved only this far out
NO_REWARDS: Final = 1e-9  # a count below this share is what rounding leaves of none
_LEAST_MASS: Final = 1e-300  # a node's mass may underflow to 0, which cannot divide


class Proposal(NamedTuple):
    """One arm's conjugate prior, as a count and a total of imagined rewards.

    They may be negative: the prior only has to be proper once the seen rewards are added.
    """

    count: float  # type: ignore[assignment]
    total: float
    is_exact: bool  # whether it is the real prior, so that no correction is needed

    @classmethod
    def known(cls, mean: float) -> "Proposal":
        """For a fixed mean: so many imagined rewards that no real one moves it."""
        return cls(CERTAIN, CERTAIN * float(mean), True)


class MeanNodes(NamedTuple):
    """Nodes for one arm's mean, evenly spaced on its prior's latent scale."""

    means: Array  # in units
    log_prior: Array  # of each node's mass

    @classmethod
    def covering(
        cls, bandit: Bandit, arm: int, extremes: "Cases", most: float, fineness: float = 1.0
    ) -> "MeanNodes":
        """Nodes that span the posteriors of the `extremes`, and resolve one of `most` rewards.

        A `fineness` above 1 gives that many times more of them. A fixed mean has a single node.
        """
        prior = bandit.priors[arm]
        family = bandit.family
        if not isinstance(prior, Prior):
            return cls(np.array([family.in_units(prior)]), np.zeros(1))
        summaries = summaries_of(extremes.counts, extremes.averages)
        windows = find_windows(family, prior, summaries, _WINDOW_TOLERANCE, _MOST_NODES)
        widest = max(map(operator.sub, windows.stops, windows.starts))
        start = max(min(windows.starts) - _MARGIN * widest, prior.shape.reach[0])
        stop = min(max(windows.stops) + _MARGIN * widest, prior.shape.reach[1])

        # Where the prior is steepest, nodes lie one sd of the narrowest posterior apart. That
        # leaves the trapezoid rule an error of exp(-2 π²).
        ends = zip(windows.starts, windows.stops, extremes.counts.tolist(), strict=True)
        farthest = max((max(-low, high) for low, high, count in ends if count > 0), default=0.0)
        near = _NEAR + farthest
        steepest = _steepest(family, windows, max(start, -near), min(stop, near))
        size = (stop - start) * max(steepest * math.sqrt(most), _LEAST_NODES_IN_WINDOW / widest)
        if size > _MOST_NODES:
            raise LimitError(
                "With hidden trials, the prior on mu is too wide beside sigma. Narrow it, or raise "
                "sigma."
            )
        n_nodes = math.ceil(fineness * size)
        step = (stop - start) / (n_nodes - 1)
        latent = start + step * np.arange(n_nodes)
        log_step = math.log(step / math.sqrt(2 * math.pi))
        return cls(family.in_units(prior.value(latent)), log_step - latent**2 / 2)


def _steepest(family: RewardFamily, windows: Windows, start: float, stop: float) -> float:
    """The most that the mean rises in a latent unit from `start` to `stop`, in sds of a reward."""
    first, last = windows.latent.searchsorted((start, stop)).tolist()
    means = family.stabilised(family.in_units(windows.values[max(first - 1, 0) : last + 1]))
    return (means[1:] - means[:-1]).max() / (windows.latent[1] - windows.latent[0])


class Cases(NamedTuple):
    """Counts and averages of rewards, each over [case], without the proposal's imagined ones."""

    counts: Array
    averages: Array


@helper
def condition(
    family: RewardFamily, nodes: MeanNodes, count: float, average: float, out: Array
) -> float:
    """Fill `out` with the posterior on the nodes, and return log ∫ L(m) real prior(m) dm."""
    for i in range(len(out)):
        out[i] = nodes.log_prior[i] + count * family.log_fit(average, nodes.means[i])
    return vecmath.normalise_logs(out)


@helper
def correction(
    family: RewardFamily,
    nodes: MeanNodes,
    proposal: Proposal,
    count: float,
    average: float,
    mass: Array,
) -> tuple[float, float, float]:
    """log c, and the real posterior's mean and variance. `mass` is room to work in.

    c lacks the proposal's normalising constant, which cancels in the ratio of two corrections.
    """
    real = condition(family, nodes, count, average, mass)
    assumed = family.conjugate_log_evidence(proposal.count, proposal.total, count, average)
    mean = vecmath.dot(mass, nodes.means)
    return real - assumed, mean, vecmath.scatter(mass, nodes.means, mean)


@kernel
def corrections(family: RewardFamily, nodes: MeanNodes, proposal: Proposal, cases: Cases) -> Array:
    """`correction` in each case, as [(log c, mean, variance), case]."""
    found = np.empty((3, len(cases.counts)))
    mass = np.empty(len(nodes.means))
    for i in range(len(cases.counts)):
        found[0, i], found[1, i], found[2, i] = correction(
            family, nodes, proposal, cases.counts[i], cases.averages[i], mass
        )
    return found


@lean_kernel
def conjugate_posteriors(family: RewardFamily, priors: Array, summaries: Array, out: Array) -> None:
    """Fill `out[arm, (log evidence, mean, variance)]`, under `priors[arm, (count, total)]`.

    `summaries[arm]` are the rewards' sufficient statistics (see `bandit`). The evidence of no
    rewards is taken off, since it holds the prior's normalising constant.
    """
    for arm in range(len(priors)):
        prior_count = priors[arm, 0]
        prior_total = priors[arm, 1]
        count = summaries[arm, COUNT]
        average = summaries[arm, AVERAGE]
        out[arm, 0] = (
            family.conjugate_log_evidence(prior_count, prior_total, count, average)
            - family.conjugate_log_evidence(prior_count, prior_total, 0.0, 0.0)
            + summaries[arm, SCATTER]
            + summaries[arm, LOG_BASE]
        )
        out[arm, 1], out[arm, 2] = family.conjugate_moments(
            prior_count + count, prior_total + count * average
        )


@kernel
def mixture(family: RewardFamily, nodes: MeanNodes, cases: Cases, shares: Array) -> Array:
    """The mass on the nodes, summed over the cases in these shares."""
    mixed = np.zeros(len(nodes.means))
    mass = np.empty(len(nodes.means))
    for case in range(len(shares)):
        if shares[case] > 0:
            condition(family, nodes, cases.counts[case], cases.averages[case], mass)
            for i in range(len(mass)):
                mixed[i] += shares[case] * mass[i]
    return mixed


@kernel
def quantile_positions(
    family: RewardFamily, nodes: MeanNodes, cases: Cases, case_of: Array, levels: Array
) -> Array:
    """The quantile `levels[i]` in the case `case_of[i]`, as a position between the nodes.

    Node k's mass is spread evenly from position k - 1/2 to k + 1/2. A case's posterior is worked
    out again whenever the case changes, so sort by it.
    """
    mass = np.empty(len(nodes.means))
    below = np.empty(len(nodes.means))
    positions = np.empty(len(levels))
    for i in range(len(levels)):
        case = case_of[i]
        if i == 0 or case != case_of[i - 1]:
            condition(family, nodes, cases.counts[case], cases.averages[case], mass)
            below[0] = mass[0]
            for node in range(1, len(mass)):
                below[node] = below[node - 1] + mass[node]
        low = 0
        high = len(mass) - 1
        while low < high:
            middle = (low + high) // 2
            if below[middle] < levels[i]:
                low = middle + 1
            else:
                high = middle
        positions[i] = low + 0.5 - (below[low] - levels[i]) / max(mass[low], _LEAST_MASS)
    return positions


@kernel
def group_into_cases(
    family: RewardFamily, proposal: Proposal, counts: Array, totals: Array, rounding: float
) -> tuple[Cases, Array]:
    """The distinct cases among some particles, and the case of each.

    `counts` and `totals` are over [particle], and include the proposal's. Totals are rounded to
    steps that move the mean by about `rounding` of its sd. Particles with the same count and the
    same number of steps are one case, whose total is the average of theirs.
    """
    size = 2
    while size < 2 * len(counts):
        size *= 2
    case_at = np.full(size, -1, np.int32)  # a hash table with open addressing
    case_of = np.empty(len(counts), np.int64)
    case_counts = np.empty(len(counts))
    case_steps = np.empty(len(counts))
    case_totals = np.empty(len(counts))
    members = np.empty(len(counts))
    rounded = np.empty(len(counts))
    for i in range(len(counts)):  # On its own, this loop runs in vectors.
        total_step = family.total_step(counts[i], rounding)
        rounded[i] = np.floor((totals[i] - proposal.total) / total_step + 0.5)
    n_cases = 0
    for i in range(len(counts)):
        total = totals[i] - proposal.total
        steps = rounded[i]
        place = sequences.mix(int(np.float64(counts[i]).view(np.int64)), int(steps)) & (size - 1)
        case = case_at[place]
        while case >= 0 and (case_counts[case] != counts[i] or case_steps[case] != steps):
            place = (place + 1) & (size - 1)
            case = case_at[place]
        if case < 0:
            case = n_cases
            case_at[place] = case
            case_counts[case] = counts[i]
            case_steps[case] = steps
            case_totals[case] = 0.0
            members[case] = 0.0
            n_cases += 1
        case_totals[case] += total
        members[case] += 1
        case_of[i] = case
    cases = Cases(np.zeros(n_cases), np.zeros(n_cases))
    for case in range(n_cases):
        count = case_counts[case] - proposal.count
        if count > NO_REWARDS * case_counts[case]:
            cases.counts[case] = count
            cases.averages[case] = case_totals[case] / members[case] / count
    return cases, case_of
