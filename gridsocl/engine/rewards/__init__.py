"""Reward families: what an arm pays, given its mean. A new one is a file and a line below."""

from gridsocl.engine.rewards.categorical import Categorical
from gridsocl.engine.rewards.family import (
    CERTAIN,
    RewardFamily,
    RewardSettings,
    draw_noise,
    mean_moments,
    noise_at,
    rewards_from,
)
from gridsocl.engine.rewards.gaussian import Gaussian
from gridsocl.engine.rewards.two_valued import TwoValued

FAMILIES: dict[str, type[RewardFamily]] = {
    "gaussian": Gaussian,
    "two-valued": TwoValued,
    "categorical": Categorical,
}
