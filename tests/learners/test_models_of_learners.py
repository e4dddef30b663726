"""What a model takes from its learner: priors, regressors, the rows it needs, and stored names."""

import doctest

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gridsocl as gs
from gridsocl.posterior import solution_from, solution_record, trials_record

BINARY = {"reward_values": (0, 1)}
PLAIN = gs.Trials("ABBA", [1, 0, 1, 1])
WATCHING = gs.Trials("ABBA", [1, 0, 1, 1], watched=[False, False, True, False])
SHOWN = gs.Trials("ABBA", [1, 0, 1, 1], forgone=[0, 0, 1, 0])


@pytest.mark.parametrize("make", [gs.Model, gs.Model.paper])
@pytest.mark.parametrize("settings", [{}, BINARY, {"reward_scale": 4}])
def test_a_name_and_its_class_have_the_same_priors(make, settings):
    for name, kind in gs.learners.BASES.items():
        assert make(name, **settings).distributions == make(kind, **settings).distributions


def test_the_papers_beta_is_in_the_papers_model_alone():
    assert gs.Model().priors["beta"].median() == pytest.approx(3)
    for model in (gs.Model.paper(), gs.Model.paper().with_learner("asymmetric")):
        assert model.priors["beta"].median() == pytest.approx(stats.halfnorm.median())


class LossAverse(gs.learners.Delta):
    def utility(self, trial):
        return np.where(trial.reward < 0, 3 * trial.reward, trial.reward)

    def learn(self, state, trial):
        return {"q": state.q + trial.chosen * self.alpha * (self.utility(trial) - state.q)}


class Declaring(LossAverse):
    def regressors(self, state, trial):
        error = self.utility(trial) - state.q
        return {"prediction_error": (trial.chosen * error).sum(), "gap": state.q.max() - state.q}


def test_a_learner_reports_the_regressors_that_it_declares():
    trials = gs.Trials(["A", "A", None, "A", "B"], [-2, -1, None, -1, 1], blank="missed")
    inherited, declared = (
        gs.infer(trials, gs.Model(kind, alpha=0.5, beta=1)).regressors()
        for kind in (LossAverse, Declaring)
    )
    assert "prediction_error" not in inherited
    assert_allclose(inherited["q_chosen"], [0, -3, np.nan, -3, 0])
    assert_allclose(declared["prediction_error"], [-6, 0, np.nan, 0, 1])
    assert_allclose(declared["gap[A]"], [0, 3, np.nan, 3, 3])


def test_regressors_are_on_the_users_scale():
    class Reporting(gs.learners.Counterfactual, gs.learners.Delta):
        def regressors(self, state, trial):
            own = {"paid": trial.reward, "other": trial.forgone, "start": self.q0}
            return super().regressors(state, trial) | own

    trials = gs.Trials("AB", [54, 48], forgone=[44, None])
    table = gs.infer(trials, gs.Model(Reporting, alpha=0.5, beta=1, q0=50, mu=50)).regressors()
    expected = {"q_chosen": [50, 47], "prediction_error": [4, 1], "paid": [54, 48], "start": 50}
    for name, values in (expected | {"other[A]": 50, "other[B]": [44, 50]}).items():
        assert_allclose(table[name], values)


@pytest.mark.parametrize("name", [*gs.learners.BASES, *gs.learners.ADD_ONS])
def test_a_built_in_learner_declares_an_error_that_another_rule_does_not_inherit(name):
    def learn(self, state, trial):
        return {"q": state.q + trial.chosen * (np.tanh(trial.reward) - state.q)}

    other = type("Other", (gs.learners.named(name),), {"learn": learn})
    assert "prediction_error" in dict(gs.Model(name).rule.graph.regressors)
    assert "prediction_error" not in dict(gs.Model(other).rule.graph.regressors)


class Counting(gs.Learner):
    def start(self):
        return {"visits": 0, "value": self.q0}

    def choose(self, state, trial):
        return gs.softmax(state.value)

    def learn(self, state, trial):
        value = np.where(trial.chosen, trial.reward, state.value)
        return {"visits": state.visits + trial.chosen, "value": value}


def test_the_belief_is_declared_and_never_taken_from_the_order():
    posterior = gs.infer(PLAIN, gs.Model(Counting, **BINARY))
    assert [name for name in posterior.regressors() if "chosen" in name] == ["p_chosen"]
    with pytest.raises(gs.InputError, match="does not say which state"):
        posterior.beliefs()
    declaring = type("Declaring", (Counting,), {"belief": "value"})
    table = gs.infer(PLAIN, gs.Model(declaring, **BINARY)).regressors()
    assert_allclose(table["value_chosen"], [0.5, 0.5, 0, 1])


@pytest.mark.parametrize(
    ("name", "rows"), [("value-shaping", "watched"), ("confirmation", "forgone")]
)
def test_a_learner_is_refused_rows_that_nobody_has(name, rows):
    model, cohort = gs.Model(name, **BINARY), {"a": PLAIN, "b": PLAIN}
    for call in (
        lambda: gs.infer(PLAIN, model),
        lambda: gs.log_evidence(PLAIN, model),
        lambda: gs.fit_cohort(cohort, model),
        lambda: gs.fit_group(cohort, model),
        lambda: gs.compare(cohort, ["delta", name]),
    ):
        with pytest.raises(gs.InputError, match=f"needs --{rows}"):
            call()


def test_a_part_of_the_data_may_lack_them():
    model = gs.Model("value-shaping", alpha=0.5, beta=2, **BINARY)
    assert list(gs.fit_cohort({"a": PLAIN, "b": WATCHING}, model, workers=1)) == ["a", "b"]
    assert "imitation" in gs.infer(WATCHING[:2], model).at_prior
    observer = gs.Observer(model, "AB")
    observer.update("A", 1)
    assert "imitation" in observer.posterior.at_prior


@pytest.mark.parametrize(
    ("name", "trials", "unused"),
    [
        ("delta", WATCHING, "watched trials"),
        ("delta", SHOWN, "forgone rewards"),
        ("value-shaping", WATCHING, "rewards of watched choices"),
        ("counterfactual", SHOWN, None),
        ("delta", PLAIN, None),
    ],
)
def test_rows_that_go_unused_are_named(name, trials, unused, caplog):
    gs.Model(name, **BINARY).check_rows(trials)
    expected = [f"The learner {name!r} does not learn from the {unused}."] if unused else []
    assert caplog.messages == expected


def with_parameter(name):
    def choose(self, state, trial):
        return gs.softmax(getattr(self, name) * state.q)

    methods = {name: stats.uniform(0, 5), "alpha": 0.4, "beta": 0, "choose": choose}
    return gs.Model(type("Mine", (gs.learners.Delta,), methods), **BINARY)


def test_no_parameters_name_collides_with_what_is_stored(tmp_path):
    first = gs.infer(SHOWN, with_parameter("gain"))
    record = trials_record(SHOWN) | solution_record(first.solution, first.model, is_joined=False)
    names = {*record, *(dim for dims, _ in record.values() for dim in dims)}
    stored = 0
    for name in sorted(names | {"point_node", "input_gain", "file"}):
        try:
            model = with_parameter(name)
        except gs.InputError as error:
            assert "cannot call a parameter" in str(error)
            continue
        for solution in (first.solution, scattered(first.solution)):
            for is_joined in (True, False):
                record = trials_record(SHOWN) | solution_record(solution, model, is_joined)
                arrays = {key: values for key, (_, values) in record.items()}
                assert_allclose(solution_from(arrays, model).values, solution.in_order().values)
        if name in ("axis", "moment", "input_gain", "choice_index"):
            (posterior := gs.infer(SHOWN, model)).save(tmp_path / "p.h5")
            assert gs.load(tmp_path / "p.h5") == posterior
            stored += 1
    assert stored == 4


def scattered(solution):
    """The same posterior, as weighted points that lie on no grid."""
    record = solution_record(solution, model := with_parameter("gain"))
    arrays = {key: values for key, (_, values) in (trials_record(SHOWN) | record).items()}
    arrays["gain"] = solution.in_order().values[0]
    del arrays["point_node"]
    arrays["probability"] = arrays["probability"][:-1]
    arrays["gain"] = arrays["gain"][:-1]
    return solution_from(arrays, model)


def test_every_learner_is_documented_and_its_examples_run():
    runner = doctest.DocTestRunner()
    for name in ("add_ons", "base", "catalogue", "classic", "kalman", "social"):
        module = getattr(gs.learners, name)
        names = {"gs": gs, "stats": stats}
        for test in doctest.DocTestFinder(exclude_empty=False).find(module, globs=names):
            assert test.docstring or "._" in test.name, test.name
            runner.run(test)
    assert runner.tries and not runner.failures
