"""The check that a line is good enough across the gaps between a scan's frames."""

from functools import partial

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError
from gpukin.core.frames import Frames
from gpukin.models.model import Model
from gpukin.scan.checks.check import Fault, ModelCheck, ScanCheck
from gpukin.scan.checks.of_curves import main_outcome
from gpukin.scan.contents import Scan

_LONG = 0.5  # of the time since injection: no curve bends much within a shorter gap
_SHORTEST = 2  # minutes: a shorter gap holds too little of any integral
_NEARBY = 1.5  # frames within this factor in time show a curve's slope beside a gap
_FEWEST = 3  # frames for a slope
_PIECES = 12  # the frames that fill a gap
_MOST_DOUBT = 0.05  # of the outcome. On real curves, a smooth course shows only part of the error


def _find_gap(scan: Scan, model: Model) -> Fault | None:
    frames = scan.frames
    long = frames.gap[1:] > np.maximum(_LONG * frames.end[:-1], _SHORTEST)
    following = np.flatnonzero(long & (frames.mid[:-1] > 0)) + 1
    if not following.size:
        return None
    places = np.repeat(following, _PIECES)
    width = frames.gap[places] / _PIECES
    start = frames.end[places - 1] + width * np.tile(np.arange(_PIECES), len(following))

    def filled(curve: Array) -> Array:
        times = (start + width / 2).reshape(-1, _PIECES)
        courses = list(map(partial(_course, frames, curve), following, times))
        return np.insert(curve.astype(float), places, np.concatenate(courses))

    timing = np.insert(frames.start, places, start), np.insert(frames.duration, places, width)
    whole = {"frames": Frames(*timing, frames.half_life)}
    arrays = {"weights": np.insert(model.weights, places, 0)}
    if (reference := getattr(model, "reference", None)) is not None:
        arrays["reference"] = filled(reference)
    try:
        smooth = main_outcome(model.changed(**whole, **arrays), filled(scan.high_binding))
    except InputError:
        return None
    with np.errstate(all="ignore"):
        moved = float(smooth / main_outcome(model, scan.high_binding) - 1)
    if not abs(moved) > _MOST_DOUBT:
        return None
    longest = following[np.argmax(frames.gap[following])]
    name = next(iter(model.results)).replace("BPND", "1 + BPND")
    return Fault(
        f"There is no frame from {frames.end[longest - 1]:.3g} to {frames.start[longest]:.3g} min. "
        f"A smooth course there, in place of a straight line, moves {name} by {moved:+.0%}.",
        "Add the missing frames, or use a model that integrates no tissue curve: suvr, patlak, or "
        "a compartment model with blood.",
    )


def _course(frames: Frames, curve: Array, following: int, times: Array) -> Array:
    """The cubic in log time across the gap before a frame that continues the trend on each side."""
    before = np.flatnonzero(frames.mid[:following] > 0)[::-1]
    after = np.arange(following, len(frames))
    (x0, y0, slope0), (x1, y1, slope1) = (_trend(frames, curve, side) for side in (before, after))
    share, chord = (np.log(times) - x0) / (x1 - x0), y1 - y0
    bend0, bend1 = (0 if slope is None else slope * (x1 - x0) - chord for slope in (slope0, slope1))
    bend = share * (1 - share) * ((1 - share) * bend0 - share * bend1)
    return np.asarray(y0 + share * chord + bend)


def _trend(frames: Frames, curve: Array, side: Array) -> tuple[float, float, float | None]:
    """The log time of the first of these frames, with the curve's level there and any slope."""
    x = np.log(frames.mid[side])
    if len(side) < _FEWEST:
        return x[0], curve[side[0]], None
    count = max(_FEWEST, np.count_nonzero(np.abs(x - x[0]) <= np.log(_NEARBY)))
    slope, level = np.polyfit(x[:count] - x[0], curve[side[:count]], 1)
    return x[0], level, slope


GAP_CHECKS: list[ScanCheck | ModelCheck] = [ModelCheck("gap", _find_gap)]
