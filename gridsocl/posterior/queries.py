"""A posterior's answers about trials. Each is conditional on all the data, unless it says not."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from gridsocl import engine, hdf5
from gridsocl.data import Trials, label
from gridsocl.engine import Solution
from gridsocl.errors import InputError, LimitError
from gridsocl.files import PathName
from gridsocl.model import Model
from gridsocl.posterior import paid, watching
from gridsocl.posterior.prediction import next_row, prediction

_ALONE = np.ones(1)  # the weights of a mixture of one learner
_MAX_DRAWN = 1 << 28  # numbers


def check_mass(mass: float) -> float:
    if not 0 < mass < 1:
        raise InputError(f"An interval's mass lies between 0 and 1, such as 0.94, not {mass:g}.")
    return mass


def _mean_and_sd(moments: np.ndarray, origin: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    first, second = moments[..., 0], moments[..., 1]
    return origin + first, np.sqrt(np.maximum(second - first**2, 0))


class TrialQueries:
    trials: Trials
    model: Model
    solution: Solution

    @cached_property
    def _mean_names(self) -> dict[str, tuple[int, int]]:
        return self.trials.mean_names()

    @cached_property
    def _problem(self) -> engine.Problem:
        return self.model.problem(self.trials)

    @cached_property
    def _smoother(self) -> engine.Smoother:
        return engine.Smoother(self._problem, self.solution.in_order())

    def _state(self, state: str, after: bool, mass: float | None = None) -> dict[str, np.ndarray]:
        """Over [trial, arm]. A missed trial sees the state that it left alone."""
        graph, n_arms = self.model.rule.graph, len(self.trials.arms)
        if state not in graph.states:
            raise InputError(f"The learner has no state {state!r}; it has {list(graph.states)}.")
        index, rows = graph.states.index(state), self._problem.row_of - (not after)
        origin = self.model.assumptions.origin_of(index)
        moments = self._smoother.tally.states[rows, index * n_arms : (index + 1) * n_arms]
        fields = dict(zip(("mean", "sd"), _mean_and_sd(moments, origin), strict=True))
        if mass is not None:
            levels = (1 - check_mass(mass)) / 2, (1 + mass) / 2
            fields["low"], fields["high"] = (
                origin + self._smoother.quantiles(index, levels)[:, rows]
            )
        return fields

    def beliefs(self, mass: float | None = 0.94, state: str | None = None) -> xr.Dataset:
        """The learner's belief, or another `state`, after each trial's update, over (trial, arm).

        Holds `mean`, `sd`, and the central interval `low` to `high`, which comes from stratified
        draws. `mass=None` skips the interval.

        Parameters
        ----------
        mass
            What the interval holds, or None for no interval.
        state
            The name of one of the learner's states. By default, its belief.

        Returns
        -------
        Dataset

        Examples
        --------
        >>> posterior.beliefs()["mean"].dims
        ('trial', 'arm')
        """
        fields = self._state(state or self.model.rule.belief, True, mass)
        by_arm = {name: (("trial", "arm"), values) for name, values in fields.items()}
        return xr.Dataset(by_arm, self.trials.coordinates())

    def choices(self) -> xr.DataArray:
        """The probability that each arm was chosen, over (trial, arm). NaN on a missed trial.

        Returns
        -------
        DataArray
            A seen choice has a probability of 1.
        """
        trials = self.trials
        chosen, hidden = np.eye(len(trials.arms))[trials.choice_index], trials.choice_hidden
        if hidden.any():
            chosen[hidden] = np.clip(
                self._smoother.tally.chosen[self._problem.row_of[hidden]], 0, 1
            )
        chosen[trials.missed] = np.nan
        return xr.DataArray(chosen, trials.coordinates(), ("trial", "arm"), "probability")

    def rewards(self, mass: float = 0.94) -> xr.Dataset:
        """Each hidden reward's `mean`, `sd`, `hdi_low` and `hdi_high`, over trial.

        The same fields with the prefix `expected_` describe the mean of the arm that paid it.

        Parameters
        ----------
        mass
            What the shortest intervals hold.

        Returns
        -------
        Dataset
            One entry for each trial whose reward was hidden.
        """
        return paid.rewards_table(self.trials, _ALONE, [self._smoother], check_mass(mass))

    def means(self, mass: float = 0.94) -> xr.Dataset:
        """What each arm paid on average on each trial, over (trial, arm).

        Holds `mean`, `sd` and the central interval `low` to `high`. With Gaussian rewards,
        `reward_low` to `reward_high` is the interval for one reward.

        Parameters
        ----------
        mass
            What the intervals hold.

        Returns
        -------
        Dataset
        """
        return paid.means_table(self.trials, _ALONE, [self._smoother], check_mass(mass))

    def regressor_columns(self, mass: float | None = 0.94) -> dict[str, np.ndarray]:
        """The columns that `regressors` adds to the trials, as plain arrays.

        Parameters
        ----------
        mass
            As in `regressors`.

        Returns
        -------
        dict
            From each column's name to its value on each trial.
        """
        trials = self.trials
        graph = self.model.rule.graph
        tally = self._smoother.tally
        rows = self._problem.row_of
        acted = np.where(trials.own, 1.0, np.nan)
        table: dict[str, Any] = {"missed": trials.missed}
        for column, (name, arm) in enumerate(self._problem.step.regressors):
            mean, sd = _mean_and_sd(tally.regressors[rows, column])
            of_arm = "" if arm is None else f"[{trials.arms[arm]}]"
            table[f"{name}{of_arm}"] = mean * acted
            table[f"{name}_sd{of_arm}"] = sd * acted
        table["p_chosen"] = tally.chance_of_choice[rows] * acted
        by_arm = {"p_choose": tally.chance[rows]}
        for state in graph.states:
            interval = mass if state == graph.belief else None
            for when, level in (("before", None), ("after", interval)):
                for name, values in self._state(state, when == "after", level).items():
                    by_arm[f"{state}_{when}" + f"_{name}" * (name != "mean")] = values
        return table | trials.columns_by_arm(by_arm)

    def regressors(self, mass: float | None = 0.94) -> pd.DataFrame:
        """The learner's own quantities on each trial, estimated from **all** the trials.

        These are for the brain or behaviour of the one who learns. They use later trials, so for
        someone who watches, use `observer_regressors`.

        Parameters
        ----------
        mass
            What the interval of the belief holds, or None for no interval, which is quicker.

        Returns
        -------
        DataFrame
            One row for each trial.

        Examples
        --------
        >>> "prediction_error" in posterior.regressors()
        True
        """
        return pd.DataFrame(self.trials.columns() | self.regressor_columns(mass))

    def observer_regressors(self) -> pd.DataFrame:
        """What an observer believes after each trial, having seen **only the past**.

        Returns
        -------
        DataFrame
            As from `gs.observer_regressors`.
        """
        return watching.observer_regressors(self.trials, self.model)

    def _block_index(self, block: Any) -> int:
        if block is None:
            return int(self.trials.block_index[-1]) if len(self.trials) else 0
        if label(block) not in self.trials.blocks:
            raise InputError(f"There is no block {block!r}.")
        return self.trials.blocks.index(label(block))

    def predict(
        self,
        block: Any = None,
        *,
        offered: Iterable[Any] | None = None,
        inputs: Mapping[str, Any] | None = None,
    ) -> xr.Dataset:
        """The next trial of the last block, or of `block`, with these offers and inputs.

        Over arm: the probability of that `choice`, and the `reward_mean` and `reward_sd` if it is
        made. `next_reward_mean` and `next_reward_sd` average over the choice.

        Parameters
        ----------
        block
            The block that goes on.
        offered
            The arms on offer. By default, all that the block has offered.
        inputs
            A value for each input that the learner chooses by.

        Returns
        -------
        Dataset

        Examples
        --------
        >>> round(float(posterior.predict()["choice"].sum()), 6)
        1.0
        """
        index = self._block_index(block)
        row = next_row(self.model, self.trials, index, offered, inputs)
        return prediction(self.trials.arms, self._smoother.ends(index).predict(row))

    def best_arm(self) -> xr.DataArray:
        """The probability that each arm has the highest mean, over arm or (block, arm).

        Where payoffs change, that is on the block's last trial.

        Returns
        -------
        DataArray
            An arm that its block never offered has 0.
        """
        blocks = self.trials.blocks
        best = xr.DataArray(
            [self._smoother.ends(block).best() for block in range(len(blocks))],
            {"block": list(blocks), "arm": list(self.trials.arms)},
            name="probability",
        )
        return best if len(blocks) > 1 else best.squeeze("block", drop=True)

    @cached_property
    def _scores(self) -> np.ndarray:
        return watching.scores(self.trials, self.model)

    def scores(self, part: Literal["choice", "reward"] | None = None) -> xr.DataArray:
        """log p(what a trial showed | the trials before it).

        They come from the observer's pass, and sum to the log evidence within its accuracy.

        Parameters
        ----------
        part
            "choice" for the score of the choice, or "reward" for that of the rewards given it.

        Returns
        -------
        DataArray
            Over trial. A trial that showed nothing scores 0.
        """
        return watching.labelled_scores(self.trials, self._scores, part)

    @cached_property
    def log_evidence_of_choices(self) -> float:
        """The sum of the seen choices' scores. It is what packages that ignore rewards report."""
        if self.solution.methods:
            return float(self._scores[1].sum())
        return self.solution.log_evidence - self._problem.seen_means().log_evidence

    def draws(self, size: int = 4000, seed: int = 0) -> xr.Dataset:
        """Draws over (chain, draw), in up to four chains as ArviZ expects.

        Holds the learner's parameters, `mu`, any `earlier`, and where trials were hidden, `choice`
        (the arm's position) and `reward` over `hidden_trial`.

        Parameters
        ----------
        size
            How many in all.
        seed
            The same seed gives the same draws.

        Returns
        -------
        Dataset

        Examples
        --------
        >>> posterior.draws(40)["alpha"].shape
        (4, 10)
        """
        trials, problem = self.trials, self._problem
        each = (
            len(self.model.free)
            + len(trials.blocks) * len(trials.arms)
            + 2 * len(problem.hidden_rows)
        )
        each += (
            len(trials)
            * len(trials.arms)
            * (self.model.payoffs != "steady" or trials.payoffs is not None)
        )
        if size < 1:
            raise InputError("Ask for at least one draw.")
        if size * int(each) > _MAX_DRAWN:
            raise LimitError(
                f"The limit is {_MAX_DRAWN // each:,} draws of this posterior, not {size:,}."
            )
        values, blocks = engine.draw_posterior(self._smoother, size, np.random.default_rng(seed))
        chains, free = 4 if size % 4 == 0 else 1, dict(zip(self.model.free, values, strict=True))
        coords = {"chain": range(chains), "draw": range(size // chains), "arm": list(trials.arms)}
        fields: dict[str, Any] = {
            name: ((), free[name] if name in free else np.full(size, prior))
            for name, prior in self.model.distributions.items()
        }
        means = np.stack([block.means[-1].T for block in blocks], axis=1)
        fields["mu"] = ("arm",), means[:, 0]
        if len(blocks) > 1:
            fields["mu"], coords["block"] = (("block", "arm"), means), list(trials.blocks)
        if self.model.earlier:
            earlier = np.column_stack([block.earlier for block in blocks])
            fields["earlier"] = (("block",), earlier) if len(blocks) > 1 else ((), earlier[:, 0])
        if len(rows := np.flatnonzero(problem.is_hidden)):
            coords["hidden_trial"] = trials.number[rows].tolist()
            fillings = np.hstack([block.fillings for block in blocks])
            choice, reward = fillings[:, np.argsort(np.argsort(problem.row_of[rows]))]
            fields["choice"] = ("hidden_trial",), choice.T.astype(np.int8)
            fields["reward"] = ("hidden_trial",), reward.T + problem.model.origin
        shaped = {
            name: (("chain", "draw", *dims), data.reshape(chains, -1, *data.shape[1:]))
            for name, (dims, data) in fields.items()
        }
        return xr.Dataset(shaped, coords)

    def save_draws(self, path: PathName, size: int = 4000, seed: int = 0) -> None:
        """Write `draws` as a netCDF file for `arviz.from_netcdf`.

        Parameters
        ----------
        path
            The file to write.
        size, seed
            As in `draws`.
        """
        hdf5.write_netcdf(self.draws(size, seed), path, group="posterior")
