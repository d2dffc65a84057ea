"""Repeated cross-validation of the whole method, from the masks to the size of the ensemble."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import RepeatedStratifiedKFold

from gpukin.core.arrays import Array, refuse_masked
from gpukin.core.errors import InputError
from gpukin.ssm.adjustment import Columns, rows_of
from gpukin.ssm.defaults import FOLDS, MOST_REPEATS
from gpukin.ssm.ensemble import Run, SSMEnsemble
from gpukin.ssm.estimator import FEWEST
from gpukin.ssm.members import COMBINED
from gpukin.ssm.preprocessing import Preparation
from gpukin.ssm.roc import roc_areas
from gpukin.ssm.site_check import SITE, check_sites
from gpukin.ssm.voting import performance


@dataclass(frozen=True)
class CrossValidation:
    """Each subject's predictions by classifiers that were trained without them.

    Attributes
    ----------
    classes : list of str
        The groups, sorted.
    folds : int
        The number of folds in each repeat.
    truth : ndarray of int, shape (subjects,)
        Each subject's group, as an index of `classes`.
    predicted : ndarray of int, shape (repeats, subjects)
        The group predicted in each repeat.
    probabilities : ndarray, shape (repeats, subjects, classes)
        The voting members' mean LDA probabilities.
    """

    classes: list[str]
    folds: int
    truth: Array
    predicted: Array
    probabilities: Array

    def metrics(self) -> dict[str, Any]:
        """Give the balanced accuracy, and each group's sensitivity, specificity and ROC area.

        Each is a mean over the repeats. Repeats reuse the same subjects, so they do not narrow an
        interval: each 95% interval is the mean of the repeats' own.
        """
        repeats = [
            judge_predictions(self.truth, predicted, probabilities, self.classes)
            for predicted, probabilities in zip(self.predicted, self.probabilities, strict=True)
        ]
        return {
            "folds": self.folds,
            "repeats": len(repeats),
            **_mean_of(repeats),
            "balanced_accuracy_by_repeat": [one["balanced_accuracy"] for one in repeats],
        }


def repeated_cross_validation(
    preparation: Preparation,
    ensemble: SSMEnsemble,
    X: Any,
    y: Any,
    covariates: Columns = None,
    repeats: int = 5,
    folds: int = FOLDS,
    run: Run = map,
) -> CrossValidation:
    """Judge a classifier by stratified folds, drawn afresh in each repeat.

    Every fold learns its own masks, covariates' effects, patterns and size of ensemble, so this
    takes `repeats * folds` times as long as one training.

    Parameters
    ----------
    preparation : Preparation
        The settings of the preparation. It is copied, and not itself fitted.
    ensemble : SSMEnsemble
        The settings of the classifier, likewise. Its `random_state` also decides the folds.
    X : sequence, shape (subjects, types)
        A row for each subject, with a 3D volume for each image type.
    y : array_like, shape (subjects,)
        The group of each subject.
    covariates : mapping of str to array_like, optional
        As for `SSMEnsemble.fit`.
    repeats : int, optional
        From 1 to 100.
    folds : int, optional
        From 2 to the size of the smallest group.
    run : callable, optional
        As for `SSMEnsemble.fit`.

    Returns
    -------
    CrossValidation
    """
    refuse_masked(y, "the groups", "subject")
    y = np.asarray(y)
    classes, truth = np.unique(y, return_inverse=True)
    require_folds(y, folds)
    if not 1 <= repeats <= MOST_REPEATS:
        raise InputError(f"give 1 to {MOST_REPEATS} repeats, not {repeats}.")
    if covariates is not None and SITE in covariates:
        check_sites(covariates[SITE], y, ensemble.accept)
    generator = np.random.RandomState(np.random.MT19937(ensemble.random_state))
    splitter = RepeatedStratifiedKFold(n_splits=folds, n_repeats=repeats, random_state=generator)
    predicted = np.empty((repeats, len(y)), int)
    probabilities = np.empty((repeats, len(y), len(classes)))
    for number, (train, test) in enumerate(splitter.split(y, y)):
        prepare = clone(preparation)
        records = prepare.fit_transform([X[i] for i in train], y[train])
        fitted = clone(ensemble).set_params(accept=(SITE,))  # all the subjects were checked
        fitted.fit(records, y[train], run, rows_of(covariates, train))
        scores = fitted.scores(prepare.transform([X[i] for i in test]), rows_of(covariates, test))
        voters = fitted.voters_[COMBINED]
        size = voters.sizes[fitted.size]
        predicted[number // folds, test] = voters.vote(scores, size)[0]
        probabilities[number // folds, test] = voters.probabilities(scores, size)
    return CrossValidation(classes.tolist(), folds, truth, predicted, probabilities)


def require_folds(groups: Array, folds: int) -> None:
    """Refuse folds that would leave a group too few subjects to test, or to train on."""
    names, counts = np.unique(groups, return_counts=True)
    fewest = counts.min()
    if not 2 <= folds <= fewest or fewest - np.ceil(fewest / folds) < FEWEST:
        raise InputError(
            f"group {names[counts.argmin()]} has {fewest} subjects, which {folds} folds cannot "
            f"divide: each fold must test one and train on {FEWEST}. Give another number of folds."
        )


def judge_predictions(
    truth: Array, predicted: Array, probabilities: Array, classes: list[str]
) -> dict[str, Any]:
    """Add each class's ROC area, and their mean, to `performance`."""
    found = performance(truth, predicted, classes)
    areas = roc_areas(truth, probabilities, classes)
    found["classes"] = {name: one | areas[name] for name, one in found["classes"].items()}
    return found | {"roc_area": float(np.mean([one["roc_area"] for one in areas.values()]))}


def _mean_of(items: list[Any]) -> Any:
    """Average numbers, lists of them, or mappings of either."""
    if isinstance(items[0], dict):
        return {key: _mean_of([one[key] for one in items]) for key in items[0]}
    return np.mean(items, axis=0).tolist()
