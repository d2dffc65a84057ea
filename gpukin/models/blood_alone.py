"""The curve of a vessel, which holds blood and no tissue."""

from collections.abc import Mapping

import numpy as np

from gpukin.core.arrays import Array, spans
from gpukin.core.estimates import Fit
from gpukin.core.status import Status
from gpukin.forward.blood_curves import blood_curves
from gpukin.models.arterial import EARLIEST_DELAY, LATEST_DELAY, ArterialModel

_STEP = 0.25  # seconds between the delays that are tried, of which the best is then refined
_CHUNK = 2048  # curves whose scores stay in a CPU's cache


class BloodAlone:
    """C = VB Cb, with the frames, weights, blood and range of delays of another model.

    VB may exceed 1, as it does in a vessel that is wider than the one which gave the input.
    """

    def __init__(self, like: ArterialModel) -> None:
        self._has_delay, self._offset = like.delay is not None, like.delay_offset
        self.unknowns = 1 + self._has_delay
        self._delays = np.zeros(1)
        if self._has_delay:
            self._delays = np.arange(EARLIEST_DELAY - _STEP, LATEST_DELAY + 2 * _STEP, _STEP)
        frames, self._root = like.frames, np.sqrt(like.weights)
        _, whole = blood_curves(like.blood, frames.end[-1] - self._delays[0] / 60)
        assert whole
        starts, ends = (edge[:, None] - self._delays / 60 for edge in (frames.start, frames.end))
        self._columns = whole.means(starts.ravel(), ends.ravel()).reshape(ends.shape)

    def fit(self, curves: Array) -> Fit:
        """The fit of curves (frames, curves), with their residual sum of squares as `_rss`."""
        weighted = self._root[:, None] * self._columns
        lengths = np.linalg.norm(weighted, axis=0)
        directions = (weighted / np.maximum(lengths, np.finfo(float).tiny)).T
        place, score, total = np.empty((3, curves.shape[1]))
        with np.errstate(all="ignore"):
            for span in spans(len(place), _CHUNK):
                measured = self._root[:, None] * curves[:, span]
                place[span], score[span] = _peak(measured.T @ directions.T)
                total[span] = np.einsum("fn,fn->n", measured, measured)
            grid = np.arange(len(lengths))
            estimates = {"VB": score / np.interp(place, grid, lengths), "_rss": total - score**2}
        if self._has_delay:
            estimates["delay"] = self._offset + np.interp(place, grid, self._delays)
        return Fit(estimates, np.full(len(place), Status.OK, np.uint8), "numpy")

    def curves_of(self, estimates: Mapping[str, Array]) -> Array:
        """The fitted curves, as (frames, curves)."""
        delay = estimates["delay"] - self._offset if self._has_delay else 0 * estimates["VB"]
        shapes = np.array([np.interp(delay, self._delays, row) for row in self._columns])
        return np.asarray(estimates["VB"] * shapes)


def _peak(scores: Array) -> tuple[Array, Array]:
    """The place and the height of each row's maximum, by a parabola through its neighbours."""
    if scores.shape[1] == 1:
        return np.zeros(len(scores)), scores[:, 0]
    best = np.clip(np.argmax(scores, axis=1), 1, scores.shape[1] - 2)
    before, at, after = np.take_along_axis(scores, best[:, None] + [-1, 0, 1], axis=1).T
    slope, curvature = (after - before) / 2, before - 2 * at + after
    step = np.clip(np.where(curvature < 0, -slope / curvature, 0), -1, 1)
    return best + step, at + step * slope + step**2 * curvature / 2
