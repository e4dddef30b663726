"""The kernels' cost per cell and trial, their assembly, and their answers on other targets."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numba
import numpy as np
from scipy import stats

import gridsocl as gs
from bench.timing import warm_median

_TRIALS = 20_000
_FLOPS = 24  # vector operations in the two-arm loop for each cell and trial
_TARGETS = {
    "host": {},
    "AVX2": {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ""},
    "generic": {"NUMBA_CPU_NAME": "generic"},
}

# The assembly is the one thing here that the public API cannot give.
_PROBE = """
import json, gridsocl as gs
from gridsocl.engine.likelihood import forward
from gridsocl.engine.node_filter import filter_rows
numbers = []
for name in ("far-complete", "close-5-and-5"):
    found = gs.infer(gs.read_trials(f"tests/reference/{name}.csv"), gs.Model.paper())
    moments = found.statistics()[:, :2]
    numbers += [found.log_evidence, *(moments / moments[:, 1:].round(2)).ravel()]
assembly = {k.__name__: k.inspect_asm(k.signatures[0]) for k in (forward, filter_rows)}
print(json.dumps([numbers, assembly]))
"""


@numba.njit
def scalar_loop(
    choice: np.ndarray, reward: np.ndarray, alphas: np.ndarray, betas: np.ndarray
) -> np.ndarray:
    out = np.zeros((len(alphas), len(betas)))
    for i, alpha in enumerate(alphas):
        for j, beta in enumerate(betas):
            q = np.zeros(2)
            for t in range(len(choice)):
                out[i, j] -= np.log1p(np.exp(beta * (q[1 - choice[t]] - q[choice[t]])))
                q[choice[t]] += alpha * (reward[t] - q[choice[t]])
    return out


@numba.njit(fastmath=True)
def _multiply_adds(x: np.ndarray, repeats: int) -> None:
    for _ in range(repeats):
        for i in range(len(x)):
            v = x[i]
            x[i] = (
                (((((v * 0.1 + 0.1) * v + 0.1) * v + 0.1) * v + 0.1) * v + 0.1) * v + 0.1
            ) * v + 0.1


def _nanoseconds_per_cell(trials: gs.Trials, nodes: dict[str, np.ndarray]) -> float:
    """A fit on a user's grid does the automatic fit as well, so that is taken off."""
    model = gs.Model(beta=stats.halfnorm(scale=2))
    whole = warm_median(lambda: gs.infer(trials, model, grid=nodes))[0]
    rest = warm_median(lambda: gs.infer(trials, model))[0]
    return 1e9 * (whole - rest) / len(trials) / len(nodes["alpha"]) / len(nodes["beta"])


def run(out: Path) -> None:
    nodes, costs = {"alpha": np.linspace(0.2, 0.4, 128), "beta": np.linspace(0.8, 1.2, 64)}, {}
    for arms in (4, 2):
        trials = gs.simulate(
            gs.Model.paper(), _TRIALS, mu=np.linspace(0, 1, arms), alpha=0.3, beta=1
        ).trials
        costs[arms] = _nanoseconds_per_cell(trials, nodes)
        print(f"{arms} arms: {costs[arms]:.2f} ns per cell and trial")
    few = nodes["alpha"][::16], nodes["beta"]
    scalar = (
        warm_median(lambda: scalar_loop(trials.choice_index, trials.reward, *few))[0]
        * 1e9
        / (_TRIALS * 512)
    )
    print(f"plain scalar loop, 2 arms: {scalar:.1f} ns, or {scalar / costs[2]:.1f} times as long")
    operation = warm_median(lambda: _multiply_adds(np.zeros(1024), 10_000))[0] * 1e9 / (1024 * 7e4)
    print(f"floor: {_FLOPS} operations at {operation:.3f} ns each = {_FLOPS * operation:.2f} ns")

    answers = {}
    for target, settings in _TARGETS.items():
        with tempfile.TemporaryDirectory() as cache:  # cached code has no assembly to inspect
            environment = os.environ | settings | {"NUMBA_CACHE_DIR": cache}
            done = subprocess.run(
                [sys.executable, "-c", _PROBE],
                env=environment,
                capture_output=True,
                check=True,
                cwd=Path(__file__).parents[1],
            )
        answers[target], assembly = json.loads(done.stdout)
        for kernel, text in assembly.items():
            packed = re.findall(r"(?:fmadd\d+|mul)pd\s.*%([xyz]mm)", text)
            print(
                f"{target}, {kernel}: packed multiplies",
                {r: packed.count(r) for r in sorted(set(packed))},
            )
        gap = np.abs(np.subtract(answers[target], answers["host"])).max()
        print(f"{target}: differs from the host by {gap:.1e}")
