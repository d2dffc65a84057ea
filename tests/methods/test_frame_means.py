"""An input function from the frame means of blood, and the names of tracers."""

import numpy as np
import pytest
from scipy.integrate import cumulative_trapezoid

from gpukin import InputError, input_from_frames
from gpukin.blood.tracers import has_metabolites
from validation import truth

TIME = np.arange(-1, 62, 1 / 1200)
LATE = ((4, 30), (6, 60), (10, 300))


def areas(values):
    return cumulative_trapezoid(values, TIME, initial=0)


def means_of(frames, values):
    start, end = np.interp([frames.start, frames.end], TIME, areas(values))
    return (end - start) / frames.duration


def curve_from(frames, means):
    blood = input_from_frames(frames, means)
    return np.interp(TIME, blood.time, blood.whole_blood, left=0)


@pytest.mark.parametrize(("seconds", "error"), [(2, 0.1), (5, 0.25), (15, 1)])
def test_the_bolus_within_the_frames_is_the_true_one(seconds, error):
    frames, true = truth.schedule((120 // seconds, seconds), *LATE), truth.plasma(TIME)
    found = curve_from(frames, means_of(frames, true))
    # Tissue integrates its input. The error is in the seconds of the peak that have that area.
    assert 60 * np.abs(areas(found - true))[TIME < 2].max() < error * true.max()
    assert not found[TIME < 0.25].any()
    later = (TIME > 10) & (TIME < 61)
    np.testing.assert_allclose(found[later], true[later], rtol=0.01)


@pytest.mark.parametrize("noise", [0.03, 0.5])
@pytest.mark.parametrize("floor", [0, -np.inf])
def test_noisy_means_are_kept_without_spikes_or_new_negative_values(rng, noise, floor):
    frames = truth.schedule((24, 5), *LATE, start=-0.25)
    means = means_of(frames, truth.plasma(TIME))
    means = np.maximum(means + rng.normal(0, noise * means + 0.3), floor)
    found = curve_from(frames, means)
    np.testing.assert_allclose(means_of(frames, found), means, atol=1e-4 * means.max())
    assert found.max() < 2.5 * means.max()
    negative = TIME[found < -1e-4]
    assert np.all(means[np.searchsorted(frames.end, negative)] < 0)


def test_a_long_gap_is_bridged():
    whole = truth.schedule((12, 10), *LATE)
    frames, true = whole[(whole.mid < 6) | (whole.mid > 45)], truth.plasma(TIME)
    found = curve_from(frames, means_of(frames, true))
    assert areas(found)[TIME < 55][-1] == pytest.approx(areas(true)[TIME < 55][-1], rel=0.03)


def test_curves_without_a_bolus_are_refused():
    with pytest.raises(InputError, match="bolus is missing"):
        input_from_frames(truth.schedule((6, 300), start=30), np.ones(6))
    with pytest.raises(InputError, match="fewer than three"):
        input_from_frames(truth.FRAMES, np.zeros(33))


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("[11C]PBR28;11CUCBJ;C-11 PiB;AV-45 florbetapir;L-[1-11C]leucine;18F-FE-PE2I", True),
        ("CIMBI-36;(R)-[11C]PK11195;F18_FDOPA;13N-ammonia;MK-6240;SynVesT-1;[18F]FLT", True),
        ("FDG;18F-FDG;18FFDG;2-deoxy-2-[18F]fluoro-D-glucose;[15O]H2O;O15 water;Na18F;82Rb", False),
        (";n/a;simulated;68Ga-PSMA-11;FAPI-46;metformin;FET", None),
    ],
)
def test_tracers_are_known_as_sites_spell_them(names, expected):
    found = {name: has_metabolites(name) for name in names.split(";")}
    assert found == dict.fromkeys(found, expected)
