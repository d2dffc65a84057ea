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

from gpukin.core.arrays import Array, refuse_masked, to_host
from gpukin.core.errors import InputError
from gpukin.ssm.defaults import FLOOR, SEEDS, SIZE
from gpukin.ssm.patterns import Gram, Pattern, Profiles, express, log_profiles, place_for_product
from gpukin.ssm.preprocessing import find_control, image_type
from gpukin.ssm.voting import RULES, Voters

COMBINED = "combined"
FEWEST = 4
"""The fewest training subjects that a group may have."""
_SEEDS_AT_ONCE = 25


class _OnPatterns(BaseEstimator):  # type: ignore[misc]
    floor: float
    control: Any
    backend: str

    def _start(self, X: Any, y: Any) -> tuple[dict[str, Profiles], Array]:
        """Check the training data, and return each type's profiles and each subject's class."""
        refuse_masked(y, "the groups", "subject")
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
        self.pairs_ = list(combinations(order, 2))
        fields = _fields(X)
        self.features_ = [
            f"{name} {self.classes_[b]} vs {self.classes_[a]}"
            for name in fields
            for a, b in self.pairs_
        ]
        profiles = {
            name: Profiles(values, self.floor, image_type(name).share_of_peak, self.backend)
            for name, values in fields.items()
        }
        return profiles, labels

    def _express(self, X: Any, images: Mapping[str, Array]) -> dict[str, Array]:
        """Return, for each type, the products of the subjects' log profiles with its patterns."""
        fields = _fields(X)
        given = {name: values.shape[1] for name, values in fields.items()}
        fitted = {name: patterns.shape[1] for name, patterns in images.items()}
        if given != fitted:
            raise InputError("X must have the image types and voxels that were fitted.")
        scores = {}
        for name, patterns in images.items():
            profiles = log_profiles(fields[name], self.floor)
            placed = place_for_product(self.backend, profiles, len(patterns))
            scores[name] = express(placed, patterns)
        return scores


class SSMPCA(TransformerMixin, _OnPatterns):  # type: ignore[misc]
    """A scikit-learn transformer for the scaled subprofile model with PCA (SSM/PCA).

    It finds one spatial covariance pattern for each image type and each pair of groups, from all
    the subjects given, and scores subjects by how strongly they express each pattern.

    Parameters
    ----------
    floor : float, optional
        Lower voxel values are raised to this before their logarithm is taken.
    control : optional
        The group of healthy controls. By default it is recognized by a name such as "HC".
    backend : str, optional
        Where to compute: "auto", "cuda", "cpu" or "numpy".

    Attributes
    ----------
    classes_ : ndarray, shape (classes,)
        The groups, sorted.
    features_ : list of str
        The name of each pattern, such as "SBR PD vs HC".
    patterns_ : dict of str to ndarray, shape (pairs, voxels)
        The patterns of each image type.
    offsets_ : ndarray, shape (features,)
        The constants that turn the patterns' products with a log profile into z-scores.

    References
    ----------
    Moeller JR, Strother SC (1991). A regional covariance approach to the analysis of functional
    patterns in positron emission tomographic data. J Cereb Blood Flow Metab.

    *A data-driven SSM/PCA analysis approach for differential diagnosis of parkinsonism using
    11C-PE2I PET.*
    """

    def __init__(self, floor: float = FLOOR, control: Any = None, backend: str = "auto") -> None:
        self.floor = floor
        self.control = control
        self.backend = backend

    def fit(self, X: Any, y: Any) -> Self:
        """Find the patterns.

        Parameters
        ----------
        X : array
            The records that `Preparation` gives, or a matrix (subjects, voxels) of one image type.
            Every value must be finite, and none masked.
        y : array_like, shape (subjects,)
            The group of each subject. There must be two groups or more, of at least four subjects.

        Returns
        -------
        SSMPCA
            This transformer, fitted.
        """
        profiles, labels = self._start(X, y)
        sets = [(np.flatnonzero(labels == a), np.flatnonzero(labels == b)) for a, b in self.pairs_]
        images = {}
        offsets = {}
        for name, one in profiles.items():
            patterns = [one.gram.pattern(*pair, self.backend) for pair in sets]
            images[name], offsets[name] = one.images(patterns)
        self.patterns_ = images
        self.offsets_ = np.concatenate(list(offsets.values()))
        return self

    def transform(self, X: Any) -> Array:
        """Score subjects on every pattern.

        Parameters
        ----------
        X : array
            The records that `Preparation` gives, or a matrix (subjects, voxels) of one image type.
            Every value must be finite, and none masked.

        Returns
        -------
        ndarray, shape (subjects, features)
            The z-scores, against the controls if they are in the pair, and else its first group.
        """
        check_is_fitted(self)
        products = self._express(X, self.patterns_)
        return np.asarray(np.hstack(list(products.values())) + self.offsets_)


@dataclass(frozen=True)
class Member:
    """One member of an ensemble.

    Attributes
    ----------
    trained : ndarray of bool, shape (subjects,)
        The subjects that it was trained on.
    sets : list of (ndarray, ndarray)
        The indices of the balanced sets of subjects, for each pair of groups.
    patterns : list of Pattern
        Its patterns, ordered by image type and then by pair.
    rules : dict of str to ndarray, shape (classes, features + 1)
        For each model, the LDA's weights, which are 0 for unchosen features, and then its bias.
    """

    trained: Array
    sets: list[tuple[Array, Array]]
    patterns: list[Pattern]
    rules: dict[str, Array]


class SSMEnsemble(ClassifierMixin, _OnPatterns):  # type: ignore[misc]
    """A scikit-learn classifier that takes the majority vote of many SSM/PCA classifiers.

    Each member draws its own sample of every group, finds patterns from balanced sets of that
    sample, and classifies their z-scores by linear discriminant analysis (LDA). The subjects that a
    member did not draw serve to validate it.

    Parameters
    ----------
    seeds : int, optional
        The number of members to train, from 1 to 1,000.
    size : {"best", "stable", "all"}, optional
        How many members vote: the number with the best balanced accuracy in validation, the fewest
        at which that accuracy is stable, or all of them.
    sample : (int, int), optional
        The fewest and the most subjects that a member draws from each group. At least one subject
        of each group is always left out.
    floor : float, optional
        Lower voxel values are raised to this before their logarithm is taken.
    control : optional
        The group of healthy controls. By default it is recognized by a name such as "HC".
    random_state : int, optional
        The seed of the members' samples.
    backend : str, optional
        Where to compute: "auto", "cuda", "cpu" or "numpy".

    Attributes
    ----------
    classes_ : ndarray, shape (classes,)
        The groups, sorted.
    features_ : list of str
        The name of each of a member's patterns, such as "SBR PD vs HC".
    members_ : list of Member
        The trained members.
    patterns_ : dict of str to ndarray, shape (members * pairs, voxels)
        The patterns of each image type.
    validation_scores_ : ndarray, shape (members, subjects, features)
        The training subjects' z-scores, which are NaN where the member trained on the subject.
    voters_ : dict of str to Voters
        The "combined" model and, if there are several image types, a model for each alone.

    References
    ----------
    *A data-driven SSM/PCA analysis approach for differential diagnosis of parkinsonism using
    11C-PE2I PET.*
    """

    def __init__(
        self,
        seeds: int = SEEDS,
        size: str = SIZE,
        sample: tuple[int, int] = (20, 33),
        floor: float = FLOOR,
        control: Any = None,
        random_state: int = 0,
        backend: str = "auto",
    ) -> None:
        self.seeds = seeds
        self.size = size
        self.sample = sample
        self.floor = floor
        self.control = control
        self.random_state = random_state
        self.backend = backend

    def fit(self, X: Any, y: Any, run: Callable[..., Iterable[list[Member]]] = map) -> Self:
        """Train the members, and validate their votes.

        Parameters
        ----------
        X : array
            The records that `Preparation` gives, or a matrix (subjects, voxels) of one image type.
            Every value must be finite, and none masked.
        y : array_like, shape (subjects,)
            The group of each subject. There must be two groups or more, of at least four subjects.
        run : callable, optional
            A function like `map` that trains the batches of members, perhaps on a cluster.

        Returns
        -------
        SSMEnsemble
            This classifier, fitted.
        """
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
        self._gather_patterns(profiles)
        self._validate_members(labels)
        return self

    def _gather_patterns(self, profiles: Mapping[str, Profiles]) -> None:
        """Turn every member's patterns from weights of subjects into images."""
        count = len(self.pairs_)
        self.patterns_: dict[str, Array] = {}
        offsets = []
        for i, (name, one) in enumerate(profiles.items()):
            of_type = slice(i * count, (i + 1) * count)
            own = [pattern for member in self.members_ for pattern in member.patterns[of_type]]
            self.patterns_[name], offset = one.images(own)
            offsets.append(offset.reshape(self.seeds, count))
        self.offsets_ = np.hstack(offsets)

    def _validate_members(self, labels: Array) -> None:
        """Let each member vote on the training subjects that it did not see."""
        scores = np.array([[one.scores for one in member.patterns] for member in self.members_]).mT
        unseen = ~np.array([member.trained for member in self.members_])
        self.validation_scores_ = np.where(unseen[..., None], scores, np.nan)
        self.voters_: dict[str, Voters] = {}
        for name in self.members_[0].rules:
            rules = np.array([member.rules[name] for member in self.members_])
            self.voters_[name] = Voters.validated(rules, self.validation_scores_, labels)

    def scores(self, X: Any) -> Array:
        """Score subjects on every member's patterns.

        Parameters
        ----------
        X : array
            The records that `Preparation` gives, or a matrix (subjects, voxels) of one image type.
            Every value must be finite, and none masked.

        Returns
        -------
        ndarray, shape (members, subjects, features)
            The z-scores.
        """
        check_is_fitted(self)
        parts = self._express(X, self.patterns_).values()
        joined = np.concatenate([one.reshape(len(X), self.seeds, -1) for one in parts], axis=2)
        return np.asarray((joined + self.offsets_).swapaxes(0, 1))

    def predict_proba(self, X: Any) -> Array:
        """Give each group's share of the members' votes.

        Parameters
        ----------
        X : array
            The records that `Preparation` gives, or a matrix (subjects, voxels) of one image type.
            Every value must be finite, and none masked.

        Returns
        -------
        ndarray, shape (subjects, classes)
            The shares, in the order of `classes_`. They are not calibrated probabilities.
        """
        return self._vote(X)[1]

    def predict(self, X: Any) -> Array:
        """Classify subjects by the members' majority vote.

        Parameters
        ----------
        X : array
            The records that `Preparation` gives, or a matrix (subjects, voxels) of one image type.
            Every value must be finite, and none masked.

        Returns
        -------
        ndarray, shape (subjects,)
            The group of each subject. A tie goes to the higher summed LDA probability.
        """
        return np.asarray(self.classes_[self._vote(X)[0]])

    def _vote(self, X: Any) -> tuple[Array, Array]:
        scores = self.scores(X)
        voters = self.voters_[COMBINED]
        return voters.vote(scores, voters.sizes[self.size])


def mean_levels(X: Any) -> Array:
    """Return the mean of each prepared map, as (subjects, image types)."""
    return np.column_stack([values.mean(axis=1) for values in _fields(X).values()])


def _fields(X: Any) -> dict[str, Array]:
    """Split X into a matrix of subjects by voxels for each image type, with NaN where masked."""
    if not isinstance(X, np.ndarray):
        X = to_host(X)
    fields = {name: to_host(X[name]) for name in X.dtype.names or ()}
    if not fields:
        fields = {"X": to_host(X)}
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
    """Train the members with these numbers, each from a random stream of its own."""
    members = []
    for number in numbers:
        random = np.random.default_rng([seed, number])
        drawn = _draw_subjects(labels, sample, random)
        sets = []
        for a, b in pairs:
            size = min(len(drawn[a]), len(drawn[b]))
            sets.append((random.permutation(drawn[a])[:size], random.permutation(drawn[b])[:size]))
        patterns = [gram.pattern(*pair, backend) for gram in grams.values() for pair in sets]

        scores = np.transpose([one.scores for one in patterns])
        trained = np.isin(np.arange(len(labels)), np.concatenate(drawn))
        shuffled = [pairs[i] for i in random.permutation(len(pairs))]
        contrasts = [(drawn[a], drawn[b]) for a, b in shuffled]
        choices = {COMBINED: np.array(list(_most_separating(scores, contrasts)))}
        if len(grams) > 1:
            features_by_type = np.split(np.arange(len(patterns)), len(grams))
            choices.update(zip(grams, features_by_type, strict=True))
        rules = {
            name: _discriminant(scores[trained], labels[trained], chosen)
            for name, chosen in choices.items()
        }
        members.append(Member(trained, sets, patterns, rules))
    return members


def _draw_subjects(
    labels: Array, sample: tuple[int, int], random: np.random.Generator
) -> list[Array]:
    """Draw a random number of subjects from each group, leaving at least one for validation."""
    fewest, most = sample
    drawn = []
    for label in range(labels.max() + 1):
        subjects = random.permutation(np.flatnonzero(labels == label))
        size = min(int(random.integers(fewest, most + 1)), len(subjects) - 1)
        drawn.append(subjects[:size])
    return drawn


def _most_separating(scores: Array, contrasts: list[tuple[Array, Array]]) -> Iterator[int]:
    """Yield, for each pair of groups in turn, the unused feature with the largest Cohen's d."""
    unused = np.ones(scores.shape[1], bool)
    for first, second in contrasts:
        a, b = scores[first], scores[second]
        pooled = (len(a) * a.var(axis=0) + len(b) * b.var(axis=0)) / (len(a) + len(b) - 2)
        cohens_d = np.abs(a.mean(axis=0) - b.mean(axis=0)) / np.sqrt(pooled + 1e-30)
        best = int(np.argmax(np.where(unused, cohens_d, -1)))
        unused[best] = False
        yield best


def _discriminant(scores: Array, labels: Array, chosen: Array) -> Array:
    """Fit an LDA to the chosen features, and return its rule as `Member.rules` holds it."""
    lda = LinearDiscriminantAnalysis().fit(scores[:, chosen], labels)
    rule = np.zeros((len(lda.classes_), scores.shape[1] + 1))
    # For two classes it gives one row: that of the second, against zeros for the first.
    rule[-len(lda.coef_) :, np.append(chosen, -1)] = np.column_stack([lda.coef_, lda.intercept_])
    return rule
