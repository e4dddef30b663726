"""Finds the modes of the posterior over populations, when people are nested.

A *population* is one value of all that a group shares: its *effects*, or regression weights, and
its *scales*, or sds between people and between sessions. A *nested* person's sessions vary around
the person's own level. Each is a *unit* with its own *points*: an importance sample of its
parameters (`hierarchy`). A *site* is a normal stand-in for one session's likelihood, fitted on its
points, with which that level integrates out in closed form.

The search first treats each session as a person (`modes`), which finds the modes that random
choosing or two swapped learning rates make, and gathers each session's points. From each of those
modes it then fits `sites` and climbs the posterior that they give, in turn. That shares out the
spread between people and sessions. Each round *aims* the points' proposals where the modes put
them, and draws anew. It ends when the modes hold still and most people have *arrived*, which is to
have enough effective points for their proposals to move all the way.

A *view* is a mode with everyone's sites there. The result also has the modes that the posterior
would have without a very influential person, which are needed to predict them from the others.
"""

from typing import cast

import numpy as np

from gridsocl.engine.base.budget import Budget
from gridsocl.engine.base.jit import Array
from gridsocl.engine.pooling import modes as search
from gridsocl.engine.pooling.densities import Densities
from gridsocl.engine.pooling.hierarchy import Hierarchy
from gridsocl.engine.pooling.landscape import Landscape, Mode, is_known
from gridsocl.engine.pooling.nested import NestedPerson
from gridsocl.engine.pooling.people import People
from gridsocl.engine.pooling.sites import Sites
from gridsocl.engine.pooling.surface import NUDGE

_MOST_ROUNDS = 6  # each draws everyone's points anew; after these, the modes are taken as they are
_SWEEPS = 4  # of expectation propagation per climb: damped, they leave 1% of a site's misfit

# The cost model.
_SECONDS_PER_SWEEP = 3e-8  # for each coordinate of a point
_SECONDS_PER_PERSON = 2e-4  # for one gradient
_SECONDS_PER_SESSION = 1e-7  # more, in each dimension


def find_nested_modes(hierarchy: Hierarchy, people: People, budget: Budget) -> list[Mode]:
    """The modes within `ROUGH_MARGIN` of the heaviest, which is first, then those without someone.

    The latter are sought only from the heaviest mode, with its sites. It leaves everyone with
    points that cover all the modes, and with their `views`.
    """
    vague = [
        Sites.vague(hierarchy.loadings[own], hierarchy.designs[own])
        for own in hierarchy.sessions_of
    ]
    starts = [(centre, vague) for centre in _flat_centres(hierarchy, people, budget)]
    before: list[Mode] = []
    for _ in range(_MOST_ROUNDS):
        views = _climbed(hierarchy, people, budget, starts)
        modes = [mode for mode, _ in views]
        for index, person in enumerate(people):
            cast(NestedPerson, person).views = [(mode, sites[index]) for mode, sites in views]
        heaviest, its_sites = views[0]
        landscape = _landscape(hierarchy, its_sites, budget)
        without_someone = search.left_out_modes(landscape, [heaviest])
        # The data cannot tell a smaller scale than this from 0, so no points are aimed at one.
        blur = people.units.resolution
        covering = search.populations_at(hierarchy, modes, without_someone, blur)
        arrived = people.aim(people.everyone, *covering, is_searching=True)
        people.draw(people.everyone)
        if search.has_ended(modes, before, arrived):
            break
        starts = [(mode.centre, sites) for mode, sites in views]
        before = modes
    return modes + without_someone


def _flat_centres(hierarchy: Hierarchy, people: People, budget: Budget) -> list[Array]:
    """The modes of the sessions as people, whose scales become those between sessions.

    A centre has the effects and then the scales, each transformed so that its prior is a standard
    normal. A model has `levels` scales between people, which start here at 0, their prior median.
    """
    flat = hierarchy.with_sessions_as_people()
    centres = []
    for mode in search.find_modes(flat, People(flat, people.units, budget), budget):
        if mode.without is None:
            effects, rest = np.split(mode.centre, [flat.effects])
            scales = np.concatenate([np.zeros(hierarchy.levels), rest[: flat.levels]])
            centres.append(hierarchy.point_with(effects, scales))
    return centres


def _climbed(
    hierarchy: Hierarchy, people: People, budget: Budget, starts: list[tuple[Array, list[Sites]]]
) -> list[tuple[Mode, list[Sites]]]:
    """The distinct modes within `ROUGH_MARGIN`, each with everyone's sites, the heaviest first."""
    views: list[tuple[Mode, list[Sites]]] = []
    for centre, old_sites in starts:
        sites = _fitted(old_sites, people, Densities.at(hierarchy, centre[:, None]), budget)
        (mode,) = _landscape(hierarchy, sites, budget).modes([centre])
        if not is_known(mode.centre, [known for known, _ in views]):
            views.append((mode, sites))
    views.sort(key=lambda view: -view[0].log_mass)
    return views[: len(search.heavy([mode for mode, _ in views], search.ROUGH_MARGIN))]


def _fitted(old: list[Sites], people: People, densities: Densities, budget: Budget) -> list[Sites]:
    """Everyone's sites, refitted under the one population of `densities`."""
    budget.spend(_SWEEPS * _SECONDS_PER_SWEEP * sum(unit.points.x.size for unit in people.units))

    def fitted(index: int) -> Sites:
        sites = old[index]
        for _ in range(_SWEEPS):
            sites = sites.refitted(people[index].units, densities)
        return sites

    return people.each(fitted, people.everyone, "placing people")


def _landscape(hierarchy: Hierarchy, everyones: list[Sites], budget: Budget) -> Landscape:
    """The posterior over populations, if the sites were exact."""
    dimensions = hierarchy.priors.dimensions
    # The gradient is by forward differences: no nudge, and then one for each dimension.
    nudges = np.pad(NUDGE * np.eye(dimensions), ((0, 0), (1, 0)))
    seconds = _SECONDS_PER_PERSON * len(everyones)
    seconds += _SECONDS_PER_SESSION * len(hierarchy.owners) * dimensions

    def by_person(u: Array) -> tuple[Array, Array]:
        budget.spend(seconds)
        densities = Densities.at(hierarchy, u[:, None] + nudges)
        logs = np.array([sites.log_likelihoods(densities) for sites in everyones])
        return logs[:, 0].copy(), (logs[:, 1:] - logs[:, :1]) / NUDGE

    return Landscape(by_person, len(everyones))
