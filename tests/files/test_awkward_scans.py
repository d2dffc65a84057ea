"""Timing, images and masks as they really come."""

import gzip
import json

import nibabel as nib
import numpy as np
import pytest

from gpukin import Status
from tests.files.study import (
    AFFINE,
    Study,
    load_image,
    load_table,
    only,
    save_image,
    save_sidecar,
    save_tacs,
)
from validation import truth

START, DURATION = truth.FRAMES.start * 60, truth.FRAMES.duration * 60


def retime(study, start=START, duration=DURATION, **fields):
    timing = {"FrameTimesStart": list(start), "FrameDuration": list(duration)}
    save_sidecar(study.sidecar, study.frames, **timing, **fields)


def test_durations_that_are_end_times(study):
    retime(study, duration=START + DURATION)
    message = study.refused()
    assert "sub-01_pet.json: frame 2 overlaps frame 3" in message
    assert "end times" in message


def test_rounded_times_pass(study, rng):
    retime(study, duration=DURATION + rng.uniform(-0.004, 0.004, 33))
    np.testing.assert_allclose(study.fit(), study.bpnd, atol=2e-3)


@pytest.mark.parametrize(("factor", "unit"), [(1000, "milliseconds"), (1 / 60, "minutes")])
def test_times_in_another_unit(study, factor, unit):
    retime(study, START * factor, DURATION * factor)
    assert f"look like {unit}" in study.refused()


def test_a_true_three_minute_scan_passes(tmp_path):
    study = Study(tmp_path, truth.schedule((12, 5), (12, 10)))
    assert np.isfinite(study.fit("--k2prime", 0.15, model="mrtm2")[study.labels > 0]).all()


def test_counts_that_differ(study):
    save_image(study.pet, study.activity[..., :7])
    retime(study, START[:8], DURATION[:7])
    assert "7 volumes, FrameTimesStart has 8 values and FrameDuration has 7" in study.refused()


def test_a_clock_that_starts_before_the_injection(study):
    image, table = study.fit(), study.fit(source=study.tacs)
    retime(study, START + 30, InjectionStart=30)
    save_tacs(study.tacs, study.frames, study.regions, shift=30)
    np.testing.assert_allclose(study.fit(), image, atol=1e-6)
    np.testing.assert_allclose(study.fit(source=study.tacs), table, atol=1e-6)


def test_sidecars_are_inherited(study):
    expected, fields = study.fit(), json.loads(study.sidecar.read_text())
    (study.folder / "dataset_description.json").write_text("{}")
    (study.folder / "pet.json").write_text(json.dumps(fields | {"InjectionStart": 500}))
    nested = study.folder / "sub-01" / "pet"
    nested.mkdir(parents=True)
    study.sidecar.unlink()
    study.pet = study.pet.rename(nested / study.pet.name)
    (nested / "sub-01_pet.json").write_text('{"InjectionStart": 0}')
    np.testing.assert_array_equal(study.fit(), expected)


def test_scaled_integers(study):
    image = nib.Nifti1Image(study.activity, AFFINE)
    image.set_data_dtype(np.int16)
    nib.save(image, study.pet)
    assert nib.load(study.pet).dataobj.slope != 1
    retime(study, ScaleFactor=[7.0] * 33)
    table = save_tacs(study.folder / "ref.tsv", study.frames, {"ref": study.curves[1]})
    bpnd = study.fit("--reference", table)
    assert bpnd.dtype == np.float32
    np.testing.assert_allclose(bpnd, study.bpnd, atol=3e-3)


@pytest.mark.parametrize(
    ("change", "offset"), [((0, 3, -4), "3 mm"), ((0, 0, -2), "14 mm")], ids=["shifted", "mirrored"]
)
def test_a_mask_on_another_grid(study, change, offset):
    affine = AFFINE.copy()
    affine[change[:2]] = change[2]
    mask = save_image(study.folder / "mask.nii", study.labels, affine)
    assert f"mask.nii: its voxels lie up to {offset}" in study.refused("--mask", mask)


def test_the_same_grid_rounded_or_in_another_axis_order(study):
    mask = nib.Nifti1Image(np.uint8(study.labels == 3), AFFINE + np.diag([1e-5, 1e-5, 0, 0]))
    nib.save(mask.as_reoriented([[2, -1], [0, 1], [1, -1]]), study.folder / "mask.nii")
    bpnd = study.fit("--mask", study.folder / "mask.nii")
    np.testing.assert_array_equal(np.isfinite(bpnd), study.labels == 3)


def test_labels_stored_as_floats(study):
    save_image(study.dseg, np.float32(study.labels * (2.99995 / 3)))
    study.fit("--labels", study.dseg)
    assert load_table(only(study.out, "*kinpar.tsv"))["name"] == ["1", "2", "3"]
    save_image(study.dseg, np.float32(np.minimum(study.labels, 2.5)))
    assert "holds 2.5, so it looks interpolated" in study.refused("--labels", study.dseg)


def test_bad_voxels(study, rng):
    options = "--mask", study.dseg, "--k2prime", 0.15
    expected = study.fit(*options, model="mrtm")
    row = study.activity[3, 1:5, 1]
    row[0], row[1, 9], row[2], row[3] = 0, np.nan, study.curves[1], rng.normal(0, 500, 33)
    save_image(study.pet, study.activity)
    bpnd = study.fit(*options, model="mrtm")
    assert [
        Status(code).label for code in load_image(only(study.out, "*dseg.nii.gz"))[3, 1:5, 1]
    ] == [*("no-signal", "not-finite", "ill-conditioned", "no-signal")]
    assert "120 voxels: 76 ok, 2 no-signal, 1 not-finite, 41 ill-conditioned;" in study.said
    bpnd[3, 1:5, 1] = expected[3, 1:5, 1]
    np.testing.assert_array_equal(bpnd, expected)


def test_a_misspelt_region_or_model(study):
    assert "Did you mean Cerebellum" in study.refused("--reference", "cerebelum", source=study.tacs)
    assert "logan-ref" in study.refused(model="logan")


def test_tstar_with_a_window_is_cropping_first(study, tmp_path_factory):
    cropped = Study(tmp_path_factory.mktemp("cropped"), study.frames[study.frames.mid <= 60])
    for model in ("logan-ref", "mrtm2"):
        bpnd = study.fit("--tstar", 20, "--window", "0:60", model=model)
        np.testing.assert_allclose(bpnd, cropped.fit("--tstar", 20, model=model), atol=1e-5)


@pytest.mark.parametrize("keep", [100, 700, -3])
def test_a_truncated_image(study, keep, rng):
    save_image(study.pet, study.activity + rng.random(study.activity.shape, "f4"))
    study.pet.write_bytes(study.pet.read_bytes()[:keep])
    message = study.refused()
    assert "sub-01_pet.nii.gz: " in message
    assert "truncated" in message or "not a readable NIfTI" in message


def test_a_header_that_claims_100_gb(study):
    header = nib.load(study.pet).header
    header.set_data_shape((1000, 1000, 758, 33))
    study.pet.write_bytes(gzip.compress(header.binaryblock + bytes(5000)))
    assert "claims 100 GB" in study.refused()


def test_an_empty_mask(study):
    mask = save_image(study.folder / "mask.nii.gz", 0 * study.labels)
    assert "mask.nii.gz: it is empty" in study.refused("--mask", mask)


def test_356_frames(tmp_path, backend):
    study = Study(tmp_path, truth.SCHEDULES[356])
    np.testing.assert_allclose(study.fit("--backend", backend), study.bpnd, atol=2e-3)
