"""Whether subjects are like the group predicted for them: in level, in scores, and in the rest.

A classifier must choose one of its groups, and the logarithm hides a uniform loss from it. These
three tests say when its choice should not be believed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from gpukin.core.arrays import Array
from gpukin.ssm.adjustment import WithinGroups
from gpukin.ssm.ensemble import SSMEnsemble
from gpukin.ssm.estimator import fields_of
from gpukin.ssm.norms import Norms
from gpukin.ssm.preprocessing import Preparation, find_control, image_type
from gpukin.ssm.unexplained import Parcels, Residuals, cross_validated_sizes

# The share of a group's true members that each test may flag. Together they make about 5%.
_LEVEL_RATE = 0.005
_SCORE_RATE = 0.012
_RESIDUAL_RATE = 0.028
_LOSS_RATE = 0.022  # controls may also be flagged for a low level: to miss that is the worst error
_MOST_FLAGGED = 0.03  # of the training subjects, by one test. Heavier tails than that widen it
_HEALTHY_SPREAD = 0.15  # the SD of log binding that is assumed of controls while they are few


class Judgement(NamedTuple):
    """How subjects compare with their predicted groups. `Prediction` describes the arrays."""

    usual_levels: Array
    level_z: Array
    score_z: Array
    residual_z: Array
    reasons: list[list[str]]


@dataclass(frozen=True)
class Typicality:
    """What is usual in each training group.

    Attributes
    ----------
    levels, scores, sizes : Norms
        Of the maps' log means, the scores, and the sizes of the unexplained changes. The last two
        come from subjects who were left out of the patterns and profiles that measured them.
    level_limits : ndarray, shape (2, groups, types)
        The least and the greatest usual z of a level.
    limits : ndarray, shape (2,)
        The greatest usual z of a score, either way, and of an unexplained change.
    parcels, residuals : list
        For each image type, how its unexplained changes are measured.
    """

    levels: Norms
    scores: Norms
    sizes: Norms
    level_limits: Array
    limits: Array
    parcels: list[Parcels]
    residuals: list[Residuals]

    @classmethod
    def of(cls, preparation: Preparation, ensemble: SSMEnsemble) -> Self:
        """Learn from the subjects that an ensemble was fitted to."""
        model, classes = ensemble.model_, ensemble.classes_.tolist()
        control = classes.index(find_control(classes, preparation.control))
        fields = fields_of(ensemble.records_)

        parcels, residuals, sizes = [], [], []
        for name, values in fields.items():
            parcels.append(Parcels.of(preparation.masks_[name], preparation.affine))
            profiles = parcels[-1].profiles(values, ensemble.floor)
            regions = parcels[-1].regions(bilateral=preparation.flip)
            residuals.append(Residuals.fit(profiles, model, regions))
            sizes.append(cross_validated_sizes(profiles, model, regions))

        levels = np.log(np.maximum(mean_levels(ensemble.records_), ensemble.floor))
        unseen = ensemble.unseen_scores()
        scored = np.isfinite(unseen[:, 0])
        groups_only = WithinGroups(model.labels, model.design[:, :0])
        level_norms, level_limit = _calibrated(levels, model, _LEVEL_RATE, control, _HEALTHY_SPREAD)
        score_norms, score_limit = _calibrated(
            unseen[scored], model.of(scored), _SCORE_RATE, control
        )
        size_norms, size_limit = _calibrated(
            np.column_stack(sizes), groups_only, _RESIDUAL_RATE, either_way=False
        )

        level_limits = np.multiply.outer([-1, 1], np.full((len(classes), len(fields)), level_limit))
        if binding := [i for i, name in enumerate(fields) if image_type(name).is_binding]:
            level_limits[0, control, binding] = ndtri(_LOSS_RATE / len(binding))
        limits = np.array([score_limit, size_limit])
        return cls(level_norms, score_norms, size_norms, level_limits, limits, parcels, residuals)

    def judge(
        self,
        records: Array,
        scores: Array,
        labels: Array,
        design: Array,
        floor: float,
        features: Sequence[str],
    ) -> Judgement:
        """Compare prepared subjects, who have these scores and covariates, with these groups."""
        fields = fields_of(records)
        levels = np.maximum(mean_levels(records), floor)
        low, high = self.level_limits[:, labels]
        usual = np.exp([self.levels.at(z, labels, design) for z in (low, np.zeros_like(low), high)])
        level_z = self.levels.z(np.log(levels), labels, design)
        score_z = self.scores.z(scores, labels, design)
        sizes, places = [], []
        for values, parcels, residuals in zip(
            fields.values(), self.parcels, self.residuals, strict=True
        ):
            size, parcel = residuals.largest(parcels.profiles(values, floor), labels, design)
            sizes.append(size)
            places.append(parcels.centres[parcel])
        residual_z = self.sizes.z(np.column_stack(sizes), labels, design[:, :0])

        types = list(fields)
        score_limit, residual_limit = self.limits
        reasons: list[list[str]] = [[] for _ in labels]
        for row, i in np.argwhere((level_z < low) | (level_z > high)):
            share = levels[row, i] / usual[1, row, i]
            reasons[row].append(f"the level of {types[i]} is {share:.0%} of the expected")
        for row in np.flatnonzero(np.abs(score_z).max(axis=1) > score_limit):
            worst = int(np.argmax(np.abs(score_z[row])))
            side = "high" if score_z[row, worst] > 0 else "low"
            reasons[row].append(f"the score {features[worst]} is too {side}")
        for row, i in np.argwhere(residual_z > residual_limit):
            place = ", ".join(str(round(mm)) for mm in places[i][row])
            reasons[row].append(f"{types[i]} has an unexplained residual near ({place}) mm")
        return Judgement(usual, level_z, score_z, residual_z, reasons)


def mean_levels(X: Array) -> Array:
    """Return the mean of each prepared map, as (subjects, image types)."""
    return np.column_stack([values.mean(axis=1) for values in fields_of(X).values()])


def _calibrated(
    values: Array,
    model: WithinGroups,
    rate: float,
    control: int | None = None,
    healthy_spread: float = np.inf,
    either_way: bool = True,
) -> tuple[Norms, float]:
    """Fit norms, and find the z that members exceed at this rate in any of the measures."""
    norms = Norms.fit(values, model, control, healthy_spread)
    z = norms.z(values, model.labels, model.design)
    tails = values.shape[1] * (2 if either_way else 1)
    worst = (np.abs(z) if either_way else z).max(axis=1)
    observed = np.quantile(worst, 1 - _MOST_FLAGGED, method="lower")
    return norms, float(max(-ndtri(rate / tails), observed))
