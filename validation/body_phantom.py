"""A total-body FDG scan with organs, an aorta, and blood that reaches each tissue at its own time.

`python -m validation.body_phantom DIR [COARSENESS]` writes it. At a coarseness of 1 the image has
344 x 344 x 640 voxels of 1.65 mm.
"""

import json
import sys
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import nibabel as nib
import numpy as np
from isal import igzip
from scipy import ndimage

from validation import truth
from validation.brain_phantoms import FWHM, fluorine

FRAMES = fluorine((12, 5), (6, 10), (3, 60), (1, 300), (10, 300))
_DELAYS = np.arange(0, 36.0)  # seconds


@dataclass(frozen=True)
class Organ:
    """An ellipsoid, and its mirror image, in mm from the middle of the field of view."""

    centre: tuple[float, float, float]
    radii: tuple[float, float, float]
    K1: float
    k2: float
    k3: float
    vb: float
    delay: float | None = None
    """In seconds. By default it grows with the distance from the heart."""
    paired: bool = False

    @property
    def Ki(self):
        return self.K1 * self.k3 / (self.k2 + self.k3)


_FAT, _MUSCLE = (0.012, 0.16, 0.012, 0.005), (0.03, 0.2, 0.025, 0.01)
ORGANS = {
    "Trunk": Organ((0, 0, 0), (160, 105, 370), *_FAT),
    "Muscle": Organ((0, 0, 0), (145, 92, 355), *_MUSCLE),
    "Thighs": Organ((75, 0, -390), (70, 72, 230), *_MUSCLE, paired=True),
    "Head": Organ((0, 0, 425), (75, 92, 100), *_MUSCLE),
    "Brain": Organ((0, 0, 445), (62, 78, 58), 0.1, 0.14, 0.07, 0.04, 5),
    "Lungs": Organ((65, 0, 185), (48, 62, 95), 0.015, 0.3, 0.008, 0.12, 0, paired=True),
    "Myocardium": Organ((-15, 25, 140), (48, 45, 48), 0.6, 1.2, 0.08, 0.25, 1),
    "Ventricle": Organ((-15, 25, 140), (32, 30, 34), 0, 1, 0, 1, 0),
    "Liver": Organ((55, 10, 35), (72, 62, 52), 0.7, 0.85, 0, 0.05, 14),
    "Kidneys": Organ((62, -45, -65), (24, 22, 48), 0.65, 0.9, 0.012, 0.15, 4, paired=True),
    "Aorta": Organ((-12, -40, 40), (13, 13, 230), 0, 1, 0, 1, 0),
    "Tumour": Organ((70, 10, 205), (11, 11, 11), 0.25, 0.4, 0.12, 0.06, 7),
}
BLOOD_LABEL = len(ORGANS) + 1
"""The label `Blood`: the core of the aorta, which the scanner's blur does not dilute."""


@dataclass(frozen=True)
class BodyPhantom:
    coarseness: int = 1
    noise: float = 0.1
    """A voxel's SD over the mean activity, in a frame of 5 minutes at 30 minutes."""
    blur: float = 3.5

    @property
    def size(self):
        return 1.65 * self.coarseness

    @property
    def shape(self):
        return tuple(count // self.coarseness for count in (344, 344, 640))

    @cached_property
    def labels(self):
        """Each voxel's organ, numbered from 1 in the order of `ORGANS`."""
        x, y, z = (self._along(axis) for axis in range(3))
        labels = np.zeros(self.shape, np.uint8, order="F")
        for number, organ in enumerate(ORGANS.values(), 1):
            across = np.abs(x) if organ.paired else x
            places = zip((across, y, z), organ.centre, organ.radii, strict=True)
            a, b, c = (((place - centre) / radius) ** 2 for place, centre, radius in places)
            for height in np.flatnonzero(c < 1):
                labels[..., height][a[:, None] + b < 1 - c[height]] = number
        return labels

    @cached_property
    def delays(self):
        """(organs, slices), in whole seconds, with a first row for the air."""
        by_distance = np.round(3 + 32 * np.abs(self._along(2) - 140) / 670)
        own = [by_distance if one.delay is None else one.delay for one in ORGANS.values()]
        return np.array(np.broadcast_arrays(0, *own), int)

    def true(self, name):
        """The map of `Ki`, `K1` or `vb`, or of `delay`, before the blur."""
        if name == "delay":
            return self.delays[self.labels, np.arange(self.shape[2])]
        return np.array([0, *(getattr(one, name) for one in ORGANS.values())], "f")[self.labels]

    def volumes(self, seed=0):
        """Each noisy frame in turn."""
        rng = np.random.default_rng(seed)
        (box,) = ndimage.find_objects(ndimage.maximum_filter(self.labels > 0, 5).view(np.uint8))
        labels, slices = self.labels[box], np.arange(self.shape[2])[box[2]]
        curves = _curves()[np.arange(len(ORGANS) + 1)[:, None], self.delays[:, slices]]
        counts = np.bincount(labels.ravel())[1:]
        typical = counts @ _curves()[1:, 0] @ FRAMES.duration / FRAMES.duration.sum() / counts.sum()
        exposure = FRAMES.duration / 5 * 0.5 ** ((FRAMES.mid - 30) / FRAMES.half_life)
        width = self.blur / FWHM / self.size
        for frame, share in enumerate(exposure):
            clean = curves[..., frame].astype("f")[labels, np.arange(len(slices))]
            clean = ndimage.gaussian_filter(clean, width, truncate=2.5)
            field = ndimage.gaussian_filter(rng.standard_normal(clean.shape, "f"), 0.7 * width)
            field *= self.noise * np.sqrt(typical / share) / field.std()
            volume = np.zeros(self.shape, np.float32, order="F")
            volume[box] = clean + field * np.sqrt(np.maximum(clean, 0))
            yield volume

    def save(self, folder):
        """Write `body_pet.nii.gz` with its sidecar, and `body_dseg.nii.gz` with its names."""
        labels = self.labels.copy()
        x, y, z = np.ix_(*map(self._along, range(3)))
        labels[(np.hypot(x + 12, y + 40) < 6) & (np.abs(z - 40) < 90)] = BLOOD_LABEL
        image = nib.Nifti1Image(labels, np.diag([self.size] * 3 + [1]))
        nib.save(image, folder / "body_dseg.nii.gz")
        names = (f"{number}\t{name}\n" for number, name in enumerate([*ORGANS, "Blood"], 1))
        (folder / "body_dseg.tsv").write_text("index\tname\n" + "".join(names))
        header = image.header.copy()
        header.set_data_shape((*self.shape, len(FRAMES)))
        header.set_data_dtype("f4")
        with igzip.open(folder / "body_pet.nii.gz", "wb", 1) as file:
            header.write_to(file)
            for volume in self.volumes():
                file.write(volume.T.data)
        sidecar = {
            "TracerName": "FDG",
            "TracerRadionuclide": "F18",
            "Units": "kBq/mL",
            "FrameTimesStart": np.round(60 * FRAMES.start, 6).tolist(),
            "FrameDuration": np.round(60 * FRAMES.duration, 6).tolist(),
        }
        (folder / "body_pet.json").write_text(json.dumps(sidecar))

    def _along(self, axis):
        return self.size * (np.arange(self.shape[axis]) - (self.shape[axis] - 1) / 2)


@cache
def _curves():
    """(organs, delays, frames), with a first row for the air."""
    K1, k2, k3, vb = np.array([(o.K1, o.k2, o.k3, o.vb) for o in ORGANS.values()]).T[..., None]
    late = np.tile(_DELAYS / 60, len(ORGANS))
    rates = (np.repeat(rate, len(_DELAYS), axis=1) for rate in (K1, k2, k3))
    tissue = truth.tissue(FRAMES, *rates, source=lambda t: truth.plasma(t - late))
    times = FRAMES.start[:, None] + FRAMES.duration[:, None] * (np.arange(400) + 0.5) / 400
    blood = truth.plasma(times - _DELAYS[:, None, None] / 60).mean(axis=2)
    organs = (1 - vb[..., None]) * tissue + vb[..., None] * blood
    return np.concatenate([0 * organs[:1], organs])


if __name__ == "__main__":
    BodyPhantom(*map(int, sys.argv[2:])).save(Path(sys.argv[1]))
