"""What each kernel uses on a card, counted in its real machine code. No GPU is needed."""

import io
import re
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from benchmarks import cases
from benchmarks.timing import Row
from gpukin.engine.card import LARGE_PARAMETERS, tables_fit

ARCHITECTURES = ("sm_75", "sm_90")
LEAN = ("mrtm2", "srtm", "srtm2", "1tc", "1tcni", "lp-ntpet")
"""Up to 64 frames, these kernels must not spill, and must stay under MOST_LOADS."""
MOST_LOADS = 150

_INSTRUCTION = re.compile(r"^\s*/\*[0-9a-f]+\*/\s+(?:@\S+\s+)?([A-Z0-9]+)", re.MULTILINE)


@dataclass(frozen=True)
class Usage:
    """Instructions are counted where they stand, so one inside a loop counts once."""

    global_loads: int
    constant_loads: int
    multiply_adds: int
    instructions: int
    registers: int
    spilled_bytes: int
    stack_bytes: int


def usage(task, architecture, parameter_bytes=LARGE_PARAMETERS):
    """Compile a task's kernel as the cuda backend would, and disassemble it."""
    from cuda.core import Program, ProgramOptions
    from cuda.pathfinder import find_nvidia_binary_utility

    options = ProgramOptions(
        arch=architecture,
        std="c++17",
        define_macro=f"BY_VALUE={int(tables_fit(task, parameter_bytes))}",
        ftz=True,  # CuPy always adds this
        ptxas_options="-v",
    )
    log = io.StringIO()
    cubin = Program(task.kernel.source, "c++", options).compile("cubin", logs=log)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel.cubin")
        path.write_bytes(cubin.code)
        command = [find_nvidia_binary_utility("nvdisasm"), "--print-code", "--no-dataflow", path]
        counts = Counter(_INSTRUCTION.findall(subprocess.check_output(command, text=True)))

    def reported(what):
        return int(re.search(rf"(\d+) {what}", log.getvalue())[1])

    return Usage(
        global_loads=counts["LDG"] + counts["LD"],
        constant_loads=counts["LDC"] + counts["ULDC"],
        multiply_adds=counts["FFMA"],
        instructions=counts.total(),
        registers=reported("registers"),
        spilled_bytes=reported("bytes spill stores"),
        stack_bytes=reported("bytes stack frame"),
    )


def run(names):
    for name in names:
        for count in (33, 64):
            task = cases.model(name, cases.frames_of(count)).problem.task
            for architecture in ARCHITECTURES:
                used = usage(task, architecture)
                note = (
                    f"{used.multiply_adds:,} multiply-adds and {used.constant_loads:,} constant "
                    f"loads in {used.instructions:,} instructions; {used.registers} registers; "
                    f"{used.spilled_bytes} bytes spilled"
                )
                most = MOST_LOADS - 1 if name in LEAN else None
                what = f"{name}, {count} frames, {architecture}"
                yield Row(what, used.global_loads, "global loads", most, note=note)
