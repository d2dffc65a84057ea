"""One SSM/PCA pattern, worked out from Gram matrices of subjects and never of voxels."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from gpukin.core.arrays import AnyArray, Array, library, like, spans, to_host
from gpukin.core.errors import InputError
from gpukin.engine.choice import place
from gpukin.engine.task import thread_count

SEARCHED = 6
"""The most components whose every subset is tried: those that alone separate best."""
RIDGE = 1.0
"""On the coefficients of unit-variance scores. It keeps them finite when groups separate."""
_CHUNK = 1 << 13
_MULTIPLY_ADDS = 15e9  # in a second, on one core, in a product of float64 matrices


def place_for_product(backend: str, matrix: Array, columns: int) -> AnyArray:
    """The matrix where its product with so many columns is best computed."""
    return place(backend, matrix, matrix.size * columns / (_MULTIPLY_ADDS * thread_count()))


def log_profiles(values: Array, floor: float) -> Array:
    """Logarithms of the values raised to the floor, less each subject's mean."""
    if not np.all(np.isfinite(values.sum(axis=1))):
        raise InputError("the prepared voxels must all be finite.")
    logs = np.log(np.maximum(values, floor, dtype=np.float32))
    logs -= logs.mean(axis=1, keepdims=True, dtype=float).astype(np.float32)
    return np.asarray(logs)


@dataclass(frozen=True)
class Pattern:
    """A pattern as a combination of subjects' profiles, scaled so that it gives z-scores."""

    weights: Array
    """For every training subject; 0 outside the pair."""
    left_out: Array
    """Which of the doubtful voxels are not in it."""
    scores: Array
    """Of every training subject."""
    variance: float
    """The share that its components explain."""


@dataclass(frozen=True)
class Gram:
    """All that finding patterns needs of one image type. It is small enough to send to workers."""

    products: Array
    voxels: int
    doubtful: Array
    """(some voxels, subjects): profiles at the voxels that are low in any subject."""
    low: Array
    """(subjects, those voxels)"""

    def pattern(self, reference: Array, other: Array, backend: str) -> Pattern:
        """That which best separates two sets of subjects, scored against the `reference` set."""
        pair = np.append(reference, other)
        left_out = self.low[pair].any(axis=0)
        if (kept := self.voxels - left_out.sum()) < 5:
            raise InputError("almost no voxel is over 35% of its subject's peak. Check for spikes.")
        products = self.products[:, pair]
        if left_out.any():  # profiles sum to 0, so those left out tell the sum of the rest
            part = place_for_product(backend, self.doubtful[left_out], len(pair))
            sums = to_host(part.sum(axis=0, dtype=float))
            products = (
                products
                - to_host(part.T @ part[:, like(pair, part)])
                - np.outer(sums, sums[pair]) / kept
            )
        products = products - products[pair].mean(axis=0)
        products -= products.mean(axis=1, keepdims=True)

        variances, axes = (one[..., ::-1] for one in np.linalg.eigh(products[pair]))
        if not variances[0] > 1e-9 * self.voxels:
            raise InputError("the subjects' images do not differ, except in scale.")
        count = int(np.searchsorted(np.cumsum(variances), variances.sum() / 2)) + 1
        unit = axes[:, :count] * np.sqrt(len(pair))
        coefficients = best_combination(unit, np.arange(len(pair)) >= len(reference))
        mix = unit @ (coefficients / variances[:count])
        scores, weights = products @ mix, np.zeros(len(products))
        spread = scores[reference].std(ddof=1) or 1
        weights[pair] = mix / spread
        explained = float(variances[:count][coefficients != 0].sum() / variances.sum())
        return Pattern(weights, left_out, (scores - scores[reference].mean()) / spread, explained)


def best_combination(scores: Array, is_other: Array) -> Array:
    """Coefficients of the logistic regression on the subset of columns with the least AIC."""
    chosen = np.sort(np.argsort(-np.abs((is_other - 0.5) @ scores), kind="stable")[:SEARCHED])
    subsets = np.array([(1, *one) for one in product([0, 1], repeat=len(chosen))][1:], float)
    design = np.column_stack([np.ones(len(scores)), scores[:, chosen]]) * subsets[:, None]
    ridge, fit = np.append(1e-9, np.full(len(chosen), RIDGE)), np.zeros(subsets.shape)
    for _ in range(50):
        chance = 1 / (1 + np.exp(-(design @ fit[..., None])))
        gradient = design.mT @ (is_other[:, None] - chance) - (ridge * fit)[..., None]
        step = np.linalg.solve(
            design.mT @ (design * chance * (1 - chance)) + np.diag(ridge), gradient
        )
        fit += step[..., 0]
        if np.abs(step).max() < 1e-5:
            break
    margins = (design @ fit[..., None])[..., 0] * np.where(is_other, 1, -1)
    coefficients = np.zeros(scores.shape[1])
    coefficients[chosen] = fit[
        np.argmin(np.logaddexp(0, -margins).sum(axis=1) + subsets.sum(axis=1)), 1:
    ]
    return coefficients


class Profiles:
    """The training subjects' log profiles of one image type, where the backend computes."""

    def __init__(self, values: Array, floor: float, share_of_peak: float, backend: str) -> None:
        low = (
            values < share_of_peak * values.max(axis=1, keepdims=True)
            if share_of_peak
            else values[:, :0] > 0
        )
        self._doubtful = np.flatnonzero(low.any(axis=0))
        logs = log_profiles(values, floor)
        self._mean = logs.mean(axis=0)
        logs -= self._mean  # patterns do not depend on it, and float32 is spared its size
        self._logs = place_for_product(backend, logs, len(logs))
        parts = (self._logs[:, span].astype(float) for span in spans(logs.shape[1], _CHUNK))
        products = to_host(sum(part @ part.T for part in parts))
        self.gram = Gram(
            products,
            logs.shape[1],
            np.ascontiguousarray(logs.T[self._doubtful]),
            low[:, self._doubtful],
        )

    def images(self, patterns: list[Pattern]) -> tuple[Array, Array]:
        """Each pattern's voxels, and the offset that makes its product with a profile a z-score."""
        weights = like(np.array([one.weights for one in patterns], np.float32), self._logs)
        images = to_host(weights @ self._logs)
        for image, pattern in zip(images, patterns, strict=True):
            outside = self._doubtful[pattern.left_out]
            image[outside] = 0
            image -= image.sum(dtype=float) / (len(image) - len(outside))
            image[outside] = 0
        first = (to_host(self._logs[0]) + self._mean)[None]
        return images, np.array([one.scores[0] for one in patterns]) - express(first, images)[0]


def express(profiles: AnyArray, images: Array) -> Array:
    """(subjects, patterns). In float64, so that a subject's score does not depend on the others."""
    xp, total = library(profiles), np.zeros((len(profiles), len(images)))
    for span in spans(images.shape[1], _CHUNK):
        total += to_host(
            profiles[:, span].astype(float) @ xp.asarray(images[:, span]).astype(float).T
        )
    return total
