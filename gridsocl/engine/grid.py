"""Quadrature nodes for one parameter, and their product over the learner's parameters."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce

import numpy as np

from gridsocl.engine import vecmath
from gridsocl.engine.jit import Array, lean_kernel
from gridsocl.engine.prior import Link, Placement, Prior
from gridsocl.engine.rules import LEARNING, POLICY


@lean_kernel
def _stretch(
    centre: float, scale: float, start: float, stop: float, x: Array, step: Array, log_step: Array
) -> None:
    first = math.asinh((start - centre) / scale)
    spacing = (math.asinh((stop - centre) / scale) - first) / (len(x) - 1)
    for i in range(len(x)):
        rise = vecmath.exp(first + spacing * i)
        x[i] = centre + scale * (rise - 1 / rise) / 2
        step[i] = scale * spacing * (rise + 1 / rise) / 2
        log_step[i] = vecmath.log(step[i])


@dataclass(frozen=True, eq=False)
class Axis:
    """Nodes at coordinates `x`, each standing for a width `step` and a prior mass."""

    link: Link
    x: Array
    values: Array
    step: Array
    log_prior: Array

    def __len__(self) -> int:
        return len(self.x)

    @classmethod
    def placed(cls, prior: Prior, where: Placement, size: int) -> "Axis":
        """The trapezoid rule after a sinh stretch, which converges exponentially."""
        x, step, log_prior = np.empty(size), np.empty(size), np.empty(size)
        _stretch(where.centre, where.scale, where.start, where.stop, x, step, log_prior)
        values = prior.link.value(x)
        log_prior += prior.log_density(values) + prior.link.log_slope(x)
        return cls(prior.link, x, values, step, log_prior)

    @classmethod
    def at(cls, prior: Prior, values: Array) -> "Axis":
        """The plain trapezoid rule on a user's own nodes."""
        step = np.gradient(values)
        step[[0, -1]] /= 2
        return cls(Link(), values, values, step, prior.log_density(values) + np.log(step))

    @classmethod
    def fixed(cls, value: float) -> "Axis":
        return cls(Link(), np.array([value]), np.array([value]), np.ones(1), np.zeros(1))

    def take(self, nodes: Array) -> "Axis":
        parts = (self.x, self.values, self.step, self.log_prior)
        return Axis(self.link, *(part[nodes] for part in parts))


def slots(name: str) -> tuple[str, ...]:
    """The entries of `rules.LEARNING` or `rules.POLICY` that a parameter sets."""
    return ("alpha_pos", "alpha_neg") if name == "alpha" else (name,)


def in_grid_order(names: Mapping[str, object]) -> list[str]:
    return sorted(names, key=lambda name: (LEARNING + POLICY).index(slots(name)[0]))


def rule_matrix(values: Mapping[str, Array], rows: tuple[str, ...], size: int) -> Array:
    """Parameter values as the matrix [slot, point] that the rules read. Unset slots are zero."""
    matrix = np.zeros((len(rows), size))
    for name, value in values.items():
        for slot in slots(name):
            if slot in rows:
                matrix[rows.index(slot)] = value
    return matrix


@dataclass(frozen=True, eq=False)
class Grid:
    """A product of axes in grid order, so that a flat cell is (learning row, policy lane)."""

    axes: dict[str, Axis]

    @staticmethod
    @lru_cache(maxsize=16)
    def over_priors(priors: tuple[tuple[str, Prior], ...], size: int) -> "Grid":
        """Where every fit of one model starts."""
        return Grid(
            {
                name: Axis.fixed(prior.source)
                if prior.is_fixed
                else Axis.placed(prior, prior.placement, size)
                for name, prior in priors
            }
        )

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def learning(self) -> Array:
        return np.ascontiguousarray(self._matrix(LEARNING).T)

    @cached_property
    def policy(self) -> Array:
        return self._matrix(POLICY)

    @property
    def log_prior(self) -> Array:
        """The prior mass of each cell, as [row, lane]."""
        mass = reduce(np.add.outer, [axis.log_prior for axis in self.axes.values()])
        return mass.reshape(len(self.learning), -1)

    def thinned(self, nodes: int = 1 << 30, stride: int = 1) -> tuple["Grid", Array]:
        """Every `stride`-th node, or about `nodes` on each axis, and the flat cells they make."""
        strides = [max(size // nodes, stride) for size in self.shape]
        picks = [
            np.arange((n - 1) // 2, size, n) for size, n in zip(self.shape, strides, strict=True)
        ]
        axes = {n: a.take(pick) for (n, a), pick in zip(self.axes.items(), picks, strict=True)}
        return Grid(axes), np.ravel_multi_index(np.ix_(*picks), self.shape).ravel()

    def marginal(self, mass: Array, *names: str) -> Array:
        others = tuple(i for i, name in enumerate(self.axes) if name not in names)
        return mass.reshape(self.shape).sum(axis=others)

    def _matrix(self, rows: tuple[str, ...]) -> Array:
        axes = {name: axis for name, axis in self.axes.items() if slots(name)[0] in rows}
        shape = tuple(map(len, axes.values()))
        if len(axes) == 1:
            return rule_matrix({name: axis.values for name, axis in axes.items()}, rows, *shape)
        nodes = np.indices(shape).reshape(len(shape), math.prod(shape))
        values = {name: axes[name].values[at] for name, at in zip(axes, nodes, strict=True)}
        return rule_matrix(values, rows, nodes.shape[1])
