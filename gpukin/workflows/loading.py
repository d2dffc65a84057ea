"""Read a scan and the regions that its options name. Small files are checked before large ones."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError, blame
from gpukin.core.frames import Frames
from gpukin.io.names import find_sidecars, is_image, stem
from gpukin.io.nifti import Image
from gpukin.io.sidecar import Sidecar
from gpukin.io.tacs import TacTable, read_tacs
from gpukin.io.units import conversion
from gpukin.io.volumes import require_same_grid
from gpukin.workflows.arterial import Arterial
from gpukin.workflows.options import FitOptions, Stage
from gpukin.workflows.runs import join_runs
from gpukin.workflows.scan import Regions, Scan
from gpukin.workflows.voxels import read_voxels

_SAME_TIME = 1.0  # seconds: some tools round their tables to that


def load_runs(runs: Mapping[Path, FitOptions], stage: Stage) -> Scan:
    """One scan, from one file or from several runs of one injection."""
    (path, options), *later = runs.items()
    if not later:
        return load_scan(path, options, stage)
    if any(
        is_image(other) != is_image(path) or one.sidecar == options.sidecar != ()
        for other, one in later
    ):
        raise InputError(
            "runs must be all images or all tables, each with its own sidecar beside it."
        )
    scans = [_load(path, replace(options, window=None, blood=()), stage, None, absolute=True)]
    mask = scans[0].voxels.mask if scans[0].voxels else None
    for other, own in later:
        if scans[0].voxels:
            require_same_grid(Image.open(other), scans[0].voxels.image)
        scans.append(_load(other, replace(own, window=None, blood=()), stage, mask, absolute=True))
    scan = join_runs(scans)
    if options.window:
        with blame("--window"):
            scan = scan.cropped(options.window)
    corrected = [note for one in scans for note in one.notes if note.startswith("Decay")]
    scan.notes = [
        *_timing_notes(scan.frames, np.ones(1), options.window),
        *dict.fromkeys(corrected),
    ]
    scan.arterial = Arterial.read(options, scan.sidecar, scan.frames) if options.blood else None
    return _with_blood_checked(scan, options)


def load_scan(
    path: Path, options: FitOptions, stage: Stage, selection: Array | None = None
) -> Scan:
    """A flat `selection` of an image's voxels takes the place of the options' mask."""
    return _with_blood_checked(_load(path, options, stage, selection, bool(options.blood)), options)


def _with_blood_checked(scan: Scan, options: FitOptions) -> Scan:
    if scan.arterial:
        scan.arterial = scan.arterial.checked(options, scan.sidecar, scan.frames, scan.high_binding)
        scan.notes += scan.arterial.prepared.notes
    return scan


def _load(
    path: Path, options: FitOptions, stage: Stage, selection: Array | None, absolute: bool
) -> Scan:
    """`absolute` says that activity will be compared with that of another file."""
    source = Image.open(path) if is_image(path) else read_tacs(path)
    sidecar = Sidecar.read(options.sidecar or find_sidecars(path))
    if isinstance(source, TacTable) and source.units:
        sidecar.fields["Units"] = source.units
    frames = _frames(path, source, sidecar)
    with blame("--window"):
        window = frames.within(options.window) if options.window else slice(0, len(frames))
    scan = Scan(path, sidecar, frames, window)
    factors = sidecar.decay_factors(frames, absolute)[window]
    scan.notes += _timing_notes(scan.frames, factors, options.window)
    if options.blood:
        scan.arterial = Arterial.read(options, sidecar, scan.frames)

    given = {"--reference": options.reference, "--high-binding": options.high_binding}
    named = {option: name for option, name in given.items() if name is not None}
    in_files = {option: Path(name) for option, name in named.items() if _names_file(name, source)}
    curves = {
        option: _read_curve(file, scan) * factors
        for option, file in in_files.items()
        if not is_image(file)
    }
    masks = {option: file for option, file in in_files.items() if is_image(file)}
    columns = {option: name for option, name in named.items() if option not in in_files}
    if isinstance(source, Image):
        curves |= read_voxels(scan, source, factors, options, masks, columns, stage, selection)
    else:
        _refuse_images(path, {"--mask": options.mask, "--labels": options.labels} | masks)
        scan.regions = Regions(source.names, source.curves[:, window] * factors)
        for option, name in columns.items():
            with blame(f"{path}, {option}"):
                curves[option] = scan.regions.curves[scan.regions.index(name)]
    for option, curve in curves.items():
        for frame in np.flatnonzero(~np.isfinite(curve)) + window.start:
            raise InputError(
                f"{option} {named[option]}: frame {frame + 1} has no value. Fill it in."
            )
    scan.reference, scan.named_high_binding = (
        curves.get("--reference"),
        curves.get("--high-binding"),
    )
    if "--reference" in in_files.keys() - masks.keys():
        _require_same_units(scan, in_files["--reference"])
    return scan


def _names_file(name: str, source: Image | TacTable) -> bool:
    if isinstance(source, TacTable) and name in source.names:
        return False
    path = Path(name)
    return is_image(path) or path.suffix.lower() in (".tsv", ".csv", ".txt") or path.is_file()


def _frames(path: Path, source: Image | TacTable, sidecar: Sidecar) -> Frames:
    if isinstance(source, Image):
        if not sidecar.paths:
            raise InputError(
                f"{path}: found no sidecar with its frame times. Put {stem(path)}.json beside it, "
                "or give --sidecar."
            )
        return sidecar.image_frames(source.volumes)
    with sidecar.blamed():
        _ = sidecar.injection, sidecar.half_life
        listed = sidecar.numbers("FrameTimesStart") if "FrameTimesStart" in sidecar.fields else None
    with blame(path):
        frames = sidecar.frames(source.start, source.duration)
        # Without an injection time the two clocks cannot be confused.
        if sidecar.injection and listed is not None:
            apart = np.abs(source.start[:, None] - listed).min(axis=1, initial=np.inf)
            for frame in np.flatnonzero(apart > _SAME_TIME):
                raise InputError(
                    f"frame {frame + 1} starts at {source.start[frame]:g} s, but no frame in "
                    f"{sidecar.paths[-1]} does, so its InjectionStart may not apply. Give both "
                    "in seconds from TimeZero."
                )
        return frames


def _read_curve(path: Path, scan: Scan) -> Array:
    """The curve of a one-region table, whose clock may start at TimeZero or at the injection."""
    table, frames = read_tacs(path), scan.all_frames
    with blame(path):
        if len(table.names) != 1:
            raise InputError(
                f"it must hold one region, but has {len(table.names)}: "
                f"{', '.join(table.names[:8])}. Keep only the column that you mean."
            )
        if len(table.start) != len(frames):
            raise InputError(
                f"it has {len(table.start)} frames but {scan.path} has {len(frames)}. "
                "Take the curve from the same scan."
            )
        off = min(
            (
                np.abs(
                    [table.start - zero - frames.start * 60, table.duration - frames.duration * 60]
                ).max(axis=0)
                for zero in (0, scan.sidecar.injection)
            ),
            key=np.max,
        )
        for frame in np.flatnonzero(off > _SAME_TIME):
            raise InputError(
                f"frame {frame + 1} starts at {table.start[frame]:g} s and lasts "
                f"{table.duration[frame]:g} s, which is not as in {scan.path}. Take the curve "
                "from the same scan, with times in seconds."
            )
        return np.asarray(
            table.curves[0, scan.window] * conversion(table.units, scan.sidecar.units)
        )


def _refuse_images(path: Path, files: Mapping[str, Path | None]) -> None:
    for option, file in files.items():
        if file:
            raise InputError(f"{option} {file} is for an image, but {path} is a table of curves.")


def _require_same_units(scan: Scan, table: Path) -> None:
    """Tissue takes up a tracer at rates alike within a few fold, and later differs far more."""
    assert scan.reference is not None
    limit = 15 if scan.frames.has_uptake else 200
    if scan.reference.max() > 0:
        ratio = scan.high_binding.max() / scan.reference.max()
        if not 1 / limit < ratio < limit:
            raise InputError(
                f"{table}: the scan's curves peak {ratio:.3g} times as high as this one, so their "
                "units seem to differ. Give the reference curve in the scan's units."
            )


def _timing_notes(frames: Frames, factors: Array, window: tuple[float, float] | None) -> list[str]:
    notes = [
        f"A gap of {frames.gap[i] * 60:g} s before {frames.start[i]:g} min is bridged by a line."
        for i in np.flatnonzero(frames.gap[1:]) + 1
    ]
    if len(notes) > 3:
        notes = [f"{len(notes)} gaps, {frames.gap[1:].sum():g} min in all, are bridged by lines."]
    if np.any(factors != 1):
        notes.append(f"Decay was corrected to the injection (half-life {frames.half_life:g} min).")
    if window and not np.allclose(window, (frames.start[0], frames.end[-1]), atol=0.5):
        notes.append(
            f"The frames in the window span {frames.start[0]:g} to {frames.end[-1]:g} min."
        )
    return notes
