"""What the reference-tissue models share."""

import numpy as np
from numpy.typing import ArrayLike

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError
from gpukin.core.frames import Frames
from gpukin.forward.weights import Weights, per_frame
from gpukin.models.model import Model


class ReferenceModel(Model):
    """A model whose input is the measured curve of a region without specific binding."""

    reference: Array

    def __init__(
        self, frames: Frames, reference: ArrayLike, weights: Weights, tstar: float | None = None
    ) -> None:
        self._weigh(frames, weights, tstar)
        self.reference = per_frame(frames, reference, "the reference curve")
        if not self.reference @ frames.duration > 0:
            raise InputError("the reference curve has no activity: its area is not positive.")


def checked_k2prime(k2prime: float) -> float:
    """The reference region's efflux rate, if it is one."""
    if k2prime is None or not 0 < k2prime < np.inf:
        raise InputError(
            f"k2prime must be a positive rate per minute, not {k2prime}. "
            "gpukin.estimate_k2prime finds it from a scan."
        )
    return float(k2prime)
