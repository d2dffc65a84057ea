"""Run a workflow in a terminal: progress while it works, then its lines or its one error."""

import logging
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from gpukin.core.errors import GpukinError
from gpukin.core.progress import Stage, quietly
from gpukin.engine.task import Progress


class _ToStderr(logging.Handler):
    """Looks up the stream each time, since the progress bar replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)


_HANDLER = _ToStderr()


def run(workflow: Callable[[Stage], list[str]]) -> int:
    """Gives the exit code."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a scheduler's stop cleans up too
    logger = logging.getLogger("gpukin")
    logger.setLevel(logging.INFO)
    logger.addHandler(_HANDLER)
    try:
        with _progress_bar() as stage:
            lines = workflow(stage)
    except (GpukinError, OSError) as error:
        return _stop(f"Error: {error}", 1)
    except MemoryError as error:
        return _stop(f"Error: out of memory ({error}). Give a smaller --mask, or free some.", 1)
    except KeyboardInterrupt:
        return _stop("Interrupted. Nothing unfinished was kept.", 130)
    print(*lines, sep="\n")
    return 0


def _stop(message: str, code: int) -> int:
    print(message, file=sys.stderr)
    return code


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
