"""Majority votes, the size of an ensemble, and how well it did."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpukin.core.arrays import Array

RULES = ("best", "stable", "all")
_SMALLEST = 10  # members in an ensemble of the best or the stable size
_WINDOW = 20  # members over which a stable accuracy changes by less than _STABLE
_STABLE = 0.01
_TIE_BREAK = 1e-4  # votes: even 1,000 members' worth is less than one whole vote
_POSTERIOR_DRAWS = 20_000


@dataclass(frozen=True)
class Voters:
    """The linear classifiers of an ensemble's members, and how well they did in validation.

    Attributes
    ----------
    rules : ndarray, shape (members, classes, features + 1)
        The weights and the bias of each class's linear score.
    accuracy : ndarray, shape (members,)
        The balanced accuracy in validation of the first 1, 2, ... members.
    """

    rules: Array
    accuracy: Array

    @classmethod
    def validated(cls, rules: Array, scores: Array, labels: Array) -> "Voters":
        """Measure the accuracy of the members' votes on the subjects that they did not train on.

        `scores` are NaN where a member trained on the subject, and so must not vote on it.
        """
        tallies = np.cumsum(_ballots(rules, scores), axis=0)
        return cls(rules, _balanced_accuracy(tallies, labels))

    @property
    def sizes(self) -> dict[str, int]:
        """The number of members that vote, by each of RULES.

        The stable size is the first whose accuracy changes by under 1% over the next 20 members.
        """
        count = len(self.accuracy)
        first = min(_SMALLEST, count) - 1
        best = first + int(np.argmax(np.nan_to_num(self.accuracy[first:]))) + 1
        stable = count
        for index in range(first, count - _WINDOW + 1):
            if np.ptp(self.accuracy[index : index + _WINDOW]) < _STABLE:
                stable = index + 1
                break
        return {"best": best, "stable": stable, "all": count}

    def vote(self, scores: Array, size: int) -> tuple[Array, Array]:
        """Return each subject's class, and the shares of the first `size` members' votes."""
        ballots = _ballots(self.rules[:size], scores[:size])
        return ballots.sum(axis=0).argmax(axis=1), np.floor(ballots).mean(axis=0)

    def probabilities(self, scores: Array, size: int) -> Array:
        """Return the first `size` members' mean LDA probabilities, which rarely tie as votes do."""
        return np.asarray(_probabilities(self.rules[:size], scores[:size]).mean(axis=0))

    def accuracy_of_each(self, scores: Array, labels: Array) -> Array:
        """Return each member's own balanced accuracy, from `scores` as for `validated`."""
        return _balanced_accuracy(_ballots(self.rules, scores), labels)


def _balanced_accuracy(tallies: Array, labels: Array) -> Array:
    """Judge each row of (rows, subjects, classes) by the subjects that have any vote in it."""
    voted = tallies.any(axis=2)
    correct = voted & (tallies.argmax(axis=2) == labels)
    in_class = np.eye(tallies.shape[2])[labels]
    with np.errstate(invalid="ignore"):
        sensitivities = (correct @ in_class) / (voted @ in_class)
    return np.asarray(sensitivities.mean(axis=1))


def _probabilities(rules: Array, scores: Array) -> Array:
    logits = scores @ rules[..., :-1].mT + rules[:, None, :, -1]
    odds = np.exp(logits - logits.max(axis=2, keepdims=True))
    return np.asarray(odds / odds.sum(axis=2, keepdims=True))


def _ballots(rules: Array, scores: Array) -> Array:
    """Return each member's vote, plus a trace of each class's probability that only breaks ties."""
    probabilities = _probabilities(rules, scores)
    chosen = np.arange(rules.shape[1]) == probabilities.argmax(axis=2)[..., None]
    trace = _TIE_BREAK * probabilities
    return np.asarray(np.nan_to_num(np.where(chosen, 1 + trace, trace)))


def performance(truth: Array, predicted: Array, classes: list[str]) -> dict[str, Any]:
    """Compute the accuracy of predictions, and each class's sensitivity and specificity.

    Each has a 95% interval: Wilson's, or for balanced accuracy one from Jeffreys posteriors.
    """
    from scipy.stats import binomtest

    def share(name: str, right: int, total: int) -> dict[str, Any]:
        interval = binomtest(int(right), int(total)).proportion_ci(method="wilson")
        return {name: right / total, f"{name}_interval": [interval.low, interval.high]}

    confusion = np.zeros((len(classes),) * 2, int)
    np.add.at(confusion, (truth, predicted), 1)
    hits = np.diag(confusion)
    sizes = confusion.sum(axis=1)
    total = len(truth)
    true_negatives = total - sizes - confusion.sum(axis=0) + hits
    balanced = float(np.mean(hits / sizes))
    random = np.random.default_rng(0)
    draws = random.beta(hits + 0.5, sizes - hits + 0.5, (_POSTERIOR_DRAWS, len(classes)))
    low, high = np.quantile(draws.mean(axis=1), [0.025, 0.975])
    return {
        "balanced_accuracy": balanced,
        "balanced_accuracy_interval": [min(low, balanced), max(high, balanced)],
        **share("accuracy", hits.sum(), total),
        "confusion": confusion.tolist(),
        "classes": {
            name: share("sensitivity", hits[i], sizes[i])
            | share("specificity", true_negatives[i], total - sizes[i])
            for i, name in enumerate(classes)
        },
    }
