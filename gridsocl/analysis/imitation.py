"""Simulated learners on real people's designs, for the checks of recovery."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

import numpy as np

from gridsocl import engine
from gridsocl.analysis.group import fit_group, usable
from gridsocl.analysis.group_fit import GroupFit
from gridsocl.analysis.kinds import Kinds, kinds_of, world_like
from gridsocl.analysis.parts import rejoined
from gridsocl.data import Trials
from gridsocl.errors import InputError
from gridsocl.model import Model
from gridsocl.posterior import as_trials, hidden_like, infer_part, play_arrays

Design = Trials | Mapping[Any, Any] | GroupFit
Source = Literal["data", "prior"]
Person = tuple[Trials, np.ndarray]  # with draws [parameter, draw] of people like them

ROUGH = 0.2  # sds: a group fit's error then adds at most 2% to the spread of its estimates
_FEW_PEOPLE = 5  # so few are quick to fit to the usual tolerance
MOST_TRIES = 100  # to draw a learner that stays valid
NEVER_VALID = f"The learner's `is_valid` ruled out all of {MOST_TRIES} tries to play it."
_PRIOR_DRAWS = 20_000  # far more than any number of runs, so that few are used twice


@dataclass
class Original:
    """One person's real trials, which simulated learners play again."""

    model: Model
    design: Trials
    kinds: Kinds | None

    @cached_property
    def _shown(self) -> tuple[engine.Problem, engine.SeenMeans]:
        """It is kept, since payoffs that change take as long to fit as a learner does."""
        problem = self.model.problem(self.design)
        return problem, problem.seen_means()

    def replayed(self, truth: np.ndarray, rng: np.random.Generator) -> Trials | None:
        """The trials of a learner with these free parameters, or None if it proved invalid.

        They have the design's misses and hidden parts, and payoffs like those that it showed.
        """
        problem, seen = self._shown
        world = world_like(problem, engine.draw_means(problem, seen, rng)[None], self.kinds, rng)
        if problem.model.sigma:
            world = world._replace(precisions=engine.draw_precisions(problem, seen, 1, rng))
        played = play_arrays(self.model, self.design, truth[:, None], world, rng)
        if not played.is_valid[0]:
            return None
        return hidden_like(as_trials(self.model, self.design, played, 0), self.design)


class Run(NamedTuple):
    """One learner to simulate."""

    original: Original
    truths: np.ndarray  # [free parameter, try]: each is played if those before proved invalid
    seed: list[int]

    def played(self) -> tuple[np.ndarray, Trials]:
        """The first truth that stays valid, and its trials."""
        rng = np.random.default_rng(self.seed)
        for truth in self.truths.T:
            if (trials := self.original.replayed(truth, rng)) is not None:
                return truth, trials
        raise InputError(NEVER_VALID)


def everyone(design: Design) -> list[Trials]:
    """Each person's whole trials."""
    if isinstance(design, GroupFit):
        return list(rejoined(design.design()).values())
    members = [design] if isinstance(design, Trials) else design.values()
    return [getattr(member, "trials", member) for member in members]


def has_conditions(group: GroupFit) -> bool:
    """Whether a formula, or their sessions, let some parameter change within people."""
    return len(group.design()) > group.data.sizes["subject"]


def people_like(design: Design, model: Model, source: Source, work: dict[str, Any]) -> list[Person]:
    """Each person's whole trials, with parameters that hold throughout them."""
    if source not in ("data", "prior"):
        raise InputError(f"`source` is 'data' or 'prior', not {source!r}.")
    is_fitted = isinstance(design, GroupFit) and design.model == model
    if source == "data" and is_fitted and not has_conditions(design):  # type: ignore[arg-type]
        return list(design.sessions())  # type: ignore[union-attr]
    subjects, _, failed = usable(dict(enumerate(everyone(design))), model)
    if not subjects:
        raise InputError(f"No subject can be used. {next(iter(failed.values()))}")
    if source == "prior" or not model.free:
        x = np.random.default_rng(0).standard_normal((len(model.free), _PRIOR_DRAWS))
        values = engine.values_at(model.assumptions.free_priors, x)
        return [(trials, values) for trials in subjects.values()]
    if len(subjects) > 1:
        tolerance = None if len(subjects) < _FEW_PEOPLE else ROUGH
        return list(fit_group(subjects, model, tolerance=tolerance, **work).sessions())
    (trials,) = subjects.values()
    draws = infer_part(trials, model).draws()
    return [(trials, np.array([draws[name].values.ravel() for name in model.free]))]


def runs_on(people: list[Person], model: Model, count: int, seed: list[int]) -> list[Run]:
    """Everyone's design is used equally often, as nearly as `count` allows."""
    rng = np.random.default_rng(seed)
    designs = [trials for trials, _ in people]
    originals = list(map(partial(Original, model), designs, kinds_of(model, designs)))
    picks = np.resize(rng.permutation(len(people)), count).tolist()
    firsts = [rng.integers(people[index][1].shape[1]) for index in picks]
    runs = []
    for run, index in enumerate(picks):
        _, draws = people[index]
        tries = np.append(firsts[run], rng.integers(draws.shape[1], size=MOST_TRIES - 1))
        runs.append(Run(originals[index], draws[:, tries], [*seed, run]))
    return runs
