"""Each voxel's p, from the maps of the scans of a null."""

from collections.abc import Mapping, Sequence

import numpy as np

from gpukin.core.arrays import Array

_CLEAR_SCORE = 3.5  # at which half of a voxel's score at rest is taken to be systematic
_LEAST_SPREAD = 1e-6  # of the typical one, so that a constant voxel still has a score


class NullMaps:
    """Gathers each scan's "statistic", and the means of some other maps, over the finite values."""

    def __init__(self, scans: int, voxels: int, names: Sequence[str]) -> None:
        self.statistics = np.empty((scans, voxels), np.float32)
        self._totals = {name: np.zeros(voxels) for name in names}
        self._counts = {name: np.zeros(voxels, int) for name in names}
        self._added = 0

    def add(self, maps: Mapping[str, Array]) -> None:
        self.statistics[self._added] = maps["statistic"]
        self._added += 1
        for name, total in self._totals.items():
            finite = np.isfinite(maps[name])
            total += np.where(finite, maps[name], 0)
            self._counts[name] += finite

    def mean(self, name: str) -> Array:
        counts = self._counts[name]
        return np.asarray(self._totals[name] / np.where(counts > 0, counts, np.nan))


def p_values(
    observed: Array, null: Array, at_rest: Array | None = None, is_t: bool = False
) -> tuple[Array, Array]:
    """Turn a statistic into p, for a scan and for each scan of its null.

    A value is first scored by the mean and deviation that its voxel has in the other scans of the
    null. That takes out a method's bias, and makes the voxels alike, so they share one null.

    Parameters
    ----------
    observed : ndarray, shape (voxels,)
    null : ndarray, shape (scans, voxels)
    at_rest : ndarray, shape (voxels,), optional
        The statistic in a real scan without the task.
    is_t : bool
        Whether it is a t statistic, which is such a score already.

    Returns
    -------
    p : ndarray, shape (voxels,)
    null_p : ndarray, shape (scans, voxels)
    """
    null = np.where(np.isfinite(null) & np.isfinite(observed), null, np.float32(np.nan))
    centre, spread, null_scores = (0, 1, null) if is_t else _standardized(null)
    scores = (observed - centre) / spread
    if at_rest is not None:
        scores = _discounted(scores, (at_rest - centre) / spread)
    ordered = np.sort(null_scores[np.isfinite(null_scores)])

    def share_as_high(values: Array) -> Array:
        as_high = len(ordered) - np.searchsorted(ordered, values.astype(np.float32))
        return np.where(np.isnan(values), np.nan, (1 + as_high) / (1 + len(ordered)))

    null_p = np.array([share_as_high(one) for one in null_scores], np.float32)
    return share_as_high(scores).astype(np.float32), null_p


def _standardized(null: Array) -> tuple[Array, Array, Array]:
    """Each voxel's mean and deviation, and each value's score by those of the other scans."""
    count = np.isfinite(null).sum(axis=0, dtype=np.float32)
    count[count < 3] = np.nan
    centre = np.nansum(null, axis=0) / count
    departures = null - centre
    squares = np.nansum(departures**2, axis=0)
    least = _LEAST_SPREAD**2 * squares.mean() + np.finfo(np.float32).tiny
    # Leaving a value out moves the mean away from it, and lowers the sum of squares.
    stretch = count / (count - 1)
    squares_of_others = np.maximum(squares - stretch * departures**2, least)
    scores = stretch * departures / np.sqrt(squares_of_others / (count - 2))
    return centre, np.sqrt(np.maximum(squares, least) / (count - 1)), scores


def clearness(scores: Array, half: float) -> Array:
    """A smooth threshold: near 0 for small scores of either sign, and 1 well beyond `half`."""
    return np.asarray(1 - 1 / (1 + np.square(np.square(scores / half))))


def _discounted(scores: Array, at_rest: Array) -> Array:
    """Take off what a scan at rest shows to be systematic, and allow for the doubt about it.

    The systematic share of a score at rest is 1 - 1 / variance over the mask, or more in a voxel
    whose own score is far out. A rise at rest is no reason to find more of a fall.
    """
    at_rest = np.nan_to_num(at_rest)
    overall = 1 - 1 / max(np.mean(at_rest**2), 1)
    share = np.maximum(overall, clearness(at_rest, _CLEAR_SCORE))
    return np.asarray((scores - share * np.maximum(at_rest, 0)) / np.sqrt(1 + share))
