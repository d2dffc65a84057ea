"""A setting's value with its origin, as results record it."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Recorded:
    """The value that a setting had in one analysis, and how it came by it.

    Attributes
    ----------
    value
        The value itself.
    unit : str
        Its unit, if it has one.
    origin : str
        `given`, `default`, or how it was estimated.
    """

    value: Any
    unit: str = ""
    origin: str = "given"

    @property
    def plain(self) -> Any:
        """The value as a sidecar holds it. A list of numbers becomes text."""
        if isinstance(self.value, list | tuple | np.ndarray):
            return ", ".join(f"{one:.4g}" for one in np.ravel(self.value))
        return self.value

    def __str__(self) -> str:
        value = f"{self.plain:.5g}" if isinstance(self.plain, float) else self.plain
        return f"{value} {self.unit}".strip() + f" ({self.origin})"
