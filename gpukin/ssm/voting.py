"""Majority votes, the size of an ensemble, and how well it did."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpukin.core.arrays import Array

RULES = ("best", "stable", "all")
_SMALLEST = 10
_WINDOW = 20


@dataclass(frozen=True)
class Voters:
    rules: Array
    """(members, classes, features + 1): linear scores for each class."""
    accuracy: Array
    """Balanced, in validation, with the first 1, 2, ... members."""

    @classmethod
    def validated(cls, rules: Array, scores: Array, labels: Array) -> "Voters":
        """`scores` are NaN where a member trained on the subject, and so must not vote on it."""
        tallies = np.cumsum(_ballots(rules, scores), axis=0)
        voted, right = tallies.any(axis=2), tallies.argmax(axis=2) == labels
        classes = np.eye(rules.shape[1])[labels]
        with np.errstate(invalid="ignore"):
            return cls(rules, np.mean((voted & right) @ classes / (voted @ classes), axis=1))

    @property
    def sizes(self) -> dict[str, int]:
        """By each of RULES. Stable means a change of under 1% over the next 20 members."""
        count = len(self.accuracy)
        first = min(_SMALLEST, count) - 1
        steady = (
            n
            for n in range(first, count - _WINDOW + 1)
            if np.ptp(self.accuracy[n : n + _WINDOW]) < 0.01
        )
        best = first + int(np.argmax(np.nan_to_num(self.accuracy[first:])))
        return {"best": best + 1, "stable": next(steady, count - 1) + 1, "all": count}

    def vote(self, scores: Array, size: int) -> tuple[Array, Array]:
        """Each subject's class, and every class's share of the first `size` members' votes."""
        ballots = _ballots(self.rules[:size], scores[:size])
        return ballots.sum(axis=0).argmax(axis=1), np.floor(ballots).mean(axis=0)


def _ballots(rules: Array, scores: Array) -> Array:
    """A vote, plus a trace of each class's probability that can only break ties."""
    logits = scores @ rules[..., :-1].mT + rules[:, None, :, -1]
    odds = np.exp(logits - logits.max(axis=2, keepdims=True))
    chosen = np.arange(rules.shape[1]) == logits.argmax(axis=2)[..., None]
    return np.asarray(np.nan_to_num(chosen + 1e-4 * odds / odds.sum(axis=2, keepdims=True)))


def performance(truth: Array, predicted: Array, classes: list[str]) -> dict[str, Any]:
    """With 95% intervals: Wilson's, and for balanced accuracy from Jeffreys posteriors."""
    from scipy.stats import binomtest

    def share(name: str, right: int, total: int) -> dict[str, Any]:
        interval = binomtest(int(right), int(total)).proportion_ci(method="wilson")
        return {name: right / total, f"{name}_interval": [interval.low, interval.high]}

    confusion = np.zeros((len(classes),) * 2, int)
    np.add.at(confusion, (truth, predicted), 1)
    hits, sizes, total = np.diag(confusion), confusion.sum(axis=1), len(truth)
    rejected, balanced = total - sizes - confusion.sum(axis=0) + hits, float(np.mean(hits / sizes))
    draws = np.random.default_rng(0).beta(hits + 0.5, sizes - hits + 0.5, (20_000, len(classes)))
    low, high = np.quantile(draws.mean(axis=1), [0.025, 0.975])
    return {
        "balanced_accuracy": balanced,
        "balanced_accuracy_interval": [min(low, balanced), max(high, balanced)],
        **share("accuracy", hits.sum(), total),
        "confusion": confusion.tolist(),
        "classes": {
            name: share("sensitivity", hits[i], sizes[i])
            | share("specificity", rejected[i], total - sizes[i])
            for i, name in enumerate(classes)
        },
    }
