"""Flipping on the usual MNI grids, against maps that are known at every position."""

import numpy as np
import pytest

from gpukin import InputError
from gpukin.ssm import Preparation

GRIDS = {  # along x: the voxels, their step, and where the first lies
    "FSL": (91, -2, 90),
    "SPM": (79, -2, 78),
    "TemplateFlow": (97, 2, -96.5),
    "nilearn": (99, 2, -98),
    "FSL, 1 mm": (182, -1, 90),
    "ICBM 2009c, 1 mm": (193, 1, -96),
    "cropped": (50, 2.5, -70.4),
}


def grid(size, step, first):
    affine = np.diag([step, 3.0, 3.0, 1])
    affine[:3, 3] = first, -15, -15
    x, y, z = np.tensordot(affine[:3, :3], np.indices((size, 11, 11)), 1)
    return affine, (x + first, y - 15, z - 15)


def striata(places, left, right):
    x, y, z = places
    sides = ((left, -24), (right, 24))
    return sum(peak * np.exp(-((x - at) ** 2 + y**2 + z**2) / 120) for peak, at in sides)


def fitted(affine, healthy, **options):
    return Preparation(affine, ["SBR"], **options).fit([[healthy]], ["HC"])


@pytest.mark.parametrize("name", GRIDS)
def test_a_subject_and_their_mirror_image_are_prepared_alike(name):
    affine, places = grid(*GRIDS[name])
    preparation = fitted(affine, striata(places, 9, 9))
    subjects = [[striata(places, *peaks)] for peaks in ((4, 8), (8, 4), (5.99, 6), (6, 5.99))]
    flipped, kept, barely_flipped, barely_kept = preparation.transform(subjects)["SBR"]
    np.testing.assert_allclose(flipped, kept, rtol=2e-3)
    np.testing.assert_allclose(barely_flipped, barely_kept, rtol=2e-3)
    right = places[0][preparation.masks_["SBR"]] > 0
    assert flipped[right].max() / flipped[~right].max() == pytest.approx(0.5, abs=0.01)


def test_missing_voxels_do_not_spread_between_voxels():
    affine, places = grid(*GRIDS["TemplateFlow"])
    preparation = fitted(affine, striata(places, 9, 9))
    whole = striata(places, 4, 8)
    holed = np.where(np.random.default_rng(0).random(whole.shape) < 0.03, np.nan, whole)
    np.testing.assert_allclose(*preparation.transform([[holed], [whole]])["SBR"], rtol=0.06)


@pytest.mark.parametrize(
    ("entry", "change", "message"),
    [((0, 3), 60, "symmetric about x = 60 mm"), ((0, 1), 0.5, "oblique")],
)
def test_only_flipping_needs_symmetry(entry, change, message):
    affine, places = grid(*GRIDS["FSL"])
    affine[entry] += change
    healthy = striata(places, 9, 7)
    with pytest.raises(InputError, match=f"{message}.*--no-flip"):
        fitted(affine, healthy)
    preparation = fitted(affine, healthy, flip=False, fwhm=0)
    np.testing.assert_allclose(
        preparation.transform([[healthy]])["SBR"][0], healthy[healthy > 2.5], rtol=1e-6
    )
