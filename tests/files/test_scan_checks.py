"""The checks `timing`, `jump` and `sidecar`, short scans and static images."""

import numpy as np
import pytest

from gpukin import Frames, InputError, fit_scan, load_scan
from gpukin.io.sidecar import Sidecar
from gpukin.models.registry import MODELS
from gpukin.scan.checks import Examination
from gpukin.scan.checks.jumps import find_jumps
from gpukin.scan.checks.of_curves import disorder_of, shift_of
from gpukin.scan.checks.tissue import Tissue
from tests.files.study import Study, save_image, save_sidecar, save_table, save_tacs
from validation import scan_checks, truth

FRAMES = truth.FRAMES
NAMES = ("Cerebellum", "Cortex", "Putamen")
RATE = np.log(2) / truth.HALF_LIFE
FACTORS = np.exp(RATE * FRAMES.mid).tolist()


def curves_for(frames):
    return 1000 * truth.target(frames, np.array([1, 0.9, 1.2]), np.array([0, 1, 3]))


CURVES = curves_for(FRAMES)


def table(folder, curves=CURVES, frames=FRAMES, name="sub-01", **fields):
    save_sidecar(folder / f"{name}_tacs.json", frames, **fields)
    return save_tacs(folder / f"{name}_tacs.tsv", frames, dict(zip(NAMES, curves, strict=False)))


def fit(model, source, **options):
    """The main outcome of each region."""
    if MODELS[model].needs_blood:
        blood = truth.blood(1000)
        columns = {"time": 60 * blood.time, "plasma_radioactivity": blood.plasma}
        options |= {"blood": save_table(source.parent / "blood.tsv", columns), "delay": 0}
        options |= {"blood_units": "Bq/mL"}
    else:
        options.setdefault("reference", "Cerebellum")
    result = fit_scan(model, source, backend="numpy", **options)
    return result.findings.regions.fit[next(iter(result.model.results))]


def stopped(check, model, source, **options):
    with pytest.raises(InputError, match=f"the check {check} failed") as refusal:
        fit(model, source, **options)
    return str(refusal.value)


def scaled(frames, factor):
    curves = CURVES.copy()
    curves[:, frames] *= factor
    return curves


def without(*frames):
    return np.where(np.isin(np.arange(len(FRAMES)), frames), 0.0, FRAMES.duration)


@pytest.mark.parametrize("model", ["srtm2", "logan", "suvr"])
@pytest.mark.parametrize("noise", [0, 0.02])
def test_frames_out_of_order(tmp_path, rng, model, noise):
    curves = truth.noisy(FRAMES, CURVES, noise / 2, rng)
    options = {"window": (40, 70)} if model == "suvr" else {}
    assert "reverse" in stopped("timing", model, table(tmp_path, curves[:, ::-1]), **options)
    shuffled = table(tmp_path, rng.permutation(curves, axis=1))
    assert "shuffled" in stopped("timing", model, shuffled, **options)


def test_a_reversed_image(study):
    save_image(study.pet, study.activity[..., ::-1])
    assert "--accept timing" in study.refused()
    assert "reverse" in study.refused("--window", "60:100", model="suvr")


@pytest.mark.parametrize("block", [(6, 300), (30, 60), (120, 15)])
def test_a_late_scan_timed_from_0_stops_all_but_a_whole_suvr(tmp_path, block):
    late = truth.schedule(block, start=50)
    curves = curves_for(late)
    right = fit("suvr", table(tmp_path, curves, late))
    source = table(tmp_path, curves, truth.schedule(block))
    assert "InjectionStart" in stopped("timing", "srtm2", source)
    stopped("timing", "patlak", source, tstar=5)
    stopped("timing", "suvr", source, window=(10, 20))
    np.testing.assert_allclose(fit("suvr", source, window=(0, 30)), right, rtol=1e-6)


def timed_from_0(frames):
    return Frames(frames.start - frames.start[0], frames.duration, frames.half_life)


@pytest.mark.parametrize("minutes", [8, 10, 14, 20])
@pytest.mark.parametrize("noise", [0, 0.005])
def test_a_late_scan_whose_start_is_not_level(tmp_path, rng, minutes, noise):
    late = FRAMES.start >= minutes
    curves = CURVES * rng.normal(1, noise, CURVES.shape)
    stopped("timing", "srtm", table(tmp_path, curves[:, late], timed_from_0(FRAMES[late])))


@pytest.mark.parametrize("seconds", [10, 30, 60, 120, 300])
def test_a_first_frame_of_any_length_shows_the_uptake(tmp_path, seconds):
    frames = truth.schedule((3600 // seconds, seconds))
    fit("srtm", table(tmp_path, curves_for(frames), frames))


def test_a_scan_that_starts_when_the_counts_rise():
    curve = np.array([0.62, 0.86, 0.94, 0.89, *np.linspace(0.9, 1, 14)])
    assert not shift_of(Tissue(truth.schedule((18, 10)), curve[None]))


@pytest.mark.parametrize("minutes", [10, 20])
def test_real_curves_that_start_late(data, minutes):
    for path in data.glob("dasb/*_tacs.tsv"):
        scan = load_scan(path)
        late = scan.frames.start >= minutes
        assert shift_of(Tissue.from_curves(timed_from_0(scan.frames[late]), scan.curves[:, late]))


def test_uptake_before_the_injection(tmp_path):
    assert "before the injection" in stopped("timing", "srtm", table(tmp_path, InjectionStart=180))


@pytest.mark.parametrize("model", ["srtm2", "1tc", "logan"])
@pytest.mark.parametrize("factor", [0, 0.5, 0.75, 2, 1000])
def test_a_step_is_named(tmp_path, model, factor):
    source = table(tmp_path, scaled(slice(24, None), factor))
    options = {"srtm2": {"k2prime": 0.15}, "logan": {"tstar": 30}}.get(model, {})
    if factor == 1000 and model != "srtm2":
        with pytest.raises(InputError):
            fit(model, source, **options)
    else:
        assert "From frame 25 on" in stopped("jump", model, source, **options)


@pytest.mark.parametrize("model", ["srtm2", "logan"])
@pytest.mark.parametrize(("factor", "noise"), [(0.9, 0), (1.1, 0), (0.85, 0.01), (1.2, 0.02)])
@pytest.mark.parametrize("first", [20, 24, 29])
def test_a_small_step_beyond_the_noise(tmp_path, rng, model, factor, noise, first):
    curves = scaled(slice(first, None), factor) * rng.normal(1, noise, CURVES.shape)
    options = {"srtm2": {"k2prime": 0.15}, "logan": {"tstar": 30}}[model]
    assert f"frame {first + 1} on" in stopped("jump", model, table(tmp_path, curves), **options)


@pytest.mark.parametrize("factor", [0.9, 1.1])
def test_a_small_step_cancels_in_a_ratio(tmp_path, factor):
    right = fit("suvr", table(tmp_path), window=(20, 80))
    found = fit("suvr", table(tmp_path, scaled(slice(24, None), factor)), window=(20, 80))
    np.testing.assert_allclose(found, right, rtol=0.02)


def test_a_step_in_a_noisy_image(study, rng):
    study.activity[..., 24:] /= 2
    save_image(study.pet, study.activity * rng.normal(1, 0.2, study.activity.shape))
    assert "From frame 25 on" in study.refused("--k2prime", 0.15)


def test_a_step_stops_only_what_it_spoils(tmp_path):
    right = fit("suvr", table(tmp_path), window=(40, 70))
    source = table(tmp_path, scaled(slice(24, None), 0.5))
    np.testing.assert_allclose(fit("suvr", source, window=(40, 70)), right, rtol=0.05)
    for options in ({"window": (0, 50)}, {"weights": without(*range(24, 33))}):
        np.testing.assert_allclose(fit("1tc", source, **options), [2 / 3, 4 / 3, 8 / 3], rtol=0.01)
    stopped("jump", "patlak", source, tstar=70)
    stopped("jump", "suvr", source, window=(30, 80), reference=CURVES[0])


@pytest.mark.parametrize("frames", [(22,), (22, 23), (6,), (32,)])
def test_a_dropout_passes_once_it_has_no_weight(tmp_path, frames):
    source = table(tmp_path, scaled(list(frames), 0))
    assert f" {frames[0] + 1}" in stopped("jump", "1tc", source)
    volumes = fit("1tc", source, weights=without(*frames))
    np.testing.assert_allclose(volumes, [2 / 3, 4 / 3, 8 / 3], rtol=0.01)


@pytest.mark.parametrize(("model", "options"), [("logan", {"tstar": 30}), ("srtm2", {})])
def test_a_dropout_without_weight_is_bridged_in_integrals(tmp_path, model, options):
    right = fit(model, table(tmp_path), **options)
    found = fit(model, table(tmp_path, scaled(22, 0)), weights=without(22), **options)
    np.testing.assert_allclose(found, right, atol=0.01)


def test_a_dropout_without_weight_in_an_image(study):
    study.activity[..., 17] = 0
    save_image(study.pet, study.activity)
    assert "In frame 18" in study.refused("--k2prime", 0.15)
    weights = save_table(study.folder / "weights.tsv", {"weight": without(17)})
    np.testing.assert_allclose(study.fit("--weights", weights), study.bpnd, atol=0.03)
    assert "bridged by lines: 18" in study.said


def test_a_table_that_keeps_only_some_frames_is_checked_too(tmp_path):
    source = table(tmp_path, DecayCorrectionFactor=FACTORS, ImageDecayCorrectionTime=2222)
    save_tacs(source, FRAMES[:30], {"Cortex": CURVES[1, :30]})
    stopped("sidecar", "1tc", source)


def test_a_dropout_before_tstar_counts_by_its_effect(tmp_path):
    fit("logan", table(tmp_path, scaled(9, 0.3)), tstar=30, accept=["blood-mismatch"])
    stopped("jump", "logan", table(tmp_path, scaled([17, 18], 0.1)), tstar=30)


@pytest.mark.parametrize("factor", [0, 0.5])
def test_a_late_scan_whose_first_frame_drops_out(tmp_path, factor):
    source = table(tmp_path, scaled(21, factor)[:, 21:], FRAMES[21:])
    assert "From frame 2 on" in stopped("jump", "patlak", source, tstar=30, accept=["units"])
    fit("patlak", source, tstar=30, weights=without(21)[21:], accept=["units"])


def test_a_displacement_is_no_jump(tmp_path):
    curves = CURVES.copy()
    curves[1:, 24:] *= 0.6
    fit("srtm", table(tmp_path, curves))


@pytest.mark.parametrize("resumed", [22, 25])
def test_joined_runs(tmp_path, resumed):
    def runs(factor):
        early = table(tmp_path, CURVES[:, :22], FRAMES[:22], "early")
        return [early, table(tmp_path, factor * CURVES[:, resumed:], FRAMES[resumed:], "late")]

    np.testing.assert_allclose(fit("srtm2", runs(1), k2prime=0.15), [0, 1, 3], atol=0.05)
    assert "From frame 23 on" in stopped("jump", "srtm2", runs(0.5), k2prime=0.15)


def test_rates_on_varied_noisy_scans():
    found = [
        (kind, level, scan_checks.verdict(one)) for kind, level, one in scan_checks.drawn(4, 3)
    ]
    sound = [bool(check) for kind, _, check in found if kind in scan_checks.SOUND]
    faulty = [
        bool(check) for kind, level, check in found if kind in scan_checks.FAULTS and not level
    ]
    assert np.mean(sound) < 0.01
    assert np.mean(faulty) > 0.8


def test_real_curves_pass(data):
    others = ["slice/slice_pet.nii.gz", "sidecars/pmod-tac/ROI_TAC_nonPVE.txt"]
    for path in [*data.rglob("*_tacs.tsv"), *(data / name for name in others)]:
        scan = load_scan(path)
        tissue = Tissue.of(scan)
        assert not any(check(tissue) for check in (disorder_of, shift_of, find_jumps)), path


@pytest.mark.parametrize(
    ("fields", "named", "spoils_reference_models"),
    [
        ({"DecayCorrectionFactor": FACTORS, "ImageDecayCorrectionTime": 2222}, "Time is 2222", 0),
        ({"DecayFactor": [2 * one for one in FACTORS]}, "Time is missing", 0),
        ({"DecayCorrection": "ADMIN", "ImageDecayCorrectionTime": 600}, "ADMIN", 0),
        ({"DecayCorrectionFactor": FACTORS, "ImageDecayCorrected": False}, "not corrected", 1),
        ({"DecayCorrectionFactor": [1] * 33}, "is 1 in every frame", 1),
        ({"DecayCorrection": "NONE", "ImageDecayCorrected": True}, "NONE", 1),
        ({"DecayCorrectionFactor": FACTORS, "TracerRadionuclide": "F18"}, "20.36 min", 1),
        ({"RadionuclideHalfLife": 6586}, "RadionuclideHalfLife is 6586", 1),
        *(
            ({"TracerName": name, "TracerRadionuclide": "F18"}, "names C11", 1)
            for name in ("[11C]raclopride", "C-11 PiB", "L-[1-11C]leucine", "¹¹C-UCB-J")
        ),
        ({"TracerName": "18FDG"}, "names F18", 1),
        ({"FrameReferenceTime": list(range(0, 3300, 100))}, "FrameReferenceTime", 1),
    ],
)
def test_fields_that_contradict_each_other(tmp_path, fields, named, spoils_reference_models):
    source = table(tmp_path, **fields)
    assert named in stopped("sidecar", "1tc", source)
    if spoils_reference_models:
        stopped("sidecar", "srtm", source)
    else:
        np.testing.assert_allclose(fit("srtm", source)[1:], [1, 3], atol=0.01)
    if "FrameReferenceTime" not in fields:
        fit("suvr", source, window=(40, 70))


@pytest.mark.parametrize(
    "fields",
    [
        {"DecayCorrectionFactor": FACTORS, "RadionuclideHalfLife": 6586},
        {"DecayCorrectionFactor": np.exp(RATE * FRAMES.start).tolist()},
        {"DecayCorrectionFactor": np.exp(-RATE * FRAMES.mid).tolist()},
        {"DecayCorrectionFactor": [14.06]},
        {"DecayCorrectionFactor": [1.07] * 33},
        {"DecayCorrectionFactor": "unknown", "ScanStart": "10:15:00"},
        {"RadionuclideHalfLife": 20.4},
        {"FrameReferenceTime": (60_000 * FRAMES.mid).tolist()},
        {"ScanStart": 300},
        *({"TracerName": name} for name in ("[11C]PS13", "Ro15-4513", "PF-1802", "18F and 11C")),
    ],
)
def test_fields_that_are_odd_but_harmless(tmp_path, fields):
    np.testing.assert_allclose(fit("1tc", table(tmp_path, **fields))[1], 4 / 3, rtol=0.01)


def test_frames_that_start_before_their_scan(tmp_path):
    curves = curves_for(truth.schedule((6, 300), start=50))
    source = table(tmp_path, curves, truth.schedule((6, 300)), ScanStart=3000)
    assert "ScanStart" in stopped("sidecar", "patlak", source, tstar=5)
    fit("suvr", source, window=(0, 30))


def test_runs_whose_decay_times_are_contradicted_differently(tmp_path):
    early = table(tmp_path, CURVES[:, :22], FRAMES[:22], "early")
    slip = {"DecayCorrectionFactor": FACTORS[22:], "ImageDecayCorrectionTime": 600}
    late = table(tmp_path, CURVES[:, 22:], FRAMES[22:], "late", **slip)
    assert "late_tacs.json" in stopped("sidecar", "srtm", [early, late])


def test_real_sidecars(data, tmp_path):
    """Of those that can be read, only one contradicts itself."""
    refusals = {}
    for path in data.rglob("*_pet.json"):
        sidecar = Sidecar.read([path])
        try:
            start, duration = sidecar.numbers("FrameTimesStart"), sidecar.numbers("FrameDuration")
            frames = sidecar.frames(start, duration)
        except InputError:
            continue
        rising = {"one": 1 - np.exp(-frames.mid.clip(0) / 5)}
        source = save_tacs(tmp_path / "one.tsv", frames, rising, shift=sidecar.injection)
        examination = Examination(load_scan(source, sidecar=path), ["sidecar"])
        examination.before_building(MODELS["logan"])
        if examination.accepted:
            refusals[path.parent.name] = examination.accepted["sidecar"].evidence
    assert list(refusals) == ["ds004230"]
    assert "ImageDecayCorrectionTime is 4444 s, but DecayCorrectionFactor" in refusals["ds004230"]


@pytest.mark.parametrize(("nuclide", "block"), [("O15", (60, 2)), ("Rb82", (90, 1))])
def test_a_short_scan_is_in_seconds_only_if_it_says_so(tmp_path, nuclide, block):
    frames = truth.schedule(block)
    curves = [truth.tissue(frames, 0.6, 0.7)]
    assert len(load_scan(table(tmp_path, curves, frames, TracerRadionuclide=nuclide)).frames) > 1
    in_minutes = Frames(frames.start / 60, frames.duration / 60)
    for timing, tracer in ((in_minutes, nuclide), (frames, "F18"), (frames, "n/a")):
        with pytest.raises(InputError, match="look like minutes"):
            load_scan(table(tmp_path, curves, timing, TracerRadionuclide=tracer))


@pytest.mark.parametrize("fourth_axis", [(), (1,)])
@pytest.mark.parametrize(
    "frames", [Frames(0, 20), Frames(50, 20), truth.schedule((4, 300), start=50), FRAMES]
)
def test_a_one_frame_image_is_static(tmp_path, frames, fourth_axis):
    study = Study(tmp_path)
    static = study.activity[..., 25]
    save_image(study.pet, static.reshape(*static.shape, *fourth_axis))
    save_sidecar(study.sidecar, frames)
    result = fit_scan("suvr", study.pet, labels=study.dseg, reference=1, backend="numpy")
    ratios = study.curves[1:, 25] / study.curves[1, 25]
    np.testing.assert_allclose(result.findings.regions.fit["SUVR"], ratios, rtol=1e-5)
    assert "static scan" in study.refused()
