"""Checks on an input that comes from the image, or from a population's curve."""

from collections.abc import Callable

import numpy as np

from gpukin.blood.tracers import has_metabolites
from gpukin.core.arrays import Array
from gpukin.core.frames import Frames
from gpukin.models.model import Model
from gpukin.scan.checks.check import Fault, ScanCheck
from gpukin.scan.contents import Scan
from gpukin.scan.derived_blood import BloodPool, DerivedBlood

_LATEST_PEAK = 5  # minutes: even a slow injection is over by then
_SHORTEST_PEAK = 0.5  # minutes over which a late peak is averaged, so that noise makes none
_AFTER_PEAK = (3, 6)  # minutes from the peak, by when a bolus has spread through the body
# Shares of its peak that a curve then keeps. Blood keeps up to two thirds in long frames.
_SURELY_BOLUS = 0.4
_NO_BOLUS = 0.8
_FIRST_PASS = 2  # minutes in which no tissue holds as much as the blood that feeds it
_MOST_DRIFT = 1.35  # people's late clearances differ by about a tenth over a scan
_MOST_DISAGREEMENT = 1.3  # venous and arterial blood, or a counter and a scanner, differ by less
_BLOOD_REGION = "Give --blood-from the core of a large pool, such as the aorta or left ventricle."


def _not_blood(scan: Scan, blood: DerivedBlood) -> Fault | None:
    pool = blood.pool
    if pool is None:
        return None
    if not blood.is_completed:
        evidence = _lacks_bolus(scan, pool)
        return Fault(f"{pool.name} is not blood: {evidence}.", _BLOOD_REGION) if evidence else None
    if 1 / _MOST_DRIFT < blood.drift < _MOST_DRIFT:
        return None
    return Fault(
        f"{pool.name} does not clear as the population's blood does: their ratio changes by "
        f"{blood.drift - 1:+.0%} during the scan.",
        f"{_BLOOD_REGION} Check that the population's curve is of this tracer and this kind of "
        "injection, and is corrected for decay.",
    )


def _lacks_bolus(scan: Scan, pool: BloodPool) -> str | None:
    """Evidence that a curve has no bolus, or only the weak one of an organ such as the liver."""
    frames, means = pool.frames, pool.means
    is_infused = "infusion" in str(scan.sidecar.fields.get("ModeOfAdministration")).lower()
    early = int(np.argmax(np.where(frames.start < _LATEST_PEAK, means, -np.inf)))
    if not is_infused:
        later = frames.start[frames.start >= _LATEST_PEAK]
        levels = [_mean_over(frames, means, start, start + _SHORTEST_PEAK) for start in later]
        if max(levels, default=0) > means[early]:
            return (
                f"it has no bolus peak, and is highest at {later[np.argmax(levels)]:.3g} min, "
                "though ModeOfAdministration names no infusion"
            )
    period = frames.end[early] + np.array(_AFTER_PEAK)
    if period[0] >= frames.end[-1]:
        period = np.array([frames.start[-1], frames.end[-1]])
    kept = _mean_over(frames, means, *period) / means[early]
    if kept < _SURELY_BOLUS:
        return None
    if kept > _NO_BOLUS and not is_infused:
        return f"it has no bolus peak, as it keeps {kept:.0%} of its early height for minutes"
    if len(frames) != len(scan.frames) or not pool.is_in_scan:
        return None
    until = min(frames.end[early], _FIRST_PASS)
    own, tissue = (_mean_over(frames, curve, 0, until) for curve in (means, scan.mean))
    if tissue > own > 0:
        return f"its peak is weak, and the rest of the scan has {tissue / own:.2g} times as much by then"
    return None


def _mean_over(frames: Frames, means: Array, start: float, end: float) -> float:
    """The mean between two minutes; or, if no frame lies there, that on the line across."""
    overlap = np.maximum(np.minimum(frames.end, end) - np.maximum(frames.start, start), 0)
    if not overlap.any():
        return float(np.interp(end, frames.mid, means))
    return float(np.average(means, weights=overlap))


def _off_scale(scan: Scan, blood: DerivedBlood) -> Fault | None:
    if not (blood.pool and blood.recovery):
        return None
    if 1 / _MOST_DISAGREEMENT < blood.recovery < _MOST_DISAGREEMENT:
        return None
    return Fault(
        f"{blood.pool.name} reads {blood.recovery:.0%} of the late samples of whole blood. If the "
        "samples are right, every rate and volume is off by as much.",
        f"{_BLOOD_REGION} Check the samples' units and decay correction. If the scanner's blur "
        "dilutes a small vessel, give --scale-to-samples.",
    )


def _uncorrected(scan: Scan, blood: DerivedBlood) -> Fault | None:
    tracer = scan.sidecar.tracer
    if blood.is_corrected or not has_metabolites(tracer):
        return None
    return Fault(
        f"TracerName is {tracer!r}, which has labelled metabolites in plasma. They are part of "
        f"{blood.short_names}, so VT and Ki would come out too low.",
        "Give a few samples with a column metabolite_parent_fraction as --blood.",
    )


def _check(name: str, find: Callable[[Scan, DerivedBlood], Fault | None]) -> ScanCheck:
    def find_in(scan: Scan, kind: type[Model]) -> Fault | None:
        if kind.needs_blood and isinstance(scan.blood, DerivedBlood):
            return find(scan, scan.blood)
        return None

    return ScanCheck(name, find_in)


IMAGE_INPUT_CHECKS = [
    _check("blood-pool", _not_blood),
    _check("blood-scale", _off_scale),
    _check("metabolites", _uncorrected),
]
