"""A learner compiled for one shape of task, and the kernels that run it over seen trials.

With nothing hidden, the learner's states follow from its parameters, and its log likelihood is

    sum over trials t of log p(choice[t] | states before t, parameters).

A *step* is the learner's methods as machine code, which takes many *lanes* through some *rows*. A
lane is one parameter point on one history of trials. A row is a trial, or a block's start, which
sets the states (see `base.layout`). The seen step keeps the sum in two slots of each lane, as
TOTAL - log(PRODUCT), where PRODUCT multiplies the softmax's denominators. So one log serves for
many rows. `source` says what each step does. Kernels are given a step as its address.
"""

from functools import cache, cached_property

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import vecmath
from gridsocl.engine.base.jit import Array, call_step, compile_step, helper, inline, lean_kernel
from gridsocl.engine.base.tuning import LANES_IN_CACHE, NANOSECONDS_PER_OPERATION
from gridsocl.engine.learner import source
from gridsocl.engine.learner.graph import Graph
from gridsocl.engine.learner.loop import SingleLoop
from gridsocl.engine.learner.slots import Slots

# A denominator is at most the number of arms. That is limited to 64, and 64 ** 128 is still finite.
_ROWS_PER_LOG = 128
# LLVM's loops take two 512-bit vectors at a time.
_LANES_PER_VECTOR = 16
_FEWEST_TO_PAD = 3  # fewer lanes run sooner one by one than as a vector


@cache
def _address(text: str, is_single: bool = False) -> int:
    return compile_step(text, source.SINGLE_NAMES if is_single else source.NAMES)


class Step:
    """A learner's compiled code for one shape of task.

    `seen`, `rough`, `open` and `report` are addresses for `call_step`. Each is compiled when it is
    first asked for. `operations` is the seen step's cost for one lane and trial, in additions.
    """

    def __init__(self, graph: Graph, shape: at.TaskShape) -> None:
        self.graph = graph
        self.shape = shape
        self.slots = Slots(graph, shape)
        self.layout = self.slots.layout
        self._seen_source, self.operations = source.seen_source(self.slots)
        self.seconds = 1e-9 * NANOSECONDS_PER_OPERATION * self.operations  # a lane and trial

    @cached_property
    def seen(self) -> int:
        """The step through rows on which nothing is hidden."""
        return _address(self._seen_source)

    @cached_property
    def can_round(self) -> bool:
        """Whether there is a `rough` step. Diffusions and Thompson draws need double precision."""
        return not any(node[0] in ("diffusion", "thompson") for node in self.graph.nodes)

    @cached_property
    def rough(self) -> int:
        """`seen`, for lanes in single precision."""
        return _address(source.seen_source(self.slots, SingleLoop)[0], is_single=True)

    @cached_property
    def open(self) -> int:
        """The step that chooses, or learns from each lane's own choice and reward."""
        return _address(source.open_source(self.slots))

    @cached_property
    def _report(self) -> tuple[str, list[source.Regressor]]:
        return source.report_source(self.slots)

    @property
    def regressors(self) -> list[source.Regressor]:
        """What `report` writes: each regressor's name, and its arm if it has a value for each."""
        return self._report[1]

    @cached_property
    def report(self) -> int:
        """The step that computes the regressors."""
        return _address(self._report[0])


step_for = cache(Step)


@inline
def whole_vectors(count: int) -> int:
    """`count` lanes, rounded up to whole vectors. Those left over would run one by one."""
    if count < _FEWEST_TO_PAD:
        return count
    return (count + _LANES_PER_VECTOR - 1) // _LANES_PER_VECTOR * _LANES_PER_VECTOR


@helper
def score_rows(step: int, lanes: Array, count: int, rows: Array) -> None:
    """Take the lanes through seen rows, leaving the log probability of the choices in TOTAL."""
    for first in range(0, count, LANES_IN_CACHE):
        size = whole_vectors(min(count - first, LANES_IN_CACHE))
        total = lanes[at.TOTAL, first : first + size]
        product = lanes[at.PRODUCT, first : first + size]
        vecmath.fill(total, 0.0)
        # The step is given the lanes from `first` on. Thompson sampling (`beta_draws`) keeps a
        # table of past results that starts at lane 0, and needs this offset to find it.
        lanes[at.POSITION, first] = first
        for row in range(0, len(rows), _ROWS_PER_LOG):
            vecmath.fill(product, 1.0)
            # TOTAL is the first slot, so `total` also points to where these lanes begin.
            call_step(step, total, size, rows[row], min(len(rows) - row, _ROWS_PER_LOG))
            for i in range(size):
                is_nan = product[i] != product[i]  # which this unchecked log would lose
                total[i] -= product[i] if is_nan else vecmath.log_unchecked(product[i])


def score_exactly(step: Step, rows: Array, values: Array, out: Array) -> None:
    """Fill `out` with the log probability of the rows' choices at `values[parameter, point]`."""
    lanes = at.scratch_lanes(step.layout)
    _score_points(step.seen, lanes, step.layout.parameters, rows, values, out)


@lean_kernel
def _score_points(
    step: int, lanes: Array, first_slot: int, rows: Array, values: Array, out: Array
) -> None:
    for first in range(0, len(out), LANES_IN_CACHE):
        count = min(len(out) - first, LANES_IN_CACHE)
        for parameter in range(len(values)):
            vecmath.copy(values[parameter, first : first + count], lanes[first_slot + parameter])
        score_rows(step, lanes, count, rows)
        vecmath.copy(lanes[at.TOTAL, :count], out[first:])
