"""What blood files mean: their decay reference, vessel, units, and rows and columns of no use."""

import json

import numpy as np
import pytest

from gpukin import InputError, load_scan
from gpukin.blood.prepare import prepare_blood
from gpukin.blood.samples import Recording, Series
from gpukin.io.blood_files import read_blood
from gpukin.io.units import is_suv
from tests.files.study import only, save_sidecar, save_tacs
from tests.files.test_blood import MANUAL, TACS, VT, Arterial
from validation import truth
from validation.truth import FRAMES

DECAY = np.log(2) / truth.HALF_LIFE / 60  # per second
ACTIVITIES = ("plasma_radioactivity", "whole_blood_radioactivity")
FRACTION = "metabolite_parent_fraction"


@pytest.fixture
def scan(tmp_path):
    return Arterial(tmp_path)


def scaled(columns, factor):
    return columns | {name: columns[name] * factor for name in ACTIVITIES}


def assert_right(scan, *options, **named):
    np.testing.assert_allclose(scan.fit("--delay", 0, *options, **named), VT, 0.015)


def settings(scan):
    return json.loads(only(scan.out, "*kinpar.json").read_text())["Settings"]


@pytest.mark.parametrize("injection", [165, -300])
@pytest.mark.parametrize("reference", ["time zero", "injection", "unstated"])
def test_blood_is_decay_corrected_to_time_zero(scan, injection, reference):
    factor = np.exp(DECAY * injection)
    tacs, fields = {
        "time zero": (TACS * factor, {"ImageDecayCorrectionTime": 0}),
        "injection": (TACS, {"ImageDecayCorrectionTime": injection}),
        "unstated": (TACS * factor, {}),
    }[reference]
    scan.save_scan(FRAMES, tacs, InjectionStart=injection, **fields)
    scan.columns = scaled(scan.columns, factor) | {"time": MANUAL + injection}
    assert_right(scan)
    assert settings(scan)["blood decay"] == "timezero"


def test_other_decay_references_are_declared(scan):
    assert_right(scan)
    assert "blood decay" not in settings(scan)
    fields = {"InjectionStart": 165, "ImageDecayCorrectionTime": 165}
    scan.save_scan(FRAMES, TACS, **fields)
    scan.columns["time"] = MANUAL + 165
    assert_right(scan, "--blood-decay", "injection")
    scan.columns = scaled(scan.columns, np.exp(-DECAY * MANUAL))
    assert_right(scan, "--blood-decay", "uncorrected")
    assert settings(scan)["blood decay"] == "uncorrected"
    scan.save_scan(FRAMES, TACS, TracerRadionuclide="n/a", **fields)
    for declared in ("timezero", "uncorrected"):
        assert "radionuclide is unknown" in scan.refused("--blood-decay", declared)


def test_each_run_has_its_own_time_zero(scan):
    split = 22
    start = FRAMES.start[split] * 60
    paths, blood = [], []
    for run, frames, zero in ((1, slice(split), 0), (2, slice(split, None), start)):
        factor = np.exp(-DECAY * zero)
        regions = dict(zip("ABC", TACS[:, frames] * factor, strict=True))
        name = f"sub-02_run-{run}"
        paths.append(save_tacs(scan.folder / f"{name}_tacs.tsv", FRAMES[frames], regions, -zero))
        fields = {"InjectionStart": -zero, "ImageDecayCorrectionTime": 0}
        starts = (FRAMES.start[frames] * 60 - zero).tolist()
        save_sidecar(
            scan.folder / f"{name}_pet.json", FRAMES[frames], FrameTimesStart=starts, **fields
        )
        seconds = MANUAL[start > MANUAL] if run == 1 else MANUAL[start <= MANUAL]
        columns = scaled(scan.sampled(seconds), 1000 * factor) | {"time": seconds - zero}
        saved = scan.save_blood("manual", columns, "Bq/mL")
        blood.append(saved.rename(scan.folder / f"{name}_recording-manual_blood.tsv"))
    joined = load_scan(paths, blood=blood).blood.prepared.blood
    np.testing.assert_allclose(joined.plasma, 1000 * truth.plasma(MANUAL / 60), 1e-6, 1e-6)


def test_blood_timed_from_the_injection_on_a_later_clock_is_refused(scan):
    scan.save_scan(FRAMES, TACS, InjectionStart=-600)
    assert "count from the injection" in scan.refused("--delay", 0)


@pytest.mark.parametrize("padded_times", [[0, 0, 0], [6600, 7200, 7800], ["n/a"] * 3])
def test_repeated_rows_and_trailing_zeros_are_harmless(scan, padded_times):
    expected = scan.fit("--delay", 0)
    rows = np.r_[:40, 39 : len(MANUAL), 50]
    scan.columns[FRACTION][0] = 0
    scan.columns = {name: [*cells[rows], 0, 0, 0] for name, cells in scan.columns.items()}
    scan.columns["time"][-3:] = padded_times
    np.testing.assert_allclose(scan.fit("--delay", 0), expected, 1e-6)


def test_replicates_are_averaged_only_if_they_agree(scan):
    def read(values):
        columns = {"time": [0, 60, 60, 120], "plasma_radioactivity": values}
        return read_blood(scan.save_blood("manual", columns), 0, None).recording.plasma.values

    np.testing.assert_allclose(read([0, 98, 102, 50]), [0, 100, 50])
    with pytest.raises(InputError, match="give each time one value"):
        read([0, 60, 102, 50])


def test_zeros_after_an_autosampler_stops_are_not_samples(scan):
    seconds = np.arange(400)
    whole = truth.whole_blood(seconds / 60) * (seconds < 300) * (seconds != 50)
    sampler = scan.save_blood("autosampler", {"time": seconds, ACTIVITIES[1]: whole})
    assert_right(scan, "--blood", sampler)


def test_the_real_file_that_ends_in_zeros(data):
    path = only(data / "awkward" / "ds005619", "*blood.tsv")
    blood = prepare_blood([read_blood(path, 0, "Bq/mL").recording]).blood
    assert blood.time[-1] == pytest.approx(120.02)
    assert blood.plasma[-1] == pytest.approx(853.743 * 0.378253, rel=1e-5)


def venous_samples(scan):
    columns = scaled(scan.sampled(np.array([45, 250, 900, 2000, 5000])), 0.5)
    return columns | {FRACTION: columns[FRACTION] * 0.8}


@pytest.mark.parametrize(
    ("label", "prefix", "fields"),
    [
        ("venous", "", {}),
        ("other", "venous_", {}),
        ("other", "", {"SamplingSite": "antecubital vein"}),
        ("other", "", {ACTIVITIES[0]: {"Units": "kBq/mL", "Description": "In venous plasma"}}),
    ],
)
def test_venous_samples_are_left_out(scan, label, prefix, fields):
    expected = scan.fit("--delay", 0)
    columns = {
        prefix + name if name in ACTIVITIES else name: cells
        for name, cells in venous_samples(scan).items()
    }
    scan.fields = fields
    venous = scan.save_blood(label, columns)
    scan.fields = {"Comment": "Arterial samples; injected through a venous catheter"}
    np.testing.assert_allclose(scan.fit("--delay", 0, "--blood", venous), expected)
    assert f"venous samples of {venous.name} are left out" in scan.said


def test_venous_samples_alone_need_accepting(scan):
    scan.fields = {"BloodType": "arterialized venous"}
    assert "--accept venous" in scan.refused()
    assert_right(scan, "--accept", "venous")


def test_a_venous_parent_fraction_is_neither_used_nor_dropped_silently(scan):
    venous = scan.save_blood("venous", {"time": MANUAL, FRACTION: scan.columns.pop(FRACTION)})
    assert "venous parent fraction" in scan.refused("--blood", venous)
    assert_right(scan, "--blood", venous, "--accept", "venous")


def test_only_the_autosampler_says_whether_it_is_dispersion_corrected(scan):
    seconds = np.arange(240)
    columns = {"time": seconds, ACTIVITIES[1]: truth.whole_blood(seconds / 60)}
    scan.columns = scan.sampled(MANUAL[(MANUAL % 30 == 0)])

    def sampler(own, manual):
        scan.fields = own
        path = scan.save_blood("autosampler", columns)
        scan.fields = {"DispersionCorrected": manual}
        return "--delay", 0, "--blood", path

    corrected = sampler({"DispersionCorrected": True}, False)
    assert "autosampler_blood.tsv: DispersionCorrected" in scan.refused(
        *corrected, "--dispersion", 5
    )
    raw = sampler({"DispersionCorrected": False, "DispersionConstant": 5}, True)
    given = scan.fit(*raw, "--dispersion", 5, column="K1")
    np.testing.assert_allclose(scan.fit(*raw, column="K1"), given)
    assert not np.allclose(scan.fit(*raw, "--dispersion", 0, column="K1"), given, 1e-3)


def test_an_autosampler_is_calibrated_by_the_manual_samples(scan):
    seconds = np.arange(600)
    noise = np.random.default_rng(0).normal(1, 0.03, len(seconds))
    whole = 1.3 * noise * truth.whole_blood(seconds / 60)
    sampler = scan.save_blood("autosampler", {"time": seconds, ACTIVITIES[1]: whole})
    scan.columns = scan.sampled(MANUAL[(MANUAL % 30 == 0)])
    assert_right(scan, "--blood", sampler)
    assert "is scaled to match" in scan.said


def test_exponentials_are_refused_for_a_bolus_and_infusion():
    time = np.r_[0:10:0.25, 10:91:5]
    plasma = truth.plasma(time) * np.exp(-0.2 * time) + 0.5 * time
    with pytest.raises(InputError, match="only a fast bolus"):
        prepare_blood([Recording(parent_plasma=Series(time, plasma))], input_fit="exponentials")


def test_exponentials_follow_the_tail_after_an_autosampler(data):
    path = data / "pbr28" / "sub-rbqc_ses-1_inputfunction.tsv"
    recordings = [read_blood(path, 0, None).recording]
    lines, fitted = (
        prepare_blood(recordings, input_fit=method).blood
        for method in ("interpolate", "exponentials")
    )
    area = np.trapezoid(lines.plasma, lines.time)
    assert np.trapezoid(fitted.plasma, fitted.time) == pytest.approx(area, rel=0.05)


def test_an_ambiguous_free_fraction_gives_no_bpf(scan):
    scan.fields = {"PlasmaFreeFraction": 0.1}
    np.testing.assert_allclose(scan.fit("--reference", "A", column="BPP")[1:], [5, 15], 0.02)
    assert "BPF" not in only(scan.out, "*kinpar.tsv").read_text()
    assert "BPF needs --free-fraction" in scan.said
    settled = scan.fit("--reference", "A", "--free-fraction", 0.1, column="BPF")
    np.testing.assert_allclose(settled[1:], [50, 150], 0.02)


@pytest.mark.parametrize(
    ("header", "scale"),
    [("ParentFrac", 1), ("fraction_intact", 1), ("% parent", 100), ("Unchanged fraction (%)", 100)],
)
def test_unmistakable_names_of_the_parent_fraction_are_read(scan, header, scale):
    scan.columns[header] = scale * scan.columns.pop(FRACTION)
    assert_right(scan)


@pytest.mark.parametrize(
    ("header", "change"),
    [
        ("PF", lambda f: f),
        ("x1", lambda f: f * np.random.default_rng(0).normal(1, 0.02, len(f))),
        ("HPLC", lambda f: np.where(np.isin(MANUAL, [300, 1200, 3600]), 100 * f, np.nan)),
        ("metabolites", lambda f: 1 - f),
        ("Cpl_metabcorr", lambda f: truth.plasma(MANUAL / 60)),
    ],
)
def test_a_column_that_may_be_the_parent_fraction_is_named(scan, header, change):
    scan.fields = {"MetaboliteAvail": True}
    scan.columns[header] = change(scan.columns.pop(FRACTION))
    said = scan.refused()
    assert f"Column {header} of" in said
    assert "--accept parent-column" in said


def test_other_columns_are_no_parent_fraction(scan):
    fraction = scan.columns.pop(FRACTION)
    scan.columns[ACTIVITIES[0]] *= fraction
    scan.columns |= {
        "hplc_recovery_fractions": 0.8 + 0.2 * fraction,
        "metabolite_polar_fraction": 0.03 * (1 - fraction),
        "hematocrit": np.full(len(MANUAL), 0.42),
        "decay_factor": np.exp(-DECAY * MANUAL),
        "glucose": 70 + 30 * fraction,
        "sample": np.arange(len(MANUAL)),
        "remark": ["ok"] * len(MANUAL),
    }
    assert_right(scan)


@pytest.mark.parametrize("unit", ["SUV", "SUVbw", "g/mL", "g/cc", "GML", "{SUVbw}g/ml", "g ml-1"])
def test_spellings_of_suv(unit):
    assert is_suv(unit)
    assert not any(map(is_suv, ["Bq/mL", "SUVR", "mg/mL", "s", "%", None]))


@pytest.mark.parametrize(
    ("tissue", "tissue_scale", "blood", "blood_scale"),
    [
        ("g/mL", 1 / 5000, "kBq/mL", 1),
        ("SUV", 1 / 5000, None, 1),
        ("n/a", 1 / 5000, "Bq/mL", 1000),
        ("Bq/mL", 1 / 5000, "kBq/mL", 1),
        ("kBq/mL", 1 / 1000, "SUV", 1 / 5),
        ("Bq/mL", 1, None, 1 / 5),
    ],
)
def test_suv_beside_becquerels_is_refused(scan, tissue, tissue_scale, blood, blood_scale):
    scan.save_scan(FRAMES, TACS * tissue_scale, Units=tissue)
    scan.columns = scaled(scan.columns, blood_scale)
    assert "--accept units" in scan.refused(unit=blood)


def test_both_in_suv(scan):
    scan.save_scan(FRAMES, TACS / 5000, Units="g/mL")
    scan.columns = scaled(scan.columns, 1 / 5)
    assert_right(scan, unit="SUVbw")
    assert_right(scan, "--blood-units", "SUV", unit=None)


def test_files_share_one_unit_even_if_the_scan_states_none(scan):
    scan.save_scan(FRAMES, TACS / 1000, Units="n/a")
    whole = {"time": MANUAL, ACTIVITIES[1]: 1000 * scan.columns.pop(ACTIVITIES[1])}
    assert_right(scan, "--blood", scan.save_blood("whole", whole, "Bq/mL"))
