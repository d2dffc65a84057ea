"""`gpukin retest`"""

from pathlib import Path

from gpukin.api.retest_result import RetestOptions, retest_with
from gpukin.core.progress import Stage
from gpukin.io.staging import require_writable
from gpukin.io.subjects import Subjects
from gpukin.workflows.ending import save_and_tell


def run_retest(table: Path, folder: Path, options: RetestOptions, stage: Stage) -> list[str]:
    require_writable(folder)
    return save_and_tell(retest_with(Subjects.of(table), options, stage), folder, stage)
