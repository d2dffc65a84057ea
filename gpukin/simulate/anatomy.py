"""Where a phantom's regions are, and their kinetics."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from gpukin.core.arrays import Array, refuse_masked_parameters


@dataclass(frozen=True)
class Region:
    """One region of a phantom, and its kinetics.

    Parameters
    ----------
    name : str
        The region's name.
    label : int
        The region's value in the image of labels.
    K1 : float
        The rate of delivery from plasma, in mL/cm^3/min.
    k2 : float
        The rate of efflux to plasma, per minute.
    BPND : float, optional
        The binding potential at rest.
    role : {"background", "reference", "target", "control"}, optional
        A "target" can release. A "control" is searched for release but never has any. Together they
        make the striatum.
    """

    name: str
    label: int
    K1: float
    k2: float
    BPND: float = 0
    role: Literal["background", "reference", "target", "control"] = "background"

    def __post_init__(self) -> None:
        refuse_masked_parameters(**vars(self))


@dataclass(frozen=True)
class Anatomy:
    """The layout of a phantom: an image of labels, and the region that each label stands for.

    Parameters
    ----------
    labels : ndarray of int, shape (x, y, z)
        The label of each voxel. A voxel whose label has no region has no activity.
    affine : ndarray, shape (4, 4)
        The transform from voxel indices to mm toward the right, anterior and superior.
    regions : tuple of Region
        The regions and their kinetics.
    """

    labels: Array
    affine: Array
    regions: tuple[Region, ...]

    def __post_init__(self) -> None:
        refuse_masked_parameters(labels=self.labels, affine=self.affine)

    @property
    def voxel_size(self) -> Array:
        """The size of a voxel along each axis, in mm."""
        return np.asarray(np.linalg.norm(self.affine[:3, :3], axis=0))

    def having(self, *roles: str) -> Array:
        """Find the voxels of the regions that have any of these roles.

        Parameters
        ----------
        *roles : str
            Any of "background", "reference", "target" and "control".

        Returns
        -------
        ndarray of bool, shape (x, y, z)
            True in those regions.
        """
        return np.isin(self.labels, [one.label for one in self.regions if one.role in roles])

    def values(self, name: str) -> Array:
        """Make an image of one of the regions' parameters.

        Parameters
        ----------
        name : {"K1", "k2", "BPND"}
            The parameter.

        Returns
        -------
        ndarray, shape (x, y, z)
            Its value at every voxel, and 0 outside the regions.
        """
        values = np.zeros(self.labels.shape)
        for region in self.regions:
            values[self.labels == region.label] = getattr(region, name)
        return values

    def positions(self, mask: Array) -> Array:
        """Locate the voxels of a mask.

        Parameters
        ----------
        mask : ndarray of bool, shape (x, y, z)
            The voxels to locate.

        Returns
        -------
        ndarray, shape (voxels, 3)
            Their centres, in mm toward the right, anterior and superior.
        """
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
_FIELD_OF_VIEW = np.array([192, 216, 156])  # mm


def brain(shape: tuple[int, int, int] = (96, 108, 56)) -> Anatomy:
    """Build a head of ellipsoids, with cortex, white matter, cerebellum, thalamus and striatum.

    The cerebellum is the reference region. Both putamina and the left caudate are targets, and the
    right caudate is the control.

    Parameters
    ----------
    shape : (int, int, int), optional
        The number of voxels across a field of view of 192 x 216 x 156 mm. The default gives voxels
        of 2 x 2 x 2.8 mm.

    Returns
    -------
    Anatomy
        The head, on a grid that is symmetric about x = 0.
    """
    refuse_masked_parameters(shape=shape)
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
