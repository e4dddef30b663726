"""Lists every way to fill in hidden choices and two-valued rewards."""

import itertools

import numpy as np

from gridsocl.engine.arm_means import MeanTable, path_evidence
from gridsocl.engine.paths import Paths, log_sum
from gridsocl.engine.payoffs import Payoff, TwoValued
from gridsocl.engine.problem import Fillings, Run
from gridsocl.engine.rules import NO_ARM

_WORTH_PRUNING = 4  # paths


def enumerate_paths(
    run: Run, payoff: Payoff, table: MeanTable, margin: float, limit: int
) -> Paths | None:
    """All paths within `margin` nats of the best on their rewards, or None if over `limit`.

    A pruned branch is bounded by its rewards so far: its choices have probability at most one,
    and each reward still to come has at most the peak density.
    """
    choices, rewards = run.choice[run.hidden], run.reward[run.hidden]
    unknown = np.isnan(rewards)
    if unknown.any() and not (isinstance(payoff, TwoValued) and 2 ** int(unknown.sum()) <= limit):
        return None
    values = (payoff.low, payoff.high) if isinstance(payoff, TwoValued) else ()
    peak = 0.0 if values else payoff.log_density(0.0, 0.0)
    fillings = Fillings(np.full((1, len(choices)), NO_ARM, np.int8), np.zeros((1, len(choices))))
    at_origin, dropped = np.zeros(1), []
    for slot, (choice, reward) in enumerate(zip(choices.tolist(), rewards.tolist(), strict=True)):
        arms = range(run.n_arms) if choice == NO_ARM else [choice]
        options = np.array(list(itertools.product(arms, values if unknown[slot] else [reward])))
        parents, added = np.divmod(np.arange(len(at_origin) * len(options)), len(options))
        fillings = fillings.take(parents)
        fillings.choice[:, slot], fillings.reward[:, slot] = options[added].T
        at_origin = at_origin[parents] + payoff.log_density(options[:, 1], table.origin)[added]
        if len(at_origin) <= min(_WORTH_PRUNING, limit) and slot < len(choices) - 1:
            continue
        log_weight = path_evidence(table, fillings) + at_origin
        kept = log_weight >= log_weight.max() - margin
        if not kept.all():
            dropped.append(log_sum(log_weight[~kept]) + peak * (len(choices) - slot - 1))
            fillings, at_origin, log_weight = fillings.take(kept), at_origin[kept], log_weight[kept]
        if len(log_weight) > limit:
            return None
    log_dropped = float(log_sum(np.array(dropped))) if dropped else -np.inf
    return Paths(fillings, log_weight, log_dropped=log_dropped)
