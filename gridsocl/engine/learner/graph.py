"""A learner as plain data: the expressions of its three or four methods, for any number of arms."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

Node = tuple[Any, ...]  # an operation, then the positions of earlier nodes

# A leaf's argument is a number: a constant, or the position of a parameter, state or input.
NUMBERED_LEAVES = ("constant", "parameter", "state", "input")
SETTINGS = ("q0", "reward_scale")
TRIAL_FIELDS = ("chosen", "reward", "reward_shown", "forgone", "forgone_shown", "offered", "arm")
ARITY = {
    **dict.fromkeys((*SETTINGS, *TRIAL_FIELDS, "n_arms"), 0),
    **dict.fromkeys(("neg", "abs", "exp", "log", "sqrt", "tanh", "logistic", "normal_cdf"), 1),
    **dict.fromkeys(("sum", "max", "min", "softmax", "reverse", "each"), 1),
    **dict.fromkeys(("add", "sub", "mul", "div", "pow", "maximum", "minimum"), 2),
    **dict.fromkeys(("less", "less_equal", "equal", "not_equal", "take"), 2),
    "where": 3,
}

_KINKS = "abs", "max", "min", "maximum", "minimum", "less", "less_equal", "equal", "not_equal"

# How a value moves when one number is added to q0 and to every reward.
_STILL, _ALONG, _ALIKE, _OTHER = range(4)  # not at all; by that number; equally on all arms


@dataclass(frozen=True, eq=False)
class Graph:
    """Outputs are positions in `nodes`. `start`, `learn` and `watch` have one for each state."""

    parameters: tuple[str, ...]
    states: tuple[str, ...]
    inputs: tuple[str, ...]
    nodes: tuple[Node, ...]
    start: tuple[int, ...]
    choose: int
    learn: tuple[int, ...]
    watch: tuple[int, ...]
    places: dict[int, str] = field(default_factory=dict)  # the user's line behind each node

    def to_data(self) -> dict[str, Any]:
        names = ("parameters", "states", "inputs", "nodes", "start", "choose", "learn", "watch")
        return {name: getattr(self, name) for name in names}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "Graph":
        """Raises ValueError unless every node is a known operation on numbers."""
        names = {key: tuple(map(str, data[key])) for key in ("parameters", "states", "inputs")}
        nodes: list[Node] = []
        for operation, *given in data["nodes"]:
            arguments = [float(x) if operation == "constant" else int(x) for x in given]
            is_leaf = operation in NUMBERED_LEAVES
            limit = len(names.get(f"{operation}s", ())) if is_leaf else len(nodes)
            arity = 1 if is_leaf else len(given) if operation == "stack" else ARITY[operation]
            in_range = operation == "constant" or all(0 <= x < limit for x in arguments)
            if len(arguments) != arity or not in_range:
                raise ValueError("a step of the learner is malformed")
            nodes.append((operation, *arguments))
        start, learn, watch = (tuple(map(int, data[key])) for key in ("start", "learn", "watch"))
        choose = int(data["choose"])
        if {len(start), len(learn), len(watch)} != {len(names["states"])} or not all(
            0 <= output < len(nodes) for output in (*start, *learn, *watch, choose)
        ):
            raise ValueError("the learner's outputs are malformed")
        parameters, states, inputs = names.values()
        return cls(parameters, states, inputs, tuple(nodes), start, choose, learn, watch)

    @cached_property
    def identity(self) -> str:
        return hashlib.sha256(json.dumps(self.to_data()).encode()).hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Graph) and self.identity == other.identity

    def __hash__(self) -> int:
        return hash(self.identity)

    @property
    def belief(self) -> str | None:
        """The state that a reward is compared with: `q`, or else the first."""
        return "q" if "q" in self.states else next(iter(self.states), None)

    @cached_property
    def inputs_of_choice(self) -> list[str]:
        # `choose` is traced before `learn`, and a node comes after those that it needs.
        return [
            self.inputs[node[1]] for node in self.nodes[: self.choose + 1] if node[0] == "input"
        ]

    @cached_property
    def is_smooth(self) -> bool:
        """Whether nothing that depends on a parameter passes through a kink or a jump."""
        moving: set[int] = set()
        for _ in range(len(self.states) + 1):
            steps = self.start, self.learn, self.watch
            states = {i for step in steps for i, output in enumerate(step) if output in moving}
            for position, (operation, *arguments) in enumerate(self.nodes):
                if operation in NUMBERED_LEAVES:
                    moves = operation == "parameter" or (
                        operation == "state" and arguments[0] in states
                    )
                elif (moves := not moving.isdisjoint(arguments)) and operation in _KINKS:
                    return False
                moving |= {position} if moves else set()
        return True

    @cached_property
    def watches(self) -> bool:
        """Whether a watched trial changes any state."""
        return any(self.nodes[out] != ("state", i) for i, out in enumerate(self.watch))

    @cached_property
    def shifting_states(self) -> tuple[bool, ...] | None:
        """Which states move with the rewards' origin, or None if the choices depend on it.

        Where they do not, the engine measures rewards from q0. At a learning rate of 1e-17,
        beliefs near 0 still differ, and those near 0.5 do not.
        """
        states = [_STILL] * len(self.states)
        first = self._shifts(states)
        states = [first[node] for node in self.start]
        shifts = self._shifts(states)
        stays = all([shifts[node] for node in step] == states for step in (self.learn, self.watch))
        if not stays or shifts[self.choose] != _STILL or max(states, default=0) > _ALONG:
            return None
        return tuple(shift == _ALONG for shift in states)

    def _shifts(self, states: list[int]) -> list[int]:
        shifts: list[int] = []
        is_scalar: list[bool] = []
        for operation, *arguments in self.nodes:
            if operation in NUMBERED_LEAVES or not arguments:
                moves = _ALONG if operation in ("q0", "reward", "forgone") else _STILL
                shifts.append(states[arguments[0]] if operation == "state" else moves)
                is_scalar.append(operation in ("constant", "parameter", "n_arms", *SETTINGS))
                continue
            scalars = [is_scalar[i] for i in arguments]
            shifts.append(_shift_of(operation, [shifts[i] for i in arguments], scalars))
            is_scalar.append(operation in ("sum", "max", "min") or all(scalars))
            is_scalar[-1] &= operation != "stack"
        return shifts


def _shift_of(operation: str, moves: list[int], is_scalar: list[bool]) -> int:
    if max(moves) in (_STILL, _OTHER):
        return max(moves)
    if operation == "softmax":
        return _STILL
    if operation in ("max", "min", "reverse", "take", "each"):
        return moves[0]
    if operation in ("sub", "less", "less_equal", "equal", "not_equal") and set(moves) == {_ALONG}:
        return _STILL
    if operation in ("add", "sub"):
        ordered = sorted(moves, reverse=True) if operation == "add" else moves
        return _ALONG if ordered == [_ALONG, _STILL] else _ALIKE
    if (operation in ("maximum", "minimum") and set(moves) == {_ALONG}) or (
        operation == "where" and moves == [_STILL, _ALONG, _ALONG]
    ):
        return _ALONG
    factors = {"mul": (0, 1), "div": (1,)}.get(operation, ())
    return _ALIKE if any(moves[i] == _STILL and is_scalar[i] for i in factors) else _OTHER
