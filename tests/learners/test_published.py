"""Each published learner against a plain loop, written from its equations.

A loop takes the parameters and a table, and yields the log likelihood of each response.
"""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, log_expit, log_softmax, softmax

import gridsocl as gs


def igt_pvl_delta(p, table):
    return igt_vpp(SimpleNamespace(**vars(p), epP=0, epN=0, K=0, w=1), table)


def igt_vpp(p, table):
    q, perseveration = np.zeros((2, 4))
    for c, gain, loss in table[["choice", "gain", "loss"]].itertuples(index=False):
        yield log_softmax((3**p.cons - 1) * (p.w * q + (1 - p.w) * perseveration))[c]
        x = (gain - abs(loss)) / 100
        q[c] += p.A * ((x**p.alpha if x >= 0 else -p.lam * (-x) ** p.alpha) - q[c])
        perseveration *= p.K
        perseveration[c] += p.epP if x >= 0 else p.epN


def igt_orl(p, table):
    q, frequency, perseveration = np.zeros((3, 4))
    for c, gain, loss in table[["choice", "gain", "loss"]].itertuples(index=False):
        yield log_softmax(q + p.betaF * frequency + p.betaP * perseveration)[c]
        x = (gain - abs(loss)) / 100
        a, b = (p.Arew, p.Apun) if x >= 0 else (p.Apun, p.Arew)
        q[c] += a * (x - q[c])
        for deck in range(4):
            rate, target = (a, np.sign(x)) if deck == c else (b, -np.sign(x) / 3)
            frequency[deck] += rate * (target - frequency[deck])
        perseveration[c] = 1
        perseveration /= 3**p.K


def bandit4arm_4par(p, table):
    gains, losses = np.zeros((2, 4))
    for c, gain, loss in table[["choice", "gain", "loss"]].itertuples(index=False):
        yield log_softmax(gains + losses)[c]
        for arm in range(4):
            gains[arm] += p.Arew * ((p.R * gain if arm == c else 0) - gains[arm])
            losses[arm] += p.Apun * ((-p.P * abs(loss) if arm == c else 0) - losses[arm])


def prl_ewa(p, table):
    q, n = np.zeros((2, 2))
    for c, outcome in zip(table.choice, table.outcome, strict=True):
        yield log_softmax(p.beta * q)[c]
        q[c] = (p.phi * n[c] * q[c] + np.sign(outcome)) / (p.rho * n[c] + 1)
        n[c] = p.rho * n[c] + 1


def prl_fictitious(p, table):
    q = np.zeros(2)
    for c, outcome in zip(table.choice, table.outcome, strict=True):
        yield log_expit((1 - 2 * c) * p.beta * (q[0] - q[1] - p.alpha))
        q[c] += p.eta * (np.sign(outcome) - q[c])
        q[1 - c] += p.eta * (-np.sign(outcome) - q[1 - c])


def hmm_reversal(p, table):
    b = 0.5
    for c, outcome in zip(table.choice, table.outcome, strict=True):
        yield log_expit((1 - 2 * c) * p.beta * (2 * b - 1))
        win_if_first_is_good = p.c if c == 0 else 1 - p.c
        if_first = win_if_first_is_good if outcome > 0 else 1 - win_if_first_is_good
        b = b * if_first / (b * if_first + (1 - b) * (1 - if_first))
        b += p.hazard * (1 - 2 * b)


def gng_m3(p, table):
    q = np.zeros((4, 2))
    v = np.zeros(4)
    for c, cue, outcome in table[["choice", "cue", "outcome"]].itertuples(index=False):
        go = (1 - p.xi) * expit(q[cue, 1] - q[cue, 0] + p.b + p.pi * v[cue]) + p.xi / 2
        yield np.log(go if c else 1 - go)
        v[cue] += p.ep * (p.rho * outcome - v[cue])
        q[cue, c] += p.ep * (p.rho * outcome - q[cue, c])


def ts_par7(p, table):
    q1, last = np.zeros((2, 2))
    q2 = np.zeros((2, 2))
    for first, state, second, r in table[["choice", "state", "second", "win"]].to_numpy():
        planned = np.array([[0.7, 0.3], [0.3, 0.7]]) @ q2.max(axis=1)
        yield log_softmax(p.beta1 * (p.w * planned + (1 - p.w) * q1) + p.pi * last)[first]
        yield log_softmax(p.beta2 * q2[state])[second]
        q1[first] += p.a1 * (q2[state, second] - q1[first])
        q2[state, second] += p.a2 * (r - q2[state, second])
        q1[first] += p.lam * p.a1 * (r - q2[state, second])
        last = np.eye(2)[first]


def hgf_ibrb(p, table):
    m2, m3, s2, s3 = 0.5, 1.0, 0.1, 1.0
    for y, u in zip(table.choice, table.win, strict=True):
        yield log_expit((2 * y - 1) * p.zeta * m2)
        expected = expit(m2)
        v = np.exp(p.kappa * m3 + p.om2)
        h = s2 + v
        s2 = 1 / (1 / h + expected * (1 - expected))
        d = s2 * (u - expected)
        m2 += d
        w = v / h
        e = (s2 + d**2) / h - 1
        s3 = 1 / (1 / (s3 + np.exp(p.om3)) + p.kappa**2 / 2 * w * (w + (2 * w - 1) * e))
        m3 += s3 * p.kappa * w * e / 2
        if s3 <= 0:
            yield -np.inf
            return


def pstRT_rlddm1(p, table):
    q = np.zeros((4, 2))
    k = np.arange(1, 200)  # Feller's series for the lower boundary, from midway
    for c, cue, r, rt in table[["choice", "cue", "win", "rt"]].itertuples(index=False):
        away = p.v * (q[cue, 1 - c] - q[cue, c])
        t = rt - p.tau
        series = (k * np.sin(k * np.pi / 2) * np.exp(-((k * np.pi / p.a) ** 2) * t / 2)).sum()
        yield np.log(np.pi / p.a**2 * series) - away * p.a / 2 - away**2 * t / 2
        q[cue, c] += p.alpha * (r - q[cue, c])


def rlwm(p, table):
    for _, block in table.groupby("block"):
        q, memory = np.full((2, 4, 3), 1 / 3)
        weight = p.rho * min(1, p.K / block.stimulus.nunique())
        for c, s, r in block[["choice", "stimulus", "win"]].to_numpy():
            mixed = weight * softmax(50 * memory[s]) + (1 - weight) * softmax(50 * q[s])
            yield np.log((1 - p.lapse) * mixed[c] + p.lapse / 3)
            memory += p.phi * (1 / 3 - memory)
            memory[s, c] = r
            q[s, c] += p.alpha * (r - q[s, c])


def drawn_table(arms, size=60):
    """Random columns for every task. Gains and losses sometimes cancel, and cues have runs."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: rng.integers(2, size=size) for name in ("state", "second", "win")})
    table["choice"] = rng.integers(arms, size=size)
    table["gain"] = rng.choice([50, 100], size)
    table["loss"] = rng.choice([0, -50, -250], size)
    table["outcome"] = rng.choice([-1, 1], size)
    table["cue"] = rng.integers(4, size=size)
    table["rt"] = rng.uniform(1.1, 3, size)
    table["block"] = np.arange(size) // (size // 2)
    table["stimulus"] = table.cue % np.where(table.block, 4, 2)
    return table


def gambling(table):
    return gs.Trials(table.choice, table.gain, outcomes={"loss": table.loss})


def reversal(table):
    return gs.Trials(table.choice, 25 * table.outcome)


def cued(table):
    return gs.Trials(table.choice, table.outcome, context=table.cue)


def two_step(table):
    def in_turn(first, second):
        return [value for pair in zip(first, second, strict=True) for value in pair]

    nothing = [None] * len(table)
    return gs.Trials(
        in_turn(table.choice, table.second),
        in_turn(nothing, table.win),
        stage=[1, 2] * len(table),
        context=in_turn(nothing, table.state),
    )


def predicting(table):
    return gs.Trials(table.choice, table.win)


def timed(table):
    return gs.Trials(table.choice, table.win, context=table.cue, rt=table.rt)


def in_sets(table):
    return gs.Trials(table.choice, table.win, context=table.stimulus, block=table.block)


TASKS = {  # each learner's loop, its number of arms, and its trials
    "igt_pvl_delta": (igt_pvl_delta, 4, gambling),
    "igt_vpp": (igt_vpp, 4, gambling),
    "igt_orl": (igt_orl, 4, gambling),
    "bandit4arm_4par": (bandit4arm_4par, 4, gambling),
    "prl_ewa": (prl_ewa, 2, reversal),
    "prl_fictitious": (prl_fictitious, 2, reversal),
    "hmm_reversal": (hmm_reversal, 2, reversal),
    "gng_m3": (gng_m3, 2, cued),
    "ts_par7": (ts_par7, 2, two_step),
    "hgf_ibrb": (hgf_ibrb, 2, predicting),
    "pstRT_rlddm1": (pstRT_rlddm1, 2, timed),
    "rlwm": (rlwm, 3, in_sets),
}


@pytest.mark.parametrize("name", gs.learners.PUBLISHED)
def test_it_follows_its_equations(name):
    loop, arms, as_trials = TASKS[name]
    table = drawn_table(arms)
    if name == "bandit4arm_4par":  # whose outcomes are of about 1
        table[["gain", "loss"]] /= 250
    trials = as_trials(table)
    model = gs.Model.from_data(trials, name, payoffs="steady")
    rng = np.random.default_rng(1)
    for _ in range(3):
        point = {each: model.priors[each].ppf(rng.uniform(0.1, 0.7)) for each in model.free}
        found = gs.infer(trials, model.replace(**point)).log_evidence_of_choices
        assert found == pytest.approx(sum(loop(SimpleNamespace(**point), table)), abs=1e-6)


def test_the_hgf_has_no_likelihood_past_a_negative_variance():
    table = drawn_table(2, size=200)
    table["win"] = np.arange(len(table)) // 25 % 2  # A switch after a long run is a great surprise.
    point = {"kappa": 1.5, "om2": -1.5, "om3": -0.5, "zeta": 0.1}
    assert sum(hgf_ibrb(SimpleNamespace(**point), table)) == -np.inf
    with pytest.raises(gs.InputError, match="is_valid"):
        gs.infer(predicting(table), gs.Model.preset("hgf_ibrb", **point))
