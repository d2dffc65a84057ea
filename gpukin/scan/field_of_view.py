"""The voxels of a scan that lie outside its field of view, in every frame or only in some."""

from collections.abc import Sequence

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.frames import Frames
from gpukin.io.zero_fill import ZeroRecord, filled_voxels, joined_to_edge

_ARRIVAL = 3  # minutes from injection, until which the tracer may not have reached a tissue
_ARRIVED = 0.05  # of its peak: before a typical voxel has this, a frame's zeros are true
_SUDDEN = 0.5  # of the typical share of the peak: voxels that start so high did not start from 0
_SAMPLE = 2000  # voxels: enough for a typical curve
_SCATTERED = 0.01  # the share of zeros above which an early frame of a surface is only noisy


def mark_lost(
    curves: Sequence[Array],
    masks: Sequence[Array],
    zeros: ZeroRecord,
    frames: Frames,
    shape: tuple[int, ...],
) -> Array:
    """Find the voxels that are zero fill in any frame, as a flat mask.

    `curves` has an array (frames, voxels) for each flat mask. In those, a voxel that is lost in
    only some frames gets NaN for its zeros. One that is 0 in all stays so, and has no signal.
    """
    lost = np.zeros_like(masks[0])
    held = [(array, mask) for array, mask in zip(curves, masks, strict=True) if array.size]
    if not held:
        return lost
    typical = _typical_curve([array for array, _ in held])
    early = frames.start < _ARRIVAL
    arrived = ~early | np.logical_or.accumulate(typical >= _ARRIVED * typical.max())
    judged = np.flatnonzero(arrived).tolist()
    suspects = [f for f in judged if any((array[f] == 0).any() for array, _ in held)]
    if not suspects:
        return lost

    selected = np.logical_or.reduce(masks)
    empty = zeros.in_all(*range(len(frames)))
    if (empty & selected).any():
        lost = joined_to_edge(empty, shape) & selected
    live, left = selected & ~empty, np.zeros_like(lost)
    known_zeros = np.count_nonzero(empty & selected)
    places = [(array, np.flatnonzero(mask)) for array, mask in held]
    for frame in suspects:
        if sum(np.count_nonzero(array[frame] == 0) for array, _ in held) == known_zeros:
            continue
        zero = zeros.in_all(frame)
        if zero.all() or not (zero & live & ~left).any():  # an empty frame has no field of view
            continue
        filled = filled_voxels(zero, live, shape)
        if early[frame] and filled.size:
            is_surface = sum(size > 1 for size in shape) < 2
            if is_surface and len(filled) > _SCATTERED * np.count_nonzero(live):
                continue
            filled = filled[~_not_yet_reached(_curves_at(places, filled), frame, typical)]
        left[filled] = True
    for array, voxels in places:
        columns = np.flatnonzero(left[voxels])
        array[:, columns] = np.where(array[:, columns] == 0, np.nan, array[:, columns])
    return np.asarray(lost | left)


def _typical_curve(curves: Sequence[Array]) -> Array:
    """The upper quartile of each frame, which neither fill nor a hot organ decides."""
    step = sum(array.shape[1] for array in curves) // _SAMPLE + 1
    sample = np.hstack([array[:, ::step] for array in curves])
    sample = sample[:, np.isfinite(sample).all(axis=0) & sample.any(axis=0)]
    return np.percentile(sample, 75, axis=1) if sample.size else np.zeros(len(sample))


def _curves_at(places: Sequence[tuple[Array, Array]], wanted: Array) -> Array:
    """The curves of some voxels, from arrays that each come with their voxels' indices."""
    found = np.empty((len(places[0][0]), len(wanted)), np.float32)
    for array, voxels in places:
        columns = np.minimum(np.searchsorted(voxels, wanted), len(voxels) - 1)
        own = voxels[columns] == wanted
        found[:, own] = array[:, columns[own]]
    return found


def _not_yet_reached(curves: Array, frame: int, typical: Array) -> Array:
    """Whether each curve has been 0 until an early frame only because its tracer comes late.

    Tissue then rises from nothing, whereas a voxel that enters the field of view starts at once
    at the level of the others. One that is still 0 in the next frame is judged there.
    """
    unreached: Array = ~curves[: frame + 1].any(axis=0)
    if frame + 1 == len(curves):
        return unreached
    starting = unreached & (curves[frame + 1] != 0) & np.isfinite(curves).all(axis=0)
    if starting.any():
        mean = curves[:, starting].mean(axis=1)
        if mean[frame + 1] * typical.max() >= _SUDDEN * typical[frame + 1] * mean.max():
            return np.asarray(unreached & ~starting)
    return unreached
