"""Contexts and stages: turning their labels into positions, and checking their order."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridsocl.data.codes import HIDDEN, Refuse, encode
from gridsocl.data.names import in_natural_order, label
from gridsocl.errors import InputError

MAX_CONTEXTS = 10_000
MOST_IN_STAGES = 16  # every particle holds a chance for each way from one of them to another
CONTEXT_INPUTS = "context", "stage"  # what a learner reads of them, as it would an input
FIRST_CONTEXT = "start"  # of a first stage that has no label of its own


class ContextFields(NamedTuple):
    """The fields of `Trials` that have these names."""

    contexts: tuple[str, ...]
    context_stages: tuple[int, ...]
    context_index: NDArray[np.intp]
    stage_index: NDArray[np.intp] | None


def declared_contexts(given: Iterable[Any]) -> tuple[tuple[str, ...], tuple[int, ...]]:
    """The names and stages, from a list of contexts or a list of them for each stage."""
    given = list(given)
    if len(given) > 1 and isinstance(given[1], list | tuple) and not given[0]:
        given[0] = [FIRST_CONTEXT]
    is_nested = all(isinstance(each, list | tuple) for each in given)
    by_stage = given if is_nested else [given]
    names = tuple(label(name) for stage in by_stage for name in stage)
    if not (given and all(by_stage)) or len(set(names)) < len(names):
        raise InputError(
            "`contexts` lists each context once. With stages, it is a list of them for each stage."
        )
    if len(names) > (MAX_CONTEXTS if len(by_stage) == 1 else MOST_IN_STAGES):
        raise InputError(
            f"There are {len(names):,} contexts. The limit is {MAX_CONTEXTS:,}, or "
            f"{MOST_IN_STAGES} with stages. Check their column."
        )
    return names, tuple(stage for stage, own in enumerate(by_stage) for _ in own)


def _stage_positions(stage: Iterable[Any], refuse: Refuse) -> NDArray[np.intp]:
    """Numbered stages count in the order of their numbers, and named ones as they first appear."""
    codes, labels = encode(stage)
    refuse(codes == HIDDEN, "the stage is empty")
    if not all(map(str.isdecimal, labels)):
        return codes
    return np.argsort(np.argsort(list(map(int, labels))))[codes].astype(np.intp)


def _by_stage(
    codes: NDArray[np.intp], shown: list[str], stages: NDArray[np.intp], refuse: Refuse
) -> list[list[str]]:
    """The contexts that each stage showed."""
    found = []
    is_placed = np.zeros(len(shown) + 1, bool)  # The last entry is for HIDDEN.
    for stage in range(stages.max(initial=0) + 1):
        is_here = (stages == stage) & (codes != HIDDEN)
        refuse(is_here & is_placed[codes], "the context is also one of an earlier stage")
        own = np.unique(codes[is_here])
        is_placed[own] = True
        if not len(own):
            raise InputError(f"Stage {stage + 1} shows no context. Name them all in `contexts`.")
        found.append(in_natural_order(shown[code] for code in own))
    return found


def context_fields(
    context: Iterable[Any],
    stage: Iterable[Any] | None,
    contexts: Iterable[Any] | None,
    refuse: Refuse,
) -> ContextFields:
    """From the arguments of `Trials` that have these names."""
    codes, shown = encode(context)
    stages = np.zeros(len(codes), np.intp) if stage is None else _stage_positions(stage, refuse)
    if len(stages) != len(codes):
        raise InputError(f"There are {len(codes)} values of context but {len(stages)} of stage.")
    declared = None if contexts is None else declared_contexts(contexts)
    if stages.any() and (codes[stages == 0] == HIDDEN).all():
        shown = [*shown, declared[0][0] if declared else FIRST_CONTEXT]
        codes = np.where(stages == 0, len(shown) - 1, codes)
    names, stage_of = declared or declared_contexts(_by_stage(codes, shown, stages, refuse))
    for code, name in enumerate(shown):
        if name not in names:
            refuse(codes == code, f"the context {name!r} is not among {list(names[:12])}")
    position = {name: index for index, name in enumerate(names)}
    index = np.array([*(position[name] for name in shown), HIDDEN])[codes]
    is_shown = index != HIDDEN
    if stage is None and stage_of[-1]:
        refuse(~is_shown, "the context is empty, so give `stage` too")
        stages = np.take(stage_of, index)
    is_misplaced = np.where(is_shown, np.take(stage_of, index) != stages, stages > stage_of[-1])
    refuse(is_misplaced, "the stage does not fit `contexts`, which needs a list for each stage")
    return ContextFields(names, stage_of, index, stages if stage_of[-1] else None)


def row_before(block: NDArray[np.intp]) -> NDArray[np.intp]:
    """For each row, the one before it in its block, or -1."""
    order = np.argsort(block, kind="stable")
    found = np.full(len(block), -1)
    found[order[1:]] = np.where(block[order[1:]] == block[order[:-1]], order[:-1], -1)
    return found


def check_order(
    stages: NDArray[np.intp], block: NDArray[np.intp], missed: NDArray[np.bool_], refuse: Refuse
) -> None:
    """A later stage follows the one before it. A trial may break off before its last stage."""
    before = row_before(block)
    is_later = stages > 0
    refuse(
        is_later & ((before < 0) | (stages[before] != stages - 1)),
        "a stage does not follow the one before it",
    )
    refuse(is_later & missed[before] & ~missed, "a stage was played after one that was missed")


def led_on(
    fields: ContextFields, block: NDArray[np.intp], shows_play: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """The rows whose choice must have been made, because a later stage shows something."""
    found = np.zeros(len(block), bool)
    if fields.stage_index is not None:
        before = row_before(block)
        for stage in range(fields.context_stages[-1], 0, -1):
            was_reached = shows_play | found | (fields.context_index != HIDDEN)
            found[before[(fields.stage_index == stage) & was_reached & (before >= 0)]] = True
    return found
