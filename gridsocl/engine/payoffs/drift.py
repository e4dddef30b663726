"""Means that wander. On its prior's latent scale, each arm's mean is an autoregression:

    x ← √(1 - rate²) x + rate × noise,    mean = F⁻¹(Φ(x))

Here F is the prior's cumulative probability, and x and the noise are standard normals. So the mean
has its prior on every trial, and `rate` is a step's sd as a share of the prior's. Gaussian rewards
under normal priors have the exact Kalman filter. Anything else is filtered on nodes.
"""

import math
from dataclasses import dataclass

import numpy as np

from gridsocl.engine.base import tuning
from gridsocl.engine.base.jit import Array
from gridsocl.engine.payoffs.bandit import Bandit
from gridsocl.engine.payoffs.drift_nodes import NodeBlock
from gridsocl.engine.payoffs.followed import ChangingProcess
from gridsocl.engine.payoffs.kalman import KalmanBlock
from gridsocl.engine.payoffs.process import BlockMeans
from gridsocl.engine.rewards import Gaussian

_SHARE_OF_TOLERANCE = 0.25  # of a fit's; the two coarsest filters on nodes usually meet it


@dataclass(frozen=True)
class Drift(ChangingProcess):
    # The least, default and greatest rate. A test of the rewards for drift fits it in this range.
    rates = 0.03, 0.15, 0.6

    def describe(self) -> str:
        return f"payoffs drift by {self.rate:.2g} prior sds a trial"

    def tolerance(self, bandit: Bandit, asked: float | None) -> float:
        return _SHARE_OF_TOLERANCE * (asked or tuning.EXACT_TOLERANCE)

    def step(self, latent: Array, rng: np.random.Generator) -> Array:
        return math.sqrt(1 - self.rate**2) * latent + self.rate * rng.standard_normal(latent.shape)

    def start(self, bandit: Bandit, tolerance: float) -> BlockMeans:
        family = bandit.family
        if isinstance(family, Gaussian) and all(map(family.is_conjugate, bandit.priors)):  # type: ignore[arg-type]
            return KalmanBlock(self, bandit, tolerance)
        return NodeBlock(self, bandit, tolerance)
