"""A trained classifier, as it is saved: plain arrays, with no pickle and no subject's image."""

import json
import warnings
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gpukin.core.arrays import Array, refuse_masked
from gpukin.core.errors import InputError
from gpukin.ssm.ensemble import COMBINED, SSMEnsemble, mean_levels
from gpukin.ssm.patterns import express, log_profiles
from gpukin.ssm.preprocessing import Preparation
from gpukin.ssm.voting import Voters

FORMAT = 1
QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
# A subject is unusual if a score lies this many times the range of the training quantiles from
# that range's middle, or if a map's mean is this factor outside the training subjects' means.
_UNUSUAL_SCORE = 1.5
_UNUSUAL_LEVEL = 1.5


@dataclass(frozen=True)
class Prediction:
    """The result of `Trained.predict`.

    Attributes
    ----------
    classes : ndarray, shape (subjects,)
        The predicted group of each subject.
    votes : ndarray, shape (subjects, classes)
        Each group's share of the members' votes.
    scores : ndarray, shape (subjects, features)
        The z-score of each pattern, as the mean over all the members.
    unusual : ndarray of bool, shape (subjects,)
        Whether a map's mean, or a score, lies far outside those of the training subjects.
    """

    classes: Array
    votes: Array
    scores: Array
    unusual: Array


@dataclass(frozen=True)
class Trained:
    """A trained `Preparation` and `SSMEnsemble`, in the form in which they are saved and shared.

    It holds plain arrays, with no pickle and no subject's image. Of the patterns, it keeps those
    that the voting members chose, and each feature's mean over all the members. Make one with
    `Trained.of` or `Trained.load`.

    Attributes
    ----------
    about : dict
        The settings, and the names of the image "types", "classes" and "features".
    arrays : dict of str to ndarray
        The affine, masks, patterns and voting rules, and the spread of the training subjects.

    References
    ----------
    *A data-driven SSM/PCA analysis approach for differential diagnosis of parkinsonism using
    11C-PE2I PET.*
    """

    about: dict[str, Any]
    arrays: dict[str, Array]

    @classmethod
    def of(cls, preparation: Preparation, ensemble: SSMEnsemble, groups: Array) -> "Trained":
        """Gather what prediction needs from a fitted preparation and ensemble.

        Parameters
        ----------
        preparation : Preparation
            The fitted preparation of the maps.
        ensemble : SSMEnsemble
            The classifier, fitted to that preparation's records.
        groups : array_like, shape (subjects,)
            The group of each subject that the ensemble was fitted to.

        Returns
        -------
        Trained
            The classifier, ready to save.
        """
        refuse_masked(groups, "the groups", "subject")
        groups = np.asarray(groups)
        voters = ensemble.voters_[COMBINED]
        count = len(ensemble.pairs_)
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
            arrays[f"mask{i}"] = preparation.masks_[name]
            arrays[f"mean{i}"] = by_member.mean(axis=0)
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
        """Write the classifier to a NumPy archive.

        Parameters
        ----------
        path : Path
            The file to write. ".npz" is added to a name that lacks it.
        """
        contents: dict[str, Any] = {"about": json.dumps(self.about), **self.arrays}
        np.savez(path, **contents)

    @classmethod
    def load(cls, path: Path) -> "Trained":
        """Read a classifier that `save` or ``gpukin ssm train`` wrote.

        Parameters
        ----------
        path : Path
            The .npz file.

        Returns
        -------
        Trained
            The classifier.

        Raises
        ------
        InputError
            If the file is damaged, is not such a classifier, or has a newer format.
        """
        try:
            with np.load(path, allow_pickle=False) as file:
                about = json.loads(str(file["about"]))
                version = about["format"]
                if version == FORMAT:
                    names = ["affine", "rules", "offsets", "quantiles", "levels"]
                    for i in range(len(about["types"])):
                        names += [f"mask{i}", f"mean{i}", f"patterns{i}"]
                    return cls(about, {name: file[name] for name in names})
        except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(
                f"{path}: this is not a whole model of `gpukin ssm train` ({error})."
            ) from error
        raise InputError(
            f"{path}: it has format {version}, which this gpukin cannot read. Upgrade gpukin."
        )

    def predict(self, X: Any) -> Prediction:
        """Prepare new subjects' maps, and classify them.

        Parameters
        ----------
        X : sequence, shape (subjects, types)
            A row for each subject, with a 3D volume on the training grid for each image type. NaN
            and masked voxels are treated as `Preparation` describes.

        Returns
        -------
        Prediction
            Each subject's group, votes and scores. Every subject is put in one of the training
            groups, even one who belongs to none.
        """
        types = self.about["types"]
        rules = self.arrays["rules"]
        offsets = self.arrays["offsets"]
        records = self._preparation().transform(X)
        used_by_type = np.split(rules[..., :-1].any(axis=1), len(types), axis=1)
        member_products = []
        mean_products = []
        for i, (name, used) in enumerate(zip(types, used_by_type, strict=True)):
            profiles = log_profiles(records[name], self.about["floor"])
            products = np.zeros((len(records), *used.shape))
            products[:, used] = express(profiles, self.arrays[f"patterns{i}"])
            member_products.append(products)
            mean_products.append(express(profiles, self.arrays[f"mean{i}"]))

        scores = np.concatenate(member_products, axis=2) + offsets[: len(rules)]
        winners, votes = Voters(rules, np.empty(0)).vote(scores.swapaxes(0, 1), len(rules))
        classes = np.array(self.about["classes"])[winners]
        mean_scores = np.hstack(mean_products) + offsets.mean(axis=0)
        unusual = self._unusual(mean_scores, mean_levels(records))
        return Prediction(classes, votes, mean_scores, unusual)

    def _preparation(self) -> Preparation:
        """Rebuild the fitted preparation."""
        types = self.about["types"]
        preparation = Preparation(
            self.arrays["affine"], types, fwhm=self.about["fwhm"], flip=self.about["flip"]
        )
        preparation.masks_ = {name: self.arrays[f"mask{i}"] for i, name in enumerate(types)}
        return preparation

    def _unusual(self, scores: Array, levels: Array) -> Array:
        """Find the subjects whose scores or maps' means lie far from the training subjects'."""
        low = self.arrays["quantiles"].min(axis=(0, 1))
        high = self.arrays["quantiles"].max(axis=(0, 1))
        far_score = np.abs(scores - (low + high) / 2) > _UNUSUAL_SCORE * (high - low)
        least, most = self.arrays["levels"]
        far_level = (levels < least / _UNUSUAL_LEVEL) | (levels > most * _UNUSUAL_LEVEL)
        return np.asarray(far_score.any(axis=1) | far_level.any(axis=1))
