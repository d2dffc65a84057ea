"""`gpukin release`"""

from pathlib import Path

from gpukin.api.release_result import ReleaseOptions, detect_with
from gpukin.core.progress import Stage
from gpukin.io.staging import require_writable
from gpukin.workflows.ending import save_and_tell


def run_release(source: Path, folder: Path, options: ReleaseOptions, stage: Stage) -> list[str]:
    require_writable(folder)
    return save_and_tell(detect_with(source, options, stage), folder, stage)
