"""Gauss rules of discrete measures, and Lagrange interpolation on their nodes."""

import math

import numpy as np

from gridsocl.engine.jit import Array, inline, kernel
from gridsocl.engine.refinement import moments, total_of

_EXHAUSTED = 1e-5  # a Lanczos step this short, in sds, has only duplicates left to tell apart


@kernel
def gauss_rule(atoms: Array, mass: Array, nodes: Array, weights: Array) -> Array:
    """Fill `nodes` and `weights` with the rule that matches the most moments.

    Returns each node's Lagrange polynomial at each atom, with one row for each node used. They
    come from the Lanczos vectors: the product formula loses everything when atoms cluster.
    """
    (mean, sd), total = moments(atoms, mass), total_of(mass)
    if sd <= 1e-11 * abs(mean) or sd < 1e-150:
        nodes[0], weights[0] = mean, 1.0
        return np.ones((1, len(atoms)))

    basis = np.empty((len(nodes) + 1, len(atoms)))
    for k in range(len(atoms)):
        basis[0, k] = math.sqrt(mass[k] / total)
    coupling, size = np.zeros(len(nodes)), 0
    while size < len(nodes):
        new = basis[size + 1]
        for k in range(len(atoms)):
            new[k] = (atoms[k] - mean) / sd * basis[size, k]
        for earlier in range(size, -1, -1):
            overlap = _dot(new, basis[earlier])
            if earlier == size:
                nodes[size] = overlap
            for k in range(len(atoms)):
                new[k] -= overlap * basis[earlier, k]
        coupling[size] = length = math.sqrt(_dot(new, new))
        size += 1
        if length < _EXHAUSTED:
            break
        for k in range(len(atoms)):
            new[k] /= length

    _diagonalise(nodes[:size], coupling[:size], weights[:size], basis)
    for k in range(len(atoms)):
        basis[-1, k] = math.sqrt(total / mass[k]) if mass[k] > 1e-250 else 0.0
    for i in range(size):
        for k in range(len(atoms)):
            basis[i, k] *= weights[i] * basis[-1, k]
        nodes[i], weights[i] = mean + sd * nodes[i], weights[i] ** 2
    return basis[:size]


@inline
def _dot(left: Array, right: Array) -> float:
    total = 0.0
    for k in range(len(left)):
        total += left[k] * right[k]
    return total


@inline
def _diagonalise(diagonal: Array, coupling: Array, first: Array, basis: Array) -> None:
    """Golub and Welsch: implicit QL, rotating `basis` and each eigenvector's `first` component.

    LAPACK would cost more in call overhead than this does in all.
    """
    size = len(diagonal)
    for i in range(size):
        first[i] = 0.0
    first[0], coupling[size - 1] = 1.0, 0.0
    for top in range(size):
        for _ in range(50):
            end = top
            while abs(coupling[end]) > 1e-15:
                end += 1
            if end == top:
                break
            g = (diagonal[top + 1] - diagonal[top]) / (2 * coupling[top])
            shift = diagonal[top] - coupling[top] / (g + math.copysign(math.sqrt(g * g + 1), g))
            g, sine, cosine, moved = diagonal[end] - shift, 1.0, 1.0, 0.0
            for i in range(end - 1, top - 1, -1):
                f, b = sine * coupling[i], cosine * coupling[i]
                coupling[i + 1] = radius = math.sqrt(f * f + g * g) + 1e-300
                sine, cosine = f / radius, g / radius
                g = diagonal[i + 1] - moved
                radius = (diagonal[i] - g) * sine + 2 * cosine * b
                moved = sine * radius
                diagonal[i + 1] = g + moved
                g = cosine * radius - b
                first[i], first[i + 1] = (
                    cosine * first[i] - sine * first[i + 1],
                    sine * first[i] + cosine * first[i + 1],
                )
                upper, lower = basis[i], basis[i + 1]
                for k in range(len(upper)):
                    u, v = upper[k], lower[k]
                    upper[k], lower[k] = cosine * u - sine * v, sine * u + cosine * v
            diagonal[top] -= moved
            coupling[top], coupling[end] = g, 0.0
