"""No kernel reads or writes outside its arrays, by AddressSanitizer."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import unavailable

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def sanitized_python():
    if sys.platform != "linux" or not shutil.which("g++"):
        unavailable("AddressSanitizer needs g++ on Linux")
    libraries = [
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    if not Path(libraries[0]).is_file():
        unavailable("libasan is not installed")
    environment = os.environ | {"LD_PRELOAD": " ".join(libraries), "ASAN_OPTIONS": "detect_leaks=0"}
    return lambda *arguments: subprocess.run(
        [sys.executable, *arguments], env=environment, cwd=ROOT, capture_output=True, text=True
    )


def test_every_kernel_stays_within_its_arrays(sanitized_python):
    done = sanitized_python("-m", "tests.kernels.sanitized")
    assert done.returncode == 0, done.stdout[-200:] + done.stderr[:4000]


def test_the_sanitizer_sees_one_item_too_many(sanitized_python):
    done = sanitized_python(
        "-c",
        "import numpy as np\n"
        "from gpukin.engine.backends import probe_task\n"
        "from tests.kernels.sanitized import run\n"
        "run(probe_task(), np.ones((1, 129), 'f4'), too_many=1)",
    )
    assert "heap-buffer-overflow" in done.stderr
