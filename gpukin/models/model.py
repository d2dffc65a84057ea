"""What every model shares: fitting any array of curves, and predicting them back."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np

from gpukin.core.arrays import AnyArray, Array, device_of, like, on_device, spans, to_host
from gpukin.core.bootstrap import Bootstrap, Spread
from gpukin.core.errors import InputError, blame
from gpukin.core.estimates import Fit
from gpukin.core.frames import Frames
from gpukin.engine.choice import backend_for
from gpukin.engine.task import Progress
from gpukin.forward.integrals import quadrature
from gpukin.forward.weights import Weights, frame_weights
from gpukin.models.intervals import plan
from gpukin.solvers.formulas import Formulas
from gpukin.solvers.problem import Problem
from gpukin.solvers.quadrature import Quadrature
from gpukin.solvers.resampling import Resampling
from gpukin.solvers.solver import Solver

AIC = {"AIC": "n * log(rss / n) + 2 * p"}
"""Akaike's criterion, for a model fitted by weighted least squares to the curve itself."""

_ACTIVITY_RANGE = (1e-8, 1e12)


class Model:
    """A kinetic model, holding all that the voxels of one scan share.

    Times are minutes from injection, and rates are per minute.
    """

    label: str
    """The name in BIDS files."""
    equation: str
    coefficients: Sequence[str]
    """Names for what the solver returns, in its order. `predict` reads the results of these
    names, and takes 0 for any other. One with a leading underscore is kept for it, unlisted."""
    results: Mapping[str, str]
    """Each result as a formula; see `Formulas`. The first is the main one."""
    terms: Mapping[str, str] = {}
    """Formulas that results use but that are not results."""
    axes = ("∫input / C (min)", "∫C / C (min)")
    """Of its graphical plot."""
    weighted: ClassVar[bool] = True
    """Whether it fits by the given weights. A plot's regression does not."""
    no_bootstrap: ClassVar[str] = ""
    """Why resampling its residuals is not valid, if it is not."""

    frames: Frames
    weights: Array
    """Each frame's weight in the fit: mean 1 over the fitted frames, and 0 for the others."""
    problem: Problem
    _read = slice(None)
    """The frames that the solver sees."""
    _last_plan: tuple[tuple[int, int, str], tuple[Resampling, float]] | None = None
    """The last bootstrap's settings and plan, kept so that its tables stay on the GPU."""

    def fit(self, tacs: AnyArray, backend: str = "auto", progress: Progress | None = None) -> Fit:
        """Fit each curve on its own.

        `tacs` is a NumPy or CuPy array of shape (..., frames). Results have shape
        tacs.shape[:-1] and come in the same library. `progress` is called with the number of
        curves just finished. Frame-major memory (the transpose of a C array) is fastest.
        """
        curves, shape, order = flatten(self.frames, tacs)
        chosen = backend_for(backend, curves[self._read], self.problem.task)
        values, status = (
            like(output, curves)
            for output in chosen.run(self.problem.task, curves[self._read], progress)
        )
        names = self.problem.formulas.names
        estimates = {name: values[i].reshape(shape, order=order) for i, name in enumerate(names)}
        return Fit(estimates, status.reshape(shape, order=order), chosen.name)

    def bootstrap(
        self,
        tacs: AnyArray,
        replicates: int = 100,
        seed: int = 0,
        *,
        method: str = "wild",
        backend: str = "auto",
        progress: Progress | None = None,
    ) -> Bootstrap:
        """Each curve's standard errors, identifiability and 95% intervals, from refitting it.

        They reflect the curve's own noise: the input curve, k2' and the reference's VT are held
        fixed. `residual` is right only if the weights are; `wild` does not need them to be.
        """
        resampling, width = self.resampling(replicates, seed, method)
        curves, shape, order = flatten(self.frames, tacs)
        chosen = backend_for(backend, curves[self._read], self.problem.task, resampling.task)
        fit = self.fit(tacs, chosen.name)
        errors, deviations, failed = (
            like(output, curves)
            for output in chosen.run(resampling.task, curves[self._read], progress)
        )
        spreads = {}
        with device_of(curves), np.errstate(all="ignore"):
            for name, error, deviation in zip(resampling.names, errors, deviations, strict=True):
                estimate = fit[name]
                for row in (error, deviation):
                    row += 0 * estimate.reshape(-1, order=order)  # NaN where there is no estimate
                se, mad = (row.reshape(shape, order=order) for row in (error, deviation))
                reach = width * self._full_error(fit, name, se)
                spreads[name] = Spread(se, mad, estimate - reach, estimate + reach)
        return Bootstrap(spreads, fit, replicates, failed.reshape(shape, order=order))

    def resampling(self, replicates: int, seed: int, method: str) -> tuple[Resampling, float]:
        """How to bootstrap this model, if that is valid, and an interval's reach in errors."""
        if self.no_bootstrap:
            raise InputError(f"{self.label} has no valid bootstrap: {self.no_bootstrap}")
        asked = replicates, seed, method
        if self._last_plan is None or self._last_plan[0] != asked:
            names = [name for name in self.results if name not in ("AIC", "penalty")]
            problem = replace(self.problem, formulas=self.problem.formulas.only(names))
            with blame(self.label):
                planned = plan(problem, self.frames, self._input_means, self.weighted, *asked)
            self._last_plan = asked, planned
        return self._last_plan[1]

    def predict(self, fit: Fit) -> AnyArray:
        """The fitted curves, shaped like the measured ones. NaN where there is no estimate."""
        if not set(fit.estimates) >= set(self.problem.formulas.names):
            raise InputError(f"this is not a fit of {self.label}: it holds {', '.join(fit)}.")
        flat = {name: to_host(values).ravel() for name, values in fit.estimates.items()}
        main = next(iter(flat.values()))
        curves = np.empty((len(self.frames), len(main)), main.dtype)
        with np.errstate(all="ignore"):  # flagged estimates may be absurd
            for span in spans(len(main), 4096):
                curves[:, span] = self._curves({k: v[span].astype(float) for k, v in flat.items()})
        return like(curves.T.reshape(*fit.status.shape, len(self.frames)), fit.status)

    def plot(self, curve: Array) -> tuple[Array, Array] | None:
        """x and y of each frame of one curve in the model's graphical plot, if it has one."""
        return None

    def _full_error(self, fit: Fit, name: str, se: AnyArray) -> AnyArray:
        """The error that an interval must cover, if resampling does not show all of it."""
        return se

    def _curves(self, fit: Mapping[str, Array]) -> Array:
        """The model's curves (frames, curves) for one-dimensional estimates."""
        values = np.broadcast_arrays(*(fit.get(name, 0) for name in self.coefficients))
        return np.asarray(
            self.problem.solver.curves(np.array(values)) + self.problem.offset[:, None]
        )

    def _weigh(self, frames: Frames, weights: Weights, tstar: float | None = None) -> None:
        """The first step of every constructor."""
        if not isinstance(frames, Frames):
            raise InputError(f"frames must be a gpukin.Frames, not {type(frames).__name__}.")
        values = frame_weights(frames, weights)
        if tstar is not None:
            values = values * frames.after(tstar)
            if not values.any():
                raise InputError(
                    f"no frame is left to fit from t* = {tstar:g} min: the last mid-time is "
                    f"{frames.mid[-1]:g} min. t* is in minutes."
                )
        self.frames, self.weights = frames, values / values[values > 0].mean()

    def _running_integral(self, sloped: bool = False) -> Quadrature:
        """How to integrate a measured curve from injection, if the scan allows it."""
        self.frames.require_uptake(self.label)
        return replace(quadrature(self.frames, sloped), first=int(np.argmax(self.weights > 0)))

    def _pose(
        self, solver: Solver, input_means: Array, offset: Array | float = 0, **constants: float
    ) -> None:
        """The last step of every constructor. The input's frame means set the scale of activity."""
        self._input_means, typical = input_means, float(np.max(input_means))
        low, high = _ACTIVITY_RANGE
        if not low <= typical <= high:
            raise InputError(
                f"the input curve peaks at {typical:g}. Use units that give {low:g} to {high:g}."
            )
        constants |= {"n": solver.freedom + solver.unknowns, "p": solver.unknowns}
        self.weights = self.weights.copy()
        self.weights[self._read] = solver.weights
        kept = {name: name for name in self.coefficients if name.startswith("_")}
        formulas = Formulas(self.coefficients, {**self.results, **kept}, constants, self.terms)
        self.problem = Problem(solver, formulas, typical, offset + np.zeros(len(solver.weights)))


def flatten(frames: Frames, tacs: AnyArray) -> tuple[AnyArray, tuple[int, ...], Literal["C", "F"]]:
    """Curves as (frames, curves), a view where possible, with the shape and order to restore."""
    if np.ma.isMaskedArray(tacs):
        tacs = np.ma.filled(tacs.astype(np.result_type(tacs.dtype, np.float32)), np.nan)
    tacs = tacs if on_device(tacs) else np.asarray(tacs)
    if tacs.dtype.kind not in "fiu":
        raise InputError(f"curves must hold real numbers, not {tacs.dtype}.")
    if tacs.ndim == 0 or tacs.shape[-1] != len(frames):
        raise InputError(
            f"curves must have shape (..., {len(frames)}), with frames last, not {tacs.shape}."
        )
    order: Literal["C", "F"] = "F" if tacs.ndim > 2 and tacs.strides[0] < tacs.strides[-2] else "C"
    with device_of(tacs):  # a reshape may copy
        curves = tacs.reshape((tacs.size // len(frames), len(frames)), order=order).T
    return curves, tacs.shape[:-1], order
