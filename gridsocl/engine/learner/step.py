"""A learner compiled for one shape of task, and the kernels that run it over seen trials."""

from functools import cache, cached_property

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import vecmath
from gridsocl.engine.base.jit import Array, call_step, compile_step, helper, inline, lean_kernel
from gridsocl.engine.base.tuning import LANES_IN_CACHE, NANOSECONDS_PER_OPERATION
from gridsocl.engine.learner import source
from gridsocl.engine.learner.graph import SETTINGS, Graph

_ROWS_PER_LOG = 128  # 64 arms ** 128 is still finite


@cache
def _address(text: str) -> int:
    return compile_step(text, source.NAMES)


class Step:
    """`seen` and `open` are addresses for `call_step`. Each is compiled when first asked for."""

    def __init__(
        self,
        graph: Graph,
        n_arms: int,
        has_offers: bool,
        widths: tuple[int, ...],
        has_forgone: bool,
    ) -> None:
        """`widths` has 1 for an input that is one number a trial, and `n_arms` otherwise."""
        parameters = at.FIRST_CHANCE + n_arms
        states = parameters + len(graph.parameters) + len(SETTINGS)
        counts = states + len(graph.states) * n_arms
        label = counts + 2 * n_arms
        forgone = at.FIRST_EXTRA + n_arms * has_offers + sum(widths)
        columns = at.FIRST_EXTRA * has_offers, forgone * has_forgone
        slots = parameters, states, counts, counts + n_arms, label, label + 1 + n_arms
        self.graph, self.widths, self.layout = graph, widths, at.Layout(n_arms, *slots, *columns)
        self._seen_source, self.operations = source.seen_source(graph, self.layout, widths)
        self.seconds = 1e-9 * NANOSECONDS_PER_OPERATION * self.operations  # a lane and trial

    @cached_property
    def seen(self) -> int:
        return _address(self._seen_source)

    @cached_property
    def open(self) -> int:
        return _address(source.open_source(self.graph, self.layout, self.widths))

    @cached_property
    def _report(self) -> tuple[str, list[source.Regressor]]:
        return source.report_source(self.graph, self.layout, self.widths)

    @property
    def regressors(self) -> list[source.Regressor]:
        """What `report` writes: each regressor's name, and its arm if it has a value for each."""
        return self._report[1]

    @cached_property
    def report(self) -> int:
        """The address of the step that computes the regressors."""
        return _address(self._report[0])


step_for = cache(Step)


@inline
def whole_vectors(count: int) -> int:
    """Lanes short of a whole vector would run one by one, so spare ones run too."""
    return count if count < 3 else (count + 15) & -16


@helper
def score_rows(step: int, lanes: Array, count: int, rows: Array) -> None:
    """Take the lanes through seen rows, leaving the log probability of the choices in TOTAL."""
    for first in range(0, count, LANES_IN_CACHE):
        size = whole_vectors(min(count - first, LANES_IN_CACHE))
        total, product = lanes[at.TOTAL, first : first + size], lanes[at.PRODUCT, first:]
        vecmath.fill(total, 0.0)
        for row in range(0, len(rows), _ROWS_PER_LOG):
            vecmath.fill(product[:size], 1.0)
            call_step(step, total, size, rows[row], min(len(rows) - row, _ROWS_PER_LOG))
            for i in range(size):
                total[i] -= vecmath.log_normal(product[i]) + 0 * product[i]  # keeps a NaN


@lean_kernel
def score_points(
    step: int, lanes: Array, first_slot: int, rows: Array, values: Array, out: Array
) -> None:
    """Fill `out` with the log probability of the rows' choices at `values[parameter, point]`."""
    for first in range(0, len(out), LANES_IN_CACHE):
        count = min(len(out) - first, LANES_IN_CACHE)
        for parameter in range(len(values)):
            vecmath.copy(values[parameter, first : first + count], lanes[first_slot + parameter])
        score_rows(step, lanes, count, rows)
        vecmath.copy(lanes[at.TOTAL, :count], out[first:])
