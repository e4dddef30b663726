"""The add-on that infers the means from watched choices."""

import itertools

import numpy as np
import pytest
from scipy import special, stats

import gridsocl as gs

BINARY = {"reward_values": (0, 1)}
MODEL = gs.Model("inference", alpha=0.3, beta=3, **BINARY)


def implied_by(choices):
    """The means' first two moments, by a sum over every way that the rewards may have gone."""
    levels = (np.arange(200) + 0.5) / 200
    alpha = levels[:, None]
    beta = stats.lognorm(1.25, scale=6).ppf(levels)
    sums = np.zeros((3, 2))
    for rewards in itertools.product((0, 1), repeat=len(choices)):
        q = [0.5, 0.5]
        likelihood = np.ones((200, 200))
        counts = np.ones((2, 2))  # [arm, (losses, wins)]
        for arm, reward in zip(choices, rewards, strict=True):
            likelihood *= special.expit(beta * (q[arm] - q[1 - arm]))
            likelihood *= counts[arm, reward] / counts[arm].sum()
            counts[arm, reward] += 1
            q[arm] = q[arm] + alpha * (reward - q[arm])
        means = stats.beta(counts[:, 1], counts[:, 0])
        sums += likelihood.mean() * np.array([[1, 1], means.moment(1), means.moment(2)])
    return sums[1:] / sums[0]


def test_what_is_inferred_is_the_observers_mean_less_the_learners_own():
    trials = gs.Trials("ABBBB", [None] * 4 + [1], "AB", watched=[1, 1, 1, 1, 0])
    fit = gs.infer(trials, MODEL.replace(trust=1))
    inferred = fit.beliefs(None, "inferred")["mean"].to_numpy()
    first, second = implied_by([0, 1, 1, 1])
    assert inferred[3] == pytest.approx(first - 0.5, abs=0.005)
    # After a win, a mean's expectation is E[m²] / E[m]. Alone it would be 2/3.
    assert inferred[4, 1] == pytest.approx(second[1] / first[1] - 2 / 3, abs=0.005)
    gap = 3 * (inferred[3, 1] - inferred[3, 0])
    assert fit.log_evidence_of_choices == pytest.approx(np.log(special.expit(gap)))


def watching_design(blocks):
    demonstrator = gs.Model(alpha=0.5, beta=8, **BINARY)
    played = gs.simulate(demonstrator, 6, blocks=blocks)
    is_watched = np.tile([True, False], len(played.trials))
    trials = gs.Trials(
        np.repeat(played.trials.choice, 2),
        np.where(is_watched, np.nan, 0),
        block=np.repeat(played.trials.block_index, 2),
        watched=is_watched,
    )
    return trials, np.repeat(played.means.to_numpy(), 2, axis=0)


def test_trust_is_recovered_and_survives_storage(tmp_path):
    design, means = watching_design(60)
    played = gs.simulate(MODEL, design, mu=means, trust=3)
    fit = gs.infer(played.trials, MODEL)
    mean, sd = fit.summary().loc["trust", ["mean", "sd"]]
    assert abs(mean - 3) < 3 * sd < 2.5
    fit.save(tmp_path / "fit.h5")
    assert gs.load(tmp_path / "fit.h5").predict().equals(fit.predict())


def test_a_live_observer_of_such_a_learner_agrees_with_the_fit():
    design, means = watching_design(1)
    model = MODEL.replace(trust=3)
    trials = gs.simulate(model, design, mu=means).trials
    observer = gs.Observer(model, trials.arms)
    for choice, reward, watched in zip(trials.choice, trials.reward, trials.watched, strict=True):
        observer.update(choice, reward, watched=watched)
        live = observer.predict()["choice"].to_numpy()
    assert live == pytest.approx(gs.infer(trials, model).predict()["choice"].to_numpy())
