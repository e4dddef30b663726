"""How a learner says, in `start`, that a state reaches across contexts."""

from dataclasses import dataclass
from typing import Any

from gridsocl.engine.learner.graph import OWN, SHARED, TABLE


@dataclass(frozen=True)
class Scoped:
    """A state's first value, with its scope."""

    scope: str
    value: Any


def scope_and_value(declared: Any) -> tuple[str, Any]:
    """Of what `start` gave for one state."""
    return (declared.scope, declared.value) if isinstance(declared, Scoped) else (OWN, declared)


def shared(value: Any) -> Scoped:
    """In `start`, declare a state that all the contexts share. A plain one has a copy in each.

    Parameters
    ----------
    value
        Where it starts: a number, or a value for each arm.

    Returns
    -------
    A value for the dict that `start` returns.

    Examples
    --------
    >>> class KeyHabit(gs.learners.named("sticky")):
    ...     def start(self):
    ...         return super().start() | {"last_choice": gs.shared(0.0)}
    >>> gs.Model(KeyHabit).free
    ('alpha', 'beta', 'stickiness')
    """
    return Scoped(SHARED, value)


def table(value: Any) -> Scoped:
    """In `start`, declare a state that methods see whole, as an array over [context, arm].

    `state.q[trial.context]` is the present context's row. `trial.in_context` is a column with 1 in
    that row, and `trial.contexts` a column of the rows' positions, which are those in
    `Trials.contexts`. A table can be reduced by `sum`, `mean`, `max` and `min` along either axis.
    A trial's cost grows with its size.

    Parameters
    ----------
    value
        Where each row starts: a number, or a value for each arm.

    Returns
    -------
    A value for the dict that `start` returns.

    Examples
    --------
    >>> class Generalising(gs.Learner):
    ...     alpha = stats.uniform(0, 1)
    ...     spread = stats.uniform(0, 1)
    ...
    ...     def start(self):
    ...         return {"q": gs.table(self.q0)}
    ...
    ...     def choose(self, state, trial):
    ...         return gs.softmax(3 * state.q[trial.context])
    ...
    ...     def learn(self, state, trial):
    ...         rate = self.alpha * np.where(trial.in_context, 1, self.spread)
    ...         return {"q": state.q + rate * trial.chosen * (trial.reward - state.q)}
    >>> gs.Model(Generalising).free
    ('alpha', 'spread')
    """
    return Scoped(TABLE, value)
