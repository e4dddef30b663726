"""Calls a learner's methods once, with symbols, and keeps what they compute."""

import difflib
import traceback
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NoReturn

from gridsocl.engine.learner.graph import (
    NUMBERED_LEAVES,
    SETTINGS,
    TRIAL_FIELDS,
    Graph,
    Node,
    needed_by,
)
from gridsocl.engine.learner.symbols import SUPPORTED, Recorder, Symbol, describe_line, is_users
from gridsocl.errors import InputError

_KNOWN_BEFORE_CHOOSING = ("offered", "arm", "n_arms")


class _Fields:
    """`state` or `trial`. A field is made when it is first read."""

    def __init__(self, read: Callable[[str], Symbol]) -> None:
        self.__read = read

    def __getattr__(self, name: str) -> Symbol:
        if name.startswith("__"):
            raise AttributeError(name)
        return self.__read(name)

    def __getitem__(self, name: str) -> Symbol:
        return self.__read(name)


def _no_such_state(name: str, states: Iterable[str]) -> str:
    close = difflib.get_close_matches(str(name), list(states), 1)
    hint = f" Did you mean `{close[0]}`?" if close else ""
    return f"There is no state `{name}`; `start` makes {', '.join(states) or 'none'}.{hint}"


class _Tracer:
    def __init__(self, learner: type, parameters: tuple[str, ...]) -> None:
        self.recorder, self.parameters = Recorder(), parameters
        self.name, self.instance = learner.__name__, object.__new__(learner)  # type: ignore[var-annotated]
        self.states: list[str] = []
        self.inputs: list[str] = []
        for index, name in enumerate(parameters):
            setattr(self.instance, name, self.recorder.make("parameter", index))
        for name in SETTINGS:
            setattr(self.instance, name, self.recorder.make(name))

    def graph(self) -> Graph:
        first = self._states_from("start")
        self.states = list(first)
        choose = self._call("choose", lambda result: self.recorder.lift(result).position)
        learn, watch = (self._states_from(method) for method in ("learn", "watch"))
        unchanged = {name: self._state(name).position for name in self.states}
        steps = [tuple((unchanged | step).values()) for step in (first, learn, watch)]
        self.recorder.learned = {
            n: needed_by(list(self.recorder.nodes), [p]) for n, p in learn.items()
        }
        belief = self.instance.belief if self.instance.belief in self.states else None
        regressors = {}
        if belief:
            regressors[f"{belief}_chosen"] = (
                (self.recorder.make("chosen") * self._state(belief)).sum().position
            )
        regressors |= self._call(
            "regressors",
            lambda found: {n: self.recorder.lift(v).position for n, v in found.items()},
        )
        return self._pruned(steps[0], choose, steps[1], steps[2], belief, regressors)

    def _state(self, name: str) -> Symbol:
        if name not in self.states:
            raise InputError(_no_such_state(name, self.states))
        return self.recorder.make("state", self.states.index(name))

    def _trial(self, method: str, name: str) -> Symbol:
        if name in (*TRIAL_FIELDS, "n_arms"):
            if method == "choose" and name not in _KNOWN_BEFORE_CHOOSING:
                raise InputError(
                    f"`choose` cannot read `trial.{name}`, which is known only after the choice. "
                    "Keep what it needs of the last trial in a state."
                )
            return self.recorder.make(name)
        if name not in self.inputs:
            self.inputs.append(name)
        return self.recorder.make("input", self.inputs.index(name))

    def _states_from(self, method: str) -> dict[str, int]:
        def positions(result: Any) -> dict[str, int]:
            if not isinstance(result, Mapping):
                raise InputError(
                    f"`{method}` must return a dict from each state's name to its value."
                )
            for name in result:
                if method != "start" and name not in self.states:
                    raise InputError(_no_such_state(name, self.states))
                if not str(name).isidentifier():
                    raise InputError(f"The state {name!r} needs a name such as `q` or `trace`.")
            return {name: self.recorder.lift(value).position for name, value in result.items()}

        return self._call(method, positions)

    def _call(self, method: str, interpret: Callable[[Any], Any]) -> Any:
        function = getattr(self.instance, method)
        self.recorder.method = function.__code__
        fields = _Fields(self._state), _Fields(lambda name: self._trial(method, name))
        attributes = {name: id(value) for name, value in vars(self.instance).items()}
        try:
            result = interpret(function(*(() if method == "start" else fields)))
            if attributes != {name: id(value) for name, value in vars(self.instance).items()}:
                raise InputError("What is set on `self` is not kept. Return it as a state.")
        except Exception as error:
            self._blame(function, error)
        return result

    def _blame(self, function: Any, error: Exception) -> NoReturn:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if is_users(f.filename)]
        code = function.__code__
        place = describe_line(code.co_filename, code.co_firstlineno)
        if frames:
            place = describe_line(frames[0].filename, frames[0].lineno)
            if frames[-1].filename == frames[0].filename or "learners" in frames[0].filename:
                place = describe_line(frames[-1].filename, frames[-1].lineno)
                place += f" (`{frames[-1].line}`)" if frames[-1].line else ""
        reason = str(error)
        if not isinstance(error, InputError):
            reason = f"{type(error).__name__}: {error}."
            if isinstance(error, TypeError | ValueError) or "Symbol" in reason:
                reason += f" A learner can use {SUPPORTED}."
        raise InputError(f"The learner {self.name}, in {place}: {reason}") from None

    def _pruned(
        self,
        start: tuple[int, ...],
        choose: int,
        learn: tuple[int, ...],
        watch: tuple[int, ...],
        belief: str | None,
        regressors: dict[str, int],
    ) -> Graph:
        """Only the nodes that an output needs, so that equal learners have equal graphs."""
        every = list(self.recorder.nodes)
        kept: dict[int, int] = {}
        nodes: list[Node] = []

        def keep(position: int) -> int:
            if position not in kept:
                operation, *arguments = every[position]
                if operation not in NUMBERED_LEAVES:
                    arguments = [keep(argument) for argument in arguments]
                kept[position] = len(nodes)
                nodes.append((operation, *arguments))
            return kept[position]

        start, (choose,), learn, watch = (
            tuple(map(keep, outputs)) for outputs in (start, (choose,), learn, watch)
        )
        reported = tuple((name, keep(output)) for name, output in regressors.items())
        names = self.parameters, tuple(self.states), tuple(self.inputs)
        places = {new: self.recorder.places[old] for old, new in kept.items()}
        return Graph(*names, tuple(nodes), start, choose, learn, watch, belief, reported, places)


def trace(learner: type, parameters: tuple[str, ...]) -> Graph:
    """The graph of a class with `start`, `choose`, `learn` and `watch`."""
    first, second = (_Tracer(learner, parameters).graph() for _ in range(2))
    if first != second:
        raise InputError(
            f"The learner {learner.__name__} gives another rule each time it is called. It cannot "
            "draw random numbers."
        )
    return first
