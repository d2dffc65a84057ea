"""Any array of curves as a matrix, and the mean curves that describe a whole scan."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from gpukin.core.arrays import AnyArray, Array, device_of, masked_as_nan, spans, to_host
from gpukin.core.errors import InputError
from gpukin.core.frames import Frames
from gpukin.forward.weights import poisson_weights

_REGIONS = 200  # fewer curves than this are taken to be regions, whose noise is slight
_SAMPLE = 10_000  # curves: enough for the level of tissue
_LARGEST_ORGAN = 600_000  # mm³: more than a full bladder, and half a brain
_HOT_SHARE = 0.25  # nor is a hot organ more than this share of all that has activity
_CLEAR = 4  # standard deviations of noise, above which a value is activity
_FAINTEST = 0.002  # of the hottest values: anything fainter is scatter
_HOT = 4
"""Blood flow limits uptake, so however strongly a tissue binds, it stays under this many times the
peak of typical tissue."""
_HOT_IF_LATE = 25  # the same for a scan that starts after that peak
_MAY_BE_BRAIN, _BRAIN = 0.03, 12
"""An animal's brain can be as small a share of the image as this, and as many times as active as
the muscle about it. So what is larger and fainter is no hot organ, unless a reference shows it."""
_FILLING = 0.25
"""A bladder's early mean is under this share of its late one; and that ratio is under this share
of typical tissue's, which an infusion also makes small."""
_FEWEST = 20  # voxels in a mean curve
_BINDS = 1.5  # times the reference's late uptake: anything less says little about k2'
_MAY_BE_GLAND = 2.5
"""Few tracers lift any part of the brain to this many times the reference's peak. Those that do
look like a gland, which SRTM also fits well and with an ordinary R1."""
_LEVELS, _LEVELS_SAMPLE = 6, 50_000  # levels of binding, and the voxels that fill them
TYPICAL_VOXEL = 8.0
"""The cubic millimetres of a voxel whose size is not known."""


def flatten(frames: Frames, tacs: AnyArray) -> tuple[AnyArray, tuple[int, ...], Literal["C", "F"]]:
    """Curves as (frames, curves), a view where possible, with the shape and order to restore."""
    tacs = masked_as_nan(tacs)
    if tacs.dtype.kind not in "fiu":
        raise InputError(f"curves must hold real numbers, not {tacs.dtype}.")
    if tacs.ndim == 0 or tacs.shape[-1] != len(frames):
        raise InputError(
            f"curves must have shape (..., {len(frames)}), with frames last, not {tacs.shape}."
        )
    order: Literal["C", "F"] = "F" if tacs.ndim > 2 and tacs.strides[0] < tacs.strides[-2] else "C"
    with device_of(tacs):  # a reshape may copy
        curves = tacs.reshape((tacs.size // len(frames), len(frames)), order=order).T
    return curves, tacs.shape[:-1], order


def tissue_level(sample: Array, noise: Array | float, volume: float) -> float:
    """A value that is high for tissue, but that no bladder or gland is large enough to decide.

    Each value of the `sample` stands for a `volume` in mm³, and has this standard deviation.
    """
    active = np.sort(sample[sample > np.maximum(_CLEAR * noise, 0)])
    if not active.size:
        return np.inf
    active = active[active >= _FAINTEST * active[int(0.98 * len(active))]]
    return float(active[-1 - int(min(_HOT_SHARE * len(active), _LARGEST_ORGAN / volume))])


def ordinary_tissue(
    frames: Frames,
    tacs: AnyArray,
    reference: Array | None = None,
    voxel_volume: float = TYPICAL_VOXEL,
) -> tuple[Array, Array]:
    """Whether each curve is one of ordinary tissue, and whether it is one of a hot organ.

    A curve that is not finite, or is 0 throughout, is neither. A hot organ has far more activity
    than blood flow brings to tissue, or it fills late, as a bladder does. The `reference` curve
    is known to be of tissue.
    """
    curves = to_host(flatten(frames, tacs)[0])
    with np.errstate(invalid="ignore", over="ignore"):
        early, late, whole = _means_over(frames, curves, [(0, 1 / 4), (1 / 2, 1), (0, 1)])
    usable = np.isfinite(whole) & (whole != 0)
    step = np.count_nonzero(usable) // _SAMPLE + 1
    chosen = np.flatnonzero(usable)[::step]
    if len(frames) < 3 or not chosen.size:
        return usable, np.zeros_like(usable)

    sample = curves[:, chosen].astype(float)
    octaves = [(end / 2, end) for end in (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)]
    peaks = _means_over(frames, sample, octaves).max(axis=0)
    # The error of a whole scan's mean, from the scatter of its later frames about their trend.
    scatter = np.abs(np.diff(sample[(len(frames) - 3) // 2 :], 2, axis=0)).mean(axis=0) / 2
    has_signal = whole[chosen] > _CLEAR * scatter / np.sqrt(len(frames) / 2)
    level = tissue_level(peaks[has_signal], 0, step * voxel_volume)
    if reference is not None:
        level = max(level, _means_over(frames, reference[:, None], octaves).max())
    highest = np.maximum(early, late)
    hot = usable & (highest > level * (_HOT if frames.has_uptake else _HOT_IF_LATE))
    is_large = np.count_nonzero(hot[chosen]) > _MAY_BE_BRAIN * np.count_nonzero(has_signal)
    if reference is None and is_large and np.median(highest[hot]) < _BRAIN * level:
        hot[:] = False
    typical = chosen[has_signal & (peaks <= level) & (peaks > level / _HOT)]
    if typical.size and frames.has_uptake:
        ratio = np.median(early[typical] / np.maximum(late[typical], _FAINTEST * level))
        hot |= (late > level) & (early < _FILLING * min(ratio, 1) * late)
    return usable & ~hot, usable & hot


def _means_over(frames: Frames, curves: Array, periods: list[tuple[float, float]]) -> Array:
    """The means of curves (frames, curves) over periods, given as shares of the time scanned."""
    edges = np.append(0, np.cumsum(frames.duration)) / frames.duration.sum()
    weights = np.array([np.diff(np.clip(edges, *period)) / np.ptp(period) for period in periods])
    return np.asarray(weights.astype(np.result_type(curves, np.float32)) @ curves)


def mean_curve(frames: Frames, tacs: AnyArray, among: Array | None = None) -> Array:
    """The mean of the curves, of shape (..., frames), that are those of ordinary tissue.

    `among` says which those are, if `ordinary_tissue` has been asked already.
    """
    curves = to_host(flatten(frames, tacs)[0])
    among = ordinary_tissue(frames, curves.T)[0] if among is None else among
    total = np.zeros(len(frames))
    for span in spans(curves.shape[1], 1 << 14):
        chunk = curves[:, span] if among[span].all() else curves[:, span][:, among[span]]
        total += chunk.sum(axis=1, dtype=float)
    if not total.max() > 0:
        raise InputError("no curve is finite in every frame and has activity.")
    return np.asarray(total / np.count_nonzero(among))


def counts_weights(frames: Frames, tacs: AnyArray) -> Array:
    """Weight the frames for Poisson noise: duration x decay / the mean of all the curves.

    Parameters
    ----------
    frames : Frames
        The scan's timing.
    tacs : array, shape (..., frames)
        All the curves of the scan.

    Returns
    -------
    ndarray, shape (frames,)
        Weights to pass to a model.
    """
    return poisson_weights(frames, mean_curve(frames, tacs))


def high_binding_curve(frames: Frames, tacs: AnyArray, among: Array | None = None) -> Array:
    """Average the curves with the most activity in the second half of the scan.

    It takes the top 2% of voxels (at least 20), or the top 10% of fewer than 200 regions.
    Choosing voxels by their own noisy values would lift the curve's tail and bias k2'. So each
    late frame is averaged over the voxels that rank highest in the alternate late frames.
    The curves of a hot organ, such as the bladder or a gland, are left out.

    Parameters
    ----------
    frames : Frames
        The scan's timing.
    tacs : array, shape (..., frames)
        All the curves of the scan.
    among : ndarray of bool, shape (curves,), optional
        For `tacs` of shape (curves, frames), the ones to choose from, hot or not.

    Returns
    -------
    ndarray, shape (frames,)
        The mean curve, in the units of `tacs`.
    """
    curves = to_host(flatten(frames, tacs)[0])
    tissue = ordinary_tissue(frames, curves.T)[0] if among is None else among
    count = int(tissue.sum())
    are_voxels = count >= _REGIONS
    count = max(count // 50, _FEWEST) if are_voxels else max(count // 10, 1)

    def mean_of_top(uptake: Array) -> Array:
        top = np.sort(np.argpartition(np.where(tissue, -uptake, np.inf), count - 1)[:count])
        return mean_curve(frames, curves[:, top].T, tissue[top])

    return _by_late_uptake(frames, curves, mean_of_top, are_voxels)


def binds_clearly(frames: Frames, curve: Array, reference: Array) -> bool:
    """Whether a curve ends far enough above the reference to give k2'."""
    late = _late_frames(frames)
    return bool(_uptake(frames, curve, late) > _BINDS * _uptake(frames, reference, late))


def lesser_binding_curves(
    frames: Frames, tacs: AnyArray, reference: Array, high: Array, among: Array | None = None
) -> Array:
    """If the `high` curve may be a gland's, the curves (levels, frames) to compare it with.

    They are the means at each level of late uptake, from clear binding to half that of `high`.
    """
    late = _late_frames(frames)
    least, most = _BINDS * _uptake(frames, reference, late), _uptake(frames, high, late) / 2
    if high.max() < _MAY_BE_GLAND * reference.max() or not 0 < least < most:
        return np.empty((0, len(frames)))
    curves = to_host(flatten(frames, tacs)[0])
    tissue = np.flatnonzero(ordinary_tissue(frames, curves.T)[0] if among is None else among)
    sample = curves[:, tissue[:: len(tissue) // _LEVELS_SAMPLE + 1]]
    are_voxels = len(tissue) >= _REGIONS
    edges = np.geomspace(least, most, _LEVELS + 1)

    def mean_of_levels(uptake: Array) -> Array:
        members = np.digitize(uptake, edges) == np.arange(1, len(edges))[:, None]
        counts = members.sum(axis=1, keepdims=True)
        enough = counts >= (_FEWEST if are_voxels else 1)
        return np.asarray(members @ sample.T / np.where(enough, counts, np.nan))

    means = _by_late_uptake(frames, sample, mean_of_levels, are_voxels)
    return np.asarray(means[np.isfinite(means).all(axis=1)])


def _late_frames(frames: Frames) -> Array:
    return np.flatnonzero(frames.after(min(frames.end[-1] / 2, frames.mid[-2:][0])))


def _uptake(frames: Frames, curves: Array, chosen: Array) -> Array:
    """The mean of curves (frames, ...) over the chosen frames."""
    shares = frames.duration[chosen] / frames.duration[chosen].sum()
    with np.errstate(invalid="ignore", over="ignore"):
        return np.asarray(sum(float(s) * curves[i] for s, i in zip(shares, chosen, strict=True)))


def _by_late_uptake(
    frames: Frames, curves: Array, mean_of: Callable[[Array], Array], are_noisy: bool
) -> Array:
    """Means of curves that are chosen by late uptake; no frame's noise chooses its own curves."""
    late = _late_frames(frames)
    if not are_noisy or len(late) < 2:
        return mean_of(_uptake(frames, curves, late))
    even, odd = late[::2], late[1::2]
    by_even, by_odd = (mean_of(_uptake(frames, curves, half)) for half in (even, odd))
    means: Array = (by_even + by_odd) / 2
    means[..., even] = by_odd[..., even]
    means[..., odd] = by_even[..., odd]
    return means
