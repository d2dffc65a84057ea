"""Each model on the GPU: with the curves resident, and streamed from the host."""

import sys
import time
from functools import partial
from unittest.mock import patch

import numpy as np

from benchmarks import cases
from benchmarks.arrays import baseline
from benchmarks.models import against_arrays
from benchmarks.timing import Row, best, process
from gpukin.engine.backends import get_backend
from gpukin.engine.choice import START_SECONDS
from gpukin.forward.filters import smooth

TARGETS = {"1tcni": 5e9, "srtm": 5e9, "lp-ntpet": 5e9, "2tcni": 2e9, "2tc": 2e8}
"""Voxels per second on an H100."""
_START = "from gpukin.engine.backends import get_backend; get_backend('{}')"


def run(names, small):
    """With `small`, every row is worked out on a little data, and its figure means nothing."""
    import cupy
    import cupyx

    shrink = 20_000 if small else 1
    clock = partial(on_device, repeats=1 if small else 5)
    frames, voxels = cases.frames_of(33), 4_000_000 // shrink
    with_gpu, without = (
        process(sys.executable, "-c", _START.format(name), runs=1 if small else 3)[0]
        for name in ("cuda", "numpy")
    )
    yield Row("starting the GPU, which `auto` allows for", with_gpu - without, "s", START_SECONDS)

    pinned = cupyx.empty_pinned((33, voxels), "f4")
    source, copy = cupy.zeros(pinned.shape, "f4"), cupy.empty(pinned.shape, "f4")
    bandwidth = 2 * source.nbytes / clock(partial(cupy.copyto, copy, source))
    upload = pinned.nbytes / clock(partial(copy.set, pinned))
    yield Row("copy on the device, read and written", bandwidth / 1e9, "GB/s")
    yield Row("copy from pinned memory", upload / 1e9, "GB/s")
    for name in names:
        model = cases.model(name, frames)
        tacs = cases.curves(name, frames, max(voxels // 8, 100))
        cases.check(model, tacs, "cuda")
        resident = cupy.tile(cupy.asarray(tacs.T), 1 if name == "basis-pursuit" or small else 8).T
        fit = partial(model.fit, resident, "cuda")
        rate = len(resident) / clock(fit)
        moved = 4 * len(model.problem.offset) + sum(
            output.item_bytes for output in model.problem.task.outputs
        )
        target = TARGETS.get(name, 0) / 1e6
        yield Row(f"{name}, resident", rate / 1e6, "million voxels/s", at_least=target)
        least = 60 if name == "mrtm" else None
        yield Row("  of copy bandwidth", 100 * rate * moved / bandwidth, "%", at_least=least)
        if name in ("srtm", "lp-ntpet", "2tc"):
            with patch.object(get_backend("cuda").card, "parameter_bytes", 0):
                gain = clock(fit) * rate / len(resident)
            yield Row("  against tables in global memory", gain, "times faster", at_least=1)
        if plain := baseline(name, model, cupy):
            seconds = against_arrays(model, plain, resident[:500_000], clock)
            yield Row("  against CuPy arrays", seconds * rate, "times faster", at_least=2)
        if name == "1tcni":
            some, replicates = resident[:200_000], 10 if small else 1000
            refits = len(some) * replicates / clock(partial(model.bootstrap, some, replicates))
            yield Row("  bootstrap", refits / 1e6, "million refits/s", at_least=5000)
        host = resident.T.get().T
        streamed = host.nbytes / best(partial(model.fit, host, "cuda"), 0 if small else 1)
        yield Row("  from the host, of the pinned rate", 100 * streamed / upload, "%", at_least=50)
    yield from _other_kernels(cupy, frames, clock, small)


def _other_kernels(cupy, frames, clock, small):
    """Each against its mathematics in CuPy, where that is short."""
    from scipy.ndimage import gaussian_filter

    count = 100 if small else 20_000
    tasks = cases.other_tasks(frames, count)
    z = cupy.asarray(tasks["non-local means"][1][:-1].T)
    curves = cupy.asarray(cases.curves("srtm", frames, count))
    copies = 1 if small else 100

    def plain_means():
        weights = cupy.exp(2 * z @ z.T - (z * z).sum(1) - (z * z).sum(1)[:, None])
        cupy.fill_diagonal(weights, 0)
        return weights @ curves / weights.sum(1, keepdims=True)

    def plain_noise():
        return 1 + 2 * cupy.random.standard_normal((len(frames), copies * count), "f4")

    for name, (task, items) in tasks.items():
        resident = cupy.tile(cupy.asarray(items), 1 if name == "non-local means" else copies)
        seconds = clock(partial(get_backend("cuda").run, task, resident, None))
        yield Row(name, resident.shape[1] / seconds / 1e6, "million items/s")
        if plain := {"non-local means": plain_means, "noise": plain_noise}.get(name):
            yield Row("  against CuPy arrays", clock(plain) / seconds, "times faster", at_least=2)

    shape = (8, 8, 8, 8) if small else (33, 89, 192, 192)
    image = np.random.default_rng(0).random(shape, "f4")
    began = time.perf_counter()
    gaussian_filter(image, 1.3, truncate=3)
    on_host = time.perf_counter() - began
    seconds = clock(partial(smooth, cupy.asarray(image), [2, 3, 3, 3]))
    yield Row("4D filter, cupyx against SciPy", on_host / seconds, "times faster")


def on_device(work, repeats):
    """The shortest of some warm runs in seconds, by CUDA events."""
    from cupyx.profiler import benchmark

    return benchmark(work, name="work", n_repeat=repeats, n_warmup=1).gpu_times.min()
