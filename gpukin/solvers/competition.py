"""Two ligands that compete for one kind of site. Twin of kernels/competition.cu."""

from collections.abc import Callable, Mapping

import numpy as np

from gpukin.core.arrays import Array
from gpukin.engine.kernel import Kernel, kernel_text
from gpukin.engine.structs import pack
from gpukin.engine.task import Output, Task


def competition_task(
    constants: Mapping[str, float],
    times: Array,
    frames: tuple[Array, Array],
    plasma: Callable[[Array], Array],
    shape: Callable[[Array], Array],
    flow: Callable[[Array], Array],
) -> Task:
    """`constants` are those of `struct Shared`. Steps end at `times`, which hold the frames' edges.

    `flow` must be constant within a step. An item is inflow, outflow, sites and rise. Gives the
    mean in each frame (start, end).
    """
    start, end = frames
    length = np.diff(times)
    stages = times[:-1, None] + np.outer(length, [0, 0.5, 1])
    frame = np.minimum(np.searchsorted(end, stages[:, 1]), len(end) - 1)
    steps = {
        "plasma": plasma(stages),
        "shape": shape(stages),
        "length": length,
        "flow": flow(stages[:, 1]),
        "share": np.where(stages[:, 1] > start[frame], length / (end - start)[frame], 0),
        "ends": np.where(times[1:] == end[frame], frame, -1),
    }
    text = kernel_text("competition.cu")
    shared = [
        pack(text, "Shared", {**constants, "steps": len(length)}, {}),
        pack(text, "Step", steps, {}, many=True),
    ]
    on, off = constants["on"], constants["off"]
    rival_on, rival_off = constants["rival_on"], constants["rival_off"]
    inverse_specific = constants["inverse_specific"]
    basal = constants["basal"]
    stick, unstick = constants["stick"], constants["unstick"]

    def twin(items: Array) -> list[Array]:
        inflow, outflow, sites, rise = items
        state = np.outer([0, 0, rival_on * basal / (rival_on * basal + rival_off), 0], sites)
        means = np.zeros((len(end), len(sites)))
        slope = np.zeros_like(state)
        for s, dt in enumerate(length):
            change = np.zeros_like(state)
            # The four Runge-Kutta stages, each at the step's start (0), middle (1) or end (2).
            for at, weight in ((0, 1 / 6), (1, 1 / 3), (1, 1 / 3), (2, 1 / 6)):
                free, bound, rival, stuck = state + at * dt / 2 * slope
                vacant = sites - bound * inverse_specific - rival
                slope[1] = on * vacant * free - off * bound
                slope[3] = stick * free - unstick * stuck
                exchange = inflow * steps["plasma"][s, at] - outflow * free
                slope[0] = steps["flow"][s] * exchange - slope[1] - slope[3]
                slope[2] = (
                    rival_on * vacant * (basal + rise * steps["shape"][s, at]) - rival_off * rival
                )
                change += weight * slope
                means[frame[s]] += weight * steps["share"][s] * (free + bound + stuck)
            state += dt * change
        return [means]

    kernel = Kernel.assemble(text, {"FRAMES": 1})
    output = Output((len(end),))
    return Task(kernel, shared, [output], twin, effort=6.0 * len(length), twin_copies=5)
