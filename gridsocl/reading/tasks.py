"""What was on offer, what the other arms paid, and any known schedule."""

import itertools
import re

import numpy as np
import pandas as pd
from scipy import sparse

from gridsocl.errors import InputError
from gridsocl.reading import cells
from gridsocl.reading.outcomes import Outcomes

_FEWEST_ROWS = 20  # to be sure that some columns list the offers
_LONG_BLOCK = 10


def _columns(outcomes: Outcomes, role: str) -> dict[str, pd.Series]:
    by_sheet = [sheet.by_arm.get(role, ()) for sheet in outcomes.rows.sheets]
    if len(set(map(len, by_sheet))) > 1:
        raise InputError(
            f"The files differ in their {role} columns. Read them apart, or pass --{role} none."
        )
    return {each[0]: outcomes.rows.column(list(each)) for each in zip(*by_sheet, strict=True)}


def _arm_in(column: pd.Series, arms: tuple[str, ...]) -> np.ndarray:
    """Each cell's arm; -1 if it is empty, and -2 if it holds something else."""
    position = {cells.key(name): index for index, name in enumerate(arms)}
    found = [
        position.get(cells.key(text), -2 + cells.is_empty(text)) for text in column.cat.categories
    ]
    return np.array(found)[column.cat.codes.to_numpy()]


def _mask(listed: list[np.ndarray], n_arms: int) -> np.ndarray:
    return np.any([arms[:, None] == np.arange(n_arms) for arms in listed], axis=0)


def offers(outcomes: Outcomes) -> np.ndarray | None:
    """[row, arm]: from the columns that were named, those that plainly list them, or the blocks."""
    rows, n_arms = outcomes.rows, len(outcomes.arms)
    if given := _columns(outcomes, "offered"):
        listed = [_arm_in(column, outcomes.arms) for column in given.values()]
        rows.refuse(
            (np.min(listed, axis=0) == -2) & (outcomes.choice >= 0),
            "an offer is not one of the arms",
        )
        return _mask(listed, n_arms)
    if rows.options.by_arm["offered"] or n_arms < 3 or rows.stage.any():
        return None
    found = _listed_offers(outcomes)
    return _offers_by_block(outcomes) if found is None and not outcomes.has_given_arms else found


def _listed_offers(outcomes: Outcomes) -> np.ndarray | None:
    rows, n_arms, is_made = outcomes.rows, len(outcomes.arms), outcomes.choice >= 0
    choice = outcomes.choice[is_made]
    candidates = {
        n: _arm_in(c, outcomes.arms)
        for n, c in rows.spare.items()
        if len(c.cat.categories) < 4 * n_arms + 8
    }
    candidates = {
        n: arms
        for n, arms in candidates.items()
        if (arms[is_made] >= -1).all() and (arms[is_made] >= 0).mean() > 0.3
    }
    partial = [
        name for name, arms in candidates.items() if 0 < (arms[is_made] == choice).mean() < 1
    ][:10]
    for size in range(2, n_arms if len(choice) >= _FEWEST_ROWS else 0):
        for names in itertools.combinations(partial, size):
            listed = np.array([candidates[name] for name in names])
            if ((listed[:, is_made] == choice).sum(axis=0) == 1).all():
                rows.notes.append(
                    f"The columns {' and '.join(names)} list the arms on offer; --offered none "
                    "says that all were."
                )
                rows.sheets[0].used.update(names)
                return _mask(list(listed), n_arms)
    for name, arms in candidates.items() if len(choice) >= 2 * _FEWEST_ROWS else ():
        if (arms[is_made] >= 0).all() and (arms[is_made] != choice).all():
            rows.ask(
                f"The column {name!r} always names an arm that was not chosen. If only those two "
                f"were on offer, pass --offered {rows.sheets[0].choice} {name}. If all were, pass "
                "--offered none."
            )
    return None


def _offers_by_block(outcomes: Outcomes) -> np.ndarray | None:
    """Arms that never meet in any block, or in any context of one, belong to different problems."""
    rows, is_made = outcomes.rows, outcomes.choice >= 0
    shape = rows.situation.max() + 1, len(outcomes.arms)
    counts = sparse.coo_array(
        (np.ones(is_made.sum()), (rows.situation[is_made], outcomes.choice[is_made])), shape
    ).toarray()
    n_sets, sets = sparse.csgraph.connected_components(counts.T @ counts > 0)
    sizes, used = np.bincount(sets), (counts[counts.sum(axis=1) >= _LONG_BLOCK] > 0).sum(axis=1)
    place = "block" if rows.context is None else "context"
    advice = (
        "Name the columns that list the offers (--offered), or if every arm was always on offer, "
        "pass --offered none."
    )
    if n_sets == 1 or np.bincount(sets, counts.sum(axis=0)).min() < _LONG_BLOCK / 2:
        if len(used) >= 4 and 2 <= used.min() == used.max() < shape[1]:
            rows.ask(
                f"Every {place} uses just {used[0]} of the {shape[1]} arms in "
                f"{rows.sheets[0].choice!r}. {advice}"
            )
        return None
    if sizes.min() < 2:
        lone = outcomes.arms[int(np.flatnonzero(sizes[sets] == 1)[0])]
        rows.ask(
            f"The arms in {rows.sheets[0].choice!r} differ between {place}s or people, and "
            f"{lone!r} is the only one chosen in its own. {advice}"
        )
    groups = [", ".join(np.array(outcomes.arms)[sets == index]) for index in range(min(n_sets, 4))]
    rows.notes.append(
        f"The arms come in {n_sets} sets that never meet "
        f"({'; '.join(groups)}{'; ...' * (n_sets > 4)}), so each {place} offers only its own. "
        "--offered none says that all were on offer."
    )
    return ((sets[counts.argmax(axis=1)][:, None] == sets) | ~counts.any(axis=1, keepdims=True))[
        rows.situation
    ]


def _arm_that_ends(name: str, arms: tuple[str, ...]) -> int:
    """The position of the longest arm that ends a column's name, or -1. `x_-1` is not arm 1's."""
    for arm in sorted(arms, key=len, reverse=True):
        boundary = r"(?<!\d)" if arm.isdigit() else r"(?<![^\W_])"
        if re.search(f"{boundary}{re.escape(arm)}$", name, re.IGNORECASE):
            return arms.index(arm)
    return -1


def by_arm(outcomes: Outcomes, role: str) -> np.ndarray | None:
    """`forgone` or `payoffs`, from a column for each arm or each offer. One column stays flat."""
    if not (given := _columns(outcomes, role)):
        return None
    arms, offered = outcomes.arms, _columns(outcomes, "offered")
    read = outcomes.paid_in if role == "forgone" else outcomes.rewards_in
    values = np.column_stack([read(column) for column in given.values()])
    if len(given) == 1 and role == "forgone":
        return values[:, 0]
    ends = [_arm_that_ends(name, arms) for name in given]
    if sorted(ends) == list(range(len(arms))):
        return values[:, np.argsort(ends)]
    if len(given) == len(offered):
        table = np.full((len(values), len(arms) + 2), np.nan)
        for column, offer in zip(values.T, offered.values(), strict=True):
            table[np.arange(len(table)), _arm_in(offer, arms)] = column
        return table[:, : len(arms)]
    if len(given) != len(arms):
        raise InputError(
            f"--{role} needs a column for each of the arms {', '.join(arms)}, or for each "
            "--offered column."
        )
    outcomes.rows.notes.append(
        f"The {role} columns were taken in the order of the arms: {', '.join(arms)}."
    )
    return values
