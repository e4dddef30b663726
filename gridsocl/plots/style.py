"""What the plots share."""

import math

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#777777"
_SYMBOLS = {"alpha": "α", "alpha_pos": "α+", "alpha_neg": "α−", "beta": "β", "forgetting": "φ"}
_SYMBOLS |= {"stickiness": "κ", "lapse": "ε"}


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def literal(text: str) -> str:
    """A user's text, kept from being read as mathematics."""
    return text.replace("$", r"\$")


def title_of(parameter: str) -> str:
    return f"{parameter} ({_SYMBOLS[parameter]})" if parameter in _SYMBOLS else literal(parameter)


def log_axis(ax: Axes, letter: str, low: float, high: float) -> None:
    """A log scale from `low` to `high`, labelled with plain numbers."""
    ax.set(**{f"{letter}scale": "log", f"{letter}lim": (low, high)})
    axis = getattr(ax, f"{letter}axis")
    axis.set_major_locator(
        LogLocator(subs=(1, 2, 5) if high < 20 * low else (1, 3) if high < 300 * low else (1,))
    )
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())


def axis_or_new(ax: Axes | None, size: tuple[float, float] = (5.5, 3.6)) -> Axes:
    ax = ax or plt.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def panels(count: int, columns: int = 4, height: float = 3.4) -> tuple[Figure, list[Axes]]:
    columns = max(min(count, columns), 1)
    rows = max(math.ceil(count / columns), 1)
    figure = plt.figure(figsize=(4.2 * columns, height * rows), layout="constrained")
    return figure, [axis_or_new(figure.add_subplot(rows, columns, i + 1)) for i in range(count)]
