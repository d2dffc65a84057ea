"""Join several runs of one injection into one scan."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import time

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError, blame
from gpukin.core.frames import ROUNDING, Frames
from gpukin.io.sidecar import Sidecar
from gpukin.io.units import conversion
from gpukin.workflows.scan import Scan


def join_runs(runs: Sequence[Scan]) -> Scan:
    """Each is already on the injection's clock and decay-corrected to it."""
    runs = sorted(runs, key=lambda run: run.frames.start[0])
    first, factors = runs[0], []
    for before, run in zip([None, *runs], runs, strict=False):
        with blame(run.path):
            if before and not follows(
                before.sidecar, before.frames.end[-1], run.sidecar, run.frames.start[0]
            ):
                raise InputError(
                    f"it starts {run.frames.start[0]:g} min after its injection, so it does not "
                    f"continue {before.path}. For runs of one injection, InjectionStart must give "
                    "that same moment from each one's TimeZero."
                )
            if (run.regions and run.regions.names) != (first.regions and first.regions.names):
                raise InputError(f"its regions are not those of {first.path}.")
            factors.append(conversion(run.sidecar.units, first.sidecar.units))

    def joined(parts: Sequence[Array | None]) -> Array:
        """Along the frames, which stay the slow axis in memory."""
        scaled = [
            part if factor == 1 else part * factor
            for part, factor in zip(parts, factors, strict=True)
            if part is not None
        ]
        return np.concatenate([part.T for part in scaled]).T

    timing = (
        np.concatenate([getattr(run.frames, key) for run in runs]) for key in ("start", "duration")
    )
    frames = Frames(next(timing), next(timing), first.frames.half_life)
    return replace(
        first,
        later_runs=[run.path for run in runs[1:]],
        all_frames=frames,
        window=slice(0, len(frames)),
        voxels=first.voxels
        and replace(first.voxels, curves=joined([r.voxels.curves for r in runs if r.voxels])),
        regions=first.regions
        and replace(first.regions, curves=joined([r.regions.curves for r in runs if r.regions])),
        reference=None if first.reference is None else joined([run.reference for run in runs]),
        named_high_binding=None
        if first.named_high_binding is None
        else joined([r.named_high_binding for r in runs]),
    )


def follows(earlier: Sidecar, its_end: float, later: Sidecar, its_start: float) -> bool:
    """Whether a run starts after another ends, in minutes from what can be the same injection."""
    moments = []
    for sidecar in (earlier, later):
        with suppress(ValueError):
            zero = time.fromisoformat(str(sidecar.fields.get("TimeZero")))
            moments.append(3600 * zero.hour + 60 * zero.minute + zero.second + sidecar.injection)
    same = len(moments) < 2 or abs((moments[1] - moments[0] + 43_200) % 86_400 - 43_200) <= 120
    return same and its_start >= its_end - ROUNDING
