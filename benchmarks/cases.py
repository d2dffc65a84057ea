"""A model and noisy curves for each row of the registry."""

import numpy as np

from gpukin import Frames, Status
from gpukin.forward.kinetics import Competition, bolus, reference_tissue, two_tissue
from gpukin.forward.noise import frame_noise
from gpukin.models.registry import MODELS, construct
from gpukin.simulate.phantom import TYPICAL_FRAMES
from gpukin.solvers.gaussian import noise_task
from gpukin.solvers.means import means_task
from gpukin.solvers.scaling import scaling_task


def frames_of(count):
    if count == 33:
        return TYPICAL_FRAMES
    edges = 90 * np.linspace(0, 1, count + 1) ** 1.7
    return Frames(edges[:-1], np.diff(edges), half_life=20.36)


def arterial(name):
    return MODELS[name].needs_blood


def voxels(name):
    return 20_000 if name == "basis-pursuit" else 1_000_000


def model(name, frames):
    return construct(
        MODELS[name],
        frames=frames,
        reference=None if arterial(name) else reference_tissue(frames, bolus(), 1, 0),
        blood=bolus(),
        k2prime=0.15,
        tstar=None if name.startswith("mrtm") else 20,
        task=(36, 46),
        window=(40, 90),
        body_weight=70,
        injected_dose=350,
    )


def curves(name, frames, count, level=0.07):
    """(count, frames) in frame-major float32."""
    rng = np.random.default_rng(0)
    r1, bpnd = rng.uniform(0.6, 1.4, 1000), rng.uniform(0.2, 4, 1000)
    clean = reference_tissue(frames, bolus(), r1, bpnd)
    if name.startswith(("2tc", "basis")):
        clean += reference_tissue(frames, bolus(), 2 * r1, 0)
    if name.startswith("patlak"):
        clean = two_tissue(frames, bolus(), 0.1 * r1, 0.15, k3=0.05, vb=0)
    if arterial(name):
        clean = 0.95 * clean + two_tissue(frames, bolus(), 0, 1, vb=0.05)
    noise, which = frame_noise(frames, clean, level), rng.integers(0, 1000, count)
    tacs = rng.standard_normal((len(frames), count), np.float32)
    for frame, row in enumerate(tacs):
        row[:] = clean[which, frame] + noise[which, frame] * row
    return tacs.T


def check(one, tacs, backend):
    """Refuse to time a backend that disagrees with the float64 twin. NaN disagrees."""
    fit, twin = (one.fit(tacs[:2000], name) for name in (backend, "numpy"))
    main, ok = next(iter(twin)), twin.status == Status.OK
    agree = np.isclose(fit[main][ok], twin[main][ok], rtol=1e-3, atol=1e-7).mean()
    if not (ok.sum() > 10 and agree >= 0.97):
        raise SystemExit(f"{one.label} on {backend} matches its twin in only {agree:.1%} of voxels")


def other_tasks(frames, count):
    """A task and `count` items for each kernel that is not a model's."""
    rng, ones = np.random.default_rng(0), np.ones(len(frames))
    features, tacs = rng.normal(size=(count, 3)).astype("f4"), curves("srtm", frames, count)
    highest = [0.16, 0.384, 12, 100]
    tasks = {
        "non-local means": (means_task(features, tacs), [*features.T, range(count)]),
        "noise": (noise_task(ones, ones, 0, 0), [range(count)]),
        "non-negative scaling": (scaling_task(ones, ones), [*tacs.T, *tacs[::-1].T]),
        "ntPET curves": (
            Competition().task(frames, bolus(), (36, 46), highest),
            np.outer(highest, np.ones(count)),
        ),
    }
    return {name: (task, np.array(items, "f4")) for name, (task, items) in tasks.items()}
