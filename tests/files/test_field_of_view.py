"""Zero fill is missing data, true zeros stay, and a hot organ decides nothing."""

import nibabel as nib
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from gpukin import InputError, Status, estimate_k2prime, fit_scan, group_statistics, load_scan
from gpukin.blood.delay import estimate_delay
from tests.files.study import gpukin, load_image, only, save_image, save_sidecar
from validation import truth

FRAMES = truth.FRAMES
SIDECAR = {
    "TracerRadionuclide": "C11",
    "FrameTimesStart": (FRAMES.start * 60).tolist(),
    "FrameDuration": (FRAMES.duration * 60).tolist(),
}
AFFINE = np.diag([3.0, 3, 3, 1])
CURVES = 1000 * truth.target(FRAMES, np.array([0.0, 1, 0.9, 1.2]), np.r_[0, 0, 1, 3])
CURVES[0] = 0


def image(values):
    return nib.Nifti1Image(values, AFFINE)


def head(depth=20):
    """Label 1, the reference, fills the lowest eight slices; 2 and 3 have BPND 1 and 3."""
    labels = np.zeros((20, 20, depth), np.int16)
    labels[2:18, 2:18, :8] = 1
    labels[2:18, 2:18, 8:18] = 2
    labels[7:13, 7:13, 10:16] = 3
    return labels, CURVES[labels].astype(np.float32)


def noisy(activity, rng, level=0.05, blur=0.0):
    """Short frames are noisier, and negative values are clipped, as by OSEM."""
    noise = gaussian_filter(rng.normal(size=activity.shape), (blur, blur, blur, 0))
    scale = level * CURVES[1].max() / np.sqrt(FRAMES.duration) * activity.any(axis=-1)[..., None]
    return np.maximum(activity + scale * noise / noise.std(), 0).astype(np.float32)


def scan_of(activity, labels=None, **options):
    labels = None if labels is None else image(labels)
    return load_scan(image(activity), labels=labels, sidecar=SIDECAR, **options)


def fitted(scan, **options):
    return fit_scan("srtm2", scan, reference=1, backend="numpy", **options)


def lost_in(scan):
    return scan.voxels.lost.reshape(scan.voxels.image.shape, order="F")


@pytest.mark.parametrize("frames", [slice(None), slice(25, None), slice(20, 21), slice(0, 9)])
def test_fill_leaves_voxels_regions_and_the_reference(frames):
    labels, activity = head()
    x, _, z = np.indices(labels.shape)
    outside = z + 0.15 * x < 3
    activity[outside, frames] = 0
    result = fitted(scan_of(activity, labels, mask=image(np.uint8(labels > 0))))
    np.testing.assert_allclose(result.table()["BPND"], [0, 1, 3], atol=2e-3)
    has_estimate = np.isfinite(result.image("BPND").get_fdata())
    np.testing.assert_array_equal(has_estimate, (labels > 0) & ~outside)
    assert "outside the field of view" in result.notes[0]


def test_fill_in_scaled_integers_and_in_a_region_read_later(tmp_path):
    labels, activity = head()
    activity[:, :, :2, 25:] = 0
    activity[10, 10, 17, 0] = -777
    nib.save(nib.Nifti1Image(activity, AFFINE, dtype=np.int16), tmp_path / "pet.nii")
    scan = load_scan(tmp_path / "pet.nii", sidecar=SIDECAR, mask=image(np.uint8(labels == 3)))
    result = fit_scan("srtm", scan, reference=image(np.uint8(labels == 1)), backend="numpy")
    np.testing.assert_allclose(result.image("BPND").get_fdata()[labels == 3], 3, atol=5e-3)


@pytest.mark.parametrize("blur", [0, 0.8])
def test_clipped_zeros_stay_and_fill_among_them_does_not(rng, blur):
    labels, activity = head()
    activity = noisy(activity, rng, 0.25, blur)
    assert np.mean(activity[labels > 0][:, 1:4] == 0) > 0.1
    assert not lost_in(scan_of(activity, labels))[labels > 0].any()
    activity[:, :, :2, 3:7] = 0
    lost = lost_in(scan_of(activity, labels))
    assert lost[2:18, 2:18, :2].all()
    assert lost[2:18, 2:18, 3:].mean() < 0.01  # clipped zeros that adjoin the fill


def test_a_surface_loses_its_fill_but_not_its_clipped_zeros(rng):
    labels, activity = head()
    rows = noisy(activity, rng)[labels > 0]
    rows[:300, 24:] = 0
    surface = nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(row) for row in rows.T])
    lost = load_scan(surface, sidecar=SIDECAR).voxels.lost
    assert lost[:300].all()
    assert lost[300:].mean() < 0.01


def test_true_zeros_stay():
    labels, activity = head()
    activity[labels == 1] = np.append(np.zeros(5), CURVES[1, :-5])  # the tracer comes late
    activity[..., 0] = 0
    activity[9:11, 9:11, 12:14] = 0  # a cyst
    scan = scan_of(activity, labels)
    assert not lost_in(scan)[labels > 0].any()
    np.testing.assert_allclose(scan.regions.curves[2], activity[labels == 3].mean(0), rtol=1e-4)


def test_a_region_that_is_mostly_lost():
    labels, activity = head()
    activity[:, :, :6, 28:] = 0
    scan = scan_of(activity, labels)
    with pytest.raises(InputError, match="75% of the region lies outside the field of view"):
        fitted(scan)
    table = fit_scan("srtm", scan, reference=2, backend="numpy").table()
    assert table["status"][0] == Status.NOT_FINITE.label
    before = fitted(scan, window=(0, FRAMES.start[28]))
    np.testing.assert_allclose(before.table()["BPND"], [0, 1, 3], atol=2e-3)


def test_a_run_that_lacks_some_slices(tmp_path):
    labels, activity = head()
    activity[:, :, :2, 24:] = 0
    runs = []
    for run, frames in enumerate((slice(24), slice(24, None))):
        runs.append(save_image(tmp_path / f"run-{run}_pet.nii", activity[..., frames], AFFINE))
        save_sidecar(tmp_path / f"run-{run}_pet.json", FRAMES[frames])
    result = fitted(load_scan(runs, labels=image(labels)))
    np.testing.assert_allclose(result.table()["BPND"], [0, 1, 3], atol=2e-3)
    assert np.isnan(result.image("BPND").get_fdata()[:, :, :2]).all()


def test_denoising_does_not_spread_the_fill(tmp_path):
    _, activity = head()
    activity[:, :, :2, 24:] = 0
    gpukin("denoise", save_image(tmp_path / "pet.nii", activity, AFFINE), "-o", tmp_path / "out")
    denoised = load_image(only(tmp_path / "out", "*.nii.gz"))
    np.testing.assert_array_equal(denoised[:, :, :2], activity[:, :, :2])
    np.testing.assert_allclose(denoised[10, 10, 2, 27:], activity[10, 10, 2, 27:], rtol=0.02)


ORGANS = {
    "full bladder": 150 * np.maximum(FRAMES.mid - 3, 0) / FRAMES.mid[-1],
    "faint bladder": 3 * np.maximum(FRAMES.mid - 5, 0) / FRAMES.mid[-1],
    "gland": 30 * (1 - np.exp(-FRAMES.mid / 10)),
    "kidney": 20 * FRAMES.mid / 5 * np.exp(1 - FRAMES.mid / 5),
}


@pytest.mark.parametrize("organ", ORGANS)
def test_a_hot_organ_decides_nothing(organ, rng):
    labels, activity = head(depth=36)
    activity = noisy(activity, rng, 0.02)
    hot = np.zeros(labels.shape)
    hot[6:14, 6:14, 26:32] = CURVES[1].max()
    hot = gaussian_filter(hot, 0.8)[..., None] * ORGANS[organ]
    plain, scan = (scan_of(np.float32(one), labels) for one in (activity, activity + hot))
    assert scan.voxels.mask[labels.ravel("F") > 0].all()
    for model, setting in (("srtm2", "k2prime"), ("logan-ref", "tstar")):
        expected, found = (
            fit_scan(model, one, reference=1, backend="numpy").settings[setting]
            for one in (plain, scan)
        )
        assert found == pytest.approx(expected, rel=0.03)
    np.testing.assert_allclose(scan.mean, plain.mean, atol=0.02 * plain.mean.max())


def test_a_bladder_does_not_decide_the_delay():
    labels, _ = head(depth=36)
    tissue = truth.measured(FRAMES, np.array([0.0, 0.3, 0.3, 0.3]), np.r_[0.1, 0.15, 0.08, 0.05])
    activity = np.float32(tissue[labels] * (labels > 0)[..., None])
    plain = scan_of(activity.copy())
    activity[6:14, 6:14, 26:32] = tissue.max() * ORGANS["full bladder"]
    blood = truth.blood()
    found, expected = (
        estimate_delay(FRAMES, blood, one.mean) for one in (scan_of(activity), plain)
    )
    assert found == pytest.approx(expected, abs=1e-3)


def test_a_bladder_among_arrays_but_not_very_high_binding():
    strong = 1000 * truth.target(FRAMES, np.array([1.3]), np.r_[30.0])
    bladder = CURVES[1].max() * ORGANS["full bladder"]
    expected = estimate_k2prime(FRAMES, CURVES[1], strong[0])
    tissue = np.vstack([CURVES[1], CURVES[1], strong])
    assert estimate_k2prime(FRAMES, CURVES[1], tissue) == pytest.approx(expected)
    with_bladder = np.vstack([tissue, bladder])
    assert estimate_k2prime(FRAMES, CURVES[1], with_bladder) == pytest.approx(expected)


@pytest.mark.parametrize("reference", [None, 1])
def test_an_animals_small_brain_is_no_hot_organ(reference):
    labels, activity = head()
    body = np.tile(np.float32(0.08 * CURVES[2]), (40, 40, 30, 1))
    body[10:30, 10:30, 5:25][labels > 0] = activity[labels > 0]
    scan = scan_of(body, np.pad(labels, [(10, 10), (10, 10), (5, 5)]))
    if reference:
        scan = fitted(scan).scan
    assert scan.high_binding[-1] > CURVES[2, -1]


def gland(height, minutes):
    return height * CURVES.max() * (1 - np.exp(-FRAMES.mid / minutes))


@pytest.mark.parametrize(("height", "minutes"), [(1.5, 30), (2.5, 30), (1.5, 50), (1.5, 5)])
def test_a_gland_that_srtm_fits_does_not_decide_k2prime(rng, height, minutes):
    labels, activity = head()
    where = np.s_[2:18, 2:6, 12:17]
    activity[where], labels[where] = gland(height, minutes), 0
    activity = noisy(activity, rng, 0.02)
    found = fitted(scan_of(activity, labels)).settings["k2prime"]
    assert found == pytest.approx(truth.K2PRIME, rel=0.05)
    reference, high = (image(np.uint8(labels == one)) for one in (1, 3))
    scan = scan_of(activity)
    for model in ("srtm2", "mrtm2"):
        with pytest.raises(InputError, match=r"k2' cannot be estimated.*high-binding"):
            fit_scan(model, scan, reference=reference, backend="numpy")
    named = fit_scan("srtm2", scan, reference=reference, high_binding=high, backend="numpy")
    assert named.settings["k2prime"] == pytest.approx(truth.K2PRIME, rel=0.05)
    with pytest.raises(InputError, match="k2' cannot be estimated"):
        estimate_k2prime(FRAMES, CURVES[1], np.vstack([CURVES[1:], gland(height, minutes)]))


def test_labels_without_binding_do_not_hold_the_high_binding_curve():
    labels, activity = head()
    labels[labels > 1] = 0
    labels[:10] *= 2
    found = fitted(scan_of(activity, labels)).settings["k2prime"]
    assert found == pytest.approx(truth.K2PRIME, rel=0.02)


@pytest.mark.parametrize("others", [[0.7], [0.7, 1, 2.5]])
@pytest.mark.parametrize(("k2", "k4", "bpnd"), [(0.21, 0.043, 12), (0.1, 0.04, 16)])
def test_a_slowly_binding_striatum_is_no_gland(k2, k4, bpnd, others):
    curves = truth.tissue(FRAMES, 0.2, k2, k4 * np.r_[0, others, bpnd], k4)
    assert curves[-1].max() > 2.5 * curves[0].max()
    expected = estimate_k2prime(FRAMES, curves[0], curves[-1])
    assert estimate_k2prime(FRAMES, curves[0], curves) == pytest.approx(expected)


def voxels_tested(maps, column):
    table = {"participant_id": list(range(len(maps))), column: list(map(image, maps))}
    table["group"] = ["a", "b"] * (len(maps) // 2)
    result = group_statistics(table, permutations=100)
    return result.findings.mask.reshape(maps[0].shape, order="F")


def test_fill_in_a_group(rng):
    maps = rng.normal(2, 0.2, (8, 12, 12, 12))
    x, _, z = np.indices(maps[0].shape)
    maps[5:, z + 0.2 * x < 3] = 0
    maps[0, 6, 6, 8] = 0
    np.testing.assert_array_equal(voxels_tested(maps, "BPND"), z + 0.2 * x >= 3)


@pytest.mark.parametrize("column", ["gamma", "task"])
def test_true_zeros_in_a_group(rng, column):
    scattered = np.maximum(rng.normal(0.2, 1, (8, 12, 12, 12)), 0)
    assert voxels_tested(scattered, column).sum() == scattered.any(axis=0).sum()
    scattered[5:, :, :, :2] = 0
    assert not voxels_tested(scattered, column)[:, :, :2].any()
    blobs = np.zeros((8, 12, 12, 12))
    for i, one in enumerate(blobs):
        one[i : i + 4, 3:8, 3:8] = rng.random((4, 5, 5)) + 1
    np.testing.assert_array_equal(voxels_tested(blobs, column), blobs.any(axis=0))
