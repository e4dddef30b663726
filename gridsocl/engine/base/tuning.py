"""The engine's limits and tolerances, and the few constants that several of its folders share."""

from typing import Final

# Tolerances, in posterior sds or nats.
EXACT_TOLERANCE = 1e-3  # the default when nothing is sampled
SAMPLED_TOLERANCE = 1e-2  # what a sampled fit aims for
SETTLED_TOLERANCE = 5e-2  # what it settles for when the aim would take over PATIENCE
# The range of what a user may ask for.
TIGHTEST_TOLERANCE = 1e-8
LOOSEST_TOLERANCE = 0.5

# Time, in seconds of a fixed cost model, so that no result depends on the machine's load.
TIME_LIMIT = 120.0  # the default, past which a fit is refused
PATIENCE = 5.0  # how long a fit tries for its aim, if the user gave no tolerance
SECONDS_PER_CALL = 0.05  # Ctrl-C is heard between kernel calls
NANOSECONDS_PER_OPERATION = 0.016  # one addition in a learner's compiled step, on one lane

# Parameters.
MAX_FREE = 16  # a model with more free parameters is refused
MAX_CELLS = 1 << 23  # of an automatic grid over them

# Hidden trials. A branch is one way to fill them in, a run is the branches of one parameter point,
# and a lane is one point on one branch.
MOST_EXACT_WORK = 1.1e6  # branches times trials; listing more takes longer than sampling
FIRST_PARTICLES = 16  # in a fit's first runs, which then fill whole SIMD vectors
LANES_IN_CACHE: Final = 256  # the numbers of this many lanes stay in the first-level cache
SHAPE_SAMPLES = 1 << 14  # branches kept for the shape of the arm means' marginals
