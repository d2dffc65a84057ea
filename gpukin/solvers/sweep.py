"""A running regression with the best of a library of responses. Twin of kernels/sweep.cuh."""

from functools import cached_property

import numpy as np

from gpukin.core.arrays import Array
from gpukin.engine.kernel import Kernel, kernel_text
from gpukin.engine.structs import pack
from gpukin.engine.task import Output, Task
from gpukin.solvers.quadrature import Quadrature
from gpukin.solvers.running import Regression, Running
from gpukin.solvers.solver import COMMON, CONSTANTS, FRAME_EFFORT, Solution, dots, resolved, squares


class Sweep(Running):
    """The regression of `Running`, with one more column: the best of a library of responses.

    The equation, with gain >= 0, is ::

        curve = columns @ coefficients - rate * integral(curve) - gain * integral(curve * response)

    Parameters
    ----------
    columns : array, shape (frames, columns), or None
        The part of the design that all curves share. None acts as one column of zeros.
    weights : array, shape (frames,)
        The frames' weights in the fit. A frame of weight 0 is left out.
    quadrature : Quadrature
        The rule for the running integrals.
    responses : array, shape (responses, frames)
        The library. Leading frames in which every response is 0 cost the sweep nothing.
    labels : array, shape (responses, labels)
        Numbers that describe each response, such as its onset.

    Notes
    -----
    The coefficients are one for each column, the rate, the gain, the best response's index, the
    gain's t statistic, and that response's labels. Where the bound holds the gain at 0, t is
    negative: it is that of the gain without the bound.
    """

    files = ("quadrature.cuh", "running.cuh", "sweep.cuh", "sweep.cu")
    _more_unknowns = 2

    def __init__(
        self,
        columns: Array | None,
        weights: Array,
        quadrature: Quadrature,
        responses: Array,
        labels: Array,
    ) -> None:
        super().__init__(columns, weights, quadrature)
        self._responses = responses
        self._labels = labels
        self.last = slice(int(np.argmax(responses.any(axis=0))), None)
        self.effort = FRAME_EFFORT / 2 * responses[:, self.last].size
        self.twin_copies = 1 + len(responses) // 20
        self._own = quadrature.own + quadrature.lag
        self.switches = {
            **self.switches,
            "COEFFICIENTS": len(self._inverse_r) + 4 + labels.shape[1],
        }
        own_share = self._root[:, 0] * self._own * responses
        shares = np.stack([own_share, quadrature.carried * responses], axis=-1)[:, self.last]
        self.tables = {
            **self.tables,
            "shares": shares.reshape(len(responses), -1),
            "labels": labels,
        }

    def solve(self, curves: Array) -> Solution:
        fit = self._regress(curves)
        gain, index, t = self._sweep(curves[self.last], fit)
        return self._report(fit, gain, index, t, self._labels[index].T)

    def curves(self, coefficients: Array) -> Array:
        count = len(self._inverse_r)
        rate, gain, index = coefficients[count : count + 3]
        rule = self._quadrature
        extra = gain * self._responses[np.nan_to_num(index).astype(int)].T
        # Forward substitution, as in `Quadrature.invert`, with a rate that varies by frame.
        curves = self._columns @ coefficients[:count]
        carried_loss = np.zeros_like(rate)
        for f, row in enumerate(curves):
            known = carried_loss + rate * rule.lag[f] * curves[f - 1]
            row[:] = (row - known) / (1 + rate * rule.own[f] + extra[f] * self._own[f])
            carried_loss = carried_loss + rule.carried[f] * (rate + extra[f]) * row
        return np.asarray(curves)

    @cached_property
    def separate_task(self) -> Task:
        """For items that are a curve, then the `last` frames of the responses' factor.

        Gives the gain, the response's index and the t statistic. Twin of kernels/residual.cu.
        """
        text = kernel_text(*COMMON, *self.files[:-1], "residual.cu")
        constants = {**CONSTANTS, **self.switches}
        frames = len(self.weights)
        tables = {name: table for name, table in self.tables.items() if name != "labels"}
        design = pack(text, "Design", tables, constants)

        def twin(items: Array) -> list[Array]:
            return [np.array(self._sweep(items[frames:], self._regress(items[:frames])))]

        kernel = Kernel.assemble(text, constants)
        effort = FRAME_EFFORT * frames + self.effort
        return Task(kernel, [design], [Output((3,))], twin, effort, twin_copies=self.twin_copies)

    def _sweep(self, factor: Array, fit: Regression) -> tuple[Array, Array, Array]:
        """Updates the regression with the best response, and gives its gain, index and t.

        The kernel derives the update. `columns` is (last frames, responses, curves).
        """
        last = self.last
        integral_squares = squares(fit.integral)
        product = self._responses.T[last, :, None] * factor[:, None]
        carried = self._quadrature.carried[last, None, None] * product
        columns = np.cumsum(carried, axis=0) - carried + self._own[last, None, None] * product
        columns *= self._root[last, None]
        along = np.tensordot(self._basis[last].T, columns, 1)
        share = dots(columns, fit.integral[last, None]) / integral_squares
        orthogonal_squares = squares(columns) - squares(along) - share**2 * integral_squares
        on_residual = dots(columns, fit.residual[last, None])
        gains = -on_residual / orthogonal_squares
        merits = gains * np.abs(on_residual)

        index = np.argmax(np.nan_to_num(merits, nan=-np.inf), axis=0)
        every = np.arange(len(index))
        gain = np.maximum(gains[index, every], 0)
        merit = merits[index, every]
        share, along = share[index, every], along[:, index, every]
        fit.added = share, along, orthogonal_squares[index, every]
        fit.rate = fit.rate - gain * share
        fit.along = fit.along + gain * along
        fit.rss = resolved(fit.rss - np.maximum(merit, 0), squares(fit.along))
        return gain, index, np.sign(merit) * np.sqrt(np.abs(merit) * self.freedom / fit.rss)
