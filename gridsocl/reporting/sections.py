"""What the page shows of each step: a few words on how to read it, its figure and its tables."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from gridsocl.data import count_trials
from gridsocl.learners.catalogue import parts_of, summary_of
from gridsocl.plots import plot_marginal
from gridsocl.plots.choices import plot_choices
from gridsocl.plots.style import panels
from gridsocl.posterior import Posterior
from gridsocl.reporting import study as steps
from gridsocl.reporting.equations import equations
from gridsocl.reporting.findings import findings
from gridsocl.reporting.meanings import glossary, meanings
from gridsocl.reporting.methods import describe_size, methods
from gridsocl.reporting.page import Picture, Section, Table
from gridsocl.reporting.settings import assumptions, priors
from gridsocl.reporting.study import Study
from gridsocl.reporting.wording import (
    EVIDENCE_COVERS,
    NATS,
    estimate,
    listed,
    quantity_in_words,
    remark_in_words,
    term_in_words,
)

_MOST_ROWS = 200  # of the table of one person's arms' means, beyond which it is left out
_MOST_POINTS = 12  # remarks on single people, after which nobody reads on
_COMPARISONS = steps.RIVALS, steps.POPULATIONS, steps.HELD_OUT
_CHECKS = steps.CHECK, steps.SPLIT_CHECK, steps.RECOVERY
_ON_EVIDENCE = f"{EVIDENCE_COVERS} It charges a learner for its flexibility. {NATS}"

# For each analysis: how to read it, and its figure's caption.
_GUIDES = {
    steps.RIVALS: (
        f"Each person is fitted alone under each learner. {_ON_EVIDENCE} The protected exceedance "
        "probability is that of being the commonest learner, allowing that all may be equally "
        "common.",
        "Left: each dot is a person, at 0 for the learner that fits them best. Middle and right: "
        "how common each learner is estimated to be, and how surely it is the commonest.",
    ),
    steps.POPULATIONS: (
        "Each learner is fitted to everyone at once, which does not punish a parameter that is "
        "small in everyone. The score is the log probability of each person's choices, as "
        "predicted from the other people. All is in nats, and higher is better.",
        "Each learner against the best, by the evidence and by the score on left-out people.",
    ),
    steps.HELD_OUT: (
        "The score is the log probability of choices that were held out of the fit, in nats. "
        "Higher is better.",
        "Each learner against the best, part by part and in all.",
    ),
    steps.GROUP: (
        "A typical value is that of the median person, or with one subject, of the median session. "
        "Standard deviations (sds) and effects are on the latent scale, where each parameter's "
        "prior is a standard normal. Shrunken estimates borrow strength from the rest of the data.",
        "The posterior of each quantity of the group, and the shrunken estimates around the "
        "typical value (dashed).",
    ),
    steps.CHECK: (
        "The fitted learner plays the task again. If it describes the data, their statistics "
        "should mostly lie within the intervals of its replays. Most are shares of choices: a stay "
        "repeats the last choice, and a win is a reward above the person's average in that block "
        "and context.",
        "The data, over the 94% intervals of the replays.",
    ),
    steps.SPLIT_CHECK: (
        "The same check, within each part of the design.",
        "The data of each part, over the 94% intervals of the replays.",
    ),
    steps.RECOVERY: (
        "Learners with known parameters play this design, and are fitted as the real data were. "
        "A parameter is recovered if its estimates follow the truth.",
        "Estimates and their 94% intervals against the truth. A cross is an interval that misses.",
    ),
}
# With one subject, a comparison has no figure, and none of the columns that are about people.
_OF_ONE_SUBJECT = {
    steps.RIVALS: _ON_EVIDENCE,
    steps.POPULATIONS: "The evidence, in nats, when each session has its own parameters.",
}
_NEED_PEOPLE = ["frequency", "exceedance", "protected_exceedance", "best_for", "share", "people"]
_NEED_PEOPLE += ["left_out", "left_out_error", "left_out_se", "left_out_gap", "left_out_gap_se"]
# The tables whose printed titles speak of the code, by how those start.
_RETITLED = {
    "Log evidence": "Each person's log evidence",
    "Maximum log likelihood": "Each person's maximum log likelihood",
    "How the predictors are coded": "How the predictors are coded",
}


def _in_words(figure: Figure, free: tuple[str, ...]) -> Figure:
    """With a group's quantities named on its axes as they are in the page's tables."""
    for ax in figure.axes:
        if ax.get_xlabel().startswith("effect on the latent scale"):
            terms = [term_in_words(tick.get_text()) for tick in ax.get_yticklabels()]
            ax.set_yticks(ax.get_yticks(), terms)
        ax.set_xlabel(quantity_in_words(ax.get_xlabel(), free))
        ax.set_ylabel(quantity_in_words(ax.get_ylabel(), free), wrap=True)
    return figure


def _side_by_side(table: pd.DataFrame) -> pd.DataFrame:
    """From rows whose last level is the parameter, an estimate in a column for each."""
    # `unstack(sort=False)` mislabels the columns of a selection, so the order is put back after.
    wide = table.apply(estimate, axis=1).unstack("parameter", fill_value="")
    return wide.loc[table.index.droplevel("parameter").unique(), table.index.unique("parameter")]


def _tables(result: Any) -> dict[str, pd.DataFrame]:
    """Those that it prints, with the ones that have a row for each person last."""
    tables = {}
    for title, table in result.sections().items():
        own = (words for start, words in _RETITLED.items() if title.startswith(start))
        tables[next(own, title)] = table
    if result.kind == "group":
        tables["Subjects, shrunken"] = _side_by_side(result.subjects())
        if result.session:
            tables["Sessions, shrunken"] = _side_by_side(result.by_session())
        if len(result.modes().index.unique("mode")) > 1:
            tables["The separate modes"] = result.modes()
    return dict(sorted(tables.items(), key=lambda item: "subject" in item[1].index.names))


def _for_one_subject(tables: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """A comparison's, less what is about people. A table by subject would repeat the summary."""
    return {
        title: table.drop(columns=_NEED_PEOPLE, errors="ignore").rename(columns={"rank": "Rank"})
        for title, table in tables.items()
        if "subject" not in table.index.names
    }


def _unused_design(study: Study) -> list[str]:
    in_words = {"formula": "the formula", "session": "the split into sessions"}
    unused = [words for name, words in in_words.items() if study.options.pooling[name]]
    if not unused:
        return []
    return [
        f"Here a person has one set of parameters for all their trials, so {listed(unused)} "
        "played no part."
    ]


def _analysis(study: Study, step: str) -> Section:
    result = study.results[step]
    free = study.model.free
    guide, caption = _GUIDES[step]
    is_of_lone_fits = step == steps.RIVALS or (step in _CHECKS and steps.GROUP not in study.results)
    unused = _unused_design(study) if is_of_lone_fits else []
    section = Section(study.title_of(step), text=[guide, *unused])
    tables = _tables(result)
    is_of_one = step in _COMPARISONS and result.data.sizes["subject"] == 1
    if is_of_one:
        tables = _for_one_subject(tables)
    if is_of_one and step in _OF_ONE_SUBJECT:
        section.text[0] = _OF_ONE_SUBJECT[step]
    else:
        section.pictures = [Picture.of(_in_words(result.plot(), free), caption)]
    section.tables = {title: Table.of(table, free) for title, table in tables.items()}
    if step == steps.GROUP:
        section.points = [remark_in_words(remark, free) for remark in result.remarks()]
    elif step != steps.SPLIT_CHECK:  # whose remarks are those of the whole check
        section.points = result.remarks()
    return section


def _learners(study: Study) -> Section:
    has_unfed = any(not trials.has_feedback.all() for trials in study.cohort.values())
    section = Section("The learners" if len(study.models) > 1 else "The learner")
    section.text = [
        "These equations are written out from the rule that was fitted. Each holds for every arm, "
        "and each update uses the values from before it. The probabilities of a choice are "
        "rescaled to the arms on offer."
    ]
    leader = study.model
    everyone = list(study.cohort.values())
    for model in sorted(study.models, key=lambda model: model is not leader):
        lines, symbols = equations(model.rule.graph, has_unfed)
        if model.rule.is_built_in:
            lines = {"In words": [" ".join(map(summary_of, parts_of(model.learner)))]} | lines
        if described := [name for names in meanings(model) for name in names]:
            lines["Parameters"] = glossary(model, described)
        lines["Priors"] = ["; ".join(priors(model, everyone))]
        given = assumptions(model, everyone)
        if model is not leader and given == assumptions(leader, everyone):
            given = [f"As for {leader.learner}."]
        lines["Taken as given"] = given
        section.equations.setdefault(model.learner, lines)
        section.points += [line for line in symbols if line not in section.points]
    if leader.rewards.given_mu is not None and any(trials.payoffs is None for trials in everyone):
        section.points.append("mu is an arm's true mean reward, which the learner does not know.")
    return section


def _example(study: Study) -> Section:
    subject, columns = study.results[steps.EXAMPLE]
    fits = study.results[steps.PEOPLE]
    text = f"This is subject {subject}, fitted alone with {study.model.learner}."
    if len(fits) > 1 and steps.CHANCE in study.results:
        text += " They are the median person by how much better than chance the learner fits."
    caption = (
        "Dots are the choices, on a shade that is darker the likelier the learner made that arm."
    )
    if study.model.rule.graph.belief:
        caption += " Below are its beliefs after each trial, with any doubt as 94% bands."
    picture = Picture.of(plot_choices(fits[subject], columns), caption)
    return Section(study.title_of(steps.EXAMPLE), text=[text], pictures=[picture])


def _arm_means(fit: Posterior) -> pd.DataFrame:
    """By block, context and arm, in place of names such as `mu[2,left]`."""
    trials = fit.trials
    places = trials.mean_names()
    situations = trials.situations()[[situation for situation, _ in places.values()]]
    labels = {}
    if len(trials.blocks) > 1:
        labels["block"] = [trials.blocks[block] for block, _ in situations]
    if trials.contexts:
        labels["context"] = [trials.contexts[context] for _, context in situations]
    labels["arm"] = [trials.arms[arm] for _, arm in places.values()]
    index = pd.MultiIndex.from_arrays(list(labels.values()), names=list(labels))
    return pd.DataFrame(fit.summary().loc[list(places)]).set_axis(index)


def _add_one_fit(section: Section, fit: Posterior, block_columns: list[str]) -> None:
    """The estimates. The arms' means are about the task, so they stand aside, or out if known."""
    means = fit.trials.mean_names()
    fixed = fit.model.distributions.keys() - set(fit.model.free)
    own = pd.DataFrame(fit.summary()).drop([*means, *fixed], errors="ignore")
    if len(own):
        section.tables["The learner's parameters"] = Table.of(own.rename_axis("parameter"))
    if fit.trials.payoffs is None and 0 < len(means) <= _MOST_ROWS:
        when = "" if fit.model.payoffs == "steady" else ", on a block's last trial"
        table = Table.of(_arm_means(fit))._replace(is_aside=True)
        section.tables[f"Each arm's true mean reward (mu){when}"] = table
        if len(block_columns) > 1 and len(fit.trials.blocks) > 1:
            section.points.append(f"A block's name joins its values of {listed(block_columns)}.")


def _people(study: Study) -> Section:
    fits = study.results[steps.PEOPLE]
    free = study.model.free
    alone = [] if study.is_of_one else ["Each person is fitted alone."]
    on_evidence = [] if steps.RIVALS in study.results else [f"{EVIDENCE_COVERS} {NATS}"]
    text = [*alone, *_unused_design(study), *on_evidence]
    section = Section(study.title_of(steps.PEOPLE), text=text)
    facts = {
        "trials": [count_trials(fit.trials) for fit in fits.values()],
        "log_evidence": [f"{fit.log_evidence:.2f}" for fit in fits.values()],
        "error": [f"{fit.error:.1g}" for fit in fits.values()],
    }
    if steps.CHANCE in study.results:
        facts["log Bayes factor against chance"] = list(study.results[steps.CHANCE])
    if len(fits) == 1:
        (fit,) = fits.values()
        _add_one_fit(section, fit, study.block_columns)
    elif free:
        table = fits.summary().set_index(["subject", "parameter"])
        own = _side_by_side(table[table.index.isin(free, "parameter")])
        section.tables["Posterior means, with 94% intervals"] = Table.of(own)
    index = pd.Index(list(fits), name="subject")
    section.tables["How well the learner fits"] = Table.of(pd.DataFrame(facts, index))
    if free and len(fits) == 1:
        figure, axes = panels(len(free))
        for name, ax in zip(free, axes, strict=True):
            plot_marginal(fit, name, ax)
        section.pictures = [Picture.of(figure, "The posterior of this person's parameters.")]
    elif free:
        section.pictures = [Picture.of(fits.plot(), "Each person's mean and 94% interval.")]
    remarks = {
        subject: " ".join(remark_in_words(remark, ()) for remark in fit.remarks(free))
        for subject, fit in fits.items()
    }
    points = [f"Subject {subject}: {text}" for subject, text in remarks.items() if text]
    section.points += points[:_MOST_POINTS]
    if more := len(points[_MOST_POINTS:]):
        section.points.append(f"There are such remarks on {more:,} more.")
    return section


def _results(study: Study) -> Iterator[Section]:
    own = {steps.EXAMPLE: _example, steps.PEOPLE: _people}
    comparisons = _COMPARISONS if study.models[1:] else ()
    for step in (steps.EXAMPLE, *comparisons, steps.GROUP, steps.PEOPLE, *_CHECKS):
        if step in study.refused:
            yield Section(study.title_of(step), skipped=study.refused[step])
        elif step in study.results:
            yield own[step](study) if step in own else _analysis(study, step)


def sections(study: Study) -> list[Section]:
    """The whole page, from the findings to the methods."""
    size = f"The data were {describe_size(list(study.cohort.values()))}."
    key = "An estimate is a posterior mean, with its 94% interval in brackets."
    return [
        Section("Findings", topics=findings(study), points=[key]),
        _learners(study),
        *_results(study),
        Section("What was read", text=getattr(study.cohort, "notes", None) or [size]),
        Section("Methods", text=methods(study)),
    ]
