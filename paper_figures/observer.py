"""Figures 1 and 2 and Table 1 of Ortmann, Dutt and Luhmann (CogSci 2024)."""

from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import gridsocl as gs

MODEL = gs.Model.paper()
CENSORING: dict[str, dict[str, Any]] = {
    "nothing": {},
    "10 choices": {"choices": 10},
    "10 rewards": {"rewards": 10},
    "5 of each": {"choices": 5, "rewards": 5},
}
# Each scenario's choices, rewards, and the mean and 94% HDI that the paper prints.
SCENARIOS: dict[int, tuple[list[Any], list[Any], tuple[float, float, float]]] = {
    1: (["B", "A", "B", "A", None], [10, -10, 10, -10, 10], (1.0, 1.0, 1.0)),
    2: (["B", None, "B", "A", None], [10, -10, None, -10, 10], (1.0, 1.0, 1.0)),
    3: (["B", "A", "B", "A", "B"], [10, -10, 10, None, None], (-9.19, -9.99, -8.12)),
    4: (["B", None, "B", "A", "B"], [10, -10, None, None, None], (-8.86, -9.97, -7.05)),
}
_ERROR = "error in the final $Q_B - Q_A$"


def _error(played: gs.Simulation, trials: gs.Trials) -> float:
    estimated = gs.infer(trials, MODEL).beliefs(mass=None)["mean"]
    return float(np.diff(estimated[-1] - played.beliefs[-1])[0])


def _demonstrator(beta: float, seed: list[int]) -> gs.Simulation:
    return gs.simulate(MODEL, 40, mu={"A": -10, "B": 10}, alpha=0.1, beta=beta, seed=seed)


def figure_1a(sequences: int) -> pd.DataFrame:
    rows = []
    for index, beta in enumerate((0.025, 0.075, 0.125)):
        for sequence in range(sequences):
            played = _demonstrator(beta, [index, sequence])
            rows.append((sequence, beta, _error(played, played.trials)))
    return pd.DataFrame(rows, columns=["sequence", "beta", "error"])


def figure_1b(sequences: int) -> pd.DataFrame:
    rows = []
    for sequence in range(sequences):
        played = _demonstrator(0.1, [3, sequence])
        for name, hidden in CENSORING.items():
            rows.append(
                (sequence, name, _error(played, gs.censor(played.trials, seed=sequence, **hidden)))
            )
    return pd.DataFrame(rows, columns=["sequence", "hidden", "error"])


def table_1() -> pd.DataFrame:
    rows: list[tuple] = []
    for scenario, (choice, reward, printed) in SCENARIOS.items():
        posterior = gs.infer(gs.Trials(choice, reward, arms="AB"), MODEL)
        if choice[-1] is None:
            chance = float(posterior.choices().sel(trial=5, arm="B"))
            rows.append((scenario, "P(choice 5 is B)", chance, np.nan, np.nan, *printed))
        else:
            found = posterior.rewards().sel(trial=4)
            numbers = [float(found[f"expected_{name}"]) for name in ("mean", "hdi_low", "hdi_high")]
            rows.append((scenario, "expected reward 4", *numbers, *printed))
    ours = ["mean", "hdi_low", "hdi_high"]
    return pd.DataFrame(
        rows, columns=["scenario", "quantity", *ours, *(f"paper_{n}" for n in ours)]
    )


def _draw_errors(table: pd.DataFrame, by: str, joined: bool, path: Path) -> None:
    wide = table.pivot(index="sequence", columns=by, values="error")[table[by].unique()]
    figure, ax = plt.subplots(figsize=(5.2, 3.8), layout="constrained")
    at = np.arange(wide.shape[1])
    jitter = 0 if joined else np.linspace(-0.15, 0.15, len(wide))
    ax.plot(
        at[:, None] + jitter, wide.T, "-" if joined else ".", color="#0072B2", alpha=0.35, lw=0.8
    )
    ax.plot(at, wide.mean(), "o", color="#D55E00", ms=8)
    ax.axhline(0, color="grey", ls="--", lw=1)
    ax.set_xticks(at, map(str, wide.columns))
    ax.set(xlabel=by, ylabel=_ERROR)
    ax.set_title("each sequence, and their mean", size=10)
    figure.savefig(path, dpi=110)
    plt.close(figure)


def regenerate(out: Path, sequences: int = 50) -> None:
    for name, table, by in (
        ("1a", figure_1a(sequences), "beta"),
        ("1b", figure_1b(sequences), "hidden"),
    ):
        gs.write_csv(table, out / f"observer_figure{name}.csv")
        _draw_errors(table, by, name == "1b", out / f"observer_figure{name}.png")
        moments = table.groupby(by, sort=False)["error"].agg(["mean", "std"])
        print(f"Figure {name}\n{moments.round(2)}\n")

    posterior = gs.infer(gs.Trials("BA" * 5, [10, -10] * 5), MODEL)
    for name, parameters in (("2a", ["mu[A]", "mu[B]"]), ("2b", ["alpha", "beta"])):
        figure, axes = plt.subplots(1, 2, figsize=(8.4, 3.2), layout="constrained")
        for shade, (parameter, ax) in enumerate(zip(parameters, axes, strict=True)):
            gs.plots.plot_marginal(posterior, parameter, ax, shade)
        figure.savefig(out / f"observer_figure{name}.png", dpi=110)
        plt.close(figure)
        summary = posterior.summary().loc[parameters].rename_axis("parameter")
        gs.write_csv(summary.reset_index(), out / f"observer_figure{name}.csv")
    print(f"Figure 2\n{posterior.summary().round(3)}\n")

    table = table_1()
    gs.write_csv(table, out / "observer_table1.csv")
    print(f"Table 1\n{table.round(2).to_string(index=False)}\n")
