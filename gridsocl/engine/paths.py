"""A block's hidden trials as a weighted set of ways to fill them in."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gridsocl.engine import vecmath
from gridsocl.engine.grid import Grid
from gridsocl.engine.jit import Array, kernel, wide_vectors
from gridsocl.engine.likelihood import log_likelihood
from gridsocl.engine.problem import Fillings, Run

_CHUNK = 1 << 19  # path-cells at a time


@dataclass(frozen=True, eq=False)
class Paths:
    """`log_weight` is all that does not depend on the learner: mu is already integrated out.

    Sampled paths come as `replicates` equal runs, each a whole estimate on its own.
    """

    fillings: Fillings
    log_weight: Array
    replicates: int = 1
    log_dropped: float = -np.inf  # a bound on the weight of branches that were pruned

    def __len__(self) -> int:
        return len(self.log_weight)

    def resampled(self, importance: Array, size: int) -> "Paths":
        """At most `size` paths, picked by `importance` and weighted to stand for them all."""
        if size >= len(self):
            return self
        share = importance / importance.sum()
        # Golden-ratio steps, since even ones would fall in step with the branching.
        picks = np.searchsorted(np.cumsum(share)[:-1], (np.arange(size) * 0.618034 + 0.3) % 1)
        picks, counts = np.unique(picks, return_counts=True)
        log_weight = self.log_weight[picks] + np.log(counts / (size * share[picks]))
        return Paths(self.fillings.take(picks), log_weight)

    def log_likelihood(self, run: Run, grid: Grid) -> Array:
        chunks = self.chunks(run, grid.learning, grid.policy)
        return log_sum(sum_chunks(chunks, self.replicates, grid.size))

    def chunks(self, run: Run, learning: Array, policy: Array) -> Iterator["Chunk"]:
        each = len(self) // self.replicates
        size = max(1, _CHUNK // (len(learning) * policy.shape[1]))
        for replicate in range(self.replicates):
            for start in range(replicate * each, (replicate + 1) * each, size):
                paths = slice(start, min(start + size, (replicate + 1) * each))
                fillings, is_tree = (
                    self.fillings.take(paths),
                    self.replicates == 1 and len(run.hidden) < 64,
                )
                joint = log_likelihood(run, fillings, learning, policy, shares_prefixes=is_tree)
                joint = joint.reshape(len(joint), -1)
                yield Chunk(replicate, paths, joint, *_exponentiate(joint, self.log_weight[paths]))


@dataclass(frozen=True)
class Chunk:
    """p(path, choices | cell) is `scaled[path, cell] * exp(log_scale[cell])`."""

    replicate: int
    paths: slice
    scaled: Array
    log_scale: Array
    log_sum: Array

    def posterior(self, mass: Array, log_block: Array) -> Array:
        """p(path, cell | data), given the cells' posterior and this block's likelihood."""
        return self.scaled * (mass * np.exp(self.log_scale - log_block))

    def path_posterior(self, mass: Array, log_block: Array) -> Array:
        return np.einsum("pc,c->p", self.scaled, mass * np.exp(self.log_scale - log_block))


@kernel
def _exponentiate(joint: Array, log_weight: Array) -> tuple[Array, Array]:
    wide_vectors()
    peak, total = np.full(joint.shape[1], -1e300), np.zeros(joint.shape[1])
    for path in range(len(joint)):
        row, weight = joint[path], log_weight[path]
        for cell in range(len(row)):
            peak[cell] = max(peak[cell], row[cell] + weight)
    for path in range(len(joint)):
        row, weight = joint[path], log_weight[path]
        for cell in range(len(row)):
            # The floor keeps later products clear of subnormal numbers, which are slow.
            row[cell] = vecmath.exp(max(row[cell] + weight - peak[cell], -200.0))
            total[cell] += row[cell]
    for cell in range(len(total)):
        total[cell] = peak[cell] + vecmath.log(total[cell])
    return peak, total


def sum_chunks(chunks: Iterator[Chunk] | list[Chunk], replicates: int, cells: int) -> Array:
    """Each replicate's share of the block's likelihood, as logs over [replicate, cell]."""
    sums, begun = np.empty((replicates, cells)), set()
    for chunk in chunks:
        is_first = chunk.replicate not in begun
        begun.add(chunk.replicate)
        row = sums[chunk.replicate]
        row[:] = chunk.log_sum if is_first else np.logaddexp(row, chunk.log_sum)
    return sums


def log_sum(logs: Array) -> Array:
    """log(sum(exp(logs))) over the first axis."""
    if len(logs) == 1:
        return logs[0]
    peak = logs.max(axis=0)
    return peak + np.log(np.exp(logs - peak).sum(axis=0))
