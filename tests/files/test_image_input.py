"""An input from the image or from a population, against curves from an ODE solver."""

import json
from functools import cache

import numpy as np
import pytest

from gpukin import InputError, compare_models, fit_scan, load_scan
from tests.files.study import (
    gpukin,
    load_table,
    numbers,
    only,
    refused,
    save_image,
    save_sidecar,
    save_table,
    save_tacs,
)
from validation import truth

FRAMES = truth.schedule((18, 5), (3, 10), (3, 60), (11, 300))
LATE = FRAMES.start >= 29.9
TISSUES = {  # K1, k2, k3, VB, and the delay in seconds
    "Brain": (0.1, 0.14, 0.07, 0.04, 5),
    "Tumour": (0.25, 0.4, 0.12, 0.08, 12),
    "Leg": (0.04, 0.2, 0.03, 0.02, 33),
}
K1, K2, K3, VB, DELAY = np.array([*TISSUES.values()]).T
KI = K1 * K3 / (K2 + K3)
SAMPLED = np.array([5.0, 10, 20, 40, 58])


def fraction(time):
    return np.interp(time, [0, *SAMPLED], [1, 0.8, 0.65, 0.5, 0.4, 0.35])


def whole_means(delay):
    times = FRAMES.start[:, None] + FRAMES.duration[:, None] * (np.arange(200) + 0.5) / 200
    return truth.plasma(times - delay / 60).mean(axis=1)


@cache
def curves(ratio=1, metabolized=False):
    def parent(time):
        time = time - DELAY / 60
        return ratio * truth.plasma(time) * (fraction(time) if metabolized else 1)

    tissue = truth.tissue(FRAMES, K1, K2, K3, source=parent)
    mixed = (1 - VB[:, None]) * tissue + VB[:, None] * [whole_means(one) for one in DELAY]
    return {"Aorta": whole_means(0), **dict(zip(TISSUES, mixed, strict=True))}


def table(folder, regions=None, kept=slice(None), name="sub-01", **fields):
    regions = {region: curve[kept] for region, curve in (regions or curves()).items()}
    fields = {"TracerRadionuclide": "F18", "Units": "kBq/mL"} | fields
    save_sidecar(folder / f"{name}_tacs.json", FRAMES[kept], **fields)
    return save_tacs(folder / f"{name}_tacs.tsv", FRAMES[kept], regions)


def samples(folder, name="sub-01_recording-venous", time=SAMPLED, **columns):
    return save_table(folder / f"{name}_blood.tsv", {"time": 60 * time, **columns})


def population(folder, **columns):
    time = truth.blood().time
    columns = columns or {"plasma_radioactivity": lambda t: truth.plasma(t) / 400}
    values = {name: function(time) for name, function in columns.items()}
    return save_table(folder / "population.tsv", {"time": 60 * time, **values})


def patlak(source, **options):
    options = {"blood_from": "Aorta", "tstar": 30, "vb": 0, "backend": "numpy"} | options
    return fit_scan("patlak", source, **options)


def assert_ki(result):
    np.testing.assert_allclose(result.table()["Ki"][1:], (1 - VB) * KI, rtol=0.03)


def test_the_command_fits_each_delay_and_blood_volume_and_states_its_assumptions(tmp_path):
    out, source = tmp_path / "out", table(tmp_path)
    said = gpukin("fit", "2tc", source, "--irreversible", "--blood-from", "aorta", "-o", out)
    found = load_table(only(out, "*_kinpar.tsv"))
    for name, true, error in (("Ki", KI, 0.02), ("K1", K1, 0.05), ("VB", VB, 0.2)):
        np.testing.assert_allclose(numbers(found[name])[1:], true, rtol=error)
    np.testing.assert_allclose(numbers(found["delay"])[1:], DELAY, atol=1.5)
    assert found["status"][0] != "ok"
    sidecar = json.loads(only(out, "*_kinpar.json").read_text())
    assert sidecar["Inputs"]["blood from"] == "aorta"
    assert sidecar["SettingOrigins"]["vb"].startswith("default")
    assert sidecar["SettingOrigins"]["plasma to whole blood"] == "assumed"
    for text in (said, str(sidecar["Notes"]), only(out, "*.html").read_text(encoding="utf-8")):
        assert "taken to equal whole blood" in text
        assert "no TracerName" in text


def test_a_given_delay_and_blood_volume_win(tmp_path):
    scan = load_scan(table(tmp_path), blood_from="Aorta")
    assert fit_scan("1tc", scan, delay=0, vb=0.03, backend="numpy").settings["delay"] == 0
    assert 0 < fit_scan("1tc", scan, delay="fit", vb=0, backend="numpy").settings["delay"] < 33


def test_the_blood_is_no_part_of_the_mean_curve(tmp_path):
    scan = load_scan(table(tmp_path), blood_from="Aorta")
    np.testing.assert_allclose(scan.mean, np.mean([curves()[name] for name in TISSUES], axis=0))


def test_a_mask_a_label_and_values_give_the_same_input_even_before_the_window(tmp_path):
    labels = np.repeat(np.arange(1, 5, dtype=np.int16), 75).reshape(12, 5, 5)
    pet = save_image(tmp_path / "a_pet.nii.gz", np.float32([*curves().values()])[labels - 1])
    save_sidecar(tmp_path / "a_pet.json", FRAMES, TracerRadionuclide="F18")
    aorta = save_image(tmp_path / "aorta.nii.gz", np.uint8(labels == 1))
    mask = save_image(tmp_path / "mask.nii.gz", np.uint8(labels > 1))
    options = {"labels": save_image(tmp_path / "dseg.nii.gz", labels), "denoise": "none"}
    for region in (aorta, 1, curves()["Aorta"]):
        assert_ki(patlak(pet, blood_from=region, mask=mask, **options))
        assert_ki(patlak(pet, blood_from=region, window=(30, 60), **options))
    assert_ki(patlak(table(tmp_path), window=(30, 60)))


@pytest.mark.parametrize("value", [np.nan, 0])
def test_a_lost_frame_of_weight_0_is_bridged_in_the_blood_too(tmp_path, value):
    weights = np.arange(len(FRAMES)) != 25
    regions = {name: np.where(weights, curve, value) for name, curve in curves().items()}
    assert_ki(patlak(table(tmp_path, regions), weights=1.0 * weights))


def test_plasma_follows_a_stated_ratio(tmp_path):
    source = table(tmp_path, curves(1.2))
    assert_ki(patlak(source, plasma_ratio=1.2))
    with pytest.raises(InputError, match="not plausible"):
        patlak(source, plasma_ratio=120)


@pytest.mark.parametrize("whole_scale", [None, 1, 1000])
def test_a_few_venous_samples_give_the_ratio_and_the_parent_fraction(tmp_path, whole_scale):
    source, whole = table(tmp_path, curves(1.2, True), TracerName="PBR28"), truth.plasma(SAMPLED)
    columns = {"plasma_radioactivity": 1.2 * whole * (whole_scale or 1)}
    if whole_scale:
        columns["whole_blood_radioactivity"] = whole * whole_scale
    blood = samples(tmp_path, metabolite_parent_fraction=fraction(SAMPLED), **columns)
    result = patlak(source, blood=blood)
    assert_ki(result)
    assert result.settings["plasma to whole blood"] == pytest.approx(1.2, rel=0.01)
    assert any("venous" in note for note in result.notes)


def test_plasma_alone_in_another_unit_is_refused(tmp_path):
    blood = samples(tmp_path, plasma_radioactivity=1000 * truth.plasma(SAMPLED))
    with pytest.raises(InputError, match="units seem to differ"):
        patlak(table(tmp_path), blood=blood)


def test_a_diluted_pool_is_refused_or_scaled_to_the_samples(tmp_path):
    source = table(tmp_path, curves() | {"Aorta": 0.6 * curves()["Aorta"]})
    blood = samples(tmp_path, whole_blood_radioactivity=truth.plasma(SAMPLED))
    with pytest.raises(InputError, match=r"blood-scale failed.*60%"):
        patlak(source, blood=blood)
    assert_ki(patlak(source, blood=blood, scale_to_samples=True))


def test_a_tracer_with_metabolites_needs_a_parent_fraction(tmp_path):
    source = table(tmp_path, TracerName="[18F]FE-PE2I")
    options = "--blood-from", "Aorta", "--plasma-ratio", 1.1, "-o", tmp_path / "out"
    assert "--accept metabolites" in refused("fit", "patlak", source, *options)
    assert patlak(source, accept="metabolites").settings["accepted"] == "metabolites"


@pytest.mark.parametrize("region", TISSUES)
def test_tissue_is_not_taken_for_blood(tmp_path, region):
    with pytest.raises(InputError, match="blood-pool failed"):
        patlak(table(tmp_path), blood_from=region)


def test_an_infusion_needs_no_bolus(tmp_path):
    def rising(time):
        return 20 * -np.expm1(-time / 30)

    brain = truth.tissue(FRAMES, 0.1, 0.14, 0.07, source=rising)
    regions = {"Aorta": rising(FRAMES.mid), "Brain": brain}
    source = table(tmp_path, regions, ModeOfAdministration="infusion")
    result = fit_scan("2tc", source, blood_from="Aorta", irreversible=True, vb=0, delay=0)
    assert result.table()["Ki"][1] == pytest.approx(KI[0], rel=0.02)


def test_a_late_scan_needs_a_population_and_patlak(tmp_path):
    source, usual = table(tmp_path, kept=LATE), population(tmp_path)
    with pytest.raises(InputError, match="--population-input"):
        patlak(source)
    with pytest.raises(InputError, match="Use patlak"):
        fit_scan("logan", source, blood_from="Aorta", population_input=usual)
    with pytest.raises(InputError, match="blood-pool failed"):
        patlak(source, blood_from="Brain", population_input=usual)
    result = patlak(source, population_input=usual)
    assert_ki(result)
    assert result.origins["population"].startswith("scaled by 400")
    np.testing.assert_allclose(result.model.whole_blood, curves()["Aorta"][LATE], rtol=1e-4)
    assert "population.tsv" in result._repr_html_()


def test_late_samples_scale_a_population(tmp_path):
    time = SAMPLED[-2:]
    blood = samples(tmp_path, time=time, plasma_radioactivity=truth.plasma(time))
    options = {"blood_from": None, "blood": blood, "population_input": population(tmp_path)}
    result = patlak(table(tmp_path, kept=LATE), **options)
    assert_ki(result)
    assert "population.tsv" in result._repr_html_()


def test_a_population_lends_its_ratio_and_parent_fraction(tmp_path):
    usual = population(
        tmp_path,
        whole_blood_radioactivity=truth.plasma,
        plasma_radioactivity=lambda time: 1.2 * truth.plasma(time),
        metabolite_parent_fraction=fraction,
    )
    source = table(tmp_path, curves(1.2, True), LATE, TracerName="FDOPA")
    assert_ki(patlak(source, population_input=usual))


def test_a_population_of_parent_in_plasma_is_not_corrected_twice(tmp_path):
    usual = population(tmp_path, AIF=lambda time: truth.plasma(time) * fraction(time))
    source = table(tmp_path, curves(1, True), LATE, TracerName="FDOPA")
    blood = samples(tmp_path, metabolite_parent_fraction=fraction(SAMPLED))
    assert_ki(patlak(source, population_input=usual, blood=blood))
    blood = samples(tmp_path, AIF=truth.plasma(SAMPLED) * fraction(SAMPLED))
    assert_ki(patlak(source, population_input=usual, blood=blood, blood_from=None))


def test_a_study_uses_each_scans_samples_if_it_has_any(tmp_path):
    study, out = tmp_path / "study", tmp_path / "out"
    for name, ratio in (("sub-01", 1), ("sub-02", 1.2)):
        regions = {key.replace("Aorta", "blood"): one for key, one in curves(ratio).items()}
        table(study / name / "pet", regions, name=name)
    plasma = 1.2 * truth.plasma(SAMPLED)
    samples(study / "sub-02/pet", "sub-02_recording-manual", plasma_radioactivity=plasma)
    options = "--model", "patlak", "--blood-from", "blood", "--tstar", 30, "--vb", 0, "--no-report"
    gpukin("bids", study, out, "participant", *options)
    for name in ("sub-01", "sub-02"):
        found = load_table(only(out / name, "*_kinpar.tsv"))
        np.testing.assert_allclose(numbers(found["Ki"])[1:], (1 - VB) * KI, rtol=0.03)
    gpukin("bids", study, out, "group", "--no-report")


def test_a_comparison_mixes_models_with_and_without_a_delay_each(tmp_path):
    source = table(tmp_path)
    scans = {(one, session): source for one in "ab" for session in "12"}
    options = {"irreversible": True, "lengths": [60], "bootstrap": 0, "blood_from": "Aorta"}
    fits = compare_models(scans, models=["2tc", "patlak"], **options).table("fits")
    values = {
        (model, name): value
        for model, name, value in zip(fits["model"], fits["name"], fits["value"], strict=True)
    }
    np.testing.assert_allclose([values["2tc", name] for name in TISSUES], KI, rtol=0.02)
    np.testing.assert_allclose([values["patlak", name] for name in TISSUES], KI, rtol=0.06)
    assert np.isnan(values.get(("patlak", "Aorta"), np.nan))


@pytest.mark.parametrize("model", ["1tcni", "logan", "patlak"])
def test_real_total_body_curves_pass_the_checks(data, model):
    source = data / "total-body/hour_tacs.tsv"
    assert 4 < fit_scan(model, source, blood_from="blood", backend="numpy").settings["delay"] < 15
    with pytest.raises(InputError, match="blood-pool failed"):
        fit_scan(model, source, blood_from="liver")


@pytest.mark.parametrize("kept", [FRAMES.start > 0.6, (FRAMES.end < 1) | LATE])
def test_frames_that_miss_the_bolus_are_refused(tmp_path, kept):
    with pytest.raises(InputError, match="blood-peak failed"):
        patlak(table(tmp_path, kept=kept))


@pytest.mark.parametrize("count", [1, 3])
def test_late_samples_alone_are_refused_with_the_remedy(tmp_path, count):
    time = SAMPLED[-count:]
    blood = samples(tmp_path, "a", time, plasma_radioactivity=truth.plasma(time))
    with pytest.raises(InputError, match="--population-input"):
        patlak(table(tmp_path, kept=LATE), blood_from=None, blood=blood)
