"""Clocks, and the rows that benchmarks report."""

import os
import subprocess
import time
from dataclasses import dataclass
from functools import cache

import numpy as np


@dataclass
class Row:
    what: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None
    note: str = ""

    @property
    def missed(self):
        return self.value > (self.at_most or np.inf) or self.value < (self.at_least or -np.inf)

    def __str__(self):
        target = f"<= {self.at_most:g}" if self.at_most else ""
        target = f">= {self.at_least:g}" if self.at_least else target
        value = f"{self.value:,.0f}" if self.value >= 100 else f"{self.value:.3g}"
        verdict = "MISSED" if self.missed else ""
        return (
            f"{self.what:44} {value:>9} {self.unit:16} {target:9} {verdict:6} {self.note}".rstrip()
        )


def best(work, seconds=1.0):
    """The shortest of the warm runs that fit in about this long, and of at least two."""
    times = []
    while len(times) < 2 or sum(times) < seconds:
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


@cache
def one_pass():
    """Seconds per voxel to add up a frame-major float32 array of 33 x 1,000,000."""
    curves = np.ones((33, 1_000_000), np.float32)
    return best(lambda: np.add.reduce(curves, axis=0)) / 1e6


def process(*command, runs=3, **environment):
    """The shortest time of a command from start to exit, and its peak memory in MB."""
    times = []
    for _ in range(runs):
        began = time.perf_counter()
        with subprocess.Popen(
            list(map(str, command)),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            env=os.environ | environment,
            preexec_fn=os.getpid,  # forces a real fork, whose peak is not this process's
        ) as child:
            said = child.stderr.read()
            _, code, usage = os.wait4(child.pid, 0)
        times.append(time.perf_counter() - began)
        if code:
            raise RuntimeError(said.decode())
    return min(times), usage.ru_maxrss / 1024
