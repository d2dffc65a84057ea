"""The setting k2': the reference region's efflux rate, and how a scan gives it."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from gpukin.core.arrays import AnyArray, Array
from gpukin.core.errors import InputError
from gpukin.core.record import Recorded
from gpukin.core.status import Status
from gpukin.models.mean_curves import high_binding_curve, lesser_binding_curves
from gpukin.models.model import Model, ScanFacts, setting
from gpukin.models.reference import ReferenceModel

_AGREES = 1.4  # the factor within which tissues of one brain give the same k2'
_LEAST_BPND = 0.5  # below which k2' is poorly determined
_FASTER = 2
"""A curve is of another tissue if it clears this many times as fast. The blurred rim of a hot
region clears as slowly as that region does, and its k2' is that of no tissue."""


def k2prime_setting(free: type[ReferenceModel]) -> Any:
    """Declare k2', to be estimated by the model `free`, in which it is a third parameter."""
    return setting(
        "The reference's efflux rate, per minute. Default: estimated.",
        unit="1/min",
        check=_checked,
        estimate=partial(_estimated, free),
        metavar="K",
    )


def fitted_k2prime(free: ReferenceModel, tacs: AnyArray) -> float:
    """The k2' that a three-parameter model gives for the high-binding curves among `tacs`."""
    high = high_binding_curve(free.frames, tacs)
    return _confirmed(free, high, lesser_binding_curves(free.frames, tacs, free.reference, high))


def _confirmed(free: Model, high: Array, lesser: Array) -> float:
    """The k2' of the `high` curve, unless every other tissue among the `lesser` contradicts it."""
    fit = free.fit(high, backend="numpy")
    k2prime, status = float(fit["k2prime"]), Status(int(fit.status))
    if status != Status.OK or not k2prime > 0:
        raise InputError(
            f"k2' cannot be estimated: the high-binding curve gives k2' {k2prime:.3g}/min and "
            f"BPND {float(fit['BPND']):.3g}, with status {status.label}. Give k2' itself, or a "
            "high-binding region that differs clearly from the reference."
        )
    others = _k2primes_of(free, lesser, _FASTER * float(fit["k2a"]))
    if others.size and np.abs(np.log(others / k2prime)).min() > np.log(_AGREES):
        raise InputError(
            f"k2' cannot be estimated: the hottest curves give {k2prime:.3g}/min, but the other "
            f"tissue that binds gives {np.median(others):.3g}/min, so they may be those of a "
            "gland. Name a region of the brain with --high-binding, or give --k2prime."
        )
    return k2prime


def _k2primes_of(free: Model, curves: Array, least_k2a: float) -> Array:
    """The k2' of those curves that determine it, and that clear at least this fast."""
    if not len(curves):
        return np.empty(0)
    fit = free.fit(curves, backend="numpy")
    telling = (fit.status == Status.OK) & (fit["BPND"] > _LEAST_BPND) & (fit["k2a"] > least_k2a)
    return np.asarray(fit["k2prime"][telling & (fit["k2prime"] > 0)])


def _estimated(
    free: type[ReferenceModel], kind: type[Model], scan: ScanFacts, arguments: Mapping[str, Any]
) -> Recorded:
    scan.frames.require_uptake(kind.label)
    model = free(scan.frames, arguments["reference"], arguments["weights"])
    origin = f"estimated by {free.label} from {scan.high_binding_source}"
    return Recorded(_confirmed(model, scan.high_binding, scan.lesser_binding), "1/min", origin)


def _checked(k2prime: float | None) -> float:
    if k2prime is None or not 0 < k2prime < np.inf:
        raise InputError(
            f"k2prime must be a positive rate per minute, not {k2prime}. "
            "gpukin.estimate_k2prime finds it from a scan."
        )
    return float(k2prime)
