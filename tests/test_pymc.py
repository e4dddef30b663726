"""The engine against PyMC, within PyMC's Monte Carlo error.

Quantiles are compared rather than moments, since MCMC misses the long tail in beta.
"""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import gridsocl as gs
from bench import corpus

RUNS = json.loads(corpus.CORPUS.read_text())["runs"]
STANDARD_ERRORS = 4.5  # about one false alarm in a hundred, over the corpus's 700 quantiles


def rescaled(prior, factor, shift=0.0):
    """The distribution of factor * x + shift."""
    loc, scale = prior.kwds["loc"], prior.kwds["scale"]
    return prior.dist(*prior.args, loc=factor * loc + shift, scale=factor * scale)


def check(run, arms=None, factor=1.0, shift=0.0, pads=(), reverse_blocks=False):
    model = corpus.SETTINGS[run["setting"]][0]
    model = model.replace(
        beta=rescaled(model.priors["beta"], 1 / factor),
        mu=rescaled(model.mu, factor, shift),
        q0=factor * model.q0 + shift,
        sigma=model.sigma and factor * model.sigma,
        reward_values=model.reward_values and [factor * v + shift for v in model.reward_values],
    )
    renamed = dict(zip(run["arms"], arms or run["arms"], strict=True)) | {None: None}
    rows = [
        (renamed[choice], None if reward is None else factor * reward + shift, block, False)
        for choice, reward, block in zip(run["choice"], run["reward"], run["block"], strict=True)
    ]
    for position in pads:
        rows.insert(position, (None, None, rows[position][2], True))
    rows.sort(key=lambda row: row[2], reverse=reverse_blocks)
    choice, reward, block, missed = zip(*rows, strict=True)
    posterior = gs.infer(
        gs.Trials(choice, reward, run["arms"], block=block, missed=missed, blank="unseen"), model
    )
    for name, theirs in run["parameters"].items():
        quantiles = np.array(theirs["quantiles"])
        if name.startswith("mu"):
            name, quantiles = f"{name[:-2]}{renamed[name[-2]]}]", factor * quantiles + shift
        ours = posterior.cdf(name, quantiles / factor if name == "beta" else quantiles)
        allowed = STANDARD_ERRORS * np.array(theirs["errors"]) + stats.norm.pdf(0) * posterior.error
        assert (np.abs(ours - corpus.LEVELS) <= allowed).all(), name


def test_the_corpus_spans_every_setting_and_censoring():
    assert len(RUNS) >= 40
    assert {run["setting"] for run in RUNS} == set(corpus.SETTINGS)
    assert {run["censoring"] for run in RUNS} == set(corpus.CENSORING)


@pytest.mark.parametrize("run", RUNS, ids=lambda run: f"{run['setting']}; {run['censoring']}")
def test_as_run(run):
    check(run)


@settings(max_examples=20)
@given(st.sampled_from(RUNS), st.data())
def test_after_changes_with_a_known_effect(run, data):
    check(
        run,
        arms=data.draw(st.permutations(run["arms"])),
        factor=data.draw(st.sampled_from([2**-10, 0.5, 1.0, 64.0])),
        shift=data.draw(st.sampled_from([0.0, -3.0, 100.0])),
        pads=data.draw(st.lists(st.integers(0, len(run["choice"]) - 1), max_size=3)),
        reverse_blocks=data.draw(st.booleans()),
    )


@pytest.mark.pymc
@pytest.mark.parametrize("attempt", range(3))
def test_live_on_a_fresh_case(attempt):
    rng = np.random.default_rng()
    case = (
        str(rng.choice(list(corpus.SETTINGS))),
        str(rng.choice(corpus.CENSORING)),
        int(rng.integers(1 << 30)),
    )
    print("case:", case)
    run = corpus.sample(*corpus.draw_case(*case), seed=case[2])
    if not run["converged"]:
        pytest.skip("PyMC did not converge")
    check(run)
