"""A simulated cohort of SBR and R1 maps, with the kinds of pattern seen in parkinsonism."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpukin.core.arrays import Array
from gpukin.forward.filters import smooth
from gpukin.simulate.anatomy import Anatomy

SIZES = {"HC": 47, "PD": 205, "DLB": 77, "PSP": 34}


@dataclass(frozen=True)
class Cohort:
    """Every patient has striatal loss, worse at the back and on one side; most evenly in PSP.

    DLB adds posterior hypoperfusion and PSP frontal. Severity varies, so the groups overlap.
    """

    anatomy: Anatomy
    seed: int = 0

    @cached_property
    def striatum(self) -> Array:
        return self.anatomy.having("target", "control")

    @cached_property
    def places(self) -> Array:
        """(3, x, y, z) in mm."""
        shape = self.anatomy.labels.shape
        return np.asarray(
            self.anatomy.positions(np.ones(shape, bool)).T.reshape(3, *shape), np.float32
        )

    def loss(self, group: str) -> tuple[Array, Array]:
        """The typical fall of log SBR and of log R1."""
        y = self.places[1]
        back = np.clip((30 - y) / 45, 0, 1)
        sbr = {"HC": 0 * back, "PSP": 0.7 + 0.6 * back}.get(group, 0.4 + back)
        r1 = {"DLB": np.clip(-y / 60, 0, 1), "PSP": np.clip(y / 60, 0, 1)}.get(group, 0 * y)
        return sbr * self.striatum, 0.15 * r1 * (self.anatomy.labels == 1)

    def maps(self, group: str, subject: int) -> Array:
        """(2, x, y, z): SBR and R1."""
        random, anatomy = np.random.default_rng([self.seed, subject]), self.anatomy
        healthy = np.where(self.striatum, 8, anatomy.values("BPND")), 5 * anatomy.values("K1")
        sided = 1 + random.normal(0, 0.15) * np.sign(self.places[0])
        maps, per_voxel = [], 0.3 * np.sqrt(8 / np.prod(anatomy.voxel_size))  # 0.3 at 2 mm
        for typical, loss, spread in zip(healthy, self.loss(group), (0.12, 0.05), strict=True):
            waves = np.tensordot(
                random.normal(0, 1 / 25, (6, 3)).astype(np.float32), self.places, 1
            )
            uneven = np.cos(waves + random.uniform(0, 7, (6, 1, 1, 1)).astype(np.float32)).sum(
                axis=0
            )
            change = (
                spread * (random.normal() + uneven / 3**0.5) - random.gamma(9, 1 / 9) * sided * loss
            )
            noise = (
                per_voxel * random.standard_normal(typical.shape, np.float32) * (anatomy.labels > 0)
            )
            maps.append(
                smooth(
                    np.asarray(typical * np.exp(change) + noise, np.float32), 4 / anatomy.voxel_size
                )
            )
        return np.array(maps)
