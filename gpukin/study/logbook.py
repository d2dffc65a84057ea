"""The folder `logs` of a study's results: a record of each scan, a log to read, and the locks."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from gpukin.core.errors import GpukinError
from gpukin.io.names import labels_of
from gpukin.io.sidecar import read_json, write_json
from gpukin.io.staging import writing_to

LOGS = "logs"
_LOG = "participant.log"

_log = logging.getLogger("gpukin")


@contextmanager
def locked(root: Path, name: str) -> Iterator[None]:
    """Keep other processes from the part of the results that has this name.

    The operating system holds the lock, so it ends with its process, however that ends.
    """
    from filelock import FileLock

    with ExitStack() as stack:
        with writing_to(root):
            folder = root / LOGS / ".locks"
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(folder / name))
        yield


def record_paths(root: Path) -> list[Path]:
    """The record of every job that has run."""
    found = sorted((root / LOGS).glob("[!.]*.json"))
    return [path for path in found if "sub" in labels_of(path)]


def read_record(path: Path) -> dict[str, Any]:
    """A record that is missing or damaged is empty, so that its work is done again."""
    with suppress(GpukinError, OSError):
        return read_json(path)
    return {}


def write_record(path: Path, record: Mapping[str, Any]) -> None:
    """It appears whole. The caller holds its lock."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}")
    write_json(partial, record)
    partial.replace(path)


def tell(root: Path, heading: str, lines: Sequence[str] = ()) -> None:
    """Say something now, and add it to the log."""
    entry = _entry(heading, lines)
    _log.info(entry)
    with suppress(OSError), (root / LOGS / _LOG).open("a", encoding="utf-8") as file:
        file.write(f"{entry}\n")


def tidy_log(root: Path) -> None:
    """Write the log anew from the records, so that it does not depend on the course of the work."""
    with locked(root, "study"), writing_to(root):
        entries = []
        for path in record_paths(root):
            record = read_record(path)
            outcome = "fitted" if "Summary" in record else f"failed: {record.get('Error')}"
            entries.append(_entry(f"{path.stem}: {outcome}", lines_of(record)) + "\n")
        partial = root / LOGS / f".{_LOG}"
        partial.write_text("".join(entries), encoding="utf-8")
        partial.replace(root / LOGS / _LOG)


def lines_of(record: Mapping[str, Any]) -> list[str]:
    """The notes, settings and statuses of a scan. An old record holds only the notes."""
    return list(record.get("Lines") or record.get("Summary", {}).get("Notes", []))


def _entry(heading: str, lines: Sequence[str]) -> str:
    return "\n    ".join([heading, *lines])
