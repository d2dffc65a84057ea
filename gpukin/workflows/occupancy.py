"""`gpukin occupancy`"""

from pathlib import Path

from gpukin.api.occupancy_result import OccupancyOptions, occupancy_with
from gpukin.core.progress import Stage
from gpukin.io.staging import require_writable
from gpukin.workflows.ending import save_and_tell


def run_occupancy(
    baseline: Path, blocked: Path, folder: Path, options: OccupancyOptions, stage: Stage
) -> list[str]:
    require_writable(folder)
    return save_and_tell(occupancy_with(baseline, blocked, options), folder, stage)
