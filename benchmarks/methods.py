"""Release detection, simulation studies and SSM/PCA."""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import cases
from benchmarks.commands import GPUKIN, PYTHON
from benchmarks.timing import Row, best, process
from gpukin import LpNtPET
from gpukin.forward.noise import frame_noise
from gpukin.release import RSD
from gpukin.simulate.recovery import recover

_LARGE_MASK = """
import numpy as np
from benchmarks import cases
from gpukin.release import RSD, Detector
frames = cases.frames_of(33)
image = cases.curves("srtm", frames, 100_000).reshape(50, 50, 40, 33)
detector = Detector(RSD(cases.model("lp-ntpet", frames)), voxel_size=(2, 2, 2))
detector.detect(image, np.ones((50, 50, 40), bool))
"""


def run(names):
    frames = cases.frames_of(33)
    model, tacs = cases.model("lp-ntpet", frames), cases.curves("lp-ntpet", frames, 10_000)
    yield from _release(model, tacs)
    for name in {"mrtm2", "srtm2", "1tc"} & set(names):
        yield _recovery(name, frames)
    with tempfile.TemporaryDirectory() as folder:
        yield _whole_release(Path(folder) / "release")
        yield Row(
            "the detection study",
            process(*GPUKIN, "simulate", "detection", "-o", folder, runs=1)[0],
            "s",
            60,
        )
    _, memory = process(sys.executable, "-m", "benchmarks.methods", runs=1)
    yield Row("SSM/PCA, 100 seeds: memory", memory, "MB", 2000)
    ours, plain = _ssm(compare=True)
    note = f"{ours:.1f} s against {plain:.0f} s, scaled up from one seed"
    yield Row(
        "SSM/PCA, 100 seeds, against scikit-learn",
        plain / ours,
        "times faster",
        at_least=10,
        note=note,
    )


def _release(model, tacs):
    weights = np.ones((10_000, 10_000), np.float32)
    product = best(partial(np.matmul, weights, np.ascontiguousarray(tacs)))
    for method in (RSD.hybrid, RSD.joint):
        seconds = best(partial(method, RSD(model), tacs))
        yield Row(
            f"rsd-{method.__name__}, 10,000 voxels",
            seconds / product,
            "x the product",
            5,
            note=f"{seconds:.3f} s",
        )
    library = {"onsets": np.linspace(-5, 5, 10), "sharpness": [0.25, 1, 4]}
    wide = LpNtPET(model.frames, model.reference, task=(36, 46), **library)
    yield Row("p of 10,000 voxels, 510 responses", best(partial(wide.p_values, tacs)), "s", 10)
    seconds, memory = process(*PYTHON, _LARGE_MASK, runs=1)
    yield Row(
        "rsd-joint with its null, 100,000 voxels", memory, "MB", 1000, note=f"{seconds:.0f} s"
    )


def _whole_release(folder):
    process(*GPUKIN, "simulate", "scans", "-o", folder / "scans", runs=1)
    pet, mask, reference = (
        min(folder.rglob(f"*{end}.nii.gz")) for end in ("_pet", "striatum_mask", "reference_mask")
    )
    options = "--mask", mask, "--reference", reference, "-o", folder / "out"
    seconds, _ = process(*GPUKIN, "release", pet, *options, runs=1)
    return Row("`gpukin release` of the ready-made scan", seconds, "s", 12)


def _recovery(name, frames, count=10_000_000):
    model, tacs = cases.model(name, frames), cases.curves(name, frames, 1_000_000)
    curve, truth = tacs.mean(axis=0, dtype=float), {"BPND": 2, "R1": 1, "VT": 2, "K1": 0.1}
    study = best(partial(recover, model, curve, frame_noise(frames, curve, 0.07), truth, count))
    return Row(
        f"recovery of ten million curves, {name}",
        study / best(partial(model.fit, tacs)) / 10,
        "x fitting them",
        3,
        note=f"{study:.2f} s",
    )


def _ssm(compare):
    """363 subjects at 2 mm. Their maps are prepared first, outside the clock."""
    from gpukin.simulate.anatomy import brain
    from gpukin.simulate.cohort import SIZES, Cohort
    from gpukin.ssm import Preparation, SSMEnsemble

    cohort, groups = Cohort(brain((96, 108, 78))), np.repeat(list(SIZES), list(SIZES.values()))
    controls = [cohort.maps("HC", i) for i in range(10)]
    preparation = Preparation(cohort.anatomy.affine).fit(controls, ["HC"] * 10)
    batches = (range(first, min(first + 20, 363)) for first in range(0, 363, 20))
    records = np.concatenate(
        [preparation.transform([cohort.maps(groups[i], i) for i in one]) for one in batches]
    )
    began = time.perf_counter()
    ensemble = SSMEnsemble().fit(records, groups)
    ours = time.perf_counter() - began
    if not compare:
        return ours, None
    from validation.plain_ssm import plain_scores

    member, began = ensemble.members_[0], time.perf_counter()
    expected = [
        plain_scores(records[k], *pair, share)
        for k, share in (("SBR", 0), ("R1", 0.35))
        for pair in member.sets
    ]
    plain = 100 * (time.perf_counter() - began)
    np.testing.assert_allclose([one.scores for one in member.patterns], expected, atol=0.02)
    return ours, plain


if __name__ == "__main__":
    _ssm(compare=False)
