"""What a learner is written from."""

from typing import Any, NamedTuple

from scipy import stats

from gridsocl.errors import InputError


class Scaled(NamedTuple):
    """What `scaled` returns: a default prior, in units of the rewards' scale to some power."""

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
    compiled. They can read their parameters, `self.q0` and `self.reward_scale`. They are also run
    on real arrays, and a learner that would compute anything else when compiled is refused.

    Parameters
    ----------
    **settings
        New values for class attributes, for this instance alone. A distribution makes the attribute
        a parameter with that default prior, and a number in place of a parameter fixes it. A
        subclass may have an `__init__` of its own.

    Attributes
    ----------
    belief
        The name of the state that holds the beliefs about the arms, if there is one. It is what
        `Posterior.beliefs` returns and plots draw.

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
        """The states at the start of each block.

        Returns
        -------
        A dict from each state's name to a number, or to a value for each arm. Each context has its
        own copy, unless the value is wrapped in `gs.shared` or `gs.table`.
        """
        return {}

    def choose(self, state: Any, trial: Any) -> Any:
        """The probability of choosing each arm.

        Parameters
        ----------
        state
            Has each state as an attribute, with a value for each arm.
        trial
            Has `offered` (1 or 0 for each arm), `arm` (0, 1, ...) and `n_arms`. With
            contexts it has `context` (0, 1, ...), `stage` (1, 2, ...) and the block's `set_size`,
            and `position_of(name)` gives any context's number.
            Any other attribute is an input: a further column of the trials.

        Returns
        -------
        A probability for each arm. They sum to one, and are then rescaled to the arms on offer.
        Or else `gs.diffusion`, for a choice with its time.
        """
        raise NotImplementedError("a learner needs a `choose` method")

    def learn(self, state: Any, trial: Any) -> dict[str, Any]:
        """Update the states after the learner's own choice.

        Parameters
        ----------
        state
            The states before the trial.
        trial
            As in `choose`, with `chosen` (1 for that arm, else 0), `reward`, and for each arm
            `forgone` and `forgone_shown`. One that was not shown reads as `model.q0`. Each
            further outcome is there by its name.

        Returns
        -------
        A dict with the new value of each state that changes.
        """
        return {}

    def without_feedback(self, state: Any, trial: Any) -> dict[str, Any]:
        """Update the states, in place of `learn`, after a choice that brought no outcome.

        Parameters
        ----------
        state, trial
            As in `choose`, with `trial.chosen`.

        Returns
        -------
        A dict with the new value of each state that changes.
        """
        return {}

    def is_valid(self, state: Any) -> Any:
        """Whether the parameters, and the states that they led to, make sense.

        It is asked at the start and after every update. A parameter point at which it is ever
        false has no likelihood, and the prior is not rescaled to make up for that.

        Parameters
        ----------
        state
            As in `choose`.

        Returns
        -------
        A truth, or one for each arm, which must all hold.

        Examples
        --------
        >>> class Optimist(gs.learners.Asymmetric):
        ...     def is_valid(self, state):
        ...         return self.alpha_pos > self.alpha_neg
        >>> gs.Model(Optimist).free
        ('alpha_pos', 'alpha_neg', 'beta')
        """
        return True

    def watch(self, state: Any, trial: Any) -> dict[str, Any]:
        """Update the states on seeing another person's choice.

        Parameters
        ----------
        state, trial
            As in `learn`. If the reward was not shown, `trial.reward_shown` is 0 and the reward
            reads as `model.q0`.

        Returns
        -------
        A dict with the new value of each state that changes.
        """
        return {}

    def regressors(self, state: Any, trial: Any) -> dict[str, Any]:
        """Quantities for `Posterior.regressors` to report on each of the learner's own trials.

        Parameters
        ----------
        state, trial
            As in `learn`: the states are those before the update.

        Returns
        -------
        A dict from each column's name to a number, or to a value for each arm.

        Examples
        --------
        >>> class Surprised(gs.learners.Delta):
        ...     def regressors(self, state, trial):
        ...         error = (trial.chosen * (trial.reward - state.q)).sum()
        ...         return super().regressors(state, trial) | {"surprise": abs(error)}
        >>> model = gs.Model(Surprised, alpha=0.5, beta=1, reward_values=(0, 1))
        >>> gs.infer(gs.Trials("AA", [1, 0], "AB"), model).regressors()["surprise"].tolist()
        [0.5, 0.75]
        """
        return {}


# The built-in learners' default priors.
RATE: Any = stats.uniform(0, 1)
WEIGHT: Any = stats.norm(0, 1.5)  # added to a log odds
BETA = scaled(stats.lognorm(1.25, scale=3), -1)  # 95% of it is between 0.26 and 35
