"""Train a diagnostic classifier on a table of maps and judge it, or apply it to new subjects.

Importing this loads scikit-learn.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError, blame
from gpukin.core.mirror import mirror_axis
from gpukin.io.names import labels_for
from gpukin.io.nifti import Image
from gpukin.io.subjects import Subjects
from gpukin.io.volumes import MapFile
from gpukin.ssm import Preparation, SSMEnsemble, Trained
from gpukin.ssm.ensemble import COMBINED
from gpukin.ssm.trained import Prediction
from gpukin.ssm.voting import performance

_FEWEST, _PAPERS_FEWEST, _MOST_SUBJECTS, _MOST_GROUPS = 5, 25, 10_000, 12
_HELD_OUT = 1 / 5


@dataclass(frozen=True)
class TrainingFindings:
    """A classifier, and how it did on the subjects that it was not trained on."""

    trained: Trained
    ensemble: SSMEnsemble
    grid: Image
    split: dict[str, list[str]]
    """Each participant's group, and whether they were held out."""
    performance: dict[str, dict[str, dict[str, Any]]]
    """In the hold-out: for the combined model and each image type alone, by each size rule."""
    notes: list[str]

    @property
    def main(self) -> dict[str, Any]:
        """The performance of the model that is saved."""
        return self.performance[COMBINED][self.ensemble.size]

    @property
    def held_out(self) -> int:
        return self.split["set"].count("hold-out")

    def summary(self) -> str:
        low, high = self.main["balanced_accuracy_interval"]
        return (
            f"Hold-out balanced accuracy of {self.held_out} subjects: "
            f"{self.main['balanced_accuracy']:.1%} ({low:.1%} to {high:.1%}), with "
            f"{self.main['members']} members."
        )

    def patterns(self) -> dict[str, tuple[Array, Array]]:
        """Each feature's flat mask, and its mean pattern scaled to unit deviation over voxels."""
        about, arrays, images = self.trained.about, self.trained.arrays, []
        for i in range(len(about["types"])):
            mask = arrays[f"mask{i}"]
            volume = np.zeros(mask.shape, np.float32)
            for pattern in arrays[f"mean{i}"]:
                volume[mask] = pattern / (pattern.std() or 1)
                images.append((mask.ravel("F"), volume.T[mask.T]))
        return dict(zip(about["features"], images, strict=True))


def train_and_judge(
    subjects: Subjects,
    make_preparation: Callable[[Array, list[str]], Preparation],
    ensemble: SSMEnsemble,
    run: Callable[..., Iterable[Any]] = map,
) -> TrainingFindings:
    """Train on four fifths of each group, and measure the performance on the rest.

    `make_preparation` takes the maps' affine and their types. The ensemble's `random_state` also
    decides who is held out, and `run` is as for its `fit`.
    """
    columns = _checked_images(subjects)
    with blame(subjects.path):
        groups = np.array(subjects.table.texts("group", "diagnosis"))
        notes = _check_groups(groups)
        notes += subjects.name_unused(used=[subjects.table.find("group", "diagnosis")])
        if COMBINED in columns:
            raise InputError(f"an image type cannot be named {COMBINED}. Rename the column.")
    train, test = _split(subjects.participants, groups, ensemble.random_state)
    grid = Image.of(subjects.images[columns[0]][train[0]])
    with blame(grid.path):
        mirror_axis(grid.shape, grid.affine)
    maps = _maps(subjects, columns, grid)

    preparation = make_preparation(grid.affine, columns)
    ensemble.fit(
        preparation.fit_transform([maps[i] for i in train], groups[train]), groups[train], run
    )
    trained = Trained.of(preparation, ensemble, groups[train])

    classes = ensemble.classes_.tolist()
    scores = ensemble.scores(preparation.transform([maps[i] for i in test]))
    truth = np.searchsorted(classes, groups[test])
    judged = {
        name: {
            rule: {"members": size} | performance(truth, voters.vote(scores, size)[0], classes)
            for rule, size in voters.sizes.items()
        }
        for name, voters in ensemble.voters_.items()
    }
    sets = np.where(np.isin(np.arange(len(groups)), test), "hold-out", "train")
    split = {
        "participant_id": subjects.participants,
        "group": groups.tolist(),
        "set": sets.tolist(),
    }
    return TrainingFindings(trained, ensemble, grid, split, judged, notes)


def classify(trained: Trained, subjects: Subjects, name: Path) -> Prediction:
    """Apply a classifier, which messages call by this name, to a table of new subjects."""
    columns = _checked_images(subjects)
    grid = Image.blank(trained.arrays["mask0"].shape, trained.arrays["affine"], name)
    with blame(subjects.path):
        headers = [subjects.table.require(kind) for kind in trained.about["types"]]
        for header in headers:
            if header not in columns:
                raise InputError(f"column {header} must name NIfTI images.")
    return trained.predict(_maps(subjects, headers, grid))


def name_unused_by(trained: Trained, subjects: Subjects) -> list[str]:
    """A note on the columns of a table of new subjects that the classifier does not use."""
    used = [subjects.table.find(kind) for kind in trained.about["types"]]
    return subjects.name_unused(used=used, all_images=False)


def _checked_images(subjects: Subjects) -> list[str]:
    """The headers of the table's columns of images."""
    with blame(subjects.path):
        subjects.require_once(subjects.participants, "the same participant")
        if (count := len(subjects.participants)) > _MOST_SUBJECTS:
            raise InputError(f"it lists {count:,} subjects; the limit is {_MOST_SUBJECTS:,}.")
        if not subjects.images:
            raise InputError(
                "no column names NIfTI images. Add one for each type, such as SBR and R1."
            )
    return list(subjects.images)


def _maps(subjects: Subjects, headers: list[str], grid: Image) -> list[list[MapFile]]:
    rows = zip(*(subjects.images[header] for header in headers), strict=True)
    return [[MapFile(source, grid) for source in row] for row in rows]


def _check_groups(groups: Array) -> list[str]:
    names, counts = np.unique(groups, return_counts=True)
    labels_for(names.tolist())
    if not 2 <= len(names) <= _MOST_GROUPS:
        raise InputError(f"there must be 2 to {_MOST_GROUPS} groups, not {len(names)}.")
    if counts.min() < _FEWEST:
        raise InputError(
            f"group {names[counts.argmin()]} is too small: it has {counts.min()} subjects, and "
            f"needs {_FEWEST}."
        )
    if small := ", ".join(names[counts < _PAPERS_FEWEST]):
        return [f"Fewer than 20 subjects train for {small}, so those patterns are unsteady."]
    return []


def _split(participants: list[str], groups: Array, seed: int) -> tuple[Array, Array]:
    """Rows to train on and to hold out: a fifth of each group, whatever the rows' order."""
    random, order = np.random.default_rng(seed), np.argsort(participants)
    shuffled = (random.permutation(order[groups[order] == name]) for name in np.unique(groups))
    held = np.isin(
        order, np.concatenate([rows[: round(_HELD_OUT * len(rows))] for rows in shuffled])
    )
    return order[~held], order[held]
