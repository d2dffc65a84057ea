"""The checks of a blood curve against its scan."""

import json

import numpy as np
import pytest

import gpukin as gk
from gpukin.analysis.model_building import Recipe, build_model
from gpukin.blood.samples import Series
from gpukin.blood.unsampled import bolus_gap, parent_tails
from tests.files.study import load_table, numbers, only, save_sidecar, save_table, save_tacs
from tests.files.test_blood import Arterial
from validation import truth
from validation.blood_checks import examined, models_for, outcome, real_scans
from validation.blood_scans import SOUND, simulate
from validation.truth import FRAMES

VT = np.array([6, 4, 2])
TACS = 1000 * truth.measured(FRAMES, 0.3, 0.3 / VT)
SECONDS = np.r_[0:120:5, 120, 150, 180, 240, 300, 420, 600, 900, 1200, 1800:6601:600]


def fraction(seconds):
    return 0.15 + 0.85 / (1 + (seconds / 1200) ** 1.5)


def sampled(seconds, half_life=np.inf):
    left = 0.5 ** (seconds / 60 / half_life)
    return {
        "time": seconds,
        "plasma_radioactivity": left * truth.plasma(seconds / 60) / fraction(seconds),
        "whole_blood_radioactivity": left * truth.whole_blood(seconds / 60),
        "metabolite_parent_fraction": fraction(seconds),
    }


def assayed_at(seconds):
    values = [fraction(one) if one in seconds else "n/a" for one in SECONDS]
    return sampled(SECONDS) | {"metabolite_parent_fraction": values}


@pytest.fixture
def scan(tmp_path):
    scan = Arterial(tmp_path)
    scan.save_scan(FRAMES, TACS)
    scan.columns = sampled(SECONDS)
    return scan


def test_a_missed_peak_stops_k1_but_not_logan(scan):
    scan.columns = sampled(SECONDS[(SECONDS <= 30) | (SECONDS >= 180)])
    message = scan.refused()
    assert "blood-peak" in message
    assert "between 30 and 180 s" in message
    np.testing.assert_allclose(scan.fit("--tstar", 30, model="logan"), VT, 0.1)
    scan.fit("--accept", "blood-peak")
    settings = json.loads(only(scan.out, "*kinpar.json").read_text())["Settings"]
    assert settings["accepted"] == "blood-peak"


def test_samples_from_one_minute_on_suffice_for_logan(scan):
    scan.columns = sampled(SECONDS[SECONDS >= 60])
    assert "check blood-peak" in scan.refused()
    np.testing.assert_allclose(scan.fit("--tstar", 30, model="logan"), VT, 0.1)


@pytest.mark.parametrize("model", ["1tc", "logan", "patlak"])
def test_samples_from_three_minutes_on_fail_a_check_that_can_be_accepted(scan, model):
    scan.columns = sampled(SECONDS[SECONDS >= 180])
    message = scan.refused(model=model)
    assert "check blood-peak" in message
    assert "peak is missing" in message
    scan.fit("--accept", "blood-peak", model=model, column="Ki" if model == "patlak" else "VT")


def test_a_curve_that_is_followed_has_no_gap():
    minutes = np.r_[0:2:0.25, 2, 3, 5, 10, 30, 60]
    assert bolus_gap(Series(minutes, truth.plasma(minutes))) is None
    assert bolus_gap(Series(minutes * 5, 1 - np.exp(-minutes / 6))) is None  # an infusion


@pytest.mark.parametrize("model", ["1tc", "logan"])
@pytest.mark.parametrize("noise", [0, 0.02])
def test_uncorrected_blood_is_refused(scan, model, noise):
    scan.save_scan(FRAMES, truth.noisy(FRAMES, TACS, noise, np.random.default_rng(1)))
    np.testing.assert_allclose(scan.fit(model=model), VT, 0.05)
    scan.columns = sampled(SECONDS, truth.HALF_LIFE)
    message = scan.refused(model=model)
    assert "check blood-decay" in message
    assert "--blood-decay uncorrected" in message


def test_blood_corrected_twice_is_refused(scan):
    scan.columns = sampled(SECONDS, -truth.HALF_LIFE)
    assert "corrected twice" in scan.refused()


def test_fluorine_plasma_may_outrun_its_nuclide(scan):
    scan.save_scan(FRAMES, TACS, TracerRadionuclide="F18")
    scan.columns = {"time": SECONDS, "plasma_radioactivity": truth.plasma(SECONDS / 60)}
    scan.fit()
    scan.columns["plasma_radioactivity"] *= 0.5 ** (SECONDS / 60 / 109.77)
    assert "check blood-decay" in scan.refused()


@pytest.mark.parametrize(("half_lives", "seems"), [(1, "not to be"), (-1, "to be corrected twice")])
def test_tissue_with_a_wrong_correction_is_refused(scan, half_lives, seems):
    tacs = truth.noisy(FRAMES, TACS, 0.01, np.random.default_rng(1))
    scan.save_scan(FRAMES, tacs * 0.5 ** (half_lives * FRAMES.mid / truth.HALF_LIFE))
    message = scan.refused("--tstar", 30, model="logan")
    assert "check tissue-decay" in message
    assert f"The tissue seems {seems}" in message


def failed_checks(kind, seeds, folder):
    return [outcome(simulate(kind, seed), "patlak", folder)[1] for seed in seeds]


def test_fdg_tissue_that_is_corrected_twice_is_not_blamed_on_the_blood(tmp_path):
    assert failed_checks("FDG tissue twice", [1, 2, 3], tmp_path) == [["tissue-decay"]] * 3


def test_uncorrected_fdg_blood_is_refused_though_noise_hides_most_of_the_gain(tmp_path):
    assert failed_checks("uncorrected FDG", [12, 18], tmp_path) == [["blood-decay"]] * 2


@pytest.mark.parametrize("kind", ["FDG with k4", "displacement"])
def test_washout_is_not_taken_for_decay(kind, tmp_path):
    assert not any(failed_checks(kind, range(10), tmp_path))


def test_a_parent_fraction_that_ends_early(scan):
    scan.columns = assayed_at(SECONDS[SECONDS <= 900])
    message = scan.refused()
    assert "parent-tail" in message
    assert "--window 0:15" in message
    np.testing.assert_allclose(scan.fit("--window", "0:15"), VT, 0.05)
    scan.columns = assayed_at(SECONDS[SECONDS <= 2400])
    assert "parent-tail" in scan.refused("--tstar", 30, model="logan")
    np.testing.assert_allclose(scan.fit("--parent-fit", "hill"), VT, 0.03)


def test_three_samples_of_the_fraction_can_be_enough(scan):
    scan.columns = assayed_at([300, 1200, 3600])
    np.testing.assert_allclose(scan.fit(), VT, 0.1)


def test_the_tails_enclose_an_exponential_and_a_plateau():
    time, end = np.array([5.0, 10, 20, 30]), np.array([90.0])
    low, high = parent_tails(Series(time, np.exp(-0.02 * time)), end)
    assert low == pytest.approx(np.exp(-0.02 * 60))
    assert low <= high < 1
    np.testing.assert_allclose(parent_tails(Series(time, np.full(4, 0.4)), end), 1)


def test_blood_that_comes_too_late_needs_its_delay_stated(scan):
    scan.columns["time"] = SECONDS + 60
    message = scan.refused()
    assert "blood-mismatch" in message
    assert "--delay -60" in message
    assert "not at the 0 s in use" in scan.refused("--delay", 0)
    np.testing.assert_allclose(scan.fit("--delay", -60, column="K1"), 0.3, 0.02)


@pytest.mark.parametrize("delay", ["fit", 0])
@pytest.mark.parametrize("frames", [FRAMES, gk.Frames(np.arange(0, 90, 5), np.full(18, 5))])
def test_blood_that_is_minutes_late_is_blamed_on_its_clock(scan, frames, delay):
    scan.save_scan(frames, 1000 * truth.measured(frames, 0.3, 0.3 / VT))
    scan.columns["time"] = SECONDS + 300
    assert "count from the same" in scan.refused("--delay", delay)


def test_long_frames_get_no_fitted_delay(tmp_path):
    tacs, blood = simulate("FDG in long frames", 1).save(tmp_path)
    scan = gk.load_scan(tacs, blood=blood)
    delay = build_model(gk.Patlak, scan, Recipe({"tstar": 30})).settings["delay"]
    assert delay.value == 0
    assert delay.origin.startswith("not fitted")


@pytest.mark.parametrize("delay", ["fit", 0])
def test_the_blood_of_a_slower_injection_is_refused(scan, delay):
    starts = np.linspace(0, 3, 200)[:, None]
    seconds = np.r_[0:300:10, SECONDS[SECONDS >= 300]]
    slower = truth.plasma(seconds / 60 - starts).mean(axis=0)
    scan.columns = {"time": seconds, "plasma_radioactivity": slower}
    assert "No mixture of compartments" in scan.refused("--delay", delay, model="logan")


@pytest.mark.parametrize("kind", SOUND)
def test_sound_scans_pass(kind, tmp_path):
    simulated = simulate(kind, 1)
    for name in models_for(kind, simulated):
        assert outcome(simulated, name, tmp_path)[1] == []


def test_real_scans(data):
    faults = {
        ("sub-26_ses-retest", "2tc"): ["blood-mismatch"],
        ("sub-26_ses-retest", "logan"): ["blood-mismatch"],
        ("sub-01_ses-blocked", "2tc"): ["blood-peak"],
    }
    for stem, scan, weights in real_scans(data):
        assert examined(scan, "2tc", "fit", weights)[1] == faults.get((stem, "2tc"), [])
        assert examined(scan, "logan", 0, vb=0)[1] == faults.get((stem, "logan"), [])


def test_the_liver_does_not_condemn_the_blood(data, tmp_path):
    table = load_table(data / "total-body" / "hour_tacs.tsv")
    start, end, blood, *organs = map(numbers, table.values())
    frames = gk.Frames(start / 60, (end - start) / 60)
    tacs = save_tacs(tmp_path / "sub-01_tacs.tsv", frames, dict(zip("AB", organs, strict=True)))
    save_sidecar(tmp_path / "sub-01_pet.json", frames, TracerRadionuclide="F18")
    samples = {"time": (start + end) / 2, "plasma_radioactivity": blood}
    scan = gk.load_scan(tacs, blood=save_table(tmp_path / "blood.tsv", samples))
    assert examined(scan, "patlak")[1] == []
