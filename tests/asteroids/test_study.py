import numpy as np
import pytest
from matplotlib.backend_bases import KeyEvent
from numpy.testing import assert_allclose

import gridsocl as gs
from gridsocl import asteroids
from gridsocl.asteroids.game import Game
from gridsocl.asteroids.players import Counts, Shots
from gridsocl.asteroids.window import Window

SMALL = asteroids.Task(arms=4, poor_arms=1, shots=5, teacher_steps=15)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(("name", "low", "high"), [("stated", 0.75, 1), ("inferred", 0.8, 0.9)])
def test_zones(name, low, high, rng):
    task = asteroids.Task(best_arm=name)
    zones = np.sort(task.zones(300, rng))
    assert zones[:, :3].max() <= 0.2 and (np.abs(zones[:, 3:11] - 0.5) <= 0.05).all()
    assert [zones[:, 11].min(), zones[:, 11].max()] == pytest.approx([low, high], abs=0.01)
    assert asteroids.run(task.design(1), asteroids.thompson)["best_arm"][0].startswith(name)


def test_watching_an_expert_helps():
    design = asteroids.Task().design(60)
    scores = asteroids.run(design, asteroids.thompson)
    assert scores.equals(asteroids.run(design, asteroids.thompson))
    mean = scores.groupby(["teacher", "condition", "game"])["reward"].mean()
    assert mean["expert", "watch play play", 0] > mean["novice", "watch play play", 0] + 3
    assert mean["expert", "watch play play", 1] > mean["no teacher", "play play play", 0] + 0.5


def test_ucb_warms_up_then_exploits(rng):
    payoffs = np.array([[0.0, 1.0, 0.0]])
    (arms,) = asteroids.UCB()(payoffs, Counts.zero((1, 3)), 10, rng).arm
    assert sorted(arms[:6]) == [0, 0, 1, 1, 2, 2] and (arms[6:] == 1).all()
    watched = Counts(np.array([[0.0, 6, 0]]), np.array([[1.0, 0, 0]]))
    assert asteroids.UCB()(payoffs, watched, 2, rng).arm.tolist() == [[2, 1]]


def test_stay_after_win(rng):
    arm, reward = asteroids.stay_after_win(np.full((50, 6), 0.5), Counts.zero((50, 6)), 20, rng)
    stayed = arm[:, 1:] == arm[:, :-1]
    assert stayed[reward[:, :-1] == 1].all() and stayed[reward[:, :-1] == 0].mean() < 0.5


def test_own_players_and_estimators_plug_in():
    def third_arm_is_great(watched, n_arms):
        return np.eye(n_arms)[[2] * len(watched.arm)] * 50, np.zeros((len(watched.arm), n_arms))

    seen = []
    player = asteroids.Chooser(
        lambda wins, losses, rng: seen.append(wins.argmax()) or wins.argmax()
    )
    task = asteroids.Task(conditions=[asteroids.Condition("watch play", "expert")])
    scores = asteroids.run(task.design(2), player, third_arm_is_great)
    assert set(seen) == {2} and (scores.query("play == 1")["entropy"] == 0).all()


def test_gradients_match_finite_differences(rng):
    network = asteroids.Network.random([5, 7, 4, 3], rng)
    network.weights = [weight.astype(float) for weight in network.weights]
    network.biases = [rng.normal(size=bias.shape) for bias in network.biases]
    batch = rng.normal(size=(6, 5)), rng.normal(size=(6, 3))
    for parameter, gradient in zip(network.parameters, network.gradients(*batch), strict=True):
        for at in np.ndindex(parameter.shape):
            parameter[at] += 1e-6
            above = network.loss(*batch)
            parameter[at] -= 2e-6
            assert gradient[at] == pytest.approx((above - network.loss(*batch)) / 2e-6, abs=1e-7)
            parameter[at] += 1e-6


def test_a_hybrid_beats_raw_counts_and_saves(tmp_path):
    data = asteroids.training_set(asteroids.Task(), bandits=1500)
    hybrid = asteroids.train_hybrid(data, with_rewards=True, hidden=64, epochs=12)
    assert hybrid.network.validation_mse[-1] < 4  # the window's own counts score about 5.15
    hybrid.network.save(tmp_path / "n.h5")
    watched = Shots(data.validation.arm[:9, -24:], data.validation.reward[:9, -24:])
    assert_allclose(asteroids.Hybrid(gs.load(tmp_path / "n.h5"))(watched, 12), hybrid(watched, 12))


def test_the_grid_observer_values_the_arm_that_pays():
    watched = Shots(np.array([[0, 1, 1, 1, 1]]), np.array([[0, 1, 1, 1, 1]]))
    (wins,), (losses,) = asteroids.GridObserver()(watched, 3)
    assert_allclose(wins + losses, [1, 4, 0])
    assert wins[1] / 4 > 0.8 and wins[0] < 0.4


@pytest.mark.slow
def test_the_ideal_observer_gives_the_posterior_mean_of_the_counts():
    """The truth is by rejection: of many teachers, those whose last shots were the ones watched."""
    rng = np.random.default_rng(0)
    payoffs = rng.random((200_000, 12))
    arm, reward = asteroids.thompson(payoffs, Counts.zero(payoffs.shape), 8, rng)
    ends = rng.integers(2, 9, len(arm))
    games = np.arange(len(arm))
    last = arm[games, ends - 1]
    repeats = arm[games, ends - 2] == last
    wins_twice = (reward[games, ends - 1] == 1) & (reward[games, ends - 2] == 1)
    on_that_arm = (arm == last[:, None]) & (np.arange(8) < ends[:, None])
    watched = Shots(np.array([[5, 5]]), np.array([[1, 1]]))
    for with_rewards, matches in ((True, repeats & wins_twice), (False, repeats)):
        observer = asteroids.IdealObserver(with_rewards, asteroids.Task(shots=2, teacher_steps=8))
        (wins,), (losses,) = observer(watched, 12)
        assert wins[5] == pytest.approx((on_that_arm * reward)[matches].sum(1).mean(), abs=0.05)
        assert (wins + losses).sum() == pytest.approx(ends[matches].mean(), abs=0.1)


def press(window, *keys):
    for key in keys:
        canvas = window.figure.canvas
        canvas.callbacks.process("key_press_event", KeyEvent("key_press_event", canvas, key))


def test_keys_play_the_game_and_replay_reads_its_log(tmp_path, monkeypatch):
    log = tmp_path / "log.csv"
    game = Game(SMALL, log, "=me", repeats=1, seed=0)
    window = Window(game)
    window.figure.savefig(tmp_path / "game.png", dpi=30)
    monkeypatch.setattr(window.figure.canvas, "draw_idle", lambda: None)
    while game.zone < 4 or not game.game:
        if game.is_watching:
            press(window, " ")
            assert not game.shots
            while not game.is_full:
                window.tick()
        else:
            press(window, "left", "left", "left", " ", "right", *[" "] * 9)
            assert [arm for arm, _ in game.shots] == [0, 1, 1, 1, 1]
        press(window, "enter")
    while not game.shots:  # then the window is closed, one shot into a game
        window.tick()
        press(window, " ")
    assert len(log.read_text().splitlines()) == 1 + 13 * 5 + 1

    design = asteroids.read_log(log)
    assert [len(games) for games in design.games] == [3, 3, 3, 3, 1]
    assert_allclose(design.payoffs, game.design.payoffs)
    table = asteroids.replay(design, {"ucb": (asteroids.UCB(), asteroids.naive)}, seeds=2)
    assert set(table["level"]) == {"condition", "participant"} and table["rmse"].notna().all()
    assert Game(SMALL, log, "=me")._log.first_zone == 5
    with pytest.raises(gs.InputError, match="not a log of this game"):
        Game(log=log)
