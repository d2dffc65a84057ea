"""A subject's body weight, from a scan's sidecar or from the tables of its data set."""

from collections.abc import Sequence
from pathlib import Path

from gpukin.core.errors import InputError, blame
from gpukin.core.record import Recorded
from gpukin.io.inheritance import inherited
from gpukin.io.names import labels_of
from gpukin.io.sidecar import Sidecar
from gpukin.io.subjects import PARTICIPANT, SESSION
from gpukin.io.table import canonical, read_table, unit_in

_FIELDS = ("BodyWeight", "PatientWeight")  # the name in BIDS, and that in DICOM
_KILOGRAMS = {
    **dict.fromkeys(("kg", "kilogram"), 1.0),
    **dict.fromkeys(("g", "gram"), 1e-3),
    **dict.fromkeys(("lb", "pound"), 0.45359237),
}
_COLUMNS = {
    f"{name}{unit}": unit
    for name in ("bodyweight", "weight", "patientweight", "bodymass")
    for unit in ("", "kg", "g", "lb", "lbs")
}
"""The canonical headers of a weight, and the unit that each implies."""


def stated_weight(scan: Path, sidecar: Sidecar) -> Recorded | None:
    """In kg: the sidecar's, or else that of the scan's session, or else that of its participant."""
    with sidecar.blamed():
        for key in _FIELDS:
            if value := sidecar.number(key, 0):  # scanners write 0 for a weight that is unknown
                kilograms = value * _in_kilograms(sidecar.unit_of(key))
                return Recorded(kilograms, "kg", f"the sidecar's {key}")
    labels = labels_of(scan)
    for path in weight_tables(scan, sidecar.paths):
        key, names = ("ses", SESSION) if path.stem.endswith("sessions") else ("sub", PARTICIPANT)
        with blame(path):
            if weight := _listed_weight(path, names, key, labels.get(key)):
                return Recorded(weight, "kg", f"from {path.name}")
    return None


def weight_tables(scan: Path, sidecars: Sequence[Path]) -> list[Path]:
    """The tables of sessions and of participants that describe a scan, the most specific first.

    A derivative may lie apart from its raw data set, which its sidecars then lead to.
    """
    if not (subject := labels_of(scan).get("sub")):
        return []
    files = [scan, *(one for one in sidecars if one.is_file())]
    participants = [one for path in files for one in reversed(inherited(path, "participants.tsv"))]
    roots = [one.parent for one in participants] + list(scan.absolute().parents[1:4])
    sessions = [root / f"sub-{subject}" / f"sub-{subject}_sessions.tsv" for root in roots]
    return [one for one in dict.fromkeys([*sessions, *participants]) if one.is_file()]


def _listed_weight(path: Path, names: tuple[str, ...], key: str, label: str | None) -> float | None:
    """The weight in the row whose column of these `names` holds the label of the entity `key`."""
    table = read_table(path, *names)
    header = table.find(*_COLUMNS)
    cells = table.columns[table.require(*names)]
    rows = [row for row, cell in enumerate(cells) if cell.removeprefix(f"{key}-") == label]
    if not (header and rows):
        return None
    weights = {weight for weight in table.numbers(header)[rows].tolist() if weight > 0}
    if len(weights) > 1:
        raise InputError(f"{key}-{label} has several weights. Keep one, or give --body-weight.")
    return weights.pop() * _in_kilograms(_unit_of(path, header)) if weights else None


def _unit_of(path: Path, header: str) -> str | None:
    described = path.with_suffix(".json")
    sidecar = Sidecar.read([described] if described.is_file() else [])
    return unit_in(header) or _COLUMNS[canonical(header)] or sidecar.column_units(header)


def _in_kilograms(unit: str | None) -> float:
    name = (unit or "kg").strip().lower().removesuffix("s")
    if name not in _KILOGRAMS:
        raise InputError(f"the body weight's unit {unit!r} is not known. Use kg, g or lb.")
    return _KILOGRAMS[name]
