"""What a group's table says of its subjects: their groups, flips and covariates."""

from collections.abc import Sequence

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.covariates import Covariates
from gpukin.core.errors import InputError
from gpukin.io.table import Table, canonical

_TRUE, _FALSE = ("true", "yes", "1"), ("false", "no", "0", "", "n/a")
_FEWEST = 3
_PLACES = ("site", "scanner", "centre", "center")  # their numbers are labels, not amounts


def members_in(table: Table) -> dict[str, Array]:
    groups = np.array(table.texts("group") if table.find("group") else ["all"] * len(table.lines))
    members = {str(name): groups == name for name in dict.fromkeys(groups)}
    for name, own in members.items():
        if own.sum() < _FEWEST:
            raise InputError(f"group {name} has under {_FEWEST} subjects, too few for a T map.")
    return members


def flips_in(table: Table) -> list[bool]:
    header = table.find("flip")
    if header is None:
        return [False] * len(table.lines)
    for row, cell in enumerate(table.columns[header]):
        if cell.lower() not in _TRUE + _FALSE:
            raise InputError(f"{table.at(row, header)}: write true or false, not {cell!r}.")
    return [cell.lower() in _TRUE for cell in table.columns[header]]


def covariates_in(
    table: Table, names: Sequence[str], categorical: Sequence[str], members: dict[str, Array]
) -> tuple[Covariates, Array]:
    """The encoding of the named columns, and the design that it gives."""
    categories = [table.require(name) for name in categorical]
    values: dict[str, Array | list[str]] = {}
    for header in [*map(table.require, names), *categories]:
        is_label = header in categories or canonical(header).removesuffix("id") in _PLACES
        if is_label or not table.holds_numbers(header):
            values[header] = [cell.casefold() for cell in table.texts(header)]
        else:
            table.texts(header)  # refuses an empty cell in plainer words
            values[header] = table.numbers(header, complete=True)
    encoding = Covariates.fit(values)
    if len(members) == 2:
        encoding.require_independent(values, groups=next(iter(members.values())))
    return encoding, encoding.design(values, len(table.lines))
