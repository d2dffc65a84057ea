"""The `cuda` backend: raw kernels through CuPy, on arrays of the GPU or of the host."""

import math
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from queue import Empty
from typing import Any

import numpy as np

from gpukin.core.arrays import AnyArray, Array, device_of, on_device, spans
from gpukin.core.errors import BackendError
from gpukin.engine.cache import cache_folder
from gpukin.engine.card import INSTALL, Card
from gpukin.engine.kernel import BLOCK
from gpukin.engine.task import Backend, Progress, Task, spread, thread_count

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

            cupy.cuda.runtime.getDeviceCount()  # unlike is_available, it says what is wrong
            properties = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)
        except Exception as error:  # CuPy raises many kinds for a missing driver or library
            raise BackendError(f"CuPy finds no usable GPU ({error}). {INSTALL}") from error
        self._cupy = cupy
        self._cards: dict[int, Card] = {}
        self.description = f"{properties['name'].decode()}, CuPy {cupy.__version__}"

    @property
    def card(self) -> Card:
        """The current GPU."""
        number = self._cupy.cuda.Device().id
        if number not in self._cards:
            self._cards.setdefault(number, Card(self._cupy))
        return self._cards[number]

    def prepare(self, task: Task) -> None:
        with self._explained():
            self.card.make_room_for_stack(task)

    def run(self, task: Task, items: AnyArray, progress: Progress | None) -> Sequence[AnyArray]:
        run = self._run_resident if on_device(items) else self._run_streamed
        with device_of(items), self._explained():
            size = self._chunk_size(task, items)
            while True:
                try:
                    return run(task, items, size, progress)
                except self._cupy.cuda.memory.OutOfMemoryError:
                    size = min(size, items.shape[1]) // 2
                    if size < BLOCK:
                        raise

    def place(self, array: Array) -> AnyArray:
        with self._explained():
            return self._cupy.asarray(array)

    def _run_resident(
        self, task: Task, items: AnyArray, size: int, progress: Progress | None
    ) -> list[AnyArray]:
        """On the caller's stream. A job of one launch returns without waiting for it."""
        card, count = self.card, items.shape[1]
        outputs = self._allocate(task, count)
        if count > size or card.rounds_at_once(task) < task.rounds:
            progress = progress or _only_wait
        for span in spans(count, size):
            chunk = items[:, span].astype(np.float32, copy=False)
            card.launch(task, [chunk, *(output[..., span] for output in outputs)], progress)
        return outputs

    def _run_streamed(
        self, task: Task, items: Array, size: int, progress: Progress | None
    ) -> list[Array]:
        """Each thread takes a chunk there and back on a stream of its own.

        So one chunk's copies overlap another's kernel, and a third's staging on the host.
        """
        card, count = self.card, items.shape[1]
        outputs = [np.empty(output.shape(count), output.dtype) for output in task.outputs]

        def work(span: slice, each_launch: Progress | None = None) -> None:
            card.device.use()  # a new thread starts on GPU 0, and `with` would go back to that
            with self._own_stream(card) as stream:
                parts = self._round_trip(task, items[:, span], stream, each_launch)
            for output, part in zip(outputs, parts, strict=True):
                output[..., span] = part

        if card.rounds_at_once(task) == task.rounds:
            spread(work, spans(count, size), _stream_count(), progress)
        else:  # copies hardly count here, and in this thread Ctrl-C acts between any two launches
            for span in spans(count, size):
                work(span, progress or _only_wait)
        return outputs

    def _round_trip(
        self, task: Task, chunk: Array, stream: Any, progress: Progress | None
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
            self.card.launch(task, [resident, *results], progress)
            for result, part in zip(results, returned, strict=True):
                result.get(stream=stream, out=part, blocking=False)
        finally:
            stream.synchronize()  # before any buffer goes back to its pool
        return returned

    def _chunk_size(self, task: Task, items: AnyArray) -> int:
        """The items that a chunk may hold, by the length of its launch and by its memory."""
        card = self.card
        size, stack = card.items_at_once(task), card.make_room_for_stack(task)
        item_bytes = 4 * len(items) + sum(output.item_bytes for output in task.outputs)
        if not on_device(items):
            size = min(size, _CHUNK_BYTES // item_bytes)
        if task.scratch or items.dtype != np.float32 or not on_device(items):
            room = min((card.free_bytes() - stack) // (2 * _stream_count()), _SCRATCH_BYTES)
            size = min(size, room // (item_bytes + 4 * task.scratch))
        return max(size, BLOCK)

    def _allocate(self, task: Task, count: int) -> list[AnyArray]:
        return [self._cupy.empty(output.shape(count), output.dtype) for output in task.outputs]

    def _pinned(self, shape: tuple[int, ...], dtype: Any, order: Any = "C") -> Array:
        """As `cupyx.empty_pinned`. Importing cupyx takes as long again as importing CuPy."""
        memory = self._cupy.cuda.alloc_pinned_memory(math.prod(shape) * np.dtype(dtype).itemsize)
        return np.ndarray(shape, dtype, memory, order=order)

    @contextmanager
    def _own_stream(self, card: Card) -> Iterator[Any]:
        try:
            stream = card.streams.get_nowait()
        except Empty:
            stream = self._cupy.cuda.Stream(non_blocking=True)
        try:
            with stream:
                yield stream
        finally:
            card.streams.put(stream)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turn CuPy's errors into messages that say what to do."""
        cuda = self._cupy.cuda
        try:
            yield
        except cuda.memory.OutOfMemoryError as error:
            raise BackendError(
                f"the GPU is out of memory ({error}). Free some, pass the curves as a NumPy "
                "array, or use the cpu backend."
            ) from error
        except (cuda.driver.CUDADriverError, cuda.runtime.CUDARuntimeError) as error:
            raise BackendError(
                f"the GPU failed to run a kernel ({error}). Check with `nvidia-smi` that it has "
                "free memory, or use the cpu backend."
            ) from error


def _only_wait(count: int) -> None:
    """A Progress that shows nothing, but makes each launch end before the next is queued."""


def _stream_count() -> int:
    return min(max(thread_count(), 3), _MAX_STREAMS)
