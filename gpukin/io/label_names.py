"""The lookup table of a label image."""

import os
from pathlib import Path

import numpy as np

from gpukin.core.errors import InputError, blame
from gpukin.io.names import stem
from gpukin.io.table import read_table
from gpukin.io.text import read_text

_FREESURFER_TABLE = "FreeSurferColorLUT.txt"
_FREESURFER_NAMES = ("aseg", "aparc", "wmparc", "gtm", "ribbon", "synthseg")
"""Parts of the names of the label images that FreeSurfer writes."""


def read_label_names(image: Path) -> dict[int, str]:
    """The names in a label image's lookup table, if it has one.

    That is the file of its own name that ends in .tsv or .ctab, or else FreeSurfer's table in its
    folder. The one under FREESURFER_HOME serves only images that seem to be FreeSurfer's, since
    it would misname the regions of any other atlas.
    """
    own = image.with_name(f"{stem(image)}.tsv")
    if own.exists():
        return _read_bids_table(own)
    tables = [image.with_name(f"{stem(image)}.ctab"), image.with_name(_FREESURFER_TABLE)]
    name, home = image.name.lower(), os.environ.get("FREESURFER_HOME")
    if home and (name.endswith((".mgz", ".mgh")) or any(one in name for one in _FREESURFER_NAMES)):
        tables.append(Path(home) / _FREESURFER_TABLE)
    found = next((path for path in tables if path.is_file()), None)
    return _read_colour_table(found) if found else {}


def _read_colour_table(path: Path) -> dict[int, str]:
    """FreeSurfer's format: on each line a number, a name and a colour, with comments after #."""
    names = {}
    with blame(path):
        for number, line in enumerate(read_text(path).splitlines(), 1):
            words = line.partition("#")[0].split()
            if not words:
                continue
            if len(words) < 2 or not words[0].isdecimal():
                raise InputError(f"line {number} must start with a label's number and its name.")
            names[int(words[0])] = words[1]
    return names


def _read_bids_table(path: Path) -> dict[int, str]:
    with blame(path):
        table = read_table(path, "index")
        labels = table.numbers(table.require("index"), complete=True)
        if not np.all(np.isfinite(labels)) or len(set(np.rint(labels))) < len(labels):
            raise InputError("each index must be a whole number that appears once.")
        return dict(zip(map(round, labels), table.columns[table.require("name")], strict=True))
