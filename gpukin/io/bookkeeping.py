"""Tell the columns that describe a table's frames from those that are regions."""

import re
from collections.abc import Sequence

import numpy as np

from gpukin.core.arrays import Array
from gpukin.io.table import Table, canonical, unit_in

_TERMS = (
    "frame|time|midpoint|tmid|duration|dur|seconds|minutes|weight|wgt|count|prompts|trues|randoms|"
    "singles|decay|dcf|scatter|dose|index|idx|row|unnamed\\d*|participant|subject|session|"
    "displacement|nvox|voxels|volume"
)
_QUALIFIERS = (
    "mid|middle|centre|center|mean|start|end|reference|point|length|wise|number|num|no|nr|id|"
    "total|net|rate|dead|correction|corr|factor|fraction|injected|body|of|in|sec|min|ms|n|s|t"
)
_TERM = re.compile(_TERMS)
_ONLY_TERMS = re.compile(f"(?:{_TERMS}|{_QUALIFIERS})+")
"""A header names bookkeeping if it is all terms and qualifiers, and has a term. A qualifier alone
is not enough: `mid`, `reference` and `total` are the names of regions."""
_LONGEST_NAME = 40  # characters; it also bounds the search above
_ABBREVIATION = re.compile(r"w|wts?|dt|(trans|rot)[xyz]|fd|rmsd|(std)?dvars")  # weights and motion
_OF_A_REGION = re.compile(r"(.+?)(sd|std|stdev|stddev|se|sem|volume|vol|nvox|n?voxels|weights?)")
_NO_ACTIVITY = re.compile(r"ms|s|secs?|seconds?|min|minutes?|hours?|mm|[cm]m\^?[3³]|ccm?|ml|kg")
_FEWEST_FRAMES = 4  # with fewer, a region's values could follow the clock by chance
_PER_SECOND = (1, 1 / 60, 1 / 3600, 1000)
_ROUNDING = 0.01
"""How far a written time may be from the true one, as a share of the longest frame."""


def bookkeeping_columns(
    table: Table, headers: Sequence[str], start: Array, duration: Array
) -> list[str]:
    """Those of the headers that are no regions, by their names or by what they hold.

    The frames' times are in seconds.
    """
    names = set(map(canonical, headers))
    found = {one for one in headers if _is_named_so(one, names) or table.holds_words(one)}
    if len(start) >= _FEWEST_FRAMES:
        others = [one for one in headers if one not in found]
        constant = {one for one in others if _is_constant(table, one)}
        varying = [one for one in others if one not in constant]
        clocks = {one for one in varying if _follows_frames(table.numbers(one), start, duration)}
        found |= clocks
        if len(clocks) < len(varying):  # or else these are regions at equilibrium
            found |= constant
    return [one for one in headers if one in found]


def _is_named_so(header: str, names: set[str]) -> bool:
    """`names` are the canonical names of all the columns."""
    name = canonical(header)
    if len(name) <= _LONGEST_NAME and _TERM.search(name) and _ONLY_TERMS.fullmatch(name):
        return True
    statistic = _OF_A_REGION.fullmatch(name)
    if statistic and statistic[1] in names and not header.isalpha():
        return True
    return bool(_ABBREVIATION.fullmatch(name) or _NO_ACTIVITY.fullmatch(unit_in(header) or ""))


def _is_constant(table: Table, header: str) -> bool:
    """Whether every row repeats one value, such as a dose. An empty region is not counted."""
    if len(set(table.columns[header])) > 1:
        return False
    return re.search("[1-9]", table.columns[header][0]) is not None


def _follows_frames(values: Array, start: Array, duration: Array) -> bool:
    """Whether the values count the frames, or are their times or durations in some unit."""
    if np.all(np.diff(values) == 1) and values[0] % 1 == 0:
        return True
    if not np.ptp(values) > 0:
        return False
    tolerance = _ROUNDING * duration.max()
    for unit in _PER_SECOND:
        seconds = values / unit
        if np.all(np.abs(seconds - duration) <= tolerance):
            return True
        # Times may count from any moment.
        if any(np.ptp(seconds - start - part * duration) <= 2 * tolerance for part in (0, 0.5, 1)):
            return True
    return False
