"""The CUDA layer and entry points. Run on a GPU by scripts/check-gpu, and else through hostcuda."""

import gc
import sys
from dataclasses import replace
from unittest.mock import patch

import cupy
import numpy as np
import pytest

from gpukin import BackendError, denoise_adaptive
from gpukin.core.arrays import to_host
from gpukin.denoising.fixed_filters import smooth_curves
from gpukin.engine import card, choice, cuda
from gpukin.engine.backends import get_backend
from gpukin.engine.card import Card
from gpukin.release import Denoiser
from gpukin.simulate.anatomy import brain
from gpukin.simulate.phantom import Phantom
from gpukin.simulate.recovery import recover
from tests import cases
from tests.methods.test_denoising import noisy_blocks
from validation import truth

two_gpus = pytest.mark.skipif(cupy.cuda.runtime.getDeviceCount() < 2, reason="needs two GPUs")


@pytest.fixture(autouse=True)
def no_fault_in_hostcuda():
    """It cannot raise from inside CuPy, so it lists a misaligned or misplaced access instead."""
    yield
    if hostcuda := sys.modules.get("hostcuda"):
        assert hostcuda.errors == []


@pytest.fixture
def launches(monkeypatch):
    """The arguments of each launch of one of our kernels."""
    get_backend("cuda")
    seen, load = [], Card.function

    class Watched:
        def __init__(self, function):
            self.function, self.local_size_bytes = function, function.local_size_bytes

        def __call__(self, grid, block, arguments):
            seen.append(arguments)
            self.function(grid, block, arguments)

    monkeypatch.setattr(Card, "function", lambda self, task: Watched(load(self, task)))
    return seen


@pytest.mark.parametrize("name", cases.KERNELS)
def test_grid_covers_exactly_the_items(name):
    def run(task, items):
        return map(to_host, get_backend("cuda").run(task, cupy.asarray(items), None))

    cases.assert_covers_the_items(name, run)


@pytest.mark.parametrize("name", ["srtm", "1tcni", "lp-ntpet", "2tc", "bootstrap mrtm2 late"])
def test_tables_in_global_memory_give_the_same_results(name, monkeypatch):
    backend, (task, items) = get_backend("cuda"), cases.tasks(truth.FRAMES)[name](200)
    assert card.tables_fit(task, card.LARGE_PARAMETERS)
    by_value = backend.run(task, items, None)
    monkeypatch.setattr(backend.card, "parameter_bytes", 0)
    for got, expected in zip(backend.run(task, items, None), by_value, strict=True):
        cases.assert_close(got, expected)


def test_tables_are_uploaded_once_and_freed_with_their_model():
    model, tacs = cases.model("mrtm2"), cupy.asarray(cases.curves("mrtm2", 40))
    uploaded = get_backend("cuda").card._uploaded
    gc.collect()
    before = len(uploaded)
    model.bootstrap(tacs, 20)
    assert len(uploaded) > before
    with patch.object(cupy, "asarray", wraps=cupy.asarray) as asarray:
        model.fit(tacs)
        model.bootstrap(tacs, 20)
    assert not any(isinstance(call.args[0], np.ndarray) for call in asarray.call_args_list)
    del model
    gc.collect()
    assert len(uploaded) == before


@pytest.mark.parametrize("put", [np.asarray, cupy.asarray])
def test_a_long_bootstrap_is_many_short_launches(put, launches, monkeypatch):
    model, tacs = cases.model("mrtm2"), put(cases.curves("mrtm2", 300))
    whole = model.bootstrap(tacs, 20, backend="cuda")
    monkeypatch.setattr(card, "_WAVE", 128)
    monkeypatch.setattr(card, "_LAUNCH_EFFORT", 128 * 4.5 * model.problem.effort)
    monkeypatch.setattr(get_backend("cuda").card, "_multiprocessors", 2)
    done = []
    launches.clear()
    split = model.bootstrap(tacs, 20, backend="cuda", progress=done.append)
    rounds = [(first, min(first + 4, 21)) for first in range(0, 21, 4)]
    assert [one[:3] for one in launches[1:]] == [(n, *some) for n in (256, 44) for some in rounds]
    assert (len(done), sum(done)) == (12, 300)
    np.testing.assert_array_equal(to_host(split.failed), to_host(whole.failed))
    for name, values in vars(split["BPND"]).items():
        np.testing.assert_array_equal(to_host(values), to_host(getattr(whole["BPND"], name)))

    def interrupt(count):
        raise KeyboardInterrupt

    launches.clear()
    with pytest.raises(KeyboardInterrupt):
        model.bootstrap(tacs, 20, backend="cuda", progress=interrupt)
    assert len(launches) == 2  # the fit, and the first of the twelve


def test_no_launch_of_the_longest_bootstrap_nears_a_watchdog():
    gpu = get_backend("cuda").card
    for name in ("2tc", "basis-pursuit", "mrtm2"):
        task = cases.model(name).resampling(10_000, 0, "wild")[0].task
        effort = gpu.items_at_once(task) * gpu.rounds_at_once(task) * task.effort / task.rounds
        assert 1e-9 * effort / gpu._multiprocessors <= 0.11


def test_the_stack_of_a_long_scan_is_counted(monkeypatch):
    backend, frames = get_backend("cuda"), truth.SCHEDULES[356]
    model, tacs = cases.model("mrtm2", frames), cases.curves("mrtm2", 50, frames, level=0.02)
    task, gpu = model.problem.task, backend.card
    monkeypatch.setattr(gpu, "_stack_reserved", 0)
    stack = gpu._stack_bytes(task)
    assert stack >= 356 * 4 * gpu._most_threads

    class Device:
        mem_info = stack + 6_000_000, 0

    monkeypatch.setattr(gpu, "device", Device)
    assert backend._chunk_size(task, tacs.T) < 6_000_000 / (356 * 4)
    Device.mem_info = stack // 2, 0
    with pytest.raises(BackendError, match=r"this many frames.*cpu backend"):
        model.fit(tacs, "cuda")
    monkeypatch.setattr(choice, "_gpu_is_quicker", lambda job, host: True)
    assert model.fit(tacs, "auto").backend != "cuda"


@pytest.mark.parametrize("put", [np.asarray, cupy.asarray])
def test_a_failed_launch_is_explained(put, monkeypatch):
    class Timeout(cupy.cuda.driver.CUDADriverError):
        def __init__(self):  # CuPy's own asks the driver for the error's name
            RuntimeError.__init__(self, "CUDA_ERROR_LAUNCH_TIMEOUT")

    def fail(*arguments):
        raise Timeout

    fail.local_size_bytes = 0
    get_backend("cuda")
    monkeypatch.setattr(Card, "function", lambda self, task: fail)
    with pytest.raises(BackendError, match=r"the GPU failed.*TIMEOUT.*cpu backend"):
        cases.model("mrtm2").fit(put(cases.curves("mrtm2", 10)), "cuda")


def test_auto_keeps_each_array_where_it_is():
    model, tacs = cases.model("mrtm2"), cases.curves("mrtm2", 10)
    assert model.fit(cupy.asarray(tacs)).backend == "cuda"
    assert model.fit(tacs).backend != "cuda"


@two_gpus
def test_arrays_of_another_gpu_stay_on_it():
    model = cases.model("1tcni")
    tacs = cases.curves("1tcni", 120).reshape(4, 5, 6, -1)[:, ::2]
    expected = model.bootstrap(tacs, 20, backend="cuda")
    with cupy.cuda.Device(1):
        far = cupy.asarray(cases.curves("1tcni", 120).reshape(4, 5, 6, -1))[:, ::2]
        streamed = model.fit(tacs, "cuda")
    result, denoiser = model.bootstrap(far, 20), Denoiser((2, 2, 2))
    fit, denoised = result.fit, denoiser(far)
    arrays = [*vars(result["VT"]).values(), result.failed, fit["VT"], model.predict(fit), denoised]
    arrays += [fit.select([1, 0])["VT"], model.fit(far, "numpy")["VT"]]
    assert [array.device.id for array in arrays] == [1] * len(arrays)
    assert cupy.cuda.Device().id == 0
    np.testing.assert_allclose(result["VT"].upper.get(), expected["VT"].upper, 1e-5)
    np.testing.assert_allclose(streamed["VT"], expected.fit["VT"], 1e-5)
    np.testing.assert_allclose(denoised.get(), denoiser(tacs, backend="numpy"), 1e-3, 1e-3)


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
    for array in (
        fit["BPND"],
        fit.status,
        model.predict(fit),
        *fit.select(1).undetermined.values(),
    ):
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


def test_adaptive_denoising_and_smoothing_agree_with_the_host():
    image, mask = noisy_blocks()[0][::2, ::2, ::2], np.ones((16, 16, 10), bool)
    mask[0] = False
    twin = denoise_adaptive(image, truth.FRAMES, mask, "numpy")
    resident = denoise_adaptive(cupy.asarray(image), truth.FRAMES, cupy.asarray(mask))
    uploaded = denoise_adaptive(image, truth.FRAMES, mask, "cuda")
    assert not twin.note
    assert isinstance(uploaded.values, np.ndarray)
    np.testing.assert_allclose(resident.values.get(), twin.values, 1e-3, 1e-2)
    np.testing.assert_allclose(uploaded.values, twin.values, 1e-3, 1e-2)
    got, expected = (
        smooth_curves(image[mask].T, mask, np.array([2, 3, 1]), name, None)
        for name in ("cuda", "numpy")
    )
    np.testing.assert_allclose(got, expected, 1e-4, 1e-4)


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
