"""Payoff processes: how the arms' means move. A new one is a file and a line below.

In this folder a block is any set of arms with means of their own, and a trial is any step of those
means. With contexts, they are the situations and turns of `engine.situations`.
"""

from gridsocl.engine.payoffs.bandit import (
    AVERAGE,
    Bandit,
    Observations,
    Payouts,
    no_rewards,
    summaries_of,
    with_rewards,
)
from gridsocl.engine.payoffs.conjugate import NO_REWARDS, MeanNodes, Proposal, correction
from gridsocl.engine.payoffs.drift import Drift
from gridsocl.engine.payoffs.followed import certain
from gridsocl.engine.payoffs.known import Known
from gridsocl.engine.payoffs.process import (
    ArmStart,
    BlockMeans,
    Carried,
    PathMeans,
    PayoffProcess,
    SeenMeans,
    share_of_best,
)
from gridsocl.engine.payoffs.quadrature import check_possible_for_some_arm
from gridsocl.engine.payoffs.reversal import OneGoodArm, Reversal
from gridsocl.engine.payoffs.sigma import KNOWN_SIGMA, Precisions, prior_precisions
from gridsocl.engine.payoffs.steady import Steady

# `Known` has no name, since trials that come with their means always take it.
PROCESSES: dict[str, type[PayoffProcess]] = {
    "steady": Steady,
    "drift": Drift,
    "reversal": Reversal,
    "one-good-arm": OneGoodArm,
}
