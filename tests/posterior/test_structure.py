"""Contexts, outcomes, stages and invalid points, against sums that can be done by hand."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import gridsocl as gs

BINARY = {"reward_values": (0, 1)}
LEADS = {1: {"A": 0.7, "B": 0.3}, 2: {"A": 0.3, "B": 0.7}}


def test_plain_states_make_each_context_a_block():
    model = gs.Model(**BINARY)
    played = gs.censor(gs.simulate(model, 30, contexts=3).trials, choices=2, rewards=2)
    as_blocks = gs.Trials(played.choice, played.reward, played.arms, block=played.context)
    ours, theirs = gs.infer(played, model), gs.infer(as_blocks, model)
    assert_allclose(ours.log_evidence, theirs.log_evidence, atol=1e-9)
    assert_allclose(ours.summary(), theirs.summary().loc[ours.parameters], atol=1e-9)


def test_a_hundred_contexts_share_the_step_of_two():
    class Habit(gs.learners.named("sticky")):
        def start(self):
            return super().start() | {"last_choice": gs.shared(0.0)}

    model = gs.Model(Habit, alpha=0.4, beta=3, stickiness=1, **BINARY)
    few, many = (gs.simulate(model, 200, contexts=count).trials for count in (2, 100))
    assert model.problem(few).step.seen == model.problem(many).step.seen

    q, last, expected = np.full((100, 2), 0.5), np.zeros(2), 0
    for context, arm, reward in zip(
        many.context_index, many.choice_index, many.reward, strict=True
    ):
        expected += special.log_softmax(3 * q[context] + last)[arm]
        q[context, arm] += 0.4 * (reward - q[context, arm])
        last = np.eye(2)[arm]
    assert_allclose(gs.infer(many, model).log_evidence_of_choices, expected, atol=1e-9)


def test_a_hidden_state_is_weighed_by_its_transition():
    trials = gs.Trials(
        [1, 1], [None, 1], [1, 2], context=["go", None], stage=[1, 2], contexts=[["go"], ["A", "B"]]
    )
    model = gs.Model(alpha=0.5, beta=1, transitions=LEADS, **BINARY)
    posterior = gs.infer(trials, model)
    assert_allclose(posterior.contexts().sel(trial=2), [0, 0.7, 0.3])
    assert_allclose(posterior.summary().loc["mu[A,1]", "mean"], 0.7 * 2 / 3 + 0.3 / 2, atol=1e-4)
    assert_allclose(posterior.log_evidence, np.log(1 / 8), atol=1e-4)


def test_two_stages_are_simulated_with_their_transitions():
    def common_share(trials):
        return np.mean(trials.context_index[1::2] - 1 == trials.choice_index[::2])

    model = gs.Model(alpha=0.5, beta=1, transitions=LEADS, **BINARY)
    played = gs.simulate(model, 4000).trials
    assert abs(common_share(played) - 0.7) < 0.03
    inferred = model.replace(transitions=None)
    assert abs(common_share(gs.simulate(inferred, played, seed=1).trials) - 0.7) < 0.04


def test_a_listed_reward_is_filled_in_with_its_values():
    model = gs.Model(alpha=0.5, beta=0, reward_values=(-1, 0, 1))
    posterior = gs.infer(gs.Trials("AAAA", [1, 1, -1, None], "AB"), model)
    chances = np.array([1, 0, 2]) + 2 / 3
    assert_allclose(posterior.rewards()["mean"], chances @ [-1, 0, 1] / 5)
    assert set(posterior.draws(400)["reward"].to_numpy().ravel()) == {-1, 0, 1}


@pytest.mark.parametrize(("count", "family"), [(12, "gaussian"), (90, "categorical")])
def test_few_values_that_recur_are_taken_for_a_list(count, family):
    rng = np.random.default_rng(0)
    trials = gs.Trials(rng.integers(2, size=count), rng.integers(-1, 2, count))
    model = gs.Model.from_data(trials)
    assert model.rewards.family_name == family
    assert gs.Model.from_json(model.to_json()) == model == model.replace()
    assert gs.Model.from_data(trials, reward_family="gaussian").reward_values is None


def test_a_trial_without_feedback_is_scored_and_teaches_nothing():
    model = gs.Model(alpha=0.5, beta=2, **BINARY)
    trials = gs.Trials("AAA", [1, None, None], "AB", feedback=[True, False, False])
    posterior = gs.infer(trials, model)
    assert not posterior.methods
    assert_allclose(posterior.log_evidence_of_choices, np.log(0.5 * special.expit(0.5) ** 2))
    assert np.isnan(posterior.regressors()["prediction_error"][1:]).all()


class Cautious(gs.learners.Delta):
    """Its probabilities are NaN wherever it is invalid."""

    def preferences(self, state, trial):
        return 0 * np.sqrt(0.25 - self.alpha) * state.q

    def is_valid(self, state):
        return self.alpha < 0.25


def test_an_invalid_point_has_no_likelihood_and_is_never_simulated():
    model = gs.Model(Cautious, beta=1, **BINARY)
    posterior = gs.infer(gs.Trials(["A", None], [1, 1], "AB"), model)
    exact = stats.uniform(0, 0.25)
    found = posterior.summary().loc["alpha"]
    assert abs(found["mean"] - exact.mean()) < (posterior.error + 1e-9) * exact.std()
    assert_allclose(posterior.log_evidence, np.log(0.25 / 4 * 7 / 12), atol=posterior.error)
    assert max(gs.simulate(model, 2, seed=seed).parameters["alpha"] for seed in range(9)) < 0.25
    with pytest.raises(gs.InputError, match="is_valid"):
        gs.simulate(model, 2, alpha=0.5)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"context": ["x", None]}, "context is empty"),
        ({"context": ["x", "x"], "stage": [1, 2]}, "earlier stage"),
        ({"context": ["y", "x"], "contexts": [["x"], ["y"]]}, "does not follow"),
        ({"stage": [1, 2]}, "`context` too"),
        ({"feedback": [True, False]}, "without feedback has an outcome"),
        ({"rt": [0.5, 0]}, "not above 0"),
        ({"rt": [0.5, 3], "deadline": 2}, "past the deadline"),
        ({"outcomes": {"choice": [1, 2]}}, "cannot be called"),
    ],
)
def test_trials_that_contradict_themselves_are_refused(parts, message):
    with pytest.raises(gs.InputError, match=message):
        gs.Trials("AB", [1, 0], **parts)


def test_a_published_learner_refuses_what_it_would_misread():
    swapped = {1: LEADS[2], 2: LEADS[1]}
    played = gs.simulate(gs.Model(transitions=swapped, **BINARY), 200).trials
    with pytest.raises(gs.InputError, match="mostly lead elsewhere"):
        gs.infer(played, "ts_par7")
    with pytest.raises(gs.InputError, match="in seconds"):
        gs.infer(gs.Trials("ABA", [1, 0, 1], rt=[512, 640, 700]), "pstRT_rlddm1")


def test_chances_go_with_the_values_that_they_name():
    model = gs.Model(reward_values=(1, 0, -1), outcomes={"loss": [0, -1]})
    played = gs.simulate(model, 9, outcomes={"reward": {1: 1}, "loss": {0: 0}}).trials
    assert (played.reward == 1).all() and (played.outcomes["loss"] == -1).all()
    with pytest.raises(gs.InputError, match="mapping from its values"):
        gs.simulate(model, 9, outcomes={"loss": [0.9, 0.1]})


class Planner(gs.Learner):
    def start(self):
        return {"q": gs.table(0.5)}

    def planned(self, state, trial):
        return np.array([[0.7, 0.3], [0.3, 0.7]]) @ state.q[1:].max(axis=1)

    def choose(self, state, trial):
        values = np.where(trial.stage == 1, self.planned(state, trial), state.q[trial.context])
        return gs.softmax(3 * values)

    def learn(self, state, trial):
        return {"q": np.where(trial.in_context * trial.chosen, trial.reward, state.q)}


class PlannerByName(Planner):
    def planned(self, state, trial):
        best = [state.q[trial.position_of(name)].max() for name in "AB"]
        return np.array([0.7, 0.3]) * best[0] + np.array([0.3, 0.7]) * best[1]


@pytest.mark.parametrize(("learner", "states"), [(Planner, "AB"), (PlannerByName, "BA")])
def test_a_table_is_read_by_position_or_by_name(learner, states):
    steps = {"context": [None, "A", None], "stage": [1, 2, 1], "contexts": [None, list(states)]}
    trials = gs.Trials([1, 1, 1], [None, 1, None], [1, 2], **steps)
    found = gs.infer(trials, gs.Model(learner, **BINARY)).log_evidence_of_choices
    assert_allclose(found, np.log(special.expit(3 * 0.4 * 0.5) / 4))


def test_a_table_has_no_third_axis():
    class Summing(Planner):
        def choose(self, state, trial):
            return gs.softmax(state.q.sum(axis=2))

    with pytest.raises(gs.InputError, match="no axis 2"):
        gs.Model(Summing, **BINARY)


@pytest.mark.parametrize(("axis", "same_as"), [(-2, 0), ((0, 1), None), ((-1, 0), None)])
def test_a_tables_axes_are_named_as_in_numpy(axis, same_as):
    def evidence(axis):
        class Summing(Planner):
            def choose(self, state, trial):
                return gs.softmax(state.q[trial.context] * state.q.sum(axis=axis))

        trials = gs.Trials("ABBAB", [1, 0, 1, 1, 0], "AB", context=list("xyzxy"))
        return gs.infer(trials, gs.Model(Summing, **BINARY)).log_evidence

    assert evidence(axis) == evidence(same_as)


def test_a_softmax_of_a_whole_table_is_refused():
    class Whole(Planner):
        def choose(self, state, trial):
            return gs.softmax(state.q)[trial.context]

    with pytest.raises(gs.InputError, match="takes no table"):
        gs.Model(Whole, **BINARY)


def test_a_drift_that_differs_only_by_past_offers_is_taken():
    class Familiar(gs.Learner):
        def start(self):
            return {"seen": 0}

        def choose(self, state, trial):
            return gs.diffusion(state.seen, 2.0, 0.1)

        def learn(self, state, trial):
            return {"seen": state.seen + gs.softmax(np.zeros_like(state.seen))}

    assert gs.Model(Familiar, **BINARY).rule.graph.is_timed


def test_slips_that_would_fit_another_learner_are_refused():
    class OneRow(Planner):
        def learn(self, state, trial):
            return {"q": state.q[trial.context] + trial.chosen}

    class SameDrift(gs.Learner):
        def start(self):
            return {"drift": 1.0}

        def choose(self, state, trial):
            return gs.diffusion(state.drift, 1, 0.2)

    with pytest.raises(gs.InputError, match="every context one row"):
        gs.Model(OneRow)
    with pytest.raises(gs.InputError, match="always 0"):
        gs.Model(SameDrift)


def test_a_slice_cannot_invent_a_transition():
    model = gs.Model(transitions=LEADS, **BINARY)
    with pytest.raises(gs.InputError, match="does not follow"):
        gs.infer(gs.simulate(model, 4).trials[1:], model)


def test_an_observer_keeps_a_hidden_middle_choice():
    contexts = [["s"], ["A", "B"], ["C", "D"]]
    model = gs.Model(alpha=0.5, beta=1, **BINARY)
    observer = gs.Observer(model, "LR", contexts=contexts)
    observer.update("L", None)
    observer.predict(context="A")
    observer.update(None, None, context="A")
    assert_allclose(observer.predict(context="C")["choice"], 0.5)


def test_a_lone_context_of_a_stage_is_known_though_unseen():
    steps = {"context": [None, "X", None, None], "stage": [1, 2, 1, 2]}
    trials = gs.Trials("AAAA", [None, 1, None, 0], "AB", **steps)
    posterior = gs.infer(trials, gs.Model(alpha=0.5, beta=1, **BINARY))
    assert not posterior.methods
    assert posterior.contexts().sel(trial=4, context="X") == 1


def test_a_watched_outcome_is_simulated_as_it_is_reported():
    class Copying(gs.learners.Delta):
        def watch(self, state, trial):
            return {"q": np.where(trial.chosen, trial.loss + 1, state.q)}

    model = gs.Model(Copying, alpha=0, beta=60, outcomes={"loss": [-1, 0]}, **BINARY)
    design = gs.Trials("AB", [1, 1], watched=[True, False], outcomes={"loss": [0, 0]})
    assert gs.simulate(model, design, outcomes={"loss": {0: 1}}).trials.choice == ["A", "A"]


def test_late_and_unseen_trials_stay_apart():
    times = {"rt": [0.5, 0.6, 2, None], "deadline": 2}
    blanks = ["A", None, None, None], [1, None, None, None], "AB"
    with pytest.raises(gs.InputError, match="before the deadline"):
        gs.Trials(*blanks, **times)
    trials = gs.Trials(*blanks, blank="unseen", **times)
    assert trials.late.tolist() == [False, False, True, False]
    assert gs.read_trials(trials.to_frame(), arms=["A", "B"], blank="unseen") == trials
    with pytest.raises(gs.InputError, match="unseen"):
        gs.read_trials(trials.to_frame(), arms=["A", "B"])


def test_times_and_missing_values_come_as_pandas_has_them():
    rt = pd.Series(pd.to_timedelta([0.6, None], unit="s"))
    trials = gs.Trials("AB", [1, 0], rt=rt, outcomes=pd.DataFrame({"loss": [pd.NA, 1]}))
    assert_allclose(trials.rt, [0.6, np.nan])
    assert_allclose(trials.outcomes["loss"], [np.nan, 1])


class Optimist(gs.learners.Asymmetric):
    def is_valid(self, state):
        return self.alpha_pos > self.alpha_neg


def test_the_first_score_counts_the_chance_of_a_valid_start():
    """Half the prior is valid, and the first choice and reward each have a chance of a half."""
    model = gs.Model(Optimist, alpha_neg=0.5, beta=2, **BINARY)
    scores = gs.infer(gs.Trials("AB", [1, 0]), model).scores()
    assert float(scores[0]) == pytest.approx(3 * np.log(0.5), abs=0.002)


def test_a_block_with_no_feedback_has_no_means_in_any_query():
    model = gs.Model(alpha=0.3, beta=2, **BINARY)
    trials = gs.Trials("AB", [1, None], block="xy", feedback=[True, False])
    posterior = gs.infer(trials, model)
    assert posterior.best_arm().isnull().all("arm").values.tolist() == [False, True]
    assert posterior.predict(block="y")["reward_mean"].isnull().all()
    assert posterior.observer_regressors()["observer_mu[A]"].isna().tolist() == [False, True]
    observer = gs.Observer(model, "AB")
    observer.update("B", None, feedback=False)
    assert np.isnan(observer.beliefs()["mu[A]"])
    assert observer.predict()["reward_mean"].isnull().all()


def test_a_missed_trial_gives_no_means_to_the_context_before_it():
    model = gs.Model(alpha=0.3, beta=2, **BINARY)
    trials = gs.Trials(
        ["A", "B", None],
        [1, None, None],
        context=["u", "v", None],
        feedback=[True, False, True],
        blank="missed",
    )
    posterior = gs.infer(trials, model)
    assert posterior.best_arm().isnull().all("arm").values.tolist() == [False, True]
    assert posterior.means()["mean"].isnull().all("arm").values.tolist() == [False, True, True]
    assert "mu[v,A]" not in posterior.summary().index


class BySetSize(gs.learners.Delta):
    def preferences(self, state, trial):
        return super().preferences(state, trial) / trial.set_size


def test_a_block_whose_every_trial_was_missed_can_be_predicted():
    trials = gs.Trials([None, "A", "B"], [None, 1, 0], block="xyy", context="uuv", blank="missed")
    posterior = gs.infer(trials, gs.Model(BySetSize, alpha=0.3, beta=2, **BINARY))
    assert posterior.predict(block="x", context="u")["choice"].values == pytest.approx([0.5, 0.5])


def test_the_quantiles_of_a_sampled_parameter_beside_its_cliff(force_method):
    force_method("points")
    model = gs.Model(Cautious, beta=1, **BINARY)
    posterior = gs.infer(gs.Trials(["A", None], [1, 1], "AB"), model)
    levels = np.array([0.5, 0.9, 0.95])
    found = posterior.quantile(levels).sel(parameter="alpha")
    half_a_percentile = 0.005  # for interpolating between nodes
    assert_allclose(found / 0.25, levels, atol=half_a_percentile + posterior.error)


def test_a_state_that_is_known_has_no_sd():
    model = gs.Model("kalman", start_sd=21.6, sigma=5, mu=stats.norm(50, 10), q0=50)
    table = gs.infer(gs.Trials("ABA", [40, 60, 55]), model).regressors()
    assert table["variance_before_sd[B]"].to_numpy()[:2].tolist() == [0, 0]
