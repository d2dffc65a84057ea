"""The output folder of a workflow that ends in tables, maps and one report."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path

from gpukin.core.version import __version__
from gpukin.io.sidecar import write_json
from gpukin.io.staging import staged, writing_to
from gpukin.workflows.options import RunOptions

SOFTWARE = {"SoftwareName": "gpukin", "SoftwareVersion": __version__}


@dataclass
class Output:
    stage: Path
    """Where to write. Its files move to `folder` together."""
    folder: Path
    options: RunOptions
    last_line: str

    def describe(self, name: str, about: Mapping[str, object]) -> None:
        """Write a sidecar that also holds the version and the options."""
        write_json(
            self.stage / f"{name}.json", {**about, **SOFTWARE, "Options": plain(self.options)}
        )

    def report(self, name: str, render: Callable[[], str]) -> None:
        if self.options.report:
            from gpukin.report.style import styled  # loads matplotlib

            with styled():
                (self.stage / f"{name}.html").write_text(render(), encoding="utf-8")
            self.last_line = f"Report: {self.folder / name}.html"


@contextmanager
def output_to(folder: Path, options: RunOptions) -> Iterator[Output]:
    with staged(folder) as stage, writing_to(folder):
        yield Output(stage, folder, options, f"Results are in {folder}")


def describe_data_set(folder: Path, name: str, kind: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    about = {"Name": name, "BIDSVersion": "1.11.0", "DatasetType": kind}
    write_json(
        folder / "dataset_description.json",
        about | {"GeneratedBy": [{"Name": "gpukin", "Version": __version__}]},
    )


def plain(options: RunOptions) -> dict[str, object]:
    """The options that are set, for JSON. Files by name only: folders can identify people."""

    def convert(value: object) -> object:
        if isinstance(value, tuple):
            return list(map(convert, value))
        return Path(value).name if isinstance(value, Path | str) else value

    values = {one.name: getattr(options, one.name) for one in fields(options)}
    unrecorded = ("jobs", "scheduler")  # they change no result
    return {k: convert(v) for k, v in values.items() if v not in (None, ()) and k not in unrecorded}
