"""The CUDA layer and entry points. Run on a GPU by scripts/check-gpu, and else by test_emulated."""

import cupy
import numpy as np
import pytest

from gpukin.core.arrays import to_host
from gpukin.engine import cuda
from gpukin.engine.backends import get_backend
from tests import cases, truth


@pytest.mark.parametrize("name", cases.KERNELS)
def test_grid_covers_exactly_the_items(name):
    task, items = cases.tasks(truth.FRAMES)[name](1025)
    expected = get_backend("numpy").run(task, items, None)
    for count in (0, 1, 31, 33, 1025):
        for order in "CF":
            resident = cupy.asarray(np.array(items[:, :count], order=order))
            for got, twin in zip(
                get_backend("cuda").run(task, resident, None), expected, strict=True
            ):
                cases.assert_close(to_host(got), twin[..., :count], share=0.97)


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
