"""Derives the teachers' rank bands from the watch games that the study logged."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from gridsocl import asteroids

_STEPS = 20  # bands end at multiples of 1 / _STEPS
_MEASURES = ["reward", "entropy"]


def derive_bands(games: pd.DataFrame, task: asteroids.Task, zones: int = 4000) -> pd.DataFrame:
    """For each teacher, the band whose games best match the logged means and sds.

    `misfit` is the root mean square of the four gaps, in logged sds. Nobody's own play is used.
    """
    rng, rows = np.random.default_rng(0), []
    payoffs = task.zones(zones, rng)
    plain = replace(task, typical_teachers=False, teachers_per_zone=_STEPS)
    for teacher, shots in plain.teachers(payoffs, rng).items():
        chances = payoffs[np.arange(zones)[:, None, None], shots.arm]
        shares = (shots.arm[..., None] == np.arange(task.arms)).mean(axis=2)
        by_rank = np.array(
            [
                (rng.random(chances.shape) < chances).sum(axis=2),
                special.entr(shares).sum(axis=2) / np.log(2),
            ]
        )
        logged = games.query("game_type == 'watch' and teacher == @teacher")[_MEASURES]
        target = logged.agg(["mean", "std"]).to_numpy()
        misfits = {}
        for low, high in itertools.combinations(range(_STEPS + 1), 2):
            band = by_rank[..., low:high].reshape(len(_MEASURES), -1)
            gaps = ([band.mean(axis=1), band.std(axis=1)] - target) / target[1]
            misfits[low / _STEPS, high / _STEPS] = float(np.sqrt(np.square(gaps).mean()))
        best = min(misfits, key=misfits.__getitem__)
        rows.append((teacher, *best, misfits[best], misfits[0, 1]))
    return pd.DataFrame(rows, columns=["teacher", "low", "high", "misfit", "misfit_if_plain"])
