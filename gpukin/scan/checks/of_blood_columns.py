"""Checks on what a scan's blood files hold and state."""

import re

from gpukin.io.names import stem
from gpukin.io.units import in_becquerels, is_suv
from gpukin.models.model import Model
from gpukin.scan.checks.check import Fault, ModelCheck, ScanCheck
from gpukin.scan.contents import Scan
from gpukin.scan.references import ByMask, ByName
from gpukin.scan.scan_blood import ScanBlood

_MOST_SUV = 50  # no tissue's SUV is higher, and no scanner can image so few Bq/mL
_MOST_PEAK_RATIO = 200  # of plasma to tissue: the blood in the tissue alone gives a smaller one
_NAMES_SUV = re.compile(r"(?<![a-z])(?<!sub-)suv(bw|lbm)?(?![a-z0-9])", re.IGNORECASE)
_SUV_REMEDY = (
    "Give both as concentrations, or both as SUV: a concentration is the SUV times the injected "
    "activity over the body weight. State the true Units in each JSON, or give --blood-units."
)


def _find_units(scan: Scan, kind: type[Model]) -> Fault | None:
    if not (kind.needs_blood and scan.blood):
        return None
    if scan.blood.rests_on_samples:
        if evidence := _stated_suv(scan, scan.blood) or _evident_suv(scan, scan.blood):
            return Fault(evidence, _SUV_REMEDY)
    elif isinstance(scan.options.blood_from, ByName | ByMask):
        return None  # the scan's own voxels or columns are in its unit
    k1 = scan.blood.impossible_k1(scan.frames, scan.high_binding)
    if k1 is None:
        return None
    return Fault(
        f"The tissue and the blood of {scan.blood.short_names} would give a K1 of about "
        f"{k1:.2g} per min, so their units seem to differ.",
        "State the true Units in each JSON, or give --blood-units.",
    )


def _stated_suv(scan: Scan, blood: ScanBlood) -> str | None:
    """Evidence that only one of the tissue and the blood is said to be in SUV.

    The other may have no unit. SUV and kBq/mL differ too little for the curves to tell them apart.
    """
    tissue = scan.sidecar.units
    names = scan.regions.names if scan.regions else []
    is_named = _NAMES_SUV.search(stem(scan.path)) or (names and all(map(_NAMES_SUV.search, names)))
    if is_named and not is_suv(tissue):
        tissue = "SUV"
    for file in blood.files:
        has_activity = file.recording.activities or file.venous.activities
        if has_activity and is_suv(tissue) != is_suv(file.units):
            return (
                f"The tissue is in {tissue or 'no stated unit'}, but the blood of "
                f"{file.path.name} is in {file.units or 'no stated unit'}. An SUV is not a "
                "concentration, so every rate and volume would be off by the dose per body weight."
            )
    return None


def _evident_suv(scan: Scan, blood: ScanBlood) -> str | None:
    """Evidence that tissue which is supposedly in Bq/mL has the size of an SUV."""
    unit = scan.sidecar.units or blood.files[0].units or "Bq/mL"
    tissue, plasma = scan.high_binding.max(), blood.prepared.blood.plasma.max()
    if in_becquerels(unit) != 1 or not tissue < min(_MOST_SUV, plasma / _MOST_PEAK_RATIO):
        return None
    return (
        f"The tissue peaks at {tissue:.3g}, as an SUV or kBq/mL would, but the plasma of "
        f"{blood.short_names} peaks at {plasma:.3g} Bq/mL, so their units seem to differ."
    )


def _find_venous(scan: Scan, kind: type[Model]) -> Fault | None:
    if not (kind.needs_blood and scan.blood and scan.blood.vessels.venous_used):
        return None
    if scan.options.derives_input:  # the bolus is not theirs, and late samples are usually venous
        return None
    used = scan.blood.vessels.venous_used
    sources = " and ".join(f"the venous {what} of {name}" for name, what in used.items())
    return Fault(
        f"The input would rest on {sources}, as no arterial samples take their place. Venous "
        "blood peaks lower and later than arterial blood, and its parent fraction differs.",
        "Give the arterial samples, or use a reference-tissue model. Go on only if venous samples "
        "have been validated for this tracer.",
    )


def _find_parent_column(scan: Scan, kind: type[Model]) -> Fault | None:
    if not (kind.needs_blood and scan.blood) or scan.blood.vessels.corrects_metabolites:
        return None
    suspects = [
        f"Column {header} of {file.path.name} is not read, but {why}."
        for file in scan.blood.files
        for header, why in file.parent_candidates.items()
    ]
    if not suspects:
        return None
    return Fault(
        f"There is no parent fraction, so plasma is not corrected. {' '.join(suspects)}",
        "Name the parent fraction's column metabolite_parent_fraction, or that of plasma which "
        "is corrected already AIF.",
    )


COLUMN_CHECKS: list[ScanCheck | ModelCheck] = [
    ScanCheck("units", _find_units),
    ScanCheck("venous", _find_venous),
    ScanCheck("parent-column", _find_parent_column),
]
