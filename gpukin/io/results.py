"""The files that a result is saved as: maps, tables and their sidecars."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from gpukin.core.arrays import Array, spans
from gpukin.core.progress import Stage
from gpukin.core.version import __version__
from gpukin.engine.task import spread, thread_count
from gpukin.io.map_writing import volume_image, write_volume
from gpukin.io.nifti import Image
from gpukin.io.sidecar import write_json
from gpukin.io.table import write_table

SOFTWARE = {"SoftwareName": "gpukin", "SoftwareVersion": __version__}


@dataclass(frozen=True)
class Map:
    """A value for each voxel of a flat `mask` on an image's grid, and one for all the others."""

    grid: Image
    mask: Array
    values: Array
    outside: float = np.nan

    def image(self) -> Any:
        """The map as a nibabel image."""
        return volume_image(self.grid, self.mask, self.values, self.outside)


@dataclass
class ResultFiles:
    """The contents of files, by their names without an extension."""

    maps: dict[str, Map] = field(default_factory=dict)
    tables: dict[str, Mapping[str, Iterable[object]]] = field(default_factory=dict)
    sidecars: dict[str, Mapping[str, Any]] = field(default_factory=dict)

    def write(self, folder: Path, stage: Stage) -> None:
        maps = list(self.maps.items())

        def write_map(span: slice) -> None:
            name, one = maps[span.start]
            path = folder / f"{name}{one.grid.map_suffix}"
            write_volume(path, one.grid, one.mask, one.values, one.outside)

        if maps:
            spread(write_map, spans(len(maps), 1), thread_count(), stage("Writing", len(maps)))
        for name, columns in self.tables.items():
            write_table(folder / f"{name}.tsv", columns)
        for name, fields in self.sidecars.items():
            write_json(folder / f"{name}.json", fields)


def describe_data_set(folder: Path, name: str, kind: str) -> None:
    """Write the dataset_description.json of a BIDS data set that is `raw` or a `derivative`."""
    folder.mkdir(parents=True, exist_ok=True)
    about = {"Name": name, "BIDSVersion": "1.11.0", "DatasetType": kind}
    made_by = {"GeneratedBy": [{"Name": "gpukin", "Version": __version__}]}
    write_json(folder / "dataset_description.json", about | made_by)
