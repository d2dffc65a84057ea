"""Share independent jobs over a Dask cluster, or do them in this process."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, TypeVar

from gpukin.api.run_options import RunOptions
from gpukin.core.errors import BackendError, InputError
from gpukin.core.options import option, within
from gpukin.engine.driver import visible_devices
from gpukin.engine.task import Progress, thread_count

Job = TypeVar("Job")
Result = TypeVar("Result")


@dataclass(frozen=True)
class ClusterOptions(RunOptions):
    """The options of a command that can share its work among processes."""

    jobs: Annotated[int, within(1, 1024)] = option("Worker processes to start. Needs Dask.", "N", 1)
    scheduler: str | None = option("Join this Dask cluster instead.", "ADDRESS")


def each(
    work: Callable[[Job], Result],
    jobs: Sequence[Job],
    progress: Progress | None,
    options: ClusterOptions,
    lost: Callable[[Job], Result] | None = None,
) -> Iterator[Result]:
    """Give the result of `work` for each job, in order.

    A job whose worker dies runs again. `lost` answers for one that kills every worker that tries.
    """
    if options.jobs > 1 and options.scheduler:
        raise InputError("give --jobs or --scheduler, not both.")
    shared = options.scheduler or (options.jobs > 1 and len(jobs) > 1)
    for result in _on_cluster(work, jobs, options, lost) if shared else map(work, jobs):
        if progress:
            progress(1)
        yield result


def _on_cluster(
    work: Callable[[Job], Result],
    jobs: Sequence[Job],
    options: ClusterOptions,
    lost: Callable[[Job], Result] | None,
) -> Iterator[Result]:
    try:
        import distributed
    except ImportError as error:
        raise BackendError(
            '--jobs and --scheduler need Dask: `pip install "dask[distributed]"`.'
        ) from error

    with ExitStack() as stack:
        address: Any = options.scheduler or stack.enter_context(_local_cluster(options, len(jobs)))
        try:
            client = stack.enter_context(
                distributed.Client(address, set_as_default=False, timeout=20)
            )
        except (OSError, ValueError) as error:
            raise BackendError(
                f"no Dask scheduler answers at {options.scheduler} ({error})."
            ) from error
        futures = [client.submit(partial(work, job), pure=False) for job in jobs]
        for job in jobs:
            try:
                yield futures.pop(0).result()
            except distributed.KilledWorker as error:
                if lost is None:
                    raise BackendError(
                        "a job killed every worker that ran it. Give them more memory."
                    ) from error
                yield lost(job)


def worker_environments(count: int, backend: str) -> list[dict[str, str]]:
    """The variables that share the cores among workers, and deal the GPUs out to them in turn.

    Several workers may share a GPU, since each spends most of its time reading and writing.
    """
    threads = {"GPUKIN_THREADS": str(max(thread_count() // count, 1))}
    devices = visible_devices() if backend in ("auto", "cuda") else []
    if not devices:
        return [threads] * count
    return [threads | {"CUDA_VISIBLE_DEVICES": devices[i % len(devices)]} for i in range(count)]


def _local_cluster(options: ClusterOptions, jobs: int) -> Any:
    """On loopback only."""
    import distributed

    environments = worker_environments(min(options.jobs, jobs), options.backend)
    worker = {
        "nthreads": 1,
        "host": "127.0.0.1",
        "memory_limit": 0,
        "dashboard_address": "127.0.0.1:0",
        "silence_logs": logging.ERROR,
    }
    return distributed.SpecCluster(
        {
            i: {"cls": distributed.Nanny, "options": worker | {"env": environment}}
            for i, environment in enumerate(environments)
        },
        {
            "cls": distributed.Scheduler,
            "options": {
                "host": "127.0.0.1",
                "port": 0,
                "dashboard_address": "127.0.0.1:0",
                "dashboard": False,
            },
        },
        silence_logs=logging.ERROR,
    )
