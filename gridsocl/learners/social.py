"""Add-ons for learning from watched choices."""

from typing import Any

import numpy as np
from scipy import stats

from gridsocl.engine import softmax
from gridsocl.learners.base import RATE, WEIGHT
from gridsocl.learners.classic import SoftmaxLearner

_RATE_FOR_OTHERS_VALUES = 0.1  # fixed, since only which of those values is highest matters
_PSEUDO_COUNT = 0.1  # leaves an arm that nobody chose some chance of being copied
_LEAST_COUNT = 1e-12  # earlier play in a block with no trial has inputs of 0


class Imitation(SoftmaxLearner):
    """What the imitators share: a watched choice pulls values, as a reward would.

    Parameters
    ----------
    imitation
        The share of the way that a watched choice pulls a value. Uniform on (0, 1).
    """

    imitation = RATE

    def pulled(self, values: Any, toward: Any, rate: Any, trial: Any) -> Any:
        """Pull one arm's value toward a high reward, and the other offers' toward a low one.

        Parameters
        ----------
        values
            A value for each arm.
        toward
            1 for the arm that is pulled toward q0 plus the reward scale, and 0 for those pulled
            toward q0 minus it.
        rate
            The share of the way that they go.
        trial
            As in `Learner.watch`.

        Returns
        -------
        The new value for each arm.
        """
        target = self.q0 + self.reward_scale * (2 * toward - 1)
        return values + trial.offered * rate * (target - values)


class ValueShaping(Imitation):
    """A watched choice changes the learner's own beliefs.

    It needs watched trials. From Najar et al. (2020).

    Parameters
    ----------
    imitation
        The share of the way that a watched choice pulls a value. Uniform on (0, 1).
    """

    def watch(self, state: Any, trial: Any) -> dict[str, Any]:
        """Pulls `q` toward the watched choice."""
        q = self.pulled(state.q, trial.chosen, self.imitation, trial)
        return super().watch(state, trial) | {"q": q}


class DecisionBiasing(Imitation):
    """Watched choices sway the learner's next choice, and are then forgotten.

    It needs watched trials. From Najar et al. (2020).

    Parameters
    ----------
    imitation
        The share of the way that a watched choice pulls a value. Uniform on (0, 1).
    """

    def start(self) -> dict[str, Any]:
        """Adds `sway`, at 0."""
        return super().start() | {"sway": 0.0}

    def values(self, state: Any) -> Any:
        """Adds the sway."""
        return super().values(state) + state.sway

    def learn(self, state: Any, trial: Any) -> dict[str, Any]:
        """Also forgets the sway."""
        return super().learn(state, trial) | {"sway": 0.0}

    def watch(self, state: Any, trial: Any) -> dict[str, Any]:
        """Pulls `q` plus the sway toward the watched choice, and keeps the change as the sway."""
        swayed = self.pulled(state.q + state.sway, trial.chosen, self.imitation, trial)
        return super().watch(state, trial) | {"sway": swayed - state.q}


class ModelBasedImitation(Imitation):
    """Infers which arm the other prefers, and leans toward it.

    It needs watched trials. From Najar et al. (2020).

    Parameters
    ----------
    imitation
        The share of the way that a watched choice pulls a value. Uniform on (0, 1).
    """

    def start(self) -> dict[str, Any]:
        """Adds the other's values, `theirs`, and `preferred`, which marks no arm yet."""
        return super().start() | {"theirs": self.q0, "preferred": 0.0}

    def values(self, state: Any) -> Any:
        """Pulled once toward the arm that the other prefers, if the other has been watched."""
        own = super().values(state)
        target = self.q0 + self.reward_scale * (2 * state.preferred - 1)
        return own + state.preferred.max() * self.imitation * (target - own)

    def watch(self, state: Any, trial: Any) -> dict[str, Any]:
        """Pulls `theirs` toward the watched choice, and marks the best of them."""
        theirs = self.pulled(state.theirs, trial.chosen, _RATE_FOR_OTHERS_VALUES, trial)
        return super().watch(state, trial) | {"theirs": theirs, "preferred": theirs == theirs.max()}


class Inference(SoftmaxLearner):
    """Infers what the arms pay from another's choices, as `Observer` does, and is swayed by that.

    The state `inferred` is an observer's estimate of each mean, from the block's watched choices
    and the learner's own rewards, less the estimate from its own rewards alone. The observer takes
    the other for a delta learner whose rewards it never sees, and the means for steady. It needs
    watched trials. From those the model works out the inputs `implied_count` and `implied_mean`,
    and their values beforehand, `implied_prior_count` and `implied_prior_mean`.

    Parameters
    ----------
    trust
        Times `inferred`, it is added to an arm's value. Normal with mean 0 and sd 1.5.
    """

    trust = WEIGHT

    def start(self) -> dict[str, Any]:
        """Adds `inferred`, and the counts and totals of rewards that it comes from."""
        names = "inferred", "own_count", "own_total", "hinted_count", "hinted_total"
        return super().start() | dict.fromkeys(names, 0.0)

    def values(self, state: Any) -> Any:
        """Adds `trust` times what was inferred."""
        return super().values(state) + self.trust * state.inferred

    def learn(self, state: Any, trial: Any) -> dict[str, Any]:
        """Also counts the reward."""
        own = state.own_count + trial.chosen, state.own_total + trial.chosen * trial.reward
        hinted = state.hinted_count, state.hinted_total
        return super().learn(state, trial) | _with_inferred(own, hinted, trial)

    def watch(self, state: Any, trial: Any) -> dict[str, Any]:
        """Keeps what the watched choices add to the prior, as a count and a total of rewards."""
        own = state.own_count, state.own_total
        prior_total = trial.implied_prior_count * trial.implied_prior_mean
        hinted = (
            trial.implied_count - trial.implied_prior_count,
            trial.implied_count * trial.implied_mean - prior_total,
        )
        return super().watch(state, trial) | _with_inferred(own, hinted, trial)


def _with_inferred(own: tuple[Any, Any], hinted: tuple[Any, Any], trial: Any) -> dict[str, Any]:
    """The states of `Inference`, from two pairs of a count and a total."""
    own_count, own_total = own
    hinted_count, hinted_total = hinted
    count_alone = np.maximum(trial.implied_prior_count + own_count, _LEAST_COUNT)
    total_alone = trial.implied_prior_count * trial.implied_prior_mean + own_total
    with_hints = (total_alone + hinted_total) / (count_alone + hinted_count)
    return {
        "inferred": with_hints - total_alone / count_alone,
        "own_count": own_count,
        "own_total": own_total,
        "hinted_count": hinted_count,
        "hinted_total": hinted_total,
    }


class Conformity(SoftmaxLearner):
    """Sometimes copies the others, favouring what most of them did since its own last choice.

    It needs watched trials. From Toyokawa et al. (2019).

    Parameters
    ----------
    copying
        The probability of copying. Uniform on (0, 1).
    conformity
        When it copies, P(arm) ∝ (n + 0.1) to this power, where n of the others chose the arm.
        Normal with mean 1 and sd 1.5.
    """

    copying = RATE
    conformity = stats.norm(1, 1.5)

    def start(self) -> dict[str, Any]:
        """Adds `others`, a count of watched choices for each arm."""
        return super().start() | {"others": 0.0}

    def choose(self, state: Any, trial: Any) -> Any:
        """Mixes the learner's probabilities with those of copying."""
        social = softmax(self.conformity * np.log(state.others + _PSEUDO_COUNT))
        return (1 - self.copying) * super().choose(state, trial) + self.copying * social

    def learn(self, state: Any, trial: Any) -> dict[str, Any]:
        """Also clears the counts."""
        return super().learn(state, trial) | {"others": 0.0}

    def watch(self, state: Any, trial: Any) -> dict[str, Any]:
        """Counts the watched choice."""
        return super().watch(state, trial) | {"others": state.others + trial.chosen}
