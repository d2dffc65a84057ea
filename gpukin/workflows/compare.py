"""`gpukin compare`"""

from pathlib import Path

from gpukin.core.progress import Stage
from gpukin.io.staging import require_writable
from gpukin.study.comparing import StudyCompareOptions, compare_folder
from gpukin.workflows.ending import save_and_tell


def run_compare(study: Path, folder: Path, options: StudyCompareOptions, stage: Stage) -> list[str]:
    require_writable(folder)
    return save_and_tell(compare_folder(study, options, stage), folder, stage)
