"""The participant level of the BIDS app: a job for every scan of a study."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from gpukin.core.errors import InputError, blame, suggest
from gpukin.core.options import flag, option, read_options
from gpukin.io.inheritance import find_sidecars
from gpukin.io.names import is_image, labels_of, stem
from gpukin.io.results import describe_data_set
from gpukin.io.sidecar import Sidecar, read_json
from gpukin.io.staging import staged, writing_to
from gpukin.io.text import read_toml
from gpukin.models.registry import MODELS, find_model
from gpukin.scan.runs import follows
from gpukin.study.jobs import LOGS, Job
from gpukin.study.layout import Study, open_study
from gpukin.study.scan_files import StudyOptions, files_of_scan
from gpukin.study.workers import ClusterOptions

_NAME = "gpukin kinetic modelling"
_IGNORED = "*.html\n*_mimap.*\n*_kinpar.*\n*_model-*\nlogs/\ngroup_*\n"
"""Names that BIDS has only in draft."""


@dataclass(frozen=True)
class BidsOptions(StudyOptions, ClusterOptions):
    """The options of `gpukin bids`."""

    model: str | None = option("As for `gpukin fit`.", "MODEL")
    participant_label: tuple[str, ...] = option("Default: all.", "LABEL", (), repeats=True)
    session_label: tuple[str, ...] = option("Default: all.", "LABEL", (), repeats=True)
    inputs: Literal["images", "curves", "both"] = option("What to fit.", "KIND", "both")
    dry_run: bool = option("List what would be done.", default=False)
    config: Path | None = option("Any of these settings. The command line's win.", "TOML")

    @classmethod
    def from_command_line(cls, given: Mapping[str, Any]) -> Self:
        """Paths are made absolute, so that a worker in another folder can follow them."""
        values = read_options(cls.declared(), given, Path.cwd(), flag)
        if config := values.get("config"):
            settings = read_toml(config)
            with blame(config):
                values = read_options(cls.declared(), settings, config.parent) | values
        return cls.of(values)

    def chosen(self, scans: list[Path]) -> list[Path]:
        """The files of the participants and sessions that were asked for."""
        for key, wanted in (("sub", self.participant_label), ("ses", self.session_label)):
            words = " ".join(wanted).replace(",", " ").split()
            labels = {word.removeprefix(f"{key}-") for word in words}
            known = {labels_of(scan).get(key, "") for scan in scans}
            if unknown := sorted(labels - known):
                raise InputError(
                    f"there is no scan of {key}-{unknown[0]}. {suggest(unknown[0], sorted(known))}"
                )
            if labels:
                scans = [scan for scan in scans if labels_of(scan).get(key) in labels]
        return scans


def plan_jobs(folder: Path, out: Path, options: BidsOptions) -> list[Job]:
    """A job for each scan of the study in `folder`, whose results are to go under `out`."""
    if not options.model:
        raise InputError(f"give --model: {', '.join(MODELS)}.")
    _require_own(out, folder)
    study = open_study(folder.absolute(), options.derivatives)
    images = study.scans(images=True) if options.inputs != "curves" else []
    tables = study.scans(images=False) if options.inputs != "images" else []
    scans = options.chosen([*images, *tables])
    if not scans:
        raise InputError(f"{study.folders[0]}: found no scans of the kind asked for.")
    return [_job(runs, study, out.absolute(), options) for runs in _injections(scans, study)]


def start_results(out: Path, first: Job) -> None:
    """Make `out` a derivative data set. A killed run's leftovers go when its first job is rerun."""
    with staged(out, reuse=f"{LOGS}/.{first.name}") as hidden, writing_to(out):
        describe_data_set(hidden, _NAME, "derivative")
        (hidden / ".bidsignore").write_text(_IGNORED, encoding="utf-8")


def _require_own(out: Path, folder: Path) -> None:
    description = out / "dataset_description.json"
    is_another = description.exists() and read_json(description).get("Name") != _NAME
    if is_another or out.resolve() == folder.resolve():
        raise InputError(
            f"{out}: it holds another data set. Choose a folder of its own for the results."
        )


def _job(runs: list[Path], study: Study, out: Path, options: BidsOptions) -> Job:
    assert options.model
    kind, labels = find_model(options.model), labels_of(runs[0])
    scan = _without_run(runs[0]) if len(runs) > 1 else stem(runs[0])
    variant = "-irreversible" if options.settings.get("irreversible") else ""
    name = f"{scan}_{options.model.lower()}{variant}"
    folder = Path(*(f"{key}-{labels[key]}" for key in ("sub", "ses") if key in labels), "pet")
    try:
        sources, own = files_of_scan(runs, study, options, kind.needs_blood)
    except InputError as error:
        return Job(name, kind, [], options, out, folder, problem=str(error))
    return Job(name, kind, sources, own, out, folder)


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
        sidecars = [Sidecar.read(find_sidecars(one, study.folders[-1])) for one in (before, run)]
        earlier, later = (
            one.frames(one.numbers("FrameTimesStart"), one.numbers("FrameDuration"))
            for one in sidecars
        )
        return follows(sidecars[0], earlier.end[-1], sidecars[1], later.start[0])
    return False
