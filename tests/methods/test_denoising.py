"""Adaptive denoising and smoothing, on arrays."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import gpukin
from gpukin import InputError, denoise_adaptive
from gpukin.denoising import tiles
from gpukin.denoising.fixed_filters import smooth_curves
from validation import truth

FRAMES = truth.FRAMES
LABELS = np.ones((32, 32, 20), int)
LABELS[6:18, 6:18, 4:14] = 2
LABELS[24:27, 24:27, 9:12] = 3  # as small as a lesion
K3 = np.array([np.nan, 0.03, 0.09, 0.09])
VT = 0.15 / 0.12 * (1 + K3 / 0.04)


@cache
def noisy_blocks(level=0.1):
    """The noisy image, and the clean one."""
    clean = truth.measured(FRAMES, 0.15, 0.12, K3[1:], 0.04)[LABELS - 1]
    return truth.noisy(FRAMES, clean, level, np.random.default_rng(0)).astype("f"), clean


def volumes(image):
    return gpukin.TwoTissue(FRAMES, truth.blood()).fit(image)["VT"] / VT[LABELS]


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def test_two_tissue_maps_become_usable_and_a_small_lesion_stays():
    noisy, _ = noisy_blocks()
    ratio = volumes(denoise_adaptive(noisy, FRAMES).values)
    assert np.mean(volumes(noisy) > 2) > 0.01
    assert rms(ratio - 1) < 0.04
    assert ratio[LABELS == 3].mean() == pytest.approx(1, abs=0.05)


def test_the_noise_of_each_frame_is_measured():
    noisy, clean = noisy_blocks()
    found = denoise_adaptive(noisy, FRAMES)
    np.testing.assert_allclose(found.noise, (noisy - clean).std(axis=(0, 1, 2)), 0.03)


def test_the_result_does_not_depend_on_the_units():
    noisy, _ = noisy_blocks()
    expected = denoise_adaptive(noisy, FRAMES).values
    for scale in (1e-3, 1e6):
        got = denoise_adaptive(noisy * scale, FRAMES).values / scale
        np.testing.assert_allclose(got, expected, 1e-3, 1e-3)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda noisy, clean: (clean, FRAMES), "no noise"),
        (lambda noisy, clean: (noisy[..., -9:], FRAMES[-9:]), "under 10 frames"),
        (lambda noisy, clean: (noisy[:7, :7, :7], FRAMES), "under 400 voxels"),
        (lambda noisy, clean: (0 * noisy, FRAMES), "under 400 voxels"),
        (lambda noisy, clean: (ndimage.gaussian_filter(noisy, 1, axes=3), FRAMES), "in time"),
    ],
)
def test_it_does_nothing_and_says_why(change, reason):
    image, frames = change(*noisy_blocks())
    found = denoise_adaptive(image, frames)
    assert reason in found.note
    np.testing.assert_array_equal(found.values, image.astype("f"))


def test_what_is_outside_the_mask_or_not_finite_is_neither_used_nor_changed():
    noisy, mask = noisy_blocks()[0].copy(), np.ones(LABELS.shape, bool)
    mask[:4] = mask[10, 10, 10] = False
    expected = denoise_adaptive(noisy, FRAMES, mask).values
    noisy[:4], noisy[10, 10, 10, 5], mask[10, 10, 10] = 1e5, np.nan, True
    got = denoise_adaptive(noisy, FRAMES, mask).values
    expected[:4], expected[10, 10, 10] = noisy[:4], noisy[10, 10, 10]
    np.testing.assert_allclose(got, expected, 1e-4, 1e-4)


def test_a_hot_organ_keeps_its_curve_and_spoils_nothing_else():
    clean = noisy_blocks()[1].copy()
    organ = np.s_[22:30, 2:10, 2:8]
    clean[organ] = 30 * np.maximum(FRAMES.mid - 5, 0)
    found = denoise_adaptive(truth.noisy(FRAMES, clean, 0.1, np.random.default_rng(1)), FRAMES)
    np.testing.assert_allclose(found.values[organ].mean((0, 1, 2))[-9:], clean[22, 2, 2, -9:], 0.02)
    ratio = volumes(found.values)
    assert rms(ratio[:, 16:] - 1) < 0.04
    assert ratio[LABELS == 3].mean() == pytest.approx(1, abs=0.05)


def test_what_no_compartment_model_fits_is_kept():
    noisy, clean = noisy_blocks()
    dip = 0.15 * clean * (LABELS == 2)[..., None] * (np.abs(FRAMES.mid - 45) < 8)
    kept = (clean - denoise_adaptive(noisy - dip, FRAMES).values)[dip > 0]
    assert kept.mean() == pytest.approx(dip[dip > 0].mean(), rel=0.1)


def test_a_large_image_is_denoised_in_tiles_with_no_seam(monkeypatch):
    noisy, clean = noisy_blocks()
    whole = denoise_adaptive(noisy, FRAMES).values - clean
    monkeypatch.setattr(tiles, "_MOST_VOXELS", 14_000)
    assert len(list(tiles.tiles_of(LABELS > 0))) > 2
    tiled = denoise_adaptive(noisy, FRAMES).values - clean
    assert max(rms(a) / rms(b) for a, b in zip(tiled, whole, strict=True)) < 1.25


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.floats(0.001, 1), st.tuples(*[st.integers(1, 40)] * 3))
def test_tiles_own_each_voxel_once(seed, share, shape):
    mask = np.random.default_rng(seed).random(shape) < share
    values = np.flatnonzero(mask)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tiles, "_MOST_VOXELS", 2000)
        found = list(tiles.tiles_of(mask, margin=2))
    owned = np.concatenate([[], *(tile.columns[tile.own] for tile in found)])
    np.testing.assert_array_equal(np.sort(owned), np.arange(len(values)))
    for tile in found:
        places = np.transpose(np.unravel_index(values[tile.columns], shape))
        assert np.ptp(places - np.argwhere(tile.inside), axis=0).max() == 0


def test_smoothing_is_a_gaussian_within_the_mask(monkeypatch):
    monkeypatch.setattr(tiles, "_MOST_VOXELS", 14_000)
    image, mask, fwhm = noisy_blocks()[0], LABELS != 2, np.array([3.0, 2, 1.5])
    sigma = fwhm / np.sqrt(8 * np.log(2))
    total = ndimage.gaussian_filter(image * mask[..., None], sigma, mode="constant", axes=(0, 1, 2))
    expected = total[mask].T / ndimage.gaussian_filter(1.0 * mask, sigma, mode="constant")[mask]
    got = smooth_curves(image[mask].T, mask, fwhm, "numpy", None)
    np.testing.assert_allclose(got, expected, 1e-3, 1e-2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.ones((9, 33)), FRAMES), "shape"),
        ((np.ones((4, 4, 4, 30)), FRAMES), "33"),
        ((np.ones((4, 4, 4, 33)), FRAMES.mid), "Frames"),
        ((np.ones((4, 4, 4, 33)), FRAMES, np.ones((4, 4))), "mask"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        denoise_adaptive(*arguments)
