"""How well each method detects and measures a phantom's release."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gpukin.core.arrays import Array, spans, to_host
from gpukin.engine.task import Progress, spread, thread_count
from gpukin.models.ntpet import PEAKS, LpNtPET
from gpukin.release.detect import JOINT, METHODS, Detector
from gpukin.release.ihypr import Denoiser
from gpukin.release.rsd import RSD
from gpukin.release.striatum import without_edges
from gpukin.simulate.phantom import Phantom

RATES = np.round(np.linspace(0.005, 0.25, 50), 3)
"""The false-positive rates of an ROC curve."""
JOINT_T = f"{JOINT} t"
_RESAMPLES = 300
_NEVER_DETECTED = -1e30  # stands for a statistic that is NaN


def core_of(phantom: Phantom) -> Array:
    """Return the striatum without its in-plane edge, which is where results are judged."""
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
    """Simulate scans, and return each method's statistic as (realizations, core voxels).

    The statistic is beta, except for "lp-ntpet", where it is F. "gamma" is lp-ntPET's gamma.
    "rsd-joint" runs as it does by default, without denoising or `peaks`. It detects by the fall's
    t, which is given as `JOINT_T`.
    """
    mask = phantom.anatomy.having("target", "control")[phantom.box]
    core = core_of(phantom)[mask]
    backend = phantom.backend
    denoiser = Denoiser(phantom.anatomy.voxel_size)
    names = [*methods, "gamma", *([JOINT_T] if JOINT in methods else [])]
    found = {name: np.empty((len(realizations), core.sum()), np.float32) for name in names}
    phantom.scan(seed)  # fills its caches before the threads share it

    def work(span: slice) -> None:
        image, reference = phantom.scan(seed, realizations[span.start])
        curves = to_host(denoiser(image, backend=backend) if denoise else image)[mask]
        model = LpNtPET(phantom.frames, reference, task=phantom.task, peaks=peaks)
        fit = model.fit(curves, backend)
        rsd = RSD(model, backend=backend)
        maps = {"gamma": fit["gamma"], "lp-ntpet": fit["F"]}
        if JOINT in methods:
            unbound = RSD(model.changed(peaks=None), backend=backend)
            joint = Detector(unbound, voxel_size=phantom.anatomy.voxel_size).measure(image, mask)
            maps |= {JOINT: joint["beta"], JOINT_T: joint["statistic"]}
        for name, values in found.items():
            statistic = maps[name] if name in maps else METHODS[name](rsd, curves).beta
            values[span] = statistic[core]

    spread(work, spans(len(realizations), 1), thread_count(), progress)
    return found


@dataclass(frozen=True)
class Sensitivity:
    """The percentage of releasing voxels that a method detects.

    Attributes
    ----------
    curve : ndarray
        The sensitivity at each of the false-positive rates in `RATES`.
    resampled : ndarray
        The sensitivity at a rate of 5%, for each bootstrap resampling of the scans. Methods share
        the resamplings, so their values can be subtracted.
    """

    curve: Array
    resampled: Array

    @property
    def value(self) -> float:
        """The sensitivity at a false-positive rate of 5%."""
        return float(self.curve[RATES == 0.05][0])


def sensitivity(released: Array, null: Array, same_scans: bool) -> Sensitivity:
    """Find the share of `released` above thresholds set by `null`. Both are (scans, voxels)."""
    released = np.nan_to_num(to_host(released), nan=_NEVER_DETECTED)
    null = np.nan_to_num(to_host(null), nan=_NEVER_DETECTED)
    curve = [np.mean(released > level) for level in np.quantile(null, 1 - RATES)]
    draws = np.random.default_rng(0).integers(0, len(null), (_RESAMPLES, 2, len(null)))
    resampled = []
    for scans, other_scans in draws:
        null_scans = scans if same_scans else other_scans
        threshold = np.quantile(null[null_scans], 0.95)
        resampled.append(np.mean(released[scans] > threshold))
    return Sensitivity(100 * np.array(curve), 100 * np.array(resampled))


def sensitivities(
    phantom: Phantom,
    found: Mapping[str, Array],
    at_rest: Mapping[str, Array],
    methods: Sequence[str],
) -> dict[tuple[str, str], Sensitivity]:
    """Return the sensitivity for each source of the threshold, and each method.

    The "control" threshold is the paper's. It comes from the same scans' control region, so a
    method's bias can be mistaken for sensitivity. The "no-release" threshold comes from the same
    voxels at rest.
    """
    core = core_of(phantom)
    released = phantom.released[core]
    control = phantom.anatomy.having("control")[phantom.box][core]
    if JOINT in methods:
        found, at_rest = ({**one, JOINT: one[JOINT_T]} for one in (found, at_rest))
    results = {}
    for name in methods:
        null = at_rest[name][:, released]
        results["no-release", name] = sensitivity(found[name][:, released], null, same_scans=False)
    if control.any():
        for name in methods:
            null = found[name][:, control]
            results["control", name] = sensitivity(found[name][:, released], null, same_scans=True)
    return results
