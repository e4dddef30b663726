import json
import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gridsocl as gs
from gridsocl.engine import vecmath
from gridsocl.engine.gauss import gauss_rule
from gridsocl.engine.hierarchy import normal_weights
from gridsocl.engine.marginal import Curve
from gridsocl.engine.prior import Prior
from gridsocl.priors import parse_prior


@pytest.mark.parametrize(
    "text",
    ["uniform(-3, 5)", "beta(2, 0.7)", "halfnorm(scale=3)", "lognorm(1.25, scale=0.3)",
     "gamma(a=2, loc=1)", "truncnorm(-1, 2, 0.5, 3)", "t(4, scale=2, loc=1)", "triang(0.3)"],
)  # fmt: skip
def test_a_priors_density_is_scipys(text):
    source = parse_prior(text)
    values = source.ppf(np.linspace(0.001, 0.999, 30))
    assert_allclose(Prior(source).log_density(values), source.logpdf(values), atol=1e-12)


def test_polynomial_exp_and_log():
    x = np.r_[np.linspace(-699, 699, 2001), 0]
    assert_allclose([vecmath.exp.py_func(v) for v in x], np.exp(x), rtol=5e-13)
    assert_allclose([vecmath.log.py_func(v) for v in np.exp(x)], x, atol=2e-13)


def test_gauss_rule_matches_moments():
    rng = np.random.default_rng(0)
    atoms, mass, nodes, weights = rng.normal(size=30), rng.random(30), np.empty(5), np.empty(5)
    gauss_rule(atoms, mass, nodes, weights)
    for power in range(10):
        assert weights @ nodes**power == pytest.approx(mass @ atoms**power / mass.sum(), abs=1e-9)


def test_the_carry_is_stable_when_atoms_cluster():
    atoms = np.r_[1 + 1e-4 * np.linspace(0, 1, 25), 0.0]
    mass, nodes, weights = np.full(26, 1 / 26), np.empty(15), np.empty(15)
    lagrange = gauss_rule(atoms, mass, nodes, weights)
    assert_allclose(lagrange.sum(axis=0), 1, atol=1e-8)
    assert_allclose(lagrange @ mass, weights[: len(lagrange)], atol=1e-10)


@pytest.mark.parametrize("scale", [0.0, 0.03, 0.5])
def test_a_normal_narrower_than_the_grid_keeps_its_moments(scale):
    x = np.linspace(-4, 4, 41)
    (weights,) = normal_weights(x, np.array([0.13]), np.array([scale]))
    assert [weights @ (x - 0.13) ** p for p in range(3)] == pytest.approx(
        [1, 0, scale**2], abs=5e-4
    )


def test_two_modes_give_two_intervals():
    edges = np.linspace(-12, 12, 4001)
    density = np.exp(-((np.abs(edges[1:] - 0.003) - 6) ** 2) / 2)
    pieces = Curve.from_masses(edges, density).highest_density(0.95)
    assert_allclose(pieces, [(-7.96, -4.04), (4.04, 7.96)], atol=0.02)


SCRIPT = """
import json, gridsocl as gs
model = gs.Model(beta=1.2, mu="norm(0, 1)")
found = []
for choice, reward in (
    ("ABBAB", [0, 1, 2, -1, 1]),
    (["A", None, "B"], [0, 1, 2]),
    ("ABABABB", [0, 1, 0, 1, None, 1, 1]),
):
    posterior = gs.infer(gs.Trials(choice, reward), model, tolerance=0.05)
    found += [posterior.log_evidence, *posterior.statistics()[:, :2].ravel()]
print(json.dumps(found))
"""


def test_compiled_equals_uncompiled(capsys):
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    plain = subprocess.run(
        [sys.executable, "-c", SCRIPT], env=environment, capture_output=True, check=True
    )
    exec(SCRIPT, {})
    assert_allclose(json.loads(capsys.readouterr().out), json.loads(plain.stdout), atol=1e-9)


def test_many_paths_on_a_sparse_grid_agree_with_the_filter(force_method):
    played = gs.simulate(gs.Model.paper(), 14, mu=[0, 1], alpha=0.4, beta=1.2, seed=3).trials
    trials = gs.censor(played, rewards=3, both=2, seed=1)
    filtered = gs.infer(trials, gs.Model.paper(), tolerance=0.002)
    force_method("sampled")
    sampled = gs.infer(trials, gs.Model.paper(), tolerance=0.004)
    assert sampled.solution.methods[0][1] > 4096
    assert sampled.log_evidence == pytest.approx(filtered.log_evidence, abs=0.006)
    assert (
        np.abs(sampled.statistics() - filtered.statistics())[:, :2]
        < 0.006 * filtered.statistics()[:, 1:2]
    ).all()
