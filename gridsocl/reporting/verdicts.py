"""Which learner each comparison puts first, and whether its numbers are enough to say so."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd
from scipy import stats

from gridsocl.analysis import Comparison, GroupComparison, HeldOutComparison
from gridsocl.analysis.clusters import independent_units
from gridsocl.analysis.criteria import CRITERIA, EVIDENCE
from gridsocl.analysis.rivals import AS_GIVEN, NEAR_ZERO, width_label
from gridsocl.reporting.wording import listed, people, probability

CLEAR_NATS = 3.0  # a Bayes factor of 20
_CLEAR_EXCEEDANCE = 0.95
_UPPER_LEVEL = 0.97  # of a 94% interval
_POINTS_PER_NAT = 2  # of AIC or BIC
_OTHER_PRIORS = {
    NEAR_ZERO: ", which expect a small value of any rate or weight that not every learner has",
    width_label(2): ", which are more spread out",
}

RULE = (
    "A comparison was called clear if its leader had a protected exceedance probability of "
    f"{_CLEAR_EXCEEDANCE:g}; or, for one person and for populations, a lead of {CLEAR_NATS:g} nats "
    "over every rival. A lead in predicting left-out people or held-out data also had to have a "
    "94% interval above 0. The details are for the leader of the first clear comparison, in the "
    "order above, or of the first if none was clear."
)
RULE_FOR_ONE = (
    f"A comparison was called clear if its leader was {CLEAR_NATS:g} nats ahead of every rival. "
    "The details are for the leader of the first clear comparison, in the order above, or of the "
    "first if none was clear."
)
RULE_FOR_HELD_OUT = "On held-out data, a lead was instead clear if its 94% interval was above 0."


class Verdict(NamedTuple):
    """One comparison's leader. Of learners that tie, it is the one that was named first."""

    leader: str
    is_clear: bool
    text: str
    caveats: tuple[str, ...] = ()  # clauses, on what other priors or another criterion change


class _Repeat(NamedTuple):
    """The comparison again, under other priors or by some criterion."""

    setting: str  # what was changed
    when: str  # the start of a sentence
    criterion: str
    table: pd.DataFrame  # with each learner's `gap` to the best, in nats


def _first_two(scores: pd.Series) -> tuple[str, str, float]:
    """The leader, the runner-up and the gap between them."""
    first, second = scores.sort_values(ascending=False, kind="stable").index[:2]
    return first, second, float(scores[first] - scores[second])


def _size(gap: float, criterion: str = EVIDENCE) -> str:
    """Of a gap in nats, in the criterion's units. It is never rounded up to a clear one."""
    factor, units = (1, "nats") if criterion == EVIDENCE else (_POINTS_PER_NAT, "points")
    if gap < CLEAR_NATS and round(factor * gap, 1) == factor * CLEAR_NATS:
        return f"just under {factor * CLEAR_NATS:g} {units}"
    return f"{factor * gap:,.1f} {units}"


def _ahead(first: str, second: str, gap: float, criterion: str = EVIDENCE) -> str:
    if round(gap, 1) == 0:
        return f"{first} and {second} are tied"
    return f"{first} is ahead of {second} by {_size(gap, criterion)}"


def _exceedance(value: float) -> str:
    """It is never rounded up to a clear one."""
    is_short = value < _CLEAR_EXCEEDANCE <= round(value, 2)
    return f"just under {probability(value)}" if is_short else probability(value)


def _ending(is_clear: bool) -> str:
    return "." if is_clear else ". That leaves no clear lead."


def _repeats(result: Comparison) -> Iterator[_Repeat]:
    if result.criterion == EVIDENCE:
        for priors, table in result.sensitivity().drop(AS_GIVEN).groupby("priors", sort=False):
            fitted = int(table["people"].iloc[0])
            when = f'Under the priors "{priors}"{_OTHER_PRIORS.get(str(priors), "")}'
            if fitted < result.data.sizes["subject"]:
                when += f", and with only {people(fitted)} fitted"
            if fitted:
                own = table.droplevel(0).rename(columns={"log_bayes_factor": "gap"})
                yield _Repeat("the priors", when, EVIDENCE, own)
    if result.has_maxima:
        others = result.criteria().drop(result.criterion)
        for name, table in others.groupby("criterion", sort=False):
            yield _Repeat("the criterion", f"By {CRITERIA[name]}", name, table.droplevel(0))


def _outcome(repeat: _Repeat, leader: str, is_of_one: bool) -> Verdict:
    """Who is first in a repeat, and by how much. In a tie, the `leader` keeps its place."""
    table = repeat.table.loc[[leader, *repeat.table.index.drop(leader)]]
    first, second, gap = _first_two(table["gap" if is_of_one else "frequency"])
    if is_of_one:
        is_clear = gap >= CLEAR_NATS
        text = _ahead(first, second, gap, repeat.criterion)
    else:
        chance = table.loc[first, "protected_exceedance"]
        is_clear = bool(chance >= _CLEAR_EXCEEDANCE)
        text = f"{first} leads with a protected exceedance of {_exceedance(chance)}"
    if not is_clear:
        text += ", which is no clear lead"
    if is_of_one and leader not in (first, second):
        behind = _size(abs(table.loc[leader, "gap"]), repeat.criterion)
        text += f", and {leader} is {behind} behind {first}"
    return Verdict(first, is_clear, text)


def _with_doubts(verdict: Verdict, result: Comparison) -> Verdict:
    """With each repeat that has another leader, or in which a clear lead is no longer clear."""
    text = verdict.text
    caveats = {}
    is_of_one = result.data.sizes["subject"] == 1
    which = "" if is_of_one else " person by person"  # since there may be other comparisons
    for repeat in _repeats(result):
        other = _outcome(repeat, verdict.leader, is_of_one)
        if other.leader != verdict.leader:
            caveats[repeat.setting] = f"the ranking rests on {repeat.setting}"
        elif verdict.is_clear and not other.is_clear:
            caveat = f"a change of {repeat.setting} can leave no clear lead{which}"
            caveats.setdefault(repeat.setting, caveat)
        else:
            continue
        text += f" {repeat.when}, {other.text}."
    return verdict._replace(text=text, caveats=tuple(caveats.values()))


def person_by_person(result: Comparison) -> Verdict:
    table = result.summary()
    count = result.data.sizes["subject"]
    by = CRITERIA[result.criterion]
    if count == 1:
        is_evidence = result.criterion == EVIDENCE
        scores = (
            table["log_evidence"] if is_evidence else -table[result.criterion] / _POINTS_PER_NAT
        )
        leader, second, gap = _first_two(scores)
        is_clear = gap >= CLEAR_NATS
        text = f"By {by} for this one person, {_ahead(leader, second, gap, result.criterion)}"
    else:
        leader = table["frequency"].idxmax()
        second = table["best_for"].drop(leader).idxmax()
        row = table.loc[leader]
        is_clear = bool(row["protected_exceedance"] >= _CLEAR_EXCEEDANCE)
        text = (
            f"Person by person, by {by}, {leader} fits best for {int(row['best_for']):,} of "
            f"{people(count)}, and {second} for {int(table.loc[second, 'best_for']):,}. The "
            f"probability that {leader} is the commonest in the population (protected exceedance) "
            f"is {_exceedance(row['protected_exceedance'])}"
        )
    return _with_doubts(Verdict(leader, is_clear, text + _ending(is_clear)), result)


def _are_behind(gaps: pd.Series, errors: pd.Series, numerical: pd.Series, units: int) -> bool:
    """Whether all but the best are behind it by more than their 94% intervals, over `units`."""
    best = gaps.idxmax()
    margins = stats.t.ppf(_UPPER_LEVEL, units - 1) * errors + numerical + numerical[best]
    return bool((-gaps > margins).drop(best).all())


def as_populations(result: GroupComparison) -> Verdict:
    table = result.summary()
    count = result.data.sizes["subject"]
    leader, second, gap = _first_two(table["log_evidence"])
    is_clear = bool(gap >= CLEAR_NATS + table.loc[[leader, second], "evidence_error"].sum())
    whose = "the population" if count > 1 else "a model with parameters for each session"
    text = f"By the evidence for {whose}, {_ahead(leader, second, gap)}"
    if count > 1:
        best, next_best, lead = _first_two(table["left_out"])
        columns = table["left_out_gap"], table["left_out_gap_se"], table["left_out_error"]
        predicts_better = _are_behind(*columns, count)
        is_clear = is_clear and best == leader and predicts_better
        text += (
            f". In predicting people who were left out, {_ahead(best, next_best, lead)} "
            f"(standard error {table.loc[next_best, 'left_out_gap_se']:,.1f})"
        )
        if not predicts_better:
            text += ", but another sample of people could put a rival ahead"
    return Verdict(leader, is_clear, text + _ending(is_clear))


def on_held_out_data(result: HeldOutComparison) -> Verdict:
    table = result.summary()
    parts = result.scores().index.to_frame(index=False)
    levels = independent_units(parts)
    units = len(parts[levels].drop_duplicates())
    leader, second, gap = _first_two(table["score"])
    is_clear = _are_behind(table["gap"], table["gap_se"], table["error"], units)
    text = (
        f"With each {result.by} held out in turn, {_ahead(leader, second, gap)} "
        f"(standard error {table.loc[second, 'gap_se']:,.1f})"
    )
    if "part" in levels:  # There are too few subjects for a standard error over them.
        text += ", which speaks only of those who were tested"
    return Verdict(leader, is_clear, text + _ending(is_clear))


def deciding(verdicts: Sequence[Verdict]) -> Verdict:
    """The first that is clear, or else the first."""
    return next((verdict for verdict in verdicts if verdict.is_clear), verdicts[0])


def headline(verdicts: Sequence[Verdict], learners: Sequence[str]) -> str:
    """What the comparisons come to. It names a winner only if none speaks for another learner."""
    leader = deciding(verdicts).leader
    clear = {verdict.leader for verdict in verdicts if verdict.is_clear}
    shown = f"The details below are for {leader}."
    if not clear:
        return f"These data do not show a clear winner among {listed(learners)}. {shown}"
    if any(verdict.leader != leader for verdict in verdicts):
        return f"The comparisons of {listed(learners)} do not agree on a winner. {shown}"
    beaten = listed(name for name in learners if name != leader)
    caveats = []
    if not all(verdict.is_clear for verdict in verdicts):
        caveats.append("not every comparison is clear")
    caveats += [caveat for verdict in verdicts for caveat in verdict.caveats]
    if caveats:
        return f"The learner {leader} did better than {beaten}, though {listed(caveats)}. {shown}"
    return f"The learner {leader} did clearly better than {beaten}. {shown}"
