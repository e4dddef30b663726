"""Palminteri et al. (2017): is confirming news learned faster? Run it with the data folder."""

import sys
from pathlib import Path

import gridsocl as gs

path = Path(sys.argv[1], "palminteri2017_complete.csv")
cohort = gs.read_cohort(path, block="pair", forgone="forgone")
group = gs.fit_group(cohort, gs.Model.from_data(cohort, "confirmation"))
print(group.summary().round(3))
print(group.subjects()["mean"].unstack().mean().round(3))
draws = group.draws()
bias = draws["alpha_confirm_at_location"] - draws["alpha_disconfirm_at_location"]
print("confirming minus disconfirming:", bias.quantile([0.03, 0.5, 0.97]).values.round(2))
group.plot().savefig("palminteri.png", dpi=80)
print(gs.compare_groups(cohort, ["counterfactual", "confirmation"]))
