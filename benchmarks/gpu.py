"""Each model on the GPU: with the curves resident, and streamed from the host."""

from functools import partial

import numpy as np

from benchmarks import cases
from benchmarks.arrays import baseline
from benchmarks.models import against_arrays
from benchmarks.timing import Row, best
from gpukin.engine.backends import get_backend
from gpukin.forward.filters import smooth
from gpukin.forward.kinetics import Competition, bolus
from gpukin.forward.noise import noisy_curves
from gpukin.solvers.means import means_task
from gpukin.solvers.scaling import scaling_task

_VOXELS = 4_000_000
TARGETS = {"srtm": 2e9, "2tcni": 2e9, "lp-ntpet": 2e9, "2tc": 1e8}
"""Voxels per second on an H100."""


def run(names):
    import cupy
    import cupyx

    frames = cases.frames_of(33)
    pinned = cupyx.empty_pinned((33, _VOXELS), "f4")
    source, copy = cupy.zeros(pinned.shape, "f4"), cupy.empty(pinned.shape, "f4")
    bandwidth = 2 * source.nbytes / on_device(partial(cupy.copyto, copy, source))
    upload = pinned.nbytes / on_device(partial(copy.set, pinned))
    yield Row("copy on the device, read and written", bandwidth / 1e9, "GB/s")
    yield Row("copy from pinned memory", upload / 1e9, "GB/s")
    for name in names:
        model, tacs = cases.model(name, frames), cases.curves(name, frames, _VOXELS // 8)
        cases.check(model, tacs, "cuda")
        resident = cupy.tile(cupy.asarray(tacs.T), 1 if name == "basis-pursuit" else 8).T
        rate = len(resident) / on_device(partial(model.fit, resident, "cuda"))
        moved = 4 * len(model.problem.offset) + sum(
            output.item_bytes for output in model.problem.task.outputs
        )
        target = TARGETS.get(name, 0) / 1e6
        yield Row(f"{name}, resident", rate / 1e6, "million voxels/s", at_least=target)
        least = 60 if name in ("mrtm", "1tcni") else None
        yield Row("  of copy bandwidth", 100 * rate * moved / bandwidth, "%", at_least=least)
        if plain := baseline(name, model, cupy):
            seconds = against_arrays(model, plain, resident[:500_000], on_device)
            yield Row("  against CuPy arrays", seconds * rate, "times faster", at_least=2)
        if name == "1tcni":
            seconds = on_device(partial(model.bootstrap, resident[:200_000], 1000, backend="cuda"))
            yield Row("  bootstrap", 200 / seconds, "million refits/s", at_least=5000)
        host = resident.T.get().T
        streamed = host.nbytes / best(partial(model.fit, host, "cuda"))
        yield Row("  from the host, of the pinned rate", 100 * streamed / upload, "%", at_least=50)
    yield from _other_kernels(cupy, frames)


def _other_kernels(cupy, frames):
    """Each against its mathematics in CuPy."""
    from scipy.ndimage import gaussian_filter

    backend, rng = get_backend("cuda"), np.random.default_rng(0)
    features, tacs = rng.normal(size=(20_000, 3)).astype("f4"), cases.curves("srtm", frames, 20_000)
    z, curves, own = map(
        cupy.asarray, (features, tacs, np.vstack([features.T, range(20_000)], dtype="f4"))
    )

    def plain_means():
        weights = cupy.exp(2 * z @ z.T - (z * z).sum(1) - (z * z).sum(1)[:, None])
        cupy.fill_diagonal(weights, 0)
        return weights @ curves / weights.sum(1, keepdims=True)

    spread, image = np.ones(33), rng.random((33, 89, 192, 192), "f4")
    pairs = {
        "non-local means": (
            partial(backend.run, means_task(features, tacs), own, None),
            plain_means,
        ),
        "noise": (
            partial(noisy_curves, spread, spread, _VOXELS, 0, backend="cuda"),
            lambda: 1 + 2 * cupy.random.standard_normal((33, _VOXELS), "f4"),
        ),
    }
    for name, (ours, plain) in pairs.items():
        yield Row(
            f"{name}, against CuPy arrays",
            on_device(plain) / on_device(ours),
            "times faster",
            at_least=2,
        )
    items = cupy.asarray(np.tile(np.float32([[0.16], [0.384], [12], [100]]), 1_000_000))
    ode = Competition().task(frames, bolus(), (36, 46), [0.16, 0.384, 12, 100])
    yield Row("ntPET curves", 1 / on_device(partial(backend.run, ode, items, None)), "million/s")
    scaling = partial(
        backend.run, scaling_task(spread, spread), cupy.ones((66, _VOXELS), "f4"), None
    )
    yield Row("non-negative scaling", _VOXELS / on_device(scaling) / 1e6, "million/s")
    seconds = on_device(partial(smooth, cupy.asarray(image), [2, 3, 3, 3]))
    yield Row(
        "4D filter, cupyx against SciPy",
        best(partial(gaussian_filter, image, 1.3, truncate=3)) / seconds,
        "times faster",
    )


def on_device(work):
    """Seconds, by CUDA events."""
    from cupyx.profiler import benchmark

    return benchmark(work, n_repeat=5, n_warmup=1).gpu_times.min()
