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
_INTERCEPT_RIDGE = 1e-9  # only to keep the system solvable
_NEWTON_STEPS = 50
_CONVERGED = 1e-5  # the largest change of a coefficient in the last step
_FEWEST_VOXELS = 5
_LEAST_VARIANCE = 1e-9  # per voxel: under it, profiles differ only by rounding
_CHUNK = 1 << 13  # voxels converted to float64 at once
_MULTIPLY_ADDS = 15e9  # in a second, on one core, in a product of float64 matrices


def place_for_product(backend: str, matrix: Array, columns: int) -> AnyArray:
    """Move the matrix to where its product with so many columns is best computed."""
    return place(backend, matrix, matrix.size * columns / (_MULTIPLY_ADDS * thread_count()))


def log_profiles(values: Array, floor: float) -> Array:
    """Take logarithms of the values raised to the floor, and subtract each subject's mean."""
    if not np.all(np.isfinite(values.sum(axis=1))):
        raise InputError("the prepared voxels must all be finite.")
    logs = np.log(np.maximum(values, floor, dtype=np.float32))
    logs -= logs.mean(axis=1, keepdims=True, dtype=float).astype(np.float32)
    return np.asarray(logs)


@dataclass(frozen=True)
class Pattern:
    """A pattern as a combination of subjects' profiles, scaled so that it gives z-scores.

    Attributes
    ----------
    weights : ndarray, shape (subjects,)
        The weight of each training subject's profile, which is 0 outside the pair of groups.
    left_out : ndarray of bool, shape (low voxels,)
        Which of the Gram's low voxels are not part of the pattern.
    scores : ndarray, shape (subjects,)
        The z-score of each training subject.
    variance : float
        The share of the variance that its principal components explain.
    """

    weights: Array
    left_out: Array
    scores: Array
    variance: float


@dataclass(frozen=True)
class Gram:
    """All that is needed to find the patterns of one image type, small enough to send to workers.

    A low voxel is one that is under the type's share of the peak in at least one subject.

    Attributes
    ----------
    products : ndarray, shape (subjects, subjects)
        The inner products of the subjects' profiles.
    voxels : int
        The number of voxels in a profile.
    low_profiles : ndarray, shape (low voxels, subjects)
        The profiles at the low voxels.
    low : ndarray of bool, shape (subjects, low voxels)
        Whether each of those voxels is low in each subject.
    """

    products: Array
    voxels: int
    low_profiles: Array
    low: Array

    def pattern(self, reference: Array, other: Array, backend: str) -> Pattern:
        """Find the pattern that best separates two sets of subjects, scored against `reference`."""
        pair = np.append(reference, other)
        left_out = self.low[pair].any(axis=0)
        products = self._centred_products(pair, left_out, backend)

        # The principal components, in descending order, that hold the first half of the variance.
        variances, axes = np.linalg.eigh(products[pair])
        variances = variances[::-1]
        axes = axes[:, ::-1]
        if not variances[0] > _LEAST_VARIANCE * self.voxels:
            raise InputError("the subjects' images do not differ, except in scale.")
        count = int(np.searchsorted(np.cumsum(variances), variances.sum() / 2)) + 1
        unit_scores = axes[:, :count] * np.sqrt(len(pair))

        coefficients = best_combination(unit_scores, np.arange(len(pair)) >= len(reference))
        mix = unit_scores @ (coefficients / variances[:count])
        scores = products @ mix
        spread = scores[reference].std(ddof=1) or 1
        weights = np.zeros(len(products))
        weights[pair] = mix / spread
        explained = float(variances[:count][coefficients != 0].sum() / variances.sum())
        return Pattern(weights, left_out, (scores - scores[reference].mean()) / spread, explained)

    def _centred_products(self, pair: Array, left_out: Array, backend: str) -> Array:
        """Return (subjects, pair): products over the voxels kept, about the pair's mean profile."""
        kept = self.voxels - left_out.sum()
        if kept < _FEWEST_VOXELS:
            raise InputError("almost no voxel is over 35% of its subject's peak. Check for spikes.")
        products = self.products[:, pair]
        if left_out.any():
            part = place_for_product(backend, self.low_profiles[left_out], len(pair))
            products = products - to_host(part.T @ part[:, like(pair, part)])
            # Profiles sum to 0, so the sum of the voxels left out gives the mean of the rest.
            sums = to_host(part.sum(axis=0, dtype=float))
            products = products - np.outer(sums, sums[pair]) / kept
        products = products - products[pair].mean(axis=0)
        return np.asarray(products - products.mean(axis=1, keepdims=True))


def best_combination(scores: Array, is_other: Array) -> Array:
    """Return the logistic regression coefficients of the subset of columns with the least AIC."""
    separation = np.abs((is_other - 0.5) @ scores)
    chosen = np.sort(np.argsort(-separation, kind="stable")[:SEARCHED])
    # Each row marks the intercept and one non-empty subset. All the subsets are fitted at once.
    subsets = np.array([(1, *one) for one in product([0, 1], repeat=len(chosen))][1:], float)
    design = np.column_stack([np.ones(len(scores)), scores[:, chosen]]) * subsets[:, None]
    ridge = np.append(_INTERCEPT_RIDGE, np.full(len(chosen), RIDGE))
    fit = np.zeros(subsets.shape)
    for _ in range(_NEWTON_STEPS):
        probability = 1 / (1 + np.exp(-(design @ fit[..., None])))
        gradient = design.mT @ (is_other[:, None] - probability) - (ridge * fit)[..., None]
        hessian = design.mT @ (design * probability * (1 - probability)) + np.diag(ridge)
        step = np.linalg.solve(hessian, gradient)
        fit += step[..., 0]
        if np.abs(step).max() < _CONVERGED:
            break
    margins = (design @ fit[..., None])[..., 0] * np.where(is_other, 1, -1)
    half_aic = np.logaddexp(0, -margins).sum(axis=1) + subsets.sum(axis=1)
    coefficients = np.zeros(scores.shape[1])
    coefficients[chosen] = fit[np.argmin(half_aic), 1:]
    return coefficients


class Profiles:
    """The training subjects' log profiles of one image type, where the backend computes."""

    def __init__(self, values: Array, floor: float, share_of_peak: float, backend: str) -> None:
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
        return images, np.array([one.scores[0] for one in patterns]) - express(first, images)[0]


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
