"""The methods: what was done to which trials, in paragraphs that a paper can take."""

import platform
from collections.abc import Iterator, Sequence
from importlib.metadata import version

import numpy as np

from gridsocl.analysis import GroupFit
from gridsocl.analysis.criteria import CRITERIA
from gridsocl.analysis.own_statistics import as_statistics
from gridsocl.data import Trials, count_trials
from gridsocl.model import Model
from gridsocl.posterior import Posterior
from gridsocl.reporting import study as steps
from gridsocl.reporting.missing import count_marked, hidden_rows
from gridsocl.reporting.settings import assumptions, priors
from gridsocl.reporting.study import Study
from gridsocl.reporting.verdicts import RULE, RULE_FOR_HELD_OUT, RULE_FOR_ONE
from gridsocl.reporting.wording import EVIDENCE_COVERS, NATS, counted, listed, people, subjects

# The reader's notes that tell of something that it did to the data end in these words.
_CHANGES_IN_READING = "were left out.", "were kept.", "taken off their rewards."


def _span(counts: Sequence[int]) -> str:
    return (
        f"{min(counts):,}" if min(counts) == max(counts) else f"{min(counts):,} to {max(counts):,}"
    )


def describe_size(everyone: Sequence[Trials]) -> str:
    """Such as `20 people and 2,000 trials (100 each)`."""
    sizes = [count_trials(trials) for trials in everyone]
    each = f" ({_span(sizes)} each)" if len(sizes) > 1 else ""
    return f"{people(len(sizes))} and {counted(sum(sizes), 'trial')}{each}"


def _resets(study: Study) -> str:
    blocks = [len(trials.blocks) for trials in study.cohort.values()]
    if max(blocks) == 1:
        whose = "the" if study.is_of_one else "each person's"
        return f"Beliefs were never reset: {whose} trials were one block."
    told = f", as told by {listed(study.block_columns)}" if study.block_columns else ""
    each = "in all" if study.is_of_one else "a person"
    return f"Beliefs were reset at the start of each block{told} ({_span(blocks)} {each})."


def _others(model: Model, everyone: Sequence[Trials]) -> Iterator[str]:
    if watched := count_marked(everyone, lambda trials: trials.watched):
        shown = count_marked(
            everyone, lambda t: None if t.watched is None else t.watched & ~np.isnan(t.reward)
        )
        learns = "learned from them" if model.rule.graph.watches else "took no notice of them"
        yield (
            f"On {counted(watched, 'trial')} the person watched another's choice, whose reward was "
            f"shown on {f'{shown:,}' if shown else 'none'} of them. Those choices were not scored, "
            f"and {model.learner} {learns}."
        )
    if observed := count_marked(everyone, lambda trials: trials.by_observer):
        yield f"The observer's own {counted(observed, 'trial')} told only of what the arms paid."
    if forgone := count_marked(
        everyone, lambda t: None if t.forgone is None else np.isfinite(t.forgone).sum(axis=1) > 0
    ):
        learns = "learned from" if model.rule.graph.reads_forgone else "took no notice of"
        yield (
            f"Forgone rewards were shown on {counted(forgone, 'trial')}, and {model.learner} "
            f"{learns} them."
        )


def _structure(model: Model, everyone: Sequence[Trials]) -> Iterator[str]:
    contexts = max(len(trials.contexts) for trials in everyone)
    stages = max(max(trials.context_stages, default=0) for trials in everyone) + 1
    if stages > 1:
        chances = (
            "as given" if model.transitions else "inferred for each block from a uniform prior"
        )
        yield (
            f"A trial had {stages} stages and {contexts} contexts in all. A choice led to the next "
            f"stage's context, with chances {chances}."
        )
    elif contexts:
        yield f"Each of up to {contexts:,} contexts had its own arm means in each block."
    if model.outcomes:
        yield (
            f"The reward and {' and '.join(model.outcomes)} were taken to be independent given the "
            "choice, and the evidence covers them all."
        )
    if unfed := count_marked(everyone, _unfed):
        yield (
            f"On {counted(unfed, 'trial')} without feedback, the choice was scored and nothing was "
            "paid."
        )


def _unfed(trials: Trials) -> np.ndarray:
    """The trials without feedback, but for those of a stage that never has any."""
    if trials.feedback is None:
        return np.zeros(len(trials), bool)
    return trials.own & ~trials.feedback & trials.usual_feedback()


def _times(model: Model, everyone: Sequence[Trials]) -> Iterator[str]:
    if not model.rule.graph.is_timed:
        if any(trials.rt is not None for trials in everyone):
            yield "The response times were not modelled."
        return
    yield "Each choice and its time were scored together, by a drift diffusion's first passage."
    if untimed := sum((t.own & (True if t.rt is None else np.isnan(t.rt))).sum() for t in everyone):
        yield f"The {untimed:,} times that were missing were summed out exactly."
    if late := count_marked(everyone, lambda trials: trials.late):
        yield (
            f"The {late:,} trials that ran past the deadline were scored by the chance of that, "
            "and changed no belief."
        )


def _unseen(model: Model, fits: Sequence[Posterior]) -> Iterator[str]:
    everyone = [fit.trials for fit in fits]
    if hidden := count_marked(everyone, lambda trials: hidden_rows(trials, model)):
        parts = ["choice", "reward", *model.outcomes]
        if count_marked(everyone, lambda trials: trials.context_hidden):
            parts.append("context")
        ways = sorted({method for fit in fits for method in fit.methods.values()})
        yield (
            f"The {hidden:,} trials with a hidden {listed(parts, 'or')} were summed out "
            f"({' and '.join(ways)})."
        )
    else:
        yield "No choice or outcome of a person's own was hidden."
    is_timed = model.rule.graph.is_timed
    if missed := count_marked(everyone, lambda t: t.missed & ~t.late if is_timed else t.missed):
        yield (
            f"A response was missed on {counted(missed, 'trial')}. It was not scored, and changed "
            "no belief."
        )


def describe_task(model: Model, fits: Sequence[Posterior]) -> list[str]:
    """Whole sentences, on its structure and on what was watched, hidden or missed."""
    everyone = [fit.trials for fit in fits]
    found = [*_structure(model, everyone), *_others(model, everyone), *_times(model, everyone)]
    found += _unseen(model, fits)
    if model.rule.graph.checks:
        found.append(
            "A parameter point at which the learner became invalid had no likelihood, and the "
            "prior was not rescaled for that."
        )
    return found


def _sessions(group: GroupFit) -> Iterator[str]:
    count = group.data.sizes["visit"]
    yield (
        f"Each of the {count:,} sessions (by {group.session}) had its own parameters, normal "
        "around its subject's on that scale. The scales between sessions had the prior of the "
        "other scales, where no other is given above."
    )
    if group.data.sizes["subject"] > 1:
        yield (
            "Reliability was the share of a parameter's latent variance that lay between people, "
            "and not between their sessions."
        )


def _group(group: GroupFit) -> Iterator[str]:
    """Whole sentences, on its model, its sessions, its correlations and its design."""
    count = group.data.sizes["subject"]
    whom = people(count) if count > 1 else "one subject's sessions"
    yield (
        f"A hierarchical model of {whom} gave each parameter a normal population on its prior's "
        f"latent scale ({group.population}). It was computed by adaptive importance sampling, to a "
        f"numerical error of {group.error:.2g} sds."
    )
    if group.session:
        yield from _sessions(group)
    if group.correlated:
        yield (
            f"The correlations of {listed(group.correlated)} were fitted, under an "
            f"LKJ({group.population.correlation_shape:g}) prior."
        )
    if group.population.outliers:
        yield "Nobody was excluded as an outlier. Each person had a probability of being one."
    if group.formulas:
        design = "; ".join(f"{name} ~ {text}" for name, text in group.formulas.items())
        yield (
            f"Its design was {design}, with the effects' prior on the gap between two levels of a "
            "factor, or on one sd of a score."
        )
        yield from (f"The predictor {name} was {text}." for name, text in group.coding.items())


def describe_left_out(study: Study, most: int | None = None) -> Iterator[str]:
    """Whom any step left out, and why. It names at `most` so many for each reason."""
    for (reason, titles), names in study.left_out.items():
        is_total = all(step in titles for step in steps.FITTING if step in study.results)
        parts = "every analysis" if is_total else listed(f'"{study.title_of(t)}"' for t in titles)
        yield f"Left out of {parts}: {subjects(names, most)}. {reason}"


def _data(study: Study) -> Iterator[str]:
    yield f"The data were {describe_size(list(study.cohort.values()))}."
    notes = getattr(study.cohort, "notes", [])
    yield from (note for note in notes if note.endswith(_CHANGES_IN_READING))
    yield _resets(study)
    yield from describe_left_out(study)
    if steps.PEOPLE in study.results:
        if not study.left_out and len(study.cohort) > 1:
            yield "None of these people was left out."
        yield from describe_task(study.model, list(study.results[steps.PEOPLE].values()))


def _comparisons(study: Study) -> Iterator[str]:
    if not study.verdicts:
        return
    yield f"The learners were {listed(model.learner for model in study.models)}."
    if result := study.results.get(steps.RIVALS):
        by = CRITERIA[result.criterion]
        if result.data.sizes["subject"] == 1:
            yield f"They were compared by {by}."
        else:
            yield (
                f"They were compared person by person, by {by}, with random-effects selection "
                "(Stephan et al. 2009; Rigoux et al. 2014) and a prior count of "
                f"{result.prior_count:.3g} for each."
            )
        yield "The evidence was also found under other priors."
        if result.has_maxima:
            yield (
                "Minus half of AIC or BIC stood in for a log evidence, and BIC counted a person's "
                "choices."
            )
        yield from result.remarks()
    if result := study.results.get(steps.POPULATIONS):
        pooling = study.options.pooling
        design = ", each with the same design" if pooling["formula"] or pooling["session"] else ""
        if result.data.sizes["subject"] > 1:
            how = "as populations, by group evidence and by leaving out one person at a time"
        else:
            how = "by the evidence for a hierarchical model of the sessions"
        yield f"They were compared {how}{design}."
    if result := study.results.get(steps.HELD_OUT):
        yield "They were compared on held-out data."
        yield from result.remarks()
    yield RULE_FOR_ONE if study.is_of_one else RULE
    if study.is_of_one and steps.HELD_OUT in study.results:
        yield RULE_FOR_HELD_OUT


def _evidence(study: Study) -> Iterator[str]:
    if any(step in study.results for step in steps.FITTING):
        yield EVIDENCE_COVERS
        yield NATS


def _settings(study: Study) -> Iterator[str]:
    """What was neither fitted nor a prior. What holds for only some learners names them."""
    everyone = list(study.cohort.values())
    learners_of: dict[str, list[str]] = {}
    for model in study.models:
        for text in assumptions(model, everyone):
            learners_of.setdefault(text, []).append(model.learner)
    for text, names in learners_of.items():
        is_shared = len(names) == len(study.models)
        yield text if is_shared else f"For {listed(names)}, {text[0].lower()}{text[1:]}"


def _fits(study: Study) -> Iterator[str]:
    model = study.model
    statements = priors(model, list(study.cohort.values()))
    whose = "The" if study.is_of_one else "Each person's own"
    yield f"The learner {model.learner} had these priors: {'; '.join(statements)}."
    if fits := study.results.get(steps.PEOPLE):
        ways = {
            "at adapted quasi-random points" if f.solution.nodes is None else "on an adaptive grid"
            for f in fits.values()
        }
        yield (
            f"{whose} posterior was computed {listed(sorted(ways), 'or')}. The largest "
            "numerical error in a mean, sd or log evidence was "
            f"{max(fit.error for fit in fits.values()):.1g} posterior sds or nats."
        )
    if steps.CHANCE in study.results:
        yield f"{whose} evidence was set against that of choosing at random."
    if group := study.results.get(steps.GROUP):
        yield from _group(group)
    yield "Estimates are posterior means, with 94% highest-density intervals."


def _checks(study: Study) -> Iterator[str]:
    if result := study.results.get(steps.CHECK):
        is_pooled = steps.GROUP in study.results
        source = "their hierarchical posterior" if is_pooled else "their own posterior"
        whom = "the person" if study.is_of_one else "each person"
        yield f"A predictive check replayed {whom} {steps.DRAWS} times from {source}."
        yield from result.remarks()
        if own := as_statistics(study.options.checking.get("statistics")):
            averaged = "" if study.is_of_one else ", averaged over people"
            yield f"Its statistics included {listed(own)}{averaged}."
    if result := study.results.get(steps.SPLIT_CHECK):
        yield f"The check was also split by {listed(result.by)}."
    if result := study.results.get(steps.RECOVERY):
        yield from result.remarks()


def _software(study: Study) -> Iterator[str]:
    stack = ", ".join(f"{name} {version(name.lower())}" for name in ("NumPy", "SciPy", "Numba"))
    python = platform.python_version()
    yield f"The analysis used gridsocl {version('gridsocl')} (Python {python}, {stack})."


def methods(study: Study) -> list[str]:
    """Paragraphs, which tell only of the steps that were done."""
    parts = _data, _settings, _evidence, _comparisons, _fits, _checks, _software
    return [text for part in parts if (text := " ".join(part(study)))]
