"""A small simulated body, from its file to its maps."""

import numpy as np
import pytest

from gpukin.scan import head_mask
from tests.files.study import gpukin, load_table, only, save_sidecar, save_tacs
from validation import body_maps, maps, truth
from validation.body_phantom import ORGANS, BodyPhantom

BODY = BodyPhantom(coarseness=4, noise=0.05)


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return body_maps.fit(BODY, tmp_path_factory.mktemp("body"))


def test_each_organ_gets_its_influx_and_a_vessel_gets_none(result):
    found = dict(body_maps.scores(BODY, result))
    for name in ("Muscle", "Thighs", "Brain", "Kidneys"):
        assert found[name]["Ki"] == pytest.approx(ORGANS[name].Ki, rel=0.05), name
        assert found[name]["choice"] == "2tc-irreversible"
        assert found[name]["delay"] < 4
    assert found["Ventricle"]["choice"] == "blood"
    assert found["Ventricle"]["Ki"] < 5e-4
    assert found["Lungs"]["VB"] == pytest.approx(ORGANS["Lungs"].vb, rel=0.05)


def test_the_files_name_the_choice_and_the_report_has_projections(result, tmp_path):
    report = result.save(tmp_path).read_text(encoding="utf-8")
    assert "Projections" in report
    table = load_table(only(tmp_path, "*kinpar.tsv"))
    assert table["choice"][table["name"].index("Blood")] == "blood"
    assert "0 for blood" in only(tmp_path, "*meas-choice_mimap.json").read_text()


@pytest.mark.parametrize("scale", [1, 0.55])
def test_the_mask_keeps_faint_lungs_and_fat_beside_bright_organs(rng, scale):
    levels = dict.fromkeys(ORGANS, 1.0) | {"Trunk": 0.3, "Lungs": 0.05, "Liver": 25, "Kidneys": 40}
    levels |= {"Brain": 20}
    labels = BODY.labels[..., :128]  # the field of view ends within the lungs
    mean = np.array([0.005, *levels.values()])[labels] * rng.uniform(0.8, 1.2, labels.shape)
    mask = head_mask(mean, (scale * BODY.size) ** 3)
    assert mask[labels > 0].mean() > 0.995
    assert mask[labels == 0].mean() < 0.01


def test_a_comparison_says_which_model_each_region_prefers(tmp_path, rng):
    curves = truth.measured(truth.FRAMES, 0.2, 0.1, np.array([0, 0.08]), 0.04)
    for scan in (f"sub-{who}_ses-{when}" for who in "123" for when in "ab"):
        noisy = truth.noisy(truth.FRAMES, curves, 0.005, rng)
        save_tacs(
            tmp_path / f"in/{scan}_tacs.tsv", truth.FRAMES, {"One": noisy[0], "Two": noisy[1]}
        )
        save_sidecar(tmp_path / f"in/{scan}_pet.json", truth.FRAMES)
        maps.save_blood(tmp_path / f"in/{scan}_recording-manual_blood.tsv")
    options = ("--models", "1tc,2tc,ma1", "--lengths", 100, "--bootstrap", 0, "--delay", 0)
    gpukin("compare", tmp_path / "in", *options, "--blood-units", "Bq/mL", "-o", tmp_path / "out")
    table = load_table(tmp_path / "out/compare_preference.tsv")
    assert dict(zip(table["name"], table["preferred"], strict=True)) == {"One": "1tc", "Two": "2tc"}
    assert "share_ma1" not in table
    assert "prefers" in (tmp_path / "out/compare.html").read_text(encoding="utf-8")
