"""Tests whether a column with no role should have one.

Other labs use other words, so these go by what a column does: how it lies along the rows, and
whether a delta-rule learner explains the choices much better with it. An option that names the
role, even as "none", settles the matter.
"""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from gridsocl import engine
from gridsocl.data import HIDDEN, Trials
from gridsocl.errors import GridsoclError
from gridsocl.model import Model
from gridsocl.reading import cells
from gridsocl.reading.columns import is_called
from gridsocl.reading.outcomes import Outcomes

_MOST_ROWS = 50_000  # that are looked at
_FITTED_ROWS, _FITTED_PEOPLE = 3000, 12
_DECISIVE = 5.0  # nats
_MOST_LEVELS = 32
_FOLLOWS_CHOICE = (
    0.08  # a column that changes less often than this, while the choice stays, restates it
)


class Suspicions:
    """It sees the rows that were not missed and that gave feedback, block after block."""

    def __init__(self, outcomes: Outcomes, missed: np.ndarray, offered: np.ndarray | None) -> None:
        self.outcomes, self.rows, self.options = outcomes, outcomes.rows, outcomes.rows.options
        is_last_stage = self.rows.stage == self.rows.stage.max()
        kept = np.flatnonzero(~missed & ~outcomes.unpaid & is_last_stage)
        self.at = at = kept[np.argsort(self.rows.sequence[kept], kind="stable")][:_MOST_ROWS]
        self.choice, self.reward, self.sequence = (
            outcomes.choice[at],
            outcomes.reward[at],
            self.rows.sequence[at],
        )
        self.is_own, self.offered = ~self.rows.others[at], None if offered is None else offered[at]
        self.situation = self.rows.situation[at]
        if self.rows.stage.any() and outcomes.contexts:
            reached = outcomes.contexts.context_index[at] + 1
            self.situation = self.sequence * (reached.max(initial=0) + 1) + reached
        self.goes_on = self.sequence[1:] == self.sequence[:-1]
        sheet = self.rows.sheets[0]
        # Times that were taken unasked may still be all that marks a miss.
        self.own_times = sheet.unasked & {sheet.structure.rt}
        used = sheet.used - self.own_times
        unused = {n: c.iloc[at] for n, c in self.rows.spare.items() if n not in used}
        self.columns = {name: column for name, column in unused.items() if column.nunique() > 1}
        self.codes = {name: pd.factorize(column)[0] for name, column in self.columns.items()}
        self.numbers = {name: cells.numbers(column) for name, column in self.columns.items()}

    def raise_any(self, blank: str | None) -> None:
        if len(self.at) < 12 or not self.goes_on.any():
            return
        checks = (
            self._event_rows(blank),
            self._flagged_misses(),
            self._joined_runs(),
            self._interleaved(),
            self._losses(),
        )
        for check in checks:
            for question in check:
                self.rows.ask(question)

    @cached_property
    def _fitted(self) -> list[np.ndarray]:
        """The seen rows of a few people."""
        is_seen = (self.choice != HIDDEN) & ~np.isnan(self.reward) & self.is_own
        subject = self.rows.subject.cat.codes.to_numpy()[self.at]
        people = [
            np.flatnonzero(is_seen & (subject == code))
            for code in pd.unique(subject)[:_FITTED_PEOPLE]
        ]
        return [
            rows[:_FITTED_ROWS]
            for rows, total in zip(people, np.cumsum([0, *map(len, people)]), strict=False)
            if total < _FITTED_ROWS and len(rows) > 8
        ]

    def _evidence(self, split: np.ndarray | None = None, reward: np.ndarray | None = None) -> float:
        """Of the choices, with beliefs apart for each value of `split`, or another reward."""
        reward, total = self.reward if reward is None else reward, 0.0
        keys = self.situation if split is None else self.situation * (split.max() + 1) + split
        for rows in self._fitted:
            blocks, size = pd.factorize(keys[rows])[0], len(rows)
            paid = (reward[rows] - reward[rows].mean()) / max(reward[rows].std(), 1e-300)
            trials = Trials.from_arrays(
                arms=self.outcomes.arms,
                blocks=tuple(map(str, range(blocks.max() + 1))),
                choice_index=self.choice[rows],
                reward=paid,
                block_index=blocks,
                missed=np.zeros(size, bool),
                number=np.arange(size),
                offered=None if self.offered is None else self.offered[rows],
            )
            try:
                likelihood = engine.Likelihood(self._model.problem(trials), 0.2)
                total += (
                    engine.solve(likelihood, 0.2, with_moments=False).log_evidence
                    - likelihood.seen.log_evidence
                )
            except GridsoclError:
                return math.nan
        return total

    @cached_property
    def _model(self) -> Model:
        return Model(mu="norm(0, 10)", sigma=3, reward_scale=1)

    @cached_property
    def _as_read(self) -> float:
        return self._evidence()

    def _changes(self, codes: np.ndarray) -> np.ndarray:
        return (codes[1:] != codes[:-1]) & self.goes_on

    def _restates_choice(self, codes: np.ndarray) -> bool:
        stays = (self.choice[1:] == self.choice[:-1]) & self.goes_on
        return bool(self._changes(codes)[stays].sum() <= _FOLLOWS_CHOICE * stays.sum())

    def _restates_reward(self, codes: np.ndarray) -> bool:
        pairs = pd.DataFrame({"reward": self.reward, "code": codes}).dropna().drop_duplicates()
        return pairs["reward"].is_unique and len(pairs) < len(codes) / 2

    def _is_run(self, codes: np.ndarray) -> bool:
        """Whether each value fills one stretch of rows in each block."""
        pairs = np.unique(self.sequence * (codes.max() + 1) + codes)
        return bool(self._changes(codes).sum() + (~self.goes_on).sum() + 1 == len(pairs))

    def _event_rows(self, blank: str | None) -> Iterator[str]:
        is_unpaid = np.isnan(self.reward) & self.is_own
        for name, codes in self.codes.items():
            if codes.max() > len(codes) / 8 or self._is_run(codes):
                continue
            sizes, unpaid = np.bincount(codes), np.bincount(codes, is_unpaid)
            is_kind = (unpaid == sizes) & (sizes >= max(len(codes) / 5, 6))
            if (
                blank != "unseen"
                and is_kind.any()
                and (unpaid < sizes / 4).any()
                and not cells.empty(self.columns[name]).any()
            ):
                bare, full = (
                    self.columns[name].iloc[(codes == code).argmax()]
                    for code in (is_kind.argmax(), np.argmax(sizes * (unpaid < sizes / 4)))
                )
                yield (
                    f"No row with {name} = {bare} has a reward. If each trial has several rows, "
                    "pass --where "
                    f"'{name}={full}'. If someone else chose on them, pass --watched "
                    f"'{name}={bare}'. If the learner was paid out of sight, pass --blank unseen."
                )
            period = codes.max() + 1
            is_inside = (codes[1:] != codes[0]) & self.goes_on
            is_same = (self.choice[1:] == self.choice[:-1]) & (self.reward[1:] == self.reward[:-1])
            is_cyclic = period <= 8 and (codes[period:] == codes[:-period]).mean() > 0.9
            if is_cyclic and is_same[is_inside].all() and is_same[~is_inside].mean() < 0.9:
                yield (
                    f"Each trial seems to have a row for each {name!r}, with the same choice and "
                    "reward. "
                    "Keep one kind, as with --where "
                    f"'{name}={self.columns[name].iloc[period - 1]}'."
                )

    def _flagged_misses(self) -> Iterator[str]:
        is_made = (self.choice != HIDDEN) & self.is_own
        for name, column in self.columns.items() if self.options.marks["missed"] is None else ():
            codes, numbers = self.codes[name][is_made], self.numbers[name][is_made]
            sizes = np.bincount(codes, minlength=2)
            is_time = np.count_nonzero(sizes) > len(codes) / 10 + 5 and (numbers > 0).mean() > 0.6
            if np.count_nonzero(sizes) == 2:
                code = np.where(sizes, sizes, len(codes)).argmin()
            elif is_time and (is_none := ~(numbers > 0)).any():
                code = np.bincount(codes[is_none]).argmax()
            else:
                continue
            flagged, mask = is_made & (self.codes[name] == code), np.zeros(len(self.rows), bool)
            mask[self.at[flagged]] = True
            if flagged.sum() > 0.35 * len(codes) or (
                self._is_run(self.codes[name]) and flagged.sum() > 3
            ):
                continue
            text, is_odd = (
                column.iloc[flagged.argmax()],
                self.outcomes.always_pays_nothing(mask) < 1e-3,
            )
            is_restated = not is_time and (
                self._restates_reward(self.codes[name]) or self._explains_errors(flagged)
            )
            is_named = is_called(name, "time" if is_time else "miss") or (
                not is_time and cells.is_no_response(text) and text != "-"
            )
            is_named &= name not in self.own_times
            if (is_odd and not is_restated) or (is_named and (not is_time or flagged.sum() > 1)):
                yield (
                    f"On {flagged.sum()} rows, from row "
                    f"{self.rows.line[self.at[flagged.argmax()]]}, {name} is {text!r}, as if the "
                    "trial was missed, yet there is a choice. If it was, pass --missed "
                    f"'{name}={text}'. If not, pass --missed none."
                )

    def _explains_errors(self, flagged: np.ndarray) -> bool:
        """Whether a flag marks a wrong choice: it then seldom changes unless the choice does."""
        changes = self._changes(flagged)
        return (
            bool((self.choice[1:] != self.choice[:-1])[changes].mean() > 0.75)
            if changes.any()
            else True
        )

    def _counters(self) -> dict[str, np.ndarray]:
        """Each column that counts trials, and where it starts again inside a block."""
        found, trial = {}, self.rows.sheets[0].trial
        columns = self.numbers | ({trial: cells.numbers(self.rows.trial)[self.at]} if trial else {})
        for name, numbers in columns.items():
            steps = np.diff(numbers)
            if (steps[self.goes_on] == 1).mean() > 0.75 and not (steps[self.goes_on] == 0).any():
                found[name] = (steps < 0) & self.goes_on & (np.diff(self.rows.file[self.at]) == 0)
        return found

    def _joined_runs(self) -> Iterator[str]:
        """People or blocks that follow each other with nothing named to part them."""
        may_be_people = not self.rows.sheets[0].subject and not self.options.subject
        if self.options.block and not may_be_people:
            return
        counters = self._counters()
        restarts = {name: where for name, where in counters.items() if where.any()}
        runs = {
            n: self._changes(c)
            for n, c in self.codes.items()
            if self._is_run(c) and self._changes(c).any()
        }
        runs = {name: cuts for name, cuts in runs.items() if len(cuts) / (cuts.sum() + 1) >= 5}
        settle = "--subject none" if may_be_people else "--block none"
        for name, cuts in sorted(
            runs.items(), key=lambda run: (bool(np.nansum(self.numbers[run[0]] % 1)), run[1].sum())
        ):
            counter = next((n for n, where in restarts.items() if where[cuts].all()), None)
            is_schedule = bool(np.nansum(self.numbers[name] % 1))
            if counter and not (is_schedule or (self.options.block and self.options.subject)):
                reason = f"{counter!r} starts again with each"
            elif is_schedule or counter:
                continue
            else:
                gain = self._evidence(self.codes[name]) - self._as_read
                if not counters and cuts.sum() >= 3 * (self.sequence.max() + 1):
                    gain = max(gain, self._gain_in_rewards(self.codes[name]))
                if not (gain > _DECISIVE or (may_be_people and not counters and gain > -2)):
                    continue
                reason = (
                    "learning seems to start afresh with each"
                    if gain > _DECISIVE
                    else "nothing shows that one person played them all"
                )
            yield (
                f"The column {name!r} cuts the rows into {cuts.sum() + (~self.goes_on).sum() + 1} "
                f"stretches, and {reason}. "
                f"If it names people, pass --subject '{name}'. If it names blocks, pass --block "
                f"'{name}'"
                f"{' and --subject none' * may_be_people}. If learning carries on across it, pass "
                f"{settle}."
            )
        for name in restarts if not (self.options.block or self.options.subject) else ():
            yield (
                f"The column {name!r} counts trials, and starts again on row "
                f"{self.rows.line[self.at[restarts[name].argmax() + 1]]}. "
                "Each person and each block needs its own value in a column, named with --subject "
                f"or --block. If learning carries on, pass {settle}."
            )

    def _interleaved(self) -> Iterator[str]:
        """Problems that take turns. Where the blocks were named, this is only a note."""
        is_settled = self.rows.context is not None or self.options.structure.context is not None
        if is_settled or self.options.carries_on:
            return
        gains = {name: self._gain_apart(codes) for name, codes in self.codes.items()}
        found = [name for name, gain in gains.items() if gain > _DECISIVE]
        if not found:
            return
        name = max(found, key=lambda name: (self.codes[name].max(), gains[name]))
        question = (
            f"The values of {name!r} take turns, and each seems to be a problem of its own. If so, "
            f"pass --context '{name}'."
        )
        if self.options.block:
            self.rows.notes.append(question)
            return
        people = f" If it names people, pass --subject '{name}'." * (
            not self.rows.sheets[0].subject
        )
        yield f"{question}{people} If they are all one problem, pass --context none."

    def _gain_apart(self, codes: np.ndarray) -> float:
        """The nats gained by giving each value of a column its own beliefs and arm means."""
        sizes = np.unique(self.sequence * (codes.max() + 1) + codes, return_counts=True)[1]
        is_factor = len(sizes) <= _MOST_LEVELS * (self.sequence.max() + 1) and np.median(sizes) >= 5
        if not is_factor or self._changes(codes).mean() < 0.15 or self._restates_reward(codes):
            return 0.0
        if self._restates_choice(codes):
            return math.inf if self._deals_arms(codes) else 0.0
        return max(self._evidence(codes) - self._as_read, self._gain_in_rewards(codes))

    def _gain_in_rewards(self, codes: np.ndarray) -> float:
        """Where one arm is always best only the rewards tell, if the column is by design."""
        cell = pd.factorize(self.sequence * (codes.max() + 1) + codes)[0]
        sizes = np.bincount(cell)
        is_balanced = np.quantile(sizes, 0.2) >= 0.9 * sizes.max()
        return self._reward_score(cell) - self._reward_score(self.sequence) if is_balanced else 0.0

    def _reward_score(self, group: np.ndarray) -> float:
        """The rewards' log likelihood with a mean for each group and arm, less two a mean."""
        is_seen = (self.choice != HIDDEN) & ~np.isnan(self.reward)
        cell, paid = (
            pd.factorize((group * len(self.outcomes.arms) + self.choice)[is_seen])[0],
            self.reward[is_seen],
        )
        if len(paid) < 20:
            return 0.0
        residuals = paid - (np.bincount(cell, paid) / np.bincount(cell))[cell]
        return -len(paid) / 2 * math.log(
            np.square(residuals).mean() + 1e-3 * paid.var() + 1e-300
        ) - 2 * (cell.max() + 1)

    def _deals_arms(self, codes: np.ndarray) -> bool:
        """Whether each value has arms of its own, and comes up by design, not by choice."""
        is_made = self.choice != HIDDEN
        counts = pd.crosstab(codes[is_made], self.choice[is_made]).to_numpy()
        shares, has = counts.sum(axis=1) / counts.sum(), counts > 0
        is_dealt = (
            self.offered is None and has.sum(axis=0).max() == 1 and has.sum(axis=1).mean() > 1.5
        )
        repeats = 1 - self._changes(codes).sum() / self.goes_on.sum()
        return bool(
            is_dealt and shares.max() < 1.35 * shares.min() and repeats < shares @ shares + 0.15
        )

    def _losses(self) -> Iterator[str]:
        is_paid = ~np.isnan(self.reward)
        reward = self.rows.sheets[0].rewards[0][0]
        is_named = self.options.reward or self.options.task or self.outcomes.further
        if is_named or self.options.structure.outcomes is not None or is_paid.sum() < 10:
            return
        for name, given in self.numbers.items():
            values = np.nan_to_num(given)
            is_numeric = (np.isnan(given) == cells.empty(self.columns[name])).all()
            is_one_signed = np.abs(np.sign(values).sum()) == np.count_nonzero(values) > 0
            if not (is_numeric and is_one_signed) or self._is_run(self.codes[name]):
                continue
            if self._restates_reward(self.codes[name]) and set(np.abs(values)) <= {0, 1}:
                continue
            net = self.reward - np.abs(values)
            total = next(
                (
                    n
                    for n, other in self.numbers.items()
                    if n != name and self._is_total(other, net)
                ),
                None,
            )
            is_sparse = (values[is_paid] == 0).mean() > 0.15 and not set(values) <= set(self.reward)
            is_tested = is_sparse and not self._restates_choice(self.codes[name])
            if (
                total
                or is_called(name, "loss")
                or (is_tested and self._evidence(reward=net) - self._as_read > _DECISIVE)
            ):
                option = f"--reward=-{name}" if values.max() > 0 else f"--reward '{name}'"
                yield (
                    f"The column {name!r} looks like a loss that {reward!r} leaves out"
                    f"{f', as {total!r} adds it up' * bool(total)}. To count it, pass --reward "
                    f"'{reward}' {option}. To learn from it apart, pass "
                    f"--outcome 'loss={name}'. To leave it out, pass --reward '{reward}' alone."
                )

    def _is_total(self, column: np.ndarray, net: np.ndarray) -> bool:
        """Whether it holds the net reward, or a running total of it, and not just the reward."""
        candidates = (
            (column, net, self.reward),
            (np.diff(column)[self.goes_on], net[1:][self.goes_on], self.reward[1:][self.goes_on]),
        )
        return any(
            np.isclose(a, b).mean() > 0.98 > np.isclose(a, plain).mean()
            and np.ptp(np.nan_to_num(a)) > 0
            and not np.allclose(a, 0)
            for a, b, plain in candidates
        )


def check_demonstrator(outcomes: Outcomes) -> None:
    """An id with no rewards, whose rows lie among other people's, is someone whom they watched."""
    rows = outcomes.rows
    ids, column = rows.subject.cat.codes.to_numpy(), rows.sheets[0].subject
    is_paid = np.bincount(ids, ~np.isnan(outcomes.reward)) > 0
    stretches = np.bincount(ids[np.diff(ids, prepend=-1) != 0])
    if is_paid.any() and not rows.options.subject and (found := ~is_paid & (stretches > 1)).any():
        name = rows.subject.cat.categories[found.argmax()]
        rows.ask(
            f"The id {name!r} in {column!r} has no rewards, and its rows lie among other people's. "
            "If "
            f"they watched it, pass --watched {column}={name}. If it is a subject, pass --subject "
            f"{column}."
        )
