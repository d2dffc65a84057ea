import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from gpukin.engine.backends import probe

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


def unavailable(reason):
    """Users may lack data or tools. CI must not."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def pytest_addoption(parser):
    parser.addoption("--backend", default="cpu", help="the compiled backend to test: cpu or cuda")
    parser.addoption("--unpooled", action="store_true", help="so that a sanitizer sees each array")


def pytest_configure(config):
    if config.getoption("--unpooled"):
        import cupy

        cupy.cuda.set_allocator(None)


@pytest.fixture(scope="session")
def compiled(request):
    """The name of the compiled backend under test."""
    name = request.config.getoption("--backend")
    if isinstance(reason := probe(name), str):
        (pytest.fail if name == "cuda" else unavailable)(reason)
    return name


@pytest.fixture(scope="session", params=["compiled", "numpy"])
def backend(request):
    return request.getfixturevalue("compiled") if request.param == "compiled" else "numpy"


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("GPUKIN_DATA") or Path(__file__).parents[2] / "shared" / "data")
    if not folder.is_dir():
        unavailable(f"no real data in {folder}; set GPUKIN_DATA")
    return folder


@pytest.fixture
def rng():
    return np.random.default_rng(0)
