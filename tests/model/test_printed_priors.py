"""Every prior that is printed is accepted back, and means the same."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import gridsocl as gs
from gridsocl.model import Distribution, as_prior

LEVELS = np.array([0.01, 0.2, 0.5, 0.8, 0.99])
SHAPES = dict.fromkeys(["norm", "cauchy", "laplace", "logistic", "uniform", "gumbel_r"], 0)
SHAPES |= dict.fromkeys(["halfnorm", "halfcauchy", "expon", "rayleigh"], 0)
SHAPES |= dict.fromkeys(["t", "gamma", "invgamma", "lognorm", "weibull_min", "pareto", "chi2"], 1)
SHAPES |= {"beta": 2, "f": 2, "truncnorm": 2}


@st.composite
def priors(draw):
    family = draw(st.sampled_from(sorted(SHAPES)))
    shapes = [draw(st.floats(1, 3)) for _ in range(SHAPES[family])]
    if family == "truncnorm":
        low = draw(st.sampled_from([-np.inf, -shapes[0], 0.9]))
        shapes = [low, draw(st.sampled_from([np.inf, shapes[1]]))]
    scale = draw(st.just(1.0) | st.floats(-7, 7).map(lambda power: 10**power))
    loc = scale * draw(st.just(0.0) | st.floats(-3, 3) | st.floats(-1e5, 1e5))
    return Distribution(family, tuple(shapes), loc, scale)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(priors())
def test_a_classic_family(prior):
    again = as_prior("x", str(prior))
    assert again.family == prior.family
    np.testing.assert_allclose(again.source.cdf(prior.source.ppf(LEVELS)), LEVELS, atol=2e-3)


@pytest.mark.parametrize(
    "source",
    [
        stats.truncate(stats.Normal(mu=1 / 3, sigma=2), 0, 5),
        stats.exp(stats.Normal(mu=1e-5, sigma=0.5)) * 3,
        stats.abs(stats.Normal()) + 1,
        stats.make_distribution(stats.gamma)(a=2.5),
        stats.Mixture([stats.Normal(mu=m) for m in (0, 1, 2)], weights=[1 / 3] * 3),
    ],
)
def test_a_composed_prior(source):
    again = as_prior("x", str(as_prior("x", source).times(2.5)))
    np.testing.assert_allclose(again.source.icdf(LEVELS), 2.5 * source.icdf(LEVELS), rtol=1e-6)


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("LogNormal(median=3, log sd=1.25)", stats.lognorm(1.25, scale=3)),
        ("LogUniform(0.1, 10)", stats.loguniform(0.1, 10)),
        ("Beta(1,10)", stats.beta(1, 10)),
        ("Beta(2, 3) on [-1, 4]", stats.beta(2, 3, -1, 5)),
        ("-2 + Exponential(mean=4)", stats.expon(-2, 4)),
        ("Normal(mean=1, sd=2) cut to [0, inf]", stats.truncnorm(-0.5, np.inf, 1, 2)),
    ],
)
def test_what_the_printed_forms_mean(text, meant):
    assert as_prior("x", text) == as_prior("x", meant)


@pytest.mark.parametrize(
    "text",
    ["Normal(mean=0, sd=0) cut to [0, 1]", "Uniform(2, 1)", "Uniform(0, inf)", "Beta(1 0, 2)"],
)
def test_a_printed_form_with_bad_numbers(text):
    with pytest.raises(gs.InputError):
        as_prior("x", text)


def test_a_printed_model_gives_its_priors_back():
    model = gs.Model("trace", reward_values=(-12345, 1.23456))
    printed = dict(part.split(" ~ ") for part in model.statements() if " ~ " in part)
    assert set(printed) == {*model.free, "mu"}
    assert str(model.replace(**printed)) == str(model)
