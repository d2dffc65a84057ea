"""Each model on the GPU: with the curves resident, and streamed from the host."""

from functools import partial

from benchmarks import cases
from benchmarks.timing import Row, best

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
        resident = cupy.tile(cupy.asarray(tacs.T), 8).T
        rate = _VOXELS / on_device(partial(model.fit, resident, "cuda"))
        moved = 4 * 33 + sum(output.item_bytes for output in model.problem.task.outputs)
        target = TARGETS.get(name, 0) / 1e6
        yield Row(f"{name}, resident", rate / 1e6, "million voxels/s", at_least=target)
        least = 60 if name in ("mrtm", "1tcni") else None
        yield Row("  of copy bandwidth", 100 * rate * moved / bandwidth, "%", at_least=least)
        host = resident.T.get().T
        streamed = host.nbytes / best(partial(model.fit, host, "cuda"))
        yield Row("  from the host, of the pinned rate", 100 * streamed / upload, "%", at_least=50)


def on_device(work):
    """Seconds, by CUDA events."""
    from cupyx.profiler import benchmark

    return benchmark(work, n_repeat=5, n_warmup=1).gpu_times.min()
