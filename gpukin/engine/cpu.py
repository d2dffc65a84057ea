"""The `cpu` backend: the CUDA sources built by the system's C++ compiler, on SIMD and threads."""

import ctypes
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from gpukin.core.arrays import AnyArray, Array, spans, to_host
from gpukin.core.errors import BackendError
from gpukin.engine.cache import cache_folder
from gpukin.engine.kernel import Kernel
from gpukin.engine.signature import bind
from gpukin.engine.task import Backend, Progress, Task, spread, thread_count

_INSTALL = (
    "Install a C++ compiler (`apt install g++`, `dnf install gcc-c++`, `xcode-select --install` "
    "or `conda install cxx-compiler`), or name one in CXX."
)
_NATIVE = (
    "-mcpu=native" if platform.machine().startswith(("arm", "aarch", "ppc")) else "-march=native"
)
FLAGS = (
    *("-std=c++17", "-O2", _NATIVE, "-ffp-contract=fast", "-fno-math-errno"),
    *("-fno-strict-aliasing", "-fno-exceptions", "-fPIC", "-shared", "-w"),
)
_CHUNK_VALUES = 1 << 21  # enough to hide the cost of a call; few enough to convert in cache


class CpuBackend(Backend):
    name = "cpu"

    def __init__(self) -> None:
        self._compiler = find_compiler()
        # The macros tell the compiler's version and this processor's instructions, so a home
        # shared by the nodes of a cluster never serves one of them another's build.
        self._identity = self._call([_NATIVE, "-dM", "-E"], "")
        self._functions: dict[Kernel, Callable[..., None]] = {}
        simd = next(
            (name for name in ("AVX512F", "AVX2", "AVX") if f"__{name}__" in self._identity),
            "128-bit SIMD",
        )
        self._lanes = {"AVX512F": 16, "AVX2": 8, "AVX": 8}.get(simd, 4)
        self.description = f"{Path(self._compiler[0]).name}, {simd}, {thread_count()} threads"

    def run(self, task: Task, items: AnyArray, progress: Progress | None) -> Sequence[Array]:
        function, items = self._function(task.kernel), to_host(items)
        rows, count = items.shape
        outputs = [np.empty(output.shape(count), output.dtype) for output in task.outputs]

        def work(span: slice) -> None:
            with np.errstate(over="ignore"):
                chunk = np.require(items[:, span], np.float32, "A")
            arguments = [chunk, *task.shared, *(output[..., span] for output in outputs)]
            if task.scratch:
                arguments.append(self._scratch(task.scratch, chunk.shape[1]))
            function(*map(_to_c, bind(task.kernel.parameters, chunk.shape[1], arguments)))

        threads = thread_count()
        size = min(_CHUNK_VALUES // (rows * task.effort), -(-count // (4 * threads)))
        size = max(size, 2048 // task.effort, 1)
        chunks = list(spans(count, size + -size % 64))
        # Threads work far apart, or each would fault in and clear the same new page of results.
        apart = max(-(-len(chunks) // threads), 1)
        spread(work, (c for i in range(apart) for c in chunks[i::apart]), threads, progress)
        return outputs

    def _scratch(self, rows: int, count: int) -> Array:
        """One register's items at a time use it, so it stays in cache: their stride is 0."""
        memory = np.empty((rows + 1) * self._lanes, np.float32)
        aligned = memory[-memory.ctypes.data // 4 % self._lanes :]
        return np.lib.stride_tricks.as_strided(aligned, (rows, count), (4 * self._lanes, 0))

    def _function(self, kernel: Kernel) -> Callable[..., None]:
        if kernel not in self._functions:
            path = self._built(kernel)
            try:
                function = ctypes.CDLL(str(path))[kernel.name]
            except OSError as error:
                path.unlink(missing_ok=True)
                raise BackendError(
                    f"a compiled kernel does not load ({error}). Try again, or set GPUKIN_CACHE "
                    "to a folder that allows programs to run."
                ) from error
            function.restype = None
            self._functions[kernel] = function
        return self._functions[kernel]

    def _built(self, kernel: Kernel) -> Path:
        key = hashlib.sha256(f"{self._identity}{self._compiler}{FLAGS}{kernel.source}".encode())
        path = cache_folder() / f"{kernel.name}-{key.hexdigest()[:32]}.so"
        if not path.exists():
            with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
                built = Path(scratch, path.name)
                self._call([*FLAGS, "-o", str(built)], kernel.source)
                built.replace(path)
        return path

    def _call(self, options: list[str], source: str) -> str:
        command = [*self._compiler, *options, "-x", "c++", "-"]
        done = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
        if done.returncode:
            raise BackendError(f"{command[0]} failed: {done.stderr.strip()[:2000]} {_INSTALL}")
        return done.stdout


def find_compiler() -> list[str]:
    """The command in CXX, or else the first usual C++ compiler on the PATH."""
    named = shlex.split(os.environ.get("CXX", ""))
    for command in [named] if named else [["c++"], ["g++"], ["clang++"]]:
        if shutil.which(command[0]):
            return command
    missing = f"CXX names {named[0]}, which was not found" if named else "no C++ compiler was found"
    raise BackendError(f"{missing}. {_INSTALL}")


def _to_c(value: Array | np.int64) -> ctypes.c_void_p | ctypes.c_int64:
    if isinstance(value, np.ndarray):
        return ctypes.c_void_p(value.ctypes.data)
    return ctypes.c_int64(int(value))
