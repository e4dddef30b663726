"""A posterior's answers about trials. Each is conditional on all the data, unless it says not."""

from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from gridsocl.engine.arm_means import SeenMeans
from gridsocl.engine.marginal import Curve, Marginal
from gridsocl.engine.payoffs import TwoValued
from gridsocl.engine.problem import Problem
from gridsocl.engine.solve import EXACT_TOLERANCE, Solution
from gridsocl.errors import InputError
from gridsocl.model import Model
from gridsocl.trials import Trials, label

if TYPE_CHECKING:
    from gridsocl.engine.hindsight import Hindsight

_INTERVAL_DRAWS = 4000
_REWARD_FIELDS = ["mean", "sd", "hdi_low", "hdi_high"]


def check_mass(mass: float) -> float:
    if not 0 < mass < 1:
        raise InputError(f"An interval's mass lies between 0 and 1, such as 0.94, not {mass:g}.")
    return mass


def _mean_and_sd(moments: np.ndarray, origin: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    first, second = moments[..., 0], moments[..., 1]
    return origin + first, np.sqrt(np.maximum(second - first**2, 0))


def _mixture_moments(shares: np.ndarray, means: np.ndarray, sds: np.ndarray) -> tuple[float, float]:
    mean = float((shares * means).sum())
    return mean, float(np.sqrt((shares * (sds**2 + (means - mean) ** 2)).sum()))


class TrialQueries:
    trials: Trials
    model: Model
    solution: Solution

    @cached_property
    def _mean_names(self) -> dict[str, tuple[int, int]]:
        return self.trials.mean_names()

    @cached_property
    def _problem(self) -> Problem:
        return self.model.problem(self.trials)[0]

    @cached_property
    def _blocks(self) -> list["Hindsight"]:
        from gridsocl.engine.hindsight import Hindsight

        problem = self._problem
        seen = cache(lambda: SeenMeans.of(problem, EXACT_TOLERANCE))
        return [Hindsight(problem, self.solution, seen, index) for index in range(problem.n_blocks)]

    def _rows(self, block: int) -> np.ndarray:
        return np.flatnonzero(self.trials.block_index == block)

    def _hidden_rows(self, block: int) -> np.ndarray:
        rows = self._rows(block)
        return rows[(self.trials.choice_hidden | self.trials.reward_hidden)[rows]]

    def _by_trial(self, field: str, after: bool = False) -> np.ndarray:
        """A field of the tallies on every row. A missed trial sees the state that it left alone."""
        return self._on_rows(
            [getattr(self._blocks[b].sums.tally, field) for b in range(len(self.trials.blocks))],
            after,
        )

    def _on_rows(self, by_block: list[np.ndarray], after: bool) -> np.ndarray:
        out = np.empty((len(self.trials), *by_block[0].shape[1:]))
        for block, steps in enumerate(by_block):
            rows = self._rows(block)
            acted = ~self.trials.missed[rows]
            out[rows] = steps[np.cumsum(acted) - (0 if after else acted)]
        return out

    def _coords(self, rows: Any = slice(None)) -> dict[str, Any]:
        trials = self.trials
        coords = {"trial": trials.number[rows], "arm": list(trials.arms)}
        if len(trials.blocks) > 1:
            coords["block"] = "trial", np.array(trials.blocks)[trials.block_index[rows]]
        return coords

    def beliefs(self, mass: float | None = 0.94) -> xr.Dataset:
        """The learner's Q after each trial's update, over (trial, arm).

        Holds `mean`, `sd`, and the central interval `low` to `high`, which comes from 4,000
        stratified draws. `mass=None` skips the interval.
        """
        mean, sd = _mean_and_sd(self._by_trial("belief", after=True), self.model.q0)
        fields = {"mean": mean, "sd": sd}
        if mass is not None:
            bounds = self._on_rows(self._belief_quantiles(check_mass(mass)), after=True)
            fields |= {"low": bounds[:, 0], "high": bounds[:, 1]}
        return xr.Dataset({k: (("trial", "arm"), v) for k, v in fields.items()}, self._coords())

    def _belief_quantiles(self, mass: float) -> list[np.ndarray]:
        from gridsocl.engine.draws import belief_quantiles

        blocks = [self._blocks[block] for block in range(len(self.trials.blocks))]
        return belief_quantiles(blocks, ((1 - mass) / 2, (1 + mass) / 2), _INTERVAL_DRAWS)

    def choices(self) -> xr.DataArray:
        """The probability that each arm was chosen, over (trial, arm). NaN on a missed trial."""
        trials = self.trials
        chosen = np.eye(len(trials.arms))[trials.choice_index]
        for block in set(trials.block_index[trials.choice_hidden].tolist()):
            rows = self._rows(block)
            rows, sums = rows[~trials.missed[rows]], self._blocks[block].sums.tally.chosen[:-1]
            hidden = trials.choice_hidden[rows]
            chosen[rows[hidden]] = np.clip(sums[hidden], 0, 1)
        chosen[trials.missed] = np.nan
        return xr.DataArray(chosen, self._coords(), ("trial", "arm"), "probability")

    def rewards(self, mass: float = 0.94) -> xr.Dataset:
        """Each hidden reward's `mean`, `sd`, `hdi_low` and `hdi_high`, over trial.

        The same fields with the prefix `expected_` describe the mean of the arm that paid it.
        """
        check_mass(mass)
        hidden, table = self.trials.reward_hidden, {}
        for index in set(self.trials.block_index[hidden].tolist()):
            block = self._blocks[index]
            steps = self._problem.run(self._problem.rows(index)).hidden
            for slot, row in enumerate(self._hidden_rows(index)):
                if hidden[row]:
                    mean, sd = _mean_and_sd(block.sums.tally.reward[steps[slot]], self.model.q0)
                    interval = self._reward_interval(block, slot, float(mean), mass)
                    table[row] = (mean, sd, *interval, *_describe(block.chosen_means(slot), mass))
        rows = np.flatnonzero(hidden)
        names = _REWARD_FIELDS + [f"expected_{name}" for name in _REWARD_FIELDS]
        columns = np.array([table[row] for row in rows]).reshape(len(rows), len(names)).T
        fields = {name: ("trial", column) for name, column in zip(names, columns, strict=True)}
        return xr.Dataset(fields, self._coords(rows)).drop_vars("arm")

    def _reward_interval(
        self, block: "Hindsight", slot: int, mean: float, mass: float
    ) -> tuple[float, float]:
        payoff = self.model.payoff
        if not isinstance(payoff, TwoValued):
            return block.reward_curve(slot).shortest_interval(mass)
        chance = payoff.chance(mean)
        return (
            payoff.high if chance >= max(mass, 0.5) else payoff.low,
            payoff.low if 1 - chance > max(mass, 0.5) else payoff.high,
        )

    def regressors(self, mass: float | None = 0.94) -> pd.DataFrame:
        """One row for each trial, with the posterior means that model-based imaging uses.

        `q_before[arm]`, `q_after[arm]` and `p_choose[arm]` are kept on a missed trial, where
        `q_chosen`, `prediction_error` and `p_chosen` are NaN.
        """
        trials, q0 = self.trials, self.model.q0
        acted = np.where(trials.missed, np.nan, 1.0)
        surprise, surprise_sd = _mean_and_sd(self._by_trial("surprise"))
        table: dict[str, Any] = {
            "missed": trials.missed,
            "q_chosen": (q0 + self._by_trial("reward")[:, 0] - surprise) * acted,
            "prediction_error": surprise * acted,
            "prediction_error_sd": surprise_sd * acted,
            "p_chosen": self._by_trial("chosen_chance") * acted,
        }
        before, before_sd = _mean_and_sd(self._by_trial("belief"), q0)
        by_arm = {
            "q_before": before,
            "q_before_sd": before_sd,
            "p_choose": self._by_trial("chance"),
        }
        for name, field in self.beliefs(mass).items():
            by_arm["q_after" if name == "mean" else f"q_after_{name}"] = field.to_numpy()
        for name, values in by_arm.items():
            table |= {f"{name}[{arm}]": values[:, i] for i, arm in enumerate(trials.arms)}
        return pd.concat([trials.to_frame(), pd.DataFrame(table)], axis=1)

    def _block_index(self, block: Any) -> int:
        if block is None:
            return int(self.trials.block_index[-1]) if len(self.trials) else 0
        if label(block) not in self.trials.blocks:
            raise InputError(f"There is no block {block!r}.")
        return self.trials.blocks.index(label(block))

    def predict(self, block: Any = None) -> xr.Dataset:
        """The next trial of the last block, or of `block`.

        Over arm: the probability of that `choice`, and the `reward_mean` and `reward_sd` if it is
        made. `next_reward_mean` and `next_reward_sd` average over the choice.
        """
        parts = self._next_choices(self._block_index(block))
        shares = np.array([share for share, _ in parts])
        means, sds = np.array([marginal.moments for _, marginal in parts]).T
        noise = [(m.mass * self.model.payoff.variance(m.axis.values)).sum() for _, m in parts]
        sds = np.sqrt(sds**2 + noise)
        mean, sd = _mixture_moments(shares, means, sds)
        by_arm = {"choice": shares, "reward_mean": means, "reward_sd": sds}
        fields: dict[str, Any] = {name: ("arm", values) for name, values in by_arm.items()}
        overall = {"next_reward_mean": mean, "next_reward_sd": sd}
        return xr.Dataset(fields | overall, {"arm": list(self.trials.arms)})

    def _next_choices(self, block: int) -> list[tuple[float, Marginal]]:
        from gridsocl.engine.tally import next_chances

        solution, problem = self.solution, self._problem
        if solution.beliefs is None or not len(problem.block) or problem.block[-1] != block:
            return self._blocks[block].chosen_means(-1)
        # The fit ended on these beliefs, so a live observer need not replay its history.
        mass = solution.mass.reshape(len(solution.beliefs), -1)
        chances = next_chances(solution.beliefs, problem.choice[-1], solution.grid.policy, mass)
        return list(zip(chances, solution.means[block], strict=True))

    def best_arm(self) -> xr.DataArray:
        """The probability that each arm has the highest mean, over arm or (block, arm)."""
        blocks = self.trials.blocks
        best = xr.DataArray(
            [block.best() for block in self._blocks],
            {"block": list(blocks), "arm": list(self.trials.arms)},
            name="probability",
        )
        return best if len(blocks) > 1 else best.squeeze("block", drop=True)

    def scores(self) -> xr.DataArray:
        """log p(what was seen on a trial | the trials before it). They add up to the evidence.

        Each is the difference of two fits, so from the first hidden trial on it costs a fit.
        """
        from gridsocl.observer import running_log_evidence

        evidence = running_log_evidence(self.trials, self.model, self.solution.log_evidence)
        coords = {name: value for name, value in self._coords().items() if name != "arm"}
        return xr.DataArray(np.diff(evidence, prepend=0), coords, "trial", "log_score")

    def draws(self, size: int = 4000, seed: int = 0) -> xr.Dataset:
        """Independent draws over (chain, draw), in up to four chains as ArviZ expects.

        Holds the learner's parameters, `mu`, and where trials were hidden, `choice` (the arm's
        position) and `reward` over `hidden_trial`.
        """
        from gridsocl.engine.draws import draw_block, draw_learners

        if size < 1:
            raise InputError("Ask for at least one draw.")
        rng, trials = np.random.default_rng(seed), self.trials
        values, cells = draw_learners(self.solution.grid, self.solution.mass, rng.random(size), rng)
        blocks = range(len(trials.blocks))
        means, fillings = zip(
            *(draw_block(self._blocks[block], values, cells, rng) for block in blocks),
            strict=True,
        )
        chains = 4 if size % 4 == 0 else 1
        coords = {"chain": range(chains), "draw": range(size // chains), "arm": list(trials.arms)}
        fields: dict[str, Any] = {name: ((), values[name]) for name in self.model.priors}
        fields["mu"] = ("arm",), means[0]
        if len(blocks) > 1:
            fields["mu"], coords["block"] = (
                (("block", "arm"), np.stack(means, 1)),
                list(trials.blocks),
            )
        rows = np.concatenate([self._hidden_rows(block) for block in blocks])
        if len(rows):
            coords["hidden_trial"] = trials.number[np.sort(rows)]
            for name, parts in zip(("choice", "reward"), zip(*fillings, strict=True), strict=True):
                fields[name] = ("hidden_trial",), np.hstack(parts)[:, np.argsort(rows)]
        return xr.Dataset(
            {
                name: (("chain", "draw", *dims), data.reshape(chains, -1, *data.shape[1:]))
                for name, (dims, data) in fields.items()
            },
            coords,
        )

    def save_draws(self, path: Any, size: int = 4000, seed: int = 0) -> None:
        """Write `draws` as a netCDF file for `arviz.from_netcdf`."""
        from gridsocl.files import atomic

        draws = self.draws(size, seed)
        with atomic(path) as temporary:
            draws.to_netcdf(temporary, group="posterior", engine="h5netcdf")


def _describe(parts: list[tuple[float, Marginal]], mass: float) -> tuple[float, ...]:
    """The mean, sd and shortest interval of a mixture."""
    shares = np.array([share for share, _ in parts])
    means, sds = np.array([marginal.moments for _, marginal in parts]).T
    curve = Curve.mixture([(share, marginal.curve) for share, marginal in parts if share > 1e-12])
    return *_mixture_moments(shares, means, sds), *curve.shortest_interval(mass)
