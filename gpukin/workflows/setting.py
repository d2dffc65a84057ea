"""A setting as results record it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Setting:
    value: float | str
    unit: str = ""
    origin: str = "given"

    def __str__(self) -> str:
        value = f"{self.value:.5g}" if isinstance(self.value, float) else self.value
        return f"{value} {self.unit}".strip() + f" ({self.origin})"
