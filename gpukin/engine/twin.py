"""The `numpy` backend: each task's float64 twin."""

from collections.abc import Sequence

import numpy as np

from gpukin.core.arrays import AnyArray, Array, spans, to_host
from gpukin.engine.task import Backend, Progress, Task, spread

_CHUNK_VALUES = 1 << 17  # a twin's temporaries then stay in cache
_SLOWER = 15  # than its kernel on one core, for the quickest of the twins


class NumpyBackend(Backend):
    name = "numpy"
    description = f"NumPy {np.__version__}, float64"

    @property
    def cores(self) -> float:
        return 1 / _SLOWER

    def run(self, task: Task, items: AnyArray, progress: Progress | None) -> Sequence[Array]:
        items = to_host(items)
        rows, count = items.shape
        outputs = [
            np.empty(output.shape(count), float if output.dtype is np.float32 else output.dtype)
            for output in task.outputs
        ]

        def work(span: slice) -> None:
            with np.errstate(all="ignore"):  # bad curves get a status instead
                parts = task.twin(np.array(items[:, span], dtype=float, order="C"))
            for output, part in zip(outputs, parts, strict=True):
                output[..., span] = part

        spread(work, spans(count, max(_CHUNK_VALUES // (rows * task.twin_copies), 1)), 1, progress)
        return outputs
