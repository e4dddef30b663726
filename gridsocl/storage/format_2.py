"""Migrates models of format 2, whose learners declared neither a belief nor regressors.

That format took the state `q`, or else the first state, for the belief, and reported the reward
minus that state as the prediction error. A stored learner keeps both where its rule bears them out.
"""

import json
from dataclasses import replace
from typing import Any

import xarray as xr

from gridsocl import engine
from gridsocl.model import as_rule
from gridsocl.posterior import ESCAPE, is_taken


def with_current_model(dataset: xr.Dataset) -> xr.Dataset:
    """The dataset, with any rule in it as today's format stores one."""
    model = json.loads(dataset.attrs.get("model", "{}"))
    if "rule" not in model:
        return dataset
    model["rule"]["graph"] = _current_graph(model["rule"]).to_data()
    if model["payoffs"] == "reversal" and _most_arms(dataset) > 2:
        model["payoffs"] = "one-good-arm"  # which is what that format meant by a reversal
    return dataset.assign_attrs(model=json.dumps(model))


def with_free_names(dataset: xr.Dataset) -> xr.Dataset:
    """A parameter was stored under its own name, which may now be that of an array of trials."""
    parameters = json.loads(dataset.attrs.get("model", "{}")).get("priors", ())
    names = {
        prefix + name: prefix + ESCAPE + name
        for name in filter(is_taken, parameters)
        for prefix in ("", "fit_", "shape_")
        if prefix + name in dataset.variables and not name.startswith("input_")
    }
    return dataset.rename(names)


def _most_arms(dataset: xr.Dataset) -> int:
    """Of one learner's trials, or of those of a cohort or group."""
    if "shape_arm" in dataset:
        return int(dataset["shape_arm"].values.max(initial=0))
    return dataset.sizes.get("arm", 0)


def _current_graph(rule: dict[str, Any]) -> engine.Graph:
    if rule["is_built_in"]:
        today = as_rule(rule["name"]).graph
        outputs = (*today.start, today.choose, *today.learn, *today.watch)
        as_then = json.loads(
            json.dumps(today.to_data() | {"nodes": today.nodes[: max(outputs) + 1]})
        )
        if all(as_then[name] == value for name, value in rule["graph"].items()):
            return today
    stored = _with_contexts(rule["graph"] | {"belief": None, "regressors": []})
    return _with_regressors(stored) if stored.states else stored


def _with_contexts(data: dict[str, Any]) -> engine.Graph:
    """Each context has its own states, which a trial without feedback leaves as they are."""
    nodes = list(data["nodes"])
    states = [["state", index] for index in range(len(data["states"]))]
    nodes += [state for state in states if state not in nodes]
    unchanged = [nodes.index(state) for state in states]
    added = {"without_feedback": unchanged, "scopes": ["own"] * len(states), "checks": []}
    return engine.Graph.from_data(data | added | {"nodes": nodes})


def _with_regressors(graph: engine.Graph) -> engine.Graph:
    name = "q" if "q" in graph.states else graph.states[0]
    nodes = list(graph.nodes)

    def position_of(*node: Any) -> int:
        if node not in nodes:
            nodes.append(node)
        return nodes.index(node)

    def of_chosen_arm(position: int) -> int:
        return position_of("sum", position_of("mul", position_of("chosen"), position))

    index = graph.states.index(name)
    state = position_of("state", index)
    error = position_of("sub", position_of("reward"), state)
    regressors = [(f"{name}_chosen", of_chosen_arm(state))]
    follows_error = error in graph.needed_by([graph.learn[index]])
    follows_error = follows_error or engine.settles_at_reward(graph, index)
    if follows_error:
        regressors.append(("prediction_error", of_chosen_arm(error)))
    belief = name if follows_error or name == "q" else None
    return replace(graph, nodes=tuple(nodes), belief=belief, regressors=tuple(regressors))
