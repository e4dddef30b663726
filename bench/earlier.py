"""Simulation-based calibration of earlier play, on drawn learners.

Each learner plays a plain block, whose first trials are then thrown away. So nothing that made the
data knows of `earlier`.
"""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import gridsocl as gs

_LEARNERS = ("delta", "delta", "sticky", "kalman", "beta-thompson", "beta-thompson+lapse")
_MOST_EARLIER = (8, 24)
_ARMS = (2, 4)
_TOLERANCE = 0.1


def _one(seed: int) -> dict[str, object]:
    rng = np.random.default_rng(seed)
    learner = str(rng.choice(_LEARNERS))
    is_binary = "thompson" in learner or rng.random() < 0.5
    bandit: dict = {"reward_values": (0, 1)} if is_binary else {"mu": stats.norm(0, 1)}
    most = int(rng.choice(_MOST_EARLIER))
    count = int(rng.integers(most + 1))
    size = int(rng.integers(8, 25))
    plain = gs.Model(learner, **bandit)
    played = gs.simulate(plain, count + size, arms=int(rng.choice(_ARMS)), seed=rng)
    trials = gs.censor(played.trials[count:], rewards=float(rng.choice([0, 0, 0.5, 1])), seed=rng)
    start = time.process_time()
    fit = gs.infer(trials, plain.replace(earlier=range(most + 1)), tolerance=_TOLERANCE, workers=1)
    seconds = time.process_time() - start
    # A count's rank is drawn from within its step, which makes it uniform too.
    below, up_to = fit.cdf("earlier", [count - 1, count])
    ranks = {"earlier": rng.uniform(below, up_to)}
    for name in {"alpha", "beta", "mu[A]"} & played.parameters.keys():
        ranks[name] = float(fit.cdf(name, played.parameters[name]))
    gain = np.log(max(up_to - below, 1e-12) * (most + 1))
    return {"seed": seed, "learner": learner, "seconds": seconds, "gain": gain, **ranks}


def run(out: Path, first: int = 0, count: int = 400) -> None:
    table = pd.DataFrame(map(_one, range(first, first + count)))
    table.to_csv(out / "earlier.csv", index=False)
    for name in ("earlier", "alpha", "beta", "mu[A]"):
        ranks = table[name].dropna()
        inside = [f"{(abs(ranks - 0.5) < mass / 2).mean():.1%}" for mass in (0.5, 0.94)]
        uniform = stats.kstest(ranks, "uniform").pvalue
        print(f"{name}: {len(ranks)} fits, covered {' and '.join(inside)}, KS p = {uniform:.2f}")
    gain = table["gain"]
    print(f"The true count gains {gain.mean():.3f} ± {gain.sem():.3f} nats over its prior.")
    print(f"Seconds: median {table['seconds'].median():.2f}, worst {table['seconds'].max():.1f}")
