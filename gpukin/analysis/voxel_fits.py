"""Fit an image's filtered curves, and give errors that allow for the filters."""

from dataclasses import replace

import numpy as np

from gpukin.analysis.estimation import Computation, Estimates, estimate
from gpukin.analysis.filtering import FilteredImage, denoise_scan
from gpukin.core.bootstrap import Bootstrap, Spread
from gpukin.core.estimates import Fit
from gpukin.core.progress import Stage
from gpukin.core.status import Status
from gpukin.engine.task import Progress
from gpukin.models.model import Model
from gpukin.scan.contents import Scan

_LARGEST_ERROR = 0.2  # of a denoised curve: with more, its outcome may be off by a factor of two


def estimate_voxels(
    model: Model, scan: Scan, filtered: FilteredImage, computation: Computation, stage: Stage
) -> Estimates:
    """Fit the filtered curves. Diagnostics, such as AIC, are those of the measured ones."""
    if not filtered.is_changed:
        return estimate(model, filtered.curves, computation, stage)
    progress = stage("Fitting", len(filtered.curves))
    fit = fit_filtered(model, filtered, computation.backend, progress)
    if diagnostics := [name for name in fit if name in model.diagnostics]:
        plain = model.fit(scan.curves, computation.backend, stage("Judging", len(scan.curves)))
        for name in diagnostics:
            fit[name][:] = plain[name]
    if not computation.replicates:
        return Estimates(fit)
    return Estimates(fit, _bootstrap(model, scan, filtered, fit, computation, stage))


def fit_filtered(
    model: Model, filtered: FilteredImage, backend: str, progress: Progress | None = None
) -> Fit:
    """A denoised curve has next to no residuals, so its status is judged by its known error."""
    denoised = filtered.measured_noise
    if not denoised:
        return model.fit(filtered.curves, backend, progress)
    fitted = (model.weights > 0) & np.isfinite(denoised.noise)
    noise = np.sum((model.weights * denoised.noise**2)[fitted]) / max(fitted.sum(), 1)
    variance = float(noise * np.mean([part.remaining for part in denoised.errors]))
    fit = model.fit(filtered.curves, backend, progress, least_variance=variance)
    for part in denoised.errors:
        faint = part.curves[part.relative > _LARGEST_ERROR]
        fit.status[faint[fit.status[faint] == Status.OK]] = Status.ILL_CONDITIONED
    return fit


def _bootstrap(
    model: Model,
    scan: Scan,
    filtered: FilteredImage,
    fit: Fit,
    computation: Computation,
    stage: Stage,
) -> Bootstrap:
    """The errors of `fit`, with the bias of its filters.

    Adaptive denoising gives the distribution of each true curve, whatever filter the user chose.
    The error of another filter's estimate is its distance from that distribution.
    """
    from gpukin.models.propagation import propagate

    backend = computation.backend
    denoised = filtered.measured_noise or denoise_scan(scan, backend, stage)
    if denoised.note:
        plain = estimate(model, scan.curves, computation, stage).bootstrap
        assert plain
        return _about(fit, plain)
    is_own = filtered.measured_noise is not None and not filtered.is_smoothed
    curves, progress = denoised.values.T, stage("Bootstrapping", len(scan.curves))
    centre = fit if is_own else model.fit(curves, backend)
    draws = computation.replicates, computation.seed
    posterior = propagate(model, curves, centre, denoised.errors, *draws, backend, progress)
    return posterior if is_own else _about(fit, posterior)


def _about(fit: Fit, unbiased: Bootstrap) -> Bootstrap:
    """The errors of one fit, from a bootstrap of another that is not biased by smoothing."""
    spreads = {}
    with np.errstate(invalid="ignore", over="ignore"):
        for name, spread in unbiased.items():
            bias = fit[name] - unbiased.fit[name]
            spreads[name] = Spread(
                np.hypot(spread.se, bias),
                np.maximum(spread.mad, np.abs(bias)),
                np.minimum(spread.lower, fit[name]),
                np.maximum(spread.upper, fit[name]),
            )
    return replace(unbiased, spreads=spreads, fit=fit)
