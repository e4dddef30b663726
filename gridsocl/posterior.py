"""The posterior of one learner: its parameters here, its trials in `queries`."""

import html
import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from gridsocl.engine.marginal import Marginal
from gridsocl.engine.solve import Solution
from gridsocl.errors import InputError, LimitError
from gridsocl.model import Model
from gridsocl.queries import TrialQueries, check_mass
from gridsocl.trials import Trials

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STATISTICS = pd.Index(["mean", "sd", "hdi_low", "hdi_high"])
_AT_PRIOR = 0.01  # total variation distance
_MAX_JOINT = 1 << 27


@lru_cache(maxsize=16)
def _index(*names: str) -> pd.Index:
    # Building one takes a twentieth of a small fit.
    return pd.Index(names)


class Summary(pd.DataFrame):
    """A DataFrame that also prints which parameters the data left at their priors."""

    def _footnote(self) -> str:
        names = self.attrs.get("at_prior")
        return f"The data left these at their priors: {', '.join(names)}" if names else ""

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n{self._footnote()}".rstrip()

    def _repr_html_(self) -> str:
        return f"{self.to_html(max_rows=60)}<p>{html.escape(self._footnote())}</p>"


class Posterior(TrialQueries):
    """What the trials say about the learner and the arms. Made by `infer` or `load`."""

    def __init__(self, trials: Trials, model: Model, solution: Solution) -> None:
        self.trials, self.model, self.solution = trials, model, solution

    @property
    def log_evidence(self) -> float:
        """The log probability of all that was seen, with the density of Gaussian rewards."""
        return float(self.solution.log_evidence)

    @property
    def error(self) -> float:
        """The largest numerical error in a mean or sd (in sds) or the log evidence (in nats)."""
        return float(self.solution.error)

    @property
    def methods(self) -> dict[str, str]:
        """For each block with hidden trials: "enumerated", "filtered" or "sampled"."""
        return {self.trials.blocks[b]: name for b, (name, *_) in self.solution.methods.items()}

    @property
    def parameters(self) -> list[str]:
        """The learner's parameters, then `mu[arm]`, or `mu[block,arm]` if there are blocks."""
        return [*self.model.priors, *self._mean_names]

    @cached_property
    def at_prior(self) -> list[str]:
        """The free parameters whose posterior is within 1% of their prior."""
        return [
            name
            for name, marginal in self._marginals.items()
            if len(marginal.axis) > 1 and marginal.distance_from_prior < _AT_PRIOR
        ]

    @cached_property
    def _marginals(self) -> dict[str, Marginal]:
        learner = {name: self.solution.marginal(name) for name in self.model.priors}
        means = self.solution.means
        return learner | {name: means[b][arm] for name, (b, arm) in self._mean_names.items()}

    def _marginal(self, name: str) -> Marginal:
        if name not in self._marginals:
            raise InputError(f"There is no parameter {name!r}; there are {self.parameters[:12]}.")
        return self._marginals[name]

    def prior(self, name: str) -> Any:
        """A parameter's prior: a scipy.stats distribution, or the number that fixes it."""
        self._marginal(name)
        if name in self.model.priors:
            return self.model.priors[name]
        return self.model.mean_prior(self.trials.arms[self._mean_names[name][1]])

    def summary(self, mass: float = 0.94) -> pd.DataFrame:
        """Each parameter's mean, sd, and the shortest interval that holds `mass`."""
        rows, columns = _index(*self.parameters).view(), STATISTICS.view()
        table = Summary(self.statistics(mass), rows, columns, copy=False)
        if self.at_prior:
            table.attrs["at_prior"] = self.at_prior
        return table

    def statistics(self, mass: float = 0.94) -> np.ndarray:
        """The numbers in `summary`, as a plain array."""
        check_mass(mass)
        marginals = self._marginals.values()
        return np.array([(*m.moments, *m.curve.shortest_interval(mass)) for m in marginals])

    def quantile(self, probabilities: float | Sequence[float]) -> xr.DataArray:
        """Quantiles over (parameter, quantile)."""
        levels = np.asarray(probabilities, float)
        if not ((levels >= 0) & (levels <= 1)).all():
            raise InputError("Quantiles lie between 0 and 1.")
        values = [marginal.curve.quantile(levels) for marginal in self._marginals.values()]
        dims = ("parameter", "quantile")[: 1 + levels.ndim]
        return xr.DataArray(values, {"parameter": self.parameters, "quantile": levels}, dims)

    def cdf(self, name: str, values: Any) -> Any:
        """The posterior probability that a parameter is at most each of `values`."""
        return self._marginal(name).curve.probability_below(values)

    def hdi(self, name: str, mass: float = 0.94) -> list[tuple[float, float]]:
        """The highest-density set, as one (low, high) for each mode that it reaches."""
        return self._marginal(name).curve.highest_density(check_mass(mass))

    def density(self, name: str) -> xr.DataArray:
        """A parameter's probability density, interpolated to closely spaced values."""
        marginal = self._marginal(name)
        if len(marginal.axis) == 1:
            raise InputError(f"{name} is fixed, so it has no density.")
        values, density = marginal.curve.density()
        return xr.DataArray(density, {name: values}, name="density")

    def marginal(self, name: str) -> xr.DataArray:
        """The probability mass at each of a parameter's nodes. See `joint`."""
        return self.joint(name)

    def joint(self, *names: str) -> xr.DataArray:
        """The probability mass at each node of the named parameters, by default the learner's.

        "mu" stands for every arm mean. Nodes are unevenly spaced: divide by the coordinates
        `<name>_width` for a density.
        """
        wanted = [n for name in names for n in (self._mean_names if name == "mu" else [name])]
        wanted = list(dict.fromkeys(wanted or self.model.priors))
        marginals = {name: self._marginal(name) for name in wanted}
        nodes = {name: np.arange(len(marginal.axis)) for name, marginal in marginals.items()}
        for name in nodes.keys() & self._mean_names.keys():
            kept = np.flatnonzero(marginals[name].mass > 1e-12)
            nodes[name] = np.arange(kept[0], kept[-1] + 1)
        coords: dict[str, Any] = {}
        for name, at in nodes.items():
            axis = marginals[name].axis.take(at)
            width = axis.step * np.exp(axis.link.log_slope(axis.x))
            coords |= {name: axis.values, f"{name}_width": (name, width)}
        if len(wanted) == 1:
            mass, dims = marginals[wanted[0]].mass[nodes[wanted[0]]], wanted
        else:
            mass, dims = self._joint_mass(nodes)
        return xr.DataArray(mass / mass.sum(), coords, dims, "probability").transpose(*wanted)

    def _joint_mass(self, nodes: dict[str, np.ndarray]) -> tuple[np.ndarray, list[str]]:
        grid = self.solution.grid
        means = [name for name in self._mean_names if name in nodes]
        size = grid.size * math.prod(len(nodes[name]) for name in means)
        if size > _MAX_JOINT:
            raise LimitError(
                f"That joint needs {size:,} cells, and the limit is {_MAX_JOINT:,}. Name fewer "
                "parameters, or use `draws`."
            )
        mass = self.solution.mass
        for block in dict.fromkeys(self._mean_names[name][0] for name in means):
            here = [name for name in means if self._mean_names[name][0] == block]
            arms = [self._mean_names[name][1] for name in here]
            factor = self._blocks[block].means_given_cell(arms, [nodes[name] for name in here])
            factor = factor.reshape(len(factor), *[1] * (mass.ndim - 1), *factor.shape[1:])
            mass = mass.reshape(*mass.shape, *[1] * len(here)) * factor
        others = tuple(i for i, name in enumerate(grid.axes) if name not in nodes)
        mass = mass.reshape(*grid.shape, *mass.shape[1:]).sum(axis=others)
        return mass, [name for name in grid.axes if name in nodes] + means

    def map(self) -> pd.Series:
        """The mode of the learner's parameters jointly, and of each arm mean on its own."""
        from gridsocl.engine.modes import joint_mode

        learner = joint_mode(self.solution.grid, self.solution.mass)
        modes = {name: learner[name] for name in self.model.priors}
        for name in self._mean_names:
            modes[name] = self._marginals[name].mode
        return pd.Series(modes, name="map")

    def plot(self) -> "Figure":
        """An overview: the marginals, the learner's joint, and beliefs over trials."""
        from gridsocl.plots.posterior import plot_overview

        return plot_overview(self)

    def save(self, path: str | PathLike[str]) -> None:
        """Write an HDF5 file that `load` reads. A failed save leaves any old file whole."""
        from gridsocl.storage import save_posterior

        save_posterior(self, path)

    def __eq__(self, other: object) -> bool:
        from gridsocl.records import same_record

        return (
            isinstance(other, Posterior) and self.model == other.model and same_record(self, other)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Posterior, (self.trials, self.model, self.solution)

    def _headline(self) -> str:
        return f"log evidence {self.log_evidence:.3f}, numerical error {self.error:.1e}"

    def __repr__(self) -> str:
        return f"<Posterior: {self._headline()}>\n{self.summary()!r}"

    def _repr_html_(self) -> str:
        return f"<p>Posterior: {self._headline()}</p>{self.summary()._repr_html_()}"
