"""The check that a scan's SUV is of a possible size."""

from gpukin.models.model import Model
from gpukin.models.suv import SUV
from gpukin.scan.checks.check import Fault, ModelCheck
from gpukin.scan.contents import Scan

_POSSIBLE = (0.01, 150)
"""The mean SUV of a scan. It is 1 for a dose spread evenly, and a slip of units is 1000-fold."""


def _find_impossible(scan: Scan, model: Model) -> Fault | None:
    if not isinstance(model, SUV):
        return None
    mean = float(model.fit(scan.mean, "numpy")["SUV"])
    if not (mean < _POSSIBLE[0] or mean > _POSSIBLE[1]):
        return None
    basis = f"a scan in {scan.sidecar.units}"
    if model.becquerels:
        basis += f", {model.injected_dose:g} MBq and {model.body_weight:g} kg"
    return Fault(
        f"Its mean SUV would be {mean:.3g}, from {basis}, so one unit seems to be wrong.",
        "State the scan's true Units in its sidecar, the dose in MBq and the body weight in kg.",
    )


SUV_CHECKS = [ModelCheck("suv", _find_impossible)]
