"""The best fit by a grid of members, at each of some delays. Twin of kernels/delay_grid.cuh."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from gpukin.core.arrays import Array
from gpukin.solvers.projection import MIN_SINE_SQUARED, TINY, matvec
from gpukin.solvers.sheet import DELAY_LIMIT, VALUE, Sheet, Unit

_NODES = 31
_SWEPT = 20  # of the coordinates: the later ones hold detail that no start depends on
_OFF_PEAK = 1.5  # a delay that is no peak of the profile ranks as if its rss were this much larger
_NEIGHBOURS = 1  # on each side of a start, which are not tried as well


class DelayGrid:
    """`points` members at each delay. A pair holds one of the first `slower`, if there are any."""

    def __init__(self, sheet: Sheet, members: int, points: int, slower: int) -> None:
        self._sheet, self._members = sheet, members
        self.delays = np.linspace(-DELAY_LIMIT, DELAY_LIMIT, _NODES if sheet.has_delay else 1)
        self.positions = np.linspace(-1, 1, points)
        delay, position = np.meshgrid(self.delays, self.positions, indexing="ij")
        columns = sheet.member_at(position.ravel(), delay.ravel())[:, VALUE]
        columns = columns.reshape(len(self.delays), points, -1)
        columns = np.concatenate([columns, sheet.fixed_at(self.delays)[:, :1]], axis=1)
        self.members = _unit(columns[:, :-1])
        """The unit members, as (delays, points, rank)."""

        self._fixed_length = np.linalg.norm(columns[:, -1, :_SWEPT], axis=-1)
        self._units = _unit(columns[..., :_SWEPT])
        swept = self._units[:, :-1]
        self._overlap = matvec(swept, self._units[:, -1])
        self._stretch = _cosecant(self._overlap)
        apart = swept - self._overlap[..., None] * self._units[:, -1:]
        both = np.stack([swept, self._stretch[..., None] * apart], axis=1)
        self._cosine = both[:, :, :slower] @ both.mT
        self._cosecant = np.triu(_cosecant(self._cosine), 1)

    @property
    def tables(self) -> dict[str, ArrayLike]:
        """The members of `struct DelayGrid`."""
        return {
            "units": self._units.mT,
            "delays": self.delays,
            "fixed_length": self._fixed_length,
            "overlap": self._overlap,
            "stretch": self._stretch,
            "cosine": self._cosine,
            "cosecant": self._cosecant,
        }

    @property
    def switches(self) -> dict[str, float]:
        return {"OFF_PEAK": _OFF_PEAK, "NEIGHBOURS": _NEIGHBOURS}

    def starts(self, curves: Unit) -> Iterator[Array]:
        """The positions of the slower member, the faster and the delay: the best fit first."""
        explained, slower, faster = self._profile(curves)
        padded = np.pad(explained, ((0, 0), (1, 1)), mode="edge")
        peak = (explained >= padded[:, :-2]) & (explained >= padded[:, 2:])
        merit = (explained - 1) * np.where(peak, 1, _OFF_PEAK)
        every = np.arange(len(merit))
        while True:
            node = merit.argmax(axis=1)
            merit[np.abs(np.arange(len(self.delays)) - node[:, None]) <= _NEIGHBOURS] = -np.inf
            numbers = np.column_stack([slower[every, node], faster[every, node]]).astype(int)
            yield np.column_stack([self.positions[numbers], self.delays[node]])

    def _profile(self, curves: Unit) -> Array:
        """The kernel's `struct Candidate` at each delay, as (3, curves, delays)."""
        scores = np.tensordot(curves.z[:, :_SWEPT], self._units, (1, 2))
        best = np.full((3, *scores.shape[:2]), -np.inf)
        known = self._sheet.known * curves.whole[:, None] * self._fixed_length
        self._improve(best, scores, known, free=False)
        if self._sheet.has_fixed:
            self._improve(best, scores, scores[..., -1], free=True)
        return best

    def _improve(self, best: Array, scores: Array, fixed: Array, free: bool) -> None:
        """The kernel's function of this name, at every delay."""

        def keep(allowed: Array, explained: Array, slower: ArrayLike, faster: Array) -> None:
            candidate = np.broadcast_arrays(explained, slower, faster)
            np.copyto(best, candidate, where=allowed & (explained > best[0]))

        base = fixed * (2 * scores[..., -1] - fixed)
        rest = (scores[..., :-1] - fixed[..., None] * self._overlap) * (
            self._stretch if free else 1
        )
        component = self._overlap * self._stretch
        limit = fixed[..., None] if free else np.inf
        part = np.where(limit > component * rest, np.maximum(rest, 0), 0)
        most = part.max(axis=-1)
        number = np.where(most > 0, part.argmax(axis=-1), len(self.positions) - 1)
        keep(fixed >= 0, base + most**2, number, number)
        for i in range(self._cosine.shape[2] if self._members == 2 else 0):
            cosine, cosecant = self._cosine[:, int(free), i], self._cosecant[:, int(free), i]
            first, own = rest[..., i, None], component[:, i, None]
            part = cosecant * (rest - cosine * first)
            allowed = first > cosine * rest
            allowed &= limit - own * first > cosecant * (component - cosine * own) * part
            part = np.where(allowed, part, 0)
            most = part.max(axis=-1)
            keep(most > 0, base + first[..., 0] ** 2 + most**2, i, part.argmax(axis=-1))


def _unit(rows: Array) -> Array:
    return np.asarray(rows / (np.linalg.norm(rows, axis=-1, keepdims=True) + TINY))


def _cosecant(cosine: Array) -> Array:
    """It is 0 for columns that float32 cannot tell apart."""
    sine_squared = 1 - cosine**2
    return np.asarray(np.where(sine_squared > MIN_SINE_SQUARED, sine_squared, np.inf) ** -0.5)
