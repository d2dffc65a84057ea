"""A folder after a second run: nothing stale, and nothing of another scan lost."""

import shutil
import subprocess
import sys

import nibabel as nib
import pytest

import gpukin as gk
from tests.files.study import (
    AFFINE,
    Study,
    gpukin,
    load_table,
    numbers,
    only,
    run,
    save_image,
    save_table,
    save_tacs,
)


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def fit_image(study, out, *options, model="srtm2"):
    gpukin("fit", model, study.pet, "--reference", study.reference, "-o", out, *options)


def test_a_rerun_leaves_what_a_first_run_would(study, tmp_path):
    fit_image(study, tmp_path / "twice", "--labels", study.dseg, "--bootstrap", 20)
    for name in ("twice", "once"):
        fit_image(study, tmp_path / name, "--mask", study.dseg, "--no-report")
    assert contents(tmp_path / "twice") == contents(tmp_path / "once")


def test_a_rerun_keeps_other_results_and_the_users_files(study, tmp_path):
    out = tmp_path / "out"
    fit_image(study, out, "--no-report", model="srtm")
    gpukin("fit", "srtm2", study.tacs, "--reference", "Cerebellum", "-o", out, "--no-report")
    (out / "sub-01_model-SRTM2_meas-BPND_desc-smoothed_mimap.nii.gz").write_text("mine")
    before = contents(out)
    fit_image(study, out, "--no-report")
    assert before.items() <= contents(out).items()


def test_a_rerun_keeps_the_earlier_mask_that_it_was_given(study, tmp_path):
    fit_image(study, tmp_path / "out", "--no-report")
    mask = only(tmp_path / "out", "*head_mask.nii.gz")
    fit_image(study, tmp_path / "out", "--no-report", "--mask", mask)
    assert mask.exists()


def table_command(path, out):
    return ["fit", "srtm", path, "--reference", "Cerebellum", "-o", out, "--no-report"]


def swapped(study):
    return study.regions | {"Cortex": study.regions["Putamen"]}


def test_another_table_of_the_same_name_is_refused(study, tmp_path):
    out = tmp_path / "out"
    gpukin(*table_command(save_tacs(tmp_path / "a/tacs.tsv", study.frames, study.regions), out))
    before = contents(out)
    other = save_tacs(tmp_path / "b/tacs.tsv", study.frames, swapped(study))
    code, _, errors = run(*table_command(other, out))
    assert code == 1
    assert "another tacs.tsv" in errors
    assert contents(out) == before


def test_an_input_that_was_moved_or_corrected_is_the_same_input(study, tmp_path):
    out = tmp_path / "out"
    gpukin(*table_command(save_tacs(tmp_path / "a/tacs.tsv", study.frames, study.regions), out))
    shutil.move(tmp_path / "a", tmp_path / "b")
    gpukin(*table_command(tmp_path / "b/tacs.tsv", out))
    gpukin(*table_command(save_tacs(tmp_path / "b/tacs.tsv", study.frames, swapped(study)), out))
    assert numbers(load_table(only(out, "*.tsv"))["BPND"])[1] == pytest.approx(3, rel=0.01)


def test_images_in_memory_are_told_apart_by_their_values(study, tmp_path):
    def save(values, **options):
        given = {"sidecar": study.sidecar, "reference": study.reference, "report": False}
        image = nib.Nifti1Image(values, AFFINE)
        gk.fit_scan("srtm", image, **given, **options).save(tmp_path / "out")

    save(study.activity)
    save(study.activity, mask=study.reference)
    with pytest.raises(gk.InputError, match="would replace"):
        save(2 * study.activity)


def test_identical_runs_started_together_all_finish(study, tmp_path):
    options = ["--reference", study.reference, "--no-report", "--backend", "numpy"]
    command = [sys.executable, "-m", "gpukin", "fit", "srtm2", study.pet, *options]
    runs = [subprocess.Popen([*command, "-o", tmp_path / "shared"]) for _ in range(3)]
    assert [one.wait() for one in runs] == [0, 0, 0]
    gpukin(*command[3:], "-o", tmp_path / "alone")
    assert contents(tmp_path / "shared") == contents(tmp_path / "alone")


def test_retest_leaves_no_earlier_map_and_never_replaces_its_table(study, tmp_path, rng):
    ids = {"participant_id": [1, 1, 2, 2, 3, 3], "session_id": ["a", "b"] * 3}
    maps = [save_image(tmp_path / f"{i}.nii", 1 + rng.random((3, 3, 3))) for i in range(6)]
    out = tmp_path / "out"
    gpukin("retest", save_table(tmp_path / "maps.tsv", ids | {"VT": maps}), "-o", out)
    regions = ids | {"name": ["Putamen"] * 6, "VT": rng.random(6)}
    table = save_table(tmp_path / "retest.tsv", regions)
    gpukin("retest", table, "-o", out, "--no-report")
    assert sorted(contents(out)) == ["retest.json", "retest.tsv"]
    assert "would replace this input" in run("retest", table, "-o", tmp_path, "--no-report")[2]
    assert list(load_table(table)) == list(regions)


def test_group_leaves_no_map_of_an_earlier_group(tmp_path, rng):
    maps = [save_image(tmp_path / f"{i}.nii", 1 + rng.random((3, 3, 3))) for i in range(8)]
    columns = {"participant_id": range(8), "task": maps}
    for groups, out in (("AAAABBBB", "twice"), ("CCCCCCCC", "twice"), ("CCCCCCCC", "once")):
        table = save_table(tmp_path / "maps.tsv", columns | {"group": groups})
        gpukin("group", table, "-o", tmp_path / out, "--no-report", "--permutations", 100)
    assert contents(tmp_path / "twice") == contents(tmp_path / "once")
