"""Simulated pairs of a baseline and a blocked scan, as regions' values of VT and as maps."""

from dataclasses import dataclass, replace

import nibabel as nib
import numpy as np
from scipy import ndimage

from validation.brain_phantoms import FWHM, anatomy


def blocked(baseline, occupancy, vnd):
    return vnd + (1 - occupancy / 100) * (baseline - vnd)


@dataclass(frozen=True)
class Regions:
    """`noise` is the SD of a VT at the baseline's mean, as a share of that mean."""

    count: int = 15
    vnd: float = 2.0
    span: tuple[float, float] = (1.2, 6.0)
    """Of the baseline VT over VND."""
    noise: float = 0.05
    power: float = 1.0
    """The SD grows as VT to this power."""
    quieter: float = 1.0
    """The blocked scan's noise is also multiplied by this."""
    uneven: float = 0.0
    """The SD of the logarithm of a factor on each region's noise, as its size gives it."""
    stated: float = 0.0
    """The share of the noise's variance that the tables' standard errors know of."""
    rich: int = 0
    """If not 0, only so many regions bind much."""
    wild: int = 0
    """Regions whose blocked VT is three times too high, though they are not flagged."""

    def tables(self, occupancy, rng):
        true = self.vnd * rng.uniform(*self.span, self.count)
        if self.rich:
            true[self.rich :] = self.vnd * rng.uniform(1, 1.3, self.count - self.rich)
            true[: self.rich] = self.vnd * self.span[1] * rng.uniform(0.75, 1, self.rich)
        size, tables = np.exp(rng.normal(0, self.uneven, self.count)), []
        for vt, factor in ((true, 1), (blocked(true, occupancy, self.vnd), self.quieter)):
            sd = factor * size * self.noise * true.mean() * (vt / true.mean()) ** self.power
            table = {"name": [f"r{i}" for i in range(self.count)], "VT": rng.normal(vt, sd)}
            if self.stated:
                table["VT_se"] = sd * np.sqrt(self.stated * rng.chisquare(8, self.count) / 8)
            tables.append(table)
        tables[1]["VT"][: self.wild] *= 3
        return tables


DEVELOPMENT_REGIONS = {
    "15 regions, 5%": Regions(),
    "8 regions, 3%": Regions(8, noise=0.03),
    "40 regions, 10%": Regions(40, noise=0.1),
    "40 regions, even noise": Regions(40, noise=0.1, power=0),
    "30 regions with errors": Regions(30, uneven=0.7, stated=1),
}
HELD_OUT_REGIONS = {
    "5 regions, 2%": Regions(5, noise=0.02),
    "80 regions, narrow, 8%": Regions(80, 4, (1.5, 3), 0.08),
    "300 regions, even, 15%": Regions(300, noise=0.15, power=0),
    "noise grows as VT^1.5": Regions(30, span=(1.1, 10), noise=0.06, power=1.5),
    "blocked half as noisy": Regions(40, noise=0.08, power=0, quieter=0.5),
    "uneven, no errors": Regions(25, uneven=0.7),
    "errors understated": Regions(60, uneven=0.4, stated=0.15),
    "3 rich among 60": Regions(60, span=(1, 4.5), noise=0.03, rich=3),
    "2 wild among 30": Regions(30, wild=2),
}


@dataclass(frozen=True)
class Maps:
    """A head on the MNI anatomy. Lengths are full widths at half maximum, in mm."""

    vnd: float = 2.0
    grey: float = 4.0
    white: float = 1.5
    """These two are the baseline VT over VND."""
    noise: float = 0.12
    power: float = 1.0
    correlation: float = 5.0
    blur: float = 0.0
    scalp: float = 0.0
    """The VT over VND of tissue about the brain, which the drug leaves alone. With it, the
    maps hold the whole head, and VT is 0 in CSF before the blur."""
    skewed: bool = False
    voxel: float = 3.0

    def images(self, occupancy, rng):
        grey, white = (np.pad(one, 5) for one in anatomy((self.voxel,) * 3))
        brain = ndimage.binary_fill_holes(grey + white > 0.5)
        head = ndimage.binary_dilation(brain, iterations=5) if self.scalp else brain
        specific = grey * (self.grey - 1) + white * (self.white - 1)
        specific = specific * np.exp(0.25 * self._field(rng, grey.shape, 25))
        share = grey + white if self.scalp else np.ones_like(grey)
        outer = self.scalp * (head & ~brain) * np.exp(0.2 * self._field(rng, grey.shape, 15))
        typical, images = self.vnd * (1 + specific[brain].mean()), []
        for kept in (1, 1 - occupancy / 100):
            vt = self._blurred(self.vnd * (share + kept * specific + outer), self.blur)
            sd = self.noise * typical * (np.maximum(vt, 0.1 * typical) / typical) ** self.power
            field = self._field(rng, grey.shape, self.correlation)
            if self.skewed:
                field = np.expm1(0.5 * field - 0.125) / np.sqrt(np.expm1(0.25))
            values = np.where(head, vt + sd * field, np.nan).astype(np.float32)
            images.append(nib.Nifti1Image(values, np.diag([*[self.voxel] * 3, 1])))
        return images

    def _field(self, rng, shape, width):
        field = self._blurred(rng.standard_normal(shape, "f"), width)
        return field / field.std()

    def _blurred(self, volume, width):
        return ndimage.gaussian_filter(volume, width / FWHM / self.voxel, mode="wrap")


_HEAD = Maps(blur=5, scalp=0.35)
DEVELOPMENT_MAPS = {"brain": Maps(), "head": _HEAD}
HELD_OUT_MAPS = {
    "brain, even noise of 25%": Maps(noise=0.25, power=0, correlation=3),
    "brain, smooth noise": Maps(grey=2.5, white=1.2, noise=0.08, correlation=14),
    "brain, skewed noise": Maps(noise=0.2, power=1.5, skewed=True),
    "head, low binding": replace(_HEAD, grey=2.2, white=1.3, noise=0.08, scalp=0.5),
    "head, high binding": replace(_HEAD, grey=8, white=2.5, blur=7, scalp=0.8),
}
