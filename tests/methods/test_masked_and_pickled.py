"""Masked values are missing or refused, never used as data; and results survive pickling."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

import gpukin
from gpukin import Frames, InputError, InputFunction, LpNtPET
from gpukin.blood import shapes
from gpukin.blood.prepare import prepare_blood
from gpukin.blood.samples import Recording, Series
from gpukin.core.arrays import to_host
from gpukin.forward.blocks import Blocks
from gpukin.forward.kinetics import Competition, bolus, reference_tissue, two_tissue
from gpukin.forward.noise import frame_noise, noisy_curves
from gpukin.release import RSD, Denoiser, Detector
from gpukin.release.group_statistics import one_sample, sparse_dice, sparse_means, two_samples
from gpukin.release.striatum import box_around, striatal_mask, without_edges
from gpukin.retest.comparison import Comparison
from gpukin.simulate.anatomy import brain
from gpukin.simulate.cohort import Cohort
from gpukin.simulate.phantom import TASK_FRAMES as FRAMES
from gpukin.simulate.phantom import Phantom, schedule
from gpukin.simulate.recovery import recover
from gpukin.ssm import SSMPCA, Preparation, SSMEnsemble, Trained

BLOOD = bolus()
REFERENCE = reference_tissue(FRAMES, BLOOD, 1, 0)
TACS = reference_tissue(FRAMES, BLOOD, 1, [1, 2, 3])
ONES = np.ones(len(FRAMES))
PHANTOM = Phantom(brain((48, 54, 28)), extent="mid", whole=False, backend="numpy")
STRIATUM = PHANTOM.anatomy.having("target", "control")[PHANTOM.box]
VOXEL = tuple(np.argwhere(STRIATUM)[7])
COHORT = Cohort(brain((24, 28, 20)))
GROUPS = np.array(["HC", "PD"] * 6)


def masked(values, index=1):
    """Mask one entry, and leave its plausible value under the mask."""
    array = np.ma.array(values, copy=True)
    array[index] = np.ma.masked
    return array


def assert_masked_is_nan(function, values, index):
    """A masked value must give what NaN gives, and not what the value under the mask gives."""
    with_nan = np.array(values)
    with_nan[index] = np.nan
    found = function(masked(values, index))
    assert_equal(found, function(with_nan))
    with pytest.raises(AssertionError):
        assert_equal(found, function(values))


def copied(value):
    return pickle.loads(pickle.dumps(value))


@pytest.fixture(scope="module")
def image():
    return PHANTOM.scan()[0]


@pytest.fixture(scope="module")
def rsd():
    return RSD(LpNtPET(FRAMES, PHANTOM.scan()[1], task=(36, 46)), backend="numpy")


@pytest.fixture(scope="module")
def maps():
    return np.array([COHORT.maps(group, i) for i, group in enumerate(GROUPS)])


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
def test_to_host_turns_masked_values_into_nan(dtype):
    values = masked(np.array([1, 2, 3], dtype))
    found = to_host(values)
    assert type(found) is np.ndarray
    assert found.dtype == (np.float32 if dtype is np.float32 else float)
    assert_array_equal(found, [1, np.nan, 3])
    assert_array_equal(values.data, [1, 2, 3])


def test_to_host_finds_masks_inside_lists():
    assert_array_equal(to_host([masked([1, 2]), (np.ma.masked, 4)]), [[1, np.nan], [np.nan, 4]])


def test_an_array_with_nothing_masked_is_plain_data():
    def wrap(values):
        return np.ma.array(values, mask=False)

    assert to_host(wrap([1, 2])).dtype == int
    frames = Frames(wrap(FRAMES.start), wrap(FRAMES.duration), FRAMES.half_life)
    blood = InputFunction(wrap(BLOOD.time), wrap(BLOOD.plasma))
    curves = reference_tissue(frames, blood, 1, wrap([1, 2, 3]))
    assert type(curves) is np.ndarray
    assert_array_equal(curves, TACS)
    assert type(Series(wrap([1, 2]), wrap([3, 4])).values) is np.ndarray


REFUSALS = {
    "starts.*frame 2": lambda: Frames(masked(FRAMES.start), FRAMES.duration),
    "durations.*frame 2": lambda: Frames(FRAMES.start, masked(FRAMES.duration)),
    "half-life": lambda: Frames([0], [1], np.ma.masked),
    "time.*sample 2": lambda: InputFunction(masked(BLOOD.time), BLOOD.plasma),
    "plasma.*sample 2": lambda: InputFunction(BLOOD.time, masked(BLOOD.plasma)),
    "whole_blood.*sample 2": lambda: InputFunction(BLOOD.time, BLOOD.plasma, masked(BLOOD.plasma)),
    "series' time.*sample 2": lambda: Series(masked(BLOOD.time), BLOOD.plasma),
    "series' values.*sample 2": lambda: Series(BLOOD.time, masked(BLOOD.plasma)),
    "reference.*frame 2": lambda: gpukin.SRTM(FRAMES, masked(REFERENCE)),
    "weights.*frame 2": lambda: gpukin.SRTM(FRAMES, REFERENCE, masked(ONES)),
    "task.*entry 2": lambda: Blocks.of(masked([36, 46]), FRAMES),
    r"task.*entry \(1, 2\)": lambda: Blocks(masked([[36, 46]], (0, 1))),
    "k2.*entry 2": lambda: two_tissue(FRAMES, BLOOD, 0.1, masked([0.1, 0.2])),
    "R1.*entry 2": lambda: reference_tissue(FRAMES, BLOOD, masked([1, 1]), 2),
    "BPND.*entry 2": lambda: Competition().curves(FRAMES, BLOOD, 0.1, 0.3, masked([1, 2])),
    "koff": lambda: Competition(koff=np.ma.masked),
    "curves.*entry 2": lambda: frame_noise(FRAMES, masked(REFERENCE), 0.1),
    "spread.*entry 2": lambda: noisy_curves(REFERENCE, masked(ONES), 5, 0),
    "curve.*entry 2": lambda: recover(gpukin.SRTM(FRAMES, REFERENCE), masked(ONES), ONES, {}, 5),
    r"blocks.*entry \(1, 2\)": lambda: schedule(masked([6, 30])),
    "rise": lambda: replace(PHANTOM, rise=np.ma.masked),
    "labels.*": lambda: replace(PHANTOM.anatomy, labels=masked(PHANTOM.anatomy.labels)),
    "voxel_size.*entry 2": lambda: Denoiser(masked([2, 2, 2])),
    "groups.*subject 2": lambda: SSMPCA().fit(np.ones((12, 9)), masked(GROUPS)),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_what_cannot_be_missing_is_refused_by_name(message):
    with pytest.raises(InputError, match=f"{message} is masked"):
        REFUSALS[message]()


def test_the_delay_leaves_out_a_masked_curve():
    late = two_tissue(FRAMES, BLOOD.delayed(0.5), 0.3, 0.1)
    tacs = np.vstack([TACS, late])
    assert_masked_is_nan(lambda one: gpukin.estimate_delay(FRAMES, BLOOD, one), tacs, (3, 2))


def test_retest_leaves_out_a_masked_subject(rng):
    test, retest = rng.uniform(1, 2, (2, 6, 3))
    assert_masked_is_nan(lambda one: gpukin.retest_metrics(one, retest), test, (2, 1))
    assert gpukin.retest_metrics(test, list(masked(retest, (2, 1))))["n"].tolist() == [6, 5, 6]
    values = rng.uniform(1, 2, (8, 2, 2, 3))
    pairs = np.arange(8).reshape(2, 4)
    assert_masked_is_nan(lambda one: Comparison(one, one, pairs).metrics, values, (2, 1, 0, 0))


@pytest.mark.parametrize(
    "statistic",
    [
        lambda values: one_sample(values, 50, 0),
        lambda values: two_samples(values[:4], values[4:], 50, 0),
        sparse_means,
        lambda values: sparse_dice(values[:4], values[4:]),
    ],
)
def test_group_statistics_take_masked_voxels_as_missing(statistic, rng):
    assert_masked_is_nan(statistic, rng.uniform(1, 2, (8, 30)), (2, 5))


def test_the_denoiser_takes_masked_voxels_as_missing(image):
    denoiser = Denoiser(PHANTOM.anatomy.voxel_size)
    assert_masked_is_nan(lambda one: denoiser(one, backend="numpy"), image, (*VOXEL, 20))
    assert_masked_is_nan(denoiser.regions, image, VOXEL[:2])


@pytest.mark.parametrize("method", ["joint", "hybrid", "kmeans", "lp_ntpet"])
def test_rsd_takes_masked_curves_as_missing(method, rsd, image):
    assert_masked_is_nan(lambda one: getattr(rsd, method)(one).beta, image[STRIATUM], (7, 20))


def test_the_detector_takes_masked_voxels_as_missing(rsd, image):
    detect = Detector(rsd, voxel_size=PHANTOM.anatomy.voxel_size, scans=4).detect
    index = (*VOXEL, 20)
    assert_masked_is_nan(lambda one: detect(one, STRIATUM).maps, image, index)
    assert_masked_is_nan(lambda one: detect(image, STRIATUM, rest=(one, rsd)).maps, image, index)
    assert len(detect(image, masked(STRIATUM, VOXEL)).curves) == STRIATUM.sum() - 1


def test_a_masked_voxel_is_outside_every_mask():
    bpnd = PHANTOM.parameters["BPND"]
    assert_masked_is_nan(lambda one: striatal_mask(one, PHANTOM.anatomy.voxel_size), bpnd, VOXEL)
    cube = np.ones((5, 5, 5), bool)
    assert not without_edges(masked(cube, (2, 2, 2)))[2, 2, 2]
    assert box_around(masked(cube, 0), np.zeros(3))[0] == slice(1, 5)


def test_ssm_takes_masked_voxels_as_missing(maps):
    index = (0, 1, 12, 14, 10)
    preparation = Preparation(COHORT.anatomy.affine, thresholds={"SBR": 1})
    assert_masked_is_nan(lambda one: preparation.fit_transform(one, GROUPS)["R1"], maps, index)
    records = preparation.fit_transform(maps, GROUPS)
    trained = Trained.of(preparation, SSMEnsemble(2).fit(records, GROUPS), GROUPS)
    assert_masked_is_nan(lambda one: trained.predict(one).scores, maps, index)
    for prepared in (masked(records), masked(records["R1"], (0, 1))):
        with pytest.raises(InputError, match="must all be finite"):
            SSMPCA().fit(prepared, GROUPS)


@pytest.mark.parametrize(("value", "array"), [(FRAMES, "start"), (BLOOD, "plasma")])
def test_frames_and_blood_stay_read_only_when_pickled(value, array):
    copy = copied(value)
    assert_equal(vars(copy), vars(value))
    assert not getattr(copy, array).flags.writeable


def test_results_survive_pickling(rng):
    tacs = TACS * rng.normal(1, 0.02, TACS.shape)
    result = gpukin.SRTM(FRAMES, REFERENCE).bootstrap(tacs, 30, backend="numpy")
    assert_equal(dict(copied(result.fit)), dict(result.fit))
    assert_array_equal(copied(result.fit).status, result.fit.status)
    assert_equal(vars(copied(result)["BPND"]), vars(result["BPND"]))


@pytest.mark.parametrize(
    "options",
    [{"parent_fit": name} for name in shapes.PARENT_FITS]
    + [{"ratio_fit": name} for name in shapes.RATIO_FITS]
    + [{"input_fit": name} for name in shapes.INPUT_FITS],
    ids=str,
)
def test_prepared_blood_survives_pickling(options):
    plasma = Series(BLOOD.time, BLOOD.plasma).where(BLOOD.time < 90)
    minutes = np.array([2.0, 5, 10, 20, 40, 60, 80])
    fractions = Series(minutes, 1 - 0.8 * minutes / (minutes + 15))
    recording = Recording(plasma, Series(plasma.time, 0.8 * plasma.values), fractions)
    prepared = prepare_blood([recording], **options)
    copy = copied(prepared)
    assert_equal(vars(copy.blood), vars(prepared.blood))
    assert len(copy.steps) == 3
    for name, step in prepared.steps.items():
        assert_array_equal(copy.steps[name].shape(minutes), step.shape(minutes))


def test_a_phantom_and_a_denoiser_survive_pickling(image):
    assert_array_equal(copied(PHANTOM).scan()[0], image)
    denoiser = Denoiser(PHANTOM.anatomy.voxel_size, iterations=2)
    assert_array_equal(copied(denoiser)(image, backend="numpy"), denoiser(image, backend="numpy"))


@pytest.mark.parametrize("kind", [gpukin.GpukinError, InputError, gpukin.BackendError])
def test_errors_survive_pickling(kind):
    copy = copied(kind("what went wrong."))
    assert type(copy) is kind
    assert str(copy) == "what went wrong."
