"""Where a phantom's regions are, and their kinetics."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from gpukin.core.arrays import Array


@dataclass(frozen=True)
class Region:
    """A `target` can release, and a `control` is searched for release but never has any."""

    name: str
    label: int
    K1: float
    k2: float
    BPND: float = 0
    role: Literal["background", "reference", "target", "control"] = "background"


@dataclass(frozen=True)
class Anatomy:
    labels: Array
    affine: Array
    regions: tuple[Region, ...]

    @property
    def voxel_size(self) -> Array:
        return np.asarray(np.linalg.norm(self.affine[:3, :3], axis=0))

    def having(self, *roles: str) -> Array:
        return np.isin(self.labels, [one.label for one in self.regions if one.role in roles])

    def values(self, name: str) -> Array:
        """A parameter at every voxel; 0 outside the regions."""
        values = np.zeros(self.labels.shape)
        for region in self.regions:
            values[self.labels == region.label] = getattr(region, name)
        return values

    def positions(self, mask: Array) -> Array:
        """(voxels, 3) in mm: right, anterior, superior."""
        return np.asarray(np.argwhere(mask) @ self.affine[:3, :3].T + self.affine[:3, 3])


REGIONS = (
    Region("Cortex", 1, 0.19, 0.456, 0.25),
    Region("White-matter", 2, 0.11, 0.264, 0.1),
    Region("Cerebellum", 3, 0.2, 0.48, 0, "reference"),
    Region("Thalamus", 4, 0.2, 0.48, 0.5),
    Region("Left-Caudate", 5, 0.16, 0.384, 2.7, "target"),
    Region("Right-Caudate", 6, 0.16, 0.384, 2.7, "control"),
    Region("Left-Putamen", 7, 0.18, 0.432, 3.2, "target"),
    Region("Right-Putamen", 8, 0.18, 0.432, 3.2, "target"),
)
_ELLIPSOIDS = [  # left and right label, centre and radii in mm; later ones overwrite earlier ones
    ((1, 1), (0, 0, 10), (68, 86, 56)),
    ((2, 2), (0, 0, 12), (56, 73, 44)),
    ((3, 3), (20, -48, -42), (28, 26, 18)),
    ((4, 4), (10, -16, 10), (8, 14, 9)),
    ((5, 6), (12, 18, 16), (6, 13, 10)),
    ((7, 8), (27, 3, 8), (7, 17, 11)),
]
_FIELD_OF_VIEW = np.array([192, 216, 156])


def brain(shape: tuple[int, int, int] = (96, 108, 56)) -> Anatomy:
    """Ellipsoids for a head with a striatum. The default voxels are 2 x 2 x 2.8 mm."""
    size = _FIELD_OF_VIEW / shape
    affine = np.diag([*size, 1])
    affine[:3, 3] = -size * (np.array(shape) - 1) / 2
    x, y, z = np.ix_(*(affine[i, 3] + size[i] * np.arange(shape[i]) for i in range(3)))
    labels = np.zeros(shape, np.uint8)
    for (left, right), centre, radii in _ELLIPSOIDS:
        axes = zip((np.abs(x), y, z), centre, radii, strict=True)
        inside = sum(((at - c) / r) ** 2 for at, c, r in axes) <= 1
        labels = np.where(inside, np.where(x < 0, left, right), labels).astype(np.uint8)
    return Anatomy(labels, affine, REGIONS)
