"""Check arguments against a kernel's signature, which neither CuPy nor ctypes does.

A kernel takes the number of items, then pointers. A pointer `x` to per-item data has items along
its last axis. If `index_t x_row` follows, it has rows, that far apart; if `index_t x_item`
follows, items are that far apart, and otherwise adjacent. These strides come from the array.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpukin.core.arrays import AnyArray
from gpukin.engine.structs import Struct

_DTYPES = {"float": np.float32, "unsigned char": np.uint8, "int": np.int32}


@dataclass(frozen=True)
class Parameter:
    """A pointer parameter, with the strides that follow it."""

    name: str
    kind: str
    has_rows: bool
    has_step: bool


def parse_signature(source: str, kernel: str) -> tuple[Parameter, ...]:
    """The pointer parameters of a kernel."""
    (text,) = re.findall(rf"^KERNEL {kernel}\((.*?)\)", source, re.MULTILINE | re.DOTALL)
    declared = [" ".join(part.split()) for part in text.replace("__restrict__", "").split(",")]
    parameters, expected = [], ["index_t count"]
    for declaration in declared:
        if pointer := re.fullmatch(r"(?:const )?([\w ]+)\* (\w+)", declaration):
            kind, name = pointer.groups()
            strides = [f"index_t {name}_{axis}" for axis in ("row", "item")]
            parameters.append(Parameter(name, kind, *(stride in declared for stride in strides)))
            expected += [declaration, *(stride for stride in strides if stride in declared)]
    if declared != expected:
        raise TypeError(f"{kernel} must be declared as ({', '.join(expected)})")
    return tuple(parameters)


def bind(
    parameters: Sequence[Parameter], count: int, arguments: Sequence[AnyArray | Struct]
) -> list[AnyArray | np.int64]:
    """The values to launch with: arrays for pointers, and int64 for the count and strides."""
    if len(arguments) != len(parameters):
        names = ", ".join(parameter.name for parameter in parameters)
        raise TypeError(f"the kernel takes ({names}), but got {len(arguments)} arguments")
    values: list[AnyArray | np.int64] = [np.int64(count)]
    for parameter, argument in zip(parameters, arguments, strict=True):
        if parameter.kind in _DTYPES:
            values += [argument, *_strides(parameter, argument, count)]
        elif isinstance(argument, Struct) and argument.name == parameter.kind:
            values.append(argument.data)
        else:
            raise TypeError(f"{parameter.name} must be a struct {parameter.kind}")
    return values


def _strides(parameter: Parameter, array: AnyArray, count: int) -> list[np.int64]:
    dtype = np.dtype(_DTYPES[parameter.kind])
    if getattr(array, "dtype", None) != dtype:
        raise TypeError(f"{parameter.name} must be an array of {dtype}")
    if array.ndim != 1 + parameter.has_rows or array.shape[-1] != count:
        raise TypeError(f"{parameter.name} has shape {array.shape}, for {count} items")
    if any(stride % dtype.itemsize for stride in array.strides):
        raise TypeError(f"{parameter.name} is not aligned")
    *row, step = (np.int64(stride // dtype.itemsize) for stride in array.strides)
    if parameter.has_step:
        return [*row, step]
    if step != 1 and count > 1:
        raise TypeError(f"{parameter.name} must be contiguous along its items")
    return row
