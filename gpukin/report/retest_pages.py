"""What the reports of test-retest metrics show."""

from gpukin.analysis.reliability import FLAGGED, RegionalReliability, VoxelReliability
from gpukin.report import curve_plots as figures
from gpukin.report.page import Grid, Picture, Section, render
from gpukin.report.slices import ABOUT_SLICES, Slicer
from gpukin.retest.metrics import METRICS

_COLOURS = {
    **dict.fromkeys(("ICC", "PD", "WSMSS", "Var", "Mean", "SEM", "SDD"), "viridis"),
    "Diff": "RdBu_r",
}
"""The metrics whose maps are drawn."""


def regions_page(found: RegionalReliability) -> str:
    pictures = [
        Picture.of(
            figures.agreement(test.ravel(), retest.ravel(), (f"{name}, test", "Retest")),
            f"{name} of every subject and region.",
        )
        for name, (test, retest) in list(found.values.items())[:9]
    ]
    about = ". ".join(f"{name}: {text}" for name, text in (METRICS | FLAGGED).items()) + "."
    sections = [
        Section("Sessions", pictures=pictures),
        Section("Metrics", about, tables=[Grid.of(found.table)]),
    ]
    return render("Test-retest", [found.order], found.notes, sections)


def maps_page(found: VoxelReliability) -> str:
    sections = []
    for outcome, (mask, metrics) in found.maps.items():
        slicer = Slicer(found.grid, mask, metrics["Var"])
        pictures = [
            slicer.picture(metrics[name], name, f"{METRICS[name]}.", colours)
            for name, colours in _COLOURS.items()
        ]
        sections.append(Section(outcome, ABOUT_SLICES, pictures))
    return render("Voxelwise test-retest", [found.order], found.notes, sections)
