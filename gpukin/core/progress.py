"""How long work tells its caller what it is doing."""

from collections.abc import Callable
from typing import TypeAlias

Stage: TypeAlias = Callable[[str, int], Callable[[int], object] | None]
"""Announces a step and its amount of work. Gives the function to report progress to, if any."""


def quietly(step: str, total: int) -> None:
    """The Stage that shows nothing."""
