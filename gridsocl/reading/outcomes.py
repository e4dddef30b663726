"""Each row's choice, reward and further outcomes, and which rows were missed."""

from typing import Any

import numpy as np
import pandas as pd

from gridsocl.data import HIDDEN
from gridsocl.data.contexts import led_on
from gridsocl.reading import cells
from gridsocl.reading.questions import Answer, answer
from gridsocl.reading.rows import Rows
from gridsocl.reading.sides import stimuli_chosen
from gridsocl.reading.stages import Stages

_BY_CHANCE = 0.01
_MISSED = answer("nothing happened, and any reward is to be ignored", blank="missed")
_UNSEEN = answer("the learner acted and learned out of sight", blank="unseen")


class Outcomes:
    """`choice` holds positions in `arms`. `offers` are the columns that name the arms on offer."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        task = rows.options.task
        usual_arms = task.arms if task and "arms" not in rows.options.said else None
        arms = rows.options.said.get("arms", usual_arms)
        self.has_given_arms = arms is not None
        self.missing = {cells.key(code) for code in rows.sheets[0].codes} - {""}
        stages = Stages(rows, arms, self.missing)
        self.contexts = stages.fields
        self.offers = list(rows.by_arm("offered").values())
        marked = cells.emptied(stages.choice, rows.marked_missed)
        codes = self.missing
        if rows.options.sides:
            marked, held = stimuli_chosen(rows, marked, self.missing)
            self.offers = self.offers or held
            codes = set()  # They were codes among the sides, and a stimulus may look like one.
        self.choice, self.arms = cells.read_choices(marked, self.offers, arms, codes, rows.refuse)
        if usual_arms:
            self._check_codes(marked)
        self.choice[rows.marked_missed] = cells.NO_RESPONSE
        # Where both stages share a row, its outcomes are the second's.
        self.unpaid = rows.no_feedback | (rows.has_two_in_a_row & (rows.stage == 0))
        self.parts = self._parts()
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
                    f"the choice {text!r} is not one of the preset's, {', '.join(self.arms)}",
                    answer("it is a code for no response", missing=[text]),
                    answer("the arms have other names: list them in order", arms=["ARM", "..."]),
                    meanwhile=None if (self.choice >= 0).any() else {},
                )

    def _further(self) -> dict[str, np.ndarray]:
        by_sheet = [sheet.structure.outcomes or {} for sheet in self.rows.sheets]
        found = {}
        for name in dict.fromkeys(name for columns in by_sheet for name in columns):

            def refuse(
                mask: np.ndarray, reason: str, *answers: Answer, name: str = name, **more: Any
            ) -> None:
                self.rows.refuse(
                    mask, reason.replace("the reward", f"the {name}"), *answers, **more
                )

            column = self.rows.column([columns.get(name) for columns in by_sheet])
            found[name] = self.paid_in(column, refuse)
        return found

    def paid_in(self, column: pd.Series, refuse: cells.Refuse | None = None) -> np.ndarray:
        """`rewards_in`, but for the rows that gave no feedback, whatever was logged on them."""
        shown = cells.emptied(column, self.unpaid) if self.unpaid.any() else column
        return self.rewards_in(shown, refuse)

    def rewards_in(self, column: pd.Series, refuse: cells.Refuse | None = None) -> np.ndarray:
        keys = {cells.key(text) for text in self.rows.choice.unique()}
        separator = self.rows.sheets[0].table.attrs.get("separator", "")
        return cells.read_rewards(
            column,
            self.choice,
            self.rows.options.words,
            self.missing,
            keys,
            separator,
            refuse or self.rows.refuse,
        )

    def _parts(self) -> dict[str, np.ndarray]:
        """What each of the reward's columns holds, before its sign."""
        by_sheet = [[name for name, _ in sheet.rewards] for sheet in self.rows.sheets]
        return {
            names[0]: self.paid_in(self.rows.column(list(names)))
            for names in zip(*by_sheet, strict=True)
        }

    def by_column(self) -> dict[str, tuple[str, np.ndarray]]:
        """Each column that holds outcomes, with what they are and their values."""
        role = "reward" if len(self.parts) == 1 else "part of the reward"
        found = {name: (role, values) for name, values in self.parts.items()}
        for role, name in (self.rows.sheets[0].structure.outcomes or {}).items():
            found[name] = role, self.further[role]
        for name, column in self.rows.by_arm("forgone").items():
            found[name] = "forgone reward", self.paid_in(column)
        return found

    def _summed(self) -> np.ndarray:
        """Beside a filled cell, an empty one counts as nothing."""
        named = self.rows.sheets[0].rewards
        parts = [-self.parts[name] if sign == "-" else self.parts[name] for name, sign in named]
        if not parts:
            return np.full(len(self.rows), np.nan)
        total = np.where(np.isnan(parts).all(axis=0), np.nan, np.nansum(parts, axis=0))
        return total if len(parts) == 1 else np.round(total, 12)

    def always_pays_nothing(self, mask: np.ndarray) -> float:
        """The chance that the marked rows would all pay zero, or the least. 1 if they do not."""
        is_paid = ~np.isnan(self.reward)
        own = self.reward[mask & is_paid]
        is_other = ~mask & is_paid & (self.choice >= 0)
        if not (len(own) and is_other.any()) or np.ptp(own):
            return 1.0
        if own[0] != 0 and own[0] > self.reward[is_other].min():
            return 1.0
        arms = self.choice[mask]
        peers = self.reward[is_other & (np.isin(self.choice, arms) | (arms < 0).all())]
        return float(((peers == own[0]).sum() + 0.5) / (len(peers) + 0.5)) ** len(own)

    def settle_blanks(self, is_late: np.ndarray) -> np.ndarray:
        """Which rows were missed. Marks of no response become hidden or missed.

        `is_late` marks the rows on which no response means that the deadline passed.
        """
        rows = self.rows
        choice = self.choice
        blank = rows.options.said.get("blank")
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
                    "as for a timeout",
                    _MISSED,
                    _UNSEEN,
                )
            marked |= is_unnamed
        is_empty = (choice == HIDDEN) & ~paid
        if self.contexts:  # A choice must have been made if it led to something.
            shows_play = ((choice >= 0) | paid) & ~(marked | is_settled)
            is_empty &= ~led_on(self.contexts, rows.sequence, shows_play)
        if blank is None:
            reason = "the choice marks no response, yet there is a reward"
            rows.refuse(marked & paid, reason, _MISSED, _UNSEEN)
            if (is_blank := (is_empty | marked) & ~is_settled).any():
                reason = "there is neither a choice nor a reward"
                rows.refuse(is_blank, reason, _MISSED, _UNSEEN, *rows.selections(is_blank))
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
