"""What a learner is written from."""

from typing import Any, NamedTuple

from scipy import stats

from gridsocl.errors import InputError


class Scaled(NamedTuple):
    """A parameter's default, in units of the rewards' scale to some power."""

    prior: Any
    power: float


def scaled(prior: Any, power: float = 1) -> Any:
    """Declare a parameter whose default prior scales with the rewards.

    Parameters
    ----------
    prior
        The prior for rewards with a scale of one, or a number that fixes the parameter. The scale
        is half the gap between two-valued rewards, and the sd of others.
    power
        The parameter's units: 1 for a reward, -1 for a softmax beta, 0 for a pure number.

    Returns
    -------
    A value for a class attribute of a `Learner`.

    Examples
    --------
    >>> class Optimist(gs.learners.Delta):
    ...     bonus = gs.scaled(stats.norm(0, 0.5))
    >>> float(gs.Model(Optimist, reward_values=(0, 100)).priors["bonus"].std())
    25.0
    """
    return Scaled(prior, power)


class Learner:
    """A rule for learning and choosing. Subclass it, and write `start`, `choose` and `learn`.

    A class attribute that is a scipy.stats distribution is a parameter with that default prior. The
    methods are called once, with stand-ins for NumPy arrays that have a value for each arm, and are
    compiled. They can read their parameters, `self.q0` and `self.reward_scale`.

    Examples
    --------
    >>> class Mine(gs.Learner):
    ...     alpha = stats.uniform(0, 1)
    ...     beta = gs.scaled(stats.lognorm(1.25, scale=3), -1)
    ...
    ...     def start(self):
    ...         return {"q": self.q0}
    ...
    ...     def choose(self, state, trial):
    ...         return gs.softmax(self.beta * state.q)
    ...
    ...     def learn(self, state, trial):
    ...         return {"q": state.q + trial.chosen * self.alpha * (trial.reward - state.q)}
    >>> gs.Model(Mine).free
    ('alpha', 'beta')
    """

    q0: Any
    reward_scale: Any
    belief: str | None = "q"

    def __init__(self, **settings: Any) -> None:
        for name, value in settings.items():
            if not hasattr(self, name):
                raise InputError(f"The learner {type(self).__name__} has no setting `{name}`.")
            setattr(self, name, value)

    def start(self) -> dict[str, Any]:
        """Each state's value at the start of a block: a number, or one for each arm."""
        return {}

    def choose(self, state: Any, trial: Any) -> Any:
        """Each arm's probability. It can read `trial.offered`, `.arm`, `.n_arms` and inputs."""
        raise NotImplementedError("a learner needs a `choose` method")

    def learn(self, state: Any, trial: Any) -> dict[str, Any]:
        """The states that change after the learner's own choice.

        It can also read `trial.chosen` (1 for that arm, else 0), `.reward`, `.forgone` and
        `.forgone_shown`.
        """
        return {}

    def watch(self, state: Any, trial: Any) -> dict[str, Any]:
        """The states that change on seeing another's choice. `trial.reward_shown` may be 0."""
        return {}

    def regressors(self, state: Any, trial: Any) -> dict[str, Any]:
        """Quantities to report on each of the learner's own trials. It reads what `learn` does."""
        return {}


# The built-in learners' default priors.
RATE: Any = stats.uniform(0, 1)
WEIGHT: Any = stats.norm(0, 1.5)  # added to a log odds
BETA = scaled(stats.lognorm(1.25, scale=3), -1)  # 95% of it is between 0.26 and 35
