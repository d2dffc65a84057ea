"""Curves of known kinetics. Parameters are arrays alike in shape; curves add an axis of frames."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gpukin.core.arrays import Array
from gpukin.core.frames import Frames
from gpukin.core.input_function import InputFunction
from gpukin.engine.choice import run_task
from gpukin.engine.task import Task
from gpukin.forward.blocks import Blocks
from gpukin.forward.blood_curves import blood_curves
from gpukin.forward.curve import Curve
from gpukin.solvers.competition import competition_task


def bolus(kbol: float | None = None) -> InputFunction:
    """A typical input in Bq/mL, which arrives at 15 s.

    With `kbol`, an infusion follows that delivers as much as the bolus every `kbol` minutes.
    """
    time = np.append(np.linspace(0, 5, 151), np.geomspace(5.2, 720, 150))
    t = np.maximum(time - 0.25, 0)
    plasma = 2000 * (
        (800 * t - 30) * np.exp(-4 * t) + 20 * np.exp(-0.2 * t) + 10 * np.exp(-0.02 * t)
    )
    if kbol:
        plasma = plasma + Curve.linear(time, plasma).integral(time) / kbol
    return InputFunction(time, plasma, plasma)


def two_tissue(
    frames: Frames,
    blood: InputFunction,
    K1: ArrayLike,
    k2: ArrayLike,
    k3: ArrayLike = 0,
    k4: ArrayLike = 0,
    vb: float = 0,
) -> Array:
    """With k3 = 0, one tissue."""
    rates = np.array(np.broadcast_arrays(K1, k2, k3, k4), float)
    delivery, efflux, binding, release = rates.reshape(4, -1)
    total = efflux + binding + release
    gap = np.sqrt(np.maximum(total**2 - 4 * efflux * release, 1e-18))
    slow, fast = np.maximum([(total - gap) / 2, (total + gap) / 2], 1e-8)
    share = np.clip((binding + release - slow) / gap, 0, 1) * (binding + release > 0)
    plasma, whole = blood_curves(blood, frames.end[-1])
    tissue = share * plasma.convolved(frames, slow) + (1 - share) * plasma.convolved(frames, fast)
    curves = (1 - vb) * (delivery * tissue).T + vb * (whole or plasma).frame_means(frames)
    return np.asarray(curves.reshape(*rates.shape[1:], len(frames)))


def reference_tissue(
    frames: Frames, blood: InputFunction, R1: ArrayLike, BPND: ArrayLike, k2prime: float = 0.15
) -> Array:
    """One tissue beside a reference, which has R1 1, BPND 0, K1 0.1 and this efflux rate."""
    delivery = np.asarray(R1)
    return two_tissue(frames, blood, 0.1 * delivery, k2prime * delivery / (1 + np.asarray(BPND)))


@dataclass(frozen=True)
class Competition:
    """The ntPET model (Morris et al. 2005): a tracer and a transmitter share receptors.

    Concentrations are nM and times are minutes. The defaults are this project's own, for a tracer
    like raclopride: a rise of 400 nM lowers a curve of BPND 3 by about 10%.
    """

    kon: float = 0.0263
    koff: float = 0.1
    specific_activity: float = 1e5
    """Bq per pmol."""
    kon_da: float = 0.001
    koff_da: float = 1.0
    basal: float = 96.4
    peak: float = 6
    """Minutes from the task's start to the highest release."""

    def receptors(self, bpnd: ArrayLike) -> Array:
        """Bmax, for this binding potential at the basal level."""
        occupied = self.kon_da * self.basal / self.koff_da
        return np.asarray(np.asarray(bpnd) * self.koff / self.kon * (1 + occupied))

    def curves(
        self,
        frames: Frames,
        blood: InputFunction,
        K1: ArrayLike,
        k2: ArrayLike,
        BPND: ArrayLike,
        rise: ArrayLike = 0,
        task: ArrayLike | None = None,
        backend: str = "auto",
    ) -> Array:
        """With the transmitter rising by `rise` nM at its peak, from the start of the `task`."""
        items = np.array(np.broadcast_arrays(K1, k2, self.receptors(BPND), rise), float)
        flat = items.reshape(4, -1)
        (curves,) = run_task(backend, self.task(frames, blood, task, flat.max(1)), flat)
        return np.asarray(curves.T.reshape(*items.shape[1:], len(frames)))

    def task(
        self, frames: Frames, blood: InputFunction, task: ArrayLike | None, most: Array
    ) -> Task:
        """For items no higher than `most`."""
        _, outflow, sites, rise = most
        tracer = outflow + self.kon * sites + self.koff
        rival = self.koff_da + self.kon_da * (self.basal + rise)
        step = min(0.3 / tracer, 0.5 / rival, 0.1)
        blood = blood.anchored()
        samples = blood.time[(blood.time > 0) & (blood.time < min(10, frames.end[-1]))]
        times = np.r_[np.arange(0, frames.end[-1], step), samples, frames.start, frames.end]
        blocks = None if task is None else Blocks(np.array(task, float, ndmin=2))
        constants = {
            "on": self.kon,
            "off": self.koff,
            "inverse_specific": 1 / self.specific_activity,
        }
        return competition_task(
            constants | {"rival_on": self.kon_da, "rival_off": self.koff_da, "basal": self.basal},
            np.unique(np.maximum(times, 0)),
            (frames.start, frames.end),
            lambda t: np.interp(t, blood.time, blood.plasma, left=0),
            lambda t: blocks.release(t, self.peak) if blocks else 0 * t,
        )
