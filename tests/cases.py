"""A model and noisy curves for each row of the registry, and a task for each kernel."""

from functools import cache

import numpy as np

from gpukin import Status
from gpukin.engine.backends import probe_task
from gpukin.models.registry import MODELS, construct
from tests import truth

NAMES = list(MODELS)


def model(name, frames=truth.FRAMES, scale=1.0, **changes):
    offered = {
        "frames": frames,
        "reference": scale * truth.reference(frames),
        "k2prime": truth.K2PRIME,
        "tstar": None if name.startswith("mrtm") else 25,
        "window": (30, 120),
    }
    return construct(MODELS[name], **offered | changes)


@cache
def _clean(frames):
    rng = np.random.default_rng(1)
    return truth.target(frames, rng.uniform(0.7, 1.3, 64), rng.uniform(0.5, 4, 64))


def curves(name, count, frames=truth.FRAMES, level=0.05, seed=0):
    rng = np.random.default_rng(seed)
    return truth.noisy(frames, rng.choice(_clean(frames), count), level, rng).astype(np.float32)


def tasks(frames):
    """Every kernel, by name: a function that gives its task and `count` items for it."""

    def fitting(name):
        def case(count):
            one = model(name, frames)
            return one.problem.task, curves(name, count, frames).T[one._read]

        return case

    return {
        "probe": lambda count: (probe_task(), np.arange(count, dtype=np.float32)[None]),
        **{name: fitting(name) for name in NAMES},
    }


KERNELS = list(tasks(truth.FRAMES))


def assert_close(got, expected, share=0.99):
    """The rule for a kernel against its twin: 99% within 1e-3, and the same NaN pattern."""
    got, expected = np.asarray(got, float), np.asarray(expected, float)
    assert got.shape == expected.shape
    near = np.isclose(got, expected, rtol=1e-3, atol=0, equal_nan=True)
    assert np.count_nonzero(~near) <= np.ceil((1 - share) * near.size)
    assert np.array_equal(np.isnan(got), np.isnan(expected))


def assert_fits_agree(fit, twin):
    ok = twin.status == Status.OK
    assert ok.mean() > 0.5
    assert np.mean(fit.status == twin.status) >= 0.99
    for name in twin:
        assert_close(fit[name][ok], twin[name][ok])
