"""One scan of a study as a job that can be skipped when done, and repeated after any crash.

Its log is the last thing written. It holds a fingerprint of the inputs and settings, and lists
the files made, so a job counts as done only while all of those still hold.
"""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from gpukin.core.errors import GpukinError
from gpukin.core.status import Status
from gpukin.core.version import __version__
from gpukin.io.names import find_blood_sidecars, inherited, is_image, stem
from gpukin.io.sidecar import read_json, write_json
from gpukin.workflows.analysis import Analysis
from gpukin.workflows.fit import fit_into
from gpukin.workflows.options import FitOptions, quietly
from gpukin.workflows.output import plain

LOGS = "logs"


@dataclass(frozen=True)
class Job:
    name: str
    model: str
    runs: dict[Path, FitOptions]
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

    def run(self) -> str:
        """Gives `done`, `skipped`, or the cause of its failure."""
        hidden = self.root / LOGS / f".{self.name}"
        shutil.rmtree(hidden, ignore_errors=True)
        try:
            if self.problem:
                return self.fail(self.problem)
            if self.is_done(fingerprint := self._fingerprint()):
                return "skipped"
            hidden.mkdir(parents=True)
            self._fit(hidden, fingerprint)
        except (GpukinError, OSError) as error:
            return self.fail(str(error))
        except Exception as error:  # one scan's fault must not stop a study
            return self.fail(f"{type(error).__name__}: {error}")
        finally:
            shutil.rmtree(hidden, ignore_errors=True)
        return "done"

    def fail(self, cause: str) -> str:
        """Any earlier results stay, but no longer count."""
        with suppress(OSError):
            self._note({"Files": self._record().get("Files", {}), "Error": cause})
        return cause

    def _fit(self, hidden: Path, fingerprint: str) -> None:
        analysis, _ = fit_into(self.model, self.runs, hidden, self.root / self.folder, quietly)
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
        self._note({"Fingerprint": fingerprint, "Files": made, "Summary": _summary(analysis)})

    def _record(self) -> dict[str, Any]:
        with suppress(GpukinError, OSError):
            return read_json(self.log)
        return {}

    def _note(self, record: dict[str, Any]) -> None:
        self.log.parent.mkdir(parents=True, exist_ok=True)
        write_json(partial := self.log.with_name(f".{self.log.name}"), record)
        partial.replace(self.log)

    def _fingerprint(self) -> str:
        digest = hashlib.sha256(f"{__version__} {self.model}".encode())
        for path, options in self.runs.items():
            digest.update(repr(plain(options)).encode())
            for file in _inputs(path, options):
                with file.open("rb") as opened:
                    digest.update(
                        file.name.encode() + hashlib.file_digest(opened, "sha256").digest()
                    )
        return digest.hexdigest()


def _inputs(path: Path, options: FitOptions) -> Iterator[Path]:
    """Every file that can bear on the results."""
    named = [path, *inherited(path, "events.tsv")]
    for one in fields(options):
        values = getattr(options, one.name)
        named += [
            Path(v)
            for v in (values if isinstance(values, tuple) else [values])
            if isinstance(v, Path | str)
        ]
    named += [one.with_name(f"{stem(one)}.tsv") for one in named if is_image(one)]
    named += [sidecar for one in options.blood for sidecar in find_blood_sidecars(one)]
    return (one for one in named if one.is_file())


def _summary(analysis: Analysis) -> dict[str, Any]:
    """The few numbers by which the overview compares scans."""
    found = analysis.voxels or analysis.regions
    assert found
    (name, main), ok = next(iter(found.fit.items())), found.fit.status == Status.OK
    values = main[np.isfinite(main)]
    figures = {
        f"median {name}": float(np.median(values)) if values.size else None,
        "flagged (%)": 100 * float(np.mean(~ok)),
        **{
            key: one.value
            for key, one in analysis.settings.items()
            if key in ("delay", "k2prime", "tstar", "VND", "vb") and one.value != "fit"
        },
    }
    return {
        "Model": analysis.model.label,
        "Input": "image" if analysis.voxels else "curves",
        "Figures": figures,
        "Notes": analysis.scan.notes,
    }
