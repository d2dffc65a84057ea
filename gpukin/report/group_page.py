"""What the report of a group shows."""

import numpy as np

from gpukin.analysis.group_maps import ABOUT_P, GroupFindings
from gpukin.release.group_statistics import SPARSITY
from gpukin.report import curve_plots as figures
from gpukin.report.page import Picture, Section, render
from gpukin.report.slices import ABOUT_SLICES, Slicer


def group_page(found: GroupFindings) -> str:
    grid, mask, members = found.grid, found.mask, found.members
    maps = Section("T maps", f"{ABOUT_P} {ABOUT_SLICES}")
    for (group, column), statistics in found.tests.items():
        t, p = statistics["t"], statistics["p"]
        passed = np.abs(t[p < 0.05])
        verdict = (
            f"{len(passed):,} voxels pass, from |T| = {passed.min():.2f}"
            if passed.size
            else "no voxel passes"
        )
        caption = f"{group}, {column}. At a corrected p of 0.05, {verdict}."
        maps.pictures.append(Slicer(grid, mask, t).picture(t, "T", caption, "RdBu_r"))
    sparse = Section(
        "Sparsity", "Sparsity is the share of a map's lowest positive voxels that is removed."
    )
    for name, values in found.curves.items():
        own = {group: np.ma.masked_invalid(values[chosen]) for group, chosen in members.items()}
        means = {group: one.mean(axis=0).filled(np.nan) for group, one in own.items()}
        errors = [
            (one.std(axis=0, ddof=1) / np.sqrt(one.count(axis=0))).filled(np.nan)
            for one in own.values()
        ]
        figure = figures.lines(SPARSITY, means, f"{name:.40}", "Sparsity", errors=errors)
        sparse.pictures.append(Picture.of(figure, "Each group's mean, with its standard error."))
    lead = [", ".join(f"{group}: {own.sum()} subjects" for group, own in members.items())]
    return render("Group maps", lead, found.notes, [maps, sparse])
