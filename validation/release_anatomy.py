"""A box of brain about the striatum, drawn without any of gpukin's own code."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import binary_erosion, gaussian_filter

FWHM = np.sqrt(8 * np.log(2))  # of a Gaussian whose standard deviation is 1
AIR, SCALP, FLUID, WHITE, GREY, THALAMUS, REFERENCE, CAUDATE, PUTAMEN = range(9)
LOWEST, HIGHEST = np.array([-42, -64, -21]), np.array([42, 44, 23])  # mm: the box's corners
PADDING = 8  # mm of anatomy beyond the box, from which blur and motion bring activity in


@dataclass(frozen=True)
class Head:
    """The anatomy of one subject, on a grid that is `PADDING` wider than the images.

    x runs to the right, y to the front and z up. The box holds both caudates and putamina, the
    ventricles, the thalami, folded cortex, the front edge of the head, and at its back a slab that
    stands for the cerebellum.
    """

    voxel_size: tuple = (2.0, 2.0, 2.0)  # mm
    size: float = 1.0  # of the striatum's structures
    seed: int = 0  # of the folds, and of the unevenness of the kinetics

    @cached_property
    def crop(self):
        """The slices that cut an image out of the padded grid."""
        return tuple(slice(n, -n) for n in self._padding)

    @cached_property
    def places(self):
        """The x, y and z of each voxel of the padded grid, in mm, as (3, x, y, z)."""
        counts = np.ceil((HIGHEST - LOWEST) / self.voxel_size).astype(int) + 1
        axes = [
            lowest + size * np.arange(-padding, count + padding)
            for lowest, size, padding, count in zip(
                LOWEST, self.voxel_size, self._padding, counts, strict=True
            )
        ]
        return np.array(np.meshgrid(*axes, indexing="ij"))

    @cached_property
    def labels(self):
        """The tissue of each voxel of the padded grid."""
        x, y, z = self.places
        depth = 60 * (1 - np.sqrt((x / 68) ** 2 + ((y + 32) / 76) ** 2 + (z / 75) ** 2))
        folded = depth + 4 * self.unevenness(9, stream=0)
        labels = np.where(folded > 9, WHITE, GREY)
        labels[np.abs(x) + 2 * self.unevenness(9, stream=1) > 39] = GREY  # the insula
        labels[y < -38] = REFERENCE
        labels[depth < 2] = FLUID
        labels[depth < -1] = SCALP
        labels[depth < -6] = AIR
        for side in (-1, 1):
            scale = self.size * (1 + 0.03 * side)
            labels[self._lump((side * 10, -20, 3), (8, 13, 8))] = THALAMUS
            labels[self._lump((side * 4, 6, 10), (4.5, 20, 7), bend=-0.012)] = FLUID
            caudate = self._lump((side * 13, 12, 7), scale * np.array([5.5, 15, 9]), bend=-0.025)
            putamen = self._lump(
                (side * 25, 0, -1), scale * np.array([6, 18, 10.5]), slant=-0.22 * side
            )
            labels[caudate] = CAUDATE
            labels[putamen] = PUTAMEN
        return labels

    @cached_property
    def striatum(self):
        return self.labels >= CAUDATE

    @cached_property
    def reference(self):
        """The reference region, without the rim into which other tissue spills."""
        return binary_erosion(self.labels == REFERENCE, iterations=2, border_value=1)

    def part(self, name):
        """Striatal voxels: "none", "spot", "one side", "both fronts", "putamina" or "all"."""
        x, y, z = self.places
        putamen = self.labels == PUTAMEN
        return {
            "none": np.zeros_like(putamen),
            "spot": putamen & (np.sqrt((x + 24) ** 2 + (y - 5) ** 2 + (z + 1) ** 2) < 9),
            "one side": self.striatum & (x > 0),
            "both fronts": self.striatum & (y > 8),
            "putamina": putamen,
            "all": self.striatum,
        }[name]

    def unevenness(self, width, stream):
        """A smooth random field with a standard deviation of 1, and a FWHM of `width` mm."""
        white = np.random.default_rng([self.seed, stream]).standard_normal(self.places.shape[1:])
        field = gaussian_filter(white, self.sigmas(width), mode="wrap")
        return (field - field.mean()) / field.std()

    def sigmas(self, width):
        """The standard deviations, in voxels, of a Gaussian whose FWHM is `width` mm."""
        return width / FWHM / np.array(self.voxel_size)

    @property
    def _padding(self):
        return np.ceil(PADDING / np.array(self.voxel_size)).astype(int)

    def _lump(self, centre, radii, slant=0.0, bend=0.0):
        """An ellipsoid whose long axis slants sideways and bends down."""
        x, y, z = (axis - middle for axis, middle in zip(self.places, centre, strict=True))
        x = x - slant * y
        z = z - bend * y**2
        return (x / radii[0]) ** 2 + (y / radii[1]) ** 2 + (z / radii[2]) ** 2 < 1
