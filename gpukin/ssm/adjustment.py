"""Covariates such as age and site: their coding, and their effects within the groups."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.covariates import Covariate, Covariates, complete
from gpukin.core.errors import InputError, suggest
from gpukin.ssm.site_check import SITE, fail_unless_accepted, require_known

Columns = Mapping[str, Any] | None
"""A value for each subject, by the name of each covariate."""
FEWEST_IN_LEVEL = 3
"""The fewest training subjects from whom the effect of a site, or another level, is estimated."""
_SPARE = 3  # degrees of freedom that covariates must leave, to tell the spread within groups
_ESTIMABLE = 1e-6  # the least share of a column's variance that must lie within the groups


@dataclass(frozen=True)
class Coding:
    """How the training subjects' covariates become the columns of a design.

    A level with too few subjects has no effect of its own: they are taken for average subjects.
    A covariate that does not vary has no column, and new subjects need not have it.

    Attributes
    ----------
    covariates : Covariates
        The covariates that have columns.
    levels : dict of str to list of str
        Every level that each category had in training.
    ranges : dict of str to list of float
        The least and the greatest value that each number had in training.
    """

    covariates: Covariates = field(default_factory=Covariates)
    levels: dict[str, list[str]] = field(default_factory=dict)
    ranges: dict[str, list[float]] = field(default_factory=dict)

    @classmethod
    def fit(cls, given: Columns, subjects: int) -> Self:
        """Learn the coding from the training subjects."""
        terms: list[Covariate] = []
        levels = {}
        ranges = {}
        for name in () if given is None else given:
            values = _column(given, name, subjects)
            distinct, counts = np.unique(values, return_counts=True)
            if values.dtype.kind == "U":
                if name != SITE and len(distinct) > subjects / 2:
                    raise InputError(
                        f"covariate {name} has {len(distinct)} different texts. Give plain "
                        "numbers, or categories that subjects share."
                    )
                levels[name] = distinct.tolist()
                distinct = distinct[counts >= FEWEST_IN_LEVEL]
            elif len(distinct) > 1:
                ranges[name] = [float(distinct[0]), float(distinct[-1])]
            if len(distinct) > 1:
                terms += Covariates.fit({name: values[np.isin(values, distinct)]}).terms
        return cls(Covariates(tuple(terms)), levels, ranges)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls(Covariates.from_json(stored["terms"]), stored["levels"], stored["ranges"])

    def to_json(self) -> dict[str, Any]:
        return {"terms": self.covariates.to_json(), "levels": self.levels, "ranges": self.ranges}

    def without_effect(self, name: str) -> list[str]:
        """Give the levels of a category that had too few subjects for an effect of their own."""
        fitted = {term.name: term.levels for term in self.covariates.terms}
        return [level for level in self.levels[name] if level not in fitted.get(name, ())]

    def design(self, given: Columns, subjects: int) -> Array:
        """Encode subjects as (subjects, columns), where the average training subject has zeros.

        So has a level without an effect. `check_levels` finds those that training never met.
        """
        blocks = [np.empty((subjects, 0))]
        for term in self.covariates.terms:
            values = _column(given, term.name, subjects)
            rows = (
                np.isin(values.astype(str), term.levels) if term.levels else np.ones(subjects, bool)
            )
            block = np.zeros((subjects, len(term.means)))
            block[rows] = Covariates((term,)).design({term.name: values[rows]}, int(rows.sum()))
            blocks.append(block)
        return np.hstack(blocks)

    def check_levels(self, given: Columns, subjects: int, accept: Collection[str]) -> list[str]:
        """Refuse a level that no training subject had. A new site may be accepted, with a note."""
        require_known(accept)
        notes = []
        for name, known in self.levels.items():
            if given is None or name not in given:
                continue
            values = _column(given, name, subjects).astype(str)
            unknown = np.unique(values[~np.isin(values, known)]).tolist()
            if not unknown:
                continue
            listed = ", ".join(map(repr, unknown))
            evidence = f"No training subject had {name} {listed}, so its effect is unknown."
            if name != SITE:
                raise InputError(f"{evidence} {suggest(unknown[0], known)}")
            notes.append(fail_unless_accepted(evidence, suggest(unknown[0], known), accept))
        return notes

    def far_outside(self, given: Columns, subjects: int) -> dict[str, Array]:
        """Find, for each number, who lies further outside its training range than that is wide."""
        found = {}
        for name, (low, high) in self.ranges.items():
            values = _column(given, name, subjects)
            found[name] = (values < 2 * low - high) | (values > 2 * high - low)
        return found


def rows_of(given: Columns, rows: Array) -> Columns:
    """Give the covariates of some of the subjects."""
    if given is None:
        return None
    return {name: complete(name, given[name])[rows] for name in given}


def _column(given: Columns, name: str, subjects: int) -> Array:
    """One covariate as numbers or as text. Sites are text even if they are numbered."""
    if given is None or name not in given:
        raise InputError(f"the model was trained with {name}. Give every subject's {name}.")
    values = complete(name, given[name])
    if values.shape != (subjects,):
        raise InputError(f"give one {name} for each of the {subjects} subjects.")
    return values.astype(str) if name == SITE else values


@dataclass(frozen=True)
class WithinGroups:
    """A linear model with a mean for each group, and slopes of covariates that the groups share.

    Slopes come from differences within groups alone. So patients who are older than the controls
    do not make their disease look like ageing, and an effect that cannot be told from the groups'
    gets a slope of 0.

    Attributes
    ----------
    labels : ndarray of int, shape (subjects,)
        Each training subject's group.
    design : ndarray, shape (subjects, columns)
        Their coded covariates.
    """

    labels: Array
    design: Array

    def of(self, rows: Array) -> "WithinGroups":
        """Give the model of some of the subjects, who must come from every group."""
        return WithinGroups(self.labels[rows], self.design[rows])

    def require_spare_subjects(self) -> None:
        """Refuse so many covariates that they would explain nearly all the spread."""
        subjects, columns = self.design.shape
        if columns and subjects - len(self.sizes) - columns < _SPARE:
            raise InputError(
                f"{subjects} training subjects are too few to estimate {columns} effects of "
                "covariates. Name fewer with --covariates, merge sites, or add subjects."
            )

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.labels)

    def group_means(self, values: Array) -> Array:
        """Average (subjects, measures) into (groups, measures)."""
        shares = np.eye(len(self.sizes))[self.labels] / self.sizes
        return np.asarray(shares.T @ values)

    def centred(self, values: Array) -> Array:
        """Take each subject's group's mean from (subjects, measures)."""
        return np.asarray(values - self.group_means(values)[self.labels])

    @cached_property
    def slope_weights(self) -> Array:
        """(columns, subjects): its product with the subjects' values gives the slopes."""
        within = self.centred(self.design)
        variances, axes = np.linalg.eigh(within.T @ within)
        kept = variances > _ESTIMABLE * len(within)
        return np.asarray((axes[:, kept] / variances[kept]) @ axes[:, kept].T @ within.T)

    def residuals(self, values: Array) -> Array:
        """Give what the model leaves of (subjects, measures)."""
        return self.centred(values - self.design @ (self.slope_weights @ values))

    def variances(self, squared_residuals: Array) -> Array:
        """Estimate each group's variance, as (groups, measures), from (subjects, measures)."""
        return np.asarray(self.group_means(squared_residuals) / self.freedom[:, None])

    @cached_property
    def freedom(self) -> Array:
        """The share of each group's variance that is left in its residuals."""
        of_slopes = np.sum(self.centred(self.design) * self.slope_weights.T, axis=1)
        return np.asarray(np.maximum(1 - 1 / self.sizes - self.group_means(of_slopes), _ESTIMABLE))

    def split(self, random: np.random.Generator) -> tuple[Array, Array]:
        """Draw two versions of `slope_weights`, which are unbiased and have independent errors.

        An adjusted image holds the slopes' error times the subject's covariates. Where groups
        differ in age, a classifier that is trained on such images learns to read the age back from
        that error, and seems accurate with no disease at all. It cannot if it is trained with one
        estimate and applied with an independent one. Adding and subtracting a random mix of
        residuals, with the variance of the slopes, makes such a pair without dividing the subjects.
        """
        mixes = self.residuals(random.standard_normal(self.design.shape))
        mixes /= np.linalg.norm(mixes, axis=0)
        axes, deviations, _ = np.linalg.svd(self.slope_weights, full_matrices=False)
        noise = (axes * deviations) @ mixes.T
        return self.slope_weights + noise, self.slope_weights - noise

    def fit(self, values: Array) -> "GroupFit":
        """Fit each column of (subjects, measures)."""
        slopes = self.slope_weights @ values
        return GroupFit(
            self.group_means(values - self.design @ slopes),
            slopes,
            self.sizes,
            self.group_means(self.design),
            self.slope_weights @ self.slope_weights.T,
        )


@dataclass(frozen=True)
class GroupFit:
    """What `WithinGroups` estimated, which holds nothing of a single subject.

    Attributes
    ----------
    means : ndarray, shape (groups, measures)
        Each group's mean, at the average of the covariates.
    slopes : ndarray, shape (columns, measures)
        The effects of the covariates.
    sizes : ndarray, shape (groups,)
        The subjects in each group.
    centres : ndarray, shape (groups, columns)
        Each group's mean covariates.
    slope_covariance : ndarray, shape (columns, columns)
        That of the slopes, for a measure of unit variance.
    """

    means: Array
    slopes: Array
    sizes: Array
    centres: Array
    slope_covariance: Array

    def expected(self, labels: Array, design: Array) -> Array:
        """Give the values expected of subjects in these groups, with these covariates."""
        return np.asarray(self.means[labels] + design @ self.slopes)

    def leverage(self, labels: Array, design: Array) -> Array:
        """Give the variance of the expected values, as a share of the variance between subjects."""
        apart = design - self.centres[labels]
        of_slopes = np.sum((apart @ self.slope_covariance) * apart, axis=1)
        return np.asarray(1 / self.sizes[labels] + of_slopes)

    def deviations(self, values: Array, labels: Array, design: Array) -> Array:
        """Give new subjects' departures from the expected, less what its own error adds to them."""
        inflation = np.sqrt(1 + self.leverage(labels, design))
        return np.asarray((values - self.expected(labels, design)) / inflation[:, None])
