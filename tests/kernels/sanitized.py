"""Each kernel's CUDA branch over a grid on the host. Run under AddressSanitizer."""

import ctypes
import os
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from gpukin.core.arrays import spans
from gpukin.engine.cpu import to_c
from gpukin.engine.kernel import BLOCK
from tests import cases

_FLAGS = ("-std=c++17", "-O1", "-w", "-fsanitize=address", "-fPIC", "-shared")
_GRID = Path(__file__).with_name("grid.h").read_text()


@cache
def _built(kernel):
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            ["g++", *_FLAGS, "-xc++", "-", "-o", f"{folder}/kernel.so"],
            input=_GRID + kernel.source,
            text=True,
            check=True,
            env={name: value for name, value in os.environ.items() if name != "LD_PRELOAD"},
        )
        return ctypes.CDLL(f"{folder}/kernel.so")


def run(task, items, too_many=0):
    """Every array is an allocation of its own, so a step past its end is seen."""
    library, count = _built(task.kernel), items.shape[1]
    outputs = [np.empty(output.shape(count), output.dtype) for output in task.outputs]
    scratch = [np.empty((task.scratch, count), np.float32)] if task.scratch else []
    tables = {struct: struct.data.copy() for struct in task.shared}
    for rounds in spans(task.rounds, 5):
        values = task.kernel.signature.bind(
            [items, *outputs, *scratch], task.shared, rounds, lambda struct, _: tables[struct]
        )
        arguments = [to_c(values[0] + too_many), *map(to_c, values[1:])]
        for thread in range(count + -count % BLOCK):
            library.become(thread // BLOCK, BLOCK, thread % BLOCK)
            library[task.kernel.name](*arguments)
    return outputs


if __name__ == "__main__":
    for name in cases.KERNELS:
        print(name, flush=True)
        cases.assert_covers_the_items(name, run)
