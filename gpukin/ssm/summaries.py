"""The tables that describe a fitted ensemble, as mappings of columns."""

from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from gpukin.ssm.ensemble import SSMEnsemble
from gpukin.ssm.members import COMBINED, cohens_d
from gpukin.ssm.patterns import COMPONENTS


def variance_by_component(ensemble: SSMEnsemble) -> dict[str, Any]:
    """Give the percent of variance in each pattern's leading components: mean and SD of members."""
    shares = 100 * np.array([[one.shares for one in each.patterns] for each in ensemble.members_])
    return {
        "pattern": np.repeat(ensemble.features_, COMPONENTS).tolist(),
        "component": list(range(1, COMPONENTS + 1)) * len(ensemble.features_),
        "variance_percent": shares.mean(axis=0).ravel(),
        "variance_percent_sd": _deviation(shares).ravel(),
    }


def scores_by_group(ensemble: SSMEnsemble) -> dict[str, Any]:
    """Describe each pattern's scores in every group, and how they separate its own two groups.

    Each training subject is scored by the members that did not train on them.
    """
    unseen = ensemble.unseen_scores()
    scored = np.isfinite(unseen[:, 0])
    groups = [unseen[scored & (ensemble.model_.labels == i)] for i in range(len(ensemble.classes_))]
    table: dict[str, Any] = {"pattern": ensemble.features_, "cohens_d": [], "roc_area": []}
    for feature in range(len(ensemble.features_)):
        a, b = (groups[i][:, feature] for i in ensemble.pairs_[feature % len(ensemble.pairs_)])
        is_other = np.arange(len(a) + len(b)) >= len(a)
        table["cohens_d"].append(float(cohens_d(a, b)) if len(is_other) > 2 else np.nan)
        table["roc_area"].append(float(roc_auc_score(is_other, np.append(a, b))))
    for name, scores in zip(ensemble.classes_, groups, strict=True):
        table[f"mean_{name}"] = scores.mean(axis=0)
        table[f"sd_{name}"] = _deviation(scores)
    return table


def members_accuracies(ensemble: SSMEnsemble) -> dict[str, Any]:
    """Give the balanced accuracy in validation of each member, and of all the members up to it."""
    voters = ensemble.voters_[COMBINED]
    return {
        "member": list(range(1, ensemble.seeds + 1)),
        "balanced_accuracy": voters.accuracy_of_each(
            ensemble.validation_scores_, ensemble.model_.labels
        ),
        "ensemble_balanced_accuracy": voters.accuracy,
    }


def _deviation(values: Any) -> Any:
    """The SD along the first axis, or NaN if that has one value."""
    return values.std(axis=0, ddof=1) if len(values) > 1 else np.full(values.shape[1:], np.nan)
