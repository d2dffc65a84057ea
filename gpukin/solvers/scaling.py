"""Non-negative least squares on two columns. Twin of kernels/scaling.cu."""

import numpy as np

from gpukin.core.arrays import Array
from gpukin.engine.kernel import Kernel, kernel_text
from gpukin.engine.structs import pack
from gpukin.engine.task import Output, Task
from gpukin.solvers.solver import FRAME_EFFORT, dots, orthonormalise, squares


def scaling_task(shared: Array, weights: Array) -> Task:
    """An item is a curve, then its own column. Gives that column's coefficient and the other's."""
    root, text = np.sqrt(weights), kernel_text("linalg.cuh", "scaling.cu")
    direction, inverse = orthonormalise((root * shared)[:, None])
    sizes: dict[str, float] = {}
    tables = {"root_weight": root, "direction": direction, "inverse_length": inverse[0, 0]}
    design = pack(text, "Design", tables, sizes)

    def twin(items: Array) -> list[Array]:
        curve, own = (root[:, None] * part for part in np.split(items, 2))
        y, x = direction[:, 0] @ curve, direction[:, 0] @ own
        xx, xy = squares(own) - x**2, dots(own, curve) - x * y
        both, alone = xy / xx, np.maximum(dots(own, curve) / squares(own), 0)
        free = (xx > 1e-10 * x**2) & (both >= 0) & (y >= both * x)
        own_wins = alone * dots(own, curve) >= np.maximum(y, 0) * y
        a, b = np.where(free, [both, y - both * x], [alone * own_wins, y * ~own_wins])
        return [np.array([a, b * inverse[0, 0]])]

    return Task(
        Kernel.assemble(text, sizes), [design], [Output((2,))], twin, FRAME_EFFORT * len(root)
    )
