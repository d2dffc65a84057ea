"""What the report of release shows."""

import numpy as np

from gpukin.analysis.release_mapping import ReleaseFindings
from gpukin.io.names import stem
from gpukin.models.registry import PARAMETERS, with_unit
from gpukin.report import curve_plots as figures
from gpukin.report.page import Grid, Picture, Section, render
from gpukin.report.slices import ABOUT_SLICES, Slicer
from gpukin.report.style import FITTED, MEASURED, UNUSED

_MOST_CLUSTERS = 4


def release_page(found: ReleaseFindings) -> str:
    maps = found.release.maps
    slicer, section = Slicer(found.grid, found.mask, maps["beta"]), Section("Maps", ABOUT_SLICES)
    for name, values in maps.items():
        shown, label = (-np.log10(values), "-log10 p") if name == "p" else (values, with_unit(name))
        colours = "RdBu_r" if name == "beta" else "viridis"
        section.pictures.append(
            slicer.picture(shown, label, f"{name}: {PARAMETERS[name][0]}.", colours)
        )
    about = (
        "Values are medians over each cluster. Noise is smooth, so clusters also arise by chance: "
        "the last column says how many as large a scan of the null has, on average."
    )
    settings = {"Setting": list(found.settings), "Value": list(map(str, found.settings.values()))}
    sections = [
        section,
        Section(
            "Clusters",
            about,
            tables=[Grid.of({k: v for k, v in found.cluster_table().items() if k != "index"})],
        ),
        _curves(found),
        Section("Settings", tables=[Grid.of(settings)]),
    ]
    return render(f"Release in {stem(found.scan.path)}", [found.summary()], found.notes, sections)


def _curves(found: ReleaseFindings) -> Section:
    release, frames, task = found.release, found.model.frames, found.model.task
    section = Section(
        "Curves",
        "Means over each set of voxels. The task is shaded. A cluster's curves overstate its "
        "release, as it was chosen by them.",
    )
    after = frames.end > task.start / 2
    shown = found.clusters.members[:_MOST_CLUSTERS]
    sets = {f"Cluster {index}": own for index, own in enumerate(shown, 1)}
    sets["Outside the clusters"] = np.isfinite(release.maps["beta"]) & (found.clusters.number == 0)
    for name, own in sets.items():
        if not own.any():
            continue
        measured, baseline = release.curves[own].mean(axis=0), release.baseline[own].mean(axis=0)
        percent = 100 * (1 - measured[after] / baseline[after])
        expected = (release.maps["beta"][own].mean() * task.predictor(frames))[after]
        for time, points, line, label, caption in (
            (frames.mid, measured, baseline, "Activity", "measured, and its predicted baseline"),
            (frames.mid[after], percent, expected, "Residual (%)", "residuals, and beta P(t)"),
            (
                frames.mid,
                None,
                np.nanmedian(release.binding[own], axis=0),
                "BPND",
                "median BPND(t)",
            ),
        ):
            figure, axes = figures.panel(figures.TIME, label)
            for start, end in task.times:
                axes.axvspan(start, end, color=UNUSED, alpha=0.25, linewidth=0)
            if points is not None:
                axes.plot(time, points, ".", color=MEASURED)
            axes.plot(time, line, color=FITTED, linewidth=1.3)
            section.pictures.append(Picture.of(figure, f"{name}: {caption}."))
    return section
