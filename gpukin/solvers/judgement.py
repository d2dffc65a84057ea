"""Which results a curve determines, by their linearised errors. Twin of kernels/judgement.cuh."""

from collections.abc import Mapping

import numpy as np

from gpukin.core.arrays import Array
from gpukin.solvers.changes import changes_of
from gpukin.solvers.formulas import Formulas
from gpukin.solvers.solver import Solution

MAIN_ERROR = 0.25
"""The largest standard error of a determined main outcome, as a share of its scale."""
OTHER_ERROR = 1 / 3
"""The same for any other result, which is then three standard errors from 0."""
_FEW_RESIDUALS = 4.0
"""A variance from few residuals may be far too low. This over their degrees of freedom is the
share that is added to it, about as Student's t exceeds a normal quantile of 2.6."""


class Judgement:
    """The test of some results, of which the first is the main outcome.

    `scales` has a formula for each. A result is determined if its standard error is at most a
    share of that scale, which must not be negative.
    """

    def __init__(self, formulas: Formulas, scales: Mapping[str, str], freedom: int) -> None:
        self.names = list(scales)
        self.places = [formulas.names.index(name) for name in scales]
        self._scales = formulas.of(scales.values())
        self._changes = changes_of(tuple(formulas.only(self.names).lines))
        self._freedom = max(freedom, 1)
        shares = np.array([MAIN_ERROR, *[OTHER_ERROR] * (len(scales) - 1)])
        self._tolerance = shares**2 / (1 + _FEW_RESIDUALS / self._freedom)

    def source(self) -> str:
        """The functions that the kernel's test calls."""
        places = "".join(f"k == {k} ? {place} : " for k, place in enumerate(self.places))
        place_of = f"DEVICE int place_of_judged(int k) {{ return {places}0; }}\n"
        return place_of + self._scales.source("scales", "JUDGED") + self._changes.source()

    def tables(self, least_variance: float) -> dict[str, Array | float]:
        """The members of `struct Judgement`."""
        return {
            "tolerance": self._tolerance,
            "inverse_freedom": 1 / self._freedom,
            "least_variance": least_variance,
        }

    def undetermined(self, solution: Solution, least_variance: float) -> Array:
        """Whether each result fails the test, as (results, curves)."""
        directions = solution.linearise()
        noise = np.maximum(solution.rss / self._freedom, least_variance)
        along = np.maximum(directions.gain * noise, directions.least)
        changes = self._changes.evaluate(self._scales.scope(solution), directions.step)
        variance = np.array([np.sum(along * change**2, axis=0) for change in changes])
        scale = self._scales.evaluate(solution)
        return np.asarray(~(variance <= self._tolerance[:, None] * scale * np.abs(scale)))
