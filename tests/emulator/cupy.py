"""Stands in for CuPy on the host, so that the CUDA layer and entry points run with no GPU.

As in CuPy, device arrays neither convert to NumPy's by themselves nor mix with them, a launch
checks nothing, and an asynchronous copy to the host lands only when its stream is synchronised.
"""

import ctypes
import os
import subprocess
import tempfile
import threading
from functools import wraps
from pathlib import Path
from types import SimpleNamespace

import numpy as np

__version__ = "emulated"
_current = threading.local()
_FLAGS = ("-std=c++17", "-O1", "-w", "-fsanitize=address", "-fPIC", "-shared")
_GRID = (Path(__file__).parent / "grid.h").read_text()


class OutOfMemoryError(MemoryError):
    pass


class Device:
    id, mem_info = 0, (1 << 30, 1 << 30)

    def __init__(self, device=None):
        pass

    def __enter__(self):
        return self

    def __exit__(self, *error):
        pass


class Stream:
    def __init__(self, non_blocking=False):
        self.pending = []

    def __enter__(self):
        _current.stream = self

    def __exit__(self, *error):
        del _current.stream

    def synchronize(self):
        while self.pending:
            self.pending.pop(0)()


def _unwrap(value):
    if isinstance(value, np.ndarray) and value.ndim:
        raise TypeError("a NumPy array was used on the device")
    if isinstance(value, tuple | list):
        return type(value)(map(_unwrap, value))
    return value.host if isinstance(value, ndarray) else value


def _wrap(value):
    if isinstance(value, tuple):
        return tuple(map(_wrap, value))
    return ndarray(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


def on_arrays(function):
    @wraps(function)
    def call(*arguments, **named):
        return _wrap(function(*_unwrap(arguments), **{k: _unwrap(v) for k, v in named.items()}))

    return call


class ndarray:
    device = Device()
    __array_priority__ = 100

    def __init__(self, host):
        self.host = host

    def __array__(self, *arguments, **named):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        value = getattr(self.host, name)
        return on_arrays(value) if callable(value) else _wrap(value)

    def get(self, stream=None, out=None, blocking=True):
        if out is None:
            return self.host.copy()
        assert (out.shape, out.dtype) == (self.shape, self.dtype)
        (stream or cuda.get_current_stream()).pending.append(lambda: np.copyto(out, self.host))
        if blocking:
            (stream or cuda.get_current_stream()).synchronize()
        return out

    def set(self, source, stream=None):
        assert (source.shape, source.dtype) == (self.shape, self.dtype)
        assert self.host.flags.forc
        self.host[...] = source


_OPERATORS = """getitem setitem len float neg add radd iadd sub rsub isub mul rmul imul truediv
    rtruediv itruediv abs bool int matmul pow gt ge lt le and or invert"""
for _name in _OPERATORS.split():
    setattr(ndarray, f"__{_name}__", on_arrays(getattr(np.ndarray, f"__{_name}__")))


def __getattr__(name):
    if name.startswith("__"):
        raise AttributeError(name)
    return on_arrays(getattr(np, name))


def asarray(values, dtype=None):
    return ndarray(np.array(values.host if isinstance(values, ndarray) else values, dtype))


def empty(shape, dtype=float, order="C"):
    return ndarray(np.full(shape, 77, dtype, order))


def get_default_memory_pool():
    return SimpleNamespace(free_bytes=lambda: 0)


class RawModule:
    """Builds the CUDA branch of the source with AddressSanitizer, and runs a grid by a loop."""

    def __init__(self, code, options):
        self.code = code

    def get_function(self, name):
        with tempfile.TemporaryDirectory() as folder:
            built = f"{folder}/kernel.so"
            subprocess.run(
                ["g++", *_FLAGS, "-xc++", "-", "-o", built],
                input=_GRID + self.code,
                text=True,
                check=True,
                env={k: v for k, v in os.environ.items() if k != "LD_PRELOAD"},
            )
            library = ctypes.CDLL(built)

        def launch(grid, block, arguments):
            values = list(map(_as_cupy_passes, arguments))
            for index in range(max(grid[0], 1)):  # CuPy turns an empty grid into one block
                for thread in range(block[0]):
                    library.become(index, block[0], thread)
                    getattr(library, name)(*values)

        return launch


def _as_cupy_passes(value):
    if isinstance(value, ndarray):
        return ctypes.c_void_p(value.host.ctypes.data)
    assert isinstance(value, np.generic), type(value)
    return np.ctypeslib.as_ctypes_type(value.dtype)(value.item())


_default = Stream()
cuda = SimpleNamespace(
    Device=Device,
    Stream=Stream,
    get_current_stream=lambda: getattr(_current, "stream", _default),
    memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
    runtime=SimpleNamespace(
        getDeviceCount=lambda: 1, getDeviceProperties=lambda _: {"name": b"emulator"}
    ),
)
