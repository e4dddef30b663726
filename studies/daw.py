"""The comparison of Daw et al. (2006), on Bahrami's data. Run it with the data folder."""

import sys
from pathlib import Path
from typing import Any

from scipy import stats

import gridsocl as gs


class EpsilonGreedy(gs.learners.Drift):
    epsilon = stats.uniform(0, 1)

    def choose(self, state: Any, trial: Any) -> Any:
        best = state.q == state.q.max()
        return (1 - self.epsilon) * best / best.sum() + self.epsilon / trial.n_arms


cohort = gs.read_cohort(Path(sys.argv[1], "bahrami2020_4arm.csv"), blank="missed")
rules = {"epsilon-greedy": EpsilonGreedy, "softmax": "kalman+drift", "bonus": "kalman+drift+bonus"}
models = {name: gs.Model.from_data(cohort, rule, noise_sd=4) for name, rule in rules.items()}
comparison = gs.compare(cohort, models, widths=[], tolerance=0.1)
print(comparison.summary().round(3), comparison.failed)
comparison.plot().savefig("daw.png", dpi=80)
bonus = gs.fit_cohort(cohort, models["bonus"], tolerance=0.1).summary()
print(bonus.query("parameter == 'bonus'")["mean"].describe().round(2))
