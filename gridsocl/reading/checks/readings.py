"""The same few readings, tried on every column that has no role."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import permutations

import numpy as np
import pandas as pd

from gridsocl.data import MAX_ARMS
from gridsocl.reading.checks.evidence import (
    AS_A_RULE,
    CLEAR_PER_ROW,
    Column,
    Evidence,
    determines,
    paired,
)
from gridsocl.reading.likelihood import learning
from gridsocl.reading.questions import Answer, Doubt, answer

Doubts = Iterator[Doubt]
MOST_KINDS = 5  # values, in a column that tells kinds of row apart
_FEWEST_IN_A_PART = 4  # rows; fewer change little, and often agree by chance

# People and blocks.
_SHORTEST_SITTING = 50  # rows; hardly anyone comes to a lab for fewer
_LONGEST_BLOCK = 100  # rows; longer stretches are more often people
_MOST_LONG_BLOCKS = 8  # that one person is likely to play, if each could be a sitting
_NEARLY_ALL = 0.8  # of the longest part, which equal parts keep in spite of misses
_CARRIES_ON = 2.0  # nats lost at each cut, which show that one person learned across them
_COHORT_HINT = 2  # clear gains, for stretches that would add several people
_NEUTRAL_PARTS = 3  # equal parts, which hint one clear gain; fewer hint a nat less, more a nat more
_COUNTS_UP = 0.7  # of the rows, on which a count rises by one

# Cues and sides.
_MOST_EMPTY_CUES = 0.1  # of the rows
_MOST_IMBALANCE = 1.5  # times the rarest cue's rows, which the commonest stays under if dealt
_MOST_EXTRA_REPEATS = 0.15  # of the rows, beyond those on which a shuffled cue would repeat
_MOST_CYCLE_REPEATS = 0.1  # of the rows, on which cues that come in a cycle repeat
_LEAD_OVER_LATE = 0.5  # clear gains, by which a cue beats itself a row late
_SCHEDULE_WEIGHT = 0.5  # of its gain; a schedule fits as well as its cue, which is what was seen
_MOST_SIDES = 4  # since every order of their columns is tried
_MOST_SIDE_BIAS = 0.2  # of the rows, by which a stimulus may be off half of them on one side

# Forced and missed trials.
_ROWS_PER_LABEL = 4  # on average; a column with fewer is a measurement, such as a time
_MOST_LABELS = 100  # values; a column with more is a measurement too
_FEWEST_UNMARKED = 20  # rows, to tell that they are not at chance too
_MOST_MISSED = 0.35  # of the rows; a lab would not keep someone who missed more
_MOST_CODED_MISSES = 0.2  # of the rows, where a reward of 0 is itself the code for a miss
_LEAST_CHANCE = 1e-6  # of unpaid rows, so that the choices can still say that they were real

# Losses and bonuses.
_FEWEST_ZEROS = 0.1  # of the rows, in a column of amounts that are not negative
_LOSS_HINT = 2  # clear gains, since little but a loss is now negative and now nothing
_BONUS_HINT = -1  # clear gains, since a bonus is rare and has look-alikes
_LEAST_SPREAD = 0.25  # of the reward's sd; a column with less would hardly change it

_GIVES_AWAY = " But it gives the reward away. If a cue, block or side lies behind it, name that."


def _tried(readings: dict[Callable[..., Doubts], str], table: Evidence) -> Doubts:
    for reading, option in readings.items():
        for column in () if table.options.rules_out(option) else table.columns:
            for doubt in reading(table, column):
                if reading in (_as_stretches, _as_cue) and column.is_answer:
                    yield Doubt(doubt.seen + _GIVES_AWAY, [], column.name, -np.inf)
                else:
                    yield doubt


def _judged(column: Column, seen: str, ways: list[Answer], gain: float, hint: float = 0) -> Doubts:
    """Ask if the gain is clear, with the nats that the layout hints. Suggest it if decisive."""
    if gain + hint > column.table.clear:
        yield Doubt(seen, ways, column.name, gain, is_even=gain < column.table.decisive)


def ways_to_part(table: Evidence, column: Column) -> list[Answer]:
    """The choices cannot tell people from blocks, so the length of the stretches orders the two."""
    blocks = table.sheet.adding("learning starts afresh with each", "block", column.name)
    people = table.sheet.adding("it tells people apart", "subject", column.name)
    length = len(table.at) / (np.count_nonzero(np.diff(column.codes)) + 1)
    if length < _SHORTEST_SITTING:
        return [blocks, people]
    count = paired(table.person, column.codes).max() + 1
    is_one_persons = count <= 2 or (length < _LONGEST_BLOCK and count <= _MOST_LONG_BLOCKS)
    ways = [people, blocks] if table.lacks_ids and not is_one_persons else [blocks, people]
    if table.sheet.subjects and not table.sheet.session:
        ways.append(answer("it tells each person's visits apart", session=column.name))
    return ways


def ways_to_alternate(table: Evidence, column: Column) -> list[Answer]:
    cues = table.sheet.adding("each is a cue with its own values", "context", column.name)
    people = table.sheet.adding("it tells people apart", "subject", column.name)
    return [cues] if table.sheet.subjects else [cues, people]


def _as_stretches(table: Evidence, column: Column) -> Doubts:
    """People or blocks. With no ids, only learning that carries on rules people out."""
    if column.comes_back or column.has_fractions or column.takes_turns:
        return
    cuts = np.flatnonzero(np.diff(column.codes))
    is_each_once = len(cuts) < len(column.texts) <= len(table.at) / _SHORTEST_SITTING
    is_counted_through = (np.diff(table.parsed.trial[table.at])[cuts] > 0).all()
    person = table.person
    is_cohort = False
    if table.lacks_ids and is_each_once and not is_counted_through:
        person = paired(table.person, column.codes)
        more = person.max() - paired(table.person).max()
        hint = _COHORT_HINT * table.clear + _CARRIES_ON * more if more > 1 else table.clear
        is_cohort = more > 1 and _are_equal(np.bincount(person))
    elif table.options.rules_out("block") or column.sizes.mean() < _FEWEST_IN_A_PART:
        return
    else:  # Two equal halves are often just labels, and many equal parts seldom are.
        is_planned = column.cuts.any() and _are_equal(column.sizes)
        hint = (table.clear + min(len(column.texts) - _NEUTRAL_PARTS, 1)) * is_planned
    seen = f"{column.name!r} cuts the rows into stretches, which may be learned apart."
    gain = table.gain_apart(column.codes, person=person)
    for doubt in _judged(column, seen, ways_to_part(table, column), gain, hint):
        yield doubt._replace(is_even=False) if is_cohort else doubt


def _are_equal(sizes: np.ndarray) -> bool:
    return sizes.min() > _NEARLY_ALL * sizes.max()


def _as_count(table: Evidence, column: Column) -> Doubts:
    """Blocks that only a count marks. A column of labels would say more, so this comes last."""
    steps = table.steps(column.numbers)
    if np.mean(steps == 1) > _COUNTS_UP and (is_back := steps < 0).any():
        seen = f"{table.on(is_back)} {column.name!r} counts anew, as for a new block or person."
        first = f"{column.name}={np.nanmin(column.numbers):g}"
        gain = table.gain_apart(pd.Series(is_back).groupby(table.track).cumsum().to_numpy())
        starts = answer("they are blocks", block_start=first)
        for doubt in _judged(column, seen, [starts], gain, hint=table.clear):
            yield doubt._replace(weight=-np.inf)


def _as_cue(table: Evidence, column: Column) -> Doubts:
    """A cue steers its own trial. A schedule, which rewards reveal, fits as well a row late."""
    is_coarse = column.sizes.mean() >= _FEWEST_IN_A_PART
    if not (column.comes_back and is_coarse) or column.is_empty.mean() > _MOST_EMPTY_CUES:
        return
    seen = f"The values of {column.name!r} take turns, and each seems a problem of its own."
    ways = ways_to_alternate(table, column)
    shares = np.bincount(column.codes) / len(column.codes)
    repeats = 1 - column.cuts[table.follows].mean()
    repeats_if_shuffled = shares @ shares
    is_balanced = shares.max() < _MOST_IMBALANCE * shares.min()
    is_dealt = is_balanced and repeats < repeats_if_shuffled + _MOST_EXTRA_REPEATS
    may_deal_arms = is_dealt and table.parsed.offered is None
    has_own_arms = may_deal_arms and determines(table.choice, column.codes)
    if has_own_arms and pd.Series(table.choice).groupby(column.codes).nunique().min() > 1:
        yield Doubt(seen, ways, column.name, table.clear)
    elif not column.restates and (gain := table.gain_apart(column.codes)) > table.clear:
        late = np.where(table.follows, column.codes[table.before], column.codes)
        is_cycle = repeats < _MOST_CYCLE_REPEATS  # which is the same a row late
        if is_cycle or gain > table.gain_apart(late) + _LEAD_OVER_LATE * table.clear:
            gain -= column.leak(column.codes == 0)
            if column.has_fractions:
                gain *= _SCHEDULE_WEIGHT
            is_even = not is_dealt and column.may_betray_choice
            yield from _evenly_if(is_even, _judged(column, seen, ways, gain))


def _evenly_if(is_even: bool, doubts: Doubts) -> Doubts:
    return (doubt._replace(is_even=doubt.is_even or is_even) for doubt in doubts)


def _marks(column: Column) -> Iterator[tuple[str, np.ndarray]]:
    """Each value of a column of kinds, and all but its usual one; or else its ends and gaps."""
    codes = set(column.codes[column.is_empty])
    if len(column.texts) <= MOST_KINDS:
        codes = set(range(len(column.texts)))
    elif len(column.texts) > min(len(column.codes) / _ROWS_PER_LABEL, _MOST_LABELS):
        numbers = np.nan_to_num(column.numbers)
        codes |= set(column.codes[[numbers.argmin(), numbers.argmax()]])
    marks = {f"{column.name}={column.texts[code]}": column.codes == code for code in codes}
    if 2 < len(column.texts) <= MOST_KINDS:
        usual = np.bincount(column.codes).argmax()
        marks[f"{column.name}!={column.texts[usual]}"] = column.codes != usual
    for mark, is_marked in marks.items() if column.cuts.any() else ():
        if is_marked.sum() >= _FEWEST_IN_A_PART and np.sum(~is_marked) >= _FEWEST_UNMARKED:
            yield mark, is_marked


def _as_forced(table: Evidence, column: Column) -> Doubts:
    for mark, is_marked in _marks(column):
        # Amounts that only one arm brings would seem to force it.
        is_varied = np.ptp(table.choice[is_marked]) > 0 or len(column.texts) == 2
        if is_varied and not column.restates:
            seen = f"On the {is_marked.sum():,} rows with {mark}, the choices look random."
            gain = table.gain(at_chance=is_marked) - column.leak()
            forced = answer("they were forced", forced=mark)
            is_even = column.may_betray_choice
            if not column.comes_back:  # Practice gains as much, unless learning carries on from it.
                as_practice = table.gain_apart(column.codes, at_chance=is_marked)
                is_even |= gain < as_practice + table.decisive
            yield from _evenly_if(is_even, _judged(column, seen, [forced], gain))


def _as_missed(table: Evidence, column: Column) -> Doubts:
    """Rows that pay nothing or have an empty cell, and whose choices are at chance or a default."""
    # Where a column names the arm that won, any other pays nothing. A flag's 0 and 1 name no arm.
    names_winner = set(column.texts) <= set(table.arms) and set(column.texts) != {"0", "1"}
    for mark, is_marked in () if names_winner else _marks(column):
        chance = table.parsed.outcomes.always_pays_nothing(table.of_all_rows(is_marked))
        if is_marked.mean() > _MOST_MISSED or not (chance < 1 or column.is_empty[is_marked].all()):
            continue
        choices = table.choice[is_marked]
        is_default = np.ptp(choices) == 0
        if choices.max() < 0:
            is_possible = chance < 1 and table.options.said.get("blank") != "unseen"
        else:
            # An empty time may just mark the arm of not pressing.
            is_arm = is_default and is_marked[table.choice == choices[0]].mean() > AS_A_RULE
            has_own_pay = not table.reward[is_marked].any() and table.reward[~is_marked].all()
            is_seldom = is_marked.mean() < _MOST_CODED_MISSES
            is_code = has_own_pay and is_seldom and np.ptp(table.reward[~is_marked])
            is_possible = not is_arm and (is_code or not column.restates)
        if is_possible:
            starts_streak = (table.follows & ~is_marked[table.before])[is_marked]
            chance_of_streaks = chance ** starts_streak.mean()  # Each streak counts once.
            gain = -np.log(max(chance_of_streaks, _LEAST_CHANCE))
            unpaid = np.where(is_marked, np.nan, table.reward)
            gain += table.gain(at_chance=is_marked, reward=unpaid)
            surprise_if_alike = (len(choices) - 1) * np.log(len(table.arms))
            gain += is_default * min(surprise_if_alike, table.clear)
            seen = f"On the {is_marked.sum():,} rows with {mark}, the trials look missed."
            doubts = _judged(column, seen, [answer("they were missed", missed=mark)], gain)
            yield from _evenly_if(column.may_mark_correct, doubts)


def _as_outcome(table: Evidence, column: Column) -> Doubts:
    """A loss or a bonus that the reward leaves out."""
    amounts = np.nan_to_num(column.numbers)
    is_negative = amounts.max() <= 0
    is_amount = is_negative or (amounts.min() == 0 and np.mean(amounts == 0) > _FEWEST_ZEROS)
    is_taken = column.name in (table.sheet.structure.outcomes or {}).values()
    if not (is_amount and column.is_numeric and column.comes_back) or is_taken or column.restates:
        return
    if not table.is_seen.any() or amounts.std() < _LEAST_SPREAD * np.nanstd(table.reward):
        return
    loss_hint = 0 if amounts.all() else _LOSS_HINT
    hint_by_sign = {"": loss_hint} if is_negative else {"-": 0, "+": _BONUS_HINT}
    for sign, hint in hint_by_sign.items():
        added = -amounts if sign == "-" else amounts
        if _is_counted_already(table, added) or (sign == "+" and not table.shows_learning):
            continue
        kind = "bonus" if sign == "+" else "loss"
        counted = table.sheet.adding(f"it is a {kind} to count", "reward", sign + column.name)
        apart = answer("it is learned from apart", outcome=f"{kind}={column.name}")
        seen = f"The column {column.name!r} seems to hold outcomes that the reward leaves out."
        # With two arms, the other's outcome fits much as a loss does, and is more often logged.
        handicap = table.clear * column.is_like_reward
        gain = table.gain(reward=table.reward + added) - handicap
        yield from _judged(column, seen, [counted, apart], gain, hint * table.clear + handicap)


def _is_counted_already(table: Evidence, added: np.ndarray) -> bool:
    """Whether the reward varies less without it, or some column holds what is then left."""
    amounts = added[table.is_seen]
    reward = table.reward[table.is_seen]
    parts = (part[table.at][table.is_seen] for part in table.parsed.outcomes.parts.values())
    rests = [each - amounts for each in (reward, *parts)]
    others = (column.numbers[table.is_seen] for column in table.columns)
    has_rest = any(np.allclose(other, rest) for other in others for rest in rests)
    return has_rest or (np.var(reward - amounts) < np.var(reward) and reward[amounts != 0].any())


def _as_forgone(table: Evidence, column: Column) -> Doubts:
    is_open = table.as_read.forgone is None and column.is_like_reward
    if is_open and table.as_read.offered.sum(axis=1).max() == 2 and not column.restates:
        seen = f"The choices seem to follow {column.name!r} too, as another arm's outcome."
        other = answer("it is what the other arm was shown to pay", forgone=column.name)
        hint = CLEAR_PER_ROW * column.is_empty[table.fitted].sum()  # Those rows do not change.
        yield from _judged(column, seen, [other], table.gain(forgone=column.numbers), hint)


def _as_side(table: Evidence, column: Column) -> Doubts:
    """It says which stimulus the first side held, and columns of the same stimuli say the rest."""
    if len(table.arms) > _MOST_SIDES or table.parsed.outcomes.offers or table.rows.stage.any():
        return
    moving = [c for c in table.columns if c.takes_turns and len(c.texts) <= MAX_ARMS]
    if column not in moving or column.restates:
        return
    alike = [c for c in moving if c.texts.isin(column.texts).any() and not c.restates]
    names = pd.Index(sorted({text for c in alike for text in c.texts}))
    held = {c.name: names.get_indexer(c.texts)[c.codes] for c in alike}
    others = [name for name in held if (held[name] != held[column.name])[table.fitted].all()]
    orders = [(column.name, *rest) for rest in permutations(others, len(table.arms) - 1)]
    layouts = {order: np.column_stack([held[name] for name in order]) for order in orders}
    is_pair = len(column.texts) == len(table.arms) == 2
    is_balanced = is_pair and abs(column.codes.mean() - 0.5) < _MOST_SIDE_BIAS
    if is_balanced and not (others or column.is_empty.any() or column.is_answer):
        layouts[column.name,] = np.column_stack([column.codes, 1 - column.codes])
    for order, stimuli in layouts.items():
        has_twins = (np.diff(np.sort(stimuli[table.fitted])) == 0).any()  # on two sides at once
        if has_twins:
            continue
        rows = np.arange(len(stimuli))
        offered = np.zeros((len(rows), stimuli.max() + 1), bool)
        offered[rows[:, None], stimuli] = table.as_read.offered
        changes = {"choice": stimuli[rows, table.choice], "offered": offered}
        if (by_side := table.as_read.forgone) is not None:
            changes["forgone"] = np.full(offered.shape, np.nan)
            changes["forgone"][rows[:, None], stimuli] = by_side.reshape(len(rows), -1)
        gain = table.gain(**changes) - column.leak()
        sides = [f"{side}={name}" for side, name in zip(table.arms, order, strict=False)]
        seen = f"The choices fit better as sides, whose stimuli move as {column.name!r} says."
        yield from _judged(column, seen, [answer("that is what each side held", sides=sides)], gain)


def _as_reward(table: Evidence, column: Column) -> Doubts:
    """The column that has a reward's name may be a running total, or something else again."""
    shown = column.numbers[table.is_seen]
    if table.options.reward or not (column.takes_turns and len(shown)) or np.isnan(shown).any():
        return
    is_step = np.isclose(shown, table.steps(table.reward)[table.is_seen]).mean() > AS_A_RULE
    if is_step or not table.shows_learning:
        gain = np.inf if is_step else table.gain(reward=column.numbers) - table.decisive
        seen = f"The choices seem to follow {column.name!r}, not {table.sheet.rewards[0][0]!r}."
        yield from _judged(column, seen, [answer("that is the reward", reward=column.name)], gain)


def _as_choice(table: Evidence, column: Column) -> Doubts:
    """The column that has a choice's name may be the key, where another has what was chosen."""
    is_alike = len(column.texts) == len(table.arms) and not table.options.choice
    if is_alike and not (table.shows_learning or column.restates):
        gain = learning(table.as_read._replace(choice=column.codes), table.fitted) - table.decisive
        seen = f"The rewards seem to steer {column.name!r}, not {table.sheet.choice!r}."
        yield from _judged(column, seen, [answer("that is the choice", choice=column.name)], gain)


# Each has the option whose "none" turns it off. Stretches have two, and look at those themselves.
_RIVALS: dict[Callable[..., Doubts], str] = {
    _as_stretches: "",
    _as_count: "block",
    _as_cue: "context",
    _as_forced: "forced",
    _as_outcome: "outcome",
    _as_forgone: "forgone",
    _as_side: "sides",
}
# Misses blur what a column restates, and any misreading can hide the learning that the last need.
READINGS = (
    partial(_tried, {_as_missed: "missed"}),
    partial(_tried, _RIVALS),
    partial(_tried, {_as_reward: "reward", _as_choice: "choice"}),
)
