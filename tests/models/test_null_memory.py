"""The simulated null of lp-ntPET is made in batches."""

import tracemalloc

import numpy as np
import pytest

from gpukin import Frames, LpNtPET
from gpukin.models import null
from validation import truth


def noisy_scan(count, curves):
    frames = Frames(np.arange(count) * 78 / count, np.full(count, 78 / count), 20.4)
    curve = np.ravel(truth.tissue(frames, 0.15, 0.35, 0.3, 0.1))
    tacs = truth.noisy(frames, np.tile(curve, (curves, 1)), 0.03, np.random.default_rng(0))
    return LpNtPET(frames, truth.tissue(frames, 0.15, 0.35), task=(36, 46)), tacs


def test_the_null_of_356_frames_is_small_and_calibrated():
    model, tacs = noisy_scan(356, 2000)
    tracemalloc.start()
    try:
        p = model.p_values(tacs)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 150e6
    assert 0.03 < np.mean(p < 0.05) < 0.07


@pytest.mark.parametrize("curves", [3, 100])
def test_the_noise_does_not_depend_on_the_batches(curves, monkeypatch):
    model, tacs = noisy_scan(39, curves)
    basis = null.residual_basis(model.frames, model.reference, model.task)
    noise = null.Noise.of(tacs, model.weights, basis)
    whole = noise.draw(tacs, 50, seed=1)
    monkeypatch.setattr(null, "_BATCH_VALUES", 12_000)
    batches = list(noise.batches(tacs, 50, seed=1))
    assert len(batches) > 4
    np.testing.assert_allclose(np.concatenate(batches), whole, atol=1e-5 * whole.max())
