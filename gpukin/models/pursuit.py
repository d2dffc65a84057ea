"""Basis pursuit (Gunn et al. 2002)."""

from typing import Any

import numpy as np

from gpukin.core.errors import InputError
from gpukin.core.frames import Frames
from gpukin.core.input_function import InputFunction
from gpukin.forward.weights import Weights
from gpukin.models.compartments import LibraryModel
from gpukin.solvers.solver import Solver
from gpukin.solvers.sparse import Sparse

PENALTIES = np.geomspace(1e-1, 1e-4, 10)


class BasisPursuit(LibraryModel):
    """Any number of the library's functions, kept few by an L1 penalty.

    `penalty` is a share of the weighted curve's length. By default each curve's own is chosen
    from PENALTIES, by five-fold cross-validation over its frames.
    """

    label = "BasisPursuit"
    equation = "Ct = Σ φ Cp ⊗ exp(-θ t),  φ ≥ 0,  VT = Σ φ / θ"
    results = {"VT": "VT", "K1": "K1", "penalty": "penalty", "AIC": "n * log(rss / n) + 2 * _count"}
    _count = 30

    def __init__(
        self,
        frames: Frames,
        blood: InputFunction,
        weights: Weights = "decay",
        *,
        penalty: float | None = None,
        **shared: Any,
    ) -> None:
        if penalty is not None and not 0 <= penalty < 1:
            raise InputError(f"the penalty must be from 0 to under 1, not {penalty}.")
        self._penalties = PENALTIES if penalty is None else np.array([penalty])
        super().__init__(frames, blood, weights, **shared)

    def _solver(self) -> Solver:
        columns = self._tissue_share * self._plasma.convolved(self.frames, self.rates)
        sums = np.column_stack([1 / self.rates, np.ones_like(self.rates)])
        solver = Sparse(columns, self.weights, sums, self._penalties)
        self.coefficients = [
            "VT",
            "K1",
            "_count",
            "penalty",
            *(f"_z{j}" for j in range(solver.rank)),
        ]
        return solver
