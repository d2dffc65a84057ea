"""What the report of an occupancy shows."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpukin.analysis.occupancy_findings import OccupancyFindings, OccupancyMaps
from gpukin.models.registry import with_unit
from gpukin.occupancy.lassen import Lassen
from gpukin.occupancy.ratios import t_quantile
from gpukin.report.page import Grid, Picture, Section, render
from gpukin.report.slices import ABOUT_SLICES, Slicer
from gpukin.report.style import FITTED, MEASURED, UNUSED, WIDTH

_CROWD = 500  # points, beyond which they are drawn small and faint


def occupancy_page(found: OccupancyFindings, baseline: str, blocked: str) -> str:
    caption = f"Each point is a {found.plotted.what}; grey ones are not used."
    if found.lassen:
        caption += " The slope is the occupancy, with its 95% band. The line crosses 0 at VND."
    title = "Lassen plot" if found.lassen else f"The fall of {found.outcome}"
    picture = Picture.of(_plot(found), caption)
    sections = [Section(title, pictures=[picture], tables=[Grid.of(found.table)])]
    if found.regions:
        sections.append(Section("Regions", tables=[Grid.of(found.regions)]))
    if found.maps:
        sections.append(_maps(found.maps, found.outcome))
    lead = [f"Baseline: {baseline}", f"Blocked: {blocked}", *found.summary()]
    return render("Occupancy", lead, found.notes, sections)


def _plot(found: OccupancyFindings) -> Figure:
    points, label = found.plotted, with_unit(found.outcome)
    figure = Figure((WIDTH / 2, 4.2), layout="constrained")
    axes = figure.add_subplot(xlabel=f"Baseline {label}", ylabel=f"Baseline - blocked {label}")
    size, alpha = (2, 0.25) if len(points.used) > _CROWD else (7, 1.0)
    fall = points.baseline - points.blocked
    for which, colour in ((~points.used, UNUSED), (points.used, MEASURED)):
        axes.plot(points.baseline[which], fall[which], ".", color=colour, ms=size, alpha=alpha)
    axes.axhline(0, color=UNUSED, linewidth=0.8)
    if found.lassen and np.isfinite(found.lassen.occupancy.value):
        _draw_line(axes, found.lassen, points.baseline[points.used].max())
    elif found.overall and not found.lassen:
        axes.axline((0, 0), slope=float(found.overall.value) / 100, color=FITTED, linewidth=1.3)
    return figure


def _draw_line(axes: Axes, lassen: Lassen, highest: float) -> None:
    """From VND on. The band, which may be very wide, does not move the axes."""
    line = lassen.line
    start = max(np.fmin(lassen.vnd.lower, line.true_x.min()), 0)
    baseline = np.linspace(start, highest, 100)
    rows = np.array([np.ones_like(baseline), baseline])
    fall = baseline - line.intercept - line.slope * baseline
    reach = t_quantile(line.freedom) * np.sqrt(np.sum(rows * (line.covariance @ rows), axis=0))
    axes.plot(baseline, fall, color=FITTED, linewidth=1.3)
    axes.set_ylim(axes.get_ylim())
    axes.fill_between(baseline, fall - reach, fall + reach, color=FITTED, alpha=0.15, lw=0)


def _maps(maps: OccupancyMaps, outcome: str) -> Section:
    fitted = np.isfinite(maps.baseline)
    baseline, used = maps.baseline[fitted], maps.used[fitted]
    slicer = Slicer(maps.grid, fitted, np.where(used, baseline, np.nan))
    pictures = [
        slicer.picture(baseline, with_unit(outcome), f"{outcome} at baseline.", among=used),
        Picture.of(slicer.categories(used, {0: "left out", 1: "used"}), "The voxels that count."),
    ]
    if maps.occupancy:
        values = np.where(used, maps.occupancy.value[fitted], np.nan)
        caption = "Occupancy at those voxels. The file has every voxel with any binding."
        pictures.append(
            slicer.picture(values, "Occupancy (%)", caption, "inferno", limits=(0, 100))
        )
    return Section("Maps", ABOUT_SLICES, pictures)
