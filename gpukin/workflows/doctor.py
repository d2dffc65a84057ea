"""`gpukin doctor`: explain which backends work here."""

import platform

from gpukin.core.options import Options
from gpukin.core.progress import Stage
from gpukin.core.version import __version__
from gpukin.engine.backends import BACKENDS, probe
from gpukin.engine.cache import cache_folder


def run_doctor(options: Options, stage: Stage) -> list[str]:
    found = {name: probe(name) for name in BACKENDS}
    chosen = "numpy" if isinstance(found["cpu"], str) else "cpu"
    if not isinstance(found["cuda"], str):
        chosen += ", and cuda for CuPy arrays and for jobs long enough to repay starting the GPU"
    return [
        f"gpukin {__version__}, Python {platform.python_version()}, {platform.platform()}",
        *(
            f"{name:6} missing: {one}"
            if isinstance(one, str)
            else f"{name:6} works: {one.description}"
            for name, one in found.items()
        ),
        f"auto   uses {chosen}",
        f"Compiled kernels are kept in {cache_folder()}",
    ]
