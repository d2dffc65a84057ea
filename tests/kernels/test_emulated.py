"""The CUDA entry points, over an emulated grid, under AddressSanitizer."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import unavailable

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def emulated():
    if sys.platform != "linux" or not shutil.which("g++"):
        unavailable("the emulator needs g++ on Linux")
    libraries = [
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    if not Path(libraries[0]).is_file():
        unavailable("the emulator needs libasan")
    environment = os.environ | {
        "LD_PRELOAD": " ".join(libraries),
        "ASAN_OPTIONS": "detect_leaks=0",
        "PYTHONPATH": str(ROOT / "tests" / "emulator"),
    }
    return lambda *arguments: subprocess.run(
        [sys.executable, *arguments], env=environment, cwd=ROOT, capture_output=True, text=True
    )


def test_cuda_layer(emulated):
    done = emulated("-m", "pytest", "-xqs", "-p", "no:cacheprovider", "tests/kernels/on_cuda.py")
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[:4000]


def test_the_sanitizer_sees_one_item_too_many(emulated):
    done = emulated(
        "-c",
        "import cupy, numpy as np\n"
        "from gpukin.engine.backends import probe_task\n"
        "run = cupy.RawModule(probe_task().kernel.source, ()).get_function('probe')\n"
        "a, one = cupy.asarray(np.ones(1025, 'f4')), np.int64(1)\n"
        "run((9,), (128,), (np.int64(1026), a, one, one, a))",
    )
    assert "heap-buffer-overflow" in done.stderr
