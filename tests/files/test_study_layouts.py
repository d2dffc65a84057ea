"""`gpukin bids` finds each scan's own files, however a derivative is laid out."""

import json

import numpy as np
import pytest

from gpukin.io.region_tables import find_volumes
from tests.files.study import (
    AFFINE,
    gpukin,
    load_image,
    load_table,
    numbers,
    only,
    refused,
    save_image,
    save_sidecar,
    save_table,
    save_tacs,
)

LATE = 120  # seconds from TimeZero to the injection, which only the raw sidecar knows
SRTM = "--model", "srtm", "--no-report", "--reference"


def save_raw(study, path):
    starts = (study.frames.start * 60 + LATE).tolist()
    return save_sidecar(path, study.frames, InjectionStart=LATE, FrameTimesStart=starts)


def assert_read_the_raw_sidecar(out):
    table = only(out, "*_kinpar.tsv")
    about = json.loads(table.with_suffix(".json").read_text())
    assert about["FrameTimesStart"][0] == 0
    np.testing.assert_allclose(numbers(load_table(table)["BPND"])[1:], [1, 3], 0.01)


@pytest.mark.parametrize("described", [True, False])
@pytest.mark.parametrize(
    "name",
    [
        "sub-01/ses-a/sub-01_ses-a_trc-x_desc-gtm_tacs.tsv",
        "sub-01/pet/sub-01_ses-a_trc-x_tacs.tsv",
        "sub-01_ses-a_trc-x_hemi-L_pvc-agtm_tacs.tsv",
        "first/sub-01/ses-a/pet/desc-gtm_trc-x_ses-a_sub-01_tacs.tsv",
        "sub-01/ses-a/sub-01_ses-a_tacs.tsv",
    ],
)
def test_the_raw_sidecar_applies_in_any_layout(study, tmp_path, name, described):
    raw, derived = tmp_path / "raw", tmp_path / "raw/derivatives/prep"
    save_raw(study, raw / "sub-01/ses-a/pet/sub-01_ses-a_trc-x_pet.json")
    save_sidecar(raw / "sub-01/ses-b/pet/sub-01_ses-b_trc-x_pet.json", study.frames)
    table = save_tacs(derived / name, study.frames, study.regions, LATE)
    for folder in (raw, derived) if described else ():
        (folder / "dataset_description.json").write_text("{}")
    gpukin("fit", "srtm", table, "-o", tmp_path / "a", *SRTM[2:], "Cerebellum")
    gpukin("bids", raw, tmp_path / "b", "participant", *SRTM, "Cerebellum")
    gpukin("bids", derived, tmp_path / "c", "participant", *SRTM, "Cerebellum")
    outside = derived.rename(tmp_path / "elsewhere")
    gpukin(
        "bids", raw, tmp_path / "d", "participant", *SRTM, "Cerebellum", "--derivatives", outside
    )
    for out in "abcd":
        assert_read_the_raw_sidecar(tmp_path / out)
    assert "Gathered 1 " in gpukin("bids", raw, tmp_path / "d", "group", "--no-report")


def test_a_derivative_elsewhere_links_to_its_raw_data(study, tmp_path):
    save_raw(study, tmp_path / "raw/sub-01/pet/sub-01_pet.json")
    table = save_tacs(tmp_path / "prep/sub-01/sub-01_tacs.tsv", study.frames, study.regions, LATE)
    (tmp_path / "prep/dataset_description.json").write_text('{"DatasetLinks": {"raw": "../raw"}}')
    gpukin("fit", "srtm", table, "-o", tmp_path / "out", *SRTM[2:], "Cerebellum")
    assert_read_the_raw_sidecar(tmp_path / "out")


def test_a_name_that_fits_two_raw_scans_is_refused(study, tmp_path):
    for tracer in "xy":
        sidecar = save_raw(study, tmp_path / f"raw/sub-01/pet/sub-01_trc-{tracer}_pet.json")
    save_tacs(tmp_path / "raw/derivatives/a/sub-01_tacs.tsv", study.frames, study.regions, LATE)
    command = "bids", tmp_path / "raw", tmp_path / "out", "participant", *SRTM, "Cerebellum"
    assert "sub-01_trc-x_pet.json or sub-01_trc-y_pet.json" in refused(*command)
    gpukin(*command, "--sidecar", sidecar)
    assert_read_the_raw_sidecar(tmp_path / "out")


def test_tables_that_differ_in_desc_keep_their_own_results_and_references(study, tmp_path):
    raw, out = tmp_path / "raw", tmp_path / "out"
    command = "bids", raw, out, "participant", *SRTM, "ref"

    def save(name, scale):
        save_tacs(raw / f"{name}_tacs.tsv", study.frames, {"Putamen": scale * study.curves[3]})
        save_tacs(raw / f"{name}_label-ref_tacs.tsv", study.frames, {"r": scale * study.curves[1]})

    def results():
        return sorted(path.name.partition("_model")[0] for path in out.rglob("sub*_kinpar.tsv"))

    save("sub-01_desc-a", 1)
    save("sub-02_desc-a", 1)
    gpukin(*command)
    assert results() == ["sub-01", "sub-02"]
    save("sub-01_desc-b", 2)
    assert "2 fitted, 1 skipped" in gpukin(*command)
    assert results() == ["sub-01_desc-a", "sub-01_desc-b", "sub-02"]
    gpukin("bids", raw, out, "group", "--no-report")
    table = load_table(out / "group_kinpar.tsv")
    assert table["desc"] == ["a", "b", "a"]
    np.testing.assert_allclose(numbers(table["BPND"]), 3, 0.01)

    (raw / "sub-02_desc-a_tacs.tsv").unlink()
    save("sub-02_desc-c", 3)
    assert "1 fitted, 2 skipped" in gpukin(*command)
    assert results()[2:] == ["sub-02", "sub-02_desc-c"]
    (raw / "sub-01_desc-b_label-ref_tacs.tsv").unlink()
    assert "sub-01_desc-b_tacs_srtm: " in refused(*command).partition("1 failed")[2]


def test_files_that_would_share_their_results(study, tmp_path):
    raw, out = tmp_path / "raw", tmp_path / "out"
    save_sidecar(raw / "pet.json", study.frames)
    save_image(raw / "sub-01_pet.nii.gz", study.activity)
    save_tacs(raw / "sub-01_tacs.tsv", study.frames, {"1": study.curves[1], "2": study.curves[2]})
    command = "bids", raw, out, "participant", *SRTM, "1", "--labels", study.dseg
    assert "2 fitted" in gpukin(*command)
    assert len(list(out.rglob("*_kinpar.tsv"))) == 2
    save_tacs(raw / "copy/sub-01_tacs.tsv", study.frames, study.regions)
    assert "would have the same results" in refused(*command)


def save_petprep(study, raw, anat, scans):
    """Labels and a reference mask under the name `anat`, and an image under each of `scans`."""
    derived = raw / "derivatives/petprep"
    save_sidecar(raw / "pet.json", study.frames)
    names = {"index": [1, 2, 3], "name": list(study.regions)}
    save_table(derived / f"{anat}_seg-gtm_dseg.tsv", names)
    save_table(derived / f"{anat}_label-cerebellum_desc-ref_morph.tsv", names)
    save_image(derived / f"{anat}_seg-gtm_dseg.nii.gz", study.labels)
    mask = np.uint8(study.labels == 1)
    save_image(derived / f"{anat}_label-cerebellum_desc-ref_mask.nii.gz", mask)
    save_image(derived / f"{anat}_desc-brain_mask.nii.gz", mask)
    for scan in scans:
        (derived / scan).parent.mkdir(parents=True, exist_ok=True)
        save_image(derived / f"{scan}_desc-preproc_pet.nii.gz", study.activity)
    return "bids", raw, raw.parent / "out", "participant", *SRTM, "cerebellum", "--labels"


@pytest.mark.parametrize(
    "anat",
    ["anat/sub-01_acq-mprage_run-2", "ses-a/anat/sub-01_ses-a", "ses-mri/anat/sub-01_ses-mri"],
)
def test_labels_and_masks_in_anat(study, tmp_path, anat):
    scan = "sub-01/ses-a/pet/sub-01_ses-a_space-T1w"
    gpukin(*save_petprep(study, tmp_path / "raw", f"sub-01/{anat}", [scan]), "seg-gtm_dseg")
    table = load_table(only(tmp_path / "out", "*_kinpar.tsv"))
    assert table["name"] == list(study.regions)
    np.testing.assert_allclose(numbers(table["BPND"])[1:], [1, 3], 0.01)
    bpnd = load_image(only(tmp_path / "out", "*BPND_mimap.nii.gz"))
    np.testing.assert_allclose(bpnd[study.labels == 3], 3, 0.01)


def test_the_anatomy_goes_with_no_scan_of_another_space_or_session(study, tmp_path):
    scans = [f"sub-01/ses-a/pet/sub-01_ses-a{rest}" for rest in ("_space-MNI", "", "_rec-moved")]
    scans.append("sub-01/ses-b/pet/sub-01_ses-b_space-T1w")
    command = save_petprep(study, tmp_path / "raw", "sub-01/ses-a/anat/sub-01_ses-a", scans)
    moved = AFFINE + np.outer([1, 0, 0, 0], [0, 0, 0, 2])
    save_image(only(tmp_path / "raw", "*rec-moved*"), study.activity, moved)
    said = refused(*command, "seg-gtm_dseg").partition("Error: ")[2]
    assert "1 fitted, 0 skipped as done already, 3 failed" in said
    assert "is in T1w space, and the scan in MNI space" in said
    assert "and the scan in the scanner's space" in said
    assert "give ses-a_seg-gtm_dseg" in said
    assert "1 fitted" in gpukin(*command, "ses-a_seg-gtm_dseg", "--session-label", "b")


def test_the_table_of_volumes_of_each_segmentation(tmp_path):
    expected = {
        "pet/sub-01_desc-preproc_seg-gtm_tacs.tsv": "pet/sub-01_desc-gtmseg_morph.tsv",
        "pet/sub-01_pvc-agtm_desc-gtmseg_tacs.tsv": "pet/sub-01_desc-gtmseg_morph.tsv",
        "pet/sub-01_desc-preproc_seg-wm_tacs.tsv": "anat/sub-01_seg-wm_morph.tsv",
        "pet/sub-01_hemi-L_desc-hippo_tacs.tsv": "pet/sub-01_hemi-L_desc-hippo_morph.tsv",
        "pet/sub-01_desc-hippo_tacs.tsv": "pet/sub-01_desc-hippo_morph.tsv",
    }
    folder = tmp_path / "sub-01"
    for name in (*expected, *expected.values(), "anat/sub-01_label-ref_morph.tsv"):
        save_table(folder / name, {"name": []})
    for scan, morph in expected.items():
        assert find_volumes(folder / scan) == [folder / morph]
