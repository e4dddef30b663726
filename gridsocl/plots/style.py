"""What the plots share."""

import math

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gridsocl.learners import PARAMETERS

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#777777"


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def literal(text: str) -> str:
    """A user's text, kept from being read as mathematics."""
    return text.replace("$", r"\$")


def title_of(parameter: str) -> str:
    if parameter in PARAMETERS:
        return f"{parameter} ({PARAMETERS[parameter].symbol})"
    return literal(parameter)


def axis_or_new(ax: Axes | None, size: tuple[float, float] = (5.5, 3.6)) -> Axes:
    ax = ax or plt.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def panels(count: int, columns: int = 4, height: float = 3.4) -> tuple[Figure, list[Axes]]:
    columns = max(min(count, columns), 1)
    rows = max(math.ceil(count / columns), 1)
    figure = plt.figure(figsize=(4.2 * columns, height * rows), layout="constrained")
    return figure, [axis_or_new(figure.add_subplot(rows, columns, i + 1)) for i in range(count)]
