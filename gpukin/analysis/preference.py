"""Which model each region of a study prefers, by AIC."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpukin.analysis.scan_trial import ScanTrial
from gpukin.core.arrays import Array


def preferences(trials: Sequence[ScanTrial], models: Sequence[str]) -> list[dict[str, Any]]:
    """A row for each region, from the scans in which every compared model has an AIC for it."""
    compared = sorted({index for trial in trials for index in trial.criteria})
    if len(compared) < 2:
        return []
    by_region: dict[str, list[Array]] = defaultdict(list)
    for trial in (one for one in trials if len(one.criteria) == len(compared)):
        criteria = np.column_stack([trial.criteria[index] for index in compared])
        for name, own in zip(trial.names, criteria, strict=True):
            if np.isfinite(own).all():
                by_region[name].append(own)
    names = [models[index] for index in compared]
    return [_row(region, np.array(rows, float), names) for region, rows in by_region.items()]


def _row(region: str, criteria: Array, models: list[str]) -> dict[str, Any]:
    """`criteria` has the shape (scans, models)."""
    shares = np.bincount(criteria.argmin(axis=1), minlength=len(models)) / len(criteria)
    best = np.lexsort([np.median(criteria - criteria[:, :1], axis=0), -shares])[0]
    margins = np.delete(criteria, best, axis=1).min(axis=1) - criteria[:, best]
    row = {"name": region, "preferred": models[best], "margin": np.median(margins)}
    by_model = {f"share_{model}": share for model, share in zip(models, shares, strict=True)}
    return row | {"scans": len(criteria)} | by_model
