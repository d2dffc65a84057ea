"""Subjects' log profiles over voxels: their Gram matrix, and their products with patterns."""

import numpy as np

from gpukin.core.arrays import AnyArray, Array, library, like, spans, to_host
from gpukin.core.errors import InputError
from gpukin.ssm.adjustment import WithinGroups
from gpukin.ssm.patterns import Gram, Pattern, place_for_product

_CHUNK = 1 << 13  # voxels converted to float64 at once


def log_profiles(values: Array, floor: float) -> Array:
    """Take logarithms of the values raised to the floor, and subtract each subject's mean."""
    if not np.all(np.isfinite(values.sum(axis=1))):
        raise InputError("the prepared voxels must all be finite.")
    logs = np.log(np.maximum(values, floor, dtype=np.float32))
    logs -= logs.mean(axis=1, keepdims=True, dtype=float).astype(np.float32)
    return np.asarray(logs)


class Profiles:
    """The training subjects' log profiles of one image type, where the backend computes."""

    def __init__(
        self, values: Array, floor: float, share_of_peak: float, backend: str, model: WithinGroups
    ) -> None:
        if share_of_peak:
            low = values < share_of_peak * values.max(axis=1, keepdims=True)
        else:
            low = np.zeros((len(values), 0), bool)
        self._low_voxels = np.flatnonzero(low.any(axis=0))
        logs = log_profiles(values, floor)
        self._mean = logs.mean(axis=0)
        logs -= self._mean  # patterns do not depend on it, and float32 is spared its size
        self._logs = place_for_product(backend, logs, len(logs))
        parts = (self._logs[:, span].astype(float) for span in spans(logs.shape[1], _CHUNK))
        products = to_host(sum(part @ part.T for part in parts))
        self.gram = Gram(
            products,
            logs.shape[1],
            np.ascontiguousarray(logs.T[self._low_voxels]),
            low[:, self._low_voxels],
            model,
        )

    def images(self, patterns: list[Pattern]) -> tuple[Array, Array]:
        """Return each pattern's voxels, and the offset that makes its product a z-score."""
        weights = like(np.array([one.weights for one in patterns], np.float32), self._logs)
        images = to_host(weights @ self._logs)
        for image, pattern in zip(images, patterns, strict=True):
            outside = self._low_voxels[pattern.left_out]
            image[outside] = 0
            image -= image.sum(dtype=float) / (len(image) - len(outside))
            image[outside] = 0
        first = (to_host(self._logs[0]) + self._mean)[None]
        return images, np.array([one.first_score for one in patterns]) - express(first, images)[0]


def express(profiles: AnyArray, images: Array) -> Array:
    """Return the inner product of each profile with each pattern, as (subjects, patterns).

    It is summed in float64, so that a subject's score does not depend on the other subjects.
    """
    xp = library(profiles)
    total = np.zeros((len(profiles), len(images)))
    for span in spans(images.shape[1], _CHUNK):
        part = xp.asarray(images[:, span]).astype(float)
        total += to_host(profiles[:, span].astype(float) @ part.T)
    return total
