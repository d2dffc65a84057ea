"""Areas under ROC curves."""

from typing import Any

import numpy as np
from scipy.special import ndtri
from sklearn.metrics import roc_auc_score

from gpukin.core.arrays import Array

_CANDIDATES = np.linspace(0, 1, 2001)


def roc_areas(truth: Array, probabilities: Array, classes: list[str]) -> dict[str, dict[str, Any]]:
    """Give each class's area against all the others, with a 95% interval."""
    found = {}
    for label, name in enumerate(classes):
        belongs = truth == label
        area = float(roc_auc_score(belongs, probabilities[:, label]))
        interval = _score_interval(area, belongs.sum(), (~belongs).sum())
        found[name] = {"roc_area": area, "roc_area_interval": interval}
    return found


def _score_interval(area: float, positives: int, negatives: int) -> list[float]:
    """Newcombe's interval: the areas from which the one found is within 1.96 of their own SEs.

    The SE is Hanley and McNeil's. Unlike DeLong's interval, this does not shrink to a point when a
    few subjects happen to separate perfectly.
    """
    true = _CANDIDATES
    others = (positives + negatives) / 2 - 1
    dependence = 1 + others * ((1 - true) / (2 - true) + true / (1 + true))
    error = np.sqrt(true * (1 - true) * dependence / (positives * negatives))
    inside = np.append(true[np.abs(true - area) <= ndtri(0.975) * error], area)
    return [float(inside.min()), float(inside.max())]
