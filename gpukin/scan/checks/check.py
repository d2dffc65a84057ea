"""What a check on a scan is."""

from collections.abc import Callable
from dataclasses import dataclass

from gpukin.models.model import Model
from gpukin.scan.contents import Scan


@dataclass(frozen=True)
class Fault:
    """What a check found. Each part is one or more whole sentences."""

    evidence: str
    """What is wrong, with the file, frame or field, and the figures that show it."""
    remedy: str
    """What the user should do about it."""


@dataclass(frozen=True)
class ScanCheck:
    """A check that needs only the scan, and the class of the model that is to be fitted.

    It runs before any setting is estimated from the scan. `find` gives None unless the scan has
    the fault and the fault would spoil that model.
    """

    name: str
    find: Callable[[Scan, type[Model]], Fault | None]


@dataclass(frozen=True)
class ModelCheck:
    """A check that needs the model itself, with its weights, its delay and its other settings.

    `find` can measure how far a fault moves the outcome, by fitting `model.changed(...)`.
    """

    name: str
    find: Callable[[Scan, Model], Fault | None]
