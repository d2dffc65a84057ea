"""Build a model for a scan, estimating the settings that the user left out.

A model's constructor says what it needs: each argument is supplied by its name.
"""

from dataclasses import fields, replace
from inspect import Parameter
from pathlib import Path
from typing import Any

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError, blame, suggest
from gpukin.forward.weights import SCHEMES, frame_weights, poisson_weights
from gpukin.io.nifti import Image
from gpukin.io.tacs import read_weights
from gpukin.io.volumes import require_same_grid
from gpukin.models.arterial import ArterialModel
from gpukin.models.graphical import Patlak
from gpukin.models.model import Model
from gpukin.models.mrtm import MRTM
from gpukin.models.ntpet import LpNtPET
from gpukin.models.registry import arguments_of, construct
from gpukin.models.scan_settings import estimate_k2prime, estimate_tstar, tstar_of_last
from gpukin.models.srtm import SRTM, SRTM2
from gpukin.workflows.loading import load_scan
from gpukin.workflows.options import FitOptions, Stage, flag
from gpukin.workflows.scan import Scan
from gpukin.workflows.setting import Setting
from gpukin.workflows.tasks import task_arguments


def applicable(kind: type[Model], options: FitOptions) -> tuple[FitOptions, list[str]]:
    """The options without those that the model has no use for, and a note on each of those."""
    needs = arguments_of(kind)
    if "blood" in needs and not options.blood:
        raise InputError(
            f"{kind.label} needs --blood. With only a reference, use logan-ref, mrtm2 or srtm2."
        )
    if "blood" not in needs and options.reference is None:
        raise InputError(
            f"{kind.label} needs --reference: a mask image, a one-region table, or a region's name."
        )
    if options.bootstrap and kind.no_bootstrap:
        raise InputError(f"{kind.label} has no valid bootstrap: {kind.no_bootstrap}")
    if kind is Patlak or (options.irreversible and "irreversible" in needs):
        del needs["reference"]  # it gives no VT to compare
    unused: dict[str, Any] = {
        one.name: one.default
        for one in fields(options)
        if one.metadata["serves"] not in ("", *needs) and getattr(options, one.name) != one.default
    }
    notes = [f"{kind.label} does not use {flag(name)}." for name in unused]
    return replace(options, **unused), notes


def build_model(
    kind: type[Model], scan: Scan, options: FitOptions
) -> tuple[Model, dict[str, Setting]]:
    """The model, and every setting that went into it."""
    needs, settings = arguments_of(kind), {}
    weights, settings["weights"] = scan_weights(scan, options.weights, needs["weights"].default)
    offered: dict[str, Any] = {
        "frames": scan.frames,
        "weights": weights,
        "reference": scan.reference if options.reference else None,
        "vb": options.vb,
        "irreversible": options.irreversible,
    }
    if options.reference:
        settings["reference"] = Setting(Path(str(options.reference)).name)
    if options.window:
        settings["window"] = Setting("{:g}:{:g}".format(*options.window), "min")
    if "task" in needs:
        of_task, described = task_arguments(scan, options)
        offered, settings = offered | of_task, settings | described
    if scan.arterial and "blood" in needs:
        offered["blood"], of_blood = scan.arterial.aligned(scan.frames, scan.mean, weights, options)
        settings |= of_blood
        if options.reference and (free_fraction := scan.arterial.free_fraction):
            settings["free_fraction"], offered["free_fraction"] = free_fraction, free_fraction.value
    with blame(scan.path):
        if "window" in needs and not options.window and scan.frames.has_uptake:
            raise InputError(
                f"{kind.label} of a dynamic scan needs --window START:END, in minutes."
            )
        if "k2prime" in needs:
            scan.frames.require_uptake(kind.label)
            settings["k2prime"] = _k2prime(kind, scan, options, weights)
            offered["k2prime"] = settings["k2prime"].value
        if "tstar" in needs and (tstar := _tstar(kind, scan, options, needs["tstar"], offered)):
            settings["tstar"], offered["tstar"] = tstar, tstar.value
        model = construct(kind, **offered)
    if options.bootstrap:
        how = f"{options.bootstrap_method}; the input curve and other settings are held fixed"
        settings["bootstrap"] = Setting(options.bootstrap, "replicates", how)
    if isinstance(model, ArterialModel):
        settings["vb"] = Setting(model.vb, origin="default" if options.vb is None else "given")
        if model.vnd is not None:
            settings["VND"] = Setting(model.vnd, "mL/cm^3", f"the reference's VT by {model.label}")
    return model, settings


def load_rest(
    scan: Scan, model: LpNtPET, options: FitOptions, stage: Stage
) -> tuple[Scan, LpNtPET]:
    """The rest scan's same voxels, and the model with that scan's own reference curve."""
    assert options.rest
    if Path(str(options.reference)).suffix.lower() in (".tsv", ".csv", ".txt"):
        raise InputError(
            "--rest needs its own reference curve: give --reference as a mask or a name."
        )
    if scan.voxels:
        require_same_grid(Image.open(options.rest), scan.voxels.image)
    own = replace(options, sidecar=(), events=None, task=(list(map(tuple, model.task.times)),))
    rest = load_scan(options.rest, own, stage, scan.voxels.mask if scan.voxels else None)
    if len(rest.frames) != len(scan.frames) or not np.allclose(
        rest.frames.mid, scan.frames.mid, atol=0.5
    ):
        raise InputError(f"{options.rest}: its frames must be those of {scan.path}.")
    its_model, _ = build_model(LpNtPET, rest, own)
    assert isinstance(its_model, LpNtPET)
    return rest, its_model


def scan_weights(scan: Scan, given: str | None, default: str = "decay") -> tuple[Array, Setting]:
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
    kind: type[Model], scan: Scan, options: FitOptions, need: Parameter, offered: dict[str, Any]
) -> Setting | None:
    if options.tstar is not None:
        return Setting(options.tstar, "min")
    if options.last_frames is not None:
        value = tstar_of_last(scan.frames, options.last_frames)
        return Setting(value, "min", f"the last {options.last_frames} frames")
    if need.default is not need.empty:
        return None
    source = offered.get("blood", offered["reference"])
    value = estimate_tstar(
        scan.frames, source, scan.high_binding, offered.get("k2prime"), model=kind, vb=options.vb
    )
    return Setting(value, "min", "estimated from the high-binding curve")
