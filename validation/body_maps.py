"""Score the default maps of the body phantom. Run `python -m validation.body_maps [COARSENESS]`."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy import ndimage

import gpukin
from gpukin.models.best_model import CHOICES
from validation.body_phantom import ORGANS, BodyPhantom

_MARGIN = 5  # mm of each organ's edge, which the scanner's blur mixes with its neighbours


def fit(phantom, folder, **options):
    phantom.save(folder)
    scan = gpukin.load_scan(folder / "body_pet.nii.gz", labels=folder / "body_dseg.nii.gz")
    return gpukin.fit_scan("best", scan, blood_from="Blood", **options)


def scores(phantom, result):
    """For each organ: the share of its voxels that are ok, their means, and the usual choice."""
    names = ("Ki", "K1", "VB", "delay", "choice", "status")
    maps = {name: np.asarray(result.image(name).dataobj) for name in names}
    maps["delay"] = np.abs(maps["delay"] - phantom.true("delay"))
    width = 2 * round(_MARGIN / phantom.size) + 1
    ends = (
        find(phantom.labels, width) for find in (ndimage.minimum_filter, ndimage.maximum_filter)
    )
    cores = phantom.labels * np.equal(*ends)
    for number, organ in enumerate(ORGANS, 1):
        own = {name: values[cores == number] for name, values in maps.items()}
        ok = own["status"] == 0
        if ok.any():
            shares = np.bincount(own["choice"][ok].astype(int)) / ok.sum()
            row = {"ok": ok.mean(), "choice": CHOICES[shares.argmax()], "share": shares.max()}
            row |= {name: np.median(own[name][ok]) for name in ("K1", "VB", "delay")}
            yield organ, row | {"Ki": own["Ki"][ok].mean()}


if __name__ == "__main__":
    phantom = BodyPhantom(*map(int, sys.argv[1:]))
    with tempfile.TemporaryDirectory() as folder:
        for name, row in scores(phantom, fit(phantom, Path(folder))):
            true = ORGANS[name]
            print(
                f"| {name} | {row['ok']:.0%} | {row['choice']}, {row['share']:.0%} |",
                f"{row['Ki']:.4f} ({true.Ki:.4f}) | {row['K1']:.3f} ({true.K1:.3f}) |",
                f"{row['VB']:.3f} ({true.vb:.3f}) | {row['delay']:.1f} |",
            )
