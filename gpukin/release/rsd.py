"""Residual Space Detection: predict each baseline, then fit the fall."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from gpukin.core.arrays import AnyArray, Array, to_host
from gpukin.core.errors import InputError
from gpukin.engine.choice import run_task
from gpukin.forward.blocks import frames_before
from gpukin.forward.integrals import quadrature
from gpukin.models.mrtm import MRTM
from gpukin.models.ntpet import IMRTM, LpNtPET
from gpukin.release.joint import joint_fit
from gpukin.release.striatum import k_means
from gpukin.solvers.means import means_task
from gpukin.solvers.scaling import scaling_task
from gpukin.solvers.sweep import Sweep

MAX_VOXELS = 500_000
_FEWEST_VOXELS = 20
_WILD = 5  # robust standard deviations
_REMOVED = 1.5  # likewise


@dataclass(frozen=True)
class Detection:
    baseline: Array
    """(voxels, frames): each curve as it would have been without the task."""
    beta: Array
    """The largest fall below it, in percent."""


@dataclass(frozen=True)
class RSD:
    """Each method takes the curves (voxels, frames) of one mask, and learns from them all.

    `model` holds the frames, reference, weights and task, and screens for release. `h2` is the
    squared width of the non-local means.
    """

    model: LpNtPET
    h2: float = 0.5
    backend: str = "auto"

    def hybrid(self, tacs: AnyArray) -> Detection:
        """RSD-Hybrid-IMRTM: equations 5 to 12."""
        from scipy.special import fdtri

        curves, model = self._checked(tacs), self.model
        early = self._imrtm.fit(curves, self.backend)
        critical = fdtri(1, model.problem.solver.freedom, 0.95)
        released = model.fit(curves, self.backend)["F"] > critical
        features = z_scores(np.column_stack([early[name] for name in ("R1", "k2", "k2a")]))
        usable = np.isfinite(features).all(axis=1) & ~(released & (early["k2a"] <= 0))
        regressors = curves.copy()
        regressors[released] = self._imrtm.predict(early.select(released))

        features = features / np.sqrt(self.h2)
        items = np.vstack([features.T, np.where(usable, np.cumsum(usable) - 1, -1)])
        (means,) = run_task(self.backend, means_task(features[usable], regressors[usable]), items)
        task = scaling_task(model.reference[self._before], model.weights[self._before])
        items = np.vstack([curves.T[self._before], means[self._before]])
        (theta,) = run_task(self.backend, task, items)
        return self._detection(curves, (theta[0] * means + np.outer(model.reference, theta[1])).T)

    def kmeans(self, tacs: AnyArray) -> Detection:
        """RSD-k-means: regress on the mean curves of three clusters of the pre-task data.

        Twice, voxels whose beta is 1.5 robust deviations over the median leave those means.
        """
        curves, root = self._checked(tacs), np.sqrt(self.model.weights[self._before])
        early, finite = root * curves[:, self._before], np.isfinite(curves).all(axis=1)
        cluster, kept = np.full(len(curves), -1), finite
        cluster[finite] = k_means(early[finite], 3)
        for _ in range(3):
            members = [kept & (cluster == one) for one in np.unique(cluster[kept])]
            means = np.array([curves[own].mean(axis=0, dtype=float) for own in members])
            found = self._detection(
                curves, early @ np.linalg.pinv(root * means[:, self._before]) @ means
            )
            centre, spread = robust(found.beta[:, None])
            kept = finite & (found.beta <= centre + _REMOVED * spread)
        return found

    def lp_ntpet(self, tacs: AnyArray) -> Detection:
        """The baseline is lp-ntPET's own fit, with gamma set to 0."""
        curves = self._checked(tacs)
        fit = self.model.fit(curves, self.backend)
        without = replace(fit, estimates={**fit.estimates, "gamma": 0 * fit["gamma"]})
        return self._detection(curves, self.model.predict(without))

    def joint(self, tacs: AnyArray) -> Detection:
        """A two-tissue baseline fitted together with the fall; see `joint_fit`."""
        return Detection(*joint_fit(self.model, self._checked(tacs))[:2])

    def restored(self, tacs: AnyArray) -> Array:
        """The curves without the fall that `joint` finds, but with all else that is in them."""
        curves = self._checked(tacs)
        return np.asarray(curves - joint_fit(self.model, curves)[2])

    def residual_lp_ntpet(self, tacs: AnyArray, baseline: Array) -> dict[str, Array]:
        """Equations 13 to 16: gamma, pOcc, and BPND in each frame."""
        model, curves = self.model, self._checked(tacs)
        labels = np.zeros((len(model.responses), 1))
        solver = Sweep(None, model.weights, quadrature(model.frames), model.responses, labels)
        items = np.vstack([(curves - baseline).T, curves.T[solver.last]])
        gamma, index, _ = run_task(self.backend, solver.separate_task, items)[0]
        rest = MRTM(model.frames, model.reference, model.weights).fit(baseline, self.backend)
        k2, k2a = rest["k2"], rest["k2a"]
        with np.errstate(all="ignore"):
            return {
                "gamma": gamma + 0 * k2,
                "pOcc": 100 * (1 - (k2 / (k2a + gamma) - 1) / rest["BPND"]),
                "BPND": (k2 / (k2a + gamma * model.responses[index.astype(int)].T) - 1).T,
            }

    def _detection(self, curves: Array, baseline: Array) -> Detection:
        after = slice(self._before.stop, None)
        predictor = (self.model.task.predictor(self.model.frames) * (self.model.weights > 0))[after]
        with np.errstate(all="ignore"):
            percent = 100 * (
                1 - curves[:, after] / np.where(baseline > 0, baseline, np.nan)[:, after]
            )
        return Detection(baseline, percent @ predictor / (predictor @ predictor))

    def _checked(self, tacs: ArrayLike) -> Array:
        curves = np.asarray(to_host(tacs), np.float32)
        if curves.ndim != 2 or curves.shape[1] != len(self.model.frames):
            raise InputError(
                f"curves must have shape (voxels, {len(self.model.frames)}), not {curves.shape}."
            )
        with np.errstate(all="ignore"):
            has_signal = curves @ self.model.frames.duration > 0
        has_signal &= np.isfinite(curves).all(axis=1)
        if not _FEWEST_VOXELS <= has_signal.sum() <= MAX_VOXELS:
            raise InputError(
                f"RSD needs {_FEWEST_VOXELS} to {MAX_VOXELS:,} voxels with signal, not "
                f"{has_signal.sum():,}. Check the mask."
            )
        if not 0 < self.h2 < np.inf:
            raise InputError(f"h2 must be positive, not {self.h2}.")
        return curves if has_signal.all() else np.where(has_signal[:, None], curves, np.nan)

    @cached_property
    def _before(self) -> slice:
        return slice(0, frames_before(self.model.frames, self.model.task.start))

    @cached_property
    def _imrtm(self) -> IMRTM:
        model = self.model
        return IMRTM(model.frames, model.reference, model.weights, task_start=model.task.start)


def robust(values: Array) -> tuple[Array, Array]:
    """Each column's median, and its standard deviation as the MAD gives it."""
    centre = np.nanmedian(values, axis=0)
    return centre, 1.4826 * np.nanmedian(np.abs(values - centre), axis=0)


def z_scores(values: Array) -> Array:
    """By the mean and deviation of the rows that are not wild, so that those set no scale."""
    centre, spread = robust(values)
    tame = values[np.all(np.abs(values - centre) <= _WILD * spread + 1e-3 * np.abs(centre), axis=1)]
    scale = np.maximum(tame.std(axis=0, dtype=float), 1e-3 * np.abs(centre))
    return np.asarray(np.clip((values - tame.mean(axis=0, dtype=float)) / scale, -1e3, 1e3))
