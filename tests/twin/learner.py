"""Runs a learner's own methods on NumPy arrays, for every path and cell at once.

A learner's `memory` holds each state over [context, arm, path, cell]. A shared one has one row.
"""

import itertools
import sys
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from scipy import special

import gridsocl as gs
from tests.twin import nodes
from tests.twin.arrays import ByArm, by_arm, in_context
from tests.twin.design import UNTIMED
from tests.twin.diffusion import Diffusion

THOMPSON_NODES = 32  # exact for Beta densities whose counts sum to 60 or so
NO_CHANCE = 1e-300  # in place of 0, so that a learner can take its log


def highest_draw(wins, losses, offered):
    """P(an arm's draw from Beta(1 + wins, 1 + losses) is the highest on offer), by quadrature."""
    counts = np.array(np.broadcast_arrays(wins, losses))  # [wins or losses, arm, path, cell]
    distinct, position = np.unique(counts.reshape(2, len(offered), -1), axis=2, return_inverse=True)
    x, weight = nodes.gauss_legendre(THOMPSON_NODES)
    a, b = 1 + distinct[..., None]
    density = x ** (a - 1) * (1 - x) ** (b - 1) / special.beta(a, b) * offered
    below = np.where(offered, special.betainc(a, b, x), 1)
    others = [np.delete(below, arm, axis=0).prod(axis=0) for arm in range(len(offered))]
    return ((density * others) @ weight)[:, position].reshape(counts.shape[1:])


def _for_learner(fields):
    return SimpleNamespace(
        **{name: v.view(ByArm) if np.ndim(v) >= 3 else v for name, v in fields.items()}
    )


class Scoped(NamedTuple):
    scope: str
    value: Any


class _NumPy:
    """NumPy for the published learners, which write out an array with a value for each arm."""

    def __getattr__(self, name):
        return getattr(np, name)

    def array(self, values):
        return by_arm(values, len(values)).view(ByArm)


class Player:
    """A learner with its parameters set, each a number, or over [1, cell] or [arm, 1, cell]."""

    def __init__(self, learner, n_arms, n_contexts, settings):
        self.n_arms = n_arms
        self.n_contexts = n_contexts
        self.agent = learner()
        vars(self.agent).update(vars(_for_learner(settings)))
        with self._stand_ins(None):
            starts = self.agent.start()
        self.starts = {
            name: each if isinstance(each, Scoped) else Scoped("context", each)
            for name, each in starts.items()
        }

    def start(self):
        return {
            name: np.stack([by_arm(value, self.n_arms)] * self._n_rows(scope))
            for name, (scope, value) in self.starts.items()
        }

    def _n_rows(self, scope):
        return 1 if scope == "shared" else self.n_contexts

    def situation(self, setting, context):
        """What the learner can read of a trial before it chooses. `context` is over [path, 1]."""
        fields = {"offered": setting.offered, "arm": np.arange(self.n_arms), **setting.inputs}
        fields = {n: by_arm(v, self.n_arms) if np.ndim(v) else v for n, v in fields.items()}
        contexts = np.arange(self.n_contexts)[:, None, None, None]
        return {
            "n_arms": self.n_arms,
            "context": context,
            "contexts": contexts,
            "in_context": 1.0 * (contexts == context),
            "stage": setting.stage + 1,
            "set_size": setting.set_size,
        } | fields

    def choose(self, memory, situation, timing=UNTIMED):
        """p(each arm, the timing). What falls on an arm that is not offered is dropped."""
        chances = self._call("choose", memory, situation)
        if isinstance(chances, Diffusion):
            return chances.likelihoods(situation["offered"].ravel(), timing)
        chances = by_arm(chances, self.n_arms) * situation["offered"]
        return chances / chances.sum(axis=0)

    def update(self, memory, trial, method):
        """The new memory, and where it is valid. Where it is not, the old one is kept."""
        new = dict(memory)
        with np.errstate(all="ignore"):  # as an invalid point may overflow
            for name, value in self._call(method, memory, trial).items():
                scope = self.starts[name].scope
                is_written = np.ones((self._n_rows(scope), 1, 1, 1), bool)
                if scope == "context" and self.n_contexts > 1:
                    is_written = trial["in_context"]
                new[name] = np.where(is_written, by_arm(value, self.n_arms), memory[name])
            is_valid = self.is_valid(new, trial["context"])
        if not is_valid.all():
            new = {name: np.where(is_valid, new[name], memory[name]) for name in new}
        return new, is_valid

    def is_valid(self, memory, context):
        """Over [path, cell]."""
        with self._stand_ins(None):
            return by_arm(self.agent.is_valid(self._seen(memory, context)), self.n_arms).all(axis=0)

    def regressors(self, memory, trial):
        """What the learner declares, each over [path, cell] or [arm, path, cell]."""
        declared = self._call("regressors", memory, trial)
        return {name: np.atleast_2d(np.asarray(value, float)) for name, value in declared.items()}

    def _seen(self, memory, context):
        return _for_learner(
            {
                name: rows if self.starts[name].scope == "table" else in_context(rows, context)
                for name, rows in memory.items()
            }
        )

    def _call(self, method, memory, trial):
        state = self._seen(memory, trial["context"])
        with self._stand_ins(trial["offered"]):
            return getattr(self.agent, method)(state, _for_learner(trial))

    @contextmanager
    def _stand_ins(self, offered):
        """Replaces what a learner calls of the engine, wherever its classes have imported it."""

        def softmax(preferences):
            preferences = np.where(offered, by_arm(preferences, self.n_arms), -np.inf)
            return special.softmax(preferences, axis=0).view(ByArm)

        def thompson(wins, losses):
            counts = by_arm(wins, self.n_arms), by_arm(losses, self.n_arms)
            return np.maximum(highest_draw(*counts, offered), NO_CHANCE).view(ByArm)

        # Every built-in learner that learns at all learns from the error that it asks about.
        learns = not isinstance(self.agent, gs.learners.Random)
        stand_ins = {
            "softmax": softmax,
            "thompson": thompson,
            "is_learned_from": lambda *_: learns,
            "diffusion": Diffusion,
            "shared": lambda value: Scoped("shared", value),
            "table": lambda value: Scoped("table", value),
        }
        modules = {gs, *(sys.modules.get(kind.__module__) for kind in type(self.agent).__mro__)}
        with ExitStack() as patches:
            patches.enter_context(mock.patch.object(gs.learners.published, "np", _NumPy()))
            for module, (name, ours) in itertools.product(modules, stand_ins.items()):
                theirs = getattr(module, name, None)
                if theirs and theirs.__module__.startswith("gridsocl"):
                    patches.enter_context(mock.patch.object(module, name, ours))
            yield


class Rivals:
    """Several players as one, with their cells side by side. Which one plays is then a parameter.

    A state is named by its player's position and its own name, and is over that player's cells.
    """

    def __init__(self, players, n_cells):
        self.players = players
        self.n_cells = n_cells
        self.n_arms = players[0].n_arms
        self.situation = players[0].situation

    def start(self):
        return _labelled(player.start() for player in self.players)

    def choose(self, memory, situation, timing=UNTIMED):
        return self._side_by_side(self._each("choose", memory, situation, timing))

    def update(self, memory, trial, method):
        memories, are_valid = zip(*self._each("update", memory, trial, method), strict=True)
        return _labelled(memories), self._side_by_side(are_valid)

    def is_valid(self, memory, context):
        return self._side_by_side(self._each("is_valid", memory, context))

    def _each(self, method, memory, *arguments):
        found = []
        for index, player in enumerate(self.players):
            own = {name: value for (owner, name), value in memory.items() if owner == index}
            found.append(getattr(player, method)(own, *arguments))
        return found

    def _side_by_side(self, arrays):
        leading = np.broadcast_shapes(*(each.shape[:-1] for each in arrays))
        shapes = [(*leading, count) for count in self.n_cells]
        return np.concatenate(list(map(np.broadcast_to, arrays, shapes)), axis=-1)


def _labelled(memories):
    return {(i, name): value for i, memory in enumerate(memories) for name, value in memory.items()}
