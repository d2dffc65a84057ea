"""Simulated scans with known kinetics and known release."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from gpukin.core.arrays import AnyArray, Array, like, to_host
from gpukin.core.frames import Frames
from gpukin.core.input_function import InputFunction
from gpukin.forward.filters import smooth
from gpukin.forward.kinetics import Competition, bolus
from gpukin.forward.noise import frame_noise, noisy_curves
from gpukin.release.striatum import box_around
from gpukin.simulate.anatomy import Anatomy, brain

EXTENTS = {"none": 0, "localized": 0.2, "mid": 0.4, "full": 1}
"""The share of each target region that releases, from its front."""


def schedule(*blocks: tuple[int, float], half_life: float = 20.36) -> Frames:
    """Frames from the injection on, as (count, seconds) pairs."""
    duration = np.concatenate([np.full(count, seconds / 60) for count, seconds in blocks])
    return Frames(np.cumsum(duration) - duration, duration, half_life)


TYPICAL_FRAMES = schedule((4, 15), (4, 30), (5, 60), (6, 120), (14, 300))
TASK_FRAMES = schedule((4, 60), (3, 120), (3, 300), (20, 120), (1, 240), (2, 300))


@dataclass(frozen=True)
class Phantom:
    """Everything about a simulated subject and scanner. `scan` draws one noisy realization."""

    anatomy: Anatomy = field(default_factory=brain)
    frames: Frames = TASK_FRAMES
    blood: InputFunction = field(default_factory=bolus)
    kinetics: Competition = field(default_factory=Competition)
    task: tuple[tuple[float, float], ...] = ((36, 46),)
    extent: str = "none"
    rise: float = 100
    """Of dopamine at its peak, in nM."""
    parkinson: bool = False
    """Whether binding falls toward the back of the striatum, to 40%."""
    noise: float = 0.03
    """See `frame_noise`; relative to the striatum's activity."""
    blur: float = 5
    correlation: float = 3.5
    """With `blur`, a FWHM in mm: of the noise, and of the scanner."""
    subject: int = 0
    """Seeds the uneven delivery and binding."""
    whole: bool = True
    """If not, scans cover only a box about the striatum."""
    backend: str = "auto"

    @cached_property
    def box(self) -> tuple[slice, ...]:
        striatum = self.anatomy.having("target", "control")
        return (
            (slice(None),) * 3 if self.whole else box_around(striatum, 10 / self.anatomy.voxel_size)
        )

    @cached_property
    def released(self) -> Array:
        """The voxels that release."""
        mask = np.zeros(self.anatomy.labels.shape, bool)
        for region in (one for one in self.anatomy.regions if one.role == "target"):
            inside = self.anatomy.labels == region.label
            places = self.anatomy.positions(inside)
            start = places.mean(axis=0) + np.array([0, 0.6, 0]) * np.ptp(places[:, 1]) / 2
            rank = np.argsort(np.argsort(np.linalg.norm(places - start, axis=1), kind="stable"))
            mask[inside] = rank < EXTENTS[self.extent] * len(rank)
        return mask[self.box]

    @cached_property
    def parameters(self) -> dict[str, Array]:
        """K1, k2 and BPND of every voxel. Striatal delivery varies by 8%, and binding by 10%."""
        anatomy, random = self.anatomy, np.random.default_rng(self.subject)
        found, striatum = (
            {name: anatomy.values(name) for name in ("K1", "k2", "BPND")},
            anatomy.having("target", "control"),
        )
        for names, spread in ((("K1", "k2"), 0.08), (("BPND",), 0.1)):
            uneven = smooth(random.standard_normal(striatum.shape), 14 / anatomy.voxel_size)[
                striatum
            ]
            for name in names:
                found[name][striatum] *= np.exp(
                    spread * (uneven - uneven.mean()) / (uneven.std() or 1)
                )
        if self.parkinson:
            front = anatomy.positions(striatum)[:, 1]
            found["BPND"][striatum] *= np.interp(front, [front.min(), front.max()], [0.4, 0.95])
        return {name: values[self.box] for name, values in found.items()}

    @cached_property
    def clean(self) -> Array:
        """(x, y, z, frames) in Bq/mL, blurred but without noise."""
        rows = np.stack([*self.parameters.values(), self.rise * self.released], axis=-1).reshape(
            -1, 4
        )
        _, first, kind = np.unique(
            rows @ [1, np.e, np.pi, 2**0.5], return_index=True, return_inverse=True
        )
        curves = self._curves(*rows[first].T).astype(np.float32)
        sharp = curves.T[:, kind.reshape(self.released.shape).T]
        return np.asarray(smooth(sharp, [0, *self.blur / self.anatomy.voxel_size[::-1]]).T)

    @cached_property
    def drop(self) -> Array:
        """The largest fall of each noise-free curve below its baseline, in percent."""
        baseline = replace(self, extent="none").clean
        with np.errstate(all="ignore"):
            return np.asarray(
                100 * np.max(1 - self.clean / baseline, axis=-1, where=baseline > 0, initial=0)
            )

    def scan(self, seed: int = 0, realization: int = 0) -> tuple[AnyArray, Array]:
        """A noisy image, which `cuda` leaves on the GPU; and the reference region's mean curve."""
        shape, frames = self.clean.shape, len(self.frames)
        draws = noisy_curves(
            np.zeros(frames),
            np.ones(frames),
            self.clean.size // frames + 1,
            seed,
            realization,
            self.backend,
        ).T
        image = smooth(draws[:, 1:].reshape(shape[::-1]), self._noise_widths, "wrap")
        image *= like(self._spread, image)
        image += like(self.clean.T, image)
        curve, spread = self._reference
        return image.T, curve + spread * to_host(draws[:, 0])

    def _curves(self, *parameters: Array) -> Array:
        K1, k2, BPND, rise = parameters
        return self.kinetics.curves(
            self.frames, self.blood, K1, k2, BPND, rise, self.task, self.backend
        )

    @property
    def _noise_widths(self) -> list[float]:
        return [0, *self.correlation / self.anatomy.voxel_size[::-1]]

    @cached_property
    def _kept(self) -> float:
        """The share of white noise's standard deviation that smoothing it leaves."""
        impulse = np.pad(np.ones((1, 1, 1)), 20)
        return float(np.linalg.norm(smooth(impulse, self._noise_widths[1:])))

    @cached_property
    def _typical(self) -> float:
        striatum = self.anatomy.having("target", "control")[self.box]
        unreleased = self._curves(
            *(v[striatum].mean() for v in self.parameters.values()), np.zeros(())
        )
        return float(np.average(unreleased, weights=self.frames.duration))

    @cached_property
    def _spread(self) -> Array:
        spread = frame_noise(self.frames, self.clean, self.noise / self._kept, self._typical)
        return np.ascontiguousarray(spread.T, np.float32)

    @cached_property
    def _reference(self) -> tuple[Array, Array]:
        inside = self.anatomy.having("reference")
        curve = self._curves(
            *(self.anatomy.values(n)[inside].mean() for n in ("K1", "k2", "BPND")), np.zeros(())
        )
        level = self.noise / max(self._kept * np.sqrt(inside.sum()), 1)
        return curve.astype(float), frame_noise(self.frames, curve, level, self._typical)
