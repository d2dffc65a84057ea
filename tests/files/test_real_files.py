"""Formats and quirks of real sites."""

import numpy as np
import pytest

from gpukin import InputError
from gpukin.blood.prepare import prepare_blood
from gpukin.io.blood_files import read_blood
from gpukin.io.sidecar import Sidecar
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


def save_runs(study, folder, injection=-2700):
    """The scan as two runs 10 minutes apart. The second has its own clock and decay reference."""
    frames, folder = study.frames, folder / "sub-01" / "pet"
    first, second = frames.end <= 35, frames.start >= 43
    save_sidecar(folder / "sub-01_run-1_pet.json", frames[first], TimeZero="10:00:00")
    own = {
        "TimeZero": "10:45:00",
        "InjectionStart": injection,
        "ImageDecayCorrectionTime": 0,
        "Units": "kBq/mL",
    }
    save_sidecar(
        folder / "sub-01_run-2_pet.json",
        frames[second],
        FrameTimesStart=(frames.start[second] * 60 - 2700).tolist(),
        **own,
    )
    later = study.activity[..., second] * 0.5 ** (45 / truth.HALF_LIFE) / 1000
    return save_image(folder / "sub-01_run-1_pet.nii.gz", study.activity[..., first]), save_image(
        folder / "sub-01_run-2_pet.nii.gz", later
    )


def test_two_runs_of_one_injection(study, tmp_path):
    first, second = save_runs(study, tmp_path / "raw")
    options = "--reference", study.reference, "--no-report"
    assert "A gap of 600 s before 44 min" in gpukin(
        "fit", "srtm2", second, first, "-o", tmp_path / "a", *options
    )
    gpukin("bids", tmp_path / "raw", tmp_path / "b", "participant", "--model", "srtm2", *options)
    for out in "ab":
        bpnd = load_image(only(tmp_path / out, "sub-01_model-SRTM2_meas-BPND_mimap.nii.gz"))
        np.testing.assert_allclose(bpnd, study.bpnd, atol=0.01)
    first, second = save_runs(study, tmp_path / "raw", injection=-60)
    assert "does not continue" in refused(
        "fit", "srtm2", first, second, "-o", tmp_path / "c", *options
    )


def test_sif_timing(study):
    expected = study.fit()
    study.sidecar.unlink()
    rows = [
        f"{a * 60:g} {b * 60:g} 1000 10"
        for a, b in zip(study.frames.start, study.frames.end, strict=True)
    ]
    sif = study.folder / "sub-01_pet.sif"
    sif.write_text("\n".join(["1/2/2020 10:00:00 33 4 1 study C-11", *rows]))
    np.testing.assert_array_equal(study.fit(), expected)
    sif.write_text("\n".join(["1/2/2020 10:00:00 33 4 1", *rows[:-1]]))
    assert "says 33 frames, but it lists 32" in study.refused()


def test_pmod_tables_carry_their_units(tmp_path):
    frames, blood = truth.FRAMES, truth.blood()
    timing = {"start[minutes]": frames.start, "end[nCi/cc]": frames.end}
    tacs = save_table(tmp_path / "a.tac", timing | {"X": truth.measured(frames, 0.4, 0.04) / 0.037})
    files = [
        part
        for name, values in (("Parent", blood.plasma), ("whole-blood", blood.whole_blood))
        for part in (
            "--blood",
            save_table(
                tmp_path / f"{name}.bld",
                {"sample-time[minutes]": blood.time, f"{name}[kBq/cc]": values},
            ),
        )
    ]
    gpukin("fit", "1tc", tacs, *files, "-o", tmp_path, "--no-report")
    assert numbers(load_table(only(tmp_path, "*kinpar.tsv"))["VT"]) == pytest.approx(
        [10], rel=0.005
    )


def test_the_real_pmod_table(data, tmp_path):
    table = data / "sidecars" / "pmod-tac" / "ROI_TAC_nonPVE.txt"
    gpukin(
        "fit",
        "srtm",
        table,
        "--reference",
        "Total_cb",
        "--weights",
        "uniform",
        "-o",
        tmp_path,
        "--no-report",
    )
    found = load_table(only(tmp_path, "*kinpar.tsv"))
    assert numbers(found["BPND"])[found["name"].index("Neocortex")] == pytest.approx(
        0.587, abs=0.005
    )


SIDECARS = {
    "ds002898": (356, 109.77),
    "ds004230": (33, 20.36),
    "ds004733": (40, 20.36),
    "ds004856": "milliseconds",
    "pet001": "end times",
    "pet003": "end times",
}


def test_every_real_sidecar(data):
    for path in sorted((data / "sidecars").rglob("*_pet.json")):
        sidecar = Sidecar.read([path])
        count = len(sidecar.fields["FrameDuration"])
        if isinstance(expected := SIDECARS.get(path.parent.name, (count, 20.36)), str):
            with pytest.raises(InputError, match=expected):
                sidecar.image_frames(count)
        else:
            frames = sidecar.image_frames(count)
            assert (len(frames), frames.half_life) == expected, path
            first = sidecar.fields["FrameTimesStart"][0] - sidecar.fields["InjectionStart"]
            assert frames.start[0] == pytest.approx(first / 60)


@pytest.mark.parametrize(
    ("name", "minute", "kbq"),
    [
        ("ds004230", 598.2 / 60, 8.27396 * 0.93138),
        ("ds004733", 15.05, 22.13784),
        ("pet001", 20.8, 37.38 * 0.073),
        ("pet003", 20, 8.84605 * 0.35144),
        ("pmod-bld-2", 15.32, 5.78462),
    ],
)
def test_every_real_blood_file(data, name, minute, kbq):
    paths = [one for one in (data / "sidecars" / name).iterdir() if one.suffix in (".tsv", ".bld")]
    blood = prepare_blood([read_blood(path, 0, "kBq/mL").recording for path in paths]).blood
    assert np.interp(minute, blood.time, blood.plasma) == pytest.approx(kbq, rel=1e-4)
    assert blood.time[np.argmax(blood.plasma)] < 2.6


def test_real_manual_samples_alone_miss_the_peak(data):
    manual = read_blood(only(data / "sidecars" / "ds004230", "*manual_blood.tsv"), 0, None)
    with pytest.raises(InputError, match="peak is missing"):
        prepare_blood([manual.recording])
