"""What each path was paid, and what that says of the means.

A source pays one outcome for some `arms`: a `payoffs.Chain`, or one from `conjugate`. It keeps a
summary of each history of payments, over [history, anything], and has these members.

| member | is |
| --- | --- |
| `start` | the summary of no payments |
| `forward(summary)`, `observe(summary, paid, row)` | it after a step, and after a payment |
| `evidence(summary)` | p(the history's payments) |
| `posterior(summary)` | the mass of each state, in which an arm has the mean `mean(arm, row)` |
| `next_moments(summary, arm, row)` | the mean of one more payment, and of its square |
| `reward_cdf(summary, mass, arm, row, value)` | that of a Gaussian payment, for states of `mass` |
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tests.twin import conjugate, design, payoffs
from tests.twin.nodes import Marginal


@dataclass
class Outcome:
    """What pays it in any one context, and the values that it may take where it is hidden."""

    sources: list
    values: np.ndarray
    widths: Any = 1.0


def outcomes_of(trials, model, fineness, reward_jumps):
    n_arms = len(trials.arms)
    common = getattr(model, "common_outcomes", None) or ()
    found = {}
    for name in design.outcomes(trials):
        if name != "reward":
            assumed = model.outcomes[name]
            values = assumed.values
            gaussian = None if values else (assumed.mu.loc, assumed.mu.scale, assumed.sigma)
        elif name in common or len(model.reward_values or ()) > 2:
            values = model.reward_values
            gaussian = None if values else (model.mu.mean(), model.mu.std(), model.sigma)
        else:
            hidden = payoffs.reward_nodes(trials, model, fineness, reward_jumps)
            found[name] = Outcome(payoffs.chains_of(trials, model, fineness), *hidden)
            continue
        sources = conjugate.sources_of(n_arms, name in common, values, gaussian, fineness)
        hidden = [sources[0].values] if values else sources[0].hidden_values(fineness)
        found[name] = Outcome(sources, *hidden)
    return found


@dataclass
class Ledger:
    """One source's payments along the paths up to a row. Paths paid alike share a history."""

    source: Any
    summary: np.ndarray  # [history, anything]
    history: np.ndarray  # [path]
    has_moved: bool = False  # whether the means took a step on this row

    @classmethod
    def opened(cls, source):
        return cls(source, source.start[None], np.zeros(1, int))

    @classmethod
    def joined(cls, ledgers):
        """For the paths of them all."""
        offsets = np.cumsum([0, *(len(each.summary) for each in ledgers[:-1])])
        histories = [each.history + offset for each, offset in zip(ledgers, offsets, strict=True)]
        summary = np.concatenate([each.summary for each in ledgers])
        return cls(ledgers[0].source, summary, np.concatenate(histories))

    def after(self, paid, row, moves):
        """`paid` is over [arm, child path], and NaN where nothing was paid."""
        history = self.history.repeat(paid.shape[1] // len(self.history))
        summary = self.source.forward(self.summary) if moves else self.summary
        paid = paid[self.source.arms].T
        if not np.isnan(paid).all():
            keys = np.column_stack([history, np.nan_to_num(paid, nan=np.inf)])
            _, first, position = np.unique(keys, axis=0, return_index=True, return_inverse=True)
            summary = self.source.observe(summary[history[first]], paid[first], row)
            history = position
        return Ledger(self.source, summary, history, moves)

    @cached_property
    def evidence(self):
        """Over paths."""
        return self.source.evidence(self.summary)[self.history]


class Account:
    """One source's means given each whole path, from its ledger on each level of a block."""

    def __init__(self, ledgers):
        self.ledgers = ledgers
        self.source = ledgers[-1].source
        self.summary = ledgers[-1].summary
        self.history = ledgers[-1].history

    @cached_property
    def last(self):
        """The mass of each state on the last level, over [history, state]."""
        return self.source.posterior(self.summary)

    @cached_property
    def smoothed(self):
        """The same on each level, by the backward pass."""
        if self.source.transition is None:
            return [self.last] * len(self.ledgers)
        paths = np.unique(self.history, return_index=True)[1]  # one with each history
        found = [self.last]
        for later, ledger in zip(self.ledgers[:0:-1], self.ledgers[-2::-1], strict=True):
            mass = found[-1]
            if later.has_moved:
                ancestors = paths * len(ledger.history) // len(self.history)
                filtered = self.source.posterior(ledger.summary[ledger.history[ancestors]])
                predicted = self.source.forward(filtered)
                mass = filtered * self.source.backward(mass / (predicted + payoffs.TINY))
            found.append(mass)
        return found[::-1]

    def by_history(self, path_weight):
        return np.bincount(self.history, path_weight, len(self.summary))

    def weighted_means(self, arm, row, path_weight, level=-1):
        """An arm's mean in each state, and that state's weight on a level."""
        mass = self.last if level == -1 else self.smoothed[level]
        return np.broadcast_arrays(self.source.mean(arm, row), self.by_history(path_weight) @ mass)

    def mean(self, *arguments):
        return Marginal(*self.weighted_means(*arguments))

    def mean_by_path(self, arm, row):
        return (self.last * self.source.mean(arm, row)).sum(axis=1)[self.history]
