"""One scan of a study as a job that can be skipped when done, and repeated after any crash.

Its log is the last thing written. It holds a fingerprint of the inputs and settings, and lists
the files made, so a job counts as done only while all of those still hold.
"""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any

from gpukin.analysis.outliers import summarise_fit
from gpukin.api.fit_options import FitOptions
from gpukin.api.fit_result import fit_with
from gpukin.core.errors import GpukinError
from gpukin.core.version import __version__
from gpukin.io.inheritance import find_blood_sidecars, inherited
from gpukin.io.names import is_image, stem
from gpukin.io.sidecar import read_json, write_json
from gpukin.models.model import Model
from gpukin.scan.runs import Source

LOGS = "logs"
DONE, SKIPPED = "done", "skipped"


@dataclass(frozen=True)
class Job:
    name: str
    kind: type[Model]
    sources: list[Source]
    options: FitOptions
    root: Path
    """Of the results."""
    folder: Path
    """Of this scan's results, from the root."""
    problem: str = ""
    """Why it cannot run, if that was clear from the names of its files."""

    @property
    def log(self) -> Path:
        return self.root / LOGS / f"{self.name}.json"

    def is_done(self, fingerprint: str | None = None) -> bool:
        record = self._record()
        if self.problem or not record.get("Fingerprint"):
            return False
        try:
            whole = all(
                (self.root / name).stat().st_size == size for name, size in record["Files"].items()
            )
            return whole and record["Fingerprint"] == (fingerprint or self._fingerprint())
        except OSError:
            return False

    def verdict(self) -> str:
        """What `run` would do."""
        if self.problem:
            return f"cannot run: {self.problem}"
        return "done already" if self.is_done() else "to fit"

    def run(self) -> str:
        """Gives DONE, SKIPPED, or the cause of its failure."""
        hidden = self.root / LOGS / f".{self.name}"
        shutil.rmtree(hidden, ignore_errors=True)
        try:
            if self.problem:
                return self.fail(self.problem)
            fingerprint = self._fingerprint()
            if self.is_done(fingerprint):
                return SKIPPED
            hidden.mkdir(parents=True)
            self._fit(hidden, fingerprint)
        except (GpukinError, OSError) as error:
            return self.fail(str(error))
        except Exception as error:  # one scan's fault must not stop a study
            return self.fail(f"{type(error).__name__}: {error}")
        finally:
            shutil.rmtree(hidden, ignore_errors=True)
        return DONE

    def lose(self) -> str:
        """Record that no worker survived it."""
        return self.fail("it killed every worker that ran it.")

    def fail(self, cause: str) -> str:
        """Any earlier results stay, but no longer count."""
        with suppress(OSError):
            self._note({"Files": self._record().get("Files", {}), "Error": cause})
        return cause

    def _fit(self, hidden: Path, fingerprint: str) -> None:
        result = fit_with(self.kind, self.sources, self.options)
        result.write(hidden, self.root / self.folder)
        made = {
            (self.folder / one.name).as_posix(): one.stat().st_size
            for one in sorted(hidden.iterdir())
        }
        earlier = self._record().get("Files", {})
        self._note({"Files": earlier | made, "Error": "it was interrupted"})
        (self.root / self.folder).mkdir(parents=True, exist_ok=True)
        for name in earlier.keys() - made.keys():  # this job's own, under its former settings
            (self.root / self.folder / Path(name).name).unlink(missing_ok=True)
        for name in made:
            (hidden / Path(name).name).replace(self.root / name)
        self._note(
            {"Fingerprint": fingerprint, "Files": made, "Summary": summarise_fit(result.findings)}
        )

    def _record(self) -> dict[str, Any]:
        with suppress(GpukinError, OSError):
            return read_json(self.log)
        return {}

    def _note(self, record: dict[str, Any]) -> None:
        self.log.parent.mkdir(parents=True, exist_ok=True)
        partial = self.log.with_name(f".{self.log.name}")
        write_json(partial, record)
        partial.replace(self.log)

    def _fingerprint(self) -> str:
        digest = hashlib.sha256(f"{__version__} {self.kind.label} {self.options.record()}".encode())
        for path in self._inputs():
            with path.open("rb") as file:
                digest.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    def _inputs(self) -> list[Path]:
        """Every file that can bear on the results."""
        scans = list(_paths_in([source.data for source in self.sources]))
        named = list(_paths_in([self.sources, self.options]))
        events = [one for scan in scans for one in inherited(scan, "events.tsv")]
        lookups = [one.with_name(f"{stem(one)}.tsv") for one in named if is_image(one)]
        of_blood = [one for path in self.options.blood for one in find_blood_sidecars(path)]
        return [one for one in (*named, *events, *lookups, *of_blood) if one.is_file()]


def _paths_in(value: object) -> Iterator[Path]:
    """The paths anywhere inside a typed value. Text is never taken for one."""
    if isinstance(value, Path):
        yield value
    elif isinstance(value, list | tuple):
        for one in value:
            yield from _paths_in(one)
    elif is_dataclass(value):
        yield from _paths_in([getattr(value, one.name) for one in fields(value)])
