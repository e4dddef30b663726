"""`gridsocl asteroids play` and `gridsocl asteroids replay`."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

import gridsocl as gs
from gridsocl.cli import options as shared


def register(commands: Any) -> None:
    parent = commands.add_parser("asteroids", help="the asteroid-mining study")
    actions = parent.add_subparsers(required=True, metavar="ACTION")
    parser = actions.add_parser("play", help="play the game in a window")
    add = parser.add_argument
    add("--log", default="asteroid_shots.csv", help="appended to (default: %(default)s)")
    add("--participant", default="1")
    add("--arms", type=int, default=12)
    add("--shots", type=int, default=24)
    add("--repeats", type=int, default=2, help="zones for each of the five conditions")
    add("--best-arm", choices=("inferred", "stated"), default="inferred")
    add("--seed", type=int, help="default: a new game each time")
    parser.set_defaults(run=play)

    parser = actions.add_parser("replay", help="run the models through a log's zones")
    parser.add_argument("files", nargs=1, metavar="LOG.csv")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--csv", metavar="FILE.csv", help="write the table")
    parser.set_defaults(run=replay)


def _task(arms: int, shots: int, **settings: Any) -> Any:
    return gs.asteroids.Task(arms, arms // 4, shots, teacher_steps=3 * shots, **settings)


def play(options: Namespace) -> None:
    from gridsocl.asteroids.game import Game
    from gridsocl.asteroids.window import Window

    task = _task(options.arms, options.shots, best_arm=options.best_arm)
    Window(Game(task, options.log, options.participant, options.repeats, options.seed)).show()
    shared.note(f"The shots are in {options.log}.")


def replay(options: Namespace) -> None:
    shared.check_outputs(options)
    log = gs.asteroids.read_log(options.files[0])
    data = gs.asteroids.training_set(_task(log.payoffs.shape[1], log.shots.arm.shape[2]))
    estimators = gs.asteroids.standard_estimators(data)
    models = {
        f"{solver} {name}": (player, estimator)
        for solver, player in gs.asteroids.PLAYERS.items()
        for name, estimator in estimators.items()
    }
    table = gs.asteroids.replay(log, models, max(options.seeds, 1))
    if options.csv:
        gs.write_csv(table, options.csv)
    wide = table.set_index(["level", "model", "measure"]).unstack().swaplevel(axis=1)
    print(wide.sort_index(axis=1)[["reward", "entropy", "variance"]].round(3).to_string())
