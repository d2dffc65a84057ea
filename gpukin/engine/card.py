"""One GPU: the kernels and tables that it holds, and how much work one launch may take."""

import hashlib
from pathlib import Path
from queue import SimpleQueue
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from gpukin.core.arrays import AnyArray, spans
from gpukin.core.errors import BackendError
from gpukin.engine.cache import cache_folder
from gpukin.engine.kernel import BLOCK, Kernel
from gpukin.engine.signature import Parameter
from gpukin.engine.structs import Struct
from gpukin.engine.task import Progress, Task

INSTALL = (
    'With an NVIDIA GPU and driver, run `pip install "cupy-cuda13x[ctk]"` (cupy-cuda12x for a '
    "driver before 580 or a card before Turing; never both)."
)
LARGE_PARAMETERS, SMALL_PARAMETERS = 32_764, 4_096
"""The bytes that a kernel's parameters may take: from CUDA 12.1 on, and before it."""
_OTHER_PARAMETERS = 256  # bytes: room for the counts, pointers and strides beside the tables

_LAUNCH_EFFORT = 100e6
"""The nanoseconds of a CPU core's work that one launch gives each multiprocessor. That is at least
as fast as a core, so a launch stays far under the 2 s after which a display's watchdog ends it."""
_WAVE = 4 * BLOCK
"""The threads that keep one multiprocessor busy. A launch with fewer would end no sooner."""


def tables_fit(task: Task, parameter_bytes: int) -> bool:
    """Whether the task's shared tables can be passed by value."""
    kinds = {one.kind for one in task.kernel.signature.parameters if one.by_value}
    size = sum(struct.data.nbytes for struct in task.shared if struct.name in kinds)
    return size + _OTHER_PARAMETERS <= parameter_bytes


def was_compiled(kernel: Kernel) -> bool:
    """Whether CuPy has compiled this kernel before, and so should find it in its cache."""
    return _marker(kernel).exists()


def _marker(kernel: Kernel) -> Path:
    return cache_folder() / f"cuda-{hashlib.sha256(kernel.source.encode()).hexdigest()[:32]}"


class Card:
    """The GPU that is current when this is made. It must be current for every call."""

    def __init__(self, cupy: Any) -> None:
        self._cupy, self.device = cupy, cupy.cuda.Device()
        attributes = self.device.attributes
        self._multiprocessors = attributes["MultiProcessorCount"]
        self._most_threads = self._multiprocessors * attributes["MaxThreadsPerMultiProcessor"]
        self._stack_reserved = 0
        self._functions: dict[tuple[Kernel, bool], Any] = {}
        self._uploaded: WeakKeyDictionary[Struct, AnyArray] = WeakKeyDictionary()
        self.parameter_bytes = self._parameter_limit()
        self.streams: SimpleQueue[Any] = SimpleQueue()
        """Idle streams. CuPy pools memory by stream, so they are kept for reuse."""

    def function(self, task: Task) -> Any:
        """The task's kernel, compiled and loaded."""
        by_value = tables_fit(task, self.parameter_bytes)
        key = task.kernel, by_value
        if key not in self._functions:
            options = "--std=c++17", f"-DBY_VALUE={int(by_value)}"
            try:
                module = self._cupy.RawModule(code=task.kernel.source, options=options)
                self._functions[key] = module.get_function(task.kernel.name)  # this compiles it
            except Exception as error:  # CuPy raises many kinds for a missing library
                raise BackendError(f"CuPy cannot compile a kernel ({error}). {INSTALL}") from error
            _marker(task.kernel).touch()
        return self._functions[key]

    def make_room_for_stack(self, task: Task) -> int:
        """The further bytes that the driver will take at the task's first launch, if it can.

        A long scan does not fit in registers. The driver then reserves a stack for every thread
        that the card can hold, however few are launched, and keeps it for later kernels.
        """
        stack = self._stack_bytes(task) - self._stack_reserved
        if stack <= 0:
            return 0
        self._cupy.get_default_memory_pool().free_all_blocks()  # the driver cannot use these
        if stack > (free := self.free_bytes()):
            raise BackendError(
                f"a scan with this many frames needs {stack / 1e9:.2g} GB of the GPU's memory for "
                f"its threads' stacks, but {free / 1e9:.2g} GB is free. Use the cpu backend."
            )
        return stack

    def free_bytes(self) -> int:
        """The memory that new arrays may take."""
        return int(self.device.mem_info[0] + self._cupy.get_default_memory_pool().free_bytes())

    def items_at_once(self, task: Task) -> int:
        """The most items that one launch should take."""
        each = max(int(_LAUNCH_EFFORT / task.effort) // BLOCK * BLOCK, _WAVE)
        return int(each * self._multiprocessors)

    def rounds_at_once(self, task: Task) -> int:
        """The most rounds that one launch should take. All, unless a single wave is too long."""
        share = _LAUNCH_EFFORT / (_WAVE * task.effort)
        return min(max(int(share * task.rounds), 1), task.rounds)

    def launch(self, task: Task, arrays: list[AnyArray], progress: Progress | None) -> None:
        """Work on a chunk, whose input and outputs are `arrays`, on the current stream.

        It waits for each launch that `progress` is to be told of, so that Ctrl-C finds no queue.
        """
        function, count = self.function(task), arrays[0].shape[1]
        by_value = tables_fit(task, self.parameter_bytes)

        def pass_tables(struct: Struct, parameter: Parameter) -> AnyArray:
            if by_value and parameter.by_value:
                return struct.data.view(f"V{struct.data.nbytes}")
            return self._in_memory(struct)

        if task.scratch:  # freed on return, but only to later work on this same stream
            arrays = [*arrays, self._cupy.empty((task.scratch, count), np.float32)]
        for rounds in spans(task.rounds, self.rounds_at_once(task)):
            values = task.kernel.signature.bind(arrays, task.shared, rounds, pass_tables)
            function((-(-count // BLOCK),), (BLOCK,), tuple(values))
            if progress:
                self._cupy.cuda.get_current_stream().synchronize()
                before, after = (count * end // task.rounds for end in (rounds.start, rounds.stop))
                progress(after - before)
        self._stack_reserved = max(self._stack_reserved, self._stack_bytes(task))

    def _in_memory(self, struct: Struct) -> AnyArray:
        """The struct in global memory, where it stays for as long as its task lives."""
        if struct not in self._uploaded:
            # Outside the pool: freeing it then waits for any stream that is still reading it.
            with self._cupy.cuda.using_allocator(None):
                uploaded = self._cupy.asarray(struct.data)
            self._cupy.cuda.get_current_stream().synchronize()  # other streams would not wait
            self._uploaded.setdefault(struct, uploaded)
        return self._uploaded[struct]

    def _stack_bytes(self, task: Task) -> int:
        return int(self.function(task).local_size_bytes * self._most_threads)

    def _parameter_limit(self) -> int:
        """Cards before Volta have no `__grid_constant__`, so they take no tables by value."""
        cuda = self._cupy.cuda
        if int(self.device.compute_capability) < 70:
            return 0
        is_recent = cuda.nvrtc.getVersion() >= (12, 1) and cuda.runtime.driverGetVersion() >= 12010
        return LARGE_PARAMETERS if is_recent else SMALL_PARAMETERS
