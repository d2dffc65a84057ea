"""A simulated brain scan with known kinetics, for the demo and the benchmarks."""

from dataclasses import dataclass

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.blood import InputFunction
from gpukin.core.frames import Frames
from gpukin.forward.curve import Curve
from gpukin.forward.weights import frame_weights

K2PRIME = 0.15
REGIONS = {
    "Cortex": (1.0, 0.4),
    "White-matter": (0.55, 0.15),
    "Caudate": (1.0, 2.4),
    "Putamen": (1.15, 3.2),
    "Thalamus": (1.1, 1.0),
    "Cerebellum": (1.0, 0.0),
}
"""R1 and BPND of labels 1 and up."""
_ELLIPSOIDS = [  # centre and radii in mm, mirrored in x; later ones overwrite earlier ones
    ("Cortex", (0, 0, 10), (68, 86, 56)),
    ("White-matter", (0, 0, 12), (56, 73, 44)),
    ("Cerebellum", (20, -48, -42), (28, 26, 18)),
    ("Thalamus", (10, -16, 10), (8, 14, 9)),
    ("Caudate", (12, 18, 16), (6, 13, 10)),
    ("Putamen", (27, 3, 8), (7, 17, 11)),
]
_FIELD_OF_VIEW = np.array([192, 216, 156])


@dataclass(frozen=True)
class Phantom:
    frames: Frames
    affine: Array
    labels: Array
    activity: Array
    """(x, y, z, frames), in Bq/mL."""


def typical_frames() -> Frames:
    """33 frames over 90 minutes of carbon-11."""
    duration = np.repeat([0.25, 0.5, 1, 2, 5], [4, 4, 5, 6, 14])
    return Frames(np.cumsum(duration) - duration, duration, half_life=20.36)


def input_function() -> InputFunction:
    """A bolus in Bq/mL, which arrives at 15 s."""
    time = np.append(np.linspace(0, 5, 151), np.geomspace(5.2, 720, 150))
    t = np.maximum(time - 0.25, 0)
    shape = (800 * t - 30) * np.exp(-4 * t) + 20 * np.exp(-0.2 * t) + 10 * np.exp(-0.02 * t)
    return InputFunction(time, 2000 * shape, 2000 * shape)


def plasma_curve() -> Curve:
    blood = input_function()
    return Curve.linear(blood.time, blood.plasma)


def tissue_curves(frames: Frames, r1: Array, bpnd: Array) -> Array:
    """One-tissue curves (curves, frames) beside a reference with K1 0.1 and efflux K2PRIME."""
    return np.asarray((0.1 * r1 * plasma_curve().convolved(frames, K2PRIME * r1 / (1 + bpnd))).T)


def frame_noise(frames: Frames, curves: Array, level: float) -> Array:
    """The standard deviation of counting noise, at about `level` of the activity mid-scan."""
    weights = frame_weights(frames, "decay")
    return np.asarray(level * np.sqrt(curves * curves.mean() * np.median(weights) / weights))


def simulate_phantom(shape: tuple[int, int, int] = (64, 72, 52), seed: int = 0) -> Phantom:
    from scipy.ndimage import gaussian_filter

    frames, size = typical_frames(), _FIELD_OF_VIEW / shape
    affine = np.diag([*size, 1])
    affine[:3, 3] = -size * (np.array(shape) - 1) / 2
    x, y, z = np.ix_(*(affine[i, 3] + size[i] * np.arange(shape[i]) for i in range(3)))
    labels = np.zeros(shape, np.uint8)
    for name, centre, radii in _ELLIPSOIDS:
        axes = zip((np.abs(x), y, z), centre, radii, strict=True)
        labels[sum(((at - c) / r) ** 2 for at, c, r in axes) <= 1] = list(REGIONS).index(name) + 1

    curves = tissue_curves(frames, *np.array(list(REGIONS.values())).T)
    noise = frame_noise(frames, curves, level=0.25)
    curves, noise = (
        np.pad(table, ((1, 0), (0, 0))).astype(np.float32) for table in (curves, noise)
    )
    activity, random = np.empty((*shape, len(frames)), np.float32, "F"), np.random.default_rng(seed)
    for frame in range(len(frames)):
        draws = random.standard_normal(shape, np.float32)
        sharp = curves[labels, frame] + (noise[labels, frame] + 0.1 * noise[1, frame]) * draws
        activity[..., frame] = gaussian_filter(sharp, 0.6)
    return Phantom(frames, affine, labels, activity)
