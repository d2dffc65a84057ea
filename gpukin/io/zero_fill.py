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
_SAMPLE = 5000  # zeros: enough to tell how they cluster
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
    if not has_edges(shape):
        return zero.copy()
    bits = np.packbits(~zero.reshape(shape[::-1]), axis=2)  # eight voxels a step
    between = _enclosed_in_rows(bits) if shape[0] > 1 else np.full_like(bits, 255)
    for axis in (0, 1):
        if bits.shape[axis] > 1:
            between &= enclosed_along(bits, axis)
    return np.unpackbits(~between, axis=2, count=shape[0]).view(bool).ravel()


def _enclosed_in_rows(bits: Array) -> Array:
    """As `enclosed_along`, for the last axis, along which the bits are packed."""
    columns = np.moveaxis(bits, 2, 0).copy()
    before, after = columns.copy(), columns.copy()
    for shift in (1, 2, 4):
        before |= before >> shift
        after |= after << shift
    for step in range(1, len(columns)):
        before[step] |= (before[step - 1] & 1) * np.uint8(255)
        after[-step - 1] |= (after[-step] >> 7) * np.uint8(255)
    return np.ascontiguousarray(np.moveaxis(before & after, 0, 2))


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


class Zeros:
    """The zeros of one volume, among the `live` voxels: those with a value in another frame or map.

    Attributes
    ----------
    outer, inner : ndarray of int
        The live zeros that are open to the edge, and those that are enclosed. The latter show that
        zeros also arise by clipping or rounding.
    """

    def __init__(self, zero: Array, live: Array, shape: tuple[int, ...]) -> None:
        self._zero, self._live, self._shape = zero, live, shape
        self._strides = _strides(shape)
        zeros = np.flatnonzero(zero & live)
        is_open = open_to_edge(zero, shape)[zeros] if zeros.size else np.zeros(0, bool)
        self.outer: Array = zeros[is_open]
        self.inner: Array = zeros[~is_open]

    def fill(self) -> Array:
        """All outer zeros if there is no inner one; or else those in patches beyond chance."""
        if not (self.outer.size and self.inner.size):
            return self.outer
        fewest = self._fewest_in_block()
        reach = math.ceil((math.sqrt(_CORRELATION * fewest) - 1) / 2)
        if reach > _WIDEST_PATCH or len(self.outer) < fewest:
            return self.outer[:0]
        in_patch = np.zeros_like(self._zero)
        for plane in combinations(self._strides, 2):
            for voxels in self._patches(plane, reach, fewest):
                in_patch[voxels] = True
        return np.asarray(self.outer[in_patch[self.outer]])

    def filled_slices(self) -> Array:
        """The fill of a map whose true zeros may form patches of any size.

        Only whole slices at an end of the volume count, and only where the rest of the map shows
        by its scattered zeros that so many together are no chance.
        """
        if not (self.outer.size and self.inner.size):
            return self.outer[:0]
        fewest, volume = self._fewest_in_block(), self._zero.reshape(self._shape, order="F")
        places = np.unravel_index(self.outer, self._shape, order="F")
        filled = np.zeros(len(self.outer), bool)
        for axis in self._strides:
            used = np.flatnonzero(~np.moveaxis(volume, axis, 0).all(axis=(1, 2)))
            for beyond in (places[axis] < used[0], places[axis] > used[-1]):
                if np.bincount(places[axis][beyond], minlength=1).max() >= fewest:
                    filled |= beyond
        return np.asarray(self.outer[filled])

    def _fewest_in_block(self) -> int:
        """How many zeros together chance does not give, by how often inner ones have neighbours."""
        inner = self.inner[:: len(self.inner) // _SAMPLE + 1]
        beside = np.concatenate([inner + stride for stride in self._strides.values()])
        beside = beside[self._live[beside]]
        chance = (np.count_nonzero(self._zero[beside]) + 0.5) / (len(beside) + 5)  # never 0 or 1
        in_a_row = math.log(_FALSE_BLOCKS / len(self.outer)) / math.log(chance)
        return math.ceil(_CORRELATION * in_a_row)

    def _patches(self, plane: tuple[int, int], reach: int, fewest: int) -> Iterator[Array]:
        """The voxels of the squares about outer zeros that are all 0.

        One square in each slice must have enough live voxels. Others there may lie at the rim.
        """
        steps = list(product(range(-reach, reach + 1), repeat=2))
        centres, counts = self.outer, np.ones(len(self.outer), int)
        for step in steps:
            others = self._moved(centres, plane, step)
            counts += self._live[others] & (others != centres)
            still = self._zero[others]
            centres, counts = centres[still], counts[still]
            if not centres.size:
                return
        (across,) = {0, 1, 2} - set(plane)
        slices = np.unravel_index(centres, self._shape, order="F")[across]
        centres = centres[np.isin(slices, slices[counts >= fewest])]
        for step in steps if centres.size else ():
            yield self._moved(centres, plane, step)

    def _moved(self, voxels: Array, plane: tuple[int, int], step: tuple[int, ...]) -> Array:
        """Those that would leave the volume stay where they are."""
        inside, shift = np.ones(len(voxels), bool), 0
        for axis, by in zip(plane, step, strict=True):
            along = voxels // self._strides[axis] % self._shape[axis] + by
            inside &= (along >= 0) & (along < self._shape[axis])
            shift += by * self._strides[axis]
        return np.asarray(voxels + shift * inside)


def has_edges(shape: tuple[int, ...]) -> bool:
    """Whether voxels have neighbours. A single row holds a surface's vertices, in no order."""
    return len(_strides(shape)) > 1


def _strides(shape: tuple[int, ...]) -> dict[int, int]:
    """The step in a flat volume along each axis that has more than one voxel."""
    return {axis: math.prod(shape[:axis]) for axis, size in enumerate(shape) if size > 1}
