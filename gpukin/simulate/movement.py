"""Rigid movements of a phantom's head."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from gpukin.core.arrays import Array, refuse_masked_parameters
from gpukin.core.errors import InputError
from gpukin.core.frames import Frames
from gpukin.forward.blocks import frame_means


@dataclass(frozen=True)
class Movement:
    """One movement of a phantom's head, which then stays where it is.

    Parameters
    ----------
    start : float
        When it starts, in minutes from injection.
    shift : (float, float, float), optional
        The mm toward the right, anterior and superior.
    rotation : (float, float, float), optional
        The degrees about those axes, through the striatum's centre, by the right-hand rule.
    duration : float, optional
        The minutes that it takes, at a steady speed. The default is a sudden step.
    """

    start: float
    shift: tuple[float, float, float] = (0, 0, 0)
    rotation: tuple[float, float, float] = (0, 0, 0)
    duration: float = 0

    def __post_init__(self) -> None:
        refuse_masked_parameters(**vars(self))
        if np.shape(self.shift) != (3,) or np.shape(self.rotation) != (3,):
            raise InputError("give a movement's shift and its rotation as three numbers each.")
        numbers = [self.start, self.duration, *self.shift, *self.rotation]
        if not np.isfinite(numbers).all() or self.duration < 0:
            raise InputError("a movement's values must be finite, and its duration not negative.")


def mean_poses(movements: Sequence[Movement], frames: Frames) -> Array:
    """The head's mean shift in mm and rotation in degrees during each frame, as (frames, 6)."""
    poses = np.zeros((len(frames), 6))
    for one in movements:
        poses += np.outer(frame_means(frames, partial(_done, one)), [*one.shift, *one.rotation])
    return poses


def moved(image: Array, poses: Array, affine: Array, centre: Array) -> Array:
    """Move each frame of an (x, y, z, frames) image to its pose. `centre` is in the affine's mm."""
    from nibabel.affines import from_matvec
    from scipy.ndimage import affine_transform
    from scipy.spatial.transform import Rotation

    result = image.copy("K")
    for frame in np.flatnonzero(poses.any(axis=1)):
        shift, angles = np.split(poses[frame], 2)
        turn = Rotation.from_rotvec(angles, degrees=True).as_matrix()
        forward = from_matvec(turn, centre - turn @ centre + shift)
        source = np.linalg.solve(forward @ affine, affine)
        # A cubic spline overshoots a little beside an edge, but activity is never negative.
        result[..., frame] = affine_transform(image[..., frame], source, mode="nearest").clip(0)
    return result


def _done(movement: Movement, time: Array) -> Array:
    """The share of a movement that is complete at each time."""
    if not movement.duration:
        return np.asarray(time >= movement.start, float)
    return np.clip((time - movement.start) / movement.duration, 0, 1)
