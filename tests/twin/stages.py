"""The chance that a choice leads to each context of the next stage.

Chances that are not given have a uniform prior, so each path keeps a Pólya urn: its count of every
transition so far, over [path, context, arm, next context].
"""

from collections.abc import Mapping

import numpy as np

from tests.twin import design


class Transitions:
    def __init__(self, trials, given):
        stages = design.context_stages(trials)
        follows = stages == stages[:, None, None] + 1
        self.prior = follows * np.ones((len(trials.arms), 1))  # [context, arm, next context]
        self.given = _table(trials, given) * follows if given else None

    def start(self):
        return np.zeros((1, *self.prior.shape), np.int8)

    def moments(self, counts):
        """The mean of each chance on each path, and of its square."""
        if self.given is not None:
            chances = np.broadcast_to(self.given, counts.shape)
            return chances, chances**2
        counts = self.prior + counts
        total = np.maximum(counts.sum(axis=-1, keepdims=True), 1)
        return counts / total, counts * (counts + 1) / (total * (total + 1))

    def chances(self, level):
        """Of each context after a level's choices, over [path, context]."""
        assert (level.choice >= 0).all(), "no choice led here"
        means = self.moments(level.transitions)[0]
        return means[np.arange(level.n_paths), level.context, level.choice]

    def counted(self, level, reached):
        """The counts of a level's children, which reached these contexts."""
        parent = np.arange(level.n_paths).repeat(len(reached) // level.n_paths)
        counts = level.transitions[parent]
        counts[np.arange(len(parent)), level.context[parent], level.choice[parent], reached] += 1
        return counts


def _table(trials, given):
    """From a mapping by arm, or by context and then arm. A `gs.Model` keeps the first under ""."""
    given = given.get("", given)
    first = next(iter(given.values()))
    if not isinstance(next(iter(first.values())), Mapping):
        given = dict.fromkeys(trials.contexts, given)
    return np.array(
        [
            [
                [given.get(context, {}).get(arm, {}).get(led, 0) for led in trials.contexts]
                for arm in trials.arms
            ]
            for context in trials.contexts
        ]
    )
