"""Non-negative least squares on two columns. Twin of kernels/scaling.cu."""

import numpy as np

from gpukin.core.arrays import Array
from gpukin.engine.kernel import Kernel, kernel_text
from gpukin.engine.structs import pack
from gpukin.engine.task import Output, Task
from gpukin.solvers.solver import FRAME_EFFORT, RESOLUTION, dots, orthonormalise, squares


def scaling_task(shared: Array, weights: Array) -> Task:
    """An item is a curve, then its own column. Gives that column's coefficient and the other's."""
    root = np.sqrt(weights)
    text = kernel_text("linalg.cuh", "scaling.cu")
    direction, inverse = orthonormalise((root * shared)[:, None])
    constants: dict[str, float] = {"RESOLUTION": RESOLUTION}
    tables = {"root_weight": root, "direction": direction, "inverse_length": inverse[0, 0]}
    design = pack(text, "Design", tables, constants)

    def twin(items: Array) -> list[Array]:
        curve, own = (root[:, None] * part for part in np.split(items, 2))
        # x and y lie along the shared column, and xx and xy are sums over what is left.
        x = direction[:, 0] @ own
        y = direction[:, 0] @ curve
        xx = squares(own) - x**2
        xy = dots(own, curve) - x * y

        # Both columns, if neither coefficient is negative; else the better of them alone.
        both = xy / xx
        alone = np.maximum(dots(own, curve) / squares(own), 0)
        free = (xx > RESOLUTION * x**2) & (both >= 0) & (y >= both * x)
        own_wins = alone * dots(own, curve) >= np.maximum(y, 0) * y
        a = np.where(free, both, np.where(own_wins, alone, 0))
        b = np.where(free, y - both * x, np.where(own_wins, 0, y))
        return [np.array([a, b * inverse[0, 0]])]

    return Task(
        Kernel.assemble(text, constants), [design], [Output((2,))], twin, FRAME_EFFORT * len(root)
    )
