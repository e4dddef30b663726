"""The findings that open the page: sentences made from the numbers, which claim no more."""

import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from gridsocl.analysis import GroupFit, against_chance
from gridsocl.reporting import study as steps
from gridsocl.reporting import verdicts
from gridsocl.reporting.meanings import directions, glossary
from gridsocl.reporting.methods import describe_left_out
from gridsocl.reporting.misfits import describe_check
from gridsocl.reporting.missing import many_missing
from gridsocl.reporting.recovery import describe_recovery
from gridsocl.reporting.settings import score_rewards_alike
from gridsocl.reporting.study import Study
from gridsocl.reporting.wording import (
    MOST_NAMED,
    NATS,
    brief,
    estimate,
    listed,
    people,
    probability,
    quantity_in_words,
    remark_in_words,
    share_estimate,
    subjects,
    term_in_words,
)

_LIKELY = 0.5  # a probability above which someone is called an outlier
_WIDE_RELIABILITY = 0.5  # an interval that spans both a poor and a good one


def _winner(study: Study) -> Iterator[str]:
    names = [model.learner for model in study.models]
    if found := study.verdicts:
        yield verdicts.headline(found, names)
        texts = [verdict.text for verdict in found]
        if in_nats := [position for position, text in enumerate(texts) if " nats" in text]:
            texts.insert(in_nats[0], NATS)
        yield from texts
        if not score_rewards_alike(study.models):
            yield (
                "These models assume different things of the payoffs. The evidence scores the "
                "rewards too, so a lead in it may not come from the choices."
            )
    elif len(names) > 1:
        yield f"The learners could not be compared. The details are for the first, {names[0]}."
    else:
        yield f"Only {names[0]} was fitted, so nothing here shows it to be better than a rival."


def _estimates(study: Study, rows: dict[str, Any], whom: str, where: str = "") -> Iterator[str]:
    values = listed(f"{name} = {estimate(row)}" for name, row in rows.items())
    yield f"{whom.capitalize()} had {values}{where}."
    first_arms = [trials.arms[0] for trials in study.cohort.values()]
    yield from directions(study.model, rows, whom, first_arms)
    yield from glossary(study.model, rows)


def _values(study: Study) -> Iterator[str]:
    free = study.model.free
    fits = study.results.get(steps.PEOPLE, {})
    if group := study.results.get(steps.GROUP):
        table = group.summary()
        rows = {name: table.loc[f"{name}_at_location"] for name in free}
        whom = "median person" if group.data.sizes["subject"] > 1 else "subject's typical session"
        where = ", at the predictors' average" if group.formulas else ""
        yield from _estimates(study, rows, f"the {whom}", where)
        yield from (remark_in_words(remark, free) for remark in group.remarks())
    elif len(fits) == 1 and free:
        (fit,) = fits.values()
        table = fit.summary()
        yield from _estimates(study, {name: table.loc[name] for name in free}, "this person")
        yield from (remark_in_words(remark, ()).rstrip(".") + "." for remark in fit.remarks(free))
    if len(fits) > 1 and (split := [s for s, fit in fits.items() if len(fit.modes()) > len(free)]):
        yield (
            f"The posterior of {subjects(split, MOST_NAMED)}, fitted alone, has separate modes, "
            "so a mean there may lie between them."
        )


def _excludes_zero(table: pd.DataFrame) -> pd.Series:
    return (table["hdi_low"] > 0) | (table["hdi_high"] < 0)


def _effect(name: str, row: Any, group: GroupFit) -> str:
    """One whose interval excludes 0."""
    parameter, _, term = name.partition(":")
    is_positive = row["hdi_low"] > 0
    higher = "higher" if is_positive else "lower"
    factor, _, level = term.removesuffix("]").partition("[T.")
    coding = group.coding.get(factor, "") if ":" not in term else ""
    reference = re.match(r"a factor, with .* against ([^;]*)", coding)
    if level and reference:
        claim = (
            f"{parameter} was {higher} where {factor} is {level} than where it is {reference[1]}"
        )
    elif coding.startswith("a score"):
        claim = f"{parameter} was {higher} at higher values of {factor}"
    else:
        sign = "positive" if is_positive else "negative"
        claim = f"the effect of {term_in_words(term)} on {parameter} was {sign}"
    own_terms = [
        n.partition(":")[2] for n in group.effects().index if n.startswith(f"{parameter}:")
    ]
    if any({*term.split(":")} < {*other.split(":")} for other in own_terms):
        claim += ", with the predictors that it interacts with at their reference level or 0"
    chance = probability(row["p_positive"] if is_positive else 1 - row["p_positive"])
    return (
        f"On average, {claim}. The effect is {estimate(row)}, and has that sign with a "
        f"probability of {chance}."
    )


def _effects(study: Study) -> Iterator[str]:
    if not (group := study.results.get(steps.GROUP)):
        return
    table = group.effects()
    if table.empty:
        if study.options.pooling["formula"]:
            yield (
                "No effect was tested, since the formula names no parameter of "
                f"{study.model.learner}. It has {listed(study.model.free)}."
            )
        return
    is_clear = _excludes_zero(table)
    for name, row in table[is_clear].head(MOST_NAMED).iterrows():
        yield _effect(str(name), row, group)
    if unclear := [
        f"the {quantity_in_words(str(name), study.model.free)} is {estimate(row)}"
        for name, row in table[~is_clear].iterrows()
    ]:
        yield (
            f"Not clear in either direction: {listed(unclear, most=MOST_NAMED)}. An interval that "
            "includes 0 does not show that there is no effect."
        )
    if is_clear.any() and len(table) > 1:
        yield (
            f"In all, the interval excludes 0 for {is_clear.sum()} of {len(table)} effects, with "
            "no correction for their number."
        )
    yield (
        "An effect is the change for one unit of a score, or from one level of a factor to another."
        " It is on the latent scale, where the parameter's prior has an sd of 1."
    )
    if group.data.sizes["subject"] == 1:
        yield "These are one subject's effects, and say nothing of other subjects."


def _reliabilities(group: GroupFit) -> Iterator[str]:
    table = group.reliability().rename(lambda name: quantity_in_words(name, group.model.free))
    values = listed(f"{share_estimate(row)} for {name}" for name, row in table.iterrows())
    text = f"Reliability from one {group.session} to another was {values}."
    if wide := list(table.index[table["hdi_high"] - table["hdi_low"] > _WIDE_RELIABILITY]):
        text += f" The interval is too wide to say whether {listed(wide, 'or')} is reliable."
    yield text


def _correlations(group: GroupFit) -> Iterator[str]:
    table = group.correlations()
    between = "people" if group.data.sizes["subject"] > 1 else "sessions"
    is_clear = _excludes_zero(table)
    pairs = pd.Series([f"{a} with {b}, {share_estimate(row)}" for (a, b), row in table.iterrows()])
    if is_clear.any():
        clear = listed(pairs[is_clear.to_numpy()], most=MOST_NAMED)
        yield f"Between {between}, these were correlated on the latent scale: {clear}."
    if not is_clear.all():
        unclear = listed(pairs[~is_clear.to_numpy()], most=MOST_NAMED)
        yield f"Between {between}, these were not clearly correlated either way: {unclear}."


def _differences(study: Study) -> Iterator[str]:
    if not (group := study.results.get(steps.GROUP)):
        return
    if group.session and group.data.sizes["subject"] > 1:
        yield from _reliabilities(group)
    if group.correlated:
        yield from _correlations(group)
    elif study.options.pooling["correlated"]:
        yield f"The learner {study.model.learner} has no two of the parameters to be correlated."
    if group.population.outliers:
        chances = group.outliers().sort_values(ascending=False, kind="stable")
        if likely := [f"{s} ({probability(p)})" for s, p in chances[chances > _LIKELY].items()]:
            yield (
                f"More likely than not to be an outlier: {subjects(likely, MOST_NAMED)}. Outliers "
                "stay in the analysis, and count for less in the group."
            )
        else:
            yield "Nobody is more likely than not to be an outlier."
    if len(moved := group.influential().index):
        what = (quantity_in_words(name, group.model.free) for name in moved.unique("quantity"))
        yield (
            f"One person alone moves the {listed(what, 'or', MOST_NAMED)} by more than its "
            f"posterior sd: {subjects(list(moved.unique('subject')), MOST_NAMED)}."
        )


def _chance(study: Study) -> Iterator[str]:
    if steps.CHANCE not in study.results:
        return
    gains = study.results[steps.CHANCE]
    learner = study.model.learner
    poor = list(gains.index[gains <= 0])
    weak = list(gains.index[(gains > 0) & (gains < verdicts.CLEAR_NATS)])
    if len(gains) == 1:
        how = "no better" if poor else "only a little better" if weak else "clearly better"
        yield (
            f"The learner {learner} fits {how} than random choice, with a log Bayes factor of "
            f"{brief(gains.iloc[0])}. A tie is 0, and 3 makes the data 20 times as probable."
        )
    else:
        clear = len(gains) - len(poor) - len(weak)
        text = (
            f"The learner {learner} fits clearly better than random choice (a Bayes factor over "
            f"20) for {clear:,} of {people(len(gains))}."
        )
        if weak:
            text += f" It fits only a little better for {subjects(weak, MOST_NAMED)}."
        if poor:
            text += f" It fits no better for {subjects(poor, MOST_NAMED)}."
        if weak or poor:
            text += " Nobody was excluded for that."
        yield text
    if 2 * len(poor) >= len(gains):
        yield from list(against_chance(study.results[steps.PEOPLE]))[1:]  # what to check


def _checks(study: Study) -> Iterator[str]:
    for step in (steps.CHECK, steps.SPLIT_CHECK):
        if step in study.results:
            yield describe_check(study.results[step])


def _gaps(study: Study) -> Iterator[str]:
    if fits := study.results.get(steps.PEOPLE):
        yield from many_missing({subject: fit.trials for subject, fit in fits.items()}, study.model)
    yield from describe_left_out(study, MOST_NAMED)
    for step, reason in study.refused.items():
        if step != steps.RIVALS or len(study.models) > 1:
            yield f'"{study.title_of(step)}" was not done. {reason}'


def findings(study: Study) -> dict[str, list[str]]:
    """Sentences by their topic. A topic with nothing to say is left out."""
    topics = {
        "Which learner": _winner,
        "Its parameters": _values,
        "Effects": _effects,
        "How people differ" if len(study.cohort) > 1 else "How sessions differ": _differences,
        "Against chance": _chance,
        "Checks": _checks,
        "What can be recovered": describe_recovery,
        "What is missing": _gaps,
    }
    return {topic: found for topic, tell in topics.items() if (found := list(tell(study)))}
