"""The group tests on arrays, against SciPy, nilearn, plain loops and null studies."""

import json
from itertools import product

import numpy as np
import pytest
from nilearn.mass_univariate import permuted_ols
from scipy import ndimage
from scipy.stats import ttest_1samp, ttest_ind, ttest_rel

from gpukin import InputError
from gpukin.core.covariates import Covariates
from gpukin.release.floor import has_floor
from gpukin.release.group_statistics import (
    one_sample,
    paired,
    sparse_dice,
    sparse_means,
    two_samples,
)
from gpukin.release.permutation import Arrangements, Contrast

HALF_NORMAL_MEAN = (2 * np.pi) ** -0.5  # of max(z, 0)


def fields(rng, count, shape=(12, 12, 8)):
    """Smooth noise with an SD of 1."""
    smooth = ndimage.gaussian_filter(rng.normal(size=(count, *shape)), (0, 1, 1, 1), mode="wrap")
    return smooth / smooth.std()


def family_error(p_of_a_study, studies=150):
    return np.mean([np.nanmin(p_of_a_study()) < 0.05 for _ in range(studies)])


def test_group_statistics(rng):
    values, other = rng.normal(0.3, 1, (8, 50)), rng.normal(0, 2, (6, 50))
    np.testing.assert_allclose(one_sample(values, 500, 0)[0], ttest_1samp(values, 0).statistic)
    np.testing.assert_allclose(
        two_samples(values, other, 500, 0)[0], ttest_ind(values, other, equal_var=False).statistic
    )
    assert one_sample(values + 50, 500, 0)[1].max() == 1 / 256
    ramp = np.arange(-5.0, 21)[None]
    assert sparse_means(ramp)[0, 16] == 18.5  # the highest 20% of the positive voxels
    assert sparse_dice(ramp, np.roll(ramp, -2))[0, 16] == 0.5


def test_corrected_p_holds_the_family_error(rng):
    nulls = rng.normal(size=(300, 12, 40))
    for test in (
        lambda one: one_sample(one, 200, 0),
        lambda one: two_samples(one[:5], one[5:], 200, 0),
    ):
        assert 0.02 < np.mean([test(one)[1].min() <= 0.05 for one in nulls]) < 0.08


def test_paired_p_is_that_of_all_swaps(rng):
    task, rest = rng.exponential(3, (7, 20)), rng.exponential(1, (7, 20))
    t, p = paired(task, rest, 128, 0)
    np.testing.assert_allclose(t, ttest_rel(task, rest).statistic)
    signs = np.array(list(product([1, -1], repeat=7)))[..., None]
    maxima = ttest_1samp(signs * (task - rest), 0, axis=1).statistic.max(axis=1)
    np.testing.assert_allclose(p, np.mean(maxima[:, None] >= t - 1e-9, axis=0))


def test_covariates_give_the_t_of_least_squares(rng):
    covariates = rng.normal(60, 5, (14, 2))
    values = rng.normal(0.5, 1, (14, 30)) + 0.3 * (covariates[:, :1] - 60)
    design = np.column_stack([np.ones(14), covariates - covariates.mean(axis=0)])
    fit, squares, *_ = np.linalg.lstsq(design, values)
    error = np.sqrt(squares / 11 * np.linalg.inv(design.T @ design)[0, 0])
    np.testing.assert_allclose(one_sample(values, 100, 0, covariates)[0], fit[0] / error)


def test_p_agrees_with_nilearn(rng):
    values = rng.normal(0.5, 1, (16, 60))
    settings = {"n_perm": 2000, "two_sided_test": False, "random_state": 0, "verbose": 0}
    theirs = permuted_ols(np.ones((16, 1)), values, model_intercept=False, **settings)
    t, p = one_sample(values, 5000, 0)
    np.testing.assert_allclose(t, theirs["t"][0])
    np.testing.assert_allclose(p, 10 ** -theirs["logp_max_t"][0], atol=0.04)


@pytest.mark.parametrize("scheme", [Arrangements.flips, Arrangements.shuffles])
def test_maxima_are_those_of_refitting_each_arrangement(scheme, rng):
    groups, values = np.repeat([0, 1], [5, 8]), rng.normal(size=(13, 600))
    design = np.column_stack([groups, np.ones(13), rng.normal(size=13)])
    inverse, arrangements, expected = np.linalg.pinv(design), scheme(13, 70, 0), []
    residual_maker = np.eye(13) - design @ inverse
    for places, signs in zip(arrangements.places, arrangements.signs, strict=True):
        moved = np.empty_like(values)
        moved[places] = signs[:, None] * values
        squares, variance = (residual_maker @ moved) ** 2, 0
        for own in (groups == 0, groups == 1):
            spread = squares[own].sum(axis=0) / np.diag(residual_maker)[own].sum()
            variance += spread * np.sum(inverse[0, own] ** 2)
        expected.append(np.abs(inverse[0] @ moved / np.sqrt(variance)).max())
    contrast = Contrast(design[:, 0], design[:, 1:], groups)
    np.testing.assert_allclose(contrast.maxima(values, arrangements, True), expected)


def test_skewed_maps_hold_the_family_error(rng):
    def gamma(count):
        return np.maximum(rng.normal(size=(count, 200)), 0)

    noise = np.repeat([2.0, 1], [8, 16])[:, None]
    nulls = np.full((24, 200), HALF_NORMAL_MEAN) * noise
    for study in (
        lambda: one_sample(gamma(12) - HALF_NORMAL_MEAN, 100, 0)[1],
        lambda: paired(2 * gamma(16), gamma(16), 100, 0, None, nulls[8:])[1],
        lambda: two_samples(2 * gamma(8), gamma(16), 100, 0, None, nulls)[1],
    ):
        assert family_error(study) <= 0.05


def test_a_small_noisy_group_holds_the_family_error(rng):
    def study():
        return two_samples(rng.normal(0, 3, (6, 200)), rng.normal(0, 1, (18, 200)), 100, 0)[1]

    assert family_error(study, 300) < 0.08  # two standard errors over 5%


@pytest.mark.parametrize(("others", "noisier"), [(5, 1), (1, 3)])
def test_covariates_hold_the_family_error(others, noisier, rng):
    site = np.arange(12)[:, None] % 2

    def study():
        values = rng.normal(5 * (site - 0.5), noisier**site, (12, 150))
        return one_sample(values, 64, 0, np.hstack([site, rng.normal(size=(12, others))]))[1]

    assert family_error(study, 400) < 0.07  # two standard errors over 5%


def test_a_true_difference_in_gamma_is_found(rng):
    values = rng.normal(size=(24, 200))
    values[12:, :5] += 4
    first, second = np.split(np.maximum(values, 0), 2)
    t, p = two_samples(first, second, 500, 0, None, np.full((24, 200), HALF_NORMAL_MEAN))
    assert np.flatnonzero(p < 0.05).tolist() == [0, 1, 2, 3, 4]
    assert np.all(t[:5] < 0)


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda z: 0.003 * np.maximum(z, 0), True),
        (lambda z: 5 * np.maximum(z, 0) ** 2, True),
        (lambda z: 50 * np.abs(z), True),
        (lambda z: 1 / (1 + np.exp(-z - 1)), True),
        (lambda z: z, False),
        (lambda z: 0.3 + 0.3 * z, False),
        (lambda z: 2.5 + z, False),
        (lambda z: 8 + z, False),
        (lambda z: np.linspace(2, 15, 10)[:, None, None, None] + 0.5 * z, False),
    ],
)
@pytest.mark.parametrize("order", [None, 1, 3])
def test_a_floor_is_told_from_a_strong_beta(make, expected, order, rng):
    maps = make(fields(rng, 10))
    if order:
        maps = np.array([ndimage.shift(one, 0.4, order=order, mode="grid-wrap") for one in maps])
    mask = np.ones(maps.shape[1:], bool)
    assert has_floor(maps[:, mask], mask, np.full(3, 2.0)) == expected


def test_a_stored_encoding_serves_new_subjects():
    values = {"age": [50, 60, 70, 60], "site": ["b", "a", "b", "a"]}
    stored = Covariates.from_json(json.loads(json.dumps(Covariates.fit(values).to_json())))
    new = stored.design({"age": [80], "site": ["a"]}, 1)
    np.testing.assert_allclose(new, [[20 / np.std(values["age"]), -1]])
    with pytest.raises(InputError, match="site has no level 'c'"):
        stored.design({"age": [80], "site": ["c"]}, 1)
    with pytest.raises(InputError, match="age has no value for subject number 2"):
        stored.design({"age": [80, np.nan], "site": ["a", "a"]}, 2)
