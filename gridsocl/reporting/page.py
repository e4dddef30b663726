"""The parts of a page. The template escapes every piece of text."""

import base64
import io
import math
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure

_DOTS_PER_INCH = 110


class Picture(NamedTuple):
    data: str
    width: int

    @classmethod
    def of(cls, figure: Figure) -> "Picture":
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png", dpi=_DOTS_PER_INCH)
        plt.close(figure)
        return cls(base64.b64encode(buffer.getvalue()).decode(), round(85 * figure.get_figwidth()))


def brief(value: Any) -> str:
    if not isinstance(value, float):
        return " ".join(map(brief, value)) if isinstance(value, tuple) else str(value)
    if not math.isfinite(value):
        return "none" if math.isinf(value) else ""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


class Table(NamedTuple):
    header: list[str]
    rows: list[tuple[list[str], list[str]]]

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "Table":
        header = [*(str(name or "") for name in frame.index.names), *map(brief, frame.columns)]
        labels = frame.index.to_frame().astype(str).to_numpy().tolist()
        cells = [[*map(brief, row)] for row in frame.astype(object).to_numpy().tolist()]
        return cls(header, list(zip(labels, cells, strict=True)))


@dataclass
class Section:
    title: str
    text: list[str] = field(default_factory=list)
    points: list[str] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    tables: dict[str, Table] = field(default_factory=dict)
    skipped: str = ""

    def show(self, result: Any) -> None:
        """An analysis: its plot, its tables, its remarks and whom it left out."""
        self.pictures.append(Picture.of(result.plot()))
        self.tables |= {title: Table.of(frame) for title, frame in result.sections().items()}
        self.points += result.remarks()
        self.points += [
            f"Subject {subject} was left out. {why}" for subject, why in result.failed.items()
        ]


def render(title: str, sections: list[Section]) -> str:
    template = (files("gridsocl.reporting") / "page.html").read_text("utf-8")
    return (
        jinja2.Environment(autoescape=True)
        .from_string(template)
        .render(title=title, sections=sections)
    )
