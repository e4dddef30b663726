"""Draws people and their sessions from one population: the model of `hierarchy`, run forward.

    a person's level          ~ Normal(0, between)
    a session's coefficients  ~ Normal(loadings @ effects + designs @ level, within)

The *effects* are the group's regression weights, and a *level* is the vector of one person's
departures from the group. An *outlier* has a much wider `between`. A *population* is one value of
all that people share, and u holds it as normal scores (`priors`).
"""

from typing import NamedTuple

import numpy as np

from gridsocl.engine.base.jit import Array
from gridsocl.engine.pooling.densities import Densities
from gridsocl.engine.pooling.hierarchy import Hierarchy


class NewPeople(NamedTuple):
    """Each *try* is an independent draw of every person and session."""

    is_outlier: Array  # [person, try]
    levels: Array  # [person, level, try]
    coefficients: Array  # [session, coefficient, try]


def draw_people(hierarchy: Hierarchy, u: Array, tries: int, rng: np.random.Generator) -> NewPeople:
    """From the population at `u[dimension]`."""
    densities = Densities.at(hierarchy, u[:, None])
    shape = (len(hierarchy.sessions_of), tries)
    is_outlier = rng.random(shape) < densities.populations.outlier_share
    # Cholesky factors of `between`, for an ordinary person or an outlier in this one population.
    roots = densities.level_roots[is_outlier.astype(int), 0]
    levels = np.matvec(roots, rng.standard_normal((*shape, hierarchy.levels))).mT
    coefficients = hierarchy.loadings @ densities.populations.effects
    coefficients = coefficients + hierarchy.designs @ levels[hierarchy.owners]
    if hierarchy.has_sessions:
        coefficients += np.sqrt(densities.within) * rng.standard_normal(coefficients.shape)
    return NewPeople(is_outlier, levels, coefficients)
