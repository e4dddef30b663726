"""`gridsocl group` and `gridsocl compare`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import Any

import gridsocl as gs
from gridsocl.cli import options as shared
from gridsocl.errors import InputError


def register(commands: Any) -> None:
    parser = commands.add_parser("group", help="fit a hierarchical model, or contrast two cohorts")
    parser.add_argument("--learner", default="delta", help=shared.LEARNER_HELP)
    add = parser.add_mutually_exclusive_group().add_argument
    levels = {"nargs": 3, "metavar": ("COL", "FIRST", "SECOND")}
    add("--between", help="contrast two groups of people", **levels)
    add("--within", help="contrast two conditions of the same people", **levels)
    _add_shared(parser, ("paper", "hbayesdm"))
    parser.set_defaults(run=group)

    parser = commands.add_parser("compare", help="compare learners by their evidence")
    parser.add_argument("--learner", action="append", required=True, help=shared.LEARNER_HELP)
    parser.add_argument(
        "--widths", type=float, nargs="+", default=(0.5, 2), help="of the priors (default: 0.5 2)"
    )
    _add_shared(parser, ("paper",))
    parser.set_defaults(run=compare)


def _add_shared(parser: ArgumentParser, presets: tuple[str, ...]) -> None:
    shared.add_table_options(parser)
    shared.add_model_options(parser, presets)
    shared.add_work_options(parser)
    shared.add_output_options(parser)


def group(options: Namespace) -> None:
    shared.check_outputs(options)
    if split := options.between or options.within:
        cohorts = [shared.read_cohort(options, {split[0]: level}) for level in split[1:]]
    else:
        cohorts = [shared.read_cohort(options)]
    if options.preset == "hbayesdm":
        model, population = gs.Population.hbayesdm(
            options.learner, **shared.model_settings(options)
        )
    else:
        everyone = [trials for cohort in cohorts for trials in cohort.values()]
        model, population = shared.make_model(options, everyone, options.learner), gs.Population()
    shared.note(f"{model!r}\n{population!r}")
    work = shared.work_settings(options)
    if split:
        paired = bool(options.within)
        _report(
            gs.contrast(cohorts[0], cohorts[1], model, population, paired=paired, **work), options
        )
    else:
        _report(gs.fit_group(cohorts[0], model, population, **work), options)


def compare(options: Namespace) -> None:
    from gridsocl.learners import find_learner

    shared.check_outputs(options)
    cohort, models = shared.read_cohort(options), {}
    priors = {name for name, _ in shared.pairs(options.prior, "--prior")} - {"mu"}
    lacks = {learner: priors - set(find_learner(learner).parameters) for learner in options.learner}
    if unused := set.intersection(*lacks.values()):
        raise InputError(f"None of the learners has a parameter {unused.pop()}.")
    for learner, skipped in lacks.items():
        models[learner] = shared.make_model(options, cohort, learner, skipped)
        shared.note(repr(models[learner]))
    _report(
        gs.compare(cohort, models, widths=options.widths, **shared.work_settings(options)), options
    )


def _report(result: Any, options: Namespace) -> None:
    shared.report_failures(result.failed, succeeded=1)
    shared.report_result(result, options)
