"""Score parametric maps on the brain phantoms, with the settings that a user gets by default.

Run `python -m validation.maps [plain] [development] [held-out]`.
"""

import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import nibabel as nib
import numpy as np

import gpukin
from gpukin.io.table import write_table
from validation import truth
from validation.brain_phantoms import DEVELOPMENT, HELD_OUT, TWO_TISSUE, Tissue

KEPT = 0.75  # of its contrast, which a lesion must keep to count as kept
ARTERIAL = ("2tc", "2tcni", "basis-pursuit", "logan", "ma1", "lega")
PLAIN = [
    *((HELD_OUT["reference tissue"], one) for one in ("srtm", "srtm2", "mrtm", "mrtm2")),
    (HELD_OUT["reference tissue"], "logan-ref"),
    *((HELD_OUT["one tissue"], one) for one in ("1tc", "1tcni")),
    *((HELD_OUT["trapping"], one) for one in ("patlak", "2tc irreversible")),
    (replace(HELD_OUT["trapping"], reference=Tissue(0.1, 0.13)), "patlak-ref"),
    *((TWO_TISSUE, one) for one in ARTERIAL),
]
HELD_OUT_MODELS = {
    "reference tissue": ("srtm2", "logan-ref"),
    "trapping": ("2tc irreversible", "patlak"),
    "one tissue": ("1tc", "logan"),
}


def fit(phantom, image, model, **options):
    """`fit_scan` of an image of the phantom, within its mask. `model` may end in `irreversible`."""
    affine, frames = np.diag([*phantom.voxel_size, 1]), phantom.frames
    sidecar = {
        "FrameTimesStart": (60 * frames.start).tolist(),
        "FrameDuration": (60 * frames.duration).tolist(),
        "RadionuclideHalfLife": 60 * frames.half_life,
    }
    name, *flags = model.split()
    options |= dict.fromkeys(flags, True)
    with tempfile.TemporaryDirectory() as folder:
        if phantom.reference:
            options["reference"] = phantom.reference_curve
        else:
            options["blood"] = save_blood(Path(folder, "blood.tsv"))
        mask = nib.Nifti1Image(phantom.mask.astype(np.uint8), affine)
        pet = nib.Nifti1Image(image, affine)
        return gpukin.fit_scan(name, pet, mask=mask, sidecar=sidecar, **options)


def save_blood(path):
    blood = truth.blood()
    columns = {
        "time": 60 * blood.time,
        "plasma_radioactivity": blood.plasma,
        "whole_blood_radioactivity": blood.whole_blood,
    }
    write_table(path, columns)
    return path


def outcome(result, statistic=None):
    """The map of VT, Ki or 1 + BPND."""
    name = result.parameters[0]
    return np.asarray(result.image(name, statistic).dataobj, float) + (name == "BPND")


@dataclass(frozen=True)
class Score:
    """In grey matter, whatever a voxel's status. All are shares, not percentages."""

    error: float
    """The root mean square of the relative errors, each capped at 100%."""
    bias: float
    wild: float
    """Off by a factor of two, or without an estimate."""

    @classmethod
    def of(cls, values, true):
        ratio = values / true
        squares = np.minimum(np.nan_to_num((ratio - 1) ** 2, nan=1), 1)
        wild = ~((ratio > 0.5) & (ratio < 2))
        return cls(np.sqrt(squares.mean()), np.nanmean(values) / true.mean() - 1, wild.mean())

    def __str__(self):
        return f"error {self.error:6.1%}, bias {self.bias:+7.1%}, wild {self.wild:6.2%}"


def contrast(phantom, with_lesions, without, among):
    """The share of the true difference that the lesions' voxels keep, under the same noise."""
    highest = 3 * phantom.clean()[1][among].max()  # so that one wild voxel does not decide it
    found = np.clip(with_lesions[among], 0, highest) - np.clip(without[among], 0, highest)
    true = (phantom.clean()[1] - phantom.clean(lesions=False)[1])[among]
    return np.nansum(found * np.sign(true)) / np.abs(true).sum()


def smallest_kept(phantom, with_lesions, without):
    """The diameter from which on lesions keep their contrast, in mm."""
    diameters, smallest = np.array([0, *phantom.lesion_sizes])[phantom.lesions], np.nan
    for size in sorted(set(phantom.lesion_sizes), reverse=True):
        if not contrast(phantom, with_lesions, without, phantom.mask & (diameters == size)) >= KEPT:
            break
        smallest = size
    return smallest


def compare(name, phantom, model, *variants):
    grey, true = phantom.grey_matter, phantom.clean()[1]
    lesions = phantom.mask & (phantom.lesions > 0)
    images = phantom.scan(), phantom.scan(lesions=False)
    for options in variants:
        result, other = (fit(phantom, image, model, **options) for image in images)
        maps = outcome(result), outcome(other)
        ok = np.asarray(result.image("status").dataobj)[grey] == 0
        print(
            f"{name:18} {model:17} {' '.join(map(str, options.values())) or 'default':9}",
            f"{Score.of(maps[0][grey], true[grey])}, ok {ok.mean():6.1%},",
            f"contrast {contrast(phantom, *maps, lesions):4.0%}",
            f"from {smallest_kept(phantom, *maps):2.0f} mm",
            flush=True,
        )


def coverage(name, phantom, model):
    result = fit(phantom, phantom.scan(), model, bootstrap=50, denoise="adaptive")
    lower, upper, true = outcome(result, "lower"), outcome(result, "upper"), phantom.clean()[1]
    covered, grey = (lower <= true) & (true <= upper), phantom.grey_matter
    print(
        f"{name:18} {model:17} intervals cover {covered[grey].mean():.1%} of grey matter and",
        f"{covered[phantom.mask & (phantom.lesions > 0)].mean():.1%} of lesions;",
        f"median width {np.nanmedian(((upper - lower) / true)[grey]):.1%}",
        flush=True,
    )


def plain():
    """Each model's plain fit at 10% noise, by which its default is chosen."""
    for phantom, model in PLAIN:
        grey = phantom.grey_matter
        images = phantom.scan(), phantom.clean()[0]
        noisy, clean = (outcome(fit(phantom, one, model, denoise="none"))[grey] for one in images)
        score, own = (Score.of(one, phantom.clean()[1][grey]) for one in (noisy, clean))
        print(f"{model:17} {score}; with no noise {own.bias:+.1%}", flush=True)


def development():
    others = {"denoise": "none"}, {"denoise": "ihypr4d"}, {"denoise": "none", "smooth": 6}
    for name, phantom in DEVELOPMENT.items():
        for model in ("2tc", "logan", "ma1"):
            compare(name, phantom, model, {}, *others[: 3 if phantom is TWO_TISSUE else 1])
        coverage(name, phantom, "2tc")


def held_out():
    for name, phantom in HELD_OUT.items():
        models = HELD_OUT_MODELS.get(name, ("2tc", "logan"))
        for model in models:
            methods = ({"denoise": method} for method in ("adaptive", "none", "ihypr4d"))
            compare(name, phantom, model, *methods, {"denoise": "none", "smooth": 6})
        coverage(name, phantom, models[0])


if __name__ == "__main__":
    studies = {"plain": plain, "development": development, "held-out": held_out}
    for study in sys.argv[1:] or studies:
        studies[study]()
