"""The CUDA layer and entry points. Run on a GPU by scripts/check-gpu, and else by test_emulated."""

from dataclasses import replace

import cupy
import numpy as np
import pytest

from gpukin.core.arrays import to_host
from gpukin.engine import cuda
from gpukin.engine.backends import get_backend
from gpukin.release import Denoiser
from gpukin.simulate.anatomy import brain
from gpukin.simulate.phantom import Phantom
from gpukin.simulate.recovery import recover
from tests import cases, truth


@pytest.mark.parametrize("name", cases.KERNELS)
def test_grid_covers_exactly_the_items(name):
    task, items = cases.tasks(truth.FRAMES)[name](1025)
    expected = get_backend("numpy").run(task, items, None)
    floors = [1e-3 * np.nanmedian(np.abs(one), axis=-1, keepdims=True) for one in expected]
    for count in (0, 1, 31, 33, 1025):
        for order in "CF":
            resident = cupy.asarray(np.array(items[:, :count], order=order))
            outputs = get_backend("cuda").run(task, resident, None)
            for got, twin, floor in zip(outputs, expected, floors, strict=True):
                cases.assert_close(to_host(got), twin[..., :count], 0.97, floor)


@pytest.mark.parametrize("order", "CF")
def test_streamed_chunks_equal_one_resident_launch(order, monkeypatch):
    model, tacs = cases.model("srtm"), np.array(cases.curves("srtm", 1025), order=order)
    resident = model.fit(cupy.asarray(tacs), "cuda")
    monkeypatch.setattr(cuda, "_CHUNK_BYTES", 1)
    done = []
    streamed = model.fit(tacs.astype(float), "cuda", done.append)
    assert sum(done) == 1025
    assert len(done) == 9
    assert isinstance(streamed["BPND"], np.ndarray)
    for name in streamed:
        np.testing.assert_array_equal(streamed[name], resident[name].get())
    assert model.fit(tacs[:0], "cuda").status.shape == (0,)


@pytest.mark.parametrize("backend", ["cuda", "numpy"])
def test_cupy_in_gives_cupy_out(backend):
    model, tacs = cases.model("mrtm2"), cases.curves("mrtm2", 24).reshape(2, 3, 4, -1)
    fit = model.fit(cupy.asarray(tacs, float), backend)
    for array in (fit["BPND"], fit.status, model.predict(fit)):
        assert isinstance(array, cupy.ndarray)
    cases.assert_close(fit["BPND"].get(), model.fit(tacs, "numpy")["BPND"])
    assert model.predict(fit).shape == tacs.shape


def test_chunks_shrink_when_memory_runs_out(monkeypatch):
    model, tacs = cases.model("mrtm2"), cases.curves("mrtm2", 1025)
    allocate = cupy.empty

    def scarce(shape, *rest):
        if np.prod(shape) > 33 * 300:
            raise cupy.cuda.memory.OutOfMemoryError(1, 1)
        return allocate(shape, *rest)

    monkeypatch.setattr(cuda, "_CHUNK_BYTES", 200_000)
    monkeypatch.setattr(cupy, "empty", scarce)
    cases.assert_fits_agree(model.fit(tacs, "cuda"), model.fit(tacs, "numpy"))


def test_bootstrap_on_the_device():
    model, tacs = cases.model("mrtm2"), cases.curves("mrtm2", 40)
    got, twin = (
        model.bootstrap(cupy.asarray(tacs), 20, backend="cuda"),
        model.bootstrap(tacs, 20, backend="numpy"),
    )
    for name, values in vars(got["BPND"]).items():
        np.testing.assert_allclose(values.get(), getattr(twin["BPND"], name), 0.01)


def test_denoising_and_simulation_through_cupyx():
    phantom = Phantom(brain((24, 28, 20)), extent="full", whole=False, backend="cuda")
    (image, reference), (expected, twin) = phantom.scan(), replace(phantom, backend="numpy").scan()
    np.testing.assert_allclose(reference, twin, 1e-3)
    np.testing.assert_allclose(image.get(), expected, 1e-3, 1)
    denoiser, labels = Denoiser(phantom.anatomy.voxel_size), phantom.anatomy.labels[phantom.box]
    np.testing.assert_allclose(
        denoiser(image, labels, "cuda").get(), denoiser(expected, labels, "numpy"), 1e-3, 1
    )
    assert isinstance(denoiser(expected, backend="cuda"), np.ndarray)
    assert denoiser(image, backend="cuda").shape == image.shape


def test_recovery_stays_on_the_device():
    model, curve = cases.model("mrtm2"), truth.target(truth.FRAMES, 1, 2)
    got, twin = (
        recover(model, curve, 0.05 * curve, {"BPND": 2}, 200, backend=b) for b in ("cuda", "numpy")
    )
    assert got["BPND"] == pytest.approx(twin["BPND"], rel=1e-3, abs=1e-3)


def test_ssm_through_cupy(rng):
    ssm = pytest.importorskip("gpukin.ssm", reason="needs scikit-learn")
    X, y = np.zeros(24, [("R1", "f4", (300,))]), np.repeat(["HC", "PD"], 12)
    X["R1"] = rng.uniform(0.5, 1, (24, 300)) - 0.3 * (rng.random((24, 300)) < 0.02)
    got, twin = (ssm.SSMEnsemble(2, backend=b).fit(X, y).scores(X) for b in ("cuda", "numpy"))
    np.testing.assert_allclose(got, twin, atol=0.01)
