"""The asteroid-mining study of social learning: its task, models and game."""

from gridsocl.asteroids.estimators import (
    Estimator,
    GridObserver,
    Hybrid,
    naive,
    standard_estimators,
    train_hybrid,
    training_set,
)
from gridsocl.asteroids.ideal import IdealObserver
from gridsocl.asteroids.logs import read_log
from gridsocl.asteroids.network import Network
from gridsocl.asteroids.players import PLAYERS, UCB, Chooser, Player, stay_after_win, thompson
from gridsocl.asteroids.study import agreement, cell_means, replay, run
from gridsocl.asteroids.task import CONDITIONS, Condition, Design, Task

__all__ = [
    "CONDITIONS",
    "PLAYERS",
    "UCB",
    "Chooser",
    "Condition",
    "Design",
    "Estimator",
    "GridObserver",
    "Hybrid",
    "IdealObserver",
    "Network",
    "Player",
    "Task",
    "agreement",
    "cell_means",
    "naive",
    "read_log",
    "replay",
    "run",
    "standard_estimators",
    "stay_after_win",
    "thompson",
    "train_hybrid",
    "training_set",
]
