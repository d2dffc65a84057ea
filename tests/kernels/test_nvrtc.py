from importlib.util import find_spec

import pytest

from tests import cases, truth
from tests.conftest import unavailable
from tests.nvrtc import ARCHITECTURES, compile_for

SPILLING = ("basis-pursuit", "bootstrap srtm", "bootstrap 2tc")
"""These need more than a thread's 255 registers; docs/benchmarks.md says by how much."""


@pytest.mark.parametrize(
    ("count", "architecture"), [*((33, a) for a in ARCHITECTURES), (356, "sm_90")]
)
@pytest.mark.parametrize("name", cases.KERNELS)
def test_compiles_and_keeps_ordinary_scans_in_registers(name, count, architecture):
    if not (find_spec("cuda") and find_spec("cuda.core")):
        unavailable("NVRTC is not installed")
    usage = compile_for(cases.tasks(truth.SCHEDULES[count])[name](1)[0].kernel, architecture)
    assert usage.registers > 0
    if count <= 64 and name not in SPILLING:
        assert (usage.spilled, usage.stack) == (0, 0), usage
