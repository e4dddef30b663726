"""The numerical core. It sees arrays, and knows no labels, files or xarray.

This file is its front door: the rest of the package imports nothing from deeper in.
"""

from gridsocl.engine.base import tuning
from gridsocl.engine.base.blas import one_thread
from gridsocl.engine.base.budget import Budget
from gridsocl.engine.base.curve import Curve
from gridsocl.engine.base.jit import Array, kernel
from gridsocl.engine.base.marginal import Marginal
from gridsocl.engine.base.prior import Prior, PriorOrFixed, Shape, uniform_value, values_at
from gridsocl.engine.base.resampling import drawn
from gridsocl.engine.base.threads import cores, in_threads, limit_threads, with_progress
from gridsocl.engine.earlier import CountMarginal, EarlierPlay
from gridsocl.engine.fitting import Likelihood, Solution, solve, solve_on_nodes
from gridsocl.engine.fitting.held_out import HeldOut, held_out_scores
from gridsocl.engine.fitting.maximum import Maximum, maximise
from gridsocl.engine.learner import (
    CONTEXT_INPUT,
    Graph,
    diffusion,
    is_learned_from,
    rehearse,
    settles_at_reward,
    shared,
    softmax,
    table,
    thompson,
    trace,
)
from gridsocl.engine.outcomes import Continuous, Listed, Outcome, OwnPrior
from gridsocl.engine.payoffs import (
    PROCESSES,
    Bandit,
    Observations,
    PayoffProcess,
    SeenMeans,
    check_possible_for_some_arm,
    no_rewards,
    with_rewards,
)
from gridsocl.engine.pooling import (
    GROUP_TIME_LIMIT,
    MOST_COEFFICIENTS,
    MOST_EFFECTS,
    OUTLIER_SD,
    GroupPriors,
    Hierarchy,
    Own,
    Pooled,
    Pooling,
    Populations,
    Reported,
    describe,
    draw_people,
    group_budget,
)
from gridsocl.engine.problem import Assumptions, Problem, TrialArrays
from gridsocl.engine.queries import (
    MOST_SCORE_VARIANCE,
    Forward,
    Luck,
    Prediction,
    Smoother,
    WeightedPaths,
    draw_by_turn,
    draw_means,
    draw_posterior,
    draw_precisions,
    draw_transitions,
    draw_truths,
    earlier_means,
    final_states,
    mass_on_nodes,
    means_by_group,
    play_design,
    solution_of_draws,
    tally_paths,
)
from gridsocl.engine.rewards import FAMILIES, RewardFamily, RewardSettings, draw_noise, rewards_from
from gridsocl.engine.situations import Contexts
