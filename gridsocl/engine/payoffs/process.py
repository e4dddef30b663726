"""What the engine asks of a payoff process: how the arms' means move from trial to trial.

Given every choice and reward, the means are independent of the learner. So a process needs to know
only rewards. It answers three kinds of question, with one class for each:

    PayoffProcess   before any data: simulating means, and starting a block
    BlockMeans      given a block's seen rewards, those whose arms are known
    PathMeans       given those, and what each of some paths through the hidden trials adds

A path through the hidden trials is one way to fill in their choices and rewards, and a *particle*
is one that is under way. Particles carry the means in one of two ways. A steady mean is summed out:
they hold its conjugate distribution (see `conjugate`). Any other is drawn: each particle follows
one of `BlockMeans.paths`, which are paths of means, and holds the present mean as a certainty.

A mean *in units* is (mean - offset) / unit, by the reward family, and its *own scale* is the
user's. On its *latent* scale, its prior is a standard normal. τ is a reward's precision,
1 / sigma² in units, which is 1 unless sigma is in doubt.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import special

from gridsocl.engine.base import tuning
from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.marginal import Curve, Marginal
from gridsocl.engine.payoffs.bandit import Bandit, Observations, Payouts
from gridsocl.engine.payoffs.conjugate import MeanNodes, Proposal
from gridsocl.engine.payoffs.sigma import KNOWN_SIGMA, Precisions

RoughEvidence = Callable[[float, Bandit], float]  # from a rate and a bandit, to a log evidence
ROUGH_TOLERANCE = 0.3  # nats; kinds of change are told apart by several
_SHARE_OF_TOLERANCE = 0.05  # small, as most processes are cheap beside the learner
_BEST_ARM_NODES = np.linspace(-5, 5, 201)  # latent nodes for integrating over one arm's mean


class Carried(NamedTuple):
    """What particles carry about the means, each as [arm, particle]."""

    counts: Array  # of the conjugate distribution, whose mean in units is total / count
    totals: Array
    precisions: Array  # τ
    latent: Array | None = None  # a changing mean on its prior's normal scale, once it has moved
    statistics: Array | None = None  # [field, arm, particle], of a reward that is an `Outcome`


class ArmStart(NamedTuple):
    """What a fit's particles know of one arm before a block: all of its seen rewards."""

    proposal: Proposal  # the conjugate prior that stands in for the real one
    seen_count: float
    seen_total: float  # in units
    precisions: Precisions  # each particle draws its τ from these
    nodes: MeanNodes | None = None  # to correct to the real prior, unless the proposal is exact
    log_factor: float = 0.0  # every particle's weight is multiplied by its exp


class PathMeans(ABC):
    """The arms' means on a block's last trial, on each of some paths. They are on their own scale.

    A `weight` is over the paths, and need not sum to one.
    """

    bandit: Bandit

    @abstractmethod
    def marginal(self, arm: int, weight: Array) -> Marginal:
        """The posterior of one arm's mean, mixed over the paths."""

    @abstractmethod
    def draw(self, picks: Array, uniforms: Array) -> Array:
        """[arm, draw]: one joint draw on each of the paths `picks`, from `uniforms[arm, draw]`."""

    @abstractmethod
    def best(self, weight: Array, arms: Array) -> Array:
        """The probability that each of `arms` has the highest mean among them. Ties are shared."""

    @abstractmethod
    def ahead(self) -> "PathMeans":
        """The means one trial later."""

    def moments(self, arm: int, weight: Array) -> tuple[float, float]:
        """The mean and sd."""
        marginal = self.marginal(arm, weight)
        return marginal.mean, marginal.sd

    def reward_moments(self, arm: int, weight: Array) -> tuple[float, float]:
        """The mean and variance of one reward."""
        family = self.bandit.family
        mean, sd = self.moments(arm, weight)
        dispersion: Any = self.precisions(arm, weight).dispersion
        variance = family.variance(family.in_units(mean), (sd / family.unit) ** 2, dispersion)  # type: ignore[arg-type]
        return mean, float(variance) * family.unit**2

    @abstractmethod
    def precisions(self, arm: int, weight: Array) -> Precisions:
        """The distribution of the arm's τ."""

    def log_corrections(self) -> Array | float:
        """The log of the factor that takes each path's weight from proposals to real priors."""
        return 0.0


class BlockMeans(PathMeans):
    """The means given a block's seen rewards. They are the same on every path, and immutable."""

    @property
    @abstractmethod
    def log_evidence(self) -> float:
        """The log probability of the seen rewards."""

    @property
    @abstractmethod
    def error(self) -> float:
        """The numerical error in that, and in each marginal's mean and sd."""

    @property
    @abstractmethod
    def marginals(self) -> list[Marginal]:
        """Each arm's mean on the last trial."""

    @abstractmethod
    def after(self, payouts: Payouts) -> Self:
        """With some more trials. On average it does not go over the earlier ones again."""

    @abstractmethod
    def paths(self, count: int, seed: int, trials: Array | None = None) -> Array:
        """Draws of the means in units, as [trial, arm, path], on all the trials or some.

        A count and a seed give the same paths, whichever trials are asked for.
        """

    @abstractmethod
    def carried(self, count: int, rng: np.random.Generator) -> Carried:
        """What `count` particles carry, if the block has had no hidden trial so far."""

    @abstractmethod
    def given(self, carried: Carried, rounding: float) -> PathMeans:
        """The means on paths that carry this. Those within `rounding` sds may count as one."""

    def advanced(self, carried: Carried, payouts: Payouts, rng: np.random.Generator) -> Carried:
        """What particles carry into the one trial of `payouts`, before they see its rewards."""
        return carried

    def arm_start(self, arm: int, strays: Array, most_hidden: int) -> ArmStart:
        """How a fit's particles start. This default is for those that follow `paths`.

        The arm may have paid on up to `most_hidden` hidden trials, and may have paid the `strays`,
        which are the rewards that were seen without their arms.
        """
        return ArmStart(Proposal.known(0.0), 0.0, 0.0, self.precisions(arm).likely())

    def marginal(self, arm: int, weight: Array) -> Marginal:
        return self.marginals[arm]

    def precisions(self, arm: int, weight: Array | None = None) -> Precisions:
        return KNOWN_SIGMA

    def ahead(self) -> PathMeans:
        return self.after(Payouts.blank(self.bandit.n_arms))

    # The next two hold for arms that are independent. A process that ties them overrides both.

    def draw(self, picks: Array, uniforms: Array) -> Array:
        pairs = zip(self.marginals, uniforms, strict=True)
        return np.array([marginal.curve.quantile(row) for marginal, row in pairs])

    def best(self, weight: Array, arms: Array) -> Array:
        return _best_of_independent([self.marginals[arm].curve for arm in arms])


@dataclass
class SeenMeans:
    """Every block's means, given the seen rewards."""

    log_evidence: float
    error: float
    marginals: list[list[Marginal]]  # [block][arm], on the block's last trial
    block: Callable[[int], BlockMeans]  # gives one block's, by its index


@dataclass(frozen=True)
class PayoffProcess(ABC):
    """`rate` says how fast the means change, in a sense that each process defines."""

    rate: float = 0.0

    # For a process that changes: the least, usual and greatest rate that a table is tested for.
    rates: ClassVar[tuple[float, float, float] | None] = None
    is_steady: ClassVar[bool] = False  # whether particles sum the means out, or follow paths
    has_independent_arms: ClassVar[bool] = True  # given the seen rewards

    @property
    def is_random(self) -> bool:
        """Whether the paths that particles follow are random draws."""
        return self.rates is not None

    def is_detected(self, n_arms: int) -> bool:
        """Whether the default model considers this process without being asked to."""
        return self.rates is not None

    def tolerance(self, bandit: Bandit, asked: float | None) -> float:
        """The error allowed in the means, given the user's tolerance for the fit, if any."""
        return min(asked or 1, tuning.EXACT_TOLERANCE) * _SHARE_OF_TOLERANCE

    @abstractmethod
    def describe(self) -> str:
        """A few words for the printed model."""

    def check(self, bandit: Bandit) -> None:  # noqa: B027
        """Raise InputError if the process cannot have these arms."""

    @abstractmethod
    def start(self, bandit: Bandit, tolerance: float) -> BlockMeans:
        """A block before its first trial."""

    def rough_evidence(self, bandit: Bandit, seen: Observations) -> RoughEvidence:
        """The log evidence to a nat or so, at any rate and sigma near this one's and `bandit`'s."""
        blocks = [seen.of_block(block, bandit.n_arms) for block in range(seen.n_blocks)]
        rewards = [bandit.family.from_units(payouts.rewards) for payouts in blocks]

        def evidence(rate: float, near: Bandit) -> float:
            empty = replace(self, rate=rate).start(near, ROUGH_TOLERANCE)
            tables = (near.family.in_units(table) for table in rewards)
            return sum(empty.after(Payouts(table)).log_evidence for table in tables)

        return evidence

    @abstractmethod
    def simulate(
        self, bandit: Bandit, block: Array, n_blocks: int, rng: np.random.Generator
    ) -> Array:
        """Means on their own scale, as [trial, arm], for trials in the blocks `block[trial]`."""

    def fit(self, bandit: Bandit, seen: Observations, tolerance: float) -> SeenMeans:
        """Every block at once."""
        # The blocks' errors are unrelated, so they add in squares.
        empty = self.start(bandit, tolerance / math.sqrt(seen.n_blocks))
        blocks = [empty.after(seen.of_block(b, bandit.n_arms)) for b in range(seen.n_blocks)]
        return SeenMeans(
            sum(block.log_evidence for block in blocks),
            math.hypot(*(block.error for block in blocks)),
            [block.marginals for block in blocks],
            blocks.__getitem__,
        )


def _best_of_independent(curves: list[Curve]) -> Array:
    """P(i is highest) = ∫ f_i(m) Π_{j ≠ i} F_j(m) dm, for densities f and their integrals F.

    It is the trapezoid rule in x, where m is i's quantile at Φ(x). A fixed mean's F is a step, so
    the integral starts from the highest of those, and `beaten` is i's chance of lying below it. A
    tie counts as half.
    """
    chances = special.ndtr(_BEST_ARM_NODES)
    weight = np.exp(-(_BEST_ARM_NODES**2) / 2)
    fixed = [curve.values[0] for curve in curves if curve.values[0] == curve.values[-1]]
    highest_fixed = np.nextafter(max(fixed, default=-np.inf), -np.inf)
    found = []
    for arm, curve in enumerate(curves):
        beaten = curve.probability_below(highest_fixed)
        values = curve.quantile(beaten + (1 - beaten) * chances)
        beats_all = np.ones(len(values))
        for other in (*curves[:arm], *curves[arm + 1 :]):
            strictly = other.probability_below(np.nextafter(values, -np.inf))
            beats_all *= (strictly + other.probability_below(values)) / 2
        found.append((1 - beaten) * (beats_all @ weight))
    return np.array(found) / sum(found)


def share_of_best(means: Array, weight: Array) -> Array:
    """How often each arm is highest, among weighted draws `means[arm, draw]`."""
    is_best = means == means.max(axis=0)
    return (is_best / is_best.sum(axis=0)) @ weight / weight.sum()
