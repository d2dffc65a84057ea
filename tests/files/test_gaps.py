"""A gap between frames stops the models that a line across it would spoil, and only those."""

import numpy as np
import pytest

import gpukin as gk
from tests.files.study import save_sidecar, save_tacs
from validation import truth
from validation.truth import FRAMES


def scan_without(folder, start, end, step=1):
    kept = (FRAMES.mid < start) | (FRAMES.mid > end)
    curves = truth.target(FRAMES, np.ones(2), np.array([2, 0])) * np.where(FRAMES.mid > 30, step, 1)
    save_sidecar(folder / "tacs.json", FRAMES[kept])
    regions = {"high": curves[0, kept], "ref": curves[1, kept]}
    return save_tacs(folder / "tacs.tsv", FRAMES[kept], regions)


def bpnd(model, path, **options):
    options = {"reference": "ref", "k2prime": truth.K2PRIME, "backend": "numpy"} | options
    return gk.fit_scan(model, path, **options).table()["BPND"][0]


def test_a_long_gap_stops_a_model_that_integrates_across_it(tmp_path):
    path = scan_without(tmp_path, 10, 60)
    with pytest.raises(gk.InputError, match=r"check gap failed.*no frame from 10 to 59 min"):
        bpnd("mrtm2", path)
    assert abs(bpnd("mrtm2", path, accept="gap") - 2) > 0.3
    assert gk.fit_scan("suvr", path, reference="ref", window=(0, 99), backend="numpy").table()


@pytest.mark.parametrize("model", ["srtm2", "mrtm2"])
def test_a_break_late_in_the_scan_passes(tmp_path, model):
    assert bpnd(model, scan_without(tmp_path, 40, 65)) == pytest.approx(2, rel=0.05)


def test_a_jump_is_named_although_it_defeats_the_estimate_of_a_setting(tmp_path, monkeypatch):
    def refuse(*_):
        raise gk.InputError("k2' cannot be estimated")

    monkeypatch.setattr("gpukin.models.k2prime.fitted_k2prime", refuse)
    with pytest.raises(gk.InputError, match=r"check jump failed\. From frame"):
        bpnd("srtm2", scan_without(tmp_path, 0, 0, step=0.5), k2prime=None)
