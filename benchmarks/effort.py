"""Each kernel's stated effort against its measured time on one core, and its twin's slowness.

`auto` and the length of a GPU's launches rest on these. A factor of two does no harm.
"""

import os
from functools import partial
from unittest.mock import patch

import numpy as np

from benchmarks import cases
from benchmarks.timing import Row, best
from gpukin.engine.backends import get_backend


def run(names):
    frames = cases.frames_of(33)
    for name in names:
        model = cases.model(name, frames)
        items = cases.curves(name, frames, cases.voxels(name) // 10).T[model.frames_read]
        yield _row(name, model.problem.task, items)
    for name, (task, items) in cases.other_tasks(frames, 20_000).items():
        yield _row(name, task, items)


def _row(name, task, items):
    def nanoseconds(backend, some):
        run = partial(get_backend(backend).run, task, np.ascontiguousarray(some), None)
        return 1e9 * best(run, 0.3) / some.shape[1]

    with patch.dict(os.environ, GPUKIN_THREADS="1"):
        measured = nanoseconds("cpu", items) * get_backend("cpu").cores
    twin = nanoseconds("numpy", items[:, : items.shape[1] // 50])
    note = f"{measured:,.0f} ns an item; the twin takes {twin / measured:.0f} times as long"
    return Row(name, measured / task.effort, "x its effort", 3, 0.5, note=note)
