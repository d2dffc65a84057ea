"""Adaptive denoising, which measures a scan's own noise and needs no setting."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gpukin.core.arrays import (
    AnyArray,
    Array,
    device_of,
    library,
    like,
    masked_as_nan,
    spans,
    to_host,
)
from gpukin.core.errors import InputError
from gpukin.core.frames import Frames
from gpukin.core.uncertainty import CurveErrors
from gpukin.denoising.components import FEWEST_FRAMES, Components, Unmeasurable, find_components
from gpukin.denoising.neighbourhood import Neighbourhood
from gpukin.denoising.tiles import CHUNK, Tile, columns_of, index_of, tiles_of
from gpukin.denoising.wiener import LEADING, Filtered, WienerFilter
from gpukin.engine.choice import place
from gpukin.engine.task import Progress
from gpukin.forward.noise import noise_level

FEWEST_VOXELS = 400
_VOXELS_PER_FRAME = 5  # at least, for the covariance of the frames
_SAMPLE = 30_000  # voxels: enough for that covariance
_CUBE = 4  # voxels along the edge of the cubes whose mean curves give the components
_NOISE_IMAGES = 2
_HOT, _TISSUE_PERCENTILE = 4, 80  # a hot organ has so many times the activity of that percentile
_HOT_SHARE = 0.005  # of the voxels: a smaller organ does no harm
_SPILL_WIDTH, _SPILL_SHARE = 2.0, 0.02  # which add the four voxels about it into which it spills
_SECONDS_PER_VOXEL = 1.5e-6


@dataclass(frozen=True, eq=False, repr=False)
class Denoised:
    """The result of `denoise_adaptive`.

    Attributes
    ----------
    values : NumPy or CuPy array
        The denoised data as float32, in the shape, the units and the array library of the input.
    noise : ndarray, shape (frames,)
        The measured standard deviation of a typical voxel in each frame, in the same units. It is
        NaN for a frame that was left as it is.
    level : float
        The noise as one number: a voxel's standard deviation over the mean activity, in a frame of
        5 minutes at 30 minutes. For example, 0.1 is 10%. It is NaN if nothing was removed.
    note : str
        Why nothing was removed, or the empty string.
    """

    values: AnyArray
    noise: Array
    level: float
    note: str
    errors: tuple[CurveErrors, ...] = ()
    """The errors of the curves, for each part of the mask that was denoised."""

    @classmethod
    def unchanged(cls, curves: AnyArray, note: str) -> "Denoised":
        """The result for curves of shape (frames, voxels) whose noise cannot be measured."""
        return cls(curves, np.full(len(curves), np.nan), np.nan, note)

    @property
    def summary(self) -> str:
        """A sentence on what was done."""
        if self.note:
            return f"The image was not denoised, as {self.note}."
        return f"The image was denoised. Its noise was {self.level:.1%}."

    def __repr__(self) -> str:
        return f"<Denoised: {self.summary}>"


def denoise_adaptive(
    image: AnyArray, frames: Frames, mask: AnyArray = None, backend: str = "auto"
) -> Denoised:
    """Remove the noise of a dynamic image, as `gpukin fit --denoise adaptive` does.

    It measures the noise of each frame, its level about each voxel and its correlation in space.
    It needs no model, labels or voxel size. It leaves the image as it is, and says why, if that
    has no noise, under 10 frames, or under 400 voxels.

    Parameters
    ----------
    image : NumPy or CuPy array, shape (x, y, z, frames)
        Decay-corrected activity. A voxel with a NaN, infinite or masked frame, or with 0 in every
        frame, is not used and is not changed.
    frames : Frames
        The scan's timing.
    mask : array of bool, shape (x, y, z), optional
        The voxels to denoise. The others are not used and are not changed. The default is all.
    backend : {"auto", "cuda", "cpu", "numpy"}
        Where to compute.

    Returns
    -------
    Denoised
        The denoised image, as `values`, and the noise that was measured.
    """
    if not isinstance(frames, Frames):
        raise InputError(f"frames must be a gpukin.Frames, not {type(frames).__name__}.")
    image = masked_as_nan(image)
    if image.ndim != 4 or image.shape[3] != len(frames) or image.dtype.kind not in "fiu":
        raise InputError(
            f"the image must be numbers of shape (x, y, z, {len(frames)}), not {image.shape}."
        )
    mask = np.ones(image.shape[:3], bool) if mask is None else to_host(mask) > 0
    if mask.shape != image.shape[:3]:
        raise InputError(f"the mask's shape is {mask.shape}, but the image's is {image.shape[:3]}.")
    with device_of(image):
        values = image.T.astype(np.float32, order="C")
        flat, places = values.reshape(len(frames), -1), like(np.flatnonzero(mask.T), image)
        found = denoise_curves(flat.take(places, axis=1), mask.T, frames, backend=backend)
        flat[:, places] = found.values
    return Denoised(values.T, found.noise, found.level, found.note)


def denoise_curves(
    curves: AnyArray,
    mask: Array,
    frames: Frames,
    usable: Array | None = None,
    backend: str = "auto",
    progress: Progress | None = None,
) -> Denoised:
    """As `denoise_adaptive`, for float32 curves of shape (frames, voxels of a 3D mask in C order).

    Only the frames that `usable` marks are used and changed.
    """
    numbers = np.arange(len(frames)) if usable is None else np.flatnonzero(usable)
    if len(numbers) < FEWEST_FRAMES:
        return Denoised.unchanged(
            curves, f"under {FEWEST_FRAMES} frames are too few to measure the noise"
        )
    result, errors, measured = curves.copy(), [], []
    note = "no voxel has any activity"
    for tile in _parts(mask, curves):
        try:
            components, mean, found = _denoise_tile(tile, curves, frames, numbers, backend, result)
        except Unmeasurable as reason:
            note = str(reason)
        else:
            errors.append(found)
            noise = np.full(len(frames), np.nan)
            noise[components.frames] = components.noise
            measured.append((noise, mean))
        if progress:
            progress(int(np.count_nonzero(tile.own)))
    if not errors:
        return Denoised.unchanged(curves, note)
    noise, mean = measured[np.argmax([len(one.curves) for one in errors])]
    return Denoised(result, noise, noise_level(frames, mean, noise), "", tuple(errors))


def _parts(mask: Array, curves: AnyArray) -> Iterator[Tile]:
    """The tiles' voxels that have values. Those of a hot organ are a part of their own.

    Otherwise a full bladder would count as the signal of all the tissue about it.
    """
    fewest = _fewest_voxels(len(curves))
    for tile in tiles_of(mask):
        power = tile.power(curves)
        valid = power > 0
        hot = valid & _in_hot_organ(tile, power)
        if min(np.count_nonzero(hot), np.count_nonzero(valid & ~hot)) >= fewest:
            yield tile.select(hot)
            valid &= ~hot
        yield tile.select(valid)


def _in_hot_organ(tile: Tile, power: Array) -> Array:
    """Whether each voxel lies in or beside one."""
    typical = np.percentile(power[power > 0], _TISSUE_PERCENTILE) if power.any() else 0
    hot = power > _HOT**2 * typical
    if hot.mean() < _HOT_SHARE:
        return np.zeros_like(hot)
    near = Neighbourhood(tile.inside.astype(np.float32), np.full(3, _SPILL_WIDTH))
    share = near.mean(tile.select(hot).inside.ravel().astype(np.float32))
    return np.asarray(share[tile.inside.ravel()] > _SPILL_SHARE)


def _fewest_voxels(frames: int) -> int:
    return max(FEWEST_VOXELS, _VOXELS_PER_FRAME * frames)


def _denoise_tile(
    tile: Tile, curves: AnyArray, frames: Frames, usable: Array, backend: str, result: AnyArray
) -> tuple[Components, Array, CurveErrors]:
    """Write a tile's own curves into `result`. It gives their components, mean and errors."""
    count, fewest = len(tile.columns), _fewest_voxels(len(usable))
    if count < fewest or not tile.own.any():
        raise Unmeasurable(f"under {fewest} voxels have activity, too few to measure the noise")
    sample = to_host(columns_of(curves, tile.columns[:: count // _SAMPLE + 1])).astype(float)
    components = find_components(frames, usable, sample, _cube_means(tile, curves))
    signal, xp = components.signal, library(curves)
    analysis = np.zeros((len(components.frames), len(frames)), np.float32)
    analysis[:, components.frames] = components.analysis
    analysis = like(analysis, curves)

    middle = (signal + len(analysis) - _NOISE_IMAGES) // 2  # neither the most noise nor the least
    rows = xp.empty((signal + _NOISE_IMAGES + 1, count), np.float32)
    for span in spans(count, CHUNK):
        amounts = analysis @ columns_of(curves, tile.columns[span])
        rows[:signal, span] = amounts[:signal]
        rows[signal:-1, span] = amounts[middle : middle + _NOISE_IMAGES]
        rows[-1, span] = xp.square(amounts[signal:]).mean(axis=0)
    rows = place(backend, rows, _SECONDS_PER_VOXEL * curves.shape[1])
    with device_of(rows):
        filtered = WienerFilter(tile.inside, rows[signal:-1], rows[-1])(rows[:signal])

    own = np.flatnonzero(tile.own)
    amounts, synthesis = like(filtered.amounts, curves), like(components.synthesis, curves)
    for span in spans(len(own), CHUNK):
        smooth = synthesis @ columns_of(amounts, own[span])
        places = index_of(tile.columns[own[span]], curves)
        for frame, values in zip(components.frames.tolist(), smooth, strict=True):
            result[frame, places] = values

    return components, sample.mean(axis=1), _errors(tile, len(frames), components, filtered)


def _errors(tile: Tile, frames: int, components: Components, filtered: Filtered) -> CurveErrors:
    """The errors of a tile's own curves, from those of their components."""
    shapes = np.zeros((frames, components.signal))
    shapes[components.frames] = components.synthesis
    values, vectors = np.linalg.eigh(filtered.covariance)
    scale, doubtful, amplitude = (
        to_host(one)[..., tile.own]
        for one in (filtered.error_scale, filtered.doubtful, filtered.amounts[0])
    )
    error = np.sqrt(scale**2 * float(values.sum()) + np.sum(doubtful**2, axis=0))
    return CurveErrors(
        curves=tile.columns[tile.own],
        remaining=float(np.exp(np.mean(np.log(values)))),
        shared=shapes @ (vectors * np.sqrt(values)),
        scale=scale,
        shapes=shapes[:, :LEADING],
        amounts=doubtful,
        relative=error / np.maximum(amplitude, error),
    )


def _cube_means(tile: Tile, curves: AnyArray) -> Array:
    """The sums of small cubes over the roots of their counts, so that they have equal noise."""
    z, y, x = (np.arange(size, dtype=np.int32) // _CUBE for size in tile.inside.shape)
    cube = ((z[:, None, None] * (y[-1] + 1) + y[:, None]) * (x[-1] + 1) + x)[tile.inside]
    xp, counts = library(curves), np.bincount(cube)
    cube, places = like(cube.astype(np.intp), curves), index_of(tile.columns, curves)
    sums = np.array([to_host(xp.bincount(cube, frame[places])) for frame in curves])
    return np.asarray(sums[:, counts > 0] / np.sqrt(counts[counts > 0]))
