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
    """`module:name` in gpukin.workflows. The annotation of its `options` says which it takes."""
    arguments: Sequence[Argument] = ()
    without: Sequence[str] = ()
    """Options that it inherits but has no use for."""


_OUTPUT = Argument("-o", "Folder for the results.")
_PET = Argument("PET", "A 4D image.")
_SUBJECTS = Argument("TABLE", "participant_id, group if training, then paths of maps.")

COMMANDS = {
    "demo": Command(
        "Simulate a scan, fit it, and write maps and a report.",
        "demo:run_demo",
        [Argument("DIR", "Default: gpukin-demo.", count="?", default=Path("gpukin-demo"))],
    ),
    "doctor": Command(
        "Show which backends work here, and how to get the others.",
        "doctor:run_doctor",
    ),
    "fit": Command(
        "Fit a model to every voxel of an image, or to every region of a table.",
        "fit:run_fit",
        [
            Argument("MODEL", f"{', '.join(MODELS)}.", str),
            Argument(
                "INPUT", "A 4D image or a table of curves; or several runs, or frames.", count="+"
            ),
            _OUTPUT,
        ],
    ),
    "bids": Command(
        "Fit every scan of a BIDS study, or gather the results.",
        "bids:run_bids",
        [
            Argument("BIDS_DIR", "The raw data set."),
            Argument("OUT", _OUTPUT.about),
            Argument("LEVEL", "participant or group.", str),
        ],
        ("blood", "rest"),
    ),
    "retest": Command(
        "Test-retest metrics: differences, ICC, SEM and the smallest detectable difference.",
        "retest:run_retest",
        [
            Argument(
                "TABLE", "participant_id, session_id, then name and outcomes, or paths of maps."
            ),
            _OUTPUT,
        ],
        ("seed", "backend"),
    ),
    "occupancy": Command(
        "Occupancy and VND by the Lassen plot of VT, or occupancy from the fall of BPND.",
        "occupancy:run_occupancy",
        [
            Argument("BASELINE", "A table of regions' fits, or a map."),
            Argument("BLOCKED", "The same of the scan with the drug."),
            _OUTPUT,
        ],
        ("seed", "backend"),
    ),
    "compare": Command(
        "Compare models and scan lengths on a test-retest study.",
        "compare:run_compare",
        [Argument("STUDY", "A folder of scans with BIDS names."), _OUTPUT],
        ("blood", "window", "task", "events", "trial_type", "responses", "rest"),
    ),
    "release": Command(
        "Map dopamine release in the striatum, which --mask gives or BPND shows.",
        "release:run_release",
        [_PET, _OUTPUT],
    ),
    "denoise": Command(
        "Denoise a dynamic image, by IHYPR4D or adaptively.",
        "denoise:run_denoise",
        [_PET, _OUTPUT],
        ("seed", "report"),
    ),
    "group": Command(
        "Test a group's maps, task against rest, or two groups against each other.",
        "group:run_group",
        [Argument("TABLE", "participant_id, group, flip, covariates and paths of maps."), _OUTPUT],
        ("backend",),
    ),
    "simulate": Command(
        "Run a simulation study.",
        "simulate:run_simulate",
        [
            Argument("STUDY", "A TOML file; or detection, magnitude, recovery or scans."),
            Argument("-o", "Default: gpukin-simulation.", default=Path("gpukin-simulation")),
        ],
    ),
    "ssm train": Command(
        "Train a diagnostic classifier on four fifths of the subjects, and judge it on the rest.",
        "ssm:run_train",
        [_SUBJECTS, _OUTPUT],
    ),
    "ssm predict": Command(
        "Classify and score new subjects. For research use.",
        "ssm:run_predict",
        [Argument("DIR", "What `gpukin ssm train` wrote."), _SUBJECTS, _OUTPUT],
        ("seed", "backend"),
    ),
}
