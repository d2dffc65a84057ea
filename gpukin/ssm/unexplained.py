"""What is left of a subject's maps once their group and the patterns have explained what they can.

It is measured on the means of parcels. That averages away noise, which would otherwise hide a
regional change, and lets a model hold each group's spread without holding any image.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from gpukin.core.arrays import Array
from gpukin.ssm.adjustment import GroupFit, WithinGroups

_FEWEST_HALVINGS = 2
_MOST_HALVINGS = 7  # 128 parcels: about 8 mL each in grey matter, a small part of a lobe
_LEAST_VOLUME = 1200  # cubic mm: about what PET resolves once it is smoothed
_WIDTHS = (0.4, 1, 1.6)  # the SDs of the regions searched, in distances between parcels
_SHRINKAGE = 0.7  # of the parcels' correlations toward 0: there are few subjects for so many
_PRIOR_SUBJECTS = 6  # the weight of all the parcels' mean variance in each parcel's own
_RISE = 0.75  # what a rise counts beside a fall, since disease mostly lowers binding and flow
_TINY = 1e-12
_MOST_FOLDS = 24  # up to so many subjects are left out one at a time


@dataclass(frozen=True)
class Parcels:
    """A mask, cut into compact parts of equal volume.

    Attributes
    ----------
    numbers : ndarray of int, shape (voxels,)
        The parcel of each voxel.
    centres : ndarray, shape (parcels, 3)
        The middle of each parcel, in mm.
    """

    numbers: Array
    centres: Array

    @classmethod
    def of(cls, mask: Array, affine: Array) -> Self:
        """Halve every parcel across its longest side, again and again."""
        positions = np.argwhere(mask) @ affine[:3, :3].T + affine[:3, 3]
        volume = len(positions) * abs(np.linalg.det(affine[:3, :3]))
        most = min(volume / _LEAST_VOLUME, len(positions))
        parcels = [np.arange(len(positions))]
        for _ in range(int(np.clip(np.log2(most), _FEWEST_HALVINGS, _MOST_HALVINGS))):
            halves = []
            for voxels in parcels:
                along = positions[voxels, np.argmax(positions[voxels].std(axis=0))]
                halves += np.array_split(voxels[np.argsort(along, kind="stable")], 2)
            parcels = halves
        numbers = np.empty(len(positions), np.uint8)
        for number, voxels in enumerate(parcels):
            numbers[voxels] = number
        return cls(numbers, np.array([positions[voxels].mean(axis=0) for voxels in parcels]))

    def profiles(self, values: Array, floor: float) -> Array:
        """Give the logarithm of each parcel's mean, less the subject's mean of those."""
        sums = np.array([np.bincount(self.numbers, subject) for subject in values])
        logs = np.log(np.maximum(sums / np.bincount(self.numbers), floor))
        return np.asarray(logs - logs.mean(axis=1, keepdims=True))

    def regions(self, bilateral: bool) -> Array:
        """Weigh the parcels by Gaussians of several widths about each, as (regions, parcels).

        Region `i` lies about parcel `i % parcels`. If `bilateral`, each also comes joined to its
        mirror image.
        """
        distances = [cdist(self.centres, self.centres)]
        spacing = np.median(np.sort(distances[0], axis=1)[:, 1]) + _TINY
        if bilateral:
            folded = np.column_stack([np.abs(self.centres[:, 0]), self.centres[:, 1:]])
            distances.append(cdist(folded, folded))
        scaled = np.vstack([one / (width * spacing) for one in distances for width in _WIDTHS])
        weights = np.exp(-0.5 * np.square(scaled))
        return np.asarray(weights - weights.mean(axis=1, keepdims=True))


@dataclass(frozen=True)
class Residuals:
    """How the parcels of one image type vary about their group's means.

    Attributes
    ----------
    groups : GroupFit
        The profile that is expected of each group and covariate.
    filters : ndarray, shape (parcels, regions)
        For each region, the least-squares estimate of a change there, scaled to equal variance. It
        is blind to the differences between the groups, which the patterns' scores measure.
    """

    groups: GroupFit
    filters: Array

    @classmethod
    def fit(cls, profiles: Array, model: WithinGroups, regions: Array) -> Self:
        groups = model.fit(profiles)
        residuals = model.residuals(profiles)
        # Patients' maps are more uneven than controls', and must not decide the covariance alone.
        sizes = np.sqrt(np.mean(np.square(residuals), axis=1, keepdims=True) + _TINY)
        root = _inverse_root(residuals / sizes)
        differences = (groups.means - groups.means.mean(axis=0)) @ root
        count = min(len(differences) - 1, profiles.shape[1] // 4)
        explained = np.linalg.svd(differences, full_matrices=False)[2][:count]
        whitening = root - root @ explained.T @ explained
        shapes = regions @ whitening
        shapes /= np.linalg.norm(shapes, axis=1, keepdims=True) + _TINY
        return cls(groups, whitening @ shapes.T)

    def largest(self, profiles: Array, labels: Array, design: Array) -> tuple[Array, Array]:
        """Give the logarithm of each subject's largest unexplained change, and its parcel."""
        changes = self.groups.deviations(profiles, labels, design) @ self.filters
        sizes = np.maximum(-changes, _RISE * changes)
        return np.log(sizes.max(axis=1) + _TINY), sizes.argmax(axis=1) % len(self.filters)


def cross_validated_sizes(profiles: Array, model: WithinGroups, regions: Array) -> Array:
    """Give `Residuals.largest` of each training subject, as measured by a fit without them."""
    count = min(len(profiles), _MOST_FOLDS)
    folds = np.argsort(np.argsort(model.labels, kind="stable")) % count  # dealt out group by group
    sizes = np.empty(len(profiles))
    for fold in range(count):
        out = folds == fold
        fitted = Residuals.fit(profiles[~out], model.of(~out), regions)
        sizes[out], _ = fitted.largest(profiles[out], model.labels[out], model.design[out])
    return sizes


def _inverse_root(residuals: Array) -> Array:
    """Give the matrix that whitens profiles, from a covariance that is shrunk toward a sphere."""
    count = len(residuals)
    variances = np.mean(np.square(residuals), axis=0) + _TINY
    weight = _PRIOR_SUBJECTS / (_PRIOR_SUBJECTS + count)
    deviations = np.sqrt((1 - weight) * variances + weight * variances.mean())
    standard = residuals / deviations
    eigenvalues, axes = np.linalg.eigh(standard.T @ standard / count)
    shrunk = (1 - _SHRINKAGE) * eigenvalues + _SHRINKAGE
    return np.asarray(axes / np.sqrt(shrunk) / deviations[:, None])
