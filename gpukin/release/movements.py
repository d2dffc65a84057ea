"""From each frame's noisy pose to the few movements that explain them.

A head mostly keeps still, slips or sinks. So its path is fitted as a sum of steps, drifts and
single frames, each of which must stand out from the noise. That pools many frames for a movement,
leaves a step sharp, and gives a still head no movement at all.
"""

from dataclasses import dataclass

import numpy as np

from gpukin.core.arrays import Array
from gpukin.release.registration import Poses

_SIGNIFICANT = 36
"""Chi-squared on 6 degrees of freedom. It allows for hundreds of courses, and for errors that are
understated by a fifth because neighbouring patches share noise."""
_SMALLEST = 0.1  # mm: the kinetics can fake a smaller movement
_MOST_KNOTS = 40  # frames at which a drift may start or end
_MOST_MOVEMENTS = 20
_FAKES = (0.5, 0.3)
"""The usual sizes, in mm, of the false shifts that follow the image's flatness and its square.

The kinetics fake them where two edges in one patch change differently.
"""
_ANY_OFFSET = 100  # mm: the prior on the head's first position, which is as good as none
_MEDIAN_SQUARE = 0.455  # of a standard normal variable
_TYPICAL = 2  # mm: a prior on each movement, which matters only where courses are alike


def candidate_courses(time: Array, suspects: Array) -> Array:
    """The courses that a movement may take, as (frames, courses). Each is 0 in the first frame."""
    single = np.eye(len(time))[:, 1:]
    knots = time[:: int(np.ceil(len(time) / _MOST_KNOTS))]
    first, last = np.triu_indices(len(knots), 2)
    drifts = np.clip((time[:, None] - knots[first]) / (knots[last] - knots[first]), 0, 1)
    changes = suspects - suspects[0]
    spans = np.ptp(changes, axis=0)
    suspected = changes[:, spans > 0] / spans[spans > 0]
    return np.hstack([suspected, np.cumsum(single, axis=0), single, drifts])


def fit_movements(poses: Poses, courses: Array) -> tuple[Array, Array]:
    """Give the head's path and what is left of the poses, each as (frames, 6) in mm."""
    flatness = (poses.flatness - poses.flatness.min()) / (np.ptp(poses.flatness) or 1)
    fixed = np.array([_ANY_OFFSET, *_FAKES]) * flatness[:, None] ** np.arange(3)
    # A shift and a rotation can move the same edges, so the fit is of their uncorrelated mixtures.
    _, axes = np.linalg.eigh(np.median(poses.covariances, axis=0))
    variances = np.einsum("ia,fij,ja->af", axes, poses.covariances, axes)
    problem = _Regression(axes.T @ poses.values.T, 1 / variances, fixed, _TYPICAL * courses)
    chosen: list[int] = []
    for _ in range(_MOST_MOVEMENTS):
        if (best := problem.best_beside(chosen)) is None:
            break
        chosen.append(best)
        # A course that was chosen to explain two movements at once may now have a better one.
        for _ in range(len(chosen)):
            del chosen[0]
            if (best := problem.best_beside(chosen)) is not None:
                chosen.append(best)
    sizes, residuals, _ = problem.solve(chosen)
    path = problem.courses[:, chosen] @ sizes[:, fixed.shape[1] :].T
    return path @ axes.T, residuals.T @ axes.T


@dataclass(frozen=True)
class _Regression:
    """Weighted least squares for each of the six parameters, with a prior SD of 1 on each size."""

    values: Array  # (6, frames)
    weights: Array  # (6, frames)
    fixed: Array  # (frames, columns)
    courses: Array  # (frames, courses)

    def solve(self, chosen: list[int]) -> tuple[Array, Array, Array]:
        """The sizes, the residuals, and what the fit leaves of every course's information."""
        columns = np.hstack([self.fixed, self.courses[:, chosen]])
        weighted = columns.T * self.weights[:, None]
        inverse = np.linalg.inv(weighted @ columns + np.eye(columns.shape[1]))
        sizes = (inverse @ weighted @ self.values[..., None])[..., 0]
        overlap = weighted @ self.courses
        information = self.weights @ self.courses**2 - np.sum(overlap * (inverse @ overlap), axis=1)
        return sizes, self.values - sizes @ columns.T, information + 1

    def best_beside(self, chosen: list[int]) -> int | None:
        """The course that would improve the fit most, if it is significant and large enough."""
        _, residuals, information = self.solve(chosen)
        sizes = (self.weights * residuals) @ self.courses / information
        gains = np.sum(sizes**2 * information, axis=0)
        best = int(np.argmax(gains))
        # Successive differences show the noise, whatever movements are still to be found.
        steps = np.diff(residuals) ** 2 / (1 / self.weights[:, 1:] + 1 / self.weights[:, :-1])
        noise = max(np.median(steps) / _MEDIAN_SQUARE, 1)
        is_large = _TYPICAL * np.linalg.norm(sizes[:, best]) > _SMALLEST
        return best if gains[best] > _SIGNIFICANT * noise and is_large else None
