"""What the report of a fit shows."""

from collections.abc import Iterator

import numpy as np

from gpukin.analysis.estimation import Estimates
from gpukin.analysis.filtering import FilteredImage
from gpukin.analysis.fitting import FitFindings
from gpukin.analysis.misfit import misfit
from gpukin.core.arrays import Array
from gpukin.core.estimates import Fit
from gpukin.core.progress import Stage
from gpukin.core.status import Status, count_statuses
from gpukin.io.names import stem
from gpukin.io.table import by_column
from gpukin.models.registry import CATEGORIES, PARAMETERS, describe, with_unit
from gpukin.report import curve_plots as figures
from gpukin.report.blood_section import blood_section
from gpukin.report.noise_section import misfit_section, noise_section
from gpukin.report.page import Grid, Picture, Section, render
from gpukin.report.slices import ABOUT_SLICES, Slicer, percentiles
from gpukin.scan.regions import Regions
from gpukin.scan.voxels import Voxels

_MOST_PANELS = 16
_PERCENTILES = (5, 25, 50, 75, 90, 98, 99.5)
_FIT_CAPTION = (
    "Points are measured and the line is fitted; grey frames are not fitted. "
    "Residuals are multiplied by the square root of the frame's weight."
)


def fit_page(findings: FitFindings, stage: Stage) -> str:
    progress, sections = stage("Drawing the report", 8), []
    for section in _sections(findings):
        sections.append(section)
        if progress:
            progress(1)
    title = f"{findings.model.label} fit of {stem(findings.scan.path)}"
    return render(title, [findings.model.equation, *findings.summary()], findings.notes, sections)


def _sections(findings: FitFindings) -> Iterator[Section]:
    scan = findings.scan
    if scan.voxels and findings.voxels and findings.filtered:
        fit = findings.voxels.fit
        focus = np.where(_trusted(fit), next(iter(fit.values())), np.nan)
        slicer = Slicer(scan.voxels.image, scan.voxels.mask, focus)
        yield _maps(scan.voxels, findings.voxels, slicer)
        if slicer.is_body:
            yield _projections(fit, slicer)
        if section := misfit_section(findings, slicer, fit.backend):
            yield section
        if findings.filtered.is_changed:
            yield noise_section(findings, findings.filtered, slicer)
        yield _voxel_fits(findings, scan.voxels, findings.filtered, fit)
    if scan.regions and findings.regions:
        yield _regions(findings, scan.regions, findings.regions)
    yield _statuses(findings)
    yield _inputs(findings)
    if scan.blood:
        yield blood_section(findings, scan.blood.prepared, _activity(findings))
    yield _settings(findings)


def _maps(voxels: Voxels, found: Estimates, slicer: Slicer) -> Section:
    fit, main = found.fit, next(iter(found.fit))
    which = "whose status is ok and that determine the parameter"
    section = Section("Maps", f"{ABOUT_SLICES} They are those of the voxels {which}.")
    if voxels.image.surface:
        section.text = f"Each histogram is of the vertices {which}."
    shown = {
        with_unit(name): (name, values, f"{name}: {describe(name)['Description']}.")
        for name, values in fit.items()
        if name not in CATEGORIES
    }
    if found.bootstrap:
        error = main, found.bootstrap[main].se, f"The bootstrap standard error of {main}."
        first = with_unit(main)
        shown = {first: shown[first], f"SE of {first}": error} | shown
    rows: list[dict[str, object]] = []
    for label, (name, values, caption) in shown.items():
        trusted = _trusted(fit, name)
        section.pictures.append(
            slicer.picture(values, label, caption, "viridis" if rows else "inferno", trusted)
        )
        low, median, high = percentiles(values[trusted], [5, 50, 95])
        rows.append(
            {
                "Map": label,
                "Voxels that determine it": int(np.count_nonzero(fit.determines(name))),
                "5th percentile": low,
                "Median": median,
                "95th percentile": high,
            }
        )
    for name in fit.keys() & CATEGORIES.keys():
        figure = slicer.categories(fit[name], dict(enumerate(CATEGORIES[name])))
        section.pictures.append(Picture.of(figure, f"{PARAMETERS[name][0]}."))
    names = {status.value: status.label for status in Status if status != Status.OUTSIDE_MASK}
    section.pictures.append(
        Picture.of(slicer.categories(fit.status, names), "Status of each voxel.")
    )
    section.tables.append(Grid.of(by_column(rows)))
    return section


def _projections(fit: Fit, slicer: Slicer) -> Section:
    text = "The highest value along each line, among the voxels that determine the parameter."
    section = Section("Projections", text)
    for name in dict.fromkeys([next(iter(fit)), *(one for one in ("K1", "VB") if one in fit)]):
        values = np.where(_trusted(fit, name), fit[name], np.nan)
        caption = f"{name}, from the front and from the side."
        section.pictures.append(slicer.projections(values, with_unit(name), caption))
    return section


def _voxel_fits(
    findings: FitFindings, voxels: Voxels, filtered: FilteredImage, fit: Fit
) -> Section:
    name, main = next(iter(fit.items()))
    candidates = np.flatnonzero(_trusted(fit))
    ranks = np.unique((np.array(_PERCENTILES) / 100 * len(candidates)).astype(int))
    chosen = (
        candidates[np.argpartition(main[candidates], ranks)[ranks]]
        if candidates.size
        else candidates
    )
    places = np.unravel_index(np.flatnonzero(voxels.mask)[chosen], voxels.image.shape, order="F")
    titles = [
        "Mean of the mask",
        *(f"Voxel {x}, {y}, {z}" for x, y, z in zip(*places, strict=True)),
    ]
    measured = np.vstack([findings.scan.mean, voxels.curves[chosen]])
    fitted = np.vstack([findings.scan.mean, *(filtered.take(one).T for one in chosen[:, None])])
    refit = findings.model.fit(fitted, fit.backend)
    refit.status[1:] = fit.status[chosen]
    picture = _fit_picture(findings, titles, measured, refit)
    text = f"The mean curve, then single voxels from low to high {name}, chosen by rank alone."
    return Section("Voxel fits", text, [picture])


def _regions(findings: FitFindings, regions: Regions, found: Estimates) -> Section:
    fit = found.fit
    name, main = next(iter(fit.items()))
    section, shown = Section("Regions"), np.arange(len(main))
    if len(shown) > _MOST_PANELS:
        shown = np.argsort(main)[np.linspace(0, len(main) - 1, _MOST_PANELS).astype(int)]
        section.text = f"{_MOST_PANELS} regions from low to high {name}, then the residuals of all."
    titles = [regions.names[i] for i in shown]
    section.pictures.append(
        _fit_picture(findings, titles, regions.curves[shown], fit.select(shown))
    )
    if section.text:
        model = findings.model
        figure = figures.residual_map(model.weights, regions.curves, model.predict(fit))
        caption = "A band across the regions points to motion, or to a model that does not fit."
        section.pictures.append(Picture.of(figure, caption))
    columns = findings.table()
    table = {with_unit(key): columns[key] for key in ("name", *fit, "status", "undetermined")}
    percent = misfit(findings.model, regions.curves, fit)
    if np.isfinite(percent).any():
        table["Misfit (%)"] = list(percent)
    section.tables.append(Grid.of(table))
    if findings.map_statistics:
        headers = {
            "name": "name",
            f"{name} of the mean curve": name,
            "Mean in the map": f"{name}_voxelmean",
            "SD in the map": f"{name}_voxelsd",
            "Voxels": f"{name}_voxelcount",
        }
        section.tables.append(Grid.of({header: columns[key] for header, key in headers.items()}))
    if found.bootstrap:
        spread = found.bootstrap[name]
        figure = figures.intervals(
            titles, main[shown], spread.lower[shown], spread.upper[shown], with_unit(name)
        )
        section.pictures.append(Picture.of(figure, "95% bootstrap intervals."))
        keys = ["name", name, *(f"{name}_{key}" for key in vars(spread)), "failed_replicates"]
        section.tables.append(Grid.of({key: columns[key] for key in keys}))
    return section


def _fit_picture(findings: FitFindings, titles: list[str], curves: Array, fit: Fit) -> Picture:
    model, (name, main) = findings.model, next(iter(fit.items()))
    titles = [
        f"{title:.36}\n{name} {value:.3g}" + (f", {Status(code).label}" if code else "")
        for title, value, code in zip(titles, main, fit.status, strict=True)
    ]
    fitted = model.predict(fit)
    figure = figures.fits(
        model.frames.mid, model.weights, titles, curves, fitted, _activity(findings)
    )
    return Picture.of(figure, _FIT_CAPTION)


def _statuses(findings: FitFindings) -> Section:
    fits = {"Voxels": findings.voxels, "Regions": findings.regions}
    counts = {what: count_statuses(one.fit.status) for what, one in fits.items() if one}
    listed = [status for status in Status if status != Status.OUTSIDE_MASK]
    columns: dict[str, list[object]] = {
        "Status": [status.label for status in listed],
        **{what: [count.get(status, 0) for status in listed] for what, count in counts.items()},
        "Meaning": [status.meaning for status in listed],
    }
    return Section("Status", tables=[Grid.of(columns)])


def _inputs(findings: FitFindings) -> Section:
    scan, model = findings.scan, findings.model
    curves = {"Reference": scan.reference.values} if scan.reference else {}
    curves |= {"High binding": scan.high_binding, "Mean": scan.mean}
    time = model.frames.mid
    pictures = [
        Picture.of(figures.lines(time, curves, _activity(findings)), "The scan's main curves."),
        Picture.of(figures.lines(time, {"": model.weights}, "Weight"), "The weight of each frame."),
    ]
    if plot := model.plot(scan.high_binding):
        figure = figures.straight_line(*plot, model.weights > 0, model.axes)
        pictures.append(Picture.of(figure, "Plot of the high-binding curve; grey is before t*."))
    return Section("Inputs", pictures=pictures)


def _settings(findings: FitFindings) -> Section:
    frames, voxels = findings.model.frames, findings.scan.voxels
    rows = {
        "model": findings.model.label,
        **findings.scan.inputs,
        **({"mask": "made from the data"} if voxels and voxels.made_mask else {}),
        "frames": f"{len(frames)}, from {frames.start[0]:g} to {frames.end[-1]:g} min",
        "half-life": f"{frames.half_life:g} min" if frames.half_life else "unknown",
        **{name: str(setting) for name, setting in findings.settings.items()},
        "backend": findings.backend,
    }
    return Section("Settings", tables=[Grid.of({"Setting": rows, "Value": rows.values()})])


def _trusted(fit: Fit, name: str = "") -> Array:
    """The voxels that determine a result, or else the main one; failing any, those with a value."""
    name = name or next(iter(fit))
    determined = fit.determines(name)
    return np.asarray(determined if determined.any() else np.isfinite(fit[name]))


def _activity(findings: FitFindings) -> str:
    units = findings.scan.sidecar.units
    return f"Activity ({units})" if units else "Activity"
