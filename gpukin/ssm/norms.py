"""The range of a measure that is usual in each group, from however few subjects."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from gpukin.core.arrays import Array
from gpukin.ssm.adjustment import GroupFit, WithinGroups

_PRIOR_FREEDOM = 6  # the weight, in subjects, of other groups' spread in each group's own
_LEAST_SPREAD = 1e-4  # measures are logarithms or z-scores, so less than this is rounding
_LEAST_TAIL = 1e-15  # so that z stays finite, at about 8


@dataclass(frozen=True)
class Norms:
    """Prediction intervals by Student's t, which widen where the training subjects are few.

    Attributes
    ----------
    groups : GroupFit
        What is expected of each group and covariate.
    spreads : ndarray, shape (groups, measures)
        The SD between subjects.
    freedom : ndarray, shape (groups,)
        Its degrees of freedom.
    """

    groups: GroupFit
    spreads: Array
    freedom: Array

    @classmethod
    def fit(
        cls,
        values: Array,
        model: WithinGroups,
        control: int | None = None,
        healthy_spread: float = np.inf,
    ) -> Self:
        """Learn from (subjects, measures).

        A few subjects give only a rough SD, so each group's is drawn toward the patients' pooled
        SD. The controls' is drawn toward that of all groups, or `healthy_spread` if that is less.
        With no `control`, all the groups are taken to have one SD.
        """
        groups = model.fit(values)
        squares = model.sizes[:, None] * model.group_means(np.square(model.residuals(values)))
        freedom = model.sizes * model.freedom
        pooled = squares.sum(axis=0) / freedom.sum()
        if control is None:
            spreads = np.tile(np.sqrt(pooled), (len(freedom), 1))
            return cls(
                groups, np.maximum(spreads, _LEAST_SPREAD), np.full(len(freedom), freedom.sum())
            )
        patients = np.arange(len(freedom)) != control
        of_patients = squares[patients].sum(axis=0) / freedom[patients].sum()
        of_controls = np.minimum(pooled, healthy_spread**2)
        prior = np.where(patients[:, None], of_patients, of_controls)
        weight = min(_PRIOR_FREEDOM, freedom.sum())
        variances = (squares + weight * prior) / (freedom + weight)[:, None]
        return cls(groups, np.maximum(np.sqrt(variances), _LEAST_SPREAD), freedom + weight)

    def z(self, values: Array, labels: Array, design: Array) -> Array:
        """Give the normal deviates that are as rare as new subjects' values are in these groups."""
        t = self.groups.deviations(values, labels, design) / self.spreads[labels]
        tail = special.stdtr(self.freedom[labels, None], -np.abs(t))
        return np.asarray(-np.sign(t) * special.ndtri(np.maximum(tail, _LEAST_TAIL)))

    def at(self, z: Array, labels: Array, design: Array) -> Array:
        """Give the values that would have these deviates: the inverse of `z`."""
        t = special.stdtrit(self.freedom[labels, None], special.ndtr(z))
        inflation = np.sqrt(1 + self.groups.leverage(labels, design))[:, None]
        return np.asarray(
            self.groups.expected(labels, design) + t * inflation * self.spreads[labels]
        )
