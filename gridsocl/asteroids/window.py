"""The game in a matplotlib window."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.patches import Polygon

from gridsocl.asteroids.game import Game
from gridsocl.errors import InputError

# Wins and losses differ in shape as well, for players who cannot tell green from red.
_SPACE, _WIN, _LOSS, _EMPTY = "#0b1026", "#2fd98a", "#f0552b", "#4a4f63"
_SHIP = np.array([(0, 0.5), (0.14, 0.05), (0.36, -0.3), (0, -0.15), (-0.36, -0.3), (-0.14, 0.05)])
_TICK_MILLISECONDS = 180
_ROCK_HEIGHT, _SHIP_HEIGHT = 3.9, 1.75


class Window:
    def __init__(self, game: Game) -> None:
        self.game, arms = game, game.task.arms
        with plt.rc_context({"toolbar": "none"}):
            self.figure = plt.figure(
                "Asteroid mining", figsize=(12, 6), facecolor=_SPACE, clear=True
            )
        self._ax = ax = self.figure.add_axes((0, 0, 1, 1), facecolor=_SPACE)
        width = max(arms, 12)
        ax.set(xlim=((arms - 1 - width) / 2 - 0.2, (arms - 1 + width) / 2 + 0.2), ylim=(0, 6.2))
        ax.set_axis_off()
        stars = np.random.default_rng(0).random((2, 160))
        ax.scatter(stars[0], stars[1], s=1.5, color="white", alpha=0.5, transform=ax.transAxes)
        self._rocks = [Polygon(_SHIP, ec="#1c1c28", lw=1.5) for _ in range(arms)]
        self._ship = Polygon(_SHIP, ec="white", zorder=3)
        for patch in (*self._rocks, self._ship):
            ax.add_patch(patch)
        (self._beam,) = ax.plot([], [], lw=2)
        (self._wins,) = ax.plot([], [], "o", color=_WIN, mec="black", ms=7, zorder=4)
        (self._losses,) = ax.plot([], [], "X", color=_LOSS, mec="black", ms=8, zorder=4)
        slots = np.linspace(0.2, 0.8, game.task.shots + 1)
        self._tank = ax.bar(
            slots[:-1], 0.07, 0.85 * np.diff(slots), 0.04, align="edge", transform=ax.transAxes
        )
        centred: dict[str, Any] = {"color": "white", "ha": "center", "transform": ax.transAxes}
        self._tank_label = ax.text(0.5, 0.13, "", **centred)
        self._title = ax.text(0.5, 0.92, "", size=17, **centred)
        self._hint = ax.text(0.5, 0.86, "", size=11, **centred)

        canvas = self.figure.canvas
        if canvas.manager:  # matplotlib's own keys would take the arrows
            canvas.mpl_disconnect(canvas.manager.key_press_handler_id or 0)
        canvas.mpl_connect("key_press_event", self._on_key)
        self._timer = canvas.new_timer(interval=_TICK_MILLISECONDS)
        self._timer.add_callback(self.tick)
        self.draw()

    def _on_key(self, event: Any) -> None:
        self.game.press(event.key)
        self.draw()

    def tick(self) -> None:
        if self.game.tick():
            self.draw()

    def draw(self) -> None:
        game, looks = self.game, np.random.default_rng(self.game.zone)
        angles = np.linspace(0, 2 * np.pi, 11, endpoint=False)
        for arm, rock in enumerate(self._rocks):
            outline = looks.uniform(0.34, 0.47, 11)[:, None] * np.c_[np.cos(angles), np.sin(angles)]
            rock.set_xy(outline + np.array([arm, _ROCK_HEIGHT]))
            rock.set_facecolor(tuple(looks.uniform(0.4, 0.55) + looks.uniform(-0.07, 0.07, 3)))
        self._ship.set_xy(_SHIP + np.array([game.position, _SHIP_HEIGHT]))
        self._ship.set_facecolor("#e58ac8" if game.is_watching else "#56b4e9")

        arms, rewards = np.reshape(game.shots, (-1, 2)).T.astype(int)
        nth = np.array([(arms[:shot] == arm).sum() for shot, arm in enumerate(arms)])
        radius, angle = 0.075 * np.sqrt(nth + 0.5), 2.4 * nth  # a sunflower spiral
        x, y = arms + radius * np.cos(angle), _ROCK_HEIGHT + radius * np.sin(angle)
        self._wins.set_data(x[rewards == 1], y[rewards == 1])
        self._losses.set_data(x[rewards == 0], y[rewards == 0])
        self._beam.set_visible(bool(len(arms)) and arms[-1] == game.position)
        self._beam.set_data([game.position] * 2, [_SHIP_HEIGHT + 0.5, _ROCK_HEIGHT - 0.4])
        self._beam.set_color(_WIN if rewards[-1:].any() else _LOSS)
        for slot, bar in enumerate(self._tank):
            bar.set_facecolor(_EMPTY if slot >= len(arms) else _WIN if rewards[slot] else _LOSS)
            bar.set_height(0.045 if slot < len(arms) and not rewards[slot] else 0.07)

        zones, games = len(game.design.games), len(game.design.games[game.zone])
        self._title.set_text(f"Zone {game.zone + 1} of {zones}, game {game.game + 1} of {games}")
        self._tank_label.set_text(f"Mineral mining tank: {rewards.sum()} from {len(arms)} shots")
        self._hint.set_text(self._hint_text())
        self.figure.canvas.draw_idle()

    def _hint_text(self) -> str:
        if self.game.is_over:
            return "That was the last zone. Thank you! You can close the window."
        if self.game.is_full:
            return "The tank is full. Press enter to go on."
        if self.game.is_watching:
            return "Watch another ship mine this zone."
        return "Move with the left and right arrows, and shoot with space."

    def show(self) -> None:
        """Run until the window is closed."""
        if self.figure.canvas.required_interactive_framework is None:
            raise InputError(
                "The game needs a screen, and a GUI toolkit for matplotlib such as Tk or Qt."
            )
        self._timer.start()
        plt.show()
