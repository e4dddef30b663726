"""Each learner's cost for one cell and trial beside its arithmetic floor, and its compile time."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numba
import numpy as np

import gridsocl as gs
from bench.timing import timed, warm_median
from gridsocl import engine  # the bare step is the one thing that the public API cannot time

_TRIALS, _POINTS = 2000, 4096
_LEARNERS = "delta", "asymmetric", "asymmetric+forgetting+trace", "pearce-hall", "kalman+bonus"
_COMPILE = """
import time, gridsocl as gs
class Mine(gs.learners.Delta):
    def rate(self, state, trial, error):
        return self.alpha * 0.99
trials = gs.Trials("ABCDAB", [0, 1, 1, 0, 1, 1])
gs.infer(trials, gs.Model(reward_values=(0, 1)))
started = time.perf_counter()
gs.infer(trials, gs.Model(Mine, reward_values=(0, 1)))
print(time.perf_counter() - started)
"""


class Copy(gs.Learner):
    alpha, beta = gs.learners.Delta.alpha, gs.learners.Delta.beta

    def start(self) -> dict[str, Any]:
        return {"q": self.q0}

    def choose(self, state: Any, trial: Any) -> Any:
        return gs.softmax(self.beta * state.q)

    def learn(self, state: Any, trial: Any) -> dict[str, Any]:
        return {"q": state.q + trial.chosen * self.alpha * (trial.reward - state.q)}


@numba.njit(fastmath=True)
def _multiply_adds(x: np.ndarray, repeats: int) -> None:
    for _ in range(repeats):
        for i in range(len(x)):
            v = x[i]
            x[i] = ((((v * 0.1 + 0.1) * v + 0.1) * v + 0.1) * v + 0.1) * v + 0.1


def _nanoseconds(learner: Any, arms: int) -> tuple[float, int]:
    """For a cell and trial; and the operations that its generated step has."""
    model = gs.Model(learner, reward_values=(0, 1))
    problem = model.problem(gs.simulate(model, _TRIALS, arms=range(arms)).trials)
    values = np.random.default_rng(0).uniform(0.1, 0.9, (len(model.free), _POINTS))
    likelihood = engine.Likelihood(problem)
    with engine.limit_threads(1):
        seconds = warm_median(lambda: likelihood.of_seen_blocks(values), 0.3)[0]
    return 1e9 * seconds / _TRIALS / _POINTS, problem.step.operations


def run(out: Path) -> None:
    each = warm_median(lambda: _multiply_adds(np.zeros(1024), 10_000))[0] * 1e9 / (1024 * 5e4)
    print(f"one multiply-add: {each:.3f} ns")
    for learner in (Copy, *_LEARNERS):
        for arms in (2, 4):
            cost, count = _nanoseconds(learner, arms)
            name = getattr(learner, "__name__", learner)
            print(f"{name}, {arms} arms: {cost:.2f} ns, {cost / count / each:.1f} x {count} ops")
    bare = timed(
        lambda: subprocess.run([sys.executable, "-c", "import numba, xarray, scipy.stats"])
    )
    print(f"bare import: {bare[0]:.2f} s")
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        for when in ("first", "later"):
            seconds = subprocess.check_output([sys.executable, "-c", _COMPILE], env=environment)
            print(f"a new learner at four arms, {when} process: {float(seconds):.2f} s")
