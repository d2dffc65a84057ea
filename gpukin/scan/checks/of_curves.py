"""Checks that a scan's curves agree with their timing and with each other."""

from collections.abc import Callable, Iterable

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError
from gpukin.core.frames import Frames
from gpukin.models.model import Model
from gpukin.models.suvr import WindowMean
from gpukin.scan.checks import frame_order
from gpukin.scan.checks.check import Fault, ModelCheck, ScanCheck
from gpukin.scan.checks.jumps import Jump, find_jumps, undone
from gpukin.scan.checks.tissue import Tissue
from gpukin.scan.contents import Scan
from gpukin.scan.references import ByMask, ByName

_DISORDERS = (
    frame_order.misplaced_start,
    frame_order.shuffled,
    frame_order.fades_out,
    frame_order.ends_with_uptake,
)
_SHIFTS = (frame_order.early_uptake, frame_order.no_uptake)
_HARMLESS = 0.05  # the change of a frame, or of an outcome, below which a jump is let pass
_REFITTED = 12  # regions, to see how far a jump moves the outcome
_FEW_REGIONS = 0.25  # the share of those whose outcome may be unsteady for other reasons
_FROM_NOTHING = 1e7  # a factor that no slip of units gives
_LISTED = 3  # jumps in the evidence


def averages_all(scan: Scan, kind: type[Model]) -> bool:
    """Whether the model is a mean over every frame, to which the clock makes no difference."""
    return issubclass(kind, WindowMean) and len(scan.frames) == len(scan.all_frames)


def disorder_of(tissue: Tissue) -> Fault | None:
    """Frames that are not in the order of their times."""
    remedy = "Put the volumes or rows in the order of their frame times."
    return _first_shown(_DISORDERS, tissue, remedy)


def shift_of(tissue: Tissue) -> Fault | None:
    """Frames that are timed from another moment than the injection."""
    remedy = (
        "Check the order of the frames, and give their times and InjectionStart in seconds from "
        "the same TimeZero. InjectionStart is negative if the injection came before that."
    )
    return _first_shown(_SHIFTS, tissue, remedy)


def _first_shown(
    signs: Iterable[Callable[[Tissue], str | None]], tissue: Tissue, remedy: str
) -> Fault | None:
    if len(tissue.frames) < 3:
        return None
    return next((Fault(evidence, remedy) for sign in signs if (evidence := sign(tissue))), None)


def _timing_fault(scan: Scan, kind: type[Model]) -> Fault | None:
    ignores_clock = averages_all(scan, kind)
    ignores_order = ignores_clock and np.allclose(scan.frames.duration, scan.frames.duration[0])
    tissue = None if ignores_order else Tissue.of_whole(scan)
    if tissue is None:
        return None
    return disorder_of(tissue) or (None if ignores_clock else shift_of(tissue))


def find_jump(scan: Scan, model: Model | None) -> Fault | None:
    """A jump that spoils a model; or any, if no model could be built."""
    tissue = Tissue.of(scan)
    jumps = find_jumps(tissue) if tissue else []
    jumps = [jump for jump in jumps if not _is_excused(scan, jump)]
    if not (tissue and jumps) or (model and not _spoils(scan, model, tissue, jumps)):
        return None
    evidence = " ".join(_described(scan, jump) for jump in jumps[:_LISTED])
    if any(jump.lasting for jump in jumps):
        remedy = (
            "Check the frames' scale factors, units and decay correction, and correct the scan; "
            "or leave out the frames from the step on, with --window or --weights."
        )
    else:
        remedy = "Reconstruct those frames again, or give them a weight of 0 with --weights."
    return Fault(evidence, remedy)


def _is_excused(scan: Scan, jump: Jump) -> bool:
    """Whether the user has left out all that precedes a step, or the tracer was displaced."""
    before = range(scan.window.start, scan.window.start + jump.frames.start)
    if not scan.frames.has_uptake and set(before) <= set(scan.unweighted):
        return True
    # A fall that spares the scan's own reference region is a loss of binding.
    if not (scan.reference and isinstance(scan.reference.region, ByName | ByMask)):
        return False
    return jump.factor < 1 and not _shows(scan.frames, scan.reference.values, jump)


def _spoils(scan: Scan, model: Model, tissue: Tissue, jumps: list[Jump]) -> bool:
    """A jump spoils any fit of its frames. In an integral or a ratio, it may do little harm."""
    change = np.abs(undone(jumps, scan.frames, tissue.mean) - tissue.mean)
    is_fitted = model.weights[change > _HARMLESS * np.abs(tissue.mean)] > 0
    if is_fitted.any() and not isinstance(model, WindowMean):
        return True
    try:
        if scan.voxels:
            curves = scan.high_binding[None]
        else:
            curves = scan.curves[:: len(scan.curves) // _REFITTED + 1]
        mended = model
        if scan.reference and not model.needs_blood:
            reference = scan.reference.values
            shared = [jump for jump in jumps if _shows(scan.frames, reference, jump)]
            mended = model.changed(reference=undone(shared, scan.frames, reference))
        found = main_outcome(model, curves)
        sound = main_outcome(mended, undone(jumps, scan.frames, curves))
    except InputError:
        return True
    with np.errstate(all="ignore"):
        moved = np.abs(found / sound - 1)[np.isfinite(sound)]
    return bool(moved.size and np.mean(~(moved <= _HARMLESS)) > _FEW_REGIONS)


def _shows(frames: Frames, curve: Array, jump: Jump) -> bool:
    """Whether a curve has the jump too. A reference from another file may not."""
    first, intervals = jump.frames.start, np.diff(frames.mid)
    # The curve's own trend can be as large as a small step, so it is taken from both sides.
    with np.errstate(all="ignore"):
        rates = np.pad(np.diff(np.log(curve)) / intervals, 1, constant_values=np.nan)
    beside = rates[[first - 1, first + 1]]
    beside = beside[np.isfinite(beside)]
    rate = beside.mean() if beside.size else 0
    expected, after = curve[first - 1] * np.exp(rate * intervals[first - 1]), curve[first]
    return not jump.lasting or bool(abs(after - jump.factor * expected) < abs(after - expected))


def main_outcome(model: Model, curves: Array) -> Array:
    """The main result, with a binding potential as a ratio so that 0 is no special case."""
    name = next(iter(model.results))
    return np.asarray(model.fit(curves, backend="numpy")[name] + (name == "BPND"))


def _described(scan: Scan, jump: Jump) -> str:
    first, last = (scan.window.start + frame + 1 for frame in (jump.frames[0], jump.frames[-1]))
    if jump.lasting:
        where = f"From frame {first} on"
    else:
        where = f"In frame {first}" if first == last else f"In frames {first} to {last}"
    start = scan.frames.start[jump.frames.start]
    curves = "the whole image" if scan.voxels else "every region"
    if jump.factor > _FROM_NOTHING:
        return f"{where}, at {start:.3g} min, {curves} jumps at once from nothing."
    verb = "jumps" if jump.factor > 1 else "drops"
    return (
        f"{where}, at {start:.3g} min, {curves} {verb} at once to "
        f"{max(jump.factor, 0):.0%} of what the frames nearby imply."
    )


CURVE_CHECKS: list[ScanCheck | ModelCheck] = [
    ScanCheck("timing", _timing_fault),
    ModelCheck("jump", find_jump),
]
