"""A scan's label image."""

from dataclasses import dataclass

import numpy as np

from gpukin.core.arrays import Array
from gpukin.io.label_names import read_label_names
from gpukin.io.nifti import Image, ImageSource
from gpukin.io.volumes import read_labels
from gpukin.scan.regions import index_of


@dataclass(frozen=True)
class Labels:
    """A label image on a scan's grid."""

    values: Array
    """For every voxel, flat in the scan's order. 0 is the background."""
    names: dict[int, str]
    """The name of each label that occurs, in ascending order."""
    image: Image | None = None
    """Where they were read from."""

    @classmethod
    def read(cls, source: ImageSource, grid: Image) -> "Labels":
        """With the names of the lookup table beside the image, or else the labels' numbers."""
        image = Image.of(source)
        values = read_labels(image, grid)
        lookup = read_label_names(image.path) if image.has_file else {}
        if image.surface and not lookup:
            lookup = image.surface.label_names
        present = np.unique(values[values > 0]).tolist()
        names = {label: lookup.get(label) or str(label) for label in present}
        if len(set(names.values())) < len(names):
            names = {label: f"{name} ({label})" for label, name in names.items()}
        return cls(values, names, image)

    def voxels_named(self, text: str) -> Array:
        """The flat mask of the labels with these names or numbers, joined by commas."""
        names, numbers = list(self.names.values()), list(self.names)
        chosen = []
        for one in [text] if text in names else map(str.strip, text.split(",")):
            is_number = one.isdecimal() and int(one) in self.names
            chosen.append(int(one) if is_number else numbers[index_of(one, names)])
        return np.isin(self.values, chosen)
