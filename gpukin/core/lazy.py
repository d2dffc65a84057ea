"""Names that a package exports without loading their modules until they are used."""

from collections.abc import Callable, Mapping
from pkgutil import resolve_name
from typing import Any


def on_first_use(package: str, modules: Mapping[str, tuple[str, ...]]) -> Callable[[str], Any]:
    """A package's `__getattr__`, given the names that each of its `modules` is to supply."""

    def find(name: str) -> Any:
        for module, names in modules.items():
            if name in names:
                return resolve_name(f"{package}.{module}:{name}")
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
