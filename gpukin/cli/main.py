"""The `gpukin` command."""

import logging
import sys
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import typer
from typer import Argument, Option

from gpukin.cli.options import BidsCommand, command
from gpukin.core.version import __version__
from gpukin.models.registry import MODELS
from gpukin.workflows.bids import BidsOptions, run_bids
from gpukin.workflows.cluster import ClusterOptions
from gpukin.workflows.compare import CompareOptions, compare_study
from gpukin.workflows.demo import run_demo
from gpukin.workflows.denoise import DenoiseOptions, denoise_file
from gpukin.workflows.doctor import diagnose
from gpukin.workflows.fit import fit_files
from gpukin.workflows.group import GroupOptions, group_files
from gpukin.workflows.options import FitOptions, RunOptions, Stage
from gpukin.workflows.release import ReleaseOptions, release_files
from gpukin.workflows.retest import RetestOptions, retest_files
from gpukin.workflows.simulate import simulate
from gpukin.workflows.ssm import TrainOptions, predict_files, train_files
from gpukin.workflows.study_file import READY

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
Given: TypeAlias = dict[str, Any]
Scan = Annotated[Path, Argument(metavar="PET", help="A 4D NIfTI.")]
Output = Annotated[Path, Option("--output", "-o", metavar="DIR", help="Folder for the results.")]


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"gpukin {__version__}")
        raise typer.Exit


@app.callback()
def about(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Voxelwise kinetic modelling for dynamic PET, on a GPU or a CPU."""


@app.command()
@command(RunOptions)
def demo(
    folder: Annotated[Path, Argument(metavar="[DIR]")] = Path("gpukin-demo"),
    *,
    given: Given,
    stage: Stage,
) -> list[str]:
    """Simulate a scan, fit it, and write maps and a report."""
    return run_demo(folder, RunOptions.parse(given), stage)


@app.command()
@command()
def doctor(given: Given, stage: Stage) -> list[str]:
    """Show which backends work here, and how to get the others."""
    return diagnose()


@app.command()
@command(FitOptions)
def fit(
    model: Annotated[str, Argument(metavar="MODEL", help=", ".join(MODELS))],
    sources: Annotated[
        list[Path],
        Argument(
            metavar="INPUT",
            help="A 4D NIfTI or a table of curves; or several runs of one injection.",
        ),
    ],
    output: Output,
    given: Given,
    stage: Stage,
) -> list[str]:
    """Fit a model to every voxel of an image, or to every region of a table."""
    return fit_files(model, sources, output, FitOptions.parse(given), stage)


@app.command()
@command(RetestOptions, without=("seed", "backend"))
def retest(
    table: Annotated[
        Path,
        Argument(
            metavar="TABLE",
            help="participant_id, session_id, then name and outcomes, or paths of maps.",
        ),
    ],
    output: Output,
    given: Given,
    stage: Stage,
) -> list[str]:
    """Test-retest metrics: percent difference, WSMSS, variance and ICC."""
    return retest_files(table, output, RetestOptions.parse(given), stage)


@app.command()
@command(CompareOptions, without=("blood", "sidecar", "window"))
def compare(
    study: Annotated[Path, Argument(metavar="STUDY", help="A folder of scans with BIDS names.")],
    output: Output,
    given: Given,
    stage: Stage,
) -> list[str]:
    """Compare models and scan lengths on a test-retest study."""
    return compare_study(study, output, CompareOptions.parse(given), stage)


@app.command()
@command(ReleaseOptions)
def release(source: Scan, output: Output, given: Given, stage: Stage) -> list[str]:
    """Map dopamine release in the striatum, which --mask gives or BPND shows."""
    return release_files(source, output, ReleaseOptions.parse(given), stage)


@app.command()
@command(DenoiseOptions, without=("seed", "report"))
def denoise(source: Scan, output: Output, given: Given, stage: Stage) -> list[str]:
    """Denoise a dynamic image by IHYPR4D."""
    return denoise_file(source, output, DenoiseOptions.parse(given), stage)


@app.command()
@command(GroupOptions, without=("backend",))
def group(
    table: Annotated[
        Path, Argument(metavar="TABLE", help="participant_id, group, flip, then paths of maps.")
    ],
    output: Output,
    given: Given,
    stage: Stage,
) -> list[str]:
    """Group T maps, sparsity curves and the comparison of two groups."""
    return group_files(table, output, GroupOptions.parse(given), stage)


@app.command("simulate")
@command(ClusterOptions)
def simulate_study(
    study: Annotated[
        str, Argument(metavar="STUDY", help=f"A TOML file, or one of {', '.join(READY)}.")
    ],
    output: Output = Path("gpukin-simulation"),
    *,
    given: Given,
    stage: Stage,
) -> list[str]:
    """Run a simulation study."""
    simulate(study, output, ClusterOptions.parse(given), stage)
    return [f"Results are in {output}"]


@app.command(cls=BidsCommand)
@command(BidsOptions, without=("blood", "rest"))
def bids(
    folder: Annotated[Path, Argument(metavar="BIDS_DIR")],
    output: Annotated[Path, Argument(metavar="OUT")],
    level: Annotated[str, Argument(metavar="LEVEL", help="participant or group.")],
    given: Given,
    stage: Stage,
) -> list[str]:
    """Fit every scan of a BIDS study, or gather the results."""
    return run_bids(folder, output, level, BidsOptions.with_config(given), stage)


ssm = typer.Typer(no_args_is_help=True, help="Differential diagnosis by ensemble SSM/PCA.")
app.add_typer(ssm, name="ssm")
Subjects = Annotated[
    Path, Argument(metavar="TABLE", help="participant_id, group if training, then paths of maps.")
]


@ssm.command()
@command(TrainOptions)
def train(table: Subjects, output: Output, given: Given, stage: Stage) -> list[str]:
    """Train on four fifths of the subjects, and judge on the rest."""
    return train_files(table, output, TrainOptions.parse(given), stage)


@ssm.command()
@command(RunOptions, without=("seed", "backend"))
def predict(
    model: Annotated[Path, Argument(metavar="DIR", help="What `gpukin ssm train` wrote.")],
    table: Subjects,
    output: Output,
    given: Given,
    stage: Stage,
) -> list[str]:
    """Classify and score new subjects. For research use."""
    return predict_files(model, table, output, RunOptions.parse(given), stage)


class _ToStderr(logging.Handler):
    """Looks up the stream each time, since the progress bar replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)


def main() -> None:
    logger = logging.getLogger("gpukin")
    logger.setLevel(logging.INFO)
    logger.addHandler(_ToStderr())
    app(prog_name="gpukin")
