"""Counter-based Gaussian noise about a curve. Twin of kernels/noise.cu."""

import numpy as np

from gpukin.core.arrays import Array
from gpukin.engine.kernel import Kernel, kernel_text
from gpukin.engine.structs import pack
from gpukin.engine.task import Output, Task

MAX_ITEMS = 1 << 24  # float32 holds every whole number up to this
MAX_STREAMS = 1 << 22  # a stream shares a 32-bit counter with 10 bits for the pair of frames
_PARITY = 0x1BD11BDA  # this and the rotations are Threefry's own constants
_ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24)


def noise_task(mean: Array, spread: Array, seed: int, stream: int) -> Task:
    """An item is its number, below MAX_ITEMS. Gives mean + spread * a normal value, by frame."""
    text = kernel_text("noise.cu")
    sizes: dict[str, float] = {}
    key = [seed >> shift & 0xFFFF for shift in (0, 16, 32, 48)]
    shared = pack(
        text, "Shared", {"mean": mean, "spread": spread, "key": key, "stream": stream}, sizes
    )

    def twin(items: Array) -> list[Array]:
        pairs = (stream << 10) + np.arange((len(mean) + 1) // 2)[:, None]
        counter = np.broadcast_arrays(items.astype(np.uint32), pairs.astype(np.uint32))
        a, b = threefry(seed, *counter)
        # Box and Muller's method. The angle covers half a turn, and b's lowest bit picks the half.
        radius = np.sqrt(-2 * np.log(((a >> 1) + 0.5) / 2**31))
        angle = ((b >> 8) / 2**24 - 0.5) * np.pi
        sign = np.where(b & 1, -1, 1)
        normal = np.stack([radius * np.sin(angle), radius * np.cos(angle) * sign], axis=1)
        normal = normal.reshape(-1, items.shape[1])[: len(mean)]
        return [mean[:, None] + spread[:, None] * normal]

    kernel = Kernel.assemble(text, sizes)
    output = Output((len(mean),))
    return Task(kernel, [shared], [output], twin, effort=1.5 * len(mean))


def threefry(seed: int, a: Array, b: Array) -> tuple[Array, Array]:
    """Threefry-2x32 with 13 rounds, on a counter of two uint32 arrays."""
    low, high = seed & 0xFFFFFFFF, seed >> 32
    key = np.array([low, high, low ^ high ^ _PARITY], np.uint32)
    for number in range(13):
        injection = number // 4
        rotation = _ROTATIONS[number % 8]
        if number % 4 == 0:
            a = a + key[injection % 3]
            b = b + key[(injection + 1) % 3] + np.uint32(injection)
        a = a + b
        b = (b << rotation | b >> (32 - rotation)) ^ a
    return a, b
