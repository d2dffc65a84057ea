"""What became of each voxel."""

from enum import IntEnum

import numpy as np

from gpukin.core.arrays import AnyArray, to_host


class Status(IntEnum):
    """What became of one curve's main outcome, such as VT, Ki or BPND.

    Each other result has its own mark in `Fit.undetermined`. Files store these numbers, so they
    never change.

    Attributes
    ----------
    OK : 0
        The curve determines the main outcome.
    NO_SIGNAL : 1
        The curve is zero, negative or only noise, and has no estimate.
    NOT_FINITE : 2
        A frame is NaN, infinite or masked, and the curve has no estimate.
    ILL_CONDITIONED : 3
        The curve does not determine the main outcome, which may be off by a factor of two.
    AT_BOUND : 4
        The same, where a rate ended at the limit of its range.
    NOT_CONVERGED : 5
        The search stopped before it converged, and the best point found is given.
    OUTSIDE_MASK : 255
        The voxel lies outside the mask, and was not fitted.
    """

    OK = 0
    NO_SIGNAL = 1
    NOT_FINITE = 2
    ILL_CONDITIONED = 3
    AT_BOUND = 4
    NOT_CONVERGED = 5
    OUTSIDE_MASK = 255

    @property
    def label(self) -> str:
        """The name as tables and messages write it."""
        return self.name.lower().replace("_", "-")

    @property
    def meaning(self) -> str:
        """The likely cause, and what it implies for the estimates."""
        return _MEANINGS[self]


_MEANINGS = {
    Status.OK: "The curve determines the main outcome.",
    Status.NO_SIGNAL: "The curve is zero, negative or only noise. No estimate.",
    Status.NOT_FINITE: "A frame is NaN or infinite. No estimate.",
    Status.ILL_CONDITIONED: "The curve does not determine the main outcome. Distrust it.",
    Status.AT_BOUND: "A rate ended at its limit, and the main outcome is not determined.",
    Status.NOT_CONVERGED: "The search stopped before it settled. The best point found is given.",
    Status.OUTSIDE_MASK: "Not fitted.",
}


def count_statuses(status: AnyArray) -> dict[Status, int]:
    """Count the curves that have each status that occurs."""
    counts = np.bincount(to_host(status).ravel())
    return {Status(int(code)): int(counts[code]) for code in np.flatnonzero(counts)}
