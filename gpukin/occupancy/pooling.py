"""One occupancy from two maps, whose voxels are noisy, correlated and not all of the brain."""

from dataclasses import dataclass

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError
from gpukin.occupancy.lassen import Lassen, differ, stated_variance, without_outliers
from gpukin.occupancy.line import Points, fit_line
from gpukin.occupancy.ratios import Interval, pooled_change

_CUBES = (0, 6, 12, 24)  # mm: the edges that are tried, where 0 stands for single voxels
_FEWEST_CUBES = 60
_CLUSTERS = (48, 32, 24, 16, 12, 8, 4, 0)  # mm: the largest that leaves enough clusters is used
_FEWEST_CLUSTERS = 20
_MOST_POINTS = 30_000  # more would share their errors, and only take longer
_TRIAL_POINTS = 3000  # enough to find VND roughly
_SMOOTHING = 2.5  # mm, the SD of the Gaussian through which voxels are chosen
_WILD = 2  # times the highest value of the median-filtered map
_BELOW_VND = 0.85  # no brain tissue is this far under VND
_EDGE = 6  # mm: about the resolution, within which the brain is mixed with its surroundings
_LEAST_KEPT = 0.1  # the share of the voxels that a step of the choice must leave
_NEGLIGIBLE = 0.01  # a share of the voxels
_ROUNDS = 3
_HIGHEST = (1, 0.7, 0.5, 0.3)  # shares of the voxels: the brain may be under half of a head
_BINDS = 0.25  # of the highest binding potential


@dataclass(frozen=True)
class MapPair:
    """Two volumes, which are NaN wherever either has no sound value."""

    baseline: Array
    blocked: Array
    voxel_size: Array
    errors: tuple[Array, Array] | None = None
    """The volumes of their standard errors."""

    def tame(self) -> Array:
        """Whether each voxel has values, and neither is far beyond all that its map shows."""
        from scipy import ndimage

        tame = np.isfinite(self.baseline)
        for volume in (self.baseline, self.blocked):
            filled = np.where(np.isnan(volume), np.nanmedian(volume), volume)
            tame &= np.abs(volume) <= _WILD * np.abs(ndimage.median_filter(filled, 3)).max()
        return np.asarray(tame)

    def smoothed(self, volume: Array, among: Array) -> Array:
        """The local mean of the voxels `among`, at each of them."""
        from scipy import ndimage

        total, share = (
            ndimage.gaussian_filter(one, _SMOOTHING / self.voxel_size)[among]
            for one in (np.where(among, volume, 0), among.astype(np.float32))
        )
        return np.asarray(total / share, float)

    def cubes(self, among: Array, edge: float) -> Array:
        """For each voxel `among`, the number from 0 of the cube of this edge that it lies in."""
        along = np.maximum(np.round(edge / self.voxel_size), 1).astype(int)
        places = [place // step for place, step in zip(np.nonzero(among), along, strict=True)]
        return np.unique(np.ravel_multi_index(places, among.shape), return_inverse=True)[1]

    def clusters(self, among: Array) -> Array:
        """Cubes that are large enough for their errors to be nearly independent."""
        for edge in _CLUSTERS:
            cubes = self.cubes(among, edge)
            sizes = np.bincount(cubes).astype(float)
            if sizes.sum() ** 2 / (sizes @ sizes) >= _FEWEST_CLUSTERS:
                break
        return cubes


@dataclass(frozen=True)
class PooledLassen:
    """The Lassen plot of two maps. Its `points` are means over cubes of this `edge` in mm."""

    lassen: Lassen
    points: Points
    edge: float
    voxels: Array
    """The volume that is true where a voxel was used."""


def lassen_of_maps(maps: MapPair, trim: bool) -> PooledLassen:
    """Choose the brain's voxels, and fit them at the scale that gives the narrowest interval.

    The mean of a cube lies on the same line as its voxels. It is less noisy, so the fit depends
    less on how the noise is shared between the scans, but it has lost their contrast. `trim` says
    that the edge of the brain is to be left out, if the maps hold more than the brain.
    """
    voxels = _brain(maps, trim)
    clusters, found = maps.clusters(voxels), []
    for edge in _CUBES:
        points = _cube_means(maps, voxels, maps.cubes(voxels, edge), clusters)
        if edge and (len(points) < _FEWEST_CUBES or not differ(points.x)):
            break
        points = _thinned(points, _MOST_POINTS)
        lassen = without_outliers(points, np.ones(len(points), bool))
        found.append(PooledLassen(lassen, points, edge, voxels))
    return min(found, key=lambda one: np.nan_to_num(one.lassen.line.covariance[1, 1], nan=np.inf))


def change_of_maps(maps: MapPair) -> tuple[Interval, Array]:
    """The fall of the mean binding potential where binding is clear, and a volume of those voxels.

    They are chosen by the smoothed sum of both maps, so that noise favours neither.
    """
    voxels = maps.tame()
    binding = maps.smoothed(maps.baseline + maps.blocked, voxels)
    if not binding.max() > 0:
        raise InputError("no voxel has a positive binding potential. Check the maps.")
    voxels[voxels] = binding >= _BINDS * np.percentile(binding[binding > 0], 99.9)
    change = pooled_change(maps.baseline[voxels], maps.blocked[voxels], maps.clusters(voxels))
    return change, voxels


def _brain(maps: MapPair, trim: bool) -> Array:
    """Leave out what lies well under VND, such as scalp, bone and fluid.

    VND comes from the voxels that are kept, so the two are found in turn.
    """
    brain = tame = maps.tame()
    x, y = maps.smoothed(maps.baseline, tame), maps.smoothed(maps.blocked, tame)
    zero = np.zeros_like(x)
    points = Points(x, y, zero, zero, maps.clusters(tame))
    vnd = _vnd_of_highest(_thinned(points, _TRIAL_POINTS))
    for _ in range(_ROUNDS):
        low = np.zeros_like(tame)
        low[tame] = (x + y) / 2 < _BELOW_VND * vnd
        if np.isnan(vnd) or low.sum() > (1 - _LEAST_KEPT) * tame.sum():
            break
        if not low.any():
            return tame
        brain = tame & ~low
        if trim and low.sum() > _NEGLIGIBLE * tame.sum():
            brain = _away_from(low, brain, maps.voxel_size)
        vnd = float(_vnd(_thinned(points[brain[tame]], _TRIAL_POINTS)).value)
    return brain


def _away_from(low: Array, brain: Array, voxel_size: Array) -> Array:
    from scipy import ndimage

    inner = brain & (ndimage.distance_transform_edt(~low, voxel_size) > _EDGE)
    return np.asarray(inner if inner.sum() >= _LEAST_KEPT * brain.sum() else brain)


def _vnd_of_highest(points: Points) -> float:
    """A first VND. What the drug leaves alone bends the plot's foot, and can only pull VND down.

    So it is the highest that any share of the highest points determines.
    """
    order = np.argsort(points.x + points.y)[::-1]
    found = [_vnd(points[order[: round(share * len(order))]]) for share in _HIGHEST]
    return float(np.fmax.reduce([vnd.value for vnd in found]))


def _vnd(points: Points) -> Interval:
    if len(points) < _FEWEST_CLUSTERS or not differ(points.x):
        return Interval(*np.full(3, np.nan))
    return Lassen.of(fit_line(points), np.ones(len(points), bool)).vnd


def _cube_means(maps: MapPair, voxels: Array, cubes: Array, clusters: Array) -> Points:
    """Without the cubes that are much emptier, and so noisier, than the others."""
    count = np.bincount(cubes)
    x, y = (np.bincount(cubes, one[voxels]) / count for one in (maps.baseline, maps.blocked))
    x_variance = y_variance = np.zeros_like(x)
    if maps.errors:  # as if the voxels were independent: the fit adds what that leaves out
        x_variance, y_variance = (
            np.bincount(cubes, stated_variance(one[voxels])) / count**2 for one in maps.errors
        )
    cluster = clusters[np.unique(cubes, return_index=True)[1]]
    return Points(x, y, x_variance, y_variance, cluster)[count >= np.percentile(count, 75) / 2]


def _thinned(points: Points, most: int) -> Points:
    return points[np.linspace(0, len(points) - 1, min(len(points), most)).astype(int)]
