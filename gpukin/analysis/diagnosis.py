"""Train a diagnostic classifier on a table of maps, and judge it. This loads scikit-learn."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpukin.analysis.diagnosis_table import (
    GROUP,
    check_groups,
    covariate,
    header_of,
    image_columns,
    maps_on,
    site_columns,
    training_covariates,
)
from gpukin.core.arrays import Array
from gpukin.core.errors import InputError, blame
from gpukin.io.nifti import Image
from gpukin.io.subjects import Subjects
from gpukin.ssm import Preparation, SSMEnsemble, Trained
from gpukin.ssm.adjustment import FEWEST_IN_LEVEL, Coding, rows_of
from gpukin.ssm.cross_validation import (
    CrossValidation,
    judge_predictions,
    repeated_cross_validation,
    require_folds,
)
from gpukin.ssm.defaults import FOLDS, REPLICATES
from gpukin.ssm.ensemble import Run
from gpukin.ssm.members import COMBINED
from gpukin.ssm.site_check import SITE, check_sites

RELIABLE = 1.96
"""The bootstrap ratio beyond which a voxel's 95% interval leaves out 0."""
_HELD_OUT = 1 / 5


@dataclass(frozen=True)
class Plan:
    """What a training allows for, and how far it is judged. See the options of `ssm train`."""

    covariates: Sequence[str] | None = None
    accept: Collection[str] = ()
    bootstrap: int = REPLICATES
    repeats: int = 0
    folds: int = FOLDS


@dataclass(frozen=True)
class HoldOut:
    """The subjects that nothing was learned from, and what the saved classifier made of them."""

    truth: Array
    probabilities: Array
    unusual: Array


@dataclass(frozen=True)
class TrainingFindings:
    """A classifier, and how it did on the subjects that it was not trained on."""

    trained: Trained
    ensemble: SSMEnsemble
    grid: Image
    split: dict[str, list[str]]
    """Each participant's group, and whether they were held out."""
    hold_out: HoldOut
    performance: dict[str, dict[str, dict[str, Any]]]
    """In the hold-out: for the combined model and each image type alone, by each size rule."""
    reliability: dict[str, Array]
    """The bootstrap ratios of each image type's patterns, or nothing."""
    cross_validation: CrossValidation | None
    """Its subjects are in the order of their names."""
    notes: list[str]

    @property
    def main(self) -> dict[str, Any]:
        """The performance of the model that is saved."""
        return self.performance[COMBINED][self.ensemble.size]

    @property
    def held_out(self) -> int:
        return len(self.hold_out.truth)

    def summary(self) -> list[str]:
        lines = [
            f"Hold-out balanced accuracy of {self.held_out} subjects: {_accuracy(self.main)}, with "
            f"{self.main['members']} members. Mean ROC area: {self.main['roc_area']:.2f}. "
            f"Flagged as unusual: {self.hold_out.unusual.sum()}."
        ]
        if self.cross_validation:
            found = self.cross_validation.metrics()
            lines.append(
                f"Balanced accuracy in {found['repeats']} x {found['folds']}-fold "
                f"cross-validation: {_accuracy(found)}. Mean ROC area: {found['roc_area']:.2f}."
            )
        return lines

    def patterns(self) -> dict[str, tuple[Array, Array]]:
        """Each feature's flat mask, and its mean pattern scaled to unit deviation over voxels."""
        means = [self.trained.arrays[f"mean{i}"] for i in range(len(self.trained.about["types"]))]
        return self._as_maps([[one / (one.std() or 1) for one in of_type] for of_type in means])

    def ratios(self) -> dict[str, tuple[Array, Array]]:
        """Each feature's flat mask and bootstrap ratios, if there was a bootstrap."""
        return self._as_maps(list(self.reliability.values())) if self.reliability else {}

    def reliable_patterns(self) -> dict[str, tuple[Array, Array]]:
        """The patterns, with 0 at the voxels that the bootstrap does not find reliable."""
        patterns, found = self.patterns(), {}
        for name, (mask, ratios) in self.ratios().items():
            weights = patterns[name][1]
            found[name] = mask, np.where(ratios * np.sign(weights) > RELIABLE, weights, 0)
        return found

    def _as_maps(self, by_type: Sequence[Any]) -> dict[str, tuple[Array, Array]]:
        """Put the voxels of each type's patterns in the order of a NIfTI file."""
        images = []
        for i, patterns in enumerate(by_type):
            mask = self.trained.arrays[f"mask{i}"]
            volume = np.zeros(mask.shape, np.float32)
            for pattern in patterns:
                volume[mask] = pattern
                images.append((mask.ravel("F"), volume.T[mask.T]))
        return dict(zip(self.trained.about["features"], images, strict=True))


def train_and_judge(
    subjects: Subjects,
    make_preparation: Callable[[Array, list[str]], Preparation],
    ensemble: SSMEnsemble,
    plan: Plan,
    run: Run = map,
) -> TrainingFindings:
    """Train on four fifths of each group, and measure the performance on the rest.

    `make_preparation` takes the maps' affine and their types. The ensemble's `random_state` also
    decides who is held out, and `run` is as for its `fit`.
    """
    columns = image_columns(subjects)
    with blame(subjects.path):
        groups, covariates, notes = _read(subjects, plan)
    order = np.argsort(subjects.participants)
    train, test = _split(order, groups, ensemble.random_state)
    grid = Image.of(subjects.images[columns[0]][train[0]])
    maps = maps_on(grid, subjects, columns)

    preparation = make_preparation(grid.affine, columns)
    with blame(subjects.path):
        preparation.fit([maps[i] for i in train], groups[train])
    records = preparation.transform([maps[i] for i in train])
    ensemble.set_params(accept=(SITE,))  # the whole table was checked
    with blame(subjects.path):
        ensemble.fit(records, groups[train], run, rows_of(covariates, train))
    trained = Trained.of(preparation, ensemble, groups[train])
    notes += _about_covariates(ensemble.coding_)

    held = preparation.transform([maps[i] for i in test])
    hold_out, judged = _judge(trained, ensemble, held, groups[test], rows_of(covariates, test))
    reliability = ensemble.reliability(plan.bootstrap, run) if plan.bootstrap else {}
    validated = None
    if plan.repeats:
        everyone = [maps[i] for i in order], groups[order], rows_of(covariates, order)
        validated = repeated_cross_validation(
            preparation, ensemble, *everyone, plan.repeats, plan.folds, run
        )
    sets = np.where(np.isin(np.arange(len(groups)), test), "hold-out", "train")
    split = {
        "participant_id": subjects.participants,
        "group": groups.tolist(),
        "set": sets.tolist(),
    }
    return TrainingFindings(
        trained, ensemble, grid, split, hold_out, judged, reliability, validated, notes
    )


def _read(subjects: Subjects, plan: Plan) -> tuple[Array, dict[str, Array], list[str]]:
    """Read and check the groups and the covariates, and give the notes on them."""
    table = subjects.table
    if COMBINED in subjects.images:
        raise InputError(f"an image type cannot be named {COMBINED}. Rename the column.")
    groups = np.array(table.texts(*GROUP))
    notes = check_groups(groups)
    if plan.repeats:
        require_folds(groups, plan.folds)
    covariates = training_covariates(subjects, plan.covariates)
    for header in site_columns(table):
        sites = covariate(table, header, False, "Fill it in, so that the sites can be checked.")
        notes += check_sites(sites, groups, plan.accept)
    used = [table.find(*GROUP), *(header_of(table, name) for name in (*covariates, SITE))]
    return groups, covariates, notes + subjects.name_unused(used=used)


def _about_covariates(coding: Coding) -> list[str]:
    notes = []
    if names := " and ".join(coding.covariates.names):
        notes.append(f"The model allows for {names}, which the tables of new subjects need too.")
    for name, levels in coding.levels.items():
        if len(levels) > 1 and (rare := ", ".join(coding.without_effect(name))):
            notes.append(
                f"No effect is estimated for {name} {rare}: that takes two levels with "
                f"{FEWEST_IN_LEVEL} training subjects each, and as many in the level itself."
            )
    return notes


def _judge(
    trained: Trained,
    ensemble: SSMEnsemble,
    records: Array,
    groups: Array,
    covariates: Mapping[str, Any] | None,
) -> tuple[HoldOut, dict[str, dict[str, dict[str, Any]]]]:
    """Measure the performance of every model and size of ensemble on these subjects."""
    classes = ensemble.classes_.tolist()
    truth = np.searchsorted(classes, groups)
    scores = ensemble.scores(records, covariates)
    judged: dict[str, dict[str, dict[str, Any]]] = {}
    for name, voters in ensemble.voters_.items():
        judged[name] = {}
        for rule, size in voters.sizes.items():
            predicted = voters.vote(scores, size)[0]
            found = judge_predictions(truth, predicted, voters.probabilities(scores, size), classes)
            judged[name][rule] = {"members": size} | found
    voters = ensemble.voters_[COMBINED]
    probabilities = voters.probabilities(scores, voters.sizes[ensemble.size])
    unusual = trained.predict_prepared(records, covariates, [SITE]).unusual
    return HoldOut(truth, probabilities, unusual), judged


def _accuracy(found: Mapping[str, Any]) -> str:
    low, high = found["balanced_accuracy_interval"]
    return f"{found['balanced_accuracy']:.1%} ({low:.1%} to {high:.1%})"


def _split(order: Array, groups: Array, seed: int) -> tuple[Array, Array]:
    """Rows to train on and to hold out: a fifth of each group, drawn from rows in this order."""
    random = np.random.default_rng(seed)
    shuffled = (random.permutation(order[groups[order] == name]) for name in np.unique(groups))
    held = np.isin(
        order, np.concatenate([rows[: round(_HELD_OUT * len(rows))] for rows in shuffled])
    )
    return order[~held], order[held]
