import numpy as np


def empty_pinned(shape, dtype=float, order="C"):
    return np.full(shape, 99, dtype, order)
