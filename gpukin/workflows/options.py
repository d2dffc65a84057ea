"""The settings of a fit, as the command line gives them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from gpukin.core.errors import InputError
from gpukin.engine.task import Progress

Stage: TypeAlias = Callable[[str, int], Progress | None]
"""Announces a step and its amount of work. Gives the function to report progress to, if any."""


def quietly(step: str, total: int) -> None:
    """The Stage that shows nothing."""


@dataclass(frozen=True)
class FitOptions:
    """None means the default, or an estimate from the scan. See `gpukin fit --help`."""

    sidecar: Path | None = None
    mask: Path | None = None
    labels: Path | None = None
    reference: str | None = None
    k2prime: float | None = None
    high_binding: str | None = None
    weights: str | None = None
    tstar: float | None = None
    last_frames: int | None = None
    window: tuple[float, float] | None = None
    backend: str = "auto"
    report: bool = True

    def __post_init__(self) -> None:
        if self.tstar is not None and self.last_frames is not None:
            raise InputError("give --tstar or --last-frames, not both.")
