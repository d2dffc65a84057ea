"""The `gpukin` command."""

import logging
import math
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from gpukin.cli.terminal import run
from gpukin.core.errors import InputError
from gpukin.core.version import __version__
from gpukin.models.registry import MODELS
from gpukin.workflows.demo import run_demo
from gpukin.workflows.doctor import diagnose
from gpukin.workflows.fit import fit_files
from gpukin.workflows.options import FitOptions, Stage

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
Backend = Annotated[str, Option(metavar="NAME", help="auto, cuda, cpu or numpy.")]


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
def demo(
    folder: Annotated[Path, Argument(metavar="[DIR]")] = Path("gpukin-demo"),
    backend: Backend = "auto",
) -> None:
    """Simulate a scan, fit it, and write maps and a report."""
    run(lambda stage: run_demo(folder, backend, stage))


@app.command()
def doctor() -> None:
    """Show which backends work here, and how to get the others."""
    run(lambda _: diagnose())


@app.command()
def fit(
    model: Annotated[str, Argument(metavar="MODEL", help=", ".join(MODELS))],
    source: Annotated[Path, Argument(metavar="INPUT", help="A 4D NIfTI, or a table of curves.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="Folder for the results.")
    ],
    sidecar: Annotated[
        Path | None, Option(metavar="JSON", help="Default: found by INPUT's BIDS name.")
    ] = None,
    mask: Annotated[
        Path | None,
        Option(metavar="NIFTI", help="Voxels to fit. Default: a head mask from the data."),
    ] = None,
    labels: Annotated[
        Path | None, Option(metavar="DSEG", help="Also fit the mean curve of each label.")
    ] = None,
    reference: Annotated[
        str | None,
        Option(metavar="X", help="A mask image, a one-region table, a column of INPUT, or labels."),
    ] = None,
    k2prime: Annotated[
        float | None,
        Option(metavar="K", help="The reference's efflux rate, per minute. Default: estimated."),
    ] = None,
    high_binding: Annotated[
        str | None,
        Option(metavar="X", help="The region to estimate k2' and t* from. Default: the highest."),
    ] = None,
    weights: Annotated[
        str | None,
        Option(metavar="W", help="decay (default), duration, uniform, counts, or a table."),
    ] = None,
    tstar: Annotated[
        float | None, Option(metavar="MIN", help="Fit frames from this mid-time on.")
    ] = None,
    last_frames: Annotated[int | None, Option(metavar="N", help="Instead of --tstar.")] = None,
    window: Annotated[
        str | None, Option(metavar="A:B", help="Use only the frames from A to B minutes.")
    ] = None,
    backend: Backend = "auto",
    report: Annotated[bool, Option(help="Write the HTML report.")] = True,
) -> None:
    """Fit a model to every voxel of an image, or to every region of a table."""

    def workflow(stage: Stage) -> list[str]:
        options = FitOptions(
            sidecar=sidecar,
            mask=mask,
            labels=labels,
            reference=reference,
            k2prime=k2prime,
            high_binding=high_binding,
            weights=weights,
            tstar=tstar,
            last_frames=last_frames,
            window=None if window is None else _interval("--window", window),
            backend=backend,
            report=report,
        )
        return fit_files(model, source, output, options, stage)

    run(workflow)


def _interval(option: str, text: str) -> tuple[float, float]:
    try:
        first, last = map(float, text.split(":"))
    except ValueError:
        first = last = math.nan
    if not first < last:
        raise InputError(f"{option} must be START:END in minutes, such as 40:60, not {text!r}.")
    return first, last


class _ToStderr(logging.Handler):
    """Looks up the stream each time, since the progress bar replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)


def main() -> None:
    logger = logging.getLogger("gpukin")
    logger.setLevel(logging.INFO)
    logger.addHandler(_ToStderr())
    app(prog_name="gpukin")
