"""Runs models through a design, scores games, and sets models beside people."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import special, stats

from gridsocl.asteroids.estimators import Estimator, naive
from gridsocl.asteroids.players import Counts, Player, Shots
from gridsocl.asteroids.task import Design
from gridsocl.errors import InputError

MEASURES = ("reward", "entropy", "variance")
CELL = ["condition", "teacher", "game"]


def score_games(design: Design, shots: Shots) -> pd.DataFrame:
    """One row a game: total reward, entropy of the choices in bits, and variance of position."""
    visit, game = np.transpose(
        [(v, g) for v, games in enumerate(design.games) for g in range(len(games))]
    )
    played = Shots(shots.arm[visit, game], shots.reward[visit, game])
    shares = np.add(*played.counts(design.payoffs.shape[1])) / played.arm.shape[1]
    table = design.visits.iloc[visit].reset_index(drop=True)
    table = table.assign(game=game, game_type=np.concatenate(design.games))
    is_play = table["game_type"] == "play"
    return table.assign(
        play=is_play.groupby(visit).cumsum() * is_play,  # 1 for the first play game; 0 if watched
        reward=played.reward.sum(axis=1),
        entropy=special.entr(shares).sum(axis=1) / np.log(2),
        variance=played.arm.var(axis=1, ddof=min(1, played.arm.shape[1] - 1)),
    )


def run(
    design: Design, player: Player, estimator: Estimator = naive, seed: int = 0
) -> pd.DataFrame:
    """Score a model on every game. Watched and played counts add up over a zone's games.

    Parameters
    ----------
    design
        From `Task.design` or `read_log`.
    player, estimator
        Who plays, and how a watched game becomes counts.
    seed
        For the player's shots.

    Returns
    -------
    DataFrame
        A row for each game, with its total `reward`, the `entropy` of its choices in bits, and the
        `variance` of their position.
    """
    rng, (visits, n_arms) = np.random.default_rng(seed), design.payoffs.shape
    shots, counts = Shots(*map(np.copy, design.shots)), Counts.zero((visits, n_arms))
    for game in range(shots.arm.shape[1]):
        kinds = np.array([games[game] if game < len(games) else "" for games in design.games])
        added = Counts.zero((visits, n_arms))
        if (rows := kinds == "watch").any():
            wins, losses = estimator(Shots(shots.arm[rows, game], shots.reward[rows, game]), n_arms)
            if not (
                np.shape(wins) == (rows.sum(), n_arms) and (np.array([wins, losses]) >= 0).all()
            ):
                raise InputError(
                    "An estimator returns wins and losses of 0 or more, as [game, arm]."
                )
            added.wins[rows], added.losses[rows] = wins, losses
        if (rows := kinds == "play").any():
            start = Counts(counts.wins[rows], counts.losses[rows])
            played = Shots(*player(design.payoffs[rows], start, shots.arm.shape[2], rng))
            shots.arm[rows, game], shots.reward[rows, game] = played
            added.wins[rows], added.losses[rows] = played.counts(n_arms)
        counts = counts.plus(added)
    return score_games(design, shots)


def cell_means(scores: pd.DataFrame) -> pd.DataFrame:
    """Each cell's mean of every measure, with a 95% t interval over participants.

    Parameters
    ----------
    scores
        As `run` gives.

    Returns
    -------
    DataFrame
        A row for each condition, teacher and game. The intervals' columns end in `_low` and
        `_high`.
    """
    cell = [*CELL, "game_type", "play"]
    by_person = scores.groupby([*cell, "participant"])[list(MEASURES)].mean().groupby(cell)
    means, half = (
        by_person.mean(),
        by_person.sem().mul(stats.t.ppf(0.975, by_person.size() - 1), axis=0),
    )
    table = pd.concat(
        [means, (means - half).add_suffix("_low"), (means + half).add_suffix("_high")], axis=1
    )
    return table.reset_index()


def agreement(model: pd.DataFrame, people: pd.DataFrame, level: str = "condition") -> pd.DataFrame:
    """Pearson's r and the RMSE for each measure.

    The condition level compares the means of each condition's first two play games, and accepts
    `cell_means`. The participant level compares every single play game.

    Parameters
    ----------
    model, people
        Scores, as `run` gives.
    level
        "condition" or "participant".

    Returns
    -------
    DataFrame
        `r` and `rmse`, by measure.
    """
    if level not in ("condition", "participant"):
        raise InputError("The level is 'condition' or 'participant'.")
    keys = CELL if level == "condition" else ["participant", "zone", "game"]
    most = 2 if level == "condition" else np.inf
    ours, theirs = (
        table[table["play"].between(1, most)].groupby(keys)[list(MEASURES)].mean()
        for table in (model, people)
    )
    ours, theirs = ours.align(theirs, join="inner", axis=0)
    if len(ours) < 3:
        raise InputError(
            f"A correlation needs three {level}-level values, and there are {len(ours)}."
        )
    result = {"r": ours.corrwith(theirs), "rmse": np.sqrt(np.square(ours - theirs).mean())}
    return pd.DataFrame(result).rename_axis("measure")


def replay(
    log: Design, models: Mapping[str, tuple[Player, Estimator]], seeds: int = 3
) -> pd.DataFrame:
    """Run each model through the zones and demonstrations of a log, and compare it with the log.

    Parameters
    ----------
    log
        From `read_log`.
    models
        A player and an estimator, by name.
    seeds
        How often each model is run.

    Returns
    -------
    DataFrame
        `agreement` for each model and level.
    """
    people, tables = score_games(log, log.shots), {}
    for name, (player, estimator) in models.items():
        runs = [run(log, player, estimator, seed) for seed in range(seeds)]
        tables[name, "condition"] = agreement(pd.concat(runs), people)
        # One run at a time: averaging runs first would hide the model's own game-to-game noise.
        single = pd.concat([agreement(scores, people, "participant") for scores in runs])
        tables[name, "participant"] = single.groupby("measure", sort=False).mean()
    return pd.concat(tables, names=["model", "level"]).reset_index()
