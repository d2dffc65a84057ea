"""The known errors of curves that have been denoised."""

from dataclasses import dataclass

import numpy as np

from gpukin.core.arrays import Array


@dataclass(frozen=True)
class CurveErrors:
    """How far curves may lie from the true ones, through noise and through smoothing.

    With `x` a vector of standard normal values and `y` one more, the error of the `i`th is ::

        scale[i] * shared @ x + y * shapes @ amounts[:, i]
    """

    curves: Array
    """The number of each of these curves among all of the scan's."""
    variance: Array
    """(frames,): the variance of independent noise that is about as harmful as the shared error."""
    shared: Array
    """(frames, directions)"""
    scale: Array
    """(curves,)"""
    shapes: Array
    """(frames, shapes)"""
    amounts: Array
    """(shapes, curves)"""
    relative: Array
    """The length of each curve's error, as a share of the curve's own."""

    @property
    def sizes(self) -> Array:
        """The numbers that belong to each curve, as (1 + shapes, curves)."""
        return np.vstack([self.scale, self.amounts])

    def draws(self, replicates: int, seed: int) -> Array:
        """What multiplies each of the `sizes` in each replicate: (replicates, sizes, frames).

        Every curve shares them, so the random values are made to have exactly the covariance that
        they should. Otherwise every standard error would be off by the same chance amount.
        """
        random = np.random.Generator(np.random.Philox(seed))
        normal = random.standard_normal((replicates, self.shared.shape[1] + 1))
        normal -= normal.mean(axis=0)
        if replicates > normal.shape[1]:
            left, _, right = np.linalg.svd(normal, full_matrices=False)
            normal = np.sqrt(replicates - 1) * left @ right
        common = normal[:, 1:] @ self.shared.T
        return np.concatenate([common[:, None], normal[:, :1, None] * self.shapes.T], axis=1)
