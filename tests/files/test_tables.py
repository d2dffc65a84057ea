"""Tables of curves and of subjects, merged regions, and frames of weight 0."""

import zipfile

import numpy as np
import pytest

from gpukin import InputError, fit_scan, load_scan
from gpukin.io.subjects import Subjects
from gpukin.io.tacs import read_tacs, read_weights
from gpukin.io.units import in_becquerels
from tests.files.study import save_image, save_sidecar, save_table, save_tacs
from validation import truth
from validation.truth import FRAMES

COUNT = len(FRAMES)


def bpnd(scan, **options):
    table = fit_scan("srtm", scan, backend="numpy", **options).table()
    return dict(zip(table["name"], table["BPND"], strict=True))


def rewrite(study, columns):
    return save_tacs(study.tacs, FRAMES, columns)


def test_bookkeeping_by_name_and_by_content(study, rng):
    named = ("Weights", "Total counts", "DecayCorrectionFactor", "Putamen_sd", "x [min]", "trues")
    columns = {name: rng.uniform(1, 1e6, COUNT) for name in named}
    columns |= {"a": np.arange(COUNT), "b": FRAMES.mid.round(2), "c": FRAMES.duration * 60}
    columns |= {"d": FRAMES.end * 60 + 35, "e": [370] * COUNT, "PET": ["ab_1"] * COUNT}
    odd = ("mid", "Total", "reference", "voxel1", "Putamen (L)", "ant_ci", "Dura")
    regions = study.regions | dict.fromkeys(odd, study.curves[2]) | {"empty": np.zeros(COUNT)}
    scan = load_scan(rewrite(study, columns | regions))
    assert scan.regions.names == list(regions)
    assert ", ".join(columns) in scan.notes[0]


@pytest.mark.parametrize("has_start", [True, False])
def test_kinfitr_tables(study, has_start):
    timing = {"Times [min]": FRAMES.mid, "Weights": FRAMES.end, "Duration [min]": FRAMES.duration}
    timing |= {"StartTime [min]": FRAMES.start} if has_start else {}
    columns = {name: np.r_[0, values] for name, values in (timing | study.regions).items()}
    table = read_tacs(save_table(study.tacs, columns))
    assert table.names == list(study.regions)
    np.testing.assert_allclose(table.start, FRAMES.start * 60, atol=1e-9)
    np.testing.assert_allclose(read_weights(study.tacs), FRAMES.end)


def test_the_headers_units_count(study):
    reference, cortex, putamen = study.regions.values()
    columns = {"ref [nCi/cc]": reference / 37, "Cortex_kBq_ml": cortex / 1e3, "P (Bq/mL)": putamen}
    scan = load_scan(rewrite(study, columns))
    assert scan.sidecar.units == "nCi/cc"
    assert "not the sidecar's Bq/mL" in scan.notes[0]
    found = bpnd(scan, reference="ref [nCi/cc]")
    assert (found["Cortex"], found["P"]) == pytest.approx((1, 3), 0.01)


@pytest.mark.parametrize(
    ("headers", "message"),
    [
        (("a [kBq/mL]", "b", "c"), "kBq/mL and the sidecar Bq/mL"),
        (("a [Bq/mL]", "b [kBq/mL]", "c"), "unit of c is unclear"),
        (("a [Bq/mL]", "b [SUV]", "c [Bq/mL]"), "SUV, which cannot be converted"),
    ],
)
def test_unclear_units_are_refused(study, headers, message):
    with pytest.raises(InputError, match=message):
        load_scan(rewrite(study, dict(zip(headers, study.regions.values(), strict=True))))


def sides(study, left="Left-Cb", right="Right-Cb"):
    """Their mean is the reference if the left has three times the volume."""
    curve = study.curves[1]
    return rewrite(study, {"Putamen": study.curves[3], left: 0.9 * curve, right: 1.3 * curve})


def volumes(path):
    return save_table(path, {"volume-mm3": [3, 1, 9], "name": ["Left-Cb", "Right-Cb", "Putamen"]})


def test_columns_count_equally_without_volumes(study):
    pair = "Left-Cb", "Right-Cb"
    volumes(study.folder / "sub-02_morph.tsv")
    result = fit_scan("srtm", sides(study, *pair), reference=list(pair), backend="numpy")
    assert result.table()["BPND"][0] == pytest.approx(4 / 1.1 - 1, 0.01)
    assert "count equally" in result.notes[0]


@pytest.mark.parametrize("place", ["sub-01/pet/sub-01_desc-gtmseg", "sub-01/anat/sub-01", "other"])
def test_columns_are_weighted_by_volume(study, place):
    study.tacs = study.folder / "sub-01" / "pet" / "sub-01_seg-gtm_tacs.tsv"
    path = volumes(study.folder / f"{place}_morph.tsv")
    scan = load_scan(sides(study), volumes=path if place == "other" else None)
    assert bpnd(scan, reference="Left-Cb,Right-Cb")["Putamen"] == pytest.approx(3, 0.01)


def test_a_regions_file_for_a_table(study):
    volumes(study.folder / "sub-01_morph.tsv")
    columns = {"name": ["Cb", "All", "All"], "members": ["Left-Cb, Right-Cb", "Putamen", "Left-Cb"]}
    scan = load_scan(sides(study), regions=save_table(study.folder / "r.tsv", columns))
    assert bpnd(scan, reference="cb")["All"] == pytest.approx((9 * 4 + 3 * 0.9) / 12 - 1, 0.02)
    np.testing.assert_array_equal(scan.mean, load_scan(study.tacs).mean)
    for name, members, message in (("Putamen", "Left-Cb", "already"), ("X", "Lft-Cb", "Left-Cb")):
        path = save_table(study.folder / "r.tsv", {"name": [name], "members": [members]})
        with pytest.raises(InputError, match=message):
            load_scan(study.tacs, regions=path)


def test_a_regions_file_for_labels(study):
    path = save_table(study.folder / "r.tsv", {"name": ["Ref", "Both"], "members": ["1", "2,3"]})
    scan = load_scan(study.pet, labels=study.dseg, regions=path)
    np.testing.assert_allclose(
        scan.regions.curves[-1], study.activity[study.labels > 1].mean(0), 1e-5
    )
    assert bpnd(scan, reference="Ref", high_binding="Both")["3"] == pytest.approx(3, 0.01)
    assert "Give --labels" in study.refused("--regions", path)


def test_real_volumes(data):
    folder = data / "awkward" / "ds004869"
    scan = load_scan(folder / "sub-26_ses-test_desc-preproc_seg-gtm_tacs.tsv")
    result = fit_scan("suvr", scan, reference="Left-Putamen,Left-Caudate", window=(40, 90))
    curves = dict(zip(scan.regions.names, result.scan.regions.curves, strict=True))
    expected = (2745 * curves["Left-Putamen"] + 3429 * curves["Left-Caudate"]) / (2745 + 3429)
    np.testing.assert_allclose(result.scan.reference.values, expected)


def without(study, frames):
    weights = np.ones(COUNT)
    weights[frames] = 0
    rewrite(study, {name: np.where(weights, one, np.nan) for name, one in study.regions.items()})
    return weights


@pytest.mark.parametrize("frames", [[0], [4], [12, 13], [COUNT - 1]])
@pytest.mark.parametrize("model", ["srtm2", "mrtm2", "logan-ref"])
def test_frames_of_weight_0_may_be_missing(study, model, frames):
    options = {"reference": "Cerebellum", "backend": "numpy"}
    whole = load_scan(study.tacs)
    options["weights"] = without(study, frames)
    result = fit_scan(model, study.tacs, **options)
    expected = fit_scan(model, whole, **options).table()["BPND"]
    np.testing.assert_allclose(result.table()["BPND"][1:], expected[1:], 0.01)
    assert "bridged" in result.notes[0]
    with pytest.raises(InputError, match=f"frame {frames[0] + 1} has no value"):
        fit_scan(model, result.scan, reference="Cerebellum")


def test_a_missing_frame_beside_blood_in_an_image_and_in_given_values(study):
    weights = np.where(np.arange(COUNT) == 12, 0, 1)
    study.activity[..., 12] = np.nan
    save_image(study.pet, study.activity)
    mask = save_image(study.folder / "mask.nii", np.uint8(study.labels > 0))
    reference = np.where(weights, study.curves[1], np.nan)
    found = bpnd(study.pet, mask=mask, labels=study.dseg, reference=reference, weights=weights)
    assert found["3"] == pytest.approx(3, 0.01)

    blood = truth.blood()
    columns = {"time": blood.time * 60, "AIF": blood.plasma, "whole_blood": blood.whole_blood}
    rewrite(study, {"a": np.where(weights, truth.measured(FRAMES, 0.4, 0.04), np.nan)})
    save_sidecar(study.sidecar, FRAMES)
    scan = load_scan(study.tacs, blood=save_table(study.folder / "inputfunction.tsv", columns))
    result = fit_scan("1tc", scan, weights=weights, backend="numpy")
    assert result.table()["VT"] == pytest.approx([10], 0.01)


def test_the_whole_uptake_is_not_bridged(study):
    weights = without(study, np.flatnonzero(FRAMES.end < 10))
    with pytest.raises(InputError, match="too long a stretch"):
        bpnd(study.tacs, reference="Cerebellum", weights=weights)


def test_a_workbook_is_called_one(study):
    with zipfile.ZipFile(study.tacs, "w") as file:
        file.writestr("xl/workbook.xml", "")
    assert "workbook" in study.refused(source=study.tacs)
    (old := study.folder / "old.xls").write_bytes(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1")
    with pytest.raises(InputError, match="workbook"):
        Subjects.of(old)


@pytest.mark.parametrize("header", ["gruop", "Groups", "grp", "group_name", "filp", "flipped"])
def test_a_misspelt_column_of_subjects_is_refused(header):
    subjects = Subjects.of({"participant_id": ["a"], header: ["x"]})
    with pytest.raises(InputError, match=f"column {header} is not known"):
        subjects.name_unused("group", "flip")


def test_other_columns_of_subjects_are_named():
    subjects = Subjects.of({"subject": ["a"], "Group": ["x"], "age_group": [3], "sex": ["f"]})
    assert subjects.name_unused("group", "flip") == ["These columns are not used: age_group, sex."]


@pytest.mark.parametrize(("unit", "becquerels"), [("MBq/L", 1e3), ("kBq/l", 1), ("uCi/L", 37)])
def test_units_per_litre(unit, becquerels):
    assert in_becquerels(unit) == pytest.approx(becquerels)
