"""A seeded demonstrator, with the truth behind its trials."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from gridsocl import engine
from gridsocl.data import Trials, label
from gridsocl.errors import InputError
from gridsocl.model import Model
from gridsocl.posterior import designs
from gridsocl.posterior.playing import (
    Seed,
    World,
    as_trials,
    blanked,
    draw_earlier,
    own_priors,
    play_arrays,
)

_MOST_TRIES = 100  # to draw a learner that stays valid
_SUM_SLACK = 1e-6


@dataclass(frozen=True)
class Simulation:
    """Simulated `trials`, and the truth behind them."""

    trials: Trials
    parameters: dict[str, float]  # named as in `Posterior.summary`
    model: Model
    _means: np.ndarray
    _earlier_play: np.ndarray  # [field, each block's rows of earlier play]

    @cached_property
    def means(self) -> xr.DataArray:
        """Each arm's true mean on each trial, in that trial's context."""
        return xr.DataArray(self._means, self.trials.coordinates(), ("trial", "arm"))

    @cached_property
    def states(self) -> xr.Dataset:
        """The learner's true states after each trial, over (trial, arm)."""
        problem, names = self.model.problem(self.trials), self.model.rule.graph.states
        values = problem.model.with_constants(
            np.reshape([self.parameters[n] for n in self.model.free], (-1, 1))
        )
        fillings = self._earlier_play[..., None]
        tally = engine.tally_paths(problem.step, problem.rows, values, fillings, np.ones(1))
        found = tally.states[problem.row_of, :, 0].reshape(
            len(self.trials), len(names), problem.n_arms
        )
        fields = {
            n: (("trial", "arm"), found[:, i] + problem.model.origin_of(i))
            for i, n in enumerate(names)
        }
        return xr.Dataset(fields, self.trials.coordinates())

    @property
    def beliefs(self) -> xr.DataArray:
        """The true Q after each trial, over (trial, arm)."""
        return self.states[self.model.rule.belief]


def simulate(
    model: Model,
    trials: int | Trials = 40,
    *,
    arms: int | Iterable[Any] | None = None,
    blocks: int = 1,
    mu: Any = None,
    offered: Any = None,
    forgone: bool = False,
    inputs: Mapping[str, Any] | None = None,
    contexts: int | Iterable[Any] | None = None,
    outcomes: Mapping[str, Any] | None = None,
    deadline: Any = None,
    seed: Seed = 0,
    **parameters: float,
) -> Simulation:
    """Play one learner. Parameters and arm means that are not given come from their priors.

    Parameters
    ----------
    model
        The learner, and how the arms pay.
    trials
        The number in each block; or `Trials` whose design is copied: the arms, blocks, misses,
        offers, watched choices, known payoffs, inputs, which forgone rewards are shown, the
        contexts, stages, feedback and deadlines. A later stage's context is drawn afresh, with
        chances like the design's own unless the model gives them. An outcome that is the same
        whatever is chosen keeps the design's values, unless you give its means or chances.
    arms, blocks
        The arms' names or their number, and the number of blocks.
    mu
        A mean for each arm, a mapping from arm, or an array over [block, arm] or [trial, arm]. With
        contexts: an array over [context, arm] or [block, context, arm], or a mapping from context.
    offered
        How many arms are on offer, drawn afresh for each trial; or the offers, as in `Trials`.
    forgone
        Whether the other offers' rewards are shown.
    inputs
        As in `Trials`.
    contexts
        Their names or their number, in a random and balanced order; or a list of them for each
        stage. By default, a model's `transitions` give the stages.
    outcomes
        The truth of each further outcome, by name: its means if it is Gaussian, laid out as `mu`
        is, or else the chance of each of its values along one more axis. A reward with more than
        two values takes its chances here too, as "reward".
    deadline
        As in `Trials`.
    seed
        The same seed gives the same trials.
    **parameters
        True values, and `earlier` for the number of earlier trials in every block.

    Returns
    -------
    Simulation

    Examples
    --------
    >>> gs.simulate(gs.Model.paper(), 20, mu=[-1, 1], alpha=0.3, beta=1).trials
    <Trials: 20 trials, arms A, B; 0 hidden choices, 0 hidden rewards, 0 missed>
    """
    rng = np.random.default_rng(seed)
    if isinstance(trials, Trials):
        if contexts is not None:
            raise InputError(
                "A design has its own contexts. Give `contexts` with a number of trials."
            )
        design = trials
    else:
        contexts = designs.contexts_for(model) if contexts is None else contexts
        arms = designs.arms_for(model, mu, contexts is not None) if arms is None else arms
        design = designs.new_design(trials, arms, blocks, contexts, rng)
    design = design.with_inputs(model.inputs)
    if offered is not None or forgone or inputs:
        design = designs.with_task(design, offered, forgone, inputs, rng)
    if deadline is not None:
        design = designs.with_deadline(design, deadline)
    if design.contexts:
        design.check()
    if design.deadline is not None and deadline is not None and not model.rule.graph.is_timed:
        raise InputError(
            f"The learner {model.learner!r} has no response times to set a deadline on."
        )
    given = dict(outcomes or {})
    if unknown := set(given) - set(own_priors(model)):
        raise InputError(f"`outcomes` can set {list(own_priors(model))}, not {min(unknown)!r}.")
    if model.rewards.outcome and mu is not None:
        given["reward"] = _as_truth(model, design, mu)
    design = _without_values(design, model, given)

    changed = model.replace(**parameters) if parameters else model
    priors = {name: changed.distributions.get(name, changed.q0) for name in model.distributions}
    if settings := {name: value for name, value in parameters.items() if name not in model.free}:
        model = model.replace(**settings)
    for _ in range(_MOST_TRIES):
        truth = {name: _draw(prior, rng) for name, prior in priors.items()}
        world = _world(model, design, mu, given, rng)
        free = np.reshape([truth[name] for name in model.free], (-1, 1))
        played = play_arrays(model, design, free, world, rng)
        if played.is_valid[0]:
            truth |= _truth_of(model, design, world)
            trials = as_trials(model, design, played, 0)
            return Simulation(trials, truth, model, played.means[0], played.earlier_play[0])
    raise InputError(f"The learner's `is_valid` ruled out all of {_MOST_TRIES} tries to play it.")


def _without_values(design: Trials, model: Model, given: Mapping[str, Any]) -> Trials:
    """With each of the model's outcomes, and none of the learner's own values of those `given`."""
    outcomes = {name: design.outcomes.get(name, design.reward * np.nan) for name in model.outcomes}
    for name in set(given) - {"reward"}:
        outcomes[name] = np.where(design.own, np.nan, outcomes[name])
    reward = np.where(design.own, np.nan, design.reward) if "reward" in given else design.reward
    return design.replace(reward=reward, outcomes=outcomes)


def _world(
    model: Model, design: Trials, mu: Any, given: Mapping[str, Any], rng: np.random.Generator
) -> World:
    """For one run."""
    truths = {}
    for index, (name, outcome) in enumerate(own_priors(model).items()):
        if name in given:
            truths[name] = _given_truths(name, outcome, design, given[name])
        else:
            problem = model.problem(design if outcome.is_common else blanked(model, design))
            truths[name] = engine.draw_truths(problem, index, 1, rng, is_informed=outcome.is_common)
    if model.rewards.outcome:
        means = model.rewards.outcome.mean_of(truths["reward"])
    else:
        means = _means(model, design, mu, rng)[None]
    return World(
        means, _precisions(model, design, rng), draw_earlier(model, design, 1, rng), truths
    )


def _truth_of(model: Model, design: Trials, world: World) -> dict[str, float]:
    """The rest of the summary's rows. Means that change are those of their last turn."""
    truth: dict[str, float] = {}
    if model.earlier and world.earlier is not None:
        truth |= dict(zip(design.earlier_names(), world.earlier[0].tolist(), strict=True))
    last = {situation: turn for turn, situation in enumerate(design.turns()[1].tolist())}
    for name, (situation, arm) in design.mean_names().items():
        if situation in last:
            truth[name] = float(world.means[0, last[situation], arm])
    return truth


def _precisions(model: Model, design: Trials, rng: np.random.Generator) -> np.ndarray | None:
    """[turn, arm], from a sigma that is drawn for each arm of each situation, if it has a prior."""
    prior = model.assumptions.sigma
    if prior is None:
        return None
    sigmas = prior.value(rng.standard_normal((len(design.situations()), len(design.arms))))
    return (model.assumptions.family.unit / sigmas[design.turns()[1]]) ** 2


def _draw(prior: Any, rng: np.random.Generator) -> float:
    if isinstance(prior, float):
        return prior
    return float(prior.for_engine.value(rng.standard_normal(1))[0])


def _means(model: Model, design: Trials, mu: Any, rng: np.random.Generator) -> np.ndarray:
    """[turn, arm]."""
    if mu is None and design.payoffs is not None:
        return model.schedule(design)
    if mu is None:
        bandit = model.bandit(design.arms)
        count = len(design.situations())
        return model.assumptions.process.simulate(bandit, design.turns()[1], count, rng)
    means = _by_turn("`mu`", design, mu, ())
    low, high = model.assumptions.family.mean_bounds()
    if ((means < low) | (means > high)).any():
        raise InputError(f"An arm's mean lies between {low:g} and {high:g}.")
    return means


class _ByTurn(NamedTuple):
    """A truth that has been laid out already."""

    values: np.ndarray


def _as_truth(model: Model, design: Trials, mu: Any) -> _ByTurn:
    """`mu` as what `outcomes` takes, for a reward with a prior of its own."""
    means = _means(model, design, mu, np.random.default_rng(0))
    values = model.reward_values
    if not values:
        return _ByTurn(means)
    if len(values) > 2:
        raise InputError(
            "A mean does not say how often each of several rewards is paid. In place of `mu`, give "
            "their chances as outcomes={'reward': ...}."
        )
    higher = model.assumptions.family.in_units(means)
    return _ByTurn(np.stack([1 - higher, higher], axis=-1))


def _given_truths(name: str, outcome: engine.Outcome, design: Trials, given: Any) -> np.ndarray:
    """As [part, one run, turn, arm]."""
    what = f"The outcome {name!r}"
    last_axes = (len(outcome.listed),) if outcome.listed else ()
    values = (
        given.values if isinstance(given, _ByTurn) else _by_turn(what, design, given, last_axes)
    )
    if outcome.is_common and (values != values[:, :1]).any():
        raise InputError(f"{what} is the same whatever is chosen, so its arms cannot differ.")
    if isinstance(outcome, engine.Continuous):
        return np.array([values, np.full(values.shape, outcome.sigma)])[:, None]
    if (values < 0).any() or (np.abs(values.sum(axis=2) - 1) > _SUM_SLACK).any():
        raise InputError(f"{what} needs chances of {list(outcome.listed)} that sum to 1.")
    return np.moveaxis(values, 2, 0)[:, None]


def _by_turn(what: str, design: Trials, given: Any, last_axes: tuple[int, ...]) -> np.ndarray:
    """[turn, arm, ...], from any of the layouts that `simulate` takes for `mu`."""
    each = f"{last_axes[0]} chances" if last_axes else "a finite mean"
    where = f", in each of the contexts {list(design.contexts[:12])}" if design.contexts else ""
    wanted = f"{what} needs {each} for each of the arms {list(design.arms)}{where}."
    by_arm = (len(design.arms), *last_axes)

    def in_order(values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        named = {label(arm): value for arm, value in values.items()}
        return [named[arm] for arm in design.arms]

    try:
        if isinstance(given, Mapping) and design.contexts and _has_contexts(given, design):
            named = {label(c): np.broadcast_to(in_order(v), by_arm) for c, v in given.items()}
            # A context that never gives feedback needs none, and any will do for it.
            paying = {design.situations()[each, 1] for each, _ in design.mean_names().values()}
            stand_in = next(iter(named.values()))
            given = [
                named[name] if index in paying else named.get(name, stand_in)
                for index, name in enumerate(design.contexts)
            ]
        values = np.asarray(in_order(given), float)
    except (KeyError, TypeError, ValueError):
        raise InputError(wanted) from None
    trial, situation = design.turns()
    block, context = design.situations()[situation].T
    n_blocks = len(design.blocks)
    layouts: dict[tuple[int, ...], Any] = {
        (len(design), *by_arm): trial,
        (n_blocks, *by_arm): block,
    }
    if design.contexts:  # Where two layouts have one shape, the later is taken.
        layouts[len(design.contexts), *by_arm] = context
        layouts[n_blocks, len(design.contexts), *by_arm] = block, context
    if not np.isfinite(values).all() or values.shape not in (*layouts, by_arm, last_axes):
        raise InputError(wanted)
    if values.shape in layouts:
        return values[layouts[values.shape]]
    return np.broadcast_to(values, (len(trial), *by_arm))


def _has_contexts(given: Mapping[Any, Any], design: Trials) -> bool:
    """Whether a mapping's keys are contexts. Where they could be the arms too, its values tell."""
    keys = set(map(label, given))
    if keys != set(design.arms):
        return True
    first = next(iter(given.values()))
    return keys <= set(design.contexts) and (isinstance(first, Mapping) or np.ndim(first) > 0)
