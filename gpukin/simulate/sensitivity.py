"""How well each method detects and measures a phantom's release."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gpukin.core.arrays import Array, spans, to_host
from gpukin.engine.task import Progress, spread, thread_count
from gpukin.models.ntpet import PEAKS, LpNtPET
from gpukin.release.detect import METHODS
from gpukin.release.ihypr import Denoiser
from gpukin.release.rsd import RSD
from gpukin.release.striatum import without_edges
from gpukin.simulate.phantom import Phantom

RATES = np.round(np.linspace(0.005, 0.25, 50), 3)
"""The false-positive rates of an ROC curve."""
_RESAMPLES = 300


def core_of(phantom: Phantom) -> Array:
    """The striatum without its in-plane edge, where results are judged."""
    slice_axis = int(np.argmax(np.abs(phantom.anatomy.affine[2, :3])))
    return without_edges(phantom.anatomy.having("target", "control")[phantom.box], slice_axis)


def statistics(
    phantom: Phantom,
    methods: Sequence[str],
    realizations: range,
    seed: int,
    denoise: bool = True,
    peaks: Sequence[float] = PEAKS,
    progress: Progress | None = None,
) -> dict[str, Array]:
    """(realizations, core voxels) for each method: beta, but F for lp-ntpet; and `gamma`."""
    mask = phantom.anatomy.having("target", "control")[phantom.box]
    core, backend, denoiser = (
        core_of(phantom)[mask],
        phantom.backend,
        Denoiser(phantom.anatomy.voxel_size),
    )
    found = {
        name: np.empty((len(realizations), core.sum()), np.float32) for name in (*methods, "gamma")
    }
    phantom.scan(seed)  # fills its caches before the threads share it

    def work(span: slice) -> None:
        image, reference = phantom.scan(seed, realizations[span.start])
        curves = to_host(denoiser(image, backend=backend) if denoise else image)[mask]
        model = LpNtPET(phantom.frames, reference, task=phantom.task, peaks=peaks)
        fit, rsd = model.fit(curves, backend), RSD(model, backend=backend)
        for name, values in found.items():
            key = {"lp-ntpet": "F", "gamma": "gamma"}.get(name)
            values[span] = (fit[key] if key else METHODS[name](rsd, curves).beta)[core]

    spread(work, spans(len(realizations), 1), thread_count(), progress)
    return found


@dataclass(frozen=True)
class Sensitivity:
    """In percent."""

    curve: Array
    """At each of RATES."""
    resampled: Array
    """At 5%, for each resampling of the scans. Methods share those, so they can be subtracted."""

    @property
    def value(self) -> float:
        return float(self.curve[RATES == 0.05][0])


def sensitivity(released: Array, null: Array, same_scans: bool) -> Sensitivity:
    """The share of `released` above thresholds set by `null`. Both are (scans, voxels)."""
    released, null = (np.nan_to_num(one, nan=-1e30) for one in (released, null))
    curve = [np.mean(released > level) for level in np.quantile(null, 1 - RATES)]
    draws = np.random.default_rng(0).integers(0, len(null), (_RESAMPLES, 2, len(null)))
    again = [
        np.mean(released[a] > np.quantile(null[a if same_scans else b], 0.95)) for a, b in draws
    ]
    return Sensitivity(100 * np.array(curve), 100 * np.array(again))


def sensitivities(
    phantom: Phantom,
    found: Mapping[str, Array],
    at_rest: Mapping[str, Array],
    methods: Sequence[str],
) -> dict[tuple[str, str], Sensitivity]:
    """By threshold and method. The paper's threshold comes from the same scans' control region,
    so a method's bias can pose as sensitivity. The other comes from the same voxels at rest."""
    core = core_of(phantom)
    released, control = phantom.released[core], phantom.anatomy.having("control")[phantom.box][core]
    results = {
        ("no-release", k): sensitivity(found[k][:, released], at_rest[k][:, released], False)
        for k in methods
    }
    if control.any():
        results |= {
            ("control", k): sensitivity(found[k][:, released], found[k][:, control], True)
            for k in methods
        }
    return results
