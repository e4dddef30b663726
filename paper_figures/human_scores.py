"""The study's human scores: the cell means that ship, and what needs the full file.

`human_cells.csv` was computed from the scores in github.com/langcog/social-rl-analysis (MIT).
"""

from importlib.resources import files
from pathlib import Path

import pandas as pd

import gridsocl as gs

NAMES = {
    "block_condition": "condition",
    "teacher_condition": "teacher",
    "block_index": "game",
    "total_reward": "reward",
    "choice_entropy": "entropy",
    "choice_variance": "variance",
}


def shipped_cells() -> pd.DataFrame:
    return pd.read_csv(str(files("paper_figures") / "human_cells.csv"))


def read_published(path: Path, *others: str) -> pd.DataFrame:
    """A table with the authors' column names, under ours."""
    table = pd.read_csv(path)
    if absent := [name for name in (*NAMES, *others) if name not in table]:
        raise gs.InputError(f"{path} lacks the columns {', '.join(absent)}.")
    table = table.rename(columns=NAMES)
    order = zip(table["condition"].str.split(), table["game"], strict=True)
    return table.assign(
        play=[games[: g + 1].count("play") * (games[g] == "play") for games, g in order]
    )


def with_matched_zones(scores: pd.DataFrame, order: str) -> pd.DataFrame:
    """Number people from 1, and name each zone for its condition and repeat."""
    repeat = scores.groupby(["participant", "condition", "teacher"])[order].rank(method="dense")
    zone = scores["condition"] + scores["teacher"] + repeat.astype(str)
    return scores.assign(zone=zone, participant=pd.factorize(scores["participant"])[0] + 1)


def table_1(scores: pd.DataFrame) -> pd.DataFrame:
    """The third game's reward by condition, with every term random by participant, by REML."""
    try:
        from statsmodels.formula.api import mixedlm
    except ImportError:
        raise gs.InputError(
            "Table 1 needs statsmodels. Install gridsocl's `stats` extra."
        ) from None
    last = scores[scores["game"] == 2]
    last = last.assign(
        pwp=1.0 * (last["condition"] == "play watch play"),
        wpp=1.0 * (last["condition"] == "watch play play"),
        novice=1.0 * (last["teacher"] == "novice"),
    )
    terms = "pwp + wpp + novice + pwp:novice"
    fit = mixedlm(f"reward ~ {terms}", last, groups="participant", re_formula=terms).fit(
        method="lbfgs"
    )
    meaning = [
        "play-play-play",
        "play-watch-play with an expert, minus play-play-play",
        "watch-play-play with an expert, minus play-play-play",
        "novice minus expert, in watch-play-play",
        "interaction of novice and play-watch-play",
    ]
    table = {"meaning": meaning, "estimate": fit.fe_params, "standard_error": fit.bse_fe}
    return pd.DataFrame(table).rename_axis("term").reset_index()
