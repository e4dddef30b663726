"""Summing out hidden trials with a particle filter. `filter` has the method, and is the way in."""

from gridsocl.engine.hidden.far_rewards import PROBE_POINTS, exceeded_reach, find_far_rewards
from gridsocl.engine.hidden.filter import (
    LISTING_PREMIUM,
    ParticleFilter,
    Sampled,
    Twists,
    power_of_two,
)
from gridsocl.engine.hidden.held import Held
from gridsocl.engine.hidden.particles import (
    DIMENSIONS_USED,
    IS_SAMPLING,
    PARTICLES,
    Runs,
    Task,
    normalise,
)
from gridsocl.engine.hidden.paths import Paths, PathSampler
from gridsocl.engine.hidden.relabelling import first_rows, is_relabelled, relabel
from gridsocl.engine.hidden.trial import (
    fill_in_trial,
    keep_even,
    learn_from_trial,
    seen_further,
    seen_reward,
    seen_trial,
)
from gridsocl.engine.hidden.twisting import learn_twist
