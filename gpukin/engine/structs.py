"""Fill a kernel's structs of shared float tables from named arrays.

The struct in the kernel's source is the one description of the layout. The arrays must match it
by name and shape, and their shapes give its symbolic sizes their values.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gpukin.core.arrays import Array

_ALIGNMENT = 4  # floats: the structs are alignas(16), so that the GPU can load four at once


@dataclass(frozen=True, eq=False)
class Struct:
    """The contents of struct `name`, or of an array of them, as float32."""

    name: str
    data: Array


def pack(
    text: str,
    name: str,
    tables: Mapping[str, ArrayLike],
    sizes: dict[str, float],
    many: bool = False,
) -> Struct:
    """Lay out `tables` as struct `name` of `text`, and add the sizes that they imply to `sizes`.

    Members of nested structs are looked up among the same tables. With `many`, each table has a
    first axis more, and the result is an array of structs.
    """
    arrays = {
        key: np.asarray(table, np.float32)[... if many else None] for key, table in tables.items()
    }
    unused = set(tables)
    data = _pack(text, name, arrays, sizes, unused)
    if unused:
        raise TypeError(f"struct {name} has no member {sorted(unused)}")
    return Struct(name, data.ravel())


def _pack(
    text: str, name: str, tables: Mapping[str, Array], sizes: dict[str, float], unused: set[str]
) -> Array:
    parts = [np.empty((len(next(iter(tables.values()))), 0), np.float32)]
    for kind, member, dimensions in _members(text, name):
        if kind != "float":
            parts = [_aligned(parts), _pack(text, kind, tables, sizes, unused)]
            continue
        if member not in tables:
            raise TypeError(f"nothing given for {name}.{member}")
        count, *shape = tables[member].shape
        expected = [
            int(size) if size.isdigit() else sizes.setdefault(size, actual)
            for size, actual in zip(dimensions, shape, strict=False)
        ]
        if len(shape) != len(dimensions) or expected != shape:
            raise TypeError(f"{name}.{member} is {dimensions} = {expected}, not {shape}")
        unused.discard(member)
        parts.append(tables[member].reshape(count, -1))
    return _aligned(parts)


def _members(text: str, name: str) -> Iterator[tuple[str, str, list[str]]]:
    (body,) = re.findall(rf"struct alignas\(16\) {name} \{{(.*?)\}};", text, re.DOTALL)
    for declaration in re.sub(r"//.*", "", body).split(";")[:-1]:
        kind, declarators = declaration.split(maxsplit=1)
        for declarator in declarators.split(","):
            member, *dimensions = re.findall(r"\w+", declarator)
            yield kind, member, dimensions


def _aligned(parts: list[Array]) -> Array:
    joined = np.hstack(parts)
    return np.pad(joined, ((0, 0), (0, -joined.shape[1] % _ALIGNMENT)))
