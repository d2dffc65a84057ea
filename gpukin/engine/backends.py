"""Choose a backend, having seen it work."""

import logging
from functools import cache

import numpy as np

from gpukin.core.errors import BackendError, InputError, suggest
from gpukin.engine.cpu import CpuBackend
from gpukin.engine.cuda import CudaBackend
from gpukin.engine.kernel import Kernel, kernel_text
from gpukin.engine.task import Backend, Output, Task
from gpukin.engine.twin import NumpyBackend

BACKENDS: dict[str, type[Backend]] = {
    backend.name: backend for backend in (CudaBackend, CpuBackend, NumpyBackend)
}
_log = logging.getLogger("gpukin")


def get_backend(name: str = "auto") -> Backend:
    """The named backend, or for `auto` the first that works. A named one never falls back."""
    if name == "auto":
        return _first_working()
    if name not in BACKENDS:
        raise InputError(f"there is no backend {name!r}. {suggest(name, ['auto', *BACKENDS])}")
    found = probe(name)
    if isinstance(found, str):
        raise BackendError(f"the {name} backend is not available: {found}")
    return found


@cache
def probe(name: str) -> Backend | str:
    """The backend, once it has compiled and run a tiny kernel; or why it cannot."""
    try:
        backend = BACKENDS[name]()
        (roots,) = backend.run(probe_task(), np.array([[1.0, 4.0, 9.0]]), None)
    except BackendError as error:
        return str(error)
    except (OSError, RuntimeError) as error:  # CuPy's driver and runtime errors are RuntimeErrors
        return f"a test kernel failed ({error})."
    return backend if np.allclose(roots, [1, 2, 3]) else "a test kernel gave a wrong result."


def probe_task() -> Task:
    kernel = Kernel.assemble(kernel_text("probe.cu"), {"FRAMES": 1})
    return Task(kernel, [], [Output()], lambda values: [np.sqrt(values[0])])


@cache
def _first_working() -> Backend:
    reasons = []
    for name in BACKENDS:
        found = probe(name)
        if isinstance(found, Backend):
            break
        reasons.append(f"Not {name}: {found.split('. ')[0].rstrip('.')}.")
    assert isinstance(found, Backend), found
    advice = [*reasons, "`gpukin doctor` says how to add more."] if reasons else []
    message = " ".join([f"Using the {found.name} backend ({found.description}).", *advice])
    _log.log(logging.WARNING if reasons else logging.INFO, message)
    return found
