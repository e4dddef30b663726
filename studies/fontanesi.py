"""Fontanesi et al. (2019): two of four arms on each trial. Run it with the data folder."""

import sys
from pathlib import Path

import gridsocl as gs

path = Path(sys.argv[1], "fontanesi2019_pairs.csv")
cohort = gs.read_cohort(path, offered=["better_option", "worse_option"], forgone="forgone")
print(gs.compare_groups(cohort, ["delta", "counterfactual", "asymmetric+counterfactual"]))
group = gs.fit_group(cohort, gs.Model.from_data(cohort, "counterfactual"))
print(group.summary().round(3))
check = gs.predictive_check(group)
print(check)
check.plot().savefig("fontanesi.png", dpi=80)
