"""With this folder and hostcuda on PYTHONPATH, every Python process runs CuPy on the host.

It adds what hostcuda lacks: a kernel's stack size, cuRAND's normal values, the driver's list of
GPUs, and a check that a kernel is given only memory of its own GPU.
"""

import ctypes
import re

import hostcuda
import numpy as np
from cupy_backends.cuda.libs import curand

from gpukin.engine import driver

_LOCAL_SIZE_BYTES, _MAX_THREADS_PER_BLOCK = 3, 0
_stack_bytes, _pointer_places, _owners = {}, {}, {}


def _load(ptx):
    module = hostcuda.load(ptx)
    _stack_bytes[module] = sum(map(int, re.findall(rb"__local_depot\d+\[(\d+)\]", ptx)))
    declared = re.findall(rb"^\s*\.param (\.\w+)[^;\n]*_param_(\d+)", ptx, re.MULTILINE)
    if ptx.count(b".entry") == 1 and b".func" not in ptx:
        _pointer_places[module] = [int(place) for kind, place in declared if kind == b".u64"]
    return module


def _get_function(module, name):
    function = hostcuda.function(module, name)
    _stack_bytes[function] = _stack_bytes[module]
    _pointer_places[function] = _pointer_places.get(module, [])
    return function


def _attribute(attribute, function):
    known = {_LOCAL_SIZE_BYTES: _stack_bytes[function], _MAX_THREADS_PER_BLOCK: 1024}
    return known.get(attribute, 0)


def _allocate(size):
    address = hostcuda.alloc(size, hostcuda.live)
    _owners[address] = hostcuda.dev()
    return address


def _launch(function, *arguments):
    values = ctypes.cast(arguments[8], ctypes.POINTER(ctypes.POINTER(ctypes.c_uint64)))
    elsewhere = [(a, n) for a, n in list(hostcuda.live.items()) if _owners.get(a) != hostcuda.dev()]
    for place in _pointer_places[function]:
        value = values[place][0]
        assert not any(start <= value < start + size for start, size in elsewhere), "another GPU's"
    hostcuda.launch(function, *arguments)


def _normal(generator, address, count, mean, deviation):
    values = np.ctypeslib.as_array((ctypes.c_float * count).from_address(address))
    values[:] = np.random.default_rng().normal(mean, deviation, count)


class _Driver:
    """Each call writes its answer through its first argument, and returns 0 for success."""

    @staticmethod
    def _answering(answer, arguments):
        def call(pointer, *rest):
            pointer[0] = answer(*rest)
            return 0

        kinds = [ctypes.POINTER(ctypes.c_int), *[ctypes.c_int] * arguments]
        return ctypes.CFUNCTYPE(ctypes.c_int, *kinds)(call)

    def __init__(self):
        self.cuInit = lambda flags: 0
        self.cuDeviceGetCount = self._answering(lambda: hostcuda.N, 0)
        self.cuDeviceGet = self._answering(lambda number: number, 1)
        self.cuDeviceGetAttribute = self._answering(lambda key, _: {16: 132}.get(key, 0), 2)


driver.load_driver = _Driver
hostcuda.mock(hostcuda.R, "malloc", _allocate)
hostcuda.mock(hostcuda.D, "moduleLoadData", _load)
hostcuda.mock(hostcuda.D, "moduleGetFunction", _get_function)
hostcuda.mock(hostcuda.D, "funcGetAttribute", _attribute)
hostcuda.mock(hostcuda.D, "launchKernel", _launch)
curand.createGenerator, curand.generateNormal = hostcuda.new, _normal
for _name in (
    "destroyGenerator",
    "setPseudoRandomGeneratorSeed",
    "setGeneratorOffset",
    "setStream",
):
    setattr(curand, _name, hostcuda.no)
ctypes.pythonapi.Py_IncRef(ctypes.py_object(globals()))  # CuPy calls these until the very end
