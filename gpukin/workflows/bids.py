"""`gpukin bids`"""

from pathlib import Path
from typing import Literal

from gpukin.core.errors import GpukinError, blame
from gpukin.core.options import convert
from gpukin.core.progress import Stage
from gpukin.engine.backends import check_backend
from gpukin.study.jobs import DONE, SKIPPED, Job
from gpukin.study.overview import gather_study
from gpukin.study.participants import BidsOptions, plan_jobs, start_results
from gpukin.study.workers import each
from gpukin.workflows.ending import save_and_tell


def run_bids(folder: Path, out: Path, level: str, options: BidsOptions, stage: Stage) -> list[str]:
    with blame("LEVEL"):
        level = convert(level, Literal["participant", "group"])
    if level == "group":
        return save_and_tell(gather_study(out, options, options.chosen), out, stage)
    jobs = plan_jobs(folder, out, options)
    if options.dry_run:
        return [f"{job.name}: {job.verdict()}" for job in jobs]
    if not options.scheduler:
        check_backend(options.backend)
    start_results(out, jobs[0])
    outcomes = list(each(Job.run, jobs, stage("Fitting scans", len(jobs)), options, Job.lose))

    failures = [
        f"{job.name}: {outcome}"
        for job, outcome in zip(jobs, outcomes, strict=True)
        if outcome not in (DONE, SKIPPED)
    ]
    line = (
        f"{outcomes.count(DONE)} fitted, {outcomes.count(SKIPPED)} skipped as done already, "
        f"{len(failures)} failed. Results are in {out}"
    )
    if failures:
        raise GpukinError("\n".join([line, *failures]))
    return [line]
