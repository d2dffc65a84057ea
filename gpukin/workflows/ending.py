"""How a command ends."""

from pathlib import Path

from gpukin.api.result import Result
from gpukin.core.progress import Stage


def save_and_tell(result: Result, folder: Path, stage: Stage) -> list[str]:
    """Save the result, and give the lines to print."""
    saved = result.save(folder, stage)
    where = f"Report: {saved}" if result.options.report else f"Results are in {folder}"
    return [*result.notes, *result.summary(), where]
