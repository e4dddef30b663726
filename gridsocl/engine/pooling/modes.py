"""Finds every mode of the posterior over populations that matters.

A *population* is one value of all that a group shares: its locations, and its sds, or *scales*. It
is a point u of *normal scores*, whose prior is a standard normal (`priors`). Each person's
likelihood of it comes from reweighting their *points*, or sampled parameters (`surface`). A *unit*
is what has points of its own: a person, or one of their sessions.

Someone who chooses at random fits either a learning rate near 0 or an inverse temperature near 0.
Each makes a different population, with a different scale wide. Two rates that can swap give two
sets of locations. So the search climbs from starts of both kinds, on everyone's lone points.
People's points then move to cover all the modes alike, and the climbs are repeated until they hold
still. With few effective points, a person's weights are tempered, so their proposal moves only part
way. They have *arrived* once it can be fitted to their posterior itself.

A person's *lone* posterior is what their own data say. Few of its points are close to a narrow
population, and each would make a false peak, so the scales are widened by a *blur*. It shrinks as
the points gather.

Each person is also scored by how well the others predict them, which takes the evidence without
that person. Leaving them out can move the posterior far, and then the sampler must cover that place
too. Those are modes as well, of the posterior `without` the person. A mode's `shifts[person]` is
about how many sds it would move.
"""

import math
from collections.abc import Sequence

import numpy as np

from gridsocl.engine.base.budget import Budget
from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.resampling import drawn
from gridsocl.engine.placing import Mixture
from gridsocl.engine.pooling.densities import Densities
from gridsocl.engine.pooling.hierarchy import Hierarchy
from gridsocl.engine.pooling.landscape import Landscape, Mode
from gridsocl.engine.pooling.people import People
from gridsocl.engine.pooling.surface import Surface

# The starts.
_WIDE = 1.11  # the normal score of a scale that has room for an outlier
NARROW = -1.41  # a half-normal is then at a tenth of its scale, where `_WIDE` is at 1.5 times it
_MIDDLING = -0.3  # and here at a half
_SPREAD_STARTS = 4  # at locations far from each other
_LONE_DRAWS = 64  # for each person, which give their mean and sd well enough
_CANDIDATES = 256  # points of the lone posteriors, from which the spread starts are picked
_NEIGHBOUR_SHARE = 0.25  # of the candidates: one's loneliness is the distance that holds so many
_LONELIEST_SHARE = 0.125  # which are no starts

# The blur of the scales.
_LEAST_FIRST_BLUR = 0.3  # of the median lone sd
_POINTS_IN_BLUR = 30  # so many of a person's points should be close to the narrowest population
BLUR_IN_DOUBTS = 1.5  # sds of a location: the data can hardly tell such a scale from 0
_LEAST_SD = 1e-4  # latent: a lone posterior whose draws are all one point still gets a blur
_SHARPENING = 8  # the most that the blur shrinks, as it is halved from round to round

# Which modes matter. Margins are in nats.
_MOST_MODES = 6  # each costs a climb in every round, and takes a share of everyone's points
_MOST_LEFT_OUT = 6  # people who get modes of their own
_MARGIN = 9.0  # a mode this light moves an sd by 1e-4, with room for Laplace's error
ROUGH_MARGIN = 25.0  # while people's points may still miss a mode
_MARGIN_PER_PERSON = 0.5  # more on the lone points, whose noise adds up over people
_LEFT_OUT_MARGIN = 6.0  # without a person, only the evidence is wanted, and no sd
_FAR_SHIFT = 1.5  # sds: the full posterior's points no longer cover a shift of this size

_MOST_ROUNDS = 10  # each draws everyone's points anew; after these, the modes are taken as they are
_ENOUGH_ARRIVED = 0.9  # of the people: the last few arrive while the populations adapt
_STILL = 0.1  # a move in u that is too small to count, beside one sd
_POPULATIONS_PER_MODE = 64  # to aim people's points by: each costs a sum over all of those
_LEFT_OUT_SHARE = 0.25  # of people's points, for all the modes without someone


def find_modes(hierarchy: Hierarchy, people: People, budget: Budget) -> list[Mode]:
    """The modes that matter, the heaviest first. It leaves everyone with points that cover them."""

    def landscape_with(blur: Array) -> Landscape:
        return Landscape(Surface(hierarchy, people.units, blur, budget), len(people))

    people.units.place_alone()
    lone = _lone_draws(people)
    first_blur = _first_blur(lone, people[0].count)
    blur = first_blur
    landscape = landscape_with(blur)
    first_margin = ROUGH_MARGIN + _MARGIN_PER_PERSON * len(people)
    modes = heavy(landscape.modes(_starts(hierarchy, lone)), first_margin)
    without_someone = left_out_modes(landscape, modes)
    for _ in range(_MOST_ROUNDS):
        covering = populations_at(hierarchy, modes, without_someone, blur)
        arrived = people.aim(people.everyone, *covering, is_searching=True)
        people.draw(people.everyone)
        doubts = [hierarchy.location_sds(mode.covariance) for mode in modes + without_someone]
        least_blur = np.maximum(BLUR_IN_DOUBTS * np.min(doubts, axis=0), first_blur / _SHARPENING)
        blur = np.clip(least_blur, blur / 2, blur)
        landscape = landscape_with(blur)
        before = modes
        modes = heavy(landscape.modes([mode.centre for mode in before]), ROUGH_MARGIN)
        without_someone = left_out_modes(landscape, modes)
        if has_ended(modes, before, arrived):
            break
    return _mattering(modes) + without_someone


def has_ended(modes: list[Mode], before: list[Mode], arrived: list[bool]) -> bool:
    """Whether the modes hold still since the round `before`, and most people have `arrived`."""
    have_arrived = sum(arrived) >= _ENOUGH_ARRIVED * len(arrived)
    return have_arrived and all(_is_still(mode, before) for mode in modes)


def _lone_draws(people: People) -> Array:
    """[unit, coordinate, draw]: a few equally weighted points from each lone posterior."""
    samples = (unit.alone() for unit in people.units)
    return np.array([sample.points[:, drawn(sample.mass, _LONE_DRAWS)] for sample in samples])


def _first_blur(lone: Array, count: int) -> Array:
    """A population that is f lone sds wide in each of d dimensions has f^d of the points."""
    fraction = (_POINTS_IN_BLUR / count) ** (1 / lone.shape[1])
    sds = np.median(lone.std(axis=2), axis=0)
    return max(fraction, _LEAST_FIRST_BLUR) * np.maximum(sds, _LEAST_SD)


def _starts(hierarchy: Hierarchy, lone: Array) -> list[Array]:
    """All scales wide or narrow, and each one alone so; then locations that are far apart."""
    typical = np.median(lone.mean(axis=2), axis=0)
    count = len(hierarchy.priors.scales)
    patterns = [(True,) * count, (False,) * count]
    for is_this in np.eye(count, dtype=bool):
        patterns += [tuple(is_this.tolist()), tuple((~is_this).tolist())]
    starts = [(typical, np.where(is_wide, _WIDE, NARROW)) for is_wide in dict.fromkeys(patterns)]
    starts += [(means, np.full(count, _MIDDLING)) for means in _far_apart(lone, typical)]
    return [hierarchy.point_near(means, scales) for means, scales in starts]


def _far_apart(lone: Array, typical: Array) -> list[Array]:
    """Places where many people could be, each as far as possible from those before it.

    This is farthest-point traversal (Gonzalez 1985), from the `typical` place.
    """
    pooled = lone.swapaxes(1, 2).reshape(-1, lone.shape[1])
    candidates = np.random.default_rng(0).permutation(pooled)[:_CANDIDATES]
    distances = np.linalg.norm(candidates[:, None] - candidates, axis=2)
    loneliness = np.quantile(distances, _NEIGHBOUR_SHARE, axis=1)
    candidates = candidates[loneliness <= np.quantile(loneliness, 1 - _LONELIEST_SHARE)]
    remoteness = np.linalg.norm(candidates - typical, axis=1)
    picks = []
    for _ in range(_SPREAD_STARTS):
        picks.append(candidates[remoteness.argmax()])
        remoteness = np.minimum(remoteness, np.linalg.norm(candidates - picks[-1], axis=1))
    return picks


def heavy(modes: list[Mode], margin: float) -> list[Mode]:
    """Those within `margin` nats of the first, which is the heaviest."""
    return [mode for mode in modes[:_MOST_MODES] if mode.log_mass > modes[0].log_mass - margin]


def _mattering(modes: list[Mode]) -> list[Mode]:
    """The modes that move an sd, or that would count if some person were left out."""
    best = modes[0]
    # [mode, person]: its log mass without their likelihood, and with the gain from moving after.
    log_masses = np.array([m.log_mass - m.log_likelihoods + m.shifts**2 / 2 for m in modes])
    kept = []
    for mode, gaps in zip(modes, log_masses.max(axis=0) - log_masses, strict=True):
        # A mode that is d sds away adds about 1 + d^2 times its mass to a variance.
        leverage = math.log1p(best.distance(mode.centre) ** 2)
        if mode.log_mass + leverage > best.log_mass - _MARGIN or gaps.min() < _LEFT_OUT_MARGIN:
            kept.append(mode)
    return kept


def left_out_modes(landscape: Landscape, modes: list[Mode]) -> list[Mode]:
    """The modes of the posterior without each of the people who move it most."""
    shifts = np.max([mode.shifts for mode in modes], axis=0)
    found = []
    for person in np.argsort(-shifts, kind="stable")[:_MOST_LEFT_OUT].tolist():
        if shifts[person] > _FAR_SHIFT:
            theirs = landscape.modes([mode.centre for mode in modes], without=person)
            found += heavy(theirs, _LEFT_OUT_MARGIN)
    return found


def _is_still(mode: Mode, before: Sequence[Mode]) -> bool:
    """Whether it is within about an sd of one of the last round's modes."""
    allowed = np.sqrt(np.diag(mode.covariance)) + _STILL
    return any((np.abs(mode.centre - other.centre) < allowed).all() for other in before)


def populations_at(
    hierarchy: Hierarchy, modes: list[Mode], without_someone: list[Mode], blur: Array
) -> tuple[Densities, Array]:
    """Draws from each mode's Laplace approximation, whatever its mass, and their weights."""
    shares = [(1 - _LEFT_OUT_SHARE) / len(modes) for _ in modes]
    shares += [_LEFT_OUT_SHARE / len(without_someone) for _ in without_someone]
    draws = [
        Mixture.around(mode.centre, mode.covariance).draw(_POPULATIONS_PER_MODE, seed)[0]
        for seed, mode in enumerate(modes + without_someone)
    ]
    weight = np.repeat(shares, _POPULATIONS_PER_MODE)
    return Densities.at(hierarchy, np.hstack(draws), blur), weight / weight.sum()
