"""What the checks look at: how each column lies along the rows, and how well a reading fits."""

from functools import cached_property

import numpy as np
import pandas as pd

from gridsocl.data import row_before
from gridsocl.reading import cells
from gridsocl.reading.likelihood import Reading, learning, log_likelihood, sample
from gridsocl.reading.parsed import Parsed

FEWEST_ROWS = 12  # to judge any column by
AS_A_RULE = 0.9  # of the rows in question, on which a pattern must hold
_CLEAR = 3.0  # nats, which are odds of 20 to 1
CLEAR_PER_ROW = 0.003  # further nats, since no real learner is the quick one
_DECISIVE = 2  # times a clear gain, which a column that plays no part hardly ever reaches
_SELDOM = 1 / 4  # as often; a flag that was set by design changes more while the choice stays
_TAKES_TURNS = 0.2  # of the rows; what changes on more cannot be learned, but only seen
_OFTEN = 3  # rows for each value, on average
_LEAST_DATE = 1e4  # A number this large may be a date, so its fraction does not count.
_LIKE_SPREAD = 0.5  # of the reward's sd, which another arm's outcome would exceed
_MOST_MISMATCH = 0.5  # of the switches' variance; a flag that errs on fewer rows restates them
_TINY_COUNT = 1e-9  # in every cell of a table of counts, so that each has a log


def paired(*codes: np.ndarray) -> np.ndarray:
    """A number from 0 for each combination of the codes, which are -1 or more."""
    combined = np.zeros(len(codes[0]), np.int64)
    for each in codes:
        combined = pd.factorize(combined * (int(each.max(initial=0)) + 2) + each + 1)[0]
    return combined


def determines(cause: np.ndarray, effect: np.ndarray) -> bool:
    """Whether each value of `cause` comes up often, and always with the same `effect`."""
    codes, values = pd.factorize(cause)
    is_often = len(values) < len(codes) / _OFTEN
    return is_often and paired(codes, pd.factorize(effect)[0]).max() < len(values)


class Evidence:
    """The learners' own rows. A track is those of one person, block, context and stage."""

    def __init__(self, parsed: Parsed) -> None:
        self.parsed = parsed
        self.rows = rows = parsed.rows
        self.sheet = rows.sheets[0]
        self.options = rows.options
        self.arms = parsed.outcomes.arms
        self.at = at = np.flatnonzero(~(parsed.missed | rows.others))
        self.person = parsed.person[at]
        has_ids = self.sheet.subjects or len(rows.sheets) > 1
        ids_return = np.count_nonzero(np.diff(self.person)) >= len(np.unique(self.person))
        self.lacks_ids = (ids_return or not has_ids) and not self.options.rules_out("subject")
        self.choice = parsed.outcomes.choice[at]
        self.reward = parsed.outcomes.reward[at]
        self.is_seen = (self.choice >= 0) & ~np.isnan(self.reward)
        self.track = paired(rows.situation[at], rows.file[at], rows.stage[at])
        self.before = row_before(self.track)
        self.follows = self.before >= 0
        self.switches = self.follows & (self.choice != self.choice[self.before])
        offered = parsed.left_to_choose()[at]
        self.as_read = Reading(self.person, rows.situation[at], offered, self.choice, self.reward)
        if (forgone := parsed.by_arm["forgone"]) is not None:
            self.as_read = self.as_read._replace(forgone=forgone[at])
        if self.options.said.get("centre") == "person":
            self.as_read = self.as_read._replace(level=parsed.levels()[at])
        self.fitted = sample(self.as_read)
        self.clear = _CLEAR + CLEAR_PER_ROW * len(self.fitted)
        self.decisive = _DECISIVE * self.clear
        self.is_long = len(at) >= FEWEST_ROWS
        columns = [Column(name, self) for name in rows.unexplained if self.is_long]
        self.columns = [column for column in columns if len(column.texts) > 1]

    def steps(self, numbers: np.ndarray) -> np.ndarray:
        return np.where(self.follows, numbers - numbers[self.before], np.nan)

    def of_all_rows(self, mask: np.ndarray) -> np.ndarray:
        return np.bincount(self.at[mask], minlength=len(self.rows)) > 0

    def on(self, mask: np.ndarray) -> str:
        return self.rows.on(self.of_all_rows(mask))

    @cached_property
    def _fit(self) -> float:
        return log_likelihood(self.as_read, self.fitted)

    def gain(self, **changes: np.ndarray) -> float:
        """The log Bayes factor, for the choices, of the reading with these changes."""
        return log_likelihood(self.as_read._replace(**changes), self.fitted) - self._fit

    def gain_apart(self, codes: np.ndarray, **changes: np.ndarray) -> float:
        """The same, with beliefs of its own for each code."""
        return self.gain(situation=paired(self.as_read.situation, codes), **changes)

    @cached_property
    def shows_learning(self) -> bool:
        return learning(self.as_read, self.fitted) > self.clear


class Column:
    """`texts` are its distinct cells, `codes` index them, and a track's code changes at `cuts`."""

    def __init__(self, name: str, table: Evidence) -> None:
        self.name = name
        self.table = table
        column = table.rows.column([name] * len(table.rows.sheets)).iloc[table.at]
        self.codes, used = pd.factorize(column.array.codes)
        self.texts = column.array.categories[used]
        self.numbers = cells.numbers(column, cells.TRUTHS)
        is_text = np.isnan(self.numbers)
        self.is_empty = cells.empty(column) if is_text.any() else is_text
        self.is_numeric = (is_text == self.is_empty).all()
        self.has_fractions = bool(np.any(self.numbers[self.numbers < _LEAST_DATE] % 1))
        self.cuts = table.follows & (self.codes != self.codes[table.before])
        self.takes_turns = bool(self.cuts.mean() > _TAKES_TURNS)
        self.sizes = np.bincount(paired(table.track, self.codes))  # of each value in each track
        self.comes_back = np.sum(self.cuts | ~table.follows) > len(self.sizes)  # to a value it left

    @cached_property
    def is_answer(self) -> bool:
        """Whether, as a correct answer does, it gives the reward away along with the choice."""
        seen = self.table.is_seen
        choice = self.table.choice[seen]
        reward = self.table.reward[seen]
        may_name_arms = len(self.texts) <= len(self.table.arms) and not determines(choice, reward)
        return may_name_arms and determines(paired(self.codes[seen], choice), reward)

    @cached_property
    def is_like_reward(self) -> bool:
        """Whether it has the rewards' range and spread, as another arm's outcome would."""
        shown = self.numbers[~self.is_empty]
        paid = self.table.reward[self.table.is_seen]
        if not (self.is_numeric and self.comes_back and len(shown) and len(paid)):
            return False
        is_in_range = np.mean((paid.min() <= shown) & (shown <= paid.max())) > AS_A_RULE
        return is_in_range and shown.std() > _LIKE_SPREAD * paid.std()

    @cached_property
    def may_mark_correct(self) -> bool:
        """Whether, as being correct does, it seldom changes unless the choice does."""
        switches = self.table.switches
        stays = self.table.follows & ~switches
        on_switches = np.sum(self.cuts & switches) / max(switches.sum(), 1)
        on_stays = np.sum(self.cuts & stays) / max(stays.sum(), 1)
        return self.comes_back and on_stays < _SELDOM * on_switches

    @property
    def may_betray_choice(self) -> bool:
        """Whether it may be the other arm's outcome or being correct, which gain as a flag does."""
        return self.is_like_reward or self.may_mark_correct

    @cached_property
    def restates(self) -> bool:
        """Whether it restates a choice or the reward, and so would fit well however it was read."""
        table = self.table
        rows = table.is_seen & table.follows & table.is_seen[table.before]
        codes = self.codes[rows]
        choice = table.choice[rows]
        reward = table.reward[rows]
        for last in (table.choice[table.before], np.roll(table.choice, 1)):  # of its track, or any
            switches = choice != last[rows]
            differs = np.sum((codes == 0) != switches) / max(len(codes), 1)
            mismatch = min(differs, 1 - differs)  # Either value may be the one for a switch.
            is_switch = switches.any() and mismatch < _MOST_MISMATCH * switches.var()
            if is_switch or determines(last[rows], codes):
                return True
        in_reward_order = codes[np.argsort(reward)]
        is_band = np.count_nonzero(np.diff(in_reward_order)) < len(self.texts)
        by_arm = pd.Series(self.numbers[rows] == reward).groupby(choice)
        is_one_arms = (by_arm.all() & (by_arm.size() >= FEWEST_ROWS)).any() and not self.is_answer
        arm_in_track = paired(table.track[rows], choice)
        pairs = (arm_in_track, codes), (codes, reward), (reward, codes)
        return bool(is_band or is_one_arms or any(determines(*pair) for pair in pairs))

    def leak(self, *more: np.ndarray) -> float:
        """The nats that its cuts and `more` share with the switches, which any reading gains."""
        rows = self.table.fitted[self.table.follows[self.table.fitted]]
        kinds = paired(*(each[rows] for each in (self.cuts, *more)))
        counts = np.full((kinds.max(initial=0) + 1, 2), _TINY_COUNT)
        np.add.at(counts, (kinds, self.table.switches[rows].astype(int)), 1)
        if_independent = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
        return float(np.sum(counts * np.log(counts / if_independent)))
