import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from threadpoolctl import threadpool_info, threadpool_limits

import gridsocl as gs
from bench.contrasts import null_probability
from gridsocl.analysis.selection import select
from gridsocl.model import as_prior
from tests import twin
from tests.helpers import round_trip

MODEL = gs.Model(reward_values=(0, 1))


def people(count, model=MODEL, seed=0, **truth):
    return {
        s: gs.simulate(model, 40, blocks=3, mu=[0.3, 0.7], seed=[seed, s], **truth).trials
        for s in range(count)
    }


def test_a_group_gives_the_same_bits_at_any_thread_count():
    fits, groups = gs.fit_cohort(people(12), MODEL), []
    for threads in (1, 2):
        with threadpool_limits(threads, "blas"):
            before = threadpool_info()
            groups.append(gs.fit_group(fits, workers=threads).data)
            assert threadpool_info() == before
    assert groups[0].identical(groups[1])


def test_a_group_against_brute_force(tmp_path):
    model = MODEL.replace(alpha=0.4, beta=stats.uniform(0, 8))
    cohort = {s: gs.simulate(model, 25, mu=[0.2, 0.8], beta=1 + s, seed=s).trials for s in range(4)}
    cohort[0] = gs.censor(cohort[0], choices=[3])
    group = gs.fit_group(cohort, model, tolerance=0.01)

    betas = np.linspace(0, 8, 161)
    location, scale = np.meshgrid(
        np.linspace(-4, 4, 121), (np.arange(80) + 0.5) / 32, indexing="ij"
    )
    z = np.linspace(-5, 5, 61)
    drawn = 8 * special.ndtr(location[..., None] + scale[..., None] * z)
    joint = stats.norm.pdf(location) * stats.halfnorm.pdf(scale, scale=0.5) * 8 / 120 / 32
    for trials in cohort.values():
        logs = [twin.solve(trials, model.replace(beta=b)).log_evidence for b in betas[::8]]
        curve = np.polynomial.Chebyshev.fit(betas[::8], logs, 9)
        terms = np.exp(curve(drawn)) * stats.norm.pdf(z) / 6
        joint = joint * terms.sum(axis=-1)
    mass = (joint / joint.sum()).ravel()
    marginals = [twin.Marginal(values, mass) for values in (8 * special.ndtr(location), scale)]
    expected = np.array([(each.mean, each.sd) for each in marginals])
    assert (
        np.abs(group.summary()[["mean", "sd"]].to_numpy() - expected) <= 0.01 * expected[:, 1:]
    ).all()
    assert group.log_evidence == pytest.approx(np.log(joint.sum()), abs=0.01)
    last = mass @ ((terms * drawn).sum(axis=-1) / terms.sum(axis=-1)).ravel()
    assert group.subjects().loc[("3", "beta"), "mean"] == pytest.approx(last, abs=0.02)
    round_trip(group, tmp_path)


def test_a_group_shrinks_its_members():
    fits = gs.fit_cohort(people(8, alpha=0.3, beta=4), MODEL)
    group, alone = gs.fit_group(fits), fits.summary().query("parameter == 'alpha'")
    assert group.subjects().xs("alpha", level="parameter")["mean"].std() < alone["mean"].std() / 1.5
    row = group.summary().loc["beta_at_location"]
    assert abs(row["mean"] - 4) < 3 * row["sd"]


@pytest.mark.parametrize("paired", [False, True])
def test_a_contrast_finds_a_real_difference(paired, tmp_path):
    first, second = people(8, alpha=0.3, beta=2), people(8, seed=1, alpha=0.3, beta=6)
    result = gs.contrast(first, second, MODEL, paired=paired)
    beta, alpha = result.summary().loc["beta"], result.summary().loc["alpha"]
    assert beta["p_positive"] > 0.99 and abs(beta["mean"] - 4) < 3 * beta["sd"]
    assert abs(alpha["mean"]) < 3 * alpha["sd"]
    round_trip(result, tmp_path)


@pytest.mark.slow
def test_a_change_in_one_parameter_is_not_found_in_the_other():
    """Taking the parameters one at a time gives z scores that average over 1.5 here.

    `bench contrasts` also changes them the other way round.
    """
    z = stats.norm.ppf(
        np.clip(
            [null_probability("within", "alpha", seed, 60, tolerance=0.3) for seed in range(8)],
            1e-3,
            0.999,
        )
    )
    assert abs(z.mean()) < 1 and np.square(z).mean() < 2.7


def test_selection_in_cases_with_known_answers():
    decisive = select(np.array([[0, -99.0]] * 6 + [[-99.0, 0]] * 2))
    assert_allclose(decisive.frequency, [0.7, 0.3])
    assert decisive.exceedance[0] == pytest.approx(stats.beta.sf(0.5, 7, 3), abs=1e-6)
    assert decisive.omnibus_risk == pytest.approx(0.5**8 / (0.5**8 + special.beta(7, 3)))
    assert_allclose(select(np.zeros((9, 3))).protected_exceedance, 1 / 3, atol=1e-6)


@pytest.mark.parametrize(
    "prior",
    [
        stats.uniform(),
        stats.lognorm(1, scale=3),
        stats.norm(1, 2),
        stats.halfnorm(),
        stats.truncnorm(-1, np.inf, 2, 2),
        stats.pareto(5),
    ],
)
def test_widening(prior):
    narrow, wide = (as_prior("x", prior).widened(factor).source for factor in (0.5, 2))
    assert narrow.std() < prior.std() < wide.std()
    assert narrow.support() == wide.support() == prior.support()


def test_comparison_finds_the_true_learner(tmp_path):
    cohort = people(6, gs.Model("wsls", reward_values=(0, 1)), lapse=0.3)
    result = gs.compare(cohort, ["delta", "wsls", "random"])
    assert result.summary().loc["wsls", "protected_exceedance"] > 0.9
    assert (result.sensitivity().xs("wsls", level="learner")["rank"] == 1).all()
    assert result.log_evidence.loc["0", "delta"] == pytest.approx(
        gs.infer(cohort[0], MODEL).log_evidence, abs=0.01
    )
    assert (result.log_bayes_factors()["random"] < 0).all()
    round_trip(result, tmp_path)


def test_recovery(tmp_path):
    design = people(2, alpha=0.3, beta=3)
    parameters = gs.recover_parameters(design, MODEL, runs=60, source="prior")
    assert (parameters.summary()["coverage_94"] > 0.82).all()
    assert parameters.summary().loc["beta", "rank_correlation"] > 0.7
    models = gs.recover_models(design, ["delta", "wsls"], runs=15, source="prior")
    assert (np.diag(models.summary()) > 0.6).all()
    alike = gs.recover_parameters(people(6, alpha=0.3, beta=3), MODEL, runs=60)
    assert float(alike.data["true"].sel(parameter="alpha").std()) < 0.15  # the prior's is 0.29
    assert alike.tradeoffs().loc["alpha", "beta"] < -0.2
    round_trip(parameters, tmp_path)
    round_trip(models, tmp_path)


def test_a_predictive_check_passes_the_right_model_and_fails_the_wrong(tmp_path):
    sticky = gs.Model("sticky", reward_values=(0, 1))
    cohort = people(5, sticky, alpha=0.3, beta=3, stickiness=-1.5)
    right, wrong = (gs.predictive_check(cohort, model, draws=40) for model in (sticky, MODEL))
    assert (np.abs(right.summary()["observed"] - right.summary()["predicted"]) < 0.06).all()
    assert (
        wrong.summary().loc["stay after loss", "observed"]
        < wrong.summary().loc["stay after loss", "low"]
    )
    round_trip(right, tmp_path)
