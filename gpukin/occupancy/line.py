"""A straight line through points that are noisy in both coordinates.

York's regression needs each coordinate's variance. Here that is the stated one, if any, plus a part
that grows as a power of the true value, with one size and one power for both coordinates.
"""

from dataclasses import dataclass, replace

import numpy as np

from gpukin.core.arrays import Array

_POWERS = np.linspace(0, 1.5, 7)  # the SD of a VT may be even, or grow faster than VT itself
_LEAST_LEVEL = 0.1  # of the median of x: noise does not vanish with the value
_LEAST_NOISE = 1e-6  # of the median, which is about the rounding of a table
_RATIO_DOUBT = 1.3
"""No residual shows how the noise is shared between x and y. The ratio of their SDs is taken to be
uncertain by this factor, as one standard deviation."""
_RELIABILITY_WEIGHT = 6  # a power that takes a tenth of the variance of x for noise counts half
_MOST_STEPS = 100
_SETTLED = 1e-6


@dataclass(frozen=True)
class Points:
    """Every attribute has a value for each point."""

    x: Array
    y: Array
    x_variance: Array
    """As far as it is known, and else 0."""
    y_variance: Array
    cluster: Array
    """Points of one number may have errors in common."""

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, chosen: Array | slice) -> "Points":
        return Points(*(values[chosen] for values in vars(self).values()))


@dataclass(frozen=True)
class Line:
    """y = intercept + slope x."""

    intercept: float
    slope: float
    covariance: Array
    """Of those two. It is infinite if the points differ by no more than their noise."""
    freedom: float
    true_x: Array
    """Each point's most likely place on the line, whose error is independent of its residual."""
    residual: Array
    """Each point's, in standard deviations."""


@dataclass(frozen=True)
class _Estimate:
    """The state of York's iteration."""

    points: Points
    intercept: float
    slope: float
    true_x: Array
    power: float = 0.5
    size: float = np.nan
    """The unstated variance of a value of the typical size."""
    ratio: float = 1.0
    """A factor on the SD of x."""

    @property
    def residual(self) -> Array:
        return np.asarray(self.points.y - self.intercept - self.slope * self.points.x)

    def shapes(self) -> tuple[Array, Array]:
        """The unstated variances of x and y, per unit of `size`."""
        true_y = self.intercept + self.slope * self.true_x
        of_x, of_y = np.maximum([self.true_x, true_y], _LEAST_LEVEL) ** (2 * self.power)
        return of_x, of_y

    def variances(self) -> tuple[Array, Array, Array]:
        """Of x, of y and of the residual."""
        of_x, of_y = self.shapes()
        of_x = self.ratio**2 * (self.points.x_variance + self.size * of_x)
        of_y = self.points.y_variance + self.size * of_y
        return of_x, of_y, of_y + self.slope**2 * of_x

    def with_size(self) -> "_Estimate":
        """The size at which the residuals are as large as expected."""
        count = len(self.points)
        squares = self.residual**2 * count / (count - 2)
        stated = replace(self, size=0).variances()[2]
        shape = replace(self, size=1).variances()[2] - stated
        start = np.mean(squares / shape) if np.isnan(self.size) else self.size
        weights = shape / (stated + max(start, _LEAST_NOISE**2) * shape) ** 2
        size = weights @ (squares - stated) / (weights @ shape)
        return replace(self, size=max(size, _LEAST_NOISE**2))

    def settled(self) -> "_Estimate":
        """Solve for residuals that have no weighted mean, and no trend along the line."""
        now, x, y = self, self.points.x, self.points.y
        for _ in range(_MOST_STEPS):
            now = now.with_size()
            of_x, _, variance = now.variances()
            weights = 1 / variance
            true_x = x + now.slope * of_x * weights * now.residual
            instrument = weights * (true_x - np.average(true_x, weights=weights))
            slope = float(instrument @ y / (instrument @ x))
            intercept = np.average(y - slope * x, weights=weights)
            step = max(abs(slope - now.slope), np.abs(true_x - now.true_x).max())
            now = replace(now, intercept=intercept, slope=slope, true_x=true_x)
            if not step > _SETTLED:
                break
        return now

    def with_power(self) -> "_Estimate":
        """The mean of the powers, weighted by how likely each makes the residuals.

        A flat line's residuals do not show the noise of x. So a power also counts for less as it
        takes more of the spread of x for noise.
        """
        deviances = []
        for power in _POWERS:
            trial = replace(self, power=power, size=np.nan).with_size().with_size()
            of_x, _, variance = trial.variances()
            reliability = max(1 - np.median(of_x) / np.var(self.points.x), _SETTLED)
            misfit = np.sum(np.log(variance) + self.residual**2 / variance)
            deviances.append(misfit - 2 * _RELIABILITY_WEIGHT * np.log(reliability))
        likelihood = np.exp((min(deviances) - np.array(deviances)) / 2)
        return replace(self, power=float(np.average(_POWERS, weights=likelihood)), size=np.nan)


def fit_line(points: Points) -> Line:
    """Fit three points or more, which must differ in x."""
    unit = float(np.median(np.abs(points.x))) or 1.0
    x, y = points.x / unit, points.y / unit
    scaled = Points(x, y, points.x_variance / unit**2, points.y_variance / unit**2, points.cluster)
    slope, intercept = np.polyfit(x, y, 1)
    with np.errstate(all="ignore"):
        found = _Estimate(scaled, intercept, slope, x).settled().with_power().settled()
        covariance, freedom, residual = _errors(found)
        low, high = (
            replace(found, ratio=one).settled() for one in (1 / _RATIO_DOUBT, _RATIO_DOUBT)
        )
    doubt = np.array([high.intercept - low.intercept, high.slope - low.slope]) / 2
    units = np.array([unit, 1])
    covariance = (covariance + np.outer(doubt, doubt)) * np.outer(units, units)
    intercept, true_x = unit * found.intercept, unit * found.true_x
    return Line(float(intercept), float(found.slope), covariance, freedom, true_x, residual)


def _errors(found: _Estimate) -> tuple[Array, float, Array]:
    """The covariance of intercept and slope, its degrees of freedom, and the scaled residuals.

    Two variances are found. One trusts the weights. The other is a sandwich over the clusters,
    which holds if the weights are wrong but is erratic for few points. The larger is taken.
    """
    of_x, of_y, variance = found.variances()
    weights, count = 1 / variance, len(variance)
    scale = weights @ found.residual**2 / (count - 2)
    centre = np.average(found.true_x, weights=weights)
    rows = np.array([np.ones(count), found.true_x - centre])
    spread = rows**2 @ weights
    leverage = np.minimum(weights * (rows.T**2 @ (1 / spread)), 1 - _SETTLED)
    residual = found.residual * np.sqrt(weights / (1 - leverage))
    cluster = np.unique(found.points.cluster, return_inverse=True)[1]
    freedom = _freedom(np.bincount(cluster, weights * rows[1] ** 2))
    # Part of the spread along the line is noise, which tells nothing of the slope.
    information = spread - [0, scale * np.sum(of_x * of_y * weights**2)]
    if not information[1] > 0:
        return np.full((2, 2), np.inf), freedom, residual
    own_share = np.minimum(np.bincount(cluster, leverage), 1 - _SETTLED)
    scores = np.array([np.bincount(cluster, row * weights * found.residual) for row in rows])
    sandwich = scores / (1 - own_share) ** 2 @ scores.T
    trusting = max(scale, 1) * spread  # points that agree by luck do not undo their stated errors
    middle = sandwich + np.diag(np.maximum(trusting - np.diag(sandwich), 0))
    to_line = np.array([[1, -centre], [0, 1]]) / information
    return to_line @ middle @ to_line.T, freedom, residual


def _freedom(shares: Array) -> float:
    """Of the slope, from each cluster's share in it: fewer if a few clusters decide it.

    Points from a normal distribution have an effective number of a third of their count.
    """
    effective = shares.sum() ** 2 / (shares @ shares)
    return float(max(min(len(shares), 3 * effective) - 2, 1))
