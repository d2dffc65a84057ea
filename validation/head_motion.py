"""How well head motion is found. `python -m validation.head_motion [development]` prints it."""

import sys
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from gpukin import Frames
from gpukin.release.motion import estimate_motion
from gpukin.release.striatum import box_around
from validation.release_phantoms import DEVELOPMENT, FROZEN, Movement

SIZES = (0.3, 1, 3)  # mm
DIRECTIONS = np.array([[2, -1, 2], [-1, 2, 2], [2, 2, -1]]) / 3
DEGREES_PER_MM = 0.4  # of the rotation that goes with each shift


def estimate(phantom, seed, margin=np.inf):
    """The motion in one scan, from the voxels within `margin` mm of the striatum."""
    box = box_around(phantom.mask, np.minimum(margin / phantom.voxel_size, 1000))
    frames = Frames(phantom.start, phantom.duration)
    image = phantom.scan(seed)[0]
    return estimate_motion(image[box], phantom.mask[box], phantom.voxel_size, frames)


def error(phantom, motion):
    """The RMS error in the striatal voxels' places, in mm, about each voxel's mean error.

    A constant error only changes which position the head is brought back to.
    """
    places = phantom.head.places[:, phantom.head.striatum].T[::10]
    offsets = places - phantom.head.places[:, phantom.head.striatum].mean(axis=1)
    wrong = [
        Rotation.from_rotvec(pose[3:], degrees=True).apply(places)
        + pose[:3]
        - (places + shift + np.cross(np.radians(rotation), offsets))
        for pose, shift, rotation in zip(
            phantom.poses, motion.shifts, motion.rotations, strict=True
        )
    ]
    mean = np.average(wrong, axis=0, weights=phantom.duration)
    squares = np.sum((wrong - mean) ** 2, axis=2).mean(axis=1)
    return np.sqrt(np.average(squares, weights=phantom.duration))


def moving(phantom, size, kind, direction):
    """A step at the task's start, or a drift from 15 to 65 minutes."""
    start, length = (phantom.task[0][0], 0.01) if kind == "step" else (15, 50)
    turn = DEGREES_PER_MM * size * np.roll(direction, 1)
    return replace(phantom, movements=(Movement(start, size * direction, turn, length),))


def main(phantoms, seeds=4):
    print("RMS error in mm, from the whole phantom and from 10 mm about the striatum")
    subjects = [phantoms[name] for name in ("rest", "rest blood", "late")]
    for kind in ("step", "drift"):
        for size in SIZES:
            errors = [
                [error(phantom, estimate(phantom, seed, margin)) for margin in (np.inf, 10)]
                for number, direction in enumerate(DIRECTIONS)
                for phantom in [moving(subjects[number], size, kind, direction)]
                for seed in range(number * seeds, (number + 1) * seeds)
            ]
            print(f"| {kind} of {size} mm", *np.round(np.mean(errors, axis=0), 3), sep=" | ")
    print("Still heads that were corrected, and the largest correction in mm")
    still = [phantom for phantom in phantoms.values() if not phantom.movements]
    for name, releases in (("rest", False), ("release", True)):
        largest = np.array(
            [
                [estimate(phantom, seed, margin).displacement.max() for margin in (np.inf, 10)]
                for number, phantom in enumerate(still)
                if bool(phantom.response) == releases
                for seed in range(number * seeds, (number + 1) * seeds)
            ]
        )
        cells = [f"{np.sum(one > 0)} of {len(one)}, {one.max():.2f}" for one in largest.T]
        print(f"| {name}", *cells, sep=" | ")


if __name__ == "__main__":
    main(DEVELOPMENT if "development" in sys.argv else FROZEN)
