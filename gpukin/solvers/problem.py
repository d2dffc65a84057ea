"""A solver with its formulas, as a task for the engine. Twin of kernels/fit.cu."""

from functools import cached_property

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.status import Status
from gpukin.engine.kernel import Kernel, kernel_text
from gpukin.engine.structs import pack
from gpukin.engine.task import Output, Task
from gpukin.solvers.formulas import Formulas
from gpukin.solvers.solver import RESOLUTION, SIGNIFICANCE, Solver

_SIGNAL_SHARE = 0.5
"""A curve is noise if its mean is under this share of its mean magnitude."""
_FAINTEST = 1e-8
"""And empty if its mean is under this share of a typical value."""
_LARGEST = 1e15
"""From this mean magnitude, squares would overflow float32."""


class Problem:
    """All that fitting needs besides the curves, whose values are of the order of `typical`.

    `offset` is a known part of every curve, which the solver does not see.
    """

    def __init__(self, solver: Solver, formulas: Formulas, typical: float, offset: Array) -> None:
        self.solver, self.formulas, self.offset = solver, formulas, offset
        root = np.sqrt(solver.weights)
        self._weight, self._floor = root / root.sum(), _FAINTEST * typical

    @cached_property
    def task(self) -> Task:
        """Gives (results, curves) and a status for each curve."""
        files = ("linalg.cuh", "solution.cuh", *self.solver.files)
        text = "".join([*map(kernel_text, files), self.formulas.source(), kernel_text("fit.cu")])
        constants: dict[str, float] = {
            **{status.name: status.value for status in Status},
            "RESOLUTION": RESOLUTION,
            "SIGNIFICANCE": SIGNIFICANCE,
            "SIGNAL_SHARE": _SIGNAL_SHARE,
            "LARGEST": _LARGEST,
            "OFFSET": bool(self.offset.any()),
            "RESULTS": len(self.formulas.names),
            **self.solver.switches,
        }
        tables = {
            "weight": self._weight,
            "offset": self.offset,
            "floor": self._floor,
            "constants": self.formulas.constants,
        }
        shared = [
            pack(text, "Shared", tables, constants),
            pack(text, "Design", self.solver.tables, constants),
        ]
        outputs = [Output((len(self.formulas.names),)), Output(dtype=np.uint8)]
        return Task(Kernel.assemble(text, constants), shared, outputs, self._twin)

    def _twin(self, curves: Array) -> tuple[Array, Array]:
        size = np.einsum("f,fn->n", self._weight, np.abs(curves))
        empty = ~(self._weight @ curves > np.maximum(_SIGNAL_SHARE * size, self._floor))
        broken = ~(size < _LARGEST)
        solution = self.solver.solve(curves - self.offset[:, None])
        values = self.formulas.evaluate(solution)
        undefined = ~np.isfinite(values)
        solution.flag(
            undefined.any(axis=0) & (solution.status == Status.OK), Status.ILL_CONDITIONED
        )
        solution.flag(empty, Status.NO_SIGNAL)
        solution.flag(broken, Status.NOT_FINITE)
        return np.where(empty | broken | undefined, np.nan, values), solution.status
