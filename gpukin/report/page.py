"""A self-contained HTML page of text, tables and figures."""

import base64
import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from gpukin.core.version import __version__

DPI = 130
_CSS_DPI = 96


@dataclass(frozen=True)
class Picture:
    data: str
    width: int
    caption: str

    @classmethod
    def of(cls, figure: Figure, caption: str) -> "Picture":
        png = io.BytesIO()
        figure.savefig(png, format="png", dpi=DPI, metadata={"Software": None})
        width = round(figure.get_figwidth() * _CSS_DPI)
        return cls(base64.b64encode(png.getvalue()).decode(), width, caption)


@dataclass(frozen=True)
class Grid:
    """A table, as text."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: Sequence[bool]

    @classmethod
    def of(cls, columns: Mapping[str, Iterable[object]]) -> "Grid":
        values = [list(column) for column in columns.values()]
        numeric = [not any(isinstance(value, str) for value in column) for column in values]
        return cls(
            list(columns), [list(map(_text, row)) for row in zip(*values, strict=True)], numeric
        )


@dataclass
class Section:
    title: str
    text: str = ""
    pictures: list[Picture] = field(default_factory=list)
    tables: list[Grid] = field(default_factory=list)


def render(
    title: str, lead: Sequence[str], notes: Sequence[str], sections: Sequence[Section]
) -> str:
    """All text is escaped."""
    templates = Environment(
        loader=PackageLoader("gpukin.report", "."), autoescape=True, undefined=StrictUndefined
    )
    return templates.get_template("page.html").render(
        title=title, lead=lead, notes=notes, sections=sections, version=__version__
    )


def _text(value: object) -> str:
    if isinstance(value, float | np.floating):
        return "n/a" if np.isnan(value) else f"{value:#.4g}".rstrip(".")
    return f"{value:,}" if isinstance(value, int | np.integer) else str(value)
