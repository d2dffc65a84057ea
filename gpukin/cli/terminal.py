"""Run a workflow in a terminal: progress while it works, then its lines or its one error."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import typer

from gpukin.core.errors import GpukinError
from gpukin.engine.task import Progress
from gpukin.workflows.options import Stage, quietly


def run(workflow: Callable[[Stage], list[str]]) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a scheduler's stop cleans up too
    try:
        with _progress_bar() as stage:
            lines = workflow(stage)
    except (GpukinError, OSError) as error:
        _stop(f"Error: {error}", 1)
    except MemoryError as error:
        _stop(f"Error: out of memory ({error}). Give a smaller --mask, or free some memory.", 1)
    except KeyboardInterrupt:
        _stop("Interrupted. Nothing unfinished was kept.", 130)
    else:
        typer.echo("\n".join(lines))


def _stop(message: str, code: int) -> None:
    typer.echo(message, err=True)
    raise typer.Exit(code)


@contextmanager
def _progress_bar() -> Iterator[Stage]:
    if not sys.stderr.isatty():
        yield quietly
        return
    import rich.console
    import rich.progress

    with rich.progress.Progress(console=rich.console.Console(stderr=True), transient=True) as bar:

        def stage(step: str, total: int) -> Progress:
            for finished in bar.task_ids:
                bar.remove_task(finished)
            return partial(bar.advance, bar.add_task(step, total=total or None))

        yield stage
