import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from gridsocl import engine
from gridsocl.engine.base import vecmath
from gridsocl.engine.base.curve import Curve
from gridsocl.engine.base.resampling import drawn, thin
from gridsocl.model import as_prior


@pytest.mark.parametrize(
    "text",
    ["Uniform(-3, 5)", "beta(2, 0.7)", "halfnorm(scale=3)", "lognorm(1.25, scale=0.3)",
     "gamma(a=2, loc=1)", "truncnorm(-1, 2)", "t(4, scale=2, loc=1)", "triang(0.3)"],
)  # fmt: skip
def test_a_priors_quantiles_are_scipys(text):
    prior, x = as_prior("x", text), np.linspace(-4, 4, 33)
    assert_allclose(
        prior.for_engine.value(x), prior.source.ppf(special.ndtr(x)), rtol=1e-9, atol=1e-12
    )


@numba.njit(error_model="numpy")
def _functions(x):
    return [
        (vecmath.exp(v), vecmath.log(v), vecmath.normal_cdf(v), vecmath.power(v, 5.0)) for v in x
    ]


def test_polynomial_functions_match_numpy_at_the_edges_too():
    x = np.r_[np.linspace(-30, 30, 601), -700, 709.5, 711, 1e-310, 0, np.inf, -np.inf, np.nan]
    with np.errstate(all="ignore"):
        expected = np.exp(x), np.log(x), special.ndtr(x), x**5
    assert_allclose(np.transpose(_functions(x)), expected, rtol=1e-10, atol=1e-300)


def test_thinning_and_resampling_have_no_bias():
    weight, offsets = np.random.default_rng(0).random(20) ** 4, (np.arange(2000) + 0.5) / 2000
    thinned = np.mean([np.bincount(*thin(weight, 0.2, offset), 20) for offset in offsets], axis=0)
    counts = np.mean(
        [np.bincount(drawn(weight, 7, offset), minlength=20) for offset in offsets], axis=0
    )
    assert_allclose(thinned, weight, atol=2e-4)
    assert_allclose(counts, 7 * weight / weight.sum(), atol=1e-3)


def test_two_modes_give_two_intervals():
    edges = np.linspace(-12, 12, 4001)
    cdf = (special.ndtr(edges + 6) + special.ndtr(edges - 6)) / 2
    assert_allclose(
        Curve(edges, cdf).highest_density(0.95), [(-7.96, -4.04), (4.04, 7.96)], atol=0.02
    )


@pytest.mark.parametrize("size", [2, 3, 64, 601])
def test_a_curves_draws_are_its_quantiles(size):
    rng = np.random.default_rng(size)
    masses = rng.exponential(size=size - 1) * (rng.random(size - 1) < 0.7)  # Some steps are empty.
    masses[0] = 1
    cdf = np.append(0, masses.cumsum() / masses.sum())
    values = np.sort(rng.normal(size=size))
    levels = rng.random(500)
    assert_allclose(Curve(values, cdf).draws(levels), np.interp(levels, cdf, values), atol=1e-12)


def test_an_interval_stays_above_a_small_positive_bound():
    values = 0.005 + stats.expon.ppf((np.arange(4000) + 0.5) / 4000)
    low = engine.describe(values, np.ones(len(values)))[2]
    assert low == pytest.approx(0.005, abs=2e-4)


def test_an_interval_is_taken_to_zero_only_if_nothing_lies_below():
    levels = (np.arange(4000) + 0.5) / 4000
    weight = np.full(len(levels), 1 / len(levels))
    assert engine.describe(stats.expon.ppf(levels), weight)[2] == 0
    nearly_positive = stats.norm.ppf(levels) + stats.norm.ppf(0.97) + 0.005
    assert engine.describe(nearly_positive, weight)[2] == pytest.approx(0.005, abs=0.002)


@pytest.mark.parametrize("spacing", [2 * (5**0.5 - 1) / 2, 1 + 5**0.5, 5 - 5**0.5, 2, 4])
def test_picks_do_not_fall_in_step_with_alternating_points(spacing):
    """A Sobol sequence is low and high by turns. Golden spacings are the hardest."""
    weight = np.full(1 << 17, 1 / spacing)
    for offset in (0.1, 0.35, 0.6, 0.85):
        kept, kept_weight = thin(weight, 1.0, offset)
        assert np.average(kept % 2, weights=kept_weight) == pytest.approx(0.5, abs=0.02)
