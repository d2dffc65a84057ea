"""What each column of a blood table holds, and from which vessel its samples came."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gpukin.core.arrays import Array
from gpukin.io.blood_rows import MOST_FRACTION
from gpukin.io.names import labels_of, stem
from gpukin.io.sidecar import Sidecar
from gpukin.io.table import Table, canonical, unit_in
from gpukin.io.units import is_activity

_PARENT = "(parent|intact|unchanged|unmetaboli[sz]ed)(compound|tracer)?"
_SHARE = "(fractions?|frac|percent|percentage|pct)"
_SPELLINGS = {
    "plasma": "plasma((radio)?activity)?",
    "whole_blood": "wholeblood((radio)?activity)?",
    "parent_fraction": f"(metabolite|plasma)?({_PARENT}{_SHARE}|{_SHARE}(of)?{_PARENT})",
    "parent_plasma": "aif",
}
_STANDARD = ("plasmaradioactivity", "wholebloodradioactivity", "metaboliteparentfraction", "aif")
_VESSEL = re.compile("arteriali[sz]ed|arterial|venous")
_VENOUS = re.compile(r"(?<!intra)(?<!intra-)(?<!not )venous|vein|arteriali[sz]ed", re.IGNORECASE)
_ARTERIAL = re.compile("arter", re.IGNORECASE)
_OF_INJECTION = re.compile("(?<!after )(?<!post-)(?<!from )inject|administ|infus", re.IGNORECASE)

_METABOLITES = ("metabolitepolarfraction", "metabolitelipophilicfraction")
_MUCH_METABOLIZED = 0.1  # a smaller share of metabolites moves no outcome by over 10%
_LEAST_FIRST_FRACTION = 0.3  # even a quickly metabolized tracer is above this at its first sample
_LIKE_PARENT = re.compile("parent|intact|unchanged|metab|authentic|^(p?pf|fraction|frac)$")
_UNLIKE_PARENT = re.compile(
    "recovery|free|bound|decay|time|crit|hct|gluc|weight|mass|volume|ratio$"
)
_UNITLESS = ("", "%", "percent", "1", "1/1", "unitless", "arbitrary", "fraction", "none", "au", "-")


@dataclass(frozen=True)
class Column:
    """A column that holds one of the fields of a `Recording`."""

    header: str
    quantity: str
    unit: str | None

    @property
    def is_percent(self) -> bool:
        return bool(re.search("%|percent|pct", f"{self.header} {self.unit}".lower()))


def unit_of(header: str, sidecar: Sidecar) -> str | None:
    """The unit in a column's header, else the one in the file's sidecar."""
    unit = unit_in(header)
    return unit if unit and not _VESSEL.search(unit.lower()) else sidecar.column_units(header)


def known_columns(table: Table, sidecar: Sidecar) -> list[Column]:
    """The columns whose names leave no doubt about what they hold. PET-BIDS names have priority."""
    columns = []
    for header in table.columns:
        name, unit = _VESSEL.sub("", canonical(header)), unit_of(header, sidecar)
        quantities = [one for one, pattern in _SPELLINGS.items() if re.fullmatch(pattern, name)]
        if name == "parent":  # PMOD's name for either: its unit tells which
            quantities = ["parent_plasma" if is_activity(unit) else "parent_fraction"]
        columns += [Column(header, quantity, unit) for quantity in quantities]
    standard = {one.quantity for one in columns if canonical(one.header) in _STANDARD}
    return [
        one
        for one in columns
        if canonical(one.header) in _STANDARD
        or one.quantity not in standard
        or _VESSEL.search(one.header.lower())
    ]


def venous_rows(
    path: Path, table: Table, sidecar: Sidecar, columns: list[Column]
) -> dict[Column, Array]:
    """Which samples of each column are venous, by the most specific statement that there is.

    That is in the header, the row, the column's description, the file's name or the sidecar.
    Where there is none, a column comes from the same vessel as the file's plasma.
    """
    stated = {column: _stated_vessel(path, sidecar, column.header) for column in columns}
    of_plasma = [stated[one] for one in columns if one.quantity in ("plasma", "parent_plasma")]
    follows_venous = bool(of_plasma) and all(of_plasma)
    of_rows = _vessels_of_rows(table)
    found = {}
    for column, venous in stated.items():
        found[column] = np.full(len(table.lines), follows_venous if venous is None else venous)
        if _is_venous(column.header) is None:
            found[column][list(of_rows)] = list(of_rows.values())
    return found


def _stated_vessel(path: Path, sidecar: Sidecar, header: str) -> bool | None:
    labels = labels_of(path)
    name = labels.get("recording", "") if "sub" in labels else stem(path)
    described = [one for key, one in sidecar.fields.items() if canonical(key) == canonical(header)]
    general = [
        key if value is True else value
        for key, value in sidecar.fields.items()
        if (value is True or isinstance(value, str | list)) and not _OF_INJECTION.search(key)
    ]
    stated = (_is_venous(str(text)) for text in (header, described, name, general))
    return next((one for one in stated if one is not None), None)


def _vessels_of_rows(table: Table) -> dict[int, bool]:
    """Whether each row that names a vessel in some cell is venous."""
    return {
        row: venous
        for cells in table.columns.values()
        for row, cell in enumerate(cells)
        if cell[:1].isalpha() and (venous := _is_venous(cell)) is not None
    }


def _is_venous(text: str) -> bool | None:
    """None if the text names no vessel but that of the injection. Arterialized blood is venous."""
    clauses = re.split("[.,;]", text)
    of_samples = " ".join(one for one in clauses if not _OF_INJECTION.search(one))
    if _VENOUS.search(of_samples):
        return True
    return False if _ARTERIAL.search(of_samples) else None


def parent_candidates(table: Table, sidecar: Sidecar, others: list[str]) -> dict[str, str]:
    """Those of the `others` columns that may hold the correction for metabolites, and why."""
    found = {}
    for header in others:
        values = _positive_numbers(table, header)
        if values.size and (why := _parent_evidence(header, values, sidecar)):
            found[header] = why
    return found


def _positive_numbers(table: Table, header: str) -> Array:
    """The numbers of a column, even with a percent sign, without its zeros and other text."""
    cells = (re.fullmatch(r"(\d*[.,]?\d+(?:[eE]-?\d+)?) ?%?", one) for one in table.columns[header])
    values = np.array([float(cell[1].replace(",", ".")) for cell in cells if cell])
    return np.asarray(values[values > 0])


def _parent_evidence(header: str, values: Array, sidecar: Sidecar) -> str | None:
    name = canonical(header)
    course = f"runs from {values[0]:.3g} to {values[-1]:.3g}"
    if name in _METABOLITES:
        is_denied = sidecar.fields.get("MetaboliteAvail") is False
        has_metabolites = values.max() > _MUCH_METABOLIZED and not is_denied
        return f"{course}, so plasma holds metabolites" if has_metabolites else None
    if _LIKE_PARENT.search(name) and not re.search("recovery|time", name):
        return f"{course}, and is named like a correction for metabolites"
    is_unitless = (unit_of(header, sidecar) or "").lower().replace(".", "") in _UNITLESS
    if is_unitless and not _UNLIKE_PARENT.search(name) and _falls_like_a_fraction(values):
        return f"{course}, as a parent fraction does"
    return None


def _falls_like_a_fraction(values: Array) -> bool:
    """Whether they start high between 0 and 1, or 0 and 100, and fall by more than they rise."""
    shares = values / (100 if values.max() > MOST_FRACTION else 1)
    if not (shares[0] >= _LEAST_FIRST_FRACTION and shares.max() <= MOST_FRACTION):
        return False
    largest_rise = np.max(shares - np.minimum.accumulate(shares))
    return bool(shares[0] - shares[-1] > max(_MUCH_METABOLIZED, largest_rise))
