"""Reproducibility and reliability, as Ogden et al. (2007) define them."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError

METRICS = {
    "PD": "Percent difference: |test - retest| over their mean, as the median over subjects",
    "WSMSS": "Within-subject mean sum of squares",
    "Var": "Sample variance of all the observations",
    "ICC": "Intraclass correlation, one-way",
    "ICC_lower": "Lower end of the 95% interval of ICC",
    "ICC_upper": "Upper end of the 95% interval of ICC",
    "n": "Subjects with a value in both sessions",
}


def percent_difference(test: Array, retest: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(200 * np.abs(test - retest) / np.abs(test + retest))


def retest_metrics(test: ArrayLike, retest: ArrayLike) -> dict[str, Array]:
    """Each of METRICS, for arrays with subjects along the first axis.

    A subject counts only where both values are finite. With fewer than two, the result is NaN.
    """
    from scipy.special import fdtri

    if np.shape(test) != np.shape(retest) or np.ndim(test) == 0 or np.shape(test)[0] < 2:
        raise InputError("test and retest must have the same shape, with two subjects or more.")
    pairs = np.array([test, retest], float)
    pairs[:, ~np.isfinite(pairs).all(axis=0)] = np.nan
    count = np.isfinite(pairs[0]).sum(axis=0)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        within = np.nanmean((pairs[0] - pairs[1]) ** 2 / 2, axis=0)
        between = 2 * np.nanvar(pairs.mean(axis=0), axis=0, ddof=1)
        n = np.arange(len(pairs[0]) + 1)
        low, high = fdtri(n - 1, n, 0.025)[count], fdtri(n - 1, n, 0.975)[count]
        found = {
            "PD": np.nanmedian(percent_difference(*pairs), axis=0),
            "WSMSS": within,
            "Var": np.nanvar(pairs, axis=(0, 1), ddof=1),
            **{
                name: (between - scale * within) / (between + scale * within)
                for name, scale in (("ICC", 1), ("ICC_lower", high), ("ICC_upper", low))
            },
        }
    return {name: np.where(count > 1, values, np.nan) for name, values in found.items()} | {
        "n": count
    }
