"""The setting k2': the reference region's efflux rate, and how a scan gives it."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from gpukin.core.arrays import AnyArray
from gpukin.core.errors import InputError
from gpukin.core.record import Recorded
from gpukin.core.status import Status
from gpukin.models.mean_curves import high_binding_curve
from gpukin.models.model import Model, ScanFacts, setting
from gpukin.models.reference import ReferenceModel


def k2prime_setting(free: type[ReferenceModel]) -> Any:
    """Declare k2', to be estimated by the model `free`, in which it is a third parameter."""
    return setting(
        "The reference's efflux rate, per minute. Default: estimated.",
        unit="1/min",
        check=_checked,
        estimate=partial(_estimated, free),
        metavar="K",
    )


def fitted_k2prime(free: Model, tacs: AnyArray) -> float:
    """The k2' that a three-parameter model gives for the high-binding curves among `tacs`."""
    fit = free.fit(high_binding_curve(free.frames, tacs), backend="numpy")
    k2prime, status = float(fit["k2prime"]), Status(int(fit.status))
    if status != Status.OK or not k2prime > 0:
        raise InputError(
            f"k2' cannot be estimated: the high-binding curve gives k2' {k2prime:.3g}/min and "
            f"BPND {float(fit['BPND']):.3g}, with status {status.label}. Give k2' itself, or a "
            "high-binding region that differs clearly from the reference."
        )
    return k2prime


def _estimated(
    free: type[ReferenceModel], kind: type[Model], scan: ScanFacts, arguments: Mapping[str, Any]
) -> Recorded:
    scan.frames.require_uptake(kind.label)
    model = free(scan.frames, arguments["reference"], arguments["weights"])
    origin = f"estimated by {free.label} from {scan.high_binding_source}"
    return Recorded(fitted_k2prime(model, scan.high_binding), "1/min", origin)


def _checked(k2prime: float | None) -> float:
    if k2prime is None or not 0 < k2prime < np.inf:
        raise InputError(
            f"k2prime must be a positive rate per minute, not {k2prime}. "
            "gpukin.estimate_k2prime finds it from a scan."
        )
    return float(k2prime)
