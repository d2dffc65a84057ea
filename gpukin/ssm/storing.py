"""Nested dataclasses of arrays, to and from the flat names of a NumPy archive."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from gpukin.core.arrays import Array


def flattened(name: str, value: Any) -> dict[str, Array]:
    """Give every array of a value, under names such as `name.field.0.field`."""
    if is_dataclass(value):
        parts = {one.name: getattr(value, one.name) for one in fields(value)}
    elif isinstance(value, list):
        parts = {str(i): item for i, item in enumerate(value)}
    else:
        return {name: np.asarray(value)}
    found: dict[str, Array] = {}
    for key, part in parts.items():
        found |= flattened(f"{name}.{key}", part)
    return found


def restored(name: str, kind: Any, arrays: Mapping[str, Array], length: int) -> Any:
    """Undo `flattened` for a value of this type, whose lists have this length."""
    if isinstance(kind, type) and is_dataclass(kind):
        hints = get_type_hints(kind).items()
        return kind(**{key: restored(f"{name}.{key}", hint, arrays, length) for key, hint in hints})
    if get_origin(kind) is list:
        return [restored(f"{name}.{i}", get_args(kind)[0], arrays, length) for i in range(length)]
    return arrays[name]
