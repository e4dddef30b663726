"""Options that several subcommands share, and the objects they describe."""

from __future__ import annotations

import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path
from typing import Any

import gridsocl as gs
from gridsocl.errors import InputError
from gridsocl.files import atomic, check_destination

LEARNER_HELP = (
    "delta (default), asymmetric, random or wsls; add forgetting, sticky, lapse or bias with '+'"
)
_PICTURES = (".png", ".pdf", ".svg", ".jpg", ".jpeg", ".eps", ".tif", ".tiff")


def add_table_options(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", metavar="FILE", help="CSV, TSV or xlsx trial tables")
    parser.add_argument("--example", action="store_true", help="use the table that ships inside")
    add = parser.add_argument_group(
        "table", "Usual column names are found by themselves."
    ).add_argument
    add("--subject", metavar="COL", help="'none' if the table has no such column")
    add("--block", metavar="COL", action="append", help="resets beliefs and means; can repeat")
    add("--choice", metavar="COL")
    add("--reward", metavar="COL")
    add("--trial", metavar="COL", help="trial numbers, which are checked to be in order")
    add("--where", metavar="COL=VALUE", action="append", default=[], help="select rows; can repeat")
    add("--blank", choices=("missed", "unseen"), help="a trial with neither choice nor reward")
    add("--missing", metavar="CODE", action="append", help="a code for no response; can repeat")
    add("--arms", metavar="ARM", nargs="+", help="all the arms; any other choice is no response")


def add_model_options(parser: ArgumentParser, presets: tuple[str, ...] = ("paper",)) -> None:
    add = parser.add_argument_group(
        "model", "What is not given is scaled to the data."
    ).add_argument
    add("--preset", choices=presets)
    add(
        "--prior",
        metavar="NAME=PRIOR",
        action="append",
        default=[],
        help="such as 'alpha=beta(2, 2)', 'mu=norm(0, 10)' or beta=3; can repeat",
    )
    add("--q0", type=float, help="the initial belief")
    add("--sigma", type=float, help="the sd of Gaussian rewards")
    add("--reward-values", metavar="VALUE", nargs="+", help="such as -1 1, or Win=1 Loss=0")


def add_work_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("work").add_argument
    add("--tolerance", type=float, help="the largest numerical error allowed")
    add("--time-limit", type=float, metavar="SECONDS", help="for each subject (default 120)")
    add("--workers", type=int, help="processes (default: all cores)")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")


def add_output_options(parser: ArgumentParser, stores: bool = True) -> Any:
    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print JSON in place of a table")
    if stores:
        add("--out", metavar="FILE.h5", help="store the result")
    add("--csv", metavar="FILE.csv", help="write the summary as a tidy table")
    add("--plot", metavar="FILE.png", help="draw the result")
    return add


def note(text: str) -> None:
    print(text, file=sys.stderr)


def pairs(items: Iterable[str], option: str) -> list[tuple[str, str]]:
    split = [item.partition("=") for item in items]
    if bad := [name for name, sign, _ in split if not sign]:
        raise InputError(f"{option} takes NAME=VALUE, not {bad[0]!r}.")
    return [(name.strip(), value.strip()) for name, _, value in split]


def listed(items: list[str] | None) -> list[str] | None:
    """Values given one by one, or as a single list with commas."""
    return items[0].split(",") if items and len(items) == 1 else items


def as_number(text: str, option: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{option} needs a number, not {text!r}.") from None


def _reward_values(options: Namespace) -> dict[str, float]:
    split = [item.rpartition("=") for item in listed(options.reward_values) or []]
    return {word or value: as_number(value, "--reward-values") for word, _, value in split}


def check_outputs(options: Namespace) -> None:
    """Refuse now what would only fail, or destroy an input, after the work is done."""
    taken = {Path(name).resolve() for name in getattr(options, "files", [])}
    for option in ("out", "csv", "plot", "regressors", "draws"):
        if name := getattr(options, option, None):
            if (target := check_destination(name)) in taken:
                raise InputError(f"--{option} {name} would overwrite another file of this command.")
            taken.add(target)
    if (plot := getattr(options, "plot", None)) and Path(plot).suffix.lower() not in _PICTURES:
        raise InputError(f"--plot needs a name that ends in one of {', '.join(_PICTURES)}.")


def read_cohort(options: Namespace, extra_where: dict[str, str] | None = None) -> gs.Cohort:
    example = str(files("gridsocl") / "examples" / "demonstrator.csv")
    if bool(options.files) == options.example:
        raise InputError("Give a trial table, or --example.")
    where: dict[str, list[str]] = {}
    for column, value in pairs(options.where, "--where"):
        where.setdefault(column, []).append(value)
    names = ("subject", "block", "choice", "reward", "trial", "blank", "missing")
    cohort = gs.read_cohort(
        options.files or example,
        where={**where, **(extra_where or {})},
        arms=listed(options.arms),
        reward_values=_reward_values(options),
        **{name: getattr(options, name) for name in names},
    )
    for line in cohort.notes:
        note(line)
    return cohort


def model_settings(options: Namespace) -> dict[str, Any]:
    priors = dict(pairs(options.prior, "--prior"))
    if misplaced := {"learner", "q0", "sigma", "reward_values"} & set(priors):
        raise InputError(f"{misplaced.pop()} takes no prior. It has its own option.")
    values = list(_reward_values(options).values())
    # More than two words, or a sigma, means that the words only name Gaussian rewards.
    is_named = "=" in "".join(options.reward_values or [])
    is_gaussian = not values or (is_named and (len(set(values)) > 2 or options.sigma))
    settings = {"q0": options.q0, "sigma": options.sigma}
    settings["reward_values"] = None if is_gaussian else values
    return priors | {name: value for name, value in settings.items() if value is not None}


def make_model(
    options: Namespace, data: Any, learner: str, skipped: Iterable[str] = ()
) -> gs.Model:
    settings = {k: v for k, v in model_settings(options).items() if k not in skipped}
    if options.preset == "paper":
        return gs.Model.paper(learner, **settings)
    return gs.Model.from_data(data, learner, **settings)


def work_settings(options: Namespace) -> dict[str, Any]:
    settings = {name: getattr(options, name) for name in ("tolerance", "time_limit", "workers")}
    settings["client"] = options.scheduler
    return {name: value for name, value in settings.items() if value is not None}


def report_failures(failed: dict[str, str], succeeded: int) -> None:
    if not succeeded:
        subject, reason = next(iter(failed.items()))
        raise InputError(
            reason if len(failed) == 1 else f"No subject was fitted. {subject}: {reason}"
        )
    for subject, reason in failed.items():
        note(f"Subject {subject} was not fitted. {reason}")


def save_plot(result: Any, path: str) -> None:
    import matplotlib

    matplotlib.use("agg")
    with atomic(path) as temporary:
        result.plot().savefig(temporary, dpi=130)


def report_result(result: Any, options: Namespace) -> None:
    """Store, export, draw and print the result of an analysis."""
    if getattr(options, "out", None):
        result.save(options.out)
    if options.csv:
        gs.write_csv(result.summary().reset_index(), options.csv)
    if options.plot:
        save_plot(result, options.plot)
    print(json.dumps(result.to_dict()) if options.json else repr(result))
