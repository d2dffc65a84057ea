"""Each command: its arguments, and the workflow that it calls.

Workflows are named here and not imported, so a command loads only what it uses.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpukin.models.registry import MODELS


@dataclass(frozen=True)
class Argument:
    name: str
    about: str
    kind: Callable[[str], Any] = Path
    count: str | None = None
    default: Path | None = None


@dataclass(frozen=True)
class Command:
    """`workflow(*arguments, options, stage)` gives lines to print."""

    about: str
    workflow: str
    options: str
    """With `workflow`, `module:name` in gpukin.workflows."""
    arguments: Sequence[Argument] = ()
    without: Sequence[str] = ()
    """Options that it inherits but has no use for."""


_OUTPUT = Argument("-o", "Folder for the results.")
_PET = Argument("PET", "A 4D NIfTI.")
_SUBJECTS = Argument("TABLE", "participant_id, group if training, then paths of maps.")

COMMANDS = {
    "demo": Command(
        "Simulate a scan, fit it, and write maps and a report.",
        "demo:run_demo",
        "options:RunOptions",
        [Argument("DIR", "Default: gpukin-demo.", count="?", default=Path("gpukin-demo"))],
    ),
    "doctor": Command(
        "Show which backends work here, and how to get the others.",
        "doctor:diagnose",
        "options:Options",
    ),
    "fit": Command(
        "Fit a model to every voxel of an image, or to every region of a table.",
        "fit:fit_files",
        "options:FitOptions",
        [
            Argument("MODEL", f"{', '.join(MODELS)}.", str),
            Argument(
                "INPUT", "A 4D NIfTI or a table of curves; or runs of one injection.", count="+"
            ),
            _OUTPUT,
        ],
    ),
    "bids": Command(
        "Fit every scan of a BIDS study, or gather the results.",
        "bids:run_bids",
        "bids:BidsOptions",
        [
            Argument("BIDS_DIR", "The raw data set."),
            Argument("OUT", _OUTPUT.about),
            Argument("LEVEL", "participant or group.", str),
        ],
        ("blood", "rest"),
    ),
    "retest": Command(
        "Test-retest metrics: percent difference, WSMSS, variance and ICC.",
        "retest:retest_files",
        "retest:RetestOptions",
        [
            Argument(
                "TABLE", "participant_id, session_id, then name and outcomes, or paths of maps."
            ),
            _OUTPUT,
        ],
        ("seed", "backend"),
    ),
    "compare": Command(
        "Compare models and scan lengths on a test-retest study.",
        "compare:compare_study",
        "compare:CompareOptions",
        [Argument("STUDY", "A folder of scans with BIDS names."), _OUTPUT],
        ("blood", "window", "task", "events", "trial_type", "onsets", "peaks", "sharpness", "rest"),
    ),
    "release": Command(
        "Map dopamine release in the striatum, which --mask gives or BPND shows.",
        "release:release_files",
        "release:ReleaseOptions",
        [_PET, _OUTPUT],
    ),
    "denoise": Command(
        "Denoise a dynamic image by IHYPR4D.",
        "denoise:denoise_file",
        "denoise:DenoiseOptions",
        [_PET, _OUTPUT],
        ("seed", "report"),
    ),
    "group": Command(
        "Group T maps, sparsity curves and the comparison of two groups.",
        "group:group_files",
        "group:GroupOptions",
        [Argument("TABLE", "participant_id, group, flip, then paths of maps."), _OUTPUT],
        ("backend",),
    ),
    "simulate": Command(
        "Run a simulation study.",
        "simulate:simulate_file",
        "cluster:ClusterOptions",
        [
            Argument("STUDY", "A TOML file; or detection, magnitude, recovery or scans."),
            Argument("-o", "Default: gpukin-simulation.", default=Path("gpukin-simulation")),
        ],
    ),
    "ssm train": Command(
        "Train a diagnostic classifier on four fifths of the subjects, and judge it on the rest.",
        "ssm:train_files",
        "ssm:TrainOptions",
        [_SUBJECTS, _OUTPUT],
    ),
    "ssm predict": Command(
        "Classify and score new subjects. For research use.",
        "ssm:predict_files",
        "options:RunOptions",
        [Argument("DIR", "What `gpukin ssm train` wrote."), _SUBJECTS, _OUTPUT],
        ("seed", "backend"),
    ),
}
