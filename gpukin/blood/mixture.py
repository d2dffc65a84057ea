"""How well blood explains a tissue curve, as any non-negative mixture of compartments."""

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.frames import Frames
from gpukin.core.input_function import InputFunction
from gpukin.forward.blood_curves import blood_curves
from gpukin.solvers.sparse import ActiveSet

RATES = np.geomspace(0.005, 2, 14)
"""The rates of the compartments that may be mixed, per minute."""
_EARLY = 10  # minutes: later frames know nothing of the delay
_FEWEST_EARLY_FRAMES = 8


def early_frames(frames: Frames, weights: Array) -> Array:
    """Return the indices of the weighted frames that show the tracer's arrival."""
    weighted = np.flatnonzero(weights > 0)
    count = np.count_nonzero(frames.mid[weighted] < _EARLY)
    return weighted[: max(count, _FEWEST_EARLY_FRAMES)]


class Mixture:
    """Fits one tissue curve as a non-negative mixture of compartments and whole blood.

    Every linear compartment model gives such a mixture. What the mixture cannot fit is therefore
    the fault of the data, and not of the choice of a model.

    Parameters
    ----------
    frames : Frames
        The timing of the frames to fit.
    blood : InputFunction
        The arterial input, before any delay.
    curve, weights : ndarray, shape (frames,)
        The tissue's activity, and each frame's inverse variance up to a common factor.
    rates : ndarray, optional
        The compartments' rates, per minute.
    """

    def __init__(
        self,
        frames: Frames,
        blood: InputFunction,
        curve: Array,
        weights: Array,
        rates: Array = RATES,
    ) -> None:
        self._frames, self._rates = frames, rates
        self._root = np.sqrt(weights)
        self._target = self._root * curve / np.linalg.norm(self._root * curve)
        self._plasma, whole = blood_curves(blood, frames.end[-1])
        self._vascular = whole or self._plasma

    def residuals(self, delays: Array) -> Array:
        """Fit the curve at each of some delays.

        Parameters
        ----------
        delays : ndarray, shape (delays,)
            The minutes by which to move the blood later.

        Returns
        -------
        ndarray, shape (delays, frames)
            The weighted residuals, as shares of the weighted curve's length.
        """
        return self._solve(self._columns(delays))

    def misfits(self, delays: Array) -> Array:
        """Give the relative residual sum of squares at each delay.

        Parameters
        ----------
        delays : ndarray, shape (delays,)
            The minutes by which to move the blood later.

        Returns
        -------
        ndarray, shape (delays,)
            The sums of squares of `residuals`.
        """
        return np.asarray(np.sum(self.residuals(delays) ** 2, axis=1))

    def simplest_misfit(self, delays: Array, trapping: bool = False) -> float:
        """Give the least relative residual sum of squares of one compartment and whole blood.

        A mixture of two neighbouring rates stands for any rate between them.

        Parameters
        ----------
        delays : ndarray, shape (delays,)
            The delays to try, in minutes.
        trapping : bool, optional
            Allow the compartment of the first rate as well, which stands for trapping.

        Returns
        -------
        float
            The least over the delays and the rates.
        """
        always = [0, -2, -1] if trapping else [-2, -1]
        choices = [[rate, rate + 1, *always] for rate in range(1, len(self._rates) - 1)]
        columns = self._columns(delays)[:, :, choices].swapaxes(1, 2)
        residuals = self._solve(columns.reshape(-1, *columns.shape[2:]))
        return float(np.sum(residuals**2, axis=1).min())

    def _solve(self, columns: Array) -> Array:
        """Give the residuals of each design among (designs, frames, columns)."""
        columns = self._root[:, None] * columns
        columns /= np.linalg.norm(columns, axis=1, keepdims=True) + 1e-300
        active = ActiveSet(columns.mT @ columns, self._target @ columns)
        active.settle(np.zeros(len(columns)))
        fit = np.take_along_axis(columns, active.column[:, None], axis=2) @ active.x[..., None]
        return np.asarray(self._target - fit[..., 0])

    def _columns(self, delays: Array) -> Array:
        """Build the design matrix of each delay, as (delays, frames, columns).

        Its columns are the compartments, whole blood, and the zeros that ActiveSet needs.
        """
        start = (self._frames.start - delays[:, None]).ravel()
        end = (self._frames.end - delays[:, None]).ravel()
        compartments = self._plasma.convolved_means(start, end, self._rates)
        vascular = self._vascular.means(start, end)
        columns = np.column_stack([compartments, vascular, np.zeros_like(vascular)])
        return columns.reshape(len(delays), len(self._frames), -1)
