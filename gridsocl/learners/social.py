"""Add-ons for learning from watched choices."""

from typing import Any

import numpy as np
from scipy import stats

from gridsocl.engine import softmax
from gridsocl.learners.base import RATE
from gridsocl.learners.classic import SoftmaxLearner


class Imitation(SoftmaxLearner):
    """What the imitators share."""

    imitation = RATE

    def pulled(self, values: Any, toward: Any, rate: Any, trial: Any) -> Any:
        """The arm marked in `toward` moves to a high reward, and the other offers to a low one."""
        target = self.q0 + self.reward_scale * (2 * toward - 1)
        return values + trial.offered * rate * (target - values)


class ValueShaping(Imitation):
    """A watched choice changes the learner's own beliefs."""

    def watch(self, state: Any, trial: Any) -> dict[str, Any]:
        q = self.pulled(state.q, trial.chosen, self.imitation, trial)
        return super().watch(state, trial) | {"q": q}


class DecisionBiasing(Imitation):
    """Watched choices sway the learner's next choice, and are then forgotten."""

    def start(self) -> dict[str, Any]:
        return super().start() | {"sway": 0.0}

    def values(self, state: Any) -> Any:
        return super().values(state) + state.sway

    def learn(self, state: Any, trial: Any) -> dict[str, Any]:
        return super().learn(state, trial) | {"sway": 0.0}

    def watch(self, state: Any, trial: Any) -> dict[str, Any]:
        swayed = self.pulled(state.q + state.sway, trial.chosen, self.imitation, trial)
        return super().watch(state, trial) | {"sway": swayed - state.q}


class ModelBasedImitation(Imitation):
    """Infers which arm the other prefers, and leans toward it."""

    def start(self) -> dict[str, Any]:
        return super().start() | {"theirs": self.q0, "preferred": 0.0}

    def values(self, state: Any) -> Any:
        own = super().values(state)
        target = self.q0 + self.reward_scale * (2 * state.preferred - 1)
        return own + state.preferred.max() * self.imitation * (target - own)

    def watch(self, state: Any, trial: Any) -> dict[str, Any]:
        theirs = self.pulled(state.theirs, trial.chosen, 0.1, trial)
        return super().watch(state, trial) | {"theirs": theirs, "preferred": theirs == theirs.max()}


class Conformity(SoftmaxLearner):
    """Sometimes copies the others, favouring what most of them did since its own last choice."""

    copying = RATE
    conformity = stats.norm(1, 1.5)

    def start(self) -> dict[str, Any]:
        return super().start() | {"others": 0.0}

    def choose(self, state: Any, trial: Any) -> Any:
        social = softmax(self.conformity * np.log(state.others + 0.1))
        return (1 - self.copying) * super().choose(state, trial) + self.copying * social

    def learn(self, state: Any, trial: Any) -> dict[str, Any]:
        return super().learn(state, trial) | {"others": 0.0}

    def watch(self, state: Any, trial: Any) -> dict[str, Any]:
        return super().watch(state, trial) | {"others": state.others + trial.chosen}
