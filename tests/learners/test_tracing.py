"""A learner computes what its Python computes, or is refused with its line."""

import dataclasses
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from scipy.special import softmax as bound_elsewhere

import gridsocl as gs
from gridsocl import engine
from gridsocl.engine.base.layout import TaskShape
from gridsocl.engine.learner import Step, softmaxes
from gridsocl.engine.learner.interpreter import Interpreter, Trial

BINARY = {"reward_values": (0, 1)}


def learner(**methods):
    return type("Mine", (gs.learners.Delta,), methods)


def updating(new_q):
    """A learner whose new q is a function of q, the chosen arm, the reward and alpha."""
    return learner(learn=lambda p, s, t: {"q": new_q(s.q, t.chosen, t.reward, p.alpha)})


IDIOMS = [
    "special.softmax(3 * q)",
    "renamed(q, axis=-1)",
    "special.softmax([q[0], r, a])",
    "special.softmax(np.array([q[0], r, a]))",
    "special.softmax(x=q)",
    "special.log_softmax(q)",
    "np.exp(q - special.logsumexp(q))",
    "np.exp(q) / np.exp(q).sum()",
    "np.exp(q - q.max()) / np.sum(np.exp(q - q.max()), keepdims=True)",
    "np.exp(r) / np.exp(r).sum() + q",
    "(3 * q).astype(int)",
    "(q > 0).astype(int) + (q > 1).astype(float)",
    "q.astype(bool) + (q > 1)",
    "np.dot(q, c) + np.dot(a, q) + q.dot(r) + q @ q + [1, 2, 3] @ q",
    "np.dot(q > 0, q > -1) + np.inner(q, q)",
    "(q > 0) + (q > -1)",
    "(q > 0) * (q > -1) + (q > 0)",
    "1 * (q > 0) + (q > -1)",
    "(q > 0) + True",
    "np.where(c, q > 0, q < 1) + (q > -1)",
    "(q > 0).sum() + (q > -1).max() + (q > 0).mean()",
    "(q > 0)[0] + (q > -1)[1]",
    "((q > 0) & (r > 0)) | ~(q < 1) ^ (q > -1)",
    "np.logical_and(q, c) + np.logical_not(c) * 2.0",
    "np.array([True, False, True]) & (q > 0)",
    "(q > 1).any() * 2.0 + np.all(q > -1) + np.count_nonzero(c)",
    "q[np.argmax(c)] + q[q.argmin()] + q.argmax()",
    "q.std() + np.var(q) + np.ptp(q) + q.mean(axis=0)",
    "np.floor(q) + np.ceil(q) + np.trunc(q) + np.round(q) + np.rint(c + 0.5)",
    "q.clip(0, 1) + np.clip(q, None, a) + np.clip(q, a_min=-1, a_max=r) + q.clip(min=0)",
    "np.log1p(abs(q)) + np.expm1(q) + np.log2(a) + np.log10(a) + np.exp2(q)",
    "np.logaddexp(q, r) + special.logit(a) + special.erf(q) + special.xlogy(c, a)",
    "np.sign(q) * np.abs(q) ** a + np.heaviside(q, 0.5) + np.square(q) + np.reciprocal(a)",
    "np.isclose(q, q.max()) * 1.0 + np.isnan(q) + np.isfinite(q)",
    "np.isclose(q, np.where(q > 0, np.inf, q)) * 1.0 + np.isclose(q, np.inf) + np.isclose(q, 0.5)",
    "np.ones_like(q).sum() + np.ones_like(a).sum() + np.full_like(q, a) + np.zeros_like(q > 0)",
    "np.ones_like(q > 0) + (q > 0)",
    "q.copy()[::-1] + np.flip(q) + np.copy(q)[-1] + np.add.reduce(q)",
    "np.exp(np.array([a, r, q[2]])) * q + np.stack([a, a, r])",
    "np.array([1.0, 2.0, 3.0]) * q - 2**q",
]


@pytest.mark.parametrize("idiom", IDIOMS)
def test_an_idiom_means_what_it_means_in_numpy(idiom):
    function = eval(f"lambda q, c, r, a: {idiom}", globals() | {"renamed": bound_elsewhere})
    graph = gs.Model(updating(function)).rule.graph
    learn = Interpreter(Step(graph, TaskShape(3, True, (), True)), graph.learn)
    rng = np.random.default_rng(1)
    for choice in rng.integers(3, size=20):
        q, reward, alpha = rng.normal(0, 1.5, 3), rng.normal(size=1)[0], rng.random(1)[0]
        chosen = np.eye(3)[choice]
        trial = Trial(choice, reward, np.maximum(chosen, [1, 0, 0]), np.full(3, np.nan), ())
        found = learn(np.array([alpha, 1, 0, 1]), q[None], trial.as_row())[graph.learn[0]]
        assert_allclose(found, 1.0 * function(q, chosen, reward, alpha), atol=1e-12)


def test_the_compiled_step_agrees_and_masks_only_gridsocls_softmax():
    def new_q(q, chosen, reward, masked):
        everywhere = np.exp(q) / np.exp(q).sum()
        steps = (3 * q).astype(int) + ((q > 0.4) + (q > 0.2)) + np.dot(q, chosen)
        return q + chosen * (reward - everywhere) - 0.3 * masked + 0.05 * steps

    kind = learner(
        choose=lambda p, s, t: special.softmax(p.beta * s.q),
        learn=lambda p, s, t: {"q": new_q(s.q, t.chosen, t.reward, gs.softmax(s.q))},
    )
    model = gs.Model(kind, alpha=0.5, beta=2, **BINARY)
    trials = gs.simulate(model, 30, arms="ABCD", offered=2, seed=3).trials
    q, expected = np.full(4, 0.5), 0.0
    for choice, reward, offered in zip(
        trials.choice_index, trials.reward, trials.offered, strict=True
    ):
        expected += 2 * q[choice] - special.logsumexp(2 * q[offered])
        q = new_q(q, np.eye(4)[choice], reward, offered * np.exp(q) / np.exp(q[offered]).sum())
    assert gs.infer(trials, model).log_evidence_of_choices == pytest.approx(expected, abs=1e-8)


def by_hand(self, state, trial):
    weights = np.exp(self.beta * state.q - (self.beta * state.q).max())
    return weights / weights.sum()


@pytest.mark.parametrize("choose", [by_hand, lambda p, s, t: special.softmax(p.beta * s.q)])
def test_any_softmax_as_the_choice_is_the_built_in_one(choose):
    assert gs.Model(learner(choose=choose)).rule.graph == gs.Model("delta").rule.graph


def test_scipy_is_itself_during_and_after_tracing():
    code, found = special.softmax.__code__, []
    with softmaxes.scipy_taking_symbols():
        other = threading.Thread(target=lambda: found.append(special.softmax([0, np.log(3)])))
        other.start()
        other.join()
        assert special.logsumexp([0, 0], b=[1, 2]) == pytest.approx(np.log(3))
    assert_allclose(found, [[0.25, 0.75]])
    with pytest.raises(gs.InputError):
        gs.Model(learner(choose=lambda p, s, t: special.softmax(s.nothing)))
    assert special.softmax.__code__ is code


def test_flags_are_numbers_that_also_take_logic():
    def learn(self, state, trial):
        wins = trial.chosen & (trial.reward > 0) & trial.counts
        return {"q": np.where(~trial.chosen | wins, state.q, -trial.chosen - trial.offered)}

    assert gs.Model(learner(learn=learn)).inputs == ("counts",)


def test_a_number_or_a_returned_state_may_be_added_to():
    def learn(self, state, trial):
        error = trial.reward
        error -= state.q
        q = state.q
        q += trial.chosen * self.alpha * error
        return {"q": q}

    assert gs.Model(learner(learn=learn)).rule.graph == gs.Model("delta").rule.graph


def test_a_softmax_of_constants_or_at_the_start():
    kind = learner(
        start=lambda p: {"q": gs.softmax([p.alpha, 0, 0])},
        choose=lambda p, s, t: 0.5 * gs.softmax([0, 0, np.log(3)]) + 0.5 * gs.softmax(s.q),
    )
    trials = gs.Trials("C", [1], "ABC", offered=[["B", "C"]])
    posterior = gs.infer(trials, gs.Model(kind, alpha=1, beta=1, **BINARY))
    assert posterior.log_evidence_of_choices == pytest.approx(np.log(0.5 * 0.75 + 0.5 * 0.5))


def assigns(self, state, trial):
    state.q = state.q + 1
    return {}


def adds_to_a_field(self, state, trial):
    state["q"] += 1
    return {}


def changes_in_place(self, state, trial):
    q = state.q
    q += trial.chosen
    return {}


def has_two_names_for_an_array(self, state, trial):
    new = state.q
    new += trial.chosen
    return {"q": new - 0.5 * state.q}


def asks_for_the_type(self, state, trial):
    return {"q": state.q + isinstance(state.q, np.ndarray)}


def swallows_the_refusal(self, state, trial):
    try:
        return {"q": state.q + 1 if trial.reward > 0 else state.q}
    except Exception:
        return {}


def sets_an_element(self, state, trial):
    (q := state.q.copy())[0] = 1
    return {"q": q}


@pytest.mark.parametrize(
    ("learn", "offset", "message"),
    [
        (assigns, 1, "cannot be assigned"),
        (adds_to_a_field, 1, "cannot be assigned"),
        (sets_an_element, 1, "not changed in place"),
        (changes_in_place, 0, "changes `state.q` in place"),
        (has_two_names_for_an_array, 0, "`learn` cannot be traced"),
        (asks_for_the_type, 0, "`learn` cannot be traced"),
        (swallows_the_refusal, 0, "`learn` cannot be traced"),
        (lambda p, s, t: {"q": np.array(s.q).mean()}, 0, "Leave out `np.array`"),
        (lambda p, s, t: {"q": stats.norm.cdf(s.q)}, 0, "ndtr"),
        (lambda p, s, t: {"q": np.array(t.cue).mean()}, 0, "cannot be traced"),
        (lambda p, s, t: {"q": np.sum([s.q, s.q], axis=0)}, 0, "plain array"),
        (lambda p, s, t: {"q": (s.q > 0) - (s.q > 1)}, 0, "boolean subtract"),
        (lambda p, s, t: {"q": ~np.where(s.q > 0, 1, 0)}, 0, "cannot be traced"),
        (lambda p, s, t: {"q": np.array([s.q[0] > 9, s.q[0] > 8]).sum()}, 0, "cannot be traced"),
        (lambda p, s, t: {"q": s.q.astype(np.float32)}, 0, "not in float32"),
        (lambda p, s, t: {"q": s.q.sum(where=t.chosen)}, 0, "TypeError"),
        (lambda p, s, t: {"q": s.q.sum(axis=1)}, 0, "AxisError"),
        (lambda p, s, t: {"q": np.exp(s.q, out=s.q)}, 0, "in place"),
        (lambda p, s, t: {"q": np.eye(2) @ s.q}, 0, "no further dimension"),
        (lambda p, s, t: {"q": s.q[t.chosen]}, 0, "can index the arms"),
        (lambda p, s, t: {"q": np.zeros(t.n_arms)}, 0, "np.ones_like"),
        (lambda p, s, t: {"q": t.reward[0]}, 0, "IndexError"),
    ],
)
def test_the_rest_is_refused_with_its_line(learn, offset, message):
    with pytest.raises(gs.InputError, match=message) as caught:
        gs.Model(learner(learn=learn))
    assert f"test_tracing.py, line {learn.__code__.co_firstlineno + offset}" in str(caught.value)


def test_memory_outside_the_states_is_refused():
    class Remembering(gs.learners.Delta):
        def __init__(self):
            self.rewards = []

        def start(self):
            self.rewards.clear()
            return super().start()

        def learn(self, state, trial):
            self.rewards.append(trial.reward)
            return {"q": state.q + trial.chosen * (trial.reward - state.q) / len(self.rewards)}

    with pytest.raises(gs.InputError, match="`learn` cannot be traced"):
        gs.Model(Remembering)


@pytest.mark.parametrize(
    "name", [*gs.learners.BASES, *gs.learners.ADD_ONS, "drift+bonus+counterfactual+model-based"]
)
def test_a_built_in_learners_graph_is_its_python(name):
    rule = gs.Model(name).rule
    engine.rehearse(gs.learners.named(name)(), rule.graph, rule.typical_points())
    with pytest.raises(gs.InputError):  # and the check can tell
        other = type("Other", (gs.learners.named(name),), {"learn": asks_for_the_type})
        engine.rehearse(other(), rule.graph, rule.typical_points())


class Decaying(gs.learners.Delta):
    decay = 0.1

    def learn(self, state, trial):
        return {"q": (1 - self.decay) * super().learn(state, trial)["q"]}


class WithInit(Decaying):
    def __init__(self, decay=0.4):
        self.decay = decay


@dataclasses.dataclass(frozen=True)
class AsDataclass(Decaying):
    decay: float


@pytest.mark.parametrize("given", [Decaying(decay=0.4), WithInit, WithInit(0.4), AsDataclass(0.4)])
def test_an_instance_keeps_its_settings(given):
    expected = gs.Model(type("Fixed", (Decaying,), {"decay": 0.4})).rule.graph
    assert gs.Model(given).rule.graph == expected != gs.Model(Decaying).rule.graph


def test_a_setting_can_fix_a_parameter_or_make_one():
    model = gs.Model(Decaying(alpha=0.3, decay=stats.beta(2, 2)))
    assert model.free == ("beta", "decay") and model.priors["alpha"] == 0.3
    assert model.learner == "Decaying(alpha=0.3)"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Decaying(decya=0.4), "no setting `decya`"),
        (lambda: learner(__init__=lambda self, decay: None), "Pass an instance"),
        (lambda: learner(q0=1), "Give it to `Model`"),
        (lambda: learner(belief="Q"), "no state `Q`"),
        (lambda: learner(regressors=lambda p, s, t: {"reward": 1}), "another column"),
        (lambda: learner(regressors=lambda p, s, t: {"q_before": 1}), "another column"),
    ],
)
def test_a_declaration_that_cannot_be_honoured_is_refused(make, message):
    with pytest.raises(gs.InputError, match=message):
        gs.Model(make())


def test_a_chain_too_long_to_walk_is_refused():
    def choose(self, state, trial):
        q = state.q
        for _ in range(400):
            q = 0.999 * q + 0.001 * self.alpha
        return gs.softmax(self.beta * q)

    with pytest.raises(gs.InputError, match="operations, each on the last one's result"):
        gs.Model(learner(choose=choose), **BINARY)
