"""Shot-level logs: one row a shot, with its zone's payoffs."""

import csv
import os
from typing import Any

import numpy as np
import pandas as pd

from gridsocl.asteroids.players import Shots
from gridsocl.asteroids.task import NO_TEACHER, Design
from gridsocl.data import name_rows
from gridsocl.errors import InputError
from gridsocl.files import PathName, as_text, check_destination, writing
from gridsocl.reading.cells import number
from gridsocl.reading.columns import named_column
from gridsocl.reading.tables import read_table

COLUMNS = ["participant", "zone", "game", "game_type", "teacher", "shot", "arm", "reward"]
_OPTIONAL = ["condition", "shots", "best_arm"]


class ShotLog:
    """Appends each shot to disk as it is taken."""

    def __init__(self, path: PathName, participant: str, n_arms: int) -> None:
        self._path, self._participant = check_destination(path), as_text(participant)
        header = [*COLUMNS, *_OPTIONAL, *(f"payoff_{arm}" for arm in range(n_arms))]
        self.first_zone = 0  # someone who returns carries on from their last zone
        if not self._path.exists() or not self._path.stat().st_size:
            self._append(header)
            return
        table = read_table(self._path, COLUMNS)
        if list(table.columns) != header or table.attrs.get("separator") != ",":
            raise InputError(
                f"{path} is not a log of this game with {n_arms} arms. Name a new file."
            )
        zones = table["zone"][table["participant"] == self._participant]
        self.first_zone = max((int(zone) + 1 for zone in zones), default=0)
        if not self._path.read_bytes().endswith(b"\n"):
            self._append([])

    def add(self, zone: int, *cells: Any) -> None:
        """`cells` follow the zone in the header's order."""
        self._append([self._participant, self.first_zone + zone, *cells])

    def _append(self, cells: list[Any]) -> None:
        with writing(self._path), self._path.open("a", newline="", encoding="utf-8") as file:
            csv.writer(file).writerow(cells)
            file.flush()
            os.fsync(file.fileno())


def read_log(source: Any) -> Design:
    """The zones, demonstrations and play in a log. An unfinished game ends its zone.

    Parameters
    ----------
    source
        A file or table with a row for each shot, as the game writes.

    Returns
    -------
    Design
    """
    table = _checked(read_table(source, COLUMNS))
    by_game = table.groupby(["participant", "zone", "game"], sort=False)["shot"]
    lengths = by_game.transform("size")
    length = int(table["shots"].max() if "shots" in table else lengths.max())
    if "shots" in table and table["shots"].nunique() > 1:
        raise InputError("The log mixes games of different lengths. Replay each length on its own.")
    visits, games, payoffs, played = [], [], [], []
    for (participant, zone), rows in table.assign(whole=lengths == length).groupby(
        ["participant", "zone"], sort=False
    ):
        rows = rows.sort_values(["game", "shot"])
        rows = rows[rows["whole"].cummin()]
        if rows.empty:
            continue
        first, kinds = rows.iloc[0], rows["game_type"][::length].tolist()
        condition = first.get("condition", " ".join(kinds))
        teacher = first["teacher"] if "watch" in condition else NO_TEACHER
        visits.append((participant, zone, condition, teacher, first.get("best_arm", "as logged")))
        games.append(kinds)
        payoffs.append(first.filter(like="payoff_").to_numpy(float))
        played.append(rows[["arm", "reward"]].to_numpy().T.reshape(2, -1, length))
    if not visits:
        raise InputError("The log has no finished game.")
    shots = np.zeros((2, len(games), max(map(len, games)), length), np.int8)
    for visit, values in enumerate(played):
        shots[:, visit, : values.shape[1]] = values
    columns = ["participant", "zone", "condition", "teacher", "best_arm"]
    return Design(pd.DataFrame(visits, columns=columns), games, np.array(payoffs), Shots(*shots))


def _checked(text: pd.DataFrame) -> pd.DataFrame:
    n_arms = sum(str(name).lower().startswith("payoff") for name in text.columns)
    names = [*COLUMNS, *(f"payoff_{arm}" for arm in range(max(n_arms, 2)))]
    names += [name for name in _OPTIONAL if name in text.columns]
    table = pd.DataFrame({name: text[named_column(text, name)].astype(object) for name in names})
    for name in ("game_type", "teacher"):
        table[name] = table[name].str.lower()
    numeric = [
        name
        for name in table
        if name in ("game", "shot", "shots", "arm", "reward") or "payoff" in name
    ]
    table[numeric] = table[numeric].map(number).astype(float)
    payoffs = table.filter(like="payoff_")
    problems = {
        "a number is missing": table[numeric].isna().any(axis=1),
        f"the arm is not one of 0 to {n_arms - 1}": ~table["arm"].isin(range(n_arms)),
        "the reward is not 0 or 1": ~table["reward"].isin((0, 1)),
        "the game type is not play or watch": ~table["game_type"].isin(("play", "watch")),
        "a payoff is not a probability": ((payoffs < 0) | (payoffs > 1)).any(axis=1),
        "a shot is repeated": table.duplicated(["participant", "zone", "game", "shot"]),
    }
    for problem, rows in problems.items():
        if rows.any():
            raise InputError(f"On {name_rows(table.index[rows])} of the log {problem}.")
    if table.empty:
        raise InputError("The log has no finished game.")
    return table
