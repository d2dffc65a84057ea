"""Tell the zeros that fill the space outside a field of view from zeros that were measured.

Fill is a block of zeros that reaches the volume's edge. Volumes here are flat boolean arrays in
the file's order, with x fastest, and sets of voxels are indices into them.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations, product

import numpy as np
from isal import isal_zlib

from gpukin.core.arrays import Array

_FALSE_BLOCKS = 0.01  # how many blocks chance may give in one volume
_CORRELATION = 1.5  # noise is correlated, so a block needs this many times the voxels
_WIDEST_PATCH = 10  # voxels from the centre: zeros that need more are too common to judge


class ZeroRecord:
    """Where each frame of a scan is 0, as compressed bits, gathered while the scan is streamed."""

    def __init__(self) -> None:
        self.first_frame = 0
        """The number in the whole scan of the first frame that is now being read."""
        self._slabs: dict[int, list[tuple[int, bytes]]] = defaultdict(list)

    def add(self, frame: int, zero: Array) -> None:
        """Record the next slab of a frame."""
        bits = isal_zlib.compress(np.packbits(zero).data, 0)
        self._slabs[self.first_frame + frame].append((len(zero), bits))

    def in_all(self, *frames: int) -> Array:
        """The voxels that are 0 in every one of these frames."""
        parts = []
        for slabs in zip(*(self._slabs[frame] for frame in frames), strict=True):
            bits = (np.frombuffer(isal_zlib.decompress(one), np.uint8) for _, one in slabs)
            common = next(bits).copy()
            for one in bits:
                common &= one
            parts.append(np.unpackbits(common, count=slabs[0][0]))
        return np.concatenate(parts).view(bool)


def open_to_edge(zero: Array, shape: tuple[int, ...]) -> Array:
    """The zeros from which a straight run of zeros leads along an axis to the volume's edge.

    A field of view is convex, so all that lies outside it is found.
    """
    if sum(size > 1 for size in shape) < 2:  # a surface, whose vertices have no order
        return zero.copy()
    measured = ~zero.reshape(shape[::-1])
    bits = np.packbits(measured, axis=2)
    between = np.full_like(bits, 255)
    for axis in (0, 1):
        if bits.shape[axis] > 1:
            between &= enclosed_along(bits, axis)
    enclosed = np.unpackbits(between, axis=2, count=shape[0]).view(bool)
    if shape[0] > 1:
        inner = enclosed & ~measured
        lines = inner.any(axis=2)
        rows, along = measured[lines], np.arange(shape[0])
        first, last = rows.argmax(axis=1), shape[0] - 1 - rows[:, ::-1].argmax(axis=1)
        within = (along >= first[:, None]) & (along <= last[:, None])
        enclosed[lines] &= within & rows.any(axis=1)[:, None]
    return np.asarray(~enclosed.ravel())


def enclosed_along(core: Array, axis: int) -> Array:
    """Whether each voxel, or each bit, has some of the core on both sides along an axis."""
    before, after = (np.moveaxis(core.copy(order="K"), axis, 0) for _ in range(2))
    for step in range(1, len(before)):
        before[step] |= before[step - 1]
        after[-step - 1] |= after[-step]
    return np.moveaxis(before & after, 0, axis)


def joined_to_edge(zero: Array, shape: tuple[int, ...]) -> Array:
    """The zeros from which any path of zeros leads to the volume's edge."""
    reached = open_to_edge(zero, shape)
    waiting = np.flatnonzero(zero & ~reached)  # none is at the edge, so each has its neighbours
    while waiting.size:
        beside = np.zeros(len(waiting), bool)
        for stride in _strides(shape).values():
            beside |= reached[waiting - stride] | reached[waiting + stride]
        if not beside.any():
            break
        reached[waiting[beside]] = True
        waiting = waiting[~beside]
    return reached


def filled_voxels(zero: Array, live: Array, shape: tuple[int, ...]) -> Array:
    """The indices of the `live` voxels that are fill in one volume.

    Live voxels have a value in some other frame or map. Where none of them is an enclosed zero,
    every one that is open to the edge is fill. Otherwise zeros also arise by clipping or rounding,
    and only those count that lie in a flat patch too large for chance.
    """
    outer, inner = _outer_and_inner(zero, live, shape)
    if not (outer.size and inner.size):
        return outer
    fewest = _fewest_in_block(zero, live, inner, len(outer), shape)
    reach = math.ceil((math.sqrt(_CORRELATION * fewest) - 1) / 2)
    if reach > _WIDEST_PATCH:
        return outer[:0]
    in_patch = np.zeros_like(zero)
    for plane in combinations(_strides(shape), 2):
        for voxels in _patches(zero, live, outer, shape, plane, reach, fewest):
            in_patch[voxels] = True
    return np.asarray(outer[in_patch[outer]])


def filled_slices(zero: Array, live: Array, shape: tuple[int, ...]) -> Array:
    """As `filled_voxels`, for a map whose true zeros may form patches of any size.

    Only whole slices at an end of the volume count, where the rest of the map shows by its
    scattered zeros that so many together are no chance.
    """
    outer, inner = _outer_and_inner(zero, live, shape)
    if not (outer.size and inner.size):
        return outer[:0]
    fewest = _fewest_in_block(zero, live, inner, len(outer), shape)
    volume, places = zero.reshape(shape, order="F"), np.unravel_index(outer, shape, order="F")
    filled = np.zeros(len(outer), bool)
    for axis in _strides(shape):
        used = np.flatnonzero(~np.moveaxis(volume, axis, 0).all(axis=(1, 2)))
        for beyond in (places[axis] < used[0], places[axis] > used[-1]):
            if np.bincount(places[axis][beyond], minlength=1).max() >= fewest:
                filled |= beyond
    return np.asarray(outer[filled])


def _outer_and_inner(zero: Array, live: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """The live zeros that are open to the edge, and the others."""
    zeros = np.flatnonzero(zero & live)
    is_open = open_to_edge(zero, shape)[zeros] if zeros.size else np.zeros(0, bool)
    return zeros[is_open], zeros[~is_open]


def _fewest_in_block(
    zero: Array, live: Array, inner: Array, places: int, shape: tuple[int, ...]
) -> int:
    """How many zeros together chance does not give at any of so many places.

    The chance that one zero has another beside it is measured on the enclosed zeros, `inner`.
    """
    beside = np.concatenate([inner + stride for stride in _strides(shape).values()])
    beside = beside[live[beside]]
    chance = (np.count_nonzero(zero[beside]) + 0.5) / (len(beside) + 5)  # never 0 or 1
    return math.ceil(_CORRELATION * math.log(_FALSE_BLOCKS / places) / math.log(chance))


def _patches(
    zero: Array,
    live: Array,
    centres: Array,
    shape: tuple[int, ...],
    plane: tuple[int, int],
    reach: int,
    fewest: int,
) -> Iterator[Array]:
    """The voxels of the squares about any `centres` that are all 0, with enough live voxels."""
    strides = _strides(shape)
    steps = list(product(range(-reach, reach + 1), repeat=2))

    def moved(voxels: Array, step: tuple[int, ...]) -> Array:
        """Those that would leave the volume stay where they are."""
        inside, shift = np.ones(len(voxels), bool), 0
        for axis, by in zip(plane, step, strict=True):
            along = voxels // strides[axis] % shape[axis] + by
            inside &= (along >= 0) & (along < shape[axis])
            shift += by * strides[axis]
        return np.asarray(voxels + shift * inside)

    counts = np.ones(len(centres), int)
    for step in steps:
        others = moved(centres, step)
        counts += live[others] & (others != centres)
        centres, counts = centres[zero[others]], counts[zero[others]]
        if not centres.size:
            return
    centres = centres[counts >= fewest]
    for step in steps if centres.size else ():
        yield moved(centres, step)


def _strides(shape: tuple[int, ...]) -> dict[int, int]:
    """The step in a flat volume along each axis that has more than one voxel."""
    return {axis: math.prod(shape[:axis]) for axis, size in enumerate(shape) if size > 1}
