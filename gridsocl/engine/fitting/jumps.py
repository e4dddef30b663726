"""Finds the parameters in which a learner's likelihood may jump, or what it computes has kinks.

A graph is a list of nodes `(operation, *operands)`, where an operand is an earlier node's position.
A leaf in `NUMBERED_LEAVES` instead holds a constant, or the index of a parameter, state or input.
The graph's `rule_outputs` decide the choices.

A threshold, an argmax or a rounding makes the likelihood discontinuous in each parameter that feeds
it. The grid needs far closer nodes along those, and another estimate of its error.

Not every comparison is a jump. In `where(error > 0, a, b) * error`, both sides are 0 at the point
where they switch. So each comparison is followed through the graph twice, once as true and once as
false, with its two operands taken to be equal. If every output simplifies to the same expression
both times, the learner is continuous there. A comparison in doubt counts as a jump, which costs
only time.

A kink is any switch, seamless or not: an absolute value, a maximum, a minimum or a comparison. One
at which a divisor is 0 is a jump too, as in `error / abs(error)`. A jump that is made with no
switch, or a smooth rise that is as steep, is left to the grid's measured error.
"""

from functools import lru_cache

from gridsocl.engine.learner.graph import (
    COMPARISONS,
    NUMBERED_LEAVES,
    OVER_CONTEXTS,
    SWITCHES,
    Graph,
)

# Continuous operations. Any other that depends on a parameter is a jump.
_WITHIN_AN_ARM = {
    *("neg", "abs", "exp", "log", "sqrt", "tanh", "logistic", "normal_cdf", "each"),
    *("add", "sub", "mul", "div", "pow", "maximum", "minimum", "where"),
}
_ACROSS_ARMS = {
    *("sum", "max", "min", "dot", "softmax", "softmax_of_all", "thompson"),
    *("reverse", "take", "stack", "row", "diffusion", *OVER_CONTEXTS),
}
_SWITCHES_WITHIN_AN_ARM = {"abs", "maximum", "minimum", *COMPARISONS}
_ZERO_AT_ZERO = {"neg", "abs", "sqrt", "tanh", "div", "each"}  # in their first operand

# A simplified expression is a number, and equal numbers are equal expressions.
_ZERO = 0
_ONE = 1
_BOUNDARY = 2  # the value that a switch's operands share, where it switches


@lru_cache(maxsize=256)
def jumping_parameters(graph: Graph, free: tuple[int, ...]) -> frozenset[int]:
    """Those of the `free` parameters, by position, in which the likelihood may be discontinuous."""
    depends = _dependencies(graph, free)
    found: set[int] = set()
    for position, (operation, *_) in enumerate(graph.nodes):
        if depends[position] <= found:
            continue
        is_continuous = operation in (*NUMBERED_LEAVES, *_WITHIN_AN_ARM, *_ACROSS_ARMS)
        if operation in COMPARISONS:
            is_continuous = _is_seamless(graph, position, depends)
        if operation in _SWITCHES_WITHIN_AN_ARM and _divides_by_zero(graph, position, depends):
            is_continuous = False
        if not is_continuous:
            found |= depends[position]
    return frozenset(found)


@lru_cache(maxsize=256)
def kinked_parameters(graph: Graph, free: tuple[int, ...], first_node: int) -> frozenset[int]:
    """Those of the `free` parameters that feed a switch, among the nodes from `first_node` on.

    A reported quantity needs closer grid nodes along them, even if the likelihood hardly feels the
    kink. The graph's nodes that serve only for reports come last, so `first_node` can pick those.
    """
    nodes = list(zip(graph.nodes, _dependencies(graph, free), strict=True))[first_node:]
    return frozenset().union(*(depends for node, depends in nodes if node[0] in SWITCHES))


def _dependencies(graph: Graph, free: tuple[int, ...]) -> list[set[int]]:
    """The free parameters that each node depends on, directly or through the states."""
    of_states: list[set[int]] = [set() for _ in graph.states]
    depends: list[set[int]] = []
    for _ in range(len(graph.states) + 1):  # Each round passes through one more state.
        depends = []
        for operation, *operands in graph.nodes:
            if operation == "parameter":
                depends.append(set(operands) & set(free))
            elif operation == "state":
                depends.append(of_states[operands[0]])
            elif operation in NUMBERED_LEAVES:
                depends.append(set())
            else:
                depends.append(set().union(*(depends[operand] for operand in operands)))
        updates = map(graph.sources_of, range(len(graph.states)))
        of_states = [set().union(*(depends[node] for node in nodes)) for nodes in updates]
    return depends


def _is_seamless(graph: Graph, comparison: int, depends: list[set[int]]) -> bool:
    """Whether the learner is continuous at the point where one comparison switches."""
    known = _at_boundary(graph, comparison, depends)
    numbers: dict[tuple, int] = {}
    if_true = _simplified(graph, known | {comparison: _ONE}, numbers)
    if_false = _simplified(graph, known | {comparison: _ZERO}, numbers)
    # One arm's comparison says nothing of another's values, so it must be settled before they mix.
    mixed = [operand for node in graph.nodes if node[0] in _ACROSS_ARMS for operand in node[1:]]
    return all(if_true[node] == if_false[node] for node in (*mixed, *graph.rule_outputs))


def _divides_by_zero(graph: Graph, switch: int, depends: list[set[int]]) -> bool:
    """Whether some divisor is 0 at the point where this node switches."""
    expressions = _simplified(graph, _at_boundary(graph, switch, depends), {})
    return any(expressions[node[2]] == _ZERO for node in graph.nodes if node[0] == "div")


def _at_boundary(graph: Graph, switch: int, depends: list[set[int]]) -> dict[int, int]:
    """The expressions that are known where a switch's operands are equal, or a lone one is 0."""
    operands = graph.nodes[switch][1:]
    others = [node for node in operands if graph.nodes[node] != ("constant", 0)]
    if len(others) != 1:
        return dict.fromkeys(operands, _BOUNDARY)
    # A product that crosses 0 does so by its one factor that depends on a parameter.
    zeros = list(others)
    while graph.nodes[zeros[-1]][0] == "mul":
        moving = [factor for factor in graph.nodes[zeros[-1]][1:] if depends[factor]]
        if len(moving) != 1:
            break
        zeros += moving
    return dict.fromkeys(zeros, _ZERO)


def _simplified(graph: Graph, known: dict[int, int], numbers: dict[tuple, int]) -> list[int]:
    """Each node's expression, given the `known` ones. It adds any new ones to `numbers`."""
    expressions: list[int] = []
    for position, node in enumerate(graph.nodes):
        operation = node[0]
        form: int | tuple
        if position in known:
            form = known[position]
        elif operation == "constant" and node[1] in (0, 1):
            form = _ONE if node[1] else _ZERO
        elif operation in NUMBERED_LEAVES or operation in _ACROSS_ARMS:
            form = node
        else:
            form = _simplify(operation, [expressions[operand] for operand in node[1:]])
        if isinstance(form, tuple):
            form = numbers.setdefault(form, _BOUNDARY + 1 + len(numbers))
        expressions.append(form)
    return expressions


def _simplify(operation: str, operands: list[int]) -> int | tuple:
    """A known expression if an identity gives one, and otherwise the operation as it stands."""
    if operation == "where":
        condition, if_true, if_false = operands
        if condition == _ONE or if_true == if_false:
            return if_true
        if condition == _ZERO:
            return if_false
    if operation == "mul" and _ZERO in operands:
        return _ZERO
    if operation in _ZERO_AT_ZERO and operands[0] == _ZERO:
        return _ZERO
    if operation == "sub" and operands[0] == operands[1]:
        return _ZERO
    if operation in ("add", "sub") and operands[1] == _ZERO:
        return operands[0]
    if operation == "add" and operands[0] == _ZERO:
        return operands[1]
    return (operation, *operands)
