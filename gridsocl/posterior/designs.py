"""Designs for a simulation: trials that say what is offered and shown, with nothing played yet."""

from collections.abc import Iterable, Mapping
from string import ascii_uppercase
from typing import Any

import numpy as np

from gridsocl.data import (
    FIRST_CONTEXT,
    HIDDEN,
    MAX_ARMS,
    MAX_ROWS,
    Trials,
    check_arms,
    declared_contexts,
    in_natural_order,
)
from gridsocl.errors import InputError
from gridsocl.model import Model


def _lettered(count: int) -> list[Any]:
    """A, B, C and so on, or numbers if there are too many."""
    return (
        list(ascii_uppercase[:count]) if count <= len(ascii_uppercase) else [*range(1, count + 1)]
    )


def arms_for(model: Model, mu: Any, has_contexts: bool) -> Any:
    """Their names or their number, where the user gave neither."""
    if model.transitions:
        return next(iter(model.transitions.values()))
    if has_contexts and isinstance(mu, Mapping):
        mu = next(iter(mu.values()))
    arms = mu if mu is not None else model.mean_distributions
    if isinstance(arms, Mapping):
        return arms
    return 2 if mu is None or np.ndim(mu) == 0 else np.shape(mu)[-1]


def contexts_for(model: Model) -> list[list[str]] | None:
    """The two stages of a model that gives one context's transitions, in their order there."""
    if not model.transitions or len(model.transitions) > 1:
        return None
    ((first, by_arm),) = model.transitions.items()
    return [[first or FIRST_CONTEXT], in_natural_order({c for to in by_arm.values() for c in to})]


def new_design(
    trials: int, arms: Any, blocks: int, contexts: Any, rng: np.random.Generator
) -> Trials:
    """Each block has `trials` whole trials, which have a row for each stage."""
    for name, count in (("trials", trials), ("blocks", blocks)):
        if not isinstance(count, int | np.integer):
            raise InputError(f"`{name}` is a whole number, not {count!r}.")
    if isinstance(contexts, int | np.integer):
        contexts = range(1, contexts + 1)
    names, stage_of = declared_contexts(contexts) if contexts is not None else ((), ())
    n_stages = max(stage_of, default=0) + 1
    size = trials * blocks * n_stages
    if trials < 0 or blocks < 1 or size > MAX_ROWS:
        raise InputError(f"Simulate 0 to {MAX_ROWS:,} trials, in at least one block.")
    if isinstance(arms, int | np.integer):
        if not 2 <= arms <= MAX_ARMS:
            raise InputError(f"A bandit has 2 to {MAX_ARMS} arms, not {arms:,}.")
        arms = _lettered(int(arms))
    if not isinstance(arms, Iterable):
        raise InputError(f"`arms` is a count or a list of names, not {arms!r}.")
    design = Trials.from_arrays(
        arms=check_arms(arms),
        blocks=tuple(str(block + 1) for block in range(blocks)),
        choice_index=np.full(size, HIDDEN),
        reward=np.full(size, np.nan),
        block_index=np.repeat(np.arange(blocks), trials * n_stages),
        missed=np.zeros(size, bool),
        number=np.arange(1, size + 1),
    )
    if not names:
        return design
    # The first stage's contexts come up equally often in each block, in a random order.
    in_turn = np.tile(np.arange(trials) % stage_of.count(0), (blocks, 1))
    context = np.full(size, HIDDEN)
    context[::n_stages] = rng.permuted(in_turn, axis=1).ravel()
    design = design.replace(contexts=names, context_stages=stage_of, context_index=context)
    if n_stages == 1:
        return design
    design = design.replace(stage_index=np.arange(size) % n_stages)
    return design.replace(feedback=design.usual_feedback())


def with_task(
    design: Trials,
    offered: Any,
    forgone: bool,
    inputs: Mapping[str, Any] | None,
    rng: np.random.Generator,
) -> Trials:
    """`offered`, `forgone` and `inputs` are as `simulate` takes them."""
    shape = len(design), len(design.arms)
    unseen = [None] * len(design)
    if isinstance(offered, int):
        offered = rng.random(shape).argsort(axis=1) < offered
    given = Trials(unseen, unseen, design.arms, blank="unseen", offered=offered, inputs=inputs)
    design = design.replace(inputs={**design.inputs, **given.inputs})
    if offered is not None:
        design = design.replace(offered=given.offered)
    if forgone:
        on_offer = np.ones(shape, bool) if design.offered is None else design.offered
        shows = (~design.missed | design.late) & design.has_feedback
        design = design.replace(forgone=np.where(on_offer & shows[:, None], 0.0, np.nan))
    return design


def with_deadline(design: Trials, deadline: Any) -> Trials:
    """The design's own missed trials stay missed, and so get none."""
    unseen = [None] * len(design)
    given = Trials(unseen, unseen, design.arms, blank="unseen", deadline=deadline).deadline
    if given is not None:
        given = np.where(design.own | design.late, given, np.inf)
    return design.replace(deadline=given, missed=design.missed & ~design.late)
