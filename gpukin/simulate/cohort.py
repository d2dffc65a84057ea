"""A simulated cohort of SBR and R1 maps, with the kinds of pattern seen in parkinsonism."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpukin.core.arrays import Array
from gpukin.forward.filters import smooth
from gpukin.simulate.anatomy import Anatomy

SIZES = {"HC": 47, "PD": 205, "DLB": 77, "PSP": 34}
"""The number of subjects in each group of a cohort as large as the paper's."""

_STRIATAL_SBR = 8
_REFERENCE_K1 = 0.2  # mL/cm^3/min
_HYPOPERFUSION = 0.15  # the largest fall of log R1
_VARIABILITY = (0.12, 0.05)  # the standard deviations of log SBR and log R1
_ASYMMETRY = 0.15  # the standard deviation of the share by which one side's loss is greater
_SEVERITY_SHAPE = 9  # of a gamma distribution with a mean of 1
_WAVES = 6  # random cosines, whose sum is a subject's smooth unevenness
_WAVE_SCALE = 25  # mm
_NOISE = 0.3  # the standard deviation in a voxel of 8 cubic mm, before blurring
_BLUR = 4  # FWHM in mm


@dataclass(frozen=True)
class Cohort:
    """A simulated cohort of healthy controls and patients with parkinsonism.

    The groups are "HC", "PD", "DLB" and "PSP". Every patient has a loss of striatal binding that is
    worse at the back and on one side, and is most even in PSP. DLB adds posterior hypoperfusion,
    and PSP frontal hypoperfusion. Severity varies, so the groups overlap.

    Parameters
    ----------
    anatomy : Anatomy
        The head that all subjects share, such as `brain` gives.
    seed : int, optional
        The seed of the differences between subjects.
    """

    anatomy: Anatomy
    seed: int = 0

    @cached_property
    def striatum(self) -> Array:
        """The voxels of the striatum, as a boolean array of shape (x, y, z)."""
        return self.anatomy.having("target", "control")

    @cached_property
    def places(self) -> Array:
        """The position of every voxel in mm, as an array of shape (3, x, y, z)."""
        shape = self.anatomy.labels.shape
        positions = self.anatomy.positions(np.ones(shape, bool))
        return np.asarray(positions.T.reshape(3, *shape), np.float32)

    def loss(self, group: str) -> tuple[Array, Array]:
        """Give the typical pattern of disease in a group.

        Parameters
        ----------
        group : {"HC", "PD", "DLB", "PSP"}
            The diagnosis.

        Returns
        -------
        sbr, r1 : ndarray, shape (x, y, z)
            The fall of the natural logarithms of SBR and of R1.
        """
        y = self.places[1]
        back = np.clip((30 - y) / 45, 0, 1)  # from 0 at the striatum's front to 1 at its back
        if group == "HC":
            sbr = np.zeros_like(y)
        elif group == "PSP":
            sbr = 0.7 + 0.6 * back
        else:
            sbr = 0.4 + back
        # Hypoperfusion grows from the middle of the head to its full depth 60 mm away.
        if group == "DLB":
            r1 = np.clip(-y / 60, 0, 1)
        elif group == "PSP":
            r1 = np.clip(y / 60, 0, 1)
        else:
            r1 = np.zeros_like(y)
        cortex = self.anatomy.labels == 1
        return np.where(self.striatum, sbr, 0), np.where(cortex, _HYPOPERFUSION * r1, 0)

    def maps(self, group: str, subject: int) -> Array:
        """Simulate one subject's maps.

        Parameters
        ----------
        group : {"HC", "PD", "DLB", "PSP"}
            The subject's diagnosis.
        subject : int
            The subject's number. The same number always gives the same maps.

        Returns
        -------
        ndarray of float32, shape (2, x, y, z)
            The specific binding ratio (SBR) and the relative delivery (R1).
        """
        anatomy = self.anatomy
        random = np.random.default_rng([self.seed, subject])
        healthy_sbr = np.where(self.striatum, _STRIATAL_SBR, anatomy.values("BPND"))
        healthy_r1 = (1 / _REFERENCE_K1) * anatomy.values("K1")
        asymmetry = 1 + random.normal(0, _ASYMMETRY) * np.sign(self.places[0])
        noise_level = _NOISE * np.sqrt(8 / np.prod(anatomy.voxel_size))
        maps = []
        for healthy, loss, spread in zip(
            (healthy_sbr, healthy_r1), self.loss(group), _VARIABILITY, strict=True
        ):
            unevenness = self._unevenness(random)
            variation = spread * (random.normal() + unevenness)
            severity = random.gamma(_SEVERITY_SHAPE, 1 / _SEVERITY_SHAPE)
            values = healthy * np.exp(variation - severity * asymmetry * loss)
            noise = noise_level * random.standard_normal(healthy.shape, np.float32)
            values = values + np.where(anatomy.labels > 0, noise, 0)
            maps.append(smooth(values.astype(np.float32), _BLUR / anatomy.voxel_size))
        return np.array(maps)

    def _unevenness(self, random: np.random.Generator) -> Array:
        """Draw a smooth random field of unit variance."""
        wave_vectors = random.normal(0, 1 / _WAVE_SCALE, (_WAVES, 3)).astype(np.float32)
        phases = random.uniform(0, 7, (_WAVES, 1, 1, 1)).astype(np.float32)  # about one cycle
        waves = np.cos(np.tensordot(wave_vectors, self.places, 1) + phases)
        return np.asarray(waves.sum(axis=0) / (_WAVES / 2) ** 0.5)
