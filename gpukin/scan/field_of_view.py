"""The voxels of a scan that lie outside its field of view, in every frame or only in some."""

from collections.abc import Iterator, Sequence

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.frames import Frames
from gpukin.io.zero_fill import ZeroRecord, Zeros, has_edges, joined_to_edge

_ARRIVAL = 3  # minutes from injection, until which the tracer may not have reached a tissue
_ARRIVED = 0.05  # of its peak: before a typical voxel has this, a frame's zeros are true
_SUDDEN = 0.5  # of the typical share of the peak: voxels that start so high did not start from 0
_SAMPLE = 2000  # voxels: enough for a typical curve
_NEAR = 6  # frames on each side, whose largest step from the typical curve bounds the noise
_CLEAR = 2  # times that step, above which a vertex is not clipped to 0
_FEW = 30  # zeros in a frame: so few can all lie on the head's surface by chance
_CHUNK = 1 << 18  # voxels whose curves are copied at once: at first a whole body may be 0


def mark_lost(
    curves: Sequence[Array],
    masks: Sequence[Array],
    record: ZeroRecord,
    frames: Frames,
    shape: tuple[int, ...],
) -> Array:
    """Find the voxels that are zero fill in any frame, as a flat mask.

    `curves` has an array (frames, voxels) for each flat mask. In those, a voxel that is lost in
    only some frames gets NaN for its zeros. One that is 0 in all stays so, and has no signal.
    """
    lost, arrays = np.zeros_like(masks[0]), [array for array in curves if array.size]
    if not arrays:
        return lost
    typical, early = typical_curve(arrays), frames.start < _ARRIVAL
    arrived = ~early | np.logical_or.accumulate(typical >= _ARRIVED * typical.max())
    counts = {
        frame: sum(np.count_nonzero(array[frame] == 0) for array in arrays)
        for frame in np.flatnonzero(arrived).tolist()
    }
    if not any(counts.values()):
        return lost

    selected, empty = np.logical_or.reduce(masks), record.in_all(*range(len(frames)))
    if empty_count := np.count_nonzero(empty & selected):
        lost = joined_to_edge(empty, shape) & selected
    suspects = [frame for frame, count in counts.items() if count > empty_count]
    if not suspects:
        return lost

    places = [(one, np.flatnonzero(m)) for one, m in zip(curves, masks, strict=True) if one.size]
    left = np.zeros_like(lost)
    for frame, filled in _fill_by_frame(record, suspects, selected & ~empty, shape):
        if not has_edges(shape):
            filled = filled[_cannot_be_noise(_curves_at(places, filled), frame, typical)]
        for some in np.array_split(filled, len(filled) // _CHUNK + 1):
            if early[frame]:
                some = some[~_not_yet_reached(_curves_at(places, some), frame, typical)]
            left[some] = True
    for array, voxels in places:
        columns = np.flatnonzero(left[voxels])
        array[:, columns] = np.where(array[:, columns] == 0, np.nan, array[:, columns])
    return np.asarray(lost | left)


def _fill_by_frame(
    record: ZeroRecord, frames: list[int], live: Array, shape: tuple[int, ...]
) -> Iterator[tuple[int, Array]]:
    """Each of these frames that has fill, with its voxels."""
    doubtful, is_clipped = [], False
    for frame in frames:
        zero = record.in_all(frame)
        if zero.all():  # an empty frame has no field of view
            continue
        zeros = Zeros(zero, live, shape)
        is_clipped |= bool(zeros.inner.size)
        if not zeros.inner.size and len(zeros.outer) < _FEW:
            doubtful.append((frame, zeros.outer))
        elif (filled := zeros.fill()).size:
            yield frame, filled
    if not is_clipped:
        yield from doubtful


def _cannot_be_noise(curves: Array, frame: int, typical: Array) -> Array:
    """For vertices, which show no blocks: whether each should be far above 0 in this frame."""
    measured = np.isfinite(curves) & (curves != 0)
    expected = np.where(measured, typical[:, None], 0)
    values = np.where(measured, curves, 0)
    scale = values.sum(axis=0) / np.maximum(expected.sum(axis=0), np.finfo(float).tiny)
    steps = np.abs(np.diff(values - scale * expected, axis=0))
    near = steps[max(frame - _NEAR, 0) : frame + _NEAR]
    return np.asarray(scale * typical[frame] > _CLEAR * near.max(axis=0, initial=0))


def typical_curve(curves: Sequence[Array]) -> Array:
    """The upper quartile of arrays (frames, voxels), which no fill or hot organ decides."""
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
    unreached = np.asarray(~curves[: frame + 1].any(axis=0))
    if frame + 1 == len(curves):
        return unreached
    starting = unreached & (curves[frame + 1] != 0) & np.isfinite(curves).all(axis=0)
    if starting.any():
        mean = curves[:, starting].mean(axis=1)
        if mean[frame + 1] * typical.max() >= _SUDDEN * typical[frame + 1] * mean.max():
            return np.zeros_like(unreached)
    return unreached
