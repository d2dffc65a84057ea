"""`gpukin bids`"""

from collections import Counter
from pathlib import Path
from typing import Literal

from gpukin.core.errors import GpukinError, blame
from gpukin.core.options import convert
from gpukin.core.progress import Stage
from gpukin.engine.backends import check_backend
from gpukin.study.common_settings import with_common_settings, with_stored_settings
from gpukin.study.jobs import DONE, SKIPPED, Job
from gpukin.study.logbook import lines_of, read_record, tell, tidy_log
from gpukin.study.overview import gather_study
from gpukin.study.participants import BidsOptions, plan_jobs, start_results
from gpukin.study.workers import each
from gpukin.workflows.ending import save_and_tell


def run_bids(folder: Path, out: Path, level: str, options: BidsOptions, stage: Stage) -> list[str]:
    with blame("LEVEL"):
        level = convert(level, Literal["participant", "group"])
    if level == "group":
        return save_and_tell(gather_study(folder, out, options), out, stage)
    jobs, chosen = plan_jobs(folder, out, options)
    if options.dry_run:
        jobs = with_stored_settings(jobs, options)
        return [f"{job.name}: {job.verdict()}" for job in jobs if job.name in chosen]
    if not options.scheduler:
        check_backend(options.backend)
    start_results(out)
    jobs = with_common_settings(jobs, options, stage)
    outcomes = _fit_all([job for job in jobs if job.name in chosen], options, stage)
    tidy_log(out)

    failures = [
        f"{name}: {outcome}"
        for name, outcome in sorted(outcomes.items())
        if outcome not in (DONE, SKIPPED)
    ]
    counts = Counter(outcomes.values())
    line = (
        f"{counts[DONE]} fitted, {counts[SKIPPED]} skipped as done already, "
        f"{len(failures)} failed. Results are in {out}"
    )
    if failures:
        raise GpukinError("\n".join([line, *failures]))
    return [line]


def _fit_all(jobs: list[Job], options: BidsOptions, stage: Stage) -> dict[str, str]:
    """Tell of each scan as it finishes, and give the outcomes by name."""
    by_name, outcomes = {job.name: job for job in jobs}, {}
    progress = stage("Fitting scans", len(jobs))
    for name, outcome in each(Job.run, jobs, progress, options, Job.lose, in_order=False):
        job, outcomes[name] = by_name[name], outcome
        said = {DONE: "fitted", SKIPPED: "done already"}.get(outcome, f"failed: {outcome}")
        lines = lines_of(read_record(job.log)) if outcome == DONE else []
        tell(job.root, f"[{len(outcomes)}/{len(jobs)}] {name}: {said}", lines)
    return outcomes
