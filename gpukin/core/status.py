"""What became of each voxel."""

from enum import IntEnum

import numpy as np

from gpukin.core.arrays import AnyArray, to_host


class Status(IntEnum):
    """The outcome of one curve's fit. Files store these numbers, so they never change."""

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
    Status.OK: "Fitted.",
    Status.NO_SIGNAL: "The curve is zero, negative or only noise. No estimate.",
    Status.NOT_FINITE: "A frame is NaN or infinite. No estimate.",
    Status.ILL_CONDITIONED: "The curve does not determine every parameter. Distrust the estimates.",
    Status.AT_BOUND: "A parameter ended at the limit of its range. The estimates depend on it.",
    Status.NOT_CONVERGED: "The search stopped before it settled. The best point found is given.",
    Status.OUTSIDE_MASK: "Not fitted.",
}


def count_statuses(status: AnyArray) -> dict[Status, int]:
    """How many curves have each status that occurs."""
    counts = np.bincount(to_host(status).ravel())
    return {Status(int(code)): int(counts[code]) for code in np.flatnonzero(counts)}
