"""Train a diagnostic classifier from a table of maps, and apply it."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError, blame
from gpukin.core.mirror import mirror_axis
from gpukin.io.names import labels_for
from gpukin.io.nifti import Image, write_volume
from gpukin.io.subjects import PARTICIPANT, image_columns, participants, require_once
from gpukin.io.table import Table, read_table, write_table
from gpukin.io.volumes import MapFile
from gpukin.workflows.cluster import ClusterOptions, each
from gpukin.workflows.options import (
    RunOptions,
    Stage,
    number,
    one_of,
    option,
    quietly,
    switch,
    whole,
    within,
)
from gpukin.workflows.output import output_to

MODEL_FILE = "model.npz"
_FEWEST, _PAPERS_FEWEST, _MOST_SUBJECTS, _MOST_GROUPS = 5, 25, 10_000, 12


def _threshold(text: str) -> tuple[str, float]:
    name, _, value = text.rpartition("=")
    if not name:
        raise InputError(f"give TYPE=VALUE, such as SBR=2.5, not {text!r}.")
    return name, number(value)


@dataclass(frozen=True)
class TrainOptions(ClusterOptions):
    control: str | None = option(
        "GROUP", str, "The healthy group. Default: HC, control or the like."
    )
    seeds: int = option("N", within(1, 1000, whole), "Members of the ensemble. Default: 100.", 100)
    size: str = option(
        "RULE",
        one_of("best", "stable", "all"),
        "Members that vote: best (default), stable or all.",
        "best",
    )
    threshold: tuple[tuple[str, float], ...] = option(
        "TYPE=VALUE", _threshold, "For a mask. Default: SBR=2.5, R1=0.53.", ()
    )
    fwhm: float = option("MM", within(0, 30), "Smoothing. Default: 6.", 6.0)
    floor: float = option("VALUE", within(1e-9, 1e3), "Before the logarithm. Default: 0.01.", 0.01)
    flip: bool = option("", switch, "Flip by the most affected side.", True)


def train_files(
    path: Path, folder: Path, options: TrainOptions, stage: Stage = quietly
) -> list[str]:
    from gpukin.ssm import Preparation, SSMEnsemble, Trained
    from gpukin.ssm.ensemble import COMBINED
    from gpukin.ssm.voting import performance

    table, people, columns = _read(path)
    with blame(path):
        groups = np.array(table.texts("group", "diagnosis"))
        notes = _check_groups(groups)
        if COMBINED in columns:
            raise InputError(f"an image type cannot be named {COMBINED}. Rename the column.")
    train, test = _split(people, groups, options.seed)
    grid = Image.open(next(iter(columns.values()))[train[0]])
    with blame(grid.path):
        mirror_axis(grid.shape, grid.affine)
    maps = [[MapFile(paths[row], grid) for paths in columns.values()] for row in range(len(people))]

    with output_to(folder, options) as output:
        stage("Preparing the maps", 0)
        preparation = Preparation(
            grid.affine,
            list(columns),
            options.control,
            options.fwhm,
            dict(options.threshold),
            options.flip,
        )
        ensemble = SSMEnsemble(
            options.seeds,
            options.size,
            floor=options.floor,
            control=options.control,
            random_state=options.seed,
            backend=options.backend,
        )
        records = preparation.fit_transform([maps[row] for row in train], groups[train])
        run = partial(each, options=options, progress=stage("Training", -(-options.seeds // 25)))
        ensemble.fit(records, groups[train], run)
        del records
        trained = Trained.of(preparation, ensemble, groups[train])
        trained.save(output.stage / MODEL_FILE)

        classes = ensemble.classes_.tolist()
        scores, truth = (
            ensemble.scores(preparation.transform([maps[row] for row in test])),
            np.searchsorted(classes, groups[test]),
        )
        models = {
            name: {
                rule: {"members": size} | performance(truth, one.vote(scores, size)[0], classes)
                for rule, size in one.sizes.items()
            }
            for name, one in ensemble.voters_.items()
        }
        main: dict[str, Any] = models[COMBINED][options.size]
        output.describe(
            "metrics",
            main | {"groups": classes, "hold_out": len(test), "models": models, "Notes": notes},
        )
        sets = np.where(np.isin(np.arange(len(people)), test), "hold-out", "train")
        write_table(
            output.stage / "split.tsv",
            {"participant_id": people, "group": groups.tolist(), "set": sets.tolist()},
        )
        images = _z_patterns(trained.about, trained.arrays)
        for tag, (mask, values) in zip(labels_for(images).values(), images.values(), strict=True):
            write_volume(output.stage / f"desc-{tag}_pattern.nii.gz", grid, mask, values, np.nan)
        low, high = main["balanced_accuracy_interval"]
        lead = (
            f"Hold-out balanced accuracy of {len(test)} subjects: {main['balanced_accuracy']:.1%} "
            f"({low:.1%} to {high:.1%}), with {main['members']} members."
        )

        def render() -> str:
            from gpukin.workflows.ssm_report import training_report

            return training_report(ensemble, models, grid, images, lead, notes)

        output.report("report", render)
    return [*notes, lead, output.last_line]


def predict_files(
    model: Path, path: Path, folder: Path, options: RunOptions, stage: Stage = quietly
) -> list[str]:
    from gpukin.ssm import Trained

    trained = Trained.load(model / MODEL_FILE if model.is_dir() else model)
    table, people, columns = _read(path)
    grid = Image.blank(trained.arrays["mask0"].shape, trained.arrays["affine"], model)
    with blame(path):
        headers = [table.require(name) for name in trained.about["types"]]
        for header in set(headers) - columns.keys():
            raise InputError(f"column {header} must name NIfTI images.")
        pages = labels_for(one.removeprefix("sub-") for one in people) if options.report else {}
    maps = [
        [MapFile(columns[header][row], grid) for header in headers] for row in range(len(people))
    ]
    with output_to(folder, options) as output:
        found, about = trained.predict(maps), trained.about
        results: dict[str, Any] = {"participant_id": people, "predicted": found.classes.tolist()}
        results |= {
            f"votes_{name}": votes
            for name, votes in zip(about["classes"], found.votes.T, strict=True)
        }
        results |= {
            f"score_{name.replace(' ', '_')}": z
            for name, z in zip(about["features"], found.scores.T, strict=True)
        }
        results["unusual"] = np.where(found.unusual, "true", "false").tolist()
        write_table(output.stage / "predictions.tsv", results)
        output.describe(
            "predictions",
            {"Description": "For research use only.", "Members": len(trained.arrays["rules"])},
        )
        progress = stage("Drawing the pages", len(pages))
        for row, tag in enumerate(pages.values()):
            from gpukin.workflows.ssm_report import patient_page

            output.report(
                f"sub-{tag}_report", partial(patient_page, trained, found, row, people[row])
            )
            if progress:
                progress(1)
    odd = ", ".join(np.array(people)[found.unusual])
    notes = [f"Unlike any training subject, so check their maps and columns: {odd}."] * bool(odd)
    return [
        *notes,
        f"Predictions for {len(people)} subjects, for research use only, are in {folder}",
    ]


def _read(path: Path) -> tuple[Table, list[str], dict[str, list[Path]]]:
    with blame(path):
        table = read_table(path, *PARTICIPANT)
        require_once(table, people := participants(table), "the same participant")
        if len(people) > _MOST_SUBJECTS:
            raise InputError(f"it lists {len(people):,} subjects; the limit is {_MOST_SUBJECTS:,}.")
        if not (columns := image_columns(table, path)):
            raise InputError(
                "no column names NIfTI images. Add one for each type, such as SBR and R1."
            )
    return table, people, columns


def _check_groups(groups: Array) -> list[str]:
    names, counts = np.unique(groups, return_counts=True)
    labels_for(names.tolist())
    if not 2 <= len(names) <= _MOST_GROUPS:
        raise InputError(f"there must be 2 to {_MOST_GROUPS} groups, not {len(names)}.")
    for name, count in zip(names[counts < _FEWEST], counts[counts < _FEWEST], strict=True):
        raise InputError(
            f"group {name} is too small: it has {count} subjects, and needs {_FEWEST}."
        )
    small = ", ".join(names[counts < _PAPERS_FEWEST])
    return [f"Fewer than 20 subjects train for {small}, so those patterns are unsteady."] * bool(
        small
    )


def _split(people: list[str], groups: Array, seed: int) -> tuple[Array, Array]:
    """Rows to train on and to hold out: a fifth of each group, whatever the rows' order."""
    random, order = np.random.default_rng(seed), np.argsort(people)
    own = (random.permutation(order[groups[order] == name]) for name in np.unique(groups))
    held = np.isin(order, np.concatenate([rows[: round(len(rows) / 5)] for rows in own]))
    return order[~held], order[held]


def _z_patterns(about: dict[str, Any], arrays: dict[str, Array]) -> dict[str, tuple[Array, Array]]:
    """Each feature's flat mask, and its mean pattern scaled to unit deviation over voxels."""
    images = []
    for i in range(len(about["types"])):
        mask, volume = arrays[f"mask{i}"], np.zeros(arrays[f"mask{i}"].shape, np.float32)
        for pattern in arrays[f"mean{i}"]:
            volume[mask] = pattern / (pattern.std() or 1)
            images.append((mask.ravel("F"), volume.T[mask.T]))
    return dict(zip(about["features"], images, strict=True))
