"""Models of a scan with a task: lp-ntPET (Normandin et al. 2012), and iterative MRTM."""

from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from gpukin.core.arrays import AnyArray, Array, like, to_host
from gpukin.core.errors import InputError
from gpukin.core.estimates import Fit
from gpukin.core.frames import Frames
from gpukin.forward.blocks import Blocks, frame_means, frames_before
from gpukin.forward.curve import Curve
from gpukin.forward.weights import Weights
from gpukin.models.model import AIC, flatten
from gpukin.models.mrtm import MRTM
from gpukin.models.null import Noise, null_sizes, p_from_null, residual_basis
from gpukin.models.reference import ReferenceModel
from gpukin.models.srtm import SRTM
from gpukin.solvers.running import Running
from gpukin.solvers.sweep import Sweep

PEAKS = tuple(np.linspace(1, 15, 17))
MAX_RESPONSES = 5000
_FAST_RATES = np.array([0.25, 0.8])
"""Per minute: between them they stand for the fast component of a two-tissue curve."""


class LpNtPET(ReferenceModel):
    """MRTM with the best of a library of release responses h(t), and gamma >= 0.

    `task` is (start, end) in minutes, or several such blocks. The library holds a gamma variate
    for each combination of `onsets` (minutes from the task's start), `peaks` (minutes from the
    onset) and `sharpness`; or else the rows of `responses`, each a value for every frame.
    """

    label = "lpntPET"
    equation = "C = R1 Cr + k2 ∫Cr - k2a ∫C - gamma ∫C h"
    no_bootstrap = "gamma is bounded at 0 and its response is picked from many. Use its p instead."

    def __init__(
        self,
        frames: Frames,
        reference: ArrayLike,
        weights: Weights = "decay",
        *,
        task: ArrayLike | Blocks,
        onsets: ArrayLike = (0,),
        peaks: ArrayLike = PEAKS,
        sharpness: ArrayLike = (1,),
        responses: ArrayLike | None = None,
    ) -> None:
        super().__init__(frames, reference, weights)
        self.task, rule = Blocks.of(task, frames), self._running_integral()
        names = ["onset", "peak", "sharpness"] if responses is None else ["response"]
        self.responses, self._labels = (
            self._gamma_variates(onsets, peaks, sharpness)
            if responses is None
            else self._given(responses)
        )
        if not (self.responses @ self.weights > 0).all() or len(self.responses) > MAX_RESPONSES:
            raise InputError(
                f"give up to {MAX_RESPONSES} responses, each positive in a fitted frame."
            )
        self.coefficients = ["R1", "k2", "k2a", "gamma", "_index", "t", *names]
        self.results = {
            "gamma": "gamma",
            "F": "maximum(t, 0) * maximum(t, 0)",
            "pOcc": "100 * k2 * gamma / ((k2a + gamma) * (k2 - k2a))",
            **{name: name for name in names},
            **{"BPND": "k2 / k2a - 1", "R1": "R1", "k2": "k2", "k2a": "k2a"},
        } | AIC
        columns = np.column_stack([self.reference, rule.integrate(self.reference)])
        self._pose(Sweep(columns, self.weights, rule, self.responses, self._labels), self.reference)

    def binding(self, fit: Fit) -> AnyArray:
        """BPND(t) = k2 / (k2a + gamma h(t)) - 1 in each frame, shaped like the curves."""
        k2, k2a, gamma, index = (
            to_host(fit[name])[..., None] for name in ("k2", "k2a", "gamma", "_index")
        )
        response = self.responses[np.nan_to_num(index[..., 0]).astype(int)]
        return like(k2 / (k2a + gamma * response) - 1, fit.status)

    def evidence(self, tacs: AnyArray, backend: str = "auto") -> Array:
        """The t statistic of gamma, over a baseline that may have two tissue compartments.

        F takes MRTM's baseline, so it also rises wherever the tissue has a second compartment.
        """
        return to_host(self._two_tissue.fit(tacs, backend)["t"])

    def p_values(
        self, tacs: AnyArray, seed: int = 0, backend: str = "auto", rest: Array | None = None
    ) -> AnyArray:
        """For each curve, how often `evidence` is as strong with no release.

        The null is the `evidence` of a `rest` scan, if given. Else it is simulated about the
        curves' own baselines, with noise that has their variance in each frame and their
        correlation between frames.
        """
        observed = self.evidence(tacs, backend)
        curves, _, order = flatten(self.frames, tacs)
        flat, curves = observed.ravel(order), to_host(curves).T
        if rest is not None:
            p = p_from_null(flat, np.ravel(rest))
        else:
            p = self._simulated_p(flat, curves, seed, backend) if np.isfinite(flat).any() else flat
        return like(p.reshape(observed.shape, order=order), tacs)

    def _simulated_p(self, observed: Array, curves: Array, seed: int, backend: str) -> Array:
        usable = np.flatnonzero(np.isfinite(observed))
        count, replicates = null_sizes(len(usable))
        chosen = usable[np.linspace(0, len(usable) - 1, count).astype(int)]
        plain = SRTM(self.frames, self.reference, self.weights)
        baseline = plain.predict(plain.fit(curves[chosen], backend))
        noise = Noise.of(
            curves[chosen], self.weights, residual_basis(self.frames, self.reference, self.task)
        )
        null = self.evidence(baseline + noise.draw(curves[chosen], replicates, seed), backend)
        level = noise.relative_level(curves)
        return p_from_null(observed, null.ravel(), level, np.tile(level[chosen], replicates))

    @cached_property
    def _two_tissue(self) -> ReferenceModel:
        model, rule = copy(self), self._running_integral(sloped=True)
        smooth = Curve.through_means(self.frames, self.reference)
        fast = smooth.convolved(self.frames, _FAST_RATES)
        columns = np.column_stack([self.reference, rule.integrate(self.reference), fast])
        model.coefficients = [*(f"c{j}" for j in range(columns.shape[1] + 3)), "t"]
        model.results = {"t": "t"}
        solver = Sweep(columns, self.weights, rule, self.responses, self._labels[:, :1])
        model._pose(solver, self.reference)
        return model

    def _gamma_variates(self, *axes: ArrayLike) -> tuple[Array, Array]:
        onsets, peaks, sharpness = (np.array(axis, float, ndmin=1).ravel() for axis in axes)
        if not 0 < onsets.size * peaks.size * sharpness.size <= MAX_RESPONSES:
            raise InputError(f"the library must have 1 to {MAX_RESPONSES} responses.")
        if not (np.isfinite(onsets).all() and (peaks > 0).all() and (sharpness > 0).all()):
            raise InputError("onsets must be finite, and peaks and sharpness positive.")
        if onsets.min() > 15 or peaks.min() > 30:
            raise InputError(
                "onsets count from the task's start, and peaks from the onset: these are far too "
                "late."
            )
        grid = np.array(list(product(onsets, peaks, sharpness)))
        shapes = (partial(self._response, *one) for one in grid)
        responses = np.array([frame_means(self.frames, shape) for shape in shapes])
        onset = self.task.start + grid[:, 0]
        return responses, np.column_stack([onset, onset + grid[:, 1], grid[:, 2]])

    def _response(self, onset: float, peak: float, sharpness: float, time: Array) -> Array:
        return self.task.release(time - onset, peak, sharpness)

    def _given(self, responses: ArrayLike) -> tuple[Array, Array]:
        rows = np.array(responses, float, ndmin=2)
        if rows.shape[1:] != (len(self.frames),) or not np.all(np.isfinite(rows) & (rows >= 0)):
            raise InputError(f"responses must be (responses, {len(self.frames)}), none negative.")
        return rows, np.arange(len(rows), dtype=float)[:, None]


class IMRTM(ReferenceModel):
    """MRTM fitted to the frames that end by `task_start`. `predict` extends it as the baseline."""

    label = "IMRTM"
    equation, results = MRTM.equation, MRTM.results
    coefficients = ("R1", "k2", "k2a", "zero")

    def __init__(
        self, frames: Frames, reference: ArrayLike, weights: Weights = "decay", *, task_start: float
    ) -> None:
        super().__init__(frames, reference, weights)
        if not task_start < frames.end[-1]:
            raise InputError(f"a task at {task_start:g} min lies outside the scan. Give minutes.")
        self._weigh(
            frames, self.weights * (np.arange(len(frames)) < frames_before(frames, task_start))
        )
        self._rule = replace(self._running_integral(sloped=True), first=0)
        self._columns = np.column_stack([self.reference, self._rule.integrate(self.reference)])
        self._pose(Running(self._columns, self.weights, self._rule), self.reference)

    def iterate(self, fit: Fit, tacs: AnyArray, iterations: int) -> AnyArray:
        """The paper's baseline after so many iterations. Where k2a is high they first diverge.

        `predict` gives their limit.
        """
        curves = to_host(tacs).astype(float).reshape(-1, len(self.frames)).T
        r1, k2, k2a = (to_host(fit[name]).ravel() for name in ("R1", "k2", "k2a"))
        for _ in range(iterations):
            curves = self._columns @ [r1, k2] - k2a * self._rule.integrate(curves)
        return like(curves.T.reshape(np.shape(tacs)), tacs)
