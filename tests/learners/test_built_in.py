"""Each built-in learner against a plain loop, written from its published equations."""

import numpy as np
import pytest
from scipy import special, stats

import gridsocl as gs

Q0, SCALE = 0.0, 1.0
VALUES = {
    **{"alpha": 0.3, "alpha_pos": 0.5, "alpha_neg": 0.15, "beta": 2.5, "forgetting": 0.2},
    **{"alpha_confirm": 0.5, "alpha_disconfirm": 0.15, "kappa": 0.6, "eta": 0.3, "lapse": 0.2},
    **{"stickiness": -0.8, "trace_rate": 0.4, "bias": 0.6, "decay": 0.1, "drift_sd": 0.3},
    **{"bonus": 1.0, "w_value": 1.5, "w_uncertainty": 0.8, "w_thompson": 0.7, "imitation": 0.4},
    **{"copying": 0.4, "conformity": 2.0, "start_sd": 1.0, "noise_sd": 0.5},
}
NAMES = [
    *gs.learners.BASES,
    *(name for name in gs.learners.ADD_ONS if name != "inference"),  # which has its own file
    "kalman+drift+bonus+sticky",
    "asymmetric+counterfactual+trace+lapse",
    "symmetric+sticky+decision-biasing",
]


def plain_log_likelihood(name, trials):
    has, p = set(name.split("+")).__contains__, VALUES
    is_kalman = any(map(has, ("kalman", "drift", "bonus", "ucb", "thompson", "hybrid")))
    total, block = 0.0, None
    for t, (c, r) in enumerate(zip(trials.choice_index, trials.reward, strict=True)):
        if trials.block_index[t] != block:
            block, q, v, attention = trials.block_index[t], np.zeros(2), np.ones(2), np.ones(2)
            last, trace, counts, copy, theirs = (
                np.zeros(2),
                np.zeros(2),
                np.zeros(2),
                np.zeros(2),
                None,
            )
            beta_counts = np.ones((2, 2))  # [arm, (wins, losses)]
        signs = np.where(np.arange(2) == c, 1.0, -1.0)
        if trials.watched[t]:
            q = q + p["imitation"] * (signs - q) if has("value-shaping") else q
            copy = copy + p["imitation"] * (signs - copy)
            theirs = 0.1 * signs + (0 if theirs is None else 0.9 * theirs)
            counts[c] += 1
            continue
        values = copy if has("decision-biasing") else q
        if has("model-based") and theirs is not None:
            values = q + p["imitation"] * (np.where(theirs == theirs.max(), 1, -1) - q)
        logits = p["beta"] * (values + has("bonus") * p["bonus"] * np.sqrt(v)) * (not has("random"))
        logits = logits + p["stickiness"] * (has("sticky") * last + has("trace") * trace)
        logits[0] += p["bias"] * (has("bias") or has("random"))
        chances = special.softmax(logits)
        if has("ucb") or has("thompson") or has("hybrid"):
            gap, doubt = q[0] - q[1], np.sqrt(v[0]) - np.sqrt(v[1])
            z = (p["w_value"] * gap + p["w_uncertainty"] * doubt) * (not has("thompson"))
            z += p["w_thompson"] * gap / np.sqrt(v.sum()) * (not has("ucb"))
            chances = stats.norm.cdf([z, -z])
        if has("wsls"):
            chances = (q == q.max()) / (q == q.max()).sum()
        if has("beta-thompson"):
            (a, b), (e, f) = beta_counts
            i = np.arange(a)
            logs = special.betaln(e + i, b + f) - special.betaln(1 + i, b) - special.betaln(e, f)
            first_is_higher = (np.exp(logs) / (b + i)).sum()
            chances = [first_is_higher, 1 - first_is_higher]
            beta_counts[c, int(r < 0)] += 1
        if has("conformity"):
            social = (counts + 0.1) ** p["conformity"]
            chances = (1 - p["copying"]) * chances + p["copying"] * social / social.sum()
        if has("lapse") or has("wsls"):
            chances = (1 - p["lapse"]) * chances + p["lapse"] / 2
        total += np.log(chances[c])

        outcomes = {c: r}
        if has("symmetric"):
            outcomes[1 - c] = -r
        if (has("counterfactual") or has("confirmation")) and not np.isnan(
            trials.forgone[t, 1 - c]
        ):
            outcomes[1 - c] = trials.forgone[t, 1 - c]
        q = q.copy()
        for arm, paid in outcomes.items():
            error, rate = paid - q[arm], p["alpha"]
            if has("asymmetric"):
                rate = p["alpha_pos"] if error > 0 else p["alpha_neg"]
            if has("confirmation"):
                rate = p["alpha_confirm"] if (error > 0) == (arm == c) else p["alpha_disconfirm"]
            if has("pearce-hall"):
                rate = p["kappa"] * attention[arm]
                attention[arm] += p["eta"] * (min(abs(error) / 2, 1) - attention[arm])
            if is_kalman:
                rate = v[arm] / (v[arm] + p["noise_sd"] ** 2)
                v[arm] *= 1 - rate
            q[arm] += rate * error
        if has("drift"):
            q, v = (1 - p["decay"]) * q, (1 - p["decay"]) ** 2 * v + p["drift_sd"] ** 2
        if has("forgetting"):
            q[1 - c] *= 1 - p["forgetting"]
        if has("wsls"):
            q = np.where(signs > 0, r, 0)
        last, counts, copy = 1.0 * (signs > 0), np.zeros(2), q.copy()
        trace += p["trace_rate"] * (last - trace)
    return total


def design(size, blocks):
    rng, count = np.random.default_rng(0), size * blocks
    watched = rng.random(count) < 0.4
    forgone = np.where(watched | (rng.random(count) < 0.3), np.nan, 1.0)
    reward, block = np.where(watched, np.nan, 1.0), np.arange(count) // size
    return gs.Trials(
        rng.choice(["A", "B"], count), reward, block=block, watched=watched, forgone=forgone
    )


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.slow
def test_it_follows_its_equations_and_recovers_its_parameters(name):
    model = gs.Model(name, reward_values=(-1, 1))
    truth = {parameter: VALUES[parameter] for parameter in model.free}
    trials = gs.simulate(model, design(40, 15 * max(len(truth), 2)), seed=1, **truth).trials
    fixed = gs.infer(trials, model.replace(**truth))
    assert fixed.log_evidence_of_choices == pytest.approx(
        plain_log_likelihood(name, trials), abs=1e-8
    )
    summary = gs.infer(trials, model, tolerance=0.1).summary().loc[list(truth)]
    assert (np.abs(summary["mean"] - list(truth.values())) < 4 * summary["sd"]).all()
    assert (summary["sd"] < [0.8 * model.priors[parameter].std() for parameter in truth]).all()


@pytest.mark.parametrize(
    "name", ["sticky+trace", "wsls+lapse", "delta+drift", "value-shaping+model-based"]
)
def test_parts_that_do_not_combine(name):
    with pytest.raises(gs.InputError, match=r"both set|no meaning"):
        gs.Model(name)


def test_a_kalman_filter_keeps_some_variance_under_a_tiny_noise():
    model = gs.Model("thompson", reward_values=(0, 1), noise_sd=1e-12, w_thompson=1)
    variance = gs.infer(gs.Trials("ABA", [1, 0, 1]), model).beliefs(None, "variance")["mean"]
    np.testing.assert_allclose(variance[-1], [0.5e-24, 1e-24], rtol=1e-9)


def test_a_probit_sums_to_one_when_both_arms_are_liked_hugely():
    """Both arms are known to pay 1, so the choice rests on the trace: 0.21 for A and 0.3 for B."""
    settings = {"w_thompson": 5, "trace_rate": 0.3, "stickiness": 1, "noise_sd": 1e-13}
    model = gs.Model("thompson+trace", reward_values=(0, 1), **settings)
    chances = gs.infer(gs.Trials("AB", [1, 1]), model).predict()["choice"].to_numpy()
    assert chances == pytest.approx(stats.norm.cdf([-0.09, 0.09]), abs=0.002)
