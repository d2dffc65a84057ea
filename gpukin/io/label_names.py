"""The lookup table of a label image."""

from pathlib import Path

import numpy as np

from gpukin.core.errors import InputError, blame
from gpukin.io.names import stem
from gpukin.io.table import read_table


def read_label_names(image: Path) -> dict[int, str]:
    """The names in the lookup table beside a label image, if there is one."""
    path = image.with_name(f"{stem(image)}.tsv")
    if not path.exists():
        return {}
    with blame(path):
        table = read_table(path, "index")
        labels = table.numbers(table.require("index"), complete=True)
        if not np.all(np.isfinite(labels)) or len(set(np.rint(labels))) < len(labels):
            raise InputError("each index must be a whole number that appears once.")
        return dict(zip(map(round, labels), table.columns[table.require("name")], strict=True))
