"""Identities that hold for any trials and model."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

import gridsocl as gs
from bench import calibration
from tests import twin
from tests.helpers import gap_between, moments, reference_case

MODELS = [
    gs.Model(mu=stats.uniform(-3, 6)),
    gs.Model(alpha=stats.beta(2, 2), beta=stats.gamma(2), mu=stats.norm(1, 1), sigma=0.7, q0=1),
    gs.Model(reward_values=(0, 1), beta=stats.halfnorm(scale=3)),
    gs.Model("sticky", reward_values=(-1, 1), beta=2),
]


@st.composite
def cases(draw, most_hidden=3):
    model, size = draw(st.sampled_from(MODELS)), draw(st.integers(2, 8))
    arms, blocks, seed = (
        draw(st.sampled_from(["AB", "ABC"])),
        draw(st.integers(1, 2)),
        draw(st.integers(0, 999)),
    )
    trials = gs.simulate(model, size, arms=arms, blocks=blocks, seed=seed).trials
    numbers = st.sets(st.integers(1, len(trials)), max_size=most_hidden)
    rewards = draw(numbers) if model.reward_values else list(draw(numbers))[:1]
    return gs.censor(trials, choices=draw(numbers), rewards=rewards), model


@settings(max_examples=15)
@given(cases(), st.data())
def test_filling_in_a_hidden_value_every_way_gives_the_same_evidence(case, data):
    trials, model = case
    fields = [
        ("choice_index", row, range(len(trials.arms)))
        for row in np.flatnonzero(trials.choice_hidden)
    ]
    if model.reward_values:
        fields += [
            ("reward", row, model.reward_values) for row in np.flatnonzero(trials.reward_hidden)
        ]
    assume(fields)
    field, row, values = data.draw(st.sampled_from(fields))
    here = np.arange(len(trials)) == row
    filled = [
        gs.infer(trials.replace(**{field: np.where(here, v, getattr(trials, field))}), model)
        for v in values
    ]
    hidden = gs.infer(trials, model)
    total = special.logsumexp([posterior.log_evidence for posterior in filled])
    assert total == pytest.approx(
        hidden.log_evidence, abs=hidden.error + max(p.error for p in filled)
    )


@settings(max_examples=10)
@given(cases(most_hidden=1))
def test_online_equals_batch_and_scores_are_the_twins(case):
    trials, model = case
    evidences = twin.solve(trials, model).scores().cumsum()
    observer, scores = gs.Observer(model, trials.arms), gs.infer(trials, model).scores()
    for row, (choice, reward) in enumerate(zip(trials.choice, trials.reward, strict=True)):
        observer.update(choice, reward, block=trials.blocks[trials.block_index[row]])
        live, batch = observer.posterior, gs.infer(observer.trials, model)
        assert gap_between(live, batch) <= live.error + batch.error
        assert float(scores[: row + 1].sum()) == pytest.approx(
            evidences[row], abs=0.02 if live.methods else 0.002
        )
    assert observer.trials == trials


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("blanks", [0, 2])
def test_no_data_gives_the_prior(model, blanks):
    posterior = gs.infer(gs.Trials([None] * blanks, [None] * blanks, "AB", blank="unseen"), model)
    priors = map(posterior.prior, posterior.parameters)
    expected = np.array([(p, 0) if isinstance(p, float) else (p.mean(), p.std()) for p in priors])
    tolerance = 0.01 if blanks else 0.001
    assert posterior.log_evidence == pytest.approx(0, abs=tolerance)
    assert (np.abs(moments(posterior) - expected) <= tolerance * expected[:, 1:]).all()


@settings(max_examples=6)
@given(cases())
def test_save_then_load_changes_nothing(tmp_path_factory, case):
    posterior, path = gs.infer(*case), tmp_path_factory.mktemp("saved") / "p.h5"
    posterior.save(path)
    loaded = gs.load(path)
    assert loaded == posterior and loaded.trials == posterior.trials
    assert loaded.summary().equals(posterior.summary())
    assert loaded.regressors().equals(posterior.regressors())
    assert loaded.rewards().equals(posterior.rewards())
    assert_allclose(loaded.predict()["choice"], posterior.predict()["choice"], atol=1e-9)


def _fit(name):
    return gs.infer(reference_case(name)[0], gs.Model.paper())


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_forked_processes_give_the_same_bits():
    names = ["far-complete", "close-5-and-5", "table1-4", "far-10-choices"]
    alone = [_fit(name) for name in names]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(_fit, names * 2)) == alone * 2
    with multiprocessing.get_context("fork").Pool(2) as processes:
        assert processes.map(_fit, names) == alone


@pytest.mark.parametrize("case", ["nothing hidden", "own learner, mixed"])
@pytest.mark.slow
def test_ranks_of_the_truth_are_uniform(case):
    rows = [
        row
        for seed in range(150 if case == "nothing hidden" else 30)
        for row in calibration.ranks(case, seed)
    ]
    for quantity in {name for name, _ in rows}:
        ranks = [rank for name, rank in rows if name == quantity]
        assert stats.kstest(ranks, "uniform").pvalue > 0.001, quantity


NEUTRAL = {
    "asymmetric": {"alpha_pos": 0.3, "alpha_neg": 0.3},
    "forgetting": {"alpha": 0.3, "forgetting": 0},
    "sticky": {"alpha": 0.3, "stickiness": 0},
    "lapse": {"alpha": 0.3, "lapse": 0},
    "bias": {"alpha": 0.3, "bias": 0},
}


@pytest.mark.parametrize("learner", NEUTRAL)
def test_a_learner_at_its_neutral_value_is_the_delta_rule(learner):
    trials = reference_case("close-3-unseen")[0]
    trials, grid = trials[~trials.reward_hidden], {"beta": np.linspace(0.01, 6, 80)}
    trials = gs.censor(trials, choices=[3, 8])
    ours, delta = (
        gs.infer(trials, gs.Model(learner, **NEUTRAL[learner]), grid=grid),
        gs.infer(trials, gs.Model(alpha=0.3), grid=grid),
    )
    assert ours.log_evidence == pytest.approx(delta.log_evidence, abs=1e-9)
    assert_allclose(ours.summary().loc["beta"], delta.summary().loc["beta"], atol=1e-9)
