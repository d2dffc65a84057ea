"""SUV: units, decay, and where the dose and the body weight come from."""

import json

import numpy as np
import pytest

import gpukin as gk
from tests.files.study import (
    gpukin,
    load_image,
    load_table,
    numbers,
    only,
    save_image,
    save_sidecar,
    save_table,
    save_tacs,
)
from validation import truth

LATE = gk.Frames([60], [10])
DOSE = {"InjectedRadioactivity": 350, "InjectedRadioactivityUnits": "MBq"}
FIELDS = {"TracerRadionuclide": "F18", "ImageDecayCorrectionTime": 0, "BodyWeight": 70} | DOSE
"""With these, 10 kBq/mL at the injection is an SUV of 2."""
LEFT = 0.5 ** (60 / 109.77)  # of the activity, at the start of the late scan
FROM_SCAN_START = {"FrameTimesStart": [0], "InjectionStart": -3600}


def suv(folder, value, fields, **options):
    table = save_tacs(
        folder / "sub-01_tacs.tsv", LATE, {"liver": [value]}, fields.get("InjectionStart") or 0
    )
    save_sidecar(folder / "sub-01_pet.json", LATE, **FIELDS | fields)
    return gk.fit_scan("suv", table, backend="numpy", **options).table()["SUV"][0]


def test_the_model_is_a_mean_over_the_window(backend, rng):
    frames, tacs = truth.FRAMES, rng.uniform(1, 9, (5, 33))
    model = gk.SUV(frames, window=(40, 70), body_weight=80, injected_dose=200, becquerels=1000)
    time = frames.duration * ((frames.mid >= 40) & (frames.mid <= 70))
    expected = tacs @ time / time.sum() / (200_000 / 80_000)  # kBq/mL over kBq/g
    np.testing.assert_allclose(model.fit(tacs, backend)["SUV"], expected, 1e-5)


@pytest.mark.parametrize(
    ("value", "fields"),
    [
        (1e4, {}),
        (10, {"Units": "kBq/mL"}),
        (1e4 / 37, {"Units": "nCi/cc"}),
        (1e4, {"InjectedRadioactivity": 350 / 37, "InjectedRadioactivityUnits": "mCi"}),
        (1e4, {"InjectedRadioactivityUnits": "kBq", "RadionuclideTotalDose": 3.5e8}),
        (1e4, {"BodyWeight": None, "PatientWeight": 70}),
        (1e4, {"BodyWeight": 70 / 0.45359237, "BodyWeightUnits": "lbs"}),
        (1e4, {"BodyWeight": 25, "BodyWeightUnits": "g", "InjectedRadioactivity": 0.125}),
        (1e4 * LEFT, {"ImageDecayCorrectionTime": 3600}),
        (1e4 * LEFT, FROM_SCAN_START),
        (1e4 * 0.5 ** (65 / 109.77), {"ImageDecayCorrected": False}),
        (2, {"Units": "g/mL", "BodyWeight": None, "ImageDecayCorrectionTime": 3600}),
    ],
)
def test_every_way_to_state_one_scan(tmp_path, value, fields):
    assert suv(tmp_path, value, fields) == pytest.approx(2, 1e-3)


def test_options_come_before_the_sidecar(tmp_path):
    assert suv(tmp_path, 1e4, {}, body_weight=35, injected_dose=700) == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"BodyWeight": None}, "--body-weight"),
        ({"BodyWeight": 70_000}, "70000 kg is not plausible"),
        ({"InjectedRadioactivity": None}, "--injected-dose"),
        ({"InjectedRadioactivityUnits": "kBq"}, "no one plausible dose"),
        ({"InjectedRadioactivityUnits": None}, "with no unit"),
        ({"RadionuclideTotalDose": 3.5e7}, "no one plausible dose"),
        ({"Units": None}, "unit is not stated"),
        ({"Units": "kBq/mL"}, "--accept suv"),
        (FROM_SCAN_START | {"ImageDecayCorrectionTime": None}, "changes SUV by 46%"),
        ({"DecayCorrection": "START", "ScanStart": 3600}, "the check sidecar"),
    ],
)
def test_refusals(tmp_path, fields, words):
    with pytest.raises(gk.InputError, match=words):
        suv(tmp_path, 1e4, fields)


def test_static_and_dynamic_images(study):
    save_sidecar(study.sidecar, study.frames, **DOSE)
    assert "--window" in study.refused("--body-weight", 70, model="suv")
    options = "--body-weight", 70, "--window", "40:90", "--labels", study.dseg
    gpukin("fit", "suv", study.pet, *options, "-o", study.folder / "dynamic")
    late = study.frames.within((40, 90))
    mean = np.average(study.activity[..., late], -1, study.frames.duration[late])
    static = save_image(study.folder / "static.nii.gz", np.float32(mean))
    save_sidecar(study.folder / "static.json", LATE, **FIELDS)
    gpukin("fit", "suv", static, "-o", study.folder / "static")
    for name in ("dynamic", "static"):
        found = load_image(only(study.folder / name, "*meas-SUV_mimap.nii.gz"))
        np.testing.assert_allclose(found[study.labels > 0], mean[study.labels > 0] / 5000, 1e-5)


def test_a_study_takes_weights_from_its_tables_and_notices_a_change(tmp_path):
    raw, out = tmp_path / "raw", tmp_path / "out"
    for subject in ("01", "02"):
        stem = f"sub-{subject}/ses-a/pet/sub-{subject}_ses-a"
        save_sidecar(raw / f"{stem}_pet.json", LATE, **FIELDS | {"BodyWeight": None})
        save_tacs(tmp_path / f"prep/{stem}_tacs.tsv", LATE, {"liver": [1e4]})
    (raw / "dataset_description.json").write_text(json.dumps({"Name": "x"}))

    def fitted():
        options = "--model", "suv", "--derivatives", tmp_path / "prep", "--no-report"
        gpukin("bids", raw, out, "participant", *options)
        gpukin("bids", raw, out, "group", "--no-report")
        return numbers(load_table(out / "group_kinpar.tsv")["SUV"])

    save_table(
        raw / "participants.tsv", {"participant_id": ["sub-02", "sub-01"], "weight": [35, 70]}
    )
    np.testing.assert_allclose(fitted(), [2, 1], 1e-6)
    save_table(raw / "sub-02/sub-02_sessions.tsv", {"session_id": ["ses-a"], "weight (g)": [105e3]})
    np.testing.assert_allclose(fitted(), [2, 3], 1e-6)
