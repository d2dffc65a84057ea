"""Simulated scans with known kinetics and known release."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from gpukin.core.arrays import AnyArray, Array, like, refuse_masked_parameters, to_host
from gpukin.core.errors import InputError, suggest
from gpukin.core.frames import Frames
from gpukin.core.input_function import InputFunction
from gpukin.forward.filters import smooth
from gpukin.forward.kinetics import Competition, bolus
from gpukin.forward.noise import frame_noise, noisy_curves
from gpukin.release.striatum import box_around
from gpukin.simulate.anatomy import Anatomy, brain
from gpukin.simulate.movement import Movement, mean_poses, moved

EXTENTS = {"none": 0, "localized": 0.2, "mid": 0.4, "full": 1}
"""The share of each target region that releases, from its front."""
FLOW_PLACES = ("target", "head")
"""Where blood flow can change."""

_MARGIN = 10  # mm about the striatum, in a scan that is not whole
_RELEASE_CENTRE = 0.6  # of the way from a region's centre to its front
_DELIVERY_SPREAD = 0.08  # the standard deviation of log K1 and log k2 in the striatum
_BINDING_SPREAD = 0.1  # and that of log BPND
_UNEVENNESS_WIDTH = 14  # FWHM in mm of those variations
_PARKINSON_BINDING = (0.4, 0.95)  # the share that is left at the striatum's back and front
# Factors that give each distinct set of parameters its own sum.
_HASH = (1, np.e, np.pi, 2**0.5, 3**0.5, 5**0.5)


def schedule(*blocks: tuple[int, float], half_life: float = 20.36) -> Frames:
    """Build the frames of a scan that starts at the injection and has no gaps.

    Parameters
    ----------
    *blocks : (int, float)
        For each run of equal frames, their number and their duration in seconds. For example,
        ``schedule((6, 30), (12, 300))`` is 6 frames of 30 s and then 12 of 5 minutes.
    half_life : float, optional
        The radionuclide's half-life, in minutes. The default is that of carbon-11.

    Returns
    -------
    Frames
        The timing of the scan, in minutes.
    """
    refuse_masked_parameters(blocks=blocks)
    duration = np.concatenate([np.full(count, seconds / 60) for count, seconds in blocks])
    return Frames(np.cumsum(duration) - duration, duration, half_life)


TYPICAL_FRAMES = schedule((4, 15), (4, 30), (5, 60), (6, 120), (14, 300))
TASK_FRAMES = schedule((4, 60), (3, 120), (3, 300), (20, 120), (1, 240), (2, 300))


@dataclass(frozen=True)
class Phantom:
    """A simulated subject and scanner, with known kinetics and a known release of dopamine.

    `scan` draws one noisy image. No parameter may be masked.

    Parameters
    ----------
    anatomy : Anatomy, optional
        The regions and their kinetics. The default is `brain`.
    frames : Frames, optional
        The timing of the scan. The default lasts 79 minutes.
    blood : InputFunction, optional
        The arterial input, in Bq/mL. The default is `bolus`.
    kinetics : Competition, optional
        The constants of the tracer and of dopamine, and the shape of the release.
    task : tuple of (float, float), optional
        The start and end of each block of the task, in minutes from injection.
    extent : {"none", "localized", "mid", "full"}, optional
        How much of each target region releases, from its front: none, 20%, 40% or all.
    rise : float, optional
        The rise of dopamine at its peak, in nM.
    parkinson : bool, optional
        Whether binding falls toward the back of the striatum, to 40%.
    noise : float, optional
        The level of noise, as `frame_noise` defines it, relative to the striatum's activity.
    blur : float, optional
        The scanner's resolution, as a FWHM in mm.
    correlation : float, optional
        The FWHM of the filter that correlates the noise in space, in mm.
    subject : int, optional
        The seed of the unevenness in striatal delivery and binding.
    whole : bool, optional
        If False, images cover only `box`, a box about the striatum.
    backend : str, optional
        Where to compute: "auto", "cuda", "cpu" or "numpy".
    vb : float, optional
        The fractional blood volume of all tissue.
    k5, k6 : float, optional
        The rates into and out of a second compartment in the reference region, per minute.
    flow : float, optional
        The share by which blood flow raises K1 and k2 during the task, whatever the `extent`.
    flow_in : {"target", "head"}, optional
        Whether flow changes in the whole of the target regions, or everywhere.
    movements : tuple of Movement, optional
        The head's movements. Masks and true maps are those of the head before it moves.
    """

    anatomy: Anatomy = field(default_factory=brain)
    frames: Frames = TASK_FRAMES
    blood: InputFunction = field(default_factory=bolus)
    kinetics: Competition = field(default_factory=Competition)
    task: tuple[tuple[float, float], ...] = ((36, 46),)
    extent: str = "none"
    rise: float = 100
    parkinson: bool = False
    noise: float = 0.03
    blur: float = 5
    correlation: float = 3.5
    subject: int = 0
    whole: bool = True
    backend: str = "auto"
    vb: float = 0
    k5: float = 0
    k6: float = 0
    flow: float = 0
    flow_in: str = FLOW_PLACES[0]
    movements: tuple[Movement, ...] = ()

    def __post_init__(self) -> None:
        refuse_masked_parameters(**vars(self))
        if self.flow_in not in FLOW_PLACES:
            advice = suggest(self.flow_in, FLOW_PLACES)
            raise InputError(f"flow_in cannot be {self.flow_in!r}. {advice}")
        for movement in self.movements:
            if not 0 <= movement.start < self.frames.end[-1]:
                raise InputError(
                    f"a movement starts at {movement.start:g} min, outside the scan, which ends at "
                    f"{self.frames.end[-1]:g} min. Give minutes."
                )

    @cached_property
    def box(self) -> tuple[slice, ...]:
        """The slices of the anatomy's grid that this phantom's images cover."""
        if self.whole:
            return (slice(None), slice(None), slice(None))
        striatum = self.anatomy.having("target", "control")
        return box_around(striatum, _MARGIN / self.anatomy.voxel_size)

    @cached_property
    def released(self) -> Array:
        """The voxels that release, as a boolean array of shape (x, y, z)."""
        mask = np.zeros(self.anatomy.labels.shape, bool)
        for region in self.anatomy.regions:
            if region.role != "target":
                continue
            inside = self.anatomy.labels == region.label
            places = self.anatomy.positions(inside)
            centre = places.mean(axis=0)
            centre[1] += _RELEASE_CENTRE * np.ptp(places[:, 1]) / 2
            distance = np.linalg.norm(places - centre, axis=1)
            rank = np.argsort(np.argsort(distance, kind="stable"))
            mask[inside] = rank < EXTENTS[self.extent] * len(rank)
        return mask[self.box]

    @cached_property
    def parameters(self) -> dict[str, Array]:
        """The true "K1", "k2" and "BPND" of every voxel, each of shape (x, y, z).

        K1 is in mL/cm^3/min, and k2 is per minute. Across the striatum, delivery varies smoothly by
        8% and binding by 10%.
        """
        anatomy = self.anatomy
        random = np.random.default_rng(self.subject)
        striatum = anatomy.having("target", "control")

        def uneven_factors(spread: float) -> Array:
            white = random.standard_normal(striatum.shape)
            uneven = smooth(white, _UNEVENNESS_WIDTH / anatomy.voxel_size)[striatum]
            return np.asarray(np.exp(spread * (uneven - uneven.mean()) / (uneven.std() or 1)))

        found = {name: anatomy.values(name) for name in ("K1", "k2", "BPND")}
        delivery = uneven_factors(_DELIVERY_SPREAD)
        found["K1"][striatum] *= delivery
        found["k2"][striatum] *= delivery
        found["BPND"][striatum] *= uneven_factors(_BINDING_SPREAD)
        if self.parkinson:
            y = anatomy.positions(striatum)[:, 1]
            found["BPND"][striatum] *= np.interp(y, [y.min(), y.max()], _PARKINSON_BINDING)
        return {name: values[self.box] for name, values in found.items()}

    @cached_property
    def clean(self) -> Array:
        """The image without noise but with the scanner's blur, as (x, y, z, frames) in Bq/mL."""
        if not self.movements:
            return self._still
        centre = self.anatomy.positions(self.anatomy.having("target", "control")).mean(axis=0)
        affine = self.anatomy.affine.astype(float)
        affine[:3, 3] += affine[:3, :3] @ [side.start or 0 for side in self.box]
        return moved(self._still, self.poses, affine, centre)

    @cached_property
    def poses(self) -> Array:
        """The head's mean shift in mm and rotation in degrees in each frame, as (frames, 6)."""
        return mean_poses(self.movements, self.frames)

    @cached_property
    def occupancy(self) -> Array:
        """The largest fall of each voxel's BPND, after the blur, as (x, y, z) in percent."""
        peak = self.kinetics.peak_occupancy(self.frames, self.rise, self.task)
        widths = self.blur / self.anatomy.voxel_size
        binding = smooth(self.parameters["BPND"], widths)
        releasing = smooth(self.parameters["BPND"] * self.released, widths)
        return np.asarray(peak * releasing / np.where(binding > 0, binding, 1))

    @cached_property
    def drop(self) -> Array:
        """The largest fall of each noise-free curve below its baseline, as (x, y, z) in percent."""
        baseline = replace(self, extent="none")._still
        with np.errstate(all="ignore"):
            fall = 1 - self._still / baseline
            return np.asarray(100 * np.max(fall, axis=-1, where=baseline > 0, initial=0))

    def scan(self, seed: int = 0, realization: int = 0) -> tuple[AnyArray, Array]:
        """Draw one noisy scan.

        Parameters
        ----------
        seed : int, optional
            The seed of the noise.
        realization : int, optional
            Which of the seed's independent scans to draw.

        Returns
        -------
        image : array of float32, shape (x, y, z, frames)
            The image, in Bq/mL. The "cuda" backend leaves it on the GPU, as a CuPy array.
        reference : ndarray, shape (frames,)
            The reference region's mean curve, in Bq/mL. It has noise, but no blur or motion.
        """
        frames = len(self.frames)
        voxels = self.clean.size // frames
        # The first curve of noise is the reference region's, and the rest are the voxels'.
        draws = noisy_curves(
            np.zeros(frames), np.ones(frames), 1 + voxels, seed, realization, self.backend
        ).T
        image = smooth(draws[:, 1:].reshape(self.clean.shape[::-1]), self._noise_widths, "wrap")
        image *= like(self._spread, image)
        image += like(self.clean.T, image)
        curve, spread = self._reference
        return image.T, curve + spread * to_host(draws[:, 0])

    @cached_property
    def _still(self) -> Array:
        """`clean`, for a head that does not move."""
        rise = np.where(self.released, self.rise, 0)
        k5 = self.k5 * self.anatomy.having("reference")[self.box]
        flow = self.flow * (self.anatomy.having("target")[self.box] | (self.flow_in == "head"))
        rows = np.stack([*self.parameters.values(), rise, k5, flow], axis=-1).reshape(-1, 6)
        # Most voxels share their parameters with others, so each distinct curve is made only once.
        _, first, kind = np.unique(rows @ _HASH, return_index=True, return_inverse=True)
        own, shared = np.hsplit(rows[first], [4])
        curves = np.empty((len(first), len(self.frames)), np.float32)
        for one in np.unique(shared, axis=0):
            alike = np.all(shared == one, axis=1)
            curves[alike] = self._curves(own[alike].T, *one)
        curves[own[:, 0] == 0] = 0  # air holds no blood
        sharp = curves.T[:, kind.reshape(self.released.shape).T]
        return np.asarray(smooth(sharp, [0, *self.blur / self.anatomy.voxel_size[::-1]]).T)

    def _curves(self, parameters: Array, k5: float = 0, flow: float = 0) -> Array:
        K1, k2, BPND, rise = parameters
        nuisances = {"vb": self.vb, "k5": k5, "k6": self.k6, "flow": flow}
        return self.kinetics.curves(
            self.frames, self.blood, K1, k2, BPND, rise, self.task, self.backend, **nuisances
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
        """The striatum's mean activity over time, without release."""
        striatum = self.anatomy.having("target", "control")[self.box]
        means = [values[striatum].mean() for values in self.parameters.values()]
        curve = self._curves(np.append(means, 0))
        return float(np.average(curve, weights=self.frames.duration))

    @cached_property
    def _spread(self) -> Array:
        """The standard deviation of the noise before it is smoothed, as (frames, z, y, x)."""
        spread = frame_noise(self.frames, self.clean, self.noise / self._kept, self._typical)
        return np.ascontiguousarray(spread.T, np.float32)

    @cached_property
    def _reference(self) -> tuple[Array, Array]:
        """The reference region's mean curve, and the standard deviation of its noise."""
        inside = self.anatomy.having("reference")
        means = [self.anatomy.values(name)[inside].mean() for name in ("K1", "k2", "BPND")]
        curve = self._curves(np.append(means, 0), self.k5, self.flow * (self.flow_in == "head"))
        level = self.noise / max(self._kept * np.sqrt(inside.sum()), 1)
        return curve.astype(float), frame_noise(self.frames, curve, level, self._typical)
