"""`gridsocl learners`."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

import gridsocl as gs


def register(commands: Any) -> None:
    commands.add_parser("learners", help="list the built-in learners").set_defaults(run=learners)


def learners(_: Namespace) -> None:
    groups = {"Learners": gs.learners.BASES, "Add-ons, which join with '+'": gs.learners.ADD_ONS}
    for title, kinds in groups.items():
        print(title)
        for name, kind in kinds.items():
            model, base = gs.Model(name), gs.learners.parts_of(name)[0]
            inherited = () if name == base else gs.Model(base).distributions
            own = [
                n + " (fixed)" * (n not in model.free)
                for n in model.distributions
                if n not in inherited
            ]
            needs = "".join(f"; needs --{rows}" for rows in model.rule.needs)
            print(
                f"  {name:17}{kind.__doc__}\n  {'':17}parameters: {', '.join(own) or 'none'}{needs}"
            )
        print()
    print("For your own, write a subclass of gridsocl.Learner and pass --learner FILE.py:CLASS.")
