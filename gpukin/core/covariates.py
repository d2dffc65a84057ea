"""Covariates such as age and site, as the columns of a linear model's design."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError, suggest

_MISSING = ("", "n/a", "na", "nan", "#n/a", "none", "<na>", "--")  # the last is NumPy's masked
_COLLINEAR = 1e-3
"""The least share of a column's SD that other columns must leave. Rounding alone leaves less."""


@dataclass(frozen=True)
class Covariate:
    """One covariate, with the mean and SD that each of its columns had when it was fitted.

    A number has one column and no `levels`. A category has one for each level but the first.
    """

    name: str
    levels: list[str]
    means: list[float]
    deviations: list[float]


@dataclass(frozen=True)
class Covariates:
    """An encoding of covariates, fitted to some subjects, that can be applied to any.

    Every column has a mean of 0 and an SD of 1 in the subjects that it was fitted to. So the
    intercept of a model with these columns describes the average of those subjects.
    """

    terms: tuple[Covariate, ...] = ()

    @classmethod
    def fit(cls, values: Mapping[str, Any]) -> Self:
        """Learn the encoding, and refuse a covariate that is incomplete, constant or redundant.

        Parameters
        ----------
        values : mapping of str to array_like, shape (subjects,)
            Each covariate by name. Numbers enter as a linear trend, and text as categories. Give
            categories that are numbered, such as sites 1, 2 and 3, as text.

        Returns
        -------
        Covariates
        """
        fitted = cls(tuple(_fitted(name, cells) for name, cells in values.items()))
        fitted.require_independent(values)
        return fitted

    @classmethod
    def from_json(cls, stored: list[dict[str, Any]]) -> Self:
        """Restore what `to_json` gave."""
        return cls(tuple(Covariate(**term) for term in stored))

    def to_json(self) -> list[dict[str, Any]]:
        """Give the encoding as plain lists and numbers."""
        return [asdict(term) for term in self.terms]

    @property
    def names(self) -> list[str]:
        """The name of each covariate."""
        return [term.name for term in self.terms]

    def design(self, values: Mapping[str, Any], subjects: int) -> Array:
        """Encode subjects' covariates.

        Parameters
        ----------
        values : mapping of str to array_like, shape (subjects,)
            As for `fit`. A level that the encoding has not met is refused.
        subjects : int
            How many subjects there are.

        Returns
        -------
        ndarray, shape (subjects, columns)
            It has no intercept, and no column at all if there is no covariate.
        """
        return np.hstack([np.empty((subjects, 0)), *(_encoded(one, values) for one in self.terms)])

    def require_independent(self, values: Mapping[str, Any], groups: Any = None) -> None:
        """Refuse a covariate that follows from those before it, or from them and the `groups`."""
        known, columns = [], []
        if groups is not None:
            known.append("the groups")
            columns.append(_encoded(_fitted("group", groups), {"group": groups}))
        for term in self.terms:
            columns.append(_encoded(term, values))
            if not _independent(np.hstack(columns)):
                raise InputError(
                    f"covariate {term.name} follows from {' and '.join(known)}, so their effects "
                    "cannot be told apart. Leave it out."
                )
            known.append(term.name)


def _independent(columns: Array) -> bool:
    """Whether these centred columns of unit SD are linearly independent."""
    subjects, count = columns.shape
    smallest = np.linalg.svd(columns, compute_uv=False)[-1]
    return bool(count < subjects and smallest > _COLLINEAR * np.sqrt(subjects))


def _fitted(name: str, cells: Any) -> Covariate:
    values = complete(name, cells)
    distinct = np.unique(values).tolist()
    if len(distinct) < 2:
        raise InputError(f"covariate {name} is the same for every subject. Leave it out.")
    levels = distinct if values.dtype.kind == "U" else []
    if len(levels) == len(values):
        raise InputError(
            f"covariate {name} has another text for every subject, such as {levels[0]!r}. Give "
            "plain numbers, or categories that subjects share."
        )
    columns = _columns(values, levels)
    return Covariate(name, levels, columns.mean(axis=0).tolist(), columns.std(axis=0).tolist())


def _encoded(term: Covariate, given: Mapping[str, Any]) -> Array:
    if term.name not in given:
        raise InputError(f"covariate {term.name} is missing. Give it for every subject.")
    values = complete(term.name, given[term.name])
    if term.levels:
        values = values.astype(str)
        unknown = values[~np.isin(values, term.levels)].tolist()
        if unknown:
            raise InputError(
                f"covariate {term.name} has no level {unknown[0]!r}. "
                f"{suggest(unknown[0], term.levels)}"
            )
    elif values.dtype.kind == "U":
        raise InputError(f"covariate {term.name} holds text. Give plain numbers.")
    return np.asarray((_columns(values, term.levels) - term.means) / term.deviations)


def _columns(values: Array, levels: list[str]) -> Array:
    columns = values[:, None] == np.array(levels[1:]) if levels else values[:, None]
    return columns.astype(float)


def complete(name: str, cells: Any) -> Array:
    """The values as an array of numbers or of text, with none missing."""
    cells = list(cells)
    for row, cell in enumerate(cells):
        is_infinite = isinstance(cell, float | np.floating) and np.isinf(cell)
        if is_infinite or str(cell).strip().lower() in _MISSING:
            raise InputError(
                f"covariate {name} has no value for subject number {row + 1}. Fill it in, or "
                "leave out that subject."
            )
    values = np.array(cells)
    return values if values.dtype.kind in "biuf" else values.astype(str)
