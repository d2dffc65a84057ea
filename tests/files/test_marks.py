"""The marks of undetermined results, from a fit through its files to `retest`."""

import json

import numpy as np
import pytest

from gpukin import InputError, fit_scan, retest_reliability
from tests.files.study import load_image, load_table, only, save_image


def test_the_files_hold_the_marks_of_the_fit(study, rng):
    study.out = study.folder / "out"
    save_image(study.pet, study.activity * np.float32(rng.normal(1, 0.03, study.activity.shape)))
    options = {"reference": study.reference, "labels": study.dseg, "mask": study.dseg}
    result = fit_scan("srtm", study.pet, report=False, **options)
    result.save(study.out)
    marks = load_image(only(study.out, "*undetermined_mimap.nii.gz")).astype(int)
    sidecar = json.loads(only(study.out, "*undetermined_mimap.json").read_text())
    assert list(sidecar["Bits"]) == ["R1", "k2", "k2a", "k2prime"]
    for name, bit in sidecar["Bits"].items():
        marked = result.image(name, "undetermined").get_fdata()
        np.testing.assert_array_equal(marks & bit != 0, marked)
        assert sidecar["UndeterminedCounts"][name] == marked.sum()

    # Only a curve of the reference's own shape says nothing of k2'.
    marked, is_reference = marks & sidecar["Bits"]["k2prime"] != 0, study.labels == 1
    assert marked[is_reference].mean() > 0.7
    assert marked[study.labels == 3].mean() < 0.1
    assert np.mean(result.image("status").get_fdata()[is_reference] == 0) > 0.7
    assert f"k2prime in {marked.sum()}" in repr(result)
    listed = load_table(only(study.out, "*kinpar.tsv"))["undetermined"]
    assert "k2prime" in listed[0].split(",")
    assert listed[2] == "none"


def test_retest_leaves_out_only_the_undetermined_outcome(rng):
    table = {"participant_id": [*"abcd"] * 2, "session_id": [1] * 4 + [2] * 4, "name": ["X"] * 8}
    table |= {one: rng.uniform(1, 2, 8) for one in ("VT", "k2", "k2a")}
    table |= {"status": ["at-bound"] + ["ok"] * 7}
    table["undetermined"] = ["k2a", "k2a,k4", "n/a", *["none"] * 5]
    result = retest_reliability(table)
    assert result.table()["n"].tolist() == [3, 3, 2]
    assert result.table()["flagged"].tolist() == [1, 1, 2]
    assert "(k2a in 1)" in result.notes[-1]


def test_retest_reads_the_marks_beside_maps(tmp_path, rng):
    table = {"participant_id": [*"abcd"] * 2, "session_id": [1] * 4 + [2] * 4}
    for name in ("VT", "K1", "k3"):
        values = np.float32(rng.uniform(1, 2, (8, 2, 2, 2)))
        paths = [tmp_path / f"s{i}_meas-{name}_mimap.nii.gz" for i in range(8)]
        table[name] = list(map(save_image, paths, values))
    marks = np.zeros((2, 2, 2), np.uint8)
    marks[0, 0, 0] = 2
    save_image(tmp_path / "s3_desc-undetermined_mimap.nii.gz", marks)
    with pytest.raises(InputError, match="needs the Bits"):
        retest_reliability(table)
    (tmp_path / "s3_desc-undetermined_mimap.json").write_text('{"Bits": {"K1": 1, "k3": 2}}')
    result = retest_reliability(table)
    counts = [result.image(name, "n").get_fdata().sum() for name in ("VT", "K1", "k3")]
    assert counts == [32, 32, 31]
