"""Gershman (2018): directed and random exploration. Run it with the data folder."""

import sys
from pathlib import Path

import gridsocl as gs

path = Path(sys.argv[1], "gershman2018_exp2.csv")
cohort = gs.read_cohort(path)
kalman = {"q0": 0, "start_sd": 10, "noise_sd": 10**0.5}
models = {n: gs.Model.from_data(cohort, n, **kalman) for n in ("ucb", "thompson", "hybrid")}

pooled = gs.read_trials(path, subject="none", block=["subject", "block"])
print(gs.infer(pooled, models["hybrid"]).summary().head(5).round(3))
print(gs.compare_groups(cohort, models))
group = gs.fit_group(cohort, models["hybrid"])
print(group.summary().round(3))
group.plot().savefig("gershman.png", dpi=80)
