"""Every path that touches CuPy, through the real CuPy and NVRTC's real PTX, run on the host."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from tests.files.study import gpukin, load_image, only

ROOT = Path(__file__).parents[2]


def run(environment, *command):
    done = subprocess.run(
        list(map(str, command)),
        env=os.environ | environment,
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-3000:]
    assert "errors: ['" not in done.stderr
    return done.stdout


def test_check_gpu_with_two_gpus_and_its_tests_with_one(hostcuda):
    """One test, so that the second half finds the first half's kernels already built."""
    # compute-sanitizer needs a real driver, so it is left out even where it is installed.
    check = sys.executable, "scripts/check-gpu", "--small", "--skip", "compute-sanitizer"
    said = run(hostcuda(2), *check)
    assert "kernel tests: passed" in said
    assert "benchmarks: passed" in said
    assert "skipped in" not in said

    # As compute-sanitizer would be given them: with no memory pool.
    tests = "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/kernels/on_cuda.py", "--unpooled"
    assert "1 skipped" in run(hostcuda(1), sys.executable, *tests)


def test_a_missing_sanitizer_is_skipped(hostcuda, tmp_path):
    bare = hostcuda(1) | {"CUDA_PATH": str(tmp_path), "PATH": "/usr/bin:/bin"}
    said = run(bare, sys.executable, "scripts/check-gpu", "--skip", "kernel tests", "benchmarks")
    assert "compute-sanitizer: skipped, as it is not installed" in said


def test_the_command_maps_a_real_slice_as_the_cpu_does(hostcuda, compiled, data, tmp_path):
    scan, reference = (
        data / f"slice/slice_{end}" for end in ("pet.nii.gz", "label-reference_tacs.tsv")
    )
    fit = "fit", "srtm2", scan, "--reference", reference, "--bootstrap", 20, "--no-report"
    command = Path(sys.executable).with_name("gpukin")
    run(hostcuda(1), command, *fit, "--backend", "cuda", "-o", tmp_path / "cuda")
    gpukin(*fit, "--backend", "cpu", "-o", tmp_path / "cpu")

    sidecar = only(tmp_path / "cuda", "*meas-BPND_mimap.json")
    assert json.loads(sidecar.read_text())["Backend"] == "cuda"
    ok = load_image(only(tmp_path / "cpu", "*status*.nii.gz")) == 0
    maps = list((tmp_path / "cpu").glob("*meas-BPND*.nii.gz"))
    assert len(maps) == 5
    assert ok.sum() > 1000
    for path in maps:
        expected, got = load_image(path), load_image(tmp_path / "cuda" / path.name)
        assert np.array_equal(np.isnan(got), np.isnan(expected))
        assert np.isclose(got[ok], expected[ok], rtol=1e-3, atol=1e-5).mean() >= 0.99


def test_a_long_job_goes_to_the_gpu_and_workers_share_the_gpus(hostcuda):
    program = """
from gpukin.engine.choice import Job, choose_backend
from gpukin.study.workers import worker_environments
from tests import cases
task = cases.model("mrtm2").problem.task
print(choose_backend("auto", Job([task], 10**6)).name != "cuda")
print(choose_backend("auto", Job([task], 10**10)).name)
print(*(own["CUDA_VISIBLE_DEVICES"] for own in worker_environments(5, "auto")))
"""
    said = run(hostcuda(2) | {"GPUKIN_THREADS": "2"}, sys.executable, "-c", program)
    assert said.splitlines() == ["True", "cuda", "0 1 0 1 0"]
