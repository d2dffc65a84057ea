"""Array types, and moving between NumPy and CuPy without importing CuPy."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
"""A NumPy array."""

AnyArray: TypeAlias = Any
"""A NumPy or a CuPy array."""


def on_device(array: object) -> bool:
    """Whether this is a CuPy array."""
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(array, cupy.ndarray)


def device_of(array: AnyArray) -> AbstractContextManager[Any]:
    """A context in which the array's GPU is the current one, as CuPy needs to compute on it."""
    if not on_device(array):
        return nullcontext()
    context: AbstractContextManager[Any] = array.device
    return context


def to_host(array: AnyArray) -> Array:
    """The values as a NumPy array."""
    return np.asarray(array.get() if on_device(array) else array)


def library(array: AnyArray) -> Any:
    """The array's own module: cupy or numpy."""
    return sys.modules["cupy"] if on_device(array) else np


def like(array: AnyArray, template: AnyArray) -> AnyArray:
    """The values in the template's array library, and on its device."""
    if not on_device(template):
        return to_host(array)
    with device_of(template):
        return sys.modules["cupy"].asarray(array)


def spans(count: int, size: int) -> Iterator[slice]:
    """Slices of at most `size` items that cover `count` items."""
    return (slice(first, min(first + size, count)) for first in range(0, count, size))
