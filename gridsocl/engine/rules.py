"""How a learner updates its beliefs and chooses. Every kernel and the simulator call these.

`learning` is one vector of the parameters that move beliefs. `policy` is a matrix of those that
turn beliefs into choices, with a column for each vector lane.
"""

from gridsocl.engine import vecmath
from gridsocl.engine.jit import Array, inline

LEARNING = ("alpha_pos", "alpha_neg", "forgetting")
POLICY = ("beta", "stickiness", "bias", "lapse")
ALPHA_POS, ALPHA_NEG, FORGETTING = range(len(LEARNING))
BETA, STICKINESS, BIAS, LAPSE = range(len(POLICY))
NO_ARM = -1


@inline
def chosen_belief(belief: float, reward: float, learning: Array) -> float:
    rate = learning[ALPHA_POS] if reward > belief else learning[ALPHA_NEG]
    return (1 - rate) * belief + rate * reward


@inline
def unchosen_belief(belief: float, q0: float, learning: Array) -> float:
    return (1 - learning[FORGETTING]) * belief + learning[FORGETTING] * q0


@inline
def learn(beliefs: Array, choice: int, reward: float, q0: float, learning: Array) -> None:
    updated = chosen_belief(beliefs[choice], reward, learning)
    if learning[FORGETTING] > 0:
        for arm in range(len(beliefs)):
            beliefs[arm] = unchosen_belief(beliefs[arm], q0, learning)
    beliefs[choice] = updated


@inline
def advantage(gap: float, arm: int, rival: int, last: int, policy: Array, lane: int) -> float:
    """The log odds of `arm` over `rival`, whose belief is lower by `gap`."""
    repeats = 1.0 * (arm == last) - 1.0 * (rival == last)
    is_first = 1.0 * (arm == 0) - 1.0 * (rival == 0)
    return (
        policy[BETA, lane] * gap
        + policy[STICKINESS, lane] * repeats
        + policy[BIAS, lane] * is_first
    )


@inline
def has_only_beta(policy: Array) -> bool:
    """Whether the choice rule is the plain softmax in every lane. Lanes are in grid order."""
    is_plain = True
    for slot in range(len(policy)):
        is_plain &= slot == BETA or policy[slot, 0] == policy[slot, -1] == 0
    return is_plain


@inline
def with_lapses(softmax: float, n_arms: int, policy: Array, lane: int) -> float:
    return (1 - policy[LAPSE, lane]) * softmax + policy[LAPSE, lane] * (1 / n_arms)


@inline
def choice_probabilities(beliefs: Array, last: int, policy: Array, out: Array) -> None:
    """Fill `out[arm, lane]`. It has one spare row after the arms, for scratch."""
    n_arms, lanes = len(beliefs), policy.shape[1]
    best = 0
    for arm in range(n_arms):
        best = arm if beliefs[arm] > beliefs[best] else best
    spare = out[n_arms]
    for lane in range(lanes):
        spare[lane] = 0.0
    for arm in range(n_arms):
        gap, row = beliefs[arm] - beliefs[best], out[arm]
        for lane in range(lanes):
            row[lane] = vecmath.exp(min(advantage(gap, arm, best, last, policy, lane), 700.0))
            spare[lane] += row[lane]
    for arm in range(n_arms):
        row = out[arm]
        for lane in range(lanes):
            row[lane] = with_lapses(row[lane] / spare[lane], n_arms, policy, lane)
