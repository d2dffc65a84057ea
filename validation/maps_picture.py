"""Draw the README's picture. Run `python -m validation.maps_picture docs/maps.png`."""

import sys

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from validation import maps
from validation.brain_phantoms import TWO_TISSUE as phantom

if __name__ == "__main__":
    image, true = phantom.scan(), np.where(phantom.mask, phantom.clean()[1], np.nan)
    volumes = {
        "Plain fit": maps.outcome(maps.fit(phantom, image, "2tc", denoise="none")),
        "gpukin's default": maps.outcome(maps.fit(phantom, image, "2tc")),
        "Truth": true,
    }
    heights = np.arange(30, 50)
    height = heights[np.argmax((phantom.lesions[..., heights] % 2).sum(axis=(0, 1)))]
    figure = Figure((8.4, 3.4), layout="constrained")
    panels, colours = figure.subplots(1, 3), colormaps["inferno"].with_extremes(bad="black")
    for axes, (title, volume) in zip(panels, volumes.items(), strict=True):
        shown = axes.imshow(volume[..., height].T, colours, vmin=0, vmax=5, origin="lower")
        axes.set(title=title, xticks=[], yticks=[])
    figure.colorbar(shown, ax=panels, label="VT (mL/cm³)", extend="max", pad=0.01)
    figure.savefig(sys.argv[1], dpi=110, metadata={"Software": None})
