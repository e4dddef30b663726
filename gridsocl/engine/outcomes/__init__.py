"""Outcomes under a conjugate prior of their own, and the transitions between stages.

A reward has a family and a payoff process, which can give its mean any prior and let it change. Any
other outcome is steady within a block, and is summed out in closed form. So is a reward that takes
a list of values, or that is the same whatever is chosen.

    kinds        what an outcome can be
    means        what its statistics say of its mean
    statistics   where particles keep those, and what the seen values make them
"""

from gridsocl.engine.outcomes.kinds import Continuous, Listed, Outcome
from gridsocl.engine.outcomes.means import OutcomeMeans, OwnPrior
from gridsocl.engine.outcomes.statistics import NO_STATISTICS, Statistics
