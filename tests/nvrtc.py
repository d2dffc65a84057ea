"""Compile kernels for a GPU without one. `python -m tests.nvrtc` prints what each one uses."""

import io
import re
from dataclasses import dataclass

from gpukin.engine.cuda import OPTIONS
from gpukin.engine.kernel import BLOCK
from tests import cases, truth

ARCHITECTURES = {"sm_75": 1024, "sm_90": 2048}
"""With the most threads that one multiprocessor holds. Each has 65,536 registers."""


@dataclass
class Usage:
    registers: int
    spilled: int
    stack: int
    occupancy: float


def compile_for(kernel, architecture):
    from cuda.core import Program, ProgramOptions

    (standard,) = (option.removeprefix("--std=") for option in OPTIONS)
    options = ProgramOptions(arch=architecture, std=standard, ftz=True, ptxas_options="-v")
    log = io.StringIO()
    Program(kernel.source, "c++", options).compile("cubin", logs=log)  # CuPy always adds ftz
    text = log.getvalue()
    registers, spilled, stack = (
        int(re.search(rf"(\d+) {what}", text)[1])
        for what in ("registers", "bytes spill stores", "bytes stack frame")
    )
    threads = 65536 // ((registers + -registers % 8) * BLOCK) * BLOCK
    return Usage(registers, spilled, stack, min(threads / ARCHITECTURES[architecture], 1))


if __name__ == "__main__":
    print("registers / spilled bytes / stack bytes / occupancy")
    print(f"{'kernel':16}{'frames':>6}", *(f"{name:>24}" for name in ARCHITECTURES))
    for name in cases.KERNELS:
        for count, frames in truth.SCHEDULES.items():
            kernel = cases.tasks(frames)[name](1)[0].kernel
            uses = [compile_for(kernel, architecture) for architecture in ARCHITECTURES]
            cells = [f"{u.registers} / {u.spilled} / {u.stack} / {u.occupancy:.0%}" for u in uses]
            print(f"{name:16}{count:6}", *(f"{cell:>24}" for cell in cells), flush=True)
