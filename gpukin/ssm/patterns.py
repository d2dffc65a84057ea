"""One SSM/PCA pattern, worked out from Gram matrices of subjects and never of voxels."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from gpukin.core.arrays import AnyArray, Array, library, like, to_host
from gpukin.core.errors import InputError
from gpukin.engine.choice import place
from gpukin.engine.task import thread_count
from gpukin.ssm.adjustment import WithinGroups

SEARCHED = 6
"""The most components whose every subset is tried: those that alone separate best."""
RIDGE = 1.0
"""On the coefficients of unit-variance scores. It keeps them finite when groups separate."""
COMPONENTS = 6
"""The leading components whose shares of the variance are kept, as in the paper's tables."""
_INTERCEPT_RIDGE = 1e-9  # only to keep the system solvable
_NEWTON_STEPS = 50
_CONVERGED = 1e-5  # the largest change of a coefficient in the last step
_FEWEST_VOXELS = 5
_LEAST_VARIANCE = 1e-9  # per voxel: under it, profiles differ only by rounding
_MULTIPLY_ADDS = 15e9  # in a second, on one core, in a product of float64 matrices


def place_for_product(backend: str, matrix: Array, columns: int) -> AnyArray:
    """Move the matrix to where its product with so many columns is best computed."""
    return place(backend, matrix, matrix.size * columns / (_MULTIPLY_ADDS * thread_count()))


@dataclass(frozen=True)
class Pattern:
    """A pattern as a combination of subjects' profiles, scaled so that it gives z-scores.

    Attributes
    ----------
    weights : ndarray, shape (subjects,)
        The weight of each training subject's profile.
    left_out : ndarray of bool, shape (low voxels,)
        Which of the Gram's low voxels are not part of the pattern.
    scores : ndarray, shape (subjects,)
        The z-score of each training subject.
    training_scores : ndarray, shape (subjects,)
        The same for training a classifier on: adjusted by the other estimate of the slopes.
    slopes : ndarray, shape (columns,)
        The effects of the covariates on the z-score.
    first_score : float
        The z-score, before adjustment, of a new subject with the first subject's profile.
    variance : float
        The share of the variance that its principal components explain.
    shares : ndarray, shape (COMPONENTS,)
        The share of the variance in each leading component, whether it is used or not.
    """

    weights: Array
    left_out: Array
    scores: Array
    training_scores: Array
    slopes: Array
    first_score: float
    variance: float
    shares: Array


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
    model : WithinGroups
        The subjects' groups and covariates.
    """

    products: Array
    voxels: int
    low_profiles: Array
    low: Array
    model: WithinGroups

    def pattern(
        self,
        reference: Array,
        other: Array,
        backend: str,
        slope_weights: tuple[Array, Array] | None = None,
    ) -> Pattern:
        """Find the pattern that best separates two sets of subjects, scored against `reference`.

        `slope_weights` is what the model's `split` gave: for training, and then for scoring.
        """
        pair = np.append(reference, other)
        left_out = self.low[pair].any(axis=0)
        design = self.model.design
        training, scoring = slope_weights or (self.model.slope_weights,) * 2
        removed = self._real_shares[:, None] * training

        # Each column is an adjusted profile of the pair, as a mix of all the subjects' profiles.
        own = (np.arange(len(design))[:, None] == pair).astype(float)
        mixes = own - removed.T @ design[pair].T
        plain, of_slopes = self._kept_products(pair, removed.T, left_out, backend)
        products = plain - of_slopes @ design[pair].T
        # A profile's product with its own noise would pass for an effect of the covariates.
        noise = self._noise(left_out)[:, None]
        between = products - noise * mixes
        unadjusted = between + noise * own

        adjusted = unadjusted[pair] - design[pair] @ (removed @ between)
        mix, explained, shares = self._combined_components(adjusted, len(reference))
        raw = unadjusted @ mix
        trained = raw - design @ (training @ between @ mix)
        slopes = scoring @ between @ mix
        mean = trained[reference].mean()
        spread = trained[reference].std(ddof=1) if np.ptp(trained[reference]) else 1
        return Pattern(
            weights=mixes @ mix / spread,
            left_out=left_out,
            scores=(raw - design @ slopes - mean) / spread,
            training_scores=(trained - mean) / spread,
            slopes=slopes / spread,
            first_score=(products[0] @ mix - mean) / spread,
            variance=explained,
            shares=shares,
        )

    def _combined_components(self, products: Array, references: int) -> tuple[Array, float, Array]:
        """Return the mix of a pair's profiles that is their pattern, and its shares of variance."""
        products = products - products.mean(axis=0)
        products = products - products.mean(axis=1, keepdims=True)

        # The principal components, in descending order, that hold the first half of the variance.
        variances, axes = np.linalg.eigh(products)
        variances = np.maximum(variances[::-1], 0)
        axes = axes[:, ::-1]
        if not variances[0] > _LEAST_VARIANCE * self.voxels:
            raise InputError("the subjects' images do not differ, except in scale.")
        shares = variances / variances.sum()
        count = int(np.searchsorted(np.cumsum(shares), 0.5)) + 1
        unit_scores = axes[:, :count] * np.sqrt(len(products))

        coefficients = best_combination(unit_scores, np.arange(len(products)) >= references)
        mix = unit_scores @ (coefficients / variances[:count])
        explained = float(shares[:count][coefficients != 0].sum())
        return mix, explained, np.append(shares, np.zeros(COMPONENTS))[:COMPONENTS]

    def _kept_products(
        self, pair: Array, mixes: Array, left_out: Array, backend: str
    ) -> list[Array]:
        """Return every profile's products, over the voxels kept, with the pair's and with mixes."""
        kept = self.voxels - left_out.sum()
        if kept < _FEWEST_VOXELS:
            raise InputError("almost no voxel is over 35% of its subject's peak. Check for spikes.")
        products = np.hstack([self.products[:, pair], self.products @ mixes])
        if left_out.any():
            part = place_for_product(backend, self.low_profiles[left_out], len(pair))
            mixed = part @ like(mixes.astype(np.float32), part)
            columns = library(part).hstack([part[:, like(pair, part)], mixed])
            products = products - to_host(part.T @ columns)
            # Profiles sum to 0, so the sum of the voxels left out gives the mean of the rest.
            sums = to_host(part.sum(axis=0, dtype=float))
            products = products - np.outer(sums, np.append(sums[pair], sums @ mixes)) / kept
        return np.hsplit(products, [len(pair)])

    def _noise(self, left_out: Array) -> Array:
        """Return the variance within each subject's group, summed over the voxels kept."""
        if not self.model.design.size:
            return np.zeros(len(self.products))  # it would cancel
        of_groups = self._variances - self._low_variances[:, left_out].sum(axis=1)
        return np.asarray(of_groups[self.model.labels])

    @cached_property
    def _variances(self) -> Array:
        squares = np.diag(self.model.residuals(self.model.residuals(self.products).T))
        return self.model.variances(squares[:, None])[:, 0]

    @cached_property
    def _low_variances(self) -> Array:
        return self.model.variances(np.square(self.model.residuals(self.low_profiles.T)))

    @cached_property
    def _real_shares(self) -> Array:
        """The share of each covariate's map of slopes that is not noise, by its sum of squares.

        Only that share is taken out of the profiles, as the rest would make the patterns noisier.
        Scores are adjusted in full.
        """
        weights = self.model.slope_weights
        total = np.sum((weights @ self.products) * weights, axis=1)
        noise = np.square(weights) @ self._noise(np.zeros(len(self.low_profiles), bool))
        return np.asarray(
            np.divide(total - noise, total, np.zeros_like(total), where=total > noise)
        )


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
