"""A learner as plain data: the expressions that its methods compute, for any number of arms.

A node is a tuple: the name of an operation, and then its arguments. A leaf has no argument, or one
number. Any other node's arguments are the positions of earlier nodes. `beta * q` is

    0: ("parameter", 1)    1: ("state", 0)    2: ("mul", 0, 1)

A node's value is one number, or one for each arm, and the two broadcast as they do in NumPy. Truth
is 1 and falsehood is 0. A *table* is such a value for each context, where a context is a setting,
such as a cue, in which the arms have means of their own.

A *state* is what the learner keeps from trial to trial, with a value for each arm. An *input* is a
field of the trial beyond the `TRIAL_FIELDS`, such as a column of the user's. An *output* is the
position of a node that one of its methods returns. The *rule* is all that decides its choices, and
a *regressor* is a quantity that is only reported.

A state's scope says what it is when the trials have contexts: OWN has a copy for each, of which
methods see the present one; SHARED is one for all; and TABLE is seen whole.
"""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any

Node = tuple[Any, ...]

# These leaves hold a constant, or the index of a parameter, state or input.
NUMBERED_LEAVES = ("constant", "parameter", "state", "input")
# Leaves that the model sets: where beliefs start, and the scale of the rewards.
SETTINGS = ("q0", "reward_scale")
# Leaves that a trial sets. `chosen` and `offered` mark arms with 1, and `arm` numbers them from 0.
# `forgone` is what the other arms would have paid.
TRIAL_FIELDS = ("chosen", "reward", "reward_shown", "forgone", "forgone_shown", "offered", "arm")
COMPARISONS = ("less", "less_equal", "equal", "not_equal")
REDUCTIONS = ("sum", "max", "min")  # over the arms
OVER_CONTEXTS = {f"{name}_of_contexts": name for name in REDUCTIONS}

OWN = "own"
SHARED = "shared"
TABLE = "table"
CONTEXT_INPUT = "context"  # the input that holds the present context's position
POSITION_OF = "position of "  # before a context's name, it is an input with that one's position

# The methods that give each state a value: at a block's start, after the learner's own trial, after
# watching another's, and after a choice that brought no outcome.
UPDATES = ("start", "learn", "watch", "without_feedback")

# How many nodes each operation takes. `stack` makes a value for each arm from as many numbers.
ARITY = {
    **dict.fromkeys((*SETTINGS, *TRIAL_FIELDS, "n_arms"), 0),
    "contexts": 0,  # a table of their positions
    **dict.fromkeys(OVER_CONTEXTS, 1),
    "row": 2,  # a table's value in one context
    "diffusion": 4,  # the chances of the two arms on offer, from drift, boundary, delay and start
    **dict.fromkeys(("neg", "abs", "floor", "exp", "log", "sqrt"), 1),
    **dict.fromkeys(("tanh", "logistic", "normal_cdf", *REDUCTIONS), 1),
    **dict.fromkeys(("add", "sub", "mul", "div", "pow", "maximum", "minimum", *COMPARISONS), 2),
    "softmax": 1,  # among the arms on offer
    "softmax_of_all": 1,  # among all the arms
    "thompson": 2,  # among the arms on offer, from wins and losses
    "reverse": 1,  # the arms in the opposite order
    "each": 1,  # a number, repeated for each arm
    "take": 2,  # the value for one arm, whose index is a constant
    "dot": 2,
    "where": 3,
}

# The nodes that can tell arms apart by themselves. So can q0, by way of `Graph.with_q0_from`.
_MAY_DIFFER_BY_ARM = {
    "chosen",
    "forgone",
    "forgone_shown",
    "offered",
    "softmax",  # These two depend on the offers.
    "thompson",
    "arm",
    "input",
    "q0",
    "stack",
}

# The operations that switch from one expression to another, with a kink or a jump.
SWITCHES = {"abs", "floor", "max", "min", "maximum", "minimum", *COMPARISONS}
SWITCHES |= {"max_of_contexts", "min_of_contexts"}


def operands(node: Node) -> tuple[int, ...]:
    """The positions of the nodes that this one is computed from."""
    return () if node[0] in NUMBERED_LEAVES else node[1:]


def needed_by(nodes: list[Node] | tuple[Node, ...], outputs: Iterable[int]) -> set[int]:
    """The positions of the outputs, and of all that they are computed from."""
    needed = set(outputs)
    for position in reversed(range(len(nodes))):
        if position in needed:
            needed.update(operands(nodes[position]))
    return needed


@dataclass(frozen=True, eq=False)
class Graph:
    """Outputs are positions in `nodes`. Each of the `UPDATES` has one for each state.

    `choose` is the output with each arm's probability.
    """

    parameters: tuple[str, ...]
    states: tuple[str, ...]
    inputs: tuple[str, ...]
    nodes: tuple[Node, ...]
    start: tuple[int, ...]
    choose: int
    learn: tuple[int, ...]
    watch: tuple[int, ...]
    without_feedback: tuple[int, ...]
    scopes: tuple[str, ...]  # by state
    # If the learner can be invalid: whether the states are valid now, and after each of `UPDATES`.
    checks: tuple[int, ...]
    belief: str | None  # the state that the learner declares to hold its beliefs about the arms
    regressors: tuple[tuple[str, int], ...]  # each one's name and output
    places: dict[int, str] = field(default_factory=dict)  # the user's line behind each node

    def to_data(self) -> dict[str, Any]:
        """All but the user's lines, in a form that JSON takes."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__ if name != "places"}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "Graph":
        """Raises ValueError or KeyError unless every node is a known operation on numbers."""
        names = {key: tuple(map(str, data[key])) for key in ("parameters", "states", "inputs")}
        nodes: list[Node] = []
        for operation, *arguments in data["nodes"]:
            nodes.append(_checked_node(operation, arguments, names, len(nodes)))
        graph = cls(
            parameters=names["parameters"],
            states=names["states"],
            inputs=names["inputs"],
            nodes=tuple(nodes),
            choose=int(data["choose"]),
            **{method: tuple(map(int, data[method])) for method in UPDATES},  # type: ignore[arg-type]
            scopes=tuple(map(str, data["scopes"])),
            checks=tuple(map(int, data["checks"])),
            belief=data["belief"],
            regressors=tuple((str(name), int(output)) for name, output in data["regressors"]),
        )
        outputs = (*graph.rule_outputs, *(output for _, output in graph.regressors))
        if (
            set(map(len, [*graph.updates.values(), graph.scopes])) != {len(graph.states)}
            or not set(graph.scopes) <= {OWN, SHARED, TABLE}
            or len(graph.checks) not in (0, 1 + len(UPDATES))
            or not all(0 <= output < len(nodes) for output in outputs)
            or graph.belief not in (None, *graph.states)
        ):
            raise ValueError("the learner's outputs are malformed")
        return graph

    @cached_property
    def identity(self) -> str:
        """A hash of what the learner computes."""
        return hashlib.sha256(json.dumps(self.to_data()).encode()).hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Graph) and self.identity == other.identity

    def __hash__(self) -> int:
        return hash(self.identity)

    def with_q0_from(self, names: Sequence[str], centre: float, used: Sequence[int]) -> "Graph":
        """The learner with more parameters, some of which take the place of q0.

        `used` picks them from `names`: one for all the arms, or one for each. They enter as their
        distance from `centre`, the setting q0, so that states still shift with the rewards' origin.
        """
        nodes: list[Node] = []

        def add(*node: Any) -> int:
            nodes.append(node)
            return len(nodes) - 1

        def add_q0() -> int:
            given = [add("parameter", len(self.parameters) + index) for index in used]
            start = given[0] if len(given) == 1 else add("stack", *given)
            return add("add", add("q0"), add("sub", start, add("constant", centre)))

        moved: list[int] = []  # each old node's new position
        for node in self.nodes:
            if node == ("q0",):
                moved.append(add_q0())
            elif operands(node):
                moved.append(add(node[0], *(moved[old] for old in operands(node))))
            else:
                moved.append(add(*node))
        outputs = self.updates | {"checks": self.checks}
        return replace(
            self,
            parameters=(*self.parameters, *names),
            nodes=tuple(nodes),
            choose=moved[self.choose],
            **{name: tuple(moved[old] for old in olds) for name, olds in outputs.items()},  # type: ignore[arg-type]
            regressors=tuple((name, moved[old]) for name, old in self.regressors),
            places={moved[old]: place for old, place in self.places.items()},
        )

    def place(self, position: int) -> str:
        """Where a node was written, for a message."""
        return self.places.get(position, "its stored rule")

    @property
    def updates(self) -> dict[str, tuple[int, ...]]:
        """Each state's new value, by method."""
        return {method: getattr(self, method) for method in UPDATES}

    def check_after(self, method: str) -> int | None:
        """The output that says whether the states that `method` gives are valid."""
        return self.checks[1 + UPDATES.index(method)] if self.checks else None

    def sources_of(self, state: int) -> list[int]:
        """The outputs that are written to a state."""
        return [outputs[state] for outputs in self.updates.values()]

    @property
    def rule_outputs(self) -> tuple[int, ...]:
        """The outputs that decide the choices, which are all but the regressors."""
        return (self.choose, *chain(*self.updates.values()), *self.checks)

    @cached_property
    def rule_nodes(self) -> tuple[Node, ...]:
        """The nodes without those that only the regressors need, which come last."""
        return self.nodes[: max(self.rule_outputs) + 1]

    def needed_by(self, outputs: Iterable[int]) -> set[int]:
        """The positions of the outputs, and of all that they are computed from."""
        return needed_by(self.nodes, outputs)

    def reads(self, outputs: Iterable[int], *names: str) -> bool:
        """Whether the outputs are computed from a leaf or an operation with one of these names."""
        return any(self.nodes[position][0] in names for position in self.needed_by(outputs))

    def inputs_of(self, outputs: Iterable[int]) -> list[str]:
        """The inputs that the outputs are computed from."""
        needed = (self.nodes[position] for position in sorted(self.needed_by(outputs)))
        return [self.inputs[node[1]] for node in needed if node[0] == "input"]

    @cached_property
    def inputs_of_choice(self) -> list[str]:
        """The inputs that `choose` reads."""
        return self.inputs_of([self.choose])

    @cached_property
    def named_contexts(self) -> dict[str, str]:
        """By input: the context whose position it holds."""
        return {n: n.removeprefix(POSITION_OF) for n in self.inputs if n.startswith(POSITION_OF)}

    def is_alike_for_all_arms(self, position: int) -> bool:
        """Whether a node is sure to be the same for each arm, even if it has a value for each."""
        differing: set[int] = set()
        for _ in range(len(self.states) + 1):  # Each round passes through one more state.
            for each, node in enumerate(self.nodes):
                sources = self.sources_of(node[1]) if node[0] == "state" else operands(node)
                inherits = node[0] not in (*REDUCTIONS, "take") and not differing.isdisjoint(
                    sources
                )
                if inherits or node[0] in _MAY_DIFFER_BY_ARM:
                    differing.add(each)
        return position not in differing

    @cached_property
    def is_timed(self) -> bool:
        """Whether a choice comes with its response time."""
        return self.nodes[self.choose][0] == "diffusion"

    @cached_property
    def has_table(self) -> bool:
        """Whether the learner sees the contexts side by side, and so knows them by position."""
        return TABLE in self.scopes

    @cached_property
    def ties_contexts(self) -> bool:
        """Whether what happens in one context can bear on the choices in another."""
        return any(scope != OWN for scope in self.scopes)

    @cached_property
    def leaks_between_contexts(self) -> bool:
        """Whether a trial's choice or outcomes can change what another context's own states become.

        They cannot by way of a state that follows from itself and the parameters, such as a clock.
        """
        if self.checks:  # An invalid update is skipped for every state.
            return True
        of_trial = (*TRIAL_FIELDS, "input", "state")

        def is_clock(state: int) -> bool:
            read = {self.nodes[position] for position in self.needed_by(self.sources_of(state))}
            return not any(node[0] in of_trial for node in read - {("state", state)})

        own = [state for state, scope in enumerate(self.scopes) if scope == OWN]
        read = self.needed_by(chain(*map(self.sources_of, own)))
        states = {
            self.nodes[position][1] for position in read if self.nodes[position][0] == "state"
        }
        return not all(map(is_clock, states - set(own)))

    @cached_property
    def least_contexts(self) -> int:
        """The fewest that the learner is written for."""
        picks = [self.nodes[node[2]] for node in self.nodes if node[0] == "row"]
        taken = [int(pick[1]) for pick in picks if pick[0] == "constant"]
        return max([1, *(row + 1 if row >= 0 else -row for row in taken)])

    @cached_property
    def arm_counts(self) -> tuple[int, ...]:
        """The two smallest numbers of arms that the learner is written for, or the only one."""
        for node in self.nodes:
            if node[0] == "stack":
                return (len(operands(node)),)
        taken = [int(self.nodes[node[2]][1]) for node in self.nodes if node[0] == "take"]
        least = max([2, *(arm + 1 if arm >= 0 else -arm for arm in taken)])
        return least, least + 1

    @cached_property
    def treats_arms_alike(self) -> bool:
        """Whether nothing in the rule tells one arm from another by its position."""
        return not self.reads(self.rule_outputs, "arm", "take", "stack", "reverse", "diffusion")

    @cached_property
    def watches(self) -> bool:
        """Whether a watched trial changes any state."""
        return any(self.nodes[output] != ("state", i) for i, output in enumerate(self.watch))

    @cached_property
    def reads_watched_rewards(self) -> bool:
        """Whether what a watched choice paid changes any state."""
        return self.reads(self.watch, "reward")

    @cached_property
    def reads_forgone(self) -> bool:
        """Whether the forgone rewards change any state."""
        return self.reads((*self.learn, *self.watch), "forgone", "forgone_shown")

    @cached_property
    def is_smooth(self) -> bool:
        """Whether nothing that depends on a parameter passes through a kink or a jump."""
        dependent = self._depending_on_parameters()
        return not any(self.nodes[position][0] in SWITCHES for position in dependent)

    def _depending_on_parameters(self) -> set[int]:
        """A state depends on whatever is written to it, so this repeats until nothing is added."""
        nodes = self.rule_nodes
        dependent = {position for position, node in enumerate(nodes) if node[0] == "parameter"}
        while True:
            known = len(dependent)
            for position, node in enumerate(nodes):
                sources = operands(node)
                if node[0] == "state":
                    sources = tuple(self.sources_of(node[1]))
                if not dependent.isdisjoint(sources):
                    dependent.add(position)
            if len(dependent) == known:
                return dependent

    @cached_property
    def shifting_states(self) -> tuple[bool, ...] | None:
        """Which states move with the rewards' origin, or None if the choices depend on it.

        To move the origin is to add one number to q0 and to every reward. If the choices do not
        depend on it, the engine measures rewards from q0, which keeps more digits: at a learning
        rate of 1e-17, beliefs near 0 still differ in floating point, and those near 0.5 do not.
        """
        at_start = _shifts(self.rule_nodes, [_STILL] * len(self.states))
        of_states = [at_start[output] for output in self.start]
        shifts = _shifts(self.rule_nodes, of_states)
        if (
            any(shifts[output] != _STILL for output in (self.choose, *self.checks))
            or not set(of_states) <= {_STILL, _ALONG}
            or any([shifts[o] for o in outputs] != of_states for outputs in self.updates.values())
        ):
            return None
        return tuple(shift == _ALONG for shift in of_states)


def _checked_node(
    operation: str, arguments: list[Any], names: dict[str, tuple[str, ...]], position: int
) -> Node:
    """A stored node. Its indices must name a known leaf, or nodes before `position`."""
    if operation == "constant":
        (value,) = arguments
        return operation, float(value)
    if operation in NUMBERED_LEAVES:
        arity = 1
        limit = len(names[f"{operation}s"])
    else:
        arity = len(arguments) if operation == "stack" else ARITY[operation]
        limit = position
    indices = [int(argument) for argument in arguments]
    if len(indices) != arity or not all(0 <= index < limit for index in indices):
        raise ValueError("a step of the learner is malformed")
    return operation, *indices


# How a value moves when one number is added to q0 and to every reward.
_STILL = 0  # not at all
_ALONG = 1  # by that number
_ALIKE = 2  # by the same amount on every arm, which a softmax ignores
_OTHER = 3  # in some other way, or in a way that is not known


def _shifts(nodes: tuple[Node, ...], of_states: list[int]) -> list[int]:
    """How each node moves, given how the states do."""
    shifts: list[int] = []
    is_scalar: list[bool] = []
    for node in nodes:
        operation = node[0]
        if not operands(node):
            if operation == "state":
                shifts.append(of_states[node[1]])
            else:
                shifts.append(_ALONG if operation in ("q0", "reward", "forgone") else _STILL)
            is_scalar.append(operation in ("constant", "parameter", "n_arms", *SETTINGS))
            continue
        scalars = [is_scalar[i] for i in operands(node)]
        shifts.append(_shift_of(operation, [shifts[i] for i in operands(node)], scalars))
        is_by_arm = operation in ("stack", "softmax", "thompson")
        is_scalar.append(operation in REDUCTIONS or (all(scalars) and not is_by_arm))
    return shifts


def _shift_of(operation: str, shifts: list[int], is_scalar: list[bool]) -> int:
    """How an operation's result moves, given how its operands do and which are single numbers."""
    if max(shifts) in (_STILL, _OTHER):
        return max(shifts)
    all_along = set(shifts) == {_ALONG}
    if operation in ("softmax", "softmax_of_all"):
        return _STILL
    if operation in ("max", "min", "reverse", "take", "each"):
        return shifts[0]
    if operation in ("sub", *COMPARISONS) and all_along:
        return _STILL
    if operation == "add":
        return _ALONG if sorted(shifts) == [_STILL, _ALONG] else _ALIKE
    if operation == "sub":
        return _ALONG if shifts == [_ALONG, _STILL] else _ALIKE
    if operation in ("maximum", "minimum") and all_along:
        return _ALONG
    if operation == "where" and shifts == [_STILL, _ALONG, _ALONG]:
        return _ALONG
    is_factor = [
        shift == _STILL and scalar for shift, scalar in zip(shifts, is_scalar, strict=True)
    ]
    if (operation == "mul" and any(is_factor)) or (operation == "div" and is_factor[1]):
        return _ALIKE
    return _OTHER
