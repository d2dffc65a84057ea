"""What the overview of a BIDS study shows."""

from collections.abc import Mapping, Sequence

from gpukin.analysis.outliers import FAR, FEWEST, ScanTable
from gpukin.report import charts
from gpukin.report.page import Grid, Picture, Section, render

_ABOUT = (
    f"Red is more than {FAR} robust standard deviations from the median of {FEWEST} or more "
    "scans, or is mostly flagged."
)


def study_page(scans: Mapping[str, ScanTable], notes: Sequence[str]) -> str:
    sections, total = [], 0
    for kind, table in scans.items():
        count = len(table.columns["scan"])
        pictures = [
            Picture.of(charts.by_scan(table.columns[name], unusual, name), f"Each scan's {name}.")
            for name, unusual in table.unusual.items()
        ]
        rows = Grid.of({"row": range(1, count + 1)} | table.columns)
        sections.append(Section(kind, _ABOUT, pictures, [rows]))
        total += count
    return render("Study overview", [f"{total} results."], notes, sections)
