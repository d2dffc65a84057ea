"""Images of other formats, units and grids, and names in other scripts."""

import nibabel as nib
import numpy as np
import pytest
from scipy.ndimage import binary_dilation, gaussian_filter

from gpukin import InputError, fit_scan, load_scan
from gpukin.io.names import labels_for
from gpukin.io.nifti import Image
from gpukin.simulate.anatomy import brain
from tests.files.study import (
    AFFINE,
    gpukin,
    load_table,
    numbers,
    only,
    save_image,
    save_sidecar,
    save_table,
)
from validation import truth

HALVED = AFFINE @ np.array(
    [[0.5, 0, 0, -0.25], [0, 0.5, 0, -0.25], [0, 0, 0.5, -0.25], np.eye(4)[3]]
)


def finer(labels):
    return labels.repeat(2, 0).repeat(2, 1).repeat(2, 2)


def moved(affine, mm):
    return nib.affines.from_matvec(affine[:3, :3], affine[:3, 3] + mm)


def assert_right(study, *options):
    np.testing.assert_allclose(study.fit(*options), study.bpnd, atol=2e-3)


def test_labels_and_masks_on_a_finer_grid(study):
    for path, values in ((study.dseg, study.labels), (study.reference, study.labels == 1)):
        fine = nib.Nifti1Image(finer(np.int16(values)), HALVED)
        nib.save(fine.as_reoriented([[1, -1], [2, 1], [0, -1]]), path)
    assert_right(study, "--labels", study.dseg, "--mask", study.dseg)
    voxels = load_scan(study.pet, labels=study.dseg).voxels
    np.testing.assert_array_equal(voxels.labels.values, study.labels.ravel("F"))
    assert "dseg.nii.gz was resampled" in voxels.notes[0]


@pytest.mark.parametrize(
    ("name", "shift", "message"),
    [
        ("anat/sub-01_seg-gtm_dseg", 0, None),
        ("sub-01_space-T1w_dseg", 0, None),
        ("anat/sub-01_seg-gtm_dseg", 7, "lies on the head"),
        ("anat/sub-01_seg-gtm_dseg", 70, "none of its labels"),
        ("anat/sub-02_seg-gtm_dseg", 0, "Resample it"),
        ("anat/sub-01_space-MNI152NLin6Asym_dseg", 0, "Resample it"),
        ("atlas", 0, "Resample it"),
    ],
)
def test_labels_of_a_larger_anatomical_grid(study, name, shift, message):
    study.pet = study.pet.rename(study.folder / "sub-01_space-T1w_pet.nii.gz")
    (study.folder / "anat").mkdir()
    affine = moved(HALVED, HALVED[:3, :3] @ [-5, -5, -5] + [shift, 0, 0])
    labels = save_image(study.folder / f"{name}.nii", np.pad(finer(study.labels), 5), affine)
    if message:
        assert message in study.refused("--labels", labels, "--reference", 1)
    else:
        assert_right(study, "--labels", labels, "--reference", 1)


@pytest.mark.parametrize("lowest", [0, 6])
def test_shifted_labels_that_stay_on_the_head(tmp_path, rng, lowest):
    anatomy = brain((32, 36, 26))
    labels = np.int16(anatomy.labels)
    labels[15:17, 15:22, 17:19] = 9  # a ventricle
    labels[binary_dilation(labels, iterations=2) & (labels == 0)] = 10  # the scalp
    uptake = np.array([0, 1.2, 0.9, 1, 1.4, 3, 3, 3.5, 3.5, 0, 0.4])
    mean = gaussian_filter(uptake[labels], 0.6) * rng.normal(1, 0.1, labels.shape)
    mean[:, :, :lowest] = 0
    frames = truth.SCHEDULES[14]
    activity = np.float32(mean[..., None] * truth.reference(frames))
    pet = save_image(tmp_path / "sub-01_space-T1w_pet.nii", activity, anatomy.affine)
    save_sidecar(pet.with_suffix(".json"), frames)
    affine = anatomy.affine @ np.linalg.inv(AFFINE) @ HALVED

    def load(values, shift):
        path = tmp_path / "sub-01_space-T1w_dseg.nii"
        return load_scan(pet, labels=save_image(path, finer(values), moved(affine, shift)))

    for kept in (range(11), range(10), [1], [2], [4], [5, 6, 7, 8]):
        load(labels * np.isin(labels, kept), [2, -1, 1])
    for kept in (range(11), range(10)):
        for shift in 12 * np.eye(3):
            with pytest.raises(InputError, match="clearly better once moved"):
                load(labels * np.isin(labels, kept), shift)


def test_matching_extents_do_not_excuse_a_shift_or_another_space(study):
    study.pet = study.pet.rename(study.folder / "sub-01_space-T1w_pet.nii.gz")
    for name, values, affine in (
        ("mask.nii", finer(study.labels), moved(HALVED, [2, 0, 0])),
        ("tpl-MNI305_mask.nii", finer(study.labels), HALVED),
        ("sub-01_space-T1w_mask.nii", study.labels, moved(AFFINE, [0.5, 0, 0])),
    ):
        mask = save_image(study.folder / name, values, affine)
        assert "Resample it" in study.refused("--mask", mask)


def test_a_resampled_reference_of_a_loaded_scan_must_lie_on_the_head(study):
    outside = nib.Nifti1Image(finer(np.uint8(study.labels < 2)), HALVED)
    for mask in (None, study.dseg):
        with pytest.raises(InputError, match="lies on the head"):
            fit_scan("srtm2", load_scan(study.pet, mask=mask), reference=outside)


def test_no_orientation_is_never_guessed(study):
    def save_bare(path, values):
        bare = nib.Nifti1Image(values, None)
        bare.header.set_zooms((2, 2, 3, 1)[: values.ndim])
        nib.save(bare, path)

    save_bare(study.reference, np.uint8(study.labels == 1))
    assert "ref.nii.gz: it has no orientation" in study.refused()
    save_bare(study.pet, study.activity)
    assert_right(study)
    assert not Image.open(only(study.out, "*BPND_mimap.nii.gz")).oriented
    save_image(study.reference, np.uint8(study.labels == 1))
    assert "sub-01_pet.nii.gz has no orientation" in study.refused()


@pytest.mark.parametrize(("unit", "per_mm"), [("meter", 1e-3), ("micron", 1e3)])
def test_the_spatial_unit(study, unit, per_mm):
    affine = np.diag([per_mm] * 3 + [1]) @ AFFINE
    pet = nib.Nifti1Image(study.activity, affine)
    pet.header.set_xyzt_units(unit)
    nib.save(pet, study.pet)
    assert_right(study)
    written = Image.open(only(study.out, "*BPND_mimap.nii.gz"))
    np.testing.assert_allclose(written.affine, AFFINE, atol=1e-4)
    save_image(study.reference, np.uint8(study.labels == 1), affine)
    assert_right(study)


@pytest.mark.parametrize(
    ("kind", "ending"),
    [
        (nib.MGHImage, ".mgz"),
        (nib.MGHImage, ".mgh"),
        (nib.Nifti1Pair, ".hdr"),
        (nib.Nifti1Pair, ".img.gz"),
        (nib.AnalyzeImage, ".img"),
        (nib.Spm2AnalyzeImage, ".img"),
    ],
)
def test_other_formats(study, kind, ending):
    study.pet, study.reference = (study.folder / f"{one}{ending}" for one in ("sub-01_pet", "ref"))
    kind(study.activity, AFFINE).to_filename(study.pet)
    kind(np.uint8(study.labels == 1), AFFINE).to_filename(study.reference)
    assert_right(study)
    written = Image.open(only(study.out, "sub-01_model-SRTM2_meas-BPND_mimap.nii.gz"))
    assert written.oriented == (kind is not nib.AnalyzeImage)
    if written.oriented:
        np.testing.assert_allclose(written.affine, AFFINE, atol=1e-4)
    result = fit_scan("srtm2", nib.load(study.pet), reference=nib.load(study.reference))
    np.testing.assert_allclose(result.image("BPND").get_fdata(), study.bpnd, atol=2e-3)
    voxel_file = study.pet.with_suffix(".img") if ending == ".hdr" else study.pet
    voxel_file.write_bytes(voxel_file.read_bytes()[:300])
    assert "sub-01_pet" in study.refused()


def test_a_series_of_frames(study):
    (folder := study.folder / "frames").mkdir()
    for i, frame in enumerate(np.moveaxis(study.activity, -1, 0), 1):
        nib.save(nib.Nifti1Pair(frame, AFFINE, dtype=np.int16), folder / f"f{i}.img")
    files = sorted(folder.iterdir())
    for source in (files, folder):
        result = fit_scan("srtm2", source, sidecar=study.sidecar, reference=study.reference)
        np.testing.assert_allclose(result.image("BPND").get_fdata(), study.bpnd, atol=2e-3)
    study.sidecar.rename(folder / "timing.json")
    study.pet = folder
    assert_right(study)
    nib.save(nib.Nifti1Pair(study.activity[..., 4], moved(AFFINE, 1)), folder / "f5.img")
    assert "f5.hdr: its grid is not that of" in study.refused()


def save_surface(path, rows, side="CortexLeft", names=()):
    table = nib.gifti.GiftiLabelTable()
    for key, name in enumerate(names):
        table.labels.append(nib.gifti.GiftiLabel(key))
        table.labels[-1].label = name
    arrays = [nib.gifti.GiftiDataArray(row, "label" if names else "none") for row in rows]
    about = nib.gifti.GiftiMetaData(AnatomicalStructurePrimary=side)
    nib.save(nib.GiftiImage(darrays=arrays, labeltable=table, meta=about), path)
    return path


def test_surfaces(study):
    labels, names = np.int32(study.labels.ravel()), ("wall", "low", "mid", "high")
    frames = study.activity.reshape(len(labels), -1).T
    pet = save_surface(study.folder / "sub-01_hemi-L_pet.func.gii", frames)
    atlas = save_surface(study.folder / "atlas.label.gii", [labels], names=names)
    out = study.folder / "out"
    gpukin("fit", "srtm2", pet, "--labels", atlas, "--reference", "low", "-o", out)
    bpnd = nib.load(out / "sub-01_hemi-L_model-SRTM2_meas-BPND_mimap.gii")
    np.testing.assert_allclose(bpnd.agg_data(), study.bpnd.ravel(), atol=2e-3)
    assert bpnd.meta["AnatomicalStructurePrimary"] == "CortexLeft"
    np.testing.assert_allclose(numbers(load_table(only(out, "*kinpar.tsv"))["BPND"])[2], 3, 1e-3)
    save_surface(atlas, [labels], "CortexRight", names)
    with pytest.raises(InputError, match="same hemisphere"):
        load_scan(pet, labels=atlas)
    pet.write_text(pet.read_text().replace(f'Dim0="{len(labels)}"', 'Dim0="999999999"'))
    with pytest.raises(InputError, match="the limit is"):
        load_scan(pet)


@pytest.mark.parametrize(
    "table", ["aseg.ctab", "FreeSurferColorLUT.txt", "home/FreeSurferColorLUT.txt"]
)
def test_freesurfers_lookup_table(study, table, monkeypatch):
    (study.folder / "home").mkdir()
    monkeypatch.setenv("FREESURFER_HOME", str(study.folder / "home"))
    lines = "#No. Label Name: R G B A\n\n0 Unknown 0 0 0 0\n1  Left-A 1 2 3 0\n3\tLeft-C 4 5 6 0\n"
    (study.folder / table).write_text(lines)
    nib.save(nib.MGHImage(study.labels, AFFINE), aseg := study.folder / "aseg.mgz")
    assert load_scan(study.pet, labels=aseg).regions.names == ["Left-A", "2", "Left-C"]
    if table.startswith("home"):
        assert load_scan(study.pet, labels=study.dseg).regions.names == ["1", "2", "3"]


def test_group_names_in_any_script(tmp_path, rng):
    assert len(set(labels_for(["काम", "कम", "Groß", "Группа"]).values())) == 4
    maps = [save_image(tmp_path / f"{i}.nii", rng.random((4, 4, 4)) + 1) for i in range(6)]
    columns = {"participant_id": range(6), "group": ["患者", "対照"] * 3, "結合": maps}
    table = save_table(tmp_path / "maps.tsv", columns)
    gpukin("group", table, "-o", tmp_path / "out", "--permutations", 100)
    assert only(tmp_path / "out", "group-患者Minus対照_meas-結合_stat-t_*")
