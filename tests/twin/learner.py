"""Runs a learner's own methods on NumPy arrays, for every path and cell at once.

A learner is written for arrays over the arms. Here these are over [arm, path, cell], and single
numbers are over [path, cell]. NumPy's broadcasting then does all but the reductions.
"""

import itertools
import sys
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest import mock

import numpy as np
from scipy import special

import gridsocl as gs
from tests.twin import nodes

THOMPSON_NODES = 32  # exact for Beta densities whose counts sum to 60 or so
NO_CHANCE = 1e-300  # in place of 0, so that a learner can take its log


def _over_arms(reduction):
    def method(self, *_, **__):
        plain = np.asarray(self)
        return reduction(plain, axis=0) if plain.ndim == 3 else plain

    return method


class ByArm(np.ndarray):
    """An array over [arm, path, cell], whose reductions are over the arms alone."""

    sum = _over_arms(np.sum)
    mean = _over_arms(np.mean)
    max = _over_arms(np.max)
    min = _over_arms(np.min)

    def __array_function__(self, function, types, args, kwargs):
        result = super().__array_function__(function, types, args, kwargs)
        return result.view(ByArm) if isinstance(result, np.ndarray) else result


def by_arm(value, n_arms):
    """What a learner returned, as a plain array over [arm, path, cell]."""
    if isinstance(value, list | tuple):
        value = np.stack(np.broadcast_arrays(*map(np.atleast_2d, value)))
    value = np.asarray(value, float)
    if value.ndim == 1:
        value = value[:, None, None]
    return value + np.zeros((n_arms, 1, 1))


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
        **{name: v.view(ByArm) if np.ndim(v) == 3 else v for name, v in fields.items()}
    )


class Player:
    """A learner with its parameters set, each a number, or over [1, cell] or [arm, 1, cell]."""

    def __init__(self, learner, n_arms, **settings):
        self.n_arms = n_arms
        self.agent = learner()
        vars(self.agent).update(vars(_for_learner(settings)))

    def start(self):
        return self._states(self.agent.start())

    def situation(self, offered, inputs):
        """What the learner can read of a trial before it chooses."""
        fields = {"offered": offered, "arm": np.arange(self.n_arms), **inputs}
        fields = {n: by_arm(v, self.n_arms) if np.ndim(v) else v for n, v in fields.items()}
        return fields | {"n_arms": self.n_arms}

    def choose(self, state, situation):
        """Each arm's probability. What falls on an arm that is not offered is dropped."""
        with self._stand_ins(situation["offered"]):
            chances = self.agent.choose(_for_learner(state), _for_learner(situation))
        chances = by_arm(chances, self.n_arms) * situation["offered"]
        return chances / chances.sum(axis=0)

    def update(self, state, trial, is_watched):
        method = self.agent.watch if is_watched else self.agent.learn
        with self._stand_ins(trial["offered"]):
            return state | self._states(method(_for_learner(state), _for_learner(trial)))

    def regressors(self, state, trial):
        """What the learner declares, each over [path, cell] or [arm, path, cell]."""
        with self._stand_ins(trial["offered"]):
            declared = self.agent.regressors(_for_learner(state), _for_learner(trial))
        return {name: np.atleast_2d(np.asarray(value, float)) for name, value in declared.items()}

    def _states(self, returned):
        return {name: by_arm(value, self.n_arms) for name, value in returned.items()}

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
        stand_ins = {"softmax": softmax, "thompson": thompson, "is_learned_from": lambda *_: learns}
        modules = {gs, *(sys.modules.get(kind.__module__) for kind in type(self.agent).__mro__)}
        with ExitStack() as patches:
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

    def choose(self, state, situation):
        chances = [player.choose(own, situation) for player, own in self._with_states(state)]
        n_paths = max(each.shape[1] for each in chances)
        shapes = [(self.n_arms, n_paths, count) for count in self.n_cells]
        return np.concatenate(list(map(np.broadcast_to, chances, shapes)), axis=2)

    def update(self, state, trial, is_watched):
        pairs = self._with_states(state)
        return _labelled(player.update(own, trial, is_watched) for player, own in pairs)

    def _with_states(self, state):
        for index, player in enumerate(self.players):
            yield player, {name: value for (owner, name), value in state.items() if owner == index}


def _labelled(states):
    return {(i, name): value for i, state in enumerate(states) for name, value in state.items()}
