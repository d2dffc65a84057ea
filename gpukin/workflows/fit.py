"""`gpukin fit`"""

from pathlib import Path

from gpukin.api.fit_options import FitOptions
from gpukin.api.fit_result import fit_with
from gpukin.core.progress import Stage
from gpukin.io.staging import require_writable
from gpukin.models.registry import find_model
from gpukin.workflows.ending import save_and_tell


def run_fit(
    model: str, sources: list[Path], folder: Path, options: FitOptions, stage: Stage
) -> list[str]:
    require_writable(folder)
    return save_and_tell(fit_with(find_model(model), sources, options, stage), folder, stage)
