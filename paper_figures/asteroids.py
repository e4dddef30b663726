"""Figures 1 to 4 and Tables 1 and 2 of the asteroid-mining paper."""

from pathlib import Path

import pandas as pd

import gridsocl as gs
from gridsocl import asteroids
from paper_figures import asteroid_plots, human_scores

MODEL = ["solver", "estimator"]
_AUTHORS_NAMES = {
    "Naive Estimator": "naive",
    "Hybrid Choice-Only": "choice-only",
    "Hybrid Choice-Reward": "choice-reward",
}


def model_scores(
    tasks: list[asteroids.Task], participants: int, seeds: int, bandits: int
) -> tuple[list[pd.DataFrame], pd.DataFrame]:
    """Every model's games in each task, and each network's validation error."""
    scores: list[dict] = [{} for _ in tasks]
    errors = []
    for seed in range(seeds):
        designs = [task.design(participants, seed=seed) for task in tasks]
        data = asteroids.training_set(tasks[0], bandits, seed=seed)
        for name, estimator in asteroids.standard_estimators(data, seed).items():
            if isinstance(estimator, asteroids.Hybrid):
                errors.append((name, seed, estimator.network.validation_mse[-1]))
            for solver, player in asteroids.PLAYERS.items():
                for found, design in zip(scores, designs, strict=True):
                    found[solver, name, seed] = asteroids.run(design, player, estimator, seed)
    keys = [*MODEL, "seed"]
    tables = [pd.concat(found, names=[*keys, None]).reset_index(keys) for found in scores]
    return [table.reset_index(drop=True) for table in tables], pd.DataFrame(
        errors, columns=["estimator", "seed", "validation_mse"]
    )


def table_2(scores: pd.DataFrame, people: pd.DataFrame, level: str) -> pd.DataFrame:
    # At the participant level each seed is one draw of a game, as each person is.
    groups = scores.groupby(MODEL + ["seed"] * (level == "participant"))
    table = pd.concat(
        {
            (*key[:2], i): asteroids.agreement(rows, people, level)
            for i, (key, rows) in enumerate(groups)
        },
        names=[*MODEL, "run"],
    )
    means = table.groupby(["measure", *MODEL]).mean().loc[["reward", "entropy", "variance"]]
    return means.reset_index().assign(best_arm=scores["best_arm"].iloc[0])


def distance_to_authors(scores: pd.DataFrame, path: Path) -> pd.DataFrame:
    theirs = human_scores.read_published(path, "solver", "method")
    theirs = theirs.assign(
        solver=theirs["solver"].str.lower(), estimator=theirs["method"].map(_AUTHORS_NAMES)
    )
    ours = dict(list(scores.groupby(MODEL)))
    rows = [
        (*key, asteroids.agreement(ours[key], cells).loc["reward", "rmse"])
        for key, cells in theirs.groupby(MODEL)
    ]
    return pd.DataFrame(rows, columns=[*MODEL, "reward_rmse"])


def regenerate(
    out: Path,
    best_arm: str = "inferred",
    scores_file: Path | None = None,
    authors_file: Path | None = None,
    seeds: int = 3,
    participants: int = 153,
    bandits: int = 10_000,
) -> None:
    task, people, tables = asteroids.Task(best_arm=best_arm), human_scores.shipped_cells(), {}
    if scores_file:
        games = human_scores.read_published(
            scores_file, "participant", "game_type", "condition_count_index"
        )
        people, participants = asteroids.cell_means(games), games["participant"].nunique()
        tables["table1"] = human_scores.table_1(games)
    tasks = [task, asteroids.Task(best_arm="stated", typical_teachers=False)]
    (scores, as_stated), tables["networks"] = model_scores(tasks, participants, seeds, bandits)
    tables["table2_as_stated"] = table_2(as_stated, people, "condition")
    tables["table2"] = table_2(scores, people, "condition")
    if scores_file:
        matched = pd.concat(
            human_scores.with_matched_zones(rows, "zone") for _, rows in scores.groupby("seed")
        )
        games = human_scores.with_matched_zones(games, "condition_count_index")
        tables["table2_participant_level"] = table_2(matched, games, "participant")
        print("The study's zones are unavailable, so the participant level is not a true replay.")
    if authors_file:
        tables["distance_to_authors"] = distance_to_authors(scores, authors_file)
    for name, table in tables.items():
        print(f"{name}\n{table.round(3).to_string(index=False)}\n")

    cells = pd.concat(
        {key: asteroids.cell_means(rows) for key, rows in scores.groupby(MODEL)},
        names=[*MODEL, None],
    )
    cells = cells.reset_index(MODEL).assign(best_arm=task.label)
    for name, table in (tables | {"asteroids_figure3": people, "asteroids_figure4": cells}).items():
        gs.write_csv(table, out / f"{name}.csv")
    asteroid_plots.draw_all(out, task, people, cells)
