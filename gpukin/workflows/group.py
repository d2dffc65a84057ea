"""`gpukin group`"""

from pathlib import Path

from gpukin.api.group_result import GroupOptions, group_with
from gpukin.core.progress import Stage
from gpukin.io.staging import require_writable
from gpukin.io.subjects import Subjects
from gpukin.workflows.ending import save_and_tell


def run_group(table: Path, folder: Path, options: GroupOptions, stage: Stage) -> list[str]:
    require_writable(folder)
    return save_and_tell(group_with(Subjects.of(table), options, stage), folder, stage)
