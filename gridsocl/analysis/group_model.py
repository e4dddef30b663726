"""Turns sessions, a model and formulas into the engine's group model, and pools it.

A person has *coefficients* on the latent scale: a level for each parameter, and its changes between
their sessions. Those give the person's *quantities*: each distinct value that a parameter takes.
"""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg

from gridsocl import engine
from gridsocl.analysis.design import Terms
from gridsocl.analysis.populations import Population
from gridsocl.analysis.sessions import Session, predictor_table
from gridsocl.cohort import check_workers, connected, in_order
from gridsocl.data import Trials
from gridsocl.errors import InputError
from gridsocl.model import Model
from gridsocl.posterior import check_limits

_SEEDS_PER_SESSION = 1 << 26  # the engine's seeds are below this, so no two sessions share one


@dataclass
class Member:
    """One subject of a group."""

    model: Model
    population: Population
    trials: list[Trials]  # by session
    conditions: list[str]  # by session: what tells it from the person's others
    loadings: np.ndarray  # [coefficient, effect]
    labels: list[str]  # of the quantities
    parameters: list[str]  # the one that each quantity is a value of
    mixing: np.ndarray  # [quantity, coefficient]
    used: np.ndarray  # [session, parameter]: its quantity

    def values_at(self, coefficients: np.ndarray) -> np.ndarray:
        """The quantities [quantity, point] at `coefficients[coefficient, point]`."""
        priors = self.model.distributions
        rows = zip(self.parameters, self.mixing @ coefficients, strict=True)
        return np.array([self.population.value(priors[name], latent) for name, latent in rows])

    def likelihoods(self) -> list[engine.Likelihood]:
        """One for each session."""
        return [engine.Likelihood(self.model.problem(trials)) for trials in self.trials]


def _evaluate(
    job: tuple[Member, list | None, np.ndarray, float, int],
) -> tuple[np.ndarray, float, float]:
    """Runs one person's learner, for `engine.Pooling`. A remote worker is sent no likelihoods."""
    member, likelihoods, coefficients, particles, seed = job
    values = member.values_at(coefficients)
    logs = np.zeros(coefficients.shape[1])
    variance = 0.0
    seconds = 0.0
    for index, likelihood in enumerate(likelihoods or member.likelihoods()):
        own_seed = seed + index * _SEEDS_PER_SESSION
        found, noise = likelihood.estimate(values[member.used[index]], particles, own_seed)
        logs += found
        variance += noise
        seconds += likelihood.seconds(particles) * len(logs)
    if not logs.max() > -np.inf:
        raise InputError(
            "The learner gives one subject's choices no chance at all. Add lapses, or check the "
            "response times against the prior on the delay, and any `is_valid`."
        )
    return logs, variance, seconds


def _fingerprint(sessions: list[Session]) -> bytes:
    """A digest of one person's data, without their name or the labels of arms and blocks."""
    digest = hashlib.sha256()
    for session in sessions:
        trials = session.trials
        columns = [trials.choice_index, trials.block_index, trials.reward]
        columns += [each for each in (trials.context_index, trials.rt) if each is not None]
        columns += [trials.outcomes[name] for name in sorted(trials.outcomes)]
        digest.update(np.nan_to_num(np.array(columns, "<f8")).tobytes())
        digest.update(repr(session.predictors).encode())
    return digest.digest()


class GroupModel:
    """The sessions, their design and the prior over populations.

    All the arithmetic takes people in an order that their data decide, so the order in which they
    were given changes nothing but the order of the results.

    Attributes
    ----------
    sessions : dict
        Each subject's, in the order given.
    members : dict
        Each subject's `Member`, in the order of the arithmetic.
    terms : dict
        Each free parameter's design.
    """

    def __init__(
        self,
        sessions: list[Session],
        model: Model,
        population: Population,
        formulas: dict[str, str],
    ) -> None:
        self.model = model
        self.population = population
        self.formulas = formulas
        self.sessions: dict[str, list[Session]] = {}
        for session in sessions:
            self.sessions.setdefault(session.subject, []).append(session)

        subjects = sorted(self.sessions, key=lambda s: (_fingerprint(self.sessions[s]), s))
        ordered = [session for subject in subjects for session in self.sessions[subject]]
        owners = [session.subject for session in ordered]
        table = predictor_table(ordered)
        self.terms = {name: Terms.of(formulas.get(name), table, owners) for name in model.free}
        self._check_size()
        self.members: dict[str, Member] = {}
        first = 0
        for subject in subjects:
            rows = slice(first, first + len(self.sessions[subject]))
            self.members[subject] = self._member(self.sessions[subject], rows)
            first = rows.stop
        loadings = np.array([member.loadings for member in self.members.values()])
        self.hierarchy = engine.Hierarchy(loadings, population.location_sd, population.scale_sd)

    def _check_size(self) -> None:
        coefficients = sum(terms.own.shape[1] for terms in self.terms.values())
        if coefficients > engine.MOST_COEFFICIENTS:
            raise InputError(
                f"Each person would have {coefficients} coefficients, one for each parameter "
                f"and each of its effects within people. The limit is {engine.MOST_COEFFICIENTS}."
            )
        effects = sum(terms.fixed.shape[1] for terms in self.terms.values())
        if effects > engine.MOST_EFFECTS:
            raise InputError(
                f"The group would have {effects} locations and effects, over all parameters. The "
                f"limit is {engine.MOST_EFFECTS}. Merge levels, or name fewer parameters in the "
                "formula, as in 'alpha ~ site'."
            )

    def _member(self, sessions: list[Session], rows: slice) -> Member:
        """From a person's sessions, which are these `rows` of the designs."""
        designs = self.terms.values()
        loadings = [np.linalg.pinv(terms.own[rows]) @ terms.fixed[rows] for terms in designs]
        own = linalg.block_diag(*(terms.own[rows] for terms in designs))
        # One pair of a parameter and its label for each row of `own`.
        pairs = [
            (name, name + condition)
            for name, terms in self.terms.items()
            for condition in terms.conditions[rows]
        ]
        distinct = list(dict.fromkeys(pairs))
        by_session = zip(*(terms.conditions[rows] for terms in designs), strict=True)
        return Member(
            self.model,
            self.population,
            trials=[session.trials for session in sessions],
            conditions=["".join(dict.fromkeys(conditions)) for conditions in by_session],
            loadings=linalg.block_diag(*loadings),
            labels=[label for _, label in distinct],
            parameters=[name for name, _ in distinct],
            mixing=own[[pairs.index(pair) for pair in distinct]],
            used=np.reshape([distinct.index(pair) for pair in pairs], (-1, len(sessions))).T,
        )

    def quantities(
        self, effects: np.ndarray, scales: np.ndarray, with_cells: bool = False
    ) -> dict[str, np.ndarray]:
        """What is reported about each population, from `effects` and `scales` [..., population]."""
        locations = {}
        spreads = {}
        others = {}
        for name, terms in self.terms.items():
            own_effects, effects = np.split(effects, [terms.fixed.shape[1]])
            own_scales, scales = np.split(scales, [terms.own.shape[1]])
            value = partial(self.population.value, self.model.distributions[name])
            locations[f"{name}_at_location"] = value(own_effects[0])
            spreads[f"scale_{name}"] = own_scales[0]
            if with_cells:
                for cell, row in terms.cells.items():
                    others[f"{name}_at_location{cell}"] = value(row @ own_effects)
            for effect, row in terms.effects.items():
                others[f"{name}:{effect}"] = row @ own_effects
            for change, spread in terms.spreads(own_scales).items():
                others[f"scale_{name}:{change}"] = spread
        return locations | spreads | others

    @engine.one_thread()
    def pool(
        self,
        tolerance: float | None = None,
        time_limit: float = engine.GROUP_TIME_LIMIT,
        workers: int | None = None,
        client: Any = None,
        with_cells: bool = False,
    ) -> engine.Pooled:
        """Fit the group. The result lists people as `members` does.

        The first four arguments are `fit_group`'s. `with_cells` makes the error cover the cells.
        """
        check_limits(tolerance, time_limit)
        check_workers(workers)
        members = list(self.members.values())
        likelihoods = [member.likelihoods() for member in members]

        def tracked(effects: np.ndarray, scales: np.ndarray) -> np.ndarray:
            return np.array(list(self.quantities(effects, scales, with_cells).values()))

        with engine.limit_threads(workers), connected(client) as cluster:

            def evaluate(jobs: list[tuple]) -> Iterable[Any]:
                if cluster:
                    tasks = [(members[i], None, *rest) for i, *rest in jobs]
                    return in_order(_evaluate, tasks, None, cluster, "evaluating people")
                local = [(members[i], likelihoods[i], *rest) for i, *rest in jobs]
                return engine.in_threads(_evaluate, local, "evaluating people")

            values_at = [member.values_at for member in members]
            budget = engine.group_budget(self.hierarchy, tolerance, time_limit)
            pooled = engine.Pooling(self.hierarchy, values_at, evaluate, tracked, budget).fit()
        of_rewards = sum(each.seen.log_evidence for own in likelihoods for each in own)
        return replace(pooled, log_evidence=pooled.log_evidence + of_rewards)
