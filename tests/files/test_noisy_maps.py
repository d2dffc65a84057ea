"""Maps of noisy images, from `fit_scan` and the command line."""

import json
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest

import gpukin as package
from gpukin.models.registry import MODELS
from tests.files.study import (
    gpukin,
    load_image,
    load_table,
    numbers,
    only,
    refused,
    save_image,
    save_sidecar,
    save_table,
)
from validation import maps, truth
from validation.brain_phantoms import TWO_TISSUE, Tissue

BRAIN = replace(TWO_TISSUE, voxel_size=(3.0, 3.0, 3.0), part=np.s_[:25, :, 14:34])
GREY = BRAIN.grey_matter
AFFINE = np.diag([3.0, 3, 3, 1])


@pytest.fixture(scope="module")
def noisy():
    return BRAIN.scan()


@pytest.fixture(scope="module")
def default(noisy):
    return maps.fit(BRAIN, noisy, "2tc", bootstrap=30)


@pytest.fixture(scope="module")
def files(noisy, tmp_path_factory):
    """The arguments of `gpukin fit` after the model, with grey and other matter as labels."""
    folder = tmp_path_factory.mktemp("noisy")
    pet = save_image(folder / "sub-01_pet.nii", noisy, AFFINE)
    save_sidecar(folder / "sub-01_pet.json", BRAIN.frames)
    mask = save_image(folder / "mask.nii", np.uint8(BRAIN.mask), AFFINE)
    labels = save_image(folder / "dseg.nii", np.uint8(BRAIN.mask) + GREY, AFFINE)
    blood = maps.save_blood(folder / "blood.tsv")
    return pet, "--mask", mask, "--labels", labels, "--blood", blood, "--blood-units", "Bq/mL"


def covered(result):
    true = BRAIN.clean()[1]
    inside = (maps.outcome(result, "lower") <= true) & (true <= maps.outcome(result, "upper"))
    return inside[GREY].mean()


def test_a_default_two_tissue_map_is_right_and_its_intervals_cover(default):
    score = maps.Score.of(maps.outcome(default)[GREY], BRAIN.clean()[1][GREY])
    assert score.error < 0.06
    assert abs(score.bias) < 0.02
    assert score.wild < 0.001
    assert 0.9 < covered(default) < 0.98
    assert np.median((maps.outcome(default, "se") / maps.outcome(default))[GREY]) < 0.06
    assert np.mean(np.asarray(default.image("status").dataobj)[GREY] == 0) > 0.98
    assert default.settings["noise"] == pytest.approx(10, abs=0.5)


def test_none_is_the_textbook_fit_and_gives_the_aic(noisy, default):
    plain = maps.fit(BRAIN, noisy, "2tc", denoise="none")
    textbook = plain.model.fit(noisy[BRAIN.mask])
    np.testing.assert_array_equal(maps.outcome(plain)[BRAIN.mask], textbook["VT"])
    np.testing.assert_array_equal(default.image("AIC").dataobj[BRAIN.mask], textbook["AIC"])


@pytest.mark.parametrize("options", [{"denoise": "ihypr4d"}, {"denoise": "none", "smooth": 10}])
def test_other_filters_lower_the_error_and_their_intervals_hold_their_bias(noisy, options):
    result = maps.fit(BRAIN, noisy, "2tcni", bootstrap=20, **options)
    assert maps.Score.of(maps.outcome(result)[GREY], BRAIN.clean()[1][GREY]).error < 0.15
    assert covered(result) > 0.9


def test_intervals_do_not_widen_with_more_replicates():
    part = replace(
        BRAIN,
        noise=0.3,
        lesion_sizes=(),
        grey=Tissue(0.3, 0.15, 0.02, 0.05),
        part=np.s_[8:20, 20:40, 20:28],
    )
    few, many = (
        np.nanmedian(maps.outcome(maps.fit(part, part.scan(), "2tc", bootstrap=count), "se"))
        for count in (20, 200)
    )
    assert many < 1.5 * few


def test_a_region_in_which_few_voxels_count_has_no_mean(noisy):
    labels = nib.Nifti1Image(np.uint8(GREY), AFFINE)
    table = maps.fit(BRAIN, noisy, "2tc", denoise="none", labels=labels).table()
    assert 0 < table["VT_voxelcount"][0] < 0.8 * GREY.sum()
    assert np.isnan(table["VT_voxelmean"][0])


def test_a_noise_free_image_is_left_as_it_is():
    default, plain = (
        maps.fit(BRAIN, BRAIN.clean()[0], "ma1", denoise=one) for one in (None, "none")
    )
    np.testing.assert_array_equal(maps.outcome(default), maps.outcome(plain))
    assert any("not denoised" in note for note in default.notes)


def test_a_frame_of_weight_0_has_no_effect_on_the_others(noisy):
    weights, spoilt = np.array(BRAIN.frames.duration), noisy.copy()
    weights[25], spoilt[..., 25] = 0, np.roll(noisy[..., 25], 2, axis=0)
    got, expected = (
        maps.outcome(maps.fit(BRAIN, image, "2tc", weights=weights, delay=0))
        for image in (spoilt, noisy)
    )
    np.testing.assert_allclose(got[GREY], expected[GREY], 1e-3)


def test_a_model_that_does_not_fit_is_seen(noisy, default):
    wrong = maps.fit(BRAIN, noisy, "1tc")
    assert np.median(wrong.image("misfit").dataobj[GREY]) > 5
    assert np.median(default.image("misfit").dataobj[GREY]) < 1.5
    assert any("misses the scan's mean curve" in note for note in wrong.notes)
    assert not any("misses" in note for note in default.notes)


def test_the_command_says_what_was_done_and_summarises_each_region(files, tmp_path):
    merges = save_table(tmp_path / "regions.tsv", {"name": ["All"], "members": ["1,2"]})
    said = gpukin("fit", "logan", *files, "--regions", merges, "-o", tmp_path / "a")
    assert "denoise: adaptive (default)" in said
    sidecar = json.loads(only(tmp_path / "a", "*meas-VT_mimap.json").read_text())
    assert sidecar["Settings"]["denoise"] == "adaptive"
    report = only(tmp_path / "a", "*.html").read_text(encoding="utf-8")
    assert all(words in report for words in ("What was removed", "Misfit", "noise that was"))

    table = load_table(only(tmp_path / "a", "*kinpar.tsv"))
    values = load_image(only(tmp_path / "a", "*meas-VT_mimap.nii.gz"))
    ok = load_image(only(tmp_path / "a", "*status_dseg.nii.gz")) == 0
    regions = [values[ok & inside] for inside in (~GREY, GREY, BRAIN.mask)]
    np.testing.assert_allclose(numbers(table["VT_voxelmean"]), [v.mean() for v in regions], 1e-4)
    np.testing.assert_allclose(numbers(table["VT_voxelsd"]), [v.std(ddof=1) for v in regions], 1e-4)
    assert table["VT_voxelcount"] == [str(v.size) for v in regions]

    gpukin("fit", "logan", *files, "--denoise", "none", "--no-report", "-o", tmp_path / "b")
    assert load_table(only(tmp_path / "b", "*kinpar.tsv"))["VT"] == table["VT"][:2]


@pytest.mark.parametrize(
    ("option", "message"), [(("--smooth", "-2"), "0 to 50 mm"), (("--denoise", "nlm"), "adaptive")]
)
def test_impossible_filters_are_refused(files, tmp_path, option, message):
    assert message in refused("fit", "logan", *files, *option, "-o", tmp_path / "out")


def test_the_denoise_command_offers_the_adaptive_method(files, noisy, tmp_path):
    gpukin("denoise", files[0], "--method", "adaptive", "-o", tmp_path)
    clean, got = BRAIN.clean()[0][GREY], load_image(only(tmp_path, "*.nii.gz"))[GREY]
    assert np.std(got - clean) < np.std(noisy[GREY] - clean) / 3


def test_a_comparison_sets_denoised_maps_beside_the_regional_fits(files):
    scan = package.load_scan(files[0], mask=files[2], labels=files[4], blood=files[6])
    scans = {(who, when): scan for who in "ab" for when in "12"}
    options = {"models": "logan", "lengths": [truth.FRAMES.end[-1]], "bootstrap": 0}
    ratios = {}
    for method in (None, "none"):
        table = package.compare_models(scans, denoise=method, **options).table("agreement")
        ratios[method] = np.mean(table["voxel_mean"] / table["regional"])
    assert ratios[None] == pytest.approx(1, abs=0.02)
    assert ratios["none"] < 0.95


def test_ratios_and_release_are_not_denoised_by_default():
    assert {MODELS[name].default_denoise for name in ("suvr", "lp-ntpet")} == {"none"}


def test_large_regions_of_the_real_slice_keep_their_means(data):
    image = nib.load(data / "slice/slice_pet.nii.gz").get_fdata()
    scan = package.load_scan(data / "slice/slice_pet.nii.gz")
    mask = scan.voxels.volume.T
    removed = image - package.denoise_adaptive(image, scan.frames, mask).values
    early, late = scan.frames.mid < 15, scan.frames.mid > 40
    for region in (np.s_[16:28, 28:64], np.s_[44:68, 16:36], np.s_[44:68, 56:78]):
        for period in (early, late):
            assert (
                abs(removed[region][..., period].mean() / image[region][..., period].mean()) < 0.03
            )
    anatomy = image[mask] @ scan.frames.duration
    assert abs(np.corrcoef(removed[mask][:, late].mean(axis=1), anatomy)[0, 1]) < 0.1
