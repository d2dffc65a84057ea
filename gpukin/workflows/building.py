"""Build a model for a scan, estimating the settings that the user left out.

A model's constructor says what it needs: each argument is supplied by its name.
"""

from dataclasses import dataclass, replace
from inspect import Parameter, signature
from pathlib import Path
from typing import Any

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError, blame, suggest
from gpukin.forward.weights import SCHEMES, frame_weights, poisson_weights
from gpukin.io.tacs import read_weights
from gpukin.models.estimate import estimate_k2prime, estimate_tstar, tstar_of_last
from gpukin.models.model import Model
from gpukin.models.mrtm import MRTM
from gpukin.models.srtm import SRTM, SRTM2
from gpukin.workflows.options import FitOptions
from gpukin.workflows.scan import Scan

_USED_FOR = {
    "reference": {"reference"},
    "k2prime": {"k2prime"},
    "high_binding": {"k2prime"},
    "tstar": {"tstar"},
    "last_frames": {"tstar"},
}
"""The constructor arguments that each option can serve."""


@dataclass(frozen=True)
class Setting:
    value: float | str
    unit: str = ""
    origin: str = "given"

    def __str__(self) -> str:
        value = self.value if isinstance(self.value, str) else f"{self.value:.5g}"
        return f"{value} {self.unit}".strip() + f" ({self.origin})"


def applicable(kind: type[Model], options: FitOptions) -> tuple[FitOptions, list[str]]:
    """The options without those that the model has no use for, and a note on each of those."""
    needs = signature(kind).parameters
    if "reference" in needs and options.reference is None:
        raise InputError(
            f"{kind.label} needs --reference: a mask image, a one-region table, or a region's name."
        )
    unused: dict[str, Any] = {
        option: None
        for option, serves in _USED_FOR.items()
        if getattr(options, option) is not None and not serves & needs.keys()
    }
    notes = [f"{kind.label} does not use --{option.replace('_', '-')}." for option in unused]
    return replace(options, **unused), notes


def build_model(
    kind: type[Model], scan: Scan, options: FitOptions
) -> tuple[Model, dict[str, Setting]]:
    """The model, and every setting that went into it."""
    needs, settings = signature(kind).parameters, {}
    weights, settings["weights"] = _weights(scan, options.weights, needs["weights"].default)
    arguments: dict[str, Any] = {"frames": scan.frames, "weights": weights}
    with blame(scan.path):
        if "window" in needs and not options.window and scan.frames.has_uptake:
            raise InputError(
                f"{kind.label} of a dynamic scan needs --window START:END, in minutes."
            )
        if "window" not in needs:
            scan.frames.require_uptake(kind.label)
        if "reference" in needs:
            arguments["reference"] = scan.reference
            settings["reference"] = Setting(Path(str(options.reference)).name)
        if "k2prime" in needs:
            settings["k2prime"] = _k2prime(kind, scan, options, weights)
            arguments["k2prime"] = settings["k2prime"].value
        if "tstar" in needs and (tstar := _tstar(scan, options, needs["tstar"], arguments)):
            settings["tstar"], arguments["tstar"] = tstar, tstar.value
        if options.window:
            settings["window"] = Setting("{:g}:{:g}".format(*options.window), "min")
        return kind(**arguments), settings


def _weights(scan: Scan, given: str | None, default: str) -> tuple[Array, Setting]:
    name, origin = given or default, "given" if given else "default"
    if name in ("decay", "counts") and scan.frames.half_life is None:
        origin += "; without decay, as the half-life is unknown"
    if name == "counts":
        return poisson_weights(scan.frames, scan.mean), Setting(name, origin=origin)
    if name in SCHEMES:
        return frame_weights(scan.frames, name), Setting(name, origin=origin)
    if not Path(name).exists():
        hint = suggest(name, [*SCHEMES, "counts"])
        raise InputError(f"--weights: {name!r} is neither a scheme nor a file. {hint}")
    values = read_weights(Path(name))
    with blame(name):
        return frame_weights(scan.all_frames, values)[scan.window], Setting(Path(name).name)


def _k2prime(kind: type[Model], scan: Scan, options: FitOptions, weights: Array) -> Setting:
    if options.k2prime is not None:
        return Setting(options.k2prime, "1/min")
    assert scan.reference is not None
    free = SRTM if kind is SRTM2 else MRTM  # the model that shares its approximations
    value = estimate_k2prime(scan.frames, scan.reference, scan.high_binding, weights, free)
    source = f"the highest-binding {'voxels' if scan.voxels else 'regions'}"
    if options.high_binding:
        source = Path(options.high_binding).name
    return Setting(value, "1/min", f"estimated by {free.label} from {source}")


def _tstar(
    scan: Scan, options: FitOptions, need: Parameter, arguments: dict[str, Any]
) -> Setting | None:
    if options.tstar is not None:
        return Setting(options.tstar, "min")
    if options.last_frames is not None:
        value = tstar_of_last(scan.frames, options.last_frames)
        return Setting(value, "min", f"the last {options.last_frames} frames")
    if need.default is not need.empty:
        return None
    value = estimate_tstar(
        scan.frames, arguments["reference"], scan.high_binding, arguments["k2prime"]
    )
    return Setting(value, "min", "estimated from the high-binding curve")
