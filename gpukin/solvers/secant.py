"""The local minimum of a sum of squares within a box. Twin of kernels/secant.cuh."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from gpukin.core.arrays import Array
from gpukin.solvers.projection import TINY, Point, matvec, vecmat

Evaluate: TypeAlias = Callable[[Array, Array], Point]
"""Takes the numbers of some curves and their positions, and gives their fits."""

ITERATIONS = 100
"""The most steps of a search that is followed to its end."""

# In positions. The radius and its two factors were chosen by trial.
_FIRST_RADIUS = 1.0
_LARGEST_RADIUS = 2.0
_GROWTH = 3.0  # of the radius, after a step that is accepted
_SHRINKAGE = 0.4  # the radius as a share of a step that is rejected
_FAST_FALL = 0.8  # a step that leaves more than this share of the rss is a slow one
_LEAST_CURVATURE = 0.2  # the share of its curvature that one update leaves to any direction
_TOLERANCE = 0.002  # the kernel's last step promises less than this many times its rounding
_SETTLED = 1e-6  # a search out of steps has converged if the next promises under this share

SWITCHES = {
    "ITERATIONS": ITERATIONS,
    "FIRST_RADIUS": _FIRST_RADIUS,
    "LARGEST_RADIUS": _LARGEST_RADIUS,
    "GROWTH": _GROWTH,
    "SHRINKAGE": _SHRINKAGE,
    "FAST_FALL": _FAST_FALL,
    "LEAST_CURVATURE": _LEAST_CURVATURE,
    "TOLERANCE": _TOLERANCE,
    "SETTLED": _SETTLED,
}
"""The kernel's constants."""

# The twin's search ends when a step promises less than this share of the rss, plus this amount.
# That is far stricter than float32 allows, so the twin shows the kernel's error.
_RELATIVE_TOLERANCE = 1e-10
_ABSOLUTE_TOLERANCE = 1e-18


@dataclass(frozen=True)
class Box:
    """The limits of each position."""

    low: Array
    high: Array

    def at_limit(self, position: Array) -> Array:
        """Whether each position is at one of its limits."""
        return np.asarray((position <= self.low) | (position >= self.high))

    def descend(
        self,
        evaluate: Evaluate,
        start: Array,
        steps: int = ITERATIONS,
        enough: float = _RELATIVE_TOLERANCE,
    ) -> Point:
        """The kernel's `descend`."""
        active = np.arange(len(start))
        point = evaluate(active, np.clip(start, self.low, self.high))
        trust_radius = np.full(len(start), _FIRST_RADIUS)
        for _ in range(steps):
            step = self._damped_step(point, active, trust_radius[active])
            promise = np.vecdot(step, point.negative_gradient[active])
            moving = promise > enough * point.rss[active] + _ABSOLUTE_TOLERANCE
            active = active[moving]
            if not active.size:
                break
            position = np.clip(point.position[active] + step[moving], self.low, self.high)
            step = position - point.position[active]
            trial = evaluate(active, position)
            slow = trial.rss > _FAST_FALL * point.rss[active]
            slow &= trial.in_use == point.in_use[active]
            found = point.negative_gradient[active] - trial.negative_gradient
            learnt = _learn_curvature(point.hessian[active], step, found)
            trial.hessian[slow] = point.hessian[active[slow]] = learnt[slow]
            better = trial.rss < point.rss[active]
            point.keep(active[better], trial, better)
            grown = np.minimum(_GROWTH * trust_radius[active], _LARGEST_RADIUS)
            shrunk = _SHRINKAGE * np.minimum(np.linalg.norm(step, axis=1), trust_radius[active])
            trust_radius[active] = np.where(better, grown, shrunk + TINY)
        step = self._damped_step(point, active, trust_radius[active])
        promise = np.vecdot(step, point.negative_gradient[active])
        point.unconverged[active] = promise > _SETTLED * point.rss[active]
        return point

    def _damped_step(self, point: Point, index: Array, trust_radius: Array) -> Array:
        position, g = point.position[index], point.negative_gradient[index]
        moves = ~(((position <= self.low) & (g <= 0)) | ((position >= self.high) & (g >= 0)))
        g = g * moves
        hessian = point.hessian[index] * (moves[:, None] & moves[..., None])
        damping = np.linalg.norm(g, axis=1) / trust_radius + TINY
        eigenvalues, eigenvectors = np.linalg.eigh(hessian)
        along = vecmat(g, eigenvectors) / (np.maximum(eigenvalues, 0) + damping[:, None])
        return np.asarray(matvec(eigenvectors, along) * moves)


def _learn_curvature(hessian: Array, step: Array, found: Array) -> Array:
    """The Hessians after Powell's damped BFGS update, for these changes in the gradient."""
    expected = matvec(hessian, step)
    before, seen = np.vecdot(expected, step)[:, None], np.vecdot(found, step)[:, None]
    after = np.maximum(seen, _LEAST_CURVATURE * before)
    found = expected + np.where(seen < after, (before - after) / (before - seen), 1) * (
        found - expected
    )
    change = (found / after)[..., None] * found[:, None]
    change -= (expected / before)[..., None] * expected[:, None]
    return np.asarray(hessian + np.where(before[..., None] > 1e-30, change, 0))
