"""Dynamic scans with real anatomy and known kinetics, on which parametric maps are judged.

The anatomy is the MNI 2009a grey and white matter that nilearn ships (Fonov et al. 2011). Curves
come from the ODE solver of `truth`. `DEVELOPMENT` served to design the denoiser. `HELD_OUT` was
fixed before that, and is only scored.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from nilearn import datasets
from numpy.polynomial.chebyshev import chebpts1, chebvander2d
from scipy import ndimage

from gpukin import Frames
from validation import truth

FWHM = np.sqrt(8 * np.log(2))
HIGH, LOW = 2.0, 0.4  # a lesion's binding, over that of the tissue about it
_DEGREE = 7  # of the polynomials that interpolate the ODE's curves over delivery and binding


@dataclass(frozen=True)
class Tissue:
    """Rates per minute. Delivery scales K1 and k2. Binding scales k3, or else 1 / k2."""

    K1: float
    k2: float
    k3: float = 0.0
    k4: float = 0.0

    def rates(self, delivery, binding):
        k2 = self.k2 * delivery / (1 if self.k3 else binding)
        return self.K1 * delivery, k2, self.k3 * binding, self.k4

    def outcome(self, delivery, binding):
        """VT, or Ki for a tracer that is trapped."""
        K1, k2, k3, k4 = self.rates(delivery, binding)
        if self.k3 and not self.k4:
            return K1 * k3 / (k2 + k3)
        return K1 / k2 * (1 + (k3 / k4 if k4 else 0))

    def curves(self, frames, delivery, binding, vb):
        """(frames, voxels), interpolated between solutions of the ODE."""
        logs = [np.log(delivery), np.log(binding)]
        ends = [(one.min() - 0.01, one.max() + 0.01) for one in logs]
        nodes = [one.ravel() for one in np.meshgrid(*[chebpts1(_DEGREE + 1)] * 2)]
        at_nodes = [np.exp(np.interp(x, (-1, 1), end)) for x, end in zip(nodes, ends, strict=True)]
        solved = truth.measured(frames, *self.rates(*at_nodes), vb=vb)
        series = np.linalg.solve(chebvander2d(*nodes, [_DEGREE] * 2), solved)
        places = [np.interp(x, end, (-1, 1)) for x, end in zip(logs, ends, strict=True)]
        return (chebvander2d(*places, [_DEGREE] * 2) @ series).T


@cache
def anatomy(voxel_size):
    """The shares of grey and of white matter in each voxel."""
    templates = datasets.load_mni152_gm_template(), datasets.load_mni152_wm_template()
    size = np.array(voxel_size)
    fine = [np.asarray(one.dataobj, np.float32)[22:175, 22:212, :162] for one in templates]
    smooth = [ndimage.gaussian_filter(one, (size - 1) / FWHM) for one in fine]
    return [
        ndimage.affine_transform(one, size, 0, (one.shape // size).astype(int), order=1)
        for one in smooth
    ]


@dataclass(frozen=True)
class BrainPhantom:
    """Lengths are full widths at half maximum, in mm.

    `noise` is a voxel's SD over the mean activity, in a frame of 5 minutes at 30 minutes.
    """

    grey: Tissue
    white: Tissue
    frames: Frames = truth.FRAMES
    reference: Tissue | None = None
    """With one, the outcome is 1 + BPND."""
    vb: float = 0.05
    noise: float = 0.1
    voxel_size: tuple[float, float, float] = (2.0, 2.0, 2.0)
    blur: float = 5.0
    correlation: float = 4.0
    delivery_spread: float = 0.12
    binding_spread: float = 0.3
    variation: float = 20.0
    """The distance over which delivery and binding vary."""
    lesion_sizes: tuple[float, ...] = (10.0,) * 12
    skewed: bool = False
    """Noise is then log-normal, as an iterative reconstruction makes it at low counts."""
    uneven: float = 1.0
    """How many times noisier the lowest and highest slices are than the middle one."""
    vessels: bool = False
    """Whether two veins of 6 mm, which hold only blood, run along the brain."""
    part: tuple[slice, slice, slice] = (slice(None),) * 3
    """The part of the grid to which the mask is cut."""
    seed: int = 0

    @cached_property
    def mask(self):
        grey, white = anatomy(self.voxel_size)
        inside = np.zeros(grey.shape, bool)
        inside[self.part] = ndimage.binary_fill_holes(grey + white > 0.3)[self.part]
        return inside

    @cached_property
    def grey_matter(self):
        return self.mask & (anatomy(self.voxel_size)[0] > 0.5) & ~self._near_veins

    @cached_property
    def lesions(self):
        """The number of each voxel's lesion, from 1. Odd ones bind more, and even ones less."""
        rng = np.random.default_rng([self.seed, 1])
        size, numbers = np.array(self.voxel_size), np.zeros(self.mask.shape, int)
        free = size * np.argwhere(self.grey_matter & (anatomy(self.voxel_size)[0] > 0.7))
        places = size * np.moveaxis(np.indices(self.mask.shape), 0, -1)
        for number, diameter in enumerate(self.lesion_sizes, 1):
            centre = free[rng.integers(len(free))]
            numbers[np.linalg.norm(places - centre, axis=-1) <= diameter / 2] = number
            free = free[np.linalg.norm(free - centre, axis=1) > 2 * max(self.lesion_sizes)]
        return numbers

    def clean(self, lesions=True):
        """The noise-free image (x, y, z, frames), and the true outcome of each voxel."""
        return self._with_lesions if lesions else self._without_lesions

    def scan(self, lesions=True, realization=0):
        """A noisy image. With and without lesions, a realization has the same random numbers."""
        image, frames = self.clean(lesions)[0], self.frames
        rng = np.random.default_rng([self.seed, 2, realization])
        typical = (image[self.mask] @ frames.duration).mean() / frames.duration.sum()
        counts = frames.duration / 5 * 0.5 ** ((frames.mid - 30) / frames.half_life)
        height = np.linspace(-1, 1, image.shape[2])
        level = self.noise * (1 + (self.uneven - 1) * height**2)
        noisy = np.empty_like(image)
        for frame, count in enumerate(counts):
            field = self._blurred(rng.standard_normal(image.shape[:3], "f"), self.correlation)
            field /= field[self.mask].std()
            activity = np.maximum(image[..., frame], 0.02 * typical)
            spread = level * np.sqrt(activity * typical / count)
            if self.skewed:
                width = np.sqrt(np.log1p((spread / activity) ** 2))
                field = activity / spread * np.expm1(width * field - width**2 / 2)
            noisy[..., frame] = image[..., frame] + spread * field
        return noisy

    @cached_property
    def reference_curve(self):
        return truth.measured(self.frames, *self.reference.rates(1, 1), vb=self.vb)

    @cached_property
    def _with_lesions(self):
        return self._clean(np.select([self.lesions % 2 == 1, self.lesions > 0], [HIGH, LOW], 1))

    @cached_property
    def _without_lesions(self):
        return self._clean(1)

    def _clean(self, change):
        rng = np.random.default_rng([self.seed, 0])
        delivery = self._smooth_factor(rng, self.delivery_spread)
        binding = self._smooth_factor(rng, self.binding_spread) * change
        image = np.zeros((len(self.frames), *self.mask.shape), np.float32)
        outcome = np.zeros(self.mask.shape)
        for tissue, share in zip((self.grey, self.white), anatomy(self.voxel_size), strict=True):
            there = share > 0.01
            factors = delivery[there], binding[there]
            image[:, there] += share[there] * tissue.curves(self.frames, *factors, self.vb)
            outcome[there] += share[there] * tissue.outcome(*factors)
        if self.vessels:
            image[:, self._veins] = truth.measured(self.frames, 0, 1, vb=1)[:, None]
        if self.reference:
            outcome /= self.reference.outcome(1, 1)
        blurred = [self._blurred(frame, self.blur) for frame in image]
        return np.stack(blurred, axis=-1), self._blurred(outcome, self.blur)

    @cached_property
    def _veins(self):
        shape = anatomy(self.voxel_size)[0].shape
        x, _, z = np.indices(shape) * np.reshape(self.voxel_size, (3, 1, 1, 1))
        return self.vessels & (np.hypot(np.abs(x - 76) - 30, z - 90) < 3)

    @cached_property
    def _near_veins(self):
        return self._blurred(self._veins.astype(float), 2 * self.blur) > 0.002

    def _smooth_factor(self, rng, spread):
        field = self._blurred(rng.standard_normal(self.mask.shape), self.variation, mode="wrap")
        return np.exp(spread * np.clip(field / field.std(), -2.5, 2.5))

    def _blurred(self, volume, width, mode="constant"):
        return ndimage.gaussian_filter(volume, width / FWHM / np.array(self.voxel_size), mode=mode)


def fluorine(*blocks):
    frames = truth.schedule(*blocks)
    return Frames(frames.start, frames.duration, 109.77)


TWO_TISSUE = BrainPhantom(Tissue(0.15, 0.12, 0.06, 0.04), Tissue(0.06, 0.06, 0.03, 0.03))
DEVELOPMENT = {
    "two tissues": TWO_TISSUE,
    "two tissues, 30%": replace(TWO_TISSUE, noise=0.3),
    "fast washout": BrainPhantom(
        Tissue(0.35, 0.25, 0.05, 0.03), Tissue(0.1, 0.1, 0.02, 0.025), vessels=True, seed=1
    ),
}

_SIZES = (4.0, 4.0, 6.0, 6.0, 8.0, 8.0, 10.0, 10.0, 12.0, 12.0, 16.0, 16.0) * 2
_SLOW = BrainPhantom(
    Tissue(0.14, 0.11, 0.06, 0.03),
    Tissue(0.06, 0.07, 0.04, 0.025),
    fluorine((6, 30), (3, 60), (2, 120), (22, 300)),
    lesion_sizes=_SIZES,
    blur=4.5,
    correlation=3.5,
    seed=11,
)
HELD_OUT = {
    "reference tissue": BrainPhantom(
        Tissue(0.22, 0.055),
        Tissue(0.09, 0.05),
        truth.schedule((4, 15), (4, 60), (2, 150), (10, 300)),
        reference=Tissue(0.2, 0.16),
        vb=0,
        voxel_size=(2.0, 2.0, 2.8),
        lesion_sizes=_SIZES,
        seed=12,
    ),
    "trapping": BrainPhantom(
        Tissue(0.1, 0.13, 0.062),
        Tissue(0.054, 0.11, 0.045),
        fluorine((6, 10), (4, 30), (2, 60), (2, 150), (10, 300)),
        lesion_sizes=_SIZES,
        vessels=True,
        seed=13,
    ),
    "one tissue": BrainPhantom(
        Tissue(0.35, 0.02),
        Tissue(0.12, 0.024),
        truth.schedule((6, 30), (3, 60), (2, 120), (16, 300)),
        binding_spread=0.2,
        lesion_sizes=_SIZES,
        blur=3.5,
        correlation=0,
        seed=14,
    ),
    "slow, two tissues": _SLOW,
    "skewed and uneven": replace(_SLOW, noise=0.15, skewed=True, uneven=3, seed=15),
    "small mask": replace(_SLOW, part=np.s_[20:38, 44:62, 26:40], lesion_sizes=(8.0, 8.0), seed=16),
    "single slice": replace(
        _SLOW, part=np.s_[:, :, 36:37], lesion_sizes=(6.0, 6.0, 8.0, 8.0, 12.0, 12.0), seed=17
    ),
}
