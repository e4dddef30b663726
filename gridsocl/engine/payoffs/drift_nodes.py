"""Drifting means under any prior and reward family: a hidden Markov chain on latent nodes.

The nodes are evenly spaced in a latent x, where the mean's prior is a standard normal. Each arm has
its own forward filter (Rabiner 1989). On each trial its mass moves by the drift's Gaussian kernel,
and is multiplied by the likelihood of the arm's reward r if that was seen:

    mass(x) ← p(r | mean(x)) Σ_y K(x | y) mass(y),    K(x | y) ∝ exp(-(x - φ y)² / (2 rate²)),

where the autocorrelation φ is √(1 - rate²). Whole paths are drawn backward from the filter's
masses, with p(y | the next trial's x, all the rewards) ∝ K(x | y) mass(y).

The error is measured. Two filters run side by side, and the second has closer nodes that reach
further, a wider kernel and a lower floor. While their evidence, mean or sd differ by more than the
tolerance, as after a jump in the rewards, both move up a `Resolution`.
"""

import copy
import math
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from gridsocl.engine.base import sequences, vecmath
from gridsocl.engine.base.jit import Array, helper, kernel
from gridsocl.engine.base.marginal import Marginal, moments
from gridsocl.engine.base.prior import Prior
from gridsocl.engine.payoffs.bandit import Bandit, Payouts
from gridsocl.engine.payoffs.followed import ChangingBlock, ChangingProcess
from gridsocl.engine.payoffs.process import ROUGH_TOLERANCE
from gridsocl.engine.rewards import RewardFamily
from gridsocl.errors import LimitError


class Resolution(NamedTuple):
    reach: float  # of the nodes in prior sds, and of the kernel in its own
    spacing: float  # in sds of a step, or of one reward if that is less
    floor: float  # a node with less of the mass is emptied, before it is a slow subnormal number


# The first two agree to 1e-4 on ordinary rewards. The last reaches as far as floating point does.
_RESOLUTIONS = (
    Resolution(4.5, 1.1, 1e-60),
    Resolution(6.0, 0.8, 1e-100),
    Resolution(9.0, 0.7, 1e-150),
    Resolution(15.0, 0.6, 1e-200),
    Resolution(25.0, 0.55, 1e-250),
    Resolution(36.0, 0.5, 1e-300),
)
# Paths are drawn on nodes this much closer, and spread evenly between them. Spreading raises an sd
# by 0.5% at the very most.
_PATH_FINENESS = 3
_WIDEST_STEP = 0.3  # latent; stands in for a step's sd when that is wide beside the prior
_PROBES = np.linspace(-3, 3, 25)  # latent points at which the prior's steepness is measured
_MOST_MOVES = 1 << 24  # nodes times the kernel's width
_MOST_HISTORY = 1 << 27  # trials times nodes or paths
_LEAST_ERROR = 1e-10  # from rounding, and from the polynomial for exp
_LEAST_SD = 1e-300  # a filter with all its mass on one node has an sd of 0, which cannot divide


class Chain(NamedTuple):
    """A node takes mass from those up to `band` away, so a trial is a few whole-vector sums."""

    first: Array  # [node]: the prior
    moves: Array  # [k, node]: the chance of coming to `node` from `node + k - band`
    means: Array  # [node], in the reward family's units
    floor: float


@lru_cache(maxsize=16)
def _chain(family: RewardFamily, prior: Prior, rate: float, resolution: Resolution) -> Chain:
    """Nodes that resolve both a step of the drift and the likelihood of one reward."""
    # On the stabilised scale one reward has an sd of 1, so its least latent sd is 1 / steepest.
    stabilised = family.stabilised(family.in_units(prior.value(_PROBES)))
    steepest = np.max(np.diff(stabilised) / np.diff(_PROBES))
    spacing = resolution.spacing * min(_WIDEST_STEP, rate, 1 / steepest)
    reach = min(resolution.reach, max(np.abs(prior.shape.reach)))
    size = 2 * math.ceil(reach / spacing) + 1
    autocorrelation = math.sqrt(1 - rate**2)
    # A move spans the kernel's own reach, and the pull of the farthest node toward 0.
    band = min(
        math.ceil((resolution.reach * rate + (1 - autocorrelation) * reach) / spacing), size - 1
    )
    if size * (2 * band + 1) > _MOST_MOVES:
        cause = "The drift" if rate < 1 / steepest else "The rewards' noise"
        raise LimitError(f"{cause} is too small beside the prior on mu. Narrow that, or raise it.")
    latent = (np.arange(size) - size // 2) * spacing
    sources = np.arange(size) + np.arange(-band, band + 1)[:, None]
    inside = np.clip(sources, 0, size - 1)
    steps = (latent - autocorrelation * latent[inside]) / rate
    moves = np.where(sources == inside, np.exp(-(steps**2) / 2), 0)
    moves /= np.bincount(inside.ravel(), moves.ravel())[inside]  # Those from a node sum to one.
    first = np.exp(-(latent**2) / 2)
    return Chain(first / first.sum(), moves, family.in_units(prior.value(latent)), resolution.floor)


@helper
def _move(moves: Array, padded: Array, out: Array) -> None:
    """Fill `out` with the mass one trial later. Two rows of `moves` at a time halve the stores.

    `padded` is the mass now, with `band` zeros at each end.
    """
    for i in range(len(out)):
        out[i] = moves[0, i] * padded[i]
    for k in range(1, len(moves), 2):
        source = padded[k:]
        next_source = padded[k + 1 :]
        for i in range(len(out)):
            out[i] += moves[k, i] * source[i] + moves[k + 1, i] * next_source[i]


@kernel
def _filter(
    family: RewardFamily, chain: Chain, before: Array, rewards: Array, keeps_history: bool
) -> tuple[Array, float]:
    """The mass [trial, node] after each trial or only the last, and the rewards' log evidence."""
    band = len(chain.moves) // 2
    history = np.empty((len(rewards) if keeps_history else 1, len(before)))
    padded = np.zeros(len(before) + 2 * band)
    mass = history[0]
    vecmath.copy(before, mass)
    log_evidence = 0.0
    for trial in range(len(rewards)):
        vecmath.copy(mass, padded[band:])
        mass = history[trial if keeps_history else 0]
        _move(chain.moves, padded, mass)
        reward = rewards[trial]
        if not np.isnan(reward):
            for i in range(len(mass)):
                mass[i] *= family.fit(reward, chain.means[i])
            total = vecmath.total(mass)
            log_evidence += np.log(total) + family.log_base(reward)
            least = chain.floor * total
            inverse = 1 / total
            for i in range(len(mass)):
                mass[i] = mass[i] * inverse if mass[i] > least else 0.0
    return history, log_evidence


@kernel
def _draw_backward(chain: Chain, history: Array, count: int, seed: int) -> Array:
    """`count` paths of nodes, as [trial, path], from the filter's mass `history[trial, node]`.

    The last trial's are drawn by systematic sampling, and so are spread evenly.
    """
    n_trials, size = history.shape
    band = len(chain.moves) // 2
    nodes = np.zeros((n_trials, count), np.int32)
    node = 0
    reached = history[-1, 0]
    offset = sequences.uniform(seed, -1)
    for path in range(count):
        while reached < (path + offset) / count and node < size - 1:
            node += 1
            reached += history[-1, node]
        other = sequences.mix(seed + 1, path) % (path + 1)  # shuffles them as they are drawn
        nodes[-1, path] = nodes[-1, other]
        nodes[-1, other] = node
    cumulative = np.empty((size, len(chain.moves)))  # over a node's sources
    summed_on = np.full(size, -1)  # the trial that each node's sums are for, which paths share
    for trial in range(n_trials - 2, -1, -1):
        for path in range(count):
            node = nodes[trial + 1, path]
            sums = cumulative[node]
            if summed_on[node] != trial:
                summed_on[node] = trial
                total = 0.0
                for k in range(len(sums)):
                    if chain.moves[k, node] > 0:
                        total += chain.moves[k, node] * history[trial, node + k - band]
                    sums[k] = total
            from_end = n_trials - trial  # so that a path is the same however far back it goes
            target = sums[-1] * sequences.uniform(seed, from_end * count + path)
            low = 0
            high = len(sums) - 1
            while low < high:
                middle = (low + high) // 2
                if sums[middle] < target:
                    low = middle + 1
                else:
                    high = middle
            nodes[trial, path] = node + low - band if sums[-1] > 0 else node
    return nodes


@kernel
def _between_nodes(means: Array, nodes: Array, rows: Array, seed: int) -> Array:
    """[row, path]: the means at `nodes[rows]`, each moved at random by up to half a node."""
    drawn = np.empty((len(rows), nodes.shape[1]))
    for index, row in enumerate(rows):
        from_end = len(nodes) - row
        for path in range(nodes.shape[1]):
            node = nodes[row, path]
            shift = sequences.uniform(seed, from_end * nodes.shape[1] + path) - 0.5
            beside = min(node + 1, len(means) - 1) if shift > 0 else max(node - 1, 0)
            drawn[index, path] = means[node] + abs(shift) * (means[beside] - means[node])
    return drawn


class _Filtered(NamedTuple):
    """One arm's filter at one resolution."""

    chain: Chain
    mass: Array
    log_evidence: float

    def after(self, family: RewardFamily, rewards: Array) -> "_Filtered":
        rewards = np.ascontiguousarray(rewards)
        history, log_evidence = _filter(family, self.chain, self.mass, rewards, False)
        return _Filtered(self.chain, history[0], self.log_evidence + log_evidence)

    def gap_to(self, other: "_Filtered") -> float:
        """The largest difference: in the log evidence, or in the mean or sd in sds."""
        if not math.isfinite(self.log_evidence + other.log_evidence):
            return math.inf
        mean, sd = moments(self.chain.means, self.mass)
        other_mean, other_sd = moments(other.chain.means, other.mass)
        in_sds = max(abs(mean - other_mean), abs(sd - other_sd)) / max(sd, _LEAST_SD)
        return max(in_sds, abs(self.log_evidence - other.log_evidence), _LEAST_ERROR)


class _Arm(NamedTuple):
    """One arm's two filters, and the gap between them."""

    rung: int  # the position of `fine` in `_RESOLUTIONS`, where `coarse` has the one before
    coarse: _Filtered
    fine: _Filtered
    error: float


class NodeBlock(ChangingBlock):
    """One block's drifting means, given its seen rewards, with a pair of filters for each arm."""

    def __init__(self, process: ChangingProcess, bandit: Bandit, tolerance: float) -> None:
        super().__init__(process, bandit, tolerance)
        arms = range(bandit.n_arms)
        self._arms = [_Arm(1, self._empty(a, 0), self._empty(a, 1), _LEAST_ERROR) for a in arms]

    def _empty(self, arm: int, rung: int) -> _Filtered:
        """An arm's filter at `_RESOLUTIONS[rung]`, before any trial."""
        family = self.bandit.family
        chain = _chain(family, self.bandit.priors[arm], self.process.rate, _RESOLUTIONS[rung])
        return _Filtered(chain, chain.first, 0.0)

    def after(self, payouts: Payouts) -> Self:
        later = copy.copy(self)
        later.rewards = np.concatenate([self.rewards, payouts.rewards])
        later._arms = [later._caught_up(arm, payouts) for arm in range(self.bandit.n_arms)]
        return later

    def _caught_up(self, arm: int, payouts: Payouts) -> _Arm:
        """An arm's filters after the new trials. One at a new resolution starts the block again.

        Row 0 of `self.rewards` is a blank before the block's first trial, and so is left out.
        """
        family = self.bandit.family
        before = self._arms[arm]
        rung = before.rung
        coarse = before.coarse.after(family, payouts.rewards[:, arm])
        fine = before.fine.after(family, payouts.rewards[:, arm])
        error = fine.gap_to(coarse)
        while error > self.tolerance / self.bandit.n_arms and rung < len(_RESOLUTIONS) - 1:
            rung += 1
            coarse = fine
            fine = self._empty(arm, rung).after(family, self.rewards[1:, arm])
            error = fine.gap_to(coarse)
        if error > ROUGH_TOLERANCE:
            raise LimitError(
                "An arm's rewards jump too far for this drift to be summed. Raise `change_rate` or "
                "sigma, or give mu a normal prior, which follows any jump."
            )
        return _Arm(rung, coarse, fine, error)

    @property
    def log_evidence(self) -> float:
        return sum(arm.fine.log_evidence for arm in self._arms)

    @property
    def error(self) -> float:
        return sum(arm.error for arm in self._arms)

    @property
    def marginals(self) -> list[Marginal]:
        priors: Any = self.bandit.priors
        found = []
        for prior, arm in zip(priors, self._arms, strict=True):
            chain = arm.fine.chain
            values = np.clip(self.bandit.family.from_units(chain.means), *prior.bounds)
            found.append(Marginal.of(values, arm.fine.mass, chain.first, prior.bounds))
        return found

    def paths(self, count: int, seed: int, trials: Array | None = None) -> Array:
        rows = self.rows_of(trials, len(self.rewards))
        first = rows.min(initial=len(self.rewards) - 1)
        drawn = []
        for index, arm in enumerate(self._arms):
            resolution = _RESOLUTIONS[arm.rung]
            finer = resolution._replace(spacing=resolution.spacing / _PATH_FINENESS)
            chain = _chain(self.bandit.family, self.bandit.priors[index], self.process.rate, finer)
            if len(self.rewards) * max(len(chain.first), count) > _MOST_HISTORY:
                raise LimitError(f"A block of {len(self.rewards):,} trials is too long to draw.")
            rewards = self.rewards[:, index].copy()
            history, _ = _filter(self.bandit.family, chain, chain.first, rewards, True)
            own_seed = 3 * (len(self._arms) * seed + index)  # the draws take the next two as well
            nodes = _draw_backward(chain, history[first:], count, own_seed)
            drawn.append(_between_nodes(chain.means, nodes, rows - first, own_seed + 2))
        return np.stack(drawn, axis=1)
