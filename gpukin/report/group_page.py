"""What the report of a group shows."""

import numpy as np

from gpukin.analysis.group_curves import Curves
from gpukin.analysis.group_maps import ABOUT_P, ALPHA, GroupFindings
from gpukin.release.group_statistics import SPARSITY
from gpukin.report import curve_plots as figures
from gpukin.report.page import Picture, Section, render
from gpukin.report.slices import ABOUT_SLICES, Slicer


def group_page(found: GroupFindings) -> str:
    about_sparsity = "Sparsity is the share of a map's lowest positive voxels that is removed."
    sections = [
        _t_maps(found),
        _means_and_deviations(found),
        _histograms(found),
        Section("Sparsity", about_sparsity, _curves(found, found.curves)),
        _hemispheres(found),
    ]
    sizes = ", ".join(f"{group}: {own.sum()} subjects" for group, own in found.members.items())
    return render("Group maps", [sizes, *found.about_covariates()], found.notes, sections)


def _t_maps(found: GroupFindings) -> Section:
    section = Section("T maps", f"{ABOUT_P} {ABOUT_SLICES}")
    for (group, column), test in found.tests.items():
        t, p = test.maps["t"], test.maps["p"]
        passed = np.abs(t[p < ALPHA])
        verdict = (
            f"{len(passed):,} voxels pass, from |T| = {passed.min():.2f}"
            if passed.size
            else "no voxel passes"
        )
        caption = f"{group}, {column}{test.baseline}. At a corrected p of {ALPHA}, {verdict}."
        slicer = Slicer(found.grid, found.mask, t)
        section.pictures.append(slicer.picture(t, "T", caption, "RdBu_r"))
    return section


def _means_and_deviations(found: GroupFindings) -> Section:
    section = Section(
        "Means and standard deviations",
        "These are of the subjects' maps as they are, with no null mean or covariate taken out.",
    )
    for (group, column), outcome in found.outcomes.items():
        if group in found.members:
            mean, deviation = outcome.maps["mean"], outcome.maps["sd"]
            slicer = Slicer(found.grid, found.mask, mean)
            section.pictures += [
                slicer.picture(mean, "Mean", f"{group}, {column}: the mean."),
                slicer.picture(deviation, "SD", f"{group}, {column}: the SD between subjects."),
            ]
    return section


def _histograms(found: GroupFindings) -> Section:
    section = Section("Histograms", "Every tested voxel of every subject counts once.")
    table = {name: np.array(cells) for name, cells in found.histograms.items()}
    for column in dict.fromkeys(found.histograms["column"]):
        rows = {one: (table["column"] == column) & (table["group"] == one) for one in found.members}
        centres = ((table["from"] + table["to"]) / 2)[next(iter(rows.values()))]
        shares = {group: 100 * table["share"][own] for group, own in rows.items()}
        figure = figures.lines(centres, shares, "Voxels (%)", f"{column:.40}")
        section.pictures.append(Picture.of(figure, "From the 0.5th to the 99.5th percentile."))
    return section


def _hemispheres(found: GroupFindings) -> Section:
    if found.hemispheres is None:
        text = "There are no curves by hemisphere, as the maps do not lie on both sides of x = 0."
        return Section("Hemispheres", text)
    text = "Each hemisphere is thresholded on its own. Left is x < 0"
    text += f", after {found.flipped} subjects were flipped." if found.flipped else "."
    return Section("Hemispheres", text, _curves(found, found.hemispheres))


def _curves(found: GroupFindings, curves: Curves) -> list[Picture]:
    pictures = []
    for name, values in curves.values.items():
        own = {group: np.ma.masked_invalid(values[one]) for group, one in found.members.items()}
        means = {group: one.mean(axis=0).filled(np.nan) for group, one in own.items()}
        errors = [
            (one.std(axis=0, ddof=1) / np.sqrt(one.count(axis=0))).filled(np.nan)
            for one in own.values()
        ]
        figure = figures.lines(SPARSITY, means, f"{name:.40}", "Sparsity", errors=errors)
        pictures.append(Picture.of(figure, f"{name}: each group's mean, with its standard error."))
    return pictures
