"""The asteroid-mining paper's four figures."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gridsocl.asteroids import Task
from gridsocl.asteroids.game import Game
from gridsocl.asteroids.window import Window

_PLAY, _WATCH = "#0072B2", "#CC79A7"
_SERIES = {
    "naive": ("#E69F00", "s"),
    "choice-only": ("#56B4E9", "^"),
    "choice-reward": ("#009E73", "v"),
}


def screenshot(task: Task) -> Figure:
    game = Game(task, seed=1)
    while game.is_watching:
        if not game.tick():
            game.press("enter")
    for key in ["left"] * 3 + [" ", " ", "right"] * 5 + [" "] * 5:
        game.press(key)
    return Window(game).figure


def schematic(task: Task) -> Figure:
    figure, ax = plt.subplots(figsize=(6, 3.4), layout="constrained")
    for row, condition in enumerate(task.conditions):
        for column, kind in enumerate(condition.games.split()):
            text = kind if kind == "play" else f"watch {condition.teacher}"
            ax.barh(row, 0.9, 0.75, column + 0.55, color=_PLAY if kind == "play" else _WATCH)
            ax.text(column + 1, row, text, ha="center", va="center", color="white", weight="bold")
    ax.set_yticks(
        range(len(task.conditions)), [f"condition {i + 1}" for i in range(len(task.conditions))]
    )
    ax.set_xticks([1, 2, 3], [f"game {game}" for game in (1, 2, 3)])
    ax.invert_yaxis()
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    return figure


def _panels(task: Task) -> tuple[Figure, list[tuple[Axes, str]]]:
    figure, axes = plt.subplots(
        1, len(task.conditions), figsize=(12, 3.6), sharey=True, layout="constrained"
    )
    axes[0].set_ylabel("mean total reward, with 95% interval")
    for ax, condition in zip(axes, task.conditions, strict=True):
        ax.set_title(f"{condition.games.replace(' ', '-')}\n{condition.teacher}", size=11)
        ax.spines[["top", "right"]].set_visible(False)
    queries = [f"condition == {c.games!r} and teacher == {c.teacher!r}" for c in task.conditions]
    return figure, list(zip(axes, queries, strict=True))


def _half_width(cells: pd.DataFrame) -> np.ndarray:
    return (cells["reward_high"] - cells["reward"]).to_numpy()


def human_rewards(task: Task, people: pd.DataFrame) -> Figure:
    figure, panels = _panels(task)
    for ax, query in panels:
        cells = people.query(query)
        inks = [_PLAY if kind == "play" else _WATCH for kind in cells["game_type"]]
        ax.bar(cells["game"], cells["reward"], yerr=_half_width(cells), color=inks)
        ax.set_xticks(cells["game"], cells["game_type"].replace("watch", "teacher"))
    return figure


def models_beside_people(task: Task, people: pd.DataFrame, models: pd.DataFrame) -> Figure:
    figure, panels = _panels(task)
    series = [("people", people, "black", "o")] + [
        (
            f"Thompson, {name}",
            models.query(f"solver == 'thompson' and estimator == {name!r}"),
            *look,
        )
        for name, look in _SERIES.items()
    ]
    for ax, query in panels:
        for index, (label, table, ink, marker) in enumerate(series):
            cells = table.query(f"{query} and 1 <= play <= 2")
            at = cells["play"] + 0.08 * (index - 1.5)
            ax.errorbar(
                at, cells["reward"], _half_width(cells), color=ink, marker=marker, label=label
            )
        ax.set_xticks([1, 2], ["first play", "second play"])
        ax.set_xlim(0.6, 2.4)
    handles = panels[0][0].get_legend_handles_labels()
    figure.legend(
        *handles,
        loc="outside lower center",
        ncols=4,
        frameon=False,
        title=f"best arm: {task.label}",
    )
    return figure


def draw_all(out: Path, task: Task, people: pd.DataFrame, models: pd.DataFrame) -> None:
    figures = (
        screenshot(task),
        schematic(task),
        human_rewards(task, people),
        models_beside_people(task, people, models),
    )
    for number, figure in enumerate(figures, 1):
        figure.savefig(out / f"asteroids_figure{number}.png", dpi=90)
        plt.close(figure)
