"""Ask NVIDIA's driver which GPUs there are, without the cost of importing CuPy or of a context."""

import ctypes
import os
from functools import cache
from importlib.util import find_spec

_MULTIPROCESSOR_COUNT = 16  # CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT


def load_driver() -> ctypes.CDLL:
    """Raises OSError where no driver is installed."""
    return ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")


@cache
def multiprocessor_counts() -> tuple[int, ...]:
    """One for each GPU that this process may use. There are none without CuPy or a driver."""
    if find_spec("cupy") is None:
        return ()
    try:
        driver = load_driver()
    except OSError:
        return ()
    count, device, value = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):  # 0 is success
        return ()
    counts = []
    for number in range(count.value):
        driver.cuDeviceGet(ctypes.byref(device), number)
        driver.cuDeviceGetAttribute(ctypes.byref(value), _MULTIPROCESSOR_COUNT, device)
        counts.append(value.value)
    return tuple(counts)


def visible_devices() -> list[str]:
    """The names that CUDA_VISIBLE_DEVICES has for those GPUs."""
    count = len(multiprocessor_counts())
    if visible := os.environ.get("CUDA_VISIBLE_DEVICES"):
        return visible.split(",")[:count]
    return [str(number) for number in range(count)]
