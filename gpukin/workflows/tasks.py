"""A scan's task and its library of responses, from the options or an events file."""

from typing import Any

import numpy as np

from gpukin.core.errors import InputError, blame
from gpukin.forward.blocks import Blocks
from gpukin.io.events import read_blocks
from gpukin.io.names import inherited
from gpukin.workflows.options import TaskOptions
from gpukin.workflows.scan import Scan
from gpukin.workflows.setting import Setting


def task_arguments(scan: Scan, options: TaskOptions) -> tuple[dict[str, Any], dict[str, Setting]]:
    """Those of LpNtPET, and their record."""
    if options.task and options.events:
        raise InputError("give --task or --events, not both.")
    times, source = np.array([block for blocks in options.task for block in blocks]), "--task"
    if not options.task:
        found = [options.events] if options.events else inherited(scan.path, "events.tsv")
        if not found:
            raise InputError(
                f"{scan.path}: give the task as --task START:END in minutes, or as --events."
            )
        times, source = (
            read_blocks(found[-1], options.trial_type) + scan.all_frames.start[0],
            str(found[-1]),
        )
    with blame(source):
        blocks = Blocks.of(times, scan.frames)
    text = ", ".join(f"{start:g}:{end:g}" for start, end in blocks.times)
    settings = {"task": Setting(text, "min", "given" if options.task else "from the events file")}
    library = {
        name: values
        for name in ("onsets", "peaks", "sharpness")
        if (values := getattr(options, name))
    }
    settings |= {
        name: Setting(", ".join(f"{one:.4g}" for one in values)) for name, values in library.items()
    }
    return {"task": blocks, **library}, settings
