"""The `cuda` backend: raw kernels through CuPy."""

import os
import sys
from collections import defaultdict
from collections.abc import Sequence
from importlib.util import find_spec
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np

from gpukin.core.arrays import AnyArray, Array, on_device, spans
from gpukin.core.errors import BackendError
from gpukin.engine.cache import cache_folder
from gpukin.engine.kernel import BLOCK, Kernel
from gpukin.engine.signature import bind
from gpukin.engine.structs import Struct
from gpukin.engine.task import Backend, Progress, Task, spread, thread_count

OPTIONS = ("--std=c++17",)
INSTALL = (
    'With an NVIDIA GPU and driver, run `pip install "cupy-cuda13x[ctk]"` (cupy-cuda12x for a '
    "driver before 580 or a card before Turing; never both)."
)
_CHUNK_BYTES = 32 << 20  # copies of this size run at full rate, and pin little host memory
_SCRATCH_BYTES = 2 << 30
_MAX_STREAMS = 6


class CudaBackend(Backend):
    name = "cuda"

    def __init__(self) -> None:
        if "cupy" not in sys.modules:
            if find_spec("cupy") is None:
                raise BackendError(f"CuPy is not installed. {INSTALL}")
            # Importing CuPy creates its cache, which fails in a read-only home.
            os.environ.setdefault("CUPY_CACHE_DIR", str(cache_folder() / "cupy"))
        try:
            import cupy
            import cupyx

            cupy.cuda.runtime.getDeviceCount()  # unlike is_available, it says what is wrong
            card = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)
        except Exception as error:  # CuPy raises many kinds for a missing driver or library
            raise BackendError(f"CuPy finds no usable GPU ({error}). {INSTALL}") from error
        self._cupy, self._pinned = cupy, cupyx.empty_pinned
        self._functions: dict[tuple[int, Kernel], Any] = {}
        # CuPy pools memory per stream, so streams are kept for reuse.
        self._streams: defaultdict[int, SimpleQueue[Any]] = defaultdict(SimpleQueue)
        self.description = f"{card['name'].decode()}, CuPy {cupy.__version__}"

    def run(self, task: Task, items: AnyArray, progress: Progress | None) -> Sequence[AnyArray]:
        run = self._run_resident if on_device(items) else self._run_streamed
        with items.device if on_device(items) else self._cupy.cuda.Device() as device:
            function = self._function(task.kernel, device)
            shared = [Struct(one.name, self._cupy.asarray(one.data)) for one in task.shared]
            size = self._chunk_size(task, len(items), device)
            while True:
                try:
                    return run(task, function, shared, items, size, progress)
                except self._cupy.cuda.memory.OutOfMemoryError as error:
                    if size <= BLOCK:
                        raise BackendError(
                            f"the GPU is out of memory ({error}). Pass the curves as a NumPy "
                            "array, or use the cpu backend."
                        ) from error
                    size //= 2

    def devices(self) -> list[str]:
        count, visible = (
            self._cupy.cuda.runtime.getDeviceCount(),
            os.environ.get("CUDA_VISIBLE_DEVICES"),
        )
        return visible.split(",")[:count] if visible else list(map(str, range(count)))

    def place(self, array: Array) -> AnyArray:
        return self._cupy.asarray(array)

    def _run_resident(
        self,
        task: Task,
        function: Any,
        shared: list[Struct],
        items: AnyArray,
        size: int,
        progress: Progress | None,
    ) -> list[AnyArray]:
        """On the caller's stream, without waiting. Only scratch or a conversion needs chunks."""
        count = items.shape[1]
        outputs = self._allocate(task, count)

        def work(span: slice) -> None:
            chunk = items[:, span].astype(np.float32, copy=False)
            self._launch(
                task, function, [chunk, *shared, *(output[..., span] for output in outputs)]
            )

        whole = items.dtype == np.float32 and not task.scratch
        spread(work, spans(count, max(count, 1) if whole else size), 1, progress)
        return outputs

    def _run_streamed(
        self,
        task: Task,
        function: Any,
        shared: list[Struct],
        items: Array,
        size: int,
        progress: Progress | None,
    ) -> list[Array]:
        """Each thread takes a chunk there and back on a stream of its own.

        So one chunk's copies overlap another's kernel, and a third's staging on the host.
        """
        cuda, count = self._cupy.cuda, items.shape[1]
        outputs = [np.empty(output.shape(count), output.dtype) for output in task.outputs]
        device = cuda.Device().id
        streams = self._streams[device]
        cuda.get_current_stream().synchronize()  # the other streams will not wait for `shared`

        def work(span: slice) -> None:
            with cuda.Device(device):
                try:
                    stream = streams.get_nowait()
                except Empty:
                    stream = cuda.Stream(non_blocking=True)
                try:
                    with stream:
                        parts = self._round_trip(task, function, shared, items[:, span], stream)
                finally:
                    streams.put(stream)
            for output, part in zip(outputs, parts, strict=True):
                output[..., span] = part

        spread(work, spans(count, size), _stream_count(), progress)
        return outputs

    def _round_trip(
        self, task: Task, function: Any, shared: list[Struct], chunk: Array, stream: Any
    ) -> list[Array]:
        # The layout is kept: the kernel reads either faster than the host could transpose.
        order = "F" if abs(chunk.strides[0]) < abs(chunk.strides[1]) else "C"
        staged = self._pinned(chunk.shape, np.float32, order)
        with np.errstate(over="ignore"):
            staged[...] = chunk
        resident = self._cupy.empty(chunk.shape, np.float32, order)
        results = self._allocate(task, chunk.shape[1])
        returned = [self._pinned(result.shape, result.dtype) for result in results]
        try:
            resident.set(staged, stream=stream)
            self._launch(task, function, [resident, *shared, *results])
            for result, part in zip(results, returned, strict=True):
                result.get(stream=stream, out=part, blocking=False)
        finally:
            stream.synchronize()  # before any buffer goes back to its pool
        return returned

    def _allocate(self, task: Task, count: int) -> list[AnyArray]:
        return [self._cupy.empty(output.shape(count), output.dtype) for output in task.outputs]

    def _chunk_size(self, task: Task, rows: int, device: Any) -> int:
        free = device.mem_info[0] + self._cupy.get_default_memory_pool().free_bytes()
        item_bytes = 4 * rows + sum(output.item_bytes for output in task.outputs)
        room = min(free // (2 * _stream_count()), _SCRATCH_BYTES) // (item_bytes + 4 * task.scratch)
        return max(int(min(_CHUNK_BYTES // item_bytes, room)), BLOCK)

    def _launch(self, task: Task, function: Any, arguments: list[AnyArray]) -> None:
        count = arguments[0].shape[1]
        if task.scratch:  # freed at once, but only to later work on this same stream
            arguments.append(self._cupy.empty((task.scratch, count), np.float32))
        values = bind(task.kernel.parameters, count, arguments)
        function((-(-count // BLOCK),), (BLOCK,), tuple(values))

    def _function(self, kernel: Kernel, device: Any) -> Any:
        key = device.id, kernel
        if key not in self._functions:
            try:
                module = self._cupy.RawModule(code=kernel.source, options=OPTIONS)
                self._functions[key] = module.get_function(kernel.name)  # this compiles it
            except Exception as error:
                raise BackendError(f"CuPy cannot compile a kernel ({error}). {INSTALL}") from error
        return self._functions[key]


def _stream_count() -> int:
    return min(max(thread_count(), 3), _MAX_STREAMS)
