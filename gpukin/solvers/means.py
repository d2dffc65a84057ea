"""Non-local means without the N x N matrix. Twin of kernels/means.cu."""

import numpy as np

from gpukin.core.arrays import Array, spans
from gpukin.engine.kernel import Kernel, kernel_text
from gpukin.engine.structs import pack
from gpukin.engine.task import Output, Task
from gpukin.solvers.solver import squares

_BATCH = 32  # neighbours whose weights the kernel holds at once
_FAR = 1e12  # the features of the neighbours that fill the last batch, which then get no weight
_TWIN_PAIRS = 1 << 20  # distances that the twin holds at once


def means_task(features: Array, curves: Array) -> Task:
    """Means of `curves` (neighbours, frames), weighted by exp(-squared distance) in `features`.

    An item is its features, then its own number among the neighbours, which is left out; or -1.
    """
    count = len(curves)
    padding = ((0, -count % _BATCH), (0, 0))
    first = np.arange(0, count, _BATCH)
    tables = {
        "features": np.pad(features, padding, constant_values=_FAR),
        "curves": np.pad(np.column_stack([curves, np.ones(count, curves.dtype)]), padding),
    }
    tables = {name: table.reshape(len(first), _BATCH, -1) for name, table in tables.items()}
    text = kernel_text("linalg.cuh", "means.cu")
    sizes: dict[str, float] = {"FRAMES": curves.shape[1]}
    batches = pack(
        text,
        "Neighbours",
        tables | {"first": first, "last_batch": first == first[-1]},
        sizes,
        many=True,
    )

    def twin(items: Array) -> list[Array]:
        means = np.empty((curves.shape[1], items.shape[1]))
        for span in spans(items.shape[1], max(_TWIN_PAIRS // count, 1)):
            distance = squares(items[:-1, span, None] - features.T[:, None])
            distance[items[-1, span, None] == np.arange(count)] = np.inf
            weights = np.exp(distance.min(axis=1, keepdims=True) - distance)
            means[:, span] = (weights @ curves).T / weights.sum(axis=1)
        return [means]

    kernel = Kernel.assemble(text, sizes)
    output = Output((curves.shape[1],))
    effort = count * (0.5 + 0.03 * curves.shape[1])
    return Task(kernel, [batches], [output], twin, effort, twin_copies=1 + count // 20)
