"""Each row's choice, reward and further outcomes, and which rows were missed."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from gridsocl.data import AMBIGUOUS_BLANK, HIDDEN, Blank, Refuse
from gridsocl.data.contexts import led_on
from gridsocl.reading import cells
from gridsocl.reading.columns import is_called
from gridsocl.reading.rows import Rows
from gridsocl.reading.stages import Stages

_BY_CHANCE = 0.01


class Outcomes:
    def __init__(
        self,
        rows: Rows,
        arms: Iterable[Any] | None,
        missing: list[Any] | None,
        words: Mapping[str, float],
    ) -> None:
        task = rows.options.task
        usual_arms = task.arms if task and arms is None else None
        arms = usual_arms if arms is None else list(arms)
        self.rows, self._words, self.has_given_arms = rows, words, arms is not None
        given = {cells.key(code) for code in missing or ()}
        self._codes = cells.Codes(given - {""}, missing is not None and (not given or "" in given))
        self.missing = self._codes.keys
        stages = Stages(rows, arms, self.missing)
        self.contexts = stages.fields
        offers = [
            rows.column(list(names))
            for names in zip(*(s.by_arm.get("offered", ()) for s in rows.sheets), strict=True)
        ]
        marked = _emptied(stages.choice, rows.marked_missed)
        self.choice, self.arms = cells.read_choices(
            marked, offers, arms, self._codes.keys, rows.refuse
        )
        if usual_arms:
            self._check_codes(marked)
        self.choice[rows.marked_missed] = cells.NO_RESPONSE
        # Where both stages share a row, its outcomes are the second's.
        self.unpaid = rows.no_feedback | (rows.has_two_in_a_row & (rows.stage == 0))
        self.reward = self._summed()
        self.further = self._further()
        if task and task.takes_sign:
            if not np.array_equal(np.sign(self.reward), self.reward, equal_nan=True):
                rows.notes.append("Only each reward's sign was kept.")
            self.reward = np.sign(self.reward)

    def _check_codes(self, column: pd.Series) -> None:
        """A preset's arms were not the user's word, so another choice may be an arm of theirs."""
        for text in column[self.choice == cells.NO_RESPONSE].unique():
            if not cells.is_gap(cells.key(text), self.missing):
                self.rows.refuse(
                    (column == text).to_numpy(),
                    f"the choice {text!r} is not one of the preset's, {', '.join(self.arms)}. If "
                    "it is a code for no response, pass it as `missing` (--missing). If the arms "
                    "have other names, list them in that order in `arms` (--arms)",
                )

    def _further(self) -> dict[str, np.ndarray]:
        by_sheet = [sheet.structure.outcomes or {} for sheet in self.rows.sheets]
        found = {}
        for name in dict.fromkeys(name for columns in by_sheet for name in columns):

            def refuse(mask: np.ndarray, reason: str, name: str = name) -> None:
                self.rows.refuse(mask, reason.replace("the reward", f"the {name}"))

            column = self.rows.column([columns.get(name) for columns in by_sheet])
            found[name] = self.paid_in(column, refuse)
        return found

    def paid_in(self, column: pd.Series, refuse: Refuse | None = None) -> np.ndarray:
        """`rewards_in`, but for the rows that gave no feedback, whatever was logged on them."""
        shown = _emptied(column, self.unpaid) if self.unpaid.any() else column
        return self.rewards_in(shown, refuse)

    def rewards_in(self, column: pd.Series, refuse: Refuse | None = None) -> np.ndarray:
        keys = {cells.key(text) for text in self.rows.choice.unique()}
        separator = self.rows.sheets[0].table.attrs.get("separator", "")
        return cells.read_rewards(
            column,
            self.choice,
            self._words,
            self._codes,
            keys,
            separator,
            refuse or self.rows.refuse,
        )

    def _summed(self) -> np.ndarray:
        """Beside a filled cell, an empty one counts as nothing."""
        if not self.rows.sheets[0].rewards:
            return np.full(len(self.rows), np.nan)
        parts = []
        for named in zip(*(sheet.rewards for sheet in self.rows.sheets), strict=True):
            (name, sign), values = (
                named[0],
                self.paid_in(self.rows.column([name for name, _ in named])),
            )
            is_added = len(self.rows.sheets[0].rewards) > 1 and not sign
            if (
                is_added
                and is_called(name, "loss")
                and (values > 0).any()
                and not (values < 0).any()
            ):
                self.rows.ask(
                    f"The column {name!r} holds positive numbers. To take them off, pass "
                    f"--reward=-{name}; to add them, --reward=+{name}."
                )
            parts.append(-values if sign == "-" else values)
        total = np.where(np.isnan(parts).all(axis=0), np.nan, np.nansum(parts, axis=0))
        total = total if len(parts) == 1 else np.round(total, 12)
        if not self._codes.trusts_rewards:
            cells.check_strays(
                np.where(self.choice == cells.NO_RESPONSE, np.nan, total), self.rows.refuse
            )
        return total

    def always_pays_nothing(self, mask: np.ndarray) -> float:
        """The chance that the marked rows would all pay zero, or the least. 1 if they do not."""
        own, others = (
            self.reward[part & ~np.isnan(self.reward)]
            for part in (mask, ~mask & (self.choice >= 0))
        )
        if not (len(own) and len(others)) or np.ptp(own) or (own[0] != 0 and own[0] > others.min()):
            return 1.0
        return float(((others == own[0]).sum() + 0.5) / (len(others) + 1)) ** len(own)

    def check_arms(self) -> None:
        """A code for a timeout, or a slip of the hand, would give everyone another arm."""
        if self.has_given_arms or len(self.arms) < 3:
            return
        counts = np.bincount(self.choice[self.choice >= 0], minlength=len(self.arms))
        is_paid, total = ~np.isnan(self.reward), counts.sum()
        is_constant = [
            np.ptp(np.r_[paid[:1], paid, [0] * (not len(paid))]) == 0
            for paid in (
                self.reward[is_paid & (self.choice == arm)] for arm in range(len(self.arms))
            )
        ]
        for arm, name in enumerate(self.arms):
            chosen, is_code = self.choice == arm, name in ("0", "-1", "9")
            pays = np.nan_to_num(self.reward) != 0
            never_pays = counts[arm] and is_code and pays.any() and not pays[chosen].any()
            is_lone = sum(is_constant) == 1 and counts[arm] < total / 3
            if never_pays or (
                is_lone
                and self.always_pays_nothing(chosen)
                < (0.3 if is_code else _BY_CHANCE / len(self.arms) / 10)
            ):
                self.rows.refuse(chosen, cells.suspect_arm(name))
        rarest, next_rarest = np.sort(counts)[:2]
        if (
            total >= 60
            and 0 < rarest <= max(total / 200, 1)
            and next_rarest >= max(10 * rarest, total / 15)
        ):
            name = self.arms[counts.argmin()]
            self.rows.refuse(
                self.choice == counts.argmin(),
                f"the choice {name!r} is so rare that it may be a slip, yet it would give everyone "
                "another arm. Pass it as `missing` (--missing), or list all the arms in `arms` "
                "(--arms)",
            )

    def settle_blanks(self, blank: Blank | None, is_late: np.ndarray) -> np.ndarray:
        """Which rows were missed. Marks of no response become hidden or missed.

        `is_late` marks the rows on which no response means that the deadline passed.
        """
        rows, choice = self.rows, self.choice
        paid = ~np.isnan([self.reward, *self.further.values()]).all(axis=0)
        is_settled = rows.marked_missed | (rows.others & (choice < 0))
        is_settled |= is_late & (choice < 0) & ~paid
        marked, is_unnamed = (
            (choice == cells.NO_RESPONSE) & ~is_settled,
            (choice == HIDDEN) & paid & ~is_settled,
        )
        is_alone = blank == "missed" and not ((choice < 0) & ~is_unnamed).any()
        if self.always_pays_nothing(is_unnamed) < (1 if is_alone else _BY_CHANCE):
            if blank is None:
                rows.refuse(
                    is_unnamed,
                    f"there is no choice, and the reward is always {self.reward[is_unnamed][0]:g}, "
                    "as for a timeout. Say which is meant with `blank` (--blank): 'missed' if "
                    "nothing happened, or 'unseen' if the learner chose out of sight",
                )
            marked |= is_unnamed
        is_empty = (choice == HIDDEN) & ~paid
        if self.contexts:  # A choice must have been made if it led to something.
            shows_play = ((choice >= 0) | paid) & ~(marked | is_settled)
            is_empty &= ~led_on(self.contexts, rows.sequence, shows_play)
        if blank is None:
            rows.refuse(
                marked & paid,
                "the choice is not an arm, yet there is a reward. Say which is meant with `blank` "
                "(--blank): 'missed' to ignore the trial and its reward, or 'unseen' if the "
                "learner chose out of sight",
            )
            is_blank = (is_empty | marked) & ~is_settled
            rows.refuse(is_blank, AMBIGUOUS_BLANK + self._hint(is_blank))
        missed = is_settled | ((marked | is_empty) & (blank == "missed"))
        if marked.any():
            ignored = (
                f", ignoring the rewards on {n}" if (n := (missed & marked & paid).sum()) else ""
            )
            rows.notes.append(
                f"{marked.sum()} choices that are not arms were read as {blank}{ignored}."
            )
        choice[choice == cells.NO_RESPONSE], choice[missed], self.reward[missed] = (
            HIDDEN,
            HIDDEN,
            np.nan,
        )
        return missed

    def _hint(self, is_blank: np.ndarray) -> str:
        for name, column in self.rows.spare.items() if is_blank.mean() > 0.3 else ():
            kinds = set(column[~is_blank])
            if len(kinds) == 1 and not column[is_blank].isin(kinds).any():
                return f". If they are not trials, keep the others: --where '{name}={kinds.pop()}'"
        return ""


def _emptied(column: pd.Series, mask: np.ndarray) -> pd.Series:
    return column.cat.add_categories([] if "" in column.cat.categories else [""]).mask(mask, "")
