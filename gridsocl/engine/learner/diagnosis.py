"""Finds the line at which a learner stops giving probabilities."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from gridsocl.engine.base import layout as at
from gridsocl.engine.base.jit import Array
from gridsocl.engine.learner.source import SLACK, Loop
from gridsocl.engine.learner.step import Step

_IN_NUMPY = {
    **{"exp": np.exp, "exp_below": np.exp, "log": np.log, "sqrt": np.sqrt, "power": np.power},
    **{"normal_cdf": special.ndtr, "select": np.where, "inf": np.inf, "nan": np.nan},
}


def _run(step: Step, lanes: dict[int, Any], row: Array, outputs: tuple[int, ...]) -> Iterator[Any]:
    """Yields the value of every node that the outputs need, by running the kernel's own lines."""
    loop = Loop(step.graph, step.layout, step.widths)
    loop.is_watching = True
    for output in outputs:
        loop.value(output)
    scope = _IN_NUMPY | {"lanes": lanes, "rows": row, "row": 0, "i": 0}
    exec("\n".join(loop.before + loop.inside), scope)
    for position, names in loop.values.items():
        yield position, np.array([eval(name, scope) for name in loop.each(names)], float)


def _fault_in(chances: Array, offered: Array) -> str:
    if np.isnan(chances).any():
        return "are NaN"
    if chances.min() < -1e-9:
        return "are negative"
    misses = np.abs([chances.sum() - 1, chances @ offered - 1])
    return "" if misses.min() < SLACK else f"sum to {chances.sum():.6g}, not 1"


def explain(step: Step, rows: Array, values: Array) -> str:
    """Why the probabilities fail at one parameter point. Hidden trials get a plain filling."""
    graph, layout, arms = step.graph, step.layout, step.layout.n_arms
    lanes = {(layout.parameters + i) * at.STRIDE: value for i, value in enumerate(values)}
    where = ", ".join(f"{n} = {v:.4g}" for n, v in zip(graph.parameters, values, strict=False))
    source, advice = None, "If it is right, narrow the priors to where it holds."

    def place(position: int) -> str:
        return graph.places.get(position, "its stored rule")

    with np.errstate(all="ignore"):
        for row in np.array(rows):
            kind, offered = row[at.KIND], np.ones(arms)
            if kind in (at.SEEN, at.HIDDEN):
                offered = row[layout.offered :][:arms] if layout.offered else offered
                row[at.CHOICE] = np.nan_to_num(row[at.CHOICE], nan=int(offered.argmax()))
                row[at.REWARD] = np.nan_to_num(row[at.REWARD], nan=values[-2] + values[-1])
            outputs = {at.START: graph.start, at.WATCHED: graph.watch}.get(kind, graph.learn)
            asked = (graph.choose,) * (outputs is graph.learn) + outputs
            found = dict(_run(step, lanes, row, asked))
            if source is None:
                source = next((p for p, value in found.items() if np.isnan(value).any()), None)
            if len(asked) > len(outputs) and (fault := _fault_in(found[graph.choose], offered)):
                at_fault = source if source is not None and "NaN" in fault else graph.choose
                cause = f"The learner's probabilities {fault} at {where}."
                return f"{cause} See {place(at_fault)}. {advice}"
            for state, output in enumerate(outputs):
                for arm, value in enumerate(found[output]):
                    lanes[(layout.states + state * arms + arm) * at.STRIDE] = value
    return (
        f"The learner's probabilities are negative, NaN or do not sum to 1 at {where}, for some "
        f"ways that the trials may go. See {place(graph.choose)}. {advice}"
    )
