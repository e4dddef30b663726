"""The jobs that `bench jobs` times.

Each is a few cases, drawn here so that any release gets the same. A case returns the error that
it states, if it has one.
"""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special

import gridsocl as gs

Case = Callable[[], Any]

REFERENCE = Path(__file__).parents[1] / "tests" / "reference"
FIVE_LEARNERS = ["delta", "asymmetric", "sticky", "wsls", "random"]
SIX_PARAMETERS = "asymmetric+forgetting+trace"
SEVEN_PARAMETERS = SIX_PARAMETERS + "+lapse"
EIGHT_PARAMETERS = SEVEN_PARAMETERS + "+bias"


def _play(payoffs: np.ndarray, alpha: float, beta: float, q0: float, rng: Any) -> tuple:
    """A delta learner's choices and rewards, where the arms pay `payoffs[trial, arm]`."""
    q = np.full(payoffs.shape[1], q0)
    choices = []
    for paid in payoffs:
        arm = rng.choice(len(q), p=special.softmax(beta * q))
        q[arm] += alpha * (paid[arm] - q[arm])
        choices.append(arm)
    return np.array(choices, float), payoffs[np.arange(len(payoffs)), choices]


def _gaussian(size: int, hidden: int, rng: Any) -> tuple[gs.Trials, gs.Model]:
    payoffs = rng.normal(0, 0.7, 2) + rng.normal(size=(size, 2))
    choice, reward = _play(payoffs, rng.uniform(0.1, 0.7), rng.uniform(0.7, 2.5), 0.0, rng)
    reward[rng.choice(size, hidden, replace=False)] = np.nan
    trials = gs.Trials(choice, reward, [0, 1])
    return trials, gs.Model.from_data(trials)


def _a_fifth_hidden(rng: Any) -> tuple[gs.Trials, gs.Model]:
    size = rng.integers(40, 101)
    return _gaussian(size, size // 5, rng)


def _binary(chances: np.ndarray, rng: Any) -> tuple:
    payoffs = 1.0 * (rng.random(chances.shape) < chances)
    return _play(payoffs, rng.uniform(0.1, 0.7), rng.uniform(2, 8), 0.5, rng)


def _a_third_hidden(rng: Any) -> tuple[gs.Trials, gs.Model]:
    size = 80
    n_arms = rng.integers(2, 5)
    choice, reward = _binary(np.tile(rng.uniform(0.1, 0.9, n_arms), (size, 1)), rng)
    for column in (choice, reward):
        column[rng.choice(size, size // 3, replace=False)] = np.nan
    trials = gs.Trials(choice, reward, range(n_arms), blank="unseen")
    return trials, gs.Model(reward_values=(0, 1))


def _reversals(rng: Any) -> tuple[gs.Trials, gs.Model]:
    is_swapped = np.cumsum(rng.random((300, 1)) < 0.03, axis=0) % 2
    choice, reward = _binary(np.where(is_swapped, [0.2, 0.8], [0.8, 0.2]), rng)
    trials = gs.Trials(choice, reward, [0, 1])
    return trials, gs.Model(reward_values=(0, 1), payoffs="reversal")


def _summary(trials: gs.Trials, model: gs.Model) -> float:
    posterior = gs.infer(trials, model)
    posterior.summary()
    return posterior.error


def _scores(trials: gs.Trials, model: gs.Model) -> None:
    gs.infer(trials, model).scores()


def _regressors(trials: gs.Trials, model: gs.Model) -> float:
    posterior = gs.infer(trials, model)
    posterior.regressors()
    return posterior.error


def _follow(trials: gs.Trials, model: gs.Model) -> None:
    observer = gs.Observer(model, trials.arms)
    for choice, reward in zip(trials.choice, trials.reward, strict=True):
        observer.update(choice, reward)
        observer.predict()


def _group(cohort: dict[Any, gs.Trials], model: gs.Model, tolerance: float | None) -> float:
    return gs.fit_group(cohort, model, tolerance=tolerance, workers=1).error


def jobs(data: Path, first: int) -> dict[str, Callable[[], list[Case]]]:
    """By name, what makes each job's cases. `first` seeds the drawn ones, and picks the people."""

    @cache
    def gershman() -> gs.Cohort:
        return gs.read_cohort(data / "gershman2018_exp2.csv")

    @cache
    def bahrami() -> gs.Cohort:
        return gs.read_cohort(data / "bahrami2020_4arm.csv", blank="missed")

    def drawn(work: Callable, draw: Callable, count: int) -> Callable[[], list[Case]]:
        seeds = range(first, first + count)
        return lambda: [partial(work, *draw(np.random.default_rng(seed))) for seed in seeds]

    def some(cohort: gs.Cohort, count: int) -> dict[Any, gs.Trials]:
        names = list(cohort)
        picks = np.random.default_rng(first).choice(len(names), count, replace=False)
        return {names[pick]: cohort[names[pick]] for pick in picks}

    def people(cohort: Callable[[], gs.Cohort], learner: str, count: int) -> list[Case]:
        model = gs.Model.from_data(cohort(), learner)
        return [partial(_summary, trials, model) for trials in some(cohort(), count).values()]

    def group(learner: str, tolerance: float | None = None) -> list[Case]:
        """A group's time rests on the luck of its points, so each case lacks another person."""
        everyone = gershman()
        model = gs.Model.from_data(everyone, learner)
        groups = [{n: everyone[n] for n in everyone if n != absent} for absent in some(everyone, 7)]
        return [partial(_group, people, model, tolerance) for people in groups]

    def paper(path: Path) -> list[Case]:
        return [partial(_summary, gs.read_trials(path, blank="unseen"), gs.Model.paper())]

    def fitted(cohort: Callable[[], gs.Cohort]) -> gs.CohortFit:
        return gs.fit_cohort(cohort(), workers=1)

    seen = partial(_gaussian, 200, 0)
    nine_hidden = partial(_gaussian, 60, 9)
    return {
        "200 seen": drawn(_summary, seen, 61),
        "60 with 9 hidden": drawn(_summary, nine_hidden, 12),
        "a fifth hidden": drawn(_summary, _a_fifth_hidden, 24),
        "a third of both hidden": drawn(_summary, _a_third_hidden, 12),
        "four parameters, Gershman": partial(people, gershman, "asymmetric+sticky", 5),
        "four parameters, Bahrami": partial(people, bahrami, "forgetting+sticky", 9),
        "seven parameters, Bahrami": partial(people, bahrami, SEVEN_PARAMETERS, 9),
        "cohort summary": lambda: [lambda: fitted(bahrami).summary()],
        "cohort regressors": lambda: [lambda: fitted(gershman).regressors(gershman())],
        "predictive check": lambda: [partial(gs.predictive_check, fitted(gershman), workers=1)],
        "compare": lambda: [partial(gs.compare, some(bahrami(), 30), FIVE_LEARNERS, workers=1)],
        "group of three parameters": partial(group, "sticky"),
        "group of six, to 0.1": partial(group, SIX_PARAMETERS, 0.1),
        "group of six": partial(group, SIX_PARAMETERS),
        "group of eight": partial(group, EIGHT_PARAMETERS),
        "observer, 200 seen": drawn(_follow, seen, 9),
        "observer, 60 with 9 hidden": drawn(_follow, nine_hidden, 9),
        "observer's regressors, reversals": drawn(gs.observer_regressors, _reversals, 3),
        "scores": drawn(_scores, nine_hidden, 31),
        "regressors, 1,000 with 50 hidden": drawn(_regressors, partial(_gaussian, 1000, 50), 3),
        **{path.stem: partial(paper, path) for path in sorted(REFERENCE.glob("[cf][al]*.csv"))},
    }
