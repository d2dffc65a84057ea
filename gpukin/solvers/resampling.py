"""Resample and refit around any solver. Twin of kernels/bootstrap.cu."""

import warnings
from functools import cached_property

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.status import Status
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
        self._problem, self._replicates = problem, replicates
        self.names = problem.formulas.names
        root = np.sqrt(problem.solver.weights)
        used, frames = root > 0, np.arange(len(root))
        self._standardise = root / np.sqrt(1 - leverage)
        self._centring = used / used.sum() * (not wild)
        self._factor = np.divide(1, root, out=np.zeros_like(root), where=used)
        uniform = np.random.Generator(np.random.Philox(seed)).random((replicates, len(root)))
        self._source = frames + np.zeros_like(uniform, int)
        if wild:
            self._factor = self._factor * np.where(uniform < 0.5, -1, 1)
        else:
            self._source = frames[used][(uniform * used.sum()).astype(int)]
            self._factor = self._factor * np.full_like(
                uniform, np.sqrt(used.sum() / (used.sum() - 1))
            )

    @cached_property
    def task(self) -> Task:
        """Gives each result's standard deviation and MAD, and the count of failed replicates."""
        problem, results = self._problem, len(self._problem.formulas.names)
        tables = {
            "standardise": self._standardise,
            "centring": self._centring,
            "replicates": self._replicates,
        }
        kernel, shared = problem.assemble("bootstrap.cu", tables, {})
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
        """(frames, replicates, curves), less the offset."""
        solver, curves = self._problem.solver, curves - self._problem.offset[:, None]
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
        enough = np.where(np.isfinite(values).mean(axis=1) > 0.5, 1, np.nan)
        with warnings.catch_warnings(action="ignore"):  # of results that are all NaN
            error = np.nanstd(values, axis=1, ddof=1)
            deviation = np.nanmedian(np.abs(values - np.nanmedian(values, 1, keepdims=True)), 1)
        return error * enough, deviation * enough, (~good).reshape(self._replicates, -1).sum(0)
