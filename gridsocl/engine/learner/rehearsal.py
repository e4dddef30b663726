"""Checks that a graph computes what the learner's own Python computes.

Symbols stand in for NumPy, and can differ from it in ways that no list foresees: two names for one
array, a test of a value's type, something kept between calls. So the learner's methods are run on
real arrays through a few short, seeded histories, and each result is compared with the graph's.
Both start every trial from the same states, so rounding does not build up.

A state has a value for each arm, unless it is a *table* over [context, arm]. A *context* is a
setting such as a cue, and its *position* is its row in a table. An *input* is a further field of
the trial, such as a column of the user's.
"""

from contextlib import suppress
from itertools import compress
from typing import Any

import numpy as np

from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.layout import TaskShape
from gridsocl.engine.learner.blame import SUPPORTED, first_line, refusal
from gridsocl.engine.learner.graph import (
    CONTEXT_INPUT,
    POSITION_OF,
    SETTINGS,
    TABLE,
    UPDATES,
    Graph,
)
from gridsocl.engine.learner.interpreter import Interpreter, Trial
from gridsocl.engine.learner.offers import on_offer
from gridsocl.engine.learner.scopes import scope_and_value
from gridsocl.engine.learner.step import Step
from gridsocl.engine.learner.tracing import Fields, with_values
from gridsocl.errors import InputError

States = list[Array]  # as the learner sees them

_TRIALS = 5  # in a history: enough for most of three arms to be learned about
# The last trials of a history start from states scattered this widely. They stand for what a long
# block may reach, such as a count that passes a threshold.
_FAR_TRIALS = 3
_FAR_SD = 30.0
# The model's `SETTINGS`: where beliefs start, and the scale of the rewards. They are no special
# numbers, so that a mistake in the use of either one shows.
_Q0 = 0.3
_REWARD_SCALE = 1.2
# What a trial is drawn from. The values are arbitrary, and only have to make each case come up.
_CHANCE_OFFERED = 0.7  # of an arm that was not chosen
_CHANCE_SHOWN = 0.7  # of such an offer's forgone reward
_CHANCE_WHOLE = 0.5  # of a reward or input, as codes and wins are, so that equalities can come true
_LEAST_WHOLE = -1
_MOST_WHOLE = 2
_MEAN_OF_OTHERS = 0.5  # which are normal
_SD_OF_OTHERS = 1.5
# Far above the rounding of one trial's arithmetic, and far below any effect on a fit.
_RELATIVE_GAP = 1e-7
_ABSOLUTE_GAP = 1e-9


def _in_place(name: str) -> Any:
    """`x += y` changes an array, but makes a new number."""
    operator = getattr(np.ndarray, name)
    return lambda self, other: operator(self, other) if self.ndim else NotImplemented


def _logical(function: Any) -> Any:
    """A ufunc as a method. By itself, it would not be passed `self`."""
    return lambda *values: function(*values)


class _Numbers(np.ndarray):
    """A float or an array of them, on which `&`, `|`, `^` and `~` are logical, as on symbols."""

    __and__ = __rand__ = __iand__ = _logical(np.logical_and)
    __or__ = __ror__ = __ior__ = _logical(np.logical_or)
    __xor__ = __rxor__ = __ixor__ = _logical(np.logical_xor)
    __invert__ = _logical(np.logical_not)
    __iadd__ = _in_place("__iadd__")
    __isub__ = _in_place("__isub__")
    __imul__ = _in_place("__imul__")
    __itruediv__ = _in_place("__itruediv__")
    __ipow__ = _in_place("__ipow__")


class _CannotRun(Exception):
    """The learner's Python fails on this shape of task, which it may not be meant for."""


def rehearse(learner: Any, graph: Graph, points: Array) -> None:
    """Raises InputError unless the learner and its graph agree at `points[point, parameter]`."""
    rng = np.random.default_rng(0)
    failures: list[InputError] = []
    has_run = False
    for stage in _stages(learner, graph):
        try:
            for point in points:
                stage.run_history(point, rng)
            has_run = True
        except _CannotRun as failure:
            failures.append(failure.args[0])
    if failures and not has_run:
        raise failures[0] from None


def _positions(graph: Graph) -> list[str]:
    """The inputs that hold a context's position, and so may index a table.

    There is one for each context that the learner names in `trial.position_of`. The present
    context's counts only if there is a table.
    """
    is_read = graph.has_table and CONTEXT_INPUT in graph.inputs
    return [*graph.named_contexts, CONTEXT_INPUT] if is_read else list(graph.named_contexts)


def _stages(learner: Any, graph: Graph) -> list["_Stage"]:
    """Each shape of task that the graph fits: a number of arms, and each input's width.

    An input is one number, or one for each arm. They are tried all narrow, all wide, and with each
    one wide alone.
    """
    n_inputs = len(graph.inputs)
    n_arms = graph.arm_counts[-1]  # the second smallest that it allows, or the only one
    shapes = [(count, (1,) * n_inputs) for count in graph.arm_counts]
    shapes.append((n_arms, (n_arms,) * n_inputs))
    for wide in range(n_inputs):
        shapes.append((n_arms, tuple(n_arms if i == wide else 1 for i in range(n_inputs))))
    # A table has more contexts than arms, so that NumPy refuses to take one axis for the other.
    n_contexts = max(graph.least_contexts, n_arms + 1) if graph.has_table else 1
    is_context = [name in _positions(graph) for name in graph.inputs]
    stages = []
    for count, widths in dict.fromkeys(shapes):
        if all(width == 1 for width in compress(widths, is_context)):
            with suppress(InputError):
                shape = TaskShape(
                    count, has_offers=True, widths=widths, has_forgone=True, n_contexts=n_contexts
                )
                stages.append(_Stage(learner, Step(graph, shape)))
    return stages


class _Stage:
    """The learner and its graph, side by side on one shape of task."""

    def __init__(self, learner: Any, step: Step) -> None:
        graph = step.graph
        self._learner = learner
        self._graph = graph
        self._n_arms = step.layout.n_arms
        self._widths = step.shape.widths
        self._n_contexts = step.layout.n_contexts
        table = self._n_contexts, self._n_arms
        self._shapes = {
            name: table if scope == TABLE else (self._n_arms,)
            for name, scope in zip(graph.states, graph.scopes, strict=True)
        }
        self._outputs = {
            "choose": {"the probabilities": graph.choose},
            "regressors": dict(graph.regressors),
            "is_valid": {"the truth": graph.checks[0]} if graph.checks else {},
        }
        for method, outputs in graph.updates.items():
            self._outputs[method] = dict(zip(graph.states, outputs, strict=True))
        self._interpreters = {
            name: Interpreter(step, outputs.values()) for name, outputs in self._outputs.items()
        }

    def run_history(self, point: Array, rng: np.random.Generator) -> None:
        """Start a block, and then choose, report, watch and learn on each of a few trials."""
        values = np.array([*point, _Q0, _REWARD_SCALE])
        names = (*self._graph.parameters, *SETTINGS)
        learner = with_values(self._learner, dict(zip(names, values, strict=True)))
        states = [np.zeros(shape) for shape in self._shapes.values()]
        states = self._compare(learner, "start", values, states, self._draw_trial(rng))
        for t in range(_TRIALS + _FAR_TRIALS):
            if t >= _TRIALS:
                states = [rng.normal(0, _FAR_SD, state.shape) for state in states]
            trial = self._draw_trial(rng)
            self._compare(learner, "choose", values, states, trial)
            self._compare(learner, "regressors", values, states, trial)
            if self._graph.checks:
                self._compare(learner, "is_valid", values, states, trial)
            self._compare(learner, "without_feedback", values, states, trial)
            states = self._compare(learner, "learn", values, states, trial)
            # If the graph's `watch` changes no state, one trial checks that the Python's agrees.
            if self._graph.watches or t == 0:
                watched = self._draw_trial(rng)
                if t % 2:  # Every other watched trial does not show its reward.
                    watched = watched._replace(reward=np.nan)
                states = self._compare(learner, "watch", values, states, watched)

    def _draw_trial(self, rng: np.random.Generator) -> Trial:
        """A trial on which most arms are on offer and show a reward."""

        def numbers(size: int) -> Array:
            is_whole = rng.random(size) < _CHANCE_WHOLE
            whole = rng.integers(_LEAST_WHOLE, _MOST_WHOLE + 1, size)
            return np.where(is_whole, whole, rng.normal(_MEAN_OF_OTHERS, _SD_OF_OTHERS, size))

        choice = int(rng.integers(self._n_arms))
        is_chosen = np.arange(self._n_arms) == choice
        offered = is_chosen | (rng.random(self._n_arms) < _CHANCE_OFFERED)
        if self._graph.is_timed:  # A diffusion is between two arms.
            offered = is_chosen | np.roll(is_chosen, 1)
        is_shown = offered & ~is_chosen & (rng.random(self._n_arms) < _CHANCE_SHOWN)
        paid = numbers(self._n_arms)
        # No input is negative, so its log or root is not a NaN, which `_agree` would pass over.
        inputs = [np.abs(numbers(width)) for width in self._widths]
        for name in _positions(self._graph):
            inputs[self._graph.inputs.index(name)] = rng.integers(self._n_contexts, size=1) * 1.0
        return Trial(
            choice=choice,
            reward=paid[choice],
            offered=offered.astype(float),
            forgone=np.where(is_shown, paid, np.nan),
            inputs=tuple(values if len(values) > 1 else values[0] for values in inputs),
        )

    def _fields_of(self, trial: Trial) -> dict[str, Any]:
        """The trial as the docs describe it to a learner: a reward not shown reads as q0."""
        arms = np.arange(self._n_arms)
        return dict(zip(self._graph.inputs, trial.inputs, strict=True)) | {
            "arm": arms,
            "n_arms": self._n_arms,
            "offered": trial.offered,
            "chosen": arms == trial.choice,
            "reward": _Q0 if np.isnan(trial.reward) else trial.reward,
            "reward_shown": not np.isnan(trial.reward),
            "forgone": np.where(np.isnan(trial.forgone), _Q0, trial.forgone),
            "forgone_shown": ~np.isnan(trial.forgone),
        }

    def _in_python(self, learner: Any, name: str, states: States, trial: Trial) -> dict[str, Any]:
        """What a method gives, by the names in `_outputs`."""
        method = getattr(learner, name)
        copies = (state.copy().view(_Numbers) for state in states)
        held = dict(zip(self._graph.states, copies, strict=True))
        fields: dict[str, Any] = {
            key: np.array(value, float).view(_Numbers)
            for key, value in self._fields_of(trial).items()
        }
        if self._graph.has_table:
            fields["contexts"] = np.arange(self._n_contexts, dtype=float)[:, None].view(_Numbers)
        fields |= {name: int(fields[name]) for name in _positions(self._graph)}
        fields["position_of"] = lambda context: fields[f"{POSITION_OF}{context}"]
        if self._graph.has_table and CONTEXT_INPUT in fields:
            context = fields[CONTEXT_INPUT]
            fields["in_context"] = np.eye(self._n_contexts)[:, [context]].view(_Numbers)
        try:
            if name == "start":
                result = {key: scope_and_value(value)[1] for key, value in method().items()}
            elif name == "is_valid":
                result = {"the truth": np.all(method(Fields(held.__getitem__)))}
            else:
                with on_offer(trial.offered):
                    result = method(Fields(held.__getitem__), Fields(fields.__getitem__))
            if name == "choose":
                result = {"the probabilities": result}
            shapes = self._shapes if name in UPDATES else {}
            found = {
                key: np.broadcast_to(np.array(value, float), shapes.get(key, self._n_arms))
                for key, value in result.items()
            }
        except Exception as error:
            raise _CannotRun(refusal(type(learner).__name__, method, error)) from None
        updated = found if name in UPDATES else {}
        for (state, now), before in zip(held.items(), states, strict=True):
            if state not in updated and not np.array_equal(now, before, equal_nan=True):
                raise self._refusal(method, f"`{name}` changes `state.{state}` in place.")
        if name in UPDATES:
            return dict(zip(self._graph.states, states, strict=True)) | found
        if name == "choose" and self._graph.nodes[self._graph.choose][0] == "softmax":
            # Here the graph has already rescaled the probabilities to the arms on offer.
            return {key: p * trial.offered / (p @ trial.offered) for key, p in found.items()}
        return found

    def _compare(
        self, learner: Any, name: str, values: Array, states: States, trial: Trial
    ) -> States:
        """Run one method both ways. Returns the states that it leaves."""
        range_errors: list[str] = []
        with np.errstate(
            all="ignore", over="call", under="call", call=lambda kind, _: range_errors.append(kind)
        ):
            in_python = self._in_python(learner, name, states, trial)
        in_graph = self._interpreters[name](values, states, trial.as_row())
        for key, output in self._outputs[name].items():
            if key not in in_python:
                continue  # The tracer adds one regressor of its own.
            if range_errors and self._graph.reads([output], "softmax", "softmax_of_all"):
                continue  # The graph's softmax stays exact where exp overflows or underflows.
            expected = in_python[key]
            traced = np.all(in_graph[output]) * 1.0 if name == "is_valid" else in_graph[output]
            traced = np.broadcast_to(traced, expected.shape)
            if not _agree(expected, traced):
                raise self._refusal(
                    getattr(learner, name),
                    f"`{name}` cannot be traced. On NumPy arrays it gives {expected.round(4)} for "
                    f"{key}, and traced it gives {traced.round(4)}. Do not change an array in "
                    "place, as `+=` does, or keep anything outside the states. A learner can use "
                    f"{SUPPORTED}.",
                )
        if name not in UPDATES:
            return states
        pairs = zip((in_python[state] for state in self._graph.states), states, strict=True)
        # Nothing more would show after a NaN.
        return [np.where(np.isfinite(new), new, old) for new, old in pairs]

    def _refusal(self, method: Any, reason: str) -> InputError:
        name = type(self._learner).__name__
        return InputError(f"The learner {name}, in {first_line(method)}: {reason}")


def _agree(expected: Array, traced: Array) -> bool:
    """A NaN in NumPy is passed over, since it comes of trials that the learner is not meant for."""
    with np.errstate(invalid="ignore"):
        is_close = np.abs(traced - expected) <= _ABSOLUTE_GAP + _RELATIVE_GAP * np.abs(expected)
    return bool(
        ((is_close & np.isfinite(expected)) | (traced == expected) | np.isnan(expected)).all()
    )
