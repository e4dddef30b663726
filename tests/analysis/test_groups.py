"""Formulas, draws and shrunken posteriors."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats

import gridsocl as gs
from tests.helpers import round_trip

MODEL = gs.Model(reward_values=(0, 1))


class Coin(gs.Learner):
    lean = stats.norm(0, 1)

    def choose(self, state, trial):
        return gs.softmax(self.lean * (trial.arm == 0))


@pytest.fixture(scope="module")
def study():
    rng, tables = np.random.default_rng(0), []
    for person in range(16):
        score, level = 40 + 10 * rng.normal(), 0.3 * rng.normal()
        for condition, change in (("a", 0), ("b", 1)):
            lean = level + change + 0.04 * (score - 40) + 0.2 * rng.normal()
            choice = np.where(rng.random(60) < 1 / (1 + np.exp(-lean)), "A", "B")
            columns = {
                "subject": f"p{person}",
                "block": condition,
                "condition": condition,
                "score": round(score, 1),
            }
            tables.append(
                pd.DataFrame({"choice": choice, "reward": rng.integers(2, size=60)} | columns)
            )
    return pd.concat(tables, ignore_index=True)


@pytest.fixture(scope="module")
def group(study):
    return gs.fit_group(
        gs.read_cohort(study), gs.Model(Coin, reward_values=(0, 1)), formula="~ condition + score"
    )


def test_a_formula_against_plain_quadrature(study, group):
    """Each person's level and change are summed on a lattice, and the populations sampled."""
    wins = (
        (study["choice"] == "A")
        .groupby([study["subject"], study["condition"]], sort=False)
        .sum()
        .to_numpy()
        .reshape(-1, 2)
    )
    score = study.groupby("subject", sort=False)["score"].first().to_numpy()
    z, x = (score - score.mean()) / score.std(), np.linspace(-3, 3, 151)
    fits = [
        np.prod(
            [
                stats.binom.pmf(k, 60, 1 / (1 + np.exp(-x[:, None] - side * x / 2)))
                for k, side in zip(row, (-1, 1), strict=True)
            ],
            axis=0,
        )
        for row in wins
    ]
    proposal = stats.norm([0.5, 1, 0.4, 0, 0], [0.3, 0.3, 0.25, 0.45, 0.45])
    h = proposal.ppf(stats.qmc.Sobol(5, rng=0).random(1 << 15))
    scales = np.maximum(np.abs(h[:, 3:]), 0.03)
    weight = np.exp(
        stats.norm.logpdf(h, 0, [1, 1, 1, 0.5, 0.5]).sum(axis=1) - proposal.logpdf(h).sum(axis=1)
    )
    change = stats.norm.pdf(x, h[:, 1:2], scales[:, 1:])
    for fit, own in zip(fits, z, strict=True):
        weight *= (
            (np.exp(-(((x - h[:, :1] - own * h[:, 2:3]) / scales[:, :1]) ** 2) / 2) / scales[:, :1])
            @ fit
            * change
        ).sum(axis=1)
    values = {
        "lean_at_location": h[:, 0],
        "lean:condition[T.b]": h[:, 1],
        "lean:score": h[:, 2] / score.std(),
    }
    values |= {"scale_lean": np.abs(h[:, 3]), "scale_lean:condition[T.b]": np.abs(h[:, 4])}
    for name, drawn in values.items():
        mean = np.average(drawn, weights=weight)
        sd = np.sqrt(np.average((drawn - mean) ** 2, weights=weight))
        assert group.summary().loc[name, ["mean", "sd"]].tolist() == pytest.approx(
            [mean, sd], abs=(group.error + 0.03) * sd
        )


def test_its_draws_give_any_derived_quantity(group, tmp_path):
    group.save_draws(tmp_path / "d.nc")
    with xr.open_dataset(tmp_path / "d.nc", group="posterior", engine="h5netcdf") as draws:
        change = draws["lean_at_location[condition=b]"] - draws["lean_at_location[condition=a]"]
        assert_allclose(change, draws["lean:condition[T.b]"], atol=1e-9)
        median = group.cells().loc["lean_at_location[condition=b]", "median"]
        assert median == pytest.approx(float(draws["lean_at_location[condition=b]"].median()))
        own, row = (
            draws["lean[condition=a]"].sel(subject="p3"),
            group.subjects().loc[("p3", "lean[condition=a]")],
        )
        assert [float(own.mean()), float(own.std())] == pytest.approx(
            row[["mean", "sd"]].tolist(), abs=0.1 * row["sd"]
        )
    assert group.effects()["p_positive"].min() > 0.95
    round_trip(group, tmp_path)


def test_each_shrunken_posterior_answers_trial_queries(study, group):
    table, fit = group.regressors(gs.read_cohort(study)), group.fits["p3[condition=b]"]
    rows = table[(study["subject"] == "p3") & (study["condition"] == "b")]
    expected = (1 / (1 + np.exp(-group.draws()["lean[condition=b]"].sel(subject="p3")))).mean()
    assert_allclose(rows["p_choose[A]"], float(expected), atol=1e-3)
    assert float(fit.predict()["choice"][0]) == pytest.approx(float(expected), abs=1e-3)
    assert len(gs.predictive_check(group, draws=10).summary()) == 3


def test_predictors_can_come_from_a_table_of_participants(study, group):
    people = study[["subject", "score"]].drop_duplicates()
    cohort = gs.read_cohort(study.drop(columns="score"))
    assert (
        gs.fit_group(
            cohort, group.model, formula={"lean": "condition + score"}, participants=people
        )
        == group
    )


@pytest.mark.parametrize(
    ("rows", "value", "formula", "message"),
    [
        ("subject == 'p3'", None, "score", "p3 has no value of score"),
        (
            "subject == 'p3' and condition == 'a'",
            1.0,
            "score",
            "p3 has more than one value of score",
        ),
        ("index == 0", 1.0, "score", "p0 has both"),
        ("index < 0", 1.0, "age", "names age"),
        ("index < 0", 1.0, "beta ~ score", "beta is not one of lean"),
        ("index < 0", 1.0, "score +", "Cannot read the formula"),
    ],
)
def test_a_bad_predictor_names_the_person(study, group, rows, value, formula, message):
    table = study.assign(score=study["score"].mask(study.eval(rows), value))
    with pytest.raises(gs.InputError, match=message):
        gs.fit_group(gs.read_cohort(table, block="block"), group.model, formula=formula)


def test_a_greedy_persons_sd_is_finite_and_within_the_error():
    cohort = {
        s: gs.simulate(MODEL, 40, mu=[0.2, 0.8], alpha=0.3, beta=3.0**s, seed=s).trials
        for s in range(4)
    }
    rough, fine = (gs.fit_group(cohort, MODEL.replace(alpha=0.3), tolerance=t) for t in (0.1, 0.03))
    gaps = (rough.subjects() - fine.subjects())[["mean", "sd"]].div(fine.subjects()["sd"], axis=0)
    assert gaps.abs().to_numpy().max() <= rough.error + fine.error


def test_populations_do_not_punish_a_parameter_that_is_small_in_everyone(tmp_path):
    model = gs.Model("forgetting", reward_values=(0, 1), alpha=0.5, beta=5)
    cohort = {
        s: gs.simulate(model, 100, mu=[0.4, 0.6], forgetting=0.03, seed=s).trials for s in range(30)
    }
    rivals = {"small": model, "none": MODEL.replace(alpha=0.5, beta=stats.uniform(4.99, 0.02))}
    people, groups = gs.compare(cohort, rivals).summary(), gs.compare_groups(cohort, rivals)
    table = groups.summary()
    assert table["log_evidence"].diff().iloc[1] < people["log_evidence"].diff().iloc[1] - 10
    assert table.loc[table["left_out"].idxmin(), "left_out_gap_se"] > 0
    round_trip(groups, tmp_path)
