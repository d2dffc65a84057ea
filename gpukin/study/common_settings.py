"""Give a whole study one t* and one k2', from the estimates of all its scans."""

import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gpukin.analysis.model_building import build_model
from gpukin.api.fit_options import applicable
from gpukin.api.scan_input import scan_for
from gpukin.core.errors import InputError
from gpukin.core.frames import Frames
from gpukin.core.options import flag
from gpukin.core.progress import Stage, quietly
from gpukin.core.record import Recorded
from gpukin.io.names import labels_of
from gpukin.io.sidecar import Sidecar
from gpukin.models.model import Model
from gpukin.study.jobs import Job, cause_of
from gpukin.study.logbook import LOGS, locked, read_record, tell, write_record
from gpukin.study.participants import BidsOptions
from gpukin.study.workers import each

_SUITED = 0.9
"""The share of scans whose plot is straight from the common t*. A t* that is too early biases a
scan and one that is too late only adds noise, but one odd scan must not cost all their frames."""
_NUCLIDE = re.compile(r"11c|c11|18f|f18|15o|o15")

Estimates = dict[str, dict[str, Any]]
"""The record of a setting's estimate, by the name of each job that has one."""


def with_common_settings(jobs: list[Job], options: BidsOptions, stage: Stage) -> list[Job]:
    """Estimate each setting of `--common` on every scan, and give all the jobs one value."""
    root, kind = jobs[0].root, jobs[0].kind
    wanted = _to_estimate(kind, options)
    for name in options.common:
        if name not in wanted:
            tell(root, f"--common {name} is not used, as {kind.label} does not estimate it here.")
    for name in wanted:
        estimates, runnable = {}, [job for job in jobs if not job.problem]
        progress = stage(f"Estimating {name}", len(runnable))
        work = partial(_estimate, name)
        for scan, record in each(work, runnable, progress, options, _lose, in_order=False):
            if "Value" in record:
                estimates[scan] = record
                tell(root, f"{scan}: its own {name} is {record['Value']:.4g}")
            else:
                tell(root, f"{scan}: it gives no {name}: {record['Error']}")
        jobs = _share(name, jobs, estimates, partial(tell, root))
    return jobs


def with_stored_settings(jobs: list[Job], options: BidsOptions) -> list[Job]:
    """As `with_common_settings`, from the estimates of earlier runs. Others stay unknown."""
    for name in _to_estimate(jobs[0].kind, options):
        records = {job.name: _stored(name, job) for job in jobs if not job.problem}
        if not all(records.values()):
            return [job.with_common(name, Recorded(None, origin="unknown")) for job in jobs]
        estimates = {scan: record for scan, record in records.items() if "Value" in record}
        jobs = _share(name, jobs, estimates, lambda line: None)
    return jobs


def _to_estimate(kind: type[Model], options: BidsOptions) -> list[str]:
    """In the model's own order, since the plot that gives t* may depend on k2'."""
    if "tstar" in options.common and options.last_frames is not None:
        raise InputError("give --common tstar or --last-frames, not both.")
    return [
        name
        for name, declared in kind.settings().items()
        if name in options.common and declared.estimate and name not in options.settings
    ]


def _estimate(name: str, job: Job) -> tuple[str, dict[str, Any]]:
    """One scan's own value, or why it has none. It is kept for reruns and for runs beside this."""
    with locked(job.root, job.name):
        if "Value" in (stored := _stored(name, job)):
            return job.name, stored
        record: dict[str, Any] = {}
        try:
            record["Fingerprint"] = job.fingerprint()
            options, _ = applicable(job.kind, job.options)
            scan = scan_for(job.sources, options, quietly)
            built = build_model(job.kind, scan, options.recipe(scan, [job.kind]))
            record["Value"] = built.settings[name].value
            if name == "tstar":
                record |= _frame_of(record["Value"], scan.frames)
        except Exception as error:  # one scan's fault must not stop a study
            record["Error"] = cause_of(error)
        write_record(job.root / LOGS / name / job.log.name, record)
        return job.name, record


def _frame_of(tstar: float, frames: Frames) -> dict[str, float]:
    """The start of the first frame that a t* selects, and the mid-time of the one before."""
    first = int(frames.after(tstar).argmax())
    before = float(frames.mid[first - 1]) if first else -1.0
    return {"FrameStart": round(float(frames.start[first]), 3), "MidTimeBefore": before}


def _suits(tstar: float, estimate: dict[str, Any]) -> bool:
    """Whether a t* selects no frame before those of a scan's own estimate."""
    return bool(tstar > estimate["MidTimeBefore"])


def _lose(job: Job) -> tuple[str, dict[str, Any]]:
    return job.name, {"Error": "it killed every worker that ran it."}


def _stored(name: str, job: Job) -> dict[str, Any]:
    record = read_record(job.root / LOGS / name / job.log.name)
    with suppress(OSError):
        if record and record.get("Fingerprint") == job.fingerprint():
            return record
    return {}


def _share(
    name: str, jobs: list[Job], estimates: Estimates, say: Callable[[str], None]
) -> list[Job]:
    """The jobs with the common value of their tracer."""
    changed: dict[str, Job] = {}
    for tracer, group in _by_tracer([job for job in jobs if not job.problem]).items():
        own = {job.name: estimates[job.name] for job in group if job.name in estimates}
        if not own:
            problem = f"no scan gives an estimate for --common {name}. Give {flag(name)} itself."
            changed |= {job.name: replace(job, problem=problem) for job in group}
            continue
        setting = _common_value(name, list(own.values()), group[0].kind.settings()[name].unit)
        say(f"The {name} of {tracer or 'the study'} is {setting}.")
        for job in group:
            origin = setting.origin
            if name == "tstar" and job.name in own and not _suits(setting.value, own[job.name]):
                origin += (
                    f"; this scan's plot is straight only from {own[job.name]['Value']:.3g} min"
                )
            shared = job.with_common(name, replace(setting, origin=origin))
            changed[job.name] = replace(shared, tracer=tracer)
    return [changed.get(job.name, job) for job in jobs]


def _common_value(name: str, estimates: list[dict[str, Any]], unit: str) -> Recorded:
    """The t* is a frame's start, which selects the same frames where the clocks differ a little."""
    if name == "tstar":
        starts = [one["FrameStart"] for one in estimates]
        tstar = float(np.quantile(starts, _SUITED, method="inverted_cdf"))
        suited = sum(_suits(tstar, one) for one in estimates)
        origin = f"common: it suits {suited} of the study's {len(estimates)} estimates"
        return Recorded(tstar, unit, origin)
    median = np.median([one["Value"] for one in estimates])
    rounded = float(f"{median:.4g}")  # so that it can be given again as it is printed
    return Recorded(rounded, unit, f"common: the median of the study's {len(estimates)} estimates")


def _by_tracer(jobs: list[Job]) -> dict[str, list[Job]]:
    """Tracers are told apart by `trc`, or by their names if every sidecar has one.

    The only tracer of a study needs no name.
    """
    tracers = [labels_of(job.runs[0]).get("trc", "") for job in jobs]
    if not all(tracers):
        named = list(map(_tracer_name, jobs))
        tracers = named if all(named) else tracers
    groups = defaultdict(list)
    for tracer, job in zip(tracers, jobs, strict=True):
        groups[tracer].append(job)
    return groups if len(groups) > 1 else {"": jobs}


def _tracer_name(job: Job) -> str:
    """Without its nuclide and punctuation, which one study may spell in several ways."""
    with suppress(InputError):
        name = Sidecar.read(job.sources[0].sidecars).tracer
        return _NUCLIDE.sub("", re.sub(r"[\W_]", "", name.lower()))
    return ""
