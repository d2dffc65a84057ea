"""SSM/PCA and its ensemble, as scikit-learn estimators.

X is what `Preparation` gives, or a plain matrix of subjects by voxels for one image type.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.utils.validation import check_is_fitted

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError
from gpukin.ssm.patterns import Gram, Pattern, Profiles, express, log_profiles, place_for_product
from gpukin.ssm.preprocessing import find_control, image_type
from gpukin.ssm.voting import RULES, Voters

COMBINED = "combined"
FEWEST = 4
"""Training subjects in a group."""
_SEEDS_AT_ONCE = 25


class _OnPatterns(BaseEstimator):  # type: ignore[misc]
    floor: float
    control: Any
    backend: str

    def _start(self, X: Any, y: Any) -> tuple[dict[str, Profiles], Array]:
        """Each type's profiles, and each subject's class number."""
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2 or len(labels) != len(X) or not self.floor > 0:
            raise InputError(
                "give a group for each subject, at least two groups, and a positive floor."
            )
        for name, count in zip(self.classes_, np.bincount(labels), strict=True):
            if count < FEWEST:
                raise InputError(
                    f"group {name} is too small: it has {count} to train on, not {FEWEST}."
                )
        control = find_control(self.classes_.tolist(), self.control)
        order = sorted(range(len(self.classes_)), key=lambda i: self.classes_[i] != control)
        self.pairs_, fields = list(combinations(order, 2)), _fields(X)
        self.features_ = [
            f"{name} {self.classes_[b]} vs {self.classes_[a]}"
            for name in fields
            for a, b in self.pairs_
        ]
        return {
            k: Profiles(v, self.floor, image_type(k).share_of_peak, self.backend)
            for k, v in fields.items()
        }, labels

    def _express(self, X: Any, images: Mapping[str, Array]) -> dict[str, Array]:
        check_is_fitted(self)
        fields = _fields(X)
        if {k: v.shape[1] for k, v in fields.items()} != {k: v.shape[1] for k, v in images.items()}:
            raise InputError("X must have the image types and voxels that were fitted.")
        scores = {}
        for name, patterns in images.items():
            profiles = log_profiles(fields[name], self.floor)
            placed = place_for_product(self.backend, profiles, len(patterns))
            scores[name] = express(placed, patterns)
        return scores


class SSMPCA(TransformerMixin, _OnPatterns):  # type: ignore[misc]
    """A pattern for each pair of groups and each image type, from all the subjects given.

    `transform` gives z-scores, against the controls or else the pair's first group.
    """

    def __init__(self, floor: float = 0.01, control: Any = None, backend: str = "auto") -> None:
        self.floor, self.control, self.backend = floor, control, backend

    def fit(self, X: Any, y: Any) -> Self:
        profiles, labels = self._start(X, y)
        sets = [(np.flatnonzero(labels == a), np.flatnonzero(labels == b)) for a, b in self.pairs_]
        found = {
            k: one.images([one.gram.pattern(*pair, self.backend) for pair in sets])
            for k, one in profiles.items()
        }
        self.patterns_ = {name: images for name, (images, _) in found.items()}
        self.offsets_ = np.concatenate([offsets for _, offsets in found.values()])
        return self

    def transform(self, X: Any) -> Array:
        return np.asarray(
            np.hstack(list(self._express(X, self.patterns_).values())) + self.offsets_
        )


@dataclass(frozen=True)
class Member:
    trained: Array
    """Which subjects it saw."""
    sets: list[tuple[Array, Array]]
    """The balanced sets of each pair."""
    patterns: list[Pattern]
    """By image type, then by pair."""
    rules: dict[str, Array]
    """(classes, features + 1) for each model: LDA's weights, 0 for unchosen features; its bias."""


class SSMEnsemble(ClassifierMixin, _OnPatterns):  # type: ignore[misc]
    """The majority vote of LDA classifiers, each on patterns from its own balanced samples.

    `size` says how many of the `seeds` members vote: those that give the `best` balanced accuracy
    in validation, the fewest at which it is `stable`, or `all`. `voters_` has the combined model
    and one for each image type alone.
    """

    def __init__(
        self,
        seeds: int = 100,
        size: str = "best",
        sample: tuple[int, int] = (20, 33),
        floor: float = 0.01,
        control: Any = None,
        random_state: int = 0,
        backend: str = "auto",
    ) -> None:
        self.seeds, self.size, self.sample, self.floor = seeds, size, sample, floor
        self.control, self.random_state, self.backend = control, random_state, backend

    def fit(self, X: Any, y: Any, run: Callable[..., Iterable[list[Member]]] = map) -> Self:
        """`run` maps a function over batches of seeds, perhaps on a cluster."""
        if not (
            1 <= self.seeds <= 1000 and self.size in RULES and 3 <= self.sample[0] <= self.sample[1]
        ):
            raise InputError(
                f"give 1 to 1,000 seeds, a size of {', '.join(RULES)}, and samples from 3 up."
            )
        profiles, labels = self._start(X, y)
        grams = {name: one.gram for name, one in profiles.items()}
        work = partial(
            _train, grams, labels, self.pairs_, self.sample, self.random_state, self.backend
        )
        seeds = range(self.seeds)
        batches = [seeds[first : first + _SEEDS_AT_ONCE] for first in seeds[::_SEEDS_AT_ONCE]]
        self.members_ = [member for batch in run(work, batches) for member in batch]

        self.levels_ = np.quantile(mean_levels(X), [0, 1], axis=0)
        self.patterns_, offsets, count = {}, [], len(self.pairs_)
        for i, (name, one) in enumerate(profiles.items()):
            own = [
                p for member in self.members_ for p in member.patterns[i * count : (i + 1) * count]
            ]
            self.patterns_[name], offset = one.images(own)
            offsets.append(offset.reshape(self.seeds, count))
        self.offsets_ = np.hstack(offsets)
        scores = np.array([[one.scores for one in member.patterns] for member in self.members_]).mT
        unseen = ~np.array([member.trained for member in self.members_])
        self.validation_scores_ = np.where(unseen[..., None], scores, np.nan)
        self.voters_ = {
            name: Voters.validated(
                np.array([one.rules[name] for one in self.members_]),
                self.validation_scores_,
                labels,
            )
            for name in self.members_[0].rules
        }
        return self

    def scores(self, X: Any) -> Array:
        """(members, subjects, features): every member's z-score of every pattern."""
        parts = self._express(X, self.patterns_).values()
        joined = np.concatenate([one.reshape(len(X), self.seeds, -1) for one in parts], axis=2)
        return np.asarray((joined + self.offsets_).swapaxes(0, 1))

    def predict_proba(self, X: Any) -> Array:
        """Each class's share of the votes."""
        return self._vote(X)[1]

    def predict(self, X: Any) -> Array:
        return np.asarray(self.classes_[self._vote(X)[0]])

    def _vote(self, X: Any) -> tuple[Array, Array]:
        scores, voters = self.scores(X), self.voters_[COMBINED]
        return voters.vote(scores, voters.sizes[self.size])


def mean_levels(X: Any) -> Array:
    """(subjects, image types)"""
    return np.column_stack([values.mean(axis=1) for values in _fields(X).values()])


def _fields(X: Any) -> dict[str, Array]:
    X = np.asarray(X)
    fields = {name: X[name] for name in X.dtype.names} if X.dtype.names else {"X": X}
    if any(values.ndim != 2 for values in fields.values()):
        raise InputError("X must come from Preparation, or be a matrix of subjects by voxels.")
    return fields


def _train(
    grams: Mapping[str, Gram],
    labels: Array,
    pairs: list[tuple[int, int]],
    sample: tuple[int, int],
    seed: int,
    backend: str,
    numbers: range,
) -> list[Member]:
    members = []
    for number in numbers:
        random = np.random.default_rng([seed, number])
        groups = (
            random.permutation(np.flatnonzero(labels == one)) for one in range(labels.max() + 1)
        )
        drawn = [
            one[: min(random.integers(sample[0], sample[1] + 1), len(one) - 1)] for one in groups
        ]
        sizes = [min(len(drawn[a]), len(drawn[b])) for a, b in pairs]
        sets = [
            (random.permutation(drawn[a])[:n], random.permutation(drawn[b])[:n])
            for (a, b), n in zip(pairs, sizes, strict=True)
        ]
        patterns = [gram.pattern(*pair, backend) for gram in grams.values() for pair in sets]

        scores = np.transpose([one.scores for one in patterns])
        trained, features = (
            np.isin(np.arange(len(labels)), np.concatenate(drawn)),
            np.arange(len(patterns)),
        )
        contests = [
            (drawn[pairs[i][0]], drawn[pairs[i][1]]) for i in random.permutation(len(pairs))
        ]
        choices = {COMBINED: np.array(list(_most_separating(scores, contests)))}
        choices |= (
            dict(zip(grams, np.split(features, len(grams)), strict=True)) if len(grams) > 1 else {}
        )
        rules = {
            name: _discriminant(scores[trained], labels[trained], chosen)
            for name, chosen in choices.items()
        }
        members.append(Member(trained, sets, patterns, rules))
    return members


def _most_separating(scores: Array, contests: list[tuple[Array, Array]]) -> Iterator[int]:
    """For each pair of groups in turn, the unused feature with the largest Cohen's d."""
    unused = np.ones(scores.shape[1], bool)
    for first, second in contests:
        a, b = scores[first], scores[second]
        pooled = (len(a) * a.var(axis=0) + len(b) * b.var(axis=0)) / (len(a) + len(b) - 2)
        best = int(
            np.argmax(np.where(unused, np.abs(a.mean(0) - b.mean(0)) / np.sqrt(pooled + 1e-30), -1))
        )
        unused[best] = False
        yield best


def _discriminant(scores: Array, labels: Array, chosen: Array) -> Array:
    lda = LinearDiscriminantAnalysis().fit(scores[:, chosen], labels)
    rule = np.zeros((len(lda.classes_), scores.shape[1] + 1))
    # For two classes it gives one row: that of the second, against zeros for the first.
    rule[-len(lda.coef_) :, np.append(chosen, -1)] = np.column_stack([lda.coef_, lda.intercept_])
    return rule
