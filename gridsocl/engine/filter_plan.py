"""Chooses the nodes for the arm means that the two-arm filter runs on."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from gridsocl.engine import vecmath
from gridsocl.engine.arm_means import MeanTable
from gridsocl.engine.gauss import gauss_rule
from gridsocl.engine.jit import Array, kernel
from gridsocl.engine.node_filter import Branches
from gridsocl.engine.paths import log_sum
from gridsocl.engine.payoffs import Payoff, TwoValued
from gridsocl.engine.problem import Run
from gridsocl.engine.rules import NO_ARM

_IMPOSSIBLE = 1e-40  # a branch whose reward makes it this unlikely is dropped
_PARTNER_NODES = 128


@kernel
def _log_mixture(own: Array, partner: Array, log_partner: Array) -> Array:
    """log of sum_j partner mass[j] * prod_t (own[i, t] + partner[t, j]), for each i."""
    out, logs = np.empty(len(own)), np.empty(len(log_partner))
    for i in range(len(own)):
        for j in range(len(logs)):
            logs[j] = log_partner[j]
        for t in range(len(partner)):
            density = own[i, t] + 1e-300
            for j in range(len(logs)):
                logs[j] += vecmath.log(density + partner[t, j])
        peak, total = logs.max(), 0.0
        for j in range(len(logs)):
            total += vecmath.exp(logs[j] - peak)
        out[i] = peak + vecmath.log(total)
    return out


@dataclass(frozen=True, eq=False)
class MeanRule:
    """Gauss nodes for one arm's mean."""

    nodes: Array
    log_weight: Array  # to multiply the filter's likelihood by
    fit: Array  # [node, slot]: as in `Branches`
    spread: Array  # [node, fine node]: carries a posterior on the nodes back to the fine axis


class FilterPlan:
    """Places nodes by the posterior that the rewards alone would give, were choices coin flips."""

    def __init__(self, run: Run, payoff: Payoff, table: MeanTable) -> None:
        self.payoff, self.table = payoff, table
        self._rules: dict[int, list[MeanRule]] = {}
        choice, self._reward = run.choice[run.hidden], run.reward[run.hidden]
        self._stray = ~np.isnan(self._reward)
        nearby = np.array(
            [ndimage.gaussian_filter1d(1.0 * (run.choice == arm), 6) + 0.04 for arm in range(2)]
        )
        self._rate = (nearby / nearby.sum(axis=0))[:, run.hidden]
        strays = self._reward[self._stray]
        self.log_unit = np.array([payoff.log_density(r, table.values).max() for r in strays])

        self.reference, self._log_norm = np.empty(table.values.shape), np.empty(2)
        share = np.where(choice == NO_ARM, self._rate, choice == np.arange(2)[:, None])
        for arm in range(2):
            log_mass = table.log_mass[arm] + self._log_pull(arm, table.values[arm])
            self._log_norm[arm] = log_sum(log_mass)
            self.reference[arm] = np.exp(log_mass - self._log_norm[arm])
            share[arm] *= np.einsum("m,ms->s", self.reference[arm], self._fit(table.values[arm]))
        share = (share + 1e-300) / (share + 1e-300).sum(axis=0)
        share[share < _IMPOSSIBLE] = 0
        self._share = np.ascontiguousarray(share.T)
        settled = run.choice.copy()
        settled[run.hidden] = np.where(share.all(axis=0), NO_ARM, share.argmax(axis=0))
        self.run = run._replace(choice=settled, reward=np.nan_to_num(run.reward))

    def _fit(self, means: Array) -> Array:
        fit = np.ones((len(means), len(self._reward)))
        density = self.payoff.log_density(self._reward[self._stray], means[:, None])
        fit[:, self._stray] = np.exp(density - self.log_unit)
        return fit

    def _log_pull(self, arm: int, means: Array) -> Array:
        """How the rewards of hidden choices weigh this arm's mean, with the other's summed out."""
        if not self._stray.any():
            return np.zeros(len(means))
        table, other = self.table, 1 - arm
        nodes = np.flatnonzero(table.log_mass[other] > -1e299)
        nodes = nodes[:: max(1, len(nodes) // _PARTNER_NODES)]
        own = (self._fit(means) * self._rate[arm])[:, self._stray]
        partner = (self._fit(table.values[other, nodes]) * self._rate[other])[:, self._stray]
        return _log_mixture(
            np.ascontiguousarray(own), np.ascontiguousarray(partner.T), table.log_mass[other, nodes]
        )

    def mean_rules(self, size: int) -> list[MeanRule]:
        if size not in self._rules:
            self._rules[size] = [self._mean_rule(arm, size) for arm in range(2)]
        return self._rules[size]

    def _mean_rule(self, arm: int, size: int) -> MeanRule:
        values, reference = self.table.values[arm], self.reference[arm]
        nodes, weights = np.empty(size), np.empty(size)
        lagrange = gauss_rule(values, reference, nodes, weights)
        nodes, weights = nodes[: len(lagrange)], np.maximum(weights[: len(lagrange)], 1e-200)
        log_weight = np.log(weights) + self._log_norm[arm] - self._log_pull(arm, nodes)
        return MeanRule(
            nodes, log_weight, self._fit(nodes), lagrange * reference / weights[:, None]
        )

    def branches(
        self, rules: list[MeanRule], standard: tuple[Array, Array], by_reward: bool = False
    ) -> Branches:
        """`standard` is the quadrature rule to use for a standard normal reward."""
        size = max(len(rule.nodes) for rule in rules)
        padded = np.arange(size)
        means = np.array([rule.nodes.take(padded, mode="clip") for rule in rules])
        if isinstance(self.payoff, TwoValued):
            chance = self.payoff.chance(means)
            weight = np.stack([1 - chance, chance], axis=-1)
            reward = np.zeros_like(weight) + np.array([self.payoff.low, self.payoff.high])
        else:
            reward = means[..., None] + self.payoff.sigma * standard[0]
            weight = np.zeros_like(reward) + standard[1] / standard[1].sum()
        fit = np.array([rule.fit.take(padded, axis=0, mode="clip") for rule in rules])
        return Branches(self._share, fit, reward, weight, ~self._stray, by_reward)
