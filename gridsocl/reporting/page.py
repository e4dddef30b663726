"""The parts of a page. The template escapes every piece of text."""

import base64
import io
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from typing import NamedTuple

import jinja2
import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure

from gridsocl.reporting.wording import brief, heading, interval, quantity_in_words

_MOST_OPEN_ROWS = 20  # a longer table opens on a click
_DOTS_PER_INCH = 110
_PIXELS_PER_INCH = 85  # on the page, where a figure's text is then about the size of a table's
# A generous guess at a table's narrowest width, in rem.
_CHARACTER_WIDTH = 0.56
_CELL_PADDING = 1.0
# The columns that are the two ends of one interval, and its heading.
_INTERVALS = {
    ("hdi_low", "hdi_high"): "94% interval",
    ("low", "high"): "central 94% interval",
    ("power_low", "power_high"): "94% interval of the power",
}
_OF_QUANTITIES = "quantity", "cell", "parameter"  # index levels that may name a group's quantities
_PROBABILITIES = "exceedance", "protected_exceedance", "p_positive", "share"
_CRITERIA = {"aic": "AIC", "bic": "BIC"}


class Picture(NamedTuple):
    data: str
    width: int
    caption: str

    @classmethod
    def of(cls, figure: Figure, caption: str) -> "Picture":
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png", dpi=_DOTS_PER_INCH)
        plt.close(figure)
        width = round(_PIXELS_PER_INCH * figure.get_figwidth())
        return cls(base64.b64encode(buffer.getvalue()).decode(), width, caption)


def _with_intervals(frame: pd.DataFrame) -> pd.DataFrame:
    for (low, high), name in _INTERVALS.items():
        if low in frame and high in frame:
            frame = frame.assign(**{low: list(map(interval, frame[low], frame[high]))})
            frame = frame.drop(columns=high).rename(columns={low: name})
    return frame


def _never_certain(value: float) -> str:
    return "< 0.001" if value < 0.001 else "> 0.999" if value > 0.999 else brief(value)


def _cell(value: object) -> str:
    """A number that an analysis has written out already gets the same minus as the others."""
    return re.sub(r"^-(?=\d+\.\d+$)", "−", brief(value))


def _labels(index: pd.Index, free: Sequence[str]) -> list[list[str]]:
    """By row and level."""
    levels = []
    for position, name in enumerate(index.names):
        texts = list(map(str, index.get_level_values(position)))
        if name in _OF_QUANTITIES:
            texts = [quantity_in_words(text, free) for text in texts]
        elif name == "criterion":
            texts = [_CRITERIA.get(text, text) for text in texts]
        levels.append(texts)
    return [list(row) for row in zip(*levels, strict=True)]


class Table(NamedTuple):
    label_headings: list[str]
    headings: list[str]
    rows: list[tuple[list[str], list[str]]]  # each one's labels and cells
    is_aside: bool = False  # whether it opens on a click, however short

    @classmethod
    def of(cls, frame: pd.DataFrame, free: Sequence[str] = ()) -> "Table":
        """Columns with a name, such as "learner", are the user's words and stay as they are."""
        if not frame.columns.name:
            chances = {n: frame[n].map(_never_certain) for n in _PROBABILITIES if n in frame}
            frame = _with_intervals(frame.assign(**chances)).rename(columns=heading)
        cells = [[*map(_cell, row)] for row in frame.astype(object).to_numpy().tolist()]
        return cls(
            [heading(str(name or "")) for name in frame.index.names],
            list(map(str, frame.columns)),
            list(zip(_labels(frame.index, free), cells, strict=True)),
        )

    @property
    def is_folded(self) -> bool:
        return self.is_aside or len(self.rows) > _MOST_OPEN_ROWS

    @property
    def width(self) -> int:
        """In rem, with each text wrapped at its spaces. With less room, its rows become cards."""
        lines = [self.label_headings + self.headings, *(own + cells for own, cells in self.rows)]
        longest = [
            max((len(word) for text in column for word in text.split()), default=0)
            for column in zip(*lines, strict=True)
        ]
        return math.ceil(sum(_CHARACTER_WIDTH * length + _CELL_PADDING for length in longest))


@dataclass
class Section:
    """What it has is shown in this order."""

    title: str
    skipped: str = ""
    text: list[str] = field(default_factory=list)
    topics: dict[str, list[str]] = field(default_factory=dict)
    equations: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    pictures: list[Picture] = field(default_factory=list)
    tables: dict[str, Table] = field(default_factory=dict)
    points: list[str] = field(default_factory=list)


def render(title: str, subtitle: str, sections: list[Section]) -> str:
    template = (files("gridsocl.reporting") / "page.html").read_text("utf-8")
    widths = sorted({table.width for section in sections for table in section.tables.values()})
    return (
        jinja2.Environment(autoescape=True)
        .from_string(template)
        .render(title=title, subtitle=subtitle, sections=sections, widths=widths)
    )
