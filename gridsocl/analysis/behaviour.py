"""The statistics of a predictive check, for one person's trials or for many replays of them.

Each is a ratio of two sums over people: how often something happened, and how often it could have.
A *tally* holds one person's part of both, as [(hits, chances), run, ...].
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from gridsocl.analysis.task import QUANTILES, Task, set_sizes_of, steps_of
from gridsocl.data import HIDDEN, Trials

# Each statistic's dimensions, and its name in a summary, which averages over `step`.
STATISTICS = {
    "best": (("step",), "best arm"),
    "best_by_size": (("set_size", "step"), "best arm at set size {set_size:g}"),
    "test": ((), "best arm without feedback"),
    "stay": (("after",), "stay after {after}"),
    "first_stay": (("after", "transition"), "first stay after {after}, {transition}"),
    "follow": (("outcome", "level"), "follow {level} {outcome}"),
    "share": (("arm",), "choose {arm}"),
    "share_by_context": (("context", "arm"), "choose {arm} in context {context}"),
    "time": (("response", "quantile"), "time for {response}, {quantile:g} quantile"),
    "late": ((), "late"),
}
# In trials: the pull of a person's mean on a situation's, which only settles ties. Without it, a
# stimulus that always paid would have no wins.
_TIE_BREAK = 1e-6


def at(values: np.ndarray, index: np.ndarray) -> np.ndarray:
    """`values[run, index[run, trial]]`. In either, one row can stand for all the runs."""
    if len(index) == 1:
        return values.take(index[0], axis=1)
    return np.take_along_axis(values, index, axis=1)


def _sums(values: np.ndarray, group: np.ndarray, size: int) -> np.ndarray:
    """[run, group], from `values[run, trial]` and their `group[run, trial]`."""
    if len(group) > 1:
        place = group + size * np.arange(len(group))[:, None]
        weights = np.broadcast_to(values, place.shape).ravel()
        return np.bincount(place.ravel(), weights, len(group) * size).reshape(-1, size)
    if (values == values[0]).all():
        return np.bincount(group[0], values[0], size)[None]
    count = group.size
    members = sparse.csc_array((np.ones(count), group[0], np.arange(count + 1)), (size, count))
    return (members @ values.T).T


def _paired(hits: np.ndarray, chances: np.ndarray) -> np.ndarray:
    tally = np.empty((2, *hits.shape))
    tally[0] = hits
    tally[1] = chances
    return tally


def _tally(is_hit: np.ndarray, could: np.ndarray) -> np.ndarray:
    return _paired((is_hit & could).sum(axis=1), could.sum(axis=1))


def _tally_by(is_hit: np.ndarray, could: np.ndarray, group: np.ndarray, size: int) -> np.ndarray:
    """The runs share `group[trial]`."""
    hits, chances = (_sums(each, group[None], size) for each in (is_hit & could, could))
    return _paired(*np.broadcast_arrays(hits, chances))


def _side_by_side(tallies: list[np.ndarray]) -> np.ndarray:
    """Along a new dimension, which comes before those that they have."""
    return np.stack(np.broadcast_arrays(*tallies), axis=2)


def _quantiles(times: np.ndarray) -> np.ndarray:
    """A tally whose ratio is each quantile of `times[run, trial]`, leaving out NaN."""
    count = np.count_nonzero(~np.isnan(times), axis=1)[:, None]
    ordered = np.nan_to_num(np.sort(times, axis=1))
    position = np.maximum(count - 1, 0) * np.array(QUANTILES)
    below = np.take_along_axis(ordered, np.floor(position).astype(np.intp), axis=1)
    above = np.take_along_axis(ordered, np.ceil(position).astype(np.intp), axis=1)
    values = below + (above - below) * (position % 1)
    return _paired(count * values, count)


@dataclass(frozen=True)
class Behaviour:
    """What some runs did, on the learner's own rows in the order of their blocks.

    Arrays are over [run, trial], and one row can stand for all the runs. Whatever was not seen is
    HIDDEN or NaN.
    """

    task: Task
    design: Trials  # the real trials
    choice: np.ndarray
    context: np.ndarray
    situation: np.ndarray
    best: np.ndarray  # the offer with the highest mean, or HIDDEN where nothing ever pays
    outcomes: dict[str, np.ndarray]  # with the reward
    rt: np.ndarray
    is_late: np.ndarray
    transitions: np.ndarray  # [block, context, arm, next context]: their chances, or their counts

    def tallies(self) -> Iterator[tuple[str, np.ndarray]]:
        """Each of the task's statistics, by its key in `STATISTICS`."""
        task = self.task
        design = self.design
        if task.has_best:
            is_best = self.choice == self.best
            is_judged = self._is_free & (self.best != HIDDEN)
            steps = steps_of(design)
            yield "best", _tally_by(is_best, is_judged, steps, task.steps)
            if task.set_sizes:
                sizes = set_sizes_of(design).reshape(len(design), -1)[:, 0]
                among = [is_judged & (sizes == size) for size in task.set_sizes]
                curves = [_tally_by(is_best, each, steps, task.steps) for each in among]
                yield "best_by_size", _side_by_side(curves)
            if task.has_test and design.feedback is not None:
                yield "test", _tally(is_best, is_judged & ~design.feedback)
            net = task.net(self.outcomes)
            loss_and_win = self._low_and_high(net)
            yield "stay", self._stays(loss_and_win)
            if design.stage_index is not None:
                yield "first_stay", self._first_stays(design.stage_index, loss_and_win)
        if task.common:
            yield "follow", _side_by_side([self._follows(name) for name in task.common])
        if task.contexts and design.contexts:
            yield "share_by_context", _side_by_side([*map(self._shares_in, task.contexts)])
        elif task.arms and not task.contexts:
            yield "share", self._shares(self._is_free)
        if task.has_times:
            yield "time", self._times()
        if task.has_deadline and design.deadline is not None:
            could_be_late = (design.deadline < np.inf) & (design.own | design.late)
            yield "late", _tally(self.is_late, could_be_late[None])

    @cached_property
    def _is_free(self) -> np.ndarray:
        """The choices that were seen, and were not forced."""
        offered = self.design.offered
        is_seen = self.choice != HIDDEN
        return is_seen if offered is None else is_seen & (offered.sum(axis=1) > 1)

    @cached_property
    def _before(self) -> np.ndarray:
        """The last trial in the same situation, or HIDDEN."""
        order = np.argsort(self.situation, axis=1, kind="stable")
        ordered = np.take_along_axis(self.situation, order, axis=1)
        has_one = (ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] != HIDDEN)
        before = np.full(order.shape, HIDDEN)
        np.put_along_axis(before, order[:, 1:], np.where(has_one, order[:, :-1], HIDDEN), axis=1)
        return before

    def _last_time(self, happened: np.ndarray) -> np.ndarray:
        """Whether it happened on the trial before, in the same situation."""
        return at(happened, self._before) & (self._before != HIDDEN)

    def _low_and_high(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Against their mean in the situation. A value that was not seen is neither."""
        is_seen = ~np.isnan(values)
        group = self.situation + 1  # The contexts that were hidden make one more.
        size = int(group.max(initial=0)) + 1
        totals = _sums(np.where(is_seen, values, 0), group, size)
        counts = _sums(is_seen, group, size)
        overall = totals.sum(axis=1) / np.maximum(counts.sum(axis=1), 1)
        usual = at((totals + _TIE_BREAK * overall[:, None]) / (counts + _TIE_BREAK), group)
        return values <= usual, values > usual

    def _stays(self, conditions: tuple[np.ndarray, ...]) -> np.ndarray:
        """After a trial that met each of the conditions."""
        previous = at(self.choice, self._before)
        could_stay = self._is_free & (previous != HIDDEN)
        if self.design.offered is not None:
            could_stay &= self.design.offered[np.arange(len(self.design)), previous]
        stayed = self.choice == previous
        return _side_by_side([_tally(stayed, could_stay & self._last_time(c)) for c in conditions])

    def _first_stays(self, stage: np.ndarray, loss_and_win: tuple[np.ndarray, ...]) -> np.ndarray:
        """By the outcome of the last stage, and by the transition from the first."""
        design = self.design
        last_stage = design.context_stages[-1]
        is_whole = (stage == 0) & (np.roll(stage, -last_stage) == last_stage)
        reached = np.roll(self.context, -1, axis=1)
        is_known = is_whole & (reached != HIDDEN)
        even = self.transitions.sum(axis=3, keepdims=True) / design.context_stages.count(1)
        excess = (self.transitions - even)[design.block_index, self.context, self.choice, reached]
        is_known = is_known & ~np.isclose(excess, 0)
        common_and_rare = is_known & (excess > 0), is_known & (excess < 0)
        ended = [np.roll(each, -last_stage, axis=1) for each in loss_and_win]
        return _side_by_side([self._stays(tuple(e & t for t in common_and_rare)) for e in ended])

    def _follows(self, name: str) -> np.ndarray:
        ends = 0, len(self.design.arms) - 1
        pairs = zip(ends, self._low_and_high(self.outcomes[name]), strict=True)
        return _side_by_side(
            [_tally(self.choice == arm, self._is_free & self._last_time(was)) for arm, was in pairs]
        )

    def _shares(self, among: np.ndarray) -> np.ndarray:
        """Of each of the task's arms, when it was on offer."""
        design = self.design
        tallies = []
        for name in self.task.arms:
            could = among & (name in design.arms)
            arm = design.arms.index(name) if name in design.arms else 0
            if design.offered is not None:
                could = could & design.offered[:, arm]
            tallies.append(_tally(self.choice == arm, could))
        return _side_by_side(tallies)

    def _shares_in(self, context: str) -> np.ndarray:
        is_it = np.array([*(name == context for name in self.design.contexts), False])
        return self._shares(self._is_free & is_it[self.context])

    def _times(self) -> np.ndarray:
        kinds = [~np.isnan(self.rt)]
        if self.task.has_best:
            is_judged = self._is_free & (self.best != HIDDEN)
            is_best = self.choice == self.best
            kinds = [is_judged & is_best, is_judged & ~is_best]
        return _side_by_side([_quantiles(np.where(kind, self.rt, np.nan)) for kind in kinds])
