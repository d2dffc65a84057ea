"""Check arguments against a kernel's signature, which neither CuPy nor ctypes does.

A kernel takes the number of items first. If it works in rounds, the first round and the end of
the rounds to do come next. Then come its arrays and its shared tables, in any order.

A pointer `x` to per-item data has items along its last axis. If `index_t x_row` follows, it has
rows, that far apart. If `index_t x_item` follows, items are that far apart, and otherwise they are
adjacent. These strides come from the array.

Shared tables are a pointer to a struct, or `TABLES(struct)`, which a GPU may take by value.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpukin.core.arrays import AnyArray
from gpukin.engine.structs import Struct

_DTYPES = {"float": np.float32, "unsigned char": np.uint8, "int": np.int32}
_ROUNDS = ["index_t first_round", "index_t end_round"]


@dataclass(frozen=True)
class Parameter:
    """An array with the strides that follow it, or a struct of shared tables."""

    name: str
    kind: str
    has_rows: bool = False
    has_step: bool = False
    by_value: bool = False
    """Whether it is declared with TABLES."""


@dataclass(frozen=True)
class Signature:
    """The parameters of one kernel."""

    parameters: tuple[Parameter, ...]
    has_rounds: bool

    @classmethod
    def parse(cls, source: str, kernel: str) -> "Signature":
        """Read the declaration of a kernel. Raises TypeError if it breaks the convention."""
        (text,) = re.findall(rf"^KERNEL {kernel}\((.*?)\) \{{", source, re.MULTILINE | re.DOTALL)
        declared = [" ".join(part.split()) for part in text.replace("__restrict__", "").split(",")]
        has_rounds = declared[1:3] == _ROUNDS
        expected = ["index_t count", *(_ROUNDS if has_rounds else [])]
        parameters = []
        for declaration in declared:
            if tables := re.fullmatch(r"TABLES\((\w+)\) (\w+)", declaration):
                kind, name = tables.groups()
                parameters.append(Parameter(name, kind, by_value=True))
                expected.append(declaration)
            elif pointer := re.fullmatch(r"(?:const )?([\w ]+)\* (\w+)", declaration):
                kind, name = pointer.groups()
                row, step = f"index_t {name}_row", f"index_t {name}_item"
                parameters.append(Parameter(name, kind, row in declared, step in declared))
                expected += [declaration, *(one for one in (row, step) if one in declared)]
        if declared != expected:
            raise TypeError(f"{kernel} must be declared as ({', '.join(expected)})")
        return cls(tuple(parameters), has_rounds)

    def bind(
        self,
        arrays: Sequence[AnyArray],
        shared: Sequence[Struct],
        rounds: slice,
        pass_tables: Callable[[Struct, Parameter], Any],
    ) -> list[Any]:
        """The values to launch with: int64 for counts and strides, and arrays for pointers.

        `arrays` are in the kernel's order, and the first gives the number of items. Structs are
        found by their type, and `pass_tables` gives the value that stands for each.
        """
        wanted = [one.name for one in self.parameters if one.kind in _DTYPES]
        if len(arrays) != len(wanted):
            raise TypeError(f"the kernel takes ({', '.join(wanted)}), not {len(arrays)} arrays")
        count, given = arrays[0].shape[-1], dict(zip(wanted, arrays, strict=True))
        structs = {struct.name: struct for struct in shared}
        values: list[Any] = [np.int64(count)]
        if self.has_rounds:
            values += [np.int64(rounds.start), np.int64(rounds.stop)]
        for parameter in self.parameters:
            if parameter.name in given:
                array = given[parameter.name]
                values += [array, *_strides(parameter, array, count)]
            elif parameter.kind in structs:
                values.append(pass_tables(structs[parameter.kind], parameter))
            else:
                raise TypeError(f"{parameter.name} needs a struct {parameter.kind}")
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
