"""True learners on each kind of task: do they pass their checks, and recover their parameters?

Each task has its usual design, which is the same for everyone. People are drawn from plausible
ranges, and are fitted alone and as a group under `Model.from_data`'s defaults, which know
neither those ranges nor the design's payoffs.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import gridsocl as gs

_PEOPLE = 10
_TOLERANCE = 0.1
_GROUP_LIMITS: dict[str, Any] = {"tolerance": 0.25, "time_limit": 30, "workers": 1}
_BINARY: dict[str, Any] = {"reward_values": (0, 1)}
_LEADS = {"L": {"A": 0.7, "B": 0.3}, "R": {"A": 0.3, "B": 0.7}}


class Task(NamedTuple):
    model: gs.Model  # that plays it
    ranges: dict[str, tuple[float, float]]  # of the true parameters
    design: Callable[[np.random.Generator], dict[str, Any]]  # arguments of `simulate`
    wrong: dict[str, float] | None = None  # the values that make a wrong learner


def _go_no_go(rng: np.random.Generator) -> dict[str, Any]:
    """Guitart-Masip et al. (2012): the right action gets the better outcome four times in five."""
    win = np.array([0.8, 0.2])
    never = np.zeros(2)
    cues = ["go to win", "go to avoid", "no-go to win", "no-go to avoid"]
    chances = {1: [win[::-1], never, win, never], -1: [never, win, never, win[::-1]]}
    design = {"trials": 240, "arms": ["no-go", "go"], "contexts": cues}
    return design | {"outcomes": {"reward": chances}}


def _iowa(rng: np.random.Generator) -> dict[str, Any]:
    """Two decks gain 100 and lose 125 on average, and two gain 50 and lose 25."""
    losses = {-1250: [0, 0.1, 0, 0], -250: [0.5, 0, 0, 0.1], -50: [0, 0, 0.5, 0]}
    return {"trials": 100, "mu": [100, 100, 50, 50], "outcomes": {"loss": losses}}


def _gains_and_losses(rng: np.random.Generator) -> dict[str, Any]:
    losses = {-1: [0.2, 0.6, 0.2, 0.6]}
    return {"trials": 200, "mu": [0.7, 0.7, 0.3, 0.3], "outcomes": {"loss": losses}}


def _reversal(rng: np.random.Generator) -> dict[str, Any]:
    return {"trials": 160, "mu": np.repeat([[0.6, -0.6], [-0.6, 0.6]] * 2, 40, axis=0)}


def _two_step(rng: np.random.Generator) -> dict[str, Any]:
    return {"trials": 200}


def _volatile_inputs(rng: np.random.Generator) -> dict[str, Any]:
    chances = np.repeat([0.8, 0.8, 0.8, 0.2, 0.8, 0.2, 0.8, 0.2, 0.2, 0.2], 30)
    inputs = rng.random(len(chances)) < chances
    return {"trials": gs.Trials([None] * len(inputs), inputs, [0, 1])}


def _pairs_with_a_deadline(rng: np.random.Generator) -> dict[str, Any]:
    means = {"AB": [0.8, 0.2], "CD": [0.7, 0.3], "EF": [0.6, 0.4]}
    return {"trials": 120, "contexts": list(means), "mu": means, "deadline": 2.0}


def _set_sizes(rng: np.random.Generator) -> dict[str, Any]:
    """Collins and Frank (2012): each stimulus comes up ten times, and one key of three pays."""
    sizes = [2, 3, 4, 5, 6] * 2
    block = np.repeat(range(len(sizes)), np.multiply(sizes, 10))
    stimulus = np.concatenate([rng.permutation(np.arange(10 * size) % size) for size in sizes])
    blank = [None] * len(block)
    design = gs.Trials(blank, blank, "ABC", block=block, context=stimulus, blank="unseen")
    return {"trials": design, "mu": np.eye(3)[rng.integers(3, size=(len(sizes), max(sizes)))]}


TASKS = {
    "go/no-go": Task(
        gs.Model("gng_m3", reward_values=(-1, 0, 1)),
        {"xi": (0, 0.2), "ep": (0.05, 0.4), "b": (-0.5, 1.5), "pi": (0.2, 1), "rho": (2, 6)},
        _go_no_go,
        wrong={"pi": 0},
    ),
    "Iowa": Task(
        gs.Model(
            "igt_pvl_delta", reward_values=(50, 100), outcomes={"loss": [-1250, -250, -50, 0]}
        ),
        {"A": (0.05, 0.5), "alpha": (0.2, 0.9), "cons": (0.5, 1.7), "lam": (0.5, 3)},
        _iowa,
    ),
    "gains and losses": Task(
        gs.Model("bandit4arm_4par", outcomes={"loss": [-1, 0]}, **_BINARY),
        {"Arew": (0.1, 0.6), "Apun": (0.1, 0.6), "R": (2, 10), "P": (2, 10)},
        _gains_and_losses,
    ),
    "reversal": Task(
        gs.Model("prl_fictitious", reward_values=(-1, 1)),
        {"eta": (0.1, 0.6), "alpha": (-0.3, 0.3), "beta": (0.8, 3)},
        _reversal,
    ),
    "two-step": Task(
        gs.Model("ts_par7", transitions=_LEADS, payoffs="drift", **_BINARY),
        {"a1": (0.2, 0.8), "beta1": (3, 8), "a2": (0.2, 0.8), "beta2": (2, 6)}
        | {"pi": (0, 1), "w": (0.3, 1), "lam": (0.2, 0.9)},
        _two_step,
        wrong={"w": 0},
    ),
    "HGF": Task(
        gs.Model("hgf_ibrb", common_outcomes="reward", **_BINARY),
        {"kappa": (0.2, 1.5), "om2": (-5, -1), "om3": (-9, -3), "zeta": (0.5, 2)},
        _volatile_inputs,
    ),
    "diffusion": Task(
        gs.Model("pstRT_rlddm1", **_BINARY),
        {"a": (1.2, 2.4), "tau": (0.15, 0.45), "v": (1, 4), "alpha": (0.05, 0.4)},
        _pairs_with_a_deadline,
    ),
    "RLWM": Task(
        gs.Model("rlwm", **_BINARY),
        {"alpha": (0.01, 0.1), "phi": (0.05, 0.4), "rho": (0.6, 1), "K": (2, 5), "lapse": (0, 0.1)},
        _set_sizes,
    ),
}


def simulated(task: Task, rng: np.random.Generator) -> tuple[dict[str, gs.Trials], pd.DataFrame]:
    """A cohort, and its true parameters by subject."""
    cohort: dict[str, gs.Trials] = {}
    truths = {}
    while len(cohort) < _PEOPLE:
        truth: dict[str, Any] = {name: rng.uniform(*ends) for name, ends in task.ranges.items()}
        try:
            played = gs.simulate(task.model, seed=rng, **task.design(rng), **truth)
        except gs.InputError as error:
            if "is_valid" not in str(error):
                raise
            continue
        subject = str(len(cohort))
        cohort[subject] = played.trials
        truths[subject] = truth
    return cohort, pd.DataFrame(truths).T


def _model(task: Task, cohort: dict[str, gs.Trials]) -> gs.Model:
    return gs.Model.from_data(
        cohort, task.model.learner, common_outcomes=task.model.common_outcomes
    )


def _outside(fits: Any) -> pd.Series:
    table = gs.predictive_check(fits, draws=200, workers=1).summary()
    return (table["observed"] < table["low"]) | (table["observed"] > table["high"])


def _recovery(people: pd.DataFrame) -> pd.Series:
    is_covered = people["true"].between(people["hdi_low"], people["hdi_high"])
    return pd.Series({"coverage": is_covered.mean(), "r": people["true"].corr(people["mean"])})


def _run_task(name: str, number: int, count: int) -> None:
    task = TASKS[name]
    misses: dict[str, list[pd.Series]] = {"alone": [], "group": [], "wrong group": []}
    people = []
    refused = []
    for study in range(count):
        cohort, truths = simulated(task, np.random.default_rng([number, study]))
        model = _model(task, cohort)
        fits = gs.fit_cohort(cohort, model, tolerance=_TOLERANCE, workers=1)
        refused += ["person"] * len(fits.failed)
        misses["alone"].append(_outside(fits))
        for subject, fit in fits.items():
            people.append(fit.summary().loc[list(truths)].assign(true=truths.loc[subject]))
        models = {"group": model}
        if task.wrong:
            models["wrong group"] = model.replace(**task.wrong)
        for key, each in models.items():
            try:
                misses[key].append(_outside(gs.fit_group(cohort, each, **_GROUP_LIMITS)))
            except gs.LimitError:
                refused.append(key)
    shares = pd.DataFrame({key: pd.DataFrame(own).mean() for key, own in misses.items() if own})
    shares.loc["all"] = shares.mean()
    print(f"\n{name}: the share of intervals that miss. Refused: {dict(Counter(refused))}")
    print(shares.round(3))
    print(pd.concat(people).groupby(level=0, sort=False).apply(_recovery).round(2), flush=True)


def run(count: int = 12) -> None:
    """`count` cohorts of each task."""
    for number, name in enumerate(TASKS):
        _run_task(name, number, count)
