"""Tables with a row for each participant or session, whose cells may name images."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path

from gpukin.core.errors import InputError
from gpukin.io.names import is_image
from gpukin.io.table import Table

PARTICIPANT = ("participant_id", "participant", "subject_id", "subject")
SESSION = ("session_id", "session")


def image_columns(table: Table, path: Path) -> dict[str, list[Path]]:
    """The columns that name images. Paths count from the table's folder, else the current one."""
    columns = {}
    for header, cells in table.columns.items():
        if any(is_image(Path(cell)) for cell in cells):
            given = [Path(cell).expanduser() for cell in table.texts(header)]
            columns[header] = [
                path.parent / one if (path.parent / one).exists() else one for one in given
            ]
            for row in (row for row, one in enumerate(columns[header]) if not one.is_file()):
                raise InputError(f"{table.at(row, header)}: there is no file {cells[row]}.")
            require_once(
                table, [one.resolve() for one in columns[header]], f"the same {header} image"
            )
    return columns


def require_once(table: Table, keys: Sequence[Hashable], what: str) -> None:
    """Refuse two rows with the same key."""
    seen: dict[Hashable, int] = {}
    for line, key in zip(table.lines, keys, strict=True):
        if seen.setdefault(key, line) != line:
            named = " ".join(key) if isinstance(key, tuple) else key
            raise InputError(
                f"lines {seen[key]} and {line} are duplicates: both have {what}, {named}. Remove "
                "one."
            )


def participants(table: Table) -> list[str]:
    """As written, except that `sub-01` and `01` are one participant, spelt as first met."""
    return _spelt_once(table.texts(*PARTICIPANT), "sub-")


def sessions(table: Table) -> list[str]:
    return _spelt_once(table.texts(*SESSION), "ses-")


def _spelt_once(names: list[str], prefix: str) -> list[str]:
    spelling: dict[str, str] = {}
    return [spelling.setdefault(name.removeprefix(prefix), name) for name in names]


def pair_sessions(
    scans: Sequence[tuple[str, str]], wanted: Sequence[str]
) -> tuple[list[tuple[tuple[str, str], tuple[str, str]]], list[str]]:
    """The test and the retest among (participant, session), and a note on each one left out."""
    chosen = {session.removeprefix("ses-") for session in wanted}
    if len(chosen) not in (0, 2):
        raise InputError("give --session twice, for the test and the retest, or not at all.")
    own: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for scan in sorted(set(scans)):
        own[scan[0]] += [scan] if not chosen or scan[1].removeprefix("ses-") in chosen else []
    for participant, found in own.items():
        if len(found) > 2:
            raise InputError(
                f"{participant} has {len(found)} sessions: {', '.join(s for _, s in found)}. "
                "Choose the test and the retest with --session, twice."
            )
    pairs = [(found[0], found[1]) for found in own.values() if len(found) == 2]
    unpaired = [participant for participant, found in own.items() if len(found) < 2]
    notes = [f"Left out as unpaired, with a session missing: {', '.join(unpaired)}."] * bool(
        unpaired
    )
    kinds = sorted({f"{test} with {retest}" for (_, test), (_, retest) in pairs})
    notes += [f"Sessions are paired in {len(kinds)} ways: {'; '.join(kinds[:5])}."] * (
        len(kinds) > 1
    )
    if len(pairs) < 2:
        raise InputError(
            "test-retest needs at least two subjects with two sessions each, but has "
            f"{len(pairs)}. " + " ".join(notes)
        )
    return pairs, notes
