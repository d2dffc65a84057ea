"""A model and noisy curves for each row of the registry."""

import numpy as np

from gpukin import Frames, Status
from gpukin.models.registry import MODELS, construct
from gpukin.simulate import phantom


def frames_of(count):
    if count == 33:
        return phantom.typical_frames()
    edges = 90 * np.linspace(0, 1, count + 1) ** 1.7
    return Frames(edges[:-1], np.diff(edges), half_life=20.36)


def model(name, frames):
    return construct(
        MODELS[name],
        frames=frames,
        reference=phantom.tissue_curves(frames, np.ones(1), np.zeros(1))[0],
        k2prime=phantom.K2PRIME,
        tstar=None if name.startswith("mrtm") else 20,
        window=(40, 90),
    )


def curves(name, frames, count, level=0.1):
    """(count, frames) in frame-major float32."""
    rng = np.random.default_rng(0)
    clean = phantom.tissue_curves(frames, rng.uniform(0.6, 1.4, 1000), rng.uniform(0.2, 4, 1000))
    noise, which = phantom.frame_noise(frames, clean, level), rng.integers(0, 1000, count)
    tacs = rng.standard_normal((len(frames), count), np.float32)
    for frame, row in enumerate(tacs):
        row[:] = clean[which, frame] + noise[which, frame] * row
    return tacs.T


def check(one, tacs, backend):
    """Refuse to time a backend that disagrees with the float64 twin. NaN disagrees."""
    fit, twin = (one.fit(tacs[:2000], name) for name in (backend, "numpy"))
    main, ok = next(iter(twin)), twin.status == Status.OK
    agree = np.isclose(fit[main][ok], twin[main][ok], rtol=1e-3, atol=0).mean()
    if not (ok.mean() > 0.2 and agree >= 0.98):
        raise SystemExit(f"{one.label} on {backend} matches its twin in only {agree:.1%} of voxels")
