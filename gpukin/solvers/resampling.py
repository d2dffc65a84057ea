"""Resample and refit around any solver. Twin of kernels/bootstrap.cu."""

import warnings
from functools import cached_property

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.status import Status
from gpukin.engine.kernel import kernel_text
from gpukin.engine.structs import pack
from gpukin.engine.task import Output, Task
from gpukin.solvers.problem import Problem


class Resampling:
    """Replicates of each curve: its fit, plus its own residuals rearranged.

    `wild` flips each residual's sign in place. Otherwise residuals are standardised by the
    weights, centred, drawn with replacement and rescaled. Either way they are first corrected
    for `leverage`. A replicate's pattern depends on the seed alone, and serves every curve.
    """

    def __init__(
        self, problem: Problem, leverage: Array, replicates: int, seed: int, wild: bool
    ) -> None:
        self._problem = problem
        self._replicates = replicates
        self.names = problem.formulas.names
        root = np.sqrt(problem.solver.weights)
        used = root > 0
        self._standardise = root / np.sqrt(1 - leverage)
        unweight = np.divide(1, root, out=np.zeros_like(root), where=used)
        uniform = np.random.Generator(np.random.Philox(seed)).random((replicates, len(root)))
        # In each replicate, frame f gets factor[f] times the residual of frame source[f].
        if wild:
            self._centring = np.zeros(len(root))
            self._source = np.tile(np.arange(len(root)), (replicates, 1))
            self._factor = unweight * np.where(uniform < 0.5, -1, 1)
        else:
            count = used.sum()
            self._centring = used / count
            self._source = np.flatnonzero(used)[(uniform * count).astype(int)]
            # Centring takes one degree of freedom from the residuals' variance.
            self._factor = np.tile(unweight * np.sqrt(count / (count - 1)), (replicates, 1))

    @cached_property
    def task(self) -> Task:
        """Gives each result's standard deviation and MAD, and the count of failed replicates."""
        problem = self._problem
        results = len(self.names)
        tables = {
            "standardise": self._standardise,
            "centring": self._centring,
            "replicates": self._replicates,
        }
        kernel, shared = problem.assemble(kernel_text("bootstrap.cu"), tables, {})
        draws = {"factor": self._factor, "source": self._source}
        shared.append(
            pack(kernel.source, "Draw", draws, {"FRAMES": len(self._centring)}, many=True)
        )
        outputs = [Output((results,)), Output((results,)), Output(dtype=np.int32)]
        rounds = 1 + self._replicates
        return Task(
            kernel,
            shared,
            outputs,
            self._twin,
            effort=rounds * problem.effort,
            scratch=2 * len(self._centring) + results * self._replicates,
            rounds=rounds,
            twin_copies=self._replicates * problem.solver.twin_copies,
        )

    def replicate(self, curves: Array) -> Array:
        """The replicates, less the offset, as (frames, replicates, curves)."""
        solver = self._problem.solver
        curves = curves - self._problem.offset[:, None]
        fitted = solver.curves(solver.solve(curves).coefficient)
        fitted = np.where(self._standardise[:, None] > 0, fitted, curves)
        residuals = self._standardise[:, None] * (curves - fitted)
        residuals -= self._centring @ residuals
        return np.asarray(fitted[:, None] + self._factor.T[..., None] * residuals[self._source.T])

    def _twin(self, curves: Array) -> tuple[Array, Array, Array]:
        solution = self._problem.solver.solve(self.replicate(curves).reshape(len(curves), -1))
        values = self._problem.formulas.evaluate(solution)
        good = np.isfinite(values[0]) & (solution.status != Status.NOT_CONVERGED)
        values = np.where(good & np.isfinite(values), values, np.nan)
        values = values.reshape(len(values), self._replicates, -1)
        with warnings.catch_warnings(action="ignore"):  # of results that are all NaN
            error = np.nanstd(values, axis=1, ddof=1)
            median = np.nanmedian(values, axis=1, keepdims=True)
            deviation = np.nanmedian(np.abs(values - median), axis=1)
        enough = np.isfinite(values).mean(axis=1) > 0.5
        failures = (~good).reshape(self._replicates, -1).sum(axis=0)
        return np.where(enough, error, np.nan), np.where(enough, deviation, np.nan), failures
