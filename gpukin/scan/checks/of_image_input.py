"""Checks on an input that comes from the image, or from a population's curve."""

from collections.abc import Callable, Sequence

import numpy as np

from gpukin.blood.tracers import has_metabolites
from gpukin.core.arrays import Array
from gpukin.core.frames import Frames
from gpukin.models.model import Model
from gpukin.scan.checks.check import Fault, ScanCheck
from gpukin.scan.contents import Scan
from gpukin.scan.derived_blood import BloodPool, DerivedBlood
from gpukin.scan.input_sources import EARLIEST_ARRIVAL

_HALF_PEAK = 0.5
_LATEST_PEAK = 5  # minutes: even a slow injection is over by then
_SHORTEST_PEAK = 0.5  # minutes over which a late peak is averaged, so that noise makes none
_AFTER_PEAK = (3, 6)  # minutes from the peak, by when a bolus has spread through the body
# Shares of its peak that a curve then keeps. Blood keeps up to two thirds in long frames.
_SURELY_BOLUS = 0.4
_NO_BOLUS = 0.8
_FIRST_PASS = 2  # minutes in which no tissue holds much more than the blood that feeds it
_SHARPER = 1.5  # one large blood pool has not received this many times as much as another
_DILUTED = 4  # no region holds this many times as much as a usable blood pool, early on
_MOST_DRIFT = 1.35  # people's late clearances differ by about a tenth over a scan
_MOST_DISAGREEMENT = 1.3  # venous and arterial blood, or a counter and a scanner, differ by less
_BLOOD_REGION = "Give --blood-from the core of a large pool, such as the aorta or left ventricle."


def _missed_bolus(scan: Scan, blood: DerivedBlood) -> Fault | None:
    """Frames that begin within the bolus, or that break off before it has spread."""
    if blood.pool is None or blood.is_completed:
        return None
    frames, means, name = blood.pool.frames, blood.pool.means, blood.pool.name
    remedy = "Add the missing frames. For patlak, give a late --window and --population-input."
    if frames.start[0] > EARLIEST_ARRIVAL and means[0] > _HALF_PEAK * means.max() > 0:
        evidence = (
            f"The scan starts {60 * frames.start[0]:.0f} s after the injection, when {name} is "
            f"already at {means[0] / means.max():.0%} of its highest, so the rise is missing."
        )
        return Fault(evidence, remedy)
    before = frames.end[:-1]
    breaks = np.flatnonzero((before > 0) & (before < _FIRST_PASS) & (frames.gap[1:] > before))
    if not breaks.size:
        return None
    start, end = before[breaks[0]], frames.start[breaks[0] + 1]
    return Fault(f"There is no frame of the bolus from {start:.3g} to {end:.3g} min.", remedy)


def _not_blood(scan: Scan, blood: DerivedBlood) -> Fault | None:
    pool = blood.pool
    if pool is None:
        return None
    if not blood.is_completed:
        evidence = _lacks_bolus(scan, pool) or _is_diluted(scan, pool)
        if evidence is None:
            return None
        return Fault(f"The curve of {pool.name} is not that of blood: {evidence}.", _BLOOD_REGION)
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
    if not means[early] > 0:
        return "it has no activity in the first minutes"
    kept = _mean_over(frames, means, *(frames.end[early] + np.array(_AFTER_PEAK))) / means[early]
    if kept < _SURELY_BOLUS:
        return None
    if kept > _NO_BOLUS and not is_infused:
        return f"it has no bolus peak, as it keeps {kept:.0%} of its early height for minutes"
    until = min(frames.end[early], _FIRST_PASS)
    if name := _outdone_by(scan, pool, _SHARPER, [(0, until)]):
        return f"its peak is weak, and {name} holds far more by then"
    return None


def _is_diluted(scan: Scan, pool: BloodPool) -> str | None:
    """Evidence of tissue that has a bolus because it takes up little, such as the lung."""
    # Both periods count, as the injected vein is far higher than any artery at first.
    name = _outdone_by(scan, pool, _DILUTED, [(0, _FIRST_PASS), _AFTER_PEAK])
    return name and f"{name} holds over {_DILUTED} times as much in the first minutes"


def _outdone_by(
    scan: Scan, pool: BloodPool, factor: float, periods: Sequence[tuple[float, float]]
) -> str | None:
    """The name of the scan's curve that is most above the pool's in all periods, if by `factor`."""
    is_comparable = pool.is_in_scan and len(pool.frames) == len(scan.frames)
    if not is_comparable or scan.options.scale_to_samples:
        return None
    curves = {"the scan's mean curve": scan.mean}
    if scan.regions:
        curves |= dict(zip(scan.regions.names, scan.regions.curves, strict=True))

    def levels(curve: Array) -> Array:
        return np.array([_mean_over(pool.frames, curve, *period) for period in periods])

    own = levels(pool.means)
    if not own.min() > 0:
        return None
    ratios = {name: np.nan_to_num(np.min(levels(curve) / own)) for name, curve in curves.items()}
    highest = max(ratios, key=ratios.__getitem__)
    return highest if ratios[highest] > factor else None


def _mean_over(frames: Frames, means: Array, start: float, end: float) -> float:
    """The mean between two minutes; or, if no frame lies there, that of the frames about them."""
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
    _check("metabolites", _uncorrected),
    _check("blood-peak", _missed_bolus),
    _check("blood-pool", _not_blood),
    _check("blood-scale", _off_scale),
]
