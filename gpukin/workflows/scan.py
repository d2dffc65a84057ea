"""One scan in memory, whether it came from an image or from a table."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError, blame, suggest
from gpukin.core.frames import Frames
from gpukin.io.nifti import Image
from gpukin.io.sidecar import Sidecar
from gpukin.models.scan_settings import high_binding_curve, mean_curve
from gpukin.workflows.arterial import Arterial


@dataclass(frozen=True)
class Voxels:
    image: Image
    mask: Array
    """Flat, in the file's order."""
    curves: Array
    """(voxels in the mask, frames)"""
    made_mask: bool
    region: Array
    """Each voxel's place among the scan's regions, or -1. Empty if there are none."""
    named: dict[str, Array]
    """The flat mask that each option, such as --reference, stood for."""


@dataclass(frozen=True)
class Regions:
    names: list[str]
    curves: Array
    """(regions, frames)"""

    def index(self, name: str) -> int:
        """Of the region with this name, in whatever case if that leaves no doubt."""
        if name in self.names:
            return self.names.index(name)
        alike = [i for i, one in enumerate(self.names) if one.lower() == name.strip().lower()]
        if len(alike) != 1:
            raise InputError(f"there is no region or file {name!r}. {suggest(name, self.names)}")
        return alike[0]


@dataclass
class Scan:
    """Decay-corrected curves, for the frames in the window."""

    path: Path
    sidecar: Sidecar
    all_frames: Frames
    window: slice
    voxels: Voxels | None = None
    regions: Regions | None = None
    reference: Array | None = None
    arterial: Arterial | None = None
    named_high_binding: Array | None = None
    later_runs: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What the user should know about how the scan was read and fitted."""

    @cached_property
    def frames(self) -> Frames:
        return self.all_frames[self.window]

    def cropped(self, window: tuple[float, float]) -> "Scan":
        """With only the frames in these minutes."""
        kept = self.frames.within(window)
        reference, named = (
            None if c is None else c[kept] for c in (self.reference, self.named_high_binding)
        )
        return replace(
            self,
            window=slice(self.window.start + kept.start, self.window.start + kept.stop),
            voxels=self.voxels and replace(self.voxels, curves=self.voxels.curves[:, kept]),
            regions=self.regions and replace(self.regions, curves=self.regions.curves[:, kept]),
            reference=reference,
            named_high_binding=named,
        )

    @property
    def curves(self) -> Array:
        """Those of the voxels if there are any, else those of the regions."""
        source = self.voxels or self.regions
        assert source is not None
        return source.curves

    @cached_property
    def mean(self) -> Array:
        with blame(self.path):
            return mean_curve(self.frames, self.curves)

    @cached_property
    def high_binding(self) -> Array:
        if self.named_high_binding is not None:
            return np.asarray(self.named_high_binding)
        with blame(self.path):
            return high_binding_curve(self.frames, self.curves)
