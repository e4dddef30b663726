"""The built-in learners. They use the same interface as a user's, and can be subclassed."""

from gridsocl.learners.add_ons import (
    Bias,
    Counterfactual,
    Forgetting,
    Lapse,
    Sticky,
    Symmetric,
    Trace,
)
from gridsocl.learners.base import Learner, Scaled, scaled
from gridsocl.learners.catalogue import ADD_ONS, BASES, PUBLISHED, from_file, named, parts_of
from gridsocl.learners.classic import (
    Asymmetric,
    Confirmation,
    Delta,
    PearceHall,
    Random,
    WinStayLoseShift,
)
from gridsocl.learners.counting import BetaThompson
from gridsocl.learners.kalman import UCB, Bonus, Drift, Hybrid, Kalman, Thompson
from gridsocl.learners.published import (
    Bandit4arm4par,
    GngM3,
    HgfIbrb,
    HmmReversal,
    IgtOrl,
    IgtPvlDelta,
    IgtVpp,
    PrlEwa,
    PrlFictitious,
    PstRtRlddm1,
    Rlwm,
    TsPar7,
)
from gridsocl.learners.social import (
    Conformity,
    DecisionBiasing,
    Inference,
    ModelBasedImitation,
    ValueShaping,
)
