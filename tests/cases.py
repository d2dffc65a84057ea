"""A model and noisy curves for each row of the registry, and a task for each kernel."""

from functools import cache, partial

import numpy as np

from gpukin import Status
from gpukin.engine.backends import get_backend, probe_task
from gpukin.forward.integrals import quadrature
from gpukin.forward.kinetics import Competition, bolus
from gpukin.solvers.gaussian import noise_task
from gpukin.solvers.means import means_task
from gpukin.solvers.resampling import Perturbation
from gpukin.solvers.scaling import scaling_task
from gpukin.solvers.sweep import Sweep
from validation import truth
from validation.models import NAMES, is_arterial, model


@cache
def _clean(name, frames):
    draw = partial(np.random.default_rng(1).uniform, size=64)
    if name == "lp-ntpet":
        return truth.with_release(frames, draw(0.7, 1.3), draw(1.5, 4), gamma=draw(0.01, 0.03))
    if name == "patlak-ref":
        return truth.tissue(frames, draw(0.07, 0.13), truth.K2PRIME, draw(0.01, 0.05))
    if not is_arterial(name):
        return truth.target(frames, draw(0.7, 1.3), draw(0.5, 4))
    k3 = draw(0.04, 0.1) if name.startswith(("2tc", "basis", "patlak")) else 0
    k4 = 0 if "irreversible" in name or name.startswith("patlak") else draw(0.03, 0.06)
    return truth.measured(
        frames, draw(0.2, 0.5), draw(0.15, 0.3) / (1 if np.any(k3) else 5), k3, k4
    )


def curves(name, count, frames=truth.FRAMES, level=0.05, seed=0):
    rng = np.random.default_rng(seed)
    return truth.noisy(frames, rng.choice(_clean(name, frames), count), level, rng).astype(
        np.float32
    )


def tasks(frames):
    """Every kernel, by name: a function that gives its task and `count` items for it."""

    def fitting(name):
        def case(count):
            one = model(name, frames)
            return one.problem.task, curves(name, count, frames).T[one.frames_read]

        return case

    def resampling(name):
        return lambda count: (
            model(name, frames, tstar=10).resampling(12, 0, "residual")[0].task,
            curves(name, count, frames).T,
        )

    def perturbation(count):
        one, draws = (
            model("srtm", frames),
            np.random.default_rng(1).normal(size=(12, 3, len(frames))),
        )
        sizes = np.random.default_rng(2).uniform(0, 0.3, (3, count)).astype(np.float32)
        task = Perturbation(one.replicates_problem, draws).task
        return task, np.vstack([curves("srtm", count, frames).T, sizes])

    def with_items(task, rows):
        return lambda count: (task(), np.asarray(rows(count), np.float32))

    def tacs(count, seed=0):
        return curves("lp-ntpet", count, frames, seed=seed).T

    def residual(count):
        responses = model("lp-ntpet", frames).responses
        solver = Sweep(None, frames.duration, quadrature(frames), responses, responses[:, :1])
        return solver.separate_task, np.vstack(
            [tacs(count) - tacs(count, 1), tacs(count)[solver.last]]
        )

    uniform, reference = np.random.default_rng(0).uniform, truth.reference(frames)
    return {
        "residual": residual,
        "bootstrap of known errors": perturbation,
        "means": with_items(
            lambda: means_task(uniform(0, 2, (70, 3)), tacs(70).T),
            lambda n: [*uniform(0, 2, (3, n)), range(n)],
        ),
        "scaling": with_items(
            lambda: scaling_task(reference, frames.duration),
            lambda n: np.vstack([tacs(n), tacs(n, 1)]),
        ),
        "competition": with_items(
            lambda: Competition().task(frames, bolus(), (36, 46), [1, 0.5, 20, 400]),
            lambda n: uniform(0.5, 1, (4, n)) * [[0.2], [0.5], [20], [400]],
        ),
        "noise": with_items(
            lambda: noise_task(reference + 9, reference, 2**50 + 1, 7), lambda n: [range(n)]
        ),
        "probe": lambda count: (probe_task(), np.arange(count, dtype=np.float32)[None]),
        **{name: fitting(name) for name in NAMES},
        **{
            f"bootstrap {name}": resampling(name) for name in ("mrtm2 late", "srtm", "logan", "2tc")
        },
    }


KERNELS = list(tasks(truth.FRAMES))
ONE_OF_EACH_SOLVER = [
    *("residual", "means", "scaling", "competition", "noise", "patlak", "logan", "lega", "srtm"),
    *("lp-ntpet", "2tcni", "2tc", "basis-pursuit", "bootstrap mrtm2 late"),
    *("2tc vb delay", "2tc vb k4"),
]
"""Between them, these use every file of kernels/."""


def assert_close(got, expected, share=0.99, floor=0):
    """The rule for a kernel against its twin: 99% within 1e-3, and the same NaN pattern."""
    got, expected = np.asarray(got, float), np.asarray(expected, float)
    assert got.shape == expected.shape
    near = np.isclose(got, expected, rtol=1e-3, atol=floor, equal_nan=True)
    assert np.count_nonzero(~near) <= np.ceil((1 - share) * near.size)
    assert np.array_equal(np.isnan(got), np.isnan(expected))


def assert_covers_the_items(name, run):
    """That `run(task, items)` gives a kernel's outputs for counts about a warp's and a block's."""
    task, items = tasks(truth.FRAMES)[name](129)
    expected = get_backend("numpy").run(task, items, None)
    floors = [1e-3 * np.nanmedian(np.abs(one), axis=-1, keepdims=True) for one in expected]
    for count, order in ((0, "C"), (1, "F"), (31, "C"), (33, "F"), (129, "C"), (129, "F")):
        outputs = run(task, np.array(items[:, :count], order=order))
        for got, twin, floor in zip(outputs, expected, floors, strict=True):
            assert_close(got, twin[..., :count], 0.97, floor)


def assert_fits_agree(fit, twin, frames=33):
    ok = twin.status == Status.OK
    assert ok.sum() >= 30
    assert np.mean(fit.status == twin.status) >= 0.99
    for name in twin:
        assert np.mean(fit.undetermined[name] == twin.undetermined[name]) >= 0.99
        if name == "AIC":  # a logarithm: this is the rule for the residual sum itself
            assert np.mean(np.abs(fit[name] - twin[name])[ok] < 1e-3 * frames) >= 0.99
        else:  # a delay may be 0, so it is compared to 5 ms as well
            assert_close(fit[name][ok], twin[name][ok], floor=0.005 * (name == "delay"))
