"""The simulator's shapes of release, blood volume, second compartment, flow and motion."""

from dataclasses import replace

import nibabel
import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.ndimage import center_of_mass

from gpukin import InputError
from gpukin.analysis.simulation_file import StudyFile
from gpukin.forward.kinetics import Competition, bolus, two_tissue
from gpukin.io.table import read_table
from gpukin.simulate.anatomy import brain
from gpukin.simulate.movement import Movement
from gpukin.simulate.phantom import TASK_FRAMES as FRAMES
from gpukin.simulate.phantom import Phantom
from gpukin.study.simulated_dataset import save_scans

BLOOD = bolus()
SMALL = Phantom(brain((48, 54, 39)), blur=8)


def bump(t, start, peak, power=1):
    return (
        ((t - start) / peak) ** power * np.exp(power * (1 - (t - start) / peak)) if t > start else 0
    )


def twice(t):
    return bump(t, 20, 2) + bump(t, 60, 2)


CASES = {
    "slow": (Competition(peak=13, sharpness=2), [(25, 45)], lambda t: bump(t, 25, 13, 2), {}),
    "late": (Competition(onset=8), [(36, 46)], lambda t: bump(t, 44, 6), {"vb": 0.05}),
    "sustained": (
        Competition(sustained=True),
        [(36, 40)],
        lambda t: bump(min(t, 42), 36, 6),
        {"k5": 0.03, "k6": 0.05},
    ),
    "repeated": (Competition(peak=2), [(20, 27.33), (60, 90)], twice, {"flow": 0.4}),
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    """The case, with its curve and its peak occupancy by SciPy's integrator."""
    k, task, shape, nuisances = CASES[request.param]
    vb, k5, k6, flow = (nuisances.get(name, 0) for name in ("vb", "k5", "k6", "flow"))
    receptors = k.receptors(3)

    def slope(t, state):
        free, bound, stuck, dopamine, _ = state
        plasma = np.interp(t, BLOOD.time, BLOOD.plasma)
        vacant = receptors - bound / k.specific_activity - dopamine
        binding = k.kon * vacant * free - k.koff * bound
        sticking = k5 * free - k6 * stuck
        perfusion = 1 + flow * any(start < t < end for start, end in task)
        return [
            perfusion * (0.16 * plasma - 0.384 * free) - binding - sticking,
            binding,
            sticking,
            k.kon_da * vacant * (k.basal + 400 * shape(t)) - k.koff_da * dopamine,
            (1 - vb) * (free + bound + stuck) + vb * plasma,
        ]

    resting = receptors * k.basal / (k.basal + k.koff_da / k.kon_da)
    times = np.arange(0, 79.1, 0.25)
    found = solve_ivp(
        slope, (0, 79), [0, 0, 0, resting, 0], "LSODA", times, rtol=1e-7, atol=1e-7, max_step=0.1
    ).y
    curve = np.diff(np.interp(np.append(0, FRAMES.end), times, found[4])) / FRAMES.duration
    return k, task, nuisances, curve, 100 * (found[3].max() - resting) / (receptors - resting)


def test_curves_match_an_independent_integrator(case, backend):
    k, task, nuisances, expected, _ = case
    found = k.curves(FRAMES, BLOOD, 0.16, 0.384, 3, 400, task, backend, **nuisances)
    np.testing.assert_allclose(found, expected, 1e-3)


def test_the_peak_occupancy_matches_it_too(case):
    k, task, _, _, expected = case
    assert k.peak_occupancy(FRAMES, 400, task) == pytest.approx(expected, rel=0.02)


def test_the_reference_has_its_blood_and_second_compartment_in_the_image_and_the_curve():
    phantom = replace(SMALL, vb=0.05, k5=0.015, k6=0.05, blur=0, noise=0)
    image, reference = phantom.scan()
    expected = two_tissue(FRAMES, BLOOD, 0.2, 0.48, 0.015, 0.05, 0.05)
    np.testing.assert_allclose(reference, expected, 2e-3)
    np.testing.assert_allclose(image[phantom.anatomy.having("reference")][0], expected, 2e-3)
    assert not image[phantom.anatomy.labels == 0].any()


@pytest.mark.parametrize("place", ["target", "head"])
def test_flow_changes_only_where_it_should_and_is_no_release(place):
    rest = replace(SMALL, blur=0, noise=0)
    flowing = replace(rest, flow=0.2, flow_in=place)
    changed = np.any(np.abs(flowing.clean - rest.clean) > 2e-3 * rest.clean, axis=-1)
    expected = rest.anatomy.having("target") if place == "target" else rest.anatomy.labels > 0
    np.testing.assert_array_equal(changed, expected)
    assert np.allclose(flowing.scan()[1], rest.scan()[1], 2e-3) == (place == "target")
    assert not flowing.drop.any()


def test_the_head_moves_as_asked():
    movements = Movement(36, (1, -2, 0.5)), Movement(40, rotation=(3, 0, 0), duration=20)
    phantom = replace(SMALL, movements=movements)
    affine = SMALL.anatomy.affine
    moving, still = (
        nibabel.affines.apply_affine(affine, center_of_mass(one.clean[..., -1]))
        for one in (phantom, SMALL)
    )
    _, y, z = still - SMALL.anatomy.positions(SMALL.anatomy.labels >= 5).mean(axis=0)
    turned = np.radians(3) * np.array([0, -z, y])
    np.testing.assert_allclose(moving - still, np.add(turned, (1, -2, 0.5)), atol=0.05)
    before = FRAMES.end <= 36
    np.testing.assert_array_equal(phantom.clean[..., before], SMALL.clean[..., before])
    np.testing.assert_allclose(phantom.poses[FRAMES.mid == 50], [[1, -2, 0.5, 1.5, 0, 0]])
    assert not phantom.drop.any()
    boxed = replace(phantom, whole=False)
    striatum = SMALL.anatomy.labels >= 5
    np.testing.assert_allclose(boxed.clean[striatum[boxed.box]], phantom.clean[striatum], 0.01)


def test_a_study_file_gives_them_and_the_truth_is_saved(tmp_path):
    tables = {
        "phantom": {"extent": "full", "rise": 300, "vb": 0.04, "k5": 0.02, "k6": 0.05, "flow": 0.1},
        "kinetics": {"onset": 8, "sustained": True},
        "movements": [{"shift": [0, 1, 0], "rotation": [0, 0, -2]}],
    }
    phantom = replace(StudyFile(tables).phantom("auto", whole=True), anatomy=SMALL.anatomy)
    assert (phantom.vb, phantom.k5, phantom.k6, phantom.flow) == (0.04, 0.02, 0.05, 0.1)
    save_scans(phantom, 1, 0, tmp_path)
    known = tmp_path / "derivatives/truth/sub-01/pet"
    table = read_table(known / "sub-01_desc-truth_timeseries.tsv", "dopamine")
    np.testing.assert_allclose(table.numbers("dopamine")[FRAMES.end <= 44], 96.4)
    np.testing.assert_allclose(table.numbers("dopamine")[FRAMES.start >= 50], 396.4)
    np.testing.assert_allclose(table.numbers("trans_y"), np.clip((FRAMES.end - 36) / 2, 0, 1))
    assert table.numbers("rot_z")[-1] == pytest.approx(np.radians(-2))
    occupancy = nibabel.load(known / "sub-01_meas-pOcc_mimap.nii.gz").get_fdata()
    assert occupancy.max() == pytest.approx(100 * (1 - 1.0964 / 1.3964), rel=0.01)


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        ({"movements": [{"start": 200}]}, "outside the scan"),
        ({"movements": [{"shift": [1, 2]}]}, "shift"),
        ({"movements": {"shift": [1, 2, 3]}}, r"its own \[\[movements"),
        ({"phantom": {"flow_in": "brain"}}, "head"),
        ({"phantom": {"vb": 5}}, "vb"),
    ],
)
def test_impossible_values_are_refused(tables, words):
    with pytest.raises(InputError, match=words):
        StudyFile(tables).phantom("numpy", whole=False)
