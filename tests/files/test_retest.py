"""`gpukin fit --bootstrap`, `gpukin retest` and `gpukin compare`."""

import nibabel as nib
import numpy as np
import pytest

from gpukin import retest_metrics, retest_reliability
from gpukin.retest.comparison import Comparison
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
from validation import truth
from validation.truth import FRAMES


def test_bootstrap_maps_columns_and_report(study, rng):
    save_image(study.pet, np.float32(truth.noisy(FRAMES, study.activity, 0.05, rng)))
    bpnd = study.fit("--bootstrap", 50, "--labels", study.dseg, "--report")
    se, lower, upper = (
        load_image(only(study.out, f"*BPND_desc-{k}_mimap.nii.gz"))
        for k in ("se", "lower", "upper")
    )
    np.testing.assert_array_equal(np.isnan(se), study.labels == 0)
    assert np.all((lower < bpnd) & (bpnd < upper) | (study.labels == 0))
    assert np.mean(se[study.labels == 2]) == pytest.approx(np.std(bpnd[study.labels == 2]), rel=0.3)
    table = load_table(only(study.out, "*kinpar.tsv"))
    assert {"BPND_se", "BPND_mad", "R1_lower", "R1_upper", "failed_replicates"} <= table.keys()
    assert "0 of 6,000 replicates failed" in study.said
    assert "bootstrap standard error of BPND" in only(study.out, "*.html").read_text()
    assert "no valid bootstrap" in study.refused(
        "--bootstrap", 50, "--window", "40:90", model="suvr"
    )


def test_the_papers_table(data, tmp_path):
    gpukin("retest", data / "retest-table" / "dasb_vt.tsv", "-o", tmp_path)
    table = load_table(tmp_path / "retest.tsv")
    assert (table["name"], table["outcome"]) == (["AMY", "MID"], ["VT", "VT"])
    np.testing.assert_allclose(numbers(table["PD"]), [5.84, 5.26], atol=0.005)
    for name, expected in (
        ("WSMSS", [2.0609, 3.9145]),
        ("ICC", [0.94846, 0.97311]),
        ("Var", [38.178, 138.823]),
    ):
        np.testing.assert_allclose(numbers(table[name]), expected, 3e-5)


def test_the_icc_interval_covers(rng):
    values = rng.normal(10, 2, (12, 4000)) + rng.normal(0, 1, (2, 12, 4000))
    found = retest_metrics(*values)
    assert np.mean(found["ICC_lower"] > 0.8) == pytest.approx(0.025, abs=0.008)
    assert np.mean(found["ICC_upper"] < 0.8) == pytest.approx(0.025, abs=0.008)


def rows(*listed):
    names = ("participant_id", "session_id", "name", "VT")
    return dict(zip(names, zip(*(row.split() for row in listed), strict=True), strict=True))


PAIRED = ("01 a X 1", "02 b X 5", "02 a X 3", "01 b X 2")


def test_scans_are_paired_by_participant(tmp_path):
    said = gpukin(
        "retest", save_table(tmp_path / "t.tsv", rows(*PAIRED, "03 a X 9")), "-o", tmp_path
    )
    assert "unpaired, with a session missing: 03" in said
    table = load_table(tmp_path / "retest.tsv")
    assert (table["WSMSS"], table["n"]) == (["1.25"], ["2"])


@pytest.mark.parametrize(
    ("listed", "message"),
    [
        ((*PAIRED, "01 a X 1"), "lines 2 and 6 are duplicates"),
        (("01 a X 1", "01 b X 2"), "at least two subjects"),
        ((*PAIRED, "01 c X 1"), "01 has 3 sessions"),
    ],
)
def test_tables_that_cannot_be_paired(tmp_path, listed, message):
    assert message in refused(
        "retest", save_table(tmp_path / "t.tsv", rows(*listed)), "-o", tmp_path / "o"
    )


def test_maps_give_the_metrics_of_each_voxel(tmp_path, rng):
    values = np.float32(rng.uniform(1, 2, (2, 5, 4, 3, 2)))
    values[0, 1, 0, 0, 0] = np.nan
    names = [
        save_image(tmp_path / f"{i}.nii", v).name for i, v in enumerate(values.reshape(10, 4, 3, 2))
    ]
    table = {"participant_id": [*"abcde"] * 2, "session_id": np.repeat([1, 2], 5), "VT": names}
    gpukin("retest", save_table(tmp_path / "t.tsv", table), "-o", tmp_path / "o")
    icc = load_image(tmp_path / "o" / "retest_meas-VT_desc-ICC_mimap.nii.gz")
    assert icc[3, 1, 1] == pytest.approx(retest_metrics(*values[..., 3, 1, 1])["ICC"])
    assert icc[0, 0, 0] == pytest.approx(
        retest_metrics(*np.delete(values[..., 0, 0, 0], 1, 1))["ICC"]
    )


def test_stability_and_ranks():
    values = np.array([1.0, 1.1, 2, 2.1]).reshape(4, 1, 1, 1) * np.ones((4, 2, 3, 1))
    values[:, 0, 1] *= 1.06  # model 0: unstable at the middle length only
    values[1, 1] *= 1.3  # model 1: less reproducible
    found = Comparison(values, values * [[[[np.nan]], [[1]]]], np.array([[0, 2], [1, 3]]))
    assert found.shortest_stable.tolist() == [[0], [2]]
    assert found.ranks["PD"][:, 0].tolist() == found.ranks["ICC"][:, 0].tolist() == [1, 2]
    np.testing.assert_array_equal(found.ranks["ID"][:, 0], [np.nan, 1])


def test_compare_on_images(tmp_path, rng):
    blood, labels = truth.blood(), np.repeat([1, 2, 3], 20).reshape(3, 4, 5).astype(np.uint8)
    for subject, session in np.ndindex(3, 2):
        stem, vt = (
            tmp_path / f"sub-{subject}_ses-{session}",
            np.array([5, 10, 15]) * (1 + subject / 5),
        )
        curves = truth.measured(FRAMES, 0.4, 0.4 / vt)[labels - 1]
        save_image(f"{stem}_pet.nii.gz", np.float32(truth.noisy(FRAMES, curves, 0.05, rng)))
        save_image(f"{stem}_dseg.nii.gz", labels)
        save_sidecar(stem.with_name(f"{stem.name}_pet.json"), FRAMES, PlasmaFreeFraction=10)
        columns = {"time": blood.time * 60, "AIF": blood.plasma, "whole_blood": blood.whole_blood}
        save_table(stem.with_name(f"{stem.name}_inputfunction.tsv"), columns)
    out, options = tmp_path / "out", ["--labels", "dseg", "--reference", 1, "--lengths", "99,70"]
    gpukin("compare", tmp_path, "-o", out, "--models", "1tc,lega", *options)

    metrics = {
        key: np.array(cells) for key, cells in load_table(out / "compare_metrics.tsv").items()
    }
    assert set(metrics["outcome"]) == {"VT", "BPF", "BPP", "BPND"}
    vt = metrics["outcome"] == "VT"
    assert np.all(numbers(metrics["ICC"][vt]) > 0.95)
    np.testing.assert_array_equal(metrics["ID"][vt] == "n/a", metrics["model"][vt] == "lega")
    fits = load_table(out / "compare_fits.tsv")
    assert np.nanmedian(
        numbers(fits["value"])[np.array(fits["outcome"]) == "BPND"]
    ) == pytest.approx(1.5, 0.05)
    agreement = load_table(out / "compare_agreement.tsv")
    np.testing.assert_allclose(
        numbers(agreement["voxel_mean"]), numbers(agreement["regional"]), 0.02
    )
    assert "Voxels against regions" in (out / "compare.html").read_text()


def test_compare_on_the_real_study(data, tmp_path):
    options = (
        "--models",
        "1tc,logan",
        "--lengths",
        "94,64",
        "--reference",
        "CBL",
        "--weights",
        "weights",
    )
    assert "10 subjects" in gpukin("compare", data / "pbr28", "-o", tmp_path, *options)
    summary = load_table(tmp_path / "compare_summary.tsv")
    assert np.all(numbers(summary["ICC"])[np.array(summary["outcome"]) == "VT"] > 0.7)
    assert len(load_table(tmp_path / "compare_stability.tsv")["name"]) == 3 * 2 * 6


def test_agreement_by_the_analysis_of_variance(rng):
    values = rng.normal(5, 1, 9) + rng.normal([[0], [0.3]], 0.2, (2, 9))
    found = retest_metrics(*values)
    error = np.sqrt(np.sum((values - values.mean(axis=0)) ** 2) / 9)
    change = values[1] - values[0]
    expected = {
        "Mean": values.mean(),
        "Diff": change.mean(),
        "SPD": np.mean(100 * change / values.mean(axis=0)),
        "SEM": error,
        "SDD": 2.7719 * error,
        "SDD_percent": 277.19 * error / values.mean(),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize(
    ("sessions", "wanted"),
    [(("test", "retest"), ()), (("pre", "post"), ()), (("2", "10"), ()), (("b", "a"), ("b", "a"))],
)
def test_the_signed_difference_is_the_retest_minus_the_test(sessions, wanted):
    scans = {"participant_id": ["1", "1", "2", "2"], "session_id": [*sessions] * 2}
    values = [1.0, 2.0, 4.0, 6.0]
    regions = retest_reliability(scans | {"name": ["a"] * 4, "VT": values}, session=wanted)
    assert regions.table()["Diff"] == [1.5]
    assert f"{sessions[1]} minus {sessions[0]}" in regions.summary()[-1]
    maps = [nib.Nifti1Image(np.full((2, 2, 2), one), np.eye(4)) for one in values]
    voxels = retest_reliability(scans | {"VT": maps}, session=wanted)
    np.testing.assert_allclose(voxels.image("VT", "Diff").dataobj, 1.5)
