"""A trained classifier, as it is saved: plain arrays, with no pickle and no subject's image."""

import json
import warnings
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError
from gpukin.ssm.ensemble import COMBINED, SSMEnsemble, mean_levels
from gpukin.ssm.patterns import express, log_profiles
from gpukin.ssm.preprocessing import Preparation
from gpukin.ssm.voting import Voters

FORMAT = 1
QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


@dataclass(frozen=True)
class Prediction:
    classes: Array
    votes: Array
    """(subjects, classes): shares."""
    scores: Array
    """(subjects, features): z-scores, as the mean over all the members."""
    unusual: Array
    """Whether a map's level, or a score, lies far outside those of the training subjects."""


@dataclass(frozen=True)
class Trained:
    """Of the patterns it keeps those that its voters chose, and each feature's mean."""

    about: dict[str, Any]
    arrays: dict[str, Array]

    @classmethod
    def of(cls, preparation: Preparation, ensemble: SSMEnsemble, groups: Array) -> "Trained":
        voters, count = ensemble.voters_[COMBINED], len(ensemble.pairs_)
        rules = voters.rules[: voters.sizes[ensemble.size]]
        used = np.asarray(rules[..., :-1].any(axis=1))
        with warnings.catch_warnings(action="ignore"):  # of a subject that every member trained on
            unseen = np.nanmean(ensemble.validation_scores_, axis=0)
            spread = [
                np.nanquantile(unseen[groups == one], QUANTILES, axis=0)
                for one in ensemble.classes_
            ]
        arrays = {
            "affine": np.asarray(preparation.affine),
            "rules": rules,
            "offsets": ensemble.offsets_,
            "quantiles": np.array(spread),
            "levels": ensemble.levels_,
        }
        for i, (name, patterns) in enumerate(ensemble.patterns_.items()):
            by_member = patterns.reshape(ensemble.seeds, count, -1)
            arrays[f"mask{i}"], arrays[f"mean{i}"] = (
                preparation.masks_[name],
                by_member.mean(axis=0),
            )
            arrays[f"patterns{i}"] = by_member[: len(rules)][used[:, i * count : (i + 1) * count]]
        about = {
            "format": FORMAT,
            "types": list(preparation.types),
            "classes": ensemble.classes_.tolist(),
            "features": ensemble.features_,
            "fwhm": preparation.fwhm,
            "flip": preparation.flip,
            "floor": ensemble.floor,
        }
        return cls(about, arrays)

    def save(self, path: Path) -> None:
        contents: dict[str, Any] = {"about": json.dumps(self.about), **self.arrays}
        np.savez(path, **contents)

    @classmethod
    def load(cls, path: Path) -> "Trained":
        try:
            with np.load(path, allow_pickle=False) as file:
                about = json.loads(str(file["about"]))
                if (version := about["format"]) == FORMAT:
                    parts = (
                        f"{kind}{i}"
                        for i in range(len(about["types"]))
                        for kind in ("mask", "mean", "patterns")
                    )
                    return cls(
                        about,
                        {
                            name: file[name]
                            for name in (
                                "affine",
                                "rules",
                                "offsets",
                                "quantiles",
                                "levels",
                                *parts,
                            )
                        },
                    )
        except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(
                f"{path}: this is not a whole model of `gpukin ssm train` ({error})."
            ) from error
        raise InputError(
            f"{path}: it has format {version}, which this gpukin cannot read. Upgrade gpukin."
        )

    def predict(self, X: Any) -> Prediction:
        """X has a row for each subject, with a volume for each image type."""
        about, arrays = self.about, self.arrays
        preparation = Preparation(
            arrays["affine"], about["types"], fwhm=about["fwhm"], flip=about["flip"]
        )
        preparation.masks_ = {name: arrays[f"mask{i}"] for i, name in enumerate(about["types"])}
        records, rules = preparation.transform(X), arrays["rules"]
        used = np.split(rules[..., :-1].any(axis=1), len(about["types"]), axis=1)
        chosen, means = [], []
        for i, name in enumerate(about["types"]):
            profiles = log_profiles(records[name], about["floor"])
            chosen.append(np.zeros((len(records), *used[i].shape)))
            chosen[i][:, used[i]] = express(profiles, arrays[f"patterns{i}"])
            means.append(express(profiles, arrays[f"mean{i}"]))
        scores = (np.concatenate(chosen, axis=2) + arrays["offsets"][: len(rules)]).swapaxes(0, 1)
        winners, votes = Voters(rules, np.empty(0)).vote(scores, len(rules))
        typical, (least, most) = np.hstack(means) + arrays["offsets"].mean(axis=0), arrays["levels"]
        low, high, levels = (
            arrays["quantiles"].min((0, 1)),
            arrays["quantiles"].max((0, 1)),
            mean_levels(records),
        )
        unusual = (np.abs(typical - (low + high) / 2) > 1.5 * (high - low)).any(axis=1)
        unusual |= ((levels < least / 1.5) | (levels > most * 1.5)).any(axis=1)
        return Prediction(np.array(about["classes"])[winners], votes, typical, unusual)
