"""Calls a learner's methods with symbols, and keeps what they compute as a graph.

A `Symbol` stands in for an array. An operation on it adds a *node* to a list, and the node's
position in that list names the result (see `graph`). Parameters, states and the trial's fields are
all symbols, so one call of a method records its arithmetic for any values. The learner is traced
twice, since one whose two graphs differ draws random numbers or keeps something between calls.

A state's *scope* says whether each context, such as a cue, has its own copy, all share one, or it
is a *table*, which methods see whole with a row for each context. An *input* is a field of the
trial beyond the `TRIAL_FIELDS`, such as a column of the user's. States change in `learn` after the
learner's own trial, in `watch` after another's, and in `without_feedback` if no outcome came.
A *regressor* is a quantity to report for each trial, such as a prediction error.
"""

import copy
import difflib
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NoReturn

from gridsocl.engine.learner.blame import first_line, refusal
from gridsocl.engine.learner.graph import (
    CONTEXT_INPUT,
    POSITION_OF,
    SETTINGS,
    TABLE,
    TRIAL_FIELDS,
    Graph,
    Node,
    needed_by,
    operands,
)
from gridsocl.engine.learner.offers import on_offer
from gridsocl.engine.learner.scopes import scope_and_value
from gridsocl.engine.learner.softmaxes import scipy_taking_symbols
from gridsocl.engine.learner.symbols import Recorder, Symbol
from gridsocl.errors import InputError

_KNOWN_BEFORE_CHOOSING = ("offered", "arm", "n_arms")
_KNOWN_WITHOUT_FEEDBACK = (*_KNOWN_BEFORE_CHOOSING, "chosen")


class Fields:
    """`state` or `trial`, whose fields can be read as attributes or as keys, and not written."""

    def __init__(self, read: Callable[[str], Any]) -> None:
        vars(self)["__read__"] = read

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self[name]

    def __getitem__(self, name: str) -> Any:
        return vars(self)["__read__"](name)

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise InputError(
            f"`{name}` cannot be assigned to. To change a state, return its new value from "
            f'`learn` or `watch`, as in `return {{"{name}": ...}}`.'
        )

    __setitem__ = __setattr__


def with_values(learner: Any, values: Mapping[str, Any]) -> Any:
    """A copy of the learner that has these as attributes, in place of its priors."""
    twin = copy.copy(learner)
    vars(twin).update(values)
    return twin


def _no_such_state(name: str, states: Iterable[str]) -> str:
    close = difflib.get_close_matches(str(name), list(states), 1)
    hint = f" Did you mean `{close[0]}`?" if close else ""
    return f"There is no state `{name}`; `start` makes {', '.join(states) or 'none'}.{hint}"


_MOST_DEPTH = 280  # operations in a chain; compiling it takes three of Python's frames for each


class _Tracer:
    """One tracing of a learner. Its methods' results are positions in `recorder.nodes`."""

    def __init__(self, learner: Any, parameters: tuple[str, ...]) -> None:
        self.name = type(learner).__name__
        self.parameters = parameters
        self.states: list[str] = []
        self.scopes: list[str] = []
        self.inputs: list[str] = []
        self.has_drift_by_arm = False  # whether it gives `gs.diffusion` a drift for each arm
        self.recorder = Recorder()
        symbols = {name: self.recorder.make("parameter", i) for i, name in enumerate(parameters)}
        # A learner reads q0, where beliefs start, and the reward scale as it does its parameters.
        symbols |= {name: self.recorder.make(name) for name in SETTINGS}
        self.learner = with_values(learner, symbols)

    def _check_depth(self) -> None:
        """A graph is walked by recursion, which Python cuts short."""
        depths: list[int] = []
        for node in self.recorder.nodes:
            depths.append(1 + max((depths[operand] for operand in operands(node)), default=0))
        if max(depths) > _MOST_DEPTH:
            raise InputError(
                f"The learner {self.name} has a chain of {max(depths):,} operations, each on the "
                f"last one's result, and the limit is {_MOST_DEPTH}. Shorten its loops."
            )

    def graph(self) -> Graph:
        start = self._call("start", self._first_states)
        choose = self._call("choose", self._chances)
        learn = self._new_states("learn")
        watch = self._new_states("watch")
        without_feedback = self._new_states("without_feedback")
        checks = self._checks([start, learn, watch, without_feedback])
        # `regressors` may ask `is_learned_from` whether a value, such as a prediction error, is
        # one that a state's update really uses. So the nodes behind each update are noted first.
        for name, output in learn.items():
            self.recorder.learned_from[name] = needed_by(self.recorder.nodes, [output])
        belief = self._belief()
        regressors = {}
        if belief:  # The belief about the chosen arm is then always a regressor.
            believed = self._state(belief)
            if believed.is_table:
                believed = believed[self._input(CONTEXT_INPUT)]
            of_chosen_arm = (self.recorder.make("chosen") * believed).sum()
            regressors[f"{belief}_chosen"] = of_chosen_arm.position
        regressors |= self._call("regressors", partial(self._by_name, "regressors"))

        self._check_depth()
        # Only what an output needs is kept, in the order of need, so that unused work and the order
        # of a method's lines do not change the nodes, though inputs are numbered as first read.
        kept = _Pruned(self.recorder.nodes)
        start_at = tuple(map(kept.position_of, start.values()))
        choose_at = kept.position_of(choose)
        learn_at = tuple(map(kept.position_of, learn.values()))
        watch_at = tuple(map(kept.position_of, watch.values()))
        without_feedback_at = tuple(map(kept.position_of, without_feedback.values()))
        checks_at = tuple(map(kept.position_of, checks))
        regressors_at = tuple((name, kept.position_of(old)) for name, old in regressors.items())
        return Graph(
            parameters=self.parameters,
            states=tuple(self.states),
            inputs=tuple(self.inputs),
            start=start_at,
            choose=choose_at,
            learn=learn_at,
            watch=watch_at,
            without_feedback=without_feedback_at,
            scopes=tuple(self.scopes),
            checks=checks_at,
            belief=belief,
            regressors=regressors_at,
            nodes=tuple(kept.nodes),
            places={new: self.recorder.places[old] for old, new in kept.positions.items()},
        )

    def _call(self, name: str, interpret: Callable[[Any], Any], *arguments: Any) -> Any:
        """Trace a method, and `interpret` its result. Any mistake is refused with its line.

        Unless it is given `arguments`, any method but `start` gets the states and the trial.
        """
        method = getattr(self.learner, name)
        self.recorder.enter(first_line(method))
        attributes = dict(vars(self.learner))
        try:
            if name == "start" or arguments:
                result = method(*arguments)
            else:
                # Rules such as `gs.softmax` are not passed the trial, and find its arms this way.
                with on_offer(self.recorder.make("offered")):
                    result = method(Fields(self._state), Fields(partial(self._trial, name)))
            for key, value in vars(self.learner).items():
                if key not in attributes or value is not attributes[key]:
                    raise InputError(f"What is set on `self.{key}` is not kept. Make it a state.")
            return interpret(result)
        except Exception as error:
            raise refusal(self.name, method, error) from None

    def _state(self, name: str) -> Symbol:
        if name not in self.states:
            raise InputError(_no_such_state(name, self.states))
        return self.recorder.make("state", self.states.index(name))

    def _trial(self, method: str, name: str) -> Any:
        """One of the trial's own fields, or else an input.

        Contexts are numbered as a table's rows. `position_of(context)` gives a named one's number,
        `contexts` is a column of all the numbers, and `in_context` has 1 in the present one's row.
        """
        if name in (*TRIAL_FIELDS, "n_arms"):
            if method == "choose" and name not in _KNOWN_BEFORE_CHOOSING:
                raise InputError(
                    f"`choose` cannot read `trial.{name}`, which is known only after the choice. "
                    "Keep what it needs of the last trial in a state."
                )
            if method == "without_feedback" and name not in _KNOWN_WITHOUT_FEEDBACK:
                raise InputError(f"There is no `trial.{name}` on a trial without feedback.")
            return self.recorder.make(name)
        if name == "position_of":
            return lambda context: self._input(f"{POSITION_OF}{context}")
        if name == "contexts" and TABLE in self.scopes:
            return self.recorder.make("contexts")
        if name == "in_context" and TABLE in self.scopes:
            return 1.0 * (self.recorder.make("contexts") == self._input(CONTEXT_INPUT))
        return self._input(name)

    def _input(self, name: str) -> Symbol:
        if name not in self.inputs:
            self.inputs.append(name)
        symbol = self.recorder.make("input", self.inputs.index(name))
        # A symbol may pick a row of a table only if it is sure to be a context's number.
        symbol.is_context = name == CONTEXT_INPUT or name.startswith(POSITION_OF)
        return symbol

    def _chances(self, result: Any) -> int:
        """The position of what `choose` returned."""
        chances = self.recorder.lift(result)
        _refuse_table("The result of `choose`", chances)
        nodes = self.recorder.nodes
        operation, *arguments = nodes[chances.position]
        parts = needed_by(nodes, operands(nodes[chances.position]))
        if any(nodes[part][0] == "diffusion" for part in parts):
            raise InputError(
                "`choose` must return `gs.diffusion` as it is. Anything that is made from it, such "
                "as a mixture with lapses, has no response time."
            )
        if operation == "diffusion":
            self.has_drift_by_arm = self.recorder.is_by_arm[arguments[0]]
        if operation == "softmax_of_all" and chances.is_by_arm:
            # Chances are rescaled to the arms on offer, so a softmax over all the arms equals
            # "softmax", which is over those alone. That one compiles to a form of its own, which
            # works from the preferences and needs no rescaling.
            return self.recorder.make("softmax", *arguments).position
        return chances.position

    def _by_name(self, method: str, result: Any) -> dict[str, int]:
        """The position of each value in the dict that a method returned."""
        if not isinstance(result, Mapping):
            raise InputError(f"`{method}` must return a dict from each name to its value.")
        found = {}
        for name, value in result.items():
            is_update = method not in ("start", "regressors")
            if is_update and name not in self.states:
                raise InputError(_no_such_state(name, self.states))
            if not (isinstance(name, str) and name.isidentifier()):
                raise InputError(f"{name!r} must be a name such as `q` or `last_choice`.")
            symbol = self.recorder.lift(value)
            if symbol.first_row:  # It is a slice of a table, such as `state.q[1:]`.
                raise InputError(f"`{name}` lacks the rows that were sliced off.")
            if not (is_update and self._state(name).is_table):
                _refuse_table(f"`{name}`", symbol)
            elif not symbol.is_table:
                raise InputError(
                    f"`{name}` is a table, and this would give every context one row. To change "
                    f"the present one's, return `np.where(trial.in_context, row, state.{name})`."
                )
            found[name] = symbol.position
        return found

    def _first_states(self, result: Any) -> dict[str, int]:
        """The position of each value that `start` returned. It notes their names and scopes."""
        if isinstance(result, Mapping):
            declared = {name: scope_and_value(value) for name, value in result.items()}
            self.states = list(declared)
            self.scopes = [scope for scope, _ in declared.values()]
            result = {name: value for name, (_, value) in declared.items()}
        tables = [index for index, scope in enumerate(self.scopes) if scope == TABLE]
        self.recorder.tables |= {("state", index) for index in tables}
        return self._by_name("start", result)

    def _new_states(self, method: str) -> dict[str, int]:
        """Every state's position after a method. One that it does not return stays as it was."""
        changed = self._call(method, partial(self._by_name, method))
        return {name: self._state(name).position for name in self.states} | changed

    def _checks(self, updates: list[dict[str, int]]) -> list[int]:
        """`is_valid` of the states as they are, and after each update; or none if it is True."""

        def check(positions: dict[str, int]) -> int:
            def read(name: str) -> Symbol:
                old = self._state(name)
                new = Symbol(self.recorder, positions[name])
                # A method may return one number for a whole state, and `is_valid` may sum or index
                # it. Both branches are `new`, so this only broadcasts it to the shape of `old`.
                return self.recorder.apply("where", old, new, new)

            return self._call("is_valid", self.recorder.lift, Fields(read)).position

        now = self._call("is_valid", self.recorder.lift, Fields(self._state)).position
        if self.recorder.nodes[now] == ("constant", 1.0):
            return []
        return [now, *map(check, updates)]

    def _belief(self) -> str | None:
        """The name of the state that holds the beliefs about the arms, if there is one."""
        # `Learner.belief` is "q" by default, so it is no mistake to lack a state of that name. The
        # default also holds if a learner uses the name `belief` for a parameter or a method.
        declared = self.learner.belief if isinstance(self.learner.belief, str | None) else "q"
        if declared in self.states:
            return declared
        if declared in ("q", None):
            return None
        problem = _no_such_state(str(declared), self.states)
        raise InputError(f"The learner {self.name} sets `belief` to {declared!r}. {problem}")


def _refuse_table(what: str, value: Symbol) -> None:
    if value.is_table:
        raise InputError(
            f"{what} is a table here, and must have one value for each arm. Take the present "
            "context's row, as in `state.q[trial.context]`."
        )


class _Pruned:
    """A new list of nodes, which takes from an old one only what is asked for."""

    def __init__(self, old: list[Node]) -> None:
        self._old = old
        self.nodes: list[Node] = []
        self.positions: dict[int, int] = {}  # new, by old

    def position_of(self, old: int) -> int:
        if old not in self.positions:
            node = self._old[old]
            if operands(node):
                node = (node[0], *map(self.position_of, operands(node)))
            self.positions[old] = len(self.nodes)
            self.nodes.append(node)
        return self.positions[old]


def trace(learner: Any, parameters: tuple[str, ...]) -> Graph:
    """The graph of an instance of `Learner`, whose attributes `parameters` are to be inferred."""
    with scipy_taking_symbols():
        first = _Tracer(learner, parameters).graph()
        tracer = _Tracer(learner, parameters)
        second = tracer.graph()
    if first != second:
        raise InputError(
            f"The learner {type(learner).__name__} gives another rule each time it is called. It "
            "cannot draw random numbers, or keep anything outside its states."
        )
    if tracer.has_drift_by_arm and first.is_alike_for_all_arms(first.nodes[first.choose][1]):
        raise InputError(
            f"The learner {type(learner).__name__}, in {first.place(first.choose)}, gives each arm "
            "the same drift, so their difference is always 0. A state has a value for each arm: "
            "write `state.x[0]` for a single one."
        )
    return first
