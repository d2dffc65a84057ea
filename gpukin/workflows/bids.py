"""The BIDS app: one model for every scan of a study."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any, Self

from gpukin.core.errors import GpukinError, InputError, blame, suggest
from gpukin.engine.backends import check_backend
from gpukin.io.names import find_sidecars, is_image, stem
from gpukin.io.sidecar import Sidecar, read_json
from gpukin.io.staging import staged, writing_to
from gpukin.io.study import Study, labels_of, open_study
from gpukin.io.text import read_toml
from gpukin.models.registry import MODELS, arguments_of
from gpukin.workflows.cluster import ClusterOptions, each
from gpukin.workflows.jobs import LOGS, Job
from gpukin.workflows.options import FitOptions, Stage, one_of, option, quietly, switch
from gpukin.workflows.output import describe_data_set
from gpukin.workflows.overview import gather_study
from gpukin.workflows.runs import follows
from gpukin.workflows.studies import StudyOptions, options_for

_IGNORED = "*.html\n*_mimap.*\n*_kinpar.*\n*_model-*\nlogs/\ngroup_*\n"
"""Names that BIDS has only in draft."""


@dataclass(frozen=True)
class BidsOptions(StudyOptions, ClusterOptions):
    model: str | None = option("MODEL", one_of(*MODELS), "As for `gpukin fit`.")
    participant_label: tuple[str, ...] = option("LABEL", str, "Default: all.", ())
    session_label: tuple[str, ...] = option("LABEL", str, "Default: all.", ())
    inputs: str = option(
        "KIND", one_of("images", "curves", "both"), "images, curves or both (default).", "both"
    )
    dry_run: bool = option("", switch, "List what would be done.", False)
    config: Path | None = option("TOML", Path, "Any of these settings. The command line's win.")

    @classmethod
    def given(cls, texts: Mapping[str, Any]) -> Self:
        given = {name: text for name, text in texts.items() if text is not None}
        if not given.get("config"):
            return cls.parse(given)
        path = Path(given["config"])
        settings = {key.replace("-", "_"): value for key, value in read_toml(path).items()}
        for key, value in settings.items():  # its paths count from its own folder
            if (
                key in ("derivatives", "mask", "labels", "weights", "reference", "events")
                and (path.parent / str(value)).exists()
            ):
                settings[key] = path.parent / str(value)
        with blame(path):
            cls.parse(settings, str)
        return cls.parse(settings | dict(given))


def run_bids(
    folder: Path, out: Path, level: str, options: BidsOptions, stage: Stage = quietly
) -> list[str]:
    if one_of("participant", "group")(level) == "group":
        return gather_study(out, options, partial(_filtered, options))
    if not options.model:
        raise InputError(f"give --model: {', '.join(MODELS)}.")
    _require_own(out, folder)
    jobs = list(
        _jobs(
            open_study(folder.absolute(), options.derivatives and options.derivatives.absolute()),
            out.absolute(),
            options,
        )
    )
    if options.dry_run:
        verdicts = (
            f"cannot run: {job.problem}"
            if job.problem
            else "done already"
            if job.is_done()
            else "to fit"
            for job in jobs
        )
        return [f"{job.name}: {verdict}" for job, verdict in zip(jobs, verdicts, strict=True)]
    if not options.scheduler:
        check_backend(options.backend)
    with staged(out, reuse=f"{LOGS}/.{jobs[0].name}") as hidden, writing_to(out):
        describe_data_set(hidden, "gpukin kinetic modelling", "derivative")
        (hidden / ".bidsignore").write_text(_IGNORED, encoding="utf-8")

    outcomes = list(
        each(
            Job.run,
            jobs,
            options,
            stage("Fitting scans", len(jobs)),
            lambda job: job.fail("it killed every worker that ran it."),
        )
    )
    failures = [
        f"{job.name}: {one}"
        for job, one in zip(jobs, outcomes, strict=True)
        if one not in ("done", "skipped")
    ]
    counts = Counter(outcomes)
    line = (
        f"{counts['done']} fitted, {counts['skipped']} skipped as done already, {len(failures)} "
        f"failed. Results are in {out}"
    )
    if failures:
        raise GpukinError("\n".join([line, *failures]))
    return [line]


def _require_own(out: Path, folder: Path) -> None:
    description = out / "dataset_description.json"
    if out.resolve() == folder.resolve() or (
        description.exists() and "gpukin kinetic" not in str(read_json(description).get("Name"))
    ):
        raise InputError(
            f"{out}: it holds another data set. Choose a folder of its own for the results."
        )


def _filtered(options: BidsOptions, scans: list[Path]) -> list[Path]:
    for key, wanted in (("sub", options.participant_label), ("ses", options.session_label)):
        known = sorted({labels_of(scan).get(key, "") for scan in scans})
        chosen = {
            label.removeprefix(f"{key}-")
            for text in wanted
            for label in text.replace(",", " ").split()
        }
        for label in sorted(chosen - set(known)):
            raise InputError(f"there is no scan of {key}-{label}. {suggest(label, known)}")
        scans = [scan for scan in scans if not chosen or labels_of(scan).get(key) in chosen]
    return scans


def _jobs(study: Study, out: Path, options: BidsOptions) -> Iterator[Job]:
    assert options.model
    scans = [
        *study.scans(True) * (options.inputs != "curves"),
        *study.scans(False) * (options.inputs != "images"),
    ]
    scans = _filtered(options, scans)
    if not scans:
        raise InputError(f"{study.folders[0]}: found no scans of the kind asked for.")
    needs_blood = "blood" in arguments_of(MODELS[options.model])
    for runs in _injections(scans, study):
        labels, own, problem = labels_of(runs[0]), {}, ""
        try:
            own = {
                run: _portable(options_for(run, study, options, needs_blood, runs)) for run in runs
            }
        except InputError as error:
            problem = str(error)
        name = _without_run(runs[0]) if len(runs) > 1 else stem(runs[0])
        folder = Path(*(f"{key}-{labels[key]}" for key in ("sub", "ses") if key in labels), "pet")
        yield Job(
            f"{name}_{options.model}{'-irreversible' * options.irreversible}",
            options.model,
            own,
            out,
            folder,
            problem,
        )


def _portable(options: FitOptions) -> FitOptions:
    """Only what bears on one scan, with paths that a worker in another folder can follow."""

    def absolute(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(absolute, value))
        is_file = isinstance(value, Path | str) and Path(value).is_file()
        return type(value)(Path(value).absolute()) if is_file else value

    return FitOptions(
        **{one.name: absolute(getattr(options, one.name)) for one in fields(FitOptions)}
    )


def _without_run(scan: Path) -> str:
    return "_".join(part for part in stem(scan).split("_") if not part.startswith("run-"))


def _injections(scans: list[Path], study: Study) -> Iterator[list[Path]]:
    """Runs that differ only in their number stay together, if each continues the one before."""
    alike = defaultdict(list)
    for scan in scans:
        alike[_without_run(scan), is_image(scan)].append(scan)
    for runs in alike.values():
        groups = [runs[:1]]
        for run in runs[1:]:
            if not _continues(groups[-1][-1], run, study):
                groups.append([])
            groups[-1].append(run)
        yield from groups


def _continues(before: Path, run: Path, study: Study) -> bool:
    with suppress(InputError):
        first, second = (
            Sidecar.read(find_sidecars(one, study.folders[-1])) for one in (before, run)
        )
        a, b = (
            one.frames(one.numbers("FrameTimesStart"), one.numbers("FrameDuration"))
            for one in (first, second)
        )
        return follows(first, a.end[-1], second, b.start[0])
    return False
