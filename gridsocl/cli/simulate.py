"""`gridsocl simulate`."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

import gridsocl as gs
from gridsocl.cli import options as shared
from gridsocl.errors import InputError


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "simulate",
        help="write a table of simulated learners",
        description="Parameters that are not set are drawn from the paper's priors.",
    )
    add = parser.add_argument
    add("--learner", action="append", help=shared.LEARNER_HELP)
    add("--alpha", type=float, help="short for --prior alpha=VALUE")
    add("--beta", type=float, help="short for --prior beta=VALUE")
    add("--mu", type=float, nargs="+", help="each arm's mean reward")
    add("--arms", metavar="ARM", nargs="+")
    add("--trials", type=int, default=40, help="in each block (default 40)")
    add("--blocks", type=int, default=1)
    add("--subjects", type=int, default=1)
    for what in ("choices", "rewards", "both"):
        add(
            f"--hide-{what}",
            type=float,
            default=0,
            metavar="N",
            help="a count, or a fraction below 1",
        )
    add("--offered", type=int, metavar="N", help="how many arms are on offer on each trial")
    add("--forgone", action="store_true", help="show what the other offers paid")
    add("--payoffs", nargs=1, metavar="KIND", help="steady, drift, reversal or one-good-arm")
    add("--seed", type=int, default=0)
    add("--out", metavar="FILE.csv", help="default: standard output")
    shared.add_model_options(parser)
    parser.set_defaults(run=simulate)


def simulate(options: Namespace) -> None:
    import numpy as np
    import pandas as pd

    shared.check_outputs(options)
    if options.subjects < 1 or options.seed < 0:
        raise InputError("--subjects is at least 1, and --seed at least 0.")
    if options.payoffs and not shared.kind_of_payoffs(options):
        raise InputError(f"There is no kind of payoffs called {options.payoffs[0]!r}.")
    learner = shared.learner_of(shared.one_learner(options))
    fixed = {name: v for name in ("alpha", "beta") if (v := getattr(options, name)) is not None}
    model = gs.Model.paper(learner, **shared.model_settings(options, learner) | fixed)
    amounts = {what: getattr(options, f"hide_{what}") for what in ("choices", "rewards", "both")}
    hide = {what: int(amount) if amount >= 1 else float(amount) for what, amount in amounts.items()}
    design = {"arms": shared.listed(options.arms), "blocks": options.blocks, "mu": options.mu}
    design |= {"offered": options.offered, "forgone": options.forgone}
    rng, tables = np.random.default_rng(options.seed), {}
    for subject in range(1, options.subjects + 1):
        played = gs.simulate(model, options.trials, seed=rng, **design)
        truth: dict[str, Any] = {f"true_{n}": played.parameters[n] for n in model.distributions}
        if model.earlier:
            counts = np.array([played.parameters[name] for name in played.trials.earlier_names()])
            truth["true_earlier"] = counts[played.trials.block_index]
        tables[subject] = gs.censor(played.trials, seed=rng, **hide).to_frame().assign(**truth)
    table = pd.concat(tables, names=["subject", None]).reset_index(0, drop=options.subjects == 1)
    if options.out:
        gs.write_csv(table.reset_index(drop=True), options.out)
    else:
        print(table.to_csv(index=False), end="")
